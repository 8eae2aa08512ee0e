"""The parser for Messenger's secure storage (end-to-end encrypted chats): one Name_N.json each, beside media/."""

import re
from collections.abc import Iterator

from msgbrowse.domain.records import ParsedConversation
from msgbrowse.sources.export import CandidateFile, ParseOptions
from msgbrowse.sources.files import ExportPath
from msgbrowse.sources.meta.chats import ThreadLocation, parse_threads
from msgbrowse.sources.text import normalize_chat_name

_SIGNATURE = re.compile(
    r'"threadName"\s*:|^\s*\{\s*"participants"\s*:\s*\[\s*"|"senderName"\s*:.*"isUnsent"\s*:', re.S
)


def match_files(file: CandidateFile) -> tuple[str, ...]:
    if not file.name.lower().endswith(".json") or not _SIGNATURE.search(head := file.head or ""):
        return ()
    return (file.name,) if '"participants"' in head or '"isUnsent"' in head else ()


def parse_export(files: tuple[ExportPath, ...], options: ParseOptions) -> Iterator[ParsedConversation]:
    """Yield one conversation for each of `files`. The owner is inferred from all of them together."""
    # N is the file's index within one download, not a stable ID.
    locations = [
        ThreadLocation(
            files=[file],
            root=file.parent,
            native_id=None,
            name=normalize_chat_name(file.name[: -len(".json")]),
        )
        for file in files
    ]
    return parse_threads(locations, None, options)
