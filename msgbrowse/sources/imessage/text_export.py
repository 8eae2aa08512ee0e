"""The parser for imessage-exporter's text format, which has one file per conversation."""

import re
from bisect import insort
from collections.abc import Iterator, Set
from pathlib import Path

from msgbrowse.domain.records import ParsedConversation, ParsedMessage
from msgbrowse.sources.export import CandidateFile, ParseOptions
from msgbrowse.sources.imessage.blocks import TIMESTAMP, Block, extract_nested_replies, split_blocks
from msgbrowse.sources.imessage.labels import ORPHANS, UNKNOWN, build_conversation, find_owners
from msgbrowse.sources.imessage.parts import GENERATED, parse_block_text
from msgbrowse.sources.imessage.sms_tapbacks import separate_sms_tapbacks
from msgbrowse.sources.text import (
    build_notice,
    decode_utf8,
    normalize_chat_name,
    normalize_newlines,
    prefix_sender,
    read_bytes,
    strip_line_ends,
)

_TITLE_NUMBER = re.compile(r" - \d+$")
_EXPORT_NAME = re.compile(rf"{ORPHANS}|.+ - \d+|(\+\d{{7,}}|[^ @]+@[^ @]+)([ ,].*)?")
_BLOCK_START = re.compile(rf"^{TIMESTAMP}", re.MULTILINE)


def match_files(file: CandidateFile) -> tuple[str, ...]:
    """Match a .txt with the exporter's naming or timestamps, or a corrupt one beside such files."""
    if not file.name.lower().endswith(".txt"):
        return ()
    if _EXPORT_NAME.fullmatch(file.name[:-4]) or _BLOCK_START.search(file.head or ""):
        return (file.name,)
    # A binary or unreadable .txt next to exports is treated as a corrupt export.
    is_corrupt = file.head is None or "\0" in file.head or "\ufffd" in file.head[:-1]
    sibling_stems = (name[:-4] for name in file.siblings if name.endswith(".txt"))
    return (file.name,) if is_corrupt and any(map(_EXPORT_NAME.fullmatch, sibling_stems)) else ()


def parse_export(files: tuple[Path, ...], options: ParseOptions) -> Iterator[ParsedConversation]:
    """Yield the file's conversation, unless it is empty. Raises ExportError if it is invalid or has no clear owner."""
    (path,) = files
    text = strip_line_ends(normalize_newlines(decode_utf8(path, read_bytes(path))))
    blocks = split_blocks(path, text)
    for reply in extract_nested_replies(blocks, text):
        insort(blocks, reply, key=lambda block: block.ts)
    if not blocks:
        return
    stem = normalize_chat_name(path.stem)
    name = _TITLE_NUMBER.sub("", stem)
    owners = find_owners(path, blocks, text, options)
    messages = [_parse_block(block, owners) for block in blocks]
    separate_sms_tapbacks(messages)
    yield build_conversation(path, name, name != stem, messages, owners, options)


def _parse_block(block: Block, owners: Set[str]) -> ParsedMessage:
    """Convert `block` to a message or notice. `owners` holds the user's sender labels."""
    if block.sender is None:
        return build_notice(block.ts, block.text)
    sender = None if block.sender == UNKNOWN else block.sender
    body, extras = block.text.strip(), None
    if not body or "\n" in body or GENERATED.search(body):
        body, extras = parse_block_text(body)
        if not (body or "attachments" in extras):
            if extras.get("event", "").endswith(" sharing location!"):
                extras["event"] = prefix_sender(sender, extras["event"])
            return ParsedMessage(block.ts, None, False, True, "", extras or None)
    return ParsedMessage(block.ts, sender, sender in owners, False, body, extras or None)
