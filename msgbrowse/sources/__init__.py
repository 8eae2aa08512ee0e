"""The export parsers: they convert files to `ParsedConversation` values and use no database.

`registry.py` lists the formats. A parser is imported only when files are searched, so that `--help` is fast.
"""

from pathlib import Path

lazy from msgbrowse.sources.discovery import discover_exports
lazy from msgbrowse.sources.export import Export, ParseOptions, WarningCallback, ignore_warning

__all__ = ["Export", "ParseOptions", "find_exports"]


def find_exports(path: Path, source: str | None = None, warn: WarningCallback | None = None) -> list[Export]:
    """List the exports in a file or directory without parsing them.

    `source` restricts the search to one app. `warn` is called for each recognised but unsupported export.
    """
    return discover_exports(path, source, warn or ignore_warning)
