"""Identify the owner and the conversation kind of a WhatsApp text export, which marks neither."""

from pathlib import Path

from msgbrowse.domain.names import is_phone, is_same_name, is_strict_match
from msgbrowse.domain.records import ConversationKind, ParsedMessage
from msgbrowse.errors import UnknownOwnerError
from msgbrowse.sources.export import ParseOptions
from msgbrowse.sources.text import deduplicate_labels
from msgbrowse.sources.whatsapp import phrases
from msgbrowse.sources.whatsapp.entries import Entry
from msgbrowse.sources.whatsapp.labels import NON_CONTACT_PREFIX, QUOTES, strip_non_contact_prefix
from msgbrowse.sources.whatsapp.message import MarkupStyle

_YOU = "You"  # the owner's label in the 2026 variant


def classify_participants(
    path: Path,
    title: str,
    is_title_reliable: bool,
    entries: list[Entry],
    messages: list[ParsedMessage],
    style: MarkupStyle,
    options: ParseOptions,
) -> tuple[ConversationKind, set[str], list[str]]:
    """Return the conversation kind, the owner's labels, and the peer's labels if there is only one peer.

    `is_title_reliable` means that WhatsApp generated `title`, so in a direct chat it is the peer's label.
    Raises ExportError if the owner cannot be identified.
    """
    events = [
        (entry, message.extras.get("event", ""))
        for entry, message in zip(entries, messages, strict=True)
        if message.is_system and message.extras
    ]
    confirmed_owners = {
        entry.label for entry, text in events if entry.label and phrases.OWN_DELETION.fullmatch(text)
    }
    labels = deduplicate_labels([*(message.sender for message in messages), *sorted(confirmed_owners)])
    confirmed_owners |= {_YOU}.intersection(labels)
    # An iPhone labels the first notice with the chat's full name, regardless of the file name.
    heading = (
        entries[0].label if messages[0].is_system and phrases.ENCRYPTION.search(entries[0].text) else None
    )
    is_title_reliable = is_title_reliable or bool(heading)
    exact_title_matches = [
        label
        for label in labels
        if label == heading or is_strict_match(strip_non_contact_prefix(label), title)
    ]
    # A file's name may have lost characters that the label has.
    title_matches = exact_title_matches or [
        label for label in labels if len(label) >= len(title) and is_same_name(label, title)
    ]
    notices = [text for entry, text in events if entry.label is None or entry.text.startswith(style.marks)]
    has_group_notice = any(
        _is_group_notice(text, [title, *map(strip_non_contact_prefix, labels[:3])]) for text in notices
    )

    contact_labels = [label for label in labels if not label.startswith(f"{NON_CONTACT_PREFIX} ")]
    owners = confirmed_owners | {
        label for label in contact_labels if options.is_owner(strip_non_contact_prefix(label))
    }
    if is_title_reliable and not has_group_notice and len(labels) == 2:
        owners.difference_update(title_matches)  # a namesake, or somebody who typed the deletion's wording
    if not has_group_notice and not owners and title_matches and len(labels) == 2:
        owners = set(labels) - {title_matches[0]}
    others = [label for label in labels if label not in owners]

    is_self_chat = phrases.SELF_TITLE.fullmatch(title) or (
        not others and (exact_title_matches or options.is_owner(title))
    )
    if is_self_chat and not has_group_notice and len(labels) <= 1:
        return ConversationKind.SELF, set(labels), []
    has_unmatched_sender = bool(others) and not title_matches
    # In a confirmed group, owner names that match no sender mean that the owner never wrote.
    owner_never_wrote = options.owner_names and (has_group_notice or len(others) > 2)
    if (
        others
        and not (owners or owner_never_wrote)
        and (has_group_notice or has_unmatched_sender or len(others) > 1)
    ):
        raise UnknownOwnerError(path, set(map(strip_non_contact_prefix, others)))
    if (
        has_group_notice
        or len(others) > 1
        or (has_unmatched_sender and is_title_reliable and not is_phone(title))
    ):
        return ConversationKind.GROUP, owners, []

    # A direct chat needs evidence: its title is the peer's name or number, and nothing indicates a group.
    has_no_reply = is_title_reliable and not others and all(map(phrases.ENCRYPTION.search, notices))
    has_peer_title = bool(set(title_matches) - owners) or is_phone(title) or has_no_reply
    members = {*labels, *(entry.label for entry, _ in events if entry.label)} - owners - {heading, _YOU}
    has_extra_members = len(members) > (1 if owners else 2)
    has_quoted_title = any(_has_quoted_title(text, labels) for text in notices)
    kind = (
        ConversationKind.DIRECT
        if has_peer_title and not has_extra_members and not has_quoted_title
        else ConversationKind.UNSURE
    )
    names = [*others, heading] if heading and heading not in owners else others
    return kind, owners, deduplicate_labels(map(strip_non_contact_prefix, names))


def _contains_user_text(notice: str) -> bool:
    """Return whether `notice` is a poll or a location, which can contain arbitrary text."""
    return "\n" in notice or "http" in notice


def _has_quoted_title(notice: str, labels: list[str]) -> bool:
    """Return whether `notice` quotes a title, as group creation and rename notices do in every language."""
    for label in filter(QUOTES.search, labels):  # a nickname: Bo "B" Li
        notice = notice.replace(label, "")
    return len(QUOTES.findall(notice)) > 1 and not _contains_user_text(notice)


def _is_group_notice(notice: str, names: list[str]) -> bool:
    if _contains_user_text(notice):
        return False
    for name in names:
        notice = notice.replace(name, "_") if phrases.GROUP_NOTICE.search(name) else notice
    return bool(phrases.GROUP_NOTICE.search(notice))
