"""Facts as plain rows, for `export` and `contacts show`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import batched
from typing import Any
from uuid import UUID

from msgbrowse.domain.facts import FactView
from msgbrowse.domain.records import CATEGORIES
from msgbrowse.models import Contact
from msgbrowse.repositories.facts import USER_SOURCE
from msgbrowse.services.browsing.search_terms import build_excerpt
from msgbrowse.services.contacts.directory import extract_handles
from msgbrowse.services.contacts.lookup import find_contact, require_matched_entries
from msgbrowse.services.facts.birthdays import Birthday, select_birthday
from msgbrowse.services.facts.citations import get_message_bodies
from msgbrowse.services.facts.contact_facts import load_facts_by_contact
from msgbrowse.services.facts.labels import is_lasting
from msgbrowse.services.unit_of_work import UnitOfWork

_CONTACT_BATCH_SIZE = 100
_MAX_QUOTE_LENGTH = 1000  # characters; a longer message is cut to the passage that supports the fact


@dataclass(frozen=True, slots=True, kw_only=True)
class ExportedFact:
    """One row of a JSON or CSV export. The field names are public."""

    id: int
    contact_id: int
    contact: str
    fact: str
    category: str
    status: str
    supported: bool
    pinned: bool
    edited: bool
    times_said: int
    superseded_by: int | None  # the fact that it duplicates or that replaced it
    source: str
    source_message_hash: str
    source_ts: str
    quote: str | None
    link: str | None
    model: str
    topic: str | None
    origin: str  # "model" or "user"
    checked: bool

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in FIELD_NAMES}


FIELD_NAMES = [field.name for field in fields(ExportedFact)]


@dataclass(frozen=True, slots=True, kw_only=True)
class ContactExport:
    contact_id: int
    uid: UUID  # the same in every export, also after a rename or a restore
    name: str
    handles: list[str]
    facts: list[ExportedFact]  # by category, the most prominent first
    views: dict[int, FactView]  # the same facts by ID, for their labels
    birthday: Birthday | None


def export_facts(uow: UnitOfWork, contact: str | None, include_all: bool) -> Iterator[ContactExport]:
    """Return the exports of `contact`, or of all contacts if it is None. Fails on an unmatched exclusion."""
    require_matched_entries(uow)
    contacts = uow.contacts.list_contacts_with_facts() if contact is None else [find_contact(uow, contact)]
    return iter_contact_exports(uow, contacts, include_all)


def iter_contact_exports(
    uow: UnitOfWork, contacts: Sequence[Contact], include_all: bool
) -> Iterator[ContactExport]:
    """Yield an export for each of `contacts` that has a lasting fact or, with `include_all`, any fact."""
    for batch in batched(contacts, _CONTACT_BATCH_SIZE, strict=False):
        ids = [contact.id for contact in batch]
        facts_by_contact, names = load_facts_by_contact(uow, ids), uow.contacts.list_names(ids)
        cards = uow.contacts.cards.get_birthdays(ids)
        citations = (
            fact.citations[0] for facts in facts_by_contact.values() for fact in facts if fact.citations
        )
        bodies = get_message_bodies(uow, citations)
        for contact in batch:
            facts = facts_by_contact[contact.id]
            shown = [fact for fact in facts if include_all or is_lasting(fact)]
            shown.sort(key=lambda fact: CATEGORIES.index(fact.category))
            if shown:
                yield ContactExport(
                    contact_id=contact.id,
                    uid=contact.uuid,
                    name=contact.display_name,
                    handles=extract_handles(name for name in names if name.contact_id == contact.id),
                    facts=[_build_row(contact, fact, bodies) for fact in shown],
                    views={fact.id: fact for fact in shown},
                    birthday=select_birthday(contact, facts, cards.get(contact.id)),
                )


def _build_row(contact: Contact, fact: FactView, bodies: dict[int, str]) -> ExportedFact:
    """Return the export row of `fact`, quoting its latest citation. `bodies` maps message IDs to their text."""
    source = fact.citations[0] if fact.citations else None
    quote = bodies.get(source.message_id) if source else None
    if quote and len(quote) > _MAX_QUOTE_LENGTH:
        quote = build_excerpt(quote, fact.text)
    return ExportedFact(
        id=fact.id,
        contact_id=contact.id,
        contact=contact.display_name,
        fact=fact.text,
        category=fact.category,
        status=fact.status.value,
        supported=fact.supported,
        pinned=fact.overrides.pinned,
        edited=fact.edited,
        times_said=len(fact.citations),
        superseded_by=fact.successor.id if fact.successor else None,
        source=source.app if source else USER_SOURCE,
        source_message_hash=source.message_hash if source else "",
        source_ts=source.ts if source else fact.stored_ts,
        quote=quote,
        link=source.link if source and quote is not None else None,
        model=fact.model,
        topic=fact.topic,
        origin=fact.origin,
        checked=fact.checked,
    )
