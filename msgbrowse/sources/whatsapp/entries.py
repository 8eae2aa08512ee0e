"""Split a WhatsApp text export into entries, distinguishing real headers from pasted ones."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import compress, islice
from pathlib import Path

from msgbrowse.errors import ExportError
from msgbrowse.sources.limits import check_header_count
from msgbrowse.sources.text import find_line_number, normalize_newlines
from msgbrowse.sources.whatsapp import phrases
from msgbrowse.sources.whatsapp.dates import get_date_layout, infer_date_order, parse_date
from msgbrowse.sources.whatsapp.hours import RawHour, extract_time_words, parse_hours, parse_minutes
from msgbrowse.sources.whatsapp.labels import split_labels, strip_direction_marks
from msgbrowse.sources.whatsapp.timestamps import HEADER_FORMATS, HeaderFormat

DIRECTION_MARKS = ("\u200e", "\u200f")  # an iPhone puts one before whatever it generates
_FIELDS_PER_ENTRY = 7  # the groups of a header pattern, plus the text up to the next header
_MAX_DELIVERY_DELAY = timedelta(minutes=10)
_MAX_CLOCK_CHANGE = timedelta(hours=2)
_MAX_TIME_ZONE_SHIFT = timedelta(hours=26)  # the largest backward step that a change of time zone can cause
_MAX_PASTED_ENTRIES = 200


@dataclass(slots=True)
class Entry:
    ts: str
    label: str | None  # None for an Android notice
    text: str
    has_direction_mark: bool  # the line began with a direction mark, as an iPhone's media lines do


@dataclass(frozen=True, slots=True, kw_only=True)
class Transcript:
    entries: list[Entry]
    is_android: bool = False
    preamble: str = ""  # the text before the first header


def detect_header_format(text: str) -> HeaderFormat | None:
    """Return the format of the first header in `text`, or None. One undated line may precede it."""
    lines = islice(filter(str.strip, text[:4096].strip().split("\n")), 2)
    return next(
        (
            header_format
            for line in lines
            for header_format in HEADER_FORMATS
            if header_format.pattern.match(f"\n{line}\n")
        ),
        None,
    )


def split_entries(path: Path, text: str, date_order: str | None) -> Transcript:
    """Split `text` into entries with ISO timestamps. Pasted headers stay in the enclosing entry."""
    text = text if "\n" in text else normalize_newlines(text)
    if not (header_format := detect_header_format(text)):
        if not text.strip() or ("end-to-end" in text and "\n" not in text.strip()):
            return Transcript(entries=[])
        raise ExportError(path, "expected a line such as 04/03/2025, 09:15 - Name: text", 1)
    check_header_count(header_format.pattern, text)
    preamble, *parts = header_format.pattern.split("\n" + text.lstrip() + "\n" * (not text.endswith("\n")))
    marks, *timestamp_columns, closings, remainders = (
        parts[group::_FIELDS_PER_ENTRY] for group in range(_FIELDS_PER_ENTRY)
    )
    dates, hours, minutes, words = (
        (timestamp_columns[-1], *timestamp_columns[:-1]) if header_format.time_first else timestamp_columns
    )
    clocks = list(zip(hours, words, strict=True))
    iso_hours = parse_hours(set(clocks))
    iso_minutes = list(map(parse_minutes, minutes))

    # An iPhone ends entries with CRLF, and the lines inside one with a bare LF.
    after_cr = [True, *(remainder.endswith("\r") for remainder in remainders[:-1])]
    uses_crlf = not header_format.is_android and (
        remainders[0].endswith(("\r", "\r\n")) or 2 * sum(after_cr[1:]) > len(remainders)
    )
    layouts = list(zip(map(get_date_layout, dates), map(len, iso_minutes), strict=True))
    has_file_layout = [
        layout == layouts[0] and (cr or not uses_crlf) for layout, cr in zip(layouts, after_cr, strict=True)
    ]
    order = infer_date_order(path, list(compress(dates, has_file_layout)), date_order)

    day_by_text = {day: parse_date(day, order) for day in set(dates)}
    times = zip(
        map(day_by_text.__getitem__, dates), map(iso_hours.__getitem__, clocks), iso_minutes, strict=True
    )
    entries = [
        Entry(day + hour + minute if day and hour and minute else "", label, remainder, mark != "")
        for (day, hour, minute), (label, remainder), mark in zip(
            times, split_labels(remainders), marks, strict=True
        )
    ]
    for index in _find_timestamps_in_bodies(entries, clocks, iso_hours):
        entries[index].ts, has_file_layout[index] = "", False

    has_exact_boundaries = uses_crlf and text.count("\n") > text.count("\r\n") + 1
    pasted = _find_pasted_entries(
        entries, has_file_layout, has_exact_boundaries, () if header_format.is_android else DIRECTION_MARKS
    )
    parent_index = 0
    continuations: dict[int, list[str]] = {}
    for index, entry in enumerate(entries):
        if index in pasted or not entry.ts:
            raw_timestamp = "".join(column[index] for column in timestamp_columns)
            if index not in pasted:
                raise _build_timestamp_error(
                    path,
                    text,
                    raw_timestamp,
                    bool(extract_time_words(clocks[index])) and not iso_hours[clocks[index]],
                )
            # the separator that PASTED recognises
            closing = " - " if closings[index] == ": " and entry.ts else closings[index]
            continuations.setdefault(parent_index, [entries[parent_index].text]).append(
                header_format.opening + raw_timestamp + closing + remainders[index]
            )
        else:
            parent_index = index
    for index, pieces in continuations.items():
        entries[index].text = "\n".join(pieces)
    real_entries = (
        [entry for index, entry in enumerate(entries) if index not in pasted] if pasted else entries
    )
    return Transcript(entries=real_entries, is_android=header_format.is_android, preamble=preamble.strip())


def _find_timestamps_in_bodies(
    entries: list[Entry], clocks: list[RawHour], iso_hours: dict[RawHour, str]
) -> list[int]:
    """Return the indexes of message body lines that resemble headers, such as "14/03/25 at 9:00 - dinner".

    They have time words that this phone does not write, and no known sender.
    """
    has_words = bool(extract_time_words(clocks[0]))
    unexpected = {
        clock
        for clock, hour in iso_hours.items()
        if not hour or (extract_time_words(clock) and not has_words)
    }
    if not unexpected:
        return []
    senders = {entry.label for entry, clock in zip(entries, clocks, strict=True) if clock not in unexpected}
    return [
        index
        for index, (entry, clock) in enumerate(zip(entries, clocks, strict=True))
        if index
        and clock in unexpected
        and (entry.label is None or not (has_words or entry.label in senders))
    ]


def _build_timestamp_error(
    path: Path, text: str, raw_timestamp: str, has_unknown_period: bool
) -> ExportError:
    """Return the error for an invalid `raw_timestamp`, with its line number in `text`."""
    problem = (
        f"cannot tell the time of day in {raw_timestamp}. Set the phone to a 24-hour clock and export the chat again"
        if has_unknown_period
        else f"{raw_timestamp} is not a date"
    )
    return ExportError(path, problem, find_line_number(text, raw_timestamp))


def _find_pasted_entries(
    entries: list[Entry], has_file_layout: list[bool], has_exact_boundaries: bool, marks: tuple[str, ...]
) -> set[int]:
    """Return the indexes of entries that were pasted into another message.

    If `has_exact_boundaries` is set, line endings identify every real header and timestamp order is ignored.
    """
    backward_steps = {}  # for each suspect entry, how far it goes back in time
    last_ts = second_last_ts = ""
    message_counts = Counter(entry.label for entry in entries if entry.label)
    for index, entry in enumerate(entries):
        if index and not (has_file_layout[index] and entry.ts):
            backward_steps[index] = _compute_backward_step(entry.ts, last_ts)
        elif entry.label is None or entry.text.startswith(marks):
            continue  # notices are often out of order, and cannot be copied
        elif (
            entry.ts < last_ts
            and not has_exact_boundaries
            and (entry.ts < second_last_ts or not second_last_ts)
        ):
            backward_steps[index] = _compute_backward_step(entry.ts, last_ts)
            is_third_sender = (
                len(message_counts) == 3
                and message_counts[entry.label] == 1
                and backward_steps[index] > _MAX_DELIVERY_DELAY
            )
            # A notice cannot contain pasted lines.
            after_notice = index - 1 not in backward_steps and _is_notice(entries[index - 1], marks)
            if (
                after_notice
                or (backward_steps[index] <= _MAX_CLOCK_CHANGE and not is_third_sender)
                or not _resumes_from_timestamp(entries, index, last_ts)
            ):
                del backward_steps[index]
                last_ts = second_last_ts = entry.ts
        else:
            last_ts, second_last_ts = entry.ts, last_ts
    if not backward_steps:
        return set()
    senders = Counter(entry.label for index, entry in enumerate(entries) if index not in backward_steps)
    pasted = set()
    for index, step in backward_steps.items():
        is_unknown_sender = entries[index].label not in senders
        if not entries[index].ts:
            is_pasted = is_unknown_sender or not has_file_layout[index]
        else:
            is_pasted = is_unknown_sender or step > (
                _MAX_TIME_ZONE_SHIFT if has_file_layout[index] else timedelta(0)
            )
        if is_pasted:
            pasted.add(index)
    return pasted


def _is_notice(entry: Entry, marks: tuple[str, ...]) -> bool:
    is_event = phrases.EVENT.fullmatch(strip_direction_marks(entry.text).strip().lower())
    return entry.label is None or entry.text.startswith(marks) or bool(is_event)


def _compute_backward_step(ts: str, last_ts: str) -> timedelta:
    return datetime.fromisoformat(last_ts) - datetime.fromisoformat(ts) if ts and last_ts else timedelta(0)


def _resumes_from_timestamp(entries: list[Entry], index: int, last_ts: str) -> bool:
    """Return whether the chat reaches `last_ts` again, or ends, within _MAX_PASTED_ENTRIES of `index`."""
    following = entries[index : index + _MAX_PASTED_ENTRIES]
    return len(following) < _MAX_PASTED_ENTRIES or any(entry.ts >= last_ts for entry in following)
