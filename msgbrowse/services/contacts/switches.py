"""Report whether each contact, group and group member is read for facts. `choices` changes that."""

from dataclasses import dataclass, replace

from msgbrowse.domain.choices import Omission, OmissionReason
from msgbrowse.models import Conversation
from msgbrowse.repositories.listings import GroupRow, PersonRow
from msgbrowse.repositories.participants import GroupMember
from msgbrowse.services.browsing.conversations import Page, build_page
from msgbrowse.services.contacts import choices
from msgbrowse.services.contacts.bindings import GROUP_KINDS
from msgbrowse.services.contacts.naming import find_untitled_group_ids, replace_handles
from msgbrowse.services.unit_of_work import UnitOfWork

PAGE_SIZE = 50


@dataclass(frozen=True, slots=True, kw_only=True)
class Switch:
    is_on: bool
    reason: OmissionReason | None  # None if it is on, or is a group that was not chosen
    locking_layer: str | None  # the variable or file, outside the data directory, that sets it

    @property
    def is_locked(self) -> bool:
        """Whether the switch has no effect, because another layer or another person's exclusion decides."""
        return bool(self.locking_layer) or self.reason in (
            OmissionReason.SHARED_HANDLE,
            OmissionReason.POSSIBLE_CONTINUATION,
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class SwitchCounts:
    people: int
    people_read: int
    groups: int
    groups_read: int
    automated: int
    excluded: int  # people who are switched off or held


def get_contact_switch(uow: UnitOfWork, contact_id: int) -> Switch:
    return _build_switch(choices.get_contact_choice(uow, contact_id))


def get_group_switch(uow: UnitOfWork, conversation_id: int) -> Switch:
    switch = _build_switch(choices.get_group_choice(uow, conversation_id))
    return replace(switch, locking_layer=uow.settings.layers.groups) if switch.is_on else switch


def _build_switch(choice: choices.Choice) -> Switch:
    return Switch(
        is_on=choice.is_read,
        reason=choice.omission.reason if choice.omission else None,
        locking_layer=choice.locking_layer,
    )


def count_switches(uow: UnitOfWork) -> SwitchCounts:
    """Return how many people and groups there are, and how many of them are read for facts."""
    exclusions = uow.exclusions
    contact_ids = uow.listings.get_direct_contact_ids() | exclusions.readable_member_contact_ids
    return SwitchCounts(
        people=len((contact_ids - exclusions.contacts.keys()) | exclusions.private_contacts.keys()),
        people_read=len(contact_ids - exclusions.contacts.keys()),
        groups=uow.listings.count_groups(),
        groups_read=len(exclusions.groups),
        automated=len(exclusions.automated_contact_ids),
        excluded=len(exclusions.private_contacts),
    )


def get_contact_switch_page(
    uow: UnitOfWork, view: str, name_filter: str, page_number: int
) -> Page[tuple[PersonRow, Switch]]:
    """Return a page of contacts, the one with the most messages first.

    `view` is "automated" for the automated senders, "off" for the other omitted contacts, and anything else for
    all people.
    """
    exclusions = uow.exclusions
    only_ids = {"automated": exclusions.automated_contact_ids, "off": exclusions.private_contacts.keys()}.get(
        view
    )
    people = uow.listings.list_people(
        name_filter,
        exclusions.readable_member_contact_ids | exclusions.private_contacts.keys(),
        "size",
        (page_number - 1) * PAGE_SIZE,
        PAGE_SIZE + 1,
        only_ids=only_ids,
        hidden_ids=exclusions.automated_contact_ids if only_ids is None and not name_filter else (),
    )
    return build_page(
        [(person, get_contact_switch(uow, person.id)) for person in people], page_number, PAGE_SIZE
    )


def get_group_switch_page(
    uow: UnitOfWork, name_filter: str, page_number: int
) -> Page[tuple[GroupRow, Switch]]:
    """Return a page of groups, the one with the most messages first."""
    groups = uow.listings.list_groups(
        name_filter,
        find_untitled_group_ids(uow, name_filter),
        (page_number - 1) * PAGE_SIZE,
        PAGE_SIZE + 1,
    )
    titles = replace_handles(uow, (group.name for group in groups))
    rows = [(replace(group, name=titles[group.name]), get_group_switch(uow, group.id)) for group in groups]
    return build_page(rows, page_number, PAGE_SIZE)


def list_pending_decisions(uow: UnitOfWork, max_count: int) -> list[choices.PendingDecision]:
    """Return the first `max_count` pending decisions, with displayed titles."""
    decisions = choices.list_pending_decisions(uow, max_count)
    titles = replace_handles(uow, (decision.conversation_name for decision in decisions))
    return [replace(decision, conversation_name=titles[decision.conversation_name]) for decision in decisions]


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupStatus:
    is_read: bool
    excluded: Omission | None  # the exclusion reason, which overrides facts.groups
    hold: Omission | None  # set if it matches an entry of facts.groups but waits for the user
    members_read: int
    left_out: list[tuple[GroupMember, Omission]]  # (member, reason)


def get_group_status(uow: UnitOfWork, conversation: Conversation) -> GroupStatus | None:
    """Return the group's status, or None if facts.groups cannot select this kind of conversation."""
    if conversation.kind not in GROUP_KINDS:
        return None
    exclusions = uow.exclusions
    members = [pair for pair in exclusions.members.items() if pair[0].conversation_id == conversation.id]
    left_out = [(member, reason) for member, reason in members if reason]
    return GroupStatus(
        is_read=conversation.id in exclusions.groups,
        excluded=exclusions.conversations.get(conversation.id),
        hold=exclusions.held_conversations.get(conversation.id),
        members_read=len(members) - len(left_out),
        left_out=left_out,
    )
