"""The contact list with each person's summary, and the parts of a contact's page other than facts."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from msgbrowse.database.snapshot_cache import cache_until_write
from msgbrowse.domain.choices import Omission
from msgbrowse.domain.facts import ContactFacts, FactStatus, FactView
from msgbrowse.domain.names import is_handle
from msgbrowse.domain.records import NameOrigin
from msgbrowse.domain.timestamps import truncate_to_year
from msgbrowse.models import Contact, Conversation, Identity
from msgbrowse.repositories.contacts import ContactName
from msgbrowse.repositories.listings import (
    PEOPLE_SORT_ORDERS,
    ExtractionProgress,
    Membership,
    MonthRow,
    PersonRow,
)
from msgbrowse.services.browsing.conversations import Page, build_page, format_name
from msgbrowse.services.contacts.naming import replace_handles
from msgbrowse.services.contacts.suggestions import MergeSuggestion, suggest_merges
from msgbrowse.services.facts.contact_facts import get_facts_by_contact
from msgbrowse.services.facts.labels import get_topic
from msgbrowse.services.unit_of_work import UnitOfWork

PAGE_SIZE = 60
_MAX_BARS = 180
_WORK_TOPICS = ("job", "studies")


@dataclass(frozen=True, slots=True, kw_only=True)
class ActivityPeriod:
    """One bar of the activity chart."""

    name: str  # YYYY-MM, or YYYY if there are more than _MAX_BARS months
    messages: int
    conversation_id: int | None  # the conversation with the most messages in the period


@dataclass(frozen=True, slots=True, kw_only=True)
class ContactProfile:
    name: str
    handles: list[str]
    other_names: list[str]
    conversations: list[ExtractionProgress]
    groups: list[Membership]
    merged_members: list[Identity]  # merged group members, which have no conversation to split by
    separable_groups: list[Conversation]  # groups where only a name links a member to this contact
    excluded_ids: set[int]  # the conversations that the exclude list covers
    activity: list[ActivityPeriod]
    is_excluded: bool
    exclusion_reasons: dict[int, Omission]  # by conversation ID, for the conversations that are never sent


@dataclass(frozen=True, slots=True, kw_only=True)
class MergeCandidate:
    """A suggestion, with rows that distinguish equal names."""

    keep: PersonRow
    other: PersonRow
    reason: str
    is_certain: bool


@cache_until_write
def get_people_page(
    uow: UnitOfWork, query: str = "", order: str = "recent", page_number: int = 1, *, automated: bool = False
) -> Page[PersonRow]:
    """Return a page of the people, or of the automated senders. A `query` searches both."""
    automated_ids = uow.exclusions.automated_contact_ids
    rows = uow.listings.list_people(
        query,
        uow.exclusions.readable_member_contact_ids,
        order if order in PEOPLE_SORT_ORDERS else "recent",
        (page_number - 1) * PAGE_SIZE,
        PAGE_SIZE + 1,
        only_ids=automated_ids if automated and not query else None,
        hidden_ids=() if automated or query else automated_ids,
    )
    return build_page(rows, page_number, PAGE_SIZE)


def count_automated_contacts(uow: UnitOfWork) -> int:
    return len(uow.exclusions.automated_contact_ids)


def list_memberships(uow: UnitOfWork, contact_ids: Sequence[int]) -> dict[int, list[Membership]]:
    """Return the groups in which each contact wrote, with displayed titles, the most active first."""
    rows = uow.listings.list_memberships(contact_ids) if contact_ids else []
    titles = replace_handles(uow, (row.name for row in rows))
    memberships: dict[int, list[Membership]] = {}
    for row in rows:
        memberships.setdefault(row.contact_id, []).append(replace(row, name=titles[row.name]))
    return memberships


def list_people(uow: UnitOfWork, order: str) -> list[PersonRow]:
    """Return all contacts, sorted by a key of `PEOPLE_SORT_ORDERS`.

    Somebody who only writes in groups is included only if one of those is read for facts.
    """
    return uow.listings.list_people("", uow.exclusions.readable_member_contact_ids, order, 0, -1)


def get_readable_names(uow: UnitOfWork, contact_ids: Iterable[int]) -> dict[int, str]:
    """Return each contact's name as pages display it, which depends on the contact's sources."""
    return {
        row.id: format_name(row.name, *row.sources) for row in uow.listings.list_people_by_ids(contact_ids)
    }


@cache_until_write
def list_merge_candidates(uow: UnitOfWork, contact_id: int) -> list[MergeCandidate]:
    return describe_suggestions(uow, suggest_merges(uow, contact_id))


@cache_until_write
def list_all_merge_candidates(uow: UnitOfWork, max_count: int) -> tuple[list[MergeCandidate], int]:
    """Return up to `max_count` suggested pairs, the certain ones first, and the number of omitted pairs."""
    pairs = sorted(suggest_merges(uow), key=lambda pair: not pair.is_certain)
    return describe_suggestions(uow, pairs[:max_count]), len(pairs[max_count:])


def describe_suggestions(uow: UnitOfWork, suggestions: Sequence[MergeSuggestion]) -> list[MergeCandidate]:
    """Return `suggestions` with each contact's sources, message count and last timestamp."""
    ids = [contact.id for suggestion in suggestions for contact in (suggestion.keep, suggestion.other)]
    by_id = {row.id: row for row in uow.listings.list_people_by_ids(ids)} if ids else {}
    return [
        MergeCandidate(
            keep=by_id[s.keep.id], other=by_id[s.other.id], reason=s.reason, is_certain=s.is_certain
        )
        for s in suggestions
    ]


