"""The parser for Signal Desktop's "Export chat history": main.jsonl, with interleaved chats, beside files/."""

import re
from collections.abc import Iterator
from hashlib import sha256
from operator import itemgetter
from pathlib import Path
from typing import Any

from msgbrowse.domain.records import ConversationKind, ParsedConversation, ParsedMessage
from msgbrowse.errors import ExportError
from msgbrowse.sources.export import CandidateFile, ParseOptions
from msgbrowse.sources.files import ExportPath, get_media_root_and_prefix
from msgbrowse.sources.json_entries import SkippedEntries, iter_json_lines
from msgbrowse.sources.row_buffer import RowBuffer
from msgbrowse.sources.signal.desktop_items import ItemParser, get_sent_time
from msgbrowse.sources.signal.desktop_schema import Contact, Line, Recipient
from msgbrowse.sources.signal.entry import OWNER
from msgbrowse.sources.text import deduplicate_labels, normalize_text

_HEADER = re.compile(r'\s*\{[^\n]*"backupTimeMs"')
_Row = tuple[int, int | None, tuple[Any, ...]]  # milliseconds, the author's ID, the message's fields


def match_files(file: CandidateFile) -> tuple[str, ...]:
    is_in_export = file.name == "main.jsonl" and (
        "metadata.json" in file.siblings or file.directory.name.startswith("signal-export")
    )
    is_match = is_in_export or (file.name.lower().endswith(".jsonl") and _HEADER.match(file.head or ""))
    return (file.name,) if is_match else ()


def parse_export(files: tuple[ExportPath, ...], options: ParseOptions) -> Iterator[ParsedConversation]:
    """Yield the file's conversations with their messages in time order, except Signal's release notes.

    If lines were skipped, a last conversation without messages carries the warning.
    """
    (file,) = files
    media_root, _ = get_media_root_and_prefix(file.parent)
    item_parser, skipped = ItemParser(file.parent), SkippedEntries()
    recipients: dict[int | None, Recipient] = {}
    recipient_id_by_chat: dict[int | None, int | None] = {}
    rows: RowBuffer[int | None, _Row] = RowBuffer()
    line_number = 0
    for line_number, line in iter_json_lines(file, Line, skipped):
        if item := line.chat_item:
            try:
                if item.chat_id is None:
                    raise ValueError("it names no chat")
                time = get_sent_time(item)
                rows.add(item.chat_id, (time, item.author_id, tuple(item_parser.parse_item(item, time))))
            except ValueError as error:
                skipped.add(f"line {line_number}, {error}")
        elif line.recipient:
            recipients[line.recipient.id] = line.recipient
            _register_recipient(line.recipient, item_parser)
        elif line.chat:
            recipient_id_by_chat[line.chat.id] = line.chat.recipient_id
    # more than the header and the account
    if line_number > 2 and not (recipients or recipient_id_by_chat or rows.list_keys()):
        raise ExportError(file, 'holds no Signal chats. Expected the file that "Export chat history" writes')

    for chat_id in rows.list_keys():
        recipient = recipients.get(recipient_id_by_chat.get(chat_id)) or Recipient()
        sorted_rows = sorted(rows.pop_rows(chat_id), key=itemgetter(0))
        if recipient.release_notes is not None:
            continue
        chat = _build_conversation(recipient, media_root)
        chat.messages = [ParsedMessage._make(fields) for _, _, fields in sorted_rows]
        for author_id in {author_id for _, author_id, _ in sorted_rows}:
            contact = recipients[author_id].contact if author_id in recipients else None
            if (
                contact
                and author_id in item_parser.labels
                and (identifier := _format_phone_number(contact) or contact.aci)
            ):
                chat.sender_ids.setdefault(item_parser.labels[author_id], set()).add(
                    normalize_text(identifier)
                )
        yield chat
    if warnings := skipped.format_warnings():
        yield ParsedConversation("", ConversationKind.MIXED, [], media_root, warnings=warnings)


def _register_recipient(recipient: Recipient, item_parser: ItemParser) -> None:
    if recipient.self is not None:
        item_parser.owner_id, item_parser.labels[recipient.id] = recipient.id, OWNER
    elif recipient.contact and (names := _list_names(recipient.contact)):
        item_parser.labels[recipient.id] = item_parser.names_by_aci[recipient.contact.aci] = names[0]


def _build_conversation(recipient: Recipient, media_root: Path) -> ParsedConversation:
    """Return the conversation with `recipient`, without messages."""
    if recipient.self is not None:
        return ParsedConversation("Note to Self", ConversationKind.SELF, [], media_root, "self")
    if group := recipient.group:
        title = group.snapshot and group.snapshot.title and group.snapshot.title.title
        # The master key grants access to the group, so only its hash is stored.
        native_id = group.master_key and sha256(normalize_text(group.master_key).encode()).hexdigest()[:32]
        return ParsedConversation(
            normalize_text(title or "") or "Unnamed group",
            ConversationKind.GROUP,
            [],
            media_root,
            native_id or None,
        )
    if contact := recipient.contact:
        names = _list_names(contact)
        name = names[0] if names else "Unknown contact"
        return ParsedConversation(
            name,
            ConversationKind.DIRECT,
            [],
            media_root,
            normalize_text(contact.aci or "") or None,
            name,
            names,
        )
    return ParsedConversation(
        "Unknown chat",
        ConversationKind.MIXED,
        [],
        media_root,
        warnings=["the export does not say whose chat it is"],
    )


def _list_names(contact: Contact) -> list[str]:
    """Return all of the contact's names and handles, with Signal's display name first."""
    pairs = [
        (contact.nickname.given, contact.nickname.family) if contact.nickname else (),
        (contact.system_given_name, contact.system_family_name),
        (contact.profile_given_name, contact.profile_family_name),
        (_format_phone_number(contact),),
        (contact.username,),
    ]
    return deduplicate_labels(normalize_text(" ".join(filter(None, pair))) for pair in pairs)


def _format_phone_number(contact: Contact) -> str | None:
    return f"+{contact.e164}" if contact.e164 else None
