"""List the photos, files and links of a conversation or a contact, for the Media tab."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from msgbrowse.domain.records import MessageExtras
from msgbrowse.domain.text import WebLink, iter_links
from msgbrowse.models import Conversation
from msgbrowse.repositories.search import FoundMessage, SearchScope
from msgbrowse.services.browsing.media import VISUAL_SUFFIXES, Attachment, resolve_attachments
from msgbrowse.services.browsing.search import build_contact_scope
from msgbrowse.services.contacts.naming import get_display_name, get_sender_names
from msgbrowse.services.unit_of_work import UnitOfWork

PAGE_SIZE = 48  # messages; each may have several items

type MediaKind = Literal["photos", "files", "links"]


@dataclass(frozen=True, slots=True, kw_only=True)
class GalleryItem:
    """One attachment or link of a message."""

    message: FoundMessage
    sender: str | None  # the sender's contact name
    attachment: Attachment | None = None
    attachment_index: int = 0
    link: WebLink | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class GalleryPage:
    items: list[GalleryItem]  # newest first
    before: int | None  # the cursor for the next page, or None on the last page


def get_conversation_gallery(
    uow: UnitOfWork, conversation_id: int, kind: MediaKind, before: int | None
) -> GalleryPage:
    return _get_gallery(uow, SearchScope(full_conversation_ids=frozenset([conversation_id])), kind, before)


def get_contact_gallery(uow: UnitOfWork, contact_id: int, kind: MediaKind, before: int | None) -> GalleryPage:
    """Return a page from both sides of the contact's direct conversations, and from what they sent in groups."""
    return _get_gallery(uow, build_contact_scope(uow, {contact_id}), kind, before)


def _get_gallery(uow: UnitOfWork, scope: SearchScope, kind: MediaKind, before: int | None) -> GalleryPage:
    """Return the items of the newest `PAGE_SIZE` matching messages that precede the message `before`."""
    if kind == "links":
        rows = uow.messages.media.list_with_links(scope, before, PAGE_SIZE + 1)
    else:
        rows = uow.messages.media.list_with_attachments(
            scope, VISUAL_SUFFIXES, kind == "photos", before, PAGE_SIZE + 1
        )
    messages = rows[:PAGE_SIZE]
    names = get_sender_names(uow, ((row.conversation_id, row.sender) for row in messages if not row.is_owner))
    conversations = {
        c.id: c for c in uow.conversations.list_conversations({row.conversation_id for row in messages})
    }
    items: list[GalleryItem] = []
    for message in messages:
        sender = get_display_name(names, message.conversation_id, message.sender)
        if kind == "links":
            items += _iter_link_items(message, sender)
        else:
            items += _iter_attachment_items(conversations[message.conversation_id], message, sender, kind)
    return GalleryPage(items=items, before=messages[-1].id if rows[PAGE_SIZE:] else None)


def _iter_link_items(message: FoundMessage, sender: str | None) -> Iterator[GalleryItem]:
    """Yield each distinct link in the message's body or forwarded text. A reply's quote repeats another message."""
    extras = message.extras or MessageExtras()
    forwarded_text = extras.get("quoted", "") if "forwarded" in extras else ""
    for link in {link.url: link for link in iter_links(f"{message.body}\n{forwarded_text}")}.values():
        yield GalleryItem(message=message, sender=sender, link=link)


def _iter_attachment_items(
    conversation: Conversation, message: FoundMessage, sender: str | None, kind: MediaKind
) -> Iterator[GalleryItem]:
    """Yield the message's named attachments: pictures and videos if `kind` is "photos", and otherwise the rest."""
    extras = message.extras or MessageExtras()
    attachments = resolve_attachments(conversation, extras)
    for index, (path, attachment) in enumerate(zip(extras["attachments"], attachments, strict=True)):
        # Media that the export left out has no name, so there is nothing to list.
        if attachment.name and (path or "").lower().endswith(VISUAL_SUFFIXES) == (kind == "photos"):
            yield GalleryItem(message=message, sender=sender, attachment=attachment, attachment_index=index)
