"""Uniform access to an export's files in a directory or in a zip. Nothing is extracted to disk."""

import os
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from msgbrowse.errors import ExportError
from msgbrowse.sources.limits import check_expansion

MAX_EXPANSION = 200  # JSON and XML compress about 20:1
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError)

# zipfile expands other compression methods without a size limit.
BOUNDED_COMPRESSIONS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ENCRYPTED_FLAG = 1  # a bit of ZipInfo.flag_bits


@dataclass(frozen=True, slots=True, kw_only=True)
class DirectoryListing:
    files: set[str]
    directories: set[str]


class _ZipIndex:
    """An open zip file with its members indexed by path and by directory."""

    def __init__(self, path: Path, file: zipfile.ZipFile) -> None:
        self.path, self.file = path, file
        self.members: dict[tuple[str, ...], zipfile.ZipInfo] = {}
        self.parsed_members: set[tuple[str, ...]] = set()
        self.parsed_size = self.parsed_compressed_size = 0  # bytes, of those members
        self.listings: dict[tuple[str, ...], DirectoryListing] = defaultdict(
            lambda: DirectoryListing(files=set(), directories=set())
        )
        for info in file.infolist():
            name = normalize_member_name(info)
            if name and not name.endswith("/"):
                parts = tuple(name.split("/"))
                self.members[parts] = info
                self.listings[parts[:-1]].files.add(parts[-1])
        for directory in list(self.listings):
            for level, name in enumerate(directory):
                self.listings[directory[:level]].directories.add(name)


def normalize_member_name(info: zipfile.ZipInfo) -> str:
    """Return the member's name without the backslashes, leading ./ or leading / that some zip tools write."""
    return info.filename.replace("\\", "/").removeprefix("./").lstrip("/")


@dataclass(frozen=True)
class ZipPath:
    """A file or directory inside an open zip, with the subset of `Path` that the parsers use."""

    archive: _ZipIndex
    inner: tuple[str, ...] = ()

    def __str__(self) -> str:
        return str(self.archive.path.joinpath(*self.inner))

    def __truediv__(self, name: str) -> ZipPath:
        return ZipPath(self.archive, (*self.inner, *name.split("/")))

    @property
    def parent(self) -> ZipPath:
        return ZipPath(self.archive, self.inner[:-1])

    @property
    def name(self) -> str:
        return self.inner[-1] if self.inner else self.archive.path.stem

    def is_file(self) -> bool:
        return self.inner in self.archive.members


ExportPath = Path | ZipPath


@contextmanager
def open_zip(path: Path) -> Iterator[ZipPath]:
    """Yield the zip's root directory. A zip error, including one raised while reading, becomes an ExportError."""
    try:
        with zipfile.ZipFile(path) as file:
            yield ZipPath(_ZipIndex(path, file))
    except (*ZIP_ERRORS, UnicodeDecodeError) as error:
        raise ExportError(path, f"is not a readable zip file ({error}). Download it again") from error


def open_file(file: ExportPath) -> IO[bytes]:
    """Open a file or zip member for binary reading. Reject encryption and unsupported compression."""
    if isinstance(file, Path):
        return file.open("rb")
    info = file.archive.members[file.inner]
    if info.flag_bits & _ENCRYPTED_FLAG:
        raise ExportError(file.archive.path, "has a password. Unzip it and import the folder")
    if info.compress_type not in BOUNDED_COMPRESSIONS:
        raise ExportError(file.archive.path, "uses an unusual compression. Unzip it and import the folder")
    return file.archive.file.open(info)


def get_checked_size(file: ExportPath) -> int:
    """Return the uncompressed size of a file that is about to be parsed. Raise LimitError for a zip bomb.

    A zip member's size is added to its archive's total, so that many small ones cannot add up to a bomb.
    """
    if isinstance(file, Path):
        return file.stat().st_size
    archive, info = file.archive, file.archive.members[file.inner]
    if file.inner not in archive.parsed_members:
        size = archive.parsed_size + info.file_size
        compressed_size = archive.parsed_compressed_size + info.compress_size
        check_expansion(size, compressed_size, MAX_EXPANSION)
        archive.parsed_members.add(file.inner)
        archive.parsed_size, archive.parsed_compressed_size = size, compressed_size
    return info.file_size


def list_directory(directory: ExportPath) -> DirectoryListing:
    """Return the names of the files and subdirectories in `directory`, without hidden ones."""
    if isinstance(directory, ZipPath):
        listing = directory.archive.listings[directory.inner]
        files, directories = listing.files, listing.directories
    else:
        with os.scandir(directory) as scan:
            entries = list(scan)
        files, directories = {e.name for e in entries if e.is_file()}, {e.name for e in entries if e.is_dir()}
    return DirectoryListing(
        files={name for name in files if not name.startswith(("._", ".DS_"))},
        directories={name for name in directories if not name.startswith(".")},
    )


def get_media_root_and_prefix(directory: ExportPath) -> tuple[Path, str]:
    """Return the `media_root` for attachments under `directory`, and the prefix of their relative paths."""
    if isinstance(directory, Path):
        return directory, ""
    return directory.archive.path, "".join(f"{name}/" for name in directory.inner)
