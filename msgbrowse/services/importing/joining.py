"""Join two stored conversations, list those that may be one history, and hold those that may continue a group."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from msgbrowse.domain.choices import OmissionReason
from msgbrowse.domain.records import ConversationKind
from msgbrowse.errors import UserError
from msgbrowse.models import Conversation, FactState, Identity
from msgbrowse.repositories.joins import Similarity
from msgbrowse.repositories.messages import StoredMessage
from msgbrowse.services.contacts.continuations import iter_possible_continuations, list_open_joins
from msgbrowse.services.contacts.kinds import set_kind
from msgbrowse.services.contacts.lookup import find_conversation
from msgbrowse.services.contacts.merging import apply_merge
from msgbrowse.services.contacts.naming import set_display_name
from msgbrowse.services.importing.alignment import align_messages, find_insertion_indexes
from msgbrowse.services.importing.history import ConversationMatch, allocate_positions, update_messages
from msgbrowse.services.unit_of_work import UnitOfWork, UnitOfWorkFactory

# If the kinds differ, the earlier one in this list wins, so a conversation with several people is never sent as
# one-to-one.
_KIND_PRECEDENCE = (
    ConversationKind.GROUP,
    ConversationKind.MIXED,
    ConversationKind.SELF,
    ConversationKind.DIRECT,
    ConversationKind.UNSURE,
    ConversationKind.JUNK,
)
_REASONS = {
    Similarity.NAME: "same name, but too little shared history",
    Similarity.HISTORY: "a short shared history",
    Similarity.GREETING: "a message or two in common",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class JoinResult:
    id: int
    name: str
    message_count: int
    duplicate_count: int  # messages that were stored in both conversations


def join_conversations(uow_factory: UnitOfWorkFactory, keep: str | int, other: str | int) -> JoinResult:
    """Move everything of the conversation `other` into `keep`, merge their contacts, and commit.

    Each is an ID or a name. This cannot be undone. Raises UserError if they are from different apps.
    """
    with uow_factory.database.acquire_all_job_locks(), uow_factory.begin_write() as uow:
        kept, removed = find_conversation(uow, keep), find_conversation(uow, other)
        if kept is removed:
            raise UserError(
                f"Both are conversation {kept.id}. Give the ids that `msgbrowse conversations` lists."
            )
        if kept.app != removed.app:
            raise UserError(
                f"These conversations are from two apps, {kept.app} and {removed.app}. "
                "If they are with one person, use `msgbrowse contacts merge`."
            )
        duplicate_count = apply_join(uow, kept, removed)
        uow.commit()
        return JoinResult(
            id=kept.id, name=kept.name, message_count=kept.message_count, duplicate_count=duplicate_count
        )


def apply_join(uow: UnitOfWork, kept: Conversation, other: Conversation) -> int:
    """Move the messages, facts and cursors of `other` into `kept`, and delete it, without committing.

    Their contacts become one. Return the number of duplicate messages, which are dropped.
    """
    kind = min(map(ConversationKind, (kept.kind, other.kind)), key=_KIND_PRECEDENCE.index)
    kind_by_user = any(side.kind_by_user and side.kind == kind for side in (kept, other))
    if kind == ConversationKind.DIRECT:
        for side in (kept, other):
            set_kind(uow, side, kind)
    _join_identities(uow, kept, other)
    duplicate_count = _join_messages(uow, kept, other)
    kept.kind_by_user = kind_by_user
    kept.hold_reason = kept.hold_reason or other.hold_reason
    if not kept.automated_by_user:
        kept.is_automated = other.is_automated and (kept.is_automated or other.automated_by_user)
        kept.automated_by_user = other.automated_by_user
    kept.native_id = kept.native_id or other.native_id
    kept.media_roots = list(dict.fromkeys([*kept.media_roots, *other.media_roots]))
    uow.conversations.joins.replace_conversation(other, kept)
    set_kind(uow, kept, kind)
    uow.contacts.delete_unused_contacts()
    return duplicate_count


def _join_identities(uow: UnitOfWork, kept: Conversation, other: Conversation) -> None:
    """Replace the two peer identities with one, so that a split cannot assign a part to another contact."""
    kept_identity, removed_identity = kept.identity, other.identity
    if kept_identity is None or removed_identity is None:
        kept.identity = kept_identity or removed_identity
        return
    contact, merged = kept_identity.contact, removed_identity.contact
    if contact is not merged:
        if merged.named_by_user and not contact.named_by_user:
            set_display_name(contact, merged.display_name)
            contact.named_by_user = True
        contact.card = contact.card or merged.card
        apply_merge(uow, contact, merged)
    if _was_merged_into(uow, kept_identity, removed_identity):
        kept_identity, removed_identity = removed_identity, kept_identity
    uow.conversations.joins.replace_identity(removed_identity, kept_identity)


def _was_merged_into(uow: UnitOfWork, identity: Identity, ancestor: Identity) -> bool:
    """Return whether `ancestor` is above `identity` in the contact's merge tree."""
    parent = identity.parent_id and uow.contacts.get_identity(identity.parent_id)
    return bool(parent and (parent is ancestor or _was_merged_into(uow, parent, ancestor)))


