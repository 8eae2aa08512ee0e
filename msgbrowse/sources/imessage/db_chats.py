"""The conversations in chat.db. One person's SMS, iMessage and RCS chats are one conversation."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from msgbrowse.domain.records import ConversationKind, ParsedConversation
from msgbrowse.sources.export import ParseOptions
from msgbrowse.sources.text import deduplicate_labels, is_business_address, normalize_text

_GROUP_STYLE = 43
_JUNK_FILTER_VALUE = 2  # of `is_filtered`; 1 is only an unknown sender


def get_columns(db: sqlite3.Connection, table: str) -> defaultdict[str, str]:
    """Return a mapping from each column name to itself, or to "NULL" if this OS release lacks the column."""
    names = {row[1]: row[1] for row in db.execute(f"PRAGMA table_info({table})")}
    return defaultdict(lambda: "NULL", names)


def load_handles(db: sqlite3.Connection) -> dict[int, str]:
    return {
        row: normalize_text(handle)
        for row, handle in db.execute("SELECT ROWID, ifnull(id, '') || '' FROM handle")
    }


def load_chats(
    db: sqlite3.Connection, handles: dict[int, str], root: Path, options: ParseOptions
) -> list[tuple[ParsedConversation, list[int]]]:
    """Return each conversation, without messages, and the IDs of the `chat` rows that it consists of."""
    members = defaultdict(list)
    for chat_id, handle_id in db.execute("SELECT chat_id, handle_id FROM chat_handle_join"):
        members[chat_id].append(handles.get(handle_id))
    handles_by_person = _load_linked_handles(db, handles)
    identifiers_by_group = _load_linked_groups(db)
    owner_handles = _load_owner_handles(db)
    junk_chat_ids = _load_junk_chat_ids(db)

    chats_by_key: dict[str, tuple[ParsedConversation, list[int]]] = {}
    query = """SELECT ROWID, {guid} || '', {style}, {chat_identifier} || '', {display_name} || ''
        FROM chat ORDER BY ROWID"""
    for row, guid, style, identifier, title in db.execute(query.format_map(get_columns(db, "chat"))):
        member_handles, title = deduplicate_labels(members[row]), normalize_text(title or "")
        identifier = normalize_text(identifier or (guid or "").rpartition(";")[2]) or f"chat{row}"
        if style == _GROUP_STYLE or ";+;" in (guid or "") or (style is None and len(member_handles) > 1):
            name = title or ", ".join(member_handles) or identifier
            chat, key = (
                ParsedConversation(name, ConversationKind.GROUP, [], root, identifier),
                identifiers_by_group.get(identifier, [identifier])[0],
            )
        else:
            handle = member_handles[0] if member_handles else identifier
            linked_handles = handles_by_person.get(handle, [handle])
            # Named after the oldest chat's handle, which stays when the person gains another.
            chat, key = (
                ParsedConversation(
                    title or handle, ConversationKind.DIRECT, [], root, handle, title or handle
                ),
                linked_handles[0],
            )
            if handle.casefold() in owner_handles or options.is_owner(handle):
                chat.kind, chat.peer_name = ConversationKind.SELF, None
            else:
                chat.aliases = [handle, *linked_handles, *member_handles, identifier, title]
                chat.is_automated = bool(member_handles) and is_business_address(handle)
        first, rows = chats_by_key.setdefault(key, (chat, []))
        first.aliases = (
            deduplicate_labels([*first.aliases, *chat.aliases])
            if first.kind is ConversationKind.DIRECT
            else []
        )
        if first.kind is ConversationKind.GROUP and identifier != first.native_id:
            first.name, first.joined_ids = (
                title or first.name,
                deduplicate_labels([*first.joined_ids, identifier]),
            )
        rows.append(row)
    for chat, rows in chats_by_key.values():
        if chat.kind is not ConversationKind.SELF and junk_chat_ids.issuperset(rows):
            chat.kind = ConversationKind.JUNK
    return list(chats_by_key.values())


def _load_linked_handles(db: sqlite3.Connection, handles: dict[int, str]) -> dict[str, list[str]]:
    """Map each handle to all handles of the same person.

    A handle has one row per service, and not every row has a `person_centric_id`.
    """
    by_person = defaultdict(list)
    query = "SELECT ROWID, {person_centric_id} AS person FROM handle WHERE person != ''"
    for row, person in db.execute(query.format_map(get_columns(db, "handle"))):
        by_person[person].append(handles[row])
    return _merge_overlapping_sets(by_person.values())


def _load_linked_groups(db: sqlite3.Connection) -> dict[str, list[str]]:
    """Map each group identifier to all identifiers of that group. Each change of service creates one."""
    if not {"identifier", "chat"} <= get_columns(db, "chat_lookup").keys():
        return {}
    by_group = defaultdict(list)
    query = """SELECT l.identifier, c.chat_identifier || '' FROM chat_lookup l JOIN chat c ON c.ROWID = l.chat
        WHERE l.identifier != '' AND c.chat_identifier != '' AND c.style = ? ORDER BY c.ROWID"""
    for group, identifier in db.execute(query, (_GROUP_STYLE,)):
        by_group[group].append(normalize_text(identifier))
    return _merge_overlapping_sets(by_group.values())


def _merge_overlapping_sets(sets: Iterable[list[str]]) -> dict[str, list[str]]:
    """Map each member of `sets` to its connected component: all members that share a set with it, transitively."""
    components: dict[str, list[str]] = {}
    for members in sets:
        merged = deduplicate_labels(other for member in members for other in components.get(member, [member]))
        components.update(dict.fromkeys(merged, merged))
    return components


def _load_junk_chat_ids(db: sqlite3.Connection) -> set[int]:
    query = "SELECT ROWID FROM chat WHERE {is_filtered} = ? OR {is_blackholed}"
    return {row for (row,) in db.execute(query.format_map(get_columns(db, "chat")), (_JUNK_FILTER_VALUE,))}


def _load_owner_handles(db: sqlite3.Connection) -> set[str]:
    column = get_columns(db, "message").get("destination_caller_id")
    rows = db.execute(f"SELECT DISTINCT {column} || '' FROM message WHERE {column} != ''") if column else ()
    return {handle.rpartition(":")[2].casefold() for (handle,) in rows}
