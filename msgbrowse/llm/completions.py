"""The prompt and the reply of a chat-completions request, and the parser for the response body."""

import json
import math
import re
from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from msgbrowse.llm.errors import (
    REASONING_EXHAUSTED_LIMIT,
    MalformedReplyError,
    RejectedError,
    TokenLimitError,
)
from msgbrowse.llm.reply_parser import ends_inside_reasoning, split_reasoning

TRUNCATED_BEFORE_FIRST_WORD = "the reply was truncated before its first word"
# A word, perhaps in Markdown or quotes. After "<" or "[" it would be the start of a tag such as <think>.
_STARTS_WITH_A_WORD = re.compile(r"[^\w<\[]*\w")
_LETTER = re.compile(r"[^\W_]")
# llama.cpp's system_fingerprint is its build number and commit, such as b9222-3c585b3.
_LLAMA_CPP_FINGERPRINT = re.compile(r"b\d+(-\w+)?")
_MAX_PLAUSIBLE_COUNT = 10**9


@dataclass(frozen=True, slots=True, kw_only=True)
class Prompt:
    system: str
    user: str
    schema: dict[str, Any] | None = None
    examples: tuple[tuple[str, str], ...] = ()  # (question, answer), sent as earlier turns of the chat
    # Only the reply's first word is used, so the rest may be truncated. The word's alternatives are requested.
    one_word: bool = False
    with_logprobs: bool = False  # request the probability of each token of the reply
    grammar: str = ""  # replaces the schema for llama.cpp; it forbids white space, which saves tokens

    def build_messages(self) -> list[tuple[str, str]]:
        """Return the (role, text) of each chat message."""
        example_turns = [
            turn for pair in self.examples for turn in zip(("user", "assistant"), pair, strict=True)
        ]
        return [("system", self.system), *example_turns, ("user", self.user)]

    def concatenate_text(self) -> str:
        return "".join(text for _, text in self.build_messages())


@dataclass(frozen=True, slots=True, kw_only=True)
class ReplyToken:
    byte_count: int  # in UTF-8; a token may be only part of a character
    logprob: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    text: str
    truncation_reason: str  # why the text is incomplete, or empty
    prompt_tokens: int  # as the server reports them; 0 if it does not
    completion_tokens: int
    cached_tokens: int = 0  # the part of prompt_tokens that the server did not have to process again
    # For a one-word prompt, the candidates for the answer's first token: (token, probability), likeliest first.
    # Tokens are not normalized, so "Yes" and " yes" may both appear. Not every server reports them.
    alternatives: tuple[tuple[str, float], ...] = ()
    has_reasoning: bool = False  # the response contains reasoning, or counts reasoning tokens
    is_from_llama_cpp: bool = False
    tokens: tuple[ReplyToken, ...] = ()  # for a prompt that is not one-word, if the server reports them

    def get_complete_text(self) -> str:
        """Return the text, or raise TokenLimitError if it was truncated."""
        if self.truncation_reason:
            raise TokenLimitError(self.truncation_reason)
        return self.text


