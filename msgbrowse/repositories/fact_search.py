"""Queries for facts across contacts. Results may have any status, and exclusions are not applied."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache

from sqlalchemy import (
    Boolean,
    ColumnElement,
    CompoundSelect,
    Executable,
    Select,
    bindparam,
    case,
    column,
    desc,
    exists,
    func,
    select,
    table,
    true,
    union_all,
)
from sqlalchemy.orm import InstrumentedAttribute, aliased

from msgbrowse.database.snapshot_cache import cache_until_write
from msgbrowse.domain.topics import TOPICS
from msgbrowse.models import Citation, Contact, Fact, FactLink, FactOverrideRow
from msgbrowse.repositories.base import Repository, select_bound_values, select_values
from msgbrowse.repositories.listings import ORDER_BY_NAME

_SEARCH_INDEX = table("fact_search", column("rowid"), column("fact_search"))
# A page seldom needs more than the first batch, and each batch repeats the whole search.
_FIRST_BATCH_SIZE, _BATCH_GROWTH_FACTOR = 300, 10

type _IdSelect = Select[int] | CompoundSelect[int]


@dataclass(frozen=True, slots=True, kw_only=True)
class TermFilter:
    """The conditions under which a fact matches one query term. Any one of them is sufficient."""

    match: str  # an FTS5 MATCH expression
    topics: Collection[str] = ()
    contact_ids: Collection[int] = ()


class FactSearchRepository(Repository):
    def iter_matches(
        self,
        required: Sequence[TermFilter],
        excluded: Sequence[TermFilter],
        conversation_ids: Collection[int] | None,
        days: tuple[date, date],
    ) -> Iterator[list[tuple[int, int]]]:
        """Yield batches of (fact ID, contact ID), one pair per citation, newest first.

        A fact must match every filter in `required` and none in `excluded`. Citations are limited to
        `conversation_ids` (None for all) and the inclusive range `days`. A user-written fact also gets a pair
        for the time when it was added.
        """
        parameters: dict[str, object] = {}
        for index, term_filter in enumerate([*required, *excluded]):
            parameters |= _bind_filter(term_filter, index)
        query = _build_match_query(len(required), len(excluded))
        return self._iter_batches(query, conversation_ids, days, parameters)

    def find_matching_ids(self, term_filter: TermFilter) -> set[int]:
        """Return the IDs of all facts that match `term_filter`, without reading their citations."""
        [ids] = self.fetch_rows(json.loads, _build_id_array_query(), **_bind_filter(term_filter, 0))
        return set(ids)

    def iter_unexpired(
        self, fact_ids: Collection[int], conversation_ids: Collection[int] | None, days: tuple[date, date]
    ) -> Iterator[list[tuple[int, int]]]:
        """Like `iter_matches` for `fact_ids`, without the facts that their stored rows show to have expired."""
        query = _build_unexpired_query(date.today())
        return self._iter_batches(query, conversation_ids, days, {"fact_ids": list(fact_ids)})

    def _iter_batches(
        self,
        query: Executable,
        conversation_ids: Collection[int] | None,
        days: tuple[date, date],
        fact_parameters: dict[str, object],
    ) -> Iterator[list[tuple[int, int]]]:
        """Run a `query` of `_build_citation_query` for successively larger batches."""
        parameters = fact_parameters | {
            "any_day": days == (date.min, date.max),
            "first_day": days[0].isoformat(),
            "last_day": days[1].isoformat(),
            "any_conversation": conversation_ids is None,
            "conversation_ids": list(conversation_ids or ()),
        }
        offset, batch_size = 0, _FIRST_BATCH_SIZE
        while True:
            batch = self.fetch_rows(lambda *row: row, query, offset=offset, limit=batch_size, **parameters)
            yield [(fact_id, contact_id) for fact_id, contact_id, is_included in batch if is_included]
            if len(batch) < batch_size:
                return
            offset, batch_size = offset + batch_size, batch_size * _BATCH_GROWTH_FACTOR

    def serialize_topic_texts(self, topic: str) -> str:
        """Return a JSON array of [contact ID, displayed text] for each fact of `topic`. It is a cheap cache key."""
        [serialized] = self.fetch_rows(str, _build_topic_texts_query(), topics=[topic])
        return serialized

    @cache_until_write
    def list_contact_ids_with_topic(self, topic: str, cited_since: date | None) -> list[int]:
        """Return the IDs of the contacts that have a fact of `topic`, in name order.

        A fact last cited before `cited_since` counts only if an end date, override or link may keep it current.
        """
        contact_ids = select(Fact.contact_id).where(_has_topic([topic]))
        if cited_since:
            contact_ids = contact_ids.where(_may_be_current(cited_since.isoformat(), date.today()))
        return self.fetch_rows(
            int, select(Contact.id).where(Contact.id.in_(contact_ids)).order_by(*ORDER_BY_NAME, Contact.id)
        )

    def has_facts_without_topic(self, excluded_contact_ids: Collection[int]) -> bool:
        """Return whether an unverified, unrejected fact lacks a topic, ignoring `excluded_contact_ids`."""
        unchecked = Fact.citations.any(Citation.checked_by.is_(None) & Citation.rejection_reason.is_(None))
        is_allowed = Fact.contact_id.not_in(select_values(excluded_contact_ids))
        query = exists().where(Fact.topic.is_(None), is_allowed, unchecked, ~Fact.override_rows.any())
        return bool(self.session.scalar(select(query)))


# The queries have bound parameters and are cached, because building and compiling one costs more than running it.
@lru_cache(maxsize=32)
def _build_match_query(required_count: int, excluded_count: int) -> Executable:
    selects = [_select_matching_ids(index) for index in range(required_count + excluded_count)]
    return _build_citation_query(selects[:required_count], selects[required_count:], true())


@lru_cache(maxsize=1)
def _build_unexpired_query(today: date) -> Executable:
    return _build_citation_query([select_bound_values("fact_ids")], [], _is_unexpired(today))


@lru_cache(maxsize=1)
def _build_id_array_query() -> Executable:
    return select(func.json_group_array(_select_matching_ids(0).subquery().c.rowid))


@lru_cache(maxsize=1)
def _build_topic_texts_query() -> Executable:
    pair = func.json_array(Fact.contact_id, func.coalesce(FactOverrideRow.text, Fact.fact))
    query = select(func.json_group_array(pair)).select_from(Fact).outerjoin(Fact.override_rows)
    return query.where(_has_topic(select_bound_values("topics")))


def _build_citation_query(
    required: Sequence[_IdSelect], excluded: Sequence[_IdSelect], is_included: ColumnElement[bool]
) -> Executable:
    """Return the query for one batch of (fact ID, contact ID, `is_included`), the latest citation first."""

    def build_conditions(
        fact_id: ColumnElement[int] | InstrumentedAttribute[int],
    ) -> list[ColumnElement[bool]]:
        """Return the conditions that `fact_id` is in all of `required` and none of `excluded`."""
        # Only the first filter may use the index on `fact_id`. For the others, `fact_id + 0` prevents the query
        # planner from choosing it.
        conditions: list[ColumnElement[bool]] = [
            (fact_id + 0 if index else fact_id).in_(ids) for index, ids in enumerate(required)
        ]
        return conditions + [fact_id.not_in(ids) for ids in excluded]

    in_days = func.date(Citation.ts).between(bindparam("first_day"), bindparam("last_day"))
    in_conversations = (Citation.conversation_id + 0).in_(select_bound_values("conversation_ids"))
    cited = select(Citation.fact_id, Citation.ts).where(
        *build_conditions(Citation.fact_id),
        bindparam("any_day", type_=Boolean) | in_days,
        bindparam("any_conversation", type_=Boolean) | in_conversations,
    )
    is_user_written = Fact.id.in_(select(FactOverrideRow.fact_id).where(FactOverrideRow.own))
    added = select(Fact.id, Fact.source_ts).where(is_user_written, *build_conditions(Fact.id + 0))
    latest_first = cited.union_all(added).order_by(desc("ts"), desc("fact_id"))
    batch = latest_first.offset(bindparam("offset")).limit(bindparam("limit")).subquery()
    # `is_included` is a column of the outer query, so that it is computed for one batch and not for every match.
    query = select(Fact.id, Fact.contact_id, is_included).join(batch, batch.c.fact_id == Fact.id)
    return query.order_by(batch.c.ts.desc(), Fact.id.desc())


def _may_be_current(cited_since: str | ColumnElement[str], today: date) -> ColumnElement[bool]:
    """Return the condition that a fact was cited since `cited_since`, or has a pending end date, override or link."""
    citation = aliased(Citation)
    is_recent = (citation.ts >= cited_since) | (citation.until >= today.isoformat())
    is_cited = exists().where(citation.fact_id == Fact.id, is_recent)
    is_linked = exists().where((FactLink.fact_id == Fact.id) | (FactLink.other_id == Fact.id))
    return is_cited | Fact.override_rows.any() | is_linked


def _is_unexpired(today: date) -> ColumnElement[bool]:
    """Return the condition that a fact has no expiring topic, or may still be current on `today`."""
    first_days = {key: str(today - timedelta(t.expiry_days)) for key, t in TOPICS.items() if t.expiry_days}
    cited_since = case(first_days, value=Fact.topic)
    return cited_since.is_(None) | _may_be_current(cited_since, today)


def _has_topic(topics: Collection[str] | Select[str]) -> ColumnElement[bool]:
    """Return the condition that a fact has one of `topics`. A topic that the user chose replaces the stored one."""
    overridden = select(FactOverrideRow.fact_id).correlate(None)
    is_stored = Fact.topic.in_(topics) & Fact.id.not_in(overridden.where(FactOverrideRow.topic.is_not(None)))
    return is_stored | Fact.id.in_(overridden.where(FactOverrideRow.topic.in_(topics)))


def _bind_filter(term_filter: TermFilter, index: int) -> dict[str, object]:
    """Return the parameters of `_select_matching_ids(index)`."""
    return {
        f"match_{index}": term_filter.match,
        f"topics_{index}": list(term_filter.topics),
        f"contact_ids_{index}": list(term_filter.contact_ids),
    }


def _select_matching_ids(index: int) -> CompoundSelect[int]:
    """Return a query for the IDs of the facts that match the TermFilter whose parameter names end in `index`."""
    has_topic = _has_topic(select_bound_values(f"topics_{index}"))
    has_contact = Fact.contact_id.in_(select_bound_values(f"contact_ids_{index}"))
    return union_all(
        select(_SEARCH_INDEX.c.rowid).where(_SEARCH_INDEX.c.fact_search.match(bindparam(f"match_{index}"))),
        select(Fact.id).where(has_topic).correlate(None),
        select(Fact.id).where(has_contact).correlate(None),
    )
