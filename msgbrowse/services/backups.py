"""Back up a data directory to one file, and restore it. Restoring lifts no exclusion and undoes no `forget`."""

import logging
import shutil
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from msgbrowse.config import SETTING_KEYS, Settings
from msgbrowse.config.editing import add_list_entries
from msgbrowse.config.layers import (
    CONFIG_FILE_NAME,
    EXCLUDE_KEY,
    GROUPS_KEY,
    LIST_KEYS,
    OWNER_NAMES_KEY,
    read_config_directory,
)
from msgbrowse.database import backup_file, sqlite_file
from msgbrowse.database.backup_file import ListSettings
from msgbrowse.database.connection import DATABASE_FILE_NAME, REVISIONS, Database, MigrationObserver
from msgbrowse.database.temporary_copies import create_staging_directory
from msgbrowse.errors import ForeignDatabaseError, NewerSchemaError, StorageError, UserError
from msgbrowse.services.contacts.carry_over import carry_over_privacy
from msgbrowse.services.secure_delete import vacuum_database
from msgbrowse.services.unit_of_work import UnitOfWorkFactory

logger = logging.getLogger(__name__)

_DATABASE_SUFFIXES = ("", "-wal", "-shm")


@dataclass(frozen=True, slots=True, kw_only=True)
class RestoreResult:
    conversation_count: int
    message_count: int
    replaced_database_path: Path | None  # the .bak copy of the previous database
    lost_decisions: bool  # the previous database's privacy decisions could not be read
    had_settings: bool  # false for a plain database file
    added_entries: ListSettings  # written to the data directory's config.yaml
    skipped_groups: list[str]  # in the backup's facts.groups, but not in the current one
    unmatched_entries: list[str]  # entries of the exclude list that match nothing in the restored database


class _DatabaseState(Enum):
    """The state of the database that a restore replaces."""

    MISSING = auto()
    EMPTY = auto()
    CURRENT = auto()
    OUTDATED = auto()  # it has an older schema
    UNUSABLE = auto()  # damaged, foreign or newer

    @property
    def may_have_data(self) -> bool:
        return self not in (_DatabaseState.MISSING, _DatabaseState.EMPTY)


def create_backup(uow_factory: UnitOfWorkFactory, backup_path: Path, overwrite: bool) -> None:
    """Write the database and the list settings to `backup_path`, which may exist only if `overwrite` is set."""
    settings, database_path = uow_factory.load_settings(), uow_factory.database.path
    reserved_names = [CONFIG_FILE_NAME, *(DATABASE_FILE_NAME + suffix for suffix in _DATABASE_SUFFIXES)]
    if backup_path.resolve() in [database_path.with_name(name).resolve() for name in reserved_names]:
        raise UserError(f"{backup_path} is a part of the archive itself. Give the backup another name.")
    if not backup_path.parent.is_dir():
        raise UserError(f"The directory {backup_path.parent} does not exist. Create it, or choose another.")
    if backup_path.exists() and not backup_path.is_file():
        raise UserError(f"{backup_path} is not a regular file. Give the name of a new file.")
    if backup_path.exists() and not overwrite:
        raise UserError(f"{backup_path} exists. Choose another name, or replace it with --force.")
    with uow_factory.begin_read() as uow:
        if not uow.listings.list_source_totals():  # a mistyped --data-dir must not replace a good backup
            raise UserError(f"{settings.data_dir} has no conversations to back up. Check --data-dir.")
    list_settings = {
        EXCLUDE_KEY: [*settings.journal.exclude_conversations],
        GROUPS_KEY: [*settings.facts.groups],
        OWNER_NAMES_KEY: [*settings.owner_names],
    }
    backup_file.write_backup(database_path, backup_path.resolve(), list_settings)


def restore_backup(
    load_settings: Callable[[], Settings],
    backup_path: Path,
    confirm_replacement: Callable[[Path], None],
    observer: MigrationObserver,
) -> RestoreResult:
    """Validate `backup_path`, replace the configured database with it, and add its list settings to config.yaml.

    If that database may have data, `confirm_replacement` is first called with its path, and may raise to cancel. The
    database is then kept as a .bak file, and its exclusions and forgotten people apply to the restored one.
    """
    data_dir = load_settings().data_dir
    with Database(data_dir) as live:
        live.create_private_directory()
        with (
            live.acquire_all_job_locks(),
            create_staging_directory(data_dir) as staging_directory,
            Database(staging_directory) as staged,
        ):
            list_settings = _stage_backup(backup_path, staged, observer)
            state = _inspect_database(live, load_settings)
            logger.info("Restoring over a database in state %s", state.name)
            if state.may_have_data:
                confirm_replacement(live.path)
            lost_decisions = not _carry_over_state(live, state, staged, load_settings)
            # Settings first: a crash between the two steps must not leave the database without its exclusions.
            added_entries = _add_list_settings(data_dir, list_settings or {}, state)
            replaced_path = _replace_database(staged, live, state)
        with UnitOfWorkFactory(live, load_settings).begin_read() as uow:
            totals = uow.listings.list_source_totals()
            backup_groups = (list_settings or {}).get(GROUPS_KEY, [])
            return RestoreResult(
                conversation_count=sum(total.conversations for total in totals),
                message_count=sum(total.messages for total in totals),
                replaced_database_path=replaced_path,
                lost_decisions=lost_decisions,
                had_settings=list_settings is not None,
                added_entries=added_entries,
                skipped_groups=[name for name in backup_groups if name not in uow.settings.facts.groups],
                unmatched_entries=uow.exclusions.unmatched_exclusions,
            )


