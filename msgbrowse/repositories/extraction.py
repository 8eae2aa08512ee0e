"""What extraction reads, and its state: cursors, the queue of unread messages, and message scores."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from sqlalchemy import Integer, and_, bindparam, cast, delete, exists, func, select, true, update
from sqlalchemy.orm import aliased

from msgbrowse.models import (
    Contact,
    Conversation,
    FactRequest,
    FactState,
    Message,
    MessageScore,
    SkippedMessage,
)
from msgbrowse.repositories.base import Repository, select_bound_values, select_values

_WHITESPACE = "".join(chr(code) for code in range(0x3001) if chr(code).isspace())  # U+3000 is the last one
_STARTS_WITH_VISIBLE_ASCII = func.unicode(Message.body, type_=Integer).between(ord("!"), ord("~"))
# It holds somebody's own words. The first test decides most messages, and is several times faster than `trim`.
IS_REAL = ~Message.is_system & (_STARTS_WITH_VISIBLE_ASCII | (func.trim(Message.body, _WHITESPACE) != ""))
_ROWS_PER_FETCH = 1000  # fetching rows one by one takes twice as long
_JULIAN_DAY_OF_ORDINAL_ZERO = 1_721_424.5
_DAY = cast(func.julianday(Message.ts) - _JULIAN_DAY_OF_ORDINAL_ZERO, Integer)

type SpeakerKey = tuple[int, str]  # a conversation's id, and a member's label or "" outside groups


@dataclass(frozen=True, slots=True, kw_only=True)
class Cursor:
    """The last message that was read or queued, in order of arrival."""

    message_id: int
    message_hash: str
    messages_read: int  # the conversation's message count at that time
    checked_through: int  # no message with an id up to this is new to the cursor


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredCursor:
    model: str
    is_intact: bool  # its message id still has its hash
    cursor: Cursor


class ConversationHeader(NamedTuple):
    """The fields of a conversation that planning uses. A tuple, as every run loads all conversations."""

    id: int
    name: str
    source: str
    kind: str
    message_count: int
    last_ts: str | None
    identity_id: int | None
    contact_id: int | None
    contact_name: str | None


class MessageRow(NamedTuple):
    """A message with its sender's own text (see `IS_REAL`). A tuple, as a run loads every message."""

    id: int
    hash: str
    ts: str
    position: int
    sender: str | None
    is_owner: bool
    body: str


class UnreadMessage(NamedTuple):
    """What orders a message for extraction. A tuple, as a run holds one for every unread message."""

    id: int
    day: int  # as `date.toordinal` gives it
    score: float | None  # None until the installed encoder has scored it


class QueuedMessage(NamedTuple):
    """An unread message behind the cursor. A tuple, as the queue can hold most of the archive."""

    conversation_id: int
    sender: str | None
    failure: str | None
    message: UnreadMessage


_TARGET, _OFFSETS = aliased(Message), select_bound_values("offsets").subquery()
_HISTORY_POSITIONS = (
    select(_TARGET.position - _OFFSETS.c.value)
    .join_from(_TARGET, _OFFSETS, true())
    .where(_TARGET.id.in_(select_bound_values("ids")))
)
_WITH_HISTORY = (
    select(*(getattr(Message, name) for name in MessageRow._fields))
    .where(
        Message.conversation_id == bindparam("conversation_id"),
        Message.position.in_(_HISTORY_POSITIONS),
        IS_REAL,
    )
    .order_by(Message.position)
)


