"""Decide from the shared messages whether a parsed conversation continues a stored one. Weak evidence means no."""

from dataclasses import replace
from difflib import SequenceMatcher

from msgbrowse.domain.records import ParsedConversation
from msgbrowse.domain.timestamps import extract_seconds_text
from msgbrowse.repositories.joins import Similarity
from msgbrowse.services.importing.alignment import compute_agreement
from msgbrowse.services.importing.history import ConversationMatch, may_be_edit
from msgbrowse.services.importing.samples import get_time_range

_MIN_SHARED_MESSAGES = 3  # shared messages; a greeting and its reply can be equal in two chats
_MIN_LONG_HISTORY = 8  # shared messages
_MIN_LONG_AGREEMENT = 0.8  # allows for edits and deletions
_MIN_PEER_CHARACTERS = 30  # characters written by the peer, about twice a greeting
_MIN_EDIT_SIMILARITY = 0.6  # the fraction of a body that a small edit leaves unchanged
_MAX_COMPARED_CHARACTERS = 500  # comparing bodies takes quadratic time


class HistoryOverlap:
    """The messages that a parsed conversation and a stored one have in common."""

    def __init__(self, match: ConversationMatch, parsed: ParsedConversation) -> None:
        self.match, self.parsed = match, parsed
        self.shared = [message for i in match.mapping if not (message := parsed.messages[i]).is_system]
        # The owner's messages are weaker evidence, because one text can be sent to many people.
        self.peer_bodies = {m.body for m in self.shared if m.body and not m.is_owner}
        self.agreement = compute_agreement(match.mapping, match.stored_messages, parsed.messages)
        self.is_containment = 0 < len(match.mapping) == min(len(match.stored_messages), len(parsed.messages))

    @property
    def strength(self) -> tuple[bool, float]:
        """A sort key: the overlap with the higher value is the better match."""
        return bool(self.peer_bodies), self.agreement

    def is_continuation(self) -> bool:
        """Return whether the overlap identifies the stored conversation, given that the names are equal."""
        if self.is_containment or self._differs_by_one_edit():
            return True
        has_exact_timestamp = any(
            extract_seconds_text(m.ts) and m.body and not m.is_owner for m in self.shared
        )
        if has_exact_timestamp and self.agreement >= 1 / 2:
            return True
        same_first_message = bool(self.shared) and self.match.mapping.get(0) == 0
        return self.agreement > 1 / 2 and (same_first_message or len(self.shared) >= _MIN_SHARED_MESSAGES)

    def is_continuation_of_part(self) -> bool:
        """Like `is_continuation`, for a joined conversation: messages of its other parts are ignored."""
        is_prefix_stored = max(self.match.mapping, default=0) == len(self.match.mapping) - 1
        return is_prefix_stored and (bool(self.peer_bodies) or len(self.shared) > 1)

    def is_long_history(self, is_joined: bool) -> bool:
        """Return whether the overlap identifies the stored conversation even if the names differ."""
        agreement_ratio = self.agreement
        if is_joined:  # ignore the messages of the other joined parts
            agreement_ratio = max(
                agreement_ratio, len(self.match.mapping) / (max(self.match.mapping, default=0) + 1)
            )
        return (
            len(self.shared) >= _MIN_LONG_HISTORY
            and len(self.peer_bodies) >= _MIN_SHARED_MESSAGES
            and agreement_ratio >= _MIN_LONG_AGREEMENT
        )

    def exceeds_greetings(self) -> bool:
        return bool(self.peer_bodies) and len(self.shared) >= _MIN_SHARED_MESSAGES

    def is_complete_copy(self) -> bool:
        """Return whether one short history contains the other, including several messages from the peer."""
        bodies = self.peer_bodies
        return self.is_containment and len(bodies) > 1 and sum(map(len, bodies)) >= _MIN_PEER_CHARACTERS

    def classify_similarity(self, same_name: bool) -> Similarity | None:
        """Return the reason to suggest joining the two conversations, or None if there is none."""
        if same_name:
            return Similarity.NAME if self.shared or not self._is_concurrent() else None
        if self.agreement <= 1 / 2:
            return None
        has_enough_peer_text = sum(map(len, self.peer_bodies)) >= _MIN_PEER_CHARACTERS
        if len(self.shared) >= _MIN_SHARED_MESSAGES or (has_enough_peer_text and self.is_containment):
            return Similarity.HISTORY
        return Similarity.GREETING if self.peer_bodies else None

    def _differs_by_one_edit(self) -> bool:
        """Return whether all stored messages match except one that was slightly edited.

        If that is the only stored message, also maps it in `self.match`.
        """
        stored, incoming, mapping = self.match.stored_messages, self.parsed.messages, self.match.mapping
        if len(mapping) != len(stored) - 1 or len(incoming) < len(stored):
            return False
        index = next(i for i in range(len(stored)) if mapping.get(i) != i)
        old, new = stored[index], incoming[index]
        texts = old.body[:_MAX_COMPARED_CHARACTERS], new.body[:_MAX_COMPARED_CHARACTERS]
        if (
            index in mapping
            or not may_be_edit(old, new)
            or SequenceMatcher(None, *texts).ratio() < _MIN_EDIT_SIMILARITY
        ):
            return False
        if not mapping:  # `match_adjacent_messages` cannot find this pair
            self.match = replace(self.match, mapping={index: index}, edited_indexes={index})
        return True

    def _is_concurrent(self) -> bool:
        """Return whether the time ranges interleave, which is impossible for two parts of one history."""
        if not (stored := self.match.stored_messages):
            return False
        start, end = get_time_range(self.parsed)
        return any(start <= m.ts <= end and m.body for m in stored) and any(
            stored[0].ts <= m.ts <= stored[-1].ts and m.body for m in self.parsed.messages
        )
