"""Find the current facts that best answer a question, by their text, topic and keywords."""

import math
import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from itertools import compress, islice

from msgbrowse.domain.questions import get_stop_words
from msgbrowse.domain.text import fold_text
from msgbrowse.repositories.fact_search import TermFilter
from msgbrowse.repositories.search import build_posting
from msgbrowse.services.browsing.question_analysis import AnalyzedQuestion
from msgbrowse.services.facts.search import (
    FactHit,
    FactMatch,
    build_fact_hits,
    find_matching_ids,
    find_related_ids,
    iter_current_facts,
)
from msgbrowse.services.unit_of_work import UnitOfWork

_MAX_TERMS = 6  # each costs two searches, and can triple the number of groups
_MAX_MATCHES = 40  # further facts of the loaded contacts are cheap, and their messages rank higher
_MAX_COUNTED_MATCHES = 10  # for each term of an assistant's question; each may load a contact
_RELATED_STRENGTH = 0.8
# For each stop word shared with the question. "who has a dog" then prefers "Has a dog" to "Is allergic to dogs".
_SHARED_STOP_WORD_BONUS = 0.15
_MIN_SHARE_OF_BEST = 0.6  # facts are shown above the messages, so weak matches are dropped

# How a fact matches each term: 1, `_RELATED_STRENGTH` or 0.
type _Strengths = tuple[float, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class RankedFacts:
    hits: list[FactHit]  # the most relevant first
    postings: list[set[int]]  # for each term of the question, the messages that its facts cite


def rank_facts(
    uow: UnitOfWork, question: AnalyzedQuestion, limit: int, *, for_assistant: bool = False
) -> RankedFacts:
    """Return up to `limit` facts that match some terms of `question`, preferring more and rarer terms."""
    id_sets = [
        (
            find_matching_ids(uow, term.exact),
            find_related_ids(uow, term.related, term.exact) if term.related else set(),
        )
        for term in question.terms[:_MAX_TERMS]
    ]
    weights = [_compute_rarity(uow, question, exact | related, for_assistant) for exact, related in id_sets]
    groups = _group_matching_ids(uow, question, id_sets)
    group_scores = {strengths: math.sumprod(strengths, weights) for strengths in groups}
    best_first = sorted(groups, key=lambda strengths: (group_scores[strengths], strengths), reverse=True)
    stop_words = get_stop_words(question.text).intersection(_split_words(question.text))
    preferred_ids = _find_preferred_ids(uow, question, stop_words)
    matches: dict[int, FactMatch] = {}
    scores: dict[int, float] = {}
    postings: list[set[int]] = [set() for _ in question.terms]

    def iter_id_groups() -> Iterator[set[int]]:
        """Yield the IDs to resolve, best first, until the rest would score too low beside the matches so far."""
        for strengths in best_first:
            if group_scores[strengths] < _MIN_SHARE_OF_BEST * max(scores.values(), default=0):
                return
            yield from filter(None, (groups[strengths] & preferred_ids, groups[strengths] - preferred_ids))

    # Resolving a match loads other facts of its contact, so only as many contacts are loaded as can be shown.
    for fact_id, match in iter_current_facts(uow, question.query, iter_id_groups(), limit, for_assistant):
        strengths = next(strengths for strengths in best_first if fact_id in groups[strengths])
        _, fact = match
        matches[fact.id], scores[fact.id] = match, group_scores[strengths]
        if source := next(filter(question.query.includes_source, fact.citations), None):
            for term_postings in compress(postings, strengths):
                term_postings.add(build_posting(source.conversation_id, source.message_id))
        contact_count = len({contact.id for contact, _ in matches.values()})
        if contact_count >= limit or len(matches) >= max(limit, _MAX_MATCHES):
            break
    best = _sort_matches(stop_words, matches, scores)[:limit]
    query = replace(question.query, terms=question.highlight_terms)
    return RankedFacts(hits=build_fact_hits(uow, best, query), postings=postings)


def _compute_rarity(
    uow: UnitOfWork, question: AnalyzedQuestion, fact_ids: set[int], for_assistant: bool
) -> float:
    """Return the weight, from 0 to 1, of a term that matches `fact_ids`.

    With `for_assistant`, only visible facts count, so that the order reveals nothing about excluded ones.
    """
    match_count = len(fact_ids)
    if for_assistant:
        visible = iter_current_facts(uow, question.query, [fact_ids], _MAX_COUNTED_MATCHES, for_assistant)
        match_count = len([*islice(visible, _MAX_COUNTED_MATCHES)])
    return 1 / math.log(math.e + match_count)


def _group_matching_ids(
    uow: UnitOfWork, question: AnalyzedQuestion, id_sets: Sequence[tuple[set[int], set[int]]]
) -> dict[_Strengths, set[int]]:
    """Group the (exact, related) `id_sets` of the terms by how each fact matches. Omit matches of negated terms."""
    negated_ids = set[int]().union(*(find_matching_ids(uow, term) for term in question.negated))
    groups: dict[_Strengths, set[int]] = {}
    for index, (exact, related) in enumerate(id_sets):
        # The sets are modified in place, because copying each large remainder is slow.
        unassigned = {1: exact - negated_ids, _RELATED_STRENGTH: related - exact - negated_ids}
        refined = {(*strengths, 0.0): ids for strengths, ids in groups.items()}
        for strength, term_ids in unassigned.items():
            for strengths, ids in groups.items():
                shared = refined[*strengths, strength] = ids & term_ids
                ids -= shared
                term_ids -= shared
            refined[*(0.0,) * index, strength] = term_ids
        groups = {strengths: ids for strengths, ids in refined.items() if ids}
    return groups


def _find_preferred_ids(uow: UnitOfWork, question: AnalyzedQuestion, stop_words: Set[str]) -> set[int]:
    """Return the IDs of the facts that have a term of `question` and one of `stop_words`."""
    if not (stop_words and question.terms):
        return set()
    any_stop_word = " OR ".join(f'"{word}"' for word in stop_words)
    any_term = " OR ".join(term.exact.match_expression for term in question.terms[:_MAX_TERMS])
    term_filter = TermFilter(match=f"({any_term}) AND text : ({any_stop_word})")
    return uow.facts.search.find_matching_ids(term_filter)


def _sort_matches(
    stop_words: Set[str], matches: dict[int, FactMatch], scores: dict[int, float]
) -> list[FactMatch]:
    """Return `matches` in order of score, with a bonus for each of `stop_words`, and then of recency."""

    def get_sort_key(match: FactMatch) -> tuple[float, str]:
        _, fact = match
        bonus = _SHARED_STOP_WORD_BONUS * len(stop_words & set(_split_words(fact.text)))
        return scores[fact.id] * (1 + bonus), fact.last_cited_ts

    return sorted(matches.values(), key=get_sort_key, reverse=True)


def _split_words(text: str) -> Sequence[str]:
    return re.findall(r"\w+", fold_text(text))
