"""The errors of a model request, and the classification of HTTP error responses.

Servers echo the prompt and the key in their errors, so a response body is only matched, and never quoted.
"""

import json
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from msgbrowse.errors import UserError

REASONING_EXHAUSTED_LIMIT = (
    "the model used its whole token limit for thinking, which could not be disabled "
    "(switch thinking off in the server, or choose another model)"
)


class EndpointError(UserError):
    """No request can succeed until the user acts, so the run stops."""


class UnknownModelError(EndpointError):
    """The server does not have llm.chat_model."""


class ConversationExcludedError(Exception):
    """The conversation, or one of its members, was excluded after the run started."""


class CallError(Exception):
    """One request produced nothing usable. Its message completes "The model failed: ..."."""


class MalformedReplyError(CallError):
    """The reply cannot be parsed, which differs from a valid reply with no facts."""


class TokenLimitError(CallError):
    """The prompt or the reply exceeded the token limit."""


class ReasoningLimitError(TokenLimitError):
    """The model's hidden reasoning exhausted the reply's token limit."""


class RejectedError(CallError):
    """The server refuses the request, perhaps because of the `parameters` that it names."""

    def __init__(self, problem: str, parameters: frozenset[str] = frozenset()) -> None:
        super().__init__(problem)
        self.parameters = parameters


class ForbiddenError(CallError):
    """A 403 that may be about this prompt, as from a content filter, or about the key."""


class TransientError(CallError):
    """The same request may succeed later, after `retry_after_seconds` if the server specifies that."""

    def __init__(self, problem: str, retry_after_seconds: float | None = None) -> None:
        super().__init__(problem)
        self.retry_after_seconds = retry_after_seconds


class BusyError(TransientError):
    """The server is overloaded or rate-limited, regardless of the prompt."""


class RequestTimeoutError(TransientError):
    """No response arrived within llm.timeout."""


_QUOTA_PATTERN = (
    r"insufficient_quota|budget_exceeded|credit_balance|spend_limit"
    r"|credit balance is too low|specified API usage limits"
)
_INVALID_KEY_PATTERN = r"api.key (is )?(not valid|invalid|expired)|(invalid|incorrect).api.key"
_CONTEXT_OVERFLOW_PATTERN = (
    r"context[ _]?(length|size|window)|maximum context|trying to keep the first|too many tokens"
    r"|(prompt|input) is too long|request too large"
)
_UNKNOWN_MODEL_PATTERN = (
    r"model_not_found|invalid model|unknown model|not a valid model|server is pinned to|no models loaded"
    r"|\bmodel\b.{0,200}(not found|does not exist)"
)
# Failures that no retry can fix, whatever their HTTP status: a pattern in the body, and our message.
_PERMANENT_FAILURES = {
    r"data policy": (
        "No provider of this model meets your data policy ({http}). Choose another llm.chat_model, or "
        "review `provider` in llm.extra_body and the account's privacy settings."
    ),
    r"quota exceeded for.{0,200}limit: 0\b": (
        "The account's plan has no quota for this model ({http}). Choose another llm.chat_model or plan."
    ),
    r"quotaId\W+\w*PerDay": "The account's quota for today is spent ({http}). Run again tomorrow.",
    r"location is not supported|unsupported_country": (
        "The service is not offered in your region ({http}). Choose another llm.base_url."
    ),
    r"must be verified": (
        "The account must be verified for this model ({http}). Do that, or choose another llm.chat_model."
    ),
    r"not a chat model|does not support chat": (
        "The model that llm.chat_model names cannot chat ({http}). Choose an instruct or chat model."
    ),
    r"requires more system memory": (
        "The server has too little memory for this model ({http}). Free some, or choose a smaller llm.chat_model."
    ),
}
_PARAMETER_PATTERNS = {
    "response_format": r"response_format|schema|grammar|structured output",
    "max_tokens": r"max_(completion_|output_)?tokens",
    "temperature": r"temperature",
    "logprobs": r"logprobs",
    "thinking": r"reasoning.effort|['\"`]reasoning\b|reasoning is|chat_template_kwargs|think",
}
# Parameters refused with an unusual status: by OpenAI 403, OpenRouter 404, and llama-cpp-python 500.
_NO_LOGPROBS_PATTERN = r"not allowed to request logprobs|logprobs (is|are) not supported"
_NO_PROVIDER_PATTERN = r"(handle|support) the requested parameters"


