"""Insert, update and delete a conversation's messages without losing or duplicating any."""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from hashlib import sha256

from msgbrowse.domain.records import ConversationKind, ParsedConversation, ParsedMessage
from msgbrowse.domain.timestamps import extract_seconds_text, truncate_to_minute
from msgbrowse.repositories.messages import StoredMessage, encode_extras
from msgbrowse.services.importing.alignment import IndexMapping, find_insertion_indexes
from msgbrowse.services.importing.repairs import find_separately_stored_edits, is_epoch_unit_error
from msgbrowse.services.importing.versions import is_twelve_hour_error, merge_versions
from msgbrowse.services.unit_of_work import UnitOfWork
lazy from msgbrowse.sources.meta.edits import strip_edit_marker

_MIN_CORRECTED_COUNT = 3  # fewer messages, all 12 hours apart, can be distinct morning and evening messages


_MAX_SAMPLED_HASHES = 200  # so that an export of any range of the conversation contains a few


@dataclass(frozen=True, slots=True, kw_only=True)
class ConversationMatch:
    """A stored conversation, its messages, and the mapping from a parsed conversation's messages to them."""

    conversation_id: int
    stored_messages: Sequence[StoredMessage]
    mapping: IndexMapping
    edited_indexes: Collection[int] = ()  # export indexes of matches that were edited without an edit flag
    # Whether the stored messages equal the export's first ones in every field. If so, none needs an update, and
    # accessing an item of `stored_messages` loads them all.
    is_prefix: bool = False


def add_messages(
    uow: UnitOfWork, match: ConversationMatch, key: str, incoming: Sequence[ParsedMessage]
) -> int:
    """Insert the unmatched messages of `incoming`, update positions and statistics, and return their count.

    `key` is the conversation's hash salt. The caller must update the search index before it commits.
    """
    conversation_id, stored, mapping = match.conversation_id, match.stored_messages, match.mapping
    messages = uow.messages
    if len(mapping) == len(incoming):
        return 0
    if match.is_prefix or not stored:
        new, timestamps = incoming[len(stored) :], [parsed.ts for parsed in incoming]
        positions: Sequence[int] = range(len(stored), len(incoming))
    else:
        insertions = find_insertion_indexes(mapping, stored, incoming)
        new = [incoming[index] for index in insertions]
        positions, timestamps = allocate_positions(uow, stored, list(insertions.values()), new)
    hashes = compute_message_hashes(key, new, ())
    if stored and uow.imports.has_any_hash(conversation_id, hashes):  # a repeat of a stored message
        hashes = compute_message_hashes(key, new, {message.hash for message in stored})
    messages.insert_messages(conversation_id, zip(positions, hashes, new, strict=True))
    messages.update_statistics(conversation_id, timestamps)
    return len(new)


def allocate_positions(
    uow: UnitOfWork,
    stored: Sequence[StoredMessage],
    insertion_indexes: Sequence[int],
    new: Sequence[ParsedMessage],
) -> tuple[list[int], list[str]]:
    """Update the stored positions so that `new[n]` can be inserted after `insertion_indexes[n]` of `stored`.

    Returns the positions of the new messages, and the timestamps of all messages in position order.
    """
    positions = [insertion_index + earlier for earlier, insertion_index in enumerate(insertion_indexes)]
    timestamps = [""] * (len(stored) + len(new))
    moves = []
    for index, message in enumerate(stored):
        position = index + bisect_right(insertion_indexes, index)
        timestamps[position] = message.ts
        if position != message.position:
            moves.append((position, message.id))
    for position, parsed in zip(positions, new, strict=True):
        timestamps[position] = parsed.ts
    uow.messages.update_positions(moves)
    return positions, timestamps


def delete_messages(
    uow: UnitOfWork, conversation_id: int, stored: Sequence[StoredMessage], message_ids: set[int]
) -> None:
    """Delete `message_ids` from the conversation and the search index, and renumber the rest of `stored`."""
    kept = [message for message in stored if message.id not in message_ids]
    uow.messages.index.remove_messages(message_ids)
    uow.messages.delete_messages(message_ids)
    uow.messages.update_positions(
        [(position, m.id) for position, m in enumerate(kept) if position != m.position]
    )
    uow.messages.update_statistics(conversation_id, [message.ts for message in kept])
    uow.messages.update_sender_counts(conversation_id)


