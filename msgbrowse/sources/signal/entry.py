"""Parse the parts of one signal-export entry: quote, text, reactions and attachments."""

import re
from collections.abc import Sequence

from msgbrowse.domain.records import MessageExtras, ParsedMessage
from msgbrowse.sources.text import normalize_text

OWNER = "Me"
NO_SENDER = "No-Sender"
NO_NAME = "None"
SELF_CHAT_NAME = "NotetoSelf"
UNNAMED_LABEL = re.compile(r"(None|unnamed)\d*")
DELETED = "(This message was deleted)"
# Text with any other ending is not a call, placeholder or link, and skips further parsing.
GENERATED_SUFFIXES = (")", "call")

_CALL = re.compile(
    r"(Incoming|Outgoing|Missed|Group)( voice| video| group)? call"
    r"( \((accepted|declined|unanswered|missed)[^()\n]*\))?"
)
_LINK_TARGET = re.compile(r"\]\((\./media/|\.\./exported_stickers/)")
_NOT_EXPORTED = ("(media not exported)", "(attachment not exported)")
_QUOTE_START = re.compile(r"[ \t]*\n\n?(?=>)")
_FENCED_QUOTE = re.compile(r"> ?\n(.*?)\n> ?\n", re.DOTALL)
_MAX_LOOKBACK_MESSAGES = 200


def build_message(
    ts: str, label: str, body: str, extras: MessageExtras, is_call: bool | None = None
) -> ParsedMessage:
    """Build a message, or a notice for a call or deletion. If `is_call` is None, infer it from `body`."""
    if is_call is None:
        is_call = not extras and bool(_CALL.fullmatch(body))
    if is_call or body == DELETED or not (body or "attachments" in extras or "quoted" in extras):
        if body:
            extras["event"] = body
        return ParsedMessage(ts, None, False, True, "", extras or None)
    return ParsedMessage(
        ts, None if label == NO_SENDER else label, label == OWNER, False, body, extras or None
    )


def resolve_attachment_path(directory: str, path: str) -> str | None:
    """Convert `path` from relative to the conversation's `directory` to relative to the export's root."""
    path = normalize_text(path).replace("\\", "/").removeprefix("./")
    if not path or "/../" in path:
        return None
    return path[3:] if path.startswith("../") else f"{directory}/{path}"


def strip_quote_markers(block: str) -> str:
    return normalize_text("\n".join([line.removeprefix(">").removeprefix(" ") for line in block.split("\n")]))


def parse_markdown_entry(
    ts: str, label: str, text: str, directory: str, earlier: Sequence[ParsedMessage]
) -> ParsedMessage:
    """Parse the `text` after an entry's header. `earlier` messages help to find the end of a quote."""
    extras: MessageExtras = {}
    if start := _QUOTE_START.match(text):
        has_blank_lines = start[0].endswith("\n\n")
        quote, text = _split_quote(text[start.end() :], has_blank_lines, len(ts) == 16, earlier)
        if quote := strip_quote_markers(quote):
            extras["quoted"] = quote
    if text.rstrip().endswith(")"):
        text = _extract_trailers(text, directory, extras)
    return build_message(ts, label, normalize_text(text), extras)


def _split_quote(
    text: str, has_blank_lines: bool, is_old_format: bool, earlier: Sequence[ParsedMessage]
) -> tuple[str, str]:
    """Split `text`, which starts with a quote, into the quote and the remainder."""
    if not has_blank_lines and (fenced := _FENCED_QUOTE.match(text)):  # up to 1.7
        return fenced[1], text[fenced.end() :]
    if has_blank_lines and not is_old_format:
        quote, _, rest = text.partition("\n\n")
        return quote, rest
    # 1.8 marks only a quote's first line, and without blank lines a typed > follows the quote directly.
    lines = text.split("\n")
    marked_count = next((index for index, line in enumerate(lines) if not line.startswith(">")), len(lines))
    paragraph = lines.index("") if has_blank_lines and "" in lines else marked_count
    repeated_count = _count_repeated_lines(lines, earlier)
    end = max(repeated_count, paragraph) if has_blank_lines else repeated_count or marked_count
    return "\n".join(lines[:end]), "\n".join(lines[end:])


def _count_repeated_lines(lines: list[str], earlier: Sequence[ParsedMessage]) -> int:
    """Return how many leading `lines` repeat a recent message in full."""
    quoted_lines = [
        (index, words)
        for index, line in enumerate(lines, 1)
        if (words := strip_quote_markers(line).replace("`", ""))
    ]
    longest = 0
    for message in earlier[-_MAX_LOOKBACK_MESSAGES:] if quoted_lines else ():
        if message.body.startswith(quoted_lines[0][1]):
            original = [strip_quote_markers(line) for line in message.body.split("\n") if line]
            if original == [words for _, words in quoted_lines[: len(original)]]:
                longest = max(longest, quoted_lines[len(original) - 1][0])
    return longest


def _extract_trailers(text: str, directory: str, extras: MessageExtras) -> str:
    """Move the trailing reactions, sticker and links into `extras`, and return the remaining text."""
    files: list[str | None] = []
    for _ in range(3):  # the words' last line, the reactions and a sticker without a file
        before, newline, line = text.rstrip("\n").rpartition("\n")
        line, linked = _extract_links(line, directory)
        files[:0] = linked
        text = before + newline + line
        # The exporter pads the words with two spaces, so the first padded line was typed.
        if not newline or (line.endswith("  ") and not before.endswith("  ")):
            break
        line = line.rstrip()
        if line.startswith("(( ") and line.endswith(" ))"):
            files.insert(0, None)
        elif line.startswith("(- ") and line.endswith(" -)") and ": " in line and "reactions" not in extras:
            pairs = [pair.rpartition(": ") for pair in line[3:-3].split(", ")]
            extras["reactions"] = [[sender, emoji] for sender, _, emoji in pairs]
        else:
            break
        text = before
    if files:
        extras["attachments"] = files
    return text


def _extract_links(line: str, directory: str) -> tuple[str, list[str | None]]:
    """Return `line` without its trailing attachment links, and their paths."""
    files: list[str | None] = []
    end = len(line)
    while True:
        window = max(0, end - 2000)
        tail = line[window:end].rstrip()
        if tail.endswith(_NOT_EXPORTED) and tail[: (start := tail.rindex("("))].endswith(("  ", ")")):
            files.append(None)
        elif tail.endswith(")") and (targets := list(_LINK_TARGET.finditer(tail))):
            close = targets[-1].start()
            path = tail[close + 2 : -1]
            name = path.rpartition("/")[2]
            # A file's name may hold brackets, but the link's text repeats it.
            start = (
                close - len(name) - 1 if tail.endswith(f"[{name}", 0, close) else tail.rfind("[", 0, close)
            )
            if start < 0 or (") " in path and not tail.startswith(name, start + 1)):
                break
            start -= tail.endswith("!", 0, start)
            files.append(resolve_attachment_path(directory, path))
        else:
            break
        end = window + start
    return line[:end], files[::-1]
