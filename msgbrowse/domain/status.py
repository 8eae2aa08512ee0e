"""Derive each fact's status from its citations, the model's links and the user's overrides.

No status is stored. So a fact that is stated again becomes current again, and an exclusion or a split takes
effect at once. `overrides.OVERRIDE_EFFECTS` says what each override means. In order:

1. Duplicates are grouped, and a dismissal extends to the wordings that say the same (`duplicates`).
2. A fact without an accepted citation is doubtful.
3. Of two groups that conflict, the one that was last cited earlier is outdated. So is an expired fact.
4. A forced status replaces the result of step 3.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from typing import NamedTuple

from msgbrowse.domain.birthdays import is_about_another_person
from msgbrowse.domain.duplicates import FactPair, build_adjacency, group_duplicates, sort_citations
from msgbrowse.domain.facts import FactStatus, FactView
from msgbrowse.domain.records import FactRelation
from msgbrowse.domain.timestamps import extract_date
from msgbrowse.domain.topics import TOPICS

_DAYS_PER_DOUBLING = 365  # twice as many citations rank like a citation one year later
_DAYS_PER_WEIGHT = 3650  # a topic with a higher weight ranks first unless it was last cited ten years earlier
_DEFAULT_WEIGHT = 2  # of a fact without a topic

type RecencyKey = tuple[str, float]


class FactLinkView(NamedTuple):
    """The model's verdict on two facts. A tuple, because merges store it as a JSON array."""

    fact_id: int
    other_id: int
    relation: str  # a records.FactRelation


@dataclass(slots=True, eq=False, kw_only=True)
class _Statement:
    """A group of duplicates, or one dismissed fact, as a node of the conflict graph."""

    members: list[FactView]  # the canonical fact first
    is_accepted: bool  # neither doubtful nor dismissed
    first_cited: RecencyKey
    last_cited: RecencyKey
    rivals: set[_Statement] = field(default_factory=set)  # the accepted statements that conflict with it

    @property
    def canonical(self) -> FactView:
        return self.members[0]


def resolve_statuses(facts: list[FactView], links: Iterable[FactLinkView], today: date) -> list[FactView]:
    """Set the derived fields of one contact's `facts`, and return them in display order.

    Pinned facts come first, then the others by topic weight, citation count and recency.
    """
    for fact in facts:
        fact.citations = sort_citations(fact.citations)
        fact.last_cited_ts = fact.citations[0].ts if fact.citations else fact.stored_ts
    pairs = resolve_links(facts, links)
    changes = pairs[FactRelation.CHANGED]
    groups = group_duplicates(facts, pairs[FactRelation.SAME], pairs[FactRelation.COVERS], changes)
    statements = _build_conflict_graph(groups, changes)
    for group in groups:
        statement = statements.get(group[0])
        if any(fact.overrides.retired for fact in group):
            _end_lapsed_retirements(statement or _build_statement(group))
        for fact in group:
            if fact.status is not FactStatus.REPEATED:
                _resolve_status(fact, statement, today)
    return sorted(facts, key=_get_display_rank, reverse=True)


def resolve_links(facts: Sequence[FactView], links: Iterable[FactLinkView]) -> dict[str, list[FactPair]]:
    """Return the linked pairs among `facts` by relation, without the links that do not apply."""
    fact_by_id = {fact.id: fact for fact in facts}
    pairs: dict[str, list[FactPair]] = {relation: [] for relation in FactRelation}
    for link in links:
        a, b = fact_by_id.get(link.fact_id), fact_by_id.get(link.other_id)
        if a and b and not (link.relation == FactRelation.CHANGED and _can_both_hold(a, b)):
            pairs[link.relation].append((a, b))
    return pairs


def get_recency_key(fact: FactView) -> RecencyKey:
    """Return a sort key for the time of the last citation. Message IDs break ties within one minute."""
    message_ids = (citation.message_id for citation in fact.citations if citation.ts == fact.last_cited_ts)
    return fact.last_cited_ts, max(message_ids, default=0)


def _can_both_hold(a: FactView, b: FactView) -> bool:
    """Return whether the user gave one of two facts another topic, or one is somebody else's birthday."""
    if a.topic != b.topic and any(fact.topic != fact.model_topic for fact in (a, b)):
        return True
    return any(fact.topic == "birthday" and is_about_another_person(fact.text) for fact in (a, b))


def _build_statement(members: list[FactView]) -> _Statement:
    """Return the conflict-graph node, without rivals, for the duplicates `members`. The canonical fact is first."""
    canonical = members[0]
    last_cited = max(get_recency_key(fact) for fact in members if fact is canonical or not fact.successor)
    citation_keys = ((citation.ts, citation.message_id) for fact in members for citation in fact.citations)
    return _Statement(
        members=members,
        is_accepted=canonical.supported and canonical.status is not FactStatus.DISMISSED,
        first_cited=min(citation_keys, default=last_cited),
        last_cited=last_cited,
    )


def _build_conflict_graph(
    groups: list[list[FactView]], changes: list[FactPair]
) -> dict[FactView, _Statement]:
    """Return the statement of each fact that is in a conflict, or whose duplicate is, with `rivals` set."""
    group_by_fact = {fact: group for group in groups for fact in group} if changes else {}
    statements: dict[FactView, _Statement] = {}
    for fact in (fact for pair in changes for fact in pair):
        if fact not in statements:
            dismissed = fact.successor or fact
            members = group_by_fact.get(fact) or [dismissed, *dismissed.rewordings]
            statements.update(dict.fromkeys(members, _build_statement(members)))
    conflicts = build_adjacency((statements[a], statements[b]) for a, b in changes)
    for statement in conflicts:
        if statement.is_accepted:
            statement.rivals = _find_rivals(statement, conflicts)
    _add_returning_rivals(conflicts)
    return statements


