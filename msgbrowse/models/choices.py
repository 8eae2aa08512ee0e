"""The entries of the exclude list and of facts.groups, as far as the database must remember them."""

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from msgbrowse.models.base import Base


class EntryBinding(Base):
    """A conversation or identity that an entry has matched. It applies while the entry is in the settings.

    The row outlives its target, so that the entry does not bind to the next group of that name.
    """

    __tablename__ = "entry_bindings"

    id: Mapped[int] = mapped_column(primary_key=True)
    entry_hash: Mapped[str] = mapped_column(index=True)  # not the text, which may name a forgotten person
    effect: Mapped[str]  # a BindingEffect
    conversation_id: Mapped[int | None] = mapped_column(
        ForeignKey("conversations.id", ondelete="SET NULL"), index=True
    )
    identity_id: Mapped[int | None] = mapped_column(
        ForeignKey("identities.id", ondelete="SET NULL"), index=True
    )


class RememberedExclusion(Base):
    """An exclude entry from outside the data directory. It also applies to commands that lack its layer."""

    __tablename__ = "remembered_exclusions"

    layer: Mapped[str] = mapped_column(primary_key=True)  # the variable's name, or a config file's path
    entry: Mapped[str] = mapped_column(primary_key=True)


class WithheldMessage(Base):
    """A message that repeats an excluded or forgotten person's text, whose original was deleted."""

    __tablename__ = "withheld_messages"

    id: Mapped[int] = mapped_column(primary_key=True)
    message_id: Mapped[int] = mapped_column(ForeignKey("messages.id", ondelete="CASCADE"), index=True)
    # None if --prune deleted the original.
    forgotten_id: Mapped[int | None] = mapped_column(ForeignKey("forgotten_people.id", ondelete="CASCADE"))
