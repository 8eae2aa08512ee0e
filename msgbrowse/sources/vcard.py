"""Parse a vCard address book one card at a time, so that an invalid card does not affect the others."""

import quopri
import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from vobject.base import ParseError, parseLine
from vobject.icalendar import stringToTextValues

from msgbrowse.domain.names import MAX_NAME_LENGTH, is_handle
from msgbrowse.errors import ExportError
from msgbrowse.sources.text import decode_utf8, deduplicate_labels, normalize_newlines, normalize_text

MAX_BYTES = 500 * 1024**2

# Concatenated files may have a byte order mark, or no line break, between two cards.
_BEGIN = re.compile(r"(?:^|(?<=END:VCARD))[ \t\ufeff]*BEGIN:VCARD", re.MULTILINE | re.IGNORECASE)
_END = re.compile(r"^[ \t]*END:VCARD", re.MULTILINE | re.IGNORECASE)
# A value continues on each indented line. A quoted-printable one also continues after a line ending in "=".
_USED_FIELD = re.compile(
    r"^(?:[\w-]+\.)?(?:FN|N|ORG|TEL|EMAIL|BDAY)(?=[;:])"
    r"(?:[^:\n]*QUOTED-PRINTABLE.*(?:(?:\n[ \t]|(?<==)\n(?!(?:END|FN|N|ORG|TEL|EMAIL|BDAY)[;:])).*)*"
    r"|.*(?:\n[ \t].*)*)",
    re.MULTILINE | re.IGNORECASE,
)
_PADDED_BREAK = re.compile(r"=[ \t]+\n")
_FOLD = re.compile(r"\n[ \t]")
_SCHEME = re.compile(r"^(tel|mailto):", re.IGNORECASE)
# An extension suffix: ";ext=12", "x12", "ext. 12", ",,12", "p12" or "#12".
_EXTENSION = re.compile(r"(?<=\d)[\s(]*(?:[;,#]|[^\W\d]+[.:=]?\s*\d+\W*$).*")
_BIRTHDAY = re.compile(r"(\d{4}|--)-?(\d\d)-?(\d\d)(?:[T ].*)?", re.ASCII)
_NO_YEAR = ("--", "0000", "1604")  # Apple writes 1604 where the year is not known
_LEAP_YEAR = 2000  # substituted for an unknown year, so that 29 February is valid
_NAME_ORDER = (3, 1, 2, 0, 4)  # N holds family;given;middle;prefix;suffix


@dataclass(frozen=True, slots=True, kw_only=True)
class VCard:
    name: str
    handles: list[str]  # numbers and addresses
    birthday: str | None = None  # YYYY-MM-DD, or --MM-DD without a year


@dataclass(frozen=True, slots=True, kw_only=True)
class AddressBook:
    cards: list[VCard]
    warnings: list[str]  # one for each card that was not fully parsed; includes the file name


def read_vcards(path: Path) -> AddressBook:
    _check_size(path, path.stat().st_size)
    return parse_vcards(path.read_bytes(), str(path))


def parse_vcards(data: bytes, file_name: str) -> AddressBook:
    """Parse an address book from `data`. `file_name` is used only in errors and warnings."""
    path = Path(file_name)
    _check_size(path, len(data))
    # Each value may declare a character set of its own, so bytes that are not UTF-8 are kept for later.
    _, *card_texts = _BEGIN.split(normalize_newlines(data.decode("utf-8-sig", "surrogateescape")))
    if not card_texts:
        decode_utf8(path, data)  # raises the encoding error if the file is not UTF-8
        raise ExportError(path, "holds no vCard. Export your contacts in the vCard (.vcf) format")
    cards, problems = [], []
    for number, text in enumerate(card_texts, 1):
        if not (end := _END.search(text)):
            problems.append(f"vCard {number} is cut off and was left out. Export the contacts again")
            continue
        values, has_invalid_field = _parse_fields(text[: end.start()])
        if card := _build_card(values):
            cards.append(card)
        if has_invalid_field:
            outcome = f"{card.name} was read without it" if card else "was left out"
            problems.append(
                f"vCard {number} has a damaged field, or one that is not UTF-8, and {outcome}."
                " Export the contacts again as UTF-8"
            )
    if problems and not cards:
        raise ExportError(path, problems[0])
    return AddressBook(cards=cards, warnings=[f"{path}: {problem}." for problem in problems])


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise ExportError(
            path, f"is over the limit of {MAX_BYTES >> 20} MB. Export the contacts without photos"
        )


def _parse_fields(text: str) -> tuple[dict[str, list[str]], bool]:
    """Return one card's values by field name, and whether any field was invalid."""
    values: dict[str, list[str]] = defaultdict(list)
    has_invalid_field = False
    for line in _USED_FIELD.findall(_PADDED_BREAK.sub("=\n", text)):
        try:
            name, value = _parse_field(line)
        except ParseError, ValueError, LookupError:
            has_invalid_field = True
        else:
            values[name].append(" ".join(normalize_text(value).split()))
    return values, has_invalid_field


def _parse_field(line: str) -> tuple[str, str]:
    """Return the upper-case name and the decoded value of one content line."""
    encoded = "QUOTED-PRINTABLE" in line.partition(":")[0].upper()
    name, raw_parameters, text, _ = parseLine(_FOLD.sub("", line.replace("=\n", "") if encoded else line))
    name, parameters = name.upper(), {key.upper(): "".join(rest) for key, *rest in raw_parameters}
    data = text.encode("utf-8", "surrogateescape")
    text = (quopri.decodestring(data) if encoded else data).decode(parameters.get("CHARSET") or "utf-8")
    if len(text) > MAX_NAME_LENGTH:
        raise ValueError(f"the value of {name} exceeds {MAX_NAME_LENGTH:,} characters")
    if name in ("TEL", "EMAIL"):
        return name, _SCHEME.sub("", text.replace("\\", "").strip())
    if name == "BDAY":
        return name, _parse_birthday(text.strip(), parameters.get("X-APPLE-OMIT-YEAR"))
    parts = stringToTextValues(text, listSeparator=";", charList="\\;,nN")
    if name == "N":
        parts = [parts[index].replace(",", " ") for index in _NAME_ORDER if index < len(parts)]
    return name, " ".join(parts)


def _parse_birthday(text: str, omitted_year: str | None) -> str:
    """Return the date in the format of `VCard.birthday`, or "" for a non-date such as "about 1980"."""
    if not (match := _BIRTHDAY.fullmatch(text)):
        return ""
    year, month, day = match.groups()
    has_year = year not in (*_NO_YEAR, omitted_year)
    try:
        date(int(year) if has_year else _LEAP_YEAR, int(month), int(day))
    except ValueError:
        return ""
    return f"{year if has_year else '-'}-{month}-{day}"


def _build_card(values: dict[str, list[str]]) -> VCard | None:
    """Build a card from its field `values`. Return None if it has no name."""
    names = [name for name in values["FN"] + values["N"] + values["ORG"] if name and not is_handle(name)]
    if not names:
        return None
    handles = deduplicate_labels(
        [*(_EXTENSION.sub("", number) for number in values["TEL"]), *values["EMAIL"]]
    )
    return VCard(
        name=names[0],
        handles=list(filter(is_handle, handles)),
        birthday=next(filter(None, values["BDAY"]), None),
    )
