"""Ranked search for an assistant. Only what it may see takes part, so the order reveals nothing excluded."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date
from typing import Any

from msgbrowse.domain.questions import is_question
from msgbrowse.services.assistant.scope import AssistantScope
from msgbrowse.services.browsing.question_analysis import AnalyzedQuestion, analyze_question
from msgbrowse.services.browsing.search import build_contact_scope, build_query

MAX_RANKED_RESULTS = 10


def choose_results(
    key: str,
    query_text: str,
    page: int,
    ranked: bool | None,
    search_exact: Callable[[], dict[str, Any]],
    search_ranked: Callable[[], dict[str, Any] | None],
) -> dict[str, Any]:
    """Return the exact or the ranked tool result, whose list of matches is under `key`.

    If `ranked` is None, a question is ranked, as is a query without exact matches. Ranked results have one page.
    `search_ranked` returns None if it finds nothing.
    """
    if ranked is False or page > 1:
        return search_exact()
    if ranked or is_question(query_text):
        return search_ranked() or search_exact()
    exact = search_exact()
    return exact if exact[key] else search_ranked() or exact


def analyze_visible_question(
    scope: AssistantScope, query_text: str, contact_id: int | None, infer_filters: bool
) -> AnalyzedQuestion | None:
    """Return `query_text` analysed within the allowed conversations, or None if there is nothing to search for.

    A minus sign is ignored, because the hits that a -word removed would reveal the content of a quote.
    """
    conversation_ids = frozenset(scope.direct_conversation_ids | scope.group_conversation_ids)
    text = " ".join(word.lstrip("-") for word in query_text.replace('"', " ").split())
    query = build_query(scope.uow, text, conversation_ids=conversation_ids) if conversation_ids else None
    if query is None:
        return None
    if contact_id:
        query = replace(
            query, scope=build_contact_scope(scope.uow, {contact_id}).restrict_to(conversation_ids)
        )
    question = analyze_question(
        scope.uow,
        text,
        query,
        infer_person=infer_filters and not contact_id,
        infer_dates=infer_filters,
        visible_contact_ids=scope.contact_ids,
    )
    return question if question.terms or question.period else None


def describe_ranking(question: AnalyzedQuestion) -> dict[str, Any]:
    """Return the keys that mark a tool result as ranked, and list the filters inferred from the question."""
    first, last = question.query.date_range
    filters = {
        "people": question.people.names,
        "since": None if first == date.min else first.isoformat(),
        "until": None if last == date.max else last.isoformat(),
    }
    return {"ranked": True, "inferred_filters": filters, "next_page": None}
