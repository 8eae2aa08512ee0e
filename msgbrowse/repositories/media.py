"""List the messages that have attachments or links, newest first, through partial indexes."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, String, column, exists, func, or_, select, text, tuple_

from msgbrowse.models import Message
from msgbrowse.models.conversations import HAS_ATTACHMENTS_SQL, MAY_HAVE_LINK_SQL
from msgbrowse.repositories.base import Repository, select_values
from msgbrowse.repositories.search import FOUND_MESSAGES, FoundMessage, SearchScope


class MediaRepository(Repository):
    def list_with_links(self, scope: SearchScope, before: int | None, limit: int) -> list[FoundMessage]:
        """Return messages whose body or extras may contain a link. `before` is a message ID."""
        return self._list_latest(scope, MAY_HAVE_LINK_SQL, [], before, limit)

    def list_with_attachments(
        self, scope: SearchScope, suffixes: Sequence[str], has_suffix: bool, before: int | None, limit: int
    ) -> list[FoundMessage]:
        """Return messages with a named attachment that has one of `suffixes`, or none of them if not `has_suffix`."""
        path = func.coalesce(column("value", String), "")
        suffix_matches = or_(*(path.like(f"%{suffix}") for suffix in suffixes))
        is_named = (path != "") | func.json_extract(Message.extras, "$.attachment_names").is_not(None)
        attachments = (
            select(1).select_from(func.json_each(Message.extras, "$.attachments")).correlate(Message)
        )
        condition = exists(attachments.where(suffix_matches if has_suffix else is_named & ~suffix_matches))
        return self._list_latest(scope, HAS_ATTACHMENTS_SQL, [condition], before, limit)

    def _list_latest(
        self,
        scope: SearchScope,
        index_sql: str,
        conditions: list[ColumnElement[bool]],
        before: int | None,
        limit: int,
    ) -> list[FoundMessage]:
        """Return the newest matches. SQLite uses a partial index only if the query repeats its `index_sql`."""
        senders = [(participant.conversation_id, participant.label) for participant in scope.participants]
        in_scope = Message.conversation_id.in_(select_values(scope.full_conversation_ids)) | (
            ~Message.is_owner & tuple_(Message.conversation_id, Message.sender).in_(senders)
        )
        ids = select(Message.id).where(
            Message.conversation_id.in_(select_values(scope.conversation_ids)), text(index_sql), *conditions
        )
        # Always true. Without a condition on `ts`, SQLite prefers the index of all messages to the partial one.
        ids = ids.where(Message.ts > "")
        if senders:
            ids = ids.where(in_scope)
        if cursor := before and self.get_by_id(Message, before):
            ids = ids.where(tuple_(Message.ts, Message.id) < (cursor.ts, cursor.id))
        order = (Message.ts.desc(), Message.id.desc())
        query = FOUND_MESSAGES.where(Message.id.in_(ids.order_by(*order).limit(limit).correlate(None)))
        return self.fetch_rows(FoundMessage, query.order_by(*order))
