"""Select facts across contacts for the home page. Excluded and automated contacts have no visible facts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import batched, islice

from msgbrowse.database.snapshot_cache import cache_until_write
from msgbrowse.domain.facts import ContactFacts, FactStatus, FactView
from msgbrowse.domain.records import RejectionReason
from msgbrowse.domain.timestamps import extract_date
from msgbrowse.domain.topics import TOPICS
from msgbrowse.repositories.base import MAX_ID
from msgbrowse.repositories.digest import FactCandidate, FactScope
from msgbrowse.services.facts.birthdays import list_birthdays_through
from msgbrowse.services.facts.citations import CitedFact, attach_citations
from msgbrowse.services.facts.contact_facts import CursorPage, get_facts_by_contact
from msgbrowse.services.unit_of_work import UnitOfWork

UPCOMING_PERIOD = timedelta(weeks=4)
_IMPORTANT_TOPICS = [key for key, topic in TOPICS.items() if topic.weight == 3]
_DATED_TOPICS = [key for key, topic in TOPICS.items() if topic.has_end_date]
_MIN_REVIEW_CONFIDENCE = 0.2  # below that, a review is nearly always a dismissal
# Checking a candidate loads all facts of its contact, so a page checks at most this many for each row.
_CANDIDATES_PER_ROW = 10


@dataclass(frozen=True, slots=True, kw_only=True)
class UpcomingEvent:
    """A birthday, or a plan with its last day."""

    day: date
    contact_id: int
    fact: CitedFact | None  # None for a birthday from the address book
    is_birthday: bool = False
    next_age: int | None = None  # for a birthday whose year is known


def get_last_verified_fact_id(uow: UnitOfWork) -> int:
    """Return the `after_id` for which `get_new_facts` returns only the facts that are accepted from now on."""
    return uow.digest.get_last_verified_fact_id()


def get_new_facts(
    uow: UnitOfWork, after_id: int, page_size: int, before_id: int | None = None
) -> CursorPage[CitedFact]:
    """Return a page of current facts with IDs above `after_id`, newest first, except those that the user reviewed.

    A new wording of an older fact is not new. `before_id` is the `next_cursor` of the previous page.
    """
    max_candidate_count = page_size * _CANDIDATES_PER_ROW
    candidates = uow.digest.list_accepted(_get_scope(uow), after_id, before_id or MAX_ID, max_candidate_count)
    facts = _select_new_facts(uow, candidates, after_id, page_size + 1)
    next_cursor = None
    if len(facts) > page_size:
        next_cursor = facts.pop().id + 1
    elif len(candidates) == max_candidate_count:
        next_cursor = candidates[-1].fact_id
    return CursorPage(rows=attach_citations(uow, facts), next_cursor=next_cursor)


@cache_until_write
def get_best_new_facts(uow: UnitOfWork, after_id: int, max_count: int) -> tuple[list[CitedFact], bool]:
    """Return the most confident of the facts that `get_new_facts` lists, and whether there may be others.

    A run reads the likeliest messages first, so its last facts are its weakest.
    """
    max_candidate_count = max_count * _CANDIDATES_PER_ROW
    candidates = uow.digest.list_most_confident(_get_scope(uow), after_id, max_candidate_count)
    facts = _select_new_facts(uow, candidates, after_id, max_count + 1)
    return attach_citations(uow, facts[:max_count]), len(facts) > max_count or len(
        candidates
    ) == max_candidate_count


def _select_new_facts(
    uow: UnitOfWork, candidates: Sequence[FactCandidate], after_id: int, max_count: int
) -> list[FactView]:
    """Return up to `max_count` current candidates with no wording up to `after_id`, and none that the user verified."""
    new_facts = (
        fact
        for fact, _ in _iter_resolved(uow, candidates, max_count)
        if fact.status is FactStatus.CURRENT
        and all(each.id > after_id and not each.is_user_verified for each in (fact, *fact.rewordings))
    )
    return list(islice(new_facts, max_count))


@cache_until_write
def list_doubtful_facts(uow: UnitOfWork, max_count: int) -> list[CitedFact]:
    """Return the rejected facts on important topics that are likeliest to be right, and would still be current."""
    candidates = uow.digest.list_unsupported(
        _get_scope(uow), _IMPORTANT_TOPICS, _MIN_REVIEW_CONFIDENCE, max_count * _CANDIDATES_PER_ROW
    )
    doubtful = (
        fact for fact, others in _iter_resolved(uow, candidates, max_count) if _is_worth_review(fact, others)
    )
    return attach_citations(uow, list(islice(doubtful, max_count)))


def _is_worth_review(fact: FactView, contact_facts: ContactFacts) -> bool:
    """Return whether `fact` was rejected as unsupported, and would be neither expired nor superseded if confirmed."""
    if fact.status is not FactStatus.DOUBTFUL or fact.topic is None:
        return False
    if fact.citations[0].rejection_reason != RejectionReason.UNSUPPORTED:
        return False
    topic = TOPICS[fact.topic]
    if topic.expiry_days and (date.today() - extract_date(fact.last_cited_ts)).days > topic.expiry_days:
        return False
    latest_ts = contact_facts.memoize(_get_latest_current_ts, fact.topic)
    return not topic.is_single_valued or fact.last_cited_ts > latest_ts


def _get_latest_current_ts(facts: ContactFacts, topic: str) -> str:
    current = (fact for fact in facts if fact.topic == topic and fact.status is FactStatus.CURRENT)
    return max((fact.last_cited_ts for fact in current), default="")


@cache_until_write
def list_upcoming_events(uow: UnitOfWork, max_count: int) -> list[UpcomingEvent]:
    """Return the first `max_count` birthdays and dated plans within `UPCOMING_PERIOD`, in order of date."""
    today, scope = date.today(), _get_scope(uow)
    birthdays = list_birthdays_through(uow, today + UPCOMING_PERIOD, max_count)
    last_day = birthdays[-1].next_date if len(birthdays) == max_count else today + UPCOMING_PERIOD

    def iter_plans(candidates: Sequence[FactCandidate]) -> Iterator[FactView]:
        for fact, _ in _iter_resolved(uow, candidates, max_count):
            is_upcoming = today.isoformat() <= (fact.end_date or "") <= last_day.isoformat()
            if is_upcoming and fact.status is FactStatus.CURRENT:
                yield fact

    max_candidate_count = max_count * _CANDIDATES_PER_ROW
    extracted = uow.digest.list_by_end_date(scope, today, last_day, max_candidate_count)
    # The end date of a fact that the user wrote or edited is parsed from its text, so no query can sort by it.
    overridden = uow.digest.list_overridden(scope, _DATED_TOPICS, "plans", max_candidate_count)
    plans = list(dict.fromkeys([*islice(iter_plans(extracted), max_count), *iter_plans(overridden)]))
    events = [
        UpcomingEvent(
            day=birthday.next_date,
            contact_id=birthday.contact_id,
            fact=birthday.fact,
            is_birthday=True,
            next_age=birthday.next_age,
        )
        for birthday in birthdays
    ] + [
        UpcomingEvent(
            day=date.fromisoformat(plan.entry.end_date or ""), contact_id=plan.entry.contact_id, fact=plan
        )
        for plan in attach_citations(uow, plans)
    ]
    return sorted(events, key=lambda event: event.day)[:max_count]


def _get_scope(uow: UnitOfWork) -> FactScope:
    return FactScope(hidden_contact_ids=uow.exclusions.contacts.keys(), group_ids=uow.exclusions.groups)


def _iter_resolved(
    uow: UnitOfWork, candidates: Sequence[FactCandidate], batch_size: int
) -> Iterator[tuple[FactView, ContactFacts]]:
    """Yield each distinct visible candidate with its contact's facts, loading `batch_size` candidates at a time."""
    for batch in batched(dict.fromkeys(candidates), batch_size, strict=False):
        contacts = uow.contacts.list_contacts({candidate.contact_id for candidate in batch})
        facts_by_contact = get_facts_by_contact(uow, contacts)
        for candidate in batch:
            facts = facts_by_contact[candidate.contact_id]
            if fact := facts.by_id.get(candidate.fact_id):
                yield fact, facts
