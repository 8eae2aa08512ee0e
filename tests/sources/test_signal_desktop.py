import json
from base64 import b64encode
from hashlib import sha256

import pytest

from benchmarks.generate import generate_conversations
from benchmarks.writers import WRITERS
from msgbrowse.errors import ExportError

ANA = {
    "aci": "QQ==",
    "e164": "12025550151",
    "profileGivenName": "ana",
    "nickname": {"given": "Ana", "family": "L"},
}
HEADER_LINES = [
    {"version": "1", "backupTimeMs": "1"},
    {"account": {"svrPin": "secret"}},
    {"recipient": {"id": "1", "self": {}}},
    {"recipient": {"id": "2", "contact": ANA}},
    {"chat": {"id": "1", "recipientId": "2"}},
]


def build_item(text, **fields):
    message = {"text": text if isinstance(text, dict) else {"body": text}} | fields.pop("content", {})
    defaults = {"chatId": "1", "authorId": "2", "dateSent": "1777730400000", "incoming": {}}
    return {"chatItem": defaults | {"standardMessage": message} | fields}


@pytest.fixture
def write_export(write_file, set_time_zone):
    set_time_zone("UTC")
    return lambda *lines: write_file(
        "main.jsonl", "".join(json.dumps(line) + "\n" for line in [*HEADER_LINES, *lines])
    )


def test_a_person_has_all_their_names_and_their_number(write_export, parse_exports):
    (chat,) = parse_exports(write_export(build_item("hi")))
    assert (chat.peer_name, chat.aliases) == ("Ana L", ["Ana L", "ana", "+12025550151"])
    assert chat.sender_ids == {"Ana L": {"+12025550151"}}


def test_mentions_count_in_utf16_units(write_export, parse_exports):
    ranges = [{"start": 3, "length": 1, "mentionAci": "QQ=="}, {"start": 0, "length": 2, "style": "BOLD"}]
    (chat,) = parse_exports(write_export(build_item({"body": "🎉 \ufffc hi", "bodyRanges": ranges})))
    assert chat.messages[0].body == "🎉 @Ana L hi"


def test_a_long_text_is_read_from_its_file(write_export, write_file, parse_exports):
    stem = sha256(b"hashkey").hexdigest()
    write_file(f"files/{stem[:2]}/{stem}.txt", "the whole of it")
    locator = {"plaintextHash": b64encode(b"hash").decode(), "localKey": b64encode(b"key").decode()}
    (chat,) = parse_exports(
        write_export(build_item("the whole", content={"longText": {"locatorInfo": locator}}))
    )
    assert chat.messages[0].body == "the whole of it"


def test_an_edit_keeps_the_first_time_and_a_fast_clock_the_servers(write_export, parse_exports):
    edited = build_item("b", dateSent="1777734000000", revisions=[build_item("a")["chatItem"]])
    early = build_item("c", dateSent="1777740000000", incoming={"dateServerSent": "1777730460000"})
    (chat,) = parse_exports(write_export(edited, early))
    assert [(m.ts.partition("T")[2], m.body) for m in chat.messages] == [("14:00:00", "b"), ("14:01:00", "c")]


def test_a_bad_entry_is_skipped_and_no_line_is_shown(write_export, cli):
    lines = [build_item("secret", dateSent=None), build_item("secret", chatId=None), build_item(["secret"]), None,
             build_item("half \ud83d", authorId=None, content={"reactions": None})]  # fmt: skip
    result = cli("import", write_export(*lines))
    assert "Added 1 message" in result.stdout
    assert "skipped 4 entries" in result.stderr
    assert "secret" not in result.output


def test_a_file_that_is_truncated_names_its_line(write_export, parse_exports):
    path = write_export(build_item("hi"))
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ExportError, match="line 6: is damaged"):
        parse_exports(path)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("later_zone", ["UTC", "Asia/Kolkata"])
def test_it_is_one_history_with_a_signal_export_directory(
    order, later_zone, tmp_path, cli, sql, set_time_zone
):
    chats = list(generate_conversations(600, 11, seed=2))
    chats[0].messages[3] = chats[0].messages[3]._replace(body="run `ls` first")
    set_time_zone("UTC")
    WRITERS["signal-desktop"](tmp_path / "own", chats)
    chats[0].messages[3] = chats[0].messages[3]._replace(body="run ls first")
    WRITERS["signal-json"](tmp_path / "tool", chats)
    set_time_zone(later_zone)
    for name in ["tool", "own"][::order]:
        cli("import", tmp_path / name)
    assert sql("SELECT count(DISTINCT conversation_id), count(*) FROM messages") == [(11, 600)]


def test_a_mention_is_one_message_in_both_exports(write_export, write_file, cli, sql):
    first = "[2026-05-02 14:00:00] AnaL: We are at the station  \n\n"
    cli(
        "import",
        write_file("tool/AnaL/chat.md", first + "[2026-05-02 14:01:00] AnaL: \ufffc has the key  \n\n"),
    )
    mention = {"body": "\ufffc has the key", "bodyRanges": [{"length": 1, "mentionAci": "QQ=="}]}
    cli(
        "import",
        write_export(build_item("We are at the station"), build_item(mention, dateSent="1777730460000")),
    )
    assert sql("SELECT count(*) FROM messages") == [(2,)]


def test_a_document_keeps_its_name(write_export, parse_exports):
    attachments = [{"pointer": {"contentType": "image/png"}}, {"pointer": {"fileName": "Lease.pdf"}}]
    (chat,) = parse_exports(write_export(build_item("", content={"attachments": attachments})))
    assert chat.messages[0].extras == {"attachments": [None, None], "attachment_names": [None, "Lease.pdf"]}


@pytest.mark.parametrize(
    ("quote", "expected"),
    [
        ({"targetSentTimestamp": "1777730400000"}, {"reply_to": ["2026-05-02T14:00:00", "Ana L"]}),
        (
            {"targetSentTimestamp": "1777730500000", "text": {"body": "ok"}},  # the time of an edit
            {"quoted": "ok", "reply_to": ["2026-05-02T14:00:00", "Ana L"]},
        ),
        ({"attachments": [{"contentType": "image/png"}]}, {"reply": True}),
    ],
)
def test_a_reply_identifies_its_parent_by_time(quote, expected, write_export, parse_exports):
    edited = build_item("ok", dateSent="1777730500000", revisions=[build_item("ko")["chatItem"]])
    repeated = build_item("ok", dateSent="1777730600000")
    reply = build_item("yes", dateSent="1777730700000", content={"quote": quote | {"authorId": "2"}})
    assert parse_exports(write_export(edited, repeated, reply))[0].messages[-1].extras == expected


def test_a_poll_keeps_its_options(write_export, parse_exports):
    poll = {
        "question": "When?",
        "options": [{"option": "Friday", "votes": [{"voterId": "1"}]}, {"option": "Sunday"}],
    }
    (chat,) = parse_exports(write_export(build_item("", standardMessage=None, poll=poll)))
    assert chat.messages[0].extras == {"event": "Poll: When?\nFriday (1 vote)\nSunday (0 votes)"}
