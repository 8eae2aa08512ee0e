"""Store one parsed conversation, as a new row or into the stored conversation that it continues."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice

from msgbrowse.domain.automation import is_automated_sender
from msgbrowse.domain.choices import OmissionReason
from msgbrowse.domain.names import is_handle, make_app_key
from msgbrowse.domain.records import ConversationKind, ParsedConversation, ParsedMessage
from msgbrowse.models import Conversation
from msgbrowse.repositories.imports import ConversationKeyRow
from msgbrowse.repositories.messages import StoredMessage
from msgbrowse.services.contacts.kinds import set_kind
from msgbrowse.services.contacts.naming import set_display_name
from msgbrowse.services.importing.history import (
    ConversationMatch,
    add_messages,
    correct_timestamps,
    is_older_export,
    match_adjacent_messages,
    merge_stored_edits,
    update_messages,
)
from msgbrowse.services.importing.joining import apply_join, hold_possible_groups
from msgbrowse.services.importing.matching import ConversationMatcher, ExportOrigin, MatchingPass, MatchResult
from msgbrowse.services.importing.participants import ParticipantResolver
from msgbrowse.services.unit_of_work import UnitOfWork

_SINGLE_PEER_KINDS = (ConversationKind.DIRECT, ConversationKind.UNSURE, ConversationKind.JUNK)


@dataclass(frozen=True, slots=True, kw_only=True)
class StoreResult:
    match: ConversationMatch
    added_count: int
    updated_count: int

    @property
    def conversation_id(self) -> int:
        return self.match.conversation_id


class ConversationWriter:
    """Stores conversations in one transaction. `commit` adds all new messages to the search index."""

    def __init__(self, uow: UnitOfWork, matcher: ConversationMatcher, resolver: ParticipantResolver) -> None:
        self.uow, self.matcher, self.resolver = uow, matcher, resolver
        self.last_indexed_id = uow.messages.get_last_id()
        self.pending_names: list[tuple[int, str]] = []
        self.joined_ids: dict[int, int] = {}  # ID of a joined conversation -> ID of the kept one
        self.held_conversations: list[tuple[int, str]] = []

    def identify_conversation(
        self, parsed: ParsedConversation, origin: ExportOrigin, matching_pass: MatchingPass
    ) -> MatchResult:
        """Match `parsed` to a stored conversation. If it proves that several are one, join those first."""
        while (match_result := self.matcher.match_conversation(parsed, origin, matching_pass)).ids_to_join:
            self.flush()
            self._update_search_index()
            kept, *others = self.uow.conversations.list_conversations(match_result.ids_to_join)
            for other in others:
                self.joined_ids[other.id] = kept.id
                apply_join(self.uow, kept, other)
            self.matcher.reload_index()
        return match_result

    def store_conversation(
        self, origin: ExportOrigin, parsed: ParsedConversation, match_result: MatchResult
    ) -> StoreResult:
        """Insert or update the conversation, its messages and its participants, without committing."""
        imports = self.uow.imports
        updated = 0
        if (match := match_result.match) is None:
            key_row = ConversationKeyRow(
                source=origin.source,
                name=parsed.name,
                key=self.matcher.allocate_key(origin.source, parsed),
                native_id=parsed.native_id,
            )
            identity_id, contact_id = (
                self.resolver.resolve_peer(make_app_key(origin.source, parsed.app), parsed)
                if parsed.kind == ConversationKind.DIRECT
                else (None, None)
            )
            conversation_id = imports.create_conversation(
                origin.source,
                key_row.key,
                parsed,
                identity_id,
                contact_id,
                _is_automated(origin.source, parsed, []),
            )
            match = ConversationMatch(conversation_id=conversation_id, stored_messages=[], mapping={})
            self.resolver.record_senders(match, identity_id, parsed)
            added = add_messages(self.uow, match, key_row.key, parsed.messages)
            for older_id, similarity in match_result.join_candidates:
                self.uow.conversations.joins.add_suggestion(older_id, match.conversation_id, similarity)
        else:
            key = self.matcher.conversations[match.conversation_id].key
            if not match.is_prefix:
                match, updated = self._update_stored_messages(match, parsed)
            if added := add_messages(self.uow, match, key, parsed.messages):
                imports.relink_citations(match.conversation_id, self.uow.messages.get_last_id() - added)
            conversation = self._update_metadata(match, parsed)
            key_row = ConversationKeyRow(
                source=origin.source, name=conversation.name, key=key, native_id=conversation.native_id
            )
        self.matcher.claim_conversation(match.conversation_id, key_row, origin, parsed)
        labels = (
            {m.sender for m in parsed.messages if not m.is_owner}
            if parsed.kind == ConversationKind.DIRECT
            else set()
        )
        names = {parsed.name, parsed.peer_name, *parsed.aliases, *labels}
        self.pending_names += [(match.conversation_id, name) for name in names if name]
        return StoreResult(match=match, added_count=added, updated_count=updated)

    def flush(self) -> None:
        """Write the buffered conversation names and participants."""
        self.uow.conversations.add_names(self.pending_names)
        self.pending_names = []
        self.resolver.flush()

    def commit(self, concurrent_task: Callable[[], object] = lambda: None) -> None:
        """Write the buffers, index the new messages, set `held_conversations`, and commit.

        SQLite releases the GIL, so `concurrent_task` runs in a thread meanwhile.
        """
        self.flush()
        fill_index = self.uow.messages.index.prepare_indexing_after(self.last_indexed_id)
        with ThreadPoolExecutor(1) as executor:
            future = executor.submit(concurrent_task)
            fill_index()
            self.held_conversations = hold_possible_groups(self.uow)
            self.uow.commit()
        future.result()

    def _update_stored_messages(
        self, match: ConversationMatch, parsed: ParsedConversation
    ) -> tuple[ConversationMatch, int]:
        """Apply the corrections and edits in `parsed`. Return the resulting match and the number of updates."""
        self._update_search_index()  # an update requires the message to be in the search index
        match, updated_count = correct_timestamps(
            self.uow, match_adjacent_messages(match, parsed), parsed.messages
        )
        updated_count += update_messages(self.uow, match, parsed.messages)
        return merge_stored_edits(self.uow, match, parsed.messages), updated_count

    def _update_search_index(self) -> None:
        """Add the messages inserted since the last call to the search index."""
        last_id = self.uow.messages.get_last_id()
        if last_id > self.last_indexed_id:
            fill_index = self.uow.messages.index.prepare_indexing_after(self.last_indexed_id)
            fill_index()
            self.last_indexed_id = last_id

    def _update_metadata(self, match: ConversationMatch, parsed: ParsedConversation) -> Conversation:
        """Update the stored name, kind, native ID and media roots from `parsed`, except what the user set."""
        conversation = self.uow.imports.load_conversation(match.conversation_id)
        if not (conversation.native_id and self.matcher.is_joined(conversation.id)):
            _set_if_changed(conversation, native_id=parsed.native_id or conversation.native_id)
        media_roots = list(dict.fromkeys([str(parsed.media_root), *conversation.media_roots]))
        _set_if_changed(conversation, media_roots=media_roots)
        if (
            parsed.kind != conversation.kind
            and not conversation.kind_by_user
            and _should_update_kind(conversation, match, parsed)
        ):
            set_kind(self.uow, conversation, parsed.kind)
        _update_flags(conversation, match, parsed)
        # A file whose name no longer contains the peer's name was renamed manually.
        is_renamed_file = (conversation.kind, parsed.kind) == (
            ConversationKind.DIRECT,
            ConversationKind.UNSURE,
        )
        if not (
            is_renamed_file
            or is_older_export(match, parsed.messages)
            or self.matcher.was_joined_as(conversation.id, parsed.name)
        ):
            _apply_export_name(conversation, parsed)
        self.resolver.record_senders(match, conversation.identity_id, parsed)
        self.uow.session.flush()
        return conversation


def _set_if_changed(conversation: Conversation, **values: object) -> None:
    """Set the attributes that differ. Assigning an equal value marks the entity dirty, which costs a flush."""
    for name, value in values.items():
        if getattr(conversation, name) != value:
            setattr(conversation, name, value)


def _is_automated(
    source: str, parsed: ParsedConversation, stored: Iterable[StoredMessage | ParsedMessage]
) -> bool:
    """Return whether `parsed` is a direct conversation with a bot or a business. `stored` is its earlier history."""
    if parsed.kind != ConversationKind.DIRECT:
        return False
    messages = chain(((m.is_owner, m.body) for m in stored), ((m.is_owner, m.body) for m in parsed.messages))
    return parsed.is_automated or is_automated_sender(source, parsed.name, parsed.native_id, messages)


def _update_flags(conversation: Conversation, match: ConversationMatch, parsed: ParsedConversation) -> None:
    """Update `is_automated`, and `hold_reason`, which stops a conversation that may be a group from being sent."""
    if not conversation.automated_by_user and parsed.kind == ConversationKind.DIRECT:
        stored = match.stored_messages
        history = islice(parsed.messages, len(stored)) if match.is_prefix else stored
        _set_if_changed(conversation, is_automated=_is_automated(conversation.source, parsed, history))
    if conversation.hold_reason == OmissionReason.OLD_IMPORT and conversation.kind == parsed.kind:
        conversation.hold_reason = None
    is_marked_direct = conversation.kind_by_user and conversation.kind == ConversationKind.DIRECT
    if is_marked_direct and parsed.kind in (ConversationKind.GROUP, ConversationKind.MIXED):
        known_senders = {p.label for p in conversation.participants}
        known_senders.update(parsed.messages[i].sender or "" for i in match.mapping)  # possibly relabelled
        if any(
            m.body and m.sender and not m.is_owner and m.sender not in known_senders for m in parsed.messages
        ):
            conversation.hold_reason = OmissionReason.NEW_SENDERS


def _apply_export_name(conversation: Conversation, parsed: ParsedConversation) -> None:
    """Take the name from `parsed`, and the peer's display name unless a handle would replace a name."""
    stored_peer_name, peer_name = conversation.person or conversation.name, parsed.peer_name or parsed.name
    _set_if_changed(conversation, name=parsed.name)
    if (
        peer_name != stored_peer_name
        and (is_handle(stored_peer_name) or not is_handle(peer_name))
        and parsed.kind == ConversationKind.DIRECT
    ):
        conversation.person = peer_name
        contact = conversation.contact
        if contact and contact.display_name == stored_peer_name and not contact.named_by_user:
            set_display_name(contact, peer_name)


