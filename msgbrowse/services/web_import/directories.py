"""List directories of the server's file system, so that an export can be picked and imported in place."""

import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from msgbrowse.domain.text import replace_surrogates
from msgbrowse.errors import UserError
from msgbrowse.sources.export import build_read_error

_EXPORT_SUFFIXES = (".zip", ".txt", ".json", ".jsonl", ".ndjson", ".xml", ".db", ".md")
_MAX_ENTRY_COUNT = 500  # of subdirectories and files together; any other path can be typed


@dataclass(frozen=True, slots=True, kw_only=True)
class DirectoryView:
    path: Path
    directories: list[Path]
    files: list[Path]  # only those whose suffix an export can have
    omitted_count: int


def list_shortcuts() -> dict[str, Path]:
    """Return, by label, the existing directories in which exports usually are."""
    shortcuts = {
        "Downloads": platformdirs.user_downloads_path(),
        "Desktop": platformdirs.user_desktop_path(),
        "Documents": platformdirs.user_documents_path(),
        "Messages": Path.home() / "Library/Messages",
        "Home": Path.home(),
    }
    return {label: path for label, path in shortcuts.items() if path.is_dir()}


def parse_path(text: str) -> Path:
    """Return the absolute path for `text` as typed or pasted. A relative path starts at the home directory."""
    text = text.strip().strip("\"'")  # "Copy as path" on Windows adds quotes
    try:
        path = Path.from_uri(text) if text.startswith("file:") else Path(text).expanduser()
        path = Path(os.path.normpath(Path.home() / path))
    except ValueError, RuntimeError:
        raise UserError(f"{text} is not a path on this computer.") from None
    if not text or not path.exists():
        raise UserError(f'There is no file or folder at "{text}". Check the spelling.')
    return path


def list_directory(path: Path) -> DirectoryView:
    """Return the visible subdirectories and possible exports in `path`, or only `path` if it is a file."""
    if not path.is_dir():
        return DirectoryView(path=path.parent, directories=[], files=[path], omitted_count=0)
    try:
        with os.scandir(path) as scan:
            entries = sorted(
                (not entry.is_dir(), entry.name.casefold(), entry.name) for entry in scan if _is_listed(entry)
            )
    except OSError as error:
        raise build_read_error(path, error) from None
    listed = entries[:_MAX_ENTRY_COUNT]
    return DirectoryView(
        path=path,
        directories=[path / name for is_file, _, name in listed if not is_file],
        files=[path / name for is_file, _, name in listed if is_file],
        omitted_count=len(entries) - len(listed),
    )


def _is_listed(entry: os.DirEntry[str]) -> bool:
    # A name that is not valid in the file system's encoding cannot be written into a page or a link.
    if entry.name.startswith(".") or replace_surrogates(entry.name) != entry.name:
        return False
    return entry.name.lower().endswith(_EXPORT_SUFFIXES) or entry.is_dir()
