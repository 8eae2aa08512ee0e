"""Estimate token counts without the server's tokenizer, and detect a prompt that the server silently truncated."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache

from msgbrowse.llm.completions import Prompt

# Roughly one token each: a piece of a Latin word, two Greek or Cyrillic letters, or any other character.
_TOKEN = re.compile(r"[A-Z]?[a-z]{1,6}|[A-Z]{1,2}|[\u0370-\u04ff]{1,2}|\S")
# Tokenizers encode most emoji and the rarer scripts byte by byte.
_MULTI_TOKEN_CHARACTER = re.compile(
    "[\u0530-\u058f\u0980-\u0dff\u0e80-\u1dff\u2190-\u2bff\U00010000-\U0010ffff]"
)
_MIN_CONTEXT_TOKENS = 512
_MIN_TRUNCATED_TOKENS = _MIN_CONTEXT_TOKENS // 2  # a lower count is a placeholder, or that of a short prompt
_MAX_CHARACTERS_PER_TOKEN = 5.5  # chat text has 3.5 to 4
_MAX_RATIO_TO_BASELINE = 1.4  # of characters per token
_TEMPLATE_TOKENS_PER_EXAMPLE = 8  # what a chat template adds around a question and its answer


def estimate_tokens(text: str) -> int:
    """Return an estimate that is too high, except for languages with long words, such as Finnish."""
    return len(_TOKEN.findall(text)) + (
        0 if text.isascii() else 2 * len(_MULTI_TOKEN_CHARACTER.findall(text))
    )


def get_reply_token_limit(context_tokens: int) -> int:
    """Return the `max_tokens` for a request to a server with a context of `context_tokens`."""
    return min(context_tokens // 4, 4096)


def estimate_prompt_tokens(prompt: Prompt) -> int:
    return _estimate_prefix_tokens(prompt.system, prompt.examples) + estimate_tokens(prompt.user)


@lru_cache(maxsize=64)
def _estimate_prefix_tokens(system: str, examples: tuple[tuple[str, str], ...]) -> int:
    return estimate_tokens(system) + sum(
        estimate_tokens(" ".join(pair)) + _TEMPLATE_TOKENS_PER_EXAMPLE for pair in examples
    )


def pack_items[T](
    items: Iterable[T], max_count: int, budget: int, get_cost: Callable[[T], int]
) -> Iterator[Sequence[T]]:
    """Yield runs of at most `max_count` items that cost at most `budget`. An item that costs more is alone."""
    run: list[T] = []
    total_cost = 0
    for item in items:
        cost = get_cost(item)
        if run and total_cost + cost > budget:
            yield run
            run, total_cost = [], 0
        run.append(item)
        total_cost += cost
        if len(run) == max_count:
            yield run
            run, total_cost = [], 0
    if run:
        yield run


class TruncationDetector:
    """Judges by `usage.prompt_tokens`, which some servers fill with a constant or count differently.

    So a suspicious count is compared with a baseline: `get_baseline` returns a short prompt and its reported count.
    """

    def __init__(self, context_tokens: int, get_baseline: Callable[[], tuple[Prompt, int]]) -> None:
        self._context_tokens = context_tokens
        self._get_baseline = get_baseline
        self._max_reported_tokens = 0  # a lower bound on the server's context size
        self.truncation_limits: set[int] = set()  # the token counts at which prompts were truncated

    def was_truncated(self, prompt: Prompt, reported_tokens: int) -> bool:
        """Return whether the server's count shows that it read only part of `prompt`, and record that limit."""
        self._max_reported_tokens = max(self._max_reported_tokens, reported_tokens)
        if reported_tokens < _MIN_TRUNCATED_TOKENS:
            return False
        characters_per_token = len(prompt.concatenate_text()) / reported_tokens
        is_at_limit = self._is_at_context_limit(prompt, reported_tokens)
        if not is_at_limit and characters_per_token <= _MAX_CHARACTERS_PER_TOKEN:
            return False
        baseline_prompt, baseline_tokens = self._get_baseline()
        if baseline_tokens in (0, reported_tokens):
            return False
        baseline_characters_per_token = len(baseline_prompt.concatenate_text()) / baseline_tokens
        if is_at_limit or characters_per_token > _MAX_RATIO_TO_BASELINE * baseline_characters_per_token:
            self.truncation_limits.add(reported_tokens)
            return True
        return False

    def _is_at_context_limit(self, prompt: Prompt, reported_tokens: int) -> bool:
        """Return whether `reported_tokens` is a count that truncation would produce.

        Context sizes are powers of two. Older Ollama versions truncate to exactly the context size, and newer
        ones to a few tokens over half of it.
        """
        if reported_tokens in self.truncation_limits or reported_tokens == self._context_tokens:
            return True
        excess = reported_tokens - (1 << reported_tokens.bit_length() - 1)
        fills_context = not excess and reported_tokens >= max(_MIN_CONTEXT_TOKENS, self._max_reported_tokens)
        return excess <= 8 and estimate_prompt_tokens(prompt) >= reported_tokens * (
            0.9 if fills_context else 1.9
        )
