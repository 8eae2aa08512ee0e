"""Run a search request: choose between exact and ranked search, and add the context of ranked results."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Literal

from msgbrowse.domain.questions import is_question
from msgbrowse.services.browsing.conversations import Page
from msgbrowse.services.browsing.question_analysis import AnalyzedQuestion, analyze_question
from msgbrowse.services.browsing.ranked_facts import rank_facts
from msgbrowse.services.browsing.ranked_messages import rank_messages
from msgbrowse.services.browsing.search import (
    MessageHit,
    MessageResults,
    SearchQuery,
    build_hits,
    build_query,
    find_messages,
)
from msgbrowse.services.browsing.search_terms import NO_TERMS, ParsedTerms
from msgbrowse.services.facts.search import FactHit, search_facts
from msgbrowse.services.unit_of_work import UnitOfWork

CONTEXT_DISTANCE = 2  # messages on each side of a ranked result

# "auto" ranks a query that reads as a question, or that has no exact match.
type SearchMode = Literal["auto", "exact", "ranked"]


@dataclass(frozen=True, slots=True, kw_only=True)
class SearchRequest:
    """A query with its filters; see `build_query`. An explicit person or date disables the inferred one."""

    text: str
    person: str = ""
    source: str = ""
    since: date | None = None
    until: date | None = None
    conversation_ids: frozenset[int] = frozenset()
    mode: SearchMode = "auto"
    infer_person: bool = True
    infer_dates: bool = True


@dataclass(frozen=True, slots=True, kw_only=True)
class SearchResults:
    facts: Page[FactHit] | None = None
    messages: MessageResults | None = None
    question: AnalyzedQuestion | None = None  # set if the results are ranked; has the inferred filters
    is_fallback: bool = False  # ranked only because nothing matched exactly
    # By the ID of a ranked or cited message: that message and the ones around it, in order.
    passages: dict[int, list[MessageHit]] = field(default_factory=dict)

    @property
    def distinct_hits(self) -> list[MessageHit]:
        """The message hits, without those that are in the passage of a better one."""
        hits, shown_ids = [], set[int]()
        for hit in self.messages.hits if self.messages else ():
            if hit.message.id not in shown_ids:
                hits.append(hit)
                shown_ids.update(line.message.id for line in self.passages.get(hit.message.id, ()))
        return hits

    @property
    def is_empty(self) -> bool:
        return not (self.facts and self.facts.rows) and not (self.messages and self.messages.hits)


def run_search(uow: UnitOfWork, request: SearchRequest, fact_limit: int, message_limit: int) -> SearchResults:
    """Return the first page of results for `request`, exact or ranked according to its mode."""
    query = build_request_query(uow, request)
    if query is None:
        return SearchResults()
    may_rank = request.mode != "exact" and query.terms is not NO_TERMS
    ranks_first = may_rank and (request.mode == "ranked" or is_question(request.text))
    if ranks_first and (ranked := _search_ranked(uow, request, query, fact_limit, message_limit)):
        return ranked
    exact = SearchResults(
        facts=search_facts(uow, query, fact_limit), messages=find_messages(uow, query, message_limit)
    )
    if exact.is_empty and may_rank and not ranks_first:
        ranked = _search_ranked(uow, request, query, fact_limit, message_limit)
        if ranked and not ranked.is_empty:
            return replace(ranked, is_fallback=True)
    return exact


def build_request_query(uow: UnitOfWork, request: SearchRequest) -> SearchQuery | None:
    """Return `build_query` for the text and the explicit filters of `request`."""
    return build_query(
        uow,
        request.text,
        request.person,
        request.source,
        request.since,
        request.until,
        request.conversation_ids,
    )


def _search_ranked(
    uow: UnitOfWork, request: SearchRequest, query: SearchQuery, fact_limit: int, message_limit: int
) -> SearchResults | None:
    """Return the ranked results, or None if the request has only stop words."""
    question = analyze_question(
        uow,
        request.text,
        query,
        infer_person=request.infer_person and not request.person,
        infer_dates=request.infer_dates and not (request.since or request.until),
    )
    if not (question.terms or question.period):
        return None
    facts = rank_facts(uow, question, fact_limit)
    messages = rank_messages(uow, question, message_limit, facts.postings)
    cited_ids = [hit.fact.source.message_id for hit in facts.hits if hit.fact.source and hit.fact.link]
    passages = _load_passages(
        uow, [*cited_ids, *(message.id for message in messages)], question.highlight_terms
    )
    hits = [next(hit for hit in passages[message.id] if hit.message.id == message.id) for message in messages]
    return SearchResults(
        facts=Page(rows=facts.hits, number=1, has_more=False),
        messages=MessageResults(hits=hits, total=len(hits), total_is_capped=False, before=None),
        question=question,
        passages=passages,
    )


def _load_passages(
    uow: UnitOfWork, message_ids: Iterable[int], terms: ParsedTerms
) -> dict[int, list[MessageHit]]:
    """Return, for each of `message_ids`, that message and `CONTEXT_DISTANCE` others on each side, as hits."""
    windows = uow.messages.search.list_windows(message_ids, CONTEXT_DISTANCE)
    messages = {message.id: message for window in windows.values() for message in window}
    hits = {hit.message.id: hit for hit in build_hits(uow, list(messages.values()), terms)}
    return {message_id: [hits[message.id] for message in window] for message_id, window in windows.items()}
