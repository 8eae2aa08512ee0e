"""Find a renamed conversation through sampled messages, without aligning it with every stored conversation."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence

from msgbrowse.domain.records import ParsedConversation
from msgbrowse.domain.timestamps import (
    TIME_ZONE_STEP_MINUTES,
    extract_minute,
    list_adjacent_months,
    truncate_to_month,
)
from msgbrowse.repositories.messages import SAMPLE_END_COUNT, SAMPLE_STEP, StoredMessage

_MIN_SAMPLE_LENGTH = 12  # characters; shorter bodies, such as "ok", occur everywhere and slow the search

_Fingerprint = tuple[str, str, int]  # (body, month, minute modulo the time zone step)


class SampleIndex:
    """An index from message fingerprints to conversation IDs."""

    def __init__(self) -> None:
        self._bodies: set[str] = set()
        self._ids_by_fingerprint: dict[_Fingerprint, list[int]] = defaultdict(list)
        self._timestamps: dict[int, list[str]] = {}
        self._joined_ids: set[int] = set()

    def add_sample(self, conversation_id: int, samples: Sequence[tuple[str, str]]) -> None:
        """Index a conversation's (timestamp, body) pairs."""
        timestamps = self._timestamps[conversation_id] = []
        for ts, body in [sample for sample in samples if len(sample[1]) >= _MIN_SAMPLE_LENGTH] or samples:
            self._bodies.add(body)
            for month in list_adjacent_months(ts):
                self._ids_by_fingerprint[body, month, extract_minute(ts) % TIME_ZONE_STEP_MINUTES].append(
                    conversation_id
                )
            timestamps.append(ts)
        timestamps.sort()

    def add_joined_conversation(self, conversation_id: int, messages: Sequence[StoredMessage]) -> None:
        """Index every message, and accept a single hit, because an export may cover only a small part."""
        self.add_sample(conversation_id, [(m.ts, m.body) for m in messages if m.body])
        self._joined_ids.add(conversation_id)

    def add_parsed_conversation(self, conversation_id: int, parsed: ParsedConversation) -> None:
        """Index the same sample that `MessageRepository.iter_samples` takes from a stored conversation."""
        head, rest = parsed.messages[:SAMPLE_END_COUNT], parsed.messages[SAMPLE_END_COUNT:]
        sample = head + rest[:-SAMPLE_END_COUNT:SAMPLE_STEP] + rest[-SAMPLE_END_COUNT:]
        self.add_sample(conversation_id, [(m.ts, m.body) for m in sample if m.body])

    def find_similar_ids(self, parsed: ParsedConversation) -> list[int]:
        """Return the IDs of the conversations that `parsed` may be, the one with the most matching samples first.

        At least half of a conversation's samples in the time range of `parsed` must occur in it.
        """
        bodies, ids_by_fingerprint = self._bodies, self._ids_by_fingerprint
        fingerprints = {
            (m.body, truncate_to_month(m.ts), extract_minute(m.ts) % TIME_ZONE_STEP_MINUTES)
            for m in parsed.messages
            if m.body in bodies
        }
        hits = Counter(id_ for fingerprint in fingerprints for id_ in ids_by_fingerprint.get(fingerprint, ()))
        start, end = get_time_range(parsed) if hits else ("", "")
        return [
            id_
            for id_, count in hits.most_common()
            if id_ in self._joined_ids
            or 2 * count
            >= bisect_right(self._timestamps[id_], end) - bisect_left(self._timestamps[id_], start)
        ]


def get_time_range(parsed: ParsedConversation) -> tuple[str, str]:
    """Return the earliest and the latest timestamp."""
    timestamps = [message.ts for message in parsed.messages]
    return min(timestamps), max(timestamps)
