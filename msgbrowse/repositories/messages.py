"""Bulk reads and writes for the import. They process every message, so they use SQL text and tuples."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import batched, groupby
from operator import itemgetter
from typing import Any, NamedTuple, cast

import msgspec

from msgbrowse.domain.activity import encode_day_mask
from msgbrowse.domain.records import MessageExtras, ParsedMessage
from msgbrowse.domain.timestamps import truncate_to_month
from msgbrowse.repositories.base import Repository

# A conversation's sample has SAMPLE_END_COUNT messages from each end and every SAMPLE_STEP-th in between.
SAMPLE_END_COUNT = 4
SAMPLE_STEP = 16
_ROWS_PER_INSERT = 32  # halves the time per row; a statement for each smaller count fits the statement cache


class StoredMessage(NamedTuple):
    """A row of `messages`. It is a tuple because an import creates one for every stored message."""

    id: int
    position: int
    hash: str
    ts: str
    sender: str | None
    is_owner: bool
    is_system: bool
    body: str
    extras_json: str | None

    @property
    def parsed(self) -> ParsedMessage:
        extras = msgspec.json.decode(self.extras_json) if self.extras_json else None
        return ParsedMessage(self.ts, self.sender, self.is_owner, self.is_system, self.body, extras)


def encode_extras(extras: MessageExtras) -> str:
    return msgspec.json.encode(extras).decode()


class MessageRepository(Repository):
    def get_last_id(self) -> int:
        return self.execute_sql("SELECT max(id) FROM messages").scalar() or 0

    def list_messages(self, conversation_id: int) -> list[StoredMessage]:
        """Return the conversation's messages in position order."""
        return self._fetch_messages("conversation_id = ?", conversation_id)

    def list_with_extras_or_sender(self, conversation_id: int, labels: Iterable[str]) -> list[StoredMessage]:
        """Return the conversation's messages that have extras or a sender in `labels`, in position order."""
        return self._fetch_messages(
            "conversation_id = ? AND (extras IS NOT NULL OR sender IN (SELECT value FROM json_each(?)))",
            conversation_id,
            json.dumps([*labels]),
        )

    def get_sender_labels(self, conversation_id: int) -> set[str]:
        """Return the labels of the conversation's senders, without the owner."""
        query = (
            "SELECT DISTINCT sender FROM messages WHERE conversation_id = ? AND NOT is_owner AND sender != ''"
        )
        return set(self.execute_sql(query, (conversation_id,)).scalars())

    def iter_samples(self, conversation_ids: Iterable[int]) -> Iterator[tuple[int, list[tuple[str, str]]]]:
        """Yield each conversation's ID with the (timestamp, body) pairs of its sample."""
        rows = self.execute_sql(
            "SELECT c.id, ts, body FROM json_each(?1) CROSS JOIN conversations c ON c.id = value "
            "CROSS JOIN messages ON conversation_id = c.id "
            "WHERE (position % ?2 = 0 OR position < ?3 OR position >= message_count - ?3) AND body != ''",
            (json.dumps([*conversation_ids]), SAMPLE_STEP, SAMPLE_END_COUNT),
        )
        for conversation_id, sample in groupby(rows, itemgetter(0)):
            yield conversation_id, [(ts, body) for _, ts, body in sample]

    def insert_messages(
        self, conversation_id: int, messages: Iterable[tuple[int, str, ParsedMessage]]
    ) -> None:
        """Insert (position, hash, message) triples. IDs are assigned in their order."""
        # sqlite3 binds an int several times faster than a bool or None, hence the sums and nullif.
        values: list[int | str | None] = []
        for position, hash_, (ts, sender, is_owner, is_system, body, extras) in messages:
            extras_json = encode_extras(extras) if extras else 0
            values += (
                conversation_id,
                position,
                hash_,
                ts,
                sender,
                is_owner + 0,
                is_system + 0,
                body,
                extras_json,
            )
        self._insert_rows(
            "messages (conversation_id, position, hash, ts, sender, is_owner, is_system, body, extras)",
            "(?, ?, ?, ?, ?, ?, ?, ?, nullif(?, 0))",
            values,
        )

    def update_contents(self, messages: dict[int, ParsedMessage]) -> None:
        """Overwrite the sender, flags, body and extras of messages, by ID."""
        self.execute_sql_many(
            "UPDATE messages SET sender = ?, is_owner = ?, is_system = ?, body = ?, extras = ? WHERE id = ?",
            [
                (
                    r.sender,
                    r.is_owner,
                    r.is_system,
                    r.body,
                    encode_extras(r.extras) if r.extras else None,
                    message_id,
                )
                for message_id, r in messages.items()
            ],
        )

    def update_positions(self, moves: Sequence[tuple[int, int]]) -> None:
        """Apply (position, message ID) pairs."""
        self.execute_sql_many("UPDATE messages SET position = ? WHERE id = ?", moves)

    def move_messages(self, conversation_id: int, moves: Sequence[tuple[int, int]]) -> None:
        """Apply (position, message ID) pairs, and move those messages to `conversation_id`."""
        rows = [(conversation_id, *move) for move in moves]
        self.execute_sql_many("UPDATE messages SET conversation_id = ?, position = ? WHERE id = ?", rows)

    def update_timestamps(self, timestamps: dict[int, str]) -> None:
        self.execute_sql_many(
            "UPDATE messages SET ts = ? WHERE id = ?", [(ts, id_) for id_, ts in timestamps.items()]
        )

    def delete_messages(self, message_ids: Iterable[int]) -> None:
        self.execute_sql_many(
            "DELETE FROM messages WHERE id = ?", [(message_id,) for message_id in message_ids]
        )

    def update_statistics(self, conversation_id: int, timestamps: Sequence[str]) -> None:
        """Recompute the count, last timestamp, day mask and months from `timestamps`, in position order."""
        months = [truncate_to_month(ts) for ts in timestamps]
        first_positions = dict(zip(reversed(months), range(len(months) - 1, -1, -1), strict=True))
        self.execute_sql("DELETE FROM conversation_months WHERE conversation_id = ?", (conversation_id,))
        self.execute_sql_many(
            f"INSERT INTO conversation_months VALUES ({conversation_id:d}, ?, ?, ?)",
            [(month, count, first_positions[month]) for month, count in Counter(months).items()],
        )
        self.execute_sql(
            "UPDATE conversations SET message_count = ?, last_ts = ?, day_mask = ? WHERE id = ?",
            (len(timestamps), max(timestamps, default=None), encode_day_mask(timestamps), conversation_id),
        )

    def update_sender_counts(self, conversation_id: int | None = None) -> None:
        """Recompute `Participant.message_count` in one conversation, or wherever it is NULL. Skips direct ones."""
        self.session.flush()
        rows = self.execute_sql(
            "SELECT DISTINCT c.id FROM participants p JOIN conversations c ON c.id = conversation_id "
            f"WHERE contact_id IS NULL AND {'c.id = ?' if conversation_id else 'p.message_count IS ?'}",
            (conversation_id,),
        )
        for id_ in rows.scalars().all():
            self.execute_sql("UPDATE participants SET message_count = 0 WHERE conversation_id = ?", (id_,))
            self.execute_sql(
                "UPDATE participants SET message_count = sent.total FROM (SELECT sender, count(*) AS total "
                "FROM messages WHERE conversation_id = ?1 AND NOT is_owner AND NOT is_system GROUP BY sender) sent "
                "WHERE conversation_id = ?1 AND label = sent.sender",
                (id_,),
            )

    def _fetch_messages(self, condition: str, *parameters: int | str) -> list[StoredMessage]:
        rows = self.execute_sql(
            "SELECT id, position, hash, ts, sender, is_owner, is_system, body, extras FROM messages "
            f"WHERE {condition} ORDER BY position",
            parameters,
        )
        with rows:  # the DBAPI cursor takes a third of the time of SQLAlchemy's rows
            return list(map(partial(tuple.__new__, StoredMessage), cast(Iterable[Any], rows.cursor)))

    def _insert_rows(self, target: str, row: str, values: Sequence[int | str | None]) -> None:
        """Insert the flat list `values` into `target`, a table with its columns. `row` has one row's placeholders.

        A statement has up to `_ROWS_PER_INSERT` rows.
        """
        width = row.count("?")
        chunks = batched(values, _ROWS_PER_INSERT * width, strict=False)
        for length, equal_chunks in groupby(chunks, len):
            rows = ", ".join([row] * (length // width))
            self.execute_sql_many(f"INSERT INTO {target} VALUES {rows}", [*equal_chunks])
