"""Meta's "Export your information": <root>/[your_…_activity/]messages/<section>/<name_id>/message_N.json"""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from msgbrowse.domain.records import ParsedConversation
from msgbrowse.errors import ExportError
from msgbrowse.sources.export import CandidateFile, ParseOptions
from msgbrowse.sources.files import ExportPath
from msgbrowse.sources.json_entries import parse_json, read_file_bytes
from msgbrowse.sources.limits import LimitError
from msgbrowse.sources.meta.chats import ThreadLocation, parse_threads
from msgbrowse.sources.meta.thread import fix_mojibake
from msgbrowse.sources.text import normalize_text

_PAGE = re.compile(r"message(?:_(\d{1,6}))?\.json", re.I)
_SIGNATURE = re.compile(
    r'\s*\{\s*"(participants|messages)"\s*:(?=.*"sender_name"\s*:)(?=.*"timestamp(_ms)?"\s*:)', re.S
)
_SECTIONS = ("inbox", "archived_threads", "filtered_threads", "message_requests", "e2ee_cutover")
_ACTIVITY = re.compile(r"your_\w*activity\w*")
_APP_DIRECTORY = re.compile(r"(?:your_|your_activity_across_)?(facebook|instagram)", re.I)
_MAX_ROOT_DEPTH = 5  # levels from a thread's directory up to the download's, which is named after the app

_FACEBOOK_NAME = ("profile_v2", "name", "full_name")
_INSTAGRAM_NAME = ("profile_user", 0, "string_map_data", "Name", "value")
_INSTAGRAM_PROFILES = (
    "personal_information/personal_information/personal_information.json",
    "personal_information/personal_information.json",
    "account_information/personal_information.json",
)
_PROFILES: dict[str, tuple[str | int, ...]] = {
    "personal_information/profile_information/profile_information.json": _FACEBOOK_NAME,
    "profile_information/profile_information.json": _FACEBOOK_NAME,
    **dict.fromkeys(_INSTAGRAM_PROFILES, _INSTAGRAM_NAME),
}


def _match_files(instagram: bool, file: CandidateFile) -> tuple[str, ...]:
    """Match a thread's file by its name, or by its content if Instagram truncated the name or a user changed it."""
    name = file.name.lower()
    is_page_name = bool(_PAGE.fullmatch(name))
    is_truncated_name = "message_1.json".startswith(name.removesuffix(".json"))
    if not (is_page_name or is_truncated_name or name.endswith(".json")):
        return ()
    if '"threadName"' in (head := file.head or ""):
        return ()
    in_section = file.directory.parent.name in _SECTIONS
    if is_page_name:
        is_match = in_section or '"participants"' in head or '"sender_name"' in head
    else:
        is_match = bool(_SIGNATURE.match(head)) or (
            in_section and (is_truncated_name or '"participants"' in head)
        )
    return (file.name,) if is_match and _is_instagram(file) == instagram else ()


match_files = partial(_match_files, False)
match_instagram = partial(_match_files, True)


def _is_instagram(file: CandidateFile) -> bool:
    """Return whether `file` is from Instagram. The threads are alike, so check the path and the profile."""
    root = _find_download_root(file.path.parent)
    names = file.directory.parts[-2 : -_MAX_ROOT_DEPTH - 1 : -1]
    if not any(map(_ACTIVITY.fullmatch, names)) and any(
        (root / profile).is_file() for profile in _INSTAGRAM_PROFILES
    ):
        return True
    return next((app[1].lower() for name in names if (app := _APP_DIRECTORY.match(name))), "") == "instagram"


def _find_download_root(thread: ExportPath) -> ExportPath:
    """Return the download's root directory, or the parent of a `thread` directory that was moved out of it."""
    if thread.parent.name == "messages" != thread.parent.parent.name:  # an early download, without sections
        return thread.parent.parent
    if thread.parent.parent.name != "messages" or thread.parent.parent == thread.parent.parent.parent:
        return thread.parent
    ancestor = thread.parent.parent.parent
    return ancestor.parent if _ACTIVITY.fullmatch(ancestor.name) else ancestor


def parse_export(files: tuple[ExportPath, ...], options: ParseOptions) -> Iterator[ParsedConversation]:
    # The numbered files of a directory are the pages of one thread. Any other file is a whole thread.
    threads: dict[ExportPath, list[ExportPath]] = {}
    for file in sorted(files, key=_parse_page_number):
        threads.setdefault(file.parent if _PAGE.fullmatch(file.name) else file, []).append(file)
    locations = [_locate_thread(pages) for pages in threads.values()]
    return parse_threads(locations, _read_profile_name(locations[0].root), options)


def _parse_page_number(file: ExportPath) -> int:
    match = _PAGE.fullmatch(file.name)
    return int(match[1] or 0) if match else 0


def _locate_thread(pages: list[ExportPath]) -> ThreadLocation:
    """Return the download root, native ID and directory of the thread whose files are `pages`."""
    directory = pages[0].parent
    root = _find_download_root(directory)
    # Renamed files may share a directory, whose name then identifies none of them.
    has_own_directory = _PAGE.fullmatch(pages[0].name) or directory.parent.name in _SECTIONS
    return ThreadLocation(
        files=pages,
        root=root,
        native_id=_parse_thread_id(directory.name) if has_own_directory else None,
        name=normalize_text(directory.name),
        directory=normalize_text(Path(str(directory)).relative_to(str(root)).as_posix()),
    )


def _parse_thread_id(directory: str) -> str | None:
    """Return the numeric suffix of a thread's directory. The alphabetic ones of older downloads may be unstable."""
    number = directory.rpartition("_")[2]
    return number if number.isascii() and number.isdecimal() else None


def _read_profile_name(root: ExportPath) -> str | None:
    """Return the owner's name from the profile file under `root`, or None if it is missing or invalid."""
    for path, keys in _PROFILES.items():
        try:
            if (root / path).is_file():
                value: Any = parse_json(root / path, read_file_bytes(root / path))
                for key in keys:
                    value = value[key]
                if isinstance(value, str):
                    return fix_mojibake(value)
        except ExportError, LimitError, OSError, LookupError, TypeError:
            continue  # the owner may still be inferred from the threads
    return None
