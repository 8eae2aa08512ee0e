"""Decode the JSON of one Meta thread, with the field names of either the download or secure storage."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Any

import msgspec
from msgspec import Struct, field

from msgbrowse.errors import ExportError
from msgbrowse.sources.files import ExportPath
from msgbrowse.sources.json_entries import SkippedEntries, convert_or_skip, parse_json, read_file_bytes
from msgbrowse.sources.limits import check_json_containers, check_message_count
from msgbrowse.sources.text import normalize_text

_MIN_EPOCH_MILLISECONDS = 10**11  # 1973; a smaller time is in seconds


class File(Struct, gc=False):
    uri: str | None = None


class Reaction(Struct, gc=False):
    reaction: str | None = None
    actor: str | None = None


class Share(Struct, gc=False):
    link: str | None = None
    share_text: str | None = None


class Entry(Struct, gc=False):
    sender_name: str | None = None
    timestamp_ms: float | None = None
    content: str | None = None
    type: str | None = None
    reactions: list[Reaction] | None = None
    photos: list[File] | None = None
    videos: list[File] | None = None
    gifs: list[File] | None = None
    audio_files: list[File] | None = None
    files: list[File] | None = None
    sticker: File | None = None
    share: Share | None = None
    call_duration: float | None = None
    missed: bool | None = None
    is_unsent: bool | None = None
    users: Any = None  # those who were added or removed
    secure_sender: str | None = field(default=None, name="senderName")
    timestamp: float | None = None  # milliseconds in secure storage, seconds in downloads before August 2018
    secure_text: str | None = field(default=None, name="text")
    secure_unsent: bool | None = field(default=None, name="isUnsent")
    media: list[File] | None = None

    @property
    def epoch_milliseconds(self) -> int | None:
        time = self.timestamp_ms or self.timestamp
        if not time or not isfinite(time):
            return None
        return int(time * 1000 if time < _MIN_EPOCH_MILLISECONDS else time)

    def list_files(self) -> list[File]:
        """Return the attachments of every type."""
        lists = (self.photos, self.videos, self.gifs, self.audio_files, self.files, self.media)
        if not (self.sticker or any(lists)):
            return []
        return [file for files in lists for file in files or ()] + ([self.sticker] if self.sticker else [])


class _Participant(Struct):
    name: str | None = None


class _Page[E](Struct):
    messages: list[E] | None = None
    participants: list[_Participant | str | None] | None = None
    title: str | None = None
    thread_name: str | None = field(default=None, name="threadName")
    thread_type: str | None = None
    joinable_mode: Any = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Thread:
    title: str
    participants: list[str]  # "" for a deleted account
    thread_type: str | None
    joinable: bool  # only groups can be joined
    omits_owner: bool  # from `participants`, as downloads before August 2018 do
    entries: list[Entry]  # oldest first, according to file order


_DECODER = msgspec.json.Decoder(_Page[Entry], strict=False)


def read_thread(files: Sequence[ExportPath], skipped: SkippedEntries) -> Thread | None:
    """Merge a thread's `files`, given newest first. Return None if they are all empty."""
    pages: list[_Page[Entry]] = []
    entries: list[Entry] = []
    for file in files:
        if data := read_file_bytes(file).strip():
            pages.append(_decode_page(file, data, skipped))
            entries += pages[-1].messages or ()
            check_message_count(len(entries))
    if not pages:
        return None
    first = pages[0]
    names = [
        fix_mojibake((participant.name if isinstance(participant, _Participant) else participant) or "")
        for participant in first.participants or ()
    ]
    title = fix_mojibake(first.title or first.thread_name or "")
    if first.thread_name is None:
        entries.reverse()
    elif title not in names:  # secure storage may append the file's _N suffix to the title
        name, _, number = title.rpartition("_")
        title = name if number.isdecimal() and files[0].name.endswith(f"_{number}.json") else title
    omits_owner = first.thread_name is None and any(
        isinstance(name, str) for name in first.participants or ()
    )
    return Thread(
        title=title,
        participants=names,
        thread_type=first.thread_type,
        joinable=first.joinable_mode is not None,
        omits_owner=omits_owner,
        entries=entries,
    )


def _decode_page(file: ExportPath, data: bytes, skipped: SkippedEntries) -> _Page[Entry]:
    """Decode one file of a thread, counting invalid entries in `skipped`. Raise ExportError if it is no thread."""
    check_json_containers(data)
    try:
        page = _DECODER.decode(data)
    except ValueError, RecursionError:
        try:
            page = msgspec.convert(parse_json(file, data), _Page[Any])
        except msgspec.ValidationError as error:
            raise ExportError(file, f"is not a Messenger or Instagram thread ({error})") from error
        values = enumerate(page.messages or (), 1)
        entries = (
            convert_or_skip(value, Entry, skipped, f"entry {index} of {file.name}") for index, value in values
        )
        page.messages = [entry for entry in entries if entry]
    if page.messages is None and page.participants is None:
        raise ExportError(file, "is not a Messenger or Instagram thread (it has no messages)")
    return page


def fix_mojibake(text: str) -> str:
    """Undo Meta's encoding of each UTF-8 byte as one code point. Correctly encoded text is unchanged."""
    if text.isascii():
        return normalize_text(text)
    try:
        return normalize_text(text.encode("latin-1").decode())
    except UnicodeError:
        return normalize_text(text)
