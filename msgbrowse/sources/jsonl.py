"""The parser for msgbrowse's JSON Lines, which a short script can write for any app. See docs/json-lines.md."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from operator import itemgetter
from typing import Any, Literal

from msgspec import Struct

from msgbrowse.domain.names import is_handle
from msgbrowse.domain.records import ConversationKind, MessageExtras, ParsedConversation, ParsedMessage
from msgbrowse.domain.timestamps import truncate_to_second
from msgbrowse.errors import ExportError, UnknownOwnerError
from msgbrowse.sources.export import CandidateFile, ParseOptions
from msgbrowse.sources.files import ExportPath, get_media_root_and_prefix
from msgbrowse.sources.json_entries import SkippedEntries, iter_json_lines
from msgbrowse.sources.row_buffer import RowBuffer
from msgbrowse.sources.text import build_notice, deduplicate_labels, format_local_time, normalize_text

VERSION = 1
_HEADER = re.compile(r'\s*\{[^\n]*"msgbrowse"\s*:')
_MAX_EPOCH_SECONDS = 10**11  # in the year 5138; a larger time is in milliseconds

_ChatKey = tuple[str, str]  # the app and its ID for the chat


class _Reaction(Struct, gc=False):
    emoji: str
    sender: str | None = None


# Unknown fields are rejected; otherwise a misspelt field's values would be dropped silently.
class _Line(Struct, forbid_unknown_fields=True, gc=False):
    msgbrowse: int | None = None
    app: str | None = None

    chat: str | int | None = None
    name: str | None = None
    kind: Literal["direct", "group", "self"] | None = None
    aliases: list[str] | None = None

    time: str | float | None = None
    sender: str | None = None
    sender_id: str | int | None = None
    me: bool | None = None
    text: str | None = None
    quote: str | None = None
    notice: str | None = None
    attachments: list[str | None] | None = None
    reactions: list[_Reaction] | None = None
    edited: bool | None = None


def match_files(file: CandidateFile) -> tuple[str, ...]:
    is_match = file.name.lower().endswith((".jsonl", ".ndjson", ".json")) and _HEADER.match(file.head or "")
    return (file.name,) if is_match else ()


@dataclass(slots=True)
class _ChatDescription:
    """What all lines of one chat say about it. A later line adds to the earlier ones and never erases them."""

    name: str | None = None
    kinds: set[str] = field(default_factory=set)
    # an ordered set, with every name that the chat had
    aliases: dict[str, None] = field(default_factory=dict)
    sender_ids: set[tuple[str, str | int]] = field(default_factory=set)  # (label, ID) pairs

    def add_line(self, line: _Line) -> None:
        self.name = line.name or self.name
        self.aliases |= dict.fromkeys(filter(None, [line.name, *(line.aliases or ())]))
        if line.kind:
            self.kinds.add(line.kind)


def parse_export(files: tuple[ExportPath, ...], options: ParseOptions) -> Iterator[ParsedConversation]:
    """Yield the file's conversations with their messages in time order.

    If lines were skipped, a last conversation without messages carries the warning.
    """
    (file,) = files
    media_root, prefix = get_media_root_and_prefix(file.parent)
    skipped = SkippedEntries()
    lines = iter_json_lines(file, _Line, skipped)
    app = _parse_app_name(file, next(lines, (0, _Line()))[1])
    descriptions: defaultdict[_ChatKey, _ChatDescription] = defaultdict(_ChatDescription)
    rows: RowBuffer[_ChatKey, tuple[Any, ...]] = RowBuffer()
    marks_owner = False
    for line_number, line in lines:
        key = app, str(line.chat)
        try:
            if line.msgbrowse:  # the header of a concatenated file, which may be another app's
                app = _parse_app_name(file, line)
                continue
            if line.chat is None:
                raise ValueError("it has no `chat`")
            if line.name or line.kind or line.aliases:
                descriptions[key].add_line(line)
                if line.time is None and line.text is None:
                    continue
            rows.add(key, tuple(_parse_message(line, prefix)))
        except ValueError as error:
            skipped.add(f"line {line_number}, {error}")
            continue
        marks_owner = marks_owner or line.me is not None
        if line.sender and line.sender_id is not None and not line.me:
            descriptions[key].sender_ids.add((line.sender, line.sender_id))

    for key in rows.list_keys():
        app, chat_id = key
        description = descriptions.pop(key, _ChatDescription())
        messages = [ParsedMessage._make(fields) for fields in sorted(rows.pop_rows(key), key=itemgetter(0))]
        labels = {m.sender for m in messages if m.sender and not m.is_owner}
        if owners := set(filter(options.is_owner, labels)):
            messages = [m._replace(is_owner=True) if m.sender in owners else m for m in messages]
        chat = ParsedConversation(
            name=normalize_text(description.name or chat_id) or "Unnamed",
            kind=ConversationKind.UNSURE,
            messages=messages,
            media_root=media_root,
            native_id=normalize_text(f"{app}:{chat_id}"),
            sender_ids=_build_sender_ids(app, description),
            app=app,
        )
        others = sorted(labels - owners)
        peer_count = len(
            {identifier for label in others for identifier in chat.sender_ids.get(label, {label})}
        )
        if description.kinds == {"direct"} and peer_count > 1 and not (marks_owner or owners):
            raise UnknownOwnerError(file, labels)
        _resolve_kind(chat, description, others, peer_count)
        yield chat
    if warnings := skipped.format_warnings():
        yield ParsedConversation("", ConversationKind.MIXED, [], media_root, warnings=warnings)


def _build_sender_ids(app: str, description: _ChatDescription) -> dict[str, set[str]]:
    """Map each sender label to its IDs: a phone number or address unchanged, any other prefixed with `app`."""
    sender_ids: dict[str, set[str]] = {}
    for label, sender_id in description.sender_ids:
        identifier = normalize_text(str(sender_id))
        # Bare digits are more often a user ID than a phone number.
        is_handle_id = identifier.startswith("+") or ("@" in identifier and is_handle(identifier))
        sender_ids.setdefault(normalize_text(label), set()).add(
            identifier if is_handle_id else f"{app}:{identifier}"
        )
    return sender_ids


def _parse_app_name(file: ExportPath, header: _Line) -> str:
    """Return the case-folded app name in `header`. Raise ExportError if the header is invalid."""
    if header.msgbrowse != VERSION or not (app := normalize_text(header.app or "").casefold()):
        raise ExportError(
            file, f'must start with a line such as {{"msgbrowse": {VERSION}, "app": "Discord"}}'
        )
    return app


def _resolve_kind(
    chat: ParsedConversation, description: _ChatDescription, others: list[str], peer_count: int
) -> None:
    """Set the kind of `chat`, and its name and aliases if it is or may be direct."""
    if len(description.kinds) > 1:
        chat.warnings.append(f"its lines disagree on its `kind` ({', '.join(sorted(description.kinds))})")
        chat.kind = ConversationKind.GROUP if "group" in description.kinds else ConversationKind.UNSURE
    elif description.kinds == {"direct"} and peer_count > 1:
        chat.warnings.append("it is marked as direct, but more than one other person writes in it")
    elif description.kinds:
        chat.kind = ConversationKind(min(description.kinds))
    elif peer_count > 1:
        chat.kind = ConversationKind.GROUP
    aliases = map(normalize_text, description.aliases)
    if chat.kind is ConversationKind.DIRECT:
        chat.name = chat.peer_name = chat.name if description.name or not others else others[0]
        chat.aliases = deduplicate_labels([chat.peer_name, *others, *aliases])
    elif chat.kind is ConversationKind.UNSURE:  # an exclusion by number must hold if the user marks it direct
        chat.aliases = deduplicate_labels(aliases)


def _parse_message(line: _Line, prefix: str) -> ParsedMessage:
    """Convert `line` to a message or notice. `prefix` is prepended to each attachment path."""
    ts = _parse_timestamp(line.time)
    if line.notice:
        return build_notice(ts, normalize_text(line.notice))
    extras: MessageExtras = {}
    if line.quote:
        extras["quoted"] = normalize_text(line.quote)
    if line.attachments:
        extras["attachments"] = [
            prefix + normalize_text(p).removeprefix("./") if p else None for p in line.attachments
        ]
    if line.reactions:
        extras["reactions"] = [
            [normalize_text(r.sender or ""), normalize_text(r.emoji)] for r in line.reactions
        ]
    if line.edited:
        extras["edited"] = True
    body = normalize_text(line.text or "")
    if not (body or line.quote or line.attachments):
        return build_notice(ts, "")
    sender = normalize_text(line.sender or "") or ("Me" if line.me else None)
    return ParsedMessage(ts, sender, bool(line.me), False, body, extras or None)


def _parse_timestamp(time: str | float | None) -> str:
    """Convert an ISO 8601 string or a Unix time to local ISO 8601. Raise ValueError if it is neither."""
    try:
        if isinstance(time, str):
            parsed = datetime.fromisoformat(time)
            return (
                format_local_time(parsed.timestamp())
                if parsed.tzinfo
                else truncate_to_second(parsed.isoformat())
            )
        if time:
            return format_local_time(time / 1000 if time > _MAX_EPOCH_SECONDS else time)
    except ValueError, OverflowError, OSError:
        pass
    raise ValueError("its `time` is neither ISO 8601 nor a Unix time")
