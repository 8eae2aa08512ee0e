"""Forget a person permanently, and remove the import block again."""

import secrets
from collections.abc import Collection, Iterator, Sequence
from datetime import date
from functools import cache
from pathlib import Path

from msgbrowse.domain import forgotten
from msgbrowse.domain.choices import BindingEffect, OmissionReason
from msgbrowse.domain.records import ConversationKind, NameOrigin, ParsedMessage
from msgbrowse.errors import UserError
from msgbrowse.models import Conversation, ForgottenPerson
from msgbrowse.repositories.imports import ImportedFileRow
from msgbrowse.services.contacts.bindings import expand_spellings, resolve_entries, store_bindings
from msgbrowse.services.contacts.erasure_plan import (
    ErasurePlan,
    GroupMembership,
    list_own_handles,
    plan_erasure,
)
from msgbrowse.services.contacts.merging import apply_merge
from msgbrowse.services.contacts.redaction import QuoteIndex, redact_messages
from msgbrowse.services.contacts.repeated_text import find_copy_ids
from msgbrowse.services.contacts.screening import ErasureFilter
from msgbrowse.services.importing.history import delete_messages
from msgbrowse.services.importing.joining import preserve_holds
from msgbrowse.services.secure_delete import purge_deleted_data
from msgbrowse.services.unit_of_work import UnitOfWork, UnitOfWorkFactory

_MAX_SAMPLED_MESSAGES = 200  # per conversation, so that an export of any range contains a few
_MIN_QUOTE_LENGTH = 20  # characters; a shorter quote can be anybody's


def forget_contact(uow_factory: UnitOfWorkFactory, contact_id: int) -> None:
    """Delete the contact's data and block them in later imports, in one transaction. This cannot be undone.

    Then deletes every .bak copy and cached preview, and vacuums the database. Raises UserError if an import or an
    extraction is running.
    """
    with uow_factory.database.acquire_all_job_locks():
        with uow_factory.begin_write() as uow:
            erase_contact(uow, plan_erasure(uow, contact_id))
            uow.commit()
        purge_deleted_data(uow_factory)


def resume_purge(uow_factory: UnitOfWorkFactory) -> None:
    """Repeat the purge of `forget_contact`, in case it was interrupted after its transaction."""
    with uow_factory.database.acquire_all_job_locks():
        purge_deleted_data(uow_factory)


def find_forgotten_records(uow: UnitOfWork, name: str) -> list[forgotten.ForgottenRow]:
    """Return the records of the forgotten people who had the name or handle `name`."""
    ids = uow.contacts.forgetting.load_index().find_by_name(*expand_spellings([name]))
    return [record for record in uow.contacts.forgetting.list_records() if record.id in ids]


def unforget_name(uow_factory: UnitOfWorkFactory, name: str) -> int:
    """Delete the records that match `name`, so that imports restore those people. Return their count."""
    with uow_factory.database.acquire_all_job_locks(), uow_factory.begin_write() as uow:
        if not (records := find_forgotten_records(uow, name)):
            raise UserError(
                f'Nobody called "{name}" was forgotten. Give a whole name, number or address that they had.'
            )
        _unbind_entries(uow, {record.id for record in records})
        for record in records:
            uow.contacts.forgetting.delete_record(record.id)
        uow.commit()
    return len(records)


def _unbind_entries(uow: UnitOfWork, record_ids: set[int]) -> None:
    """Delete the bindings that exclude entries had to the people in `record_ids`, who return under new IDs.

    An entry that does not match them again then matches nothing, which stops a run before they are sent.
    """
    index = uow.contacts.forgetting.load_index()
    uow.contacts.choices.delete_bindings(
        binding
        for binding in resolve_entries(uow).list_bindings(BindingEffect.EXCLUDED)
        if not (binding.conversation_id or binding.identity_id)
        and index.find_by_name(*expand_spellings([binding.entry])) & record_ids
    )


