"""Resolve an ID or a name from the user to a conversation or a contact."""

from collections.abc import Sequence

lazy from rapidfuzz import process

from msgbrowse.domain.names import is_same_name, split_camel_case
from msgbrowse.domain.text import fold_text
from msgbrowse.errors import NotFoundError, UserError
from msgbrowse.models import Contact, Conversation, Identity
from msgbrowse.services.contacts.bindings import expand_spellings, match_names
from msgbrowse.services.unit_of_work import UnitOfWork

_MAX_NEAREST_NAMES = 3
_MIN_SIMILARITY_SCORE = 45  # out of 100; a lower score means hardly one common syllable


def find_contact_ids_by_name(uow: UnitOfWork, name: str) -> set[int]:
    """Return the IDs of the contacts that have or had `name`."""
    return {
        name_row.contact_id
        for _, name_row in match_names([name], uow.contacts.find_names_by_key(expand_spellings([name])))
    }


def find_conversation_ids_by_name(uow: UnitOfWork, name: str) -> set[int]:
    """Return the IDs of the conversations that have or had `name`, or whose contact does."""
    own = match_names([name], uow.conversations.find_names_by_key(expand_spellings([name])))
    direct_conversations = uow.conversations.find_direct_conversations(find_contact_ids_by_name(uow, name))
    return {name_row.conversation_id for _, name_row in own}.union(direct_conversations)


def find_conversation(uow: UnitOfWork, reference: str | int) -> Conversation:
    """Return the conversation with this ID or name. Raises `UserError` unless exactly one matches."""
    text = str(reference)
    if by_id := uow.conversations.get_conversation(_parse_id(text)):
        return by_id
    matches = (
        []
        if isinstance(reference, int)
        else uow.conversations.list_conversations(find_conversation_ids_by_name(uow, text))
    )
    best = (
        [c for c in matches if c.name == text]
        or [c for c in matches if is_same_name(c.name, text)]
        or matches
    )
    _require_one_match(uow, text, "conversation", [f"{c.id} ({c.name}, {c.source})" for c in best])
    return best[0]


def find_contact(uow: UnitOfWork, reference: str | int, *, require_unique_word: bool = False) -> Contact:
    """Return the contact with this ID, whole name, or word of a name.

    Contacts with a direct conversation take precedence, except among the matches of a word if `require_unique_word`
    is set. Raises `UserError` unless exactly one matches.
    """
    text = str(reference)
    if by_id := uow.contacts.get_contact(_parse_id(text)):
        return by_id
    matches: Sequence[Contact] = []
    if isinstance(reference, str):
        whole_name_ids = find_contact_ids_by_name(uow, text)
        matches = uow.contacts.list_contacts(whole_name_ids or _find_ids_by_name_part(uow, text))
        if whole_name_ids or not require_unique_word:
            matches = [contact for contact in matches if contact.conversations] or matches
    best = [contact for contact in matches if contact.display_name == text] or matches
    _require_one_match(uow, text, "contact", [f"{c.id} ({c.display_name})" for c in best])
    return best[0]


def find_identity(uow: UnitOfWork, reference: str | int) -> Identity | None:
    """Return the current or former peer of the conversation `reference`, or the group member with that label."""
    text = str(reference)
    is_conversation = uow.conversations.get_conversation(
        _parse_id(text)
    ) or uow.conversations.find_names_by_key([text])
    if isinstance(reference, str) and not is_conversation:
        labelled = {
            name.identity_id for _, name in match_names([text], uow.contacts.find_names_by_key([text]))
        }
        members = [
            identity
            for contact in uow.contacts.list_contacts(find_contact_ids_by_name(uow, text))
            for identity in contact.identities
            if identity.id in labelled and not uow.conversations.find_by_identity(identity.id)
        ]
        members = [member for member in members if len(member.contact.identities) > 1] or members
        if len({member.contact_id for member in members}) == 1:
            # Merged members can have equal labels. Prefer one that was merged in, so that the others stay
            # together.
            return max(members, key=lambda member: (member.parent_id is not None, member.id))
    return find_conversation(uow, reference).identity


def require_matched_entries(uow: UnitOfWork, include_groups: bool = False) -> None:
    """Raise `UserError` if an exclude entry matches nothing, because a misspelled entry protects nobody.

    Call this before any data leaves the archive. `include_groups` also checks facts.groups.
    """
    exclusions = uow.exclusions
    problems = [
        f'The entry "{entry}" in {problem}.{_format_nearest_names(uow, entry)}'
        for entries, problem in (
            (
                exclusions.unmatched_exclusions,
                "journal.exclude_conversations matches no conversation or contact",
            ),
            (exclusions.unmatched_groups if include_groups else [], "facts.groups matches no group"),
        )
        for entry in entries
    ]
    problems += [
        f'"{entry}" is remembered from {layer}. `msgbrowse contacts include "{entry}"` lifts it.'
        for entry in exclusions.unmatched_exclusions
        if entry not in uow.settings.journal.exclude_conversations
        for layer in exclusions.exclude_entries[entry][:1]
    ]
    if problems:
        raise UserError("\n".join([*problems, "Nothing left the archive. Correct or remove the entry."]))


def _find_ids_by_name_part(uow: UnitOfWork, word: str) -> set[int]:
    """Return the IDs of the contacts that have `word` as one word of a name."""
    return {
        name_row.contact_id
        for name_row in (uow.contacts.find_names_containing(word) if any(map(str.isalpha, word)) else ())
        if any(is_same_name(word, part) for part in split_camel_case(name_row.name).split())
    }


def _format_nearest_names(uow: UnitOfWork, query: str) -> str:
    """Return a sentence with a leading space that lists the names closest to `query`, or ""."""
    stored_names = sorted(
        {row.name for row in uow.conversations.list_names()} | {row.name for row in uow.contacts.list_names()}
    )
    nearest = process.extract(
        query, stored_names, processor=fold_text, limit=_MAX_NEAREST_NAMES, score_cutoff=_MIN_SIMILARITY_SCORE
    )
    return " Nearest names: " + ", ".join(f'"{name}"' for name, _, _ in nearest) + "." if nearest else ""


def _parse_id(text: str) -> int:
    """Return `text` as an ID, or 0, which no row has."""
    return int(text) if text.isdecimal() and len(text) < 20 else 0


def _require_one_match(uow: UnitOfWork, text: str, noun: str, candidates: list[str]) -> None:
    if not candidates:
        command = "conversations" if noun == "conversation" else "contacts list"
        hint = "" if _parse_id(text) else _format_nearest_names(uow, text)
        raise NotFoundError(f'No {noun} matches "{text}".{hint} `msgbrowse {command}` shows them all.')
    if len(candidates) > 1:
        raise UserError(f'"{text}" matches several {noun}s. Give one of these ids: {", ".join(candidates)}.')
