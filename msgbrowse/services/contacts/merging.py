"""Merge contacts, and split them so that each side is restored exactly."""

import re
from collections.abc import Collection, Sequence

from msgbrowse.domain.names import is_handle, make_match_key, split_camel_case
from msgbrowse.domain.records import NameOrigin
from msgbrowse.domain.status import FactLinkView
from msgbrowse.errors import UserError
from msgbrowse.models import Contact, Identity, MergeSnapshot
from msgbrowse.services.contacts.address_book import apply_card_names
from msgbrowse.services.contacts.bindings import store_bindings
from msgbrowse.services.contacts.lookup import find_contact, find_conversation, find_identity
from msgbrowse.services.contacts.naming import set_display_name
from msgbrowse.services.unit_of_work import UnitOfWork


def merge_contacts(uow: UnitOfWork, keep: str | int, others: Sequence[str | int]) -> Contact:
    """Merge `others` into `keep` and commit. Each is an ID or a name. A fact that both sides have is stored once."""
    kept = find_contact(uow, keep)
    merged = dict.fromkeys([find_contact(uow, other) for other in others])
    if kept in merged:
        raise UserError(f"{kept.display_name} cannot be merged with itself. Name two different contacts.")
    for other in merged:
        apply_merge(uow, kept, other)
    uow.commit()
    return kept


def apply_merge(
    uow: UnitOfWork, kept: Contact, other: Contact, batch_position: tuple[int, int] | None = None
) -> None:
    """Merge `other` into `kept` without committing, and store the snapshot that a split restores."""
    kept.needs_comparing |= other.needs_comparing or all(map(uow.facts.has_facts, (kept.id, other.id)))
    snapshot = MergeSnapshot(
        display_name=other.display_name,
        named_by_user=other.named_by_user,
        card=other.card,
        kept_display_name=kept.display_name,
        common_user_names=sorted(_list_common_user_names(uow, kept, other)),
        facts={},
        links=[],
    )
    if batch_position:
        snapshot["batch_position"] = batch_position
    if is_handle(kept.display_name) and not kept.named_by_user and not is_handle(other.display_name):
        set_display_name(kept, other.display_name)
        kept.named_by_user = other.named_by_user
    _move_identities(uow, other, kept, list(other.identities), snapshot)
    root = uow.session.get_one(Identity, other.id)
    root.parent_id, root.before_merge = kept.id, snapshot
    uow.session.delete(other)
    uow.session.flush()


def split_contact(uow: UnitOfWork, reference: str | int) -> Contact:
    """Undo the merge of the conversation or group member `reference`, commit, and return the separated contact."""
    return split_identity(uow, find_identity(uow, reference))


def split_identity(uow: UnitOfWork, identity: Identity | None) -> Contact:
    """Undo the merge that added `identity` to its contact, commit, and return the identity's new contact."""
    if identity is None or len(identity.contact.identities) < 2:
        raise UserError(
            "That conversation was not merged with another, so it cannot be split off. To separate a group member "
            "from a contact of the same name, run `msgbrowse contacts split NAME --group GROUP`."
        )
    detach_identity(uow, identity)
    identity.was_split = True
    apply_card_names(uow)
    uow.commit()
    return identity.contact


def detach_identity(uow: UnitOfWork, identity: Identity) -> None:
    """Move `identity`, with the identities that were merged into it, to its former contact, without committing.

    If it is the contact's root identity, all others leave instead, and stay together.
    """
    store_bindings(uow)  # each side is about to lose the other's names
    old = identity.contact
    leaving = [identity] if identity.parent_id else [i for i in old.identities if i.parent_id == old.id]
    snapshots = [i.before_merge for i in leaving if i.before_merge]
    first, *rest = [_restore_contact(uow, branch) for branch in leaving]
    for other in rest:
        apply_merge(uow, first, other)
    _assign_user_names(
        uow, old, first, {n for s in snapshots for n in s.get("common_user_names", [s["display_name"]])}
    )
    _reset_inherited_name(uow, old, [snapshot.get("kept_display_name") for snapshot in snapshots])
    _reset_inherited_name(uow, first, [])


