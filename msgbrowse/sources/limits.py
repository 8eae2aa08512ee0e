"""The size limits that all parsers share. docs/exports.md lists them, and each is above what the apps write."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, islice

import msgspec

from msgbrowse.domain.names import MAX_NAME_LENGTH
from msgbrowse.domain.records import ParsedConversation, ParsedMessage

# A conversation is held in memory whole, at about 1 KB per message. This is 500 messages a day for ten years.
MAX_CONVERSATION_MESSAGES = 2_000_000
MAX_CONVERSATION_BYTES = 1024**3  # for a file that is loaded whole
MAX_MESSAGE_BYTES = 16 * 1024**2
ALWAYS_EXPANDED_BYTES = 32 * 1024**2  # up to this size, the content of a zip may have any compression ratio
MAX_EXPORT_CONVERSATIONS = 200_000
# A decoded JSON object takes up to 200 bytes, even if it is written as `{}`. A real message has one to three.
MAX_JSON_CONTAINERS = 3_000_000
MAX_SKIPPED_ENTRIES = 100_000
# The search index stores compatibility characters spelled out: U+FDFA becomes 18 letters. Text may grow by
# this factor, plus an allowance for short conversations.
MAX_NORMALIZATION_FACTOR = 2
NORMALIZATION_ALLOWANCE_CHARS = 5_000_000

OUT_OF_MEMORY = "needs more memory than is available. Close other programs, or export a shorter date range"

# The blocks with characters that normalize to more than four: Arabic ligatures, and enclosed or squared CJK words.
_EXPANDING_CHARACTER = re.compile("[\ufdf0-\ufdfd\u3200-\u33ff]")
# Their first two bytes. A pattern that starts with a literal is searched many times faster than an alternation.
_EXPANDING_UTF8_PREFIXES = (re.compile(rb"\xef\xb7"), re.compile(rb"\xe3[\x88-\x8f]"))
_MESSAGES_PER_CHECK = 1000  # bodies are joined, so that the check runs in C without copying all of the text


class LimitError(Exception):
    """The input exceeds a limit. `Export.parse_conversations` adds the path and raises it as an ExportError."""

    def __init__(self, limit: str, advice: str = "Check that the file is an unmodified export") -> None:
        super().__init__(f"is over the limit of {limit}. {advice}")


def check_file_size(byte_count: int) -> None:
    """Raise LimitError if a file of `byte_count` bytes is too large to be loaded whole."""
    if byte_count > MAX_CONVERSATION_BYTES:
        raise LimitError(f"{MAX_CONVERSATION_BYTES >> 20:,} MB for one file", "Export a shorter date range")


def check_expansion(size: int, compressed_size: int, max_ratio: int) -> None:
    """Raise LimitError if `compressed_size` bytes in a zip would expand to more than `max_ratio` times as many."""
    if size > max(ALWAYS_EXPANDED_BYTES, max_ratio * compressed_size):
        raise LimitError(
            f"{max_ratio} times its compressed size", "If you trust the zip, unzip it and import that"
        )


def check_message_count(message_count: int) -> None:
    if message_count > MAX_CONVERSATION_MESSAGES:
        limit = f"{MAX_CONVERSATION_MESSAGES:,} messages in one conversation"
        raise LimitError(limit, "Export a shorter date range")


def check_header_count(header: re.Pattern[str], text: str) -> None:
    """Check the number of messages in a text export before it is split at each match of `header`."""
    if text.count("\n") > MAX_CONVERSATION_MESSAGES:
        check_message_count(sum(1 for _ in islice(header.finditer(text), MAX_CONVERSATION_MESSAGES + 1)))


def check_json_containers(document: str | bytes) -> None:
    """Raise LimitError if decoding `document` would create too many objects and arrays."""
    if len(document) <= MAX_JSON_CONTAINERS:
        return
    if isinstance(document, str):
        container_count = document.count("{") + document.count("[")
    else:
        container_count = document.count(b"{") + document.count(b"[")
    if container_count > MAX_JSON_CONTAINERS:
        raise LimitError(f"{MAX_JSON_CONTAINERS:,} objects and arrays in one JSON value")


def check_conversation(chat: ParsedConversation) -> None:
    """Raise LimitError if storing and indexing `chat` would take far more memory than its size suggests."""
    check_message_count(len(chat.messages))
    names = {chat.name, *chat.aliases, *{message.sender or "" for message in chat.messages}}
    if max(map(len, names)) > MAX_NAME_LENGTH:
        raise LimitError(f"{MAX_NAME_LENGTH:,} characters for a name")
    if all(map(_is_small_and_plain, batched(chat.messages, _MESSAGES_PER_CHECK, strict=False))):
        return
    length = growth = 0
    for texts in _iter_text_batches(chat):
        text = "".join(texts)
        _check_message_sizes(texts, len(text))
        length += len(text)
        growth += _count_normalization_growth(text)
    if growth > (MAX_NORMALIZATION_FACTOR - 1) * length + NORMALIZATION_ALLOWANCE_CHARS:
        raise LimitError(f"{MAX_NORMALIZATION_FACTOR} times its length when its ligatures are spelled out")


def _is_small_and_plain(messages: Sequence[ParsedMessage]) -> bool:
    """Return whether `messages` together fit the limit for one, and have no expanding character. Runs in C."""
    encoded = msgspec.json.encode(messages)
    return len(encoded) <= MAX_MESSAGE_BYTES and not any(p.search(encoded) for p in _EXPANDING_UTF8_PREFIXES)


def _iter_text_batches(chat: ParsedConversation) -> Iterator[list[str]]:
    for batch in batched(chat.messages, _MESSAGES_PER_CHECK, strict=False):
        yield [message.body + str(message.extras) if message.extras else message.body for message in batch]


def _check_message_sizes(texts: Iterable[str], total_length: int) -> None:
    # UTF-8 takes at most 4 bytes per character, so most batches need no encoding.
    if 4 * total_length > MAX_MESSAGE_BYTES and any(len(text.encode()) > MAX_MESSAGE_BYTES for text in texts):
        raise LimitError(f"{MAX_MESSAGE_BYTES >> 20} MB for one message")


def _count_normalization_growth(text: str) -> int:
    """Return how many characters the normalization of ligatures adds to `text`, without normalizing it."""
    if text.isascii() or not _EXPANDING_CHARACTER.search(text):
        return 0
    ligatures = filter(_EXPANDING_CHARACTER.match, set(text))
    return sum(
        text.count(ligature) * (len(unicodedata.normalize("NFKC", ligature)) - 1) for ligature in ligatures
    )
