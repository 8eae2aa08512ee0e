"""Assign each fact to one section of a brief, and choose which facts fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from msgbrowse.domain.facts import FactStatus, FactView
from msgbrowse.domain.timestamps import extract_date
from msgbrowse.domain.topics import TOPICS
from msgbrowse.services.facts.labels import get_topic

_ESSENTIAL_TOPICS = (
    *("home", "origin", "job", "studies", "partner", "child", "pregnancy", "relative", "pet"),
    *("birthday", "age", "allergy", "diet", "condition"),
)
# For facts without a topic.
_ESSENTIAL_CATEGORIES = ("location", "work", "relationships", "health", "personal")
_ESSENTIAL_KEYS = (*_ESSENTIAL_TOPICS, *_ESSENTIAL_CATEGORIES)
PREFERENCE_KEYS = ("wishes", "likes")
RECENT_KEYS = ("lately", "coming", "ask")
# In display order.
_TITLES = {
    **{key: TOPICS[key].title for key in _ESSENTIAL_TOPICS},
    **{key: key.capitalize() for key in _ESSENTIAL_CATEGORIES},
    "wishes": "Wishes",
    "likes": "Likes and dislikes",
    "noted": "Pinned and yours",
    "new": "Newly mentioned",
    "lately": "Lately",
    "coming": "Coming up",
    "ask": "Ask about",
    "other": "Other",
}
_SECTION_BY_TOPIC = {"wish": "wishes", "hobby": "likes", "taste": "likes", "news": "lately"}

# A brief has to fit one screen.
_BRIEF_ESSENTIAL_COUNT = 16
_BRIEF_LIMITS = dict.fromkeys(("wishes", "noted", "new", *RECENT_KEYS), 3) | {"likes": 5}
_PAGE_FACT_COUNT = 45  # keeps a person's page under 100 KB
# The weight of a section that is not an essential topic. It has many values, and a short list is of little use.
_LIST_WEIGHT = 4
_NEW_PERIOD = timedelta(90)  # before the last contact
_FOLLOW_UP_PERIOD = timedelta(60)  # after a plan's end date


@dataclass(frozen=True, slots=True, kw_only=True)
class Section[T]:
    key: str  # a key of _TITLES
    title: str
    facts: list[T]
    omitted_count: int


def select_brief_sections(facts: Sequence[FactView], last_contact: date) -> list[Section[FactView]]:
    """Return the non-empty sections of a one-screen brief. `last_contact` determines which facts are new."""
    new_since = max(last_contact, date.min + _NEW_PERIOD) - _NEW_PERIOD
    candidates = _assign_sections(facts, new_since)
    selected = _select_round_robin({key: candidates[key] for key in _ESSENTIAL_KEYS}, _BRIEF_ESSENTIAL_COUNT)
    selected.update(fact for key, limit in _BRIEF_LIMITS.items() for fact in candidates[key][:limit])
    return _build_sections(candidates, selected)


def select_page_sections(facts: Sequence[FactView]) -> list[Section[FactView]]:
    """Return the non-empty sections of a person's page, which has every current fact unless there are too many."""
    candidates = _assign_sections(facts, date.max)
    return _build_sections(candidates, _select_round_robin(candidates, _PAGE_FACT_COUNT))


def _build_sections(
    candidates: dict[str, list[FactView]], selected: set[FactView]
) -> list[Section[FactView]]:
    return [
        Section(key=key, title=_TITLES[key], facts=shown, omitted_count=len(facts) - len(shown))
        for key, facts in candidates.items()
        if (shown := [fact for fact in facts if fact in selected])
    ]


def _assign_sections(facts: Sequence[FactView], new_since: date) -> dict[str, list[FactView]]:
    """Return the facts of every section by its key, in display order."""
    today = date.today()
    sections: dict[str, list[FactView]] = {key: [] for key in _TITLES}
    for fact in facts:
        if fact.status is FactStatus.CURRENT:
            sections[_get_section_key(fact, today, new_since)].append(fact)
        elif _has_just_ended(fact, today):
            sections["ask"].append(fact)
    sections["lately"].sort(key=lambda fact: fact.last_cited_ts, reverse=True)
    sections["coming"].sort(key=lambda fact: fact.end_date or "")
    sections["ask"].sort(key=lambda fact: fact.end_date or fact.last_cited_ts, reverse=True)
    return sections


def _get_section_key(fact: FactView, today: date, new_since: date) -> str:
    """Return the key of the section for the current fact `fact`."""
    topic, category = get_topic(fact), fact.category
    if topic in _ESSENTIAL_TOPICS:
        return topic
    if topic in _SECTION_BY_TOPIC:
        return _SECTION_BY_TOPIC[topic]
    if category == "preferences":
        return "likes"
    if (fact.end_date or "") >= today.isoformat():
        return "coming"
    if topic is None and category in _ESSENTIAL_CATEGORIES and not fact.overrides.own:
        return category
    if fact.overrides.pinned or fact.overrides.own:
        return "noted"
    if category == "plans":
        return "ask"
    return "new" if extract_date(min(citation.ts for citation in fact.citations)) >= new_since else "other"


def _has_just_ended(fact: FactView, today: date) -> bool:
    """Return whether `fact` is outdated only because its end date passed recently."""
    if fact.status is not FactStatus.OUTDATED or fact.successor or fact.is_retired:
        return False
    return (today - _FOLLOW_UP_PERIOD).isoformat() <= (fact.end_date or "") < today.isoformat()


def _select_round_robin(candidates: dict[str, list[FactView]], count: int) -> set[FactView]:
    """Return up to `count` facts, taken from the sections in turn, so that five jobs cannot displace a daughter."""
    priorities = {
        fact: _get_priority(key, index, fact)
        for key, facts in candidates.items()
        for index, fact in enumerate(facts[:count])
    }
    return set(sorted(priorities, key=priorities.__getitem__)[:count])


def _get_priority(key: str, index: int, fact: FactView) -> tuple[int, float]:
    """Return a sort key (lowest first) for `fact`, at `index` in section `key`. Every section gets one fact first."""
    topic = TOPICS[key] if key in _ESSENTIAL_TOPICS else None
    weight = topic.weight if topic else 1 if key in _ESSENTIAL_CATEGORIES else _LIST_WEIGHT
    if index == 0:
        return 0, -weight
    if key == "allergy" or fact.overrides.pinned:  # an incomplete list of allergies is dangerous
        return 1, index
    # A second child is more informative than a second fact about the job.
    return 2, (index + bool(topic and topic.is_single_valued)) / weight
