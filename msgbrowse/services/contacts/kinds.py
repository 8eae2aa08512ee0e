"""Set a conversation's kind: direct, group or notes to self."""

from msgbrowse.domain.records import ConversationKind, NameOrigin
from msgbrowse.errors import UserError
from msgbrowse.models import Conversation, Identity
from msgbrowse.services.contacts.lookup import find_conversation
from msgbrowse.services.unit_of_work import UnitOfWork

_MAX_NAMES_IN_WARNING = 5


def mark_conversation(uow: UnitOfWork, reference: str | int, kind: ConversationKind) -> Conversation:
    """Set the kind as the user's decision, which no import changes, and commit. `reference` is an ID or a name.

    Also clears `hold_reason` and, for a direct conversation, the automated flag.
    """
    conversation = find_conversation(uow, reference)
    conversation.kind_by_user, conversation.hold_reason = True, None
    if kind == ConversationKind.DIRECT:
        conversation.is_automated, conversation.automated_by_user = False, True
    set_kind(uow, conversation, kind)
    uow.commit()
    return conversation


def mark_automated(uow: UnitOfWork, reference: str | int) -> Conversation:
    """Record that a direct conversation is with an automated sender, and commit. No import changes it."""
    conversation = find_conversation(uow, reference)
    if conversation.kind == ConversationKind.UNSURE:
        conversation.kind_by_user = True
        set_kind(uow, conversation, ConversationKind.DIRECT)
    if conversation.kind != ConversationKind.DIRECT:
        raise UserError(f"{conversation.name} is not a one-to-one chat, so it has no single sender.")
    conversation.is_automated = conversation.automated_by_user = True
    uow.commit()
    return conversation


def get_marking_warning(uow: UnitOfWork, conversation: Conversation, kind: ConversationKind) -> str | None:
    """Return a warning if setting `kind` would attribute several senders to one person, or else None."""
    if kind != ConversationKind.DIRECT or (conversation.kind == kind and not conversation.hold_reason):
        return None
    members = uow.contacts.participants.list_members([conversation.id])
    names = list({member.contact_id or member.label: member.name for member in members}.values())
    if (
        len(names) < 2
        and conversation.kind != ConversationKind.MIXED
        and not any(m.ambiguous for m in members)
    ):
        return None
    listed = ", ".join(names[:_MAX_NAMES_IN_WARNING]) + (
        " and others" if names[_MAX_NAMES_IN_WARNING:] else ""
    )
    return (
        f'Several people wrote in "{conversation.name}"{listed and f" ({listed})"}. As a one-to-one chat, all '
        "their lines are sent to the model, and the facts are credited to one person. To have a group read "
        "member by member, name it in `facts.groups` instead."
    )


def set_kind(uow: UnitOfWork, conversation: Conversation, kind: ConversationKind) -> None:
    """Set the kind, link or unlink the conversation's contact, and recount its senders, without committing.

    A conversation that becomes direct may get a new contact. One that stops being direct keeps its identity, but its
    facts are hidden.
    """
    conversation.kind = kind
    if kind == ConversationKind.DIRECT and conversation.identity is None:
        conversation.identity = _resolve_peer_identity(uow, conversation)
    if identity := conversation.identity:
        conversation.contact = identity.contact if kind == ConversationKind.DIRECT else None
        identity.contact.facts_revision += 1
    uow.session.flush()
    uow.messages.update_sender_counts(conversation.id)


def _resolve_peer_identity(uow: UnitOfWork, conversation: Conversation) -> Identity:
    """Return the peer identity for a conversation that becomes direct, and add the conversation's names to it.

    This is its only sender, unless that identity already has a conversation, which only a merge may combine with this
    one. Otherwise a contact is created. Participants keep their identities, so an excluded sender still blocks the
    conversation.
    """
    senders = {participant.identity for participant in conversation.participants}
    has_one_sender = len(senders) == 1
    identity = senders.pop() if has_one_sender else None
    name = conversation.person or (
        conversation.participants[0].label if has_one_sender else conversation.name
    )
    if identity is None or uow.conversations.find_by_identity(identity.id):
        identity = uow.session.get_one(Identity, uow.contacts.create_contact(name))
    labels = [
        participant.label for participant in conversation.participants if participant.identity is identity
    ]
    uow.contacts.add_names(((identity.id, n) for n in (name, conversation.name, *labels)), NameOrigin.EXPORT)
    return identity
