"""The import commands on real files: identity, pruning and failures."""

import json
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from sqlalchemy import Engine, event

from msgbrowse.services.importing import run
from tests.factories import FactFactory, write_signal_export

SAMPLES = Path(__file__).parents[1] / "samples"
CELLIST = ["My cello lesson moved to Thursday", ("Me", "Noted"), "The recital is in May"]
PLUMBER = ["The valve arrived", ("Me", "Noted"), "I can come at nine"]


@pytest.fixture
def export_directory(tmp_path):
    return tmp_path / "export"


@pytest.fixture
def load_histories(sql):
    def load_histories():
        bodies_by_conversation = {}
        for id_, name, body in sql(
            "SELECT c.id, name, body FROM conversations c JOIN messages ON conversation_id = c.id ORDER BY position"
        ):
            bodies_by_conversation.setdefault((id_, name), []).append(body)
        return bodies_by_conversation

    return load_histories


def rewrite_export(export_directory, **chats):
    shutil.rmtree(export_directory, ignore_errors=True)
    for name, lines in chats.items():
        write_signal_export(export_directory, name, lines)
    return export_directory


def test_an_unchanged_archive_is_not_parsed_and_not_touched(cli, export_directory, monkeypatch):
    rewrite_export(export_directory, Ada=CELLIST)
    before = {path: path.stat().st_mtime_ns for path in export_directory.rglob("*")}
    assert "Added 3 messages" in cli("signal-import", export_directory).stdout
    monkeypatch.setattr(run.Export, "parse_conversations", lambda *_: pytest.fail("parsed"))
    assert "1 unchanged file" in cli("signal-import", export_directory).stdout
    assert {path: path.stat().st_mtime_ns for path in export_directory.rglob("*")} == before


def test_configured_roots_are_used_without_a_path(cli, export_directory, configure):
    assert "archive_root" in cli("signal-import", code=1).stderr
    configure(f"archive_root: {rewrite_export(export_directory, Ada=CELLIST)}")
    assert "Added 3 messages" in cli("import").stdout


def test_a_renamed_directory_is_the_same_conversation_and_stays_excluded(
    cli, export_directory, sql, uow_factory
):
    cli("import", rewrite_export(export_directory, AdaPark=CELLIST, Ben=PLUMBER))
    cli("import", rewrite_export(export_directory, AdaLovell=[*CELLIST, "I married"], Ben=PLUMBER))
    assert sql("SELECT id, name, message_count FROM conversations") == [(1, "AdaLovell", 4), (2, "Ben", 3)]
    assert sql("SELECT display_name FROM contacts WHERE id = 1") == [("AdaLovell",)]
    assert json.loads(cli("contacts", "show", "Ada Park", "--json").stdout)["id"] == 1


def test_a_directory_renamed_by_hand_keeps_its_contact(cli, export_directory, sql):
    cli("import", rewrite_export(export_directory, Ada=CELLIST))
    (export_directory / "Ada").rename(export_directory / "Ada (old)")
    cli("import", export_directory)
    assert sql("SELECT kind, contact_id, message_count FROM conversations") == [("direct", 1, 3)]


def test_namesakes_that_swap_their_suffix_are_not_mixed(cli, export_directory, load_histories):
    cli("import", rewrite_export(export_directory, Sam=CELLIST, Sam2=PLUMBER))
    cli("import", rewrite_export(export_directory, Sam=[*PLUMBER, "Pipes"], Sam2=[*CELLIST, "Strings"]))
    assert {key: bodies[::3] for key, bodies in load_histories().items()} == {
        (1, "Sam2"): [CELLIST[0], "Strings"],
        (2, "Sam"): [PLUMBER[0], "Pipes"],
    }


def test_a_new_namesake_that_takes_the_directory_is_a_new_conversation(cli, export_directory, load_histories):
    cli("import", rewrite_export(export_directory, Sam=CELLIST))
    cli(
        "import",
        rewrite_export(
            export_directory, Sam=[("2025-01-01 10:00:00", "Sam", "The valve arrived")], Sam2=CELLIST
        ),
    )
    assert {key: len(bodies) for key, bodies in load_histories().items()} == {(1, "Sam2"): 3, (2, "Sam"): 1}


