"""Identify the owner, the peer and the conversation kind of an imessage-exporter file."""

import re
from collections import Counter
from collections.abc import Container, Iterator, Set
from itertools import islice
from os import scandir
from pathlib import Path

from msgbrowse.domain.names import is_handle, is_strict_match
from msgbrowse.domain.records import ConversationKind, ParsedConversation, ParsedMessage
from msgbrowse.errors import UnknownOwnerError
from msgbrowse.sources.export import CandidateFile, ParseOptions
from msgbrowse.sources.imessage.blocks import TIMESTAMP, Block
from msgbrowse.sources.text import convert_to_quotation, deduplicate_labels, normalize_newlines

ME = "Me"
UNKNOWN = "Unknown"
ORPHANS = "orphaned"

# Only the owner's messages are "read by them", and only the owner reads the others'.
_OWNER_EVIDENCE = re.compile(
    rf"^{TIMESTAMP}(?: \(Read by them .*\n(.+)|(?: \(Read by .*)?\n(Me)$| \(Read by (?!you )(.{{1,99}}?) after )",
    re.MULTILINE,
)
_MEMBERSHIP = re.compile(r"(to|from|left) the conversation\.$|named the conversation |the group photo\.$")
_HANDLE = re.compile(r"\+?\d{3,}|[^\s@]+@[^\s@,]+")
_MAX_SAMPLED_FILES = 20


def find_owners(path: Path, blocks: list[Block], text: str, options: ParseOptions) -> set[str]:
    """Return the owner's labels. --custom-name and --use-caller-id replace "Me", the latter with several."""
    labels = {block.sender for block in blocks if block.sender}
    owners = {ME} if ME in labels else _extract_owner_labels(text) or _find_owners_in_siblings(path)
    others = {block.sender for block in blocks if block.receipt.startswith(" (Read by you ")}
    for label in labels - others:
        # Where the owner is "Me", a name like theirs is a namesake's.
        if options.is_owner(label) and (ME not in owners or is_handle(label)):
            owners.add(label)
    return owners


def _extract_owner_labels(text: str) -> set[str]:
    return {"".join(groups).strip() for groups in _OWNER_EVIDENCE.findall(text)}


def _find_owners_in_siblings(path: Path) -> set[str]:
    """Return the owner's labels in sibling files, which the same exporter run wrote."""
    owners: set[str] = set()
    for _, head in _iter_sibling_heads(path):
        owners |= _extract_owner_labels(head)
        if ME in owners:
            return {ME}
    return owners


def _is_sender_in_sibling(path: Path, label: str) -> bool:
    """Return whether `label` is also a sender in another direct chat, which implies the owner."""
    return any(
        name != path.name and _split_handles(name[:-4]) and f"\n{label}\n" in head
        for name, head in _iter_sibling_heads(path)
    )


def _iter_sibling_heads(path: Path) -> Iterator[tuple[str, str]]:
    """Yield the name and first complete lines of up to _MAX_SAMPLED_FILES text files beside `path`."""
    with scandir(path.parent) as entries:
        for name in islice(
            (entry.name for entry in entries if entry.name.endswith(".txt")), _MAX_SAMPLED_FILES
        ):
            yield (
                name,
                normalize_newlines(CandidateFile(path.parent, name, set()).head or "").rpartition("\n")[0],
            )


def build_conversation(
    path: Path,
    name: str,
    has_title: bool,
    messages: list[ParsedMessage],
    owners: Set[str],
    options: ParseOptions,
) -> ParsedConversation:
    """Build the conversation for `path`, inferring its kind and peer from the file `name` and the senders.

    `has_title` means that the file name had a group title's numeric suffix. Raises ExportError if the owner
    is ambiguous.
    """
    chat = ParsedConversation(name, ConversationKind.GROUP, messages, path.parent)
    if name == ORPHANS:
        chat.kind = ConversationKind.MIXED
        return chat
    events = (m.extras.get("event", "") for m in messages if m.is_system and m.extras)
    if has_title or ", " in name or any(map(_MEMBERSHIP.search, events)):
        return chat

    message_counts = Counter(m.sender for m in messages if m.sender and not m.is_owner)
    handles = _split_handles(name)
    if not message_counts and any(handle in owners or options.is_owner(handle) for handle in handles):
        chat.kind = ConversationKind.SELF
        return chat
    peer_labels = [label for label in message_counts if _matches_file_name(label, name)]
    # A file is named after the other person or their handles. Any other name may be a group's title.
    kind = ConversationKind.DIRECT if handles or peer_labels else ConversationKind.UNSURE
    candidates = [
        label for label, _ in message_counts.most_common() if not (handles and _split_handles(label))
    ]
    if not peer_labels and candidates:
        if not handles and _split_handles(candidates[0]) and (path.parent / f"{candidates[0]}.txt").exists():
            return chat  # the sender's direct chat is another file, so this name is a truncated title
        if handles and not owners and _is_sender_in_sibling(path, candidates[0]):
            raise UnknownOwnerError(path, {candidates[0]})
        peer_labels = candidates[:1]
    third_parties = message_counts.keys() - peer_labels
    if third_parties and ME not in owners and not any(map(options.is_owner, owners)):
        raise UnknownOwnerError(
            path, {label for label in message_counts if not _matches_file_name(label, name)} | set(owners)
        )
    # Old versions truncate a file name at its last dot, which drops part of a group's title or member list.
    may_be_truncated = not handles or ("@" in name and "." not in name.rpartition("@")[2])
    if len(third_parties) > 1 or (third_parties and may_be_truncated):
        return chat

    chat.kind = kind
    chat.peer_name = next(
        (label for label in peer_labels if not _split_handles(label)), peer_labels[0] if peer_labels else name
    )
    chat.aliases = deduplicate_labels(
        [name, *peer_labels, *(h for label in (name, *peer_labels) for h in _split_handles(label))]
    )
    if third_parties:
        quote_third_party_messages(messages, peer_labels)
    return chat


def quote_third_party_messages(messages: list[ParsedMessage], peer_labels: Container[str]) -> None:
    """Convert messages from senders outside `peer_labels` to quotations, in place.

    A third party's message can be misfiled in a direct chat, and must not be attributed to the contact.
    """
    for index, message in enumerate(messages):
        if message.body and message.sender and not message.is_owner and message.sender not in peer_labels:
            messages[index] = convert_to_quotation(message, message.body)


def _split_handles(label: str) -> list[str]:
    """Return the phone numbers and addresses that `label` consists of; [] if it is a name."""
    words = label.split()
    return words if all(map(_HANDLE.fullmatch, words)) else []


def _matches_file_name(label: str, name: str) -> bool:
    """Return whether the sender `label` is the file's `name`, or shares a handle with it, even a truncated one."""
    pairs = (
        (label_handle, file_handle)
        for label_handle in _split_handles(label)
        for file_handle in _split_handles(name)
    )
    return is_strict_match(label, name) or any(
        is_strict_match(a, b) or a.startswith(b + ".") for a, b in pairs
    )
