"""Repair messages that version 0.2 misparsed, when their export is imported again.

A migration cannot do this: the stored row alone does not show the right time, or which message an edit belongs to.
"""

from collections import defaultdict, deque
from collections.abc import Sequence
from datetime import datetime

from msgbrowse.domain.records import ParsedMessage
from msgbrowse.domain.timestamps import TIME_ZONE_STEP_MINUTES
from msgbrowse.repositories.messages import StoredMessage
lazy from msgbrowse.sources.meta.edits import strip_edit_marker

# Seconds that were taken for milliseconds give a time in January 1970, or the day before west of Greenwich.
_LAST_MISDATED_TIMESTAMP = "1970-02"
_TIME_ZONE_STEP_SECONDS = TIME_ZONE_STEP_MINUTES * 60


def is_epoch_unit_error(stored_ts: str, ts: str) -> bool:
    """Return whether `stored_ts`, which is mapped to a message at `ts`, took Unix seconds for milliseconds."""
    return stored_ts < _LAST_MISDATED_TIMESTAMP <= ts


def substitute_misdated_timestamps(
    stored: Sequence[StoredMessage], incoming: Sequence[ParsedMessage]
) -> Sequence[StoredMessage]:
    """Return `stored` with each 1970 timestamp replaced by that of the same message in `incoming`.

    This lets the two be aligned. Nothing is written to the database.
    """
    if not stored or stored[0].ts >= _LAST_MISDATED_TIMESTAMP:
        return stored
    # Keyed by text and by the misdated time within a quarter of an hour, which no time zone changes.
    timestamps: defaultdict[tuple[int, str], deque[str]] = defaultdict(deque)
    for message in incoming:
        if message.ts >= _LAST_MISDATED_TIMESTAMP:
            misdated_seconds = int(datetime.fromisoformat(message.ts).timestamp()) // 1000
            for text in {message.body, message.body or (message.extras or {}).get("event", "")}:
                timestamps[misdated_seconds % _TIME_ZONE_STEP_SECONDS, text].append(message.ts)
    substituted = []
    for row in stored:
        time = datetime.fromisoformat(row.ts)
        key = (time.minute * 60 + time.second) % _TIME_ZONE_STEP_SECONDS, row.body
        candidates = timestamps.get(key) if row.ts < _LAST_MISDATED_TIMESTAMP else None
        substituted.append(row._replace(ts=candidates.popleft()) if candidates else row)
    return substituted


def find_separately_stored_edits(
    stored: Sequence[StoredMessage], incoming: Sequence[ParsedMessage], mapping: dict[int, int]
) -> dict[int, int]:
    """Find the stored messages that are only an edit of another one, which `incoming` has merged into it.

    `mapping` maps indexes in `incoming` to indexes in `stored`. Returns the index in `stored` of each such
    message, mapped to the index in `incoming` of the merged message.
    """
    if len(mapping) == len(stored):
        return {}
    unmatched: defaultdict[tuple[datetime, str], list[int]] = defaultdict(list)
    for j in sorted(set(range(len(stored))).difference(mapping.values())):
        if (body := strip_edit_marker(stored[j].body)) != stored[j].body:
            unmatched[datetime.fromisoformat(stored[j].ts), body].append(j)
    edits = {}
    for i, j in mapping.items() if unmatched else ():
        message, extras = incoming[i], incoming[i].extras or {}
        for edit_ts in extras.get("edited_at", ()):
            delay = datetime.fromisoformat(edit_ts) - datetime.fromisoformat(message.ts)
            for body in (message.body, *extras.get("earlier", ())):
                for k in unmatched.get((datetime.fromisoformat(stored[j].ts) + delay, body), ()):
                    if stored[k].sender == stored[j].sender:
                        edits[k] = i
    return edits
