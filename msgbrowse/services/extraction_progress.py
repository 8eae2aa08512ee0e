"""What the pages say about fact extraction: its progress, or how to start it. Nothing here starts a run."""

from dataclasses import dataclass

from msgbrowse.errors import UserError
from msgbrowse.services.contacts.directory import ContactProfile
from msgbrowse.services.contacts.lookup import find_contact
from msgbrowse.services.extraction_status import ExtractionStatus, get_extraction_status
from msgbrowse.services.unit_of_work import UnitOfWork


@dataclass(frozen=True, slots=True, kw_only=True)
class ArchiveProgress:
    status: ExtractionStatus | None  # None unless a run is active
    start_command: str
    has_started: bool  # some run has read a message
    has_new_messages: bool  # imported since the last run


@dataclass(frozen=True, slots=True, kw_only=True)
class ContactProgress:
    status: ExtractionStatus | None  # None unless a run is active
    start_command: str
    is_requested: bool  # the user asked to have this contact read first
    has_started: bool  # some run has read one of their messages
    has_new_messages: bool  # no run has read or queued them
    has_queued_messages: bool  # left by an active or a stopped run, or by --shortlist


def get_archive_progress(uow: UnitOfWork) -> ArchiveProgress:
    return ArchiveProgress(
        status=get_extraction_status(uow.settings.data_dir),
        start_command=_get_start_command(uow),
        has_started=uow.digest.has_extraction_started(),
        has_new_messages=uow.digest.has_messages_after_last_run(),
    )


def get_contact_progress(uow: UnitOfWork, contact_id: int, profile: ContactProfile) -> ContactProgress | None:
    """Return the progress of a contact's direct conversations and groups, or None if none of them is read."""
    exclusions = uow.exclusions
    direct = [
        item
        for item in profile.conversations
        if item.conversation.message_count and item.conversation.id not in exclusions.unsent_conversations
    ]
    members = [member for member in exclusions.readable_members if member.contact_id == contact_id]
    if contact_id in exclusions.contacts or not (direct or members):
        return None
    cursor_count = uow.listings.count_member_cursors([(m.conversation_id, m.label) for m in members])
    return ContactProgress(
        status=get_extraction_status(uow.settings.data_dir),
        start_command=_get_start_command(uow),
        is_requested=contact_id in uow.facts.extraction.get_requested_contact_ids(),
        has_started=bool(cursor_count) or any(item.model for item in direct),
        has_new_messages=cursor_count < len(members) or any(item.new_count for item in direct),
        # A member's queued messages are not counted, because that would scan their groups.
        has_queued_messages=bool(members) or any(item.queued_count for item in direct),
    )


def request_contact(uow: UnitOfWork, contact_id: int) -> None:
    """Ask the active or the next run to extract from this contact first, and commit.

    Raises UserError if the contact is excluded or automated.
    """
    contact = find_contact(uow, contact_id)
    if omission := uow.exclusions.contacts.get(contact.id):
        raise UserError(f"{contact.display_name} is not read for facts: {omission}.")
    uow.facts.extraction.add_request(contact.id)
    uow.commit()


def _get_start_command(uow: UnitOfWork) -> str:
    return "msgbrowse facts" if uow.settings.llm.chat_model else "msgbrowse facts --local --shortlist"
