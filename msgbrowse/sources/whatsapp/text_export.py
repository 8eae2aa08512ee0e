"""The parser for WhatsApp's "Export chat": one text file per conversation, alone or zipped with its media."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from msgbrowse.domain.names import is_phone
from msgbrowse.domain.records import ConversationKind, ParsedConversation, ParsedMessage
from msgbrowse.errors import ExportError
from msgbrowse.sources.export import HEAD_BYTES, CandidateFile, ParseOptions
from msgbrowse.sources.files import BOUNDED_COMPRESSIONS, ZIP_ERRORS
from msgbrowse.sources.limits import check_expansion, check_file_size
from msgbrowse.sources.text import (
    build_chat_scoped_id,
    build_notice,
    decode_utf8,
    deduplicate_labels,
    normalize_chat_name,
    normalize_text,
    read_bytes,
)
from msgbrowse.sources.whatsapp.entries import detect_header_format, split_entries
from msgbrowse.sources.whatsapp.labels import (
    NON_CONTACT_PREFIX,
    strip_direction_marks,
    strip_non_contact_prefix,
)
from msgbrowse.sources.whatsapp.message import detect_markup_style, parse_entry
from msgbrowse.sources.whatsapp.phrases import ENCRYPTION, FILE_NAME
from msgbrowse.sources.whatsapp.roles import classify_participants

MAX_EXPANSION = 100  # chat text compresses about 5:1

_GENERIC_STEMS = ("_chat", "chat")
_ATTACHMENT_NAME = re.compile(r"\d{8}-|DOC-\d{8}-WA")
_ZIP_ERRORS = (*ZIP_ERRORS, RuntimeError, ValueError)
_MAX_SAMPLED_TEXTS = 20  # the number of text members opened to detect the format


def match_files(file: CandidateFile) -> tuple[str, ...]:
    """Match a .txt or .zip that has WhatsApp's file name, or whose text starts with a message header."""
    stem, _, suffix = file.name.rpartition(".")
    if suffix.lower() not in ("txt", "zip") or _ATTACHMENT_NAME.match(stem):
        return ()
    if stem == "_chat" or _parse_title(stem):
        is_match = True
    elif suffix.lower() == "txt":
        is_match = bool(detect_header_format(file.head or ""))
    else:
        try:
            with zipfile.ZipFile(file.directory / file.name) as archive:
                is_match = bool(_find_chat_members(archive))
        except (OSError, *_ZIP_ERRORS):
            is_match = "chat.txt" in (file.head or "") or "WhatsApp" in stem
    return (file.name,) if is_match else ()


def parse_export(files: tuple[Path, ...], options: ParseOptions) -> Iterator[ParsedConversation]:
    """Yield the conversation in one .txt or .zip, unless it is empty.

    Raises UnknownOwnerError or AmbiguousDateOrderError if the user must supply that information.
    """
    (path,) = files
    is_zip = path.suffix.lower() == ".zip"
    if is_zip and path.stat().st_size:
        member, data = _read_chat_member(path)
    else:
        member, data = PurePosixPath(path.name), read_bytes(path)
    text = decode_utf8(path, data)
    transcript = split_entries(path, text, options.date_order)
    if not (entries := transcript.entries):
        return
    style = detect_markup_style(transcript, text)
    messages = [parse_entry(entry, style) for entry in entries]

    has_generic_name = normalize_chat_name(member.stem) in _GENERIC_STEMS
    container_name = path.stem if is_zip or not has_generic_name else path.parent.name
    title = _parse_title(container_name) or _parse_title(member.stem) or _parse_title(member.parent.name)
    name = title or normalize_chat_name(container_name)
    is_title_reliable = bool(title) or (is_zip and member.name == "chat.txt")
    kind, owners, others = classify_participants(
        path, name, is_title_reliable, entries, messages, style, options
    )
    senders = {
        label: strip_non_contact_prefix(label) for label in {entry.label for entry in entries} if label
    }
    relabelled = owners | {label for label, sender in senders.items() if label != sender}
    for index, (ts, label, _, _, body, extras) in enumerate(messages):
        if extras and member.parent.name and (attachments := extras.get("attachments")):
            extras["attachments"] = [file and str(member.parent / file) for file in attachments]
        if label in relabelled:
            messages[index] = ParsedMessage(ts, senders[label], label in owners, False, body, extras)

    chat = ParsedConversation(name, kind, messages, path if is_zip else path.parent)
    chat.sender_ids = _build_non_contact_ids(senders.keys() - owners, name)
    if transcript.preamble and not ENCRYPTION.search(transcript.preamble):
        messages.insert(
            0, build_notice(messages[0].ts, normalize_text(strip_direction_marks(transcript.preamble)))
        )
        chat.warnings.append("the first line has no date, and was kept as a notice")
    if kind in (ConversationKind.DIRECT, ConversationKind.UNSURE):
        chat.aliases = deduplicate_labels([*others, name])
        chat.peer_name = next(
            (label for label in others if not is_phone(label)), name if is_title_reliable else chat.aliases[0]
        )
    yield chat


