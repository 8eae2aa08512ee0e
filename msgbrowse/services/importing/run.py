"""Run an import: skip unchanged files, parse the others, and store their conversations in batches."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from pathlib import Path

from msgbrowse import __version__
from msgbrowse.domain.records import ParsedConversation
from msgbrowse.errors import AmbiguousDateOrderError, ExportError, UserError
from msgbrowse.repositories.imports import PRUNED_SIGNATURE, ImportedFileRow
from msgbrowse.services.contacts.address_book import apply_card_names
from msgbrowse.services.contacts.bindings import store_bindings
from msgbrowse.services.contacts.repeated_text import keep_copies_withheld
from msgbrowse.services.contacts.screening import ADDRESS_BOOK_SOURCES, ErasureFilter
from msgbrowse.services.importing.joining import (
    JoinCandidate,
    hold_possible_groups,
    list_join_candidates,
)
from msgbrowse.services.importing.matching import (
    ConversationMatcher,
    ExportOrigin,
    MatchDeferredError,
    MatchingPass,
)
from msgbrowse.services.importing.owners import (
    OwnerAnswers,
    OwnerQuestion,
    ResolvedOwner,
    build_questions,
    resolve_owners,
    store_answers,
)
from msgbrowse.services.importing.participants import ParticipantResolver, link_group_members
from msgbrowse.services.importing.pruning import Pruner
from msgbrowse.services.importing.writer import ConversationWriter
from msgbrowse.services.unit_of_work import UnitOfWork, UnitOfWorkFactory
from msgbrowse.sources import Export, ParseOptions, find_exports
lazy from msgbrowse.services.browsing import previews

logger = logging.getLogger(__name__)

ProgressCallback = Callable[[float, float], None]  # (processed bytes, total bytes)

BATCH_MESSAGE_COUNT = 25_000  # stored in one transaction
IMPORT_BUSY_MESSAGE = "Another import is running on this data directory. Wait for it to finish."
_BYTES_PER_MESSAGE = 400  # estimate for a file with many conversations; used only for progress


@dataclass
class ImportReport:
    conversation_ids: set[int] = field(default_factory=set)
    added_counts: Counter[int] = field(default_factory=Counter)  # messages, by conversation ID
    updated_count: int = 0
    unchanged_file_count: int = 0
    removed_counts: list[tuple[str, int]] = field(default_factory=list)
    unpruned_paths: list[str] = field(default_factory=list)  # files in which the parser skipped an entry
    join_candidates: list[JoinCandidate] = field(default_factory=list)  # for the new conversations
    held_conversations: dict[int, str] = field(default_factory=dict)  # names by conversation id
    failures: list[str] = field(default_factory=list)
    # An ordered set, because a file can be parsed twice.
    warnings: dict[str, None] = field(default_factory=dict)
    # Unlike a warning about an unsupported export, a parse warning occurs only when a file has changed.
    has_parse_warnings: bool = False
    resolved_owners: list[ResolvedOwner] = field(default_factory=list)  # of exports that mark no owner
    # The failures that an answer from the user resolves. Their messages are in `failures` too.
    owner_questions: list[OwnerQuestion] = field(default_factory=list)
    date_order_errors: list[AmbiguousDateOrderError] = field(default_factory=list)

    @property
    def added_count(self) -> int:
        return self.added_counts.total()

    def add_warning(self, text: str) -> None:
        self.warnings[text] = None

    def include_earlier_attempt(self, earlier: ImportReport) -> None:
        """Add what `earlier`, an unfinished import of the same paths, stored. Its failures are outdated."""
        self.conversation_ids |= earlier.conversation_ids
        self.added_counts += earlier.added_counts
        self.updated_count += earlier.updated_count
        self.unchanged_file_count = min(self.unchanged_file_count, earlier.unchanged_file_count)
        self.join_candidates[:0] = earlier.join_candidates
        self.held_conversations |= earlier.held_conversations
        self.warnings = earlier.warnings | self.warnings
        self.resolved_owners = [*dict.fromkeys(earlier.resolved_owners + self.resolved_owners)]


def import_exports(
    uow_factory: UnitOfWorkFactory,
    paths: Sequence[tuple[Path, str | None]],
    options: ParseOptions,
    prune: bool,
    progress_callback: ProgressCallback,
    export_filter: Callable[[Export], bool] = lambda _: True,
    *,
    owner_answers: OwnerAnswers | None = None,
    is_cancelled: Callable[[], bool] = lambda: False,
) -> ImportReport:
    """Import each (path, source) in `paths` and return the report. A source of None detects the format.

    `prune` also deletes the messages that the exports no longer contain. Exports for which `export_filter`
    returns false are ignored. A file that fails is listed in `failures` and does not stop the others.
    Once `is_cancelled` returns true, no further conversation is parsed; those parsed before are stored.
    """
    report = ImportReport()
    paths = [(path.resolve(), source) for path, source in paths]
    exports: dict[Path, Export] = {}
    for path, source in paths:
        try:
            exports |= {e.path: e for e in find_exports(path, source, report.add_warning) if export_filter(e)}
        except UserError as error:
            report.failures.append(str(error))
    logger.info("Found exports: %s", dict(Counter(export.source for export in exports.values())))
    with (
        uow_factory.database.acquire_job_lock("import", IMPORT_BUSY_MESSAGE),
        uow_factory.begin_write() as uow,
    ):
        run = _ImportRun(
            uow,
            options,
            prune,
            report,
            progress_callback,
            [*exports.values()],
            owner_answers or OwnerAnswers(),
            is_cancelled,
        )
        run.store_changed_exports()
        run.report_errors()
        if report.conversation_ids or uow.contacts.participants.has_unlinked_participants():
            link_group_members(uow)
            apply_card_names(uow)
            store_bindings(uow)
            uow.commit()
        run.report_join_candidates()
        if not (report.failures or is_cancelled()):
            run.prune_missing_messages(paths)
    if report.removed_counts:
        try:
            previews.delete_cached_previews(uow_factory.database.path.parent)
        except OSError as error:
            report.failures.append(f"Could not delete the cached pictures: {error}. Delete them by hand.")
    logger.info(
        "Added %d and updated %d messages in %d conversations; %d unchanged files, %d warnings, %d failures",
        report.added_count,
        report.updated_count,
        len(report.conversation_ids),
        report.unchanged_file_count,
        len(report.warnings),
        len(report.failures),
    )
    return report


class _ImportRun:
    """The state of one import."""

    def __init__(
        self,
        uow: UnitOfWork,
        options: ParseOptions,
        prune: bool,
        report: ImportReport,
        progress: ProgressCallback,
        exports: list[Export],
        owner_answers: OwnerAnswers,
        is_cancelled: Callable[[], bool],
    ) -> None:
        self.owner_answers, self.is_cancelled = owner_answers, is_cancelled
        self.errors: dict[Export, ExportError] = {}
        self.owners_by_path: dict[Path, ResolvedOwner] = {}
        store_answers(uow, owner_answers)
        self.uow, self.report, self.progress = uow, report, progress
        self.options, self.exports = options, exports
        self.previous_files = uow.imports.get_imported_files()
        self.pruner = Pruner(uow, options, self.previous_files) if prune else None
        uow.commit()
        self.file_states = {export.path: _compute_file_state(export, options) for export in exports}
        self.remaining_bytes = {
            export.path: self.file_states[export.path].size
            for export in exports
            if not self._is_unchanged(export)
        }
        self.total_size = sum(self.remaining_bytes.values()) or 1
        self.new_conversation_ids: set[int] = set()
        self.ids_by_path: dict[Path, list[int]] = {}  # the conversation IDs found so far in each file

    def store_changed_exports(self) -> None:
        """Parse and store every changed export."""
        pending = [export for export in self.exports if export.path in self.remaining_bytes]
        self.report.unchanged_file_count = len(self.exports) - len(pending)
        if not pending:
            return
        self.progress(0, self.total_size)
        matcher, self.resolver = ConversationMatcher(self.uow), ParticipantResolver(self.uow)
        self.erasure_filter = ErasureFilter(self.uow)
        store_bindings(self.uow)  # before a new conversation can match an entry
        self.uow.commit()
        for export in self.exports:
            if export.path not in self.remaining_bytes:
                matcher.claim_unchanged_export(self._build_origin(export))
        self._run_matching_passes(pending, matcher)
        if not self.is_cancelled():
            self._retry_with_resolved_owners(matcher)
        self.erasure_filter.store_learned_markers(self.uow)
        self.report.warnings |= dict.fromkeys(self.erasure_filter.list_warnings())

    def _retry_with_resolved_owners(self, matcher: ConversationMatcher) -> None:
        """Store the exports that mark no owner, if an answer or the conversations stored so far identify them."""
        self.owners_by_path = resolve_owners(
            self.uow, self.errors, self.owner_answers, bool(self.options.owner_names)
        )
        self.report.resolved_owners = [*dict.fromkeys(self.owners_by_path.values())]
        resolved = [export for export in self.errors if export.path in self.owners_by_path]
        for export in resolved:
            del self.errors[export]
        self._run_matching_passes(resolved, matcher)

    def report_errors(self) -> None:
        """Add the errors of the failed exports to the report, with the questions that resolve them."""
        causes = [cause for error in self.errors.values() for cause in error.causes]
        self.report.failures += map(str, causes)
        self.report.owner_questions = build_questions(self.errors)
        self.report.date_order_errors = [c for c in causes if isinstance(c, AmbiguousDateOrderError)]

    def _run_matching_passes(self, exports: list[Export], matcher: ConversationMatcher) -> None:
        if self.erasure_filter.forgotten:
            self._learn_forgotten_labels(exports)
        for matching_pass in MatchingPass:
            exports = self._store_exports(exports, matcher, matching_pass)

    def _learn_forgotten_labels(self, exports: list[Export]) -> None:
        """Parse `exports` without storing them. A label that one file reveals must also apply to those before it."""
        for export in exports:
            if export.source in ADDRESS_BOOK_SOURCES and not self.is_cancelled():
                with suppress(ExportError):  # the pass that stores the export reports it
                    for parsed in export.parse_conversations(self._get_parse_options(export)):
                        self.erasure_filter.filter_conversation(export.source, parsed)
        self.erasure_filter.store_learned_markers(self.uow)
        self.uow.commit()

    def _get_parse_options(self, export: Export) -> ParseOptions:
        owner = self.owners_by_path.get(export.path)
        return replace(self.options, owner_names=self.options.owner_names + (owner.names if owner else ()))

    def _store_exports(
        self, exports: list[Export], matcher: ConversationMatcher, matching_pass: MatchingPass
    ) -> list[Export]:
        """Store `exports`, and return those with a conversation that was deferred to a later pass."""
        deferred: dict[Path, Export] = {}
        self.ids_by_path = {export.path: [] for export in exports}
        batches = self._iter_batches(exports)
        batch = next(batches, [])
        while batch:
            writer = ConversationWriter(self.uow, matcher, self.resolver)
            finished = []
            for export, parsed in batch:
                if parsed is not None:
                    remaining = self.remaining_bytes[export.path]
                    self.remaining_bytes[export.path] = max(
                        remaining - len(parsed.messages) * _BYTES_PER_MESSAGE, remaining // 2
                    )
                    try:
                        self._store_conversation(writer, export, parsed, matching_pass)
                    except MatchDeferredError:
                        deferred[export.path] = export
                elif export.path not in deferred:
                    if export.path not in self.erasure_filter.unrecorded_paths:
                        finished.append(export)
                    self.remaining_bytes.pop(export.path, None)
            self.uow.imports.upsert_imported_files(
                {str(export.path): self._build_file_row(export) for export in finished}
            )
            self.uow.imports.record_export_days(
                (conversation_id, self.file_states[export.path].modified_on)
                for export in finished
                for conversation_id in self.ids_by_path[export.path]
            )
            self.progress(self.total_size - sum(self.remaining_bytes.values()), self.total_size)
            batch.clear()
            writer.commit(concurrent_task=lambda: batch.extend(next(batches, [])))
            self.report.held_conversations.update(writer.held_conversations)
        return list(deferred.values())

    def _store_conversation(
        self,
        writer: ConversationWriter,
        export: Export,
        parsed: ParsedConversation,
        matching_pass: MatchingPass,
    ) -> None:
        """Match and store one conversation, and record it in the report, the file's IDs and the pruner.

        Raises MatchDeferredError if it can only be matched in a later pass.
        """
        origin = self._build_origin(export)
        match_result = writer.identify_conversation(parsed, origin, matching_pass)
        for former_id, current_id in writer.joined_ids.items():
            for ids in (
                *self.ids_by_path.values(),
                *(file.conversation_ids for file in self.previous_files.values()),
            ):
                ids[:] = [current_id if id_ == former_id else id_ for id_ in ids]
            if self.pruner:
                self.pruner.record_join(former_id, current_id)
        writer.joined_ids.clear()
        result = writer.store_conversation(origin, parsed, match_result)
        match = result.match
        if match_result.match is None:
            self.new_conversation_ids.add(match.conversation_id)
        self.report.conversation_ids.add(match.conversation_id)
        self.report.added_counts[match.conversation_id] += result.added_count
        self.report.updated_count += result.updated_count
        for matched in (match, *match_result.overlapping_matches):
            self.ids_by_path[export.path].append(matched.conversation_id)
            if self.pruner:
                self.pruner.record_match(matched)

    def _iter_batches(
        self, exports: list[Export]
    ) -> Iterator[list[tuple[Export, ParsedConversation | None]]]:
        """Yield batches of (export, conversation). A conversation of None marks a completely parsed export.

        Forgotten people are filtered out, and an export that fails to parse is added to `errors`.
        """
        batch: list[tuple[Export, ParsedConversation | None]] = []
        size = 0
        for export in exports:
            warn = partial(self._record_warning, export)
            try:
                conversations = export.parse_conversations(self._get_parse_options(export), warn)
                for parsed in self.erasure_filter.filter_export(
                    export.path, export.source, conversations, warn
                ):
                    if self.is_cancelled():
                        yield batch
                        return
                    batch.append((export, parsed))
                    size += len(parsed.messages)
                    if size >= BATCH_MESSAGE_COUNT:
                        yield batch
                        batch, size = [], 0
                batch.append((export, None))
            except ExportError as error:
                cause = type(error.__context__ or error).__name__
                logger.info("Parsing a %s export failed with %s", export.source, cause)
                self.errors[export] = error.drop_traceback()
        if batch:
            yield batch

    def report_join_candidates(self) -> None:
        """Hold back the conversations that may be groups, report them and the join candidates, and commit."""
        self.report.held_conversations.update(hold_possible_groups(self.uow))
        self.report.join_candidates = [
            pair for pair in list_join_candidates(self.uow) if pair.other_id in self.new_conversation_ids
        ]
        self.uow.commit()

    def prune_missing_messages(self, paths: Sequence[tuple[Path, str | None]]) -> None:
        """Delete the messages that the exports lack, and commit. Does nothing unless pruning was requested."""
        if self.pruner:
            with keep_copies_withheld(self.uow):
                self.report.removed_counts = self.pruner.prune_messages(
                    paths, {str(path) for path in self.file_states}
                )
            self.uow.commit()
            self.report.unpruned_paths = sorted(self.pruner.incomplete_paths)

    def _record_warning(self, export: Export, text: str) -> None:
        self.report.add_warning(text)
        self.report.has_parse_warnings = True
        if self.pruner:
            self.pruner.incomplete_paths.add(str(export.path))

    def _build_file_row(self, export: Export) -> ImportedFileRow:
        # A file that became empty keeps its conversation IDs.
        ids = self.ids_by_path[export.path] or self._get_previous_ids(export)
        return ImportedFileRow(signature=self.file_states[export.path].signature, conversation_ids=ids)

    def _is_unchanged(self, export: Export) -> bool:
        file_row = self.previous_files.get(str(export.path))
        return (
            not (self.pruner or self.owner_answers.ask_again)
            and file_row is not None
            and file_row.signature == self.file_states[export.path].signature
        )

    def _build_origin(self, export: Export) -> ExportOrigin:
        """Return what the matcher needs to know about `export`, including its state at the last import."""
        file_row = self.previous_files.get(str(export.path))
        was_pruned = file_row is not None and file_row.signature == PRUNED_SIGNATURE
        return ExportOrigin(
            source=export.source,
            snapshot_root=export.snapshot_root,
            previous_conversation_ids=self._get_previous_ids(export),
            was_pruned=was_pruned,
        )

    def _get_previous_ids(self, export: Export) -> list[int]:
        file_row = self.previous_files.get(str(export.path))
        return file_row.conversation_ids if file_row else []


@dataclass(frozen=True, slots=True, kw_only=True)
class _FileState:
    signature: str  # changes with the export's files and with the parse options
    size: int
    modified_on: date = date.min  # of the newest file


def _compute_file_state(export: Export, options: ParseOptions) -> _FileState:
    try:
        states = [path.stat() for path in export.files]
    except OSError:
        return _FileState(signature=repr(time.time_ns()), size=0)  # parsing will report the error
    signature = [__version__, options, *((s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in states)]
    modified_time = min(max([0, *(state.st_mtime for state in states)]), time.time())
    return _FileState(
        signature=repr(signature),
        size=sum(state.st_size for state in states),
        modified_on=date.fromtimestamp(modified_time),
    )
