"""Follow a group member whose label changes between exports, as when the user edits their address book."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from msgbrowse.domain.records import NameOrigin, ParsedConversation
from msgbrowse.repositories.participants import LabelChangeRow
from msgbrowse.services.importing.history import ConversationMatch
from msgbrowse.services.unit_of_work import UnitOfWork

# Aligned messages that prove a change to a label that is already stored. Fewer can be two members' equal replies.
_MIN_MESSAGES_FOR_STORED_LABEL = 3


def detect_label_changes(match: ConversationMatch, parsed: ParsedConversation) -> Iterator[LabelChangeRow]:
    """Yield the label changes that the aligned messages prove, and those that the export leaves possible.

    A new label can be any stored member who has no message in this export.
    """
    stored, incoming = match.stored_messages, parsed.messages
    stored_labels = {m.sender for m in stored if m.sender and not m.is_owner}
    incoming_labels = {m.sender for m in incoming if m.sender and not m.is_owner}
    if stored_labels == incoming_labels:
        return
    pair_counts = Counter(
        (old.sender, new.sender)
        for i, j in match.mapping.items()
        if (old := stored[j]).sender and (new := incoming[i]).sender
        if not (old.is_owner or new.is_owner or new.is_system)
    )
    proven = {
        (old_label, new_label)
        for (old_label, new_label), count in pair_counts.items()
        if old_label != new_label
        and (new_label not in stored_labels or count >= _MIN_MESSAGES_FOR_STORED_LABEL)
    }
    successor_counts = Counter(old_label for old_label, _ in proven)
    absent_labels = stored_labels - incoming_labels - successor_counts.keys()
    new_labels = incoming_labels - stored_labels - {new_label for _, new_label in proven}
    for old_label, new_label in sorted(proven | {(old, new) for old in absent_labels for new in new_labels}):
        yield LabelChangeRow(
            conversation_id=match.conversation_id,
            old_label=old_label,
            new_label=new_label,
            is_proven=(old_label, new_label) in proven,
            is_old_label_shared=successor_counts[old_label] > 1
            or (old_label in incoming_labels and not pair_counts[old_label, old_label]),
        )


def apply_label_changes(uow: UnitOfWork, changes: list[tuple[int, int]]) -> None:
    """Give the new participant of each proven (old ID, new ID) the identity of the old one.

    A label that turns out to stand for several people becomes shared. If the new label already belongs to another
    identity, the two stay separate but get each other's label as a name, so that an exclusion covers both.
    """
    links = {link.id: link for link in uow.contacts.participants.list_links()}
    identity_ids = {id_: link.identity_id for id_, link in links.items()}
    ids_by_label: dict[tuple[str, str], set[int]] = defaultdict(set)
    for link in links.values():
        ids_by_label[link.app, link.label].update(filter(None, [link.identity_id]))
    old_ids_by_new: dict[int, list[int]] = defaultdict(list)
    for old_id, new_id in changes:
        old_ids_by_new[new_id].append(old_id)
    pinned: dict[int, int] = {}
    shared_ids = set()
    names = []
    # in import order, because changes can form a chain
    for new_id, old_ids in sorted(old_ids_by_new.items()):
        new = links[new_id]
        owner_ids = {identity_ids[id_] for id_ in old_ids} | ({new.identity_id} if new.pinned else set())
        names += [(identity_ids[id_], new.label) for id_ in old_ids]
        if len(owner_ids) > 1:
            shared_ids.add(new_id)
            continue
        other_ids = ids_by_label[new.app, new.label] - owner_ids
        if len(other_ids) == 1:
            names += [(min(other_ids), links[id_].label) for id_ in old_ids]
        [owner_id] = owner_ids
        if owner_id and not new.identity_id and not any(links[id_].shared for id_ in old_ids):
            identity_ids[new_id] = pinned[new_id] = owner_id
    uow.contacts.participants.set_identities(pinned)
    uow.contacts.participants.pin_participants(pinned)
    uow.contacts.participants.mark_shared(shared_ids)
    uow.contacts.add_names(((id_, name) for id_, name in names if id_), NameOrigin.EXPORT)
