"""The least that any importer must do: python -m benchmarks.floor SIGNAL_EXPORT DATABASE

One regex, sha256, sqlite3's executemany and one bulk FTS5 fill. Import times are stated as multiples of this.
"""

import hashlib
import re
import sqlite3
import sys
from pathlib import Path

ENTRY = re.compile(r"^\[(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)\] ([^:\n]+): ", re.MULTILINE)


def main(export: Path, target: Path) -> None:
    """Import the Signal `export` into the new database `target`, with no checks and no matching."""
    database = sqlite3.connect(target)
    database.execute("CREATE TABLE messages (id INTEGER PRIMARY KEY, chat, hash, ts, sender, body)")
    for path in sorted(export.glob("*/chat.md")):
        chat, parts = path.parent.name, ENTRY.split(path.read_text(encoding="utf-8"))
        database.executemany(
            "INSERT INTO messages VALUES (NULL, ?, ?, ?, ?, ?)",
            [
                (chat, hashlib.sha256(f"{chat}{ts}{sender}{body}".encode()).hexdigest(), ts, sender, body)
                for ts, sender, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True)
            ],
        )
    database.execute("CREATE VIRTUAL TABLE search USING fts5(body, content=messages, content_rowid=id)")
    database.execute("INSERT INTO search (search) VALUES ('rebuild')")
    database.commit()
    database.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
