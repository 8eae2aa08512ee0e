"""Store the address book, and name contacts from the cards that have their handles."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from msgbrowse.domain.names import is_handle, is_strict_match, make_match_key
from msgbrowse.domain.records import NameOrigin
from msgbrowse.models import Contact, StoredCard
from msgbrowse.repositories.contacts import ContactName
from msgbrowse.services.contacts.naming import set_display_name
from msgbrowse.services.contacts.screening import ErasureFilter
from msgbrowse.services.unit_of_work import UnitOfWork
lazy from msgbrowse.sources.vcard import VCard


@dataclass(frozen=True, slots=True, kw_only=True)
class NamingResult:
    renamed: list[tuple[str, str]]  # (before, after)
    ambiguous: list[tuple[str, list[str]]]  # (contact name, names of the cards that match it)


@dataclass(frozen=True, slots=True, kw_only=True)
class _CardMatch:
    """A card that matches an identity, by a handle or only by name."""

    card: StoredCard
    identity_id: int
    by_handle: bool


class _CardIndex:
    """Cards indexed by name and handle."""

    def __init__(self, cards: Iterable[StoredCard]) -> None:
        self._by_key: dict[str, list[tuple[str, StoredCard]]] = defaultdict(list)
        for card in cards:
            for name_or_handle in (card.name, *card.handles):
                self._by_key[make_match_key(name_or_handle)].append((name_or_handle, card))

    def find_cards(self, name: str, key: str | None = None) -> list[StoredCard]:
        """Return the cards with the name or handle `name`. `key` is its match key, if already computed."""
        return [
            card
            for name_or_handle, card in self._by_key.get(key or make_match_key(name), [])
            if is_strict_match(name, name_or_handle)
        ]


def import_cards(uow: UnitOfWork, cards: Sequence[VCard]) -> NamingResult:
    """Store `cards`, updating their older versions, name contacts from all stored cards, and commit.

    A forgotten person's card is skipped.
    """
    erasure_filter = ErasureFilter(uow)
    cards = [card for card in cards if erasure_filter.is_card_allowed(card.name, card.handles)]
    distinct = dict.fromkeys((card.name, tuple(sorted(card.handles)), card.birthday) for card in cards)
    new = [
        StoredCard(name=name, handles=list(handles), birthday=birthday)
        for name, handles, birthday in distinct
    ]
    index, used, contents = _CardIndex(new), set(), set()
    for stored in uow.contacts.cards.list_cards():
        if update := _find_newer_card(stored, index):
            used.add(update)
            is_same_name = is_strict_match(stored.name, update.name)
            stored.birthday = update.birthday or (stored.birthday if is_same_name else None)
            stored.name, stored.handles = update.name, update.handles or stored.handles
        if (content := (stored.name, tuple(stored.handles), stored.birthday)) in contents:
            uow.contacts.cards.delete_cards([stored.id])
        contents.add(content)
    uow.contacts.cards.add_cards(card for card in new if card not in used)
    result = apply_card_names(uow)
    uow.commit()
    return result


def _find_newer_card(stored: StoredCard, index: _CardIndex) -> StoredCard | None:
    """Return the card in `index` that is a newer version of `stored`, or None.

    A name and a handle in common prove that, and so do equal handles. A name alone, or handles that the new card
    merely includes, can be another person's, so then the birthdays must not differ.
    """
    by_name = index.find_cards(stored.name)
    by_handle = [index.find_cards(handle) for handle in stored.handles]
    candidates = [card for card in by_name if any(card in cards for cards in by_handle)] or [
        card
        for card in (
            *(card for card in by_name if not (card.handles and stored.handles)),
            *(card for cards in by_handle[:1] for card in cards if all(card in each for each in by_handle)),
        )
        if not (card.birthday and stored.birthday)
        or card.birthday == stored.birthday
        or card.handles == stored.handles != []
    ]
    return max(
        candidates,
        key=lambda card: (card.handles == stored.handles, card.birthday == stored.birthday),
        default=None,
    )


def apply_card_names(uow: UnitOfWork) -> NamingResult:
    """Match the stored cards to contacts, and store the resulting names and card owners, without committing.

    A card replaces a display name that is a handle, came from a card, or differs from the card's only in spelling.
    Otherwise, and always if the user chose the name, the card's name becomes another name of the contact.
    """
    result = NamingResult(renamed=[], ambiguous=[])
    if not (cards := uow.contacts.cards.list_cards()):
        return result
    names = uow.contacts.list_names()
    from_cards = {
        (name_row.contact_id, name_row.name) for name_row in names if name_row.origin == NameOrigin.CARD
    }
    matches_by_contact = _match_cards(_CardIndex(cards), names)
    new_names: list[tuple[int, str]] = []
    accepted: list[_CardMatch] = []
    for contact in uow.contacts.list_contacts(matches_by_contact):
        matches = [
            match for match in matches_by_contact[contact.id] if match.by_handle
        ] or matches_by_contact[contact.id]
        if len(card_candidates := {match.card.name for match in matches}) > 1:  # such as a shared landline
            result.ambiguous.append((contact.display_name, sorted(card_candidates)))
            continue
        accepted += matches
        card, by_handle = matches[0].card, matches[0].by_handle
        # A card that matches only by name may be another person's, so its handles are not copied.
        card_names = [card.name, *card.handles] if by_handle else [card.name]
        new_names += [
            (match.identity_id, name_or_handle) for match in matches for name_or_handle in card_names
        ]
        if by_handle:
            contact.card = "\n".join(card_names)
        if _should_use_card_name(contact, card.name, (contact.id, contact.display_name) in from_cards):
            result.renamed.append((contact.display_name, card.name))
            set_display_name(contact, card.name)
    stored = {
        (name_row.identity_id, name_row.name) for name_row in names if name_row.origin == NameOrigin.CARD
    }
    uow.contacts.add_names(set(new_names) - stored, NameOrigin.CARD)
    uow.contacts.cards.set_card_owners(_assign_card_owners(uow, accepted, names))
    return result


def _match_cards(index: _CardIndex, names: Iterable[ContactName]) -> dict[int, list[_CardMatch]]:
    """Return the card matches by contact ID."""
    matches_by_contact: dict[int, list[_CardMatch]] = defaultdict(list)
    for name_row in names:
        for card in (
            index.find_cards(name_row.name, name_row.key) if name_row.origin != NameOrigin.CARD else ()
        ):
            matches_by_contact[name_row.contact_id].append(
                _CardMatch(card=card, identity_id=name_row.identity_id, by_handle=is_handle(name_row.name))
            )
    return matches_by_contact


def _should_use_card_name(contact: Contact, name: str, named_by_card: bool) -> bool:
    """Return whether the card's `name` replaces the contact's display name."""
    replaceable = is_handle(contact.display_name) or named_by_card or contact.name_key == make_match_key(name)
    return replaceable and contact.display_name != name and not contact.named_by_user


def _assign_card_owners(
    uow: UnitOfWork, matches: Sequence[_CardMatch], names: Iterable[ContactName]
) -> dict[int, int]:
    """Return the card ID for each identity ID.

    A match by name alone counts only if the identity has a direct conversation, has no handle that the card
    lacks, and shares the name with nobody in that app or in the address book. It stays in force when
    a second person or card of that name is imported later.
    """
    apps = {row.identity_id: row.app for row in uow.contacts.participants.list_peer_names()}
    with_handle = {n.identity_id for n in names if n.origin == NameOrigin.EXPORT and is_handle(n.name)}
    pairs = {(match.identity_id, match.card.id) for match in matches}
    card_counts = Counter(identity_id for identity_id, _ in pairs)
    identity_counts = Counter((apps.get(identity_id), card_id) for identity_id, card_id in pairs)
    previous_card_ids = uow.contacts.cards.get_card_owners()

    def is_owner(match: _CardMatch) -> bool:
        identity_id, card = match.identity_id, match.card
        if match.by_handle:
            return True
        if identity_id not in apps or (identity_id in with_handle and card.handles):
            return False
        is_unique = card_counts[identity_id] == identity_counts[apps[identity_id], card.id] == 1
        return is_unique or previous_card_ids.get(identity_id) == card.id

    owners = sorted(filter(is_owner, matches), key=lambda match: bool(match.card.birthday))
    return {match.identity_id: match.card.id for match in owners}
