"""Resolve attachment paths to files, confined to the export that the message came from.

A path comes from the export's text, which the sender may have typed, so every path is untrusted.
"""

import glob
import hashlib
import re
import unicodedata
import zipfile
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import IO

from msgbrowse.domain.records import MessageExtras
from msgbrowse.errors import NotFoundError
from msgbrowse.models import Conversation
from msgbrowse.services.browsing.general_directories import is_general_directory, is_generated_path
from msgbrowse.services.browsing.zip_slices import read_slice
from msgbrowse.services.unit_of_work import UnitOfWork
from msgbrowse.sources.files import ZIP_ERRORS, normalize_member_name
from msgbrowse.sources.sms.inline import Base64Span, split_inline_path

# Media types that a page may embed. All others, in particular SVG and HTML, are served only as downloads.
INLINE_TYPES = {
    **dict.fromkeys((".jpg", ".jpeg"), "image/jpeg"),
    **{f".{name}": f"image/{name}" for name in ("png", "gif", "webp", "avif", "bmp")},
    **dict.fromkeys((".mp4", ".m4v", ".mov"), "video/mp4"),
    **dict.fromkeys((".ogg", ".oga", ".opus"), "audio/ogg"),
    **{f".{name}": f"audio/{name}" for name in ("aac", "wav", "flac")},
    ".webm": "video/webm",
    ".mp3": "audio/mpeg",
    ".m4a": "audio/mp4",
}
# Media types that most browsers support only after conversion by previews.py.
_CONVERTED_TYPES = {
    **dict.fromkeys((".heic", ".heif"), "image/heif"),
    **dict.fromkeys((".tif", ".tiff"), "image/tiff"),
    ".caf": "audio/caf",
    ".amr": "audio/amr",
}
VISUAL_SUFFIXES = tuple(
    suffix
    for suffix, media_type in (INLINE_TYPES | _CONVERTED_TYPES).items()
    if not media_type.startswith("audio/")
)
_MESSAGES_DIRECTORY = "Library/Messages/Attachments"
# An absolute attachment path on macOS (Messages) or iOS (SMS).
_APPLE_PATH = re.compile(r"(?:~|/.*?)/Library/(?P<app>Messages|SMS)/Attachments/(?P<rest>.+)")
# Absolute paths, hidden files, parent directories, and Windows drives, shares and alternate data streams.
_UNSAFE_PATH = re.compile(r"^/|(^|/)\.|\\|\x00|^[A-Za-z]:|::")
# A WhatsApp text export is next to its files. Only wtsexporter uses subdirectories.
_WHATSAPP_PATH = re.compile(r"[^/]+$|(.*/)?Media/")
READ_ERRORS = (OSError, EOFError, ValueError, RuntimeError, *ZIP_ERRORS)
# Meta splits a large download into parts whose names differ only in the last component.
_DOWNLOAD_PART_NAME = re.compile(r"((?:facebook|instagram)-.+-\d{4}-\d\d-\d\d-)\w+(?:\.zip)?")


@dataclass(frozen=True, slots=True, kw_only=True)
class MediaFile:
    """The location of an attachment's bytes."""

    file: Path
    member: str | None  # the member name, if `file` is a zip archive
    size: int
    span: Base64Span | None = None  # the byte range of the data, if it is embedded in an SMS backup

    def open(self) -> IO[bytes]:
        if self.span:
            return BytesIO(self.span.decode(self._read_range(self.span.start, self.span.length)))
        if self.member is None:
            return self.file.open("rb")
        with zipfile.ZipFile(self.file) as archive:
            return archive.open(self.member)  # the zip file stays open until this stream is closed

    def _read_range(self, start: int, length: int) -> bytes:
        if self.member is not None:
            return read_slice(self.file, self.member, start, length)
        with self.file.open("rb") as file:
            file.seek(start)
            return file.read(length)


@dataclass(frozen=True, slots=True, kw_only=True)
class Attachment:
    name: str
    stored: MediaFile | None = None  # None if the export does not contain the file
    inline_type: str | None = None
    needs_converting: bool = False
    is_withheld: bool = False  # the file exists in a general directory, but may not belong to the export


def resolve_attachments(conversation: Conversation, extras: MessageExtras) -> list[Attachment]:
    """Return an `Attachment` for each path in `extras`, looked up in the media roots of `conversation`."""
    indexes = range(len(extras.get("attachments", [])))
    return [_resolve_named_attachment(conversation, extras, index) for index in indexes]


def find_attachment(uow: UnitOfWork, message_id: int, index: int) -> Attachment:
    """Return attachment number `index` (0-based) of a message. Raise NotFoundError if there is none."""
    message = uow.messages.transcripts.get_message(message_id)
    conversation = message and uow.conversations.get_conversation(message.conversation_id)
    extras = (message.extras if message else None) or MessageExtras()
    if not conversation or index >= len(extras.get("attachments", [])):
        raise NotFoundError(f"Message {message_id} has no such attachment.")
    return _resolve_named_attachment(conversation, extras, index)


def open_attachment(attachment: Attachment) -> tuple[IO[bytes], int]:
    """Return a binary stream, which the caller must close, and the attachment's size in bytes."""
    with suppress(*READ_ERRORS):
        if attachment.stored:
            return attachment.stored.open(), attachment.stored.size
    raise NotFoundError("The export does not contain that attachment.")


