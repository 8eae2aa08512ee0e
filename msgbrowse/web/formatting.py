"""Template filters. Dates are formatted here because `strftime` differs between platforms."""

import calendar
import re
import zlib
from dataclasses import dataclass
from datetime import date
from functools import lru_cache

from flask import Flask
from markupsafe import Markup, escape

from msgbrowse.domain.names import is_phone
from msgbrowse.domain.records import MessageExtras
from msgbrowse.domain.text import format_count, iter_links
from msgbrowse.domain.timestamps import (
    extract_date,
    extract_day_of_month,
    extract_month_number,
    extract_time_of_day,
    truncate_to_day,
    truncate_to_year,
)
from msgbrowse.services.browsing.conversations import format_name
from msgbrowse.sources.registry import APP_NAMES

_MONTHS, _WEEKDAYS = list(calendar.month_name), list(calendar.day_name)
_TAPBACKS = {
    "Loved": "❤️",
    "Liked": "👍",
    "Disliked": "👎",
    "Laughed": "😂",
    "Emphasized": "‼️",
    "Questioned": "❓",
}
_HUE_COUNT = 8
_LINK = Markup('<a href="{}" target="_blank" rel="noopener noreferrer">{}</a>')


def init_app(app: Flask) -> None:
    """Register this module's template filters on `app`."""
    app.jinja_env.filters.update(
        format_app_name=format_app_name,
        format_count=format_count,
        format_day=format_day,
        format_long_day=format_long_day,
        format_month=format_month,
        format_short_time=format_short_time,
        format_age=format_age,
        format_name=format_name,
        get_initials=get_initials,
        get_hue_class=get_hue_class,
        linkify_text=linkify_text,
        extract_time_of_day=extract_time_of_day,
        truncate_to_day=truncate_to_day,
        group_reactions=group_reactions,
        format_size=format_size,
        format_code_spans=format_code_spans,
    )


def format_app_name(source: str) -> str:
    return APP_NAMES.get(source, source.capitalize())


def format_month(ts: str) -> str:
    """Format `ts` as "Mar 2024". A bare year is returned unchanged."""
    return f"{_MONTHS[extract_month_number(ts)][:3]} {truncate_to_year(ts)}" if "-" in ts else ts


def format_day(ts: str) -> str:
    """Format `ts` as "1 Mar 2024"."""
    return f"{extract_day_of_month(ts)} {format_month(ts)}"


def format_long_day(ts: str) -> str:
    """Format `ts` as "Friday, 1 March 2024"."""
    value = extract_date(ts)
    return f"{_WEEKDAYS[value.weekday()]}, {value.day} {_MONTHS[value.month]} {value.year}"


def format_short_time(ts: str) -> str:
    """Format `ts` as a time if it is today, as a day and month if it is this year, and otherwise as a date."""
    today = date.today().isoformat()
    if truncate_to_day(ts) == today:
        return extract_time_of_day(ts)
    return format_day(ts).removesuffix(f" {truncate_to_year(today)}")


def format_age(ts: str) -> str:
    """Format the time since `ts` in its largest whole unit, such as "3 weeks ago"."""
    days = (date.today() - extract_date(ts)).days
    for unit, length in (("year", 365), ("month", 31), ("week", 7), ("day", 1)):
        if days >= length:
            return f"{format_count(days // length, unit)} ago"
    return "today"


@lru_cache(maxsize=4096)
def get_initials(name: str) -> str:
    """Return the initials of the first and last word of `name`, or "#" for a phone number."""
    if is_phone(name):
        return "#"
    # Signal writes "AdaByron"
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name) if " " not in name else name
    words = re.findall(r"[^\W\d_]+", spaced.partition("@")[0])
    return "".join(word[0] for word in words[:1] + words[1:][-1:]).upper() or name[:1]


def get_hue_class(name: str | None) -> str:
    """Return a CSS colour class that depends only on `name`, so that it is the same on every page."""
    return f"hue{zlib.crc32((name or '').replace(' ', '').encode()) % _HUE_COUNT}"


def linkify_text(text: str) -> Markup:
    """Return `text` as escaped HTML, with its URLs as links."""
    segments, position = [], 0
    for link in iter_links(text):
        segments += [escape(text[position : link.start]), _LINK.format(link.url, link.text)]
        position = link.start + len(link.text)
    return Markup("").join([*segments, text[position:]]) if segments else escape(text)


@dataclass(frozen=True, slots=True, kw_only=True)
class Reaction:
    emoji: str
    total: int
    names: list[str]  # may be fewer than `total`, if the export omits names


def group_reactions(extras: MessageExtras) -> list[Reaction]:
    """Return a message's reactions grouped by emoji, with iMessage tapbacks converted to emoji."""
    senders: dict[str, list[str]] = {}
    for sender, emoji in extras["reactions"]:
        senders.setdefault(_TAPBACKS.get(emoji, emoji), []).append(sender)
    counts = extras.get("reaction_counts", {})
    return [
        Reaction(emoji=emoji, total=counts.get(emoji, len(names)), names=[name for name in names if name])
        for emoji, names in senders.items()
    ]


def format_size(byte_count: int) -> str:
    return f"{byte_count / 1e6:,.1f} MB" if byte_count >= 1e6 else f"{max(1, round(byte_count / 1000))} KB"


def format_code_spans(text: str) -> Markup:
    """Return `text` as escaped HTML, with `backticked` spans in <code> elements."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))
