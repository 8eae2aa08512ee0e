"""Parse the time of day in a WhatsApp timestamp. An unknown or ambiguous period name makes it invalid."""

import re
from collections.abc import Set
from functools import lru_cache

from msgbrowse.sources.whatsapp.day_periods import Language, load_languages, normalize_letters

RawHour = tuple[str, str]  # the hour with the words before it, and the words after the minutes
_HourKey = tuple[str, int]  # all of those words' letters, and the hour's number

_NUMBER = re.compile(r"\d+")
_MERIDIEM_OFFSETS = {"am": 0, "pm": 12}  # so common that such a file never loads the languages


def parse_hours(raw_hours: Set[RawHour]) -> dict[RawHour, str]:
    """Map each of one file's `raw_hours` to "THH" of an ISO time, or to "" if it cannot be resolved."""
    hour_keys = {raw_hour: _build_hour_key(raw_hour) for raw_hour in raw_hours}
    hours: dict[_HourKey, int | None] = {}
    localized = set()
    for words, number in set(hour_keys.values()):
        if not words or number > 12:
            hours[words, number] = number if number < 24 else None
        elif words in _MERIDIEM_OFFSETS:
            hours[words, number] = number % 12 + _MERIDIEM_OFFSETS[words]
        else:
            localized.add((words, number))
    if localized:
        words_with_24_hour_clock = {words for words, number in hours if number > 12}
        resolved = _resolve_localized_hours(frozenset(localized))
        for words, number in localized:
            hours[words, number] = resolved.get(
                (words, number), number if words in words_with_24_hour_clock else None
            )
    return {
        raw_hour: "" if hours[key] is None else f"T{hours[key]:02}" for raw_hour, key in hour_keys.items()
    }


def extract_time_words(raw_hour: RawHour) -> str:
    return _build_hour_key(raw_hour)[0]


@lru_cache(maxsize=4096)
def _build_hour_key(raw_hour: RawHour) -> _HourKey:
    return normalize_letters("".join(raw_hour)), int(_NUMBER.findall(raw_hour[0])[0])


@lru_cache(maxsize=256)
def _resolve_localized_hours(hour_keys: frozenset[_HourKey]) -> dict[_HourKey, int | None]:
    """Resolve `hour_keys` with the best-scoring languages, since a phone uses only one.

    The value is None where those languages disagree.
    """
    for candidates in load_languages():
        scores = [(_score_language(language, hour_keys), language) for language in candidates]
        best = max(score for score, _ in scores)
        if best[0] == len(hour_keys):
            break
    meanings: dict[_HourKey, set[int | None]] = {}
    for language in (language for score, language in scores if score == best):
        for (words, number), period in _find_periods(language, hour_keys).items():
            meanings.setdefault((words, number), set()).add(
                language.resolve_hour(period, number) if period else number
            )
    return {hour_key: hours.pop() if len(hours) == 1 else None for hour_key, hours in meanings.items()}


def _find_periods(language: Language, hour_keys: Set[_HourKey]) -> dict[_HourKey, str]:
    periods = {words: language.find_period(words) for words in {words for words, _ in hour_keys}}
    return {hour_key: period for hour_key in hour_keys if (period := periods[hour_key[0]]) is not None}


def _score_language(language: Language, hour_keys: Set[_HourKey]) -> tuple[int, int, int]:
    """Count the `hour_keys` that `language` recognises, those with a period name, and those within that period."""
    periods = _find_periods(language, hour_keys)
    timed = [(period, number) for (_, number), period in periods.items() if period]
    return len(periods), len(timed), sum(language.is_in_period(*pair) for pair in timed)


@lru_cache(maxsize=4096)
def parse_minutes(text: str) -> str:
    """Return ":MM" or ":MM:SS" of an ISO time, or "" if a value in `text` is out of range."""
    numbers = [int(number) for number in _NUMBER.findall(text)]
    return "".join(f":{number:02}" for number in numbers) if max(numbers) < 60 else ""
