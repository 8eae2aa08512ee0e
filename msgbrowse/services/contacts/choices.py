"""Switch contacts and groups on or off for extraction, and list the decisions that wait for the user.

A switch edits the data directory's config.yaml, and binds the entry to the one contact or group that was meant.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from msgbrowse.config.editing import add_list_entries, remove_list_entries
from msgbrowse.config.layers import EXCLUDE_KEY, GROUPS_KEY
from msgbrowse.database.snapshot_cache import cache_until_write
from msgbrowse.domain.choices import Binding, BindingEffect, Omission, OmissionReason
from msgbrowse.domain.records import ConversationKind
from msgbrowse.domain.text import normalize_input_line
from msgbrowse.errors import UserError
from msgbrowse.models import Contact, Conversation
from msgbrowse.repositories.participants import GroupMember
from msgbrowse.services.contacts.bindings import GROUP_KINDS, resolve_entries, store_bindings
from msgbrowse.services.contacts.exclusion import describe_hold
from msgbrowse.services.contacts.lookup import (
    find_contact,
    find_contact_ids_by_name,
    find_conversation,
    find_conversation_ids_by_name,
)
from msgbrowse.services.unit_of_work import UnitOfWork, UnitOfWorkFactory

_MEMBER_HOLDS = (
    OmissionReason.SHARED_NAME,
    OmissionReason.POSSIBLE_RELABEL,
    OmissionReason.POSSIBLY_FORGOTTEN,
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Choice:
    """The state of one switch."""

    is_read: bool
    omission: Omission | None = None  # None if it is read, or is a group that was not chosen
    locking_layer: str | None = None  # the variable or file, outside the data directory, that keeps it off


@dataclass(frozen=True, slots=True, kw_only=True)
class PendingDecision:
    """A conversation, or one member of a group, that is not read until the user answers."""

    conversation_id: int
    conversation_name: str
    source: str
    contact_id: int | None
    member_name: str | None  # set if only this member waits
    omission: Omission


def get_contact_choice(uow: UnitOfWork, contact_id: int) -> Choice:
    """Return the state of a contact's switch. Runs no query once `uow.exclusions` is computed."""
    return _make_choice(uow, uow.exclusions.contacts.get(contact_id))


def get_group_choice(uow: UnitOfWork, conversation_id: int) -> Choice:
    """Return the state of a group's switch. Runs no query once `uow.exclusions` is computed."""
    omission = uow.exclusions.unsent_conversations.get(conversation_id)
    if omission or conversation_id in uow.exclusions.groups:
        return _make_choice(uow, omission)
    return Choice(is_read=False, locking_layer=uow.settings.layers.groups)


def _make_choice(uow: UnitOfWork, omission: Omission | None) -> Choice:
    is_excluded = omission and omission.entry and omission.reason == OmissionReason.EXCLUDED
    layers = (
        uow.exclusions.exclude_entries[omission.entry] if omission and omission.entry and is_excluded else []
    )
    return Choice(is_read=omission is None, omission=omission, locking_layer=next(iter(layers), None))


def get_automated_conversation_ids(uow: UnitOfWork) -> set[int]:
    return {row.id for row in uow.conversations.list_flagged() if row.is_automated}


@cache_until_write
def count_pending_decisions(uow: UnitOfWork) -> int:
    return len(_list_holds(uow))


def _list_holds(uow: UnitOfWork) -> list[tuple[int, GroupMember | None, Omission]]:
    """Return (conversation ID, member, omission) for everything that is not sent until the user decides.

    The member is None for a whole conversation.
    """
    exclusions = uow.exclusions
    omissions = {
        id_: describe_hold(id_, OmissionReason.UNSURE_KIND)
        for id_ in uow.conversations.list_unsure_ids()
        if id_ not in exclusions.groups and id_ not in exclusions.conversations
    }
    omissions |= exclusions.held_conversations
    omissions |= {
        id_: omission
        for id_, omission in exclusions.conversations.items()
        if omission.reason == OmissionReason.POSSIBLE_CONTINUATION
    }
    return [(id_, None, omission) for id_, omission in sorted(omissions.items())] + [
        (member.conversation_id, member, omission)
        for member, omission in exclusions.members.items()
        if omission and omission.reason in _MEMBER_HOLDS
    ]


