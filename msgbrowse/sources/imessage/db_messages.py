"""Convert the rows of chat.db's `message` table to parsed messages."""

import plistlib
import sqlite3
from collections import defaultdict
from typing import Any

from msgbrowse.domain.records import MessageExtras, ParsedMessage
from msgbrowse.sources.imessage.db_chats import get_columns
from msgbrowse.sources.imessage.labels import ME
from msgbrowse.sources.limits import check_message_count
from msgbrowse.sources.text import build_notice, format_local_time, normalize_text, prefix_sender

_APPLE_EPOCH = 978307200
_TAPBACKS = dict(enumerate(("Loved", "Liked", "Disliked", "Laughed", "Emphasized", "Questioned"), 2000))
_LOCATION_EVENT = 4
_EVENTS = {
    1: "The members changed",
    2: "The conversation was renamed",
    3: "Somebody left, or the group photo changed",
    _LOCATION_EVENT: "Location sharing changed",
    5: "An audio message was kept",
    6: "SharePlay",
}

_MESSAGES = """
    SELECT m.ROWID, guid, is_from_me, handle_id,
        CAST(CASE WHEN abs(date * 1.0) >= 1e12 THEN date / 1000000000 ELSE ifnull(date, 0) END AS INT) AS at,
        CAST(text AS BLOB), CAST({attributedBody} AS BLOB), {item_type}, deleted,
        {thread_originator_guid} || '', {date_edited}, {subject} || '', {balloon_bundle_id} || ''
    FROM member JOIN message m ON m.ROWID = member.message_id
    WHERE conversation = ? AND ifnull({associated_message_type}, 0) < 1000
    ORDER BY at, date, m.ROWID
"""
_GUID_COLUMN, _PARENT_GUID_COLUMN = 1, 9  # column indexes in _MESSAGES
_REACTIONS = """
    SELECT {associated_message_guid} || '', {associated_message_type} + 0, is_from_me, handle_id,
        {associated_message_emoji} || '', ROWID
    FROM message WHERE {associated_message_type} BETWEEN 1000 AND 3999 ORDER BY date, ROWID
"""
_ATTACHMENTS = """
    SELECT message_id, filename || '' FROM message_attachment_join
    LEFT JOIN attachment ON attachment.ROWID = attachment_id
    WHERE ifnull(filename, '') NOT LIKE '%.pluginPayloadAttachment' ORDER BY attachment_id
"""
_STRING_MARK = b"\x84\x01+"
_LENGTH_BYTES = {0x81: 2, 0x82: 4}


