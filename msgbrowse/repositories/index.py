"""Keep the FTS5 index of messages consistent with the `messages` table.

An entry's rowid, called its index key, packs the message's day, conversation ID and message ID, in that
order. The index can therefore return matches newest day first, and a date range is a rowid range.

The column `text` holds the words as written, for phrase queries. The column `aids` holds them again without
hyphens and apostrophes, so that "wifi" matches "wi-fi", and two tags: one for the conversation, and one that
all entries share.
"""

import json
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from msgbrowse.repositories.base import Repository

DAY_SHIFT = 47  # days since 1970
CONVERSATION_SHIFT = 29
MAX_DAY = 65535
# index_text makes this symbol a separate token, so no message or query can contain a tag.
TAG_PREFIX = "☰"
ALL_MESSAGES_TAG = f"{TAG_PREFIX}all"

# `text` without its apostrophes and hyphens; empty if it has none. GLOB is several times faster than replace.
JOINED_WORDS_SQL = (
    "CASE WHEN text GLOB '*''*' OR text GLOB '*-*' THEN replace(replace(text, '''', ''), '-', '') ELSE '' END"
)
_INDEX_KEY = f"""
    max(0, min({MAX_DAY}, CAST(julianday(substr(ts, 1, 10)) - 2440587.5 AS INTEGER))) << {DAY_SHIFT}
        | (conversation_id << {CONVERSATION_SHIFT}) | id
"""
# Plain ASCII needs no folding, so most messages are indexed without a call into Python.
_IS_PLAIN_ASCII = "extras IS NULL AND length(body) = length(CAST(body AS BLOB))"
_FOLDED_TEXT = (
    "index_message(body, extras, (SELECT source FROM conversations c WHERE c.id = conversation_id))"
)
# The index key, conversation ID and text of the messages with the given IDs.
_ENTRIES_BY_ID = f"""
    SELECT {_INDEX_KEY} AS index_key, conversation_id,
        CASE WHEN {_IS_PLAIN_ASCII} THEN body ELSE {_FOLDED_TEXT} END AS text
    FROM messages WHERE id IN (SELECT value FROM json_each(?))
"""
# The same for the messages after an ID. The second parameter has the folded text of the non-plain messages.
_ENTRIES_AFTER_ID = f"""
    SELECT {_INDEX_KEY} AS index_key, conversation_id, body AS text FROM messages WHERE id > ? AND {_IS_PLAIN_ASCII}
    UNION ALL SELECT {_INDEX_KEY}, conversation_id, folded
    FROM (SELECT CAST(key AS INTEGER) AS id, value AS folded FROM json_each(?)) CROSS JOIN messages USING (id)
"""


class SearchIndex(Repository):
    def prepare_indexing_after(self, message_id: int) -> Callable[[], None]:
        """Return a function that adds the messages with IDs above `message_id` to the index.

        Their texts are folded now, so that the returned function runs only SQL and makes no calls into Python.
        """
        self.session.flush()
        texts = f"SELECT json_group_object(id, {_FOLDED_TEXT}) FROM messages WHERE id > ? AND NOT ({_IS_PLAIN_ASCII})"
        return partial(
            self._write_entries,
            "NULL",
            _ENTRIES_AFTER_ID,
            message_id,
            self.execute_sql(texts, [message_id]).scalar_one(),
        )

    @contextmanager
    def reindex_messages(self, message_ids: Collection[int]) -> Iterator[None]:
        """Reindex messages around a block that deletes them or changes their body, extras, time or conversation."""
        self.remove_messages(message_ids)
        yield
        self.add_messages(message_ids)

    def add_messages(self, message_ids: Iterable[int]) -> None:
        self._write_entries_by_id("NULL", message_ids)

    def remove_messages(self, message_ids: Iterable[int]) -> None:
        """Remove messages from the index. Call before they change: a contentless index needs the old text."""
        self._write_entries_by_id("'delete'", message_ids)

    def _write_entries_by_id(self, command: str, message_ids: Iterable[int]) -> None:
        if ids := [*message_ids]:
            self._write_entries(command, _ENTRIES_BY_ID, json.dumps(ids))

    def _write_entries(self, command: str, entries_sql: str, *parameters: int | str) -> None:
        """Insert the rows of `entries_sql` into the index. `command` is NULL to add or 'delete' to remove."""
        self.session.flush()
        # The OFFSET prevents subquery flattening, which would evaluate `text` once for each reference.
        self.execute_sql(
            f"""INSERT INTO message_search (message_search, rowid, text, aids)
            SELECT {command}, index_key, text,
                '{ALL_MESSAGES_TAG} {TAG_PREFIX}' || conversation_id || ' ' || {JOINED_WORDS_SQL}
            FROM ({entries_sql} ORDER BY index_key LIMIT -1 OFFSET 0)""",
            parameters,
        )
