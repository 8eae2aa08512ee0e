"""Tool results about contacts and their facts, as JSON-serializable values.

Every query passes `for_assistant=True`: what the user typed is never sent to a model.
"""

from collections.abc import Callable, Sequence
from typing import Any

from msgbrowse.domain.facts import FactStatus
from msgbrowse.domain.timestamps import truncate_to_day
from msgbrowse.errors import NotFoundError
from msgbrowse.services.assistant import questions
from msgbrowse.services.assistant.scope import AssistantScope, truncate_text
from msgbrowse.services.browsing.ranked_facts import rank_facts
from msgbrowse.services.browsing.search import build_query
from msgbrowse.services.facts import birthdays as birthday_service
from msgbrowse.services.facts.brief import build_brief
from msgbrowse.services.facts.citations import CitedFact, attach_citations
from msgbrowse.services.facts.contact_facts import get_contact_facts
from msgbrowse.services.facts.labels import format_validity, is_lasting
from msgbrowse.services.facts.panel import get_fact_history
from msgbrowse.services.facts.search import search_facts

PAGE_SIZE = 20
CAUTION = "A model wrote this from the quoted message. It may be wrong or out of date."
_MAX_FACT_LENGTH = 500  # characters

ToolResult = dict[str, Any]


def paginate_items[T](
    key: str, items: Sequence[T], page: int, serialize: Callable[[Sequence[T]], list[ToolResult]]
) -> ToolResult:
    """Return one page of `items` (`page` counts from 1), serialized under `key`, with the next page's number."""
    end = page * PAGE_SIZE
    return {key: serialize(items[end - PAGE_SIZE : end]), "next_page": page + 1 if len(items) > end else None}


def find_people(scope: AssistantScope, name: str, page: int) -> ToolResult:
    return paginate_items(
        "people",
        scope.find_people(name),
        page,
        lambda rows: [_serialize_contact(scope, r.id, r.name) for r in rows],
    )


def get_brief(scope: AssistantScope, person: str | int) -> ToolResult:
    """Return the brief of `person`, an ID or a name. `last_spoke` counts only the allowed conversations."""
    [contact] = scope.uow.contacts.list_contacts([scope.resolve_contact_id(person)])
    contact_brief = build_brief(scope.uow, contact, for_assistant=True)
    chats = scope.get_conversation_ids(contact.id)
    timestamps = (
        chat.ts for chat in scope.uow.listings.list_last_activity(contact.id) if chat.conversation_id in chats
    )
    return _serialize_contact(scope, contact.id, contact.display_name) | {
        "last_spoke": next(timestamps, None),
        "birthday": contact_brief.birthday and _serialize_birthday(scope, contact_brief.birthday),
        "sections": [
            {
                "title": s.title,
                "facts": [_serialize_fact(scope, fact) for fact in s.facts],
                "more": s.omitted_count,
            }
            for s in contact_brief.sections
        ],
    }


def list_facts(scope: AssistantScope, person: str | int, page: int) -> ToolResult:
    """Return one page of the lasting, current facts about `person`, an ID or a name."""
    [contact] = scope.uow.contacts.list_contacts([scope.resolve_contact_id(person)])
    current = [*filter(is_lasting, get_contact_facts(scope.uow, contact, for_assistant=True))]
    return _serialize_contact(scope, contact.id, contact.display_name) | paginate_items(
        "facts",
        current,
        page,
        lambda facts: [_serialize_fact(scope, fact) for fact in attach_citations(scope.uow, facts)],
    )


def search_visible_facts(
    scope: AssistantScope, query_text: str, page: int, ranked: bool | None, infer_filters: bool
) -> ToolResult:
    """Return the facts that match `query_text`. See `questions.choose_results` for `ranked`."""
    return questions.choose_results(
        "facts",
        query_text,
        page,
        ranked,
        lambda: _search_exact(scope, query_text, page),
        lambda: _search_ranked(scope, query_text, infer_filters),
    )


