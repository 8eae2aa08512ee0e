"""The dates of a WhatsApp text export, which follow the phone's locale."""

import re
from collections.abc import Sequence
from datetime import date
from functools import lru_cache
from itertools import groupby, pairwise
from operator import itemgetter
from pathlib import Path

from msgbrowse.errors import AmbiguousDateOrderError
from msgbrowse.sources.whatsapp.calendars import ERA, convert_to_gregorian
from msgbrowse.sources.whatsapp.labels import strip_direction_marks

_FIELDS = {"dmy": (2, 1, 0), "mdy": (2, 0, 1), "ymd": (0, 1, 2)}
_FIRST_YEAR = "2009"  # WhatsApp's
_NUMBER = re.compile(r"\d+")
_ERA = re.compile(rf"{ERA}(?![^\W\d])")


@lru_cache(maxsize=16384)
def parse_date(text: str, order: str) -> str:
    """Return `text` as an ISO date, or "" if it is not a valid date in `order`."""
    year, month, day = itemgetter(*_FIELDS[order])(_NUMBER.findall(text))
    era = _ERA.search(text)
    if order != "ymd" and ("年" in text or (era and not era.start())):  # the year leads
        return ""
    try:
        result = convert_to_gregorian(year, int(month), int(day), era[0] if era else "")
    except ValueError, OverflowError:
        return ""
    if order == "ymd" and len(year) == 2 and result.year > date.today().year + 1:
        return ""  # that is a day of the month
    return result.isoformat()


@lru_cache(maxsize=16384)
def get_date_layout(text: str) -> str:
    """Return the layout that all dates of a file share: the separators and the position of a four-digit year."""
    return _NUMBER.sub(lambda number: "Y" * (len(number[0]) == 4), strip_direction_marks(_ERA.sub("", text)))


def infer_date_order(path: Path, dates: Sequence[str], requested_order: str | None) -> str:
    """Return the field order under which most `dates` are valid and chronological.

    `requested_order` breaks a tie. Raises ExportError if the order remains ambiguous.
    """
    days = [day for day, _ in groupby(dates)]
    dates_by_order = {order: [parse_date(day, order) for day in days] for order in _FIELDS}
    penalties = {order: _compute_penalty(iso_dates) for order, iso_dates in dates_by_order.items()}
    best = [order for order in _FIELDS if penalties[order] == min(penalties.values())]
    # Nearly any dd/mm/yy is also a yy/mm/dd, but days vary more than years do.
    if (
        "ymd" in best
        and len(best) > 1
        and _count_distinct_values(dates_by_order["ymd"], 8)
        <= _count_distinct_values(dates_by_order["ymd"], 2)
    ):
        best = best if requested_order == "ymd" else best[:-1]
    if all(dates_by_order[order] == dates_by_order[best[0]] for order in best):
        return best[0]
    if requested_order in best:
        return requested_order
    index = next(
        index for index in range(len(days)) if len({dates_by_order[order][index] for order in best}) > 1
    )
    raise AmbiguousDateOrderError(path, days[index], {order: dates_by_order[order][index] for order in best})


def _compute_penalty(iso_dates: list[str]) -> int:
    """Score `iso_dates`: an invalid date costs most, and a step back in time, which does occur, least."""
    valid = [day for day in iso_dates if day]
    too_early = sum(day < _FIRST_YEAR for day in valid)
    steps_back = sum(earlier > later for earlier, later in pairwise(valid))
    return 4 * (len(iso_dates) - len(valid)) + 2 * too_early + steps_back


def _count_distinct_values(iso_dates: list[str], start: int) -> int:
    """Count the distinct two-digit values at offset `start` in `iso_dates`."""
    return len({day[start : start + 2] for day in iso_dates})
