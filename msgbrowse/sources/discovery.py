"""Export discovery: search a file, directory or zip and match each export to its format."""

import os
import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from pathlib import Path

from msgbrowse.errors import ExportError, UserError
from msgbrowse.sources.export import CandidateFile, Export, WarningCallback, build_read_error, load_matcher
from msgbrowse.sources.files import ExportPath, ZipPath, list_directory, open_zip
from msgbrowse.sources.registry import EXPORT_FORMATS, ExportFormat, describe_expected_files
from msgbrowse.sources.unsupported import UnsupportedExports

MAX_DEPTH = 5
# Meta's downloads nest their files up to four levels deeper, which does not count towards MAX_DEPTH.
_META_DEPTH = 4
_META_DIRECTORY = re.compile(r"/(your_\w+|messages(/[^/]+){0,2})$")
_IGNORED_DIRECTORIES = ("exported_stickers", "__MACOSX")
# A zip with such a name is an export, so a corrupt one is reported instead of ignored.
_DOWNLOAD_NAME = re.compile(r"(facebook|instagram|meta|signal-export|sms)-.*|messages( ?\(\d+\))?\.zip", re.I)

# per enclosing export: its media pattern and the relative path from it
_MediaPatterns = Sequence[tuple[str, str]]


def discover_exports(path: Path, source: str | None, warn: WarningCallback) -> list[Export]:
    """Return the exports under `path`. Raise UserError if it does not exist or contains none."""
    path = Path(os.path.normpath(path.expanduser().absolute()))
    scanner = _ExportScanner(
        [export_format for export_format in EXPORT_FORMATS if source in (None, export_format.source)],
        UnsupportedExports(),
    )
    try:
        if path.is_dir():
            exports = list(scanner.scan_directory(path))
        else:
            path.stat()
            exports = scanner.match_candidates(
                [CandidateFile(path.parent, path.name, _LazyFileNames(path.parent))]
            )
    except (FileNotFoundError, NotADirectoryError) as error:
        raise UserError(f"{path} does not exist. Expected {describe_expected_files(source)}.") from error
    except OSError as error:
        raise build_read_error(path, error) from error
    warnings = scanner.unsupported.format_warnings()
    for text in warnings if exports else warnings[1:]:
        warn(text)
    if not exports:
        reason = warnings[0] if warnings else f"Expected {describe_expected_files(source)}"
        raise UserError(f"Nothing to import in {path}. {reason}.")
    return _group_exports(exports)


