"""Parse signal-export's chat.md (index.md in 1.x), distinguishing entry headers from pasted copies."""

import re
from datetime import datetime
from pathlib import Path

from msgbrowse.domain.records import ParsedMessage
from msgbrowse.domain.timestamps import truncate_to_month
from msgbrowse.errors import ExportError
from msgbrowse.sources.limits import check_header_count
from msgbrowse.sources.signal.entry import (
    DELETED,
    GENERATED_SUFFIXES,
    NO_SENDER,
    OWNER,
    UNNAMED_LABEL,
    parse_markdown_entry,
)
from msgbrowse.sources.text import decode_utf8, find_line_number, normalize_newlines

HEADER = re.compile(r"\n\[(\d\d\d\d-\d\d-\d\d,? \d\d:\d\d(?::\d\d)?)\] ([^:\n]{0,300}):", re.ASCII)


def parse_messages(path: Path, data: bytes, directory: str) -> tuple[list[ParsedMessage], set[str]]:
    """Return the messages and the set of all sender labels."""
    timestamps, labels, texts = _split_entries(path, data, directory)
    messages: list[ParsedMessage] = []
    for ts, label, entry in zip(timestamps, labels, texts, strict=True):
        body = entry.strip()
        if body and not (
            "\n" in body or body[0] == ">" or body.endswith(GENERATED_SUFFIXES) or label == NO_SENDER
        ):
            # This takes half the time of the constructor, which is written in Python.
            messages.append(tuple.__new__(ParsedMessage, (ts, label, label == OWNER, False, body, None)))
        else:
            messages.append(parse_markdown_entry(ts, label, entry, directory, messages))
    return messages, set(labels)


def _split_entries(path: Path, data: bytes, directory: str) -> tuple[list[str], list[str], list[str]]:
    """Return the ISO timestamps, the sender labels and the texts of the entries in `data`."""
    text = normalize_newlines(decode_utf8(path, data))
    check_header_count(HEADER, text)
    parts = HEADER.split(text)
    # The first header follows no newline. Prepending one to `text` would copy it, at up to 4 bytes a character.
    parts[:1] = HEADER.split("\n" + parts[0])
    if preamble := parts[0].strip():
        problem = "expected an entry such as [2025-03-01 09:00:05] Name: text"
        raise ExportError(path, problem, find_line_number(text, preamble))
    raw_timestamps, labels, texts = parts[1::3], parts[2::3], parts[3::3]
    _merge_pasted_headers(
        raw_timestamps, labels, texts, is_chronological=not UNNAMED_LABEL.fullmatch(directory)
    )
    return _convert_timestamps(path, text, raw_timestamps), labels, texts


def _convert_timestamps(path: Path, text: str, raw_timestamps: list[str]) -> list[str]:
    """Return `raw_timestamps` in ISO form. Raise ExportError with its line in `text` if one is not a date."""
    timestamps = "\n".join(raw_timestamps).replace(",", "").replace(" ", "T").split()
    try:
        for ts in timestamps:
            datetime.fromisoformat(ts)
    except ValueError as error:
        invalid = raw_timestamps[timestamps.index(ts)]
        raise ExportError(path, f"{invalid} is not a date", find_line_number(text, f"[{invalid}]")) from error
    return timestamps


def _merge_pasted_headers(
    raw_timestamps: list[str], labels: list[str], texts: list[str], is_chronological: bool
) -> None:
    """Merge each header that follows an unterminated entry into that entry's text, in place.

    An entry is terminated by two spaces and a blank line. Editors remove either, and 1.x has no blank lines,
    so each terminator is required only in a file that uses it.
    """
    unterminated = [index for index, text in enumerate(texts[:-1]) if not text.endswith("  \n")]
    if not unterminated:
        return
    terminated_count = len(texts) - 1 - len(unterminated)
    padded_count = sum("  \n" in texts[index] + "\n" for index in [*unterminated, -1])
    has_padding = 4 * (terminated_count + padded_count) >= len(texts)
    finished = {index for index in unterminated if not has_padding or _is_finished(texts[index])}
    followed_by_blank = {index for index in finished if texts[index].endswith("\n")}
    if 4 * (terminated_count + len(followed_by_blank)) >= terminated_count + len(finished) and (
        terminated_count or followed_by_blank
    ):
        finished = followed_by_blank
    if not has_padding and is_chronological:  # fall back on time: pasted text is older than the conversation
        finished = {
            index
            for index in finished
            if truncate_to_month(raw_timestamps[index + 1]) >= truncate_to_month(raw_timestamps[0])
        }

    pasted = {index + 1 for index in unterminated if index not in finished}
    if not pasted:
        return
    header_indexes = [index for index in range(len(texts)) if index not in pasted]
    for start, end in zip(header_indexes, [*header_indexes[1:], len(texts)], strict=True):
        texts[start] += "".join(
            f"\n[{raw_timestamps[index]}] {labels[index]}:{texts[index]}" for index in range(start + 1, end)
        )
    for column in (raw_timestamps, labels, texts):
        column[:] = [column[index] for index in header_indexes]


def _is_finished(text: str) -> bool:
    """Return whether the entry `text` ends like a complete one: with padding, reactions, a sticker or a deletion."""
    return text.rstrip("\n").endswith("  ") or text.rstrip().endswith((" -)", " ))", DELETED))