def _should_update_kind(
    conversation: Conversation, match: ConversationMatch, parsed: ParsedConversation
) -> bool:
    """Return whether `parsed.kind` replaces the stored kind. A shorter export or a renamed file never does."""
    matched_messages = [match.stored_messages[j] for j in match.mapping.values()]
    stored_senders, incoming_senders, matched_senders = (
        {m.sender for m in messages if not m.is_owner and not m.is_system}
        for messages in (match.stored_messages, parsed.messages, matched_messages)
    )
    # Only the app's database can mark junk.
    if ConversationKind.JUNK in (parsed.kind, conversation.kind) and parsed.native_id:
        return conversation.kind in _SINGLE_PEER_KINDS and not is_older_export(match, parsed.messages)
    if conversation.kind == ConversationKind.JUNK:
        return False
    if parsed.kind == ConversationKind.GROUP:
        return not incoming_senders <= stored_senders
    has_all_senders = stored_senders <= incoming_senders | matched_senders
    if (conversation.kind, parsed.kind) == (ConversationKind.DIRECT, ConversationKind.UNSURE):
        same_file_name = parsed.name == conversation.name
        return same_file_name and has_all_senders and bool(parsed.native_id or not conversation.native_id)
    if (conversation.kind, parsed.kind) == (
        ConversationKind.UNSURE,
        ConversationKind.DIRECT,
    ) and stored_senders:
        # The stored kind may be based on a notice, such as a group's creation, that a shorter export lacks.
        notices = sum(m.is_system for m in match.stored_messages)
        return has_all_senders and notices == sum(m.is_system for m in matched_messages)
    return bool(incoming_senders) and not stored_senders
