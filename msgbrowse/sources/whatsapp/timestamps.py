"""Regexes for the timestamp that starts an entry. `dates` and `hours` interpret its parts."""

import re
from dataclasses import dataclass

from msgbrowse.sources.whatsapp.calendars import ERA

INVISIBLE = "\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff"  # direction marks, for a character class
_MARKS = rf"[{INVISIBLE}\u200b\u2060]*+"
_SPACES = " \t\xa0\u2000-\u200a\u202f\u3000"
_GAP = rf"[{_SPACES}{INVISIBLE}]"

_DATE_SEPARATOR = rf"{_GAP}*+[./\-\u2010\u2011年月]{_GAP}*+"
DATE = rf"\d{{1,4}}+{_DATE_SEPARATOR}\d\d?+{_DATE_SEPARATOR}\d{{1,4}}+(?:日|{_GAP}?{ERA}(?![^\W\d]))?+"
# Words such as "klo", "PM", "in the evening" or "下午" may stand before the hour, or after the minutes.
HOUR = r"[^\d\n\[\]:(@-]{1,40}+\d\d?+"
MINUTES = rf"{_MARKS}[:.：]{_MARKS}\d\d(?:{_MARKS}[:.：]{_MARKS}\d\d)?+"
WORDS = r"[^\d\n\[\]:]{0,40}?"

# Few locales need these, and typed lines match them more often, so they apply only if the first header does.
_RARE_SEPARATOR = rf"(?:{_DATE_SEPARATOR}| )"
_RARE_DATE = rf"(?:\b{ERA}{_GAP}*+)?\d{{1,4}}+{_RARE_SEPARATOR}\d\d?+{_RARE_SEPARATOR}\d{{1,4}}+(?:日|{_GAP}?{ERA}\b)?+"
_RARE_HOUR = r"[^\d\n\[\]:]{1,40}+\d\d?+"
_RARE_MINUTES = (
    rf":\d\d?+(?::\d\d?+)?+|{MINUTES}|{_GAP}?h{_GAP}?\d\d(?:{_GAP}min{_GAP}\d\d)?| [^\s\d]{{5,12}} \d\d"
)

_DATE_FIRST = rf"({DATE})({HOUR})({MINUTES})({WORDS})"
_RARE_DATE_FIRST = rf"({_RARE_DATE})({_RARE_HOUR})({_RARE_MINUTES})({WORDS})"
_TIME_FIRST = (
    rf"([^\d\n\[\]:]{{0,20}}?\d\d?+)({_RARE_MINUTES})({WORDS})({_RARE_DATE}(?:\.|{_GAP}[^\s\d]\.)?{_MARKS})"
)


@dataclass(frozen=True, slots=True, kw_only=True)
class HeaderFormat:
    """One header syntax. A file uses exactly one, so a line in another syntax was pasted."""

    # Its groups are the leading direction marks, the timestamp's four parts, and the closing separator.
    pattern: re.Pattern[str]
    opening: str
    is_android: bool
    time_first: bool  # the parts are hour, minutes, words, date; otherwise the date leads


HEADER_FORMATS = [
    HeaderFormat(
        pattern=re.compile(rf"\n({_MARKS}){re.escape(opening)}{_MARKS}{timestamp}({closing})"),
        opening=opening,
        is_android=is_android,
        time_first=time_first,
    )
    for timestamp, time_first in ((_DATE_FIRST, False), (_RARE_DATE_FIRST, False), (_TIME_FIRST, True))
    for opening, closing, is_android in (
        ("[", rf"\](?:{_MARKS}[{_SPACES}])?", False),
        ("", rf"[{_SPACES}]{_MARKS}[-–—]{_MARKS}(?:[{_SPACES}]|(?=\r?\n))", True),
        ("", ": ", False),  # a very old iPhone
    )
]

_FEW_WORDS = rf"(?:{_GAP}?[^\s\d\[\]:,-]{{1,12}}+){{0,3}},?{_GAP}?"
# Copied messages carry a header in the copier's style, often without a year, or with the time first.
PASTED = re.compile(
    rf"^(?:\[(?:(?:{_RARE_DATE}|\d\d?[./-]\d\d?){HOUR}{MINUTES}{_FEW_WORDS}|\d\d?{MINUTES}{_FEW_WORDS}{DATE})\]"
    rf"|(?:{DATE}{HOUR}{MINUTES}{_FEW_WORDS}|\d\d?{MINUTES}{_FEW_WORDS}{DATE})\s[-–—])\s[^:：\n]{{1,80}}[:：]",
    re.MULTILINE,
)