def parse_completion(body: bytes, one_word: bool = False) -> Reply | None:
    """Return the reply in the `body` of an HTTP 200 response, or None if the body reports an error.

    `one_word` is the prompt's. Raises MalformedReplyError, or RejectedError if the model refused.
    """
    try:
        document = json.loads(body.decode("utf-8-sig", errors="replace"))
        if document.get("error"):
            return None
        choice = document["choices"][0]
        finish_reason = choice.get("finish_reason")
        if choice.get("error") or finish_reason in ("error", "abort"):
            return None
        message = choice.get("message") or {}
        text = _extract_text(message.get("content"))
        reasoning = _extract_text(message.get("reasoning_content") or message.get("reasoning")).strip()
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        raise MalformedReplyError("the response is not a chat completion (check llm.base_url)") from None
    if finish_reason == "content_filter" or (message.get("refusal") and not text):
        raise RejectedError("the model or its content filter declined to answer")
    is_at_limit = finish_reason in ("length", "max_tokens")
    if not is_at_limit and not text.strip() and _is_json(reasoning):
        text, reasoning = reasoning, ""  # with a schema, some servers put the answer in the reasoning field
    # A JSON answer can quote a message that contains "</think>".
    inline_reasoning, answer = ("", text) if text.lstrip().startswith(("{", "[{")) else split_reasoning(text)
    usage = document.get("usage")
    reasoning_tokens = _get_count(usage, "completion_tokens_details", "reasoning_tokens")
    has_reasoning = bool(reasoning or inline_reasoning or reasoning_tokens)
    if not is_at_limit:
        truncation_reason = ""
    # OpenAI hides reasoning, so a reply that consists only of reasoning is empty.
    elif not text or (not answer.strip() and (has_reasoning or ends_inside_reasoning(text))):
        truncation_reason = REASONING_EXHAUSTED_LIMIT
    elif one_word:
        truncation_reason = "" if _STARTS_WITH_A_WORD.match(answer) else TRUNCATED_BEFORE_FIRST_WORD
    else:
        truncation_reason = "the reply was truncated"
    cached_tokens = _get_count(usage, "prompt_tokens_details", "cached_tokens")
    return Reply(
        text=answer.strip() if one_word else text,
        truncation_reason=truncation_reason,
        prompt_tokens=_get_count(usage, "prompt_tokens"),
        completion_tokens=_get_count(usage, "completion_tokens"),
        cached_tokens=cached_tokens or _get_count(usage, "prompt_cache_hit_tokens"),
        alternatives=_parse_alternatives(choice, answer.strip(), has_reasoning or answer != text)
        if one_word
        else (),
        has_reasoning=has_reasoning,
        is_from_llama_cpp=_is_from_llama_cpp(document),
        tokens=() if one_word else _parse_tokens(choice),
    )


def _is_from_llama_cpp(document: dict[str, Any]) -> bool:
    """Return whether the response has both llama.cpp's fingerprint and its `timings`, which others send too."""
    has_fingerprint = _LLAMA_CPP_FINGERPRINT.fullmatch(str(document.get("system_fingerprint")))
    return bool(has_fingerprint and _get_count(document, "timings", "predicted_n"))


def _parse_tokens(choice: dict[str, Any]) -> tuple[ReplyToken, ...]:
    """Return the reply's tokens, or none if they are missing or malformed."""
    try:
        return tuple(
            ReplyToken(byte_count=len(token["bytes"]), logprob=min(float(token["logprob"]), 0))
            for token in choice["logprobs"]["content"]
        )
    except LookupError, TypeError, ValueError:
        return ()


def _parse_alternatives(
    choice: dict[str, Any], answer: str, follows_reasoning: bool
) -> tuple[tuple[str, float], ...]:
    """Return the alternatives to the token with the first letter of `answer`, or none if they are malformed."""
    try:
        tokens = choice["logprobs"]["content"]
        text = "".join(token["token"] for token in tokens)
        letter = _LETTER.search(text, text.rindex(answer) if follows_reasoning else 0)
        end_offsets = list(accumulate(len(token["token"]) for token in tokens))
        candidates = (
            tokens[bisect_right(end_offsets, letter.start())]["top_logprobs"] if letter and answer else []
        )
        pairs = [
            (str(candidate["token"]), math.exp(min(candidate["logprob"], 0))) for candidate in candidates
        ]
    except LookupError, TypeError, ValueError, OverflowError:
        return ()
    return tuple(sorted((pair for pair in pairs if not math.isnan(pair[1])), key=lambda pair: -pair[1]))


def _extract_text(content: Any) -> str:
    """Return the text of a message's content, which is a string or a list of parts."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content if isinstance(content, str) else ""


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), list | dict)
    except ValueError, RecursionError:
        return False


def _get_count(value: Any, *keys: str) -> int:
    """Return the positive integer at the nested `keys` of `value`, or 0 if it is missing or implausible."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, int) and 0 < value < _MAX_PLAUSIBLE_COUNT else 0
