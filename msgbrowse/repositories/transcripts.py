"""Query messages in transcript order. Every query uses an index, so its cost is independent of chat length."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, ScalarSelect, bindparam, func, select

from msgbrowse.domain.records import MessageExtras
from msgbrowse.domain.timestamps import truncate_to_month
from msgbrowse.models import ConversationMonth, Message
from msgbrowse.repositories.base import Repository

_TRANSCRIPT_ROWS = (
    select(
        Message.id,
        Message.ts,
        Message.sender,
        Message.is_owner,
        Message.is_system,
        Message.body,
        Message.extras,
    )
    .where(Message.conversation_id == bindparam("conversation_id"))
    .limit(bindparam("limit"))
)
_ROWS_BEFORE = _TRANSCRIPT_ROWS.where(Message.position < bindparam("position")).order_by(
    Message.position.desc()
)
_ROWS_FROM = _TRANSCRIPT_ROWS.where(Message.position >= bindparam("position")).order_by(Message.position)


@dataclass(frozen=True, slots=True, kw_only=True)
class TranscriptRow:
    id: int
    ts: str
    sender: str | None
    is_owner: bool
    is_system: bool
    body: str
    extras: MessageExtras | None


class TranscriptRepository(Repository):
    def get_message(self, message_id: int) -> Message | None:
        return self.get_by_id(Message, message_id)

    def list_before(self, conversation_id: int, position: int, limit: int) -> list[TranscriptRow]:
        """Return up to `limit` messages before `position`, nearest first."""
        return self.fetch_dataclasses(
            TranscriptRow, _ROWS_BEFORE, conversation_id=conversation_id, position=position, limit=limit
        )

    def list_from(self, conversation_id: int, position: int, limit: int) -> list[TranscriptRow]:
        """Return up to `limit` messages at or after `position`, in order."""
        return self.fetch_dataclasses(
            TranscriptRow, _ROWS_FROM, conversation_id=conversation_id, position=position, limit=limit
        )

    def find_first_since(self, conversation_id: int, day: str) -> int | None:
        """Return the ID of the first message on or after `day` (YYYY-MM-DD)."""
        query = select(Message.id).where(
            Message.conversation_id == conversation_id,
            Message.position >= _select_month_start(conversation_id, day),
            Message.ts >= day,
        )
        return self.session.connection().scalar(query.order_by(Message.position).limit(1))

    def find_by_timestamp(self, reply: Message, ts: str, sender: str | None, quoted_text: str) -> int | None:
        """Return the ID of the message sent at `ts` before `reply`. `quoted_text`, then `sender`, break ties."""
        query = select(Message.id).where(
            Message.conversation_id == reply.conversation_id,
            Message.position >= _select_month_start(reply.conversation_id, ts),
            Message.position < reply.position,
            Message.ts == ts,
        )
        best_first = (
            _build_quote_filter(quoted_text).desc(),
            Message.sender.is_not_distinct_from(sender).desc(),
            Message.position,
        )
        return self.session.scalar(query.order_by(*best_first).limit(1))

    def find_latest_with_text(self, reply: Message, quoted_text: str) -> int | None:
        """Return the ID of the nearest message before `reply` whose body is `quoted_text`."""
        query = select(Message.id).where(
            Message.conversation_id == reply.conversation_id,
            Message.position < reply.position,
            _build_quote_filter(quoted_text),
        )
        return self.session.scalar(query.order_by(Message.position.desc()).limit(1))


def _build_quote_filter(quoted_text: str) -> ColumnElement[bool]:
    """Return a condition: the body equals `quoted_text`, or starts with it if it ends in an ellipsis."""
    return (
        func.instr(Message.body, quoted_text[:-1]) == 1
        if quoted_text.endswith("…")
        else Message.body == quoted_text
    )


def _select_month_start(conversation_id: int, day: str) -> ScalarSelect[int]:
    """Select the first position in the month of `day`, or in the next month that has messages."""
    months = select(func.min(ConversationMonth.first_position)).where(
        ConversationMonth.conversation_id == conversation_id,
        ConversationMonth.month >= truncate_to_month(day),
    )
    return months.scalar_subquery()
