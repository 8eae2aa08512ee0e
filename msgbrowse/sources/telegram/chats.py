"""The parser for Telegram Desktop's result.json, which holds one chat or a whole account's."""

import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from msgbrowse.domain.records import ConversationKind, ParsedConversation, ParsedMessage
from msgbrowse.errors import UnknownOwnerError
from msgbrowse.sources.export import ParseOptions
from msgbrowse.sources.json_entries import SkippedEntries, convert_entry
from msgbrowse.sources.json_stream import JsonStream, open_json
from msgbrowse.sources.limits import check_message_count
from msgbrowse.sources.replies import link_replies
from msgbrowse.sources.telegram.message import Message, parse_message
from msgbrowse.sources.text import deduplicate_labels, normalize_text

_SERVICE_ACCOUNT_ID = 777000  # "Telegram", which sends the login codes
_KINDS = {
    "personal_chat": ConversationKind.DIRECT,
    "bot_chat": ConversationKind.DIRECT,
    "saved_messages": ConversationKind.SELF,
}
_REST_OF_STRING = re.compile(r'(?:[^"\\]|\\.)*+(?=")')
_ESCAPE = re.compile(r'\\(?:(u[0-9A-Fa-f]{4}|["\\/bfnrt])|x([0-9A-Fa-f]{2}))?')
_FIELD = re.compile(r'[ \t]*"\w+": ([^\[{\n].*?),?[ \t]*\n')
_ESCAPE_OR_QUOTE = re.compile(r'(\\.)|"')


class _Person(Struct):
    user_id: int | None = None
    first_name: str | None = None
    last_name: str | None = None
    phone_number: str | None = None


class _Contacts(Struct):
    people: list[_Person] = msgspec.field(default_factory=list, name="list")


class _ChatHeader(Struct):
    type: str = ""
    id: int | None = None
    name: str | None = None


@dataclass
class _Thread:
    """A chat whose owner may not be known yet."""

    header: _ChatHeader = field(default_factory=_ChatHeader)
    messages: list[ParsedMessage] = field(default_factory=list)
    authors: list[str | None] = field(default_factory=list)  # each message's from_id
    skipped: SkippedEntries = field(default_factory=SkippedEntries)


@dataclass
class _Account:
    owner_id: str | None = None
    skipped: SkippedEntries = field(default_factory=SkippedEntries)
    numbers: dict[int | str, list[str]] = field(default_factory=dict)  # by user id and by name


def parse_export(files: tuple[Path, ...], options: ParseOptions) -> Iterator[ParsedConversation]:
    """Yield the file's conversations. Groups are deferred until some chat reveals the owner's ID.

    Raises UnknownOwnerError if none does and `options` has no owner names.
    """
    (path,) = files
    account = _Account()
    deferred = []
    with open_json(path, "Telegram", repair_json) as stream:
        for thread in _iter_threads(stream, account) if stream.peek() else ():
            account.owner_id = account.owner_id or _infer_owner_id(thread)
            if account.owner_id or thread.header.type in _KINDS or thread.header.type.endswith("channel"):
                yield _build_conversation(thread, account, path.parent)
            else:  # a later chat may show who the owner is
                deferred.append(thread)
    senders = {
        author: message.sender
        for thread in deferred
        for author, message in zip(thread.authors, thread.messages, strict=True)
        if author and message.sender
    }
    if senders and not account.owner_id:
        owner_ids = [author for author, label in senders.items() if options.is_owner(label)]
        if not options.owner_names:
            raise UnknownOwnerError(path, set(senders.values()))
        account.owner_id = owner_ids[0] if owner_ids else None
    for thread in deferred:
        yield _build_conversation(thread, account, path.parent)
    if warnings := account.skipped.format_warnings():
        yield ParsedConversation("", ConversationKind.MIXED, [], path.parent, warnings=warnings)


def _iter_threads(stream: JsonStream, account: _Account, is_root: bool = True) -> Iterator[_Thread]:
    """Yield the chats in the next object, which is one chat or, at the root, an account with lists of chats."""
    fields: dict[str, Any] = {}
    thread = _Thread()
    is_account = False
    for key in stream.iter_keys():
        if key == "messages":
            fields[key] = None
            _read_messages(stream, thread)
        elif is_root and key in ("chats", "left_chats"):
            is_account = True
            for inner_key in stream.iter_keys():
                if inner_key != "list":
                    stream.read_value()
                    continue
                for _ in stream.iter_items():
                    yield from _iter_threads(stream, account, is_root=False)
        elif is_root and key == "personal_information":
            is_account = True
            owner = convert_entry(stream.read_value() or {}, _Person, account.skipped, key)
            account.owner_id = _format_author_id(owner.user_id) if owner else None
        elif is_root and key == "contacts":
            _register_phone_numbers(
                convert_entry(stream.read_value() or {}, _Contacts, account.skipped, key) or _Contacts(),
                account,
            )
        else:
            fields[key] = stream.read_value()
    if "messages" in fields:
        thread.header = (
            convert_entry(fields, _ChatHeader, thread.skipped, "the chat's name, type or id") or _ChatHeader()
        )
        yield thread
    elif is_root and fields and not is_account:
        raise ValueError('it has neither "messages" nor "chats"')


