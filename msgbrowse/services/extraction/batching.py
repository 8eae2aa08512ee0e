"""Packs a speaker's messages into jobs, each of which fits one call to the model."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import batched
from typing import NamedTuple

from msgbrowse.config import LLMSettings
from msgbrowse.domain.records import PromptLine
from msgbrowse.llm.tokens import estimate_tokens, get_reply_token_limit, pack_items
from msgbrowse.services.extraction.passages import Passage, load_passages
from msgbrowse.services.extraction.plan import Plan
from msgbrowse.services.extraction.speakers import Speaker
from msgbrowse.services.unit_of_work import UnitOfWorkFactory

DEFAULT_BATCH_SIZE = 40  # messages; even among short ones, a small model misses statements in more
# A small model names about five facts in a call, however much it is given. So with more tokens than this it
# misses plain statements, and with fewer it narrates.
_SMALL_MODEL_TOKENS = 750
_BUILTIN_MODEL_TOKENS = 130  # the length of the longest messages that its adapter was trained on
_INSTRUCTION_TOKENS = 400  # the system text, the contact's name and the server's chat template
_LINE_NUMBER_TOKENS = 3  # a line's number and its end
_MIN_TOKEN_BUDGET = 120
_MAX_TOKEN_LENGTH = 8  # characters
_MAX_TOKENS_PER_CHARACTER = 3
_BATCHES_PER_PAGE = 10  # loaded with one query; a page is held for every speaker who is being read
_SPLIT_POINTS = (re.compile(r".*(?:[.!?] |[。！？])"), re.compile(r".*[ ，、]"))


@dataclass(frozen=True, slots=True, kw_only=True)
class BatchLimits:
    max_messages: int
    line_tokens: int  # a longer message is split into parts
    batch_tokens: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    """Messages that are extracted and stored together."""

    speaker: Speaker
    bodies: dict[int, str | None]  # by message id; None if it was deleted or emptied since the plan was made
    batches: list[list[PromptLine]]  # one for each call; several only for one message that is split


class _LoadedMessage(NamedTuple):
    """A tuple, so that messages sort in reading order."""

    position: int
    id: int
    body: str | None
    lines: list[PromptLine]


def get_batch_limits(llm: LLMSettings, batch_size: int | None) -> BatchLimits:
    """Return what one call may hold. `batch_size` is the user's --batch-size."""
    if llm.is_builtin_model:
        return BatchLimits(
            max_messages=1, line_tokens=_BUILTIN_MODEL_TOKENS, batch_tokens=_BUILTIN_MODEL_TOKENS
        )
    available = llm.context_tokens - get_reply_token_limit(llm.context_tokens) - _INSTRUCTION_TOKENS
    budget = max(available, _MIN_TOKEN_BUDGET)
    is_small_model = batch_size is None and llm.cases_per_call == 1
    return BatchLimits(
        max_messages=batch_size or DEFAULT_BATCH_SIZE,
        line_tokens=budget,
        batch_tokens=min(budget, _SMALL_MODEL_TOKENS) if is_small_model else budget,
    )


def iter_jobs(
    uow_factory: UnitOfWorkFactory, plan: Plan, speaker: Speaker, message_ids: Iterable[int]
) -> Iterator[Job]:
    """Yield jobs that cover `message_ids` in the given order. Within a batch, messages are in reading order.

    Messages are loaded a page at a time, so neither memory nor an open snapshot grows with the run.
    """
    limits = get_batch_limits(plan.llm, plan.options.batch_size)

    def iter_messages() -> Iterator[_LoadedMessage]:
        for page in batched(message_ids, _BATCHES_PER_PAGE * limits.max_messages, strict=False):
            with uow_factory.begin_read() as uow:
                passages = load_passages(uow, speaker, page, plan.withheld_ids)
            for message_id in page:
                if passage := passages.get(message_id):
                    lines = split_into_lines(passage, limits.line_tokens)
                    yield _LoadedMessage(passage.message.position, message_id, passage.message.body, lines)
                else:
                    yield _LoadedMessage(0, message_id, None, [])

    def count_tokens(message: _LoadedMessage) -> int:
        return sum(map(_count_line_tokens, message.lines))

    for messages in pack_items(iter_messages(), limits.max_messages, limits.batch_tokens, count_tokens):
        lines = [line for message in sorted(messages) for line in message.lines]
        is_split = len(messages) == 1
        yield Job(
            speaker=speaker,
            bodies={message.id: message.body for message in messages},
            batches=[[line] for line in lines] if is_split or not lines else [lines],
        )


def split_into_lines(passage: Passage, token_budget: int) -> list[PromptLine]:
    """Return the message as one line, or as several of at most `token_budget`. The first has the question."""
    question, message = passage.question, passage.message
    token_budget -= _LINE_NUMBER_TOKENS
    while question and estimate_tokens(question) > token_budget // 2:
        question = question[len(question) // 2 :]
    parts = _split_text(passage.text, token_budget - _count_question_tokens(question))
    return [
        PromptLine(message.id, message.hash, message.ts, part, "" if index else question)
        for index, part in enumerate(parts)
    ]


def _count_line_tokens(line: PromptLine) -> int:
    return _LINE_NUMBER_TOKENS + estimate_tokens(line.text) + _count_question_tokens(line.question)


def _count_question_tokens(question: str) -> int:
    return estimate_tokens(question) + _LINE_NUMBER_TOKENS if question else 0


def _split_text(text: str, token_budget: int) -> Iterator[str]:
    """Split after a sentence where possible, else after a word, else anywhere."""
    start = 0
    while True:
        part = text[start : start + _MAX_TOKEN_LENGTH * token_budget]
        while len(part) * _MAX_TOKENS_PER_CHARACTER > token_budget < (cost := estimate_tokens(part)):
            part = part[: len(part) * token_budget // cost]
        if start + len(part) == len(text):
            yield part.strip()
            return
        match = next(filter(None, (pattern.match(part, len(part) // 2) for pattern in _SPLIT_POINTS)), None)
        part = part[: match.end()] if match else part
        yield part.strip()
        start += len(part)
