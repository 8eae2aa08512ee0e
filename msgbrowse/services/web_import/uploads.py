"""Receive export files from the browser into a private directory inside the data directory."""

import os
import secrets
import shutil
from functools import partial
from pathlib import Path
from typing import IO

from msgbrowse.errors import UserError

# Hidden, so that importing an ancestor of the data directory does not search it.
UPLOADS_DIRECTORY_NAME = ".uploads"
# Above a download of ten years with media. A larger export is imported in place.
MAX_UPLOAD_BYTES = 20 * 10**9
MAX_UPLOAD_FILE_COUNT = 200_000
# A WhatsApp `_chat.txt` takes its directory's name as the conversation's, so the files get a readable one.
_FILES_DIRECTORY_NAME = "Uploaded files"
_RESERVED_DISK_BYTES = 200 * 10**6  # left free for the database
_SIZE_ADVICE = "Import it from a folder on the computer that runs msgbrowse, which copies nothing."


def get_uploads_directory(data_dir: Path) -> Path:
    """Return the parent of all uploads, resolved like the paths that an import stores."""
    return (data_dir / UPLOADS_DIRECTORY_NAME).resolve()


def is_uploaded_path(path: Path) -> bool:
    return UPLOADS_DIRECTORY_NAME in path.parts


class Upload:
    """The files of one drop or selection, which arrive in chunks."""

    def __init__(self, data_dir: Path, expected_byte_count: int, expected_file_count: int) -> None:
        """Create the directory. Raise UserError if the expected size exceeds a limit or the free disk space."""
        _check_limits(expected_byte_count, expected_file_count)
        free_byte_count = shutil.disk_usage(data_dir).free - _RESERVED_DISK_BYTES
        if expected_byte_count > free_byte_count:
            raise UserError(f"The disk has too little free space for a copy of this export. {_SIZE_ADVICE}")
        self.id = secrets.token_hex(8)
        self.directory = get_uploads_directory(data_dir) / self.id / _FILES_DIRECTORY_NAME
        self.byte_count = self.file_count = 0
        for directory in (self.directory.parent.parent, self.directory.parent, self.directory):
            directory.mkdir(mode=0o700, exist_ok=True)

    def write_chunk(self, name: str, offset: int, chunk: IO[bytes]) -> None:
        """Append `chunk` to the file at the relative path `name`, which must hold `offset` bytes so far."""
        path = self._resolve_name(name)
        self.check_exists()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with open(path, "ab" if offset else "xb", opener=partial(os.open, mode=0o600)) as file:
                if file.tell() != offset:
                    raise UserError(f"A part of {name} was lost on the way. Choose the files again.")
                shutil.copyfileobj(chunk, file)
                self.byte_count += file.tell() - offset
        except FileExistsError:
            raise UserError(f"Two of the files are named {name}. Import them one at a time.") from None
        except OSError as error:
            raise UserError(f"Cannot store a copy of {name}: {error.strerror}. {_SIZE_ADVICE}") from None
        self.file_count += not offset
        _check_limits(self.byte_count, self.file_count)

    def check_exists(self) -> None:
        """Raise UserError if the files were deleted, as forgetting a contact does."""
        if not self.directory.is_dir():
            raise UserError("The uploaded copy has been deleted. Choose the files again.")

    def delete_files(self) -> None:
        shutil.rmtree(self.directory.parent, ignore_errors=True)

    def _resolve_name(self, name: str) -> Path:
        """Return the path for `name`. Raise UserError unless it is inside the upload's directory."""
        path = Path(os.path.normpath(self.directory / name))
        if "\0" in name or self.directory not in path.parents:
            raise UserError(f"The file name {name!r} is not a relative path. Rename the file.")
        return path


def _check_limits(byte_count: int, file_count: int) -> None:
    if byte_count > MAX_UPLOAD_BYTES or file_count > MAX_UPLOAD_FILE_COUNT:
        raise UserError(
            f"The export exceeds the upload limit of {MAX_UPLOAD_BYTES / 10**9:g} GB "
            f"and {MAX_UPLOAD_FILE_COUNT:,} files. {_SIZE_ADVICE}"
        )
