"""Split imessage-exporter's text into one block per message, and remove the duplicate of each reply."""

import re
from collections import Counter, defaultdict
from collections.abc import Container
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from pathlib import Path

from msgbrowse.domain.timestamps import truncate_to_day
from msgbrowse.errors import ExportError
from msgbrowse.sources.limits import check_header_count
from msgbrowse.sources.text import find_line_number

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
TIMESTAMP = r"[A-Z][a-z][a-z] [0-3]?[0-9], [0-9]{4}  ?[01]?[0-9]:[0-5][0-9]:[0-5][0-9][ \u202f][AP]M"
RECEIPT = r" \(Read by [^\n]*\)"
REPLY = "This message responded to an earlier message."

_HEADER = re.compile(rf"\n({TIMESTAMP})([^\n]*)")
_NESTED = re.compile(rf"\n    ({TIMESTAMP})(?:{RECEIPT})?(?=\n    \S[^\n]*\n)")
_INDENTED_TAPBACK = re.compile(r"\nTapbacks:\n    ")
_ANNOUNCEMENT = re.compile(
    r" .{1,300} (unsent a message!|(re)?named the conversation .*|(to|from|left) the conversation\."
    r"|changed their phone number\.|the (group photo|chat background)\.|kept an audio message\."
    r"|performed unknown action.*)"
)
_LABEL = re.compile(r"(?:(?:[A-Z][^\s\d]++|\+?\d{4,}+|[^\s@]++@\S++) ?){1,4}")  # a name or handles
_UNFORMATTED = "Unable to format announcement!"


@dataclass(slots=True)
class Block:
    ts: str
    sender: str | None  # None for an announcement
    text: str
    receipt: str = ""


def split_blocks(path: Path, text: str) -> list[Block]:
    """Split `text` at each message header. A timestamp that a sender typed stays in their message."""
    check_header_count(_HEADER, text)
    preamble, *parts = _HEADER.split("\n" + text)
    if unexpected_text := preamble.replace(_UNFORMATTED, "").strip():
        problem = "expected a time such as Apr 05, 2025  9:05:07 AM"
        raise ExportError(path, problem, find_line_number(text, unexpected_text))
    raw_timestamps, suffixes, bodies = parts[0::3], parts[1::3], parts[2::3]
    timestamps = list(map(_parse_timestamp, raw_timestamps))
    senders = Counter(body[1:].partition("\n")[0] for body in bodies)
    has_blank_separators = 4 * sum(body.endswith("\n") for body in bodies[:-1]) >= max(len(bodies) - 1, 1)

    blocks: list[Block] = []
    continuations: defaultdict[int, list[str]] = defaultdict(list)
    previous = "\n"
    for index, (ts, suffix, body) in enumerate(zip(timestamps, suffixes, bodies, strict=True)):
        sender, _, content = body[1:].partition("\n")
        is_announcement = bool(suffix) and not suffix.startswith(" (Read by ")
        after_blank, previous = previous.endswith("\n"), body
        if not blocks:
            is_header = True
        elif not after_blank and (
            has_blank_separators
            or (is_announcement and blocks[-1].sender and _is_last_block_empty(blocks, continuations))
        ):
            is_header = False  # typed, or the first version of an edited message
        elif is_announcement:
            is_header = bool(_ANNOUNCEMENT.fullmatch(suffix)) or (
                has_blank_separators and not body.strip() and _is_chronological(timestamps, index)
            )
        else:  # a typed timestamp is followed by a "sender" that occurs only once
            is_known_sender = senders[sender] > 1 or suffix or sender == "Me"
            has_content = content.strip() or (index + 1 < len(bodies) and "\nEdited " in bodies[index + 1])
            is_header = bool(
                sender
                and (
                    is_known_sender
                    or (has_content and (_LABEL.fullmatch(sender) or _is_chronological(timestamps, index)))
                )
            )
        if not is_header:
            continuations[len(blocks) - 1].append(f"\n{raw_timestamps[index]}{suffix}{body}")
        elif not ts:
            raise ExportError(
                path, f"{raw_timestamps[index]} is not a date", find_line_number(text, raw_timestamps[index])
            )
        elif is_announcement:
            blocks.append(Block(ts, None, (suffix + body).strip()))
        else:
            blocks.append(Block(ts, sender, content, suffix))
    for index, pieces in continuations.items():
        blocks[index].text += "".join(pieces)
    if _UNFORMATTED in text:  # it has no time, so it is left out
        for block in blocks:
            block.text = block.text.replace("\n" + _UNFORMATTED, "")
    return blocks


