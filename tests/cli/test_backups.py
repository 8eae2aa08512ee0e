import json
import os
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import pytest
from alembic import command

from msgbrowse.config import load_settings
from msgbrowse.database.connection import DATABASE_FILE_NAME, Database
from msgbrowse.services.facts.contact_facts import get_contact_facts
from tests.factories import ConversationFactory, FactFactory, ParsedMessageFactory, list_stored_messages
from tests.test_db import ALEMBIC


@pytest.fixture
def backup_path(cli, uow_factory, configure, tmp_path, monkeypatch):
    for name in ("Ada", "Ben", "Cy"):
        FactFactory(message=list_stored_messages(ConversationFactory(name=name))[0], text=f"Fact of {name}")
    ConversationFactory(name="Club", group=True)
    configure(
        "password: hunter2\nllm: {api_key: sk-secret}\nfacts: {groups: [Club]}\n"
        "journal: {exclude_conversations: [Ada]}"
    )
    with monkeypatch.context() as patch:
        patch.setenv("MSGBROWSE_JOURNAL_EXCLUDE_CONVERSATIONS", "Ben")
        cli("backup", tmp_path / "a.backup")
    return tmp_path / "a.backup"


def test_a_backup_is_one_private_file_without_secrets(backup_path):
    assert [path.name for path in backup_path.parent.iterdir() if path.is_file()] == [backup_path.name]
    assert stat.S_IMODE(backup_path.stat().st_mode) == 0o600
    assert b"hunter2" not in backup_path.read_bytes() and b"sk-secret" not in backup_path.read_bytes()


def test_exclusions_of_every_layer_and_groups_are_restored(cli, backup_path, tmp_path):
    new = tmp_path / "new"
    cli("--data-dir", new, "restore", backup_path)
    assert [row["contact"] for row in json.loads(cli("--data-dir", new, "export").stdout)] == ["Cy"]
    assert load_settings(data_dir=new).facts.groups == ("Club",)


def test_restoring_over_an_archive_asks_and_loses_nothing(cli, backup_path, configure, data_dir, sql):
    ConversationFactory(name="Dee")
    configure("journal:\n  exclude_conversations:\n    - Cy\n")
    assert "--yes" in cli("restore", backup_path, code=1).stderr
    assert load_settings().journal.exclude_conversations == ("Cy",)
    assert "not added: Club" in cli("restore", backup_path, "--yes").stderr
    assert set(load_settings().journal.exclude_conversations) == {"Ada", "Ben", "Cy"}
    assert load_settings().facts.groups == ()
    assert sql("SELECT count(*) FROM conversations") == [(4,)]
    cli("restore", next(data_dir.glob("*replaced*.bak")), "--yes")
    assert sql("SELECT count(*) FROM conversations") == [(5,)]


def test_a_running_server_sees_the_restored_facts(cli, backup_path, uow_factory):
    def list_fact_texts():
        with uow_factory.begin_read() as uow:
            return [fact.text for fact in get_contact_facts(uow, uow.contacts.get_contact(3))]

    cli("fact", "edit", 3, "--text", "Before")
    assert list_fact_texts() == ["Before"]
    cli("restore", backup_path, "--yes")
    cli("fact", "edit", 3, "--text", "After")
    assert list_fact_texts() == ["After"]


def test_a_damaged_archive_is_replaced_and_kept(cli, backup_path, tmp_path):
    broken = tmp_path / "broken"
    broken.mkdir()
    (broken / DATABASE_FILE_NAME).write_bytes(b"junk" * 5000)
    result = cli("--data-dir", broken, "restore", backup_path, "--yes")
    assert "12 messages" in result.stdout and "could not be read" in result.stderr
    assert [path.read_bytes()[:4] for path in broken.glob("*.bak")] == [b"junk"]


def test_an_older_plain_database_is_restored_without_being_modified(cli, tmp_path):
    with Database(tmp_path / "old") as old:
        old.upgrade_schema("0004")
    before = old.path.read_bytes()
    assert "without an exclude list" in cli("restore", old.path).stderr
    assert old.path.read_bytes() == before
    cli("conversations")


@pytest.mark.parametrize("kind", ["text", "empty", "cut", "foreign", "newer"])
def test_a_bad_file_changes_nothing(cli, backup_path, sql, kind):
    if kind in ("foreign", "newer"):
        change = (
            "PRAGMA application_id = 1"
            if kind == "foreign"
            else "UPDATE alembic_version SET version_num = '9'"
        )
        with closing(sqlite3.connect(backup_path)) as connection, connection:
            connection.execute(change)
    else:
        backup_path.write_bytes(
            {"text": b"hello" * 99, "empty": b"", "cut": backup_path.read_bytes()[:100_000]}[kind]
        )
    error = cli("restore", backup_path, "--yes", code=1).stderr
    assert (
        str(backup_path) in error
        and {"cut": "damaged", "newer": "newer"}.get(kind, "not a msgbrowse") in error
    )
    assert sql("SELECT count(*) FROM messages") == [(12,)]


def test_backup_overwrites_only_with_force_and_does_not_wait_for_writers(
    cli, backup_path, uow_factory, data_dir, tmp_path
):
    assert "--force" in cli("backup", backup_path, code=1).stderr
    cli("backup", "--force", data_dir / DATABASE_FILE_NAME, code=1)
    cli("--data-dir", tmp_path / "mistyped", "backup", "--force", backup_path, code=1)
    with uow_factory.begin_write() as uow:
        uow.contacts.create_contact("Uncommitted")
        cli("backup", "--force", backup_path)
    assert b"Uncommitted" not in backup_path.read_bytes()


