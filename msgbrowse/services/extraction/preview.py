"""The dry run: the same plan and the same batches, with no call and no write."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from msgbrowse.llm.completions import Prompt
from msgbrowse.llm.tokens import estimate_prompt_tokens
from msgbrowse.services.extraction.batching import iter_jobs
from msgbrowse.services.extraction.plan import Backlog, Plan
from msgbrowse.services.extraction.prompts import build_extraction_prompt
from msgbrowse.services.extraction.rank import Scheduler
from msgbrowse.services.extraction.speakers import OmittedSpeaker, Speaker
from msgbrowse.services.unit_of_work import UnitOfWorkFactory

_MAX_EXACT_MESSAGES = 10_000  # beyond this, calls and tokens are extrapolated from a sample of this size
_SAMPLED_SPEAKERS = 25
# What a general 3B model gave on conversational chats; everyday texting gives fewer facts.
_FACTS_PER_MESSAGE = 0.53
_QUESTIONS_PER_FACT = 2.5
_TOKENS_PER_QUESTION = 40  # without the examples, which the server caches


@dataclass(frozen=True, slots=True, kw_only=True)
class PreviewRow:
    """One conversation, or one member of a chosen group. The fields are those of `facts --dry-run --json`."""

    id: int
    name: str
    source: str
    messages: int = 0
    calls: int = 0
    tokens: int = 0
    status: str


@dataclass(frozen=True, slots=True, kw_only=True)
class CheckEstimate:
    fact_count: int
    call_count: int
    token_count: int


def build_preview(uow_factory: UnitOfWorkFactory, plan: Plan) -> list[PreviewRow]:
    """Return what would be sent for each speaker, or why nothing would.

    With --shortlist, a message that has no score yet counts as sent, since a dry run scores nothing.
    """
    rows = [_build_row(speaker, "up to date") for speaker in plan.up_to_date]
    rows += [_build_row(omitted, f"left out: {omitted.reason}") for omitted in plan.omitted]
    sendable_ids = _list_sendable_ids(uow_factory, plan)
    is_large = sum(map(len, sendable_ids.values())) > _MAX_EXACT_MESSAGES
    estimate_cost = _build_cost_estimator(uow_factory, plan, sendable_ids) if is_large else None
    for backlog, message_ids in sendable_ids.items():
        if not message_ids:
            is_read = backlog.has_cursor or backlog.messages
            rows.append(
                _build_row(backlog.speaker, "up to date" if is_read else "left out: no text from the contact")
            )
            continue
        if estimate_cost:
            call_count, token_count = estimate_cost(len(message_ids))
        else:
            prompts = list(_iter_speaker_prompts(uow_factory, plan, backlog.speaker, message_ids))
            call_count, token_count = len(prompts), sum(map(estimate_prompt_tokens, prompts))
        row = _build_row(backlog.speaker, "to send")
        rows.append(replace(row, messages=len(message_ids), calls=call_count, tokens=token_count))
    return sorted(rows, key=lambda row: (not row.calls, row.status, row.id))


def iter_prompts(uow_factory: UnitOfWorkFactory, plan: Plan) -> Iterator[Prompt]:
    """Yield the extraction prompts that a run would send."""
    for backlog, message_ids in _list_sendable_ids(uow_factory, plan).items():
        yield from _iter_speaker_prompts(uow_factory, plan, backlog.speaker, message_ids)


def estimate_checks(plan: Plan, message_count: int) -> CheckEstimate:
    """Estimate the calls that verify and compare the facts of `message_count` messages, and those already due."""
    fact_count = plan.due_check_count + math.ceil(message_count * _FACTS_PER_MESSAGE)
    question_count = fact_count * _QUESTIONS_PER_FACT
    return CheckEstimate(
        fact_count=fact_count,
        call_count=math.ceil(question_count / plan.llm.cases_per_call),
        token_count=math.ceil(question_count * _TOKENS_PER_QUESTION),
    )


def _list_sendable_ids(uow_factory: UnitOfWorkFactory, plan: Plan) -> dict[Backlog, list[int]]:
    return {
        backlog: [message.id for message in reversed(backlog.messages) if plan.may_send(message)]
        for backlog in Scheduler(uow_factory, plan).backlogs
    }


def _iter_speaker_prompts(
    uow_factory: UnitOfWorkFactory, plan: Plan, speaker: Speaker, message_ids: Sequence[int]
) -> Iterator[Prompt]:
    for job in iter_jobs(uow_factory, plan, speaker, message_ids):
        yield from (build_extraction_prompt(plan.llm, speaker.name, batch) for batch in job.batches)


def _build_cost_estimator(
    uow_factory: UnitOfWorkFactory, plan: Plan, sendable_ids: Mapping[Backlog, Sequence[int]]
) -> Callable[[int], tuple[int, int]]:
    """Return a function from a speaker's message count to their calls and tokens, fitted to the largest backlogs."""
    largest = sorted(sendable_ids, key=lambda backlog: len(sendable_ids[backlog]), reverse=True)[
        :_SAMPLED_SPEAKERS
    ]
    samples = {
        backlog: sendable_ids[backlog][: _MAX_EXACT_MESSAGES // _SAMPLED_SPEAKERS] for backlog in largest
    }
    prompts = [
        p for b, ids in samples.items() for p in _iter_speaker_prompts(uow_factory, plan, b.speaker, ids)
    ]
    sample_size = sum(map(len, samples.values()))
    fixed_tokens = estimate_prompt_tokens(build_extraction_prompt(plan.llm, "", []))
    tokens_per_message = (
        sum(map(estimate_prompt_tokens, prompts)) - fixed_tokens * len(prompts)
    ) / sample_size

    def estimate_cost(message_count: int) -> tuple[int, int]:
        call_count = math.ceil(message_count * len(prompts) / sample_size)
        return call_count, call_count * fixed_tokens + round(message_count * tokens_per_message)

    return estimate_cost


def _build_row(subject: Speaker | OmittedSpeaker, status: str) -> PreviewRow:
    return PreviewRow(
        id=subject.conversation.id, name=subject.title, source=subject.conversation.source, status=status
    )
