"""Find the period that an English question refers to, such as "on 7 Jan 2024" or "last month"."""

import calendar
import re
from dataclasses import dataclass
from datetime import date, timedelta

type DateRange = tuple[date, date]

_MONTH_NAMES = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
_MONTH_NUMBERS = {
    spelling: number for number, name in enumerate(_MONTH_NAMES, 1) for spelling in (name, name[:3])
} | {"sept": 9}
_MONTH = rf"(?P<month>{'|'.join(_MONTH_NUMBERS)})\b\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>(?:19|20)\d\d)\b"
# The most specific format comes first. A bare month or year needs a preposition, because "May" and "2048"
# have other meanings. Dates with slashes are not parsed: their order of day and month is ambiguous.
_PATTERNS = [
    re.compile(rf"(?:\b(?P<preposition>before|until|after|since|on|in|during)\s+)?\b{pattern}", re.IGNORECASE)
    for pattern in (
        rf"{_YEAR}-(?P<month>\d\d)-{_DAY}",
        rf"{_DAY}\.(?P<month>\d\d?)\.{_YEAR}",
        rf"(?:the\s+)?{_DAY}\s+(?:of\s+)?{_MONTH}(?:,?\s*{_YEAR})?",
        rf"{_MONTH}\s+{_DAY}(?:,?\s*{_YEAR})?",
        rf"{_MONTH},?\s+(?:of\s+)?{_YEAR}",
        rf"(?(preposition)|last\s+){_MONTH}(?!['’]s)",
        rf"(?(preposition)|of\s+){_YEAR}",
        r"(?P<relative>today|yesterday|(?:this|last)\s+(?:week|month|year))\b",
    )
]
_REFERS_TO_FUTURE = re.compile(r"\b(will|plan\w*|going to|upcoming)\b", re.IGNORECASE)
# People mention an event in the week after it, and a plan in the two months before it.
_REPORTING_DELAY = timedelta(days=7)
_PLANNING_HORIZON = timedelta(days=60)
_ONE_DAY = timedelta(days=1)


@dataclass(frozen=True, slots=True, kw_only=True)
class DateMention:
    span: tuple[int, int]  # the position of the phrase in the question
    search_range: DateRange  # the days on which the period may have been discussed
    likeliest_range: DateRange  # the part of `search_range` that ranks higher


def find_date_mention(question: str, today: date, last_message_day: date) -> DateMention | None:
    """Return the most specific valid date phrase in `question`, or None.

    A date without a year means its latest occurrence up to `last_message_day`.
    """
    for pattern in _PATTERNS:
        for match in pattern.finditer(question):
            try:
                first, last = _parse_period(match.groupdict(), today, last_message_day)
            except ValueError:  # such as 31 February
                continue
            match (match["preposition"] or "").lower():
                case "before" | "until":
                    search_range = date.min, last + _REPORTING_DELAY
                    likeliest_range = first - _REPORTING_DELAY, last + _ONE_DAY
                case "after" | "since":
                    search_range = first, date.max
                    likeliest_range = first, last + _REPORTING_DELAY
                case _:
                    lead_time = _PLANNING_HORIZON if _REFERS_TO_FUTURE.search(question) else _ONE_DAY
                    search_range = first - lead_time, last + _REPORTING_DELAY
                    likeliest_range = first, last + _ONE_DAY
            return DateMention(span=match.span(), search_range=search_range, likeliest_range=likeliest_range)
    return None


def _parse_period(fields: dict[str, str | None], today: date, last_message_day: date) -> DateRange:
    """Return the first and last day of the period in the named groups `fields`. Raise ValueError if invalid."""
    if relative := fields.get("relative"):
        return _parse_relative_period(relative.lower().split(), today)
    year = int(fields.get("year") or last_message_day.year)
    if not (month_text := fields.get("month")):
        return date(year, 1, 1), date(year, 12, 31)
    month = _MONTH_NUMBERS.get(month_text.lower()) or int(month_text)
    day = int(fields.get("day") or 1)
    if not fields.get("year") and (month, day) > (last_message_day.month, last_message_day.day):
        year -= 1
    first = date(year, month, day)
    return (first, first) if fields.get("day") else _get_month_range(first)


def _parse_relative_period(words: list[str], today: date) -> DateRange:
    """Return the first and last day of the period that `words`, such as ["last", "week"], mean on `today`."""
    is_previous = words[0] in ("last", "yesterday")
    match words[-1]:
        case "week":
            monday = today - timedelta(days=today.weekday(), weeks=is_previous)
            return monday, monday + timedelta(days=6)
        case "month":
            return _get_month_range(today.replace(day=1) - timedelta(days=is_previous))
        case "year":
            return date(today.year - is_previous, 1, 1), date(today.year - is_previous, 12, 31)
        case _:
            return today - timedelta(days=is_previous), today - timedelta(days=is_previous)


def _get_month_range(day: date) -> DateRange:
    return day.replace(day=1), day.replace(day=calendar.monthrange(day.year, day.month)[1])
