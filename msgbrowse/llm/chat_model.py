"""The chat model as a run uses it: complete replies or an error, and a probe that tells whose fault an error is."""

import threading
import time
from collections.abc import Callable, Collection

from msgbrowse.errors import UserError
from msgbrowse.llm.client import MIN_FAST_PROMPT_TOKENS_PER_SECOND, LLMClient
from msgbrowse.llm.completions import Prompt, Reply
from msgbrowse.llm.errors import CallError, EndpointError, ForbiddenError, TokenLimitError, TransientError
from msgbrowse.llm.reply_parser import parse_claims
from msgbrowse.llm.tokens import (
    TruncationDetector,
    estimate_prompt_tokens,
    estimate_tokens,
    get_reply_token_limit,
)

MAX_ATTEMPTS = 4
_PROBE_ATTEMPTS = 3
_PROBE_ATTEMPTS_AFTER_SUCCESS = 6  # a server that has worked is given time to restart
_PROBE_ROUNDS = 2  # a malformed reply is not retried by the client, and may be a single slip


class ChatModel:
    """Shared by all of a run's threads. Together they never have more than `slot_count` requests in flight."""

    def __init__(
        self,
        client: LLMClient,
        probe_prompt: Prompt,
        slot_count: int,
        check_allowed: Callable[[Collection[int]], None],
    ) -> None:
        """`probe_prompt` is an extraction prompt of one message, without user data.

        `check_allowed` gets the ids of the conversations that a request quotes, and raises to prevent it.
        """
        self.settings = client.settings
        self.slot_count = slot_count
        self.call_count = 0
        self.token_count = 0
        self.cached_token_count = 0
        self.has_answered = False  # with a usable reply
        # Set once a request has been faster than a CPU could process its last turn, which no server has cached.
        # `LLMClient.is_fast_server` does not show that for Ollama, which reports cached tokens as processed.
        self.is_fast = False
        self.truncation = TruncationDetector(self.settings.context_tokens, self._measure_probe)
        self._client = client
        self._check_allowed = check_allowed
        self._probe_prompt = probe_prompt
        self._free_slots = threading.Semaphore(slot_count)
        self._fatal_error: UserError | None = None
        self._counter_lock = threading.Lock()
        self._probe_lock = threading.RLock()
        self._last_probe_time = float("-inf")
        self._probe_token_count: int | None = None

    @property
    def prefers_serial_calls(self) -> bool:
        """Whether the server caches prompts and runs at a CPU's speed, so that a second slot would slow it down."""
        return bool(self.cached_token_count) and not self._client.is_fast_server

    def request_parsed[T](
        self,
        prompt: Prompt,
        conversation_ids: Collection[int],
        parse: Callable[[str], T],
        attempts: int = MAX_ATTEMPTS,
    ) -> tuple[T, Reply]:
        """Return what `parse` makes of the complete reply text, and the reply."""
        reply = self.request_reply(prompt, conversation_ids, attempts=attempts)
        parsed = parse(reply.get_complete_text())
        self.has_answered = True
        return parsed, reply

    def request_reply(
        self,
        prompt: Prompt,
        conversation_ids: Collection[int],
        max_tokens: int | None = None,
        attempts: int = MAX_ATTEMPTS,
    ) -> Reply:
        """Return the reply. Raise TokenLimitError if the server did not read the whole prompt."""
        reply = self._send_prompt(prompt, conversation_ids, attempts, max_tokens)
        if self.truncation.was_truncated(prompt, reply.prompt_tokens):
            raise TokenLimitError("the server cut the prompt to fit its context")
        return reply

    def probe_endpoint(self) -> None:
        """Call after a failure. Raise EndpointError if a harmless prompt fails too, as then no message is to blame."""
        failure_time = time.monotonic()
        with self._probe_lock:
            if self._last_probe_time > failure_time:
                return
            start_time = time.monotonic()
            for _ in range(_PROBE_ROUNDS):
                try:
                    attempts = _PROBE_ATTEMPTS_AFTER_SUCCESS if self.has_answered else _PROBE_ATTEMPTS
                    reply = self._send_prompt(self._probe_prompt, (), attempts)
                    parse_claims(reply.get_complete_text(), 1)
                except CallError as error:
                    last_error = error
                    if isinstance(error, TransientError | ForbiddenError):  # retried already, or final
                        break
                else:
                    self.has_answered, self._last_probe_time = True, start_time
                    self._probe_token_count = reply.prompt_tokens
                    return
            raise self.abort_run(
                EndpointError(
                    f"The model fails even on a one-line test: {last_error}. "
                    "See the server's log, and check llm.chat_model and llm.extra_body."
                )
            )

    def abort_run(self, error: UserError) -> UserError:
        """Prevent further requests, and return the run's first fatal error. Requests in flight may finish."""
        self._fatal_error = self._fatal_error or error
        return self._fatal_error

    def _measure_probe(self) -> tuple[Prompt, int]:
        """Return the probe prompt and the token count that the server reports for it."""
        with self._probe_lock:
            if self._probe_token_count is None:
                self.probe_endpoint()
            return self._probe_prompt, self._probe_token_count or 0

    def _send_prompt(
        self, prompt: Prompt, conversation_ids: Collection[int], attempts: int, max_tokens: int | None = None
    ) -> Reply:
        def start_attempt() -> None:
            if self._fatal_error:
                raise self._fatal_error
            self._check_allowed(conversation_ids)
            with self._counter_lock:
                self.call_count += 1

        max_tokens = max_tokens or get_reply_token_limit(self.settings.context_tokens)
        try:
            with self._free_slots:
                start_time = time.monotonic()
                reply = self._client.request_completion(prompt, max_tokens, attempts, start_attempt)
                seconds = time.monotonic() - start_time
        except UserError as error:
            raise self.abort_run(error) from None
        if not self.is_fast and estimate_tokens(prompt.user) > seconds * MIN_FAST_PROMPT_TOKENS_PER_SECOND:
            self.is_fast = True
        reported_count = reply.prompt_tokens + reply.completion_tokens
        with self._counter_lock:
            self.token_count += reported_count or estimate_prompt_tokens(prompt) + estimate_tokens(reply.text)
            self.cached_token_count += reply.cached_tokens
        return reply