class MessageTable:
    """Loads messages, with their senders, attachments and tapbacks preloaded for lookup."""

    def __init__(self, db: sqlite3.Connection, handles: dict[int, str]) -> None:
        self._db = db
        self._handles = handles
        self._columns = get_columns(db, "message")
        self._query = _MESSAGES.format_map(self._columns)
        self._reactions = _load_reactions(db, handles)
        self._attachments: defaultdict[int, list[str | None]] = defaultdict(list)
        for message_id, filename in db.execute(_ATTACHMENTS) if get_columns(db, "attachment") else ():
            self._attachments[message_id].append(normalize_text(filename or "") or None)

    def load_messages(
        self, conversation_index: int, default_sender: str | None
    ) -> tuple[list[ParsedMessage], list[str], dict[int, str]]:
        """Return a conversation's messages, their GUIDs, and a map from reply index to parent GUID.

        `default_sender` is used for an incoming row without a handle.
        """
        messages: list[ParsedMessage] = []
        guids, parent_guids = [], {}
        for row in self._db.execute(self._query, (conversation_index,)):
            if row[_PARENT_GUID_COLUMN]:
                parent_guids[len(messages)] = row[_PARENT_GUID_COLUMN]
            guids.append(row[_GUID_COLUMN])
            messages.append(self._parse_row(row, default_sender))
            check_message_count(len(messages))
        return messages, guids, parent_guids

    def _parse_row(self, row: tuple[Any, ...], default_sender: str | None) -> ParsedMessage:
        """Convert one row of the message query. `default_sender` applies to a received row without a known handle."""
        row_id, guid, from_me, handle_id, seconds, text, blob, event, deleted, reply, edited, subject, app = (
            row
        )
        ts = format_local_time(seconds + _APPLE_EPOCH)
        sender = ME if from_me else self._handles.get(handle_id) or default_sender
        if event == _LOCATION_EVENT:
            return build_notice(ts, prefix_sender(sender, _EVENTS[event]))
        if event:
            return build_notice(ts, _EVENTS.get(event, "The conversation changed"))
        body = (text or extract_attributed_text(blob or b"")).decode(errors="replace")
        if subject or "\ufffc" in body:  # U+FFFC is the placeholder for an attachment in the text
            body = "\n".join(filter(None, map(str.strip, [subject or "", *body.split("\ufffc")])))
        body = normalize_text(body)

        extras: MessageExtras = {}
        if row_id in self._attachments:
            extras["attachments"] = self._attachments[row_id]
        if reactions := self._reactions.get(guid):
            extras["reactions"] = list(reactions.values())
        if app and "URLBalloon" not in app:  # a game, payment or poll
            extras["event"] = (
                body.strip("\ufffd") or f"App message ({normalize_text(app).rpartition('.')[2]})"
            )
            return ParsedMessage(ts, None, False, True, "", extras)
        if not (body or "attachments" in extras):
            return build_notice(ts, "A message was unsent" if edited else "")
        if app and (preview := self._load_preview(row_id)):
            extras["preview"] = preview
        if reply:
            extras["reply"] = True
        if edited:
            extras["edited"] = True
        if deleted:
            extras["deleted"] = True
        return ParsedMessage(ts, sender, bool(from_me), False, body, extras or None)

    def _load_preview(self, row_id: int) -> str:
        query = f"SELECT CAST({self._columns['payload_data']} AS BLOB) FROM message WHERE ROWID = ?"
        (payload,) = self._db.execute(query, (row_id,)).fetchone()
        return normalize_text(extract_link_preview(payload or b""))


def _load_reactions(db: sqlite3.Connection, handles: dict[int, str]) -> dict[str, dict[object, list[str]]]:
    """Map each message GUID to every sender's latest tapback on each of its parts. Stickers accumulate."""
    reactions: defaultdict[str, dict[object, list[str]]] = defaultdict(dict)
    for target, code, from_me, handle_id, emoji, row in db.execute(
        _REACTIONS.format_map(get_columns(db, "message"))
    ):
        guid = (target or "").rpartition("/")[2].removeprefix("bp:")
        sender = ME if from_me else handles.get(handle_id, "")
        if code >= 3000:
            reactions[guid].pop((sender, target), None)
        else:
            key = row if code == 1000 else (sender, target)
            reactions[guid][key] = [sender, _TAPBACKS.get(code) or normalize_text(emoji or "Sticker")]
    return reactions


def extract_attributed_text(blob: bytes) -> bytes:
    """Return the UTF-8 text of an `attributedBody`, which is the first string of a typedstream."""
    start = blob.find(_STRING_MARK) + len(_STRING_MARK)
    if not len(_STRING_MARK) <= start < len(blob):
        return b""
    length, start = blob[start], start + 1
    if width := _LENGTH_BYTES.get(length):
        length, start = int.from_bytes(blob[start : start + width], "little"), start + width
    return blob[start : start + length]


def extract_link_preview(payload: bytes) -> str:
    """Return the page title and summary in a link's `payload_data`, which is a keyed archive."""
    try:
        objects = plistlib.loads(payload, fmt=plistlib.FMT_BINARY)["$objects"]
        page = next(item for item in objects if isinstance(item, dict) and item.keys() & {"title", "summary"})
        return "\n".join(
            objects[page[key].data] for key in ("title", "summary") if key in page and page[key].data
        )
    except ValueError, LookupError, TypeError, AttributeError, StopIteration, RecursionError, MemoryError:
        return ""  # the URL is in the message text, so an invalid preview can be dropped