def _search_ranked(scope: AssistantScope, query_text: str, infer_filters: bool) -> ToolResult | None:
    """Return the facts that are most relevant to `query_text`, or None if there are none."""
    question = questions.analyze_visible_question(scope, query_text, None, infer_filters)
    if question is None:
        return None
    hits = rank_facts(scope.uow, question, PAGE_SIZE, for_assistant=True).hits
    facts = [{"person": truncate_text(hit.person)} | _serialize_fact(scope, hit.fact) for hit in hits]
    return {"facts": facts} | questions.describe_ranking(question) if facts else None


def _search_exact(scope: AssistantScope, query_text: str, page: int) -> ToolResult:
    """Return one page of the facts that match every term of `query_text`, the most recently cited first."""
    query = build_query(scope.uow, query_text)
    if query is None:
        return {"facts": [], "next_page": None}
    hits = search_facts(scope.uow, query, PAGE_SIZE, page, for_assistant=True)
    return {
        "facts": [
            {"person": truncate_text(hit.person)} | _serialize_fact(scope, hit.fact) for hit in hits.rows
        ],
        "next_page": page + 1 if hits.has_more else None,
    }


def list_birthdays(scope: AssistantScope, page: int) -> ToolResult:
    """Return one page of the allowed contacts' birthdays, the next one first."""
    birthdays = birthday_service.list_birthdays(scope.uow, for_assistant=True)
    items = [day for day in birthdays if day.contact_id in scope.contact_ids]
    return paginate_items(
        "birthdays",
        items,
        page,
        lambda days: [
            _serialize_birthday(scope, day) for day in birthday_service.attach_quotes(scope.uow, days)
        ],
    )


def list_citations(scope: AssistantScope, fact_id: int, page: int) -> ToolResult:
    """Return the fact `fact_id` with a page of its citations.

    Raises NotFoundError unless it is current or outdated, and neither excluded nor written by the user.
    """
    not_found_error = NotFoundError("No fact has that id.")
    try:
        fact_history = get_fact_history(scope.uow, fact_id, page, for_assistant=True)
    except NotFoundError:
        raise not_found_error from None
    if fact_history.entry.status not in (FactStatus.CURRENT, FactStatus.OUTDATED):
        raise not_found_error
    return _serialize_fact(scope, attach_citations(scope.uow, [fact_history.entry])[0]) | {
        "sources": [_serialize_citation(scope, cited) for cited in fact_history.sources.rows],
        "next_page": page + 1 if fact_history.sources.has_more else None,
    }


def _serialize_contact(scope: AssistantScope, contact_id: int, name: str) -> ToolResult:
    return {"person_id": contact_id, "name": truncate_text(name), "link": f"{scope.url}/contact/{contact_id}"}


def _serialize_birthday(scope: AssistantScope, day: birthday_service.Birthday) -> ToolResult:
    return _serialize_contact(scope, day.contact_id, day.name) | {
        "next": day.next_date.isoformat(),
        "turns": day.next_age,
        "origin": day.origin,
        "fact": day.fact and _serialize_fact(scope, day.fact),
    }


def _serialize_fact(scope: AssistantScope, cited: CitedFact) -> ToolResult:
    """Return the fact with the quote and link of its citation, and a caution that a model wrote it."""
    fact = cited.entry
    return {
        "fact_id": fact.id,
        "person_id": fact.contact_id,
        "fact": truncate_text(fact.text, _MAX_FACT_LENGTH),
        "category": fact.category,
        "status": fact.status.value,
        "holds": format_validity(fact) or None,
        **_serialize_citation(scope, cited),
        "checked": fact.checked,
        "caution": CAUTION,
    }


def _serialize_citation(scope: AssistantScope, cited: CitedFact) -> ToolResult:
    return {
        "date": cited.source and truncate_to_day(cited.source.ts),
        "message_id": cited.source and cited.source.message_id,
        "quote": cited.quote,
        "link": cited.link and scope.url + cited.link,
    }
