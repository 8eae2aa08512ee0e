"""The `msgbrowse search` command."""

from datetime import date, datetime
from typing import Any

import click

from msgbrowse.cli.common import AppContext, format_examples, json_option, print_rows, print_sanitized
from msgbrowse.sources.registry import APP_NAMES
lazy from msgbrowse.services.browsing.answers import SearchMode, SearchRequest, SearchResults, run_search
lazy from msgbrowse.services.browsing.search import MessageHit
lazy from msgbrowse.services.facts.labels import format_note
lazy from msgbrowse.services.facts.search import FactHit

_DATE = click.DateTime(["%Y-%m-%d"])
_COLUMNS = ("type", "ts", "name", "sender", "snippet")


@click.command(
    epilog=format_examples(
        "search vegetarian",
        'search "what was that restaurant Ana recommended?"',
        "search '\"new job\"' --person Ada --since 2024-01-01",
        "search --person Ada --since 2024-03-01 --until 2024-03-01",
        "search --json -- 'dog*' -hot",
    )
)
@click.argument("words", nargs=-1)
@click.option(
    "--person",
    default="",
    metavar="NAME",
    help="Only this group, or this person's chats and lines in groups.",
)
@click.option("--source", default="", metavar="APP", help=f"Only one of: {', '.join(APP_NAMES)}.")
@click.option("--since", type=_DATE, metavar="YYYY-MM-DD", help="From this day on.")
@click.option("--until", type=_DATE, metavar="YYYY-MM-DD", help="Up to and including this day.")
@click.option(
    "--ranked/--exact",
    default=None,
    help="Order by relevance, or require every word. Default: ranked for a question, or if nothing matches exactly.",
)
@click.option(
    "--no-inferred-filters", is_flag=True, help="Do not use a question's names and dates as filters."
)
@click.option(
    "--limit",
    type=click.IntRange(1, 1_000_000),
    default=50,
    show_default=True,
    help="The maximum number of facts, and of messages.",
)
@json_option
@click.pass_obj
def search(
    app: AppContext,
    words: tuple[str, ...],
    person: str,
    source: str,
    since: datetime | None,
    until: datetime | None,
    ranked: bool | None,
    no_inferred_filters: bool,
    limit: int,
    as_json: bool,
) -> None:
    """Search facts and messages by keywords, or with a question.

    Keywords must all occur, and the latest results come first; case and accents do not matter. Write "a phrase", a
    prefix* or an -unwanted word. A question is answered with the most relevant results and the messages around
    them. Filters without words list their messages.
    """
    if not (words or person or source or since or until):
        raise click.UsageError("Give words to look for, or a filter such as --person.")
    modes: dict[bool | None, SearchMode] = {None: "auto", True: "ranked", False: "exact"}
    request = SearchRequest(
        text=" ".join(words),
        person=person,
        source=source.lower(),
        since=since and since.date(),
        until=until and until.date(),
        mode=modes[ranked],
        infer_person=not no_inferred_filters,
        infer_dates=not no_inferred_filters,
    )
    with app.uow_factory.begin_read() as uow:
        results = run_search(uow, request, limit, limit)
    facts, messages = results.facts, results.messages
    rows = [
        *map(_build_fact_row, facts.rows if facts else ()),
        *map(_build_message_row, messages.hits if messages else ()),
    ]
    if results.question:
        print_sanitized(_describe_ranking(results), err=True)
        for row in rows:
            row["context"] = [_build_message_row(hit) for hit in results.passages.get(row["message_id"], ())]
    distinct_ids = {hit.message.id for hit in results.distinct_hits}
    print_rows(
        rows if as_json else _build_table_rows(rows, distinct_ids), _COLUMNS, as_json, "Nothing found."
    )
    if (facts and facts.has_more) or (messages and messages.before is not None):
        print_sanitized("There is more. Raise --limit or narrow the search.", err=True)


def _describe_ranking(results: SearchResults) -> str:
    """Return the notice that `results` are ranked, with the filters that were inferred from the question."""
    notice = (
        "Nothing matches exactly; ranked by relevance." if results.is_fallback else "Ranked by relevance."
    )
    question = results.question
    filters = [f"person {name}" for name in question.people.names] if question else []
    if question and question.period:
        first, last = question.period.search_range
        filters += [f"since {first}"] * (first != date.min) + [f"until {last}"] * (last != date.max)
    return (
        f"{notice} Filters: {', '.join(filters)} (--no-inferred-filters removes them)." if filters else notice
    )


def _build_table_rows(rows: list[dict[str, Any]], distinct_ids: set[int]) -> list[dict[str, Any]]:
    """Return `rows` with facts' notes appended, and each ranked result among the messages around it.

    Messages that are not in `distinct_ids` are omitted, as they appear near a better result.
    """
    table_rows: list[dict[str, Any]] = []
    for row in rows:
        if row["type"] == "fact":
            table_rows.append(
                row | {"snippet": row["snippet"] + (f" ({row['note']})" if row["note"] else "")}
            )
        elif row["id"] not in distinct_ids:
            continue
        for line in row.get("context", [row] if row["type"] == "message" else []):
            is_result = row["type"] == "message" and line["id"] == row["id"]
            table_rows.append(line if is_result else line | {"type": "context"})
    return table_rows


def _build_fact_row(hit: FactHit) -> dict[str, Any]:
    """Return the row of `search --json` for a fact."""
    entry, source, quote = hit.fact.entry, hit.fact.source, hit.fact.quote
    return {
        "type": "fact",
        "id": entry.id,
        "conversation_id": source and source.conversation_id,
        "message_id": source.message_id if source and quote is not None else None,
        "name": hit.person,
        "source": source.app if source else entry.origin,
        "ts": source.ts if source else entry.stored_ts,
        "sender": None,
        "text": entry.text,
        "snippet": "".join(text for text, _ in hit.snippet),
        "origin": entry.origin,
        "checked": entry.checked,
        "note": format_note(entry),
    }


def _build_message_row(hit: MessageHit) -> dict[str, Any]:
    """Return the row of `search --json` for a message."""
    message = hit.message
    return {
        "type": "message",
        "id": message.id,
        "conversation_id": message.conversation_id,
        "message_id": message.id,
        "name": message.title,
        "source": message.source,
        "ts": message.ts,
        "sender": "You" if message.is_owner else hit.sender,
        "text": message.body,
        "snippet": "".join(text for text, _ in hit.snippet),
    }
