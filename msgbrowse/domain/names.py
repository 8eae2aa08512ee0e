"""Compare names and handles (phone numbers and email addresses) in the forms that people type.

`is_same_name` is lenient, for the exclude list and for lookups. `is_strict_match` is strict, for deciding
identity.
"""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

lazy import phonenumbers

from msgbrowse.domain.text import UNSPACED_SCRIPT_RANGES, fold_text

# Imports reject longer names. Comparisons ignore the rest, since folding can make text 18 times as long.
MAX_NAME_LENGTH = 10_000

_CACHE_SIZE = 20_000  # more names and handles than an archive has; the merge page tests all of them
_PHONE = re.compile(r"(?:tel:)?[\d\s+()./\-\u2010-\u2015\u2212]+")
# Every notation of a number, with or without country code and trunk prefix, ends in the same digits.
_PHONE_SUFFIX_LENGTH = 7
# Prefixes that can replace the plus: none, or the exit code of most countries, North America, Australia, Japan and
# Russia.
_EXIT_CODES = ("", "0", "00", "011", "0011", "010", "810")
# Mobile numbers of Mexico, Argentina and Brazil have a digit that apps and address books disagree about.
_OPTIONAL_DIGIT = {52: r"^1(?=\d{10}$)", 54: r"^9(?=\d{10}$)", 55: r"(?<=^\d\d)9(?=[6-9]\d{7}$)"}
# Persian and Arabic keyboards encode these letters differently. U+0640 only elongates a word.
_ARABIC_FORMS = str.maketrans({"\u06cc": "\u064a", "\u06a9": "\u0643", "\u0640": None})
# signal-export's MayaOkafor and JoRiley, but not McDonald, DeShawn or LaToya.
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[^\W\d][a-zß-ÿ])(?<!Mc|D[aeiu]|L[ae])(?=[A-ZÀ-Þ])")
_AND = r"(?:and|&|und|y|e|et|en|и)\s|[和と]"  # "Jo and Tom have a dog" must keep "Jo"
_AFTER_NAME = rf"(?>(?:['’]s)?:?\s+|(?<=[{UNSPACED_SCRIPT_RANGES}])(?:さん)?[的はのが]?)(?!{_AND})"


def _normalize_name(name: str) -> str:
    """Return `name` without case, accents, or the invisible direction marks that phones put around numbers."""
    folded = fold_text(name[:MAX_NAME_LENGTH])
    if not folded.isascii():
        folded = "".join(c for c in folded if unicodedata.category(c) != "Cf").translate(_ARABIC_FORMS)
    return folded.strip()


@lru_cache(maxsize=_CACHE_SIZE)
def is_phone(name: str) -> bool:
    normalized = _normalize_name(name)
    return bool(_PHONE.fullmatch(normalized)) and sum(c.isdigit() for c in normalized) >= _PHONE_SUFFIX_LENGTH


@lru_cache(maxsize=_CACHE_SIZE)
def is_handle(name: str) -> bool:
    """Return whether `name` is a phone number or an email address."""
    return all("@" in word or is_phone(word) for word in name.split()) or is_phone(name)


@lru_cache(maxsize=_CACHE_SIZE)
def make_match_key(name: str) -> str:
    """Return a lookup key that all spellings of `name` share. Confirm a hit with `is_same_name`."""
    if is_phone(name):
        return "#" + _extract_digits(name)[-_PHONE_SUFFIX_LENGTH:]
    normalized = _normalize_name(name)
    # In Indic scripts and Thai, vowels are combining marks and distinguish names.
    letters = "".join(c for c in normalized if c.isalnum() or unicodedata.category(c) in ("Mn", "Mc"))
    return letters or "".join(normalized.split())


def is_same_name(a: str, b: str) -> bool:
    """Compare names ignoring case, accents, punctuation and emoji. A number may lack its area code."""
    if make_match_key(a) != make_match_key(b):
        return False
    return not is_phone(a) or _is_same_number(a, b, require_area_code=False)


def is_strict_match(a: str, b: str) -> bool:
    """Compare like `is_same_name`, except that dots in addresses, emoji and area codes must agree."""
    if "@" in a:
        return a.casefold() == b.casefold()
    if make_match_key(a) != make_match_key(b):
        return False
    if is_phone(a):
        return _is_same_number(a, b, require_area_code=True)
    # Accents may be omitted, but different accents make a different name: Hùng is not Hưng.
    return (
        _extract_emoji(a) == _extract_emoji(b) and len({_extract_accents(a), _extract_accents(b)} - {""}) < 2
    )


