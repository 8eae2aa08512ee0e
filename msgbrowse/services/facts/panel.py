"""Group a contact's facts by category, and those that are not current by the reason for that."""

from collections.abc import Collection
from dataclasses import dataclass

from msgbrowse.domain.facts import ContactFacts, FactStatus, FactView
from msgbrowse.domain.overrides import NO_OVERRIDES
from msgbrowse.domain.records import CATEGORIES, RejectionReason
from msgbrowse.errors import NotFoundError
from msgbrowse.models import Contact
from msgbrowse.services.browsing.conversations import Page, build_page
from msgbrowse.services.contacts.lookup import find_contact
from msgbrowse.services.facts.citations import (
    CitedFact,
    attach_citations,
    build_cited_fact,
    get_message_bodies,
)
from msgbrowse.services.facts.contact_facts import find_fact, get_contact_facts
from msgbrowse.services.facts.labels import is_news
from msgbrowse.services.unit_of_work import UnitOfWork

PAGE_SIZE = 40
_NEWS = "news"  # current news, which is not listed under its category
_SET_ASIDE = "aside"  # doubtful facts that are passing, vague or about somebody else
_CURRENT_GROUP_KEYS = (_NEWS, *CATEGORIES)
_INACTIVE_GROUP_KEYS = (FactStatus.OUTDATED, FactStatus.DOUBTFUL, _SET_ASIDE, FactStatus.DISMISSED)
_MAX_CURRENT_FACTS = 30  # in a panel; with more, each category shows its top-ranked ones
_MAX_INACTIVE_FACTS = 5  # in each collapsed group
_MAX_CITING_FACTS = 5  # added to a panel because they cite the message that the page shows


@dataclass(frozen=True, slots=True, kw_only=True)
class FactGroup:
    key: str  # one of the *_GROUP_KEYS
    facts: list[CitedFact]
    total: int


@dataclass(frozen=True, slots=True, kw_only=True)
class FactPanel:
    categories: list[FactGroup]
    inactive_groups: list[FactGroup]

    @property
    def facts(self) -> list[CitedFact]:
        return [fact for group in self.categories + self.inactive_groups for fact in group.facts]


@dataclass(frozen=True, slots=True, kw_only=True)
class FactHistory:
    contact: Contact
    entry: FactView
    sources: Page[CitedFact]
    replaced: list[FactView]


def build_fact_panel(uow: UnitOfWork, contact: Contact, message_id: int | None = None) -> FactPanel | None:
    """Return the top facts of each group, or None if there are none. Dismissed facts are only counted.

    Facts that cite `message_id` are included whatever their rank.
    """
    facts = get_contact_facts(uow, contact)
    groups = facts.memoize(_group_facts)
    listed = {key: group for key, group in groups.items() if key != FactStatus.DISMISSED}
    if not listed:
        return None
    citing = facts.memoize(_index_by_message_id).get(message_id, []) if message_id else []
    shown = {
        key: group[:limit] + [fact for fact in citing[:_MAX_CITING_FACTS] if fact in group[limit:]]
        for (key, group), limit in zip(listed.items(), _allocate_group_limits(listed), strict=True)
    }
    built = _build_groups(
        uow, {key: (shown.get(key, []), len(group)) for key, group in groups.items()}, message_id
    )
    return FactPanel(
        categories=[group for group in built if group.key in _CURRENT_GROUP_KEYS],
        inactive_groups=[group for group in built if group.key in _INACTIVE_GROUP_KEYS],
    )


def list_inactive_groups(
    uow: UnitOfWork, facts: ContactFacts, omitted: Collection[FactView]
) -> list[FactGroup]:
    """Return the top facts of each group that is not current, without those in `omitted`."""
    remaining = {
        key: [fact for fact in group if fact not in omitted]
        for key, group in facts.memoize(_group_facts).items()
        if key in _INACTIVE_GROUP_KEYS
    }
    return _build_groups(
        uow, {key: (group[:_MAX_INACTIVE_FACTS], len(group)) for key, group in remaining.items() if group}
    )


def count_by_category(facts: ContactFacts) -> dict[str, int]:
    """Return the number of current facts in each non-empty group."""
    return {
        key: len(group) for key, group in facts.memoize(_group_facts).items() if key in _CURRENT_GROUP_KEYS
    }


