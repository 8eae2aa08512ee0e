"""Map an export's messages to the stored ones, and compute where the unmatched messages are inserted.

Exports have no message IDs, may repeat a message within a second, and shift every timestamp when they are
created in another time zone. Messages are therefore matched as runs: equal bodies and senders at equal time
intervals.
"""

from array import array
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from datetime import date
from functools import cache
from itertools import chain, islice, pairwise

from msgbrowse.domain.records import ParsedMessage
from msgbrowse.domain.timestamps import (
    TIME_ZONE_STEP_MINUTES,
    extract_hour,
    extract_minute,
    extract_seconds_text,
    truncate_to_day,
)
from msgbrowse.repositories.messages import StoredMessage
from msgbrowse.services.importing.repairs import substitute_misdated_timestamps
from msgbrowse.services.importing.versions import is_header_only, is_misparsed, is_revision, is_truncated

IndexMapping = dict[int, int]  # index in the export -> index among the stored messages

_MINUTES_PER_DAY = 24 * 60
_MINUTE_BITS = 33  # enough for every minute up to the year 9999
_LOOKAHEAD = 16  # messages; a longer lookahead is slow in a conversation with many repeats

# The weight of a run of shifted messages is measured in bytes of matching text. A single "ok" is below the
# minimum.
_MIN_RUN_WEIGHT = 20
_MESSAGE_WEIGHT = 4  # per message, independent of its body
_COINCIDENCE_WEIGHT = 8  # for equal seconds, and for directly following a match
_MIN_SHIFTED_AGREEMENT = 0.6  # below this, two histories merely share some phrases


def align_messages(stored: Sequence[StoredMessage], incoming: Sequence[ParsedMessage]) -> IndexMapping:
    """Return the mapping from indexes in `incoming` to indexes in `stored`, sorted by key."""
    stored = substitute_misdated_timestamps(stored, incoming)
    if all(
        s.ts == r.ts and s.body == r.body and s.sender == r.sender and s.is_system == r.is_system
        for s, r in zip(stored, incoming, strict=False)
    ):
        return dict(enumerate(range(min(len(stored), len(incoming)))))
    matcher = _Matcher(stored, incoming)
    mapping = matcher.compute_mapping(shifted=False)
    if compute_agreement(mapping, stored, incoming) < 1:
        shifted = matcher.compute_mapping(shifted=True)
        if len(shifted) > len(mapping) and matcher.is_time_zone_shift(shifted, mapping):
            mapping = shifted
    matcher.match_other_versions(mapping)
    del matcher  # frees its index before the mapping is copied
    return {i: mapping[i] for i in sorted(mapping)}


def compute_agreement(
    mapping: IndexMapping, stored: Sequence[StoredMessage], incoming: Sequence[ParsedMessage]
) -> float:
    """Return the fraction of messages that match, in the ranges that both histories cover.

    Before, within and after the matched range, only the side with fewer unmatched messages lowers the result:
    an export that lacks a range does not contradict the other side.
    """
    if not mapping:
        return 0
    unmatched = [
        (min(indexes), max(indexes) - min(indexes) + 1 - len(mapping), total - max(indexes) - 1)
        for indexes, total in ((mapping.keys(), len(incoming)), (mapping.values(), len(stored)))
    ]
    return len(mapping) / (len(mapping) + sum(map(min, zip(*unmatched, strict=True))))


def find_insertion_indexes(
    mapping: IndexMapping, stored: Sequence[StoredMessage], incoming: Sequence[ParsedMessage]
) -> dict[int, int]:
    """Map the index of each unmatched incoming message to the number of stored messages that precede it.

    File order takes precedence. Timestamps decide the order between two matched messages.
    """
    insertion_indexes: dict[int, int] = {}
    position = start = 0
    for end, limit in chain(mapping.items(), [(len(incoming), len(stored))]):
        for index in range(start, end):
            while position < limit and stored[position].ts <= incoming[index].ts:
                position += 1
            insertion_indexes[index] = position
        position, start = position if position > limit else limit + 1, end + 1
    return insertion_indexes


@cache
def _get_midnight_minute(day: str) -> int:
    """Return the start of `day` (YYYY-MM-DD) in minutes since the year 1."""
    return date.fromisoformat(day).toordinal() * _MINUTES_PER_DAY


