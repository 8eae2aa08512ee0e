"""Status lines for slow steps. Plain lines suit a terminal, a log file and output shared with `serve`."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

type StatusCallback = Callable[[str], None]

PROGRESS_INTERVAL_SECONDS = 10.0
MEGABYTE = 10**6
GIGABYTE = 10**9


@contextmanager
def track_step(
    description: str, report_status: StatusCallback, get_progress: Callable[[], str] = lambda: ""
) -> Iterator[None]:
    """Report `description`, then repeat it with `get_progress()` and the elapsed time until the block exits."""
    finished = Event()
    start_time = time.monotonic()

    def report_periodically() -> None:
        while not finished.wait(PROGRESS_INTERVAL_SECONDS):
            details = filter(None, (get_progress(), f"{time.monotonic() - start_time:.0f} s so far"))
            report_status(f"  {description}: {', '.join(details)}")

    report_status(f"{description}.")
    reporter = Thread(target=report_periodically, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        finished.set()
        reporter.join()


def format_size(byte_count: int) -> str:
    """Return `byte_count` in decimal units, such as "705 MB" or "6.2 GB"."""
    if byte_count >= GIGABYTE:
        return f"{byte_count / GIGABYTE:.1f} GB"
    return f"{byte_count / MEGABYTE:.0f} MB"
