"""Convert Meta threads to conversations. Meta marks no owner and gives no user IDs, so names identify people."""

import re
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cache
from operator import itemgetter

from msgbrowse.domain.records import ConversationKind, MessageExtras, ParsedConversation, ParsedMessage
from msgbrowse.errors import ExportError, UnknownOwnerError
from msgbrowse.sources.export import ParseOptions, chain_with_deferred_errors
from msgbrowse.sources.files import ExportPath, get_media_root_and_prefix
from msgbrowse.sources.json_entries import SkippedEntries
from msgbrowse.sources.limits import LimitError
from msgbrowse.sources.meta.edits import merge_edits
from msgbrowse.sources.meta.generated_text import TextClassifier, TextKind
from msgbrowse.sources.meta.thread import Entry, Thread, fix_mojibake, read_thread
from msgbrowse.sources.text import build_chat_scoped_id, build_notice, format_local_time

# The path of an attachment within its thread, such as photos/1.jpg. Early downloads have no section directory.
_IN_THREAD = re.compile(r"messages/(?:[^/]+/){1,2}([^/]+/[^/]+)$")


@dataclass(frozen=True, slots=True, kw_only=True)
class ThreadLocation:
    """The files and paths of one thread."""

    files: Sequence[ExportPath]  # newest first
    root: ExportPath  # the base directory of its attachment URIs
    native_id: str | None
    name: str  # for a thread without a title
    directory: str = ""  # the thread's directory relative to `root`; it may have been moved or renamed


def parse_threads(
    locations: Sequence[ThreadLocation], profile_name: str | None, options: ParseOptions
) -> Iterator[ParsedConversation]:
    """Yield the conversation at each of `locations`. `profile_name` is the owner's name, if known."""

    @cache
    def get_account_name() -> str | None:
        return profile_name or _infer_account_name(locations)

    return chain_with_deferred_errors(
        (location.files[0], _parse_thread(location, get_account_name, options)) for location in locations
    )