def erase_contact(uow: UnitOfWork, plan: ErasurePlan, record_id: int | None = None) -> None:
    """Delete what `plan` lists, and redact the person from other conversations, without committing.

    The markers that block them in later imports go into the record `record_id`, or into a new one.
    """
    store_bindings(uow)  # an entry may name an untitled group, which is about to be renamed
    conversation_ids = {conversation.id for conversation in plan.conversations}
    preserve_holds(uow, conversation_ids)
    for other in plan.same_handle_contacts:
        apply_merge(uow, plan.contact, other)
    labels: dict[int, set[str]] = {}
    for membership in plan.memberships:
        labels.setdefault(membership.conversation.id, set()).add(membership.member.label)
        uow.facts.extraction.delete_cursors([membership.conversation.id], membership.member.label)
    markers = {
        *_iter_name_markers(uow, plan),
        *_iter_app_markers(uow, plan),
        *_iter_relabel_markers(uow, plan),
    }
    bodies = []
    for conversation_id in conversation_ids:
        stored = uow.messages.list_messages(conversation_id)
        written = [message for message in stored if message.body and not message.is_owner]
        markers.update(forgotten.make_message_marker(message.parsed) for message in _take_sample(written))
        bodies += [message.body for message in written]
        uow.messages.index.remove_messages(message.id for message in stored)
    for conversation_id, own_labels in labels.items():
        messages = [message.parsed for message in uow.messages.list_messages(conversation_id)]
        markers.update(_make_context_markers(messages, own_labels))
        bodies += [m.body for m in messages if m.sender in own_labels and not m.is_owner]
    copy_ids = find_copy_ids(uow, conversation_ids, [plan.contact.id])
    _delete_contact_rows(uow, plan, conversation_ids)

    repository = uow.contacts.forgetting
    record_id = record_id or _create_record(uow)
    repository.add_markers(record_id, markers)
    uow.messages.excluded_text.add_withheld(copy_ids, record_id)
    erasure_filter, quote_index = ErasureFilter(uow), QuoteIndex(bodies, _MIN_QUOTE_LENGTH)
    renamed_ids = set()
    for conversation in repository.list_conversations():
        own_labels = labels.get(conversation.id, set())
        if conversation.kind == ConversationKind.GROUP and _redact_group_name(
            uow, conversation, erasure_filter
        ):
            renamed_ids.add(conversation.id)
        for label in own_labels:
            markers.add(forgotten.make_membership_marker(conversation.app, conversation.name, label))
            markers.add(forgotten.make_has_context_marker(conversation.app))
            markers.add(forgotten.make_former_group_marker(conversation.app, conversation.name))
        unquoted = _redact_conversation(uow, conversation, own_labels, erasure_filter, quote_index)
        markers.update(map(forgotten.make_quote_marker, unquoted))
    repository.add_markers(record_id, markers)
    delete_forgotten_cards(uow, erasure_filter)
    _delete_file_records(uow, conversation_ids, renamed_ids)
    uow.contacts.delete_unused_contacts()
    repository.merge_search_indexes()


def delete_forgotten_cards(uow: UnitOfWork, erasure_filter: ErasureFilter) -> int:
    """Delete the stored cards that `erasure_filter` rejects, without committing, and return their count."""
    cards = uow.contacts.cards.list_cards()
    card_ids = [card.id for card in cards if not erasure_filter.is_card_allowed(card.name, card.handles)]
    uow.contacts.cards.delete_cards(card_ids)
    return len(card_ids)


def _delete_contact_rows(uow: UnitOfWork, plan: ErasurePlan, conversation_ids: set[int]) -> None:
    """Delete the contact, the cards that only they own, and their direct conversations."""
    for membership in plan.ambiguous_memberships:
        _mark_label_shared(uow, membership, plan.contact.id)
    cards = uow.contacts.cards.list_contact_cards()
    shared_card_ids = {card.card_id for card in cards if card.contact_id != plan.contact.id}
    uow.contacts.cards.delete_cards({card.card_id for card in cards} - shared_card_ids)
    uow.facts.delete_citations(conversation_ids)  # one that was once a group has facts about other people
    uow.contacts.forgetting.delete_person(plan.contact.id, conversation_ids)


def _create_record(uow: UnitOfWork) -> int:
    """Insert a forgotten person's record without markers, and return its ID.

    All records use one key, so that an import hashes each marker once.
    """
    key = next((record.key for record in uow.contacts.forgetting.list_records()), secrets.token_hex())
    record = ForgottenPerson(day=date.today().isoformat(), key=key, digests=[])
    uow.contacts.forgetting.add_record(record)
    return record.id


