"""List conversations, and compute totals for the archive."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from msgbrowse.database.snapshot_cache import cache_until_write
from msgbrowse.domain.names import split_camel_case
from msgbrowse.domain.records import ConversationKind, MessageExtras
from msgbrowse.models import Conversation
from msgbrowse.repositories.listings import ConversationRow, SourceTotal
from msgbrowse.services.contacts.naming import (
    find_untitled_group_ids,
    get_display_name,
    get_sender_names,
    replace_handles,
)
from msgbrowse.services.unit_of_work import UnitOfWork
from msgbrowse.sources.signal.entry import SELF_CHAT_NAME, UNNAMED_LABEL

PAGE_SIZE = 30
_PREVIEW_LENGTH = 90


@dataclass(frozen=True, slots=True, kw_only=True)
class Page[T]:
    rows: list[T]
    number: int  # 1-based
    has_more: bool


def build_page[T](rows: Sequence[T], number: int, size: int) -> Page[T]:
    """Return page `number` with at most `size` rows.

    `rows` must start at the page's first row, and include at least one extra row if a next page exists.
    """
    return Page(rows=list(rows[:size]), number=number, has_more=len(rows) > size)


@dataclass(frozen=True, slots=True, kw_only=True)
class ConversationSummary:
    """A row of the conversation list. The field names are the keys of `conversations --json`."""

    id: int
    title: str
    name: str
    source: str
    kind: str
    contact_id: int | None
    messages: int
    last_ts: str
    preview: str
    excluded: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class ConversationPage(Page[ConversationSummary]):
    is_automated: bool  # it lists the automated senders, which the default list omits
    automated_count: int


@dataclass(frozen=True, slots=True, kw_only=True)
class UnmatchedEntries:
    """The config entries that match nothing in the archive."""

    exclusions: list[str]  # of journal.exclude_conversations
    groups: list[str]  # of facts.groups


def list_conversations(
    uow: UnitOfWork,
    name_filter: str = "",
    offset: int = 0,
    limit: int | None = None,
    *,
    automated: bool | None = None,
) -> list[ConversationSummary]:
    """Return the conversations with a name that contains `name_filter`, most recently active first.

    `automated` selects the automated senders or the others; None selects both.
    """
    rows = uow.listings.list_conversations(
        name_filter,
        offset,
        limit,
        also_matching_ids=find_untitled_group_ids(uow, name_filter),
        automated=automated,
    )
    notices = {
        row.id: row.extras["event"] for row in rows if row.extras and "event" in row.extras and not row.body
    }
    named_texts = replace_handles(
        uow, [*(row.title for row in rows if not row.contact_id), *notices.values()]
    )
    for row in rows:
        if row.extras and row.id in notices:
            row.extras["event"] = named_texts[notices[row.id]]
    names = get_sender_names(
        uow, ((row.id, row.sender) for row in rows if row.kind != ConversationKind.DIRECT)
    )
    return [
        ConversationSummary(
            id=row.id,
            title=row.title if row.contact_id else named_texts[row.title],
            name=row.name,
            source=row.source,
            kind=row.kind,
            contact_id=row.contact_id,
            messages=row.messages,
            last_ts=row.last_ts,
            preview=_build_preview(row, get_display_name(names, row.id, row.sender)),
            excluded=row.id in uow.exclusions.private_conversations,
        )
        for row in rows
    ]


@cache_until_write
def get_conversation_page(
    uow: UnitOfWork, name_filter: str = "", number: int = 1, *, automated: bool = False
) -> ConversationPage:
    """Return page `number` of the people and groups, or of the automated senders. A filter searches both."""
    rows = list_conversations(
        uow,
        name_filter,
        (number - 1) * PAGE_SIZE,
        PAGE_SIZE + 1,
        automated=None if name_filter else automated,
    )
    return ConversationPage(
        rows=rows[:PAGE_SIZE],
        number=number,
        has_more=len(rows) > PAGE_SIZE,
        is_automated=automated and not name_filter,
        automated_count=uow.listings.count_automated_conversations(),
    )


def get_page_containing(uow: UnitOfWork, conversation: Conversation) -> ConversationPage:
    """Return the page of the unfiltered conversation list that contains `conversation`."""
    automated = conversation.is_automated and conversation.contact_id is not None
    newer_count = uow.listings.count_newer_conversations(conversation, automated=automated)
    return get_conversation_page(uow, number=newer_count // PAGE_SIZE + 1, automated=automated)


def list_titles(uow: UnitOfWork, conversation_ids: Iterable[int]) -> list[str]:
    """Return the distinct display titles of the given conversations."""
    titles = uow.listings.list_titles(conversation_ids)
    named_titles = replace_handles(uow, titles)
    return [named_titles[title] for title in titles]


def list_source_totals(uow: UnitOfWork) -> list[SourceTotal]:
    """Return the conversation and message counts and the last timestamp of each app, the largest first."""
    return uow.listings.list_source_totals()


def get_unmatched_entries(uow: UnitOfWork) -> UnmatchedEntries:
    return UnmatchedEntries(
        exclusions=uow.exclusions.unmatched_exclusions, groups=uow.exclusions.unmatched_groups
    )


def format_name(name: str, *sources: str) -> str:
    """Return `name` formatted for display, given the `sources` (apps) that it comes from.

    Only Signal names change: signal-export removes spaces, and writes "None" for a contact without a name.
    """
    if "signal" not in sources or not name.isalnum():
        return name
    if name == SELF_CHAT_NAME:
        return "Note to Self"
    return "Unnamed" if UNNAMED_LABEL.fullmatch(name) else split_camel_case(name)


def describe_message(body: str, extras: MessageExtras | None) -> str:
    """Return one line of text that stands for a message: its body, or else a description of its extras."""
    extras = extras or MessageExtras()
    quoted = extras.get("quoted")
    text = (
        body
        or extras.get("event")
        or (quoted and "forwarded" in extras and f"Forwarded: {quoted}")
        or ("attachments" in extras and "Attachment")
        or (quoted and f"“{quoted}”")
        or extras.get("preview")
        or ("deleted" in extras and "Deleted message")
        or ("forwarded" in extras and "Forwarded message")
        or " ".join(emoji for _, emoji in extras.get("reactions", []))
        or "No text in the export"
    )
    return " ".join(text.split())


def _build_preview(row: ConversationRow, sender_name: str | None) -> str:
    """Return the start of the conversation's last message, prefixed with its sender where that is unclear."""
    preview = describe_message(row.body, row.extras)[:_PREVIEW_LENGTH]
    if row.is_owner:
        return f"You: {preview}"
    if sender_name and row.kind != ConversationKind.DIRECT:
        return f"{format_name(sender_name, row.source)}: {preview}"
    return preview


def resolve_joined_ids(uow: UnitOfWork, ids: dict[str, Any]) -> dict[str, Any] | None:
    """Return a copy of `ids` with `conversation_id` and, if present, `message_id` replaced by their successors.

    A join replaces both. Merging an edit into its original replaces only the message. Return None if neither has
    a successor.
    """
    joins = uow.conversations.joins
    current_ids = dict(ids)
    if conversation_id := joins.resolve_conversation_id(ids["conversation_id"]):
        current_ids["conversation_id"] = conversation_id
    if "message_id" in ids:
        current_ids["message_id"] = joins.resolve_message_id(ids["message_id"])
    return None if current_ids == ids else current_ids