class _PackedMessages:
    """The body hashes and timestamps of a message list, as arrays, because it can have 100,000s of entries."""

    def __init__(self, messages: Sequence[StoredMessage] | Sequence[ParsedMessage]) -> None:
        self.body_hashes = array("q", (hash("".join(m.body.split())) ^ m.is_system for m in messages))
        self.minutes = array(
            "q",
            (
                _get_midnight_minute(truncate_to_day(m.ts)) + extract_hour(m.ts) * 60 + extract_minute(m.ts)
                for m in messages
            ),
        )

    def get_sort_key(self, index: int, shift: int = 0) -> int:
        """Return a sort key that groups messages that can be equal across time zones, ordered by time."""
        minute = self.minutes[index] - shift
        return (
            (self.body_hashes[index] * TIME_ZONE_STEP_MINUTES + minute % TIME_ZONE_STEP_MINUTES)
            << _MINUTE_BITS
        ) + minute

    def flag_recurring(self) -> bytearray:
        """Return one flag per message: whether the same body occurs again within two days."""
        recurs = bytearray(len(self.body_hashes))
        order = sorted(
            range(len(recurs)), key=lambda n: (self.body_hashes[n] << _MINUTE_BITS) + self.minutes[n]
        )
        for a, b in pairwise(order):
            if (
                self.body_hashes[a] == self.body_hashes[b]
                and self.minutes[b] - self.minutes[a] < 2 * _MINUTES_PER_DAY
            ):
                recurs[a] = recurs[b] = True
        return recurs