def _take_sample[Item](items: Sequence[Item]) -> Sequence[Item]:
    """Return evenly spaced items, including the last, which a later export most likely contains."""
    return items[:: -(len(items) // _MAX_SAMPLED_MESSAGES + 1)]


def _make_context_markers(messages: Sequence[ParsedMessage], labels: Collection[str]) -> Sequence[str]:
    """Return context markers (see `forgotten.make_context_marker`) for a sample of the messages sent by `labels`.

    `messages` is one group's history and `labels` are sender labels. A marker that also matches another sender's
    message is omitted, because it would identify the wrong person.
    """
    own_markers, other_markers = [], set()
    for previous, message in forgotten.iter_message_pairs(messages):
        marker = forgotten.make_context_marker(previous, message)
        if message.sender in labels and not message.is_owner:
            own_markers.append(marker)
        else:
            other_markers.add(marker)
    return _take_sample([marker for marker in own_markers if marker not in other_markers])


def _iter_name_markers(uow: UnitOfWork, plan: ErasurePlan) -> Iterator[str]:
    """Yield the markers that apply in every app."""
    for identity in plan.contact.identities:
        yield forgotten.make_identity_marker(identity.uuid)
    for conversation_name in uow.conversations.list_names(c.id for c in plan.conversations):
        yield forgotten.make_name_marker(conversation_name.name)
    for contact_name in uow.contacts.list_names([plan.contact.id]):
        yield forgotten.make_name_marker(contact_name.name)
        yield from forgotten.make_full_name_markers(contact_name.name)
    for handle in list_own_handles(uow, plan.contact.id):
        yield from (forgotten.HAS_HANDLE_MARKER, *forgotten.make_handle_markers(handle))
    # An entry such as "Sam (contact 12)" is none of their names, but must keep holding back those with their number.
    if (
        omission := uow.exclusions.contacts.get(plan.contact.id)
    ) and omission.reason == OmissionReason.EXCLUDED:
        yield forgotten.make_name_marker(omission.entry or "")


def _iter_app_markers(uow: UnitOfWork, plan: ErasurePlan) -> Iterator[str]:
    """Yield the markers of labels and IDs, which apply only in their own app."""
    identities = {identity.id for identity in plan.contact.identities}
    for name_row in uow.contacts.participants.list_peer_names():
        if name_row.identity_id in identities:
            yield forgotten.make_label_marker(name_row.app, name_row.name)
    for link in uow.contacts.participants.list_links():
        if link.identity_id in identities and not link.shared:
            yield forgotten.make_label_marker(link.app, link.label)
            if link.app_id:
                yield from (
                    forgotten.make_has_id_marker(link.app),
                    forgotten.make_id_marker(link.app, link.app_id),
                )
    yield from (
        forgotten.make_id_marker(conversation.app, conversation.native_id)
        for conversation in plan.conversations
        if conversation.native_id
    )
    for conversation in plan.conversations:
        for joined in uow.contacts.forgetting.list_joined_parts(conversation.id):
            yield from (
                [forgotten.make_id_marker(conversation.app, joined.native_id)] if joined.native_id else []
            )


def _iter_relabel_markers(uow: UnitOfWork, plan: ErasurePlan) -> Iterator[str]:
    """Yield a marker for each group member who may be the contact under another label."""
    apps = {membership.conversation.id: membership.conversation.app for membership in plan.memberships}
    candidates = uow.contacts.participants.get_relabel_candidates(apps)
    for (conversation_id, label), contact_ids in candidates.items():
        if plan.contact.id in contact_ids:
            yield forgotten.make_possible_label_marker(apps[conversation_id], label)


def _mark_label_shared(uow: UnitOfWork, membership: GroupMembership, contact_id: int) -> None:
    """Mark the label as shared. Otherwise it would be attributed to the remaining person of that name."""
    participant = next(p for p in membership.conversation.participants if p.label == membership.member.label)
    participant.shared = True
    if membership.member.contact_id == contact_id:
        participant.identity_id = uow.contacts.create_contact(participant.label)
        uow.contacts.add_names([(participant.identity_id, participant.label)], NameOrigin.EXPORT)


def _redact_group_name(uow: UnitOfWork, group: Conversation, erasure_filter: ErasureFilter) -> bool:
    """Redact a group name or native ID that lists the members. Return whether either changed."""
    before = group.name, group.native_id
    group.name = erasure_filter.redact_member_list(group.app, group.name)
    group.native_id = group.native_id and erasure_filter.redact_member_list(group.app, group.native_id)
    if before == (group.name, group.native_id):
        return False
    group.key = secrets.token_hex()  # the key contained their name, and only salts later hashes
    for joined in uow.contacts.forgetting.list_joined_parts(group.id):
        joined.name = erasure_filter.redact_member_list(group.app, joined.name)
        joined.native_id = joined.native_id and erasure_filter.redact_member_list(group.app, joined.native_id)
    old_names = [row.name for row in uow.conversations.list_names([group.id])]
    uow.contacts.forgetting.delete_names(
        group.id, (n for n in old_names if erasure_filter.redact_member_list(group.app, n) != n)
    )
    uow.conversations.add_names([(group.id, group.name)])
    return True


def _redact_conversation(
    uow: UnitOfWork,
    conversation: Conversation,
    own_labels: set[str],
    erasure_filter: ErasureFilter,
    quote_index: QuoteIndex,
) -> list[ParsedMessage]:
    """Delete the forgotten person's messages, quotes and reactions from `conversation`, and update the index.

    `own_labels` are their sender labels in it. Return the original versions of the messages that lost a quote.
    """
    others = {participant.label for participant in conversation.participants}

    @cache
    def is_forgotten(label: str) -> bool:
        return label in own_labels or (
            label not in others
            and erasure_filter.is_forgotten_name(conversation.app, label, group=conversation.name)
        )

    labels = uow.messages.get_sender_labels(conversation.id)
    stored = uow.messages.list_with_extras_or_sender(conversation.id, filter(is_forgotten, labels))
    before = [message.parsed for message in stored]
    after = redact_messages(before, is_forgotten, quote_index.is_quoted_in, labels)
    deleted_ids, revised, unquoted = set(), {}, []
    for message, old, new in zip(stored, before, after, strict=True):
        if new is None:
            deleted_ids.add(message.id)
        elif new is not old:
            revised[message.id] = new
            if forgotten.make_quote_marker(old) != forgotten.make_quote_marker(new):
                unquoted.append(old)
    if deleted_ids or revised:
        with uow.messages.index.reindex_messages(revised):
            uow.messages.update_contents(revised)
        if deleted_ids:
            delete_messages(uow, conversation.id, uow.messages.list_messages(conversation.id), deleted_ids)
        uow.contacts.forgetting.rewind_cursors(conversation.id, deleted_ids)
        uow.contacts.forgetting.delete_names(conversation.id, own_labels - {conversation.name})
    return unquoted


def _delete_file_records(uow: UnitOfWork, deleted: set[int], renamed: set[int]) -> None:
    """Delete the file records and sync paths that have only `deleted` or `renamed` conversations.

    Both are sets of conversation IDs. Such a path may contain the forgotten person's name.
    """
    imported_files = uow.imports.get_imported_files()
    files = {
        path: file
        for path, file in imported_files.items()
        if not (deleted | renamed).isdisjoint(file.conversation_ids)
    }
    uow.imports.upsert_imported_files(
        {
            path: ImportedFileRow(
                signature=file.signature,
                conversation_ids=[id_ for id_ in file.conversation_ids if id_ not in deleted],
            )
            for path, file in files.items()
        }
    )
    exclusive_paths = {
        path for path, file in files.items() if (deleted | renamed).issuperset(file.conversation_ids)
    }
    uow.contacts.forgetting.delete_files(exclusive_paths)
    for synced in uow.imports.sync.list_paths():
        contained_paths = {
            path for path in imported_files if Path(path).is_relative_to(Path(synced.path).resolve())
        }
        if (
            contained_paths
            and all(deleted.issuperset(imported_files[path].conversation_ids) for path in contained_paths)
            and contained_paths <= exclusive_paths
        ):
            uow.imports.sync.delete_path(synced)
