"""Candidate queries for the home page. Each reads an index or the stored statistics, never a whole conversation.

Fact statuses are not stored, so the caller must resolve each candidate and discard those that do not qualify.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from sqlalchemy import Select, bindparam, exists, func, literal_column, select

from msgbrowse.models import Citation, Contact, Conversation, Fact, FactOverrideRow, FactState, Message
from msgbrowse.repositories.base import Repository, select_bound_values

# A literal, because SQLite uses a partial index only if it can match the condition before values are bound.
_IS_UNSUPPORTED = Citation.rejection_reason == literal_column("'unsupported'")
_HAS_OVERRIDE = exists().where(
    FactOverrideRow.fact_id == Fact.id,
    FactOverrideRow.dismissed | FactOverrideRow.confirmed | FactOverrideRow.own,
)
_MAX_RANKED_CITATIONS = 1000  # no index sorts by confidence, so only the newest are ranked
_RECENT_MESSAGE_COUNT = 200  # how far back both sides must have written

# The home page repeats these queries after every write, and building one takes longer than running it.
_CANDIDATES = (
    select(Fact.id, Fact.contact_id)
    .where(Fact.contact_id.not_in(select_bound_values("hidden_contact_ids")))
    .limit(bindparam("limit"))
)
_CITED_CANDIDATES = _CANDIDATES.join(Citation, Citation.fact_id == Fact.id)
# A citation is in a direct conversation, or in a group that is read.
_IS_CITED_IN_SCOPE = exists().where(
    Conversation.id == Citation.conversation_id,
    Conversation.contact_id.is_not(None) | Conversation.id.in_(select_bound_values("group_ids")),
)
_IS_ACCEPTED_IN_SCOPE = Citation.rejection_reason.is_(None) & ~Citation.check_due & _IS_CITED_IN_SCOPE
_LAST_VERIFIED_FACT_ID = (
    select(Citation.fact_id).where(~Citation.check_due).order_by(Citation.fact_id.desc()).limit(1)
)
_ACCEPTED = _CANDIDATES.where(
    Fact.id > bindparam("after_id"),
    Fact.id < bindparam("before_id"),
    exists().where(Citation.fact_id == Fact.id, _IS_ACCEPTED_IN_SCOPE),
    ~_HAS_OVERRIDE,
).order_by(Fact.id.desc())
_LATEST_CITATIONS = (
    select(Citation.fact_id, Citation.confidence)
    .where(Citation.fact_id > bindparam("after_id"), _IS_ACCEPTED_IN_SCOPE)
    .order_by(Citation.fact_id.desc())
    .limit(_MAX_RANKED_CITATIONS)
    .subquery()
)
_MOST_CONFIDENT = (
    _CANDIDATES.join(_LATEST_CITATIONS, _LATEST_CITATIONS.c.fact_id == Fact.id)
    .where(~_HAS_OVERRIDE)
    .order_by(_LATEST_CITATIONS.c.confidence.desc(), Fact.id.desc())
)
# Concatenating keeps SQLite from starting at the index on `topic` and sorting the result.
_UNSUPPORTED = _CITED_CANDIDATES.where(
    _IS_UNSUPPORTED, (Fact.topic + "").in_(select_bound_values("topics")), _IS_CITED_IN_SCOPE, ~_HAS_OVERRIDE
).order_by(Citation.confidence.desc(), Citation.ts.desc())
_SCORED_UNSUPPORTED = _UNSUPPORTED.where(Citation.confidence >= bindparam("min_confidence"))
_UNSCORED_UNSUPPORTED = _UNSUPPORTED.where(Citation.confidence.is_(None))
_BY_END_DATE = _CITED_CANDIDATES.where(
    Citation.until.between(bindparam("first_day"), bindparam("last_day")),
    Citation.rejection_reason.is_(None),
    _IS_CITED_IN_SCOPE,
).order_by(Citation.until)
_OVERRIDDEN = (
    _CANDIDATES.join(FactOverrideRow, FactOverrideRow.fact_id == Fact.id)
    .where(
        func.coalesce(FactOverrideRow.topic, Fact.topic).in_(select_bound_values("topics"))
        | (func.coalesce(FactOverrideRow.category, Fact.category) == bindparam("category")),
        ~FactOverrideRow.dismissed,
        ~FactOverrideRow.retired,
    )
    .order_by(FactOverrideRow.fact_id.desc())
)
_LAST_TS = func.max(Conversation.last_ts)
_QUIET_CONTACT_IDS = (
    select(Conversation.contact_id)
    .join(Conversation.contact)
    .group_by(Conversation.contact_id)
    .having(
        bindparam("since") <= _LAST_TS,
        bindparam("until") > _LAST_TS,
        func.coalesce(Contact.silence_hidden_through, "") < _LAST_TS,
        func.sum(Conversation.message_count) >= bindparam("min_count"),
    )
    .correlate(None)
)
_ACTIVITY = (
    select(
        Conversation.contact_id,
        Conversation.id,
        Conversation.source,
        Conversation.last_ts,
        Conversation.day_mask,
        Conversation.exported_on,
    )
    .where(Conversation.contact_id.in_(_QUIET_CONTACT_IDS), Conversation.message_count > 0)
    .order_by(Conversation.contact_id, Conversation.id)
)
_TWO_SIDED_IDS = select(Conversation.id).where(
    Conversation.id.in_(select_bound_values("ids")),
    *(
        exists().where(
            Message.conversation_id == Conversation.id,
            Message.position >= Conversation.message_count - _RECENT_MESSAGE_COUNT,
            Message.is_owner == is_owner,
            ~Message.is_system,
        )
        for is_owner in (True, False)
    ),
)
_HAS_CURSOR = select(exists(FactState))
_HAS_UNCHECKED_MESSAGE = select(
    exists().where(
        Message.id > select(func.coalesce(func.max(FactState.checked_through), 0)).scalar_subquery()
    )
)


@dataclass(frozen=True, slots=True, kw_only=True)
class FactScope:
    """The facts that the exclusions may allow. It only saves work: loading a fact applies them exactly."""

    hidden_contact_ids: Collection[int]
    group_ids: Collection[int]  # the groups that are read


@dataclass(frozen=True, slots=True, kw_only=True)
class FactCandidate:
    fact_id: int
    contact_id: int


class ActivityRow(NamedTuple):
    """A direct conversation's statistics. A tuple, because the home page loads one for most contacts."""

    contact_id: int
    conversation_id: int
    source: str
    last_ts: str
    day_mask: bytes
    exported_on: date | None


