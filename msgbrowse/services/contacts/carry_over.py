"""Apply an archive's privacy decisions to a restored backup, so that restoring releases and revives nobody.

Row IDs differ between the two databases. Identities are matched by UUID, and conversations by key.
"""

from collections.abc import Iterator

from msgbrowse.domain.choices import Binding, BindingEffect
from msgbrowse.domain.forgotten import make_identity_marker
from msgbrowse.domain.records import ConversationKind, NameOrigin, ParsedConversation
from msgbrowse.models import Conversation, EntryBinding, Identity
from msgbrowse.services.contacts.bindings import store_bindings
from msgbrowse.services.contacts.erasure_plan import plan_erasure
from msgbrowse.services.contacts.forgetting import delete_forgotten_cards, erase_contact
from msgbrowse.services.contacts.kinds import set_kind
from msgbrowse.services.contacts.merging import detach_identity
from msgbrowse.services.contacts.screening import ErasureFilter
from msgbrowse.services.importing.history import sample_hashes
from msgbrowse.services.unit_of_work import UnitOfWork


def carry_over_privacy(previous: UnitOfWork, restored: UnitOfWork) -> int:
    """Copy exclusions, group choices, marks and forgotten people from `previous` to `restored`, and commit.

    Both must have the current schema. Returns the number of contacts and cards that were erased from `restored`
    again; the caller must then rewrite its file, which still holds their text in free pages.
    """
    for layer, entries in previous.contacts.choices.get_remembered_layers().items():
        restored.contacts.choices.replace_layer(layer, entries)
    store_bindings(restored)  # before an erasure renames an untitled group
    copier = _RowCopier(previous, restored)
    _copy_marks(previous, restored, copier)
    restored.contacts.choices.add_bindings(_iter_exclusion_bindings(previous, copier))
    restored.contacts.choices.replace_group_rows(
        EntryBinding(
            entry_hash=row.entry_hash,
            effect=row.effect,
            conversation_id=copier.copy_conversation(row.conversation_id).id if row.conversation_id else None,
        )
        for row in previous.contacts.choices.list_group_rows()
    )
    restored.commit()
    erased_count = _erase_forgotten(previous, restored)
    restored.commit()
    return erased_count


class _RowCopier:
    """Finds the restored row for a previous one. If the backup lacks it, adds one without messages.

    That row holds the user's decision, and the next import recognizes it as it does a pruned conversation.
    """

    def __init__(self, previous: UnitOfWork, restored: UnitOfWork) -> None:
        self._previous, self._restored = previous, restored
        self._conversations = {c.key: c for c in restored.contacts.forgetting.list_conversations()}
        self._identities = {identity.uuid: identity for identity in restored.contacts.list_identities()}

    def copy_identity(self, identity: Identity) -> Identity:
        """Return the restored database's counterpart of `identity`. If there is none, create it with a new contact."""
        if identity.uuid not in self._identities:
            names = identity.names
            name = next((row.name for row in names if row.origin == NameOrigin.EXPORT), None)
            id_ = self._restored.contacts.create_contact(name or identity.contact.display_name, identity.uuid)
            for row in names:
                self._restored.contacts.add_names([(id_, row.name)], NameOrigin(row.origin))
            self._identities[identity.uuid] = self._restored.session.get_one(Identity, id_)
        return self._identities[identity.uuid]

    def copy_conversation(self, conversation_id: int) -> Conversation:
        """Return the restored database's counterpart of `conversation_id`, an ID in the previous database.

        If there is none, create it with its identity and names but without messages.
        """
        source = self._previous.session.get_one(Conversation, conversation_id)
        if source.key in self._conversations:
            return self._conversations[source.key]
        # Forgetting a member gives an untitled group a new key, but its messages keep their hashes.
        messages = self._previous.messages.list_messages(source.id)
        same_id = self._restored.conversations.get_conversation(source.id)
        if same_id and not {m.hash for m in messages}.isdisjoint(
            m.hash for m in self._restored.messages.list_messages(same_id.id)
        ):
            self._conversations[source.key] = same_id
            return same_id
        identity = self.copy_identity(source.identity) if source.identity else None
        copy = self._conversations[source.key] = Conversation(
            **{name: getattr(source, name) for name in _COPIED_COLUMNS},
            identity=identity,
            contact=identity.contact if identity and source.contact_id else None,
            pruned_hashes=sample_hashes(messages) or source.pruned_hashes,
        )
        self._restored.session.add(copy)
        self._restored.session.flush()
        names = self._previous.conversations.list_names([source.id])
        self._restored.conversations.add_names((copy.id, row.name) for row in names)
        return copy

    def iter_parts(self, conversation_id: int) -> Iterator[Conversation]:
        """Yield the restored conversation, and those that were joined into it after the backup was made."""
        yield self.copy_conversation(conversation_id)
        for part in self._previous.contacts.forgetting.list_joined_parts(conversation_id):
            restored_part = self._restored.conversations.get_conversation(part.id)
            if restored_part and part.name in {
                r.name for r in self._restored.conversations.list_names([part.id])
            }:
                yield restored_part


