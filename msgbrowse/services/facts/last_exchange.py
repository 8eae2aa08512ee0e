"""The last messages of a direct conversation, and the contact's question that has no reply."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from msgbrowse.domain.records import build_message_url
from msgbrowse.repositories.base import MAX_ID
from msgbrowse.repositories.transcripts import TranscriptRow
from msgbrowse.services.unit_of_work import UnitOfWork

_MESSAGE_COUNT = 3
_SCAN_LIMIT = 20  # a question followed by more of the contact's messages than this is no longer the subject
_MAX_TEXT_LENGTH = 200
_URL = re.compile(r"(?:https?://|www\.|\.\w+/)\S*")  # its "?" starts a query string
_QUESTION_END = re.compile(r"\w[^\w?？؟]{0,4}[?？؟]")  # "???" alone asks nothing


@dataclass(frozen=True, slots=True, kw_only=True)
class RecentMessage:
    ts: str
    is_owner: bool
    text: str  # empty for an attachment without a caption
    link: str
    is_unanswered: bool


def list_last_exchange(uow: UnitOfWork, conversation_id: int) -> list[RecentMessage]:
    """Return the last messages, oldest first, preceded by the unanswered question if that is an earlier one."""
    rows = uow.messages.transcripts.list_before(conversation_id, MAX_ID, _SCAN_LIMIT)
    question = _find_unanswered_question(rows)
    latest = [row for row in rows if row.body or (row.extras or {}).get("attachments")][:_MESSAGE_COUNT]
    if question and question not in latest:
        latest.append(question)
    return [
        RecentMessage(
            ts=row.ts,
            is_owner=row.is_owner,
            text=_truncate_body(row.body, keep_end=row is question),
            link=build_message_url(conversation_id, row.id),
            is_unanswered=row is question,
        )
        for row in reversed(latest)
    ]


def _find_unanswered_question(newest_first: Sequence[TranscriptRow]) -> TranscriptRow | None:
    """Return the contact's last question, unless a message of the owner, a reaction or a notice follows it.

    A notice may be a call, in which the question was answered. Without any message of the owner in
    `newest_first`, the export may lack their side, so nothing is reported.
    """
    if not any(row.is_owner for row in newest_first):
        return None
    for row in newest_first:
        extras = row.extras or {}
        if row.is_owner or row.is_system or extras.get("reactions") or extras.get("reaction_counts"):
            return None
        if _QUESTION_END.search(_URL.sub("", row.body)):
            return row
    return None


def _truncate_body(body: str, *, keep_end: bool) -> str:
    """Return `body` as one line of limited length. A question usually ends its message, hence `keep_end`."""
    line = " ".join(body.split())
    if len(line) <= _MAX_TEXT_LENGTH:
        return line
    return f"…{line[-_MAX_TEXT_LENGTH:]}" if keep_end else f"{line[:_MAX_TEXT_LENGTH]}…"
