"""Runs jobs on threads and yields their results in order."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Self

# Results for each thread that may wait behind a slow job. More keeps the threads busy, and is lost on Ctrl-C.
_MAX_RESULTS_AHEAD = 8
_INTERRUPT_INTERVAL_SECONDS = 0.2  # Windows delivers Ctrl-C only between waits
# Between two calls a thread needs the GIL many times, and by default waits 5 ms for it each time.
_SWITCH_INTERVAL_SECONDS = 0.0005


class OrderedPool[J, R]:
    """A context manager that runs jobs on up to `max_threads` threads. Only one thread may call its methods.

    An exception in `run_job` is raised at its position in the order of submission, and no later job starts. The
    threads are daemons: those of ThreadPoolExecutor would delay the exit until a slow model has answered.
    """

    def __init__(self, run_job: Callable[[J], R], max_threads: int) -> None:
        self._run_job, self._max_threads = run_job, max_threads
        self._job_queue: SimpleQueue[tuple[J, Future[R]] | None] = SimpleQueue()
        self._completions: SimpleQueue[None] = SimpleQueue()
        self._stopped = threading.Event()
        self._window: deque[tuple[J, Future[R]]] = deque()
        self._thread_count = 0
        self._previous_interval = sys.getswitchinterval()

    @property
    def pending_count(self) -> int:
        """The number of submitted jobs whose results have not been taken."""
        return len(self._window)

    @property
    def queued_count(self) -> int:
        """The number of submitted jobs that have not started."""
        return self._job_queue.qsize()

    def submit_job(self, job: J) -> None:
        self._window.append((job, Future()))
        self._job_queue.put(self._window[-1])
        if self._thread_count < self._max_threads:
            threading.Thread(target=self._run_worker, daemon=True).start()
            self._thread_count += 1

    def take_results(self) -> list[tuple[J, R]]:
        """Return the (job, result) pairs that are ready and have no unfinished job before them. Does not block."""
        window = self._window
        ready: list[tuple[J, R]] = []
        while window and window[0][1].done() and not (ready and window[0][1].exception()):
            job, future = window.popleft()
            ready.append((job, future.result()))
        return ready

    def wait_for_completion(self) -> None:
        """Block until a job completes. It may return earlier."""
        with suppress(Empty):
            self._completions.get(timeout=_INTERRUPT_INTERVAL_SECONDS)

    def _run_worker(self) -> None:
        while not self._stopped.is_set() and (item := self._job_queue.get()):
            job, future = item
            try:
                future.set_result(self._run_job(job))
            except BaseException as error:
                self._stopped.set()
                future.set_exception(error)
            self._completions.put(None)

    def __enter__(self) -> Self:
        sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
        return self

    def __exit__(self, *_: object) -> None:
        sys.setswitchinterval(self._previous_interval)
        self._stopped.set()
        for _index in range(self._thread_count):
            self._job_queue.put(None)


def map_in_order[J, R](
    jobs: Iterable[J], run_job: Callable[[J], R], max_threads: int
) -> Iterator[list[tuple[J, R]]]:
    """Run `jobs` in an OrderedPool, and yield lists of its results. `jobs` is consumed only a little ahead."""
    remaining_jobs = iter(jobs)
    with OrderedPool(run_job, max_threads) as pool:
        while True:
            capacity = min(
                _MAX_RESULTS_AHEAD * max_threads - pool.pending_count, max_threads - pool.queued_count
            )
            has_submitted = False
            for job in islice(remaining_jobs, max(capacity, 0)):
                has_submitted = True
                pool.submit_job(job)
            if not pool.pending_count:
                return
            if ready := pool.take_results():
                yield ready
            elif not has_submitted:
                pool.wait_for_completion()