def compute_message_hashes(
    key: str, messages: Sequence[ParsedMessage], existing_hashes: Collection[str]
) -> list[str]:
    """Return a hash per message that depends only on `key` and the message. Collisions get a counter."""
    prefixes = (f"{key}\0them\0", f"{key}\0me\0")
    hashes = _compute_digests(f"{prefixes[is_owner]}{ts}\0{body}" for ts, _, is_owner, _, body, _ in messages)
    used = set(existing_hashes)
    if used.isdisjoint(hashes) and len(set(hashes)) == len(hashes):
        return hashes
    copy_counts: dict[str, int] = {}
    for index, first in enumerate(hashes):
        while hashes[index] in used:
            copy_counts[first] = copy_counts.get(first, 0) + 1
            [hashes[index]] = _compute_digests([f"{first}\0{copy_counts[first]}"])
        used.add(hashes[index])
    return hashes


def sample_hashes(stored: Sequence[StoredMessage]) -> list[str]:
    """Return evenly spaced hashes of the messages that best identify a conversation: the incoming ones with a body."""
    hashes = [m.hash for m in stored if m.body and not m.is_owner] or [m.hash for m in stored]
    return hashes[:: len(hashes) // _MAX_SAMPLED_HASHES + 1]


def _compute_digests(texts: Iterable[str]) -> list[str]:
    return [sha256(text.encode()).hexdigest()[:32] for text in texts]


def match_adjacent_messages(match: ConversationMatch, parsed: ParsedConversation) -> ConversationMatch:
    """Extend `match` with unmatched messages that are adjacent to a matched pair.

    Call only after the conversation is identified: adjacency is too weak to identify it.
    """
    stored, incoming = match.stored_messages, parsed.messages
    if len(match.mapping) in (len(stored), len(incoming)):
        return match
    mapping, edits = dict(match.mapping), set(match.edited_indexes)
    matched_indexes = set(mapping.values())
    if parsed.kind == ConversationKind.SELF:  # a note from another device may be stored as incoming
        unmatched_notes = {
            (m.ts, m.body): j for j, m in enumerate(stored) if j not in matched_indexes and not m.is_system
        }
        for i, note in enumerate(incoming):
            if i not in mapping and (note.ts, note.body) in unmatched_notes:
                mapping[i] = unmatched_notes.pop((note.ts, note.body))
                matched_indexes.add(mapping[i])
    for step in (1, -1):
        for i in range(len(incoming))[::step]:
            if i in mapping or i - step not in mapping:
                continue
            j = mapping[i - step] + step
            if j in matched_indexes or not 0 <= j < len(stored):
                continue
            old, new = stored[j], incoming[i]
            if old.body == new.body and old.is_system == new.is_system:
                if old.sender != new.sender or not is_twelve_hour_error(old.ts, new.ts):
                    continue
            elif may_be_edit(old, new, _compute_time_difference(stored[j - step].ts, incoming[i - step].ts)):
                edits.add(i)
            else:
                continue
            mapping[i] = j
            matched_indexes.add(j)
    return replace(match, mapping={i: mapping[i] for i in sorted(mapping)}, edited_indexes=edits)


def may_be_edit(old: StoredMessage, new: ParsedMessage, shift: timedelta = timedelta()) -> bool:
    """Return whether `new` can be an unflagged edit of `old`: same sender and second, offset by `shift`."""
    same_second = (
        extract_seconds_text(old.ts) == extract_seconds_text(new.ts) != ""
        and _compute_time_difference(old.ts, new.ts) == shift
    )
    return same_second and old.sender == new.sender and bool(old.body and new.body)


def _compute_time_difference(earlier: str, later: str) -> timedelta:
    return datetime.fromisoformat(later) - datetime.fromisoformat(earlier)


def correct_timestamps(
    uow: UnitOfWork, match: ConversationMatch, incoming: Sequence[ParsedMessage]
) -> tuple[ConversationMatch, int]:
    """Update the stored timestamps that lack their PM marker or are in 1970, with the index and the citations.

    Return `match` with the corrected messages, and their count.
    """
    timestamps = {}
    is_misdated = False
    for i, j in match.mapping.items():
        stored_ts, incoming_ts = match.stored_messages[j].ts, incoming[i].ts
        if stored_ts != incoming_ts and truncate_to_minute(stored_ts) != truncate_to_minute(incoming_ts):
            if is_epoch_unit_error(stored_ts, incoming_ts):
                is_misdated = True
            elif not is_twelve_hour_error(stored_ts, incoming_ts):
                return match, 0  # the export is from another time zone
            timestamps[j] = incoming_ts
    if not timestamps or (len(timestamps) == len(match.mapping) < _MIN_CORRECTED_COUNT and not is_misdated):
        return match, 0
    stored = [
        m._replace(ts=timestamps[j]) if j in timestamps else m for j, m in enumerate(match.stored_messages)
    ]
    by_id = {stored[j].id: ts for j, ts in timestamps.items()}
    with uow.messages.index.reindex_messages(by_id):
        uow.messages.update_timestamps(by_id)
    uow.messages.update_statistics(match.conversation_id, [m.ts for m in stored])
    uow.imports.update_citation_timestamps(match.conversation_id)
    return replace(match, stored_messages=stored), len(timestamps)


def is_older_export(match: ConversationMatch, incoming: Sequence[ParsedMessage]) -> bool:
    """Return whether `incoming` ends before the stored history, which means that it was exported earlier."""
    if not match.mapping:
        return False
    if len(incoming) - 1 in match.mapping:  # independent of the time zone
        return match.mapping[len(incoming) - 1] < len(match.stored_messages) - 1
    return (
        len(match.stored_messages) - 1 not in match.mapping.values()
        and incoming[-1].ts < match.stored_messages[-1].ts
    )


def update_messages(uow: UnitOfWork, match: ConversationMatch, incoming: Sequence[ParsedMessage]) -> int:
    """Merge reactions, attachments and edits into the matched messages. Return the number of changed rows.

    If a message's body or author changes, its citations are rejected and it is queued for extraction again.
    """
    updates: dict[int, ParsedMessage] = {}
    edited_ids = []
    is_older = is_older_export(match, incoming)
    for i, j in match.mapping.items():
        new, old = incoming[i], match.stored_messages[j]
        same_extras = not new.extras or encode_extras(new.extras) == old.extras_json
        if (
            same_extras
            and new.body == old.body
            and (new.is_owner, new.is_system) == (old.is_owner, old.is_system)
        ):
            continue
        merged = merge_versions(old.parsed, new, is_older, edited=i in match.edited_indexes)
        if merged != old.parsed:
            updates[old.id] = merged
            if (merged.body, merged.is_owner) != (old.body, old.is_owner):
                edited_ids.append(old.id)
    with uow.messages.index.reindex_messages(updates):
        uow.messages.update_contents(updates)
    if edited_ids:
        uow.facts.reject_edited_citations(match.conversation_id, edited_ids)
        uow.imports.requeue_messages(match.conversation_id, edited_ids)
    return len(updates)


def merge_stored_edits(
    uow: UnitOfWork, match: ConversationMatch, incoming: Sequence[ParsedMessage]
) -> ConversationMatch:
    """Delete each edit that was stored as a message of its own, and return `match` without it.

    Its links and citations move to the original. Call this after `update_messages` has given that the edited text.
    """
    stored = match.stored_messages
    if not (edits := find_separately_stored_edits(stored, incoming, match.mapping)):
        return match
    outdated_ids = [
        stored[j].id for j, i in edits.items() if strip_edit_marker(stored[j].body) != incoming[i].body
    ]
    uow.facts.reject_edited_citations(match.conversation_id, outdated_ids)
    uow.messages.index.remove_messages(stored[j].id for j in edits)
    pairs = [(stored[j], stored[match.mapping[i]]) for j, i in edits.items()]
    uow.conversations.joins.replace_messages(match.conversation_id, pairs)
    uow.imports.update_citation_timestamps(match.conversation_id)
    positions = {j: position for position, j in enumerate(j for j in range(len(stored)) if j not in edits)}
    uow.messages.update_positions(
        [(position, stored[j].id) for j, position in positions.items() if position != j]
    )
    kept = [stored[j]._replace(position=position) for j, position in positions.items()]
    uow.messages.update_statistics(match.conversation_id, [message.ts for message in kept])
    return replace(match, stored_messages=kept, mapping={i: positions[j] for i, j in match.mapping.items()})
