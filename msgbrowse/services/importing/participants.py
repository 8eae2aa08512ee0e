"""Store a participant for every sender label, and link each participant to an identity.

Within one app, senders with the same app ID are one person. If the export has no IDs, the label serves as one.
Across apps, only the user merges contacts.
"""

from collections import defaultdict
from collections.abc import Collection
from functools import cached_property

from msgbrowse.domain.names import is_handle, make_sender_key
from msgbrowse.domain.records import ConversationKind, NameOrigin, ParsedConversation
from msgbrowse.models import Contact
from msgbrowse.repositories.participants import LabelChangeRow, ParticipantLink, ParticipantRow
from msgbrowse.services.contacts.naming import set_display_name
from msgbrowse.services.importing.history import ConversationMatch
from msgbrowse.services.importing.relabelling import apply_label_changes, detect_label_changes
from msgbrowse.services.unit_of_work import UnitOfWork

type ParticipantKey = tuple[str, str]  # (app, normalized app ID or label)


class ParticipantResolver:
    """Buffers an import's senders. `flush` writes them, and `link_group_members` must run after the last flush."""

    def __init__(self, uow: UnitOfWork) -> None:
        self._uow = uow
        self._senders: list[ParticipantRow] = []
        self._owner_labels: list[tuple[int, str]] = []
        self._names: list[tuple[int, str]] = []
        self._label_changes: list[LabelChangeRow] = []

    @cached_property
    def _group_only_identity_ids(self) -> dict[ParticipantKey, int]:
        participants = self._uow.contacts.participants
        peer_ids = {name.identity_id for name in participants.list_peer_names()}
        return {
            _make_key(link): link.identity_id
            for link in participants.list_links()
            if link.identity_id and link.identity_id not in peer_ids and not link.shared
        }

    def resolve_peer(self, app: str, parsed: ParsedConversation) -> tuple[int, int]:
        """Return (identity ID, contact ID) of the other person in the new direct conversation `parsed`.

        Reuses a group member with the same app ID or label, who may then be renamed. Otherwise creates a contact.
        """
        names = parsed.get_peer_names() if self._group_only_identity_ids else set()  # skips a message scan
        app_ids = {app_id for label in names for app_id in parsed.sender_ids.get(label, ())}
        keys = [(app, make_sender_key(identifier)) for identifier in (*sorted(app_ids), *sorted(names))]
        for identity_id in filter(None, map(self._group_only_identity_ids.get, keys)):
            identity = self._uow.contacts.get_identity(identity_id)
            if identity and not self._uow.conversations.find_by_identity(identity_id):
                _rename_member(identity.contact, parsed.peer_name or parsed.name)
                return identity.id, identity.contact_id
        new_id = self._uow.contacts.create_contact(parsed.peer_name or parsed.name)
        return new_id, new_id

    def record_senders(
        self, match: ConversationMatch, peer_id: int | None, parsed: ParsedConversation
    ) -> None:
        """Buffer the senders of `parsed`. `peer_id` is the identity of the conversation's peer, if it has one."""
        conversation_id = match.conversation_id
        peer_names = parsed.get_peer_names() if parsed.kind == ConversationKind.DIRECT and peer_id else set()
        self._names += [(peer_id, name) for name in peer_names if peer_id]
        last_ts = {message.sender: message.ts for message in parsed.messages if not message.is_owner}
        for label, ts in last_ts.items():
            if label:
                app_ids = parsed.sender_ids.get(label, set())
                identity_id = peer_id if label in peer_names else None
                self._senders.append(
                    ParticipantRow(
                        conversation_id=conversation_id,
                        label=label,
                        app_id=min(app_ids, default=None),
                        shared=len(app_ids) > 1 and not identity_id,
                        last_ts=ts,
                        identity_id=identity_id,
                    )
                )
        if match.stored_messages:
            # owner_names may have changed since the last import.
            owner_labels = {
                message.sender for message in parsed.messages if message.is_owner
            } - last_ts.keys()
            self._owner_labels += [(conversation_id, label) for label in owner_labels if label]
            if not (peer_names or match.is_prefix):
                self._label_changes += detect_label_changes(match, parsed)

    def flush(self) -> None:
        """Write the buffered participants, names and label changes, without committing."""
        participants = self._uow.contacts.participants
        participants.upsert_participants(self._senders)
        participants.delete_participants(self._owner_labels)
        participants.add_label_changes(self._label_changes)
        self._uow.contacts.add_names(self._names, NameOrigin.EXPORT)
        self._senders, self._owner_labels, self._names, self._label_changes = [], [], [], []


