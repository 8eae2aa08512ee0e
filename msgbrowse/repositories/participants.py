"""Participants: the sender labels of each conversation, and their identities."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import (
    Boolean,
    ColumnElement,
    Select,
    bindparam,
    delete,
    exists,
    func,
    select,
    true,
    tuple_,
    update,
)
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.orm import aliased, contains_eager

from msgbrowse.domain.records import NameOrigin
from msgbrowse.models import (
    Citation,
    Contact,
    Conversation,
    FactOverrideRow,
    FactState,
    Identity,
    IdentityName,
    LabelChange,
    Participant,
)
from msgbrowse.repositories.base import Repository, select_bound_values, select_values

_INSERT = insert(Participant)
_UPSERT = _INSERT.on_conflict_do_update(
    index_elements=[Participant.conversation_id, Participant.label],
    set_={
        "last_ts": func.max(Participant.last_ts, _INSERT.excluded.last_ts),
        "identity_id": func.coalesce(Participant.identity_id, _INSERT.excluded.identity_id),
        "app_id": func.coalesce(Participant.app_id, _INSERT.excluded.app_id),
        "shared": Participant.shared | _INSERT.excluded.shared,
        "message_count": None,
    },
)


class ParticipantRow(NamedTuple):
    """The column values of a participant. A tuple, as an import writes one for every sender."""

    conversation_id: int
    label: str
    app_id: str | None
    shared: bool
    last_ts: str
    identity_id: int | None


class ParticipantLink(NamedTuple):
    """A participant with its app and its current identity. A tuple, as an import loads all of them."""

    id: int
    conversation_id: int
    app: str
    label: str
    app_id: str | None
    shared: bool
    identity_id: int | None
    pinned: bool
    is_peer: bool  # the identity is the conversation's current or former peer


@dataclass(frozen=True, slots=True, kw_only=True)
class LabelChangeRow:
    conversation_id: int
    old_label: str
    new_label: str
    is_proven: bool
    is_old_label_shared: bool  # the export shows that it stands for several people


class PeerName(NamedTuple):
    """A name that an export gave to the peer of a direct conversation. A tuple, as an import loads all of them."""

    app: str
    name: str
    identity_id: int


class GroupMember(NamedTuple):
    """A participant of a group. A tuple, as every page hashes and compares those of all groups that are read."""

    conversation_id: int
    label: str
    identity_id: int | None
    contact_id: int | None
    name: str
    ambiguous: bool  # several people may share the label


class ParticipantRepository(Repository):
    def upsert_participants(self, senders: Sequence[ParticipantRow]) -> None:
        self.execute_write_many(_UPSERT, [sender._asdict() for sender in senders])

    def delete_participants(self, labels: Sequence[tuple[int, str]]) -> None:
        """Delete participants by (conversation ID, label)."""
        selection = (
            Participant.conversation_id == bindparam("conversation"),
            Participant.label == bindparam("sender"),
        )
        rows = [{"conversation": conversation_id, "sender": label} for conversation_id, label in labels]
        self.execute_write_many(delete(Participant).where(*selection), rows)

    def list_links(self, conversation_ids: Iterable[int] | None = None) -> list[ParticipantLink]:
        """Return the participants of `conversation_ids`, or of all conversations."""
        p, c = Participant, Conversation
        is_peer = func.coalesce(p.identity_id == c.identity_id, False)
        query = select(p.id, c.id, c.app, p.label, p.app_id, p.shared, p.identity_id, p.pinned, is_peer)
        if conversation_ids is not None:
            query = query.where(c.id.in_(select_values(conversation_ids)))
        return self.fetch_rows(ParticipantLink, query.join(p.conversation).order_by(p.id))

    def pin_participants(self, participant_ids: Iterable[int]) -> None:
        """Fix the identities of these participants, so that no import changes them."""
        self.execute_write(
            update(Participant).where(Participant.id.in_(select_values(participant_ids))).values(pinned=True)
        )

    def pin_member(self, conversation_id: int, label: str) -> None:
        """Fix the identity of the sender `label` in one conversation, so that no import changes it."""
        self.execute_write(
            update(Participant).filter_by(conversation_id=conversation_id, label=label).values(pinned=True)
        )

    def mark_shared(self, participant_ids: Iterable[int]) -> None:
        """Record that each of these participants' labels may stand for several people."""
        self.execute_write(
            update(Participant).where(Participant.id.in_(select_values(participant_ids))).values(shared=True)
        )

    def add_label_changes(self, changes: Sequence[LabelChangeRow]) -> None:
        """Store `changes`, except where the app has its own IDs for both labels, which then decide.

        Also sets `shared` on each participant whose old label stands for several people.
        """
        if not changes:
            return
        old, new = aliased(Participant), aliased(Participant)
        pair = select(old.id, new.id, bindparam("is_proven", type_=Boolean)).where(
            old.conversation_id == bindparam("conversation_id"),
            new.conversation_id == old.conversation_id,
            old.label == bindparam("old_label"),
            new.label == bindparam("new_label"),
            _lacks_app_id(old) | _lacks_app_id(new),
        )
        statement = insert(LabelChange).from_select(["old_id", "new_id", "is_proven"], pair)
        self.execute_write_many(statement.prefix_with("OR REPLACE"), [asdict(change) for change in changes])
        for change in changes:
            if change.is_old_label_shared:
                is_old = (
                    Participant.conversation_id == change.conversation_id,
                    Participant.label == change.old_label,
                )
                self.execute_write(update(Participant).where(*is_old).values(shared=True))

    def pop_proven_changes(self) -> list[tuple[int, int]]:
        """Delete the proven label changes, and return them as (old participant ID, new participant ID)."""
        query = select(LabelChange.old_id, LabelChange.new_id).where(LabelChange.is_proven)
        changes = self.fetch_rows(lambda old_id, new_id: (old_id, new_id), query)
        self.execute_write(delete(LabelChange).where(LabelChange.is_proven))
        return changes

    def get_relabel_candidates(self, conversation_ids: Iterable[int]) -> dict[tuple[int, str], set[int]]:
        """Map (conversation ID, label) to the IDs of the contacts that the member may be under another label."""
        member, other = aliased(Participant), aliased(Participant)
        query = select(member.conversation_id, member.label, Identity.contact_id).select_from(LabelChange)
        candidates: dict[tuple[int, str], set[int]] = {}
        for member_id, other_id in (
            (LabelChange.old_id, LabelChange.new_id),
            (LabelChange.new_id, LabelChange.old_id),
        ):
            rows = self.session.execute(
                query.join(member, member.id == member_id)
                .join(other, other.id == other_id)
                .join(Identity, Identity.id == other.identity_id)
                .where(member.conversation_id.in_(select_values(conversation_ids)))
            )
            for conversation_id, label, contact_id in rows:
                candidates.setdefault((conversation_id, label), set()).add(contact_id)
        return candidates

    def reassign_member(self, conversation_id: int, old_identity_id: int, new_identity_id: int) -> None:
        """Give a group member another identity, and pin it.

        The member's citations in that group move too, and so do the overrides of those facts.
        """
        member = {"conversation_id": conversation_id, "identity_id": old_identity_id}
        self.execute_write(
            update(Participant).filter_by(**member).values(identity_id=new_identity_id, pinned=True)
        )
        self.execute_write(update(Citation).filter_by(**member).values(identity_id=new_identity_id))
        moved_fact_ids = select(Citation.fact_id).filter_by(identity_id=new_identity_id)
        remaining_fact_ids = set(
            self.fetch_rows(int, select(Citation.fact_id).filter_by(identity_id=old_identity_id))
        )
        overrides = select(FactOverrideRow).filter_by(identity_id=old_identity_id, own=False)
        for row in self.session.scalars(overrides.where(FactOverrideRow.fact_id.in_(moved_fact_ids))).all():
            values = {column.name: getattr(row, column.name) for column in FactOverrideRow.__table__.columns}
            self.session.add(FactOverrideRow(**values | {"identity_id": new_identity_id}))
            if row.fact_id not in remaining_fact_ids:
                self.session.delete(row)
        self.session.flush()
        self.session.expire_all()

    def list_memberships(self, contact_id: int) -> Sequence[Participant]:
        """Return the contact's participants in groups and in other people's direct conversations."""
        query = select(Participant).join(Participant.identity).join(Participant.conversation)
        query = query.where(
            Identity.contact_id == contact_id, Conversation.identity_id.is_distinct_from(Identity.id)
        )
        return self.session.scalars(
            query.options(contains_eager(Participant.conversation)).order_by(Participant.id)
        ).all()

    def has_unlinked_participants(self) -> bool:
        return bool(self.session.scalar(select(exists().where(Participant.identity_id.is_(None)))))

    def set_identities(self, identity_ids: dict[int, int]) -> None:
        """Assign identities to participants. `identity_ids` maps a participant ID to an identity ID.

        Also deletes those participants' extraction cursors, so that their messages are read again.
        """
        selection = select(Participant.conversation_id, Participant.label).where(
            Participant.id.in_(select_values(identity_ids))
        )
        self.execute_write(
            delete(FactState).where(tuple_(FactState.conversation_id, FactState.member).in_(selection))
        )
        statement = update(Participant).where(Participant.id == bindparam("participant"))
        self.execute_write_many(
            statement, [{"participant": p, "identity_id": i} for p, i in identity_ids.items()]
        )

    def list_peer_names(self) -> list[PeerName]:
        """Return the names that exports gave to identities that have a direct conversation."""
        query = select(Conversation.app, IdentityName.name, IdentityName.identity_id).join(
            IdentityName, IdentityName.identity_id == Conversation.identity_id
        )
        return self.fetch_rows(PeerName, query.where(IdentityName.origin == NameOrigin.EXPORT))

    def list_members(
        self, conversation_ids: Iterable[int], labels: Iterable[str] | None = None
    ) -> list[GroupMember]:
        """Return the participants of `conversation_ids`, optionally only those with one of `labels`."""
        query = _build_member_query(by_label=labels is not None)
        return self.fetch_rows(GroupMember, query, ids=[*conversation_ids], labels=[*(labels or ())])


