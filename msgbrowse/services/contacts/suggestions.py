"""Suggest contacts that are probably one person. Only the user merges them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

from msgbrowse.database.snapshot_cache import cache_until_write
from msgbrowse.domain.names import is_handle, is_phone, is_same_name, is_strict_match
from msgbrowse.models import Contact
from msgbrowse.repositories.contacts import MergeEvidence
from msgbrowse.services.unit_of_work import UnitOfWork

_MAX_CONTACTS_PER_NAME = 6  # a name that more contacts share is no evidence about any pair
_CARD_KEY_PREFIX = "card:"

type _IdPair = tuple[int, int]  # the lower contact ID first


@dataclass(frozen=True, slots=True, kw_only=True)
class MergeSuggestion:
    keep: MergeEvidence
    other: MergeEvidence
    reason: str
    is_certain: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class _Match:
    """A match key that two contacts have, with each one's spelling."""

    key: str
    name: str
    other_name: str

    @property
    def is_card(self) -> bool:
        return self.key.startswith(_CARD_KEY_PREFIX)

    @property
    def is_proof(self) -> bool:
        """Whether it identifies a person. A name does not, nor does a number that lacks its area code."""
        if self.is_card:
            return self.name == self.other_name
        return is_handle(self.name) and (
            self.name == self.other_name or is_strict_match(self.name, self.other_name)
        )

    @property
    def reason(self) -> str:
        if self.is_card:
            return "same address-book card"
        return f"same {'number' if is_phone(self.name) else 'address' if is_handle(self.name) else 'name'}: {self.name}"


@cache_until_write
def count_suggestions(uow: UnitOfWork) -> int:
    """Return the length of `suggest_merges(uow)` without loading the contacts."""
    return len(_find_matches(uow, None, ()))


def suggest_merges(
    uow: UnitOfWork, contact_id: int | None = None, member_contact_ids: Iterable[int] = ()
) -> list[MergeSuggestion]:
    """Return the pairs that share a card, handle or name: all pairs, or those that include `contact_id`.

    A contact without a direct conversation counts only if it is read in a group or is in `member_contact_ids`.
    A pair is certain if it shares a card or a handle, and nothing says that the two are different people.
    """
    if not (matches_by_pair := _find_matches(uow, contact_id, member_contact_ids)):
        return []
    contacts = {
        c.id: c for c in uow.contacts.list_merge_evidence({id_ for pair in matches_by_pair for id_ in pair})
    }
    proofs = {
        pair: proof
        for pair, matches in matches_by_pair.items()
        if (proof := next((match for match in matches if match.is_proof), None))
    }
    declined = uow.contacts.list_declined_merges()
    certain_ids = {
        id_
        for component in _iter_components(proofs)
        if not _has_conflict(component, contacts, declined)
        for id_ in component
    }
    suggestions = []
    for pair, matches in sorted(matches_by_pair.items()):
        keep, other = sorted((contacts[id_] for id_ in pair), key=get_name_rank)
        best = proofs.get(pair) or next((match for match in matches if is_handle(match.name)), matches[-1])
        is_certain = pair in proofs and keep.id in certain_ids
        suggestions.append(MergeSuggestion(keep=keep, other=other, reason=best.reason, is_certain=is_certain))
    return suggestions


def _find_matches(
    uow: UnitOfWork, contact_id: int | None, member_contact_ids: Iterable[int]
) -> dict[_IdPair, list[_Match]]:
    """Return what each pair has in common, except for declined pairs and automated senders."""
    automated_ids = uow.exclusions.automated_contact_ids
    names_by_key: dict[str, set[tuple[int, str]]] = defaultdict(set)
    for key, owner_id, name in uow.contacts.list_shared_names(
        contact_id, uow.exclusions.readable_member_contact_ids.union(member_contact_ids)
    ):
        if owner_id not in automated_ids:
            names_by_key[key].add((owner_id, name))
    declined = uow.contacts.list_declined_merges() if names_by_key else set()
    matches_by_pair: dict[_IdPair, list[_Match]] = defaultdict(list)
    for key, names in sorted(names_by_key.items()):
        if len({owner_id for owner_id, _ in names}) > _MAX_CONTACTS_PER_NAME:
            continue
        for (a, name), (b, other_name) in combinations(sorted(names), 2):
            is_candidate = a != b and contact_id in (None, a, b) and {a, b} not in declined
            if is_candidate and (name == other_name or is_same_name(name, other_name)):
                matches_by_pair[a, b].append(_Match(key=key, name=name, other_name=other_name))
    return matches_by_pair


def _iter_components(pairs: Iterable[_IdPair]) -> Iterator[frozenset[int]]:
    """Yield each set of contact IDs that would be one contact after all `pairs` are merged."""
    component_by_id: dict[int, frozenset[int]] = {}
    for pair in pairs:
        component = frozenset(pair).union(*(component_by_id.get(id_, ()) for id_ in pair))
        component_by_id.update(dict.fromkeys(component, component))
    yield from set(component_by_id.values())


def _has_conflict(
    contact_ids: frozenset[int], contacts: Mapping[int, MergeEvidence], declined: set[frozenset[int]]
) -> bool:
    """Return whether the address book or a decision of the user distinguishes two of `contact_ids`."""
    for a, b in combinations((contacts[id_] for id_ in contact_ids), 2):
        has_two_cards = a.card and b.card and a.card != b.card
        has_two_names = (
            a.named_by_user and b.named_by_user and not is_same_name(a.display_name, b.display_name)
        )
        if has_two_cards or has_two_names or a.was_split or b.was_split or {a.id, b.id} in declined:
            return True
    return False


def get_name_rank(contact: Contact | MergeEvidence) -> tuple[bool, bool, bool]:
    """Return a sort key that puts the contact with the better display name first."""
    return not contact.named_by_user, is_handle(contact.display_name), " " not in contact.display_name