def test_two_directories_of_one_export_are_never_one_conversation(cli, export_directory, sql):
    cli("import", rewrite_export(export_directory, Ben=CELLIST))
    cli("import", rewrite_export(export_directory, Ada=CELLIST, Ben=CELLIST))
    assert sql("SELECT name, message_count FROM conversations") == [("Ben", 3), ("Ada", 3)]


def write_whatsapp_chat(directory, name, days, suffix=""):
    directory.mkdir(exist_ok=True)
    lines = [f"{day}/03/2025, 09:{day} - {name}: news of day {day}\n" for day in days]
    (directory / f"WhatsApp Chat with {name}{suffix}.txt").write_text("".join(lines))
    return directory


def test_a_renamed_chat_beside_its_old_export_is_one_conversation(cli, export_directory, tmp_path, sql):
    cli("import", write_whatsapp_chat(export_directory, "Ana", range(13, 20)))
    cli("import", write_whatsapp_chat(export_directory, "Ana Lee", range(13, 22)))
    rewrite_export(tmp_path / "all" / "jan", Sam=CELLIST)
    cli("import", rewrite_export(tmp_path / "all" / "jun", SamIto=CELLIST).parent)
    assert sql("SELECT name, message_count FROM conversations") == [("Ana Lee", 9), ("SamIto", 3)]


def test_a_rename_is_seen_through_a_change_of_zone_at_a_months_end(cli, export_directory, sql):
    for name, hour in (("Ana", "2025-03-31 22"), ("AnaLee", "2025-04-01 03")):
        cli(
            "import",
            rewrite_export(
                export_directory, **{name: [(f"{hour}:0{n}:00", name, PLUMBER[n]) for n in (0, 2)]}
            ),
        )
    assert sql("SELECT name, message_count FROM conversations") == [("AnaLee", 2)]


def test_a_download_that_spans_two_others_joins_them(cli, export_directory, sql):
    cli("import", write_whatsapp_chat(export_directory, "Ana", range(13, 16)))
    assert (
        "conversations join"
        in cli("import", write_whatsapp_chat(export_directory, "Ana", range(20, 23), " (1)")).stderr
    )
    cli("import", write_whatsapp_chat(export_directory, "Ana", range(13, 23), " (2)"))
    assert sql("SELECT message_count FROM conversations") == [(10,)]


def test_a_file_that_spans_two_conversations_duplicates_neither(cli, tmp_path, sql):
    handles = ("+12025550111", "jun@example.org")
    blocks = [
        f"Apr 0{n}, 2025  9:05:07 AM\n{handle}\nHello from {handle}\n\n"
        for n, handle in enumerate(handles, 1)
    ]
    for directory, files in (
        ("apart", zip(handles, blocks, strict=True)),
        ("joined", [(" ".join(handles), "".join(blocks))]),
    ):
        (tmp_path / directory).mkdir()
        for name, text in files:
            (tmp_path / directory / f"{name}.txt").write_text(text)
        cli("import", tmp_path / directory)
    assert sql("SELECT message_count FROM conversations") == [(1,), (1,)]


def test_prune_keeps_a_chat_that_moved_to_another_export(cli, export_directory, tmp_path, sql):
    cli("import", rewrite_export(export_directory, Ada=CELLIST, Ben=PLUMBER))
    cli("import", rewrite_export(tmp_path / "other", Ben=PLUMBER))
    assert "Removed nothing" in cli("import", rewrite_export(export_directory, Ada=CELLIST), "--prune").stdout


def test_a_greeting_sent_to_many_does_not_join_them(cli, tmp_path, sql):
    for name in ("Ada", "Ben"):
        cli(
            "import", write_signal_export(tmp_path / name, name, [("Me", "Happy new year to you and yours!")])
        )
    assert sql("SELECT name FROM conversations") == [("Ada",), ("Ben",)]


