"""The cache directory for models and compiled programs: its location, its lock and its free space."""

import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from msgbrowse.errors import UserError
from msgbrowse.launcher.progress import format_size


def get_cache_directory() -> Path:
    return platformdirs.user_cache_path("msgbrowse", appauthor=False)


def get_model_directory() -> Path:
    return get_cache_directory() / "models"


@contextmanager
def acquire_model_lock() -> Iterator[None]:
    """Create the model directory and hold its write lock. Raises UserError if another process holds it."""
    get_model_directory().mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(get_model_directory() / "preparing.lock").acquire(blocking=False)
    except Timeout:
        raise UserError("Another msgbrowse is preparing a model. Try again when it has finished.") from None
    with lock:
        yield


def check_disk_space(*requirements: tuple[Path, int]) -> None:
    """Raise UserError unless every (directory, byte count) in `requirements` fits at the same time.

    Byte counts on one file system are added up. The directories need not exist yet.
    """
    required_by_device: Counter[int] = Counter()
    for directory, byte_count in requirements:
        required_by_device[_find_existing_ancestor(directory).stat().st_dev] += byte_count
    for directory, _ in requirements:
        ancestor = _find_existing_ancestor(directory)
        required, free = required_by_device[ancestor.stat().st_dev], shutil.disk_usage(ancestor).free
        if required > free:
            raise UserError(
                f"Preparing the model needs {format_size(required)} on the disk that holds {directory}, which has "
                f"{format_size(free)} free. Free some space and try again."
            )


def _find_existing_ancestor(directory: Path) -> Path:
    return next(path for path in (directory, *directory.absolute().parents) if path.exists())
