"""Load facts with exclusions applied and statuses resolved. Pages, search, export and comparison all use this.

With `for_assistant`, a function leaves out the facts that would reveal text that the user typed, or a
conversation that waits for the user's decision.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import batched

from msgbrowse.domain.facts import CitationView, ContactFacts, FactView
from msgbrowse.domain.overrides import NO_OVERRIDES
from msgbrowse.domain.status import resolve_statuses
from msgbrowse.errors import NotFoundError
from msgbrowse.models import Contact
from msgbrowse.services.contacts.repeated_text import find_withheld_message_ids
from msgbrowse.services.unit_of_work import UnitOfWork


@dataclass(frozen=True, slots=True, kw_only=True)
class CursorPage[T]:
    """One page of a list across contacts. It has no page number, as counting would load every contact's facts."""

    rows: list[T]
    next_cursor: int | None


def get_facts_by_contact(
    uow: UnitOfWork, contacts: Sequence[Contact], *, for_assistant: bool = False
) -> dict[int, ContactFacts]:
    """Return the facts by contact ID. They are cached until the facts, the exclusions or the date change."""
    facts_by_contact = get_cached_facts(uow, contacts)
    if stale := {contact.id: contact for contact in contacts if contact.id not in facts_by_contact}:
        cache_keys = {id_: _build_cache_key(uow, contact) for id_, contact in stale.items()}
        loaded = load_facts_by_contact(uow, [*stale])
        facts_by_contact |= loaded
        if uow.facts_cache is not None:
            uow.facts_cache.update({id_: (cache_keys[id_], facts) for id_, facts in loaded.items()})
    if for_assistant:
        return {id_: select_assistant_facts(uow, facts) for id_, facts in facts_by_contact.items()}
    return facts_by_contact


def get_cached_facts(uow: UnitOfWork, contacts: Iterable[Contact]) -> dict[int, ContactFacts]:
    """Return the facts, by contact ID, of those `contacts` whose cache entry is still valid."""
    cache = uow.facts_cache or {}
    return {
        contact.id: cached[1]
        for contact in contacts
        if (cached := cache.get(contact.id)) and cached[0] == _build_cache_key(uow, contact)
    }


def _build_cache_key(uow: UnitOfWork, contact: Contact) -> object:
    return contact.facts_revision, date.today(), uow.exclusions


def get_contact_facts(uow: UnitOfWork, contact: Contact, *, for_assistant: bool = False) -> ContactFacts:
    return get_facts_by_contact(uow, [contact], for_assistant=for_assistant)[contact.id]


def load_facts_by_contact(
    uow: UnitOfWork, contact_ids: Sequence[int], *, include_held: bool = True
) -> dict[int, ContactFacts]:
    """Return the facts by contact ID without caching them, for a single pass over many contacts.

    Without `include_held`, the citations of held conversations are dropped before duplicates are grouped. Filtering
    afterwards would keep a held wording, because a canonical fact also has the citations of its duplicates.
    """
    facts = {id_: list[FactView]() for id_ in contact_ids}
    for fact in attach_visible_citations(
        uow, load_unresolved_facts(uow, contact_ids), include_held=include_held
    ):
        facts[fact.contact_id].append(fact)
    links, today = uow.facts.get_links(contact_ids), date.today()
    return {id_: ContactFacts(resolve_statuses(facts[id_], links.get(id_, []), today)) for id_ in contact_ids}


def load_unresolved_facts(uow: UnitOfWork, contact_ids: Sequence[int]) -> list[FactView]:
    """Return the facts of those `contact_ids` that are not excluded, with overrides but no citations or statuses."""
    allowed_ids = [id_ for id_ in contact_ids if id_ not in uow.exclusions.contacts]
    facts, overrides = uow.facts.list_facts(allowed_ids), uow.facts.get_overrides(allowed_ids)
    for fact in facts:
        fact.overrides = overrides.get(fact.id, NO_OVERRIDES)
    return facts


def attach_visible_citations(
    uow: UnitOfWork, facts: Sequence[FactView], *, include_held: bool = True
) -> list[FactView]:
    """Set each fact's `citations` to those that the exclusions allow. Return the cited and the user-written facts."""
    exclusions = uow.exclusions
    omitted_ids = () if include_held else exclusions.unsent_conversations
    citations: dict[int, list[CitationView]] = {}
    rows = uow.facts.list_citations(fact.id for fact in facts)
    withheld_ids = find_withheld_message_ids(uow, message_ids=(citation.message_id for *_, citation in rows))
    for fact_id, identity_id, is_direct, citation in rows:
        if (
            citation.message_id not in withheld_ids
            and citation.conversation_id not in omitted_ids
            and exclusions.is_allowed(citation.conversation_id, identity_id, is_direct)
        ):
            citations.setdefault(fact_id, []).append(citation)
    for fact in facts:
        fact.citations = citations.get(fact.id, [])
    return [fact for fact in facts if fact.citations or fact.overrides.own]


def select_assistant_facts(uow: UnitOfWork, facts: ContactFacts) -> ContactFacts:
    """Return those of `facts` that an assistant may see."""
    return facts.memoize(_select_for_assistant, frozenset(uow.exclusions.held_conversations))


def _select_for_assistant(facts: ContactFacts, held_ids: frozenset[int]) -> ContactFacts:
    """Return `facts` without those that the user added or edited, or that cite a conversation in `held_ids`.

    A fact whose successor is such a fact is omitted too, because a search returns a duplicate's successor.
    """

    def is_private(fact: FactView) -> bool:
        is_held = any(citation.conversation_id in held_ids for citation in fact.citations)
        return is_held or fact.overrides.own or fact.edited

    return ContactFacts(
        fact for fact in facts if not any(is_private(each) for each in (fact, fact.successor) if each)
    )


def find_fact(uow: UnitOfWork, fact_id: int, *, for_assistant: bool = False) -> tuple[FactView, ContactFacts]:
    """Return a fact and all facts of its contact. Raise NotFoundError if it is missing or excluded."""
    if stored := uow.facts.get_fact(fact_id):
        facts = get_contact_facts(uow, stored.contact, for_assistant=for_assistant)
        if fact := facts.by_id.get(fact_id):
            return fact, facts
    raise NotFoundError(f"No fact has the id {fact_id}. `msgbrowse contacts show NAME --all` lists them.")


def iter_contact_facts(
    uow: UnitOfWork, contact_ids: Sequence[int], batch_size: int, *, for_assistant: bool = False
) -> Iterator[tuple[Contact, ContactFacts]]:
    """Yield each contact with its facts, in the order of `contact_ids`, loading `batch_size` contacts at a time."""
    for batch in batched(contact_ids, batch_size, strict=False):
        contacts = {contact.id: contact for contact in uow.contacts.list_contacts(batch)}
        facts = get_facts_by_contact(uow, [*contacts.values()], for_assistant=for_assistant)
        yield from ((contacts[id_], facts[id_]) for id_ in batch)
