"""Create the temporary database copies of `backup` and `restore`, and delete those that a killed process left.

These copies contain every message in plain text. Their owner holds a lock, which the operating system releases
when the process ends, so a copy that exists while the lock is free is abandoned.
"""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

lazy from filelock import FileLock, Timeout

logger = logging.getLogger(__name__)

_LOCK_NAME = "copy.lock"
_STAGING_PREFIX = "restoring-"
# A backup is written outside the data directory. A file `<id>.pending-backup` records its directory.
_RECORD_SUFFIX = ".pending-backup"


@contextmanager
def create_staging_directory(data_dir: Path) -> Iterator[Path]:
    """Yield a temporary directory inside `data_dir`, after waiting for any other backup or restore.

    Deletes the copies that a killed process left.
    """
    with FileLock(data_dir / _LOCK_NAME, mode=0o600):
        _delete_copies(data_dir)
        with TemporaryDirectory(prefix=_STAGING_PREFIX, dir=data_dir) as directory:
            yield Path(directory)


@contextmanager
def create_partial_backup(data_dir: Path, output_directory: Path) -> Iterator[Path]:
    """Yield an empty file with mode 0600 in `output_directory`. It is deleted unless the block renames it."""
    with FileLock(data_dir / _LOCK_NAME, mode=0o600):
        record = data_dir / f"{uuid4().hex}{_RECORD_SUFFIX}"
        try:
            record.touch(mode=0o600)
            record.write_bytes(os.fsencode(output_directory))
            partial_path = _get_partial_path(record)
            partial_path.touch(mode=0o600, exist_ok=False)
            yield partial_path
        finally:
            _delete_copies(data_dir)


def delete_abandoned_copies(data_dir: Path) -> list[Path]:
    """Delete the copies of killed processes, and return the paths of those that may still exist.

    A copy remains if it is in use, cannot be deleted, or is on a disk that is not connected.
    """
    if _list_copies(data_dir):
        with suppress(Timeout), FileLock(data_dir / _LOCK_NAME, timeout=0, mode=0o600):
            _delete_copies(data_dir)
    return _list_copies(data_dir)


def _list_copies(data_dir: Path) -> list[Path]:
    paths = list(data_dir.glob(f"{_STAGING_PREFIX}*/"))
    for record in data_dir.glob(f"*{_RECORD_SUFFIX}"):
        with suppress(FileNotFoundError):  # its backup has just finished
            paths.append(_get_partial_path(record))
    return paths


def _delete_copies(data_dir: Path) -> None:
    """Delete every temporary copy. The caller must hold the lock."""
    for directory in data_dir.glob(f"{_STAGING_PREFIX}*/"):
        logger.info("Deleting the staging directory of an interrupted restore")
        shutil.rmtree(directory, ignore_errors=True)
    for record in data_dir.glob(f"*{_RECORD_SUFFIX}"):
        with suppress(OSError):  # keep the record, so that the next command tries again
            partial_path = _get_partial_path(record)
            if partial_path.parent.is_dir():
                for suffix in ("", "-journal"):
                    Path(f"{partial_path}{suffix}").unlink(missing_ok=True)
                record.unlink()


def _get_partial_path(record: Path) -> Path:
    return Path(os.fsdecode(record.read_bytes()), f".msgbrowse-{record.stem}.partial")
