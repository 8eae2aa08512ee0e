"""Facts that the user adds. They cite no message, and no run sends, rewords or deletes them."""

from msgbrowse.domain.facts import FactView
from msgbrowse.domain.text import compute_fact_hash
from msgbrowse.domain.topics import TOPICS
from msgbrowse.errors import UserError
from msgbrowse.models import Contact, Fact
from msgbrowse.repositories.facts import USER_SOURCE
from msgbrowse.services.contacts.lookup import find_contact
from msgbrowse.services.facts.contact_facts import find_fact
from msgbrowse.services.facts.corrections import (
    commit_correction,
    force_current_status,
    get_current_ts,
    validate_category,
    validate_date,
    validate_fact_text,
    validate_topic,
)
from msgbrowse.services.unit_of_work import UnitOfWork


def add_user_fact(
    uow: UnitOfWork,
    reference: str | int,
    raw_text: str,
    category: str | None = None,
    topic: str | None = None,
) -> FactView:
    """Add `raw_text` as a user-written fact about the contact `reference`, commit, and return it.

    An existing fact with the same text becomes user-written and current, and keeps its citations.
    """
    contact, text = find_contact(uow, reference), validate_fact_text(raw_text)
    if topic is not None:
        validate_topic(topic)
    validate_date(text, topic)
    if category is not None:
        validate_category(category)
    if reason := uow.exclusions.contacts.get(contact.id):
        raise UserError(
            f"No fact about {contact.display_name} is shown, as they are {reason}. Nothing was added."
        )
    fact = _find_by_displayed_text(uow, contact, text)
    if fact is None:
        fact = Fact(
            contact=contact,
            fact=text,
            fact_hash=compute_fact_hash(text),
            category=category or (TOPICS[topic].category if topic else "other"),
            topic=topic,
            source=USER_SOURCE,
            source_message_hash="",
            source_ts=get_current_ts(),
            model="",
        )
        uow.facts.add_fact(fact)
    classification = {"category": category} | ({"topic": topic} if topic else {}) if category or topic else {}
    uow.facts.set_overrides(fact.id, own=True, dismissed=False, **classification)
    force_current_status(uow, find_fact(uow, fact.id)[0])
    return commit_correction(uow, fact.id)


def _find_by_displayed_text(uow: UnitOfWork, contact: Contact, text: str) -> Fact | None:
    """Return the contact's fact that is displayed as `text`. Raise UserError if an edit replaced that text."""
    edits = {
        id_: overrides.text
        for id_, overrides in uow.facts.get_overrides([contact.id]).items()
        if overrides.text
    }
    for fact_id, edited in edits.items():
        if compute_fact_hash(edited) == compute_fact_hash(text):
            return uow.facts.get_fact(fact_id)
    fact = uow.facts.find_by_text(contact.id, text)
    if fact and fact.id in edits:  # the original text remains its unique key
        raise UserError(
            f'Fact {fact.id} said that until you edited it to "{edits[fact.id]}". '
            "Edit it back, or choose other words."
        )
    return fact