def make_sender_key(label: str) -> str:
    """Normalize the notations that one app uses for one handle. Any other label is returned unchanged."""
    return _extract_digits(label) if is_phone(label) else label.casefold() if "@" in label else label


def make_app_key(source: str, app: str | None) -> str:
    """Return the scope in which a label or an app ID is one person: the source, or a JSON Lines file's app."""
    return f"{source}:{app}" if app else source


def parse_number_candidates(number: str) -> tuple[set[tuple[int, str]], str | None]:
    """Return the possible (country code, national number) pairs, and the local digits if there is no plus."""
    normalized = _normalize_number(number)
    return _parse_as_international(normalized), None if normalized[0] == "+" else normalized.lstrip("0")


def list_handle_spellings(handle: str) -> set[str]:
    """Return `handle` and, for a number, the forms that apps print: digits only, and the international format."""
    if not is_phone(handle):
        return {handle}
    spellings = {handle, number := _normalize_number(handle)}
    with suppress(phonenumbers.NumberParseException):  # a local number has no international format
        spellings.add(
            phonenumbers.format_number(
                phonenumbers.parse(number), phonenumbers.PhoneNumberFormat.INTERNATIONAL
            )
        )
    return spellings


def split_camel_case(name: str) -> str:
    """Insert spaces into a name that signal-export concatenated: "MayaOkafor" becomes "Maya Okafor"."""
    return _CAMEL_CASE_BOUNDARY.sub(" ", name)


def strip_name_prefix(fact: str, names: Iterable[str]) -> str:
    """Remove a leading name or first name in `names` from `fact`: "Maya keeps bees" becomes "Keeps bees"."""
    spellings = {
        spelling for name in names for spelling in (name, split_camel_case(name)) if spelling.strip()
    }
    forms = sorted(
        spellings | {spelling.split()[0] for spelling in spellings if spelling[0].isupper()},
        key=len,
        reverse=True,
    )
    prefix = re.match(f"(?:{'|'.join(map(re.escape, forms))})(?:{_AFTER_NAME})", fact, re.IGNORECASE)
    rest = fact[prefix.end() :] if forms and prefix else ""
    return rest[0].upper() + rest[1:] if any(map(str.isalnum, rest)) else fact


@lru_cache(maxsize=4096)
def _is_same_number(a: str, b: str, require_area_code: bool) -> bool:
    """Compare two phone numbers. Unless `require_area_code` is set, one may be a suffix of the other."""
    shorter, longer = sorted((_normalize_number(a), _normalize_number(b)), key=len)
    if shorter == longer or _reaches_number(shorter, longer) or _reaches_number(longer, shorter):
        return True
    return (
        not require_area_code and not shorter.startswith(("+", "00")) and longer.endswith(shorter.lstrip("0"))
    )


def _reaches_number(number: str, other: str) -> bool:
    """Return whether dialing `number` reaches `other`, from abroad or from the country of `other`."""
    return any(
        candidate in _parse_as_international(number)
        or (number[0] != "+" and _parse_number(number, candidate[0]) == candidate)
        for candidate in _parse_as_international(other)
    )


def _parse_as_international(number: str) -> set[tuple[int, str]]:
    """Return each interpretation of `number` that starts with a country code."""
    if number[0] == "+":
        return {_parse_number(number)}
    return {_parse_number("+" + number.removeprefix(code)) for code in _EXIT_CODES if number.startswith(code)}


def _parse_number(number: str, country: int = 0) -> tuple[int, str]:
    """Return (country code, national number), or (0, digits) if no numbering plan fits."""
    try:
        parsed = phonenumbers.parse(number, phonenumbers.region_code_for_country_code(country))
    except phonenumbers.NumberParseException:
        return 0, number.lstrip("+0")
    country = parsed.country_code or 0
    return country, re.sub(_OPTIONAL_DIGIT.get(country, ""), "", str(parsed.national_number))


def _normalize_number(number: str) -> str:
    """Return the digits of `number`, with its leading plus if it has one."""
    normalized = _normalize_name(number).replace("(0)", "")
    return ("+" if re.match(r"\D*\+", normalized) else "") + _extract_digits(normalized)


def _extract_digits(text: str) -> str:
    return "".join(str(unicodedata.digit(c)) for c in text if c.isdigit())


def _extract_emoji(name: str) -> str:
    return "".join(
        c for c in _normalize_name(name) if unicodedata.category(c) in ("So", "Sk", "Cn") and not c.isascii()
    )


def _extract_accents(name: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFD", name) if "\u0300" <= c <= "\u036f")
