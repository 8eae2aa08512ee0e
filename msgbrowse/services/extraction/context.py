"""What the stages of one run share, and the report that they fill in."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from msgbrowse.llm.classifier import LLMClassifier
from msgbrowse.repositories.verdicts import AuthorKey
from msgbrowse.services.extraction.guard import ExclusionMonitor
from msgbrowse.services.extraction.plan import Plan
from msgbrowse.services.extraction_status import ProgressCallback
from msgbrowse.services.unit_of_work import UnitOfWorkFactory

if TYPE_CHECKING:  # a dataclass resolves its annotations, so a lazy import would load numpy in every run
    from msgbrowse.scoring.encoder import Encoder
    from msgbrowse.scoring.verifier import Verifier

_MAX_UNSAVED_CALLS_PER_SLOT = 18  # more would lose too much on Ctrl-C
# A part waits for the last answer to each question, and for the database. Meanwhile the others use its slots.
MAX_CONCURRENT_PARTS = 3
KEPT, UNREADABLE = "kept", "unreadable"  # the verdicts that are no RejectionReason


@dataclass(frozen=True, slots=True, kw_only=True)
class FailedMessage:
    conversation_id: int
    title: str  # of the conversation, or of the group and its member
    message_id: int
    reason: str


@dataclass(kw_only=True)
class ExtractionReport:
    """Counts only what is committed, so it is true of a stopped run too."""

    conversation_ids: set[int] = field(default_factory=set)
    message_count: int = 0
    fact_count: int = 0
    call_count: int = 0
    token_count: int = 0
    cached_token_count: int = 0  # the part of token_count that the server did not have to compute
    verdict_counts: Counter[str] = field(default_factory=Counter)  # by KEPT, UNREADABLE or RejectionReason
    kept_fact_ids: set[int] = field(default_factory=set)
    rewording_count: int = 0
    change_count: int = 0
    oversized_count: int = 0  # batches that were split for their size or their reply's
    truncation_limit: int | None = None  # the token count at which the server was seen to cut prompts
    unlikely_count: int = 0  # messages that --shortlist left unread
    used_encoder: bool = False
    failed_messages: list[FailedMessage] = field(default_factory=list)
    # The conversations that were excluded during the run, by id.
    excluded_names: dict[int, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class RunContext:
    uow_factory: UnitOfWorkFactory
    plan: Plan
    classifier: LLMClassifier
    encoder: Encoder | None  # None if it is not installed
    verifier: Verifier | None  # loaded only for the built-in model
    monitor: ExclusionMonitor
    report: ExtractionReport
    report_progress: ProgressCallback

    @property
    def blocked_conversation_ids(self) -> Collection[int]:
        return self.monitor.blocked_conversation_ids

    @property
    def author_keys(self) -> set[AuthorKey]:
        """Whose facts may be verified and compared now."""
        return {
            s.author_key for s in self.plan.speakers if s.conversation.id not in self.blocked_conversation_ids
        }

    @property
    def concurrent_parts(self) -> int:
        """How many parts of a stage run at once.

        A small server caches only one question's examples, and the verifier needs the cores that the server uses.
        """
        return 1 if self.classifier.is_small_server or self.verifier else MAX_CONCURRENT_PARTS

    @property
    def part_size(self) -> int:
        """How many citations or pairs are judged and stored together."""
        calls_per_slot = _MAX_UNSAVED_CALLS_PER_SLOT // self.concurrent_parts
        return calls_per_slot * self.classifier.slot_count * self.classifier.cases_per_call