_COPIED_COLUMNS = (
    *("source", "app", "name", "key", "native_id", "person"),
    *("kind", "kind_by_user", "is_automated", "automated_by_user"),
)


def _copy_marks(previous: UnitOfWork, restored: UnitOfWork, copier: _RowCopier) -> None:
    """Copy to `restored` each kind and automated flag that the user set and that stops a conversation being sent.

    A choice that permits sending is not copied.
    """
    for source in previous.contacts.forgetting.list_conversations():
        is_marked_indirect = source.kind_by_user and source.kind != ConversationKind.DIRECT
        is_marked_automated = source.automated_by_user and source.is_automated
        for target in copier.iter_parts(source.id) if is_marked_indirect or is_marked_automated else ():
            if is_marked_automated:
                target.is_automated = target.automated_by_user = True
            if is_marked_indirect:
                target.kind_by_user = True
                set_kind(restored, target, ConversationKind(source.kind))


def _iter_exclusion_bindings(previous: UnitOfWork, copier: _RowCopier) -> Iterator[Binding]:
    """Yield a binding in the restored database for everybody whom an exclude entry causes to be omitted.

    That includes those who are omitted only through a merge or a card. Missing rows are created by `copier`.
    """
    exclusions = previous.exclusions
    for contact in previous.contacts.list_contacts(exclusions.private_contacts):
        if entry := exclusions.contacts[contact.id].entry:
            for identity in contact.identities:
                identity_id = copier.copy_identity(identity).id
                yield Binding(entry=entry, effect=BindingEffect.EXCLUDED, identity_id=identity_id)
    for conversation_id, omission in exclusions.private_conversations.items():
        for target in copier.iter_parts(conversation_id):
            if omission.entry:
                yield Binding(entry=omission.entry, effect=BindingEffect.EXCLUDED, conversation_id=target.id)


def _erase_forgotten(previous: UnitOfWork, restored: UnitOfWork) -> int:
    """Copy the records of the forgotten people, erase their contacts and cards, and return the count of those."""
    new_record_ids = restored.contacts.forgetting.merge_records(previous.contacts.forgetting.list_records())
    if not new_record_ids:
        return 0
    surviving_uuids = {identity.uuid for identity in previous.contacts.list_identities()}
    record_ids = {
        identity_id: record_id
        for identity_id, record_id in _iter_forgotten_identities(restored)
        if record_id in new_record_ids
        and restored.session.get_one(Identity, identity_id).uuid not in surviving_uuids
    }
    erased_count = 0
    for identity_id, record_id in record_ids.items():
        # The backup may have merged the identity with somebody who was split off before the erasure.
        while (identity := restored.contacts.get_identity(identity_id)) and (
            survivors := [i for i in identity.contact.identities if i.uuid in surviving_uuids]
        ):
            detach_identity(restored, next((i for i in survivors if i.parent_id), identity))
        if identity:
            erase_contact(restored, plan_erasure(restored, identity.contact_id), record_id)
            erased_count += 1
    # The backup can have the card of a person whose messages were imported after it.
    return erased_count + delete_forgotten_cards(restored, ErasureFilter(restored))


def _iter_forgotten_identities(uow: UnitOfWork) -> Iterator[tuple[int, int]]:
    """Yield (identity ID, record ID) for each stored identity that a forgotten person's record identifies."""
    erasure_filter = ErasureFilter(uow)
    for identity in uow.contacts.list_identities():
        for record_id in erasure_filter.forgotten.find_by_marker(make_identity_marker(identity.uuid)):
            yield identity.id, record_id
    # Records of version 0.2.0 have no UUID. The filter ignores names here, because every name is stored.
    for conversation in uow.contacts.forgetting.list_conversations():
        messages = [message.parsed for message in uow.messages.list_messages(conversation.id)]
        participants = {p.label: p for p in conversation.participants if p.identity_id and not p.shared}
        parsed = ParsedConversation(
            name=conversation.name,
            kind=ConversationKind(conversation.kind),
            messages=messages,
            media_root=uow.settings.data_dir,
            native_id=conversation.native_id,
        )
        if conversation.identity_id:
            for record_id in erasure_filter.find_peer_records(conversation.app, parsed):
                yield conversation.identity_id, record_id
        for label, ids in erasure_filter.find_sender_records(conversation.app, parsed.name, parsed).items():
            if label in participants:
                yield participants[label].identity_id or 0, min(ids)
