"""List conversations and people, using the counts stored at import instead of scanning messages."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from sqlalchemy import (
    ColumnElement,
    CompoundSelect,
    Select,
    SQLColumnExpression,
    bindparam,
    false,
    func,
    or_,
    select,
    true,
    tuple_,
    union_all,
)
from sqlalchemy.orm import InstrumentedAttribute, aliased

from msgbrowse.database.snapshot_cache import cache_until_write
from msgbrowse.domain.names import make_match_key
from msgbrowse.domain.records import ConversationKind, MessageExtras, NameOrigin
from msgbrowse.models import (
    Contact,
    Conversation,
    ConversationMonth,
    ConversationName,
    FactOverrideRow,
    FactState,
    Identity,
    IdentityName,
    Message,
    Participant,
    SkippedMessage,
)
from msgbrowse.repositories.base import Repository, select_bound_values, select_values


@dataclass(frozen=True, slots=True, kw_only=True)
class ConversationRow:
    id: int
    title: str
    name: str
    source: str
    kind: str
    contact_id: int | None
    messages: int
    last_ts: str
    # The remaining fields describe the last message.
    sender: str | None
    is_owner: bool
    body: str
    extras: MessageExtras | None


@dataclass(frozen=True, slots=True, kw_only=True)
class PersonRow:
    id: int
    name: str
    sources: tuple[str, ...]
    messages: int  # of both sides, in direct conversations
    last_ts: str | None
    group_messages: int  # that the contact sent in groups


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupRow:
    id: int
    name: str
    source: str
    message_count: int
    member_count: int  # of those who wrote, without the owner


@dataclass(frozen=True, slots=True, kw_only=True)
class Membership:
    """A group in which a contact wrote."""

    contact_id: int
    conversation_id: int
    name: str
    source: str
    message_count: int  # that the contact sent
    last_ts: str


@dataclass(frozen=True, slots=True, kw_only=True)
class LastActivity:
    """The last message of a direct conversation, or the last message that a contact sent in a group."""

    ts: str
    conversation_id: int
    name: str
    source: str
    in_group: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class SourceTotal:
    source: str
    conversations: int
    messages: int
    last_ts: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ExtractionProgress:
    """The progress of fact extraction in one conversation."""

    conversation: Conversation
    model: str | None  # None until a run has read one of its messages
    new_count: int  # messages after the cursor
    queued_count: int  # messages before the cursor that are still to be read
    failed_count: int

    @property
    def read_count(self) -> int:
        return max(
            0, self.conversation.message_count - self.new_count - self.queued_count - self.failed_count
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class MonthRow:
    month: str
    conversation_id: int
    messages: int


CONVERSATION_TITLE = func.coalesce(Contact.display_name, Conversation.name)
# The key of a phone number starts with "#". Names sort before numbers.
ORDER_BY_NAME = (Contact.name_key.startswith("#"), Contact.name_key)
_NUMBER_SEPARATORS = " ()./-\u00a0\u2011"
_PARTIAL_NUMBER = re.compile(r"\W*\d[\d\W]*")
_HAS_MESSAGES = Conversation.message_count > 0
_IS_AUTOMATED = Conversation.is_automated & Conversation.contact_id.is_not(None)
_IS_GROUP = Conversation.kind.in_((ConversationKind.GROUP, ConversationKind.UNSURE))
_CONVERSATIONS = (
    select(
        Conversation.id,
        CONVERSATION_TITLE,
        Conversation.name,
        Conversation.source,
        Conversation.kind,
        Conversation.contact_id,
        Conversation.message_count,
        Conversation.last_ts,
        Message.sender,
        Message.is_owner,
        Message.body,
        Message.extras,
    )
    .outerjoin(Conversation.contact)
    .outerjoin(
        Message,
        (Message.conversation_id == Conversation.id) & (Message.position == Conversation.message_count - 1),
    )
    .where(_HAS_MESSAGES)
    .order_by(Conversation.last_ts.desc(), Conversation.id.desc())
)
_NEWER_COUNT = select(func.count()).where(
    tuple_(Conversation.last_ts, Conversation.id) > tuple_(bindparam("last_ts"), bindparam("id")),
    _HAS_MESSAGES,
    _IS_AUTOMATED.is_(bindparam("automated")),
)
_AUTOMATED_COUNT = select(func.count()).where(_HAS_MESSAGES, _IS_AUTOMATED)
_SOURCE_TOTALS = (
    select(
        Conversation.source,
        func.count(),
        func.sum(Conversation.message_count),
        func.max(Conversation.last_ts),
    )
    .where(_HAS_MESSAGES)
    .group_by(Conversation.source)
    .order_by(func.sum(Conversation.message_count).desc())
)
_LAST_ACTIVITY: CompoundSelect[*tuple[Any, ...]] = union_all(
    select(Conversation.last_ts, Conversation.id, Conversation.name, Conversation.source, false()).where(
        Conversation.contact_id == bindparam("contact_id"), _HAS_MESSAGES
    ),
    select(Participant.last_ts, Conversation.id, Conversation.name, Conversation.source, true())
    .join_from(Identity, Participant)
    .join(Conversation, Participant.conversation)
    .where(Identity.contact_id == bindparam("contact_id"), Conversation.contact_id.is_(None)),
)
_GROUP = aliased(Conversation)
_IN_GROUPS = (
    select().select_from(Identity).join(Identity.participants).join(_GROUP, Participant.conversation)
).where(Identity.contact_id == Contact.id)
# The time of the last message in the contact's direct conversations, or sent by them in a group.
_LAST_TS = func.nullif(
    func.max(
        func.coalesce(func.max(Conversation.last_ts), ""),
        func.coalesce(_IN_GROUPS.add_columns(func.max(Participant.last_ts)).scalar_subquery(), ""),
    ),
    "",
)
# A contact without a direct conversation takes the sources of their groups.
_SOURCES = func.coalesce(
    func.group_concat(Conversation.source.distinct()),
    _IN_GROUPS.add_columns(func.group_concat(_GROUP.source.distinct())).scalar_subquery(),
)
_MESSAGE_COUNT = func.coalesce(func.sum(Conversation.message_count), 0)
_GROUP_MESSAGE_COUNT = (
    _IN_GROUPS.add_columns(func.coalesce(func.sum(Participant.message_count), 0))
    .where(_GROUP.contact_id.is_(None), _GROUP.message_count > 0)
    .scalar_subquery()
)
_CONTACT_IDS = select(Contact.id).outerjoin(Contact.conversations).group_by(Contact.id)
_PEOPLE_BY_ID = _CONTACT_IDS.where(Contact.id.in_(select_bound_values("ids"))).add_columns(
    Contact.display_name, _SOURCES, _MESSAGE_COUNT, _LAST_TS.label("last_spoke"), _GROUP_MESSAGE_COUNT
)
PEOPLE_SORT_ORDERS: dict[str, tuple[ColumnElement[Any] | InstrumentedAttribute[str], ...]] = {
    "recent": (_LAST_TS.desc(),),
    "name": ORDER_BY_NAME,
    "silence": (_LAST_TS.asc().nulls_last(),),
    "size": (func.coalesce(func.sum(Conversation.message_count), _GROUP_MESSAGE_COUNT).desc(),),
}
# CROSS JOIN fixes the outer table. Either the queue or a conversation can have 200,000 rows.
_QUEUE_COUNT_SQL = (
    "SELECT count(*), count(failure) FROM {tables} ON message_id = messages.id WHERE conversation_id = ?"
)


class ListingRepository(Repository):
    def list_conversations(
        self,
        name_filter: str,
        offset: int,
        limit: int | None,
        *,
        also_matching_ids: Iterable[int] = (),
        automated: bool | None = None,
    ) -> list[ConversationRow]:
        """Return the non-empty conversations with a name that contains `name_filter`, most recent first.

        `also_matching_ids` count as matches of the filter. `automated` selects the automated senders or the others.
        """
        query = _CONVERSATIONS if automated is None else _CONVERSATIONS.where(_IS_AUTOMATED.is_(automated))
        if name_filter:
            query = query.where(_build_conversation_filter(name_filter, also_matching_ids))
        return self.fetch_dataclasses(ConversationRow, query.offset(offset).limit(limit))

    def count_newer_conversations(self, conversation: Conversation, *, automated: bool) -> int:
        """Return the number of conversations that precede `conversation` in `list_conversations`."""
        [count] = self.fetch_rows(
            int, _NEWER_COUNT, last_ts=conversation.last_ts, id=conversation.id, automated=automated
        )
        return count

    @cache_until_write
    def count_automated_conversations(self) -> int:
        return self.session.scalar(_AUTOMATED_COUNT) or 0

    def list_groups(
        self, name_filter: str, also_matching_ids: Iterable[int], offset: int, limit: int
    ) -> list[GroupRow]:
        """Return the non-empty conversations that facts.groups can choose, the largest first."""
        c = Conversation
        member_count = select(func.count()).where(Participant.conversation_id == c.id).scalar_subquery()
        query = select(c.id, c.name, c.source, c.message_count, member_count).where(_IS_GROUP, _HAS_MESSAGES)
        if name_filter:
            query = query.where(_build_conversation_filter(name_filter, also_matching_ids))
        return self.fetch_dataclasses(
            GroupRow, query.order_by(c.message_count.desc(), c.id).offset(offset).limit(limit)
        )

    def count_groups(self) -> int:
        return self.session.scalar(select(func.count()).where(_IS_GROUP, _HAS_MESSAGES)) or 0

    def get_names_with_handles(self) -> dict[int, str]:
        """Return, by ID, the name of each conversation without a contact that may contain a number or an address."""
        has_handle = Conversation.name.bool_op("GLOB")("*[0-9][0-9]*") | Conversation.name.contains("@")
        query = select(Conversation.id, Conversation.name).where(
            Conversation.contact_id.is_(None), has_handle
        )
        return dict(self.fetch_rows(lambda *pair: pair, query))

    def list_handle_owners(self, keys: Iterable[str]) -> list[tuple[str, str, str]]:
        """Return (key, handle, contact name) for the handles with these match keys that occur in an export."""
        query = select(IdentityName.key, IdentityName.name, Contact.display_name)
        query = query.join_from(IdentityName, Identity).join(Identity.contact)
        return self.fetch_rows(
            lambda *row: row,
            query.where(IdentityName.key.in_(select_values(keys)), IdentityName.origin == NameOrigin.EXPORT),
        )

    def find_conversation_ids(self, name_filter: str = "", source: str = "") -> set[int]:
        """Return the IDs of the conversations that match both filters. An empty filter matches all."""
        query = select(Conversation.id)
        if name_filter:
            query = query.where(_build_conversation_filter(name_filter))
        if source:
            query = query.where(Conversation.source == source)
        return set(self.fetch_rows(int, query))

    def find_contact_ids(self, name_filter: str) -> set[int]:
        """Return the IDs of the contacts with a name that contains `name_filter`."""
        return set(self.fetch_rows(int, _select_contacts_by_name(name_filter)))

    def list_titles(self, conversation_ids: Iterable[int]) -> Sequence[str]:
        query = (
            select(CONVERSATION_TITLE).select_from(Conversation).outerjoin(Conversation.contact).distinct()
        )
        return self.session.scalars(query.where(Conversation.id.in_(select_values(conversation_ids)))).all()

    def list_people(
        self,
        name_filter: str,
        member_contact_ids: Iterable[int],
        order: str,
        offset: int,
        limit: int,
        *,
        only_ids: Collection[int] | None = None,
        hidden_ids: Collection[int] = (),
    ) -> list[PersonRow]:
        """Return the contacts with a name that contains `name_filter`, sorted by a key of `PEOPLE_SORT_ORDERS`.

        Without a filter, return those with a conversation or a user-written fact, and `member_contact_ids`.
        `only_ids` and `hidden_ids` restrict the result further.
        """
        with_own_fact = select(Identity.contact_id).join(FactOverrideRow).where(FactOverrideRow.own)
        is_listed = (
            Conversation.id.is_not(None)
            | Contact.id.in_(select_values(member_contact_ids))
            | Contact.id.in_(with_own_fact)
        )
        query = _CONTACT_IDS.where(
            Contact.id.in_(_select_contacts_by_name(name_filter)) if name_filter else is_listed,
            Contact.id.not_in(select_values(hidden_ids)),
        )
        if only_ids is not None:
            query = query.where(Contact.id.in_(select_values(only_ids)))
        # Sorting the IDs first computes the other columns for one page instead of for every contact.
        ids = self.fetch_rows(
            int, query.order_by(*PEOPLE_SORT_ORDERS[order], Contact.id).offset(offset).limit(limit)
        )
        people = {person.id: person for person in self.list_people_by_ids(ids)}
        return [people[id_] for id_ in ids]

    def list_people_by_ids(self, contact_ids: Iterable[int]) -> list[PersonRow]:
        return self.fetch_rows(_build_person_row, _PEOPLE_BY_ID, ids=[*contact_ids])

    def get_direct_contact_ids(self) -> set[int]:
        """Return the IDs of the contacts that have a direct conversation."""
        return set(
            self.fetch_rows(int, select(Conversation.contact_id).where(Conversation.contact_id.is_not(None)))
        )

    def list_memberships(self, contact_ids: Iterable[int]) -> list[Membership]:
        """Return the groups in which these contacts wrote, the one with the most of their messages first."""
        c, message_count = Conversation, func.sum(Participant.message_count)
        query = (
            select(Identity.contact_id, c.id, c.name, c.source, message_count, func.max(Participant.last_ts))
            .join_from(Identity, Participant)
            .join(c, Participant.conversation)
            .where(Identity.contact_id.in_(select_values(contact_ids)), c.contact_id.is_(None), _HAS_MESSAGES)
            .group_by(Identity.contact_id, c.id)
            .having(message_count > 0)
        )
        return self.fetch_dataclasses(Membership, query.order_by(message_count.desc(), c.id))

    @cache_until_write
    def list_last_activity(self, contact_id: int) -> list[LastActivity]:
        """Return the contact's last activity in each direct conversation and group, newest first."""
        activities = self.fetch_dataclasses(LastActivity, _LAST_ACTIVITY, contact_id=contact_id)
        return sorted(activities, key=attrgetter("ts", "conversation_id", "in_group"), reverse=True)

    @cache_until_write
    def list_source_totals(self) -> list[SourceTotal]:
        """Return the conversation and message counts and the last timestamp of each source app, largest first."""
        return self.fetch_dataclasses(SourceTotal, _SOURCE_TOTALS)

    def list_extraction_progress(self, contact_id: int) -> list[ExtractionProgress]:
        """Return the extraction progress of each of a contact's conversations, most recent first."""
        rows = self.session.execute(
            select(Conversation, FactState.model, func.coalesce(FactState.messages_read, 0))
            .outerjoin(FactState, (FactState.conversation_id == Conversation.id) & (FactState.member == ""))
            .where(Conversation.contact_id == contact_id)
            .order_by(Conversation.last_ts.desc(), Conversation.id)
        ).all()
        progress = []
        for conversation, model, cursor_count in rows:
            unread_count, failed_count = (
                self._count_queue(conversation.id, conversation.message_count) if model else (0, 0)
            )
            progress.append(
                ExtractionProgress(
                    conversation=conversation,
                    model=model,
                    new_count=max(0, conversation.message_count - cursor_count),
                    queued_count=unread_count - failed_count,
                    failed_count=failed_count,
                )
            )
        return progress

    @cache_until_write
    def _count_queue(self, conversation_id: int, message_count: int) -> tuple[int, int]:
        """Return the conversation's rows in `fact_skips` and the failures among them, scanning the smaller side."""
        queue_length = self.session.scalar(select(func.count()).select_from(SkippedMessage)) or 0
        is_queue_shorter = queue_length < message_count
        tables = "fact_skips CROSS JOIN messages" if is_queue_shorter else "messages CROSS JOIN fact_skips"
        row_count, failed_count = self.execute_sql(
            _QUEUE_COUNT_SQL.format(tables=tables), [conversation_id]
        ).one()
        return row_count, failed_count

    def count_member_cursors(self, members: Sequence[tuple[int, str]]) -> int:
        """Return how many of `members`, which are (conversation ID, sender label) pairs, have an extraction cursor."""
        is_selected = tuple_(FactState.conversation_id, FactState.member).in_(members)
        return (self.session.scalar(select(func.count()).where(is_selected)) or 0) if members else 0

    def list_monthly_counts(self, conversation_ids: Iterable[int]) -> list[MonthRow]:
        """Return the message count of each conversation in each month, oldest first."""
        m = ConversationMonth
        query = select(m.month, m.conversation_id, m.message_count).order_by(m.month)
        return self.fetch_dataclasses(
            MonthRow, query.where(m.conversation_id.in_(select_values(conversation_ids)))
        )


