"""Decide whose messages may be sent and whose facts may be shown. Reads names and flags, never messages."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from msgbrowse.database.snapshot_cache import cache_until_write
from msgbrowse.domain.choices import Binding, BindingEffect, Omission, OmissionReason
from msgbrowse.domain.forgotten import (
    ForgottenIndex,
    make_key_marker,
    make_label_marker,
    make_possible_label_marker,
)
from msgbrowse.domain.names import is_handle, make_match_key
from msgbrowse.domain.records import NameOrigin
from msgbrowse.repositories.contacts import ContactName
from msgbrowse.repositories.participants import GroupMember
from msgbrowse.services.contacts.bindings import (
    GROUP_KINDS,
    ChoiceStore,
    expand_spellings,
    match_names,
    resolve_entries,
)
from msgbrowse.services.contacts.continuations import find_excluded_continuations, list_open_joins

_AUTOMATED = Omission(
    reason=OmissionReason.AUTOMATED,
    text="an automated sender; `msgbrowse contacts include NAME` says that it is a person",
)
_AMBIGUOUS = Omission(
    reason=OmissionReason.AMBIGUOUS_LABEL, text="cannot be told from another person of that name"
)
_HOLD_TEXTS = {
    OmissionReason.UNSURE_KIND: "it may be a group; say which with",
    OmissionReason.OLD_IMPORT: "version 0.1.0 may have misread a group; import it again, or say which it is with",
    OmissionReason.NEW_SENDERS: "new people write in it; say what it is now with",
}


@dataclass(frozen=True, kw_only=True)
class Exclusions:
    """The result of the exclude list, facts.groups and the stored flags. Dictionaries are keyed by ID."""

    # Not sent, and their facts are hidden: excluded, possibly an excluded person, or automated.
    contacts: dict[int, Omission]
    conversations: dict[int, Omission]
    held_conversations: dict[int, Omission]  # not sent until the user decides; their facts are still shown
    groups: frozenset[int]  # chosen, and not excluded
    members: dict[GroupMember, Omission | None]  # of those groups; None if the member is read
    exclude_entries: dict[str, list[str]]  # each with the layers outside the data directory that contain it
    unmatched_exclusions: list[str]
    unmatched_groups: list[str]
    withheld_message_ids: frozenset[int]  # copies of deleted text; see `repeated_text`

    @cached_property
    def readable_members(self) -> list[GroupMember]:
        return [member for member, omission in self.members.items() if omission is None]

    @cached_property
    def readable_member_contact_ids(self) -> set[int]:
        return {member.contact_id for member in self.readable_members if member.contact_id}

    @cached_property
    def unsent_conversations(self) -> dict[int, Omission]:
        """`conversations` and `held_conversations`: neither the model nor an assistant gets their messages."""
        return self.held_conversations | self.conversations

    @cached_property
    def private_contacts(self) -> dict[int, Omission]:
        """`contacts` without the automated senders."""
        return {id_: omission for id_, omission in self.contacts.items() if omission is not _AUTOMATED}

    @cached_property
    def automated_contact_ids(self) -> set[int]:
        return self.contacts.keys() - self.private_contacts.keys()

    @cached_property
    def private_conversations(self) -> dict[int, Omission]:
        """`conversations` without the automated senders."""
        return {id_: omission for id_, omission in self.conversations.items() if omission is not _AUTOMATED}

    def is_allowed(self, conversation_id: int, identity_id: int, is_direct: bool) -> bool:
        """Return whether the facts from an identity's messages in a conversation may be shown."""
        if is_direct:
            return conversation_id not in self.conversations
        return (conversation_id, identity_id) in self._readable_memberships

    @cached_property
    def _readable_memberships(self) -> set[tuple[int, int | None]]:
        return {(member.conversation_id, member.identity_id) for member in self.readable_members}