def _resolve_named_attachment(conversation: Conversation, extras: MessageExtras, index: int) -> Attachment:
    """Return attachment number `index` of `extras` under its original name. Its path still decides its type."""
    attachment = _resolve_attachment(conversation, extras["attachments"][index] or "")
    names = extras.get("attachment_names", [])
    name = names[index] if index < len(names) else None
    return replace(attachment, name=name) if name else attachment


def _resolve_attachment(conversation: Conversation, path: str) -> Attachment:
    """Return the attachment at `path` from the first media root that contains it."""
    export_path = PurePosixPath(path)
    path, span = (conversation.source == "sms" and split_inline_path(path)) or (path, None)
    is_withheld = False
    for root, relative in _list_candidate_locations(conversation, path):
        try:
            stored = _find_in_zip(root, relative) if root.is_file() else _find_in_directory(root, relative)
        except READ_ERRORS:
            continue
        if stored is None:
            continue
        # A span is served only if its checksum matches, which proves that the file is the imported backup.
        if not (span or stored.member or _belongs_to_export(stored.file, root, conversation.source)):
            is_withheld = True
            continue
        converted_type = _CONVERTED_TYPES.get(suffix := export_path.suffix.lower())
        return Attachment(
            name=export_path.name,
            stored=replace(stored, size=span.size, span=span) if span else stored,
            inline_type=converted_type or INLINE_TYPES.get(suffix),
            needs_converting=bool(converted_type),
        )
    return Attachment(name=export_path.name, is_withheld=is_withheld)


def _belongs_to_export(file: Path, root: Path, source: str) -> bool:
    """Return False if `root` is a general directory and the resolved path `file` may be unrelated to the export."""
    root = root.resolve()
    return not is_general_directory(root) or is_generated_path(source, file.relative_to(root).as_posix())


def _list_candidate_locations(conversation: Conversation, path: str) -> list[tuple[Path, str]]:
    """Return the (root, relative path) pairs at which `path` may be stored; none if `path` is unsafe."""
    roots, relative = [Path(root) for root in conversation.media_roots], path.removeprefix("./")
    if path.startswith(("/", "~/")):
        apple_match = _APPLE_PATH.fullmatch(path)
        if (
            apple_match is None
            or conversation.source != "imessage"
            or _UNSAFE_PATH.search(apple_match["rest"])
        ):
            return []
        return _list_apple_locations(roots, apple_match["app"], apple_match["rest"])
    if conversation.source == "whatsapp" and not _WHATSAPP_PATH.match(relative):
        return []
    if conversation.source in ("messenger", "instagram"):
        roots += [part for root in roots for part in _list_sibling_parts(root)]
    return [(root, relative) for root in roots] if relative and not _UNSAFE_PATH.search(relative) else []


def _list_apple_locations(roots: list[Path], app: str, relative_path: str) -> list[tuple[Path, str]]:
    """Return the locations of an iMessage attachment, in lookup order.

    The first are next to a copied database. Then come this Mac's Messages directory (`app` is "Messages") or
    the iPhone backup (`app` is "SMS").
    """
    copied_locations = [(root / "Attachments", relative_path) for root in roots]
    if app == "Messages":
        return [*copied_locations, (Path.home() / _MESSAGES_DIRECTORY, relative_path)]
    # An iPhone backup stores each file as <first two hex digits>/<SHA-1 of its path>. sms.db is in "3d".
    backup_path = f"MediaDomain-Library/SMS/Attachments/{relative_path}"
    name = hashlib.sha1(backup_path.encode(), usedforsecurity=False).hexdigest()
    return copied_locations + [
        (root.parent, f"{name[:2]}/{name}") if root.name == "3d" else (root, name) for root in roots
    ]


def _list_sibling_parts(root: Path) -> list[Path]:
    """Return the other parts of the multi-part Meta download that `root` belongs to."""
    match = _DOWNLOAD_PART_NAME.fullmatch(root.name)
    return sorted(set(root.parent.glob(f"{glob.escape(match[1])}*")) - {root}) if match else []


def _find_in_directory(root: Path, relative: str) -> MediaFile | None:
    """Return the regular file at `relative`, or None if it resolves to a hidden file or outside `root`."""
    file, root = (root / relative).resolve(strict=True), root.resolve()
    if (
        file.is_relative_to(root)
        and file.is_file()
        and not _UNSAFE_PATH.search(file.relative_to(root).as_posix())
    ):
        return MediaFile(file=file, member=None, size=file.stat().st_size)
    return None


def _find_in_zip(root: Path, relative: str) -> MediaFile | None:
    return _list_zip_members(root, root.stat().st_mtime_ns).get(unicodedata.normalize("NFC", relative))


@lru_cache(maxsize=16)
def _list_zip_members(file: Path, _mtime_ns: int) -> dict[str, MediaFile]:
    """Return the files in a zip archive by NFC-normalized name. `_mtime_ns` only invalidates the cache."""
    with zipfile.ZipFile(file) as archive:
        return {
            unicodedata.normalize("NFC", normalize_member_name(info)): MediaFile(
                file=file, member=info.filename, size=info.file_size
            )
            for info in archive.infolist()
            if not info.is_dir()
        }
