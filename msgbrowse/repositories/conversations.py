"""Conversations and their current and former names."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.orm import aliased

from msgbrowse.domain.names import make_match_key
from msgbrowse.domain.records import ConversationKind
from msgbrowse.models import Conversation, ConversationName, Identity, Participant
from msgbrowse.repositories.base import Repository, select_values

_NAMES = select(Conversation.id, Conversation.kind, Conversation.contact_id, ConversationName.name).join(
    ConversationName
)
_ADD_NAMES = insert(ConversationName).on_conflict_do_nothing()


_OTHER = aliased(Conversation)
_FLAGGED = select(
    Conversation.id, Conversation.contact_id, Conversation.is_automated, Conversation.hold_reason
).where(
    Conversation.contact_id.in_(
        select(_OTHER.contact_id).where(_OTHER.is_automated | _OTHER.hold_reason.is_not(None))
    )
)


class ConversationFlags(NamedTuple):
    """The flags of a direct conversation. It is a tuple because every page loads those of all automated senders."""

    id: int
    contact_id: int
    is_automated: bool
    hold_reason: str | None


class ConversationNameRow(NamedTuple):
    """A row of `conversation_names`. It is a tuple because an import loads all of them."""

    conversation_id: int
    kind: str
    contact_id: int | None
    name: str


class ConversationRepository(Repository):
    def get_conversation(self, conversation_id: int) -> Conversation | None:
        return self.get_by_id(Conversation, conversation_id)

    def list_conversations(self, conversation_ids: Iterable[int]) -> Sequence[Conversation]:
        query = select(Conversation).where(Conversation.id.in_(select_values(conversation_ids)))
        return self.session.scalars(query.order_by(Conversation.id)).all()

    def find_by_identity(self, identity_id: int) -> Conversation | None:
        """Return the conversation whose current or former peer is `identity_id`. There is at most one."""
        return self.session.scalar(select(Conversation).where(Conversation.identity_id == identity_id))

    def find_direct_conversations(self, contact_ids: Iterable[int]) -> dict[int, int]:
        """Map each direct conversation in which one of `contact_ids` is the peer or a sender to that contact's ID."""
        selected_ids = select_values(contact_ids)
        as_third_party = (
            select(Conversation.id, Identity.contact_id)
            .join(Conversation.participants)
            .join(Participant.identity)
            .where(Identity.contact_id.in_(selected_ids), Conversation.kind == ConversationKind.DIRECT)
        )
        as_peer = select(Conversation.id, Conversation.contact_id).where(
            Conversation.contact_id.in_(selected_ids)
        )
        return dict(self.fetch_rows(lambda *pair: pair, as_third_party.union_all(as_peer)))

    def get_contact_ids(self) -> dict[int, int]:
        """Map the ID of each direct conversation to its contact's ID."""
        query = select(Conversation.id, Conversation.contact_id).where(Conversation.contact_id.is_not(None))
        return dict(self.fetch_rows(lambda *pair: pair, query))

    def filter_by_kind(
        self, conversation_ids: Iterable[int], kinds: Collection[ConversationKind]
    ) -> list[int]:
        query = select(Conversation.id).where(Conversation.id.in_(select_values(conversation_ids)))
        return self.fetch_rows(int, query.where(Conversation.kind.in_(kinds)))

    def list_unsure_ids(self) -> list[int]:
        """Return the IDs of the conversations that have messages and may be either direct or a group."""
        query = select(Conversation.id).filter_by(kind=ConversationKind.UNSURE)
        return self.fetch_rows(int, query.where(Conversation.message_count > 0))

    def list_flagged(self) -> list[ConversationFlags]:
        """Return all direct conversations of the contacts that have one with `is_automated` or a `hold_reason`."""
        return self.fetch_rows(ConversationFlags, _FLAGGED)

    def list_names(self, conversation_ids: Iterable[int] | None = None) -> list[ConversationNameRow]:
        """Return the names of `conversation_ids`, or of all conversations."""
        if conversation_ids is None:
            return self.fetch_rows(ConversationNameRow, _NAMES)
        return self.fetch_rows(
            ConversationNameRow, _NAMES.where(Conversation.id.in_(select_values(conversation_ids)))
        )

    def find_names_by_key(self, names: Iterable[str]) -> list[ConversationNameRow]:
        """Return the stored names that have the same match key as one of `names`."""
        return self.fetch_rows(
            ConversationNameRow,
            _NAMES.where(ConversationName.key.in_(select_values(map(make_match_key, names)))),
        )

    def list_handles(self) -> list[ConversationNameRow]:
        """Return the phone numbers and email addresses of direct conversations."""
        is_handle = ConversationName.key.startswith("#") | ConversationName.name.contains("@")
        return self.fetch_rows(
            ConversationNameRow, _NAMES.where(is_handle, Conversation.kind == ConversationKind.DIRECT)
        )

    def add_names(self, names: Iterable[tuple[int, str]]) -> None:
        """Insert (conversation ID, name) pairs, ignoring existing ones."""
        rows = [{"conversation_id": id_, "name": name, "key": make_match_key(name)} for id_, name in names]
        self.execute_write_many(_ADD_NAMES, rows)
