"""Write a file atomically, with permissions for the current user only."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield an empty temporary file next to `path`, which replaces `path` if the block succeeds.

    If `path` is a symbolic link, its target is replaced.
    """
    descriptor, name = tempfile.mkstemp(".partial", ".msgbrowse-", path.parent)
    os.close(descriptor)
    temporary_path = Path(name)
    try:
        yield temporary_path
        temporary_path.replace(path.resolve())
    finally:
        temporary_path.unlink(missing_ok=True)
