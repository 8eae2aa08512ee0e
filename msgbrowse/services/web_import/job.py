"""Run one import at a time in a background thread, so that its progress and result outlast any page."""

import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import StrEnum, auto
from pathlib import Path

from msgbrowse.errors import UserError
from msgbrowse.services.unit_of_work import UnitOfWork, UnitOfWorkFactory
from msgbrowse.services.web_import.retention import reduce_uploads
from msgbrowse.services.web_import.uploads import Upload
from msgbrowse.sources import Export, ParseOptions
lazy from msgbrowse.services.importing.owners import OwnerAnswers
lazy from msgbrowse.services.importing.run import IMPORT_BUSY_MESSAGE, ImportReport, import_exports
lazy from msgbrowse.services.sync import list_sync_targets, record_sync_paths

_UNEXPECTED_ERROR = (
    "The import failed unexpectedly. The terminal that runs `msgbrowse serve` has the details."
)


class JobState(StrEnum):
    RUNNING = auto()
    WAITING = auto()  # for answers to the report's questions
    CANCELLED = auto()
    # the import could not run; an export that cannot be parsed is only a failure in the report
    FAILED = auto()
    FINISHED = auto()


class ImportJob:
    """The import of one path or upload, over as many attempts as answers and cancellations require."""

    def __init__(self, uow_factory: UnitOfWorkFactory, target: Path | Upload, ask_owner: bool) -> None:
        self.upload = target if isinstance(target, Upload) else None
        self.path = target.directory if isinstance(target, Upload) else target
        self.state = JobState.RUNNING
        self.progress: float | None = None  # from 0 to 1; None while the exports are searched
        self.is_cancelling = False
        self.report = ImportReport()
        self.error = ""  # the cause of the state FAILED
        self.ignored_names: list[str] = []  # of uploaded files that are neither exports nor attachments
        with uow_factory.begin_read() as uow:
            self.forgotten_ids = _get_forgotten_ids(uow)  # the report may name anybody who is forgotten later
        self._uow_factory, self._ask_owner = uow_factory, ask_owner
        self._owner_names: dict[str, list[str]] = {}
        self._date_order: str | None = None
        self._export_files: set[Path] = set()
        self._is_first_attempt = True

    def record_answers(self, owner_names: Mapping[str, Sequence[str]], date_order: str | None) -> None:
        """Keep the answers for the next attempt. Raise UserError if there are none."""
        if not (date_order or any(owner_names.values())):
            raise UserError("Choose an answer, or skip these chats.")
        for source, names in owner_names.items():
            if names:
                self._owner_names.setdefault(source, []).extend(names)
        self._date_order = date_order or self._date_order

    def start_attempt(self, *, only_clean_up: bool = False) -> None:
        """Start the thread. With `only_clean_up`, finish the job without importing anything more."""
        self.state, self.progress, self.is_cancelling = JobState.RUNNING, None, False
        threading.Thread(target=self._run_attempt, args=(only_clean_up,), name="import", daemon=True).start()

    def shorten_paths(self, text: str) -> str:
        """Return the failure or warning `text` with its paths relative to the imported directory."""
        directory = self.path.resolve() if self.path.is_dir() or self.upload else self.path.resolve().parent
        text = text.replace(f"{directory}{os.sep}", "")
        if self.upload:  # its directory's path means nothing to the user
            return text.replace(f"in {directory}", "in these files").replace(str(directory), "an export")
        return text

    def _run_attempt(self, only_clean_up: bool) -> None:
        """The thread's body: import, clean up if nothing is left to ask, and set `state` and `error`."""
        state, self.error = JobState.FAILED, _UNEXPECTED_ERROR
        try:
            outcome = JobState.FINISHED if only_clean_up else self._import_path()
            if outcome is JobState.FINISHED:
                self._clean_up()
            state, self.error = outcome, ""
        except UserError as error:
            self.error = str(error)
        except OSError as error:
            self.error = (
                f"Cannot use {error.filename or 'the disk'}: {error.strerror}. Fix that and try again."
            )
        finally:
            self.state = state  # last, because other threads read the job once it has left RUNNING

    def _import_path(self) -> JobState:
        """Run one attempt, add it to `report`, and return the resulting state."""
        if self.upload:
            self.upload.check_exists()
        path_options = self._load_path_options()
        owner_names = (*self._uow_factory.load_settings().owner_names, *path_options.owner_names)
        report = import_exports(
            self._uow_factory,
            [(self.path, None)],
            replace(path_options, owner_names=owner_names),
            False,
            self._set_progress,
            self._record_export,
            owner_answers=OwnerAnswers(names_by_source=self._owner_names, ask_again=self._ask_owner),
            is_cancelled=lambda: self.is_cancelling,
        )
        if not self._is_first_attempt:
            report.include_earlier_attempt(self.report)
        self.report, self._is_first_attempt = report, False
        if not self.upload:  # an upload never changes, so `sync` has nothing to find in it
            record_sync_paths(
                self._uow_factory,
                [(self.path, None)],
                path_options,
                replace_owners=self._ask_owner and not report.owner_questions,
            )
        if self.is_cancelling:
            return JobState.CANCELLED
        return JobState.WAITING if report.owner_questions or report.date_order_errors else JobState.FINISHED

    def _load_path_options(self) -> ParseOptions:
        """Return the options that `sync` has for the path, less those that the user answers anew."""
        with self._uow_factory.begin_read() as uow:
            targets = list_sync_targets(uow)
        options = next((target.options for target in targets if target.path == self.path), ParseOptions())
        return replace(
            options,
            owner_names=() if self._ask_owner else options.owner_names,
            date_order=self._date_order or options.date_order,
        )

    def _set_progress(self, processed_bytes: float, total_bytes: float) -> None:
        self.progress = processed_bytes / total_bytes

    def _record_export(self, export: Export) -> bool:
        """Remember the files of `export`, and accept it. This is the `export_filter` of `import_exports`."""
        self._export_files.update(export.files)
        return True

    def _clean_up(self) -> None:
        """Reduce the uploads to their attachments, and record which uploaded files were not used."""
        entries = sorted(self.path.iterdir()) if self.upload and self.path.is_dir() else []
        with self._uow_factory.database.acquire_job_lock("import", IMPORT_BUSY_MESSAGE):
            reduce_uploads(self._uow_factory)
        if entries and self._export_files:
            used_names = {file.relative_to(self.path).parts[0] for file in self._export_files}
            explained = "\n".join(self.report.warnings)
            self.ignored_names = [
                entry.name
                for entry in entries
                if not (entry.name in used_names or entry.exists() or str(entry) in explained)
            ]


