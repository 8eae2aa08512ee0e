"""Group interleaved messages by chat without holding millions of Python objects."""

import marshal
import zlib
from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import Any

from msgbrowse.sources.limits import MAX_EXPORT_CONVERSATIONS, LimitError, check_message_count

MAX_UNPACKED_ROWS = 100_000  # about 40 MB; serializing them reduces that to a quarter
COMPRESSION_THRESHOLD_BYTES = 48 * 1024**2  # above this, packs are compressed to trade speed for memory


class RowBuffer[Key: Hashable, Row: tuple[Any, ...]]:
    """Rows of built-in types, grouped by key in insertion order. They stay in memory, so no copy is left on disk."""

    def __init__(self) -> None:
        self._unpacked: dict[Key, list[Row]] = defaultdict(list)
        self._packs: dict[Key, list[bytes]] = defaultdict(list)
        self._row_counts: Counter[Key] = Counter()  # of the packed rows
        self._unpacked_count = self._packed_bytes = 0

    def add(self, key: Key, row: Row) -> None:
        self._unpacked[key].append(row)
        self._unpacked_count += 1
        if self._unpacked_count >= MAX_UNPACKED_ROWS:
            self._pack_rows()

    def list_keys(self) -> list[Key]:
        return [*{**self._packs, **self._unpacked}]

    def pop_rows(self, key: Key) -> list[Row]:
        rows: list[Row] = []
        for pack in self._packs.pop(key, ()):
            rows += marshal.loads(zlib.decompress(pack))
        return rows + self._unpacked.pop(key, [])

    def _pack_rows(self) -> None:
        """Serialize the buffered rows of each key. Raise LimitError if there are too many rows or keys."""
        for key, rows in self._unpacked.items():
            pack = zlib.compress(
                marshal.dumps(rows), level=int(self._packed_bytes > COMPRESSION_THRESHOLD_BYTES)
            )
            self._row_counts[key] += len(rows)
            check_message_count(self._row_counts[key])
            self._packs[key].append(pack)
            self._packed_bytes += len(pack)
        if len(self._packs) > MAX_EXPORT_CONVERSATIONS:
            raise LimitError(f"{MAX_EXPORT_CONVERSATIONS:,} conversations in one file")
        self._unpacked.clear()
        self._unpacked_count = 0
