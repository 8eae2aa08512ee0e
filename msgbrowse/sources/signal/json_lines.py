"""signal-export's data.json: one JSON object per line."""

import json
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec import Struct

from msgbrowse.domain.records import MessageExtras, ParsedMessage
from msgbrowse.domain.timestamps import truncate_to_second
from msgbrowse.errors import ExportError
from msgbrowse.sources.json_entries import SkippedEntries, convert_entry
from msgbrowse.sources.limits import check_json_containers, check_message_count
from msgbrowse.sources.signal.entry import (
    DELETED,
    GENERATED_SUFFIXES,
    NO_NAME,
    NO_SENDER,
    OWNER,
    build_message,
    parse_markdown_entry,
    resolve_attachment_path,
    strip_quote_markers,
)
from msgbrowse.sources.text import decode_utf8, make_storable, normalize_text


class _Sticker(Struct, rename="camel", gc=False):
    id: str | int = ""
    pack_id: str = ""
    extension: str | None = None


class _Attachment(Struct, gc=False):
    path: str | None = None


class _Entry(Struct, gc=False):
    date: datetime
    sender: str | None  # 3.8 writes null for a group's member who has no name
    body: str | None = None
    quote: str | None = None
    sticker: _Sticker | str | None = None
    reactions: tuple[tuple[str | None, ...], ...] | None = None
    attachments: tuple[_Attachment, ...] | None = None
    deleted: bool = False
    call: bool | None = None


_DECODER = msgspec.json.Decoder(_Entry)


def parse_messages(
    path: Path, data: bytes, directory: str, skipped: SkippedEntries
) -> tuple[list[ParsedMessage], set[str]]:
    """Return the messages and the set of all sender labels."""
    entries = _decode_entries(path, data, skipped)
    labels = {sender: normalize_text(sender or NO_SENDER) for sender in {entry.sender for entry in entries}}
    messages: list[ParsedMessage] = []
    for entry in entries:
        ts, label, text = truncate_to_second(entry.date.isoformat()), labels[entry.sender], entry.body or ""
        body = text.strip()
        has_extras = entry.quote or entry.reactions or entry.attachments or entry.sticker or entry.deleted
        if (
            body
            and body.isprintable()
            and not (has_extras or entry.call or body.endswith(GENERATED_SUFFIXES) or label == NO_SENDER)
        ):
            messages.append(ParsedMessage(ts, label, label == OWNER, False, body))
        elif not has_extras and text.endswith("\n"):  # an --old merge copies Markdown entries into `body`
            messages.append(parse_markdown_entry(ts, label, make_storable(text), directory, messages))
        else:
            body = DELETED if entry.deleted else normalize_text(body)
            messages.append(build_message(ts, label, body, _build_extras(entry, directory), entry.call))
    return messages, {NO_NAME if sender is None else label for sender, label in labels.items()}


def _decode_entries(path: Path, data: bytes, skipped: SkippedEntries) -> list[_Entry]:
    """Decode the JSON lines in `data`, counting invalid entries in `skipped`. Raise ExportError on invalid JSON."""
    check_message_count(data.count(b"\n"))
    try:
        return _DECODER.decode_lines(data)
    except ValueError, RecursionError:
        pass
    # The slower fallback locates the invalid line, and accepts the lone surrogate in a truncated quote.
    entries = []
    for line_number, line in enumerate(decode_utf8(path, data).split("\n"), 1):
        try:
            check_json_containers(line)
            if line.strip():
                entries.append(
                    convert_entry(json.loads(line), _Entry, skipped, f"line {line_number}", ("sender",))
                )
        except (ValueError, RecursionError) as error:
            problem = error.msg if isinstance(error, json.JSONDecodeError) else error
            raise ExportError(path, f"is not a signal-export entry ({problem})", line_number) from error
    if entries and not any(entries):
        raise ExportError(path, f"holds no signal-export entry ({skipped.first_location})")
    return list(filter(None, entries))


def _build_extras(entry: _Entry, directory: str) -> MessageExtras:
    """Return the entry's quote, reactions, sticker and attachments. `directory` is its conversation's."""
    extras: MessageExtras = {}
    if entry.quote and (quoted := strip_quote_markers(entry.quote)):
        extras["quoted"] = quoted
    if entry.reactions:
        extras["reactions"] = [
            [normalize_text(pair[0] or ""), normalize_text(pair[-1] or "")]
            for pair in entry.reactions
            if pair
        ]
    paths = [file.path for file in entry.attachments or ()]
    if isinstance(sticker := entry.sticker, _Sticker) and sticker.extension:
        paths.insert(0, f"../exported_stickers/{sticker.pack_id}/{sticker.id}.{sticker.extension}")
    elif sticker:
        paths.insert(0, None)
    if paths:
        extras["attachments"] = [resolve_attachment_path(directory, path or "") for path in paths]
    return extras
