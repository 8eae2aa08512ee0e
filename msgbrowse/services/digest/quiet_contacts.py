"""Find close contacts whose silence is long compared with how often they used to write."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache
from itertools import batched, groupby, islice
from operator import attrgetter

from msgbrowse.database.snapshot_cache import cache_until_write
from msgbrowse.domain.activity import (
    MAX_SILENCE_DAYS,
    MIN_ACTIVE_DAYS,
    MIN_SILENCE_DAYS,
    Silence,
    combine_day_masks,
    detect_silence,
)
from msgbrowse.domain.timestamps import extract_date
from msgbrowse.repositories.digest import ActivityRow
from msgbrowse.services.contacts.lookup import find_contact
from msgbrowse.services.unit_of_work import UnitOfWork

_MIN_MESSAGE_COUNT = 2 * MIN_ACTIVE_DAYS  # a message and an answer on each day
_BATCH_SIZE = 20  # candidates whose messages and groups are checked in one query


@dataclass(frozen=True, slots=True, kw_only=True)
class QuietContact:
    contact_id: int
    conversation_id: int  # the one with the last message
    last_ts: str
    silence: Silence


@cache_until_write
def list_quiet_contacts(uow: UnitOfWork, max_count: int) -> list[QuietContact]:
    """Return the closest contacts who have gone quiet.

    A silence ends at the latest message of the app in which the contact last wrote, or earlier on the day on which
    that conversation was last exported, because an old export says nothing about the time after it.
    """
    today = date.today()
    export_ends = {
        total.source: min(extract_date(total.last_ts), today) for total in uow.listings.list_source_totals()
    }
    if not export_ends:
        return []
    rows = uow.digest.list_activity(
        today - timedelta(MAX_SILENCE_DAYS), today - timedelta(MIN_SILENCE_DAYS - 1), _MIN_MESSAGE_COUNT
    )
    ranked = _rank_silences(tuple(rows), tuple(export_ends.items()))
    candidates = [candidate for candidate in ranked if candidate.contact_id not in uow.exclusions.contacts]
    return list(islice(_iter_confirmed(uow, candidates), max_count))


@lru_cache(maxsize=1)  # the arguments change only with an import, a merge or the date
def _rank_silences(
    rows: tuple[ActivityRow, ...], export_ends: tuple[tuple[str, date], ...]
) -> list[QuietContact]:
    """Return the unusual silences in `rows`, the most relevant first. `export_ends` has each source's last day."""
    end_by_source = dict(export_ends)
    silences = (
        _find_silence(list(group), end_by_source) for _, group in groupby(rows, attrgetter("contact_id"))
    )
    return sorted(filter(None, silences), key=lambda quiet: quiet.silence.relevance, reverse=True)


def _find_silence(rows: Sequence[ActivityRow], export_ends: Mapping[str, date]) -> QuietContact | None:
    """Return the unusual silence of the contact whose direct conversations are `rows`, or None."""
    latest = max(rows, key=attrgetter("last_ts"))
    last_day = extract_date(latest.last_ts)
    day_mask = combine_day_masks(((last_day - extract_date(row.last_ts)).days, row.day_mask) for row in rows)
    end_day = min(export_ends[latest.source], latest.exported_on or date.max)
    silence = detect_silence(day_mask, (end_day - last_day).days)
    if silence is None:
        return None
    return QuietContact(
        contact_id=latest.contact_id,
        conversation_id=latest.conversation_id,
        last_ts=latest.last_ts,
        silence=silence,
    )


def _iter_confirmed(uow: UnitOfWork, candidates: Sequence[QuietContact]) -> Iterator[QuietContact]:
    """Yield the candidates with whom the owner exchanged messages, and who have not written in a group lately."""
    for batch in batched(candidates, _BATCH_SIZE, strict=False):
        two_sided_ids = uow.digest.filter_two_sided(candidate.conversation_id for candidate in batch)
        people = uow.listings.list_people_by_ids(candidate.contact_id for candidate in batch)
        last_days = {person.id: extract_date(person.last_ts) for person in people if person.last_ts}
        for candidate in batch:
            group_day_count = (last_days[candidate.contact_id] - extract_date(candidate.last_ts)).days
            if (
                candidate.conversation_id in two_sided_ids
                and candidate.conversation_id not in uow.exclusions.conversations
                and candidate.silence.day_count - group_day_count >= MIN_SILENCE_DAYS
            ):
                yield candidate


def set_silence_hidden(uow: UnitOfWork, contact_id: int, *, is_hidden: bool) -> None:
    """Hide the contact from the quiet contacts until their next message, or undo that, and commit."""
    contact = find_contact(uow, contact_id)
    last_ts = max((conversation.last_ts or "" for conversation in contact.conversations), default="")
    contact.silence_hidden_through = last_ts if is_hidden else None
    uow.commit()
