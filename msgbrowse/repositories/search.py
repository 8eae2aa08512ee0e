"""Query the full-text index of messages. `repositories.index` describes its tags and index keys."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

from sqlalchemy import Boolean, bindparam, func, select, tuple_
from sqlalchemy.orm import aliased

from msgbrowse.database.snapshot_cache import cache_until_write
from msgbrowse.domain.records import MessageExtras
from msgbrowse.models import Contact, Conversation, Identity, Message, Participant
from msgbrowse.repositories.base import Repository, select_bound_values, select_values
from msgbrowse.repositories.index import ALL_MESSAGES_TAG, CONVERSATION_SHIFT, DAY_SHIFT, MAX_DAY, TAG_PREFIX
from msgbrowse.repositories.listings import CONVERSATION_TITLE

_MESSAGE_MASK = (1 << CONVERSATION_SHIFT) - 1
_CONVERSATION_ID = (
    f"((message_search.rowid >> {CONVERSATION_SHIFT}) & {(1 << (DAY_SHIFT - CONVERSATION_SHIFT)) - 1})"
)
_IN_FULL_CONVERSATION = f"{_CONVERSATION_ID} IN (SELECT value FROM json_each(:conversation_ids))"
_SENT_BY_PARTICIPANT = f"""EXISTS (
    SELECT 1 FROM messages m CROSS JOIN participants p ON p.conversation_id = m.conversation_id AND label = sender
    WHERE m.id = message_search.rowid & {_MESSAGE_MASK} AND NOT is_owner
    AND +p.id IN (SELECT value FROM json_each(:participant_ids))
)"""
_SENT_BY_OWNER = f"(SELECT is_owner FROM messages WHERE id = message_search.rowid & {_MESSAGE_MASK})"
_POSTING_MASK = (1 << DAY_SHIFT) - 1
# The user's label is the same in most conversations, so the ends of the largest ones are a sufficient sample.
_OWNER_LABELS = """
    SELECT DISTINCT sender FROM (SELECT id, message_count FROM conversations ORDER BY message_count DESC LIMIT 50) c
    CROSS JOIN messages ON conversation_id = c.id AND position >= message_count - 20
    WHERE is_owner AND sender IS NOT NULL
"""
FOUND_MESSAGES = (
    select(Message.id, Conversation.id, CONVERSATION_TITLE, Conversation.kind, Conversation.source)
    .add_columns(
        Message.ts, Message.sender, Message.is_owner, Message.is_system, Message.body, Message.extras
    )
    .select_from(Message)
    .join(Conversation, Conversation.id == Message.conversation_id)
    .outerjoin(Contact)
)
# Each tag costs an index lookup. Above this many conversations, filtering the matches is cheaper.
MAX_SCOPE_TAGS = 100
_MAX_POSTING_TAGS = 20  # lower, because a question reads all matches of a term and not only the first page
_CHRONOLOGICAL_ORDER = (Message.ts, Message.conversation_id, Message.position)
_NEWEST_FIRST = [column.desc() for column in _CHRONOLOGICAL_ORDER]
_HAS_BOUND_ID = Message.id.in_(select_bound_values("ids"))
_MESSAGES_BY_ID = FOUND_MESSAGES.where(_HAS_BOUND_ID)
_PRECEDES_CURSOR = tuple_(*_CHRONOLOGICAL_ORDER) < tuple_(
    *(bindparam(column.key) for column in _CHRONOLOGICAL_ORDER)
)
_LATEST_IDS = (
    select(Message.id)
    .where(_HAS_BOUND_ID, bindparam("is_first_page", type_=Boolean) | _PRECEDES_CURSOR)
    .order_by(*_NEWEST_FIRST)
    .limit(bindparam("limit"))
    .correlate(None)
)
_LATEST_MESSAGES = FOUND_MESSAGES.where(Message.id.in_(_LATEST_IDS)).order_by(*_NEWEST_FIRST)


@dataclass(frozen=True, slots=True, kw_only=True)
class ScopedParticipant:
    """A sender in a conversation, with their contact."""

    participant_id: int
    conversation_id: int
    contact_id: int
    label: str


@dataclass(frozen=True, slots=True, kw_only=True)
class SearchScope:
    """The messages to search: all those of some conversations, plus those sent by some participants."""

    full_conversation_ids: frozenset[int]
    participants: frozenset[ScopedParticipant] = frozenset()
    owner_only: bool = False  # of those messages, only the user's own

    @property
    def conversation_ids(self) -> frozenset[int]:
        return self.full_conversation_ids.union(member.conversation_id for member in self.participants)

    def restrict_to(self, ids: frozenset[int]) -> SearchScope:
        return SearchScope(
            full_conversation_ids=self.full_conversation_ids & ids,
            participants=frozenset(m for m in self.participants if m.conversation_id in ids),
            owner_only=self.owner_only,
        )


class FoundMessage(NamedTuple):
    """A message with its conversation's title, kind and source. A tuple, as a search loads hundreds."""

    id: int
    conversation_id: int
    title: str
    kind: str
    source: str
    ts: str
    sender: str | None
    is_owner: bool
    is_system: bool
    body: str
    extras: MessageExtras | None


