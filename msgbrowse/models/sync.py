"""The tables for `sync` and for updating exported notes and cards."""

from sqlalchemy import JSON
from sqlalchemy.orm import Mapped, mapped_column

from msgbrowse.models.base import Base


class SyncPath(Base):
    """An imported file or directory, with the options of that import."""

    __tablename__ = "sync_paths"

    path: Mapped[str] = mapped_column(primary_key=True)  # absolute, with symbolic links unresolved
    source: Mapped[str] = mapped_column(primary_key=True)  # empty for every format
    owners: Mapped[list[str]] = mapped_column(JSON)
    date_order: Mapped[str | None]


class OwnerName(Base):
    """A name that the user gave when an import of `source` asked which sender they are."""

    __tablename__ = "owner_names"

    source: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)


class ArchiveId(Base):
    """One random id, which distinguishes this archive's exported notes and cards from another's."""

    __tablename__ = "archive_id"

    uuid: Mapped[str] = mapped_column(primary_key=True)
