"""Copy and check a SQLite file, and translate its errors into messages that quote no stored text."""

import json
import sqlite3
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from msgbrowse.errors import StorageError

FOREIGN_DATABASE_MESSAGE = "It is not a msgbrowse database. Move it away or choose another --data-dir."
_ADVICE_BY_ERROR_NAME = {
    "SQLITE_FULL": "Free some disk space and run the command again.",
    "SQLITE_IOERR": "Check that the disk has free space and run the command again.",
    "SQLITE_BUSY": "Close the other program that is writing to it and try again.",
    "SQLITE_READONLY": "Check the permissions of the file and its directory.",
    "SQLITE_CANTOPEN": "Check the permissions of the file and its directory, and the free disk space.",
    "SQLITE_NOTADB": FOREIGN_DATABASE_MESSAGE,
}
# The sqlite3 module reports invalid UTF-8 without an error code. The first message quotes the text. The second
# is its only report when it cannot pass such bytes to one of our SQL functions.
_INVALID_UTF8_MESSAGES = ("Could not decode to UTF-8", "user-defined function raised exception")
_UNREADABLE_PAGE = "a page or an index cannot be read"
_INVALID_JSON = "a stored value is not valid JSON"


def build_corruption_error(path: Path, cause: str) -> StorageError:
    return StorageError(
        f"{path} is damaged: {cause}. Restore it from a backup, or move it away and import again."
    )


def get_primary_error_name(error: BaseException) -> str:
    """Return, for example, SQLITE_IOERR for SQLITE_IOERR_WRITE. Empty if the error is not from SQLite."""
    return "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])


def translate_error(path: Path, error: BaseException) -> StorageError | None:
    """Return the user-facing error if the file at `path` or its disk caused `error`. None indicates a bug."""
    name = get_primary_error_name(error)
    if name in _ADVICE_BY_ERROR_NAME:
        return StorageError(f"Cannot use {path}: {error}. {_ADVICE_BY_ERROR_NAME[name]}")
    if name == "SQLITE_CORRUPT":
        return build_corruption_error(path, _UNREADABLE_PAGE)
    if isinstance(error, UnicodeDecodeError) or str(error).startswith(_INVALID_UTF8_MESSAGES):
        return build_corruption_error(path, "a stored text is not valid UTF-8")
    return None


@contextmanager
def translate_errors(path: Path) -> Iterator[None]:
    """Apply `translate_error` to code that uses sqlite3 directly, and so bypasses the engine's error handler."""
    try:
        yield
    except (sqlite3.Error, UnicodeDecodeError) as error:
        raise translate_error(path, error) or error from None


def parse_stored_json(path: Path, text: str) -> Any:
    """Parse the value of a JSON column. If it is invalid, report the database at `path` as damaged."""
    try:
        return json.loads(text)
    except ValueError:
        raise build_corruption_error(path, _INVALID_JSON) from None


def copy_database(source_path: Path, target_path: Path) -> None:
    """Write a consistent copy with mode 0600. `target_path` appears only when the copy is complete."""
    partial_path = target_path.with_name(f"{source_path.name}.partial")
    partial_path.unlink(missing_ok=True)  # left by a process that was killed
    try:
        partial_path.touch(mode=0o600)
        with (
            closing(sqlite3.connect(source_path)) as source,
            closing(sqlite3.connect(partial_path)) as target,
        ):
            target.execute("PRAGMA journal_mode = OFF")  # a failed copy is deleted, not rolled back
            source.backup(target)
        partial_path.replace(target_path)
    except sqlite3.Error as error:
        raise StorageError(
            f"Cannot copy {source_path}: {error}. Nothing was changed. The copy needs "
            f"{source_path.stat().st_size / 1e6:,.1f} MB; free that much disk space and run the command again."
        ) from None
    finally:
        partial_path.unlink(missing_ok=True)


def check_integrity(path: Path) -> None:
    """Read the whole file, and raise StorageError if a page, an index or a stored value is corrupt."""
    with translate_errors(path), closing(sqlite3.connect(path)) as connection:
        if connection.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
            raise build_corruption_error(path, _UNREADABLE_PAGE)
        # SQLite checks only its own structures. Invalid UTF-8 is detected when Python decodes it.
        tables_sql = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
        columns_sql = "SELECT name, type FROM pragma_table_info(?) WHERE type IN ('TEXT', 'JSON')"
        for (table,) in connection.execute(tables_sql).fetchall():
            if columns := connection.execute(columns_sql, (table,)).fetchall():
                names = ", ".join(f'"{name}"' for name, _ in columns)
                deque(connection.execute(f'SELECT {names} FROM "{table}"'), maxlen=0)
            for name in (name for name, column_type in columns if column_type == "JSON"):
                invalid_sql = (
                    f'SELECT 1 FROM "{table}" WHERE "{name}" IS NOT NULL AND NOT json_valid("{name}")'
                )
                if connection.execute(invalid_sql).fetchone():
                    raise build_corruption_error(path, _INVALID_JSON)
