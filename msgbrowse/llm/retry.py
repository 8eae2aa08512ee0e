"""Request timeouts and retries. All threads of one client share a RetryPolicy."""

import logging
import random
import threading
import time
from collections.abc import Callable

import tenacity

from msgbrowse.llm.errors import BusyError, EndpointError, RequestTimeoutError, TransientError

logger = logging.getLogger(__name__)

INITIAL_BACKOFF_SECONDS = 0.5  # doubles with each attempt
_MAX_BACKOFF_SECONDS = 30
_MAX_RETRY_AFTER_SECONDS = 600
_MAX_BUSY_ATTEMPTS = 8  # their backoffs add up to a minute, the usual window of a rate limit
_MAX_TIMEOUT_ATTEMPTS = 2


class RetryPolicy:
    def __init__(self, timeout: float) -> None:
        self.response_count = 0
        self._timeout = timeout
        self._last_response_at = 0.0
        self._paused_until = 0.0
        self._pending_events: set[threading.Event] = set()
        self._max_pending_count = 0
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def record_response(self) -> None:
        """Record a successful response, which shows that the server is working through its queue."""
        with self._lock:
            self.response_count += 1
            self._last_response_at = time.monotonic()

    def wait_for_response(self, finished: threading.Event) -> bool:
        """Wait until `finished` is set, and return False on timeout.

        A server with few slots queues requests, and queueing time must not count. So a response to any other
        request restarts the timeout, until more requests have overtaken this one than queueing can explain.
        """
        with self._lock:
            self._pending_events.add(finished)
            self._max_pending_count = max(self._max_pending_count, len(self._pending_events))
            started_at, initial_count = time.monotonic(), self.response_count
        try:
            self._raise_if_closed()
            while not finished.wait(started_at + self._timeout - time.monotonic()):
                overtaken_count = self.response_count - initial_count
                if self._last_response_at <= started_at or overtaken_count > 2 * self._max_pending_count:
                    return False
                started_at = self._last_response_at
            self._raise_if_closed()
            return True
        finally:
            with self._lock:
                self._pending_events.remove(finished)

    def call_with_retries[T](self, call: Callable[[], T], max_attempts: int) -> T:
        """Return `call()`, retrying on TransientError up to `max_attempts` in total.

        BusyError has a higher limit of its own, which is reset whenever another request succeeds.
        """
        seen_response_count, busy_count, failure_count = self.response_count, 0, 0

        def should_stop(state: tenacity.RetryCallState) -> bool:
            """Count this failure, and return whether the attempts are used up.

            Raise EndpointError if the server stays busy for too long.
            """
            nonlocal seen_response_count, busy_count, failure_count
            error = _get_error(state)
            logger.info("Attempt %d failed with %s", state.attempt_number, type(error).__name__)
            if error.retry_after_seconds and error.retry_after_seconds > _MAX_RETRY_AFTER_SECONDS:
                raise EndpointError(
                    f"The server asks for a pause of {error.retry_after_seconds / 60:,.0f} minutes. "
                    "Run again after that."
                )
            if isinstance(error, BusyError):
                busy_count = 1 if self.response_count > seen_response_count else busy_count + 1
                seen_response_count = self.response_count
                if busy_count >= _MAX_BUSY_ATTEMPTS:
                    raise EndpointError(
                        f"Every attempt failed: {error}. Run again later, or lower --concurrency."
                    )
                return False
            failure_count += 1
            is_timeout = isinstance(error, RequestTimeoutError)
            return failure_count >= (min(max_attempts, _MAX_TIMEOUT_ATTEMPTS) if is_timeout else max_attempts)

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(TransientError),
            before=lambda _: self.sleep(self._paused_until - time.monotonic()),
            wait=self._schedule_retry,
            stop=should_stop,
            sleep=self.sleep,
            reraise=True,
        )(call)

    def sleep(self, seconds: float) -> None:
        """Sleep for `seconds`. Raises EndpointError as soon as `close` is called."""
        if seconds > 0:
            self._closed.wait(seconds)
        self._raise_if_closed()

    def close(self) -> None:
        """Interrupt every wait, and prevent further attempts."""
        self._closed.set()
        with self._lock:
            for finished in self._pending_events:
                finished.set()

    def _schedule_retry(self, state: tenacity.RetryCallState) -> float:
        """Return the seconds until the next attempt, with jitter. A Retry-After also pauses the other threads."""
        retry_after = _get_error(state).retry_after_seconds
        if retry_after is None:
            backoff: float = INITIAL_BACKOFF_SECONDS * 2 ** min(state.attempt_number - 1, 10)
            return min(backoff, _MAX_BACKOFF_SECONDS) * random.uniform(1, 1.25)
        self._paused_until = max(self._paused_until, time.monotonic() + retry_after)
        return retry_after + random.uniform(0, INITIAL_BACKOFF_SECONDS / 2)

    def _raise_if_closed(self) -> None:
        if self._closed.is_set():
            raise EndpointError("The run was stopped.")


def _get_error(state: tenacity.RetryCallState) -> TransientError:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, TransientError)
    return error