def link_group_members(uow: UnitOfWork) -> None:
    """Give each group member an identity, by aligned history first, then by app ID or label, without committing.

    Creates the missing contacts, deletes the unused ones, and recounts each member's messages.
    """
    if changes := uow.contacts.participants.pop_proven_changes():
        _link_by_key(uow, skipped_ids={new_id for _, new_id in changes})
        apply_label_changes(uow, changes)
    _link_by_key(uow, skipped_ids=())
    uow.contacts.delete_unused_contacts()
    uow.messages.update_sender_counts()


def _link_by_key(uow: UnitOfWork, skipped_ids: Collection[int]) -> None:
    """Link the members that are not in `skipped_ids`. An existing link changes only if an app ID contradicts it."""
    links = [link for link in uow.contacts.participants.list_links() if link.id not in skipped_ids]
    peer_ids_by_key: dict[ParticipantKey, set[int]] = defaultdict(set)
    for peer in uow.contacts.participants.list_peer_names():
        peer_ids_by_key[peer.app, make_sender_key(peer.name)].add(peer.identity_id)
    ids_by_key = {key: min(ids) for key, ids in peer_ids_by_key.items() if len(ids) == 1}
    ids_by_key |= {
        _make_key(link): link.identity_id
        for link in links
        if link.is_peer and link.app_id and link.identity_id
    }
    claimed_ids = {identity_id for ids in peer_ids_by_key.values() for identity_id in ids}

    changes: dict[int, int] = {}
    members = [link for link in links if not link.is_peer]
    # Members without an identity come last, so that they can adopt an existing one.
    for link in sorted(members, key=lambda link: not link.identity_id):
        identity_id = link.identity_id
        if link.pinned or link.shared:
            pass
        elif identity_id is None:
            identity_id = ids_by_key.get(_make_key(link))
        elif link.app_id and not is_handle(link.label):
            identity_id = ids_by_key.get(_make_key(link), None if identity_id in claimed_ids else identity_id)
        identity_id = identity_id or uow.contacts.create_contact(link.label)
        # A pinned name applies to one group only: a member can be relabelled as "Facebook user", like many others.
        if not link.shared and (not link.pinned or is_handle(link.label)):
            ids_by_key.setdefault(_make_key(link), identity_id)
        if link.app_id:
            claimed_ids.add(identity_id)
        if identity_id != link.identity_id:
            changes[link.id] = identity_id
    uow.contacts.participants.set_identities(changes)
    names = [
        (changes.get(link.id) or link.identity_id or 0, name)
        for link in links
        for name in (link.label, link.app_id)
        if name and (not link.is_peer if name == link.label else is_handle(name))
    ]
    uow.contacts.add_names(names, NameOrigin.EXPORT)


def _rename_member(contact: Contact, name: str) -> None:
    """Replace a group label with the `name` from the contact's direct conversation, unless that is a handle."""
    is_name_settled = contact.named_by_user or contact.card or len(contact.identities) > 1
    if not is_name_settled and not is_handle(name):
        set_display_name(contact, name)


def _make_key(link: ParticipantLink) -> ParticipantKey:
    return link.app, make_sender_key(link.app_id or link.label)