class ExtractionRepository(Repository):
    def list_conversations(self) -> list[ConversationHeader]:
        c = Conversation
        query = select(
            c.id, c.name, c.source, c.kind, c.message_count, c.last_ts, c.identity_id, c.contact_id
        )
        return self.fetch_rows(
            ConversationHeader, query.add_columns(Contact.display_name).outerjoin(c.contact).order_by(c.id)
        )

    def get_direct_conversation_ids(self) -> set[int]:
        return set(self.fetch_rows(int, select(Conversation.id).where(Conversation.contact_id.is_not(None))))

    def get_cursors(self) -> dict[SpeakerKey, StoredCursor]:
        """Return every speaker's cursor. `is_intact` is false if its message is gone, changed or moved."""
        is_intact = exists().where(
            Message.id == FactState.last_message_id,
            Message.hash == FactState.last_message_hash,
            Message.conversation_id == FactState.conversation_id,
        )
        rows = self.session.execute(select(FactState.__table__, is_intact.label("is_intact")))
        return {
            (row.conversation_id, row.member): StoredCursor(
                model=row.model,
                is_intact=row.is_intact,
                cursor=Cursor(
                    message_id=row.last_message_id,
                    message_hash=row.last_message_hash,
                    messages_read=row.messages_read,
                    checked_through=row.checked_through,
                ),
            )
            for row in rows
        }

    def get_newest_ids(self, after_id: int) -> dict[int, int]:
        """Return the highest message id of each conversation that has one above `after_id`."""
        # Adding 0 keeps SQLite from grouping along the index, which would visit every message.
        conversation_id = Message.conversation_id + 0
        query = (
            select(conversation_id, func.max(Message.id))
            .where(Message.id > after_id)
            .group_by(conversation_id)
        )
        return dict(self.session.execute(query).all())

    def find_message_id(self, conversation_id: int, message_hash: str) -> int | None:
        return self.session.scalar(
            select(func.min(Message.id)).filter_by(conversation_id=conversation_id, hash=message_hash)
        )

    def get_last_real_ids(self, conversation_ids: Iterable[int]) -> dict[int, int]:
        """Return the highest ID of a message that satisfies `IS_REAL`, for each conversation that has one."""
        query = select(Message.conversation_id, func.max(Message.id)).group_by(Message.conversation_id)
        query = query.where(Message.conversation_id.in_(select_values(conversation_ids)), IS_REAL)
        return dict(self.session.execute(query).all())

    def get_hashes(self, message_ids: Iterable[int]) -> dict[int, str]:
        query = select(Message.id, Message.hash).where(Message.id.in_(select_values(message_ids)))
        return dict(self.session.execute(query).all())

    def list_latest_bodies(self, key: SpeakerKey, limit: int) -> list[str]:
        """Return up to `limit` non-blank bodies that the speaker `key` wrote, newest first."""
        conversation_id, member = key
        query = select(Message.body).where(
            Message.conversation_id == conversation_id, ~Message.is_owner, IS_REAL
        )
        if member:
            query = query.where(Message.sender == member)
        return self.fetch_rows(str, query.order_by(Message.position.desc()).limit(limit))

    def list_with_history(
        self, conversation_id: int, message_ids: Iterable[int], lookback: int
    ) -> list[MessageRow]:
        """Return `message_ids` and the `lookback` positions before each, in position order.

        Notices and messages with a blank body are omitted.
        """
        return self.fetch_rows(
            MessageRow,
            _WITH_HISTORY,
            conversation_id=conversation_id,
            ids=[*message_ids],
            offsets=[*range(lookback + 1)],
        )

    def iter_unread(
        self, after_ids: Mapping[int, int], encoder: str
    ) -> Iterator[tuple[int, str | None, UnreadMessage]]:
        """Yield (conversation ID, sender, message) for each new incoming message that satisfies `IS_REAL`.

        `after_ids` maps each conversation's ID to the message ID after which its messages are new. Only scores from
        the version `encoder` are returned.
        """
        requested = func.json_each(json.dumps(after_ids)).table_valued("key", "value")
        is_new = (Message.conversation_id == cast(requested.c.key, Integer)) & (
            Message.id > requested.c.value
        )
        query = (
            select(Message.conversation_id, Message.sender, Message.id, _DAY, MessageScore.score)
            .join_from(requested, Message, is_new)
            .outerjoin(
                MessageScore, and_(MessageScore.message_id == Message.id, MessageScore.encoder == encoder)
            )
            .where(~Message.is_owner, IS_REAL)
        )
        rows = chain.from_iterable(self.session.connection().execute(query).partitions(_ROWS_PER_FETCH))
        for conversation_id, sender, message_id, day, score in rows:
            yield conversation_id, sender, UnreadMessage(message_id, day, score)

    def list_queued(self, encoder: str = "") -> list[QueuedMessage]:
        """Return the queue in order of arrival, with the scores that the version `encoder` gave."""
        # An outer join makes SQLite start from the queue, and not from the messages, which may be many more.
        query = (
            select(
                Message.conversation_id,
                Message.sender,
                SkippedMessage.failure,
                Message.id,
                _DAY,
                MessageScore.score,
            )
            .select_from(SkippedMessage)
            .outerjoin(Message, Message.id == SkippedMessage.message_id)
            .outerjoin(
                MessageScore, and_(MessageScore.message_id == Message.id, MessageScore.encoder == encoder)
            )
            .order_by(SkippedMessage.message_id)
        )
        return self.fetch_rows(
            lambda id_, sender, failure, *fields: QueuedMessage(id_, sender, failure, UnreadMessage(*fields)),
            query,
        )

    # An import may prune during a run, so the next three write only for rows that still exist.

    def set_cursor(self, key: SpeakerKey, cursor: Cursor, model: str) -> None:
        """Insert or replace the cursor of the speaker `key`, as advanced by `model`."""
        conversation_id, member = key
        if self.session.get(Conversation, conversation_id):
            self.session.merge(
                FactState(
                    conversation_id=conversation_id,
                    member=member,
                    last_message_id=cursor.message_id,
                    last_message_hash=cursor.message_hash,
                    messages_read=cursor.messages_read,
                    checked_through=cursor.checked_through,
                    model=model,
                )
            )

    def enqueue_messages(self, failures: Mapping[int, str | None]) -> None:
        """Queue the messages whose ids are the keys. A value is the reason why the model failed on that message."""
        if failures:
            self.execute_sql(
                "INSERT OR REPLACE INTO fact_skips (message_id, failure) "
                "SELECT messages.id, value FROM json_each(?) CROSS JOIN messages ON messages.id = CAST(key AS INTEGER)",
                [json.dumps(failures)],
            )

    def upsert_scores(self, scores: Mapping[int, float], encoder: str) -> None:
        """Store `scores`, by message id, as given by the version `encoder`."""
        self.execute_sql(
            "INSERT OR REPLACE INTO message_scores (message_id, score, encoder) "
            "SELECT messages.id, value, ? FROM json_each(?) CROSS JOIN messages ON messages.id = CAST(key AS INTEGER)",
            [encoder, json.dumps(scores)],
        )

    def dequeue_messages(self, message_ids: Iterable[int]) -> None:
        self.execute_write(
            delete(SkippedMessage).where(SkippedMessage.message_id.in_(select_values(message_ids)))
        )

    def mark_checked_through(self, keys: Iterable[SpeakerKey], message_id: int) -> None:
        """Set `checked_through` on the cursors `keys`, so that later runs search only above `message_id`."""
        rows = [
            {"conversation_id": id_, "member": member, "checked_through": message_id} for id_, member in keys
        ]
        self.session.execute(update(FactState), rows)

    def delete_cursors(self, conversation_ids: Iterable[int], member: str | None = None) -> None:
        """Delete the cursors and queued messages of these conversations, or of one `member` of them."""
        ids = select_values(conversation_ids)
        states = delete(FactState).where(FactState.conversation_id.in_(ids))
        message_ids = select(Message.id).where(Message.conversation_id.in_(ids))
        if member:
            states = states.where(FactState.member == member)
            message_ids = message_ids.where(Message.sender == member)
        self.session.execute(states)
        self.execute_write(delete(SkippedMessage).where(SkippedMessage.message_id.in_(message_ids)))

    def get_requested_contact_ids(self) -> set[int]:
        """Return the contacts whom the user asked to have read first."""
        return set(self.fetch_rows(int, select(FactRequest.contact_id)))

    def add_request(self, contact_id: int) -> None:
        """Ask the active or the next run to extract from this contact's messages first."""
        self.session.merge(FactRequest(contact_id=contact_id))

    def delete_requests(self, contact_ids: Iterable[int]) -> None:
        self.execute_write(delete(FactRequest).where(FactRequest.contact_id.in_(select_values(contact_ids))))