def test_a_later_export_with_no_overlap_is_kept_apart(cli, tmp_path, sql):
    cli("import", write_signal_export(tmp_path / "2024", "Ada", CELLIST))
    cli(
        "import",
        write_signal_export(tmp_path / "2025", "Ada", [("2025-01-01 10:00:00", "Ada", "Hello again")]),
    )
    assert sql("SELECT message_count FROM conversations") == [(3,), (1,)]


def test_a_group_is_recognised_late_and_a_shorter_export_does_not_undo_it(cli, export_directory, sql):
    cli("import", rewrite_export(export_directory, Quiz=[("Me", "Anyone in?")]))
    cli("import", rewrite_export(export_directory, Quiz=[("Me", "Anyone in?"), ("Ada", "Yes")]))
    cli("import", rewrite_export(export_directory, Quiz=[("Me", "Anyone in?")]))
    assert sql("SELECT is_group, contact_id FROM conversations") == [(1, None)]
    assert json.loads(cli("contacts", "list", "--json").stdout) == []


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("texts", ["imessage-txt-4", "imessage-txt-3", "imessage-txt-1.8"])
def test_chat_db_and_its_text_export_add_no_duplicates(cli, sql, texts, order):
    paths = [SAMPLES / "imessage-chatdb" / "chat.db", SAMPLES / texts / "export"][::order]
    cli("import", *paths, "--owner", "Robin", "--owner", "+12025550100", "--owner", "robin@example.com")
    assert sql("SELECT count(*) FROM conversations") == [(5,)]
    assert sql("SELECT count(*) FROM messages") == [(24,)]


@pytest.mark.parametrize("sample", ["imessage-chatdb", "telegram", "wtsexporter-android"])
def test_a_file_of_many_chats_is_read_across_batches(cli, sql, monkeypatch, sample):
    monkeypatch.setattr(run, "BATCH_MESSAGE_COUNT", 1)
    cli("import", SAMPLES / sample)
    expected = json.loads((SAMPLES / sample / "expected.json").read_bytes())["conversations"]
    assert sorted(sql("SELECT message_count FROM conversations")) == sorted(
        (len(c["messages"]),) for c in expected
    )


def test_prune_mirrors_the_export_and_keeps_facts(cli, export_directory, sql, uow_factory):
    cli("import", rewrite_export(export_directory, Ada=CELLIST, Ben=PLUMBER))
    with uow_factory.begin_read() as uow:
        message = uow.messages.transcripts.get_message(3)
    FactFactory(message=message)
    assert "Added 0" in cli("import", rewrite_export(export_directory, Ada=CELLIST[:2])).stdout
    assert sql("SELECT count(*) FROM messages") == [(6,)]

    output = cli("import", export_directory, "--prune").stdout
    assert "Removed 1 message from Ada" in output and "Removed 3 messages from Ben" in output
    assert sql("SELECT name, message_count FROM conversations") == [("Ada", 2)]
    assert sql("SELECT rowid FROM message_search('recital OR valve')") == []
    assert sql("SELECT count(*) FROM contact_facts") == [(1,)]

    cli("import", rewrite_export(export_directory, Ada=CELLIST))
    assert sql("SELECT message_id FROM fact_sightings") == sql("SELECT max(id) FROM messages") == [(7,)]


def test_prune_leaves_other_exports_alone_and_an_older_one_can_restore(cli, tmp_path, sql):
    old, new = (
        rewrite_export(tmp_path / "old", Ada=CELLIST, Ben=PLUMBER),
        rewrite_export(tmp_path / "new", Ada=CELLIST[:2]),
    )
    cli("import", old)
    cli("import", new, "--prune")
    assert sql("SELECT message_count FROM conversations") == [(2,), (3,)]
    assert "Added 1 message" in cli("import", old).stdout


def test_one_bad_file_is_reported_the_rest_import_and_nothing_is_pruned(cli, export_directory, sql):
    cli("import", rewrite_export(export_directory, Ada=CELLIST))
    rewrite_export(export_directory, Ada=CELLIST[:1], Ben=PLUMBER, Cy=["Hello"])
    (export_directory / "Ben" / "chat.md").write_bytes(b"[2024-01-01 09:00:00] Ben: fine  \n\n\xff\xfe\xfa")
    result = cli("import", export_directory, "--prune", code=1)
    assert "chat.md, line 3" in result.stderr
    assert sql("SELECT name, message_count FROM conversations") == [("Ada", 3), ("Cy", 1)]