def _are_in_sequence(a: _Statement, b: _Statement) -> bool:
    """Return whether both have the same single-valued topic, so that their conflicts are transitive."""
    topic = a.canonical.topic
    return topic is not None and topic == b.canonical.topic and TOPICS[topic].is_single_valued


def _find_rivals(statement: _Statement, conflicts: dict[_Statement, set[_Statement]]) -> set[_Statement]:
    """Return the accepted statements that conflict with `statement`, directly or through unaccepted ones.

    A home may be linked only to the previous one, so dismissing the second of three must not revive the first.
    """
    visited, pending = {statement}, [statement]
    while pending:
        for other in conflicts[pending.pop()] - visited:
            visited.add(other)
            if not other.is_accepted and _are_in_sequence(statement, other):
                pending.append(other)
    return {other for other in visited if other.is_accepted and other is not statement}


def _add_returning_rivals(conflicts: dict[_Statement, set[_Statement]]) -> None:
    """Make each statement a rival of its most recently cited predecessor, however many links lie between them.

    After Leeds, Bristol, York and Leeds again, York is superseded even if it is linked only to Bristol.
    """
    latest_predecessor: dict[_Statement, _Statement] = {}
    for statement in sorted(conflicts, key=lambda statement: statement.first_cited):
        candidates = [
            candidate
            for earlier in conflicts[statement]
            if earlier.first_cited < statement.first_cited and _are_in_sequence(statement, earlier)
            for candidate in (earlier, latest_predecessor.get(earlier))
            if candidate and candidate.is_accepted
        ]
        if candidates:
            latest_predecessor[statement] = max(candidates, key=_get_statement_order)
            statement.rivals.add(latest_predecessor[statement])


def _get_statement_order(statement: _Statement) -> tuple[RecencyKey, int]:
    return statement.last_cited, statement.canonical.id


def _end_lapsed_retirements(statement: _Statement) -> None:
    """Clear `overrides.retired`, in memory only, on each fact of `statement.members` that is true again.

    That requires an accepted citation, and a last citation that follows either the retirement or a conflicting fact
    that was itself cited after `retired_through`.
    """
    if all(citation.rejection_reason for citation in statement.canonical.citations):
        return
    last_cited_ts, _ = statement.last_cited
    interruptions = [
        rival.last_cited for rival in statement.rivals if rival.last_cited < statement.last_cited
    ]
    for fact in statement.members:
        retired_at, retired_through = fact.overrides.retired_at, fact.overrides.retired_through
        if not (fact.overrides.retired and retired_at and retired_through):
            continue
        if last_cited_ts > max(retired_at, retired_through) or any(
            ts > retired_through for ts, _ in interruptions
        ):
            fact.overrides = replace(fact.overrides, retired=False)


def _resolve_status(fact: FactView, statement: _Statement | None, today: date) -> None:
    """Set the status and successor of `fact`, which is displayed. The overrides of its duplicates apply too."""
    if not fact.supported:
        fact.status = FactStatus.DOUBTFUL
        return
    if statement:
        fact.superseded_by = _find_superseding(fact, statement)
        fact.successor = fact.superseded_by[-1] if fact.superseded_by else None
    effects = [member.overrides.effect for member in (fact, *fact.rewordings)]
    if forced_status := next((effect.forced_status for effect in effects if effect.forced_status), None):
        fact.status = forced_status
    elif fact.successor or (_has_expired(fact, today) and not any(e.never_expires for e in effects)):
        fact.status = FactStatus.OUTDATED


def _find_superseding(fact: FactView, statement: _Statement) -> list[FactView]:
    """Return the canonical facts that supersede `fact`, oldest first. An unchecked one never ends a checked one."""
    overrides = [member.overrides for member in (fact, *fact.rewordings)]
    threshold = max(statement.last_cited, *((each.current_through or "", math.inf) for each in overrides))
    ignored_hashes = {fact_hash for each in overrides for fact_hash in each.kept_against or ()}
    is_checked = any(member.is_model_checked for member in statement.members)
    return [
        rival.canonical
        for rival in sorted(statement.rivals, key=_get_statement_order)
        if rival.last_cited > threshold
        and (not is_checked or any(member.checked for member in rival.members))
        and ignored_hashes.isdisjoint(member.hash for member in rival.members)
    ]


def _has_expired(fact: FactView, today: date) -> bool:
    """Return whether the fact's end date has passed or, if it has none, its topic's `expiry_days` have."""
    topic = fact.expiring_topic
    if not (topic and topic.expiry_days):
        return False
    if end_date := fact.end_date:
        return end_date < today.isoformat()
    if fact.overrides.own and not fact.overrides.topic:  # a topic that a run assigned must not hide it
        return False
    return extract_date(fact.last_cited_ts) < today - timedelta(topic.expiry_days)


def _get_display_rank(fact: FactView) -> tuple[bool, float, str, int]:
    """Return a sort key, highest first: pinned, then a score of recency, citation count and topic weight."""
    weight = TOPICS[fact.topic].weight if fact.topic else _DEFAULT_WEIGHT
    doublings = math.log2(len(fact.citations) or 1)
    score = (
        extract_date(fact.last_cited_ts).toordinal()
        + _DAYS_PER_DOUBLING * doublings
        + _DAYS_PER_WEIGHT * weight
    )
    return fact.overrides.pinned, score, fact.last_cited_ts, -fact.id
