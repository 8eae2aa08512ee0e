"""The import's queries: file signatures, new and deleted conversations, owner names, sync paths and uploads."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from datetime import date
from uuid import UUID

import msgspec
from sqlalchemy import ColumnElement, Text, bindparam, cast, delete, exists, func, select, update
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.orm import aliased

from msgbrowse.domain.names import make_app_key
from msgbrowse.domain.records import MessageExtras, NameOrigin, ParsedConversation, ParsedMessage
from msgbrowse.models import (
    ArchiveId,
    Citation,
    Conversation,
    DeclinedMerge,
    EntryBinding,
    Fact,
    FactState,
    Identity,
    IdentityName,
    ImportedFile,
    JoinedConversation,
    Message,
    OwnerName,
    Participant,
    SkippedMessage,
    SyncPath,
)
from msgbrowse.repositories.base import Repository, select_values

PRUNED_SIGNATURE = "pruned"  # for a file that was missing when its conversation was pruned
_INSERT_CONVERSATION = insert(Conversation)
_CONVERSATION_BY_ID = select(Conversation).where(Conversation.id == bindparam("id"))
_COMPARED_RANGE_LENGTH = 1000  # messages; about 100 KB of JSON, which stays in the CPU cache
# A range of positions, in the encoding that msgspec gives a list of `ParsedMessage`.
_MESSAGES_AS_JSON = """
    SELECT CAST(json_group_array(json_array(
        ts, sender, iif(is_owner, json('true'), json('false')), iif(is_system, json('true'), json('false')),
        body, json(extras)
    )) AS BLOB)
    FROM (SELECT * FROM messages WHERE conversation_id = ? AND position >= ? AND position < ? ORDER BY position)
