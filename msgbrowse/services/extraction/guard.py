"""Recheck the exclusions before each request, because the user can change them during a run of several hours."""

import threading
import time
from collections.abc import Iterable, Sequence

from msgbrowse.llm.errors import ConversationExcludedError
from msgbrowse.services.contacts.lookup import require_matched_entries
from msgbrowse.services.contacts.repeated_text import find_withheld_message_ids
from msgbrowse.services.extraction.speakers import Speaker
from msgbrowse.services.unit_of_work import UnitOfWork, UnitOfWorkFactory

REFRESH_INTERVAL_SECONDS = 0.2


class ExclusionMonitor:
    """Tracks the conversations that may no longer be sent. Thread-safe."""

    def __init__(self, uow_factory: UnitOfWorkFactory, speakers: Sequence[Speaker]) -> None:
        # This set only grows, so reading a partially saved settings file cannot unblock a conversation.
        self.blocked_conversation_ids: set[int] = set()
        self._uow_factory = uow_factory
        self._watched_keys = {speaker.key for speaker in speakers}
        self._excluded_ids: tuple[set[int], set[int]] | None = None  # of conversations and of contacts
        self._refreshed_at = float("-inf")
        self._lock = threading.Lock()

    def require_allowed(self, conversation_ids: Iterable[int]) -> None:
        """Raise `ConversationExcludedError` if one of `conversation_ids` is blocked."""
        with self._lock:
            if time.monotonic() - self._refreshed_at >= REFRESH_INTERVAL_SECONDS:
                self._refresh_blocked_ids()
                self._refreshed_at = time.monotonic()
        if not self.blocked_conversation_ids.isdisjoint(conversation_ids):
            raise ConversationExcludedError

    def _refresh_blocked_ids(self) -> None:
        """Reload the exclusions. One excluded member blocks a whole group, because other prompts may quote them."""
        with self._uow_factory.begin_read() as uow:
            require_matched_entries(uow)
            exclusions = uow.exclusions
            allowed = {
                (id_, "")
                for id_ in uow.facts.extraction.get_direct_conversation_ids()
                - exclusions.unsent_conversations.keys()
            }
            allowed |= {(member.conversation_id, member.label) for member in exclusions.readable_members}
            self._block_repeated_text(uow)
        self.blocked_conversation_ids |= {
            conversation_id for conversation_id, _ in self._watched_keys - allowed
        }
        self._watched_keys |= allowed  # facts from a person's other conversations are compared too

    def _block_repeated_text(self, uow: UnitOfWork) -> None:
        """If somebody was excluded since the last refresh, block the conversations that quote excluded text.

        The run's plan withholds single messages, but only for the exclusions at its start.
        """
        previous_ids = self._excluded_ids
        self._excluded_ids = set(uow.exclusions.private_conversations), set(uow.exclusions.private_contacts)
        if previous_ids not in (None, self._excluded_ids):
            watched_ids = {conversation_id for conversation_id, _ in self._watched_keys}
            self.blocked_conversation_ids |= {
                id_ for id_ in watched_ids if find_withheld_message_ids(uow, [id_])
            }
