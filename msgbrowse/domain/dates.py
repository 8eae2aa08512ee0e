"""Parse the dates in a fact's text, and resolve them relative to the date of its message.

A small model gets years wrong, so it is never asked for one. Month names come from CLDR.
"""

import calendar
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache

lazy from babel.dates import get_month_names

# English is tried first and alone, since loading the other locales takes a few tenths of a second.
_LOCALE_SETS = (
    "en",
    "ar bg bn ca cs da de el es fa fi fr he hi hu id it nb nl pl pt ro ru sv ta th tr uk ur",
)
# Only en_GB has "Sept". Abbreviations in other languages are often ordinary words ("ago", "set", "out").
_ABBREVIATION_LOCALES = ("en", "en_GB", "de", "fr", "nl")
_MONTH_COUNT = 12
_LEAP_YEAR = 2000  # used to validate a day without a year, so that 29 February is valid
_DAY = r"(?<![\d:])(\d{1,2})(?![\d:])"
# 14 March, 14th of March, 14. März, 14 de marzo
_DAY_BEFORE_MONTH = re.compile(rf"{_DAY}[^\s\d]{{0,2}}(?: of| de)? ?$")
_DAY_AFTER_MONTH = re.compile(rf"\.? (?:the )?{_DAY}")
_WORD = re.compile(r"\w+")
_PERIOD_WORDS = ("week", "month", "year")  # without a model, "this year" cannot be told from "for a year"
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_MONTH_FIRST = re.compile(
    r"(?<!\d)(?:\d{4}[-/.](\d\d?)[-/.](\d\d?)(?!\d)|(\d{1,2}) ?[月월](?: ?(\d{1,2}) ?[日号號일])?)"
)
# 14/3, 14.3., 14.03 and 14-03-1990, but not "13.1 miles", "3-4 days" or "at 18.05".
_EITHER_ORDER = re.compile(
    r"(?<![\d./-])(?<!\bat )(\d{1,2})"
    r"(?:/(\d{1,2})(?!\d)|\.(\d{1,2})(?=\.|$)|-(\d{1,2})(?=-\d)|[.-](0\d|\d\d(?! ?\w))(?!\d))"
)


@dataclass(frozen=True, slots=True, kw_only=True)
class _PartialDate:
    month: int
    day: int | None


def _get_month_end(year: int, month: int) -> date:
    return date(year, month, calendar.monthrange(year, month)[1])


def _make_weekday_resolver(weekday: int) -> Callable[[date], date]:
    """Return a function that maps a date to the first later date on `weekday` (0 is Monday)."""
    return lambda sent_on: sent_on + timedelta((weekday - sent_on.weekday() - 1) % 7 + 1)


