"""Merge many pairs of contacts in one transaction, and undo them together."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from msgbrowse.errors import UserError
from msgbrowse.services.contacts.address_book import apply_card_names
from msgbrowse.services.contacts.merging import apply_merge, detach_identity
from msgbrowse.services.contacts.suggestions import get_name_rank, suggest_merges
from msgbrowse.services.unit_of_work import UnitOfWork


@dataclass(frozen=True, slots=True, kw_only=True)
class MergeBatch:
    id: int
    merged_names: list[tuple[str, str]]  # (kept, other) of each merge


def merge_pairs(uow: UnitOfWork, pairs: Iterable[tuple[int, int]]) -> MergeBatch:
    """Merge each pair of contact IDs into the contact with the better name, and commit.

    A contact may be in several pairs. A pair is skipped if a side was deleted, if both sides are already one
    contact, or if the merge would unite two contacts that the user declared different.
    """
    batch = MergeBatch(id=time.time_ns() // 1000, merged_names=[])
    for pair in pairs:
        # The identity that has a contact's ID stays with the person through every merge.
        contacts = dict.fromkeys(i.contact for i in map(uow.contacts.get_identity, pair) if i)
        if len(contacts) < 2 or {contact.id for contact in contacts} in uow.contacts.list_declined_merges():
            continue
        kept, other = sorted(contacts, key=get_name_rank)
        batch_position = batch.id, len(batch.merged_names)
        batch.merged_names.append((kept.display_name, other.display_name))
        apply_merge(uow, kept, other, batch_position)
    uow.commit()
    return batch


def merge_certain_pairs(uow: UnitOfWork) -> MergeBatch:
    """Merge the suggested pairs that are certain, and commit."""
    return merge_pairs(uow, [(s.keep.id, s.other.id) for s in suggest_merges(uow) if s.is_certain])


def get_last_batch(uow: UnitOfWork) -> tuple[int, int] | None:
    """Return the ID and the merge count of the latest batch that can be undone, or None."""
    batch_ids = [batch_id for batch_id, _, _ in uow.contacts.list_batch_merges()]
    return (batch_ids[0], batch_ids.count(batch_ids[0])) if batch_ids else None


def undo_batch(uow: UnitOfWork, batch_id: int | None = None) -> int:
    """Split the contacts that a batch merged, commit, and return the number of splits. None is the latest batch."""
    merges = uow.contacts.list_batch_merges()
    selected_id = batch_id or (merges[0][0] if merges else None)
    identity_ids = [identity_id for id_, _, identity_id in merges if id_ == selected_id]
    if not identity_ids:
        raise UserError("There is no merge of suggested pairs to undo.")
    for identity in filter(None, map(uow.contacts.get_identity, identity_ids)):
        detach_identity(uow, identity)
    apply_card_names(uow)
    uow.commit()
    return len(identity_ids)