def split_member(uow: UnitOfWork, contact_reference: str | int, group_reference: str | int) -> Contact:
    """Make a new contact of a group member that an import linked to a contact, commit, and return it.

    The facts from that group move with it. No later import links the two again.
    """
    old, group = find_contact(uow, contact_reference), find_conversation(uow, group_reference)
    memberships = uow.contacts.participants.list_memberships(old.id)
    selected = [participant for participant in memberships if participant.conversation_id == group.id]
    if not selected:
        raise UserError(f"{old.display_name} is not a member of {group.name}.")
    if len(selected) == len(memberships) and not old.conversations:
        raise UserError(
            f"{old.display_name} writes only in {group.name}, so there is nobody to separate them from."
        )
    store_bindings(uow)
    new_id = uow.contacts.create_contact(selected[0].label)
    uow.contacts.add_names([(new_id, participant.label) for participant in selected], NameOrigin.EXPORT)
    for identity_id in {participant.identity_id for participant in selected if participant.identity_id}:
        uow.contacts.participants.reassign_member(group.id, identity_id, new_id)
    new = uow.session.get_one(Contact, new_id)
    snapshot = MergeSnapshot(
        display_name=new.display_name, named_by_user=False, card=None, facts={}, links=[]
    )
    _move_identities(uow, old, new, list(new.identities), snapshot)
    uow.contacts.decline_merge(old, new)
    uow.commit()
    return new


def decline_merge(uow: UnitOfWork, first: str | int, second: str | int) -> tuple[Contact, Contact]:
    """Record that two contacts are different people, so that merging them is not suggested again, and commit."""
    a, b = find_contact(uow, first), find_contact(uow, second)
    if a is b:
        raise UserError(f"Both are {a.display_name}. To undo a merge, use `msgbrowse contacts split`.")
    uow.contacts.decline_merge(a, b)
    uow.commit()
    return a, b


def _list_common_user_names(uow: UnitOfWork, a: Contact, b: Contact) -> set[str]:
    """Return the names that the user has given to both contacts."""
    rows = [row for row in uow.contacts.list_names([a.id, b.id]) if row.origin == NameOrigin.USER]
    return {row.name for row in rows if row.contact_id == a.id} & {
        row.name for row in rows if row.contact_id == b.id
    }


def _assign_user_names(uow: UnitOfWork, kept: Contact, restored: Contact, earlier_names: set[str]) -> None:
    """Give each name that the user typed during a merge to only one of the two sides.

    It goes to `restored` if only that side's other names share a word with it, and otherwise to `kept`. Both sides
    keep `earlier_names`, which they had before the merge.
    """
    if not (shared_names := _list_common_user_names(uow, kept, restored) - earlier_names):
        return
    kept_words, restored_words = (
        {
            w
            for row in uow.contacts.list_names([side.id])
            if row.name not in shared_names
            for w in _extract_words(row.name)
        }
        for side in (kept, restored)
    )
    for name in shared_names:
        words = _extract_words(name)
        loser = kept if words & restored_words and not words & kept_words else restored
        uow.contacts.delete_name((identity.id for identity in loser.identities), name, NameOrigin.USER)
        if loser is kept and kept.display_name == name:
            set_display_name(restored, name)
            restored.named_by_user = True


def _extract_words(name: str) -> set[str]:
    return {make_match_key(word) for word in re.split(r"[\s._@-]+", split_camel_case(name)) if word}


def _reset_inherited_name(uow: UnitOfWork, contact: Contact, former_names: Sequence[str | None]) -> None:
    """Reset a display name and card that came from the other side of a split. `former_names` take precedence."""
    rows = uow.contacts.list_names([contact.id])
    names = {row.name for row in rows}
    if contact.card and not names.issuperset(contact.card.split("\n")):
        contact.card = None
    if rows and contact.display_name not in names:
        best = min(
            rows,
            key=lambda row: (
                row.name not in former_names,
                row.origin != NameOrigin.USER,
                is_handle(row.name),
                row.identity_id != contact.id,
            ),
        )
        set_display_name(contact, best.name)
        contact.named_by_user = best.origin == NameOrigin.USER