def _lacks_app_id(participant: type[Participant]) -> ColumnElement[bool]:
    """Return the condition that there is no ID from the app. An ID that a parser made up contains the label."""
    return participant.app_id.is_(None) | (func.instr(participant.app_id, participant.label + " in ") > 0)


@cache  # building the query takes longer than running it, on every conversation page
def _build_member_query(by_label: bool) -> Select[*tuple[Any, ...]]:
    """Return the query for `GroupMember` rows.

    A label without an app ID is ambiguous if two peers in that app have it.
    """
    p, direct = Participant, aliased(Conversation)
    namesakes = (
        select(func.count(direct.contact_id.distinct()))
        .join(IdentityName, IdentityName.identity_id == direct.identity_id)
        .where(IdentityName.key == func.match_key(p.label), IdentityName.name == p.label)
        .where(IdentityName.origin == NameOrigin.EXPORT, direct.app == Conversation.app)
        .scalar_subquery()
    )
    ambiguous = p.shared | p.identity_id.is_(None) | (p.app_id.is_(None) & (namesakes > 1))
    name = func.coalesce(Contact.display_name, p.label)
    return (
        select(p.conversation_id, p.label, p.identity_id, Identity.contact_id, name, ambiguous)
        .join(p.conversation)
        .outerjoin(p.identity)
        .outerjoin(Identity.contact)
        .where(p.conversation_id.in_(select_bound_values("ids")))
        .where(p.label.in_(select_bound_values("labels")) if by_label else true())
        .order_by(p.id)
    )