def _read_messages(stream: JsonStream, thread: _Thread) -> None:
    """Consume a `messages` array from `stream` into `thread`, and link its replies."""
    messages, ids, parent_ids = thread.messages, [], {}
    for number, _ in enumerate(stream.iter_items(), 1):
        location = f"message {number}"
        message = convert_entry(stream.read_value(), Message, thread.skipped, location, ("forwarded_from",))
        if message is None:
            continue
        if not (parsed := parse_message(message, messages[-1].ts if messages else None)):
            thread.skipped.add(f"{location}, no date")
            continue
        if message.reply_to_message_id and not message.reply_to_peer_id:
            parent_ids[len(messages)] = message.reply_to_message_id
        messages.append(parsed)
        check_message_count(len(messages))
        ids.append(message.id)
        thread.authors.append(None if parsed.is_system else _format_author_id(message.from_id))
    link_replies(messages, ids, parent_ids)


def _format_author_id(from_id: str | int | None) -> str | None:
    return f"user{from_id}" if isinstance(from_id, int) else from_id and sys.intern(from_id)


def _register_phone_numbers(contacts: _Contacts, account: _Account) -> None:
    for person in contacts.people:
        number = normalize_text(person.phone_number or "")
        name = normalize_text(f"{person.first_name or ''} {person.last_name or ''}")
        number = f"+{number[2:]}" if number.startswith("00") else number
        account.numbers.setdefault(person.user_id or name, []).append(number)


def _infer_owner_id(thread: _Thread) -> str | None:
    """Return the owner's author ID if `thread` is a direct chat or Saved Messages that reveals it."""
    header = thread.header
    if header.type not in _KINDS:
        return None
    if header.id is None:  # then the other person is known by the chat's name
        senders = zip(thread.authors, thread.messages, strict=True)
        peer_ids = {author for author, message in senders if message.sender == header.name}
        if len(peer_ids) != 1:
            return None
    elif header.type == "saved_messages":
        return _format_author_id(header.id)
    else:
        peer_ids = {_format_author_id(header.id)}
    return next((author for author in thread.authors if author and author not in peer_ids), None)


def _build_conversation(thread: _Thread, account: _Account, root: Path) -> ParsedConversation:
    """Return the conversation of `thread`. The owner's messages get `is_owner` in `thread.messages` itself."""
    header, messages = thread.header, thread.messages
    kind = _KINDS.get(header.type, ConversationKind.GROUP) if header.type else ConversationKind.UNSURE
    native_id = None if header.id is None else str(header.id)
    unnamed = (
        "Saved Messages" if kind is ConversationKind.SELF else f"Deleted Account {native_id or ''}".strip()
    )
    chat = ParsedConversation(normalize_text(header.name or "") or unnamed, kind, messages, root, native_id)
    chat.warnings = thread.skipped.format_warnings()

    owner_labels = set()
    for author, label in set(zip(thread.authors, map(attrgetter("sender"), messages), strict=True)):
        if author and author == account.owner_id:
            owner_labels.add(label)
        elif author and label:
            chat.sender_ids.setdefault(label, set()).add(author)
    owner_labels -= {None, chat.name, *chat.sender_ids}
    for index, author in enumerate(thread.authors):
        if author == account.owner_id if author else messages[index].sender in owner_labels:
            messages[index] = messages[index]._replace(is_owner=True)

    if (
        kind is ConversationKind.DIRECT
        and len(set().union(*chat.sender_ids.values())) > 1
        and not account.owner_id
    ):
        chat.kind = ConversationKind.UNSURE  # one of the two is the owner, and nothing says which
    elif kind is ConversationKind.DIRECT:
        numbers = [*account.numbers.get(header.id or "", ()), *account.numbers.get(chat.name, ())]
        chat.peer_name = chat.name
        chat.is_automated = header.type == "bot_chat" or header.id == _SERVICE_ACCOUNT_ID
        chat.aliases = deduplicate_labels(
            [chat.name, *(m.sender for m in messages if not m.is_owner), *numbers]
        )
    return chat


def repair_json(text: str, error: json.JSONDecodeError) -> str:
    """Return `text` with the value at `error` fixed, or unchanged. Offsets before that value are preserved.

    Telegram Desktop is known to write invalid JSON. It prints one field per line.
    """
    if error.msg.startswith("Invalid \\"):  # control characters are written as in C: \x01
        start = text.rfind("\\", 0, error.pos + 1)
        if rest := _REST_OF_STRING.match(text, start):
            return text[:start] + _ESCAPE.sub(_fix_escape, rest[0]) + text[rest.end() :]
        return text
    match = _FIELD.match(text, text.rfind("\n", 0, error.pos) + 1)
    if not match or error.pos < match.start(1):
        return text
    value = match[1]
    if not value.startswith('"'):  # a custom emoji's file: "document_id": stickers/a (2).webp
        value = json.dumps(value)
    elif len(value) > 1 and value.endswith('"'):  # quotation marks inside were not escaped
        value = '"' + _ESCAPE_OR_QUOTE.sub(lambda escape: escape[1] or '\\"', value[1:-1]) + '"'
    return text[: match.start(1)] + value + text[match.end(1) :]


def _fix_escape(escape: re.Match[str]) -> str:
    if escape[1]:
        return escape[0]
    return f"\\u00{escape[2]}" if escape[2] else "\\\\"