def _build_person_row(
    contact_id: int,
    name: str,
    sources: str | None,
    message_count: int,
    last_ts: str | None,
    group_message_count: int,
) -> PersonRow:
    """Convert a result row of `_PEOPLE_BY_ID`, in which `sources` is comma-separated."""
    return PersonRow(
        id=contact_id,
        name=name,
        sources=tuple(sorted(sources.split(","))) if sources else (),
        messages=message_count,
        last_ts=last_ts,
        group_messages=group_message_count,
    )


def _build_conversation_filter(
    name_filter: str, also_matching_ids: Iterable[int] = ()
) -> ColumnElement[bool]:
    """Return a condition: a current or former name of the conversation or its contact contains `name_filter`."""
    by_own_name = select(ConversationName.conversation_id).where(
        _build_substring_filter(ConversationName.name, ConversationName.key, name_filter)
    )
    return (
        Conversation.id.in_(by_own_name)
        | Conversation.contact_id.in_(_select_contacts_by_name(name_filter))
        | Conversation.id.in_(select_values(also_matching_ids))
    )


def _select_contacts_by_name(name_filter: str) -> Select[int]:
    return (
        select(Identity.contact_id)
        .join(IdentityName)
        .where(_build_substring_filter(IdentityName.name, IdentityName.key, name_filter))
    )


def _build_substring_filter(
    name: InstrumentedAttribute[str], key: InstrumentedAttribute[str], substring: str
) -> ColumnElement[bool]:
    """Return a condition: `key` or `name` contains `substring`. A key has only a phone number's last digits."""
    substring = substring.encode(errors="replace").decode()  # command-line arguments can contain surrogates
    substring_key = make_match_key(substring)
    condition = or_(
        func.instr(key, substring_key) > 0,
        func.instr(name, substring) > 0,
        func.instr(name, substring_key) > 0,
    )
    if not _PARTIAL_NUMBER.fullmatch(substring):
        return condition
    # Digit grouping varies between people and apps, so compare without separators.
    digits: SQLColumnExpression[str] = name
    for separator in _NUMBER_SEPARATORS:
        digits = func.replace(digits, separator, "")
    return condition | (func.instr(digits, re.sub(r"\D", "", substring)) > 0)
