"""Decode JSON entries into typed values, so that an invalid entry is skipped without affecting the others."""

import json
from collections.abc import Container, Iterator
from typing import Any

import msgspec

from msgbrowse.errors import ExportError
from msgbrowse.sources.files import ExportPath, get_checked_size, open_file
from msgbrowse.sources.limits import MAX_SKIPPED_ENTRIES, LimitError, check_file_size, check_json_containers
from msgbrowse.sources.text import NOT_UTF8

MAX_LINE_BYTES = 16 * 1024**2
BOM = b"\xef\xbb\xbf"
CHUNK_BYTES = 1024**2


class SkippedEntries:
    """Counts the entries that could not be parsed, for a warning."""

    def __init__(self) -> None:
        self.count, self.first_location = 0, ""

    def add(self, location: str) -> None:
        """Count an entry at `location`. Raise LimitError once too many are invalid."""
        self.count, self.first_location = self.count + 1, self.first_location or location
        if self.count > MAX_SKIPPED_ENTRIES:
            raise LimitError(f"{MAX_SKIPPED_ENTRIES:,} invalid entries (the first: {self.first_location})")

    def format_warnings(self) -> list[str]:
        if self.count > 1:
            return [
                f"skipped {self.count:,} entries with a missing or wrong field (the first: {self.first_location})"
            ]
        return (
            [f"skipped 1 entry with a missing or wrong field ({self.first_location})"] if self.count else []
        )


def read_file_bytes(file: ExportPath) -> bytes:
    """Return the file's content without a BOM. Raise LimitError if it is too large to be loaded whole."""
    check_file_size(get_checked_size(file))
    with open_file(file) as stream:
        return stream.read().removeprefix(BOM)


def parse_json(file: ExportPath, data: bytes, line: int = 1) -> Any:
    """Return the value in `data`, which starts at line number `line` of `file`. Raises ExportError if invalid.

    The standard library is slower than msgspec, but it locates errors and accepts lone surrogates.
    """
    check_json_containers(data)
    try:
        return json.loads(data.decode(), strict=False)
    except UnicodeDecodeError as error:
        raise ExportError(file, NOT_UTF8, line + data.count(b"\n", 0, error.start)) from error
    except (ValueError, RecursionError) as error:
        problem = f"is damaged or cut short ({getattr(error, 'msg', 'not valid JSON')}). Export it again"
        raise ExportError(file, problem, line + getattr(error, "lineno", 1) - 1) from error


def convert_or_skip[T](
    value: object, entry_type: type[T], skipped: SkippedEntries, location: str
) -> T | None:
    """Convert `value` to `entry_type`. If it is invalid, record `location` in `skipped` and return None."""
    try:
        return msgspec.convert(value, entry_type, strict=False)
    except (ValueError, RecursionError) as error:
        skipped.add(f"{location}, {error}")  # the error has field names and types, but no message text
        return None


def iter_json_lines[T](
    file: ExportPath, entry_type: type[T], skipped: SkippedEntries
) -> Iterator[tuple[int, T]]:
    """Yield the line number and decoded value of each valid line. Numeric strings are accepted as numbers."""
    decode = msgspec.json.Decoder(entry_type, strict=False).decode
    get_checked_size(file)
    line_number = 0
    with open_file(file) as stream:
        while block := stream.read(CHUNK_BYTES):
            rest = stream.readline(MAX_LINE_BYTES)
            lines = (block + rest).removeprefix(BOM).removesuffix(b"\n").split(b"\n")
            if len(lines[-1]) >= MAX_LINE_BYTES:
                problem = f"is over the limit of {MAX_LINE_BYTES >> 20} MB for one line"
                raise ExportError(file, problem, line_number + len(lines))
            check_json_containers(lines[-1])  # the others are shorter than one chunk
            for line in lines:
                line_number += 1
                if not line or line.isspace():
                    continue
                try:
                    value: T | None = decode(line)
                except ValueError, RecursionError:
                    value = convert_or_skip(
                        parse_json(file, line, line_number), entry_type, skipped, f"line {line_number}"
                    )
                if value is not None:
                    yield line_number, value


def convert_entry[T](
    value: Any,
    entry_type: type[T],
    skipped: SkippedEntries,
    location: str,
    meaningful_nulls: Container[str] = (),
) -> T | None:
    """Convert `value` to `entry_type`, treating null as a missing field except in `meaningful_nulls`.

    An entry that is still invalid is recorded in `skipped` under `location`, and None is returned.
    """
    try:
        return msgspec.convert(value, entry_type)
    except msgspec.ValidationError:
        return convert_or_skip(_remove_nulls(value, meaningful_nulls), entry_type, skipped, location)


def _remove_nulls(value: Any, preserved_keys: Container[str]) -> Any:
    """Return a copy of `value` without nulls, except at `preserved_keys` and in lists of strings."""
    if isinstance(value, dict):
        return {
            key: _remove_nulls(v, preserved_keys)
            for key, v in value.items()
            if v is not None or key in preserved_keys
        }
    if isinstance(value, list):
        is_positional = any(isinstance(item, str) for item in value)  # such as [sender, emoji]
        return [_remove_nulls(item, preserved_keys) for item in value if item is not None or is_positional]
    return value
