"""Determine what forgetting a contact deletes, and what it keeps."""

from dataclasses import dataclass

from msgbrowse.domain.names import is_handle, is_strict_match, make_match_key
from msgbrowse.domain.records import ConversationKind, NameOrigin
from msgbrowse.models import Contact, Conversation
from msgbrowse.repositories.participants import GroupMember
from msgbrowse.services.contacts.lookup import find_contact
from msgbrowse.services.contacts.suggestions import suggest_merges
from msgbrowse.services.unit_of_work import UnitOfWork


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupMembership:
    """A sender label in a conversation that is not the contact's own."""

    conversation: Conversation
    member: GroupMember
    message_count: int


@dataclass(frozen=True, slots=True, kw_only=True)
class ErasurePlan:
    contact: Contact
    same_handle_contacts: list[Contact]  # unmerged group members who send from one of the contact's handles
    conversations: list[Conversation]
    memberships: list[GroupMembership]
    fact_count: int
    # These are kept.
    ambiguous_memberships: list[GroupMembership]  # another person may have written some of the messages
    similar_contacts: list[Contact]  # not merged with the contact, but with a handle, name or card in common


def plan_erasure(uow: UnitOfWork, reference: str | int) -> ErasurePlan:
    """Return the plan for the contact with this ID or name. Changes nothing."""
    # Otherwise repeating the command would erase the next contact that has the word.
    contact = find_contact(uow, reference, require_unique_word=True)
    same_handle_contacts = _find_members_by_handle(uow, contact)
    contact_ids = {contact.id, *(other.id for other in same_handle_contacts)}
    names = {row.name for row in uow.contacts.list_names(contact_ids)}
    members = uow.contacts.participants.list_members(uow.listings.find_conversation_ids(), names)
    conversation_ids = {member.conversation_id for member in members} | {c.id for c in contact.conversations}
    conversations = {c.id: c for c in uow.conversations.list_conversations(conversation_ids)}
    joined_ids = {member.conversation_id for member in members if member.contact_id in contact_ids}
    own_conversations = [
        c
        for c in conversations.values()
        if c.contact_id == contact.id
        or (
            c.kind in (ConversationKind.UNSURE, ConversationKind.JUNK)
            and c.id in joined_ids
            and c.name in names
        )
    ]
    apps = {c.app for c in (*own_conversations, *(conversations[id_] for id_ in joined_ids))}
    memberships: list[GroupMembership] = []
    ambiguous: list[GroupMembership] = []
    for member in members:
        conversation, is_linked = conversations[member.conversation_id], member.contact_id in contact_ids
        if conversation in own_conversations or conversation.app not in apps:
            continue
        if is_linked or (member.ambiguous and conversation.kind != ConversationKind.DIRECT):
            count = uow.contacts.forgetting.count_messages(conversation.id, member.label)
            # A contact that consists only of an ambiguous label has no other messages, so the user means these.
            is_deleted = is_linked and not (member.ambiguous and own_conversations)
            (memberships if is_deleted else ambiguous).append(
                GroupMembership(conversation=conversation, member=member, message_count=count)
            )
    suggestions = suggest_merges(
        uow, contact.id, {m.contact_id for m in members if m.contact_id and not m.ambiguous}
    )
    similar_ids = {side.id for suggestion in suggestions for side in (suggestion.keep, suggestion.other)}
    return ErasurePlan(
        contact=contact,
        same_handle_contacts=same_handle_contacts,
        conversations=own_conversations,
        memberships=memberships,
        fact_count=uow.contacts.forgetting.count_facts(contact_ids),
        ambiguous_memberships=ambiguous,
        similar_contacts=list(uow.contacts.list_contacts(similar_ids.difference(contact_ids))),
    )


def list_own_handles(uow: UnitOfWork, contact_id: int) -> list[str]:
    """Return the contact's handles, except those from a card that other cards also list, such as a landline."""
    own_card_keys = {
        make_match_key(card.name) for card in uow.contacts.cards.list_contact_cards([contact_id])
    }
    shared_keys = {
        make_match_key(handle)
        for card in uow.contacts.cards.list_cards()
        if make_match_key(card.name) not in own_card_keys
        for handle in card.handles
    }
    return [
        row.name
        for row in uow.contacts.list_names([contact_id])
        if is_handle(row.name) and not (row.origin == NameOrigin.CARD and row.key in shared_keys)
    ]


def _find_members_by_handle(uow: UnitOfWork, contact: Contact) -> list[Contact]:
    """Return the other contacts without a direct conversation that send from a handle of `contact`."""
    handles = list_own_handles(uow, contact.id)
    declined = uow.contacts.list_declined_merges()
    ids = {
        row.contact_id
        for row in uow.contacts.find_names_by_key(handles)
        if row.origin == NameOrigin.EXPORT and any(is_strict_match(handle, row.name) for handle in handles)
    }
    return [
        other
        for other in uow.contacts.list_contacts(ids - {contact.id})
        if not other.conversations and {other.id, contact.id} not in declined
    ]
