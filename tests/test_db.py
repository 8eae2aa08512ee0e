import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from alembic.util import CommandError

from msgbrowse.database.connection import DATABASE_FILE_NAME, REVISIONS, Database, open_database
from msgbrowse.errors import UserError
from tests.factories import ConversationFactory, FactFactory, list_stored_messages

ALEMBIC = Config(Path(__file__).parents[1] / "alembic.ini")


def test_revisions_lists_every_migration_script():
    assert tuple(r.revision for r in ScriptDirectory.from_config(ALEMBIC).walk_revisions())[::-1] == REVISIONS


@pytest.mark.filterwarnings("ignore:Computed default")
def test_alembic_check_passes_and_notices_a_stray_table(database, data_dir, sql):
    command.check(ALEMBIC)
    sql("CREATE TABLE stray (id INTEGER)")
    with pytest.raises(CommandError, match="stray"):
        command.check(ALEMBIC)
    assert not list(data_dir.glob("*.bak"))


def test_alembic_works_on_the_configured_database(data_dir, sql):
    command.upgrade(ALEMBIC, "head")
    assert sql("SELECT * FROM alembic_version") == [(REVISIONS[-1],)]
    command.downgrade(ALEMBIC, "base")
    assert sql("SELECT name FROM sqlite_master WHERE name NOT LIKE 'sqlite_%'") == [("alembic_version",)]
    with open_database(data_dir) as database:
        assert database.get_revision() == REVISIONS[-1]


@pytest.mark.parametrize("revision", REVISIONS[:-1])
def test_data_survives_each_step_down_and_up(uow_factory, sql, revision):
    FactFactory(message=list_stored_messages(ConversationFactory(name="Zoë"))[0])
    queries = (
        "SELECT * FROM messages",
        "SELECT name, display_name FROM conversations JOIN contacts ON contacts.id = contact_id",
        "SELECT rowid FROM message_search('message')",
    )
    before = [sql(query) for query in queries]
    command.downgrade(ALEMBIC, revision)
    assert sql(queries[0]) == before[0]
    for step in REVISIONS[REVISIONS.index(revision) + 1 :]:
        command.upgrade(ALEMBIC, step)
    assert [sql(query) for query in queries] == before
    assert all(before)


def test_an_older_database_is_copied_before_it_is_migrated(data_dir):
    with Database(data_dir) as old:
        old.upgrade_schema("0002")
    with open_database(data_dir) as database:
        assert database.get_revision() == REVISIONS[-1]
    [copy] = data_dir.glob("*.bak")
    with closing(sqlite3.connect(copy)) as connection:
        assert connection.execute("SELECT * FROM alembic_version").fetchall() == [("0002",)]


def assert_rejected_unchanged(data_dir, expected_error):
    before = (data_dir / DATABASE_FILE_NAME).read_bytes()
    with pytest.raises(UserError, match=expected_error), open_database(data_dir):
        pass
    with pytest.raises(SystemExit, match=expected_error):
        command.upgrade(ALEMBIC, "head")
    assert (data_dir / DATABASE_FILE_NAME).read_bytes() == before


def test_a_newer_database_is_refused(database, data_dir, sql):
    database.engine.dispose()
    sql("UPDATE alembic_version SET version_num = '9999'")
    assert_rejected_unchanged(data_dir, "newer msgbrowse")


def test_another_programs_database_is_refused(data_dir, sql):
    data_dir.mkdir()
    sql("CREATE TABLE alembic_version AS SELECT '0002' AS version_num")
    assert_rejected_unchanged(data_dir, "not a msgbrowse database")


def test_a_file_that_is_no_database_is_refused(data_dir):
    data_dir.mkdir()
    (data_dir / DATABASE_FILE_NAME).write_text("my diary " * 100)
    assert_rejected_unchanged(data_dir, "not a msgbrowse database")


@pytest.mark.skipif(os.name != "posix", reason="Windows keeps a user's directories private by default")
def test_the_data_directory_is_private(data_dir):
    data_dir.mkdir(mode=0o755)
    with open_database(data_dir):
        assert {path.stat().st_mode & 0o077 for path in [data_dir, *data_dir.iterdir()]} == {0}


def test_a_fact_has_no_foreign_key_to_its_message(database, sql):
    for table in ("contact_facts", "fact_sightings", "fact_state"):
        referenced_tables = {name for (name,) in sql('SELECT "table" FROM pragma_foreign_key_list(?)', table)}
        assert referenced_tables and "messages" not in referenced_tables
