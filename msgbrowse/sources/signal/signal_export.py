"""The parser for signal-export: one directory per conversation, with Markdown and usually JSON."""

import json
import mimetypes
import re
from collections.abc import Iterator
from pathlib import Path

from msgbrowse.domain.names import is_phone
from msgbrowse.domain.records import ConversationKind, ParsedConversation, ParsedMessage
from msgbrowse.sources.export import CandidateFile, ParseOptions
from msgbrowse.sources.json_entries import SkippedEntries
from msgbrowse.sources.signal import json_lines, markdown
from msgbrowse.sources.signal.entry import OWNER, SELF_CHAT_NAME, UNNAMED_LABEL
from msgbrowse.sources.text import (
    build_chat_scoped_id,
    deduplicate_labels,
    normalize_chat_name,
    normalize_text,
    read_bytes,
)

# What the exporter quotes in a reply to media without a caption, by the media's MIME type.
_MEDIA_QUOTES = {"image": "Photo", "video": "Video", "audio": "Voice message"}
_OTHER_MEDIA_QUOTE = "Attachment"
# The exporter puts the time and an index before a file's name, and replaces its spaces.
_MEDIA_NAME_PREFIX = re.compile(r"^.*/(\d{4}-\d\d-\d\dT[\d.-]+_\d\d_)?")


def match_files(file: CandidateFile) -> tuple[str, ...]:
    """Match a conversation's chat.md with its data.json, or an index.md or data.json that looks like an export."""
    if file.name not in ("chat.md", "index.md", "data.json"):
        return ()
    if "chat.md" in file.siblings:
        return ("chat.md", "data.json") if "data.json" in file.siblings else ("chat.md",)
    # The other two names are common outside exports.
    if file.name == "index.md":
        is_match = not file.head or bool(markdown.HEADER.search("\n" + file.head))
    else:
        is_match = not file.head or ('"sender"' in file.head and '"body"' in file.head)
    return (file.name,) if is_match or (file.directory / "media").is_dir() else ()


def parse_export(files: tuple[Path, ...], options: ParseOptions) -> Iterator[ParsedConversation]:
    """Yield the conversation in the directory of `files`, with its kind inferred from the senders."""
    directory = files[0].parent
    messages, labels, warnings = _parse_messages(files, normalize_text(directory.name))
    _link_media_replies(messages)
    name = normalize_chat_name(directory.name)
    labels.discard(OWNER)
    # Stickers are beside the conversation directories, so attachment paths are relative to the parent.
    chat = ParsedConversation(name, _infer_kind(name, labels, options), messages, directory.parent)
    chat.warnings = warnings
    if chat.kind is ConversationKind.GROUP:
        chat.sender_ids = _build_ambiguous_sender_ids(directory, name, labels)
    elif chat.kind in (ConversationKind.DIRECT, ConversationKind.UNSURE):
        chat.peer_name = min(labels, default=name)
        # Only a whole number is dropped here: Room12 is not Room1, and no digit of a phone number is a suffix.
        namesake = [form for form in _strip_collision_suffix(name) if not form[-1].isdigit()]
        chat.aliases = deduplicate_labels([name, *sorted(labels), *namesake])
    yield chat


def _parse_messages(
    files: tuple[Path, ...], directory: str
) -> tuple[list[ParsedMessage], set[str], list[str]]:
    """Return the messages, sender labels and warnings.

    Prefer the JSON, whose message boundaries are exact, unless it lacks entries that the Markdown has.
    """
    content = {file.suffix: read_bytes(file) for file in files}
    if ".json" in content:
        skipped = SkippedEntries()
        messages, labels = json_lines.parse_messages(files[-1], content[".json"], directory, skipped)
        markdown_data = content.get(".md", b"")
        surplus = markdown_data.count(b"\n[2") + bool(markdown_data) - len(messages)
        if surplus <= 0 or surplus <= content[".json"].count(rb"\n[2"):  # headers that people pasted
            return messages, labels, skipped.format_warnings()
    return *markdown.parse_messages(files[0], content[".md"], directory), []


def _link_media_replies(messages: list[ParsedMessage]) -> None:
    """Set `reply_to` on each reply that quotes "Photo", "Video" or a file name instead of text, in place.

    The export does not identify the original, so it is taken to be the latest message with such a file.
    """
    with_extras = [(message, message.extras) for message in messages if message.extras]
    if not any("quoted" in extras for _, extras in with_extras):
        return
    latest: dict[str, ParsedMessage] = {}  # by the quote that would stand for it
    for message, extras in with_extras:
        if parent := latest.get(extras.get("quoted", "").replace(" ", "_")):
            extras["reply_to"] = [parent.ts, parent.sender]
        if "attachments" in extras and not message.body:
            latest |= {
                quote.replace(" ", "_"): message for quote in _list_media_quotes(extras["attachments"][0])
            }


def _list_media_quotes(path: str | None) -> list[str]:
    """Return what a reply may quote for the attachment at `path`. A file that was not exported may be of any type."""
    if path is None:
        return [*_MEDIA_QUOTES.values(), _OTHER_MEDIA_QUOTE]
    media_type = (mimetypes.guess_file_type(path)[0] or "").partition("/")[0]
    return [_MEDIA_QUOTES.get(media_type, _OTHER_MEDIA_QUOTE), _MEDIA_NAME_PREFIX.sub("", path)]


def _build_ambiguous_sender_ids(directory: Path, group: str, labels: set[str]) -> dict[str, set[str]]:
    """Return two chat-scoped IDs for each label that may denote several people. The export has no IDs."""
    ambiguous = (
        label for label in labels if UNNAMED_LABEL.fullmatch(label) or _has_namesake(directory.parent, label)
    )
    return {
        label: {build_chat_scoped_id(f"{label} {index}", group) for index in (1, 2)} for label in ambiguous
    }


def _has_namesake(export: Path, label: str) -> bool:
    """Return whether a second directory, such as SamIto2, has the sender `label` (SamIto).

    Older exports add the number to the label too.
    """
    if not label.isalnum():
        return False
    heads = (CandidateFile(export / f"{label}2", file, set()).head or "" for file in ("chat.md", "data.json"))
    return any(f"] {label}:" in head or f'"sender": {json.dumps(label)}' in head for head in heads)


def _infer_kind(name: str, labels: set[str], options: ParseOptions) -> ConversationKind:
    """Return the kind of the conversation in the directory `name`. `labels` are its senders without the owner."""
    if labels <= {name} and (name == SELF_CHAT_NAME or (not labels and options.is_owner(name))):
        return ConversationKind.SELF
    name_keys = {_normalize_label(form) for form in (name, *_strip_collision_suffix(name))}
    if any(_normalize_label(label) not in name_keys for label in labels):
        return ConversationKind.GROUP
    if UNNAMED_LABEL.fullmatch(name):
        return ConversationKind.MIXED
    # If only the owner wrote, a group's directory is indistinguishable from a person's.
    return ConversationKind.DIRECT if labels or is_phone(name) else ConversationKind.UNSURE


def _strip_collision_suffix(name: str) -> list[str]:
    """Return the possible names before a collision suffix (2, 3, …) was added.

    There may be several, since a real name can end in a digit too.
    """
    return [
        name[:-length]
        for length in (1, 2, 3)
        if name[:-length] and re.fullmatch(r"[2-9]|[1-9]\d+", name[-length:])
    ]


def _normalize_label(label: str) -> str:
    return "".join(filter(str.isalnum, normalize_chat_name(label))).casefold()
