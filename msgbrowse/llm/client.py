"""The program's only client for a model. It connects to llm.base_url and to nothing else."""

import json
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Self

from msgbrowse.config import LLMSettings
from msgbrowse.llm.completions import Prompt, Reply, parse_completion
from msgbrowse.llm.dialect import Dialect
from msgbrowse.llm.errors import (
    CallError,
    EndpointError,
    RejectedError,
    RequestTimeoutError,
    TokenLimitError,
    classify_error_response,
)
from msgbrowse.llm.retry import RetryPolicy
from msgbrowse.llm.transport import CONNECT_TIMEOUT_SECONDS, HTTPResponse, Transport

logger = logging.getLogger(__name__)

# A small model processes 20 to 100 prompt tokens a second on a CPU, and many hundreds on a GPU.
MIN_FAST_PROMPT_TOKENS_PER_SECOND = 200

# A reply, or a failure that different request parameters might avoid. Other failures are raised.
type _Outcome = Reply | RejectedError | TokenLimitError


class LLMClient:
    """A thread-safe context manager. Leaving its block aborts the requests in flight."""

    def __init__(self, settings: LLMSettings) -> None:
        self.settings = settings
        # Set once a request, generation included, has been faster than a CPU could process its uncached prompt.
        self.is_fast_server = False
        self._retry_policy = RetryPolicy(settings.timeout)
        self._idle_transports: SimpleQueue[Transport] = SimpleQueue()
        self._has_responded = False
        self._dialect = Dialect(settings)
        self._negotiation_lock = threading.Lock()

    def request_completion(
        self,
        prompt: Prompt,
        max_tokens: int,
        max_attempts: int = 4,
        before_attempt: Callable[[], None] = lambda: None,
    ) -> Reply:
        """Return the reply. Raises CallError if this prompt failed, and EndpointError if every prompt would.

        `max_tokens` limits the answer; tokens for reasoning are added. `before_attempt` runs before each HTTP
        request, and may raise to prevent it.
        """

        def request_with_retries(dialect: Dialect) -> _Outcome:
            def run_attempt() -> _Outcome:
                before_attempt()
                return self._request_once(dialect, prompt, max_tokens)

            return self._retry_policy.call_with_retries(run_attempt, max_attempts)

        while True:
            dialect = self._dialect
            outcome = request_with_retries(dialect)
            if not _is_complete(outcome) and dialect.adapt_to_failure(outcome, prompt, max_tokens) != dialect:
                # One thread negotiates the parameters. The others wait, and then retry with its result.
                with self._negotiation_lock:
                    sent_parameters = dialect.build_parameters(prompt, max_tokens)
                    if self._dialect.build_parameters(prompt, max_tokens) != sent_parameters:
                        continue
                    outcome = self._negotiate_dialect(request_with_retries, outcome, prompt, max_tokens)
            elif isinstance(outcome, Reply):
                self._update_dialect(dialect, dialect.adapt_to_reply(outcome, prompt, max_tokens))
            if isinstance(outcome, CallError):
                raise outcome
            return outcome

    def _negotiate_dialect(
        self, request: Callable[[Dialect], _Outcome], outcome: _Outcome, prompt: Prompt, max_tokens: int
    ) -> _Outcome:
        """Repeat `request` with adapted parameters until the reply is complete or no adaptation is left.

        `outcome` is the result of the first attempt. Return the last outcome. If that has text or reasoning, store
        the adapted dialect in `self._dialect` for later requests.
        """
        dialect = self._dialect
        while not _is_complete(outcome):
            if (adapted := dialect.adapt_to_failure(outcome, prompt, max_tokens)) == dialect:
                break
            logger.info(
                "Retrying with the parameters %s", sorted(adapted.build_parameters(prompt, max_tokens))
            )
            dialect, outcome = adapted, request(adapted)
        # If no variation helped, the prompt was the cause. Keep the dialect, unless the model showed reasoning.
        if isinstance(outcome, Reply) and (outcome.text or outcome.has_reasoning):
            self._dialect = dialect.adapt_to_reply(outcome, prompt, max_tokens)
        return outcome

    def _update_dialect(self, used: Dialect, adapted: Dialect) -> None:
        """Replace the dialect `used` with `adapted`, unless another thread has replaced it or is negotiating."""
        if adapted != used and self._negotiation_lock.acquire(blocking=False):
            if self._dialect is used:
                self._dialect = adapted
            self._negotiation_lock.release()

    def _request_once(self, dialect: Dialect, prompt: Prompt, max_tokens: int) -> _Outcome:
        """Send one completion request. Return the reply, a RejectedError or a TokenLimitError; raise other errors.

        A fast reply also sets `is_fast_server`.
        """
        started_at = time.monotonic()
        response = self.send_request("chat/completions", dialect.build_body(prompt, max_tokens))
        seconds = time.monotonic() - started_at
        if response.status == 200 and (reply := parse_completion(response.body, prompt.one_word)):
            self._retry_policy.record_response()
            if reply.prompt_tokens - reply.cached_tokens > seconds * MIN_FAST_PROMPT_TOKENS_PER_SECOND:
                self.is_fast_server = True
            logger.debug(
                "Reply after %.2f s: %d prompt tokens (%d cached), %d completion tokens; %s",
                seconds,
                reply.prompt_tokens,
                reply.cached_tokens,
                reply.completion_tokens,
                reply.truncation_reason or "complete",
            )
            return reply
        error = classify_error_response(
            response.status, response.headers, response.body, prompt.concatenate_text()
        )
        logger.info("HTTP %d after %.2f s: %s", response.status, seconds, type(error).__name__)
        if isinstance(error, RejectedError | TokenLimitError):
            return error
        raise error

    def send_request(self, path: str, body: bytes | None = None) -> HTTPResponse:
        """POST `body` to `path` under llm.base_url, or GET it if there is no body. Does not retry.

        The request runs on its own thread, because requests can time out only single reads, not a whole request.
        """
        try:
            transport = self._idle_transports.get_nowait()
        except Empty:
            transport = Transport(self.settings)
        finished = threading.Event()
        results: list[HTTPResponse | Exception] = []

        def run_request() -> None:
            try:
                results.append(transport.send_request(path, body))
            except Exception as error:
                results.append(error)
            finished.set()

        threading.Thread(target=run_request, daemon=True).start()
        try:
            if not self._retry_policy.wait_for_response(finished):
                raise RequestTimeoutError(
                    f"no response arrived within llm.timeout ({self.settings.timeout:g} s)"
                )
            if isinstance(results[0], Exception):
                logger.info("The request raised %s", type(results[0]).__name__)
                raise transport.translate_error(results[0], self._has_responded) from None
        except BaseException:
            transport.abort_request()
            raise
        self._has_responded = True
        self._idle_transports.put(transport)
        return results[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._retry_policy.close()
        with suppress(Empty):
            while True:
                self._idle_transports.get_nowait().abort_request()


def _is_complete(outcome: _Outcome) -> bool:
    return isinstance(outcome, Reply) and not outcome.truncation_reason


def list_models(settings: LLMSettings) -> list[str]:
    """Return the model names that the server lists. It may accept others too. Raises EndpointError."""
    timeout = min(settings.timeout, CONNECT_TIMEOUT_SECONDS)
    with LLMClient(settings.model_copy(update={"timeout": timeout})) as client:
        try:
            response = client.send_request("models")
            if response.status == 200:
                with suppress(ValueError, LookupError, TypeError, RecursionError):
                    return [str(model["id"]) for model in json.loads(response.body)["data"] or []]
            raise classify_error_response(response.status, response.headers, response.body, prompt_text="")
        except CallError as error:
            raise EndpointError(
                f"{settings.base_url} lists no models: {error}. Check llm.base_url."
            ) from None
