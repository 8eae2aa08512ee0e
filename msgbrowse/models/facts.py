"""Extracted facts, their citations, links and user overrides, and the extraction cursors."""

from dataclasses import fields

from sqlalchemy import JSON, Float, ForeignKey, Index, UniqueConstraint, text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from msgbrowse.domain.overrides import FactOverrides
from msgbrowse.models.base import AUTOINCREMENT_IDS, Base
from msgbrowse.models.contacts import Contact
from msgbrowse.models.conversations import Conversation

_FACT_ID = "contact_facts.id"
_CONVERSATION_ID = "conversations.id"
_IDENTITY_ID = "identities.id"


class Fact(Base):
    """A statement in the model's wording, without the contact's name. `source*` copies its first citation.

    A fact that the user added has `source` "user", an empty `source_message_hash` and no citation.
    """

    __tablename__ = "contact_facts"
    __table_args__ = (
        UniqueConstraint("contact_id", "fact_hash"),
        Index("ix_contact_facts_compare_due", "contact_id", sqlite_where=text("compare_due")),
        Index("ix_contact_facts_topic", "topic", "contact_id", "fact"),  # covers the birthday query
        AUTOINCREMENT_IDS,
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    contact_id: Mapped[int] = mapped_column(ForeignKey("contacts.id"))
    fact: Mapped[str]
    category: Mapped[str]
    fact_hash: Mapped[str]
    source: Mapped[str]
    source_message_hash: Mapped[str]  # no foreign key: a fact outlives its message
    source_ts: Mapped[str]
    model: Mapped[str]
    topic: Mapped[str | None]  # a key of topics.TOPICS
    # Additional search terms, such as "dog" for a beagle.
    keywords: Mapped[str] = mapped_column(server_default="")
    compare_due: Mapped[bool] = mapped_column(server_default="0")  # the next run compares it with the others

    contact: Mapped[Contact] = relationship(back_populates="facts")
    citations: Mapped[list[Citation]] = relationship(viewonly=True)
    override_rows: Mapped[list[FactOverrideRow]] = relationship(viewonly=True)


class Citation(Base):
    """One message that states a fact, with the verdict on whether it supports the fact."""

    __tablename__ = "fact_sightings"
    __table_args__ = (
        Index("ix_fact_sightings_check_due", "fact_id", sqlite_where=text("check_due")),
        Index(
            "ix_fact_sightings_unsupported",
            "confidence",
            "ts",
            "fact_id",
            "conversation_id",
            sqlite_where=text("doubt = 'unsupported'"),
        ),
        Index("ix_fact_sightings_until", "until", sqlite_where=text("until IS NOT NULL")),
    )

    fact_id: Mapped[int] = mapped_column(ForeignKey(_FACT_ID, ondelete="CASCADE"), primary_key=True)
    conversation_id: Mapped[int] = mapped_column(ForeignKey(_CONVERSATION_ID), primary_key=True, index=True)
    message_hash: Mapped[str] = mapped_column(primary_key=True)
    identity_id: Mapped[int] = mapped_column(ForeignKey(_IDENTITY_ID), index=True)  # the message's author
    message_id: Mapped[int]  # for fast lookup; the message may have been deleted
    ts: Mapped[str]
    model: Mapped[str]
    # A records.RejectionReason; None if the citation is not rejected.
    rejection_reason: Mapped[str | None] = mapped_column("doubt", key="rejection_reason")
    checked_by: Mapped[str | None]  # the verifying model; None if no model returned a parsable verdict
    check_due: Mapped[bool] = mapped_column(server_default="0")  # the next run verifies it
    until: Mapped[str | None]  # a dated plan's last day, as YYYY-MM-DD
    extractor_probability: Mapped[float | None] = mapped_column(Float)  # only from the built-in model
    confidence: Mapped[float | None] = mapped_column(Float)  # that the fact is right; only from the encoder

    fact: Mapped[Fact] = relationship(viewonly=True)
    conversation: Mapped[Conversation] = relationship(viewonly=True)


class FactLink(Base):
    """The model's verdict on two facts. `resolve_statuses` combines it with dates and overrides."""

    __tablename__ = "fact_links"

    fact_id: Mapped[int] = mapped_column(ForeignKey(_FACT_ID, ondelete="CASCADE"), primary_key=True)
    other_id: Mapped[int] = mapped_column(
        ForeignKey(_FACT_ID, ondelete="CASCADE"), primary_key=True, index=True
    )
    relation: Mapped[str]  # a records.FactRelation


class FactOverrideRow(Base):
    """The user's overrides of one identity's fact. No run deletes its fact, or changes more than `keywords`.

    domain.overrides.FactOverrides documents the columns.
    """

    __tablename__ = "fact_decisions"

    fact_id: Mapped[int] = mapped_column(ForeignKey(_FACT_ID), primary_key=True)
    identity_id: Mapped[int] = mapped_column(ForeignKey(_IDENTITY_ID), primary_key=True, index=True)
    text: Mapped[str | None]
    edited_at: Mapped[str | None]
    keywords: Mapped[str | None]
    topic: Mapped[str | None]
    category: Mapped[str | None]
    own: Mapped[bool] = mapped_column(default=False)
    dismissed: Mapped[bool] = mapped_column(default=False)
    pinned: Mapped[bool] = mapped_column(default=False)
    confirmed: Mapped[bool] = mapped_column(default=False)
    retired: Mapped[bool] = mapped_column(default=False)
    retired_at: Mapped[str | None]
    retired_through: Mapped[str | None]
    kept_apart: Mapped[bool] = mapped_column(default=False)
    current_through: Mapped[str | None]
    kept_against: Mapped[list[str] | None] = mapped_column(JSON(none_as_null=True))

    @property
    def overrides(self) -> FactOverrides:
        return FactOverrides(**{field.name: getattr(self, field.name) for field in fields(FactOverrides)})


class FactState(Base):
    """An extraction cursor: the last message read, in order of arrival. A group has one for each member."""

    __tablename__ = "fact_state"

    conversation_id: Mapped[int] = mapped_column(
        ForeignKey(_CONVERSATION_ID, ondelete="CASCADE"), primary_key=True
    )
    # The member's sender label; empty outside groups.
    member: Mapped[str] = mapped_column(primary_key=True, server_default="")
    last_message_hash: Mapped[str]
    last_message_id: Mapped[int]  # for fast lookup; valid only while that message has last_message_hash
    model: Mapped[str]
    messages_read: Mapped[int] = mapped_column(default=0)  # of any kind, up to the cursor
    # No message with an ID up to this one is pending, so a run searches only higher IDs.
    checked_through: Mapped[int] = mapped_column(server_default="0")


class SkippedMessage(Base):
    """A message before the cursor that extraction has yet to process."""

    __tablename__ = "fact_skips"

    message_id: Mapped[int] = mapped_column(ForeignKey("messages.id", ondelete="CASCADE"), primary_key=True)
    # Why the model failed on it. None: it was edited after it was read, and the next run reads it again.
    failure: Mapped[str | None]


class MessageScore(Base):
    """The ranker's score of a message. A trigger deletes it when the message's text changes."""

    __tablename__ = "message_scores"

    message_id: Mapped[int] = mapped_column(ForeignKey("messages.id", ondelete="CASCADE"), primary_key=True)
    score: Mapped[float] = mapped_column(Float)
    encoder: Mapped[str]  # the version that gave the score; another version's scores are ignored


class FactRequest(Base):
    """A contact whose messages the running or the next extraction reads first."""

    __tablename__ = "fact_requests"

    contact_id: Mapped[int] = mapped_column(ForeignKey("contacts.id", ondelete="CASCADE"), primary_key=True)
