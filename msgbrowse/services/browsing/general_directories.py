"""Decide which files may be served for an export that shares its directory with unrelated files.

A message can name any file ("tax-return.pdf (file attached)"). If the export is directly in a directory such as
Downloads, only paths that follow the exporting app's own naming scheme are treated as part of it.
"""

import re
import tempfile
from functools import cache
from pathlib import Path

import platformdirs

# Matched at any location, because cloud drives and second disks have their own copies.
_GENERAL_NAMES = {"desktop", "documents", "downloads", "dropbox", "onedrive", "com~apple~clouddocs"}
_META_PATH = re.compile(r"(.+/)?messages/.+")
_GENERATED_PATHS = {
    "whatsapp": re.compile(
        r"[A-Z]{3}-\d{8}-WA\d+[^/]*"  # Android: IMG-20250121-WA0001.jpg
        r"|00\d{6}-[^/]+"  # iPhone: a counter, as in 00000004-PHOTO-….jpg, and not a date
        r"|([^/]*(?i:whatsapp)[^/]*/)+(Message/)?Media/.+"  # wtsexporter
    ),
    "signal": re.compile(r"media/\d{4}-\d\d-\d\dT[^/]+|files/[0-9a-f]{2}/[^/]+"),
    # imessage-exporter's numbered directories, or a file of an iPhone backup.
    "imessage": re.compile(r"attachments/\d+/[^/]+|([0-9a-f]{2}/)?[0-9a-f]{40}"),
    "telegram": re.compile(
        r"(chats/chat_\d+/)?(photos|files|stickers|contacts|video_files|(voice|round_video)_messages)/[^/]+"
    ),
    "messenger": _META_PATH,
    "instagram": _META_PATH,
}
_DEFAULT_GENERATED_PATH = re.compile(r"(media|attachments)/.+")


def is_general_directory(directory: Path) -> bool:
    """Return whether the resolved path `directory` normally holds unrelated files.

    These are the home directory and its ancestors, a drive's root, the temporary directory, and Desktop,
    Documents and Downloads under their English or localized names.
    """
    return (
        directory.name.casefold() in _GENERAL_NAMES
        or directory == directory.parent
        or directory in _list_user_directories(Path.home())
    )


def is_generated_path(source: str, relative_path: str) -> bool:
    """Return whether `relative_path` follows the naming scheme that exports of the app `source` use."""
    return bool(_GENERATED_PATHS.get(source, _DEFAULT_GENERATED_PATH).fullmatch(relative_path))


@cache
def _list_user_directories(home: Path) -> frozenset[Path]:
    """Return `home`, its ancestors, and the temporary, Desktop, Documents and Downloads directories, resolved."""
    directories = (
        home,
        *home.parents,
        Path(tempfile.gettempdir()),
        platformdirs.user_desktop_path(),
        platformdirs.user_documents_path(),
        platformdirs.user_downloads_path(),
    )
    return frozenset(directory.resolve() for directory in directories)
