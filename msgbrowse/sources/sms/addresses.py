"""Resolve each thread's members. A backup has no thread IDs, formats numbers inconsistently and omits the owner's."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import filterfalse
from typing import NamedTuple

from msgbrowse.domain.names import is_phone, is_strict_match, make_match_key
from msgbrowse.sources.export import ParseOptions
from msgbrowse.sources.text import normalize_text

_NO_ADDRESS = ("", "null", "insert-address-token")


# Google Messages lists an RCS group under an opaque ID. A number in that domain is a person, not a group.
_RCS_GROUP_ID = re.compile(r"(?!\+?\d{7,15}@)[^@]+@rcs\.google\.com")


class Envelope(NamedTuple):
    """The raw addresses of a message. It is a tuple because it is hashed once for every message."""

    is_sent: bool
    thread_address: str  # the thread's members, most often without the owner
    sender: str = ""  # only an MMS has these two
    recipients: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class _Parties:
    listed: set[str]  # in the thread address
    sender: set[str]  # one or none
    recipients: set[str]


class AddressResolver:
    def __init__(self, envelopes: Collection[Envelope], options: ParseOptions) -> None:
        raw_values = {
            text
            for envelope in envelopes
            for text in (envelope.thread_address, envelope.sender, *envelope.recipients)
        }
        addresses_by_value = {text: _split_addresses(text) for text in raw_values}
        canonical = _build_canonical_forms(
            {address for addresses in addresses_by_value.values() for address in addresses}
        )

        def resolve_addresses(*texts: str) -> set[str]:
            return {canonical[address] for text in texts for address in addresses_by_value[text]}

        self._parties = {
            envelope: _Parties(
                listed=resolve_addresses(envelope.thread_address),
                sender=resolve_addresses(envelope.sender),
                recipients=resolve_addresses(*envelope.recipients),
            )
            for envelope in envelopes
        }
        self._owner_addresses = self._infer_owner_addresses() | {
            address for address in canonical.values() if options.is_owner(address)
        }

    def get_addresses(self, envelope: Envelope) -> tuple[str, ...]:
        """Return the message's addresses except the owner's, a group ID included; for a note to self, the owner's."""
        parties = self._parties[envelope]
        everybody = parties.listed | parties.recipients | (set() if envelope.is_sent else parties.sender)
        return tuple(sorted(everybody - self._owner_addresses) or sorted(everybody)[:1])

    def get_thread_key(self, envelope: Envelope) -> tuple[str, ...]:
        """Return what identifies the message's thread: the ID of its RCS group, or else all of its members."""
        addresses = self.get_addresses(envelope)
        return tuple(filter(is_rcs_group_id, addresses))[:1] or addresses

    def is_owner(self, address: str) -> bool:
        return address in self._owner_addresses

    def get_sender(self, envelope: Envelope) -> str | None:
        """Return the sender of a received message, or None if it cannot be determined."""
        parties = self._parties[envelope]
        if any(map(is_rcs_group_id, addresses := self.get_addresses(envelope))):
            return next(filterfalse(is_rcs_group_id, parties.sender), None)
        if len(addresses) == 1:
            return addresses[0]
        # Some phones write the same number in every address element, which identifies nobody.
        return min(parties.sender) if parties.sender and parties.sender != parties.recipients else None

    def _infer_owner_addresses(self) -> set[str]:
        """Return the owner's addresses: senders of sent messages, and likely sole recipients of received ones."""
        owner_addresses: set[str] = set()
        partners: set[str] = set()  # those who wrote, or were written to
        unlisted: set[str] = set()
        senders_by_recipient: dict[str, set[str]] = defaultdict(set)  # of each MMS with one recipient
        for envelope, parties in self._parties.items():
            listed, sender, recipients = parties.listed, parties.sender, parties.recipients
            if envelope.is_sent:
                partners |= recipients or listed
                if sender != listed and not sender & recipients:
                    owner_addresses |= sender
                continue
            partners |= sender or listed
            if len(only := recipients - sender) == 1:
                senders_by_recipient[min(only)] |= sender or listed
                unlisted |= only - listed
        # The sole recipient may instead be the third member of a group whose addresses omit the owner, so two
        # indicators are required.
        return owner_addresses | {
            number
            for number, senders in senders_by_recipient.items()
            if (number in unlisted) + (number not in partners) + (len(senders) > 1) >= 2
        }


def is_rcs_group_id(address: str) -> bool:
    return bool(_RCS_GROUP_ID.fullmatch(address))


def _split_addresses(text: str) -> list[str]:
    parts = (
        normalize_text(part).removesuffix("/TYPE=PLMN") for part in re.split(r"[~;]|,(?= ?[+(\d])", text)
    )
    return [_normalize_address(part) for part in parts if part not in _NO_ADDRESS]


def _normalize_address(address: str) -> str:
    if is_phone(address):
        return "+" * ("+" in address) + "".join(filter(str.isdigit, address.replace("(0)", "")))
    return address.lower() if "@" in address else address


def _build_canonical_forms(addresses: Iterable[str]) -> dict[str, str]:
    """Map each address to its most complete form in the file, unless it matches two different numbers."""
    canonical = {address: address for address in addresses}
    numbers_by_key: dict[str, list[str]] = defaultdict(list)
    for number in sorted(
        filter(is_phone, canonical), key=lambda number: (not number.startswith("+"), -len(number), number)
    ):
        longer_numbers = numbers_by_key[make_match_key(number)]
        matches = (
            []
            if number.startswith("+")
            else [other for other in longer_numbers if is_strict_match(number, other)]
        )
        if len(matches) == 1:
            canonical[number] = matches[0]
        else:
            longer_numbers.append(number)
    return canonical
