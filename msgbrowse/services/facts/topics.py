"""One topic's current facts across all contacts, such as every home or every pet."""

from dataclasses import dataclass
from datetime import date, timedelta
from itertools import islice

from msgbrowse.domain.facts import ContactFacts, FactStatus, FactView
from msgbrowse.domain.topics import TOPICS
from msgbrowse.errors import NotFoundError
from msgbrowse.models import Contact
from msgbrowse.services.facts.citations import CitedFact, attach_citations
from msgbrowse.services.facts.contact_facts import CursorPage, iter_contact_facts
from msgbrowse.services.facts.labels import get_topic
from msgbrowse.services.unit_of_work import UnitOfWork

PAGE_SIZE = 20  # contacts; each one requires loading all of its facts
_FACTS_PER_CONTACT = 5


@dataclass(frozen=True, slots=True, kw_only=True)
class TopicRow:
    contact: Contact
    facts: list[CitedFact]
    omitted_count: int


def get_topic_page(uow: UnitOfWork, topic: str, start: int = 0) -> CursorPage[TopicRow]:
    """Return a page of contacts in name order, from the cursor `start`, each with its top facts of `topic`."""
    if topic not in TOPICS:
        raise NotFoundError("There is no such topic.")
    excluded, expiry_days = uow.exclusions.contacts, TOPICS[topic].expiry_days
    since = date.today() - timedelta(expiry_days) if expiry_days else None
    candidates = [
        id_ for id_ in uow.facts.search.list_contact_ids_with_topic(topic, since) if id_ not in excluded
    ]
    contacts = iter_contact_facts(uow, candidates[start:], PAGE_SIZE + 1)
    matches = (
        (cursor, contact, current)
        for cursor, (contact, facts) in enumerate(contacts, start)
        if (current := facts.memoize(_list_current_facts, topic))
    )
    page_matches = list(islice(matches, PAGE_SIZE + 1))
    next_cursor = page_matches.pop()[0] if len(page_matches) > PAGE_SIZE else None
    shown = [fact for *_, facts in page_matches for fact in facts[:_FACTS_PER_CONTACT]]
    cited = iter(attach_citations(uow, shown))
    rows = [
        TopicRow(
            contact=contact,
            facts=[next(cited) for _ in facts[:_FACTS_PER_CONTACT]],
            omitted_count=len(facts[_FACTS_PER_CONTACT:]),
        )
        for _, contact, facts in page_matches
    ]
    return CursorPage(rows=rows, next_cursor=next_cursor)


def _list_current_facts(facts: ContactFacts, topic: str) -> list[FactView]:
    return [fact for fact in facts if get_topic(fact) == topic and fact.status is FactStatus.CURRENT]


def has_facts_without_topic(uow: UnitOfWork) -> bool:
    """Return whether some fact is on no topic page until `facts --recheck` assigns it a topic."""
    return uow.facts.search.has_facts_without_topic(uow.exclusions.contacts)