def run_until_killed(sql_prefix, *arguments):
    """Run a command in a process that exits without cleanup at the first statement that starts with `sql_prefix`."""
    script = """if True:
        import os, sys
        from msgbrowse.cli import main
        import sqlite3
        connect = sqlite3.connect
        def connect_and_trace(*args, **kwargs):
            connection = connect(*args, **kwargs)
            connection.set_trace_callback(lambda sql: sql.startswith(sys.argv[1]) and os._exit(9))
            return connection
        sqlite3.connect = connect_and_trace
        main(sys.argv[2:])
    """
    assert subprocess.run([sys.executable, "-c", script, sql_prefix, *arguments]).returncode == 9


def list_files_containing(directory, text):
    return [path for path in directory.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def test_forget_deletes_the_copy_of_a_killed_restore(cli, backup_path, data_dir):
    run_until_killed("DROP TABLE backup_settings", "restore", backup_path, "--yes")
    assert any(path.parent != data_dir for path in list_files_containing(data_dir, "Fact of Cy"))
    cli("contacts", "forget", "Cy", "--yes")
    assert list_files_containing(data_dir, "Fact of Cy") == []


def test_forget_deletes_the_copy_of_a_killed_backup_once_its_disk_is_connected(cli, backup_path, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    run_until_killed("CREATE TABLE IF NOT EXISTS backup_settings", "backup", disk / "b.backup")
    [copy] = list_files_containing(disk, "Fact of Cy")
    disk.rename(tmp_path / "disconnected")
    assert str(copy) in cli("contacts", "forget", "Cy", "--yes", code=1).stderr
    (tmp_path / "disconnected").rename(disk)
    cli("contacts", "forget", "Cy", "--yes")
    assert list(disk.iterdir()) == []


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_full_destination_is_not_reported_as_a_database_error(backup_path, data_dir):
    before = backup_path.read_bytes()
    arguments = [sys.executable, "-m", "msgbrowse", "backup", "--force", backup_path]
    result = subprocess.run(
        ["sh", "-c", 'ulimit -f 200; exec "$@"', "sh", *arguments], capture_output=True, text=True
    )
    assert result.returncode == 1 and result.stderr.startswith(f"Error: Cannot write {backup_path}")
    assert str(data_dir) not in result.stderr
    assert [path for path in backup_path.parent.iterdir() if path.is_file()] == [backup_path]
    assert backup_path.read_bytes() == before


def test_restore_reads_a_database_in_use_from_a_path_with_uri_characters(cli, backup_path, tmp_path):
    directory = tmp_path / "a?b#c%20d"
    cli("--data-dir", directory, "restore", backup_path)
    path = directory / DATABASE_FILE_NAME
    with closing(sqlite3.connect(path)) as connection:
        with connection:
            connection.execute("UPDATE contacts SET display_name = 'Only in the WAL' WHERE id = 3")
        before = path.read_bytes()
        cli("--data-dir", tmp_path / "new", "restore", path)
        assert path.read_bytes() == before
    assert "Only in the WAL" in cli("--data-dir", tmp_path / "new", "contacts", "list").stdout


def test_ids_are_not_reused_after_a_restore(cli, backup_path, sql):
    def get_last_ids():
        return [
            sql(f"SELECT max(id) FROM {table}")[0][0] for table in ("contacts", "conversations", "messages")
        ]

    ConversationFactory(name="Bob")
    used_ids = get_last_ids()
    cli("restore", backup_path, "--yes")
    ConversationFactory(name="Dee")
    assert all(new_id > used_id for new_id, used_id in zip(get_last_ids(), used_ids, strict=True))


@pytest.mark.parametrize("previous_state", ["current", "released schema", "damaged"])
def test_restore_keeps_people_excluded_and_forgotten(
    cli, backup_path, database, data_dir, model, previous_state
):
    ConversationFactory(
        name="+12025550111",
        source="imessage",
        messages=[ParsedMessageFactory(sender="+12025550111", body="I am Ada")],
    )
    for name in ("Dee", "Eve"):
        ConversationFactory(name=name, messages=[ParsedMessageFactory(sender=name, body=f"I am {name}")])
    cli("backup", "--force", backup_path)
    cli("contacts", "merge", "Ada", "+12025550111")
    cli("contacts", "forget", "Dee", "--yes")
    database.engine.dispose()
    if previous_state == "released schema":
        command.downgrade(ALEMBIC, "0010")
    elif previous_state == "damaged":
        database.path.write_bytes(database.path.read_bytes().replace(b"Fact of Cy", b"Fact of \xff\xff"))

    assert "could not be read" not in cli("restore", backup_path, "--yes").stderr
    cli("facts")
    assert [line for line in model.sent_lines if line.startswith("I am")] == ["I am Eve"]
    assert list_files_containing(data_dir, "I am Dee") == []


def test_restore_does_not_revive_the_only_contact(cli, uow_factory, tmp_path, sql):
    ConversationFactory(name="Ada Lovelace")
    cli("backup", tmp_path / "a.backup")
    cli("contacts", "forget", "Ada Lovelace", "--yes")
    cli("restore", tmp_path / "a.backup", "--yes")
    assert sql("SELECT count(*) FROM messages") == [(0,)]