# For each relative date that a model can recognise, a function from the message's date to the last possible day.
RELATIVE_DATE_RESOLVERS: dict[str, Callable[[date], date]] = {
    "today": lambda sent_on: sent_on,
    "tomorrow": lambda sent_on: sent_on + timedelta(1),
    **{
        name: _make_weekday_resolver(weekday)
        for weekday, name in enumerate(
            ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
        )
    },
    "week": lambda sent_on: sent_on + timedelta(13 - sent_on.weekday()),  # the end of next week
    "month": lambda sent_on: _get_month_end(sent_on.year + sent_on.month // 12, sent_on.month % 12 + 1),
    "year": lambda sent_on: date(sent_on.year + 1, 12, 31),
}


def parse_month_day(text: str) -> tuple[int, int] | None:
    """Return the (month, day) in `text`, or None unless it states both unambiguously."""
    parsed = _parse_partial_date(text)
    return (parsed.month, parsed.day) if parsed and parsed.day else None


def find_ambiguous_date(text: str) -> str | None:
    """Return a numeric date in `text` whose month could be either number, such as "3/4".

    Return None if there is none, or if `text` also has an unambiguous date.
    """
    match = _EITHER_ORDER.search(text)
    if match is None or _parse_partial_date(text):
        return None
    low, high = _get_sorted_numbers(match)
    return match[0] if 0 < low < high <= _MONTH_COUNT else None


def find_date_terms(text: str) -> tuple[object, ...]:
    """Return a value that is equal for two texts if they state the same absolute and relative dates."""
    relative = [word for word in _WORD.findall(text.lower()) if word in RELATIVE_DATE_RESOLVERS]
    return _parse_partial_date(text), _YEAR.findall(text), relative


def parse_relative_day(text: str, written_on: date) -> date | None:
    """Return the day that "today", "tomorrow" or a weekday in the English `text` meant on `written_on`."""
    for word in _WORD.findall(text.lower()):
        if word in RELATIVE_DATE_RESOLVERS and word not in _PERIOD_WORDS:
            return RELATIVE_DATE_RESOLVERS[word](written_on)
    return None


def parse_end_date(plan: str, sent_on: date) -> date | None:
    """Return the last day that the date in the text `plan` can denote, or None if it has no date.

    A date without a year is its first occurrence on or after `sent_on`, the date of the message.
    """
    parsed = _parse_partial_date(plan)
    year = max(map(int, _YEAR.findall(plan)), default=None)
    if parsed is None:
        return date(year, 12, 31) if year and year >= sent_on.year else None
    years = [year] if year else [sent_on.year, sent_on.year + 1]
    days = (_resolve_in_year(parsed, candidate) for candidate in years)
    return next(day for day in days if year or day >= sent_on)


def correct_year(fact: str, message: str, sent_on: date, is_plan: bool) -> str:
    """Return the text `fact`, with a month's year recomputed if `message` does not contain that year.

    The new year is that of the month's next occurrence from `sent_on` if `is_plan`, otherwise of its last.
    """
    parsed, years = _parse_partial_date(fact) if _YEAR.search(fact) else None, _YEAR.findall(fact)
    if parsed is None or len(years) != 1 or years[0][2:] in message:
        return fact
    if not is_plan:
        return _YEAR.sub(str(sent_on.year - (parsed.month > sent_on.month)), fact)
    if int(years[0]) > sent_on.year:
        return fact
    return _YEAR.sub(str(sent_on.year + (_resolve_in_year(parsed, sent_on.year) < sent_on)), fact)


def _resolve_in_year(partial: _PartialDate, year: int) -> date:
    """Return the date in `year`. A missing day, or one past the end of the month, becomes the month's last."""
    month_end = _get_month_end(year, partial.month)
    return month_end.replace(day=min(partial.day or month_end.day, month_end.day))


def _parse_partial_date(text: str) -> _PartialDate | None:
    """Return the month in `text`, with its day if that is given. None if there is none, or if it is ambiguous."""
    if match := _MONTH_FIRST.search(text):
        month, day = match[1] or match[3], match[2] or match[4]
        return _validate_date(int(month), int(day) if day else None)
    named = _parse_month_name(text, _LOCALE_SETS[0])
    if not (named and named.day) and (match := _EITHER_ORDER.search(text)):
        low, high = _get_sorted_numbers(match)
        if (low == high or high > _MONTH_COUNT) and (numeric := _validate_date(low, high)):
            return numeric
    return named or _parse_month_name(text, _LOCALE_SETS[1])


def _get_sorted_numbers(match: re.Match[str]) -> list[int]:
    return sorted(int(group) for group in match.groups() if group)


def _parse_month_name(text: str, locales: str) -> _PartialDate | None:
    """Return the date whose month is spelled out in `text`, in one of the space-separated `locales`.

    A month name without an adjacent day must match CLDR's case: "Julio" is a first name and "julio" a month.
    """
    pattern, month_by_name, full_names = _load_month_names(locales)
    month_only = None
    for match in pattern.finditer(text):
        month = month_by_name.get(match[0].lower(), 0)
        day = _DAY_AFTER_MONTH.match(text, match.end()) or _DAY_BEFORE_MONTH.search(text, 0, match.start())
        if day and (parsed := _validate_date(month, int(day[1]))):
            return parsed
        if match[0] in full_names and match.start():  # "May move to Paris" contains no month
            month_only = _validate_date(month, None)
    return month_only


@cache
def _load_month_names(locales: str) -> tuple[re.Pattern[str], dict[str, int], set[str]]:
    """Return a pattern for any month name, the month number by lower-case name, and the unabbreviated names."""
    full_names = {
        name: month
        for locale in locales.split()
        for context in ("format", "stand-alone")
        for month, name in get_month_names("wide", context, locale).items()
    }
    abbreviations = {
        name.rstrip("."): month
        for locale in _ABBREVIATION_LOCALES
        if locale.partition("_")[0] in locales.split()
        for month, name in get_month_names("abbreviated", locale=locale).items()
    }
    month_by_name = {name.lower(): month for name, month in (full_names | abbreviations).items()}
    choices = "|".join(map(re.escape, sorted(month_by_name, key=len, reverse=True)))
    return re.compile(rf"(?<![^\W\d])(?:{choices})(?!\w)", re.IGNORECASE), month_by_name, set(full_names)


def _validate_date(month: int, day: int | None) -> _PartialDate | None:
    """Return the date, or None if the calendar has no such month or day."""
    is_valid = 1 <= month <= _MONTH_COUNT and (
        day is None or 1 <= day <= _get_month_end(_LEAP_YEAR, month).day
    )
    return _PartialDate(month=month, day=day) if is_valid else None
