"""Update the notes in a directory. Only files that this archive generated are changed."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field
from functools import reduce
from itertools import count
from pathlib import Path
from uuid import UUID

from msgbrowse.database.atomic_write import write_atomically
from msgbrowse.services.contacts.lookup import find_contact, require_matched_entries
from msgbrowse.services.export.formats import render_note
from msgbrowse.services.export.rows import iter_contact_exports
from msgbrowse.services.notes.note_format import (
    ParsedNote,
    UserContent,
    merge_user_content,
    parse_note,
    serialize_note,
    serialize_user_content,
)
from msgbrowse.services.unit_of_work import UnitOfWork

# Characters that Windows forbids in a file name, or that Obsidian cannot link to.
_FORBIDDEN_CHARACTERS = re.compile(r'[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069<>:"/\\|?*#^\[\]]')
_RESERVED_NAMES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_MAX_NAME_BYTES = 120  # file systems allow 255, but some encrypted ones only 143


@dataclass
class NotesUpdateResult:
    written: int = 0
    unchanged: int = 0
    removed: int = 0
    user_only_paths: list[Path] = field(default_factory=list)


@dataclass(frozen=True, slots=True, kw_only=True)
class _NoteFile:
    path: Path
    text: str
    note: ParsedNote


def update_notes(
    uow: UnitOfWork,
    directory: Path,
    contact: str | None,
    include_all: bool,
) -> NotesUpdateResult:
    """Create, update, rename and remove the notes in `directory`, keeping what the user wrote in them.

    With `contact`, no other contact gets a new note, but existing notes are still updated.
    `include_all` adds facts that are not current.
    """
    require_matched_entries(uow)
    selected = uow.contacts.list_contacts_with_facts() if contact is None else [find_contact(uow, contact)]
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    archive_id, result = uow.imports.sync.get_archive_id(), NotesUpdateResult()
    files = _load_note_files(uow, directory, archive_id)
    people = uow.contacts.list_contacts({person.id for person in selected} | set(filter(None, files)))
    uuids = {person.id: person.uuid for person in people}
    notes = {
        contact_export.contact_id: render_note(contact_export, uow.settings.web_url)
        for contact_export in iter_contact_exports(uow, people, include_all)
    }

    for key in files.keys() - notes.keys():
        for file in files[key]:
            _remove_generated_content(file, result)
    used_names = {_normalize_file_name(path.name) for path in directory.iterdir()}
    for contact_id, note in notes.items():
        auto_named = [file for file in files.get(contact_id, []) if not file.note.is_renamed]
        user_named = [file for file in files.get(contact_id, []) if file.note.is_renamed]
        for file in user_named:
            text = serialize_note(note, file.note.user_content, archive_id, uuids[contact_id], "")
            _write_if_changed(file.path, text, file.text, result)
        if user_named and not auto_named:
            continue
        path = _choose_path(directory, note.title, auto_named, used_names)
        user_content = reduce(
            merge_user_content, [file.note.user_content for file in auto_named] or [UserContent()]
        )
        previous_text = next((file.text for file in auto_named if file.path == path), None)
        _write_if_changed(
            path,
            serialize_note(
                note, user_content, archive_id, uuids[contact_id], _normalize_file_name(path.name)
            ),
            previous_text,
            result,
        )
        for file in auto_named:  # only after their user content is saved in the new file
            if file.path != path:
                file.path.unlink()
                result.removed += 1
    return result


def _load_note_files(uow: UnitOfWork, directory: Path, archive_id: UUID) -> dict[int | None, list[_NoteFile]]:
    """Return the notes that this archive generated, by current contact ID, which a merge changes.

    The key is None for a contact that no longer exists.
    """
    contact_ids = {identity.uuid: identity.contact_id for identity in uow.contacts.list_identities()}
    files = defaultdict(list)
    for path in sorted(directory.glob("*.md")):
        if path.is_symlink() or not path.is_file():
            continue
        text = path.read_text("utf-8-sig", "surrogateescape")  # invalid UTF-8 round-trips
        if note := parse_note(text, _normalize_file_name(path.name), archive_id):
            files[contact_ids.get(note.contact_uuid)].append(_NoteFile(path=path, text=text, note=note))
    return files


def _remove_generated_content(file: _NoteFile, result: NotesUpdateResult) -> None:
    """Strip the generated content from `file`, and delete the file if it has no user content."""
    if (text := serialize_user_content(file.note.user_content)).strip():
        _write_note(file.path, text)
        result.user_only_paths.append(file.path)
    else:
        file.path.unlink()
        result.removed += 1


def _choose_path(directory: Path, title: str, auto_named: list[_NoteFile], used_names: set[str]) -> Path:
    """Return the path for the note `title`, and add a new name to `used_names`.

    A file in `auto_named` keeps its path while that matches `title`, so that links to it stay valid.
    """
    stem = (
        " ".join(_FORBIDDEN_CHARACTERS.sub(" ", title).split())
        .encode()[:_MAX_NAME_BYTES]
        .decode(errors="ignore")
        .strip(". ")
    )
    stem = f"_{stem}" if _RESERVED_NAMES.fullmatch(stem) else stem or "Unnamed"
    name_pattern = re.compile(rf"{re.escape(_normalize_file_name(stem))}( \(\d+\))?\.md")
    for file in auto_named:
        if name_pattern.fullmatch(_normalize_file_name(file.path.name)):
            return file.path
    names = (f"{stem} ({number}).md" if number > 1 else f"{stem}.md" for number in count(1))
    name = next(name for name in names if _normalize_file_name(name) not in used_names)
    used_names.add(_normalize_file_name(name))
    return directory / name


def _normalize_file_name(file_name: str) -> str:
    """Return a key that is equal for names that macOS or Windows treat as the same file."""
    return unicodedata.normalize("NFC", file_name).casefold()


def _write_if_changed(path: Path, text: str, previous_text: str | None, result: NotesUpdateResult) -> None:
    if text == previous_text:
        result.unchanged += 1
    else:
        _write_note(path, text)
        result.written += 1


def _write_note(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, "utf-8", "surrogateescape", newline="\n")