def _is_last_block_empty(blocks: list[Block], continuations: Container[int]) -> bool:
    return not blocks[-1].text and len(blocks) - 1 not in continuations


def _is_chronological(timestamps: list[str], index: int) -> bool:
    """Return whether the date at `index` is between the adjacent dates, or those are out of order themselves."""
    before, after = (
        truncate_to_day(timestamps[index - 1]),
        truncate_to_day(timestamps[index + 1]) if index + 1 < len(timestamps) else "9999",
    )
    return before <= truncate_to_day(timestamps[index]) <= after or before > after


def _parse_timestamp(raw_timestamp: str) -> str:
    """Return `raw_timestamp` in ISO 8601, or "" if it is not a valid date."""
    hour = _parse_date_and_hour(raw_timestamp[:-9], raw_timestamp[-2])
    return hour and hour + raw_timestamp[-9:-3]


@lru_cache(maxsize=256)
def _parse_date_and_hour(text: str, meridiem: str) -> str:
    month, day, year, hour = text.replace(",", "").split()
    try:
        day = date(int(year), _MONTHS.index(month) + 1, int(day)).isoformat()
    except ValueError:
        return ""
    return f"{day}T{int(hour) % 12 + 12 * (meridiem == 'P'):02}" if int(hour) <= 12 else ""


def extract_nested_replies(blocks: list[Block], text: str) -> list[Block]:
    """Remove the replies nested in their parent's block. Return those that have no top-level copy."""
    parents = [block for block in blocks if "\n    " in block.text or block.text.startswith("    ")]
    if not parents:
        return []
    replies: defaultdict[tuple[str, str | None], list[str]] = defaultdict(list)
    for block in blocks:
        if REPLY in block.text:
            replies[block.ts, block.sender].append(block.text.replace(REPLY, ""))
    indents_all = bool(_INDENTED_TAPBACK.search(text))

    nested_only = []
    for parent in parents:
        parent_text, *nested = _NESTED.split("\n" + parent.text + "\n")
        has_parts = indents_all or "ttachment" in parent_text
        parent_parts = [parent_text.strip("\n")]
        for raw_timestamp, copy in zip(nested[0::2], nested[1::2], strict=True):
            sender, *lines = copy[5:].split("\n")
            if not (ts := _parse_timestamp(raw_timestamp)):
                parent_parts.append(f"    {raw_timestamp}{copy}")
                continue
            if originals := replies.get((ts, sender)):
                end = _find_indent_end(
                    lines, max(_count_repeated_lines(lines, reply) for reply in originals[:20])
                )
            else:
                end = _find_nested_reply_end(lines) if has_parts else len(lines)
                words = "\n".join(line.removeprefix("    ") for line in lines[:end])
                nested_only.append(Block(ts, sender, f"{words.rstrip()}\n{REPLY}"))
            parent_parts.append("\n".join(lines[end:]).strip("\n"))
        parent.text = "\n".join(filter(None, parent_parts))
    return nested_only


def _count_repeated_lines(lines: list[str], reply: str) -> int:
    """Return how many leading `lines` repeat `reply`.

    Up to exporter 3.x only a nested reply's first line is indented, so its end is found by comparison.
    """
    expected = [words for line in reply.split("\n") if (words := line.split())]
    matched = end = 0
    for index, line in enumerate(lines, 1):
        if words := line.split():
            if matched < len(expected) and words == expected[matched]:
                matched, end = matched + 1, index
            elif not line.startswith("    "):
                break
    return end


def _find_indent_end(lines: list[str], start: int) -> int:
    """Return the index of the first non-empty, unindented line from `start`, or len(lines)."""
    rest = (
        index for index in range(start, len(lines)) if lines[index] and not lines[index].startswith("    ")
    )
    return next(rest, len(lines))


def _find_nested_reply_end(lines: list[str]) -> int:
    """Return the index where the parent's text resumes: the first unindented line after a blank one."""
    return _find_indent_end(lines, lines.index("") if "" in lines else len(lines))
