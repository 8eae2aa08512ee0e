"""Parse and serialize a note, separating generated content from user content.

A note ends with a marker comment that identifies its archive and contact and lists a fingerprint of every
generated line and property. Anything without a listed fingerprint is user content, and is never dropped.
"""

import base64
import hashlib
import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any
from uuid import UUID, uuid5

from ruamel.yaml import YAML

from msgbrowse.config.strict_yaml import PARSE_ERRORS

_MARKER = re.compile(r"<!-- msgbrowse ([0-9a-f]{32}) ([0-9a-f]{32}|\d{1,18}) (\S+) ([\w+/ ]*)-->\n?")
_FRONT_MATTER = re.compile(r"\A---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_KEY_START = re.compile(r"^(?=[^\s-])", re.MULTILINE)
_PROPERTY_PARSER = YAML(typ="base", pure=True)  # loads every scalar as a string
_FINGERPRINT_BYTES = 6  # a user line collides with one of 1,000 generated lines with probability < 10^-11


@dataclass(frozen=True, slots=True, kw_only=True)
class Note:
    """The generated content of a note."""

    title: str
    properties: dict[str, Any]
    body: str


@dataclass(frozen=True, slots=True, kw_only=True)
class UserContent:
    """The properties that the user added to a note, and their text above and below the generated body."""

    properties: tuple[str, ...] = ()  # each as YAML text
    above: str = ""
    below: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class ParsedNote:
    contact_uuid: UUID
    is_renamed: bool
    user_content: UserContent


def parse_note(text: str, file_name: str, archive_id: UUID) -> ParsedNote | None:
    """Parse the note `text`. Return None unless it has exactly one marker, and that one has `archive_id`.

    A file into which the user pasted several notes therefore counts as the user's own.
    """
    markers = list(_MARKER.finditer(text))
    if len(markers) != 1 or markers[0][1] != archive_id.hex:
        return None
    _, contact_key, name_fingerprint, fingerprints = markers[0].groups()
    generated = Counter(fingerprints.split())
    text = text.replace(markers[0][0], "")
    front_matter = _FRONT_MATTER.match(text)
    entries = [entry for entry in _KEY_START.split(front_matter[1] if front_matter else "") if entry.strip()]
    properties = tuple(entry for entry in entries if _fingerprint_property(entry) not in generated)

    above: list[str] = []
    below: list[str] = []
    target_lines, follows_generated = above, False
    for line in text[front_matter.end() if front_matter else 0 :].split("\n"):
        if line.strip() and generated[fingerprint := _fingerprint_text(line.strip())]:
            generated[fingerprint] -= 1
            target_lines, follows_generated = below, True
        elif line.strip() or not follows_generated or (target_lines and target_lines[-1].strip()):
            target_lines.append(line)
            follows_generated = False
    user_content = UserContent(
        properties=properties, above="\n".join(above).strip("\n"), below="\n".join(below).strip("\n")
    )
    return ParsedNote(
        contact_uuid=_parse_contact_key(contact_key, archive_id),
        is_renamed=name_fingerprint != _fingerprint_text(file_name),
        user_content=user_content,
    )


def _parse_contact_key(key: str, archive_id: UUID) -> UUID:
    """Return the contact UUID in a marker. An older note has the contact's ID, from which its UUID was derived."""
    return UUID(key) if len(key) == len(archive_id.hex) else uuid5(archive_id, key)


def serialize_note(
    note: Note, user_content: UserContent, archive_id: UUID, contact_uuid: UUID, file_name: str
) -> str:
    """Return the note's text. `file_name` is the generated name, recorded to detect a rename by the user."""
    user_keys = {key for entry in user_content.properties for key in _parse_property(entry)}
    entries = [
        f"{key}: {json.dumps(value, ensure_ascii=False)}\n"
        for key, value in note.properties.items()
        if key not in user_keys
    ]
    lines = [line.strip() for line in note.body.split("\n") if line.strip()]
    fingerprints = " ".join([*map(_fingerprint_property, entries), *map(_fingerprint_text, lines)])
    name_fingerprint = _fingerprint_text(file_name)
    marker = f"<!-- msgbrowse {archive_id.hex} {contact_uuid.hex} {name_fingerprint} {fingerprints} -->"
    return _join_document(
        [*entries, *user_content.properties], [user_content.above, note.body, user_content.below, marker]
    )


def serialize_user_content(user_content: UserContent) -> str:
    return _join_document(user_content.properties, [user_content.above, user_content.below])


def merge_user_content(first: UserContent, second: UserContent) -> UserContent:
    """Combine two merged contacts' user content. A duplicate property moves to the body, as YAML keys are unique."""
    user_keys = {key for entry in first.properties for key in _parse_property(entry)}
    new = [entry for entry in second.properties if entry not in first.properties]
    duplicates = [entry for entry in new if user_keys & _parse_property(entry).keys()]
    return UserContent(
        properties=(*first.properties, *(entry for entry in new if entry not in duplicates)),
        above=first.above,
        below=_join_paragraphs([first.below, "".join(duplicates), second.above, second.below]),
    )


def _join_document(properties: Sequence[str], parts: Sequence[str]) -> str:
    return (f"---\n{''.join(properties)}---\n" if properties else "") + _join_paragraphs(parts) + "\n"


def _join_paragraphs(parts: Sequence[str]) -> str:
    return "\n\n".join(part.strip("\n") for part in parts if part.strip())


def _parse_property(entry: str) -> dict[str, Any]:
    """Parse one front matter entry, with every value as a string. A comment or invalid YAML gives {}."""
    try:
        parsed = _PROPERTY_PARSER.load(entry)
    except PARSE_ERRORS:
        return {}
    return parsed if isinstance(parsed, dict) else {}


@cache  # an unchanged property is fingerprinted when its note is read, and again when it is written
def _fingerprint_property(entry: str) -> str:
    """Fingerprint the parsed entry, because Obsidian reformats all front matter when one property changes."""
    return _fingerprint_text(json.dumps(_parse_property(entry), skipkeys=True))


def _fingerprint_text(text: str) -> str:
    digest = hashlib.sha256(text.encode(errors="surrogateescape")).digest()
    return base64.b64encode(digest[:_FINGERPRINT_BYTES]).decode()
