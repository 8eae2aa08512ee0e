"""Upcoming birthdays, from facts and from the address book."""

import calendar
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache
from itertools import islice, takewhile
from typing import Any

from msgbrowse.database.snapshot_cache import cache_until_write
from msgbrowse.domain.birthdays import is_about_another_person
from msgbrowse.domain.dates import parse_month_day
from msgbrowse.domain.facts import ContactFacts, FactStatus, FactView
from msgbrowse.domain.timestamps import truncate_to_year
from msgbrowse.models import Contact
from msgbrowse.services.facts.citations import CitedFact, attach_citations, serialize_fact
from msgbrowse.services.facts.contact_facts import CursorPage, iter_contact_facts
from msgbrowse.services.facts.labels import get_topic
from msgbrowse.services.unit_of_work import UnitOfWork

PAGE_SIZE = 20
_FULL_LIST_BATCH_SIZE = 200  # contacts whose facts are loaded in one query when listing every birthday
_PARSE_CACHE_SIZE = 20_000  # more birthday facts than an archive has

_parse_month_day_cached = lru_cache(_PARSE_CACHE_SIZE)(parse_month_day)


@dataclass(frozen=True, slots=True, kw_only=True)
class Birthday:
    contact: Contact
    month: int
    day: int
    year: int | None = None  # known only from an address book card
    fact: CitedFact | None = None  # None if it is from the address book

    @property
    def contact_id(self) -> int:
        return self.contact.id

    @property
    def name(self) -> str:
        return self.contact.display_name

    @property
    def next_date(self) -> date:
        """The first occurrence from today. 29 February falls on the 28th in common years."""
        today = date.today()
        year = today.year + ((self.month, self.day) < (today.month, today.day))
        return date(year, self.month, min(self.day, calendar.monthrange(year, self.month)[1]))

    @property
    def next_age(self) -> int | None:
        return self.next_date.year - self.year if self.year and self.year < self.next_date.year else None

    @property
    def origin(self) -> str:
        return self.fact.entry.origin if self.fact else "address book"

    def to_dict(self) -> dict[str, Any]:
        """Return the row of `birthdays --json`."""
        return {
            "contact_id": self.contact_id,
            "name": self.name,
            "birthday": f"{self.month:02}-{self.day:02}",
            "next": self.next_date.isoformat(),
            "in_days": (self.next_date - date.today()).days,
            "turns": self.next_age,
            "origin": self.origin,
            "fact": self.fact and serialize_fact(self.fact),
        }


def list_birthdays(uow: UnitOfWork, *, for_assistant: bool = False) -> list[Birthday]:
    """Return every known birthday, the next one first. Their facts have no quotes until `attach_quotes` is called."""
    upcoming = _iter_upcoming(uow, 0, _FULL_LIST_BATCH_SIZE, for_assistant=for_assistant)
    return [birthday for _, birthday in upcoming]


def get_birthday_page(uow: UnitOfWork, start: int = 0) -> CursorPage[Birthday]:
    """Return one page of birthdays from the cursor `start`, the next one first."""
    entries = list(islice(_iter_upcoming(uow, start, PAGE_SIZE + 1), PAGE_SIZE + 1))
    next_cursor = entries.pop()[0] if len(entries) > PAGE_SIZE else None
    return CursorPage(rows=attach_quotes(uow, [birthday for _, birthday in entries]), next_cursor=next_cursor)


def list_birthdays_through(uow: UnitOfWork, last_day: date, max_count: int) -> list[Birthday]:
    """Return the first `max_count` birthdays from today through `last_day`, with their quotes."""
    upcoming = (birthday for _, birthday in _iter_upcoming(uow, 0, max_count))
    in_range = takewhile(lambda birthday: birthday.next_date <= last_day, upcoming)
    return attach_quotes(uow, list(islice(in_range, max_count)))