def get_key_day(key: int) -> int:
    return key >> DAY_SHIFT


def get_key_message_id(key: int) -> int:
    """Return the message ID of an index key or a posting."""
    return key & _MESSAGE_MASK


def build_posting(conversation_id: int, message_id: int) -> int:
    """Return a message's posting: its index key without the day. Messages imported together have consecutive IDs."""
    return conversation_id << CONVERSATION_SHIFT | message_id


class SearchRepository(Repository):
    def list_participants(self, contact_ids: Iterable[int]) -> list[ScopedParticipant]:
        """Return the participants that belong to the given contacts, in all conversations."""
        query = select(
            Participant.id, Participant.conversation_id, Identity.contact_id, Participant.label
        ).join(Identity)
        return self.fetch_dataclasses(
            ScopedParticipant, query.where(Identity.contact_id.in_(select_values(contact_ids)))
        )

    @contextmanager
    def iterate_matching_keys(
        self,
        match_expression: str | None,
        scope: SearchScope | None,
        date_range: tuple[date, date],
        before: int | None,
    ) -> Iterator[Iterator[int]]:
        """Provide a lazy iterator over the index keys of the matches, ordered by day only, newest first.

        If `match_expression` is None, every message matches. If the key `before` is set, start at its day.
        """
        last_day = MAX_DAY if before is None else get_key_day(before)
        statement, parameters = _build_key_query(
            match_expression, scope, date_range, last_day, MAX_SCOPE_TAGS
        )
        with self.session.connection().exec_driver_sql(statement, parameters) as result:
            # Use the DB-API cursor: building SQLAlchemy rows costs more than the search itself.
            yield (key for (key,) in iter(result.cursor.fetchone, None))

    def list_latest_messages(self, keys: Iterable[int], before: int | None, limit: int) -> list[FoundMessage]:
        """Return the newest `limit` messages among `keys` that precede the cursor `before`.

        The cursor is ignored if its message no longer exists.
        """
        cursor_message = self.session.get(Message, get_key_message_id(before)) if before else None
        return self.fetch_rows(
            FoundMessage,
            _LATEST_MESSAGES,
            ids=[*map(get_key_message_id, keys)],
            limit=limit,
            is_first_page=cursor_message is None,
            **{
                column.key: cursor_message and getattr(cursor_message, column.key)
                for column in _CHRONOLOGICAL_ORDER
            },
        )

    def list_postings(
        self,
        match_expression: str | None,
        conversation_ids: frozenset[int] | None,
        date_range: tuple[date, date],
        limit: int,
    ) -> list[int]:
        """Return the postings of the newest `limit` matches. A `match_expression` of None matches every message."""
        scope = None if conversation_ids is None else SearchScope(full_conversation_ids=conversation_ids)
        keys, parameters = _build_key_query(match_expression, scope, date_range, MAX_DAY, _MAX_POSTING_TAGS)
        # One JSON value is several times faster to fetch than a row for each posting.
        statement = f"SELECT json_group_array(rowid & {_POSTING_MASK}) FROM ({keys} LIMIT {limit:d})"
        postings: list[int] = json.loads(
            self.session.connection().exec_driver_sql(statement, parameters).scalar_one()
        )
        return postings

    def list_latest_postings(self, match_expression: str, limit: int) -> list[int]:
        """Like `list_postings`, for all conversations and days."""
        return self.list_postings(match_expression, None, (date.min, date.max), limit)

    def list_messages(self, message_ids: Iterable[int]) -> list[FoundMessage]:
        return self.fetch_rows(FoundMessage, _MESSAGES_BY_ID, ids=[*message_ids])

    def list_direct_messages(self, message_ids: Iterable[int]) -> list[tuple[int, bool, str]]:
        """Return (contact ID, is_owner, body) for each of `message_ids` that is in a one-to-one conversation."""
        query = (
            select(Conversation.contact_id, Message.is_owner, Message.body)
            .join(Message, Message.conversation_id == Conversation.id)
            .where(Message.id.in_(select_values(message_ids)), Conversation.contact_id.is_not(None))
        )
        return self.fetch_rows(lambda *row: row, query)

    def list_windows(self, message_ids: Iterable[int], distance: int) -> dict[int, list[FoundMessage]]:
        """Return, for each of `message_ids`, the messages up to `distance` positions from it, in transcript order."""
        center = aliased(Message)
        is_near = Message.position.between(center.position - distance, center.position + distance)
        query = (
            FOUND_MESSAGES.add_columns(center.id)
            .join(center, (center.conversation_id == Message.conversation_id) & is_near)
            .where(center.id.in_(select_values(message_ids)))
            .order_by(Message.position)
        )
        windows: dict[int, list[FoundMessage]] = {}
        for *columns, center_id in self.session.connection().execute(query):
            windows.setdefault(center_id, []).append(FoundMessage(*columns))
        return windows

    @cache_until_write
    def get_totals(self, conversation_ids: frozenset[int] | None) -> tuple[int, str | None]:
        """Return the message count and the last timestamp of the given conversations, or of all if None."""
        query = select(func.sum(Conversation.message_count), func.max(Conversation.last_ts))
        if conversation_ids is not None:
            query = query.where(Conversation.id.in_(select_values(conversation_ids)))
        message_count, last_ts = self.session.execute(query).one()
        return message_count or 0, last_ts

    @cache_until_write
    def list_owner_labels(self) -> list[str]:
        """Return the sender labels under which the exports list the user's own messages."""
        return list(self.execute_sql(_OWNER_LABELS).scalars())


