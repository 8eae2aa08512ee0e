"""Asks the model for a job's facts. A batch that fails is halved and retried, down to the message at fault."""

from dataclasses import dataclass, field
from functools import partial

from msgbrowse.domain.records import ExtractedFact, PromptLine
from msgbrowse.llm.chat_model import MAX_ATTEMPTS, ChatModel
from msgbrowse.llm.errors import (
    CallError,
    ConversationExcludedError,
    EndpointError,
    ForbiddenError,
    TokenLimitError,
    TransientError,
)
from msgbrowse.llm.reply_parser import parse_claims
from msgbrowse.services.extraction.batching import Job
from msgbrowse.services.extraction.prompts import (
    build_extraction_prompt,
    compute_fact_probability,
    get_max_facts,
)

_MIN_HALVED_LENGTH = 200  # characters; a shorter message is not what exceeds a token limit
_HALVINGS_BEFORE_PROBE = 2
# So many consecutive failed messages indicate a fault of the model, even if it passes the probe.
_MAX_FAILURES_BEFORE_FIRST_ANSWER = 8
_MAX_CONSECUTIVE_FAILURES = 100
_MAX_FAILURES_WITHOUT_ANY_ANSWER = 2


@dataclass(frozen=True, slots=True, kw_only=True)
class CitedFact:
    fact: ExtractedFact
    line: PromptLine
    probability: float | None  # the built-in model's own probability of the fact


@dataclass(slots=True, kw_only=True)
class JobResult:
    facts: list[CitedFact] = field(default_factory=list)
    failures: dict[int, str] = field(default_factory=dict)  # the reason, by message id
    has_answer: bool = False  # some call gave a usable reply
    is_excluded: bool = False  # the conversation was excluded during the run


class BatchExtractor:
    """Shared by all of a run's threads."""

    def __init__(self, model: ChatModel, *, tolerate_failures: bool) -> None:
        """With `tolerate_failures`, consecutive failed messages are recorded instead of stopping the run."""
        self.oversized_count = 0  # batches that exceeded a token limit
        self._model = model
        self._tolerate_failures = tolerate_failures
        self._has_answer = False
        self._consecutive_failures: dict[int, str] = {}

    def extract_job(self, job: Job) -> JobResult:
        result = JobResult()
        try:
            for batch in job.batches:
                self._extract_batch(job, batch, result, depth=0)
        except ConversationExcludedError:
            return JobResult(is_excluded=True)
        return result

    def raise_if_nothing_worked(self) -> None:
        """Call at the end: if several messages failed and none worked, the messages are not to blame."""
        if not self._has_answer:
            self._raise_at_failure_count(_MAX_FAILURES_WITHOUT_ANY_ANSWER)

    def _extract_batch(self, job: Job, batch: list[PromptLine], result: JobResult, depth: int) -> None:
        """Add the facts or failures of `batch` to `result`. `depth` counts how often it has been halved."""
        # A whole batch that fails has had its retries, so its halves get one attempt.
        if not (error := self._try_batch(job, batch, result, 1 if depth else MAX_ATTEMPTS)):
            return
        halves = _halve_batch(batch, may_split_message=isinstance(error, TokenLimitError))
        if not depth and isinstance(error, TokenLimitError):
            self.oversized_count += 1
        if not halves or (not depth and isinstance(error, TransientError | ForbiddenError)):
            self._model.probe_endpoint()
            if not (error := self._try_batch(job, batch, result, 1)):  # the server may have just recovered
                return
        elif depth == _HALVINGS_BEFORE_PROBE and not self._model.has_answered:
            self._model.probe_endpoint()
        for half in halves:
            self._extract_batch(job, half, result, depth + 1)
        if not halves:
            result.failures[batch[0].message_id] = self._consecutive_failures[batch[0].message_id] = str(
                error
            )
            self._raise_at_failure_count(
                _MAX_CONSECUTIVE_FAILURES if self._has_answer else _MAX_FAILURES_BEFORE_FIRST_ANSWER
            )

    def _try_batch(
        self, job: Job, batch: list[PromptLine], result: JobResult, attempts: int
    ) -> CallError | None:
        prompt = build_extraction_prompt(self._model.settings, job.speaker.name, batch)
        parse = partial(parse_claims, line_count=len(batch))
        try:
            facts, reply = self._model.request_parsed(prompt, [job.speaker.conversation.id], parse, attempts)
        except CallError as error:
            return error
        self._has_answer = result.has_answer = True
        self._consecutive_failures = {}
        result.facts += (
            CitedFact(
                fact=fact,
                line=batch[fact.line],
                probability=compute_fact_probability(reply, fact.text) if prompt.with_logprobs else None,
            )
            for fact in facts
        )
        if remainder := _get_unreached_lines(batch, facts):
            self._extract_batch(job, remainder, result, depth=0)
        return None

    def _raise_at_failure_count(self, limit: int) -> None:
        reasons = list(self._consecutive_failures.values())
        if len(reasons) >= limit and not self._tolerate_failures:
            raise self._model.abort_run(
                EndpointError(
                    f"The model failed on {len(reasons)} messages in a row: {reasons[-1]}. Check the server "
                    "and llm.chat_model, or pass --retry-skipped to record such messages and go on."
                )
            )


def _get_unreached_lines(batch: list[PromptLine], facts: list[ExtractedFact]) -> list[PromptLine]:
    """Return the lines after the last cited one, if the reply holds the maximum number of facts."""
    if len(facts) != get_max_facts(batch):
        return []
    return batch[max((fact.line + 1 for fact in facts if not fact.rejection_reason), default=len(batch)) :]


def _halve_batch(batch: list[PromptLine], *, may_split_message: bool) -> list[list[PromptLine]]:
    """Return two smaller batches, or none if `batch` cannot be divided."""
    if len(batch) > 1:
        return [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
    [line] = batch
    if not may_split_message or len(line.text) < _MIN_HALVED_LENGTH:
        return []
    middle = len(line.text) // 2
    index = line.text.rfind(" ", middle // 2, middle) + 1 or middle
    return [[line._replace(text=line.text[:index])], [line._replace(text=line.text[index:], question="")]]
