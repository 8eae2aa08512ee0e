"""The backup format: the SQLite database with one more table, which holds the list settings."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from msgbrowse.database import sqlite_file
from msgbrowse.database.temporary_copies import create_partial_backup
from msgbrowse.errors import StorageError

type ListSettings = dict[str, list[str]]  # entries by setting key

_SETTINGS_TABLE = "backup_settings"
_SQLITE_HEADER = b"SQLite format 3\0"
# A backup only reads the database, so these errors are caused by the destination.
_WRITE_ERRORS = (
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR_WRITE,
    sqlite3.SQLITE_IOERR_FSYNC,
    sqlite3.SQLITE_IOERR_TRUNCATE,
)


def write_backup(database_path: Path, backup_path: Path, list_settings: ListSettings) -> None:
    """Write a consistent snapshot to `backup_path` atomically. It is rebuilt, so it contains no deleted data."""
    with sqlite_file.translate_errors(database_path):
        try:
            with create_partial_backup(database_path.parent, backup_path.parent) as partial_path:
                with closing(sqlite3.connect(database_path)) as source:
                    source.execute("VACUUM INTO ?", (str(partial_path),))
                with sqlite_file.translate_errors(backup_path):
                    _write_settings_table(partial_path, list_settings)
                partial_path.replace(backup_path)
        except (OSError, sqlite3.Error) as error:
            if isinstance(error, sqlite3.Error) and error.sqlite_errorcode not in _WRITE_ERRORS:
                raise
            raise StorageError(
                f"Cannot write {backup_path}: {getattr(error, 'strerror', error)}. The backup needs about "
                f"{database_path.stat().st_size / 1e6:,.1f} MB there. Check that disk's free space and "
                "permissions, or choose another destination."
            ) from None


def _write_settings_table(path: Path, list_settings: ListSettings) -> None:
    # Unlike VACUUM INTO, this commit syncs the file to disk.
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(f"CREATE TABLE IF NOT EXISTS {_SETTINGS_TABLE} (setting TEXT, name TEXT)")
        rows = [(key, entry) for key, entries in list_settings.items() for entry in entries]
        connection.executemany(f"INSERT INTO {_SETTINGS_TABLE} VALUES (?, ?)", rows)


def has_sqlite_header(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def unpack_backup(backup_path: Path, database_path: Path) -> ListSettings | None:
    """Copy the database in `backup_path` to `database_path`, leaving the backup unchanged. Raises sqlite3.Error.

    Return the backup's list settings, or None if it is a plain database without them.
    """
    backup_path = backup_path.resolve()
    database_path.touch(mode=0o600)
    if Path(f"{backup_path}-wal").exists():  # it has recent commits there, and may be in use
        with (
            closing(sqlite3.connect(backup_path)) as source,
            closing(sqlite3.connect(database_path)) as target,
        ):
            source.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE)
            source.backup(target)
    else:  # SQLite would create -wal and -shm files next to it, which fails on a read-only disk
        shutil.copyfile(backup_path, database_path)
    with closing(sqlite3.connect(database_path)) as connection:
        connection.execute("PRAGMA journal_mode = WAL").fetchall()
        if not connection.execute(
            "SELECT 1 FROM sqlite_master WHERE name = ?", (_SETTINGS_TABLE,)
        ).fetchall():
            return None
        list_settings: ListSettings = {}
        for key, entry in connection.execute(f"SELECT setting, name FROM {_SETTINGS_TABLE} ORDER BY rowid"):
            list_settings.setdefault(key, []).append(entry)
        connection.execute(f"DROP TABLE {_SETTINGS_TABLE}")
        return list_settings


def reserve_used_ids(previous_path: Path, staged_path: Path) -> None:
    """Advance the id sequences of the database `staged_path` past every id that `previous_path` has assigned.

    Links and exported notes contain ids, so an id must never be given to another person or message.
    """
    with sqlite_file.translate_errors(previous_path), closing(sqlite3.connect(previous_path)) as previous:
        sequences = previous.execute("SELECT name, seq FROM sqlite_sequence").fetchall()
    with sqlite_file.translate_errors(staged_path), closing(sqlite3.connect(staged_path)) as staged, staged:
        last_ids = dict(staged.execute("SELECT name, seq FROM sqlite_sequence"))
        last_ids |= {table: max(last_id, last_ids.get(table, 0)) for table, last_id in sequences}
        staged.execute("DELETE FROM sqlite_sequence")
        staged.executemany("INSERT INTO sqlite_sequence VALUES (?, ?)", last_ids.items())


def restore_database(staged_path: Path, live_path: Path) -> None:
    """Overwrite the intact database `live_path` with `staged_path` in one transaction, so a server can keep running.

    First raises every `facts_revision` in `staged_path`, which invalidates that server's cached facts.
    """
    with (
        sqlite_file.translate_errors(live_path),
        closing(sqlite3.connect(staged_path)) as source,
        closing(sqlite3.connect(live_path)) as target,
    ):
        # A running server caches facts by facts_revision, so no value that it has seen may recur.
        [(max_revision,)] = target.execute("SELECT coalesce(max(facts_revision), 0) FROM contacts")
        source.execute("UPDATE contacts SET facts_revision = facts_revision + ?", (max_revision + 1,))
        source.commit()
        source.backup(target)