def _build_key_query(
    match_expression: str | None,
    scope: SearchScope | None,
    date_range: tuple[date, date],
    max_day: int,
    max_tags: int,
) -> tuple[str, dict[str, Any]]:
    """Return the SQL that selects the index keys of the matches, newest day first, and its parameters."""
    expressions = [f"({match_expression})"] if match_expression else []
    conditions = ["rowid >= :first", "rowid <= :last"]
    if scope:
        in_scope = (
            f"({_IN_FULL_CONVERSATION} OR {_SENT_BY_PARTICIPANT})"
            if scope.participants
            else _IN_FULL_CONVERSATION
        )
        conditions += [in_scope, _SENT_BY_OWNER] if scope.owner_only else [in_scope]
        if len(ids := scope.conversation_ids) <= max_tags:
            # An empty scope uses the tag of ID 0, which no conversation has.
            expressions.append(f"({' OR '.join(f'{TAG_PREFIX}{id_}' for id_ in ids or [0])})")
    statement = f"""
        SELECT rowid FROM message_search WHERE message_search MATCH :match AND {" AND ".join(conditions)}
        ORDER BY rowid DESC
    """
    return statement, {
        "match": " AND ".join(expressions) or ALL_MESSAGES_TAG,
        "first": _compute_day_number(date_range[0]) << DAY_SHIFT,
        "last": ((min(_compute_day_number(date_range[1]), max_day) + 1) << DAY_SHIFT) - 1,
        "conversation_ids": json.dumps([*scope.full_conversation_ids] if scope else []),
        "participant_ids": json.dumps([p.participant_id for p in scope.participants] if scope else []),
    }


def _compute_day_number(day: date) -> int:
    """Return the days since 1970-01-01, clamped to the range of an index key."""
    return max(0, min(MAX_DAY, (day - date(1970, 1, 1)).days))