class DigestRepository(Repository):
    def get_last_verified_fact_id(self) -> int:
        """Return the highest ID of a fact with a citation that does not wait for verification, or 0."""
        return max(self.fetch_rows(int, _LAST_VERIFIED_FACT_ID), default=0)

    def list_accepted(
        self, scope: FactScope, after_id: int, before_id: int, limit: int
    ) -> list[FactCandidate]:
        """Return the facts strictly between `after_id` and `before_id` that have an accepted citation, newest first.

        Facts that the user added, confirmed or dismissed are omitted.
        """
        return self._fetch_candidates(_ACCEPTED, scope, limit, after_id=after_id, before_id=before_id)

    def list_most_confident(self, scope: FactScope, after_id: int, limit: int) -> list[FactCandidate]:
        """Return the accepted facts above `after_id`, the most confident first, and the newest among equals."""
        return self._fetch_candidates(_MOST_CONFIDENT, scope, limit, after_id=after_id)

    def list_unsupported(
        self, scope: FactScope, topics: Collection[str], min_confidence: float, limit: int
    ) -> list[FactCandidate]:
        """Return the facts of `topics` that verification rejected, the most confident first, then the unscored."""
        candidates = self._fetch_candidates(
            _SCORED_UNSUPPORTED, scope, limit, topics=[*topics], min_confidence=min_confidence
        )
        if remaining_count := limit - len(candidates):
            candidates += self._fetch_candidates(
                _UNSCORED_UNSUPPORTED, scope, remaining_count, topics=[*topics]
            )
        return candidates

    def list_by_end_date(
        self, scope: FactScope, first_day: date, last_day: date, limit: int
    ) -> list[FactCandidate]:
        """Return the accepted facts whose extracted end date is in the inclusive range, the earliest first."""
        return self._fetch_candidates(
            _BY_END_DATE, scope, limit, first_day=first_day.isoformat(), last_day=last_day.isoformat()
        )

    def list_overridden(
        self, scope: FactScope, topics: Collection[str], category: str, limit: int
    ) -> list[FactCandidate]:
        """Return the facts of `topics` or `category` that the user wrote or corrected, newest first."""
        return self._fetch_candidates(_OVERRIDDEN, scope, limit, topics=[*topics], category=category)

    def list_activity(self, since: date, until: date, min_message_count: int) -> list[ActivityRow]:
        """Return, in order of contact, the conversations of the contacts whose last message is in a date range.

        The range includes `since` and excludes `until`. A contact who was hidden after that message is omitted.
        """
        return self.fetch_rows(
            ActivityRow,
            _ACTIVITY,
            since=since.isoformat(),
            until=until.isoformat(),
            min_count=min_message_count,
        )

    def filter_two_sided(self, conversation_ids: Iterable[int]) -> set[int]:
        """Return the conversations in which both the owner and the peer wrote one of the latest messages."""
        return set(self.fetch_rows(int, _TWO_SIDED_IDS, ids=[*conversation_ids]))

    def has_extraction_started(self) -> bool:
        return any(self.fetch_rows(bool, _HAS_CURSOR))

    def has_messages_after_last_run(self) -> bool:
        """Return whether a message was imported after the latest extraction run made its plan."""
        return any(self.fetch_rows(bool, _HAS_UNCHECKED_MESSAGE))

    def _fetch_candidates(
        self, query: Select[int, int], scope: FactScope, limit: int, **parameters: object
    ) -> list[FactCandidate]:
        """Run `query`, which extends `_CANDIDATES`, with `parameters` and the values that all such queries bind."""
        return self.fetch_dataclasses(
            FactCandidate,
            query,
            hidden_contact_ids=[*scope.hidden_contact_ids],
            group_ids=[*scope.group_ids],
            limit=limit,
            **parameters,
        )
