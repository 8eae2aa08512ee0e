"""Render chats as imessage-exporter's text and as Apple's chat.db. A quote becomes a threaded reply."""

import sqlite3
from contextlib import closing
from datetime import datetime
from itertools import count

from msgbrowse.domain.records import ConversationKind

MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
SCHEMA = """
CREATE TABLE handle(ROWID INTEGER PRIMARY KEY, id TEXT, person_centric_id TEXT);
CREATE TABLE chat(ROWID INTEGER PRIMARY KEY, guid TEXT, style INTEGER, chat_identifier TEXT,
    display_name TEXT);
CREATE TABLE chat_handle_join(chat_id INTEGER, handle_id INTEGER);
CREATE TABLE chat_message_join(chat_id INTEGER, message_id INTEGER, PRIMARY KEY (chat_id, message_id));
CREATE TABLE attachment(ROWID INTEGER PRIMARY KEY, filename TEXT);
CREATE TABLE message_attachment_join(message_id INTEGER, attachment_id INTEGER);
CREATE TABLE message(ROWID INTEGER PRIMARY KEY, guid TEXT, text TEXT, attributedBody BLOB, handle_id INTEGER,
    date INTEGER, is_from_me INTEGER, item_type INTEGER, thread_originator_guid TEXT,
    associated_message_guid TEXT, associated_message_type INTEGER, associated_message_emoji TEXT);
"""
_STREAM_START = (
    b"\x04\x0bstreamtyped\x81\xe8\x03\x84\x01@\x84\x84\x84\x12NSAttributedString\x00"
    b"\x84\x84\x08NSObject\x00\x85\x92\x84\x84\x84\x08NSString\x01\x94\x84\x01+"
)
_STREAM_END = (
    b"\x86\x84\x02iI\x01\x16\x92\x84\x84\x84\x0cNSDictionary\x00\x94\x84\x01i\x01\x92\x84\x96\x96"
    b"\x1d__kIMMessagePartAttributeName\x86\x92\x84\x84\x84\x08NSNumber\x00\x86\x86\x86"
)


def write_imessage_text(output_directory, chats):
    """Write imessage-exporter's .txt for each chat. A reply appears both under its parent and at its own time."""
    output_directory.mkdir(parents=True, exist_ok=True)
    for number, chat in enumerate(chats):
        name = f"{chat.name} - {number}" if chat.kind is ConversationKind.GROUP else f"+1202{number:07}"
        with (output_directory / f"{name}.txt").open("w", encoding="utf-8", newline="") as file:
            for message, following in zip(chat.messages, [*chat.messages[1:], None], strict=True):
                lines = _format_block(message)
                if _is_reply(message):
                    lines.append("This message responded to an earlier message.")
                elif _is_reply(following) and not message.is_system:
                    lines += [f"    {line}" for line in "\n".join(_format_block(following)).split("\n")] + [
                        ""
                    ]
                file.write("\n".join(lines) + "\n\n")


def _is_reply(message):
    return bool(message and message.extras and "quoted" in message.extras)


def _format_block(message):
    """Return the lines that imessage-exporter prints for `message`."""
    sent_at, extras = datetime.fromisoformat(message.ts), message.extras or {}
    clock = f"{sent_at.hour % 12 or 12:2}:{sent_at:%M:%S} {'AM' if sent_at.hour < 12 else 'PM'}"
    timestamp = f"{MONTHS[sent_at.month - 1]} {sent_at:%d, %Y} {clock}"
    if message.is_system:
        return [f"{timestamp} You unsent a message!"]
    if sent_at.second % 5 == 0:
        timestamp += f" (Read by {'them' if message.is_owner else 'you'} after 2 minutes, 5 seconds)"
    lines = [timestamp, "Me" if message.is_owner else message.sender]
    lines += [f"attachments/0/{name}" for name in extras.get("attachments", ())]
    lines += [message.body] if message.body else []
    if "reactions" in extras:
        lines += ["Tapbacks:", *(f"    {emoji} by {reactor}" for reactor, emoji in extras["reactions"])]
    return lines


def encode_attributed_body(text):
    """Return `text` as the typedstream in chat.db's `attributedBody` column."""
    data = text.encode()
    if len(data) < 128:
        length = bytes([len(data)])
    elif len(data) < 32768:
        length = b"\x81" + len(data).to_bytes(2, "little")
    else:
        length = b"\x82" + len(data).to_bytes(4, "little")
    return _STREAM_START + length + data + _STREAM_END


def write_chat_db(output_directory, chats):
    """Write all chats as a chat.db, replacing an existing one."""
    output_directory.mkdir(parents=True, exist_ok=True)
    (output_directory / "chat.db").unlink(missing_ok=True)
    with closing(sqlite3.connect(output_directory / "chat.db")) as db, db:
        db.executescript(SCHEMA)
        row_ids = count(1)
        for number, chat in enumerate(chats):
            handles = _add_chat(db, number, chat)
            rows = list(_iter_message_rows(db, chat, handles, row_ids))
            db.executemany(f"INSERT INTO message VALUES ({', '.join('?' * 12)})", rows)
            db.executemany("INSERT INTO chat_message_join VALUES (?, ?)", [(number, row[0]) for row in rows])


def _add_chat(db, number, chat):
    """Insert `chat` and its handles into `db`, and return each member's handle row ID, by name."""
    if chat.kind is ConversationKind.GROUP:
        row = (number, f"iMessage;+;chat{number}", 43, f"chat{number}", chat.name)
        names = sorted({m.sender for m in chat.messages if m.sender and not m.is_owner})
        addresses = {name: f"member{n}.{number}@example.org" for n, name in enumerate(names)}
    else:
        addresses = {chat.name: f"+1202{number:07}"}
        row = (number, f"iMessage;-;{addresses[chat.name]}", 45, addresses[chat.name], "")
    db.execute("INSERT INTO chat VALUES (?, ?, ?, ?, ?)", row)
    handles = {}
    for name, address in addresses.items():
        handles[name] = db.execute("INSERT INTO handle(id) VALUES (?)", (address,)).lastrowid
        db.execute("INSERT INTO chat_handle_join VALUES (?, ?)", (number, handles[name]))
    return handles


def _iter_message_rows(db, chat, handles, row_ids):
    """Yield a `message` row for each message and tapback of `chat`, and insert its attachments into `db`."""
    for message in chat.messages:
        row, extras = next(row_ids), message.extras or {}
        guid = f"{row:036}"
        date = (int(datetime.fromisoformat(message.ts).timestamp()) - 978307200) * 10**9
        text = "\ufffc" * len(extras.get("attachments", ())) + message.body
        blob = None if message.is_system else encode_attributed_body(text)
        author = (handles.get(message.sender, 0), date, message.is_owner)
        parent = f"{row - 1:036}" if _is_reply(message) else None
        yield row, guid, None, blob, *author, 5 * message.is_system, parent, None, 0, None
        for name in extras.get("attachments", ()):
            path = f"~/Library/Messages/Attachments/00/00/{name}"
            file = db.execute("INSERT INTO attachment(filename) VALUES (?)", (path,)).lastrowid
            db.execute("INSERT INTO message_attachment_join VALUES (?, ?)", (row, file))
        for reactor, emoji in extras.get("reactions", ()):
            row, author = next(row_ids), (handles.get(reactor, 0), date + 1, reactor not in handles)
            yield (
                row,
                f"{row:036}",
                f"Reacted to “{text}”",
                None,
                *author,
                0,
                None,
                f"p:0/{guid}",
                2006,
                emoji,
            )
