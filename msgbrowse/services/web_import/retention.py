"""Reduce the uploads to the attachments that stored messages display.

An upload is a copy of an export inside the data directory. Once it is imported, its message text is redundant,
and would outlast `forget`. The retained files keep their paths and offsets, so they are served like any export's.
"""

import hashlib
import shutil
import zipfile
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

from msgbrowse.database.atomic_write import write_atomically
from msgbrowse.errors import UserError
from msgbrowse.services.browsing.media import MediaFile, resolve_attachments
from msgbrowse.services.unit_of_work import UnitOfWork, UnitOfWorkFactory
from msgbrowse.services.web_import.uploads import UPLOADS_DIRECTORY_NAME, get_uploads_directory
from msgbrowse.sources.files import ZIP_ERRORS

# Holds a digest of the upload's references at its last reduction, so that an unchanged upload is not rewritten.
_DIGEST_FILE_NAME = "retained.sha256"
_COPY_BUFFER_BYTES = 1024**2
_MIN_DEFLATE_RATIO = 1.2  # a member that compressed less, such as a picture, is stored uncompressed for speed


def reduce_uploads(uow_factory: UnitOfWorkFactory) -> None:
    """Delete every byte of the uploads that is not an attachment of a stored message. Raises OSError.

    The caller must hold the import lock.
    """
    uploads_directory = get_uploads_directory(uow_factory.database.path.parent)
    if not uploads_directory.is_dir():
        return
    relocate_uploads(uow_factory)
    with uow_factory.begin_read() as uow:
        references = _list_references(uow, uploads_directory)
    for directory in filter(Path.is_dir, uploads_directory.iterdir()):
        if directory.name in references:
            _reduce_upload(directory, references[directory.name])
        else:
            shutil.rmtree(directory)


def reduce_abandoned_uploads(uow_factory: UnitOfWorkFactory) -> None:
    """Reduce the uploads if a stopped server left one whole. A running import or a disk error postpones that."""
    directories = get_uploads_directory(uow_factory.database.path.parent).glob("*/")
    if not all((directory / _DIGEST_FILE_NAME).exists() for directory in directories):
        with suppress(UserError, OSError), uow_factory.database.acquire_job_lock("import", ""):
            reduce_uploads(uow_factory)


def relocate_uploads(uow_factory: UnitOfWorkFactory) -> None:
    """Point the conversations' media roots at this data directory's uploads, if it was moved or copied."""
    uploads_directory = get_uploads_directory(uow_factory.database.path.parent)
    if not uploads_directory.is_dir():
        return
    with uow_factory.begin_read() as uow:
        relocated = {
            conversation.id: roots
            for conversation in uow.imports.uploads.list_conversations_under(UPLOADS_DIRECTORY_NAME)
            if (roots := [_relocate_root(root, uploads_directory) for root in conversation.media_roots])
            != conversation.media_roots
        }
    if relocated:
        with uow_factory.begin_write() as uow:
            for conversation in uow.conversations.list_conversations(relocated):
                conversation.media_roots = relocated[conversation.id]
            uow.commit()


def _relocate_root(root: str, uploads_directory: Path) -> str:
    """Return `root` under `uploads_directory` if it names an upload that is there, and otherwise unchanged."""
    _, _, relative_path = Path(root).as_posix().partition(f"/{UPLOADS_DIRECTORY_NAME}/")
    upload_id = relative_path.partition("/")[0]
    is_here = upload_id and (uploads_directory / upload_id).is_dir()
    return str(uploads_directory / relative_path) if is_here else root


def _list_references(uow: UnitOfWork, uploads_directory: Path) -> dict[str, set[MediaFile]]:
    """Return, by upload ID, the locations in it from which an attachment is served."""
    references = defaultdict(set)
    for conversation in uow.imports.uploads.list_conversations_under(uploads_directory.name):
        for extras in uow.imports.uploads.list_attachment_extras(conversation.id):
            for attachment in resolve_attachments(conversation, extras):
                if (stored := attachment.stored) and stored.file.is_relative_to(uploads_directory):
                    references[stored.file.relative_to(uploads_directory).parts[0]].add(stored)
    return references


def _reduce_upload(directory: Path, references: Collection[MediaFile]) -> None:
    """Delete or rewrite the files under `directory` so that only `references` remain."""
    digest_file = directory / _DIGEST_FILE_NAME
    digest = hashlib.sha256(ascii(sorted(map(repr, references))).encode()).hexdigest()
    if digest_file.exists() and digest_file.read_text() == digest:
        return
    # By inode, because a message may spell a name in another case or Unicode form than the file system does.
    references_by_inode = defaultdict(list)
    for reference in references:
        references_by_inode[reference.file.stat().st_ino].append(reference)
    for parent, _, names in directory.walk(top_down=False):
        for path in (parent / name for name in names):
            if file_references := references_by_inode.get(path.stat().st_ino):
                _reduce_file(path, file_references)
            else:
                path.unlink()
        if not any(parent.iterdir()):
            parent.rmdir()
    digest_file.write_text(digest)


def _reduce_file(path: Path, references: Collection[MediaFile]) -> None:
    """Rewrite `path` with only the zip members and byte ranges of `references`."""
    if any(reference.member is None and reference.span is None for reference in references):
        return  # the whole file is an attachment
    references_by_member = defaultdict(list)
    for reference in references:
        references_by_member[reference.member].append(reference)
    with write_atomically(path) as temporary_path:
        if None in references_by_member:
            with path.open("rb") as source, temporary_path.open("wb") as target:
                _copy_referenced_bytes(source, target, references)
        else:
            _copy_members(path, temporary_path, references_by_member)


def _copy_members(
    source_path: Path, target_path: Path, references_by_member: Mapping[str | None, Collection[MediaFile]]
) -> None:
    """Write a zip at `target_path` with only the referenced members and byte ranges of `source_path`."""
    with zipfile.ZipFile(source_path) as source_zip, zipfile.ZipFile(target_path, "w") as target_zip:
        for info in source_zip.infolist():
            if references := references_by_member.get(info.filename):
                target_info = zipfile.ZipInfo(info.filename)
                if info.file_size > info.compress_size * _MIN_DEFLATE_RATIO:
                    target_info.compress_type = zipfile.ZIP_DEFLATED
                # An encrypted or corrupt member is skipped, because it cannot be served either.
                with (
                    suppress(RuntimeError, *ZIP_ERRORS),
                    source_zip.open(info) as source,
                    target_zip.open(target_info, "w", force_zip64=True) as target,
                ):
                    _copy_referenced_bytes(source, target, references)


def _copy_referenced_bytes(source: IO[bytes], target: IO[bytes], references: Collection[MediaFile]) -> None:
    """Copy `source` to `target`. If all `references` are byte ranges, write zeros for the bytes between them."""
    spans = [reference.span for reference in references if reference.span]
    if len(spans) < len(references):
        shutil.copyfileobj(source, target, _COPY_BUFFER_BYTES)
        return
    position = 0
    for span in sorted(spans, key=lambda span: span.start):
        for end, is_referenced in ((span.start, False), (span.start + span.length, True)):
            while position < end and (data := source.read(min(end - position, _COPY_BUFFER_BYTES))):
                position += target.write(data if is_referenced else bytes(len(data)))
