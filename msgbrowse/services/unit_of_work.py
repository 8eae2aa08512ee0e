"""The unit of work: one transaction's repositories, with the settings and exclusions that apply to it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from functools import cached_property
from typing import Final, Self

from sqlalchemy.orm import Session

from msgbrowse.config import Settings
from msgbrowse.database.connection import (
    Database,
    MigrationObserver,
    ignore_migration_progress,
    open_database,
)
from msgbrowse.database.snapshot_cache import enable_snapshot_cache
from msgbrowse.domain.facts import ContactFacts
from msgbrowse.repositories.aggregates import (
    ContactAggregate,
    ConversationAggregate,
    FactAggregate,
    ImportAggregate,
    MessageAggregate,
)
from msgbrowse.repositories.digest import DigestRepository
from msgbrowse.repositories.listings import ListingRepository
from msgbrowse.services.contacts.bindings import has_unstored_choices, store_choices
from msgbrowse.services.contacts.exclusion import Exclusions, resolve_exclusions

# Maps a contact id to (cache key, facts). The key contains every input from which the facts were resolved.
type ContactFactsCache = dict[int, tuple[object, ContactFacts]]


class UnitOfWork:
    """A context manager. Leaving its block without `commit()` rolls the transaction back."""

    def __init__(
        self,
        session: Session,
        settings: Settings,
        facts_cache: ContactFactsCache | None = None,
    ) -> None:
        self.session: Final = session
        self.settings: Final = settings
        self.facts_cache: Final = facts_cache  # None for writes, whose results may be rolled back
        self.contacts = ContactAggregate(session)
        self.conversations = ConversationAggregate(session)
        self.digest = DigestRepository(session)
        self.facts = FactAggregate(session)
        self.imports = ImportAggregate(session)
        self.listings = ListingRepository(session)
        self.messages = MessageAggregate(session)

    @cached_property
    def exclusions(self) -> Exclusions:
        """The contacts and conversations that must not be sent to a model. Cached until `commit()`."""
        return resolve_exclusions(self)

    def commit(self) -> None:
        """Commit, and discard the loaded entities' state and the cached `exclusions`."""
        self.session.commit()
        self.session.expire_all()  # the write lock is released, so another process may change any row
        self.__dict__.pop("exclusions", None)

    def close(self) -> None:
        self.session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class UnitOfWorkFactory:
    """Lives as long as a command or a server, and calls `load_settings` for each unit of work that it begins."""

    def __init__(self, database: Database, load_settings: Callable[[], Settings]) -> None:
        self.database = database
        self.load_settings = load_settings
        self._facts_cache: ContactFactsCache = {}
        self._stored_settings: Settings | None = None  # the settings whose choices were last stored

    def begin_read(self) -> UnitOfWork:
        """Return a unit of work that reads one snapshot, with freshly loaded settings.

        If the exclude list or facts.groups has changed, first stores their bindings, which may wait for a writer.
        """
        session, settings = self.database.create_read_session(), self._load_and_store_settings()
        enable_snapshot_cache(session, (settings, date.today()))
        return UnitOfWork(session, settings, self._facts_cache)

    def begin_write(self) -> UnitOfWork:
        """Return a unit of work whose first query waits for the write lock. Stores new bindings like `begin_read`."""
        return UnitOfWork(self.database.create_write_session(), self._load_and_store_settings())

    def _load_and_store_settings(self) -> Settings:
        """Return the current settings. If they are new, first store their exclude layers and bind their entries."""
        settings, previous = self.load_settings(), self._stored_settings
        if previous and (previous.journal, previous.facts, previous.layers) == (
            settings.journal,
            settings.facts,
            settings.layers,
        ):
            return settings
        # An unchanged layer is not stored again: another process may have stored a newer value for it since.
        layers = {
            layer: entries
            for layer, entries in settings.layers.exclusions.items()
            if not previous or previous.layers.exclusions.get(layer) != entries
        }
        if layers or settings.journal.exclude_conversations or settings.facts.groups:
            with UnitOfWork(self.database.create_read_session(), settings) as uow:
                has_changes = has_unstored_choices(uow, layers)
            if has_changes:
                with UnitOfWork(self.database.create_write_session(), settings) as uow:
                    store_choices(uow, layers)
                    uow.commit()
        self._stored_settings = settings
        return settings


@contextmanager
def open_uow_factory(
    load_settings: Callable[[], Settings], migration_observer: MigrationObserver = ignore_migration_progress
) -> Iterator[UnitOfWorkFactory]:
    """Open the configured database, migrating it if necessary, and yield a factory for it."""
    with open_database(load_settings().data_dir, migration_observer) as database:
        yield UnitOfWorkFactory(database, load_settings)