def get_birthday(uow: UnitOfWork, contact: Contact, facts: ContactFacts) -> Birthday | None:
    """Return the contact's birthday with its quote, or None if it is unknown."""
    birthday = select_birthday(contact, facts, uow.contacts.cards.get_birthdays([contact.id]).get(contact.id))
    return birthday and attach_quotes(uow, [birthday])[0]


def _iter_upcoming(
    uow: UnitOfWork, start: int, batch_size: int, *, for_assistant: bool = False
) -> Iterator[tuple[int, Birthday]]:
    """Yield (cursor, birthday) from the cursor `start`, the next birthday first.

    Every date on a card or in a stored fact is a candidate, which `select_birthday` confirms or discards.
    """
    cards, candidates = _list_candidates(uow)
    contact_ids = [id_ for _, _, id_ in candidates[start:]]
    people = iter_contact_facts(uow, contact_ids, batch_size, for_assistant=for_assistant)
    for cursor, (contact, facts) in enumerate(people, start):
        birthday = select_birthday(contact, facts, cards.get(contact.id))
        if birthday and (birthday.month, birthday.day) == candidates[cursor][1]:
            yield cursor, birthday


@cache_until_write
def _list_candidates(uow: UnitOfWork) -> tuple[dict[int, str], list[tuple[bool, tuple[int, int], int]]]:
    """Return the cards' dates by contact ID, and a sorted (is next year, (month, day), contact ID) for each date."""
    cards, today = uow.contacts.cards.get_birthdays(), date.today()
    stated_days = _parse_stated_days(uow.facts.search.serialize_topic_texts("birthday"))
    days = dict.fromkeys([*stated_days, *((_parse_card_date(card), id_) for id_, card in cards.items())])
    excluded, current_day = uow.exclusions.contacts, (today.month, today.day)
    return cards, sorted((day < current_day, day, id_) for day, id_ in days if id_ not in excluded)


@lru_cache(maxsize=1)  # few writes change a birthday fact
def _parse_stated_days(serialized_texts: str) -> list[tuple[tuple[int, int], int]]:
    """Return the sorted ((month, day), contact ID) pairs in a result of `serialize_topic_texts`."""
    texts = json.loads(serialized_texts)
    return sorted((day, id_) for id_, text in texts if (day := _parse_month_day_cached(text)))


def select_birthday(contact: Contact, facts: ContactFacts, card: str | None) -> Birthday | None:
    """Return the birthday from a user-verified fact, else from the address book, else from an extracted fact.

    `card` is the address book's date, if any. No quote is loaded.
    """
    fact, stated_day = facts.memoize(_find_birthday_fact, contact.display_name)
    if fact and stated_day and (fact.is_user_verified or not card):
        month, day = stated_day
        return Birthday(contact=contact, month=month, day=day, fact=CitedFact(entry=fact))
    if not card:
        return None
    month, day = _parse_card_date(card)
    year = int(truncate_to_year(card)) if card[0].isdigit() else None
    return Birthday(contact=contact, month=month, day=day, year=year)


def _find_birthday_fact(
    facts: ContactFacts, contact_name: str
) -> tuple[FactView | None, tuple[int, int] | None]:
    """Return the most reliable current fact that states the contact's own birthday, and its (month, day)."""
    candidates = [
        fact
        for fact in facts
        if get_topic(fact) == "birthday"
        and fact.status is FactStatus.CURRENT
        and _parse_month_day_cached(fact.text)
        and not is_about_another_person(fact.text, [contact_name])
    ]
    best = max(candidates, key=lambda f: (f.is_user_verified, f.checked, f.last_cited_ts, f.id), default=None)
    return best, _parse_month_day_cached(best.text) if best else None


def attach_quotes(uow: UnitOfWork, entries: Sequence[Birthday]) -> list[Birthday]:
    """Return `entries` with the citation and quote of each fact."""
    cited = iter(attach_citations(uow, [birthday.fact.entry for birthday in entries if birthday.fact]))
    return [replace(birthday, fact=next(cited)) if birthday.fact else birthday for birthday in entries]


def _parse_card_date(card: str) -> tuple[int, int]:
    return int(card[-5:-3]), int(card[-2:])
