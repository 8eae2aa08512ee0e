"""Recognize forgotten people without storing anything readable about them.

A marker is a short string that identifies a person, such as a phone number or a label in one app. Only its
keyed hash is stored, so the text of a marker is part of the stored format and must not change.
"""

import hmac
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from msgbrowse.domain.names import (
    is_handle,
    is_phone,
    make_match_key,
    make_sender_key,
    parse_number_candidates,
    split_camel_case,
)
from msgbrowse.domain.records import ParsedMessage
from msgbrowse.domain.timestamps import (
    TIME_ZONE_STEP_MINUTES,
    extract_minute,
    list_adjacent_months,
    truncate_to_minute,
    truncate_to_month,
)

_DIGEST_BYTES = 12  # makes an accidental collision negligible

HAS_HANDLE_MARKER = "has a handle"


@dataclass(frozen=True, slots=True, kw_only=True)
class ForgottenRow:
    id: int
    day: str
    key: str
    digests: list[str]


class ForgottenIndex:
    """The digests of all forgotten people. Each lookup returns the IDs of the matching records."""

    def __init__(self, rows: Iterable[ForgottenRow]) -> None:
        self._ids: dict[str, dict[str, set[int]]] = {}  # by key, then by digest
        for row in rows:
            by_digest = self._ids.setdefault(row.key, defaultdict(set))
            for stored in row.digests:
                by_digest[stored].add(row.id)

    def __bool__(self) -> bool:
        return bool(self._ids)

    def find_by_marker(self, *markers: str) -> set[int]:
        return {
            id_
            for key, ids in self._ids.items()
            for marker in markers
            for id_ in ids.get(hash_marker(key, marker), ())
        }

    def find_in_app(self, make_marker: Callable[..., str], app: str, *arguments: str) -> set[int]:
        """Look up `make_marker(app, *arguments)`. Records of version 0.2.0 have only the source as their app."""
        return self.find_by_marker(*(make_marker(key, *arguments) for key in {app, app.partition(":")[0]}))

    def find_by_context(self, previous: ParsedMessage | None, message: ParsedMessage) -> set[int]:
        """Look up the context marker of a group `message`, in every month that another time zone could give it."""
        months = list_adjacent_months(message.ts)
        return self.find_by_marker(*(make_context_marker(previous, message, month) for month in months))

    def find_by_name(self, *spellings: str) -> set[int]:
        """Look up names or handles, as leniently as the exclude list matches."""
        return self.find_by_marker(*map(make_name_marker, spellings))

    def find_by_handle(self, handle: str) -> set[int]:
        if is_phone(handle):
            return self.find_by_marker(
                *_make_number_markers(handle, international_prefix="local", local_prefix="national")
            )
        return self.find_by_marker(*make_handle_markers(handle)) if is_handle(handle) else set()


def hash_marker(key: str, marker: str) -> str:
    return hmac.digest(key.encode(), marker.encode(errors="replace"), "sha256")[:_DIGEST_BYTES].hex()


def make_handle_markers(handle: str) -> list[str]:
    if is_phone(handle):
        return _make_number_markers(handle, international_prefix="national", local_prefix="local")
    return [f"address {handle.casefold()}"]


def _make_number_markers(number: str, international_prefix: str, local_prefix: str) -> list[str]:
    """Return markers that match a number with or without its country code, but not with another country's.

    An international number's national part is stored with one prefix, and a local number with another. A lookup
    swaps the two prefixes.
    """
    candidates, local = parse_number_candidates(number)
    markers = [f"+{country} {national}" for country, national in candidates]
    if local is None:
        return [*markers, *(f"{international_prefix} {national}" for _, national in candidates)]
    return [*markers, f"{local_prefix} {local}", f"local {local}"]


def make_name_marker(name: str) -> str:
    return make_key_marker(make_match_key(name))


def make_key_marker(key: str) -> str:
    """Return the marker for a name's match key. See `names.make_match_key`."""
    return f"called {key}"


def make_label_marker(app: str, label: str) -> str:
    """Return the marker for a sender label, which applies only in `app`."""
    return f"label {app} {make_sender_key(label)}"


def make_full_name_markers(name: str) -> list[str]:
    """Return the marker for a full `name`, which applies in every app.

    Return none for a handle, or for a single word, which too many people share.
    """
    is_full = (
        not is_handle(name) and sum(any(map(str.isalpha, w)) for w in split_camel_case(name).split()) > 1
    )
    return [f"name {make_match_key(name)}"] if is_full else []


def make_id_marker(app: str, app_id: str) -> str:
    """Return the marker for an app's ID of a person or of their direct conversation."""
    return f"id {app} {app_id}"


def make_has_id_marker(app: str) -> str:
    """Return the marker that says that the record has the person's ID in `app`, so that a name is not enough."""
    return f"has an id in {app}"


def make_membership_marker(app: str, group: str, label: str) -> str:
    """Return the marker for a sender label in the group named `group`."""
    # "seat" is part of the markers in existing databases, so it cannot be renamed.
    return f"seat {app} {make_match_key(group)} {make_sender_key(label)}"


def make_former_group_marker(app: str, group: str) -> str:
    """Return the marker for the group named `group`, in which they wrote."""
    return f"wrote in {app} {make_match_key(group)}"


def make_possible_label_marker(app: str, label: str) -> str:
    """Return the marker for a label that may be theirs. Its lines are stored, but wait for the user's decision."""
    return f"possible label {app} {make_sender_key(label)}"


def make_message_marker(message: ParsedMessage) -> str:
    """Return a marker for a `message` that a forgotten person wrote, which identifies them under any name."""
    return f"line {truncate_to_minute(message.ts)} {' '.join(message.body.split())}"


def make_identity_marker(uuid: UUID) -> str:
    """Return a marker for the `uuid` of a forgotten person's identity, which finds them in a restored backup."""
    return f"identity {uuid.hex}"


def make_has_context_marker(app: str) -> str:
    """Return the marker that says that the record has context markers from a group in `app`."""
    return f"has group messages in {app}"


def make_context_marker(
    previous: ParsedMessage | None, message: ParsedMessage, month: str | None = None
) -> str:
    """Return a marker for a forgotten person's group `message`, which identifies them under any sender label.

    It includes the `previous` message, so that even "ok" is specific, and only those parts of the time that are equal
    in every time zone. `month` replaces the month of `message`.
    """
    start, end = (datetime.fromisoformat(truncate_to_minute(m.ts)) for m in (previous or message, message))
    minute = extract_minute(message.ts) % TIME_ZONE_STEP_MINUTES
    bodies = "\0".join("".join(m.body.split()) for m in (previous, message) if m)
    return f"context {month or truncate_to_month(message.ts)} {minute} {end - start} {bodies}"


def iter_message_pairs(
    messages: Iterable[ParsedMessage],
) -> Iterator[tuple[ParsedMessage | None, ParsedMessage]]:
    """Yield (previous, message) for the messages that have a body."""
    previous = None
    for message in messages:
        if message.body:
            yield previous, message
            previous = message


def make_quote_marker(message: ParsedMessage) -> str:
    """Return a marker for another sender's `message` that quotes or forwards a forgotten person's text."""
    return (
        f"quote {truncate_to_minute(message.ts)} {' '.join((message.extras or {}).get('quoted', '').split())}"
    )
