"""Check for common configuration mistakes. No check changes data or sends messages from the archive."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgbrowse.config import Settings, is_loopback, split_address
from msgbrowse.config.layers import CONFIG_FILE_NAME
from msgbrowse.database.connection import REVISIONS, Database
from msgbrowse.errors import UserError
from msgbrowse.llm.client import LLMClient, list_models
from msgbrowse.llm.errors import CallError, EndpointError, UnknownModelError
from msgbrowse.llm.reply_parser import parse_claims
from msgbrowse.llm.tokens import get_reply_token_limit
from msgbrowse.services.contacts.lookup import require_matched_entries
from msgbrowse.services.extraction.prompts import build_probe_prompt
from msgbrowse.services.unit_of_work import UnitOfWorkFactory
from msgbrowse.services.web_import.uploads import is_uploaded_path
from msgbrowse.sources import find_exports

_MIN_SQLITE_VERSION = (3, 35)

_CheckOutcome = tuple[str, str]  # (state, detail); a check raises UserError for a problem


@dataclass(frozen=True, slots=True, kw_only=True)
class CheckResult:
    check: str
    state: str  # "ok", "problem", or "note" for a setup step that is still open
    detail: str


def run_checks(load_settings: Callable[[], Settings], check_llm: bool) -> Iterator[CheckResult]:
    """Yield the result of each check. Only with `check_llm` is a test prompt sent to the model."""
    try:
        settings = load_settings()
    except UserError as error:
        yield CheckResult(check="settings", state="problem", detail=str(error))
        return
    checks: dict[str, Callable[[], _CheckOutcome]] = {
        "settings": lambda: (
            "ok",
            f"Valid. The data directory's file is {settings.data_dir / CONFIG_FILE_NAME}.",
        ),
        "sqlite": _check_sqlite,
        "data folder": partial(_check_data_directory, settings.data_dir),
        "database": partial(_check_database, settings),
        "exclude list": partial(_check_exclude_list, settings),
        **{
            f"{source} export": partial(_check_export_root, root, source)
            for source, root in settings.export_roots.items()
            if root
        },
        "attachments": partial(_check_export_paths, settings),
        "address": partial(_check_listen_address, settings),
        "model": partial(_check_endpoint if check_llm else _check_model_setting, settings),
    }
    for name, check in checks.items():
        try:
            state, detail = check()
        except (UserError, OSError) as error:
            state, detail = "problem", str(error)
        yield CheckResult(check=name, state=state, detail=detail)


def _check_sqlite() -> _CheckOutcome:
    with closing(sqlite3.connect(":memory:")) as connection:
        has_fts5 = ("ENABLE_FTS5",) in connection.execute("PRAGMA compile_options")
    if sqlite3.sqlite_version_info < _MIN_SQLITE_VERSION or not has_fts5:
        raise UserError(
            "This Python's SQLite is older than 3.35 or lacks FTS5. Install Python from python.org."
        )
    return "ok", f"Version {sqlite3.sqlite_version}, with full-text search."


def _check_data_directory(data_dir: Path) -> _CheckOutcome:
    if not data_dir.exists():
        return "note", f"{data_dir} does not exist yet. `msgbrowse import PATH` creates it."
    if not os.access(data_dir, os.W_OK):
        raise UserError(f"{data_dir} is not writable. Correct its permissions, or choose another --data-dir.")
    if os.name == "posix" and data_dir.stat().st_mode & 0o077:
        return "note", f"Other users can open {data_dir}. The next command sets its mode to 0700."
    return "ok", str(data_dir)


def _check_database(settings: Settings) -> _CheckOutcome:
    """Check the schema revision and the integrity of the whole file, without migrating it."""
    with Database(settings.data_dir) as database:
        revision = database.get_revision()
        if revision is None:
            return "note", "None yet. Run `msgbrowse import PATH`."
        database.check_integrity()
        if revision != REVISIONS[-1]:
            return "note", f"At schema {revision}. The next command saves a .bak copy and migrates it."
        with UnitOfWorkFactory(database, lambda: settings).begin_read() as uow:
            sources = uow.listings.list_source_totals()
    if not sources:
        return "note", "Empty. Run `msgbrowse import PATH`."
    return "ok", "Intact. Messages: " + ", ".join(
        f"{total.messages:,} {total.source}" for total in sources
    ) + "."


def _check_exclude_list(settings: Settings) -> _CheckOutcome:
    """Check that every entry of the exclude list, remembered ones included, and of facts.groups matches something."""
    has_entries = bool(settings.journal.exclude_conversations or settings.facts.groups)
    empty_outcome = "ok", "Empty, so `facts` sends every one-to-one conversation."
    with Database(settings.data_dir) as database:
        if database.get_revision() != REVISIONS[-1]:
            return (
                ("note", "It can be checked once there is a current database.")
                if has_entries
                else empty_outcome
            )
        with UnitOfWorkFactory(database, lambda: settings).begin_read() as uow:
            if not (has_entries or uow.exclusions.exclude_entries):
                return empty_outcome
            require_matched_entries(uow, include_groups=True)
            return (
                "ok",
                f"Every entry matches. Conversations left out: {len(uow.exclusions.conversations)}.",
            )


def _check_export_root(root: Path, source: str) -> _CheckOutcome:
    return "ok", f"Files to import in {root}: {len(find_exports(root, source)):,}."


def _check_export_paths(settings: Settings) -> _CheckOutcome:
    """Check that each conversation has an export at its imported path, from which attachments are read."""
    with Database(settings.data_dir) as database:
        if database.get_revision() != REVISIONS[-1]:
            return "ok", "No export to look for yet."
        with UnitOfWorkFactory(database, lambda: settings).begin_read() as uow:
            files = uow.imports.get_imported_files()
    existing_paths = {path for path in files if _export_exists(Path(path))}
    covered_ids = {
        conversation_id for path in existing_paths for conversation_id in files[path].conversation_ids
    }
    moved_paths = sorted(path for path, file in files.items() if set(file.conversation_ids) - covered_ids)
    if not moved_paths:
        return "ok", "The exports are where they were imported."
    more_text = f" (and {len(moved_paths) - 1:,} more)" if moved_paths[1:] else ""
    return "note", (
        f"{moved_paths[0]}{more_text} has moved or is gone. The messages are safe, but their attachments may not show. "
        "Run `msgbrowse import PATH` with the new path."
    )


def _export_exists(path: Path) -> bool:
    """Return whether `path` exists. A path inside a zip file counts as existing if that file does."""
    if is_uploaded_path(path):  # an upload keeps its attachments, but not its chat files
        return True
    try:
        return path.exists() or any(parent.is_file() for parent in path.parents)
    except OSError:  # such as a network drive that is not connected
        return False


def _check_listen_address(settings: Settings) -> _CheckOutcome:
    if not (is_loopback(split_address(settings.listen_addr)[0]) or settings.password):
        raise UserError(f"{settings.listen_addr} is open to other machines. Set password, or use 127.0.0.1.")
    return "ok", settings.listen_addr


def _check_model_setting(settings: Settings) -> _CheckOutcome:
    if not settings.llm.chat_model:
        return "note", "None is set. Set llm.chat_model; `msgbrowse doctor --check-llm` lists the server's."
    return "ok", f"{settings.llm.chat_model} at {settings.llm.base_url}. --check-llm tries it."


def _check_endpoint(settings: Settings) -> _CheckOutcome:
    """Send a test prompt to the configured model. Raise if none is set or its reply is unusable."""
    llm = settings.llm
    if not llm.chat_model:
        raise UserError(
            f"Set llm.chat_model. The server offers: {', '.join(list_models(llm)) or 'no model'}."
        )
    try:
        with LLMClient(llm) as client:
            reply = client.request_completion(
                build_probe_prompt(llm), get_reply_token_limit(llm.context_tokens), max_attempts=1
            )
            if reply.has_reasoning:  # the second request tries to disable reasoning
                reply = client.request_completion(
                    build_probe_prompt(llm), get_reply_token_limit(llm.context_tokens), max_attempts=1
                )
        parse_claims(reply.get_complete_text(), 1)
    except UnknownModelError as error:
        with suppress(EndpointError):
            error.args = (f"{error} It offers: {', '.join(list_models(llm)) or 'no model'}.",)
        raise
    except CallError as error:
        raise UserError(f"{llm.chat_model} failed on a test line: {error}. Try another model.") from None
    success_text = f"{llm.chat_model} at {llm.base_url} answered a test line."
    if reply.has_reasoning:
        return (
            "note",
            f"{success_text} It thinks first, which is slow. Switch that off in the server if you can.",
        )
    return "ok", success_text
