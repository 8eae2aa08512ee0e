"""Convert attachments to formats that every browser supports: thumbnails, iPhone photos and voice notes.

A file of a few bytes can make a decoder allocate gigabytes, and its header need not say so. Decoding therefore
runs in a child process, which is killed if it exceeds a memory or CPU limit. The results are cached in one
subdirectory of the data directory, which may be deleted at any time.
"""

import atexit
import hashlib
import pickle
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

lazy import psutil

from msgbrowse.database.atomic_write import write_atomically
from msgbrowse.errors import UserError
from msgbrowse.services.browsing import conversion_worker
from msgbrowse.services.browsing.conversion_worker import OUT_OF_MEMORY_REASON, ConversionResult
from msgbrowse.services.browsing.media import READ_ERRORS, Attachment

THUMBNAIL_SIDE = 640  # pixels: twice a message's width, for high-density displays
LARGE_SIDE = 2560  # pixels: full-screen display
MAX_FILE_BYTES = 100_000_000  # the file is held in memory by both processes
MAX_WORKER_BYTES = 600_000_000  # resident; the server and the worker together stay under 1 GB
MAX_CPU_SECONDS = 60  # for one file; converting an hour of speech is the slowest valid case
_POLL_SECONDS = 0.005  # a decoder can fill about 20 MB in this time
_CACHE_DIRECTORY = "thumbnails"


class PreviewLimitError(UserError):
    """Converting an attachment would exceed a limit."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"No preview: {reason}. Download the file instead.")


@dataclass(frozen=True, slots=True, kw_only=True)
class Preview:
    content: bytes
    media_type: str


class _Converter:
    """A client of one `conversion_worker` process, which starts on demand. Not thread-safe."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def convert_file(self, content: bytes, media_type: str, side: int) -> ConversionResult:
        """Return the worker's result, or the limit that it exceeded. A crash counts as a corrupt file."""
        if self._process is None or self._process.poll() is not None:
            self.stop_worker()
            # -P keeps the script's directory, with its module names such as "search", off sys.path.
            command = [sys.executable, "-P", conversion_worker.__file__]
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            )
        process = self._process
        with ThreadPoolExecutor(1) as executor, suppress(psutil.Error, OSError, EOFError, pickle.PickleError):
            worker = psutil.Process(process.pid)
            cpu_deadline = _get_cpu_seconds(worker) + MAX_CPU_SECONDS
            response = executor.submit(_send_request, process, (content, media_type, side))
            while not wait([response], _POLL_SECONDS).done:
                if reason := _find_exceeded_limit(worker, cpu_deadline):
                    process.kill()
                    process.wait()
                    return reason
            return response.result()
        self.stop_worker()
        return None

    def stop_worker(self) -> None:
        if self._process is not None:
            with suppress(OSError), self._process:  # closes the pipes and waits
                self._process.kill()
            self._process = None


_converter = _Converter()
_CONVERTER_LOCK = threading.Lock()
atexit.register(_converter.stop_worker)


def get_preview(data_dir: Path, attachment: Attachment, large: bool) -> Preview | None:
    """Return `attachment` in a format that browsers support; at full-screen size if `large` is set.

    A new conversion is written to the cache in `data_dir`. Return None if the file is not an image or voice note, or
    is corrupt. Raise PreviewLimitError if it is too large to convert.
    """
    stored, input_type = attachment.stored, attachment.inline_type or ""
    is_image = input_type.startswith("image/")
    if stored is None or not (is_image or attachment.needs_converting):
        return None
    if stored.size > MAX_FILE_BYTES:
        raise PreviewLimitError(f"the file is larger than {MAX_FILE_BYTES // 10**6} MB")
    side = LARGE_SIDE if large else THUMBNAIL_SIDE
    output_type, suffix = ("image/webp", f"-{side}.webp") if is_image else ("audio/mpeg", ".mp3")
    try:
        cache_key = repr((stored, stored.file.stat().st_mtime_ns))
        cache_file = data_dir / _CACHE_DIRECTORY / (hashlib.sha256(cache_key.encode()).hexdigest() + suffix)
        with suppress(OSError):
            return Preview(content=cache_file.read_bytes(), media_type=output_type)
        with _CONVERTER_LOCK, stored.open() as original:
            result = _converter.convert_file(original.read(stored.size), input_type, side)
    except READ_ERRORS:
        return None
    if isinstance(result, str):
        raise PreviewLimitError(result)
    if not result:
        return None
    _write_cache_file(cache_file, result)
    return Preview(content=result, media_type=output_type)


def delete_cached_previews(data_dir: Path) -> None:
    """Delete the whole preview cache, because its file names do not identify a message or contact."""
    if (data_dir / _CACHE_DIRECTORY).exists():
        shutil.rmtree(data_dir / _CACHE_DIRECTORY)


def _send_request(process: subprocess.Popen[bytes], request: tuple[bytes, str, int]) -> ConversionResult:
    """Send `request` to the worker, and block until it responds or exits."""
    assert process.stdin and process.stdout
    pickle.dump(request, process.stdin)
    process.stdin.flush()
    result: ConversionResult = pickle.load(process.stdout)
    return result


def _find_exceeded_limit(worker: psutil.Process, cpu_deadline: float) -> str | None:
    """Return the reason to stop `worker`, or None. It is polled because macOS and Windows have no RLIMIT_AS."""
    if worker.memory_info().rss > MAX_WORKER_BYTES:
        return OUT_OF_MEMORY_REASON
    if _get_cpu_seconds(worker) > cpu_deadline:
        return f"decoding it takes more than {MAX_CPU_SECONDS} seconds"
    return None


def _get_cpu_seconds(worker: psutil.Process) -> float:
    times = worker.cpu_times()
    return times.user + times.system


def _write_cache_file(file: Path, content: bytes) -> None:
    """Write `file` atomically. Errors are ignored: on a full disk the preview is converted again later."""
    with suppress(OSError):
        file.parent.mkdir(mode=0o700, exist_ok=True)
        with write_atomically(file) as temporary_path:
            temporary_path.write_bytes(content)