def resolve_merged_id(uow: UnitOfWork, contact_id: int) -> int | None:
    """Return the ID of the contact that the former contact `contact_id` was merged into, or None."""
    identity = uow.contacts.get_identity(contact_id)
    return identity.contact_id if identity and identity.contact_id != contact_id else None


def extract_handles(names: Iterable[ContactName]) -> list[str]:
    """Return each distinct handle in `names`, preferring an export's spelling."""
    handles: dict[str, str] = {}
    for name_row in sorted(names, key=lambda name_row: (name_row.origin != NameOrigin.EXPORT, name_row.name)):
        # imessage-exporter joins several handles with spaces, and also lists each one separately.
        if is_handle(name_row.name) and ("@" not in name_row.name or " " not in name_row.name):
            handles.setdefault(name_row.key, name_row.name)
    return sorted(handles.values())


def build_profile(uow: UnitOfWork, contact: Contact) -> ContactProfile:
    """Return the contact's names, handles, conversations and activity chart."""
    progress = uow.listings.list_extraction_progress(contact.id)
    names = sorted(uow.contacts.list_names([contact.id]), key=lambda name_row: name_row.name, reverse=True)
    others = {n.key: n.name for n in names if n.key != contact.name_key and not is_handle(n.name)}
    peer_ids = {item.conversation.identity_id for item in progress}
    sources = [item.conversation.source for item in progress]
    conversation_ids = {item.conversation.id for item in progress}
    memberships = uow.contacts.participants.list_memberships(contact.id)
    groups = [p.conversation for p in memberships if not (p.app_id or p.shared or is_handle(p.label))]
    return ContactProfile(
        name=format_name(contact.display_name, *sources)
        if sources
        else get_readable_names(uow, [contact.id])[contact.id],
        handles=extract_handles(names),
        other_names=sorted(others.values()),
        conversations=progress,
        groups=list_memberships(uow, [contact.id]).get(contact.id, []),
        merged_members=[
            identity
            for identity in contact.identities
            if identity.before_merge and identity.id not in peer_ids
        ],
        separable_groups=list(dict.fromkeys(groups)) if progress or len(memberships) > 1 else [],
        excluded_ids=conversation_ids & uow.exclusions.private_conversations.keys(),
        activity=_build_activity(uow.listings.list_monthly_counts(item.conversation.id for item in progress)),
        is_excluded=contact.id in uow.exclusions.contacts,
        exclusion_reasons={
            id_: o for id_ in conversation_ids if (o := uow.exclusions.unsent_conversations.get(id_))
        },
    )


def _build_activity(months: Sequence[MonthRow]) -> list[ActivityPeriod]:
    """Return every period from the first message to the last, including empty ones."""
    if not months:
        return []
    first, last = months[0].month, months[-1].month
    years = [f"{year:04}" for year in range(int(truncate_to_year(first)), int(truncate_to_year(last)) + 1)]
    names = [name for year in years for n in range(1, 13) if first <= (name := f"{year}-{n:02}") <= last]
    if is_yearly := len(names) > _MAX_BARS:
        names = years[-_MAX_BARS:]
    counts: dict[str, Counter[int]] = {}
    for row in months:
        period = truncate_to_year(row.month) if is_yearly else row.month
        counts.setdefault(period, Counter())[row.conversation_id] += row.messages
    return [
        ActivityPeriod(
            name=name, messages=counts[name].total(), conversation_id=counts[name].most_common(1)[0][0]
        )
        if name in counts
        else ActivityPeriod(name=name, messages=0, conversation_id=None)
        for name in names
    ]


@dataclass(frozen=True, slots=True, kw_only=True)
class PersonSummary:
    person: PersonRow
    facts: list[FactView]  # their home and their work, where known
    groups: list[Membership]  # only for a person without a direct conversation
    is_excluded: bool


def summarize_people(uow: UnitOfWork, people: Sequence[PersonRow]) -> list[PersonSummary]:
    """Return the content of each person's card on the People page, in the order of `people`."""
    facts_by_contact = get_facts_by_contact(uow, uow.contacts.list_contacts(person.id for person in people))
    memberships = list_memberships(uow, [person.id for person in people if not person.messages])
    return [
        PersonSummary(
            person=person,
            facts=facts_by_contact[person.id].memoize(_select_home_and_work),
            groups=memberships.get(person.id, []),
            is_excluded=person.id in uow.exclusions.private_contacts,
        )
        for person in people
    ]


def _select_home_and_work(facts: ContactFacts) -> list[FactView]:
    """Return one home and one work fact. A card has no room for a badge, so unchecked facts are omitted."""
    verified = [fact for fact in facts if fact.status is FactStatus.CURRENT and fact.checked]
    return [
        max(candidates, key=_get_card_rank)
        for topics in (("home",), _WORK_TOPICS)
        if (candidates := [fact for fact in verified if get_topic(fact) in topics])
    ]


def _get_card_rank(fact: FactView) -> tuple[bool, str, bool, float, str]:
    """Return a sort key that prefers a pinned fact, then a later year, then a more reliable fact."""
    ts = fact.last_cited_ts
    return fact.overrides.pinned, truncate_to_year(ts), fact.is_user_verified, fact.confidence, ts
