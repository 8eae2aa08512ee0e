"""Open the database: verify that it is ours, restrict its permissions, and migrate it to the current schema."""

import logging
import sqlite3
import stat
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from datetime import datetime
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Self

from sqlalchemy import URL, Connection, create_engine, event
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.orm import Session
lazy from alembic import command
lazy from alembic.config import Config
lazy from filelock import FileLock, Timeout

from msgbrowse.database import sqlite_file
from msgbrowse.database.temporary_copies import delete_abandoned_copies
from msgbrowse.domain.names import make_match_key
from msgbrowse.domain.searchable import build_index_text
from msgbrowse.domain.text import normalize_for_index
from msgbrowse.errors import ForeignDatabaseError, NewerSchemaError, UserError

logger = logging.getLogger(__name__)

DATABASE_FILE_NAME = "msgbrowse.sqlite"
REVISIONS = (
    "0001",
    "0002",
    "0003",
    "0004",
    "0005",
    "0006",
    "0007",
    "0008",
    "0009",
    "0010",
    "0011",
    "0012",
    "0013",
    "0014",
    "0015",
    "0016",
    "0017",
    "0018",
    "0019",
)
_APPLICATION_ID = int.from_bytes(b"msgb")
_BUSY_TIMEOUT_SECONDS = 120
_SERVER_CACHE_KIB = 32_000  # holds 50,000 facts with their citations; allocated as it fills

# Displays a migration. It takes a status message and returns a context manager, which is active during the
# migration and yields a callback of (completed steps, total steps).
type MigrationObserver = Callable[[str], AbstractContextManager[Callable[[int, int], None]]]


def ignore_migration_progress(_: str) -> AbstractContextManager[Callable[[int, int], None]]:
    return nullcontext(lambda completed, total: None)


