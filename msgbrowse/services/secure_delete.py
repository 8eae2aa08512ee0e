"""Remove the traces that deleted rows leave in the data directory."""

from contextlib import closing, suppress
from pathlib import Path

from msgbrowse.database import sqlite_file
from msgbrowse.database.connection import Database
from msgbrowse.database.temporary_copies import delete_abandoned_copies
from msgbrowse.errors import StorageError, UserError
from msgbrowse.services.browsing import previews
from msgbrowse.services.unit_of_work import UnitOfWorkFactory
from msgbrowse.services.web_import.retention import reduce_uploads


def list_database_copies(database: Database) -> list[Path]:
    """Return the .bak copies made by migrations and restores, with their WAL files and any incomplete copy."""
    name, data_dir = database.path.name, database.path.parent
    return sorted([*data_dir.glob(f"{name}.*.bak*"), *data_dir.glob(f"{name}.partial*")])


def purge_deleted_data(uow_factory: UnitOfWorkFactory) -> None:
    """Delete database copies, cached previews and unreferenced uploads, then vacuum the database."""
    database = uow_factory.database
    try:
        for path in list_database_copies(database):
            path.unlink()
        previews.delete_cached_previews(database.path.parent)
        reduce_uploads(uow_factory)
        vacuum_database(database)
        if remaining_paths := delete_abandoned_copies(database.path.parent):
            raise StorageError(
                f"An unfinished backup or restore may have a copy at {remaining_paths[0]}. Wait for it to "
                "finish, or connect that disk. If the disk is gone, delete the .pending-backup file in "
                f"{database.path.parent}."
            )
    except (OSError, StorageError) as error:
        raise UserError(
            f"They are forgotten, but their words may still be on the disk. {error}\n"
            "To finish, run `msgbrowse contacts forget` with their name again."
        ) from None


def vacuum_database(database: Database) -> None:
    """Rewrite the file without its free pages, and truncate the write-ahead log. Raises StorageError."""
    with sqlite_file.translate_errors(database.path), closing(database.engine.raw_connection()) as connection:
        connection.detach()  # so that its settings do not return to the pool
        # VACUUM builds a temporary copy. That must not be in the system's temporary directory, so it stays in memory
        # if this SQLite ignores the deprecated pragma. The file is deleted when it is closed, even by a crash.
        directory = str(database.path.parent.absolute())
        quoted_directory = directory.replace("'", "''")
        with suppress(UnicodeEncodeError):  # SQL text cannot hold a path that is not UTF-8
            connection.execute(f"PRAGMA temp_store_directory = '{quoted_directory}'")
        if connection.execute("PRAGMA temp_store_directory").fetchone() == (directory,):
            connection.execute("PRAGMA temp_store = FILE")
        connection.execute("VACUUM")
        is_blocked, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if is_blocked:
        raise StorageError("Another program is reading the database. Close it.")
