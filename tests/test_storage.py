"""Migration backups, and the error messages for a full disk and a corrupt database."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config

from msgbrowse.database.connection import DATABASE_FILE_NAME, REVISIONS, Database, open_database
from msgbrowse.web import create_app
from tests.factories import ConversationFactory, ParsedMessageFactory

ROOT = Path(__file__).parents[1]
ALEMBIC = Config(ROOT / "alembic.ini")
LIST_COMMAND = [sys.executable, "-m", "msgbrowse", "conversations"]
requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")


@pytest.fixture
def old_database(data_dir):
    with Database(data_dir) as database:
        database.upgrade_schema("0002")


def list_copy_revisions(data_dir):
    revisions = []
    for copy in data_dir.glob("*.bak"):
        with closing(sqlite3.connect(copy)) as connection:
            revisions += connection.execute("SELECT * FROM alembic_version").fetchone()
    return sorted(revisions)


def run_with_file_size_limit(size):
    """Run a command that can write no file past `size` bytes."""
    import resource

    def set_limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return subprocess.run(
        LIST_COMMAND, cwd=ROOT, preexec_fn=set_limit, capture_output=True, text=True, check=False
    )


def test_each_alembic_upgrade_or_downgrade_makes_its_own_copy(database, data_dir):
    command.upgrade(ALEMBIC, "head")
    assert list_copy_revisions(data_dir) == []
    command.downgrade(ALEMBIC, "-1")
    command.upgrade(ALEMBIC, "head")
    command.downgrade(ALEMBIC, "base")
    assert list_copy_revisions(data_dir) == [REVISIONS[-2], REVISIONS[-1], REVISIONS[-1]]


def test_the_steps_are_the_copy_and_each_revision(old_database, data_dir):
    progress_calls = []

    @contextmanager
    def observe_migration(status):
        yield lambda completed, total: progress_calls.append(
            (completed, total, len(list_copy_revisions(data_dir)))
        )

    with open_database(data_dir, observe_migration):
        steps = 1 + len(REVISIONS[2:])
    assert progress_calls == [(completed, steps, min(completed, 1)) for completed in range(steps + 1)]


def test_a_failed_migration_is_rolled_back(old_database, data_dir, sql):
    sql("CREATE TABLE fact_state (in_the_way)")
    with pytest.raises(Exception, match="already exists"), open_database(data_dir):
        pass
    assert (sql("SELECT * FROM alembic_version"), list_copy_revisions(data_dir)) == ([("0002",)], [])


def test_processes_that_start_together_migrate_once(old_database, data_dir):
    with Database(data_dir) as database, database.acquire_migration_lock():
        processes = [
            subprocess.Popen(LIST_COMMAND, cwd=ROOT, stderr=subprocess.PIPE, text=True) for _ in range(2)
        ]
        assert all("Waiting" in process.stderr.readline() for process in processes)
    stderr = "".join(process.communicate()[1] for process in processes)
    assert [process.returncode for process in processes] == [0, 0]
    assert (stderr.count("Upgrading the database"), list_copy_revisions(data_dir)) == (1, ["0002"])


@requires_posix
@pytest.mark.parametrize("size", [0, 40_000])
def test_a_full_disk_at_the_first_start(data_dir, size):
    result = run_with_file_size_limit(size)
    assert (result.returncode, "disk" in result.stderr, "Traceback" in result.stderr) == (1, True, False)
    with open_database(data_dir) as database:
        database.check_integrity()


@requires_posix
def test_a_full_disk_during_the_copy_leaves_no_part_of_it(old_database, data_dir, sql):
    result = run_with_file_size_limit(100_000)
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert "Cannot copy" in result.stderr
    assert {path.name for path in data_dir.iterdir()} <= {DATABASE_FILE_NAME, "migrate.lock"}
    assert sql("SELECT * FROM alembic_version") == [("0002",)]


def corrupt_text(content):
    return content.replace(b"my secret plan", b"my secret pl\xffn")


def corrupt_json(content):
    return content.replace(b'{"secret"', b'?"secret"')


def corrupt_page(content):
    page_size = int.from_bytes(content[16:18])
    start = content.index(b"my secret plan") // page_size * page_size
    return content[:start] + b"\xab" * page_size + content[start + page_size :]


@pytest.mark.parametrize("damage", [corrupt_text, corrupt_json, corrupt_page])
def test_corruption_is_reported_without_message_text(database, uow_factory, data_dir, cli, sql, damage):
    ConversationFactory(name="Ada", messages=[ParsedMessageFactory(sender="Ada", body="my secret plan")])
    database.engine.dispose()
    sql("""UPDATE messages SET extras = '{"secret": 1}'""")
    database.path.write_bytes(damage(database.path.read_bytes()))

    page = create_app(None, data_dir).test_client().get("/c/1")
    assert page.status_code == 503
    outputs = [page.text, cli("doctor", code=1).output]
    if damage is not corrupt_json:
        outputs.append(cli("search", "plan", code=1).output)
    for text in outputs:
        assert ("is damaged" in text, "secret" in text) == (True, False)