class Database:
    """Creates sessions and locks. Leaving a session's `with` block without `commit()` rolls it back."""

    def __init__(self, data_dir: Path) -> None:
        self.path = data_dir / DATABASE_FILE_NAME
        self.engine = create_engine(
            URL.create("sqlite", database=str(self.path)),
            connect_args={"timeout": _BUSY_TIMEOUT_SECONDS, "isolation_level": None},
            pool_size=16,
            max_overflow=-1,
            pool_use_lifo=True,  # the connection that was used last has the warmest caches
            hide_parameters=True,  # they contain message text
            json_deserializer=partial(sqlite_file.parse_stored_json, self.path),
        )
        event.listen(self.engine, "connect", _configure_connection)
        event.listen(self.engine, "begin", _begin_transaction)
        event.listen(self.engine, "handle_error", self._raise_storage_error)
        self._write_engine = self.engine.execution_options(writes=True)

    def enlarge_page_cache(self) -> None:
        """Close the pooled connections, and give new ones a page cache of `_SERVER_CACHE_KIB`.

        A server repeats its queries, and they outgrow the default 2 MB.
        """

        def set_cache_size(connection: sqlite3.Connection, _: object) -> None:
            connection.execute(f"PRAGMA cache_size = -{_SERVER_CACHE_KIB}")

        event.listen(self.engine, "connect", set_cache_size)
        self.engine.dispose()

    def create_read_session(self) -> Session:
        """Return a session that reads one snapshot, and never waits for a writer."""
        return Session(self.engine)

    def create_write_session(self) -> Session:
        """Return a session whose transactions take the write lock first, and so wait instead of failing midway."""
        return Session(self._write_engine, expire_on_commit=False)

    @contextmanager
    def acquire_job_lock(self, job: str, busy_message: str) -> Iterator[None]:
        """Hold this data directory's lock for `job`, or raise UserError(busy_message) if it is taken.

        The operating system releases the lock when the process ends.
        """
        lock = FileLock(self.path.with_name(f"{job}.lock"), timeout=0, mode=0o600)
        try:
            acquired_lock = lock.acquire()
        except Timeout:
            raise UserError(busy_message) from None
        with acquired_lock:
            yield

    @contextmanager
    def acquire_all_job_locks(self) -> Iterator[None]:
        """Hold the import and extraction locks, for a change that must not run concurrently with either."""
        template = "Nothing was changed, as {} is running on this data directory. Wait for it to finish."
        with (
            self.acquire_job_lock("import", template.format("an import")),
            self.acquire_job_lock("facts", template.format("`msgbrowse facts`")),
        ):
            yield

    def get_revision(self) -> str | None:
        """Return the schema revision, or None if there is no schema yet. Does not modify the file.

        Raises ForeignDatabaseError or NewerSchemaError.
        """
        if not self.path.exists():
            return None
        with self.engine.connect() as connection:
            execute = connection.exec_driver_sql
            tables = execute("SELECT name FROM sqlite_master").scalars().all()
            if not tables:
                return None
            if (
                execute("PRAGMA application_id").scalar() != _APPLICATION_ID
                or "alembic_version" not in tables
            ):
                raise ForeignDatabaseError(f"{self.path}: {sqlite_file.FOREIGN_DATABASE_MESSAGE}")
            revision: str | None = execute("SELECT version_num FROM alembic_version").scalar()
        if revision and revision not in REVISIONS:
            raise NewerSchemaError(self.path, revision)
        return revision

    def upgrade_schema(
        self, target: str = REVISIONS[-1], observer: MigrationObserver = ignore_migration_progress
    ) -> None:
        """Save a .bak copy of an existing database, then migrate it to revision `target` in one transaction.

        Waits for another process that is migrating. `observer` gets one step for the copy and one for each revision.
        """
        package_directory = Path(__file__).parents[1]
        script_directory = package_directory / "migrations"  # the wheel's copy of alembic/
        if not script_directory.is_dir():
            script_directory = package_directory.parent / "alembic"
        config = Config()
        config.set_main_option("script_location", str(script_directory).replace("%", "%%"))
        with self.acquire_migration_lock(observer) as current:
            if current == target:  # another process migrated it while this one waited
                return
            # Each step loads all scripts again, so a new database, which shows no progress, takes a single one.
            pending = (
                REVISIONS[REVISIONS.index(current) + 1 : REVISIONS.index(target) + 1] if current else [target]
            )
            status = f"Upgrading the database from schema {current} to {target}, after saving a .bak copy."
            with (observer if current else ignore_migration_progress)(status) as report_progress:
                step_count = 1 + len(pending)
                report_progress(0, step_count)
                with self.begin_schema_change(copy_label=current) as config.attributes["connection"]:
                    for step, revision in enumerate(pending, 1):
                        report_progress(step, step_count)
                        logger.info("Applying revision %s", revision)
                        command.upgrade(config, revision)
                report_progress(step_count, step_count)

    @contextmanager
    def acquire_migration_lock(
        self, observer: MigrationObserver = ignore_migration_progress
    ) -> Iterator[str | None]:
        """Wait for the migration lock and hold it. Yields the revision, read after acquiring the lock."""
        self.get_revision()  # reject a foreign file before creating a lock file next to it
        self.create_private_directory()
        lock = FileLock(self.path.with_name("migrate.lock"), mode=0o600)
        try:
            acquired_lock = lock.acquire(blocking=False)
        except Timeout:
            with observer("Waiting for another msgbrowse, which is preparing the database."):
                acquired_lock = lock.acquire()
        with acquired_lock:
            yield self.get_revision()

    @contextmanager
    def begin_schema_change(self, copy_label: str | None) -> Iterator[Connection]:
        """Yield a connection in a write transaction, creating the file if necessary. Needs the migration lock.

        If `copy_label` is set, first copy the database to a .bak file with that label in its name. The copy is
        deleted if the block fails.
        """
        self.path.touch(mode=0o600)
        with sqlite_file.translate_errors(self.path), closing(self.engine.raw_connection()) as raw_connection:
            raw_connection.executescript("PRAGMA page_size = 16384; PRAGMA journal_mode = WAL")
        copy_path = self.find_unused_copy_path(copy_label) if copy_label else None
        with self._write_engine.begin() as connection:
            if copy_path:  # under the write lock, so that the copy misses no commit
                sqlite_file.copy_database(self.path, copy_path)
            try:
                connection.exec_driver_sql(f"PRAGMA application_id = {_APPLICATION_ID}")
                yield connection
            except BaseException:
                if copy_path:  # the database is unchanged, and a copy per failed attempt would fill the disk
                    copy_path.unlink()
                raise

    def find_unused_copy_path(self, label: str) -> Path:
        """Return a path `msgbrowse.sqlite.<label>-<time>.bak` that does not exist."""
        stem = f"{DATABASE_FILE_NAME}.{label}-{datetime.now():%Y%m%d-%H%M%S}"
        paths = (self.path.with_name(f"{stem}-{n}.bak" if n > 1 else f"{stem}.bak") for n in count(1))
        return next(path for path in paths if not path.exists())

    def check_integrity(self) -> None:
        sqlite_file.check_integrity(self.path)

    def create_private_directory(self) -> None:
        """Create the data directory if necessary, and set its mode to 0700.

        The mode stays if the directory has the sticky bit, as /tmp does, or if changing it is not permitted.
        """
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.path.parent.stat().st_mode & stat.S_ISVTX:
            return  # an intentionally shared directory, such as /tmp; the files themselves have mode 0600
        with suppress(PermissionError):  # another user's directory, or a file system without permissions
            self.path.parent.chmod(0o700)

    def _raise_storage_error(self, context: ExceptionContext) -> None:
        if storage_error := sqlite_file.translate_error(self.path, context.original_exception):
            raise storage_error from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.engine.dispose()


@contextmanager
def open_database(
    data_dir: Path, observer: MigrationObserver = ignore_migration_progress
) -> Iterator[Database]:
    """Yield the database in `data_dir`, created or migrated as necessary. A migration first saves a .bak copy.

    Also sets the directory's mode to 0700, and deletes the temporary copies that a killed process left.
    """
    with Database(data_dir) as database:
        revision = database.get_revision()
        size = database.path.stat().st_size if revision else 0
        logger.info(
            "Opening the database: schema %s, %d bytes, SQLite %s", revision, size, sqlite3.sqlite_version
        )
        database.create_private_directory()
        delete_abandoned_copies(data_dir)
        if revision != REVISIONS[-1]:
            database.upgrade_schema(observer=observer)
        yield database


def _configure_connection(connection: sqlite3.Connection, _: Any) -> None:
    """Register the SQL functions and set the pragmas on a new connection."""
    # Released migrations and stored triggers call these functions by their SQL names.
    connection.create_function("index_text", 1, normalize_for_index, deterministic=True)
    connection.create_function("index_message", 3, build_index_text, deterministic=True)
    connection.create_function("match_key", 1, make_match_key, deterministic=True)
    # temp_store: sorting must not write message text to the system's temporary directory.
    connection.executescript(
        "PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY"
    )


def _begin_transaction(connection: Connection) -> None:
    is_write = connection.get_execution_options().get("writes")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if is_write else "BEGIN")
