"""Read a byte range from a large member of a zip archive.

Deflate data can only be decompressed from the start, which takes many seconds for several GB. The
decompressor's state is therefore saved at checkpoints, and each read resumes from the nearest one.
"""

import struct
import threading
import zipfile
import zlib
from bisect import bisect_right
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

CHECKPOINT_INTERVAL_BYTES = 16 * 1024**2  # each checkpoint uses about 100 KB
_CHUNK_BYTES = 64 * 1024
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and extra fields
_LOCK = threading.Lock()  # a page requests its images concurrently; one pass should serve them all


@dataclass(frozen=True, slots=True, kw_only=True)
class _Checkpoint:
    output_offset: int  # in the decompressed member
    input_offset: int  # in the zip file
    decompressor: Any


def read_slice(path: Path, member: str, start: int, length: int) -> bytes:
    """Return `length` bytes from offset `start` of the decompressed `member` of the zip archive at `path`."""
    with zipfile.ZipFile(path) as archive:
        info = archive.getinfo(member)
        if info.compress_type != zipfile.ZIP_DEFLATED:
            with archive.open(info) as stream:
                stream.seek(start)
                return stream.read(length)
    with _LOCK, path.open("rb") as file:
        checkpoints = _get_checkpoints(path, path.stat().st_mtime_ns, info.header_offset)
        nearest = checkpoints[bisect_right(checkpoints, start, key=lambda each: each.output_offset) - 1]
        output_offset, decompressor, chunks = nearest.output_offset, nearest.decompressor.copy(), []
        file.seek(nearest.input_offset)
        while (
            output_offset < start + length
            and not decompressor.eof
            and (compressed := file.read(_CHUNK_BYTES))
        ):
            data = decompressor.decompress(compressed)
            chunks.append(data[max(start - output_offset, 0) : start + length - output_offset])
            output_offset += len(data)
            if output_offset >= checkpoints[-1].output_offset + CHECKPOINT_INTERVAL_BYTES:
                checkpoints.append(
                    _Checkpoint(
                        output_offset=output_offset,
                        input_offset=file.tell(),
                        decompressor=decompressor.copy(),
                    )
                )
        return b"".join(chunks)


@lru_cache(maxsize=4)
def _get_checkpoints(path: Path, _mtime_ns: int, header_offset: int) -> list[_Checkpoint]:
    """Return a member's cached checkpoint list, which the caller extends. `_mtime_ns` invalidates the cache."""
    with path.open("rb") as file:
        file.seek(header_offset)
        variable_length = sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size).ljust(_LOCAL_HEADER.size)))
        data_offset, decompressor = file.tell() + variable_length, zlib.decompressobj(-zlib.MAX_WBITS)
        return [_Checkpoint(output_offset=0, input_offset=data_offset, decompressor=decompressor)]
