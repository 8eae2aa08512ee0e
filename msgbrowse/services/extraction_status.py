"""How far a running `msgbrowse facts` is. The run publishes it, and pages read it without loading the model client."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from msgbrowse.database.atomic_write import write_atomically

READING_STAGE = "Reading messages"
_STARTING_STAGE = "Preparing the model"
_STATUS_FILE = "facts-status.json"
# Not the run's job lock: a page that probed that one could make a starting run think that another is active.
_LOCK_FILE = "facts-status.lock"
_PUBLISH_INTERVAL_SECONDS = 1

type ProgressCallback = Callable[[str, int, int], None]  # the stage's name, the units done, and their total


class ExtractionStatus(msgspec.Struct, kw_only=True):
    stage: str = _STARTING_STAGE
    read_count: int = 0  # messages read in this run
    total_count: int = 0  # messages that it will have read at the end; with --shortlist, an estimate at first
    seconds_left: float | None = None  # None until the first messages are read


def get_extraction_status(data_dir: Path) -> ExtractionStatus | None:
    """Return the status of the run on `data_dir`, or None if there is none. A killed run's file is ignored."""
    path = data_dir / _STATUS_FILE
    try:
        status = msgspec.json.decode(path.read_bytes(), type=ExtractionStatus)
        with FileLock(data_dir / _LOCK_FILE, timeout=0):
            return None
    except Timeout:
        return status
    except OSError, msgspec.DecodeError:
        return None


@contextmanager
def publish_status(data_dir: Path, on_progress: ProgressCallback) -> Iterator[ProgressCallback]:
    """Yield a callback that passes progress on to `on_progress`, and publishes it until the block exits."""
    path, status = data_dir / _STATUS_FILE, ExtractionStatus()
    start_time: float | None = None
    published_time = float("-inf")

    def write_status() -> None:
        # On Windows the file cannot be replaced while a page reads it. The next update then succeeds.
        with suppress(PermissionError), write_atomically(path) as temporary_path:
            temporary_path.write_bytes(msgspec.json.encode(status))

    def report_progress(stage: str, done_count: int, total_count: int) -> None:
        """Forward the progress, and write the status file if the stage is new or the interval has passed."""
        nonlocal start_time, published_time
        on_progress(stage, done_count, total_count)
        now = time.monotonic()
        if stage == READING_STAGE:
            start_time = start_time or now
            status.read_count, status.total_count = done_count, total_count
            status.seconds_left = (
                (now - start_time) * (total_count - done_count) / done_count if done_count else None
            )
        if stage != status.stage or now - published_time >= _PUBLISH_INTERVAL_SECONDS:
            status.stage, published_time = stage, now
            write_status()

    with FileLock(data_dir / _LOCK_FILE):
        write_status()
        try:
            yield report_progress
        finally:
            with suppress(OSError):
                path.unlink()
