"""People, with their address-book cards and the records of those who were forgotten.

A sender is a participant, a participant has an identity, and an identity belongs to a contact.
"""

from typing import Any, NotRequired, TypedDict
from uuid import UUID

from sqlalchemy import JSON, ForeignKey, UniqueConstraint, Uuid, column, select, table
from sqlalchemy.orm import Mapped, column_property, mapped_column, relationship

from msgbrowse.models.base import AUTOINCREMENT_IDS, Base
lazy from msgbrowse.models.conversations import Conversation
lazy from msgbrowse.models.facts import Fact

_IDENTITIES = table("identities", column("id"), column("uuid", Uuid))


class Contact(Base):
    """A person as the user knows them: one identity, or several that the user merged."""

    __tablename__ = "contacts"
    __table_args__ = AUTOINCREMENT_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    display_name: Mapped[str]
    name_key: Mapped[str] = mapped_column(index=True)  # names.make_match_key of display_name
    named_by_user: Mapped[bool] = mapped_column(default=False)
    card: Mapped[str | None]  # identifies the address-book card that has one of their handles
    # Triggers increment this on every change to the contact's facts, so that pages can cache them.
    facts_revision: Mapped[int] = mapped_column(server_default="0")
    # Set when a merge or a correction combines facts that were never compared with each other.
    needs_comparing: Mapped[bool] = mapped_column(server_default="0")
    # The user hid them from the quiet contacts when this was the timestamp of their last message.
    silence_hidden_through: Mapped[str | None]

    # That of its root identity, so a split restores it. Exports identify the contact by it.
    uuid: Mapped[UUID] = column_property(
        select(_IDENTITIES.c.uuid).where(_IDENTITIES.c.id == id).scalar_subquery()
    )

    identities: Mapped[list[Identity]] = relationship(back_populates="contact", order_by="Identity.id")
    conversations: Mapped[list[Conversation]] = relationship(
        back_populates="contact", order_by="Conversation.id"
    )
    facts: Mapped[list[Fact]] = relationship(back_populates="contact", order_by="Fact.id")


class MergeSnapshot(TypedDict):
    """The data that a split needs to restore a merged contact."""

    display_name: str
    named_by_user: bool
    card: str | None
    # Version 0.2.0 did not store these two.
    kept_display_name: NotRequired[str]  # the other side's name
    common_user_names: NotRequired[list[str]]  # names that the user had given to each side separately
    batch_position: NotRequired[tuple[int, int]]  # the ID of a batch of merges, and this one's index in it
    # By hash of each fact that both sides had: the column values in which this side's row differed.
    facts: dict[str, dict[str, Any]]
    links: list[tuple[int, int, str]]  # this side's links between two such facts


class Identity(Base):
    """A person's account in one app. Names, citations and corrections refer to it, so a merge does not mix them.

    Its ID is that of the contact that it was created with. Merges arrange a contact's identities in a tree,
    whose root has the contact's ID.
    """

    __tablename__ = "identities"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    contact_id: Mapped[int] = mapped_column(ForeignKey("contacts.id"), index=True)
    uuid: Mapped[UUID] = mapped_column(server_default="")  # unlike `id`, never reused after a restore
    parent_id: Mapped[int | None] = mapped_column(ForeignKey("identities.id"), index=True)
    before_merge: Mapped[MergeSnapshot | None] = mapped_column(JSON(none_as_null=True))
    # The user split it off a contact, so no suggestion to merge it is certain.
    was_split: Mapped[bool] = mapped_column(server_default="0")

    contact: Mapped[Contact] = relationship(back_populates="identities")
    names: Mapped[list[IdentityName]] = relationship(viewonly=True)
    participants: Mapped[list[Participant]] = relationship(back_populates="identity")


class IdentityName(Base):
    """A current or former name or handle of an identity."""

    __tablename__ = "identity_names"
    __table_args__ = ({"sqlite_with_rowid": False},)

    identity_id: Mapped[int] = mapped_column(
        ForeignKey("identities.id", ondelete="CASCADE"), primary_key=True
    )
    name: Mapped[str] = mapped_column(primary_key=True)
    origin: Mapped[str] = mapped_column(primary_key=True)  # a records.NameOrigin
    key: Mapped[str] = mapped_column(index=True)  # names.make_match_key


class Participant(Base):
    """A sender label in a conversation, other than the owner's."""

    __tablename__ = "participants"
    __table_args__ = (UniqueConstraint("conversation_id", "label"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    conversation_id: Mapped[int] = mapped_column(ForeignKey("conversations.id", ondelete="CASCADE"))
    label: Mapped[str] = mapped_column(index=True)  # the `sender` of their messages
    app_id: Mapped[str | None]  # the app's ID for the sender, if the export has one
    shared: Mapped[bool] = mapped_column(default=False)  # the export has several people with this label
    # The user or the aligned history has settled `identity_id`, so no import changes it.
    pinned: Mapped[bool] = mapped_column(server_default="0")
    last_ts: Mapped[str]
    # Of their messages. None in a direct conversation, and during an import until it links the group members.
    message_count: Mapped[int | None]
    # None only during an import, which links group members after it has stored every conversation.
    identity_id: Mapped[int | None] = mapped_column(ForeignKey("identities.id"), index=True)

    conversation: Mapped[Conversation] = relationship(back_populates="participants")
    identity: Mapped[Identity | None] = relationship(back_populates="participants")


class LabelChange(Base):
    """Two participants of a conversation that are, or may be, one member under an old and a new label."""

    __tablename__ = "label_changes"

    old_id: Mapped[int] = mapped_column(ForeignKey("participants.id", ondelete="CASCADE"), primary_key=True)
    new_id: Mapped[int] = mapped_column(
        ForeignKey("participants.id", ondelete="CASCADE"), primary_key=True, index=True
    )
    is_proven: Mapped[bool]  # by aligned messages; the import applies such a row and deletes it


class DeclinedMerge(Base):
    """The user's decision that two identities are different people. The lower ID is first."""

    __tablename__ = "declined_merges"

    identity_id: Mapped[int] = mapped_column(
        ForeignKey("identities.id", ondelete="CASCADE"), primary_key=True
    )
    other_id: Mapped[int] = mapped_column(ForeignKey("identities.id", ondelete="CASCADE"), primary_key=True)


class StoredCard(Base):
    """The stored fields of a vCard, used to name later conversations and to list birthdays."""

    __tablename__ = "cards"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    handles: Mapped[list[str]] = mapped_column(JSON)
    birthday: Mapped[str | None]  # YYYY-MM-DD, or --MM-DD without a year


class CardOwner(Base):
    """Assigns a card to an identity, so that the card follows merges and splits."""

    __tablename__ = "card_bearers"

    identity_id: Mapped[int] = mapped_column(
        ForeignKey("identities.id", ondelete="CASCADE"), primary_key=True, autoincrement=False
    )
    card_id: Mapped[int] = mapped_column(ForeignKey("cards.id", ondelete="CASCADE"), index=True)


class ForgottenPerson(Base):
    """Keyed hashes that identify a forgotten person in later imports. It contains no readable name."""

    __tablename__ = "forgotten_people"

    id: Mapped[int] = mapped_column(primary_key=True)
    day: Mapped[str]  # the date of the erasure
    key: Mapped[str]  # random, so that precomputed hash tables cannot reverse the digests
    digests: Mapped[list[str]] = mapped_column(JSON)  # keyed hashes of their names, handles and ids