class _LazyFileNames(Set[str]):
    """The file names in a directory. A membership test is one stat, not a listing of thousands of files."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def __contains__(self, name: object) -> bool:
        return (self.directory / str(name)).is_file()

    def __iter__(self) -> Iterator[str]:
        return iter(list_directory(self.directory).files)

    def __len__(self) -> int:
        return len(list_directory(self.directory).files)


class _ExportScanner:
    def __init__(self, formats: Sequence[ExportFormat], unsupported: UnsupportedExports) -> None:
        self.formats, self.unsupported = formats, unsupported

    def scan_directory(
        self, directory: ExportPath, depth: int = 0, media: _MediaPatterns = ()
    ) -> Iterator[Export]:
        """Yield the exports in `directory` and below, skipping the media directories of enclosing exports."""
        listing = list_directory(directory)
        files, directories = listing.files, listing.directories
        path, zip_directory = (
            (Path(str(directory)), directory) if isinstance(directory, ZipPath) else (directory, None)
        )
        exports = self.match_candidates(
            [CandidateFile(path, name, files, zip_directory) for name in sorted(files)]
        )
        yield from exports
        patterns = {
            export.format.media_pattern
            for export in exports
            if export.format.media_pattern and not export.members
        }
        media = [*media, *((pattern, "") for pattern in patterns)]
        for name in sorted(directories):
            is_media = any(re.fullmatch(pattern, relative_path + name) for pattern, relative_path in media)
            if is_media or name in _IGNORED_DIRECTORIES or _exceeds_max_depth(path, name, depth):
                continue
            try:
                yield from self.scan_directory(
                    directory / name,
                    depth + 1,
                    [(pattern, f"{relative_path}{name}/") for pattern, relative_path in media],
                )
            except OSError as error:
                # The directory may be a conversation, so list it; parsing it then raises the error.
                yield Export((path / name,), self.formats[0], error=build_read_error(path / name, error))

    def match_candidates(self, candidates: list[CandidateFile]) -> list[Export]:
        """Return the exports that `candidates` belong to, and record the unsupported ones."""
        exports_by_names: dict[tuple[str, ...], Export] = {}
        zipped_exports: list[Export] = []
        for file in candidates:
            if (
                not file.zip_directory
                and file.name.lower().endswith(".zip")
                and (inner := self._scan_zip(file))
            ):
                zipped_exports += inner
                continue
            # A parser is imported only when all earlier ones reject a file.
            for export_format in self.formats:
                if names := load_matcher(export_format)(file):
                    if names not in exports_by_names:
                        exports_by_names[names] = Export(
                            tuple(file.directory / name for name in names), export_format
                        )
                    break
            else:
                self.unsupported.check_file(file)
        return [*exports_by_names.values(), *zipped_exports]

    def _scan_zip(self, file: CandidateFile) -> list[Export]:
        """Return one export for each format in the zip."""
        path = file.directory / file.name
        formats = [export_format for export_format in self.formats if export_format.supports_zip]
        try:
            with open_zip(path) as zip_root:
                is_chat = any(
                    load_matcher(export_format)(file)
                    for export_format in EXPORT_FORMATS
                    if not export_format.supports_zip
                )
                if is_chat and _has_top_level_text(zip_root):
                    return []  # a WhatsApp zip: the files beside the text are its attachments
                unsupported_in_zip = UnsupportedExports()
                exports = _group_exports(
                    list(_ExportScanner(formats, unsupported_in_zip).scan_directory(zip_root))
                )
        except (ExportError, OSError) as error:
            scan_error = error if isinstance(error, ExportError) else build_read_error(path, error)
            is_download = formats and _DOWNLOAD_NAME.fullmatch(file.name)
            return [Export((path,), formats[0], error=scan_error)] if is_download else []
        if exports or not is_chat:
            self.unsupported.update(unsupported_in_zip)
        members: dict[ExportFormat, list[tuple[str, ...]]] = {}
        for export in exports:
            names = tuple(inner.relative_to(path).as_posix() for inner in export.files)
            members.setdefault(export.format, []).append(names)
        return [
            Export((path,), export_format, tuple(names), part=names[0][0] if index else "")
            for index, (export_format, names) in enumerate(members.items())
        ]


def _has_top_level_text(directory: ExportPath) -> bool:
    """Return whether a .txt is in the zip's root, or in its only top-level directory."""
    listing = list_directory(directory)
    files, directories = listing.files, listing.directories
    if not files and len(directories := directories.difference(_IGNORED_DIRECTORIES)) == 1:
        files = list_directory(directory / directories.pop()).files
    return any(name.lower().endswith(".txt") for name in files)


def _exceeds_max_depth(directory: Path, name: str, depth: int) -> bool:
    if depth < MAX_DEPTH:
        return False
    return depth >= MAX_DEPTH + _META_DEPTH or not _META_DIRECTORY.search((directory / name).as_posix())


def _group_exports(exports: list[Export]) -> list[Export]:
    """Deduplicate `exports`, sort them by path, and merge those whose files are parsed together."""
    by_path = {str(export.path): export for export in exports}
    groups: dict[object, list[Export]] = {}
    for name, export in sorted(by_path.items()):
        is_grouped = export.format.groups_files and not (export.members or export.error)
        groups.setdefault((export.format, export.snapshot_root) if is_grouped else name, []).append(export)
    return [
        replace(group[0], files=tuple(file for export in group for file in export.files))
        if len(group) > 1
        else group[0]
        for group in groups.values()
    ]