def get_group_page(
    uow: UnitOfWork, contact: Contact, key: str, page_number: int
) -> tuple[Page[CitedFact], dict[str, int]]:
    """Return one page of the group `key`, and the fact count of every group."""
    if key not in (*_CURRENT_GROUP_KEYS, *_INACTIVE_GROUP_KEYS):
        raise NotFoundError("There is no such group of facts.")
    groups = get_contact_facts(uow, contact).memoize(_group_facts)
    facts = groups.get(key, [])[(page_number - 1) * PAGE_SIZE :][: PAGE_SIZE + 1]
    totals = {name: len(group) for name, group in groups.items()}
    return build_page(attach_citations(uow, facts), page_number, PAGE_SIZE), totals


def get_fact_history(
    uow: UnitOfWork, fact_id: int, page_number: int, *, for_assistant: bool = False
) -> FactHistory:
    """Return one fact with a page of its citations and the facts that it superseded."""
    fact, facts = find_fact(uow, fact_id, for_assistant=for_assistant)
    citations = fact.citations[(page_number - 1) * PAGE_SIZE :][: PAGE_SIZE + 1]
    bodies = get_message_bodies(uow, citations)
    return FactHistory(
        contact=find_contact(uow, fact.contact_id),
        entry=fact,
        sources=build_page(
            [build_cited_fact(fact, each, bodies) for each in citations], page_number, PAGE_SIZE
        ),
        replaced=[other for other in facts if other.successor is fact and other.superseded_by],
    )


def needs_recheck(contact: Contact, facts: ContactFacts) -> bool:
    """Return whether some current facts are unverified, or have not been compared since a merge."""
    return facts.memoize(_has_unverified_facts, contact.needs_comparing)


def _has_unverified_facts(facts: ContactFacts, needs_comparing: bool) -> bool:
    current = [fact for fact in facts if fact.status is FactStatus.CURRENT]
    return (needs_comparing and len(current) > 1) or not all(fact.checked for fact in current)


def get_group_key(fact: FactView) -> str:
    """Return the key of the panel group that lists `fact`: its category or "news", or why it is not current."""
    if fact.status is FactStatus.CURRENT:
        return _NEWS if is_news(fact) else fact.category if fact.category in CATEGORIES else "other"
    is_passing = (
        fact.status is FactStatus.DOUBTFUL and fact.citations[0].rejection_reason == RejectionReason.PASSING
    )
    return _SET_ASIDE if is_passing else fact.status


def _group_facts(facts: ContactFacts) -> dict[str, list[FactView]]:
    """Return the non-empty groups by key. Expired news is omitted, and so are duplicates of a listed fact."""
    groups: dict[str, list[FactView]] = {key: [] for key in (*_CURRENT_GROUP_KEYS, *_INACTIVE_GROUP_KEYS)}
    for fact in facts:
        is_duplicate = fact.successor and not fact.superseded_by
        is_old_news = fact.status is FactStatus.OUTDATED and is_news(fact) and fact.overrides == NO_OVERRIDES
        if not (is_duplicate or is_old_news):
            groups[get_group_key(fact)].append(fact)
    return {key: group for key, group in groups.items() if group}


def _index_by_message_id(facts: ContactFacts) -> dict[int, list[FactView]]:
    """Return the facts that cite each message."""
    index: dict[int, list[FactView]] = {}
    for fact in facts:
        for message_id in {citation.message_id for citation in fact.citations}:
            index.setdefault(message_id, []).append(fact)
    return index


def _build_groups(
    uow: UnitOfWork, groups: dict[str, tuple[list[FactView], int]], message_id: int | None = None
) -> list[FactGroup]:
    """Attach citations to `groups`, which maps each key to (facts, total). Those of `message_id` are preferred."""
    facts = [fact for shown, _ in groups.values() for fact in shown]
    cited = iter(attach_citations(uow, facts, lambda citation: citation.message_id == message_id))
    return [
        FactGroup(key=key, facts=[next(cited) for _ in shown], total=total)
        for key, (shown, total) in groups.items()
    ]


def _allocate_group_limits(groups: dict[str, list[FactView]]) -> list[int]:
    """Return how many facts of each group to show, in the order of `groups`.

    Large categories get the quota that small ones leave unused. Pinned facts do not count towards it.
    """
    sizes = [len(group) for key, group in groups.items() if key in _CURRENT_GROUP_KEYS]
    quotas = range(_MAX_CURRENT_FACTS + 1)
    quota = max(n for n in quotas if sum(min(n, size) for size in sizes) <= _MAX_CURRENT_FACTS)
    pin_budget, limits = _MAX_CURRENT_FACTS, []
    for key, group in groups.items():
        limit = quota if key in _CURRENT_GROUP_KEYS else _MAX_INACTIVE_FACTS
        pinned_count = sum(fact.overrides.pinned for fact in group[limit : limit + pin_budget])
        pin_budget -= pinned_count
        limits.append(limit + pinned_count)
    return limits
