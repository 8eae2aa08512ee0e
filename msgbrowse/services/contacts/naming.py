"""Set contacts' display names, and resolve sender labels, phone numbers and email addresses to them.

A replaced display name remains stored, so the exclude list still matches it. A resolved name is never stored, so a
rename, a split or `forget` leaves no copy of it in a group's title or in a notice.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

import msgspec

from msgbrowse.domain.names import is_handle, is_strict_match, make_match_key
from msgbrowse.domain.records import NameOrigin
from msgbrowse.domain.text import normalize_input_line
from msgbrowse.errors import UserError
from msgbrowse.models import Contact
from msgbrowse.services.contacts.lookup import find_contact
from msgbrowse.services.unit_of_work import UnitOfWork

MAX_NAME_LENGTH = 200
# An email address, or a number of seven or more digits with its separators and direction marks.
_HANDLE = re.compile(
    r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+"
    r"|[\u202a\u2066]?(?<![\w+])\+?\(?\d(?:[ ().\u00a0\u2011-]{0,2}\d){6,14}(?!\w)[\u202c\u2069]?"
)
_HANDLE_CACHE_SIZE = 20_000  # more handles than an address book has

type _NamesByKey = Mapping[str, list[tuple[str, str]]]  # match key -> (handle, name) pairs

_is_same_handle = lru_cache(_HANDLE_CACHE_SIZE)(is_strict_match)


def rename_contact(uow: UnitOfWork, reference: str | int, name: str) -> Contact:
    """Set a user-chosen display name and commit. Every identity gets it, until a split assigns it to one side."""
    contact, name = find_contact(uow, reference), normalize_input_line(name)
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise UserError(f"A name needs 1 to {MAX_NAME_LENGTH} characters.")
    uow.contacts.add_names(((identity.id, name) for identity in contact.identities), NameOrigin.USER)
    set_display_name(contact, name)
    contact.named_by_user = True
    uow.commit()
    return contact


def set_display_name(contact: Contact, name: str) -> None:
    """Set the display name and its match key, without committing."""
    contact.display_name, contact.name_key = name, make_match_key(name)


@dataclass(frozen=True, slots=True, kw_only=True)
class SenderName:
    contact_id: int
    name: str


# By (conversation id, label).
SenderNames = dict[tuple[int, str], SenderName]


def get_sender_names(uow: UnitOfWork, labels: Iterable[tuple[int, str | None]]) -> SenderNames:
    """Resolve (conversation ID, label) pairs in one query.

    A label that has no contact, or that several people may share, is omitted. Display it unchanged.
    """
    keys = {(conversation_id, label) for conversation_id, label in labels if label}
    if not keys:
        return {}
    members = uow.contacts.participants.list_members({id_ for id_, _ in keys}, {label for _, label in keys})
    return {
        (member.conversation_id, member.label): SenderName(contact_id=member.contact_id, name=member.name)
        for member in members
        if member.contact_id and not member.ambiguous
    }


def get_display_name(names: SenderNames, conversation_id: int, label: str | None) -> str | None:
    """Return the contact's name for `label`, or `label` if it has none."""
    sender = names.get((conversation_id, label or ""))
    return sender.name if sender else label


def replace_handles(uow: UnitOfWork, texts: Iterable[str]) -> dict[str, str]:
    """Map each of `texts` to a copy in which every handle that has exactly one name is replaced with it.

    A contact's name takes precedence over a card's. Runs no query if no text contains a handle.
    """
    texts = set(texts)
    handles = {handle for text in texts for handle in _HANDLE.findall(text)}
    names = _resolve_names(uow, handles) if handles else {}
    return {text: _HANDLE.sub(lambda match: names.get(match[0], match[0]), text) for text in texts}


def find_untitled_group_ids(uow: UnitOfWork, name_filter: str) -> set[int]:
    """Return the IDs of the groups whose title contains `name_filter` once its handles are replaced with names."""
    if not (filter_key := make_match_key(name_filter)):
        return set()
    stored_names = uow.listings.get_names_with_handles()
    titles = replace_handles(uow, stored_names.values())
    return {
        id_
        for id_, name in stored_names.items()
        if titles[name] != name and filter_key in make_match_key(titles[name])
    }


def find_handles_by_word(uow: UnitOfWork, words: Collection[str]) -> dict[str, set[str]]:
    """Map each of `words` to the handles of the contacts and cards whose name has that word, if there are any."""
    named_handles = [pair for word in words for pair in uow.contacts.list_named_handles(word)]
    indexes = (
        _index_by_word(pair for pair in named_handles if not is_handle(pair[0])),
        _index_cards_by_word(uow.contacts.cards.serialize_cards()),
    )
    handles = {word: {h for index in indexes for h in index.get(make_match_key(word), ())} for word in words}
    return {word: word_handles for word, word_handles in handles.items() if word_handles}


def _index_by_word(named_handles: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """Return the handles of (name, handle) pairs by the match key of each word of the name."""
    handles_by_word: dict[str, list[str]] = {}
    for name, handle in named_handles:
        for word in re.split(r"[\s-]+", name):
            handles_by_word.setdefault(make_match_key(word), []).append(handle)
    return handles_by_word


@lru_cache(maxsize=1)
def _index_cards_by_word(serialized_cards: str) -> dict[str, list[str]]:
    pairs = (pair for pairs in _index_cards(serialized_cards).values() for pair in pairs)
    return _index_by_word((name, handle) for handle, name in pairs)


def _resolve_names(uow: UnitOfWork, handles: Collection[str]) -> dict[str, str]:
    """Map each of `handles` that has exactly one name to it. Cards are used only if no contact has the handle."""
    contact_names: dict[str, list[tuple[str, str]]] = {}
    for key, handle, name in uow.listings.list_handle_owners(map(make_match_key, handles)):
        if not is_handle(name):
            contact_names.setdefault(key, []).append((handle, name))
    candidates = {handle: _find_names(contact_names, handle) for handle in handles}
    if unnamed := [handle for handle in handles if not candidates[handle]]:
        card_names = _index_cards(uow.contacts.cards.serialize_cards())
        candidates |= {handle: _find_names(card_names, handle) for handle in unnamed}
    return {handle: names.pop() for handle, names in candidates.items() if len(names) == 1}


def _find_names(names_by_key: _NamesByKey, handle: str) -> set[str]:
    return {
        name for other, name in names_by_key.get(make_match_key(handle), ()) if _is_same_handle(handle, other)
    }


@lru_cache(maxsize=1)  # indexing thousands of cards takes longer than the rest of a page
def _index_cards(serialized_cards: str) -> _NamesByKey:
    names_by_key: dict[str, list[tuple[str, str]]] = {}
    for name, handles in msgspec.json.decode(serialized_cards, type=list[tuple[str, list[str]]]):
        for handle in handles:
            names_by_key.setdefault(make_match_key(handle), []).append((handle, name))
    return names_by_key
