"""Joined conversations, suggested joins, and the row updates that a join consists of."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict
from enum import StrEnum

from sqlalchemy import Table, bindparam, delete, or_, select, update
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.orm import aliased, joinedload

from msgbrowse.models import (
    Base,
    Citation,
    Conversation,
    ConversationMonth,
    DeclinedMerge,
    Fact,
    FactOverrideRow,
    FactState,
    Identity,
    ImportedFile,
    JoinedConversation,
    JoinedMessage,
    JoinSuggestion,
    Message,
    Participant,
    SkippedMessage,
)
from msgbrowse.repositories.base import Repository, select_values
from msgbrowse.repositories.messages import StoredMessage

_ANY_SUGGESTION = select(JoinSuggestion.older_id).limit(1)


class Similarity(StrEnum):
    """What two conversations have in common, where that does not prove that they are one."""

    NAME = "name"
    HISTORY = "history"
    GREETING = "greeting"


class JoinRepository(Repository):
    def list_joined_parts(self) -> Sequence[JoinedConversation]:
        return self.session.scalars(select(JoinedConversation)).all()

    def resolve_conversation_id(self, former_id: int) -> int | None:
        """Return the ID of the conversation that `former_id` was joined into, or None."""
        part = self.get_by_id(JoinedConversation, former_id)
        return part.conversation_id if part else None

    def resolve_message_id(self, message_id: int) -> int:
        """Return the ID of the message that replaced `message_id` in a join, or else `message_id`."""
        copy = self.get_by_id(JoinedMessage, message_id)
        return copy.message_id if copy else message_id

    def add_suggestion(self, older_id: int, newer_id: int, similarity: Similarity) -> None:
        self.session.add(JoinSuggestion(older_id=older_id, newer_id=newer_id, similarity=similarity))

    def list_suggestions(self) -> list[tuple[Conversation, Conversation, Similarity]]:
        """Return each suggested join as (older, newer, similarity)."""
        # The table is usually empty, and this check is much cheaper than the query below.
        if self.session.scalar(_ANY_SUGGESTION) is None:
            return []
        older, newer = aliased(Conversation), aliased(Conversation)
        query = (
            select(older, newer, JoinSuggestion.similarity)
            .join_from(JoinSuggestion, older, older.id == JoinSuggestion.older_id)
            .join(newer, newer.id == JoinSuggestion.newer_id)
            .options(joinedload(older.identity), joinedload(newer.identity))
            .order_by(older.id, newer.id)
        )
        return [(a, b, Similarity(similarity)) for a, b, similarity in self.session.execute(query)]

    def pop_cursors(self, conversation_ids: Iterable[int]) -> Sequence[FactState]:
        """Delete and return the cursors of `conversation_ids`."""
        states = self.session.scalars(
            select(FactState).where(FactState.conversation_id.in_(select_values(conversation_ids)))
        ).all()
        for state in states:
            self.session.delete(state)
        self.session.flush()
        return states

    def add_cursor(self, state: FactState, pending_message_ids: Collection[int]) -> None:
        """Insert the extraction cursor `state`, and queue `pending_message_ids`, which precede it, for the next run."""
        self.session.add(state)
        self.execute_write_many(
            insert(SkippedMessage).on_conflict_do_nothing(),
            [{"message_id": id_} for id_ in pending_message_ids],
        )

    def replace_messages(
        self, conversation_id: int, pairs: Sequence[tuple[StoredMessage, StoredMessage]]
    ) -> None:
        """For each (duplicate, kept) pair, delete the duplicate and redirect its citations and URLs to the kept one.

        The caller must first remove the duplicates from the search index.
        """
        kept = {copy.hash: message for copy, message in pairs}
        cited = select(Citation).where(Citation.conversation_id == conversation_id)
        for citation in self.session.scalars(cited).all():
            if message := kept.get(citation.message_hash):
                # Within one conversation, the fact may cite both messages. The duplicate's citation is the later.
                key = citation.fact_id, conversation_id, message.hash
                if (superseded := self.session.get(Citation, key)) not in (None, citation):
                    self.session.delete(superseded)
                    self.session.flush()
                fact = self.session.get_one(Fact, citation.fact_id)
                if fact.source_message_hash == citation.message_hash:
                    fact.source_message_hash = message.hash
                citation.message_hash, citation.message_id = message.hash, message.id
        rows = [{"copy": copy.id, "kept": message.id} for copy, message in pairs]
        earlier_copies = update(JoinedMessage).where(JoinedMessage.message_id == bindparam("copy"))
        self.execute_write_many(earlier_copies.values(message_id=bindparam("kept")), rows)
        self.execute_write_many(
            insert(JoinedMessage).values(id=bindparam("copy"), message_id=bindparam("kept")), rows
        )
        self.execute_write(delete(Message).where(Message.id.in_(select_values(copy.id for copy, _ in pairs))))

    def replace_conversation(self, other: Conversation, kept: Conversation) -> None:
        """Delete `other`, whose messages have been moved, and reassign its remaining rows to `kept`."""
        by_label = {participant.label: participant for participant in kept.participants}
        for participant in other.participants:
            if existing := by_label.get(participant.label):
                self._join_participants(participant, existing)
        for file in self.session.scalars(select(ImportedFile)):
            if other.id in file.conversation_ids:
                file.conversation_ids = sorted({*file.conversation_ids, kept.id} - {other.id})
        self.session.add(
            JoinedConversation(
                id=other.id, conversation_id=kept.id, name=other.name, native_id=other.native_id
            )
        )
        self.execute_write(delete(ConversationMonth).where(ConversationMonth.conversation_id == other.id))
        self._replace_row(other, kept.id)
        self.execute_write(delete(JoinSuggestion).where(JoinSuggestion.older_id == JoinSuggestion.newer_id))

    def _join_participants(self, other: Participant, kept: Participant) -> None:
        """Combine two participants with one label. If their contacts differ, the label becomes shared."""
        kept.last_ts, kept.app_id = max(kept.last_ts, other.last_ts), kept.app_id or other.app_id
        kept.identity_id = kept.identity_id or other.identity_id
        contacts = {side.identity.contact_id for side in (kept, other) if side.identity}
        kept.shared |= other.shared or len(contacts) > 1

    def replace_identity(self, other: Identity, kept: Identity) -> None:
        """Delete `other`, and reassign its rows to `kept`, an identity of the same contact."""
        for other_override in self.session.scalars(
            select(FactOverrideRow).filter_by(identity_id=other.id)
        ).all():
            if kept_override := self.session.get(FactOverrideRow, (other_override.fact_id, kept.id)):
                for name, value in asdict(
                    kept_override.overrides.merge_with(other_override.overrides)
                ).items():
                    setattr(kept_override, name, value)
        ids = (kept.id, other.id)
        self.execute_write(
            delete(DeclinedMerge).where(DeclinedMerge.identity_id.in_(ids), DeclinedMerge.other_id.in_(ids))
        )
        self._replace_row(other, kept.id)

    def _replace_row(self, entity: Conversation | Identity, new_id: int) -> None:
        """Point every foreign key to `entity` at `new_id`, drop the rows that then conflict, and delete `entity`."""
        target: Table = Base.metadata.tables[entity.__tablename__]
        old_id = entity.id
        for table in Base.metadata.tables.values():
            columns = [key.parent for key in table.foreign_keys if key.column.table is target]
            for column in columns:
                self.execute_write(
                    update(table).prefix_with("OR IGNORE").where(column == old_id).values({column: new_id})
                )
            if columns:
                self.execute_write(delete(table).where(or_(*(column == old_id for column in columns))))
        self.execute_write(delete(target).where(target.c.id == old_id))
        self.session.expunge(entity)
        self.session.expire_all()
