"""The parser for Apple's chat.db, from a Mac or an unencrypted iPhone backup, one conversation at a time."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path, PurePath
from urllib.parse import quote

from msgbrowse.domain.records import ConversationKind, ParsedConversation, ParsedMessage
from msgbrowse.errors import ExportError
from msgbrowse.sources.export import CandidateFile, ParseOptions
from msgbrowse.sources.imessage.db_chats import get_columns, load_chats, load_handles
from msgbrowse.sources.imessage.db_messages import MessageTable
from msgbrowse.sources.imessage.labels import ME, ORPHANS, quote_third_party_messages
from msgbrowse.sources.imessage.sms_tapbacks import separate_sms_tapbacks
from msgbrowse.sources.replies import link_replies

_BACKUP_FILE_NAME = "3d0d7e5fb2ce288813306e4d4636395e047a3d28"
_SQLITE_HEADER = "SQLite format 3"
_MAX_ROUND_TRIP = timedelta(seconds=10)  # the round trip through Apple's servers
_SEARCH_RADIUS = 5  # notes sent in a burst may all precede the first received copy


def match_files(file: CandidateFile) -> tuple[str, ...]:
    """Match a chat.db or sms.db with its -wal file, a renamed copy, or the database in an iPhone backup."""
    name = file.name
    if name in ("Manifest.db", "Manifest.plist") and (file.directory / "3d" / _BACKUP_FILE_NAME).exists():
        return (f"3d/{_BACKUP_FILE_NAME}",)
    is_renamed_copy = (
        name.startswith(("chat", "sms")) and name.endswith(".db") and _SQLITE_HEADER in (file.head or "")
    )
    if name not in ("chat.db", "sms.db", _BACKUP_FILE_NAME) and not is_renamed_copy:
        return ()
    return (name, f"{name}-wal") if f"{name}-wal" in file.siblings else (name,)


def parse_export(files: tuple[Path, ...], options: ParseOptions) -> Iterator[ParsedConversation]:
    """Yield the conversations in one snapshot of the database, which is opened read-only."""
    path = files[0]
    with path.open("rb") as file:  # unlike SQLite's, this error gives the cause
        head = file.read(len(_SQLITE_HEADER))
    if not head:
        return
    if head != _SQLITE_HEADER.encode():
        raise ExportError(path, "is not a SQLite database. An iPhone backup must be made without encryption")
    # Without a WAL file, `immutable` prevents SQLite from creating files in the user's directory.
    uri = f"{build_sqlite_uri(path)}?{'mode=ro' if len(files) > 1 else 'immutable=1'}"
    try:
        with closing(sqlite3.connect(uri, uri=True, check_same_thread=False, isolation_level=None)) as db:
            db.text_factory = lambda data: data.decode(errors="replace")
            db.execute("BEGIN")  # a consistent snapshot while Messages keeps writing
            yield from _load_conversations(db, path.parent, options)
    except (sqlite3.Error, ValueError) as error:
        raise ExportError(path, f"cannot be read as a Messages database ({error})") from error


def build_sqlite_uri(path: PurePath) -> str:
    """Return a file URI for `path`. SQLite rejects a URI host, so a UNC host is moved into the URI's path."""
    return "file:///" + quote(os.fsencode(path.as_posix().removeprefix("/")), safe="/:")


def _load_conversations(
    db: sqlite3.Connection, root: Path, options: ParseOptions
) -> Iterator[ParsedConversation]:
    """Yield each conversation with its messages, and last the messages that belong to no chat.

    `root` is the base directory of attachments. Creates temporary tables in `db`.
    """
    handles = load_handles(db)
    chats = [
        *load_chats(db, handles, root, options),
        (ParsedConversation(ORPHANS, ConversationKind.MIXED, [], root, ORPHANS), []),
    ]
    _index_conversation_messages(db, [rows for _, rows in chats])
    table = MessageTable(db, handles)
    for conversation_index, (chat, _) in enumerate(chats):
        peer_handle = chat.native_id if chat.peer_name else None
        messages, guids, parent_guids = table.load_messages(conversation_index, peer_handle)
        separate_sms_tapbacks(messages)
        if peer_handle:
            quote_third_party_messages(messages, chat.aliases)
        duplicate_indexes = resolve_self_notes(messages) if chat.kind is ConversationKind.SELF else set()
        link_replies(messages, guids, parent_guids)
        if duplicate_indexes:
            messages = [message for index, message in enumerate(messages) if index not in duplicate_indexes]
        senders = {m.sender for m in messages if m.sender and not m.is_owner}
        yield replace(chat, messages=messages, sender_ids={handle: {handle} for handle in senders})


def _index_conversation_messages(db: sqlite3.Connection, chat_rows: list[list[int]]) -> None:
    """Create the temporary table `member`, which maps each conversation index to its message IDs.

    `chat_rows` holds each conversation's chat row IDs. The last conversation gets the messages that have no
    chat. The table makes queries independent of the file's own indexes.
    """
    db.execute("CREATE TEMP TABLE part(chat_id INTEGER PRIMARY KEY, conversation INTEGER)")
    db.executemany(
        "INSERT INTO part VALUES (?, ?)",
        [(row_id, index) for index, rows in enumerate(chat_rows) for row_id in rows],
    )
    db.execute(
        """CREATE TEMP TABLE member(conversation INTEGER, message_id INTEGER, deleted INTEGER,
        PRIMARY KEY (conversation, message_id)) WITHOUT ROWID"""
    )
    for deleted, table in enumerate(("chat_message_join", "chat_recoverable_message_join")):
        if get_columns(db, table):
            db.execute(
                f"""INSERT OR IGNORE INTO member
                SELECT conversation, message_id, {deleted} FROM {table} JOIN part USING (chat_id)"""
            )
    db.execute(
        """INSERT INTO member
        SELECT ?, ROWID, 0 FROM message WHERE ROWID NOT IN (SELECT message_id FROM member)""",
        (len(chat_rows) - 1,),
    )


def resolve_self_notes(messages: list[ParsedMessage]) -> set[int]:
    """Mark every note in `messages` as the owner's, in place, and return the indexes of the duplicates.

    Messages stores a note to self twice, as sent and as received, often with text in only one of the two.
    """
    paired: set[int] = set()
    duplicates = set()
    for index, received in enumerate(messages):
        if received.is_owner or received.is_system:
            continue
        nearby = [
            other_index
            for other_index in range(
                max(0, index - _SEARCH_RADIUS), min(len(messages), index + _SEARCH_RADIUS + 1)
            )
            if other_index not in paired
            and _get_time_difference(messages[other_index], received) <= _MAX_ROUND_TRIP
        ]
        copies = [
            other_index
            for other_index in nearby
            if messages[other_index].is_owner
            and _get_content_key(messages[other_index]) == _get_content_key(received)
        ]
        blanks = [
            other_index
            for other_index in nearby
            if messages[other_index].is_system and not messages[other_index].extras
        ]
        if copies or blanks:
            paired.add((copies or blanks)[0])
            duplicates.add(index if copies else blanks[0])
    messages[:] = [m if m.is_system else m._replace(sender=ME, is_owner=True) for m in messages]
    return duplicates


def _get_time_difference(a: ParsedMessage, b: ParsedMessage) -> timedelta:
    return abs(datetime.fromisoformat(a.ts) - datetime.fromisoformat(b.ts))


def _get_content_key(message: ParsedMessage) -> tuple[str, int]:
    return message.body, len((message.extras or {}).get("attachments", ()))