class _Matcher:
    """Computes an `IndexMapping`. In all methods `i` indexes the export and `j` the stored messages."""

    def __init__(self, stored: Sequence[StoredMessage], incoming: Sequence[ParsedMessage]) -> None:
        self.stored, self.incoming = stored, incoming
        self.old, self.new = _PackedMessages(stored), _PackedMessages(incoming)
        # Labels change between exports, so only a label that occurs on both sides distinguishes senders.
        self.common_labels = {m.sender for m in stored} & {m.sender for m in incoming}
        self.by_key = array("q", sorted(range(len(stored)), key=self.old.get_sort_key))
        self.keys = [self.old.get_sort_key(j) for j in self.by_key]

    def compute_mapping(self, shifted: bool) -> IndexMapping:
        """Return a new mapping. If `shifted` is true, runs may match at a time zone offset."""
        self.mapping: IndexMapping = {}
        self.is_matched = bytearray(len(self.stored))
        self.first_unmatched: dict[int, int] = {}  # by key; skips the matched copies of a repeated message
        if shifted:
            self._match_runs()
        # Two time zones can start daylight saving time on different days, so their offset varies by an hour.
        dst_offsets = (0, 60, -60) if any(self._get_offset(i, j) for i, j in self.mapping.items()) else (0,)
        for i, shift in self._iter_unmatched(self.mapping):
            for minutes in dict.fromkeys((*(shift + hour for hour in dst_offsets), 0)):
                if (stored_index := self._find_unmatched(i, self.new.get_sort_key(i, minutes))) is not None:
                    self._add_pair(i, stored_index)
                    break
        return self.mapping

    def is_time_zone_shift(self, shifted: IndexMapping, unshifted: IndexMapping) -> bool:
        """Return whether `shifted` results from another time zone rather than from daily repeated messages."""
        if compute_agreement(shifted, self.stored, self.incoming) < _MIN_SHIFTED_AGREEMENT:
            return False
        first, last = min(shifted), max(shifted)
        ts = self.incoming[first].ts
        same_first_message = shifted.get(0) == 0
        varied = any(self.new.body_hashes[i] != self.new.body_hashes[first] for i in shifted)
        if not (
            varied
            or extract_seconds_text(ts) not in ("", "00")
            or (extract_seconds_text(ts) and same_first_message)
        ):
            return False  # a single body may be a daily greeting
        stored_recurs, incoming_recurs = self.old.flag_recurring(), self.new.flag_recurring()
        if any(
            self._get_offset(i, j) and not (incoming_recurs[i] or stored_recurs[j])
            for i, j in shifted.items()
        ):
            return True
        # Only recurring bodies are shifted. Daily repeats can imitate that for up to a day, where two exports
        # meet.
        return not unshifted and (
            same_first_message or self.new.minutes[last] - self.new.minutes[first] > _MINUTES_PER_DAY
        )

    def match_other_versions(self, mapping: IndexMapping) -> None:
        """Extend `mapping` with unmatched messages that are edited or incomplete versions of each other."""
        if len(mapping) in (len(self.stored), len(self.incoming)):
            return
        unmatched_by_minute: dict[int, list[int]] = {}
        for j in sorted(set(range(len(self.stored))).difference(mapping.values())):
            unmatched_by_minute.setdefault(self.old.minutes[j], []).append(j)
        for i, shift in self._iter_unmatched(mapping):
            candidates = unmatched_by_minute.get(self.new.minutes[i] - shift, [])
            for j in candidates[:_LOOKAHEAD]:
                if self._is_other_version(i, j):
                    mapping[i] = j
                    candidates.remove(j)
                    break

    def _is_other_version(self, i: int, j: int) -> bool:
        """Return whether the two messages are one entry, of which one copy is misparsed, truncated or edited."""
        old, new = self.stored[j].parsed, self.incoming[i]
        if is_misparsed(old, new):
            return True
        same_author = self._has_same_second_and_author(i, j)
        for is_last, last, complete in (
            (j == len(self.stored) - 1, old, new),
            (i == len(self.incoming) - 1, new, old),
        ):
            if is_last and (is_header_only(last, complete) or (same_author and is_truncated(last, complete))):
                return True
        return same_author and is_revision(old, new)

    def _match_runs(self) -> None:
        """Match each run of consecutive messages whose weight is at least `_MIN_RUN_WEIGHT`."""
        for i in range(len(self.incoming)):
            if i in self.mapping:
                continue
            key = self.new.get_sort_key(i)
            within_a_day = self.keys[
                bisect_left(self.keys, key - _MINUTES_PER_DAY + 1) : bisect_left(
                    self.keys, key + _MINUTES_PER_DAY
                )
            ]
            starts = [
                j
                for nearby_key in set(within_a_day)
                if (j := self._find_unmatched(i, nearby_key)) is not None
            ]
            weight, _, j = max(
                ((self._compute_run_weight(i, j), not self._get_offset(i, j), j) for j in starts),
                default=(0, 0, 0),
            )
            if weight >= _MIN_RUN_WEIGHT:
                for pair in self._iter_run(i, j):
                    self._add_pair(*pair)

    def _compute_run_weight(self, i: int, j: int) -> int:
        """Return the weight of the run that starts at the pair (`i`, `j`)."""
        both_begin = i == j == 0 and len(self.incoming) >= len(self.stored)
        weight = _COINCIDENCE_WEIGHT if both_begin or self.mapping.get(i - 1) == j - 1 else 0
        for k, _ in islice(self._iter_run(i, j), _LOOKAHEAD):
            new = self.incoming[k]
            weight += _MESSAGE_WEIGHT + len("".join(new.body.split()).encode())
            weight += _COINCIDENCE_WEIGHT if extract_seconds_text(new.ts) not in ("", "00") else 0
        return weight

    def _iter_run(self, i: int, j: int) -> Iterator[tuple[int, int]]:
        """Yield consecutive matching index pairs from (`i`, `j`) on, while their time offset is constant."""
        shift = self._get_offset(i, j)
        for pair in zip(range(i, len(self.incoming)), range(j, len(self.stored)), strict=False):
            i, j = pair
            if (
                self.is_matched[j]
                or self._get_offset(i, j) != shift
                or self.new.body_hashes[i] != self.old.body_hashes[j]
            ):
                return
            if not self._has_same_second_and_author(i, j):
                return
            yield pair

    def _iter_unmatched(self, mapping: IndexMapping) -> Iterator[tuple[int, int]]:
        """Yield each unmatched export index with the offset of the preceding match (or of the first match)."""
        first = min(mapping, default=None)
        shift = 0 if first is None else self._get_offset(first, mapping[first])
        for i in range(len(self.incoming)):
            if i in mapping:
                shift = self._get_offset(i, mapping[i])
            else:
                yield i, shift

    def _find_unmatched(self, i: int, key: int) -> int | None:
        """Return the index of the first unmatched stored message with `key` that can equal message `i`."""
        start = self.first_unmatched.get(key) or bisect_left(self.keys, key)
        for index in range(start, len(self.keys)):
            if self.keys[index] != key:
                break
            if not self.is_matched[j := self.by_key[index]]:
                if self._has_same_second_and_author(i, j):
                    return j
            elif index == start:
                self.first_unmatched[key] = start = index + 1
        return None

    def _has_same_second_and_author(self, i: int, j: int) -> bool:
        """Return whether the seconds and the senders of the two messages are compatible.

        Missing seconds match any, and so does a label that occurs on only one side.
        """
        new, old = self.incoming[i], self.stored[j]
        if (
            extract_seconds_text(new.ts) != extract_seconds_text(old.ts)
            and extract_seconds_text(new.ts)
            and extract_seconds_text(old.ts)
        ):
            return False
        if new.sender == old.sender:
            return True
        distinct = new.sender in self.common_labels and old.sender in self.common_labels and not new.is_owner
        return new.is_owner == old.is_owner and not distinct

    def _get_offset(self, i: int, j: int) -> int:
        """Return the minutes from the stored message `j` to the export's message `i`."""
        return self.new.minutes[i] - self.old.minutes[j]

    def _add_pair(self, i: int, j: int) -> None:
        """Record that the export's message `i` is the stored message `j`."""
        self.mapping[i] = j
        self.is_matched[j] = True
