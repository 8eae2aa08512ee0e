"""The part of the archive that an assistant may query. Anything outside it is reported as nonexistent."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from msgbrowse.errors import NotFoundError, UserError
from msgbrowse.repositories.listings import PersonRow
from msgbrowse.services.contacts.lookup import find_contact_ids_by_name, require_matched_entries
from msgbrowse.services.contacts.repeated_text import ExcludedTextIndex, get_excluded_text_index
from msgbrowse.services.unit_of_work import UnitOfWork, UnitOfWorkFactory

_CONFIG_SAVE_SECONDS = 0.5  # time for an editor that truncated the config file to rewrite it
_MAX_NAME_LENGTH = 120
_MAX_CANDIDATES = 10


class AssistantScope:
    """The conversations, group members and contacts that are not excluded, in one unit of work."""

    def __init__(self, uow: UnitOfWork) -> None:
        self.uow = uow
        self.url = uow.settings.web_url
        exclusions = uow.exclusions
        contact_id_by_conversation = uow.conversations.get_contact_ids()
        self._contact_id_by_conversation = {
            id_: owner_id
            for id_, owner_id in contact_id_by_conversation.items()
            if id_ not in exclusions.unsent_conversations
        }
        self.direct_conversation_ids = set(self._contact_id_by_conversation)
        self.group_conversation_ids = exclusions.groups
        self.memberships = {
            (member.conversation_id, member.label): member for member in exclusions.readable_members
        }

    @cached_property
    def contact_ids(self) -> set[int]:
        exclusions = self.uow.exclusions
        with_chat = set(self._contact_id_by_conversation.values())
        return (with_chat | exclusions.readable_member_contact_ids) - exclusions.contacts.keys()

    @cached_property
    def excluded_text(self) -> ExcludedTextIndex:
        return get_excluded_text_index(self.uow)

    def get_conversation_ids(self, contact_id: int) -> set[int]:
        """Return the IDs of the contact's allowed direct conversations and groups."""
        direct = {id_ for id_, owner_id in self._contact_id_by_conversation.items() if owner_id == contact_id}
        return direct | {
            member.conversation_id for member in self.memberships.values() if member.contact_id == contact_id
        }

    def find_people(self, name_query: str = "") -> list[PersonRow]:
        """Return the allowed contacts with `name_query` in a name, sorted by name.

        An order by recency or size would reveal activity in excluded conversations.
        """
        rows = self.uow.listings.list_people(name_query, self.contact_ids, "name", 0, -1)
        return [row for row in rows if row.id in self.contact_ids]

    def resolve_contact_id(self, reference: str | int) -> int:
        """Resolve `reference` (an ID, or all or part of a name) to an ID. Errors name no excluded contact."""
        text = str(reference).strip()
        if text.isdecimal() and int(text) in self.contact_ids:
            return int(text)
        matching_ids = find_contact_ids_by_name(self.uow, text) & self.contact_ids
        if not matching_ids and any(map(str.isalpha, text)):
            matching_ids = {row.id for row in self.find_people(text)}
        if not matching_ids:
            raise NotFoundError("Nobody has that name or id. find_people lists everyone.")
        if len(matching_ids) > 1:
            candidates = self.uow.contacts.list_contacts(sorted(matching_ids)[:_MAX_CANDIDATES])
            candidate_list = ", ".join(
                f"{contact.id} ({truncate_text(contact.display_name)})" for contact in candidates
            )
            raise UserError(f"Several people match. Give an id, such as: {candidate_list}.")
        return matching_ids.pop()


class AssistantScopeFactory:
    """Opens a scope for each tool call, with freshly loaded settings."""

    def __init__(self, uow_factory: UnitOfWorkFactory) -> None:
        self._uow_factory = uow_factory
        self._excluded = set(uow_factory.load_settings().journal.exclude_conversations)

    @contextmanager
    def open_scope(self) -> Iterator[AssistantScope]:
        """Yield a scope over one read transaction. Raise UserError, with no detail, if the settings are invalid."""
        try:
            uow = self._begin_read()
        except UserError, OSError:  # the original message may name an excluded person
            raise UserError(
                "msgbrowse answers nothing until its settings are corrected. "
                "Ask the user to run `msgbrowse doctor` in a terminal."
            ) from None
        with uow:
            yield AssistantScope(uow)

    def _begin_read(self) -> UnitOfWork:
        """Return a unit of work, after checking that the data directory is unchanged and every exclude entry matches.

        If an entry has disappeared since the last call, first waits for an editor to finish saving the file.
        """
        if not self._excluded.issubset(self._uow_factory.load_settings().journal.exclude_conversations):
            time.sleep(_CONFIG_SAVE_SECONDS)  # an entry was removed, or the file is partly written
        uow = self._uow_factory.begin_read()
        try:
            if uow.settings.data_dir != self._uow_factory.database.path.parent:
                raise UserError("data_dir has changed. Restart `msgbrowse mcp`.")
            require_matched_entries(uow)
        except BaseException:
            uow.close()
            raise
        self._excluded = set(uow.settings.journal.exclude_conversations)
        return uow


def truncate_text(text: str, max_length: int = _MAX_NAME_LENGTH) -> str:
    return text if len(text) <= max_length else f"{text[:max_length]}…"