def _join_messages(uow: UnitOfWork, kept: Conversation, other: Conversation) -> int:
    """Move the messages of `other` into `kept`, drop the duplicates, and return their count."""
    kept_messages, other_messages = (uow.messages.list_messages(side.id) for side in (kept, other))
    parsed_messages = [message.parsed for message in other_messages]
    mapping = align_messages(kept_messages, parsed_messages)
    copies = {other_messages[i].id: kept_messages[j] for i, j in mapping.items()}
    insertions = find_insertion_indexes(mapping, kept_messages, parsed_messages)
    moved_ids = [other_messages[i].id for i in insertions]

    _join_cursors(uow, [(kept.id, kept_messages), (other.id, other_messages)], copies)
    uow.messages.index.remove_messages(list(copies))
    uow.conversations.joins.replace_messages(
        other.id, [(other_messages[i], kept_messages[j]) for i, j in mapping.items()]
    )
    positions, timestamps = allocate_positions(
        uow, kept_messages, list(insertions.values()), [parsed_messages[i] for i in insertions]
    )
    with uow.messages.index.reindex_messages(moved_ids):
        uow.messages.move_messages(kept.id, list(zip(positions, moved_ids, strict=True)))
    uow.messages.update_statistics(kept.id, timestamps)
    update_messages(
        uow,
        ConversationMatch(conversation_id=kept.id, stored_messages=kept_messages, mapping=mapping),
        parsed_messages,
    )
    return len(mapping)


def _join_cursors(
    uow: UnitOfWork, sides: Sequence[tuple[int, Sequence[StoredMessage]]], copies: dict[int, StoredMessage]
) -> None:
    """Keep the later extraction cursor per member, and queue the unprocessed messages before it.

    `sides` holds (conversation ID, messages), the kept conversation first. `copies` maps the ID of each dropped
    duplicate to the message that is kept.
    """
    ids = [conversation_id for conversation_id, _ in sides]
    states = uow.conversations.joins.pop_cursors(ids)
    skipped = {queued.message.id for queued in uow.facts.extraction.list_queued()}
    remaining = {m.id: m for _, messages in sides for m in messages if m.id not in copies}
    for member in {state.member for state in states}:
        cursors = {state.conversation_id: state for state in states if state.member == member}
        model = next(cursors[id_].model for id_ in ids if id_ in cursors)
        processed_ids = {
            copies.get(message.id, message).id
            for id_, messages in sides
            if id_ in cursors and cursors[id_].model == model
            for message in _list_processed_messages(cursors[id_], messages)
            if message.id not in skipped
        }
        if not processed_ids:
            continue
        last = remaining[max(processed_ids)]
        passed = [message for message in remaining.values() if message.id <= last.id]
        state = FactState(conversation_id=ids[0], member=member, model=model, messages_read=len(passed))
        state.last_message_id, state.last_message_hash = last.id, last.hash
        candidate_ids = (m.id for m in passed if m.body and not m.is_owner and member in ("", m.sender))
        uow.conversations.joins.add_cursor(state, pending_message_ids=set(candidate_ids) - processed_ids)


def _list_processed_messages(cursor: FactState, messages: Sequence[StoredMessage]) -> list[StoredMessage]:
    """Return the messages up to `cursor`, or none if the cursor's message no longer exists."""
    last_id = min((m.id for m in messages if m.hash == cursor.last_message_hash), default=0)
    return [message for message in messages if message.id <= last_id]


@dataclass(frozen=True, slots=True, kw_only=True)
class JoinCandidate:
    """A row of `conversations suggest`. The field names are its JSON keys."""

    keep_id: int
    keep: str
    other_id: int
    other: str
    reason: str


def list_join_candidates(uow: UnitOfWork) -> list[JoinCandidate]:
    return [
        JoinCandidate(keep_id=a.id, keep=a.name, other_id=b.id, other=b.name, reason=_REASONS[similarity])
        for a, b, similarity in list_open_joins(uow)
    ]


def hold_possible_groups(uow: UnitOfWork) -> list[tuple[int, str]]:
    """Stop sending each direct conversation that may continue one that the user marked as not direct.

    Sets its kind to UNSURE, without committing. Returns (ID, name) for each.
    """
    held = []
    for conversation, other in iter_possible_continuations(list_open_joins(uow)):
        if other.kind_by_user and other.kind != ConversationKind.DIRECT and not conversation.kind_by_user:
            set_kind(uow, conversation, ConversationKind.UNSURE)
            held.append((conversation.id, conversation.name))
    return held


def preserve_holds(uow: UnitOfWork, deleted_ids: Collection[int]) -> None:
    """Set to UNSURE each conversation that is omitted only because it may continue one of `deleted_ids`.

    Call this before deleting those, which also deletes the join suggestions that cause the omission.
    """
    omissions = uow.exclusions.private_conversations
    for conversation, other in iter_possible_continuations(list_open_joins(uow)):
        omission = omissions.get(conversation.id)
        is_held = omission is not None and omission.reason != OmissionReason.EXCLUDED
        if is_held and other.id in deleted_ids and other.id in omissions:
            set_kind(uow, conversation, ConversationKind.UNSURE)