def test_an_empty_directory_says_what_was_expected(cli, tmp_path):
    (tmp_path / "empty").mkdir()
    assert "chat.md" in cli("signal-import", tmp_path / "empty", code=1).stderr


def test_a_second_import_is_rejected(cli, export_directory, data_dir):
    with FileLock(data_dir / "import.lock"):
        assert "Another import" in cli("import", rewrite_export(export_directory, Ada=CELLIST), code=1).stderr


def write_large_export(export_directory):
    return rewrite_export(
        export_directory, **{f"P{name}": [f"{name} says {n} " * 9 for n in range(400)] for name in "abcd"}
    )


def count_complete_conversations(sql):
    counts = sql(
        "SELECT message_count, (SELECT count(*) FROM messages WHERE conversation_id = c.id) FROM conversations c"
    )
    assert set(counts) == {(400, 400)}
    assert sql("SELECT count(*) FROM message_search('says')") == [(400 * len(counts),)]
    return len(counts)


def test_a_full_disk_leaves_conversations_complete(cli, export_directory, sql, monkeypatch):
    monkeypatch.setattr(run, "BATCH_MESSAGE_COUNT", 400)
    [(pages,)] = sql("PRAGMA page_count")

    def limit_page_count(connection: sqlite3.Connection, _):
        connection.execute(f"PRAGMA max_page_count = {pages + 16}")

    event.listen(Engine, "connect", limit_page_count)
    try:
        assert "Free some disk space" in cli("import", write_large_export(export_directory), code=1).stderr
    finally:
        event.remove(Engine, "connect", limit_page_count)
    assert 0 < count_complete_conversations(sql) < 4
    cli("import", export_directory)
    assert count_complete_conversations(sql) == 4


def test_a_killed_import_is_finished_by_the_next(cli, export_directory, sql):
    script = """if True:
        import itertools, os, sys
        from msgbrowse.cli import main
        from msgbrowse.repositories.index import SearchIndex
        from msgbrowse.services.importing import run
        run.BATCH_MESSAGE_COUNT, calls, index = 400, itertools.count(), SearchIndex.prepare_indexing_after
        SearchIndex.prepare_indexing_after = lambda *args: os._exit(9) if next(calls) == 2 else index(*args)
        main(["import", sys.argv[1]])
    """
    assert (
        subprocess.run([sys.executable, "-c", script, write_large_export(export_directory)]).returncode == 9
    )
    assert count_complete_conversations(sql) == 2
    cli("import", export_directory)
    assert count_complete_conversations(sql) == 4


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("Ada/chat.md", "[2024-01-13 09:0{}:07] Ada: {}  \n\n"),
        ("WhatsApp Chat with Ada.txt", "13/01/2024, 09:0{} - Ada: {}\n"),
        ("WhatsApp Chat - Ada/_chat.txt", "[13/01/2024, 09:0{}:07] Ada: {}\n"),
    ],
)
def test_a_file_truncated_anywhere_and_then_complete_stores_each_message_once(
    uow_factory, export_directory, sql, name, line
):
    texts = ["The valve arrived", "I can come at nine", "Or ten"]
    whole = "".join(line.format(*entry) for entry in enumerate(texts))
    wrong = {}
    for cut in range(whole.index("nine"), len(whole)):
        year = str(1940 + cut)  # a history of its own for each cut
        (path := export_directory / year / name).parent.mkdir(parents=True)
        before = sql("SELECT count(*) FROM messages")[0][0]
        for text in (whole[:cut], whole):
            path.write_text(whole.replace("2024", year)[: len(text)])
            run.import_exports(uow_factory, [(path, None)], run.ParseOptions(), False, lambda *_: None)
        stored = [body for (body,) in sql("SELECT body FROM messages WHERE id > ? ORDER BY position", before)]
        if stored != texts:
            wrong[whole[:cut][-30:]] = stored
    assert wrong == {}