def _stage_backup(backup_path: Path, staged: Database, observer: MigrationObserver) -> ListSettings | None:
    """Copy the backup to `staged`, check it and migrate it. Return its list settings, if it has any."""
    foreign_error = UserError(f"{backup_path} is not a msgbrowse backup or database. Nothing was changed.")
    damaged_error = UserError(
        f"{backup_path} is damaged or incomplete. Nothing was changed. Try another backup."
    )
    if not backup_file.has_sqlite_header(backup_path):
        raise foreign_error
    try:
        list_settings = backup_file.unpack_backup(backup_path, staged.path)
    except sqlite3.Error as error:
        if sqlite_file.get_primary_error_name(error) in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
            raise damaged_error from None
        raise sqlite_file.translate_error(staged.path, error) or damaged_error from None
    try:
        revision = staged.get_revision()
        staged.check_integrity()
    except StorageError:
        raise damaged_error from None
    except ForeignDatabaseError:
        raise foreign_error from None
    except NewerSchemaError as error:
        raise NewerSchemaError(backup_path, error.revision) from None
    if revision is None:
        raise foreign_error
    if revision != REVISIONS[-1]:
        staged.upgrade_schema(
            observer=lambda _: observer("Upgrading the backup's database. The file stays as it is.")
        )
    return _read_adjacent_settings(backup_path) if list_settings is None else list_settings


def _read_adjacent_settings(database_path: Path) -> ListSettings | None:
    """If `database_path` is in a data directory, return the list settings of that directory's config.yaml."""
    directory = database_path.parent
    if not (database_path.name.startswith(DATABASE_FILE_NAME) and (directory / DATABASE_FILE_NAME).exists()):
        return None
    values = read_config_directory(directory, SETTING_KEYS)
    return {key: values.get(key, []) for key in LIST_KEYS} if values else None


def _inspect_database(database: Database, load_settings: Callable[[], Settings]) -> _DatabaseState:
    """Return the state of `database`. Runs an integrity check, which reads the whole file."""
    if not database.path.exists():
        return _DatabaseState.MISSING
    try:
        revision = database.get_revision()
        database.check_integrity()
        if revision != REVISIONS[-1]:
            return _DatabaseState.OUTDATED if revision else _DatabaseState.UNUSABLE
        with UnitOfWorkFactory(database, load_settings).begin_read() as uow:
            has_data = (
                uow.listings.list_source_totals()
                or uow.contacts.list_contacts_with_facts()
                or uow.contacts.forgetting.count_records()
            )
    except UserError:
        return _DatabaseState.UNUSABLE
    return _DatabaseState.CURRENT if has_data else _DatabaseState.EMPTY


def _carry_over_state(
    live: Database, state: _DatabaseState, staged: Database, load_settings: Callable[[], Settings]
) -> bool:
    """Copy the id sequences and the privacy decisions of `live` to `staged`. Return False if they are unreadable."""
    if state in (_DatabaseState.EMPTY, _DatabaseState.CURRENT):
        backup_file.reserve_used_ids(live.path, staged.path)
    if state == _DatabaseState.CURRENT:
        _carry_over_privacy(live, staged, load_settings)
    if state not in (_DatabaseState.OUTDATED, _DatabaseState.UNUSABLE):
        return True
    # `live` is kept unmodified as a .bak, so read a copy. In a damaged file, these tables are often intact.
    with Database(staged.path.parent / "previous") as previous:
        previous.create_private_directory()
        for suffix in ("", "-wal"):
            if (path := Path(f"{live.path}{suffix}")).exists():
                shutil.copyfile(path, f"{previous.path}{suffix}")
        try:
            backup_file.reserve_used_ids(previous.path, staged.path)
            previous.upgrade_schema()
            _carry_over_privacy(previous, staged, load_settings)
        except Exception as error:  # corrupt data can raise anything, and must not prevent the restore
            if state == _DatabaseState.OUTDATED:
                raise
            logger.info("Reading the previous database raised %s", type(error).__name__)
            return False
    return True


def _carry_over_privacy(source: Database, staged: Database, load_settings: Callable[[], Settings]) -> None:
    """Exclude or forget in `staged` everybody who is excluded or forgotten in `source`."""
    with (
        UnitOfWorkFactory(source, load_settings).begin_read() as previous,
        UnitOfWorkFactory(staged, load_settings).begin_write() as restored,
    ):
        erased_count = carry_over_privacy(previous, restored)
    if erased_count:
        vacuum_database(staged)


def _add_list_settings(data_dir: Path, list_settings: ListSettings, state: _DatabaseState) -> ListSettings:
    """Add the backup's entries to config.yaml, and return those that were new."""
    # The settings of a data directory in use are newer than the backup's: a group may have been removed since.
    keys = [EXCLUDE_KEY] if state.may_have_data else LIST_KEYS
    return {
        key: added for key in keys if (added := add_list_entries(data_dir, key, list_settings.get(key, [])))
    }


def _replace_database(staged: Database, live: Database, state: _DatabaseState) -> Path | None:
    """Replace `live` with `staged`. Return the path of the previous database's copy, if it may have had data."""
    copy_path = live.find_unused_copy_path("replaced")
    staged.engine.dispose()
    live.engine.dispose()
    if state in (_DatabaseState.EMPTY, _DatabaseState.CURRENT):
        if state.may_have_data:
            sqlite_file.copy_database(live.path, copy_path)
        backup_file.restore_database(staged.path, live.path)
    else:
        for suffix in _DATABASE_SUFFIXES:  # a remaining -wal file would be applied to the restored database
            if (path := Path(f"{live.path}{suffix}")).exists():
                path.replace(f"{copy_path}{suffix}")
        staged.path.replace(live.path)
    return copy_path if state.may_have_data else None
