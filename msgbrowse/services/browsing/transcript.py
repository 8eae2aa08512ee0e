"""Load one page of a conversation: its latest messages, or those before, around or after a message."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import groupby
from typing import Literal

from msgbrowse.domain.records import MessageExtras
from msgbrowse.domain.timestamps import truncate_to_day
from msgbrowse.errors import NotFoundError
from msgbrowse.models import Conversation, Message
from msgbrowse.repositories.base import MAX_ID
from msgbrowse.repositories.transcripts import TranscriptRow
from msgbrowse.services.browsing.media import Attachment, resolve_attachments
from msgbrowse.services.contacts.naming import get_display_name, get_sender_names, replace_handles
from msgbrowse.services.unit_of_work import UnitOfWork

PAGE_SIZE = 60
_MAX_PAGE_BYTES = 24_000  # of message text; long messages reduce the message count of a page
_MAX_RUN_GAP = timedelta(minutes=10)

PageDirection = Literal["before", "around", "after"]


@dataclass(slots=True, kw_only=True)
class MessageView:
    """A message with its sender's name and its attachments resolved for display."""

    id: int
    ts: str
    sender: str | None
    is_owner: bool
    is_system: bool
    body: str
    extras: MessageExtras
    attachment_files: list[Attachment]
    continues_run: bool  # the previous message has the same sender, and is less than _MAX_RUN_GAP older
    contact_id: int | None = None  # the sender's contact, if unambiguous


@dataclass(frozen=True, slots=True, kw_only=True)
class TranscriptPage:
    messages: list[MessageView]
    has_earlier: bool
    has_later: bool
    is_excluded: bool  # the conversation is never sent to the model

    @property
    def days(self) -> list[tuple[str, list[MessageView]]]:
        """The messages grouped by date (YYYY-MM-DD)."""
        return [
            (day, list(messages))
            for day, messages in groupby(self.messages, lambda view: truncate_to_day(view.ts))
        ]


def get_transcript_page(
    uow: UnitOfWork,
    conversation: Conversation,
    message_id: int | None = None,
    direction: PageDirection = "before",
) -> TranscriptPage:
    """Return the messages before, around or after `message_id`; the latest messages if it is None."""
    repository = uow.messages.transcripts
    position = MAX_ID
    if message_id is not None:
        position = _get_message(uow, conversation, message_id).position + (direction == "after")
    before_limit = {"before": PAGE_SIZE, "around": PAGE_SIZE // 2, "after": 0}[direction]
    earlier = repository.list_before(conversation.id, position, before_limit + 1)
    later = repository.list_from(conversation.id, position, PAGE_SIZE - before_limit + 1)
    before_count, after_count = (
        _count_fitting_rows(earlier, before_limit),
        _count_fitting_rows(later, PAGE_SIZE - before_limit),
    )
    messages: list[MessageView] = []
    for row in [*reversed(earlier[:before_count]), *later[:after_count]]:
        messages.append(_build_message_view(conversation, row, messages[-1] if messages else None))
    _resolve_sender_names(uow, conversation.id, messages)
    _replace_handles_in_notices(uow, messages)
    return TranscriptPage(
        messages=messages,
        has_earlier=len(earlier) > before_count,
        has_later=len(later) > after_count,
        is_excluded=conversation.id in uow.exclusions.private_conversations,
    )


def find_first_message_on(uow: UnitOfWork, conversation: Conversation, day: date) -> int | None:
    """Return the ID of the first message on or after `day`, or None if the conversation ends earlier."""
    return uow.messages.transcripts.find_first_since(conversation.id, day.isoformat())


def find_reply_target(uow: UnitOfWork, conversation: Conversation, reply_id: int) -> int | None:
    """Return the ID of the message that `reply_id` replies to, or None if it is not in the archive."""
    reply = _get_message(uow, conversation, reply_id)
    extras = reply.extras or MessageExtras()
    quoted_text = extras.get("quoted", "")
    if "reply_to" in extras:
        ts, sender = extras["reply_to"]
        return uow.messages.transcripts.find_by_timestamp(reply, ts or "", sender, quoted_text)
    return uow.messages.transcripts.find_latest_with_text(reply, quoted_text) if quoted_text else None


def _get_message(uow: UnitOfWork, conversation: Conversation, message_id: int) -> Message:
    """Return a message of `conversation`. Raise NotFoundError if `message_id` is not one of its messages."""
    message = uow.messages.transcripts.get_message(message_id)
    if message is None or message.conversation_id != conversation.id:
        raise NotFoundError(f"Conversation {conversation.id} has no message {message_id}.")
    return message


def _resolve_sender_names(uow: UnitOfWork, conversation_id: int, messages: Sequence[MessageView]) -> None:
    """Replace export labels with contact names, in place, for senders, reactions and reply targets."""
    reactions = [pair for view in messages for pair in view.extras.get("reactions", [])]
    reply_targets = [view.extras["reply_to"] for view in messages if "reply_to" in view.extras]
    labels = [*(view.sender for view in messages), *(label for label, _ in reactions)]
    labels += [label for _, label in reply_targets]
    names = get_sender_names(uow, ((conversation_id, label) for label in labels))
    for pair in reactions:
        pair[0] = get_display_name(names, conversation_id, pair[0]) or ""
    for target in reply_targets:
        target[1] = get_display_name(names, conversation_id, target[1])
    for view in messages:
        if not view.is_owner and (sender_name := names.get((conversation_id, view.sender or ""))):
            view.contact_id, view.sender = sender_name.contact_id, sender_name.name


def _replace_handles_in_notices(uow: UnitOfWork, messages: Sequence[MessageView]) -> None:
    """Replace numbers and addresses with names, in place, in the text of notices."""
    notices = [view.extras for view in messages if view.is_system and "event" in view.extras]
    texts = replace_handles(uow, (extras["event"] for extras in notices))
    for extras in notices:
        extras["event"] = texts[extras["event"]]


def _count_fitting_rows(rows: Sequence[TranscriptRow], max_count: int) -> int:
    """Return how many of `rows` fit their share of `_MAX_PAGE_BYTES`: at least 1, and at most `max_count`."""
    remaining_bytes = _MAX_PAGE_BYTES * max_count // PAGE_SIZE
    for count, row in enumerate(rows[:max_count], 1):
        remaining_bytes -= len(row.body.encode()) + (2 * len(str(row.extras)) if row.extras else 0)
        if remaining_bytes < 0:
            return count
    return min(max_count, len(rows))


def _build_message_view(
    conversation: Conversation, row: TranscriptRow, previous: MessageView | None
) -> MessageView:
    """Return `row` with its attachments resolved. `previous` is the message above it on the page, if any."""
    continues_run = (
        previous is not None
        and (previous.sender, previous.is_owner, previous.is_system)
        == (row.sender, row.is_owner, row.is_system)
        and truncate_to_day(previous.ts) == truncate_to_day(row.ts)
        and datetime.fromisoformat(row.ts) - datetime.fromisoformat(previous.ts) < _MAX_RUN_GAP
    )
    return MessageView(
        id=row.id,
        ts=row.ts,
        sender=row.sender,
        is_owner=row.is_owner,
        is_system=row.is_system,
        body=row.body,
        extras=row.extras or MessageExtras(),
        attachment_files=resolve_attachments(conversation, row.extras) if row.extras else [],
        continues_run=continues_run,
    )
