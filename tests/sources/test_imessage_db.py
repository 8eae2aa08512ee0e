import shutil
import sqlite3
from contextlib import closing
from pathlib import Path, PureWindowsPath

import pytest

from benchmarks.writers_imessage import encode_attributed_body
from msgbrowse.domain.records import ConversationKind, ParsedMessage
from msgbrowse.errors import ExportError
from msgbrowse.sources import find_exports
from msgbrowse.sources.imessage.db import build_sqlite_uri, resolve_self_notes
from msgbrowse.sources.imessage.db_messages import extract_attributed_text, extract_link_preview

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.fixture
def chat_db_path(tmp_path):
    return shutil.copyfile(SAMPLES / "imessage-chatdb/chat.db", tmp_path / "chat.db")


@pytest.fixture
def parse_after_script(chat_db_path, parse_exports):
    def run(script):
        with closing(sqlite3.connect(chat_db_path)) as db:
            db.executescript(script)
        return {chat.name: chat for chat in parse_exports(chat_db_path)}

    return run


def test_the_database_and_its_text_export_agree(parse_exports, chat_db_path):
    def list_messages(chats):
        return sorted((m.ts, m.is_owner, m.body) for chat in chats for m in chat.messages)

    assert list_messages(parse_exports(chat_db_path)) == list_messages(
        parse_exports(SAMPLES / "imessage-txt-4")
    )


def test_reading_leaves_the_directory_as_it_was(parse_after_script, chat_db_path, parse_exports):
    parse_after_script("PRAGMA journal_mode = WAL")
    before = chat_db_path.read_bytes()
    assert len(parse_exports(chat_db_path)) == 5
    assert (list(chat_db_path.parent.iterdir()), chat_db_path.read_bytes()) == ([chat_db_path], before)


def test_rows_still_in_the_wal_are_read(chat_db_path, parse_exports):
    with closing(sqlite3.connect(chat_db_path)) as db:
        db.executescript("PRAGMA journal_mode = WAL; UPDATE message SET text = 'new' WHERE ROWID = 32")
        assert [file.name for file in find_exports(chat_db_path)[0].files] == ["chat.db", "chat.db-wal"]
        assert parse_exports(chat_db_path)[-1].messages[0].body == "new"


def test_one_persons_chats_and_handles_are_one_conversation(parse_after_script):
    chat = parse_after_script(
        """INSERT INTO handle(ROWID, id) VALUES (6, '+12025550133');
        INSERT INTO chat(ROWID, guid, style) VALUES (5, 'SMS;-;+12025550133', 45), (6, 'x;-;jun', 45);
        INSERT INTO chat_handle_join VALUES (5, 6), (6, 4);
        UPDATE message SET handle_id = 4 WHERE ROWID = 32;
        INSERT INTO chat_message_join(chat_id, message_id) VALUES (5, 31), (6, 32);"""
    )["+12025550133"]
    assert [message.body for message in chat.messages] == ["Landed safely", "Stray message"]
    assert chat.native_id == "+12025550133"
    assert {"+12025550133", "jun@example.org"} <= set(chat.aliases)


def test_a_chat_with_ones_own_number_is_a_self_chat(parse_after_script):
    chat = parse_after_script("UPDATE handle SET id = '+12025550100' WHERE ROWID = 3")["+12025550100"]
    assert (chat.kind, chat.aliases) == (ConversationKind.SELF, [])


def test_an_old_schema_is_read(parse_after_script):
    columns = "thread_originator_guid date_edited associated_message_emoji payload_data destination_caller_id"
    script = "".join(f"ALTER TABLE message DROP COLUMN {column};" for column in columns.split())
    chats = parse_after_script(
        f"{script} DROP TABLE chat_recoverable_message_join; ALTER TABLE handle DROP person_centric_id"
    )
    assert chats["+12025550111"].messages[0].body == "I adopted a greyhound called Pixel"


def test_the_latest_tapback_counts_and_votes_are_not_messages(parse_after_script):
    chats = parse_after_script(
        """UPDATE message SET associated_message_type = 2003 WHERE ROWID = 22;
        UPDATE message SET associated_message_type = 3000 WHERE ROWID = 20;
        UPDATE message SET associated_message_type = 4000 WHERE ROWID = 24"""
    )
    messages = chats["Supper Club: 2025"].messages
    assert messages[2].extras["reactions"] == [["+12025550144", "Laughed"], ["Me", "Emphasized"]]
    assert "I can host on Friday" not in [message.body for message in messages]


def test_an_app_message_is_a_notice(parse_after_script):
    chats = parse_after_script("UPDATE message SET balloon_bundle_id = 'com.example.game' WHERE ROWID = 31")
    assert chats["+12025550133"].messages[0][3:] == (True, "", {"event": "Landed safely"})


def test_times_become_local(set_time_zone, chat_db_path, parse_exports):
    set_time_zone("JST-9")
    assert parse_exports(chat_db_path)[0].messages[0].ts == "2025-04-05T18:05:07"


@pytest.mark.parametrize("size", [1, 127, 128, 40_000])
def test_attributed_text_of_any_length(size):
    assert extract_attributed_text(encode_attributed_body("é" * size)).decode() == "é" * size


def test_corrupt_blobs_return_the_readable_part():
    assert extract_attributed_text(b"junk") == b""
    assert extract_attributed_text(b"\x84\x01+\x10cut") == b"cut"
    assert extract_link_preview(b"bplist00junk") == ""


def test_another_programs_database_is_rejected(parse_after_script):
    with pytest.raises(ExportError, match="cannot be read as a Messages database"):
        parse_after_script("DROP TABLE handle")


@pytest.mark.parametrize(("filed", "kind"), [(1, ConversationKind.DIRECT), (2, ConversationKind.JUNK)])
def test_junk_is_not_a_contact_but_an_unknown_sender_is(filed, kind, parse_after_script):
    assert (
        parse_after_script(f"ALTER TABLE chat ADD is_filtered DEFAULT {filed}")["+12025550111"].kind is kind
    )


def test_a_reply_links_to_its_parent(parse_after_script):
    chat = parse_after_script("")["+12025550111"]
    first, reply = chat.messages[0], next(m for m in chat.messages if m.body.startswith("I had a whippet"))
    assert reply.extras == {"reply": True, "reply_to": [first.ts, first.sender], "quoted": first.body}
    assert chat.sender_ids == {"+12025550111": {"+12025550111"}}


def test_a_group_that_changed_service_names_both_chats(parse_exports):
    (chat,) = parse_exports(SAMPLES.with_name("reported") / "db-group-sms-rcs")
    assert (chat.native_id, chat.joined_ids) == ("chat1001", ["chat2002"])


def test_each_note_to_self_has_at_most_one_duplicate():
    sent, echo = (
        ParsedMessage("2025-01-01T09:00:00", sender, sender == "Me", False, "milk") for sender in ("Me", "+1")
    )
    notes = [sent, sent, echo, echo, echo._replace(ts="2025-01-01T09:05:00")]
    assert resolve_self_notes(notes) == {2, 3}
    assert notes[4][1:3] == ("Me", True)


def test_a_windows_network_path_has_no_host_in_its_uri():
    assert build_sqlite_uri(PureWindowsPath(r"\\nas\my share\chat.db")) == "file:////nas/my%20share/chat.db"
    assert build_sqlite_uri(PureWindowsPath(r"C:\chat.db")) == "file:///C:/chat.db"