def list_pending_decisions(uow: UnitOfWork, max_count: int | None = None) -> list[PendingDecision]:
    """Return up to `max_count` conversations and group members that are not sent until the user decides."""
    pending = _list_holds(uow)[:max_count]
    conversations = {c.id: c for c in uow.conversations.list_conversations(id_ for id_, _, _ in pending)}
    return [
        PendingDecision(
            conversation_id=id_,
            conversation_name=conversations[id_].title,
            source=conversations[id_].source,
            contact_id=(member or conversations[id_]).contact_id,
            member_name=member.name if member else None,
            omission=omission,
        )
        for id_, member, omission in pending
    ]


def exclude_contact(uow_factory: UnitOfWorkFactory, reference: str | int) -> None:
    """Add the contact to the exclude list in config.yaml, and commit. No other contact is affected.

    `reference` is an ID or a name. An entry that already covers the contact is reused: it is bound to all their
    identities, so that it outlasts a split, and copied to config.yaml if it is from another settings layer.
    """
    with uow_factory.begin_write() as uow:
        contact = find_contact(uow, reference)
        if not (bindings := _list_exclusion_bindings(uow, contact, contact.conversations)):
            _add_exclude_entries(uow, [contact], [])
            return
        layers_by_entry = uow.exclusions.exclude_entries
        entry = min((binding.entry for binding in bindings), key=lambda entry: bool(layers_by_entry[entry]))
        uow.contacts.choices.add_bindings(
            b for b in _build_identity_bindings(entry, contact) if b not in bindings
        )
        uow.commit()
        if layers_by_entry[entry]:
            add_list_entries(uow.settings.data_dir, EXCLUDE_KEY, [entry])


def include_contact(
    uow_factory: UnitOfWorkFactory, reference: str | int, *, lift_remembered: bool = False
) -> None:
    """Allow the contact's messages to be sent to the model. Edits config.yaml, and commits.

    Removes their exclusion, their automated flag, and the holds on them as a group member. Other people whom the same
    entry covers stay excluded. `lift_remembered` also removes an entry that is remembered from a settings layer that
    is not in force now. Raises `UserError` with the reason if the contact is still omitted.
    """
    with uow_factory.begin_write() as uow:
        contact = find_contact(uow, reference)
        contact_id = contact.id
        _lift_exclusion(uow, contact, contact.conversations, lift_remembered)
    with uow_factory.begin_write() as uow:
        contact = uow.session.get_one(Contact, contact_id)
        for conversation in contact.conversations:
            if conversation.is_automated:
                conversation.is_automated, conversation.automated_by_user = False, True
        uow.commit()
        for member, omission in uow.exclusions.members.items():
            if member.contact_id == contact.id and omission and omission.reason in _MEMBER_HOLDS:
                uow.contacts.participants.pin_member(member.conversation_id, member.label)
                for other in uow.contacts.list_contacts(omission.other_contact_ids):
                    uow.contacts.decline_merge(contact, other)
        uow.commit()
        if omission := uow.exclusions.contacts.get(contact.id):
            raise UserError(f"{contact.display_name} is still left out: {omission}.")


def lift_unmatched_entry(uow_factory: UnitOfWorkFactory, entry: str) -> bool:
    """Delete the remembered exclude `entry` and commit, if it matches nobody and is in no current setting.

    Return whether it was deleted.
    """
    with uow_factory.begin_write() as uow:
        if (
            entry not in uow.exclusions.unmatched_exclusions
            or entry in uow.settings.journal.exclude_conversations
        ):
            return False
        uow.contacts.choices.delete_remembered_entry(entry)
        uow.commit()
        return True


