import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from msgbrowse.database.connection import Database
from msgbrowse.services.importing import run
from tests.factories import write_signal_export
from tests.model_server import echo_first_person_lines


@pytest.fixture
def export_directory(tmp_path):
    return write_signal_export(tmp_path / "chats", "Ada", ["one", "two"])


def list_sync_paths(cli, *options):
    return {row.pop("path"): row for row in json.loads(cli(*options, "sync", "--list", "--json").stdout)}


def write_whatsapp_chat(path, lines):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"03/04/2024, 10:0{n} - {line}\n" for n, line in enumerate(lines)))
    return path


def test_sync_is_silent_without_changes_and_never_prunes(cli, export_directory, sql):
    assert "msgbrowse import" in cli("sync", code=1).stderr
    cli("import", export_directory)
    assert cli("sync").output == ""
    write_signal_export(export_directory, "Ben", ["hello"])
    write_signal_export(export_directory, "Ada", ["one"])
    assert cli("sync").stdout.startswith("Added 1 message ")
    assert sql("SELECT count(*) FROM messages") == [(3,)]


def test_a_missing_path_is_reported_until_it_is_forgotten(cli, export_directory, tmp_path, model, sql):
    missing_path = write_signal_export(tmp_path / "away", "Cy", ["bye"])
    cli("import", missing_path, export_directory, tmp_path / "typo", code=1)
    shutil.rmtree(missing_path)
    write_signal_export(export_directory, "Ben", ["hello"])
    result = cli("sync", "--facts", code=1)
    assert f"{missing_path} is missing" in result.stderr and "Added 1" in result.stdout
    assert sql("SELECT count(*) FROM fact_state") == [(3,)]
    assert "part of" in cli("sync", "--forget", export_directory / "Ada", code=1).stderr
    cli("sync", "--forget", missing_path)
    assert list(list_sync_paths(cli)) == [str(export_directory)] and cli("sync", "--facts").output == ""


def test_sync_names_only_the_new_facts(cli, tmp_path, model):
    model.default = echo_first_person_lines
    cli("import", write_signal_export(tmp_path / "chats", "Ada", ["I keep bees"]))
    assert "  Ada: I keep bees (/c/1/at/1)" in cli("sync", "--facts").stdout
    write_signal_export(tmp_path / "chats", "Ada", ["I keep bees", "I row for Leeds"])
    output = cli("sync", "--facts").stdout
    assert "possibly wrong):\n  Ada: I row for Leeds (/c/1/at/2)\n" in output and "bees" not in output


def test_each_file_keeps_its_options_where_paths_overlap(cli, export_directory, sql, monkeypatch):
    cli("import", export_directory)
    file = write_whatsapp_chat(export_directory / "chat.txt", ["Robin: hi", "Sam: hello"])
    cli("import", file, "--owner", "Robin", "--date-order", "dmy")
    write_whatsapp_chat(file, ["Robin: hi", "Sam: hello", "Robin: new"])
    cli("sync")
    assert sql("SELECT is_owner, substr(ts, 1, 10) FROM messages WHERE body = 'new'") == [(1, "2024-04-03")]
    monkeypatch.delattr(run.Export, "parse_conversations")
    assert cli("sync").output == ""


def test_later_options_for_a_directory_apply_to_the_paths_inside_it(cli, tmp_path):
    file = write_whatsapp_chat(tmp_path / "exports/chat.txt", ["Robin: hi", "Sam: hello"])
    cli("import", file, "--owner", "Robin", "--date-order", "mdy")
    cli("import", file.parent, "--owner", "Robin", "--date-order", "dmy")
    assert [row["date_order"] for row in list_sync_paths(cli).values()] == ["dmy", "dmy"]


def test_symlinks_are_resolved_again_and_configured_roots_are_synced(
    cli, export_directory, tmp_path, configure
):
    link = tmp_path / "latest"
    link.symlink_to(export_directory)
    cli("import", link)
    link.unlink()
    link.symlink_to(write_signal_export(tmp_path / "newer", "Ada", ["one", "two", "three"]))
    configure(f"archive_root: {write_signal_export(tmp_path / 'root', 'Ben', ['hello'])}")
    assert cli("sync").stdout.startswith("Added 2 messages ")


def test_the_migration_records_export_directories_and_single_files(cli, export_directory, tmp_path):
    write_signal_export(export_directory, "Ben", ["hello"])
    downloads = write_signal_export(tmp_path / "Downloads", "Cy", ["hi"])
    files = {
        export_directory / "Ada/chat.md": (1, ()),
        export_directory / "Ben/chat.md": (1, ()),
        downloads / "Cy/chat.md": (1, ()),
        write_whatsapp_chat(downloads / "a.txt", []): (2, ("O'Dell (me)",)),
        write_whatsapp_chat(downloads / "b.txt", []): (2, ()),
    }
    with Database(tmp_path / "old") as old:
        old.upgrade_schema("0007")
    with closing(sqlite3.connect(old.path)) as connection, connection:
        for source in ("signal", "whatsapp"):
            connection.execute(
                "INSERT INTO conversations (source, name, key, kind, kind_by_user, media_roots, message_count) "
                "VALUES (:s, :s, :s, 'group', 0, '[]', 0)",
                {"s": source},
            )
        for path, (id_, owners) in files.items():
            signature = f"['0.1.0', Options(owner_names={owners!r}, date_order='dmy'), (1, 2, 3)]"
            connection.execute(
                "INSERT INTO imported_files VALUES (?, ?, ?)", (str(path), signature, f"[{id_}]")
            )
    sync_paths = list_sync_paths(cli, "--data-dir", old.path.parent)
    assert sync_paths.keys() == {
        str(export_directory),
        *(str(path) for path in files if downloads in path.parents),
    }
    assert sync_paths[str(export_directory)]["source"] == "signal"
    assert sync_paths[str(downloads / "a.txt")] == {
        "source": None,
        "owner": ["O'Dell (me)"],
        "date_order": "dmy",
    }


def test_skipped_lines_are_reported_once_even_if_nothing_is_added(cli, tmp_path):
    path = tmp_path / "chat.jsonl"
    path.write_text(
        '{"msgbrowse": 1, "app": "Discord"}\n'
        '{"chat": "Ada", "time": "2025-03-01T09:00:05Z", "sender": "Ada", "text": "Hello"}\n'
        '{"chat": "Ada", "time": "2025-03-01T09:01:00Z", "me": true, "text": "Hi"}\n'
    )
    cli("import", path)
    path.write_text(path.read_text() + '{"chat": "Ada", "time": "soon"}\n' * 49)
    assert "49" in cli("sync").stderr
    assert cli("sync").output == ""
