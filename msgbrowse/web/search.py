"""The search page, and highlighting of its terms in the message that a result links to."""

import html
import re
from datetime import date
from urllib.parse import urlencode

from flask import Blueprint, render_template, request
from markupsafe import Markup, escape

from msgbrowse.errors import StorageError, UserError
from msgbrowse.services.browsing import conversations as browsing
from msgbrowse.services.browsing import search, search_terms
from msgbrowse.services.browsing.answers import (
    SearchMode,
    SearchRequest,
    SearchResults,
    build_request_query,
    run_search,
)
from msgbrowse.services.facts.search import search_facts
from msgbrowse.web import context, formatting

blueprint = Blueprint("search", __name__)

_PAGE_SIZE = 40
_FIRST_PAGE_FACT_COUNT = 5  # shown above the messages; further facts are paginated separately
_MODES: dict[str, SearchMode] = {"exact": "exact", "ranked": "ranked"}
_HTML_TAG = re.compile("(<[^>]*>)")
_FIRST_MARK = '<mark tabindex="-1" autofocus>'  # autofocus scrolls to the match without JavaScript


@blueprint.get("/search")
def show_results() -> str:
    """Render the search form with the results of the query arguments, or with the error in them."""
    uow = context.get_read_uow()
    form = {name: context.get_text_argument(name) for name in ("q", "person", "source", "since", "until")}
    conversation_ids = frozenset(map(context.parse_positive_int, request.args.getlist("in")))
    results, problem = SearchResults(), None
    try:
        results = _run_search(form, conversation_ids)
    except StorageError:
        raise
    except UserError as error:  # shown next to the form, so that the user can correct the input
        problem = str(error)
    return render_template(
        "search.html",
        form=form,
        within=sorted(conversation_ids),
        scope=browsing.list_titles(uow, conversation_ids) if conversation_ids else [],
        sources=browsing.list_source_totals(uow),
        results=results,
        problem=problem,
    )


def _run_search(form: dict[str, str], conversation_ids: frozenset[int]) -> SearchResults:
    """Return the requested page of results. Only exact results have further pages."""
    uow = context.get_read_uow()
    search_request = SearchRequest(
        text=form["q"],
        person=form["person"],
        source=form["source"],
        since=context.get_date_argument("since"),
        until=context.get_date_argument("until"),
        conversation_ids=conversation_ids,
        mode=_MODES.get(context.get_text_argument("mode"), "auto"),
        infer_person="anyone" not in request.args,
        infer_dates="anytime" not in request.args,
    )
    before = context.get_int_argument("before")
    if not (before or "facts" in request.args):
        return run_search(uow, search_request, _FIRST_PAGE_FACT_COUNT, _PAGE_SIZE)
    query = build_request_query(uow, search_request)
    if query is None:
        return SearchResults()
    if before:
        return SearchResults(messages=search.find_messages(uow, query, _PAGE_SIZE, before))
    return SearchResults(facts=search_facts(uow, query, _PAGE_SIZE, context.get_page_argument("facts")))


@blueprint.app_template_filter("format_date_range")
def format_date_range(date_range: tuple[date, date]) -> str:
    """Format a range whose open ends are `date.min` and `date.max`."""
    first, last = (formatting.format_day(day.isoformat()) for day in date_range)
    if date_range[0] == date.min:
        return f"Until {last}"
    return f"Since {first}" if date_range[1] == date.max else f"{first} to {last}"


@blueprint.app_template_filter("build_query_string")
def build_query_string(text: str) -> str:
    """Return the suffix of a message's URL with which `highlight_query` marks the terms of `text`."""
    return f"?{urlencode({'q': text})}" if text else ""


@blueprint.app_template_filter("highlight_query")
def highlight_query(rendered: Markup) -> Markup:
    """Return the trusted HTML `rendered` with the terms of the `q` argument highlighted in its text nodes."""
    terms = search_terms.parse_terms(context.get_text_argument("q"))
    if terms is None:
        return rendered
    parts = _HTML_TAG.split(str(rendered))
    parts[::2] = [
        "".join(
            f"<mark>{escape(segment)}</mark>" if is_match else escape(segment)
            for segment, is_match in search_terms.highlight_matches(html.unescape(text), terms)
        )
        for text in parts[::2]
    ]
    return Markup("".join(parts).replace("<mark>", _FIRST_MARK, 1))
