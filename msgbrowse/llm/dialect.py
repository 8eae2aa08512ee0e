"""The request parameters that a server and its model accept, negotiated from their errors and replies."""

import json
from dataclasses import dataclass, replace
from typing import Any, Self

from msgbrowse.config import LLMSettings
from msgbrowse.domain.text import replace_surrogates
from msgbrowse.llm.completions import TRUNCATED_BEFORE_FIRST_WORD, Prompt, Reply
from msgbrowse.llm.errors import (
    REASONING_EXHAUSTED_LIMIT,
    CallError,
    ReasoningLimitError,
    RejectedError,
    TokenLimitError,
)
from msgbrowse.llm.tokens import estimate_prompt_tokens

_TOP_LOGPROBS = 5  # the most that every server with logprobs supports
_MIN_PORTABLE_MAX_TOKENS = 16  # the lowest reply limit that all of OpenAI's models accept
# Tokens added for reasoning. With the longest answer, the last totals 16,384, a common cap on replies.
_REASONING_BUDGETS = (0, 4096, 12_288)

_EFFORT_OFF = {"reasoning_effort": "none"}  # Ollama, OpenAI, Gemini 2.5 Flash
_TEMPLATE_OFF = {"chat_template_kwargs": {"enable_thinking": False, "thinking": False}}  # llama.cpp, vLLM
_OPENROUTER_OFF = {"reasoning": {"effort": "none", "enabled": False}}  # Ollama also reads its effort first
_ALL_OFF = _EFFORT_OFF | _TEMPLATE_OFF | _OPENROUTER_OFF
# An ignored parameter wastes a whole reply and a rejected one costs nothing, so send all at first, then fewer.
_DISABLING_OPTIONS: tuple[dict[str, Any], ...] = (
    _ALL_OFF,
    _EFFORT_OFF | _TEMPLATE_OFF,
    _EFFORT_OFF,
    _TEMPLATE_OFF,
)
# For a model whose reasoning cannot be disabled.
_LOW_EFFORT_OPTIONS = ({"reasoning_effort": "minimal"}, {"reasoning_effort": "low"})
_REASONING_OPTIONS: tuple[dict[str, Any], ...] = ({}, *_DISABLING_OPTIONS, *_LOW_EFFORT_OPTIONS, {})
_FIRST_LOW_EFFORT_INDEX = 1 + len(_DISABLING_OPTIONS)