def _parse_thread(
    location: ThreadLocation, get_account_name: Callable[[], str | None], options: ParseOptions
) -> Iterator[ParsedConversation]:
    """Yield the conversation at `location`, if it holds one. Raise UnknownOwnerError if the owner is ambiguous."""
    skipped = SkippedEntries()
    thread = read_thread(location.files, skipped)
    if thread is None:
        return
    labels = _decode_senders(thread)
    people = {*thread.participants, *filter(None, labels.values())}
    owners = {name for name in people if name and (name == get_account_name() or options.is_owner(name))}
    owners = owners or _infer_owner_from_title(thread, people)
    # If the participants omit the owner and only they wrote, there is no owner to identify.
    may_have_owner = people > set(thread.participants) if thread.omits_owner else any(labels.values())
    if not owners and may_have_owner and not get_account_name():
        raise UnknownOwnerError(location.files[0], people - {""})

    media_root, prefix = get_media_root_and_prefix(location.root)

    def resolve_uri(uri: str) -> str | None:
        if "/" not in uri or "://" in uri:
            return None
        match = location.directory and _IN_THREAD.search(uri)
        return prefix + (f"{location.directory}/{match[1]}" if match else uri).removeprefix("./")

    classifier = TextClassifier(thread.entries, set(labels.values()), owners)
    timed_messages: list[tuple[int, ParsedMessage]] = []
    for entry in thread.entries:
        milliseconds = entry.epoch_milliseconds
        try:
            if not milliseconds:
                raise ValueError
            ts = format_local_time(milliseconds // 1000)
        except ValueError:
            skipped.add("it has no time")
            continue
        sender = labels[entry.sender_name or entry.secure_sender]
        timed_messages.append(
            (milliseconds, parse_entry(entry, ts, sender, sender in owners, classifier, resolve_uri))
        )
    timed_messages.sort(key=itemgetter(0))

    others = sorted(people - owners)
    name = thread.title or ", ".join(filter(None, others)) or location.name
    chat = ParsedConversation(
        name,
        _infer_kind(thread, others),
        merge_edits(timed_messages),
        media_root,
        location.native_id,
    )
    chat.warnings = skipped.format_warnings()
    if chat.kind in (ConversationKind.DIRECT, ConversationKind.UNSURE) and any(others):
        chat.peer_name, chat.aliases = others[0], others
    for label in filter(None, others):
        if (namesake_count := thread.participants.count(label)) > 1:
            chat.sender_ids[label] = {
                build_chat_scoped_id(f"{label} {index}", location.native_id or name)
                for index in range(namesake_count)
            }
    yield chat


def _infer_kind(thread: Thread, others: list[str]) -> ConversationKind:
    """Return the kind of `thread`. `others` are its members' names without the owner; "" is a deleted account."""
    if (
        len(others) > 1
        or len(thread.participants) > 2
        or thread.joinable
        or thread.thread_type == "RegularGroup"
    ):
        return ConversationKind.GROUP
    if not others:
        return ConversationKind.SELF if thread.title in thread.participants else ConversationKind.UNSURE
    # A direct thread's title is the peer's name. A group that shrank to two members keeps its own title.
    has_peer_title = thread.title == others[0] and others[0] in thread.participants
    return (
        ConversationKind.DIRECT
        if others[0] and (has_peer_title or thread.thread_type == "Regular")
        else ConversationKind.UNSURE
    )


def _decode_senders(thread: Thread) -> dict[str | None, str]:
    """Map each raw sender name in `thread` to the decoded one."""
    raw_names = {entry.sender_name or entry.secure_sender for entry in thread.entries}
    return {raw: fix_mojibake(raw or "") for raw in raw_names}


def _infer_owner_from_title(thread: Thread, people: Set[str]) -> set[str]:
    """In a two-person thread titled with one member's name, return the other as the owner."""
    member_count = len(thread.participants) + thread.omits_owner
    if len(people) == member_count == 2 and thread.title in thread.participants and not thread.joinable:
        return set(people) - {thread.title, ""}
    return set()


def _infer_account_name(locations: Sequence[ThreadLocation]) -> str | None:
    """Infer the owner of a download without a profile, from thread titles or the one common member."""
    common: set[str] | None = None
    candidates: list[str] = []
    for location in locations:
        try:
            thread = read_thread(location.files[:1], SkippedEntries())
        except ExportError, LimitError, OSError:
            continue  # reported when this thread is parsed
        if thread is None:
            continue
        people = set(thread.participants)
        if thread.omits_owner:
            people.update(filter(None, _decode_senders(thread).values()))
        # The owner is missing from such a thread unless they wrote in it.
        if len(people) > (len(thread.participants) if thread.omits_owner else 1):
            for name in _infer_owner_from_title(thread, people):
                if name in candidates:  # a single thread may be a group titled with the owner's name
                    return name
                candidates.append(name)
            possible_owners = people.difference(thread.participants if thread.omits_owner else ())
            common = possible_owners if common is None else common & possible_owners
    if common and len(common) == 1:
        return common.pop()
    return candidates[0] if len(candidates) == 1 else None


def parse_entry(
    entry: Entry,
    ts: str,
    sender: str,
    is_owner: bool,
    classifier: TextClassifier,
    resolve_uri: Callable[[str], str | None],
) -> ParsedMessage:
    """Convert `entry` to a message. `resolve_uri` maps an attachment URI to its relative path."""
    body = fix_mojibake(entry.content or entry.secure_text or "")
    if entry.is_unsent or entry.secure_unsent:
        return build_notice(ts, "Message unsent")
    if entry.call_duration is not None or entry.missed:
        return build_notice(ts, body or ("Missed call" if entry.missed else "Call"))
    text_kind = classifier.classify_text(entry, sender, body)
    if text_kind is TextKind.NOTICE:
        return build_notice(ts, body)
    extras = _build_extras(entry, resolve_uri)
    if text_kind is TextKind.CAPTION:
        # The caption stays visible, so a sentence that was typed after all is not lost.
        extras["event"], body = body, ""
        if not entry.share:
            extras.setdefault("attachments", [None])
    if not (body or entry.share or "attachments" in extras):
        return build_notice(ts, "")
    if entry.share and not body and "preview" not in extras:
        extras["preview"] = fix_mojibake(entry.share.link or "") or "Shared content"
    return ParsedMessage(ts, sender or None, is_owner, False, body, extras or None)


def _build_extras(entry: Entry, resolve_uri: Callable[[str], str | None]) -> MessageExtras:
    """Return the entry's reactions, link preview and attachments."""
    extras: MessageExtras = {}
    if entry.reactions:
        extras["reactions"] = [
            [fix_mojibake(reaction.actor or ""), fix_mojibake(reaction.reaction or "")]
            for reaction in entry.reactions
        ]
    if entry.share and (preview := fix_mojibake(entry.share.share_text or "")):
        extras["preview"] = preview
    if files := entry.list_files():
        extras["attachments"] = [resolve_uri(fix_mojibake(file.uri or "")) for file in files]
    return extras
