"""The inputs and outputs of a parser, and the errors that all parsers raise."""

import sys
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from pkgutil import resolve_name
from traceback import clear_frames

from msgbrowse.domain.names import is_strict_match
from msgbrowse.domain.records import ParsedConversation
from msgbrowse.errors import CombinedExportError, ExportError
from msgbrowse.sources.limits import OUT_OF_MEMORY, LimitError, check_conversation
from msgbrowse.sources.registry import ExportFormat
lazy from msgbrowse.sources.files import ZIP_ERRORS, ExportPath, ZipPath, open_file, open_zip

HEAD_BYTES = 2048
_MAX_SHOWN_NAME_LENGTH = 100  # keeps a warning or an error on about one line

WarningCallback = Callable[[str], None]  # receives a one-line warning about skipped input


def ignore_warning(warning: str) -> None:
    """Discard a warning. This is the default `WarningCallback`."""


@dataclass(frozen=True)
class ParseOptions:
    """User-supplied information that an export may lack."""

    owner_names: tuple[str, ...] = ()
    date_order: str | None = None  # "dmy", "mdy" or "ymd", for files whose dates are ambiguous

    def is_owner(self, label: str) -> bool:
        return any(is_strict_match(label, name) for name in self.owner_names)


@dataclass
class CandidateFile:
    """A file that may be an export."""

    directory: Path
    name: str
    siblings: Set[str]  # the names of all files in the directory
    zip_directory: ZipPath | None = None  # the same directory as a ZipPath, if it is inside a zip

    @property
    def path(self) -> ExportPath:
        return (self.zip_directory or self.directory) / self.name

    @cached_property
    def head(self) -> str | None:
        """The first HEAD_BYTES of the file, for format detection; None if it cannot be opened."""
        try:
            with open_file(self.path) as file:
                return file.read(HEAD_BYTES).decode("utf-8-sig", "replace")
        except (OSError, ExportError, *ZIP_ERRORS):
            return None


@cache
def load_matcher(export_format: ExportFormat) -> Callable[[CandidateFile], tuple[str, ...]]:
    """Import and return the format's matcher.

    A matcher returns the names of the export's files, main file first, or () if the file has another format.
    """
    return resolve_name(f"{__package__}.{export_format.matcher or export_format.module + ':match_files'}")  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Export:
    """One export on disk, holding one conversation or many."""

    files: tuple[Path, ...]  # their sizes and modification times detect a change
    format: ExportFormat
    members: tuple[tuple[str, ...], ...] = ()  # if `files` is one zip: the member names of each export in it
    part: str = ""  # distinguishes it from an export of another format in the same zip
    error: ExportError | None = None  # an error detected during discovery; raised when the export is parsed

    @cached_property
    def path(self) -> Path:
        return self.files[0] / self.part if self.part else self.files[0]

    @property
    def source(self) -> str:
        return self.format.source

    @cached_property
    def snapshot_root(self) -> Path:
        """The file or directory that contains everything written by the same run of the exporter."""
        if self.members:
            return self.path
        return Path(*self.path.parts[: len(self.path.parts) - self.format.depth])

    def parse_conversations(
        self, options: ParseOptions, warn: WarningCallback = ignore_warning
    ) -> Iterator[ParsedConversation]:
        """Yield each non-empty conversation and pass its warnings to `warn`. Raises only ExportError."""
        with convert_errors(self.path):
            checked = (
                (self._format_location(chat), _iter_if_within_limits(chat))
                for chat in self._run_parser(options)
            )
            for chat in chain_with_deferred_errors(checked):
                for text in chat.warnings:
                    warn(f"{self._format_location(chat)}: {text}")
                if chat.messages:
                    yield chat

    def _format_location(self, chat: ParsedConversation) -> str:
        name = " ".join(chat.name[:_MAX_SHOWN_NAME_LENGTH].split())
        return f'{self.path}, "{name}"' if name else str(self.path)

    def _run_parser(self, options: ParseOptions) -> Iterator[ParsedConversation]:
        """Import the format's parser and yield its conversations. In a zip, one export's error spares the others."""
        if self.error:
            raise self.error
        parse_export = resolve_name(f"{__package__}.{self.format.module}:parse_export")
        if not self.members:
            yield from parse_export(self.files, options)
            return
        with open_zip(self.files[0]) as zip_root:
            yield from chain_with_deferred_errors(
                (zip_root / names[0], parse_export(tuple(zip_root / name for name in names), options))
                for names in self.members
            )


def _iter_if_within_limits(chat: ParsedConversation) -> Iterator[ParsedConversation]:
    check_conversation(chat)
    yield chat


@contextmanager
def convert_errors(path: object) -> Iterator[None]:
    """Raise an I/O error, an exceeded limit or a failed allocation in the block as an ExportError for `path`."""
    try:
        yield
    except OSError as error:
        raise build_read_error(error.filename or path, error) from error
    except LimitError as error:
        raise ExportError(path, str(error)) from error
    except MemoryError as error:
        clear_frames(error.__traceback__)
        raise ExportError(path, OUT_OF_MEMORY) from None


def chain_with_deferred_errors(
    results: Iterable[tuple[object, Iterator[ParsedConversation]]],
) -> Iterator[ParsedConversation]:
    """Yield the conversations of each (path, conversations) pair, then raise one ExportError for all failures."""
    errors = []
    for path, chats in results:
        try:
            with convert_errors(path):
                yield from chats
        except ExportError as error:
            errors.append(error.drop_traceback())
    if errors:
        raise CombinedExportError(errors)


def build_read_error(path: object, error: OSError) -> ExportError:
    """Convert an OSError on `path` to an ExportError, with macOS permission advice if it applies."""
    problem = f"cannot be read ({error.strerror or error})"
    is_protected = sys.platform == "darwin" or "Messages" in str(path) or str(path).endswith("chat.db")
    if isinstance(error, PermissionError) and is_protected:
        problem += (
            ". On macOS, grant your terminal Full Disk Access under System Settings > Privacy & Security,"
            " then restart it"
        )
    return ExportError(path, problem)
