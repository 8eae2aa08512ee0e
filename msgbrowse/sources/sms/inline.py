"""Attachments embedded in the XML as base64. They are not copied: an attachment's path encodes its offset."""

import binascii
import re
import zlib
from dataclasses import dataclass

_PATH = re.compile(r"(.+)/(\d{1,15})-(\d{1,12})-(\d{1,12})-([0-9a-f]{8})/[^/]+")
_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
_NON_DIGITS = bytes(set(range(256)).difference(_ALPHABET))
_LINE_BREAK = re.compile(rb"&#\w+;")


@dataclass(frozen=True, slots=True)
class Base64Span:
    """The byte range of one attachment's base64 in the file."""

    start: int
    length: int = 0
    digit_count: int = 0  # base64 digits, excluding line breaks and padding
    checksum: int = 0  # CRC-32; detects that a later backup has replaced the file

    def __str__(self) -> str:
        return f"{self.start}-{self.length}-{self.digit_count}-{self.checksum:08x}"

    @property
    def size(self) -> int:
        return self.digit_count * 3 // 4

    def extend(self, data: bytes) -> Base64Span:
        """Return this span with `data` appended."""
        non_digits = data.translate(None, _ALPHABET)
        digit_count = len(data) - len(non_digits) - 2 * non_digits.count(b"&")  # the 10 of &#10; is no base64
        return Base64Span(
            self.start,
            self.length + len(data),
            self.digit_count + digit_count,
            zlib.crc32(data, self.checksum),
        )

    def decode(self, data: bytes) -> bytes:
        """Decode the attachment from `data`, the bytes of this span. Raise ValueError on a checksum mismatch."""
        if zlib.crc32(data) != self.checksum:
            raise ValueError("the backup has changed")
        return binascii.a2b_base64(extract_base64_digits(data) + b"==")


def extract_base64_digits(data: bytes) -> bytes:
    """Return an attribute's base64 without line breaks and padding."""
    return _LINE_BREAK.sub(b"", data).translate(None, _NON_DIGITS)


def split_inline_path(path: str) -> tuple[str, Base64Span] | None:
    """Split BACKUP/SPAN/NAME into the backup's path and the span. Return None for any other path."""
    match = _PATH.fullmatch(path)
    return (
        (match[1], Base64Span(int(match[2]), int(match[3]), int(match[4]), int(match[5], 16)))
        if match
        else None
    )