"""


@dataclass(frozen=True, slots=True, kw_only=True)
class ImportedFileRow:
    signature: str
    conversation_ids: list[int]


@dataclass(frozen=True, slots=True, kw_only=True)
class ConversationKeyRow:
    source: str
    name: str
    key: str
    native_id: str | None


class ImportRepository(Repository):
    def get_imported_files(self) -> dict[str, ImportedFileRow]:
        rows = self.session.execute(
            select(ImportedFile.path, ImportedFile.signature, ImportedFile.conversation_ids)
        )
        return {
            path: ImportedFileRow(signature=signature, conversation_ids=ids) for path, signature, ids in rows
        }

    def upsert_imported_files(self, files: dict[str, ImportedFileRow]) -> None:
        if files:
            rows = [{"path": path, **asdict(row_values)} for path, row_values in files.items()]
            self.session.connection().execute(insert(ImportedFile).prefix_with("OR REPLACE"), rows)

    def record_export_days(self, days: Iterable[tuple[int, date]]) -> None:
        """Raise `exported_on` to the given day for each (conversation ID, day)."""
        is_earlier = Conversation.exported_on.is_(None) | (Conversation.exported_on < bindparam("day"))
        statement = update(Conversation).where(Conversation.id == bindparam("conversation"), is_earlier)
        rows = [{"conversation": id_, "day": day} for id_, day in days]
        self.execute_write_many(statement.values(exported_on=bindparam("day")), rows)

    def get_conversation_keys(self) -> dict[int, ConversationKeyRow]:
        c = Conversation
        query = select(c.id, c.source, c.name, c.key, c.native_id).order_by(c.id)
        return {
            id_: ConversationKeyRow(source=source, name=name, key=key, native_id=native_id)
            for id_, source, name, key, native_id in self.session.execute(query)
        }

    def create_conversation(
        self,
        source: str,
        key: str,
        parsed: ParsedConversation,
        identity_id: int | None,
        contact_id: int | None,
        is_automated: bool,
    ) -> int:
        """Insert a conversation without messages and return its ID. Loads no entity: an import adds thousands."""
        row = {
            "source": source,
            "app": make_app_key(source, parsed.app),
            "is_automated": is_automated,
            "key": key,
            "name": parsed.name,
            "native_id": parsed.native_id,
            "person": parsed.peer_name,
        }
        links = {
            "identity_id": identity_id,
            "contact_id": contact_id,
            "media_roots": [str(parsed.media_root)],
        }
        return (
            self.session.connection()
            .execute(_INSERT_CONVERSATION, {**row, **links, "kind": parsed.kind.value})
            .lastrowid
        )

    def load_conversation(self, conversation_id: int) -> Conversation:
        """Return an existing conversation. The query is built once, because an import runs it thousands of times."""
        return self.session.scalars(_CONVERSATION_BY_ID, {"id": conversation_id}).one()

    def get_next_position(self, conversation_id: int) -> int:
        """Return the position after the conversation's last message, or 0 if it has none."""
        query = "SELECT max(position) + 1 FROM messages WHERE conversation_id = ?"
        return self.execute_sql(query, (conversation_id,)).scalar() or 0

    def has_exact_messages(self, conversation_id: int, messages: Sequence[ParsedMessage]) -> bool:
        """Return whether the conversation's messages equal `messages`, whose length is its next position.

        Both sides are compared as JSON, which creates no Python object per row. Recent messages are the most
        likely to differ, so the last range comes first.
        """
        return all(
            self.execute_sql(
                _MESSAGES_AS_JSON, (conversation_id, start, start + _COMPARED_RANGE_LENGTH)
            ).scalar()
            == msgspec.json.encode(messages[start : start + _COMPARED_RANGE_LENGTH])
            for start in reversed(range(0, len(messages), _COMPARED_RANGE_LENGTH))
        )

    def has_any_hash(self, conversation_id: int, hashes: Sequence[str]) -> bool:
        """Return whether one of the conversation's messages has a hash in `hashes`."""
        query = (
            "SELECT 1 FROM messages WHERE conversation_id = ? AND hash IN (SELECT value FROM json_each(?))"
        )
        return self.execute_sql(query, (conversation_id, json.dumps(hashes))).first() is not None

    def refresh_participants(
        self, conversation_ids: Iterable[int], retained_contact_ids: Iterable[int]
    ) -> None:
        """After deleting messages, update each participant's `last_ts` and delete those without messages.

        A participant is kept if it belongs to `retained_contact_ids` or has facts or user decisions, so that it
        has the same identity if its messages are imported again.
        """
        selected_ids = select_values(conversation_ids)
        latest = select(Message.conversation_id, Message.sender, func.max(Message.ts))
        latest = latest.where(Message.conversation_id.in_(selected_ids), ~Message.is_owner)
        rows = self.session.execute(latest.group_by(Message.conversation_id, Message.sender))
        last_ts = {(conversation_id, sender): ts for conversation_id, sender, ts in rows}
        retained = select(Identity.id).where(
            _has_user_data() | Identity.contact_id.in_(select_values(retained_contact_ids))
        )
        retained_ids = set(self.fetch_rows(int, retained))
        for participant in self.session.scalars(
            select(Participant).where(Participant.conversation_id.in_(selected_ids))
        ).all():
            if ts := last_ts.get((participant.conversation_id, participant.label)):
                participant.last_ts = ts
            elif participant.identity_id not in retained_ids:
                self.session.delete(participant)
        self.session.flush()

    def delete_empty_conversations(self, conversation_ids: Iterable[int]) -> None:
        """Delete those of `conversation_ids` that have no messages, citations or user decisions."""
        self.session.execute(
            delete(Conversation).where(
                Conversation.id.in_(select_values(conversation_ids)),
                Conversation.message_count == 0,
                ~Conversation.kind_by_user,
                ~Conversation.automated_by_user,
                ~exists().where(EntryBinding.conversation_id == Conversation.id),
                ~Conversation.participants.any(),
                ~Conversation.identity.has(_has_user_data()),
                ~exists().where(JoinedConversation.conversation_id == Conversation.id),
                ~exists().where(Citation.conversation_id == Conversation.id),
            )
        )

    def get_pruned_hashes(self, conversation_id: int) -> set[str]:
        """Return hashes of a conversation's pruned messages: the stored sample, and those that facts cite."""
        sample = self.session.scalar(select(Conversation.pruned_hashes).filter_by(id=conversation_id))
        cited = self.fetch_rows(str, select(Citation.message_hash).filter_by(conversation_id=conversation_id))
        return {*(sample or ()), *cited}

    def relink_citations(self, conversation_id: int, after_id: int) -> None:
        """Point citations of pruned messages at the reimported messages, whose IDs are above `after_id`."""
        is_reimported = Message.id > after_id, Message.hash == Citation.message_hash
        cited = Citation.conversation_id == conversation_id
        self.execute_write(update(Citation).where(cited, *is_reimported).values(message_id=Message.id))

    def update_citation_timestamps(self, conversation_id: int) -> None:
        """Copy corrected message timestamps to the citations and facts of a conversation."""
        cited = Citation.conversation_id == conversation_id
        self.execute_write(
            update(Citation).where(cited, Message.id == Citation.message_id).values(ts=Message.ts)
        )
        is_source = Citation.fact_id == Fact.id, Citation.message_hash == Fact.source_message_hash
        self.execute_write(update(Fact).where(cited, *is_source).values(source_ts=Citation.ts))

    def requeue_messages(self, conversation_id: int, message_ids: Iterable[int]) -> None:
        """Queue those of `message_ids` that are behind an extraction cursor, so that the next run reads them again."""
        cursor = select(func.max(FactState.last_message_id)).where(
            FactState.conversation_id == conversation_id
        )
        cursor_id = self.session.scalar(cursor) or 0
        rows = [{"message_id": message_id} for message_id in message_ids if message_id <= cursor_id]
        self.execute_write_many(insert(SkippedMessage).prefix_with("OR REPLACE"), rows)