def _list_subtree(identity: Identity) -> list[Identity]:
    """Return `identity` and all identities that were merged into it, recursively."""
    children = [member for member in identity.contact.identities if member.parent_id == identity.id]
    return [identity, *(member for child in children for member in _list_subtree(child))]


def _restore_contact(uow: UnitOfWork, root: Identity) -> Contact:
    """Recreate the contact that `root` was before its merge, with the identities merged into it."""
    snapshot = root.before_merge
    assert snapshot is not None
    contact = Contact(
        id=root.id, named_by_user=snapshot["named_by_user"], card=snapshot["card"], facts_revision=0
    )
    set_display_name(contact, snapshot["display_name"])
    uow.session.add(contact)
    _move_identities(uow, root.contact, contact, _list_subtree(root), snapshot)
    uow.facts.upsert_links([FactLinkView(*link) for link in snapshot["links"]])
    root.parent_id = root.before_merge = None
    return contact


def _move_identities(
    uow: UnitOfWork, old: Contact, new: Contact, identities: Collection[Identity], snapshot: MergeSnapshot
) -> None:
    """Move `identities` from the contact `old` to `new`, with their conversations and facts."""
    ids = {identity.id for identity in identities}
    # Exceed every revision under which a page may have cached facts, even for a contact that is recreated.
    old.facts_revision = new.facts_revision = old.facts_revision + new.facts_revision + 1
    # Each side of a split keeps it, because the snapshot does not record which one the user hid.
    new.silence_hidden_through = max(
        filter(None, (old.silence_hidden_through, new.silence_hidden_through)), default=None
    )
    for identity in identities:
        identity.contact = new
    for conversation in [c for c in old.conversations if c.identity_id in ids]:
        conversation.contact = new
    uow.session.flush()
    _move_facts(uow, old, new, ids, snapshot)
    uow.session.flush()
    uow.facts.delete_orphaned_facts([old.id, new.id])
    uow.session.expire_all()


def _move_facts(uow: UnitOfWork, old: Contact, new: Contact, ids: set[int], snapshot: MergeSnapshot) -> None:
    """Move the facts that cite the identities `ids`, or that have their overrides, from `old` to `new`.

    A fact that only one side has is moved. For a fact that both have, a merge writes the differences to `snapshot`
    and a split reads them. A link that spans two contacts is kept, and applies again after a merge.
    """
    links = uow.facts.get_links([old.id]).get(old.id, [])
    existing_facts = {fact.columns["fact_hash"]: fact for fact in uow.facts.list_stored_facts(new.id)}
    moved_ids: list[int] = []
    copy_ids: dict[int, int] = {}
    shared: set[int] = set()
    for fact in uow.facts.list_stored_facts(old.id):
        fact_hash = fact.columns["fact_hash"]
        if fact.identity_ids.isdisjoint(ids):
            continue
        if target := existing_facts.get(fact_hash):
            differences = {
                name: value for name, value in fact.columns.items() if value != target.columns[name]
            }
            snapshot["facts"][fact_hash] = differences | {"id": fact.id}
            copy_ids[fact.id] = target.id
        elif fact.identity_ids <= ids and fact_hash not in snapshot["facts"]:
            moved_ids.append(fact.id)
        else:
            copy_ids[fact.id] = uow.facts.insert_copy(
                new.id, fact.columns | snapshot["facts"].get(fact_hash, {})
            )
        if fact_hash in snapshot["facts"]:
            shared.add(fact.id)
    uow.facts.move_facts(moved_ids, new.id)
    uow.facts.reassign_citations(copy_ids, ids)
    new_ids = copy_ids | {id_: id_ for id_ in moved_ids}
    moved_links = [link for link in links if link.fact_id in new_ids and link.other_id in new_ids]
    if existing_facts:  # for a link between two shared facts, each side keeps its own verdict
        snapshot["links"] += [link for link in moved_links if shared.issuperset(link[:2])]
    copies = {
        FactLinkView(new_ids[a], new_ids[b], relation)
        for a, b, relation in moved_links
        if not shared.issuperset((a, b))
    }
    uow.facts.upsert_links(sorted(copies.difference(links)))
