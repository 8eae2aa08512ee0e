"""A summary of one contact: the essential facts, likes and wishes, recent news, plans and the last exchange."""

from dataclasses import asdict, dataclass, field, replace
from datetime import date
from typing import Any

from msgbrowse.domain.facts import ContactFacts, FactView
from msgbrowse.domain.timestamps import extract_date
from msgbrowse.models import Contact
from msgbrowse.repositories.listings import LastActivity
from msgbrowse.services.facts.birthdays import Birthday, get_birthday
from msgbrowse.services.facts.citations import CitedFact, attach_citations, serialize_fact
from msgbrowse.services.facts.contact_facts import get_contact_facts
from msgbrowse.services.facts.last_exchange import RecentMessage, list_last_exchange
from msgbrowse.services.facts.panel import FactGroup, count_by_category, list_inactive_groups, needs_recheck
from msgbrowse.services.facts.sections import (
    PREFERENCE_KEYS,
    RECENT_KEYS,
    Section,
    select_brief_sections,
    select_page_sections,
)
from msgbrowse.services.unit_of_work import UnitOfWork

CAVEAT = "AI-generated and possibly wrong, except what is marked as yours."


@dataclass(frozen=True, slots=True, kw_only=True)
class Brief:
    """What is displayed about a contact. No fact is in it twice, and an excluded contact's is empty."""

    contact: Contact
    is_excluded: bool = False
    sections: list[Section[CitedFact]] = field(default_factory=list)
    birthday: Birthday | None = None
    last_spoke: LastActivity | None = None
    last_exchange: list[RecentMessage] = field(default_factory=list)
    needs_recheck: bool = False
    # Only on a person's page:
    inactive_groups: list[FactGroup] = field(default_factory=list)
    category_counts: dict[str, int] = field(default_factory=dict)

    @property
    def facts(self) -> list[CitedFact]:
        current = [fact for section in self.sections for fact in section.facts]
        return current + [fact for group in self.inactive_groups for fact in group.facts]

    @property
    def recent_sections(self) -> list[Section[CitedFact]]:
        return [section for section in self.sections if section.key in RECENT_KEYS]

    @property
    def preference_sections(self) -> list[Section[CitedFact]]:
        return [section for section in self.sections if section.key in PREFERENCE_KEYS]

    @property
    def lasting_sections(self) -> list[Section[CitedFact]]:
        return [section for section in self.sections if section.key not in (*RECENT_KEYS, *PREFERENCE_KEYS)]

    @property
    def has_omitted_facts(self) -> bool:
        return any(section.omitted_count for section in self.sections)

    def to_dict(self) -> dict[str, Any]:
        """Return the brief as a JSON-serializable dict."""
        activity = self.last_spoke
        return {
            "id": self.contact.id,
            "name": self.contact.display_name,
            "notice": CAVEAT,
            "excluded": self.is_excluded,
            "last_spoke": activity
            and {
                "ts": activity.ts,
                "conversation_id": activity.conversation_id,
                "in_group": activity.in_group,
            },
            "last_exchange": [asdict(message) for message in self.last_exchange],
            "birthday": self.birthday and self.birthday.to_dict(),
            "sections": [
                {
                    "key": section.key,
                    "title": section.title,
                    "facts": [serialize_fact(fact) for fact in section.facts],
                    "left_out": section.omitted_count,
                }
                for section in self.sections
            ],
            "recheck": self.needs_recheck,
        }


def build_brief(uow: UnitOfWork, contact: Contact, *, for_assistant: bool = False) -> Brief:
    """Return the one-screen brief. See `contact_facts` for `for_assistant`."""
    facts = get_contact_facts(uow, contact, for_assistant=for_assistant)
    brief = _build_without_sections(uow, contact, facts, with_exchange=True)
    last_contact = extract_date(brief.last_spoke.ts) if brief.last_spoke else date.today()
    return replace(
        brief, sections=_attach_section_citations(uow, facts.memoize(select_brief_sections, last_contact))
    )


def build_person_page(uow: UnitOfWork, contact: Contact) -> Brief:
    """Return the longer brief for a person's page, with the facts that are not current."""
    facts = get_contact_facts(uow, contact)
    sections = facts.memoize(select_page_sections)
    return replace(
        _build_without_sections(uow, contact, facts, with_exchange=True),
        sections=_attach_section_citations(uow, sections),
        inactive_groups=list_inactive_groups(uow, facts, {fact for s in sections for fact in s.facts}),
        category_counts=count_by_category(facts),
    )


def build_panel_header(uow: UnitOfWork, contact: Contact) -> Brief:
    """Return a brief with only the last activity and the birthday, for the panel beside a transcript."""
    return _build_without_sections(uow, contact, get_contact_facts(uow, contact), with_exchange=False)


def _build_without_sections(
    uow: UnitOfWork, contact: Contact, facts: ContactFacts, *, with_exchange: bool
) -> Brief:
    """Return a brief with the birthday and the last activity. `with_exchange` adds the last messages."""
    if contact.id in uow.exclusions.contacts:
        return Brief(contact=contact, is_excluded=True)
    activities = [
        activity
        for activity in uow.listings.list_last_activity(contact.id)
        if activity.conversation_id not in uow.exclusions.conversations
    ]
    direct = next((activity for activity in activities if not activity.in_group), None)
    return Brief(
        contact=contact,
        birthday=get_birthday(uow, contact, facts),
        last_spoke=activities[0] if activities else None,
        last_exchange=list_last_exchange(uow, direct.conversation_id) if direct and with_exchange else [],
        needs_recheck=needs_recheck(contact, facts),
    )


def _attach_section_citations(uow: UnitOfWork, sections: list[Section[FactView]]) -> list[Section[CitedFact]]:
    """Return `sections` with each fact paired with its best citation and that message's quote."""
    cited = iter(attach_citations(uow, [fact for section in sections for fact in section.facts]))
    return [
        Section(
            key=section.key,
            title=section.title,
            facts=[next(cited) for _ in section.facts],
            omitted_count=section.omitted_count,
        )
        for section in sections
    ]