def _has_user_data() -> ColumnElement[bool]:
    """Return the condition that an identity has facts, or was renamed, merged, declined or excluded by the user."""
    other = aliased(Identity)
    return (
        exists().where(Fact.contact_id == Identity.contact_id)
        | exists().where(IdentityName.identity_id == Identity.id, IdentityName.origin == NameOrigin.USER)
        | exists().where(other.contact_id == Identity.contact_id, other.id != Identity.id)
        | exists().where(EntryBinding.identity_id == Identity.id)
        | Identity.id.in_(select(DeclinedMerge.identity_id).union(select(DeclinedMerge.other_id)))
    )


class OwnerRepository(Repository):
    def list_answers(self, source: str) -> list[str]:
        query = select(OwnerName.name).where(OwnerName.source == source).order_by(OwnerName.name)
        return self.fetch_rows(str, query)

    def add_answers(self, source: str, names: Iterable[str]) -> None:
        rows = [{"source": source, "name": name} for name in names]
        self.execute_write_many(insert(OwnerName).on_conflict_do_nothing(), rows)

    def delete_answers(self, source: str) -> None:
        self.execute_write(delete(OwnerName).where(OwnerName.source == source))

    def list_owner_labels(self) -> dict[str, set[str]]:
        """Return, by source, the sender label of the owner's latest message in each conversation."""
        latest_label = (
            select(Message.sender)
            .where(Message.conversation_id == Conversation.id, Message.is_owner)
            .order_by(Message.position.desc())
            .limit(1)
            .scalar_subquery()
        )
        labels: dict[str, set[str]] = {}
        for source, label in self.session.execute(select(Conversation.source, latest_label).distinct()):
            if label:
                labels.setdefault(source, set()).add(label)
        return labels

    def list_participant_labels(self) -> list[str]:
        """Return every sender label that belongs to somebody other than the owner."""
        return self.fetch_rows(str, select(Participant.label).distinct())


class SyncRepository(Repository):
    def list_paths(self) -> Sequence[SyncPath]:
        return self.session.scalars(select(SyncPath).order_by(SyncPath.path, SyncPath.source)).all()

    def add_path(self, path: str, source: str) -> None:
        if self.session.get(SyncPath, (path, source)) is None:
            self.session.add(SyncPath(path=path, source=source, owners=[]))

    def delete_path(self, path: SyncPath) -> None:
        self.session.delete(path)

    def get_archive_id(self) -> UUID:
        return UUID(self.session.scalars(select(ArchiveId.uuid)).one())


class UploadRepository(Repository):
    def list_conversations_under(self, directory_name: str) -> Sequence[Conversation]:
        """Return the conversations with a media root whose path contains `directory_name`."""
        has_root = cast(Conversation.media_roots, Text).contains(directory_name, autoescape=True)
        return self.session.scalars(select(Conversation).where(has_root)).all()

    def list_attachment_extras(self, conversation_id: int) -> list[MessageExtras]:
        """Return the extras of the conversation's messages that have attachments."""
        query = select(Message.extras).where(
            Message.conversation_id == conversation_id,
            func.json_array_length(Message.extras, "$.attachments") > 0,
        )
        return [extras for extras in self.session.scalars(query) if extras]