@dataclass(frozen=True)
class Dialect:
    """Immutable. Each `adapt_to_` method returns the dialect to use next, or an equal one if nothing can change.

    A feature is the name of a request parameter, or one of "thinking" (the current reasoning option),
    "configured thinking" (a reasoning parameter in llm.extra_body) and "small limit" (a very low max_tokens).
    """

    settings: LLMSettings
    rejected_features: frozenset[str] = frozenset()  # omitted from requests
    accepted_features: frozenset[str] = frozenset()  # sent successfully, so never blamed for a rejection
    min_max_tokens: int = 0
    reasoning_option_index: int = 0  # in _REASONING_OPTIONS
    reasoning_budget_index: int = 0  # in _REASONING_BUDGETS
    must_fit_context: bool = False  # the server rejects a max_tokens that exceeds the remaining context
    is_llama_cpp: bool = False

    def build_body(self, prompt: Prompt, max_tokens: int) -> bytes:
        messages = [{"role": role, "content": text} for role, text in prompt.build_messages()]
        required = {"model": self.settings.chat_model, "messages": messages, "stream": False}
        body = self.build_parameters(prompt, max_tokens) | required
        # llama.cpp always answers a lone surrogate with HTTP 500.
        return replace_surrogates(json.dumps(body, ensure_ascii=False, default=str)).encode()

    def build_parameters(self, prompt: Prompt, max_tokens: int) -> dict[str, Any]:
        """Return the request's optional parameters. Those in llm.extra_body take precedence."""
        budget = _REASONING_BUDGETS[self.reasoning_budget_index]
        if self.must_fit_context:
            budget = min(
                budget, max(0, self.settings.context_tokens - estimate_prompt_tokens(prompt) - max_tokens)
            )
        parameters: dict[str, Any] = {
            "temperature": 0,
            "max_tokens": max(max_tokens, self.min_max_tokens) + budget,
        }
        if self._should_send_grammar(prompt):
            parameters["grammar"] = prompt.grammar
        elif prompt.schema:
            schema = {"name": "answer", "strict": True, "schema": prompt.schema}
            parameters["response_format"] = {"type": "json_schema", "json_schema": schema}
        if prompt.one_word or prompt.with_logprobs:
            parameters["logprobs"] = True
        parameters |= self._reasoning_option | self._extra_body
        if "max_tokens" in self.rejected_features:
            parameters.setdefault("max_completion_tokens", parameters["max_tokens"])
        if parameters.get("logprobs") and "logprobs" not in self.rejected_features:
            parameters.setdefault("top_logprobs", _TOP_LOGPROBS)
        return {
            name: value
            for name, value in parameters.items()
            if value is not None and name not in self.rejected_features
        }

    def adapt_to_reply(self, reply: Reply, prompt: Prompt, max_tokens: int) -> Self:
        """Return a dialect that counts this request's features as accepted.

        If `reply` has reasoning, the result also reduces it, even if the answer fitted, because reasoning is slow.
        """
        features = self._list_untested_features(prompt, max_tokens)
        if reply.has_reasoning:
            features = [feature for feature in features if feature != "thinking"]
        adapted = replace(
            self,
            accepted_features=self.accepted_features.union(features),
            is_llama_cpp=reply.is_from_llama_cpp,
        )
        return adapted._reduce_reasoning() if reply.has_reasoning else adapted

    def adapt_to_failure(self, failure: Reply | CallError, prompt: Prompt, max_tokens: int) -> Self:
        """Return the next dialect that changes this request. llm.extra_body may override some adaptations."""
        sent_parameters, previous, adapted = self.build_parameters(prompt, max_tokens), None, self
        while adapted != previous:
            previous, adapted = adapted, adapted._adapt_one_step(failure, prompt, max_tokens)
            if adapted.build_parameters(prompt, max_tokens) != sent_parameters:
                return adapted
        return self

    @property
    def _reasoning_option(self) -> dict[str, Any]:
        return _REASONING_OPTIONS[self.reasoning_option_index]

    @property
    def _extra_body(self) -> dict[str, Any]:
        """llm.extra_body, without its reasoning parameters if the server has rejected them."""
        if "configured thinking" not in self.rejected_features:
            return self.settings.extra_body
        return {name: value for name, value in self.settings.extra_body.items() if name not in _ALL_OFF}

    @property
    def _has_configured_reasoning(self) -> bool:
        return bool(self._extra_body.keys() & _ALL_OFF.keys())

    def _adapt_one_step(self, failure: Reply | CallError, prompt: Prompt, max_tokens: int) -> Self:
        """Return this dialect with one change that may avoid `failure`, or unchanged if none applies."""
        if isinstance(failure, RejectedError):
            return self._adapt_to_rejection(failure.parameters, prompt, max_tokens)
        if isinstance(failure, ReasoningLimitError) or (isinstance(failure, Reply) and failure.has_reasoning):
            return self._reduce_reasoning(was_truncated=True)
        reason = failure.truncation_reason if isinstance(failure, Reply) else ""
        # An empty reply of one or two tokens may be only a space that the server trimmed.
        may_be_trimmed = (
            reason == REASONING_EXHAUSTED_LIMIT
            and self.reasoning_option_index
            and self._has_small_limit(max_tokens)
        )
        if reason == TRUNCATED_BEFORE_FIRST_WORD or may_be_trimmed:
            return replace(self, min_max_tokens=_MIN_PORTABLE_MAX_TOKENS)
        if reason == REASONING_EXHAUSTED_LIMIT:
            return self._reduce_reasoning(was_truncated=True)
        if isinstance(failure, TokenLimitError) and self.reasoning_budget_index:
            return replace(self, must_fit_context=True)
        return self

    def _reduce_reasoning(self, was_truncated: bool = False) -> Self:
        """Return a dialect that disables reasoning, or adds tokens for it if that was ignored or is configured.

        `was_truncated` selects the next larger reasoning budget.
        """
        can_change_option = "thinking" not in self.accepted_features and not self._has_configured_reasoning
        if can_change_option and not self.reasoning_option_index:
            return replace(self, reasoning_option_index=1)
        budget_index = max(1, min(self.reasoning_budget_index + was_truncated, len(_REASONING_BUDGETS) - 1))
        option_index = max(self.reasoning_option_index, _FIRST_LOW_EFFORT_INDEX if can_change_option else 0)
        return replace(self, reasoning_budget_index=budget_index, reasoning_option_index=option_index)

    def _adapt_to_rejection(self, blamed: frozenset[str], prompt: Prompt, max_tokens: int) -> Self:
        """Return a dialect that changes or omits the features in `blamed`, or else the first untested one."""
        if self._should_send_grammar(prompt):
            return replace(self, rejected_features=self.rejected_features | {"grammar"})
        untested = self._list_untested_features(prompt, max_tokens)
        blamed = blamed or frozenset(untested[:1])
        if "configured thinking" in untested and blamed & {"thinking", "configured thinking"}:
            # Some models, such as Gemini 3, cannot disable reasoning. The lowest effort is the closest setting.
            rejected = self.rejected_features | {"configured thinking"}
            return replace(self, rejected_features=rejected, reasoning_option_index=_FIRST_LOW_EFFORT_INDEX)
        if "thinking" in blamed and self._reasoning_option:
            return replace(self, reasoning_option_index=self.reasoning_option_index + 1)
        if "small limit" in untested and blamed & {"small limit", "max_tokens"}:
            return replace(self, min_max_tokens=_MIN_PORTABLE_MAX_TOKENS)
        if "max_tokens" in blamed and self.reasoning_budget_index and not self.must_fit_context:
            return replace(self, must_fit_context=True)
        return replace(
            self, rejected_features=self.rejected_features | (blamed - {"thinking", "small limit"})
        )

    def _list_untested_features(self, prompt: Prompt, max_tokens: int) -> list[str]:
        """Return this request's features that are neither accepted nor rejected, most suspicious first."""
        is_used = {
            "thinking": self._reasoning_option,
            "small limit": self._has_small_limit(max_tokens),
            "logprobs": prompt.one_word or prompt.with_logprobs,
            "response_format": prompt.schema,
            "configured thinking": self._has_configured_reasoning,
        }
        tested = self.accepted_features | self.rejected_features
        return [feature for feature in is_used if is_used[feature] and feature not in tested]

    def _should_send_grammar(self, prompt: Prompt) -> bool:
        """Return whether to send `prompt.grammar` instead of its schema.

        Unlike a schema, a grammar leaves no room for reasoning, so it is only for a model that has shown none.
        """
        is_ruled_out = {"grammar", "response_format"} & {*self.rejected_features, *self.settings.extra_body}
        has_reasoned = self.reasoning_option_index or self.reasoning_budget_index
        return bool(prompt.grammar) and self.is_llama_cpp and not (has_reasoned or is_ruled_out)

    def _has_small_limit(self, max_tokens: int) -> bool:
        return (
            not self.reasoning_budget_index
            and max(max_tokens, self.min_max_tokens) < _MIN_PORTABLE_MAX_TOKENS
        )