class ImportManager:
    """Holds a server's latest job and the upload in progress. Its methods may be called from any thread."""

    def __init__(self, uow_factory: UnitOfWorkFactory) -> None:
        self.job: ImportJob | None = None
        self._uow_factory = uow_factory
        self._upload: Upload | None = None
        self._lock = threading.RLock()

    def get_job(self, uow: UnitOfWork) -> ImportJob | None:
        """Return the latest job. One that has stopped is discarded if somebody was forgotten after it started."""
        with self._lock:
            job = self.job
            if job and job.state is not JobState.RUNNING and _get_forgotten_ids(uow) - job.forgotten_ids:
                self.job = None
            return self.job

    def begin_upload(self, expected_byte_count: int, expected_file_count: int) -> Upload:
        """Return a new upload, which replaces any unfinished one."""
        with self._lock:
            self._check_idle()
            self.discard_upload()
            data_dir = self._uow_factory.database.path.parent
            self._upload = Upload(data_dir, expected_byte_count, expected_file_count)
            return self._upload

    def get_upload(self, upload_id: str) -> Upload:
        if (upload := self._upload) is None or upload.id != upload_id:
            raise UserError("This upload was cancelled or replaced by another. Choose the files again.")
        return upload

    def discard_upload(self, upload_id: str | None = None) -> None:
        """Delete the unfinished upload, if there is one and `upload_id` is its ID or None."""
        with self._lock:
            if self._upload and upload_id in (None, self._upload.id):
                self._upload.delete_files()
                self._upload = None

    def start_job(self, target: Path | Upload, ask_owner: bool) -> None:
        """Start importing `target` in a thread, and discard any other upload. Raises UserError if a job is running.

        `ask_owner` disables the inferred and the remembered owner names.
        """
        with self._lock:
            self._check_idle()
            if target is self._upload:
                self._upload = None
            self.discard_upload()
            self.job = ImportJob(self._uow_factory, target, ask_owner)
            self.job.start_attempt()

    def cancel_job(self) -> None:
        """Stop the running job after the conversation that it is parsing."""
        if job := self.job:
            job.is_cancelling = True

    def answer_questions(self, owner_names: Mapping[str, Sequence[str]], date_order: str | None) -> None:
        """Resume the waiting job with the owner's names by source, and with the order of ambiguous dates."""
        with self._lock:
            if self.job and self.job.state is JobState.WAITING:
                self.job.record_answers(owner_names, date_order)
                self.resume_job()

    def resume_job(self, *, only_clean_up: bool = False) -> None:
        """Start another attempt of a job that is neither running nor finished."""
        with self._lock:
            if self.job and self.job.state not in (JobState.RUNNING, JobState.FINISHED):
                self.discard_upload()
                self.job.start_attempt(only_clean_up=only_clean_up)

    def _check_idle(self) -> None:
        if self.job and self.job.state is JobState.RUNNING:
            raise UserError("An import is running. Wait for it to finish, or cancel it.")


def _get_forgotten_ids(uow: UnitOfWork) -> set[int]:
    return {record.id for record in uow.contacts.forgetting.list_records()}
