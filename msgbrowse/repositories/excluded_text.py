"""Message bodies for comparing with excluded people's text. These queries scan messages, so they yield tuples."""

import json
from collections.abc import Iterable, Iterator

from sqlalchemy import Integer, insert, literal, select

from msgbrowse.models import Message, WithheldMessage
from msgbrowse.repositories.base import Repository, select_values

_AUTHOR = "CASE WHEN NOT m.is_owner THEN coalesce(i.contact_id, c.contact_id) END"
_MESSAGES_WITH_AUTHOR = """
    messages m CROSS JOIN conversations c ON c.id = m.conversation_id
    LEFT JOIN participants p ON p.conversation_id = c.id AND p.label = m.sender
    LEFT JOIN identities i ON i.id = p.identity_id
"""
_FIRST_IDS = "(SELECT value FROM json_each(?1))"
_SECOND_IDS = "(SELECT value FROM json_each(?2))"
_IS_LONG = "length(CAST(m.body AS BLOB)) >= ?3"
_EXCLUDED_TEXTS = f"""
    SELECT m.ts, {_AUTHOR}, m.body FROM {_MESSAGES_WITH_AUTHOR}
    WHERE m.conversation_id IN (
        SELECT value FROM json_each(?1) UNION
        SELECT conversation_id FROM participants JOIN identities ON identities.id = identity_id
        WHERE contact_id IN {_SECOND_IDS}
    ) AND {_IS_LONG} AND NOT m.is_owner AND (c.id IN {_FIRST_IDS} OR i.contact_id IN {_SECOND_IDS})
    ORDER BY m.ts DESC
"""
_CANDIDATES = " UNION ALL ".join(
    f"SELECT m.id, m.ts, {_AUTHOR}, m.body FROM {_MESSAGES_WITH_AUTHOR} WHERE {selection} AND {_IS_LONG}"
    for selection in (f"m.conversation_id IN {_FIRST_IDS}", f"m.id IN {_SECOND_IDS}")
)
_CHECKSUMS = """
    SELECT (SELECT max(id) FROM messages), (SELECT total(id * message_count) FROM conversations),
        (SELECT total(id * identity_id) FROM participants), (SELECT total(id * contact_id) FROM identities),
        (SELECT group_concat(signature) FROM imported_files)
"""
_WITHHELD_IDS = select(WithheldMessage.message_id)


class ExcludedTextRepository(Repository):
    def iter_texts(
        self, conversation_ids: Iterable[int], contact_ids: Iterable[int], min_bytes: int
    ) -> Iterator[tuple[str, int | None, str]]:
        """Yield (timestamp, author's contact ID, body) for incoming messages of at least `min_bytes`, latest first.

        The messages are those in `conversation_ids` or from `contact_ids`.
        """
        parameters = json.dumps([*conversation_ids]), json.dumps([*contact_ids]), min_bytes
        with self.execute_sql(_EXCLUDED_TEXTS, parameters) as rows:
            yield from iter(rows.cursor.fetchone, None)

    def iter_candidates(
        self, conversation_ids: Iterable[int], message_ids: Iterable[int], min_bytes: int
    ) -> Iterator[tuple[int, str, int | None, str]]:
        """Yield (ID, timestamp, author's contact ID, body) for the messages of at least `min_bytes`.

        The messages are those in `conversation_ids` or among `message_ids`. The owner's contact ID is None.
        """
        parameters = json.dumps([*conversation_ids]), json.dumps([*message_ids]), min_bytes
        with self.execute_sql(_CANDIDATES, parameters) as rows:
            yield from iter(rows.cursor.fetchone, None)

    def get_withheld_ids(self) -> frozenset[int]:
        return frozenset(self.fetch_rows(int, _WITHHELD_IDS))

    def add_withheld(self, message_ids: Iterable[int], forgotten_id: int | None) -> None:
        """Withhold the existing `message_ids` until the record `forgotten_id` is deleted, or permanently if None."""
        rows = select(Message.id, literal(forgotten_id, Integer)).where(
            Message.id.in_(select_values(message_ids))
        )
        self.execute_write(insert(WithheldMessage).from_select(["message_id", "forgotten_id"], rows))

    def compute_checksum(self) -> int:
        """Return a value that changes when messages are added, edited, deleted or attributed to another contact."""
        return hash(tuple(self.execute_sql(_CHECKSUMS).one()))
