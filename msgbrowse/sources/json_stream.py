"""An incremental JSON parser that holds one small value at a time.

The standard library decodes each message in one call, which is several times faster than an event parser.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from msgbrowse.errors import ExportError
from msgbrowse.sources.limits import check_json_containers
from msgbrowse.sources.text import NOT_UTF8

MAX_VALUE_CHARS = 64 * 1024**2
CHUNK_CHARS = 256 * 1024
LOOKAHEAD_CHARS = 4096  # longer than any key or number, so that neither is split across chunks
_SPACE = re.compile(r"\s*")
_NEXT_ITEM = re.compile(r"\s*,\s*")
_NEXT_KEY = re.compile(r'\s*,\s*"([\w@.-]*)"\s*:\s*')
_DECODER = json.JSONDecoder(strict=False)  # accepts raw control characters in strings

# Returns the text with a known exporter bug at the error position fixed, or else unchanged.
RepairFunction = Callable[[str, json.JSONDecodeError], str]


class JsonStream:
    """A cursor over a JSON file.

    After each step of `iter_keys` or `iter_items`, the caller must consume the value with one of those two or
    with `read_value`. Both iterators treat null as an empty collection.
    """

    def __init__(self, file: TextIO, repair: RepairFunction | None = None) -> None:
        self._repair = repair
        self._file = file
        self._buffer = ""
        self._offset = 0
        self._consumed_lines = 0
        self._at_eof = False

    @property
    def line(self) -> int:
        return self._consumed_lines + self._buffer.count("\n", 0, self._offset) + 1

    def peek(self) -> str:
        """Skip whitespace and return the next character without consuming it; "" at the end of the file."""
        while True:
            self._offset = _SPACE.match(self._buffer, self._offset).end()  # type: ignore[union-attr]
            if self._at_eof or self._offset + LOOKAHEAD_CHARS < len(self._buffer):
                return self._buffer[self._offset : self._offset + 1]
            self._refill_buffer()

    def read_value(self) -> Any:
        """Decode and return the next complete value. Raise ValueError if it is invalid or too large."""
        if self._offset + LOOKAHEAD_CHARS >= len(self._buffer):
            self.peek()
        while True:
            try:
                result, self._offset = _DECODER.raw_decode(self._buffer, self._offset)
            except json.JSONDecodeError as error:
                is_truncated = error.pos + LOOKAHEAD_CHARS >= len(self._buffer) or error.msg.startswith(
                    "Unterminated"
                )
                if self._at_eof or not is_truncated:
                    if self._repair and (repaired := self._repair(self._buffer, error)) != self._buffer:
                        self._buffer = repaired
                        continue
                    self._offset = error.pos
                    raise ValueError(error.msg) from error
                if len(self._buffer) - self._offset > MAX_VALUE_CHARS:
                    raise ValueError(f"one value is over {MAX_VALUE_CHARS >> 20} MB") from error
                self._refill_buffer()
            else:
                return result

    def iter_keys(self) -> Iterator[str]:
        """Yield each key of the next object, with the cursor at that key's value."""
        for _ in self._iter_elements("{", "}"):
            key = self.read_value()
            if not isinstance(key, str):
                raise ValueError("Expecting a key")
            self._consume_token(":")
            yield key
            while key_match := _NEXT_KEY.match(self._buffer, self._offset):
                self._offset = key_match.end()
                yield key_match[1]

    def iter_items(self) -> Iterator[None]:
        """Yield once for each element of the next array, with the cursor at that element."""
        for _ in self._iter_elements("[", "]"):
            yield
            while comma := _NEXT_ITEM.match(self._buffer, self._offset):
                self._offset = comma.end()
                yield

    def _iter_elements(self, opening: str, closing: str) -> Iterator[None]:
        """Consume the brackets and commas of a collection, and yield with the cursor at each element."""
        if self.peek() == "n" and self.read_value() is None:
            return
        self._consume_token(opening)
        if self.peek() != closing:
            yield
            while self.peek() == ",":
                self._consume_token(",")
                yield
        self._consume_token(closing)

    def _consume_token(self, character: str) -> None:
        if self.peek() != character:
            raise ValueError(f"Expecting '{character}'" if self.peek() else "the file is cut short")
        self._offset += 1
        self.peek()

    def _refill_buffer(self) -> None:
        self._consumed_lines = self.line - 1
        chunk = self._file.read(max(CHUNK_CHARS, len(self._buffer) - self._offset))
        self._buffer, self._offset, self._at_eof = self._buffer[self._offset :] + chunk, 0, not chunk
        check_json_containers(self._buffer)  # it exceeds one chunk only while a single value does


@contextmanager
def open_json(path: Path, format_name: str, repair: RepairFunction | None = None) -> Iterator[JsonStream]:
    """Yield a stream over `path`. A ValueError in the block becomes an ExportError at the current line."""
    with path.open(encoding="utf-8-sig") as file:
        stream = JsonStream(file, repair)
        try:
            yield stream
            if stream.peek():
                raise ValueError("there is more after the end")
        except UnicodeDecodeError as error:
            line = stream.line + error.object.count(b"\n", 0, error.start)
            raise ExportError(path, NOT_UTF8, line) from error
        except (ValueError, RecursionError) as error:
            raise ExportError(
                path, f"is not a complete {format_name} export ({error})", stream.line
            ) from error