def classify_error_response(
    status: int, headers: Mapping[str, str], body: bytes, prompt_text: str
) -> Exception:
    """Return the exception for an error response. Phrases that also occur in `prompt_text` are ignored."""
    error = _parse_error_object(body)
    body_text = body[:20_000].decode(errors="replace")

    def has_phrase(pattern: str) -> bool:
        return any(
            match[0].lower() not in prompt_text.lower()
            for match in re.finditer(pattern, body_text, re.IGNORECASE)
        )

    if status == 200 and isinstance(error.get("code"), int) and 400 <= error["code"] < 600:
        status = error["code"]  # a gateway that had already sent its status line
    http = f"HTTP {status}"
    if 300 <= status < 400:
        return EndpointError(
            f"The server redirects elsewhere ({http}), and messages go to llm.base_url only. "
            "Set it to the final address."
        )
    for pattern, cause in _PERMANENT_FAILURES.items():
        if has_phrase(pattern):
            return EndpointError(cause.format(http=http))
    retry_after = _parse_retry_after(headers, body_text if status == 429 else "")
    # Gemini's per-minute limit has the same wording as OpenAI's exhausted credit, but includes a retry delay.
    is_out_of_credit = (
        has_phrase("exceeded your current quota")
        and retry_after is None
        and not has_phrase("resource_exhausted")
    )
    if status == 402 or has_phrase(_QUOTA_PATTERN) or is_out_of_credit:
        return EndpointError(f"The account's quota or credit is spent ({http}). Top it up and run again.")
    if has_phrase(_NO_LOGPROBS_PATTERN):
        return RejectedError(f"the server refused the request ({http})", frozenset({"logprobs"}))
    if has_phrase(_NO_PROVIDER_PATTERN):
        return RejectedError(f"no provider of the model takes the request's parameters ({http})")
    if status == 403 and (
        has_phrase(r"moderat|flagged") or not has_phrase(r"\b(api.?)?key\b|authenticat|authoriz")
    ):
        return ForbiddenError(f"the server forbids it, by a content filter or for llm.api_key ({http})")
    if status in (401, 403, 407) or has_phrase(_INVALID_KEY_PATTERN):
        return EndpointError(f"The server refuses the API key ({http}). Check llm.api_key.")
    if has_phrase("output limit was reached"):
        return ReasoningLimitError(REASONING_EXHAUSTED_LIMIT)
    # llama.cpp, when the calls in its slots do not fit together
    if has_phrase("context size has been exceeded"):
        return TokenLimitError(
            "the calls that share the server's context do not fit it (lower --concurrency)"
        )
    if status == 413 or has_phrase(_CONTEXT_OVERFLOW_PATTERN):
        return TokenLimitError("the prompt does not fit the server's context")
    if status < 500 and (has_phrase(_UNKNOWN_MODEL_PATTERN) or (status == 404 and has_phrase(r"\bmodel\b"))):
        return UnknownModelError(f"The server does not have the model that llm.chat_model names ({http}).")
    if status in (404, 405) or has_phrase("unexpected endpoint"):
        return EndpointError(
            f"The server has no chat API at llm.base_url ({http}). The address usually ends in /v1."
        )
    if status == 429 or (status == 503 and has_phrase("loading|busy")):
        return BusyError(f"the server is busy or limits the rate ({http})", retry_after)
    if status in (200, 408, 409) or status >= 500:
        return TransientError(f"the server reported an error ({http})", retry_after)
    # Prefer `param`, because the message may mention other parameters too:
    # "Use temperature 1, or set reasoning_effort to none."
    parameter = str(error.get("param"))
    parameters = frozenset(
        name for name, pattern in _PARAMETER_PATTERNS.items() if re.search(pattern, f"'{parameter}'")
    )
    parameters = parameters or frozenset(
        name for name, pattern in _PARAMETER_PATTERNS.items() if has_phrase(pattern)
    )
    return RejectedError(f"the server refused the request ({http})", parameters)


def _parse_error_object(body: bytes) -> dict[str, Any]:
    """Return the `error` object in the JSON `body`, or the whole object if it has none; {} if `body` is invalid."""
    try:
        document = json.loads(body)
    except ValueError, RecursionError:
        return {}
    if isinstance(document, list) and document:  # Gemini wraps it in an array
        document = document[0]
    error = document.get("error", document) if isinstance(document, dict) else None
    return error if isinstance(error, dict) else {}


def _parse_retry_after(headers: Mapping[str, str], body_text: str) -> float | None:
    """Return the delay in seconds that the headers or the body request, if any."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,12}(\.\d+)?", value := headers.get(name, "").strip()):
            return float(value) / per_second
    if match := re.search(r"(?:retry in |try again in |retryDelay\W+)(\d{1,9}(?:\.\d+)?) ?(m?)s", body_text):
        return float(match[1]) / (1000 if match[2] else 1)
    try:
        return max(0.0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    except ValueError, OverflowError:
        return None
