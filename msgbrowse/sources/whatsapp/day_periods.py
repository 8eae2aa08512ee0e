"""Each language's day period names (such as "PM"), from the CLDR data in Babel."""

import pickle
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

lazy from babel import localedata

_SECONDS_IN_HOUR = 3600
# The start of the twelve-hour range that each period type can cover. CLDR's exact bounds differ between
# releases, and so between phones; these ranges resolve an hour outside the current bounds.
_RANGE_START_HOURS = {
    "am": 0,
    "pm": 12,
    "midnight": 18,
    "morning": 0,
    "noon": 6,
    "afternoon": 11,
    "evening": 16,
    "night": 18,
}
_UNIVERSAL_PERIODS = {"am": "am", "pm": "pm"}
_OBSOLETE_PERIODS = {"zh": {"半夜": "night", "傍晚": "evening"}}  # gone from CLDR, but not from older phones
_LITERAL = re.compile(r"'([^']+)'|([^\x00-\x7f]+)")  # in a pattern, bare ASCII letters are fields


@dataclass
class Language:
    """One language's time vocabulary, normalized by `normalize_letters`."""

    fillers: set[str] = field(default_factory=set)  # words that say nothing of the hour: "klo", "Uhr"
    # For each period name: its hours according to CLDR, and its wider twelve-hour range.
    hours: defaultdict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    possible_hours: defaultdict[str, set[int]] = field(default_factory=lambda: defaultdict(set))

    @cached_property
    def _grammar(self) -> re.Pattern[str]:
        fillers, periods = (
            "|".join(map(re.escape, sorted(words))) for words in (self.fillers, self.possible_hours)
        )
        return re.compile(f"(?:{fillers}){{0,4}}?({periods})?(?:{fillers}){{0,4}}")

    def find_period(self, words: str) -> str | None:
        """Return the period name in `words`; "" if all are fillers; None if the language lacks one of them."""
        if words in self.possible_hours:
            return words
        if not any(word in words for word in self.fillers):  # spares compiling most grammars
            return None
        match = self._grammar.fullmatch(words)
        return (match[1] or "") if match else None

    def is_in_period(self, period: str, clock_hour: int) -> bool:
        return any(hour % 12 == clock_hour % 12 for hour in self.hours[period])

    def resolve_hour(self, period: str, clock_hour: int) -> int | None:
        """Convert `clock_hour` in `period` to an hour from 0 to 23. Return None if it is ambiguous."""
        candidates = {clock_hour % 12, clock_hour % 12 + 12}
        matches = candidates & self.hours[period] or candidates & self.possible_hours[period]
        return min(matches) if len(matches) == 1 else None


def normalize_letters(text: str) -> str:
    """Return the case-folded letters and vowel signs of `text`. Spacing and punctuation differ between phones."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return "".join(c for c in folded if unicodedata.category(c)[0] in "LM")


@cache
def load_languages() -> tuple[list[Language], list[Language]]:
    """Return all languages twice: with standard period names, and also with the ambiguous one-letter ones."""
    locales = defaultdict(list)
    for name, data in _iter_locales():
        locales[name.partition("_")[0]].append(data)
    standard, narrow = (
        [_build_language(code, group, widths) for code, group in locales.items()]
        for widths in (("abbreviated", "wide"), ("abbreviated", "wide", "narrow"))
    )
    return standard, narrow


def _iter_locales() -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each Babel locale's name with its day period names and rules, and its date formats' literal words."""
    for name in localedata.locale_identifiers():
        # Babel's own loader caches every locale permanently, which takes over 150 MB.
        with open(localedata.resolve_locale_filename(name), "rb") as file:  # noqa: PTH123
            data = pickle.load(file)
        patterns = [
            str(pattern)
            for key in ("time_formats", "date_formats", "datetime_formats", "datetime_skeletons")
            for skeleton, pattern in data.get(key, {}).items()
            if key != "datetime_skeletons" or skeleton in ("hm", "hms", "Hm", "Hms", "Bhm", "Bhms", "yMd")
        ]
        literals = [quoted or bare for pattern in patterns for quoted, bare in _LITERAL.findall(pattern)]
        common_era = _get_table(data, "eras", "abbreviated").get(1, "")
        yield (
            name,
            {
                "fillers": {
                    normalize_letters(word) for text in (*literals, common_era) for word in text.split()
                }
                - {""},
                "names": _get_table(data, "day_periods"),
                "rules": _get_table(data, "day_period_rules", None),
            },
        )


def _get_table(data: Any, *keys: str | None) -> dict[Any, Any]:
    """Return the nested dict at `keys`; {} if it is missing or an alias."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def _build_language(code: str, locales: list[dict[str, Any]], widths: tuple[str, ...]) -> Language:
    """Merge the `locales` of the language `code`, using the period names of the CLDR `widths`."""
    language = Language({word for locale in locales for word in locale["fillers"]})
    names = {*_UNIVERSAL_PERIODS.items(), *_OBSOLETE_PERIODS.get(code, {}).items()} | {
        (normalize_letters(word), period)
        for locale in locales
        for context in ("format", "stand-alone")
        for width in widths
        for period, word in _get_table(locale["names"], context, width).items()
    }
    for word, period in names:
        if word and (start := _RANGE_START_HOURS.get(period.rstrip("12"))) is not None:
            possible_hours = {hour % 24 for hour in range(start, start + 12)}
            rules = (rule for locale in locales for rule in locale["rules"].get(period, ()))
            language.hours[word] |= possible_hours if period in _UNIVERSAL_PERIODS else _expand_rules(rules)
            language.possible_hours[word] |= possible_hours
    return language


def _expand_rules(rules: Iterable[dict[str, int]]) -> set[int]:
    hours = set()
    for rule in rules:
        start = rule.get("at", rule.get("from", 0)) // _SECONDS_IN_HOUR
        length = 1 if "at" in rule else (rule["before"] // _SECONDS_IN_HOUR - start) % 24
        hours |= {hour % 24 for hour in range(start, start + length)}
    return hours