@cache_until_write
def resolve_exclusions(uow: ChoiceStore) -> Exclusions:
    """Compute the exclusions in force. An entry that covers one identity covers its whole contact."""
    entries = resolve_entries(uow)
    # The last binding of a contact supplies its omission, and an entry that cannot be edited matters most.
    excluded = sorted(
        entries.list_bindings(BindingEffect.EXCLUDED), key=lambda b: bool(entries.exclude_entries[b.entry])
    )
    chosen, refused = (
        entries.list_bindings(BindingEffect.CHOSEN),
        entries.list_bindings(BindingEffect.REFUSED),
    )
    forgotten = (
        uow.contacts.forgetting.load_index() if entries.exclude_entries or chosen else ForgottenIndex([])
    )
    entries_by_record = {
        record_id: entry
        for entry in entries.exclude_entries
        for record_id in forgotten.find_by_name(*expand_spellings([entry]))
    }
    contacts = _find_sharing_with_forgotten(uow, forgotten, entries_by_record)
    conversations, names = _expand_bindings(uow, excluded, contacts) if excluded or contacts else ({}, [])

    refusals = {(binding.entry, binding.conversation_id) for binding in refused}
    chosen_ids = {b.conversation_id for b in chosen if (b.entry, b.conversation_id) not in refusals}
    groups = frozenset(
        uow.conversations.filter_by_kind(filter(None, chosen_ids), GROUP_KINDS) if chosen_ids else ()
    ).difference(conversations)
    members = _check_members(uow, groups, contacts, names, forgotten, entries_by_record) if groups else {}
    held = {
        id_: _describe_new_group(id_, entry)
        for id_, entry in entries.waiting_groups.items()
        if id_ not in groups and id_ not in conversations
    }

    flagged = uow.conversations.list_flagged()
    human_ids = {row.contact_id for row in flagged if not row.is_automated}
    human_ids.update(member.contact_id for member in members if member.contact_id)
    for row in flagged:
        if row.is_automated:
            conversations.setdefault(row.id, _AUTOMATED)
            if row.contact_id not in human_ids:
                contacts.setdefault(row.contact_id, _AUTOMATED)
        elif row.hold_reason and row.id not in conversations:
            held[row.id] = describe_hold(row.id, OmissionReason(row.hold_reason))

    matched_exclusions = {binding.entry for binding in excluded}
    matched_groups = {binding.entry for binding in (*chosen, *refused)}
    return Exclusions(
        contacts=contacts,
        conversations=conversations,
        held_conversations=held,
        groups=groups,
        members=members,
        exclude_entries=entries.exclude_entries,
        unmatched_exclusions=[
            entry
            for entry in entries.exclude_entries
            if entry not in matched_exclusions and not forgotten.find_by_name(*expand_spellings([entry]))
        ],
        unmatched_groups=[entry for entry in uow.settings.facts.groups if entry not in matched_groups],
        withheld_message_ids=uow.messages.excluded_text.get_withheld_ids(),
    )


def describe_hold(conversation_id: int, reason: OmissionReason) -> Omission:
    """Return why a conversation that may be a group is not sent, with the command that resolves it."""
    return Omission(reason=reason, text=f"{_HOLD_TEXTS[reason]} {format_mark_command(conversation_id)}")


def format_mark_command(conversation_id: int | str) -> str:
    return f"`msgbrowse conversations mark {conversation_id} direct` (or `group`)"


def _describe_new_group(conversation_id: int, entry: str) -> Omission:
    return Omission(
        reason=OmissionReason.NEW_GROUP,
        text=f'"{entry}" in facts.groups chose another group; decide about this one with '
        f"`msgbrowse conversations include {conversation_id}` (or `exclude`)",
        entry=entry,
    )


def _expand_bindings(
    uow: ChoiceStore, bindings: Iterable[Binding], contacts: dict[int, Omission]
) -> tuple[dict[int, Omission], list[ContactName]]:
    """Add to `contacts` the bound contacts and all who may be one of them.

    Returns the conversations that are omitted as a result, and all names of those contacts.
    """
    bound_conversations = {}
    for binding, contact_id in uow.contacts.resolve_bindings(bindings):
        omission = Omission(
            reason=OmissionReason.EXCLUDED,
            text=f'excluded by "{binding.entry}" in journal.exclude_conversations',
            entry=binding.entry,
        )
        if contact_id:
            contacts[contact_id] = omission
        if binding.conversation_id:
            bound_conversations[binding.conversation_id] = omission
    suggestions = list_open_joins(uow)
    while True:  # a contact that is held can cause another to be held
        names = _add_contacts_sharing_handles(uow, contacts)
        direct = uow.conversations.find_direct_conversations(contacts) if contacts else {}
        conversations = {
            id_: contacts[contact_id] for id_, contact_id in direct.items()
        } | bound_conversations
        if not (continuations := find_excluded_continuations(suggestions, conversations)):
            return conversations, names
        contacts.update(continuations)


