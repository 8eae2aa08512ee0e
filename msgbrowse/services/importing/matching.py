"""Match a parsed conversation to a stored one by native ID, by handle, or by shared history.

A name alone is never sufficient: people are renamed, and signal-export renumbers equal names in each export.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path

from msgbrowse.domain.names import is_handle, is_same_name, is_strict_match, make_match_key
from msgbrowse.domain.records import ConversationKind, ParsedConversation
from msgbrowse.repositories.imports import ConversationKeyRow
from msgbrowse.repositories.joins import Similarity
from msgbrowse.services.importing.alignment import align_messages
from msgbrowse.services.importing.evidence import HistoryOverlap
from msgbrowse.services.importing.history import ConversationMatch, compute_message_hashes
from msgbrowse.services.importing.prefix import match_prefix
from msgbrowse.services.importing.samples import SampleIndex
from msgbrowse.services.unit_of_work import UnitOfWork

_MIN_PRUNED_MATCHES = 2  # one message can be a greeting that two people sent in the same minute
_MAX_COMPARED = 3  # differently named conversations that one parsed conversation is aligned with

_NameIndex = dict[tuple[str, str], list[tuple[int, str]]]  # (source, match key) -> (conversation id, name)


class MatchingPass(IntEnum):
    """Conversations with an unchanged name are matched first, so that a renamed one cannot claim theirs."""

    SAME_NAME = 1
    ANY_NAME = 2


@dataclass(frozen=True, slots=True, kw_only=True)
class ExportOrigin:
    """The export that a parsed conversation comes from."""

    source: str
    snapshot_root: Path  # the root of one run of the exporter
    previous_conversation_ids: Collection[int] = ()  # what the file contained at the last import
    was_pruned: bool = False  # whether --prune has since found the file deleted


@dataclass(frozen=True, slots=True, kw_only=True)
class MatchResult:
    match: ConversationMatch | None = None  # None: a new conversation
    # Other conversations that contain some of the messages.
    overlapping_matches: Sequence[ConversationMatch] = ()
    join_candidates: Sequence[tuple[int, Similarity]] = ()  # what a new conversation may be a part of
    ids_to_join: Sequence[int] = ()  # proven to be one conversation; join them, then match again


class MatchDeferredError(Exception):
    """The conversation can only be matched in a later `MatchingPass`."""


class ConversationMatcher:
    """An index of the stored conversations, which tracks the exports of this import that matched each one."""

    def __init__(self, uow: UnitOfWork) -> None:
        self._uow = uow
        self._claims: dict[int, set[Path]] = defaultdict(set)
        self.reload_index()

    def reload_index(self) -> None:
        """Rebuild the index from the database."""
        self.conversations = self._uow.imports.get_conversation_keys()
        self._keys = {key_row.key for key_row in self.conversations.values()}
        self._by_native_id: dict[tuple[str, str | None], int] = {}
        self._by_name: _NameIndex = defaultdict(list)
        self._by_handle: _NameIndex = defaultdict(list)
        self._joined_names: dict[int, list[str]] = {}
        self._samples: dict[str, SampleIndex] = defaultdict(SampleIndex)
        self._unsampled: dict[str, set[int]] = defaultdict(set)
        for id_, key_row in self.conversations.items():
            self._index_name(id_, key_row.name, key_row.native_id)
            self._unsampled[key_row.source].add(id_)
        for part in self._uow.conversations.joins.list_joined_parts():
            self._index_name(part.conversation_id, part.name, part.native_id)
            self._joined_names.setdefault(part.conversation_id, []).append(part.name)
        # Each joined part may have been renamed, and the conversation has only one of their names.
        self._past_names: dict[int, list[str]] = defaultdict(list)
        for past in self._uow.conversations.list_names() if self._joined_names else ():
            if self.is_joined(past.conversation_id):
                self._index_name(past.conversation_id, past.name, None)
                self._past_names[past.conversation_id].append(past.name)
        for handle in self._uow.conversations.list_handles():
            self._index_handles(handle.conversation_id, [handle.name])

    def _find_by_native_ids(self, source: str, parsed: ParsedConversation) -> list[int]:
        """Return the IDs of the conversations that have `parsed.native_id` or one of `parsed.joined_ids`."""
        matches = (self._by_native_id.get((source, id_)) for id_ in (parsed.native_id, *parsed.joined_ids))
        return sorted(set(filter(None, matches)))

    def match_conversation(
        self, parsed: ParsedConversation, origin: ExportOrigin, matching_pass: MatchingPass
    ) -> MatchResult:
        """Find the stored conversation for `parsed`.

        Removes from `parsed.messages` the messages that another stored conversation already contains. Raises
        `MatchDeferredError` if only a differently named conversation matches in the first pass.
        """
        source = origin.source
        if len(by_id := self._find_by_native_ids(source, parsed)) > 1:
            return MatchResult(ids_to_join=by_id)
        if certain_ids := by_id or self._find_in_index(
            self._by_handle, source, parsed, _list_handles(parsed)
        ):
            return _select_largest_match([self._align_with(id_, parsed) for id_ in certain_ids], parsed)

        named = [
            HistoryOverlap(self._align_with(id_, parsed), parsed)
            for id_ in self._find_in_index(self._by_name, source, parsed, [parsed.name])
            if any(is_same_name(name, parsed.name) for name in self._list_names(id_))
        ]
        proven = [overlap for overlap in named if self._is_same_conversation(overlap)]
        if parts := self._find_ids_to_join(proven):
            return MatchResult(ids_to_join=parts)
        renamed = (
            [] if any(e.peer_bodies for e in proven) else self._find_renamed_overlaps(parsed, origin, named)
        )
        proven += [overlap for overlap in renamed if self._is_renamed_conversation(overlap, origin)]
        if proven:
            strongest = max(overlap.strength for overlap in proven)
            best = [e for e in proven if e.strength == strongest or (e in named and e.exceeds_greetings())]
            if matching_pass < MatchingPass.ANY_NAME and not any(overlap in named for overlap in best):
                raise MatchDeferredError
            return _select_largest_match([overlap.match for overlap in best], parsed)

        # A part that was pruned from a joined conversation has no history left, but its file is recorded.
        for match in (overlap.match for overlap in named if origin.was_pruned):
            id_ = match.conversation_id
            if (
                id_ in origin.previous_conversation_ids
                and self.is_joined(id_)
                and self._has_kind(id_, parsed)
            ):
                return MatchResult(match=match)
        unclaimed = [e for e in named if origin.snapshot_root not in self._claims[e.match.conversation_id]]
        # A conversation that was pruned to zero messages holds user decisions, which only its own history may get.
        emptied = [
            o.match
            for o in unclaimed
            if not o.match.stored_messages and self._was_pruned_from(o.match, parsed)
        ]
        if len(emptied) == 1:
            return MatchResult(match=emptied[0])
        similarities = [
            (e.match.conversation_id, e.classify_similarity(e in named)) for e in (*unclaimed, *renamed)
        ]
        return MatchResult(
            join_candidates=[(id_, similarity) for id_, similarity in similarities if similarity]
        )

    def allocate_key(self, source: str, parsed: ParsedConversation) -> str:
        """Return an unused value for `Conversation.key`, and reserve it."""
        key = f"{source}:{parsed.native_id or parsed.name}"
        while key in self._keys:
            key += "+"
        self._keys.add(key)
        return key

    def claim_unchanged_export(self, origin: ExportOrigin) -> None:
        """Record that an unchanged file, which is not parsed, still contains its conversations."""
        for conversation_id in origin.previous_conversation_ids:
            self._claims[conversation_id].add(origin.snapshot_root)

    def claim_conversation(
        self,
        conversation_id: int,
        key_row: ConversationKeyRow,
        origin: ExportOrigin,
        parsed: ParsedConversation,
    ) -> None:
        """Index a conversation that was just stored, and record that the export `origin` contains it."""
        if conversation_id in self.conversations:
            self._unsampled[origin.source].add(conversation_id)
        else:
            self._samples[origin.source].add_parsed_conversation(conversation_id, parsed)
        self.conversations[conversation_id] = key_row
        self._claims[conversation_id].add(origin.snapshot_root)
        self._index_name(conversation_id, key_row.name, key_row.native_id)
        self._index_handles(conversation_id, _list_handles(parsed))

    def is_joined(self, conversation_id: int) -> bool:
        return conversation_id in self._joined_names

    def was_joined_as(self, conversation_id: int, name: str) -> bool:
        """Return whether `name` belonged to a joined part, so that the user chose not to keep it."""
        return name in self._joined_names.get(conversation_id, ())

    def _index_name(self, conversation_id: int, name: str, native_id: str | None) -> None:
        source = self.conversations[conversation_id].source
        self._by_name[source, make_match_key(name)].append((conversation_id, name))
        if native_id:
            self._by_native_id[source, native_id] = conversation_id

    def _index_handles(self, conversation_id: int, handles: Iterable[str]) -> None:
        for handle in handles:
            self._by_handle[self.conversations[conversation_id].source, make_match_key(handle)].append(
                (conversation_id, handle)
            )

    def _list_names(self, conversation_id: int) -> list[str]:
        parts = self._joined_names.get(conversation_id, ())
        return [self.conversations[conversation_id].name, *parts, *self._past_names.get(conversation_id, ())]

    def _find_in_index(
        self, index: _NameIndex, source: str, parsed: ParsedConversation, names: Iterable[str]
    ) -> list[int]:
        """Return the IDs that `index` has for any of `names`, except conversations with another native ID."""
        matches = {
            id_
            for name in names
            for id_, stored_name in index.get((source, make_match_key(name)), [])
            if is_strict_match(name, stored_name) and not self._has_other_id(id_, parsed)
        }
        return sorted(matches)

    def _has_other_id(self, conversation_id: int, parsed: ParsedConversation) -> bool:
        """Return whether both sides have a native ID. Call only after the lookup by ID failed, so that they differ."""
        return bool(parsed.native_id and self.conversations[conversation_id].native_id)

    def _has_kind(self, conversation_id: int, parsed: ParsedConversation) -> bool:
        [conversation] = self._uow.conversations.list_conversations([conversation_id])
        return conversation.kind == parsed.kind

    def _was_pruned_from(self, match: ConversationMatch, parsed: ParsedConversation) -> bool:
        """Return whether `parsed` contains messages that --prune deleted from the matched conversation."""
        key = self.conversations[match.conversation_id].key
        pruned = self._uow.imports.get_pruned_hashes(match.conversation_id)
        shared = pruned.intersection(compute_message_hashes(key, parsed.messages, ()))
        return 0 < len(shared) >= min(len(pruned), _MIN_PRUNED_MATCHES)

    def _align_with(self, conversation_id: int, parsed: ParsedConversation) -> ConversationMatch:
        if match := match_prefix(self._uow, conversation_id, parsed.messages):
            return match
        stored = self._uow.messages.list_messages(conversation_id)
        return ConversationMatch(
            conversation_id=conversation_id,
            stored_messages=stored,
            mapping=align_messages(stored, parsed.messages),
        )

    def _find_renamed_overlaps(
        self, parsed: ParsedConversation, origin: ExportOrigin, named: Sequence[HistoryOverlap]
    ) -> list[HistoryOverlap]:
        """Return the overlaps with differently named conversations whose samples occur in `parsed`.

        First loads the samples that are missing from the index. The conversations in `named` are skipped.
        """
        samples = self._samples[origin.source]
        if unsampled_ids := self._unsampled.pop(origin.source, None):
            for id_, sample in self._uow.messages.iter_samples(unsampled_ids - self._joined_names.keys()):
                samples.add_sample(id_, sample)
            for id_ in unsampled_ids & self._joined_names.keys():
                samples.add_joined_conversation(id_, self._uow.messages.list_messages(id_))
        compared_ids = {overlap.match.conversation_id for overlap in named}
        similar = [
            id_
            for id_ in samples.find_similar_ids(parsed)
            if id_ not in compared_ids
            and not (self._has_other_id(id_, parsed) and origin.snapshot_root in self._claims[id_])
        ]
        return [HistoryOverlap(self._align_with(id_, parsed), parsed) for id_ in similar[:_MAX_COMPARED]]

    def _find_ids_to_join(self, proven: Sequence[HistoryOverlap]) -> list[int]:
        """Return the IDs to join if the parsed conversation overlaps several stored ones, or else an empty list."""
        ids = [overlap.match.conversation_id for overlap in proven if overlap.exceeds_greetings()]
        if len(ids) < 2:
            return []
        contact_ids = {
            conversation.contact_id for conversation in self._uow.conversations.list_conversations(ids)
        }
        return [] if any(pair <= contact_ids for pair in self._uow.contacts.list_declined_merges()) else ids

    def _is_same_conversation(self, overlap: HistoryOverlap) -> bool:
        """Return whether `overlap` identifies a conversation that has the same name."""
        if overlap.parsed.kind == ConversationKind.SELF:  # there is only one owner
            return True
        is_joined = self.is_joined(overlap.match.conversation_id)
        return overlap.is_continuation() or (is_joined and overlap.is_continuation_of_part())

    def _is_renamed_conversation(self, overlap: HistoryOverlap, origin: ExportOrigin) -> bool:
        """Return whether `overlap` identifies a conversation that has another name."""
        conversation_id = overlap.match.conversation_id
        if overlap.is_long_history(self.is_joined(conversation_id)):
            return True
        if origin.snapshot_root in self._claims[conversation_id]:
            return False  # the export contains both, so a short overlap is insufficient
        same_file = conversation_id in origin.previous_conversation_ids
        if (
            same_file
            and overlap.is_containment
            and (overlap.peer_bodies or overlap.parsed.kind == ConversationKind.GROUP)
        ):
            return True
        renumbered = _strip_number_suffix(self.conversations[conversation_id].name) == _strip_number_suffix(
            overlap.parsed.name
        )
        return overlap.is_complete_copy() or (
            renumbered and bool(overlap.peer_bodies) and overlap.is_continuation()
        )


def _select_largest_match(matches: list[ConversationMatch], parsed: ParsedConversation) -> MatchResult:
    """Choose the match with the most messages, and remove those of the other matches from `parsed`.

    One file can span several conversations, because imessage-exporter combines a person's handles.
    """
    best = max(matches, key=lambda match: len(match.mapping))
    overlapping = [match for match in matches if match is not best and match.mapping]
    if foreign_indexes := {index for match in overlapping for index in match.mapping} - best.mapping.keys():
        parsed.messages = [
            message for index, message in enumerate(parsed.messages) if index not in foreign_indexes
        ]
        best = replace(best, mapping=align_messages(best.stored_messages, parsed.messages))
    return MatchResult(match=best, overlapping_matches=overlapping)


def _list_handles(parsed: ParsedConversation) -> list[str]:
    return (
        [name for name in parsed.aliases if is_handle(name)] if parsed.kind == ConversationKind.DIRECT else []
    )


def _strip_number_suffix(name: str) -> str:
    return name.rstrip("0123456789")
