"""Conversations, messages, joins, and the files that they were imported from."""

from datetime import date

from sqlalchemy import JSON, Computed, ForeignKey, Index, text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from msgbrowse.domain.records import MessageExtras
from msgbrowse.models.base import AUTOINCREMENT_IDS, Base
from msgbrowse.models.contacts import Contact, Identity, Participant

# The conditions of the partial indexes for the Media tab. LIKE is cheap enough to run on every imported message.
HAS_ATTACHMENTS_SQL = """extras LIKE '%"attachments"%'"""
MAY_HAVE_LINK_SQL = "(body LIKE '%://%' OR body LIKE '%www.%' OR extras LIKE '%://%')"


class Conversation(Base):
    __tablename__ = "conversations"
    __table_args__ = AUTOINCREMENT_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    source: Mapped[str]
    app: Mapped[str] = mapped_column(server_default="")  # names.make_app_key; the scope of labels and app IDs
    name: Mapped[str]
    key: Mapped[str] = mapped_column(unique=True)  # salts message hashes; a rename does not change it
    native_id: Mapped[str | None]
    person: Mapped[str | None]  # the peer's name in the export, if `name` is only a handle
    kind: Mapped[str]  # a ConversationKind
    kind_by_user: Mapped[bool] = mapped_column(default=False)
    # An automated sender, such as a bank. It has no effect unless the kind is direct.
    is_automated: Mapped[bool] = mapped_column(server_default="0")
    automated_by_user: Mapped[bool] = mapped_column(server_default="0")  # the user set `is_automated`
    # An OmissionReason, if it may be a group. It is not sent to the model until the user sets its kind.
    hold_reason: Mapped[str | None]
    # A sample of the message hashes, if --prune deleted all messages. A later import recognizes it by them.
    pruned_hashes: Mapped[list[str] | None] = mapped_column(JSON(none_as_null=True), deferred=True)
    is_group: Mapped[bool] = mapped_column(Computed("kind = 'group'", persisted=True))
    media_roots: Mapped[list[str]] = mapped_column(JSON, default=list)  # most recent import first
    # Maintained by the import, so that no page counts or scans messages.
    message_count: Mapped[int] = mapped_column(default=0)
    last_ts: Mapped[str | None] = mapped_column(index=True)
    # The days with messages in the year up to `last_ts`; see domain.activity.
    day_mask: Mapped[bytes] = mapped_column(server_default=text("x''"), deferred=True)
    # The latest modification day of a file that it was imported from. None until this version has imported it.
    exported_on: Mapped[date | None] = mapped_column(deferred=True)
    # The peer. `contact_id` is set only while the kind is direct; `identity_id` is kept in case it becomes direct
    # again.
    contact_id: Mapped[int | None] = mapped_column(ForeignKey("contacts.id"), index=True)
    identity_id: Mapped[int | None] = mapped_column(ForeignKey("identities.id"), index=True)

    contact: Mapped[Contact | None] = relationship(back_populates="conversations")
    identity: Mapped[Identity | None] = relationship()
    participants: Mapped[list[Participant]] = relationship(
        back_populates="conversation", order_by=Participant.id, passive_deletes="all"
    )

    @property
    def title(self) -> str:
        return self.contact.display_name if self.contact else self.name


class ConversationName(Base):
    """A current or former name, sender label or handle of a conversation."""

    __tablename__ = "conversation_names"

    conversation_id: Mapped[int] = mapped_column(
        ForeignKey("conversations.id", ondelete="CASCADE"), primary_key=True
    )
    name: Mapped[str] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(index=True)  # names.make_match_key


class ConversationMonth(Base):
    """Message statistics for one month, for the activity chart and for jumping to a date."""

    __tablename__ = "conversation_months"
    __table_args__ = ({"sqlite_with_rowid": False},)

    conversation_id: Mapped[int] = mapped_column(
        ForeignKey("conversations.id", ondelete="CASCADE"), primary_key=True
    )
    month: Mapped[str] = mapped_column(primary_key=True)  # YYYY-MM
    message_count: Mapped[int]
    first_position: Mapped[int]


class Message(Base):
    """`id` is the import order and never changes; `position` is the display order."""

    __tablename__ = "messages"
    __table_args__ = (
        Index(None, "conversation_id", "position"),
        Index("ix_messages_attachments", "conversation_id", "ts", sqlite_where=text(HAS_ATTACHMENTS_SQL)),
        Index("ix_messages_links", "conversation_id", "ts", sqlite_where=text(MAY_HAVE_LINK_SQL)),
        AUTOINCREMENT_IDS,
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    conversation_id: Mapped[int] = mapped_column(ForeignKey("conversations.id"))
    position: Mapped[int]  # 0 to message_count - 1
    hash: Mapped[str]
    ts: Mapped[str]
    sender: Mapped[str | None]
    is_owner: Mapped[bool]
    is_system: Mapped[bool]
    body: Mapped[str]
    extras: Mapped[MessageExtras | None] = mapped_column(JSON(none_as_null=True))

    conversation: Mapped[Conversation] = relationship()


class ImportedFile(Base):
    """A file's signature and conversation IDs at its last import, so that an unchanged file is skipped."""

    __tablename__ = "imported_files"

    path: Mapped[str] = mapped_column(primary_key=True)
    signature: Mapped[str]
    conversation_ids: Mapped[list[int]] = mapped_column(JSON)


class JoinedConversation(Base):
    """A conversation that was joined into another. It redirects old links and later imports."""

    __tablename__ = "joined_conversations"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)  # its former ID
    conversation_id: Mapped[int] = mapped_column(
        ForeignKey("conversations.id", ondelete="CASCADE"), index=True
    )
    name: Mapped[str]
    native_id: Mapped[str | None]


class JoinedMessage(Base):
    """A duplicate that a join dropped. It redirects links to the kept message."""

    __tablename__ = "joined_messages"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)  # of the dropped copy
    message_id: Mapped[int] = mapped_column(ForeignKey("messages.id", ondelete="CASCADE"), index=True)


class JoinSuggestion(Base):
    """Two conversations that an import kept separate although they may be one."""

    __tablename__ = "join_suggestions"

    older_id: Mapped[int] = mapped_column(
        ForeignKey("conversations.id", ondelete="CASCADE"), primary_key=True
    )
    newer_id: Mapped[int] = mapped_column(
        ForeignKey("conversations.id", ondelete="CASCADE"), primary_key=True, index=True
    )
    similarity: Mapped[str] = mapped_column("likeness", key="similarity")  # a repositories.joins.Similarity
