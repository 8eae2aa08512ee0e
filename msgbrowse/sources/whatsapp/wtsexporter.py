"""The parser for WhatsApp-Chat-Exporter's result.json: one object of chats, keyed by JID."""

from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path
from typing import Any

from msgspec import Struct

from msgbrowse.domain.names import is_phone
from msgbrowse.domain.records import ConversationKind, MessageExtras, ParsedConversation, ParsedMessage
from msgbrowse.sources.export import ParseOptions
from msgbrowse.sources.json_entries import SkippedEntries, convert_entry
from msgbrowse.sources.json_stream import JsonStream, open_json
from msgbrowse.sources.limits import check_message_count
from msgbrowse.sources.replies import link_replies
from msgbrowse.sources.text import deduplicate_labels, format_local_time, normalize_text, prefix_sender

_NON_CHAT_JIDS = ("status@broadcast", "000000000000000")  # the second is the call log
_MISSING_MEDIA_TEXT = "The media is missing"
_MAX_EPOCH_SECONDS = 10**10  # a larger time counts milliseconds
_MAX_PHONE_DIGITS = 13  # digits; WhatsApp's anonymous ids are longer


class _Message(Struct, gc=False):
    from_me: bool | int
    timestamp: float
    key_id: str | int | None = None
    data: str | int | None = None
    sender: str | int | None = None
    media: bool = False
    meta: bool = False
    mime: str | None = None
    caption: str | None = None
    reply: str | int | None = None
    quoted_data: str | None = None
    reactions: dict[str, str | None] | None = None


class _ChatHeader(Struct):
    name: str | None = None
    type: str | None = None
    media_base: str | None = None


def parse_export(files: tuple[Path, ...], options: ParseOptions) -> Iterator[ParsedConversation]:
    """Yield one conversation for each JID, except status updates and the call log."""
    with open_json(files[0], "wtsexporter") as stream:
        for jid in stream.iter_keys() if stream.peek() else ():
            skipped = SkippedEntries()
            header, rows = _read_chat(stream, jid, skipped)
            if jid not in _NON_CHAT_JIDS:
                chat = _build_conversation(normalize_text(jid), header, rows, files[0].parent, options)
                chat.warnings = skipped.format_warnings()
                yield chat


def _read_chat(stream: JsonStream, jid: str, skipped: SkippedEntries) -> tuple[_ChatHeader, list[_Message]]:
    """Consume one chat's object from `stream`, and return its header and its valid messages in time order."""
    fields: dict[str, Any] = {}
    rows: list[_Message | None] | None = None
    for key in stream.iter_keys():
        if key == "messages":
            rows = []
            for row_id in stream.iter_keys():
                rows.append(convert_entry(stream.read_value(), _Message, skipped, f"row {row_id}"))
                check_message_count(len(rows))
        else:
            fields[key] = stream.read_value()
    if rows is None and "@" not in jid and jid not in _NON_CHAT_JIDS:
        raise ValueError('a chat has no "messages"')
    header = convert_entry(fields, _ChatHeader, skipped, "the chat's name or type") or _ChatHeader()
    return header, sorted(filter(None, rows or ()), key=attrgetter("timestamp"))


def _build_conversation(
    jid: str, header: _ChatHeader, rows: list[_Message], root: Path, options: ParseOptions
) -> ParsedConversation:
    """Return the conversation with the WhatsApp ID `jid`, whose domain says whether it is direct or a group."""
    user, _, server = jid.partition("@")
    number = f"+{user}" if server == "s.whatsapp.net" else None  # a @lid is no phone number
    name = normalize_text(header.name or "") or number or jid
    is_direct = server in ("s.whatsapp.net", "lid")
    messages = [_parse_row(row, header, name if is_direct else None) for row in rows]
    if parent_ids := {index: row.reply for index, row in enumerate(rows) if row.reply}:
        link_replies(messages, [row.key_id for row in rows], parent_ids)
    chat = ParsedConversation(
        name, ConversationKind.DIRECT if is_direct else ConversationKind.GROUP, messages, root, jid
    )
    labels = deduplicate_labels([name, number, jid])
    if is_direct and all(m.is_owner or m.is_system for m in messages) and any(map(options.is_owner, labels)):
        chat.kind = ConversationKind.SELF
    elif is_direct:
        chat.peer_name = name
        chat.aliases = deduplicate_labels([*labels, *(m.sender for m in messages if not m.is_owner)])
    for label in {m.sender for m in messages if m.sender and not m.is_owner}:
        if sender_id := (number or jid) if is_direct else _parse_member_id(label):
            chat.sender_ids[label] = {sender_id}
    return chat


def _parse_member_id(label: str) -> str | None:
    """Return the ID of a group member labelled with digits. A member labelled with a name has none."""
    if not (label.isdecimal() and is_phone(label)):
        return None
    return f"+{label}" if len(label) <= _MAX_PHONE_DIGITS else f"{label}@lid"


def _parse_row(row: _Message, header: _ChatHeader, default_sender: str | None) -> ParsedMessage:
    """Convert `row` to a message or notice. `default_sender` applies to a received row that names no sender."""
    ts = format_local_time(row.timestamp / 1000 if row.timestamp > _MAX_EPOCH_SECONDS else row.timestamp)
    extras: MessageExtras = {}
    if row.reactions:
        extras["reactions"] = [
            [normalize_text(reactor), normalize_text(emoji)]
            for reactor, emoji in row.reactions.items()
            if emoji
        ]
    body = _parse_text(row.data)
    sender = "Me" if row.from_me else _parse_text(row.sender) or default_sender
    if row.media:
        is_missing = row.meta or body in ("", _MISSING_MEDIA_TEXT)
        extras["attachments"] = [
            None if is_missing else normalize_text(header.media_base or "") + body.replace("\\", "/")
        ]
        body = _parse_text(row.caption)
        may_be_audio = is_missing or (row.mime or "").startswith("audio")
        if may_be_audio and header.type == "android" and len(body) > 1 and body[0] == body[-1] == '"':
            extras["preview"], body = body[1:-1], ""  # a voice note's transcript
    elif row.meta or not body:
        if body:
            extras["event"] = prefix_sender(sender, body) if body.startswith("Location") else body
        return ParsedMessage(ts, None, False, True, "", extras or None)
    if row.quoted_data and (quoted := normalize_text(row.quoted_data)):
        extras["quoted"] = quoted
    elif row.reply:
        extras["reply"] = True
    return ParsedMessage(ts, sender, bool(row.from_me), False, body, extras or None)


def _parse_text(text: str | int | None) -> str:
    return "" if text is None else normalize_text(str(text).replace("<br>", "\n"))
