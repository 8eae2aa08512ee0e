"""Record visits to the home page, to determine which facts are new.

The record is a file, not a row, because loading a page must not wait for an import's write lock.
"""

import threading
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from msgbrowse.database.atomic_write import write_atomically

VISIT_FILE_NAME = "last-visit.json"
VISIT_TIMEOUT_SECONDS = 3 * 3600  # a page load after a longer pause starts a new visit
_WRITE_INTERVAL_SECONDS = 60  # the resolution of `Visit.last_load_time`

_file_lock = threading.Lock()


class Visit(msgspec.Struct, frozen=True, kw_only=True):
    seen_fact_id: int = 0  # the facts up to this ID are from before this visit, or were marked as seen
    shown_fact_id: int = 0  # the newest fact at the last page load; the next visit's `seen_fact_id`
    last_load_time: float = 0  # Unix time


def record_page_load(data_dir: Path, last_verified_fact_id: int) -> Visit:
    """Continue the current visit or start a new one, write it to the visit file, and return it.

    `last_verified_fact_id` is the newest fact that the page can show.
    """
    with _file_lock:
        stored, now = _read_visit(data_dir), time.time()
        idle_seconds = now - stored.last_load_time
        visit = Visit(
            seen_fact_id=stored.shown_fact_id
            if idle_seconds > VISIT_TIMEOUT_SECONDS
            else stored.seen_fact_id,
            shown_fact_id=last_verified_fact_id,
            last_load_time=now,
        )
        if last_verified_fact_id != stored.shown_fact_id or abs(idle_seconds) > _WRITE_INTERVAL_SECONDS:
            with suppress(OSError):  # on a full disk the page still opens, and the same facts stay new
                _write_visit(data_dir, visit)
        return visit


def set_seen_fact_id(data_dir: Path, fact_id: int) -> int:
    """Write to the visit file that only the facts above `fact_id` are new, and return the previous value."""
    with _file_lock:
        stored = _read_visit(data_dir)
        shown_fact_id = max(fact_id, stored.shown_fact_id)
        _write_visit(
            data_dir, Visit(seen_fact_id=fact_id, shown_fact_id=shown_fact_id, last_load_time=time.time())
        )
        return stored.seen_fact_id


def _read_visit(data_dir: Path) -> Visit:
    """Return the stored visit. If the file is missing or invalid, every fact is new."""
    try:
        return msgspec.json.decode((data_dir / VISIT_FILE_NAME).read_bytes(), type=Visit)
    except OSError, msgspec.DecodeError:
        return Visit()


def _write_visit(data_dir: Path, visit: Visit) -> None:
    with write_atomically(data_dir / VISIT_FILE_NAME) as temporary_path:
        temporary_path.write_bytes(msgspec.json.encode(visit))