def include_group(
    uow_factory: UnitOfWorkFactory, reference: str | int, *, lift_remembered: bool = False
) -> None:
    """Allow one group's messages to be sent to the model: add it to facts.groups in config.yaml, and commit.

    Also removes its exclusion. Other groups of that name are not affected.
    """
    with uow_factory.begin_write() as uow:
        group = _find_group(uow, reference)
        group_id = group.id
        _lift_exclusion(uow, None, [group], lift_remembered)
    with uow_factory.begin_write() as uow:
        group = _find_group(uow, group_id)
        if _set_group_effect(uow, group, BindingEffect.CHOSEN):
            return
        if layer := uow.settings.layers.groups:
            raise UserError(f'facts.groups comes from {layer}. Add "{group.name}" there.')
        entry = _make_entry(uow, group.name, "conversation", group.id, None, [group])
        uow.contacts.choices.delete_bindings(
            b for b in uow.contacts.choices.list_bindings([entry]) if b.effect != BindingEffect.EXCLUDED
        )
        uow.contacts.choices.add_bindings(
            [Binding(entry=entry, effect=BindingEffect.CHOSEN, conversation_id=group.id)]
        )
        uow.commit()
        add_list_entries(uow.settings.data_dir, GROUPS_KEY, [entry])


def exclude_group(uow_factory: UnitOfWorkFactory, reference: str | int) -> None:
    """Stop sending one group's messages to the model, or refuse a group that waits for a decision, and commit.

    An entry of facts.groups that then chooses no group is removed from config.yaml.
    """
    with uow_factory.begin_write() as uow:
        entries = _set_group_effect(uow, _find_group(uow, reference), BindingEffect.REFUSED)
        if uow.settings.layers.groups:
            return
        resolved = resolve_entries(uow)
        unused = entries - {
            b.entry for b in resolved.list_bindings(BindingEffect.CHOSEN) if b.conversation_id
        }
        remove_list_entries(uow.settings.data_dir, GROUPS_KEY, sorted(unused))
        uow.contacts.choices.delete_bindings(
            b for b in resolved.list_bindings(BindingEffect.REFUSED) if b.entry in unused
        )
        uow.commit()


def _find_group(uow: UnitOfWork, reference: str | int) -> Conversation:
    conversation = find_conversation(uow, reference)
    if conversation.kind == ConversationKind.DIRECT:
        raise UserError(f"{conversation.title} is one person. Use `msgbrowse contacts include` or `exclude`.")
    if conversation.kind not in GROUP_KINDS:
        raise UserError(f"{conversation.title} is never read, because its kind is {conversation.kind}.")
    return conversation


def _set_group_effect(uow: UnitOfWork, group: Conversation, effect: BindingEffect) -> set[str]:
    """Set `effect` for each entry of facts.groups that is bound to `group` or matches it, commit, and return them."""
    store_bindings(uow)
    resolved = resolve_entries(uow)
    bindings = [
        b for b in resolved.stored if b.conversation_id == group.id and b.effect != BindingEffect.EXCLUDED
    ]
    entries = {binding.entry for binding in bindings}.union(
        filter(None, [resolved.waiting_groups.get(group.id)])
    )
    uow.contacts.choices.delete_bindings(bindings)
    uow.contacts.choices.add_bindings(
        Binding(entry=entry, effect=effect, conversation_id=group.id) for entry in entries
    )
    uow.commit()
    return entries


def _list_exclusion_bindings(
    uow: UnitOfWork, contact: Contact | None, conversations: Iterable[Conversation]
) -> list[Binding]:
    """Return the bindings that exclude an identity of `contact` or one of `conversations`."""
    identity_ids = {identity.id for identity in contact.identities} if contact else set()
    conversation_ids = {conversation.id for conversation in conversations}
    return [
        binding
        for binding in resolve_entries(uow).list_bindings(BindingEffect.EXCLUDED)
        if binding.identity_id in identity_ids or binding.conversation_id in conversation_ids
    ]