def _add_contacts_sharing_handles(uow: ChoiceStore, contacts: dict[int, Omission]) -> list[ContactName]:
    """Add to `contacts` all who share a handle or a card with one of them, transitively. Return all their names."""
    names: list[ContactName] = []
    added_ids = set(contacts)
    while added_ids:
        new_names = uow.contacts.list_names(added_ids)
        names += new_names
        owner_ids = {
            n.name: n.contact_id for n in new_names if is_handle(n.name) or n.origin == NameOrigin.CARD
        }
        added_ids = set()
        for name, other in match_names(owner_ids, uow.contacts.find_names_by_key(owner_ids)):
            # A handle counts if the other contact sent from it, not if their card lists it as a shared landline.
            is_shared = (other.origin == NameOrigin.CARD) != is_handle(name)
            if is_shared and other.contact_id not in contacts:
                description = name if is_handle(name) else f'the address-book card "{name}"'
                contacts[other.contact_id] = Omission(
                    reason=OmissionReason.SHARED_HANDLE,
                    text=f"held back, as an excluded person has {description} too",
                    entry=contacts[owner_ids[name]].entry,
                )
                added_ids.add(other.contact_id)
    return names


def _find_sharing_with_forgotten(
    uow: ChoiceStore, forgotten: ForgottenIndex, entries_by_record: dict[int, str]
) -> dict[int, Omission]:
    """Return the contacts that share a handle or card with a person who is both excluded and forgotten."""
    return {
        row.contact_id: Omission(
            reason=OmissionReason.SHARED_HANDLE,
            text=f"held back, as an excluded person had {row.name} too",
            entry=entries_by_record[record_id],
        )
        for row in (uow.contacts.list_names() if entries_by_record else ())
        if (row.origin == NameOrigin.CARD) != (row.key.startswith("#") or "@" in row.name)
        for record_id in forgotten.find_by_marker(make_key_marker(row.key)) & entries_by_record.keys()
    }


def _check_members(
    uow: ChoiceStore,
    group_ids: Collection[int],
    contacts: dict[int, Omission],
    excluded_names: Iterable[ContactName],
    forgotten: ForgottenIndex,
    entries_by_record: dict[int, str],
) -> dict[GroupMember, Omission | None]:
    """Return each member of `group_ids` with the reason why their messages are not sent, or with None.

    `contacts` holds the omitted contacts and `excluded_names` their names. `entries_by_record` maps a forgotten
    person's record ID to the exclude entry that names them.
    """
    excluded_ids_by_key: dict[str, set[int]] = {}
    for row in excluded_names:
        excluded_ids_by_key.setdefault(row.key, set()).add(row.contact_id)
    relabel_candidates = uow.contacts.participants.get_relabel_candidates(group_ids) if contacts else {}
    declined = uow.contacts.list_declined_merges() if contacts else set()
    possibly_forgotten = {
        (link.conversation_id, link.label)
        for link in (uow.contacts.participants.list_links(group_ids) if forgotten else ())
        if not link.pinned
        and (
            (not link.app_id and forgotten.find_in_app(make_label_marker, link.app, link.label))
            or forgotten.find_by_marker(make_possible_label_marker(link.app, link.label))
            or (entries_by_record and forgotten.find_by_name(link.label) & entries_by_record.keys())
        )
    }

    def check_member(member: GroupMember) -> Omission | None:
        """Return why the messages of `member` are omitted, or None if they are not."""
        if member.contact_id in contacts:
            return contacts[member.contact_id]
        if member.ambiguous:
            return _AMBIGUOUS
        key = member.conversation_id, member.label
        remedy = f"; `msgbrowse contacts include {member.contact_id}` says that it is somebody else"
        same_name_ids = excluded_ids_by_key.get(make_match_key(member.label), ()) if contacts else ()
        for reason, candidate_ids, cause in (
            (OmissionReason.SHARED_NAME, same_name_ids, "an excluded person has that name too"),
            (
                OmissionReason.POSSIBLE_RELABEL,
                relabel_candidates.get(key, ()),
                "it may be an excluded member under another name",
            ),
        ):
            other_ids = [i for i in candidate_ids if i in contacts and {i, member.contact_id} not in declined]
            if other_ids:
                return Omission(
                    reason=reason,
                    text=f"held back, as {cause}{remedy}",
                    entry=contacts[min(other_ids)].entry,
                    other_contact_ids=frozenset(other_ids),
                )
        if key in possibly_forgotten:
            text = f"held back, as it may be somebody you forgot{remedy}"
            return Omission(reason=OmissionReason.POSSIBLY_FORGOTTEN, text=text)
        return None

    return {member: check_member(member) for member in uow.contacts.participants.list_members(group_ids)}
