"""Text and timestamp normalization shared by all parsers."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from msgbrowse.domain.records import MessageExtras, ParsedMessage
from msgbrowse.domain.text import replace_surrogates
from msgbrowse.errors import ExportError
from msgbrowse.sources.limits import check_file_size

NOT_UTF8 = "is not UTF-8 text. Export it again, or save it as UTF-8"

_RCS_BUSINESS_DOMAINS = ("@rbm.goog", ".rbm.goog", "@bot.rcs.google.com")
_DOWNLOAD_SUFFIX = re.compile(r" ?\(\d{1,2}\)$")


def read_bytes(path: Path) -> bytes:
    check_file_size(path.stat().st_size)
    return path.read_bytes()


def decode_utf8(path: Path, data: bytes) -> str:
    """Decode `data` without its BOM and NUL characters. Raise ExportError with the line number if invalid."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ExportError(path, NOT_UTF8, line) from error
    return text.replace("\0", "") if b"\0" in data else text  # bytes are searched many times faster


def normalize_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def strip_line_ends(text: str) -> str:
    return "\n".join(map(str.rstrip, text.split("\n")))


def find_line_number(text: str, substring: str) -> int:
    """Return the 1-based number of the line where `substring` first occurs in `text`."""
    return text.count("\n", 0, max(text.find(substring), 0)) + 1


def make_storable(text: str) -> str:
    """Normalize newlines, and remove NUL and lone surrogates, which SQLite cannot store.

    JSON escapes and file names can contain both.
    """
    return replace_surrogates(normalize_newlines(text).replace("\0", ""))


def normalize_text(text: str) -> str:
    """Return `text` sanitized and without trailing whitespace on any line, so that all formats give equal text."""
    if not text.isprintable():
        text = strip_line_ends(make_storable(text))
    return text.strip()


def normalize_chat_name(file_name: str) -> str:
    """Return a file or directory name in NFC, without the " (1)" suffix of a repeated download."""
    return normalize_text(
        _DOWNLOAD_SUFFIX.sub("", unicodedata.normalize("NFC", file_name))
    ) or normalize_text(file_name)


def deduplicate_labels(labels: Iterable[str | None]) -> list[str]:
    """Return the non-empty `labels` in order, without duplicates."""
    return [label for label in dict.fromkeys(labels) if label]


def format_local_time(epoch: float) -> str:
    """Format Unix time `epoch` as local ISO 8601. Raise ValueError if it is out of range."""
    try:
        return datetime.fromtimestamp(int(epoch)).isoformat()
    except (OverflowError, OSError, ValueError) as error:
        raise ValueError(f"{epoch} is not a time") from error


def convert_to_quotation(message: ParsedMessage, quoted: str) -> ParsedMessage:
    """Return a copy of `message` with an empty body and `quoted` as its quotation."""
    return message._replace(body="", extras={**(message.extras or {}), "quoted": quoted})


def build_notice(ts: str, text: str) -> ParsedMessage:
    """Return a system message with the event description `text`."""
    return ParsedMessage(ts, None, False, True, "", {"event": text} if text else None)


def prefix_sender(sender: str | None, text: str) -> str:
    """Prefix a notice's `text` with the `sender` who acted, since a system message has no sender field."""
    return f"{sender}: {text}" if sender else text


def build_chat_scoped_id(label: str, chat: str) -> str:
    """Return a sender ID that is valid in `chat` only, so that it never matches a namesake elsewhere."""
    return f"{label} in {chat}"


def is_business_address(address: str) -> bool:
    """Return whether an SMS, RCS or iMessage address belongs to a business: an agent ID or a sender name."""
    if "@" in address:
        return address.lower().endswith(_RCS_BUSINESS_DOMAINS)
    # "HSBC" or "AX-HDFCBK" in place of a number, or Apple's "urn:biz:…".
    return any(map(str.isalpha, address.removeprefix("tel:")))


def add_attachment_names(extras: MessageExtras, names: Iterable[str | None]) -> None:
    """Record the original file name of each of `extras["attachments"]`, unless none is known."""
    normalized = [normalize_text(name or "") or None for name in names]
    if any(normalized):
        extras["attachment_names"] = normalized


def format_poll(question: object, options: Iterable[tuple[object, int]]) -> str:
    """Return the notice for a poll: its question, then a line for each (text, vote count) pair in `options`."""
    lines = [f"{text} ({count} {'vote' if count == 1 else 'votes'})" for text, count in options]
    return normalize_text("\n".join([f"Poll: {question or ''}", *lines]))
