"""Delete a person's rows, and store the records that block them in later imports."""

from collections.abc import Collection, Iterable, Sequence

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import selectinload

from msgbrowse.domain.forgotten import ForgottenIndex, ForgottenRow, hash_marker
from msgbrowse.models import (
    Citation,
    Contact,
    Conversation,
    ConversationName,
    Fact,
    FactOverrideRow,
    FactState,
    ForgottenPerson,
    Identity,
    ImportedFile,
    JoinedConversation,
    Message,
    Participant,
)
from msgbrowse.repositories.base import Repository, select_values

_SEARCH_INDEXES = "SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL TABLE % USING fts5%'"


class ForgettingRepository(Repository):
    def list_records(self) -> list[ForgottenRow]:
        p = ForgottenPerson
        return self.fetch_rows(
            lambda id_, day, key, digests: ForgottenRow(id=id_, day=day, key=key, digests=digests),
            select(p.id, p.day, p.key, p.digests).order_by(p.id),
        )

    def count_records(self) -> int:
        return self.session.scalar(select(func.count(ForgottenPerson.id))) or 0

    def load_index(self) -> ForgottenIndex:
        return ForgottenIndex(self.list_records())

    def add_record(self, person: ForgottenPerson) -> None:
        self.session.add(person)
        self.session.flush()

    def add_markers(self, record_id: int, markers: Iterable[str]) -> None:
        """Add the keyed hashes of `markers` to the forgotten person's record `record_id`."""
        person = self.session.get_one(ForgottenPerson, record_id)
        person.digests = sorted({*person.digests, *(hash_marker(person.key, marker) for marker in markers)})
        self.session.flush()

    def merge_records(self, records: Iterable[ForgottenRow]) -> set[int]:
        """Store the `records` of another copy of the archive. Return the IDs of the people who are new here."""
        stored = self.session.scalars(select(ForgottenPerson)).all()
        new_ids = set()
        for record in records:
            digests = set(record.digests)
            # A record only gains digests, so one version of it contains the other.
            if same := [p for p in stored if digests.issuperset(p.digests) or digests.issubset(p.digests)]:
                same[0].digests = sorted(digests.union(same[0].digests))
                continue
            person = ForgottenPerson(day=record.day, key=record.key, digests=record.digests)
            if not self.session.get(ForgottenPerson, record.id):
                person.id = record.id  # the names of untitled groups contain it
            self.add_record(person)
            new_ids.add(person.id)
        return new_ids

    def delete_record(self, record_id: int) -> None:
        """Delete a forgotten person's record, and reset all file signatures, so that the next import parses every file.

        No record says which files contained the person.
        """
        self.execute_write(delete(ForgottenPerson).where(ForgottenPerson.id == record_id))
        self.execute_write(update(ImportedFile).values(signature=""))

    def list_conversations(self) -> Sequence[Conversation]:
        """Return all conversations in ID order, with their participants loaded."""
        query = select(Conversation).options(selectinload(Conversation.participants))
        return self.session.scalars(query.order_by(Conversation.id)).all()

    def list_joined_parts(self, conversation_id: int) -> Sequence[JoinedConversation]:
        return self.session.scalars(
            select(JoinedConversation).filter_by(conversation_id=conversation_id)
        ).all()

    def count_facts(self, contact_ids: Iterable[int]) -> int:
        return (
            self.session.scalar(select(func.count()).where(Fact.contact_id.in_(select_values(contact_ids))))
            or 0
        )

    def count_messages(self, conversation_id: int, label: str) -> int:
        query = select(func.count()).where(
            Message.conversation_id == conversation_id, Message.sender == label
        )
        return self.session.scalar(query.where(~Message.is_owner)) or 0

    def delete_person(self, contact_id: int, conversation_ids: Collection[int]) -> None:
        """Delete the contact with its facts, names and participants, and `conversation_ids` with their messages.

        Detaches every entity from the session. The caller must first remove the messages from the search index.
        """
        conversations = select_values(conversation_ids)
        identities = select_values(self.fetch_rows(int, select(Identity.id).filter_by(contact_id=contact_id)))
        facts = select(Fact.id).filter_by(contact_id=contact_id)
        for statement in (
            delete(FactOverrideRow).where(
                FactOverrideRow.fact_id.in_(facts) | FactOverrideRow.identity_id.in_(identities)
            ),
            delete(Citation).where(
                Citation.identity_id.in_(identities) | Citation.conversation_id.in_(conversations)
            ),
            delete(Fact).filter_by(contact_id=contact_id),
            delete(Message).where(Message.conversation_id.in_(conversations)),
            delete(Conversation).where(Conversation.id.in_(conversations)),
            update(Conversation)
            .where(Conversation.identity_id.in_(identities))
            .values(identity_id=None, contact_id=None, person=None),
            delete(Participant).where(Participant.identity_id.in_(identities)),
            delete(Identity).filter_by(contact_id=contact_id),
            delete(Contact).filter_by(id=contact_id),
        ):
            self.execute_write(statement)
        self.session.expunge_all()

    def rewind_cursors(self, conversation_id: int, deleted_ids: Iterable[int]) -> None:
        """Move each cursor on one of `deleted_ids` to the preceding message, so that extraction does not restart."""
        conditions = (
            FactState.conversation_id == conversation_id,
            FactState.last_message_id.in_(select_values(deleted_ids)),
        )
        for state in self.session.scalars(select(FactState).where(*conditions)).all():
            earlier = select(Message).filter_by(conversation_id=conversation_id)
            earlier = earlier.where(Message.id < state.last_message_id).order_by(Message.id.desc())
            if message := self.session.scalar(earlier.limit(1)):
                state.last_message_id, state.last_message_hash = message.id, message.hash

    def delete_names(self, conversation_id: int, names: Iterable[str]) -> None:
        conditions = (
            ConversationName.conversation_id == conversation_id,
            ConversationName.name.in_(select_values(names)),
        )
        self.execute_write(delete(ConversationName).where(*conditions))

    def delete_files(self, paths: Iterable[str]) -> None:
        self.execute_write(delete(ImportedFile).where(ImportedFile.path.in_(select_values(paths))))

    def merge_search_indexes(self) -> None:
        """Merge the FTS5 segments. Until then an index only flags deletions and still contains the tokens."""
        self.session.flush()
        for name in self.execute_sql(_SEARCH_INDEXES).scalars().all():
            self.execute_sql(f"INSERT INTO {name} ({name}) VALUES ('optimize')")