def _lift_exclusion(
    uow: UnitOfWork, contact: Contact | None, conversations: list[Conversation], lift_remembered: bool
) -> None:
    """Remove the exclusion of `contact` and `conversations` from the database and config.yaml, and commit.

    Others whom a removed entry covered get entries of their own. Raises UserError if an entry is in another settings
    layer, unless it is only remembered from there and `lift_remembered` is set.
    """
    resolved = resolve_entries(uow)
    excluded = resolved.list_bindings(BindingEffect.EXCLUDED)
    lifted = _list_exclusion_bindings(uow, contact, conversations)
    others = [b for b in excluded if b not in lifted and (b.conversation_id or b.identity_id)]
    # An entry can stay if it no longer matches their name and still covers somebody else.
    entries = {b.entry for b in lifted if b in resolved.matched or all(o.entry != b.entry for o in others)}
    for entry in entries:
        for layer in resolved.exclude_entries[entry]:
            if layer in uow.settings.layers.exclusions:
                raise UserError(f'The entry "{entry}" comes from {layer}. Remove it there.')
            if not lift_remembered:
                raise UserError(
                    f'The entry "{entry}" is remembered from {layer}. Lift it with `msgbrowse contacts include` '
                    "or `msgbrowse conversations include`."
                )
    remaining = uow.contacts.resolve_bindings(b for b in others if b.entry in entries)
    _add_exclude_entries(
        uow,
        uow.contacts.list_contacts({contact_id for _, contact_id in remaining if contact_id}),
        uow.conversations.list_conversations(
            b.conversation_id or 0 for b, contact_id in remaining if not contact_id
        ),
    )
    remove_list_entries(uow.settings.data_dir, EXCLUDE_KEY, sorted(entries))
    for entry in entries:
        uow.contacts.choices.delete_remembered_entry(entry)
    uow.contacts.choices.delete_bindings([*lifted, *(b for b in excluded if b.entry in entries)])
    uow.commit()


def _add_exclude_entries(
    uow: UnitOfWork, contacts: Iterable[Contact], conversations: Iterable[Conversation]
) -> None:
    """Bind a new exclude entry to each contact and conversation, commit, and add the entries to config.yaml."""
    bindings = []
    for contact in contacts:
        entry = _make_entry(uow, contact.display_name, "contact", contact.id, contact, contact.conversations)
        bindings += _build_identity_bindings(entry, contact)
    for conversation in conversations:
        entry = _make_entry(uow, conversation.name, "conversation", conversation.id, None, [conversation])
        bindings.append(Binding(entry=entry, effect=BindingEffect.EXCLUDED, conversation_id=conversation.id))
    entries = list(dict.fromkeys(binding.entry for binding in bindings))
    uow.contacts.choices.add_bindings(bindings)
    uow.commit()  # first, because an entry without a match stops a running extraction
    add_list_entries(uow.settings.data_dir, EXCLUDE_KEY, entries)


def _build_identity_bindings(entry: str, contact: Contact) -> list[Binding]:
    """Return a binding of the exclude `entry` for each identity of `contact`."""
    return [
        Binding(entry=entry, effect=BindingEffect.EXCLUDED, identity_id=identity.id)
        for identity in contact.identities
    ]


def _make_entry(
    uow: UnitOfWork,
    name: str,
    noun: str,
    id_: int,
    contact: Contact | None,
    conversations: Iterable[Conversation],
) -> str:
    """Return `name` if it matches only `contact` and `conversations`, and else "name (noun id)".

    A plain name also covers the person in an app that is imported later, so excluded namesakes do not prevent it.
    """
    name = normalize_input_line(name)
    own_contact_ids = {contact.id} if contact else set()
    own_conversation_ids = {conversation.id for conversation in conversations}
    if contact:
        own_contact_ids.update(
            excluded_id
            for excluded_id, omission in uow.exclusions.contacts.items()
            if omission.reason == OmissionReason.EXCLUDED and omission.entry != name
        )
        own_conversation_ids.update(uow.conversations.find_direct_conversations(own_contact_ids))
    is_unique = (
        find_contact_ids_by_name(uow, name) <= own_contact_ids
        and find_conversation_ids_by_name(uow, name) <= own_conversation_ids
    )
    is_in_use = name in uow.exclusions.exclude_entries or name in uow.settings.facts.groups
    return name if name and is_unique and not is_in_use else f"{name} ({noun} {id_})".lstrip()