def _build_non_contact_ids(labels: set[str], chat: str) -> dict[str, set[str]]:
    """Return chat-scoped IDs for non-contacts. "~ Sam" is not the contact Sam, who may be in the same group."""
    non_contacts = {
        strip_non_contact_prefix(label) for label in labels if label.startswith(NON_CONTACT_PREFIX)
    }
    return {
        name: {
            build_chat_scoped_id(label, chat) for label in labels if strip_non_contact_prefix(label) == name
        }
        for name in non_contacts
    }


def _parse_title(stem: str) -> str | None:
    """Return the chat name in a file `stem` generated by WhatsApp, otherwise None."""
    match = (
        FILE_NAME.fullmatch(strip_direction_marks(normalize_chat_name(stem)))
        if "whatsapp" in stem.lower()
        else None
    )
    return " ".join(match[match.lastindex or 0].split()) if match else None


def _list_text_members(archive: zipfile.ZipFile) -> list[PurePosixPath]:
    members = (PurePosixPath(name) for name in archive.namelist() if name.lower().endswith(".txt"))
    return [member for member in members if not member.name.startswith("._")]


def _find_chat_members(archive: zipfile.ZipFile) -> list[PurePosixPath]:
    """Return the text members named like a chat, or else the top-level ones that start with a header."""
    if named := list(filter(_is_chat_name, _list_text_members(archive))):
        return named
    matches = []
    for info in [info for info in archive.infolist() if _may_be_renamed_chat(info)][:_MAX_SAMPLED_TEXTS]:
        with archive.open(info) as file:
            if detect_header_format(file.read(HEAD_BYTES).decode("utf-8-sig", "replace")):
                matches.append(PurePosixPath(info.filename))
    return matches


def _may_be_renamed_chat(info: zipfile.ZipInfo) -> bool:
    member = PurePosixPath(info.filename)
    return (
        member.suffix.lower() == ".txt"
        and len(member.parts) <= 2
        and info.compress_type in BOUNDED_COMPRESSIONS
    )


def _is_chat_name(member: PurePosixPath) -> bool:
    return member.stem in _GENERIC_STEMS or (
        "WhatsApp" in member.stem and not _ATTACHMENT_NAME.match(member.name)
    )


def _read_chat_member(path: Path) -> tuple[PurePosixPath, bytes]:
    """Return the path and content of the zip's chat text. No other member is decompressed."""
    try:
        with zipfile.ZipFile(path) as archive:
            chats = _find_chat_members(archive) or _list_text_members(archive)
            if not chats:
                raise ExportError(path, 'holds no chat text. Expected the zip that "Export chat" makes')
            if len({member.parent for member in chats}) > 1 or _has_multiple_chats(chats, path):
                raise ExportError(path, "holds several chats. Unzip it and import the folder")
            member = min(chats, key=lambda chat: (chat.stem != path.stem, chat.stem not in _GENERIC_STEMS))
            info = next(info for info in archive.infolist() if PurePosixPath(info.filename) == member)
            _check_member(path, info)
            with archive.open(info) as file:
                return member, file.read(info.file_size + 1)
    except _ZIP_ERRORS as error:
        raise ExportError(path, f"is not a readable zip file ({error})") from error


def _has_multiple_chats(chats: list[PurePosixPath], path: Path) -> bool:
    """Return whether `chats` are separate chats, rather than one chat and its text attachments."""
    return len(chats) > 1 and not any(
        chat.stem in (*_GENERIC_STEMS, normalize_chat_name(path.stem)) for chat in chats
    )


def _check_member(path: Path, info: zipfile.ZipInfo) -> None:
    check_file_size(info.file_size)
    if info.compress_type not in BOUNDED_COMPRESSIONS:
        raise ExportError(path, "uses a compression that WhatsApp does not. Unzip it and import the folder")
    check_expansion(info.file_size, path.stat().st_size, MAX_EXPANSION)
