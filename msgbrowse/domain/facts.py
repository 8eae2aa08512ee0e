"""A fact as it is displayed: the model's wording, its citations and the user's overrides."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import Any, NamedTuple

from msgbrowse.domain.dates import find_date_terms, parse_end_date, parse_relative_day
from msgbrowse.domain.overrides import NO_OVERRIDES, FactOverrides, FactStatus
from msgbrowse.domain.records import build_message_url
from msgbrowse.domain.timestamps import extract_date
from msgbrowse.domain.topics import TOPICS, Topic

__all__ = ["CitationView", "ContactFacts", "FactStatus", "FactView"]

# A date without a year that the user enters this soon after it has passed means that day, not next year's.
_RECENT_PAST = timedelta(60)


class CitationView(NamedTuple):
    """One message that states a fact. A tuple, because a page may load thousands."""

    ts: str
    message_id: int
    message_hash: str
    conversation_id: int
    app: str
    rejection_reason: str | None  # a records.RejectionReason
    checked_by: str | None  # the model that verified it; None if none has
    until: str | None  # the last day of a dated plan in the model's wording, as YYYY-MM-DD
    confidence: float | None = None  # the probability that the message supports the fact, if it was scored

    @property
    def link(self) -> str:
        return build_message_url(self.conversation_id, self.message_id)


@dataclass(slots=True, eq=False, kw_only=True)
class FactView:
    """A stored fact with the user's overrides applied. Instances compare by identity."""

    id: int
    contact_id: int
    model_text: str  # the original wording, also of a fact that the user added
    model_category: str
    model_topic: str | None  # a key of TOPICS; None until one is assigned
    model: str
    hash: str
    stored_ts: str  # when its first message was sent, or when the user added it
    # The best first, including those of `rewordings`. A user-written fact may have none.
    citations: list[CitationView] = field(default_factory=list)
    overrides: FactOverrides = NO_OVERRIDES
    # `resolve_statuses` sets the remaining fields. `init=False` keeps a copy from sharing the lists.
    status: FactStatus = FactStatus.CURRENT
    successor: FactView | None = None  # the fact that it duplicates, or the latest of `superseded_by`
    superseded_by: list[FactView] = field(init=False, default_factory=list)  # later conflicting facts
    rewordings: list[FactView] = field(init=False, default_factory=list)  # the duplicates that it stands for
    is_partial: bool = False  # another fact says all that it says, and more
    includes_dismissed: bool = False  # it says all that a dismissed fact says, and more
    last_cited_ts: str = ""

    @property
    def text(self) -> str:
        return self.overrides.text or self.model_text

    @property
    def topic(self) -> str | None:
        return self.overrides.topic or self.model_topic

    @property
    def category(self) -> str:
        topic = self.topic
        return self.overrides.category or (TOPICS[topic].category if topic else self.model_category)

    @property
    def origin(self) -> str:
        return "user" if self.overrides.own else "model"

    @property
    def edited(self) -> bool:
        return self.overrides.text is not None

    @property
    def is_retired(self) -> bool:
        return any(fact.overrides.retired for fact in (self, *self.rewordings))

    @property
    def is_user_verified(self) -> bool:
        return self.overrides.effect.is_verified

    @property
    def supported(self) -> bool:
        """Whether an override keeps it out of the doubtful facts, or nothing rejects it."""
        return self.overrides.effect.is_trusted or not (
            self.citations[0].rejection_reason or self.includes_dismissed
        )

    @property
    def confidence(self) -> float:
        """The highest confidence among its citations; 0 if none was scored."""
        return max((citation.confidence or 0 for citation in self.citations), default=0)

    @property
    def is_model_checked(self) -> bool:
        return any(citation.checked_by for citation in self.citations)

    @property
    def checked(self) -> bool:
        """Whether a model or the user has verified it against its message."""
        return self.is_user_verified or self.is_model_checked

    @property
    def expiring_topic(self) -> Topic | None:
        """The topic whose expiry rules apply, or None for a lasting fact. A plan without a topic is an event."""
        category = self.category
        topic = TOPICS.get(self.topic or ("event" if category == "plans" else ""))
        return topic if topic and topic.expiry_days and topic.category == category else None

    @property
    def end_date(self) -> str | None:
        """The last day of a dated plan as YYYY-MM-DD, according to the displayed text."""
        topic = self.expiring_topic
        if not (topic and topic.has_end_date):
            return None
        citation = self.citations[0] if self.citations else None
        written_on = earliest = extract_date(citation.ts if citation else self.stored_ts)
        if self.edited and find_date_terms(self.text) != find_date_terms(self.model_text):
            if self.overrides.edited_at:
                written_on = extract_date(self.overrides.edited_at)
                earliest = max(earliest, written_on - _RECENT_PAST)
        elif citation and citation.until:
            return citation.until
        elif not (self.is_user_verified or self.overrides.topic):
            return None  # verification has already looked for a date, or will
        end = parse_end_date(self.text, earliest) or parse_relative_day(self.text, written_on)
        return end.isoformat() if end else None


class ContactFacts(list[FactView]):
    """A contact's facts of every status, in display order. Cached across requests, so it must not be mutated."""

    def __init__(self, facts: Iterable[FactView]) -> None:
        super().__init__(facts)
        self._results: dict[Hashable, Any] = {}

    @cached_property
    def by_id(self) -> dict[int, FactView]:
        return {fact.id: fact for fact in self}

    def memoize[T](self, function: Callable[..., T], *arguments: Hashable) -> T:
        """Return `function(self, *arguments)`, cached, so that a page does not rescan thousands of facts."""
        if (function, arguments) not in self._results:
            self._results[function, arguments] = function(self, *arguments)
        result: T = self._results[function, arguments]
        return result
