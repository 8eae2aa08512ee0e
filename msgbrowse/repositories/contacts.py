"""Contacts, their identities and their names."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple
from uuid import UUID, uuid4

from sqlalchemy import ColumnElement, bindparam, delete, exists, func, select, union_all
from sqlalchemy.dialects.sqlite import insert

from msgbrowse.database.snapshot_cache import cache_until_write
from msgbrowse.domain.choices import Binding
from msgbrowse.domain.names import make_match_key
from msgbrowse.domain.records import NameOrigin
from msgbrowse.models import (
    Contact,
    Conversation,
    DeclinedMerge,
    EntryBinding,
    Fact,
    Identity,
    IdentityName,
    Participant,
)
from msgbrowse.repositories.base import Repository, select_bound_values, select_values

_NAMES = select(
    Identity.contact_id, Identity.id, IdentityName.name, IdentityName.origin, IdentityName.key
).join(IdentityName)
_NAMES_BY_CONTACT = _NAMES.where(Identity.contact_id.in_(select_bound_values("ids")))
_ADD_NAMES = insert(IdentityName).on_conflict_do_nothing()
_CONTACTS_BY_ID = select(Contact).where(Contact.id.in_(select_bound_values("ids"))).order_by(Contact.id)
_NAMED_HANDLES = (
    select(Contact.display_name, IdentityName.name)
    .join_from(IdentityName, Identity)
    .join(Identity.contact)
    .where(
        Contact.id.in_(
            select(Contact.id).where(func.instr(Contact.name_key, bindparam("key")) > 0).correlate(None)
        )
    )
    .where(IdentityName.key.startswith("#") | IdentityName.name.contains("@"))
)
_NAMES_CONTAINING = _NAMES.where(func.instr(IdentityName.key, bindparam("key")) > 0)
# Two cards can list one landline, which is no evidence that their owners are one person.
_IS_CARD_NUMBER = (IdentityName.origin == NameOrigin.CARD) & IdentityName.key.startswith("#")
_NAMES_AND_CARDS = union_all(
    select(IdentityName.key, Identity.contact_id, IdentityName.name).join(Identity).where(~_IS_CARD_NUMBER),
    select("card:" + Contact.card, Contact.id, Contact.card).where(Contact.card.is_not(None)),
).subquery()
_DECLINED_PAIRS = select(
    *(
        select(Identity.contact_id).where(Identity.id == identity_id).scalar_subquery()
        for identity_id in (DeclinedMerge.identity_id, DeclinedMerge.other_id)
    )
).select_from(DeclinedMerge)


class ContactName(NamedTuple):
    """A row of `identity_names`. It is a tuple because an import loads all of them."""

    contact_id: int
    identity_id: int
    name: str
    origin: str
    key: str


class SharedName(NamedTuple):
    """A name or card that several contacts have. It is a tuple because the People page loads thousands."""

    key: str  # starts with "card:" for an address-book card
    contact_id: int
    name: str


class MergeEvidence(NamedTuple):
    """The fields of a contact that decide whether a suggested merge is certain, and which name is kept.

    It is a tuple because the merge page loads thousands.
    """

    id: int
    display_name: str
    named_by_user: bool
    card: str | None
    was_split: bool


class ContactRepository(Repository):
    def get_contact(self, contact_id: int) -> Contact | None:
        return self.get_by_id(Contact, contact_id)

    def get_identity(self, identity_id: int) -> Identity | None:
        return self.get_by_id(Identity, identity_id)

    def list_identities(self) -> Sequence[Identity]:
        return self.session.scalars(select(Identity).order_by(Identity.id)).all()

    def resolve_bindings(self, bindings: Iterable[Binding]) -> list[tuple[Binding, int | None]]:
        """Pair each binding with the ID of the contact that its identity or direct conversation belongs to."""
        bindings = list(bindings)
        by_identity, by_conversation = (
            dict(
                self.fetch_rows(
                    lambda *pair: pair, select(model.id, model.contact_id).where(model.id.in_(ids))
                )
            )
            for model, ids in (
                (Identity, select_values(b.identity_id for b in bindings if b.identity_id)),
                (Conversation, select_values(b.conversation_id for b in bindings if b.conversation_id)),
            )
        )
        return [
            (b, by_identity.get(b.identity_id) or by_conversation.get(b.conversation_id)) for b in bindings
        ]

    def list_contacts_with_facts(self) -> Sequence[Contact]:
        query = select(Contact).where(Contact.facts.any())
        return self.session.scalars(query.order_by(Contact.name_key, Contact.id)).all()

    def list_contacts(self, contact_ids: Iterable[int]) -> Sequence[Contact]:
        return self.session.scalars(_CONTACTS_BY_ID, {"ids": [*contact_ids]}).all()

    def create_contact(self, name: str, uuid: UUID | None = None) -> int:
        """Insert a contact and its identity, and return their common ID. Loads no entity: an import adds thousands."""
        id_ = self.execute_sql(
            "INSERT INTO contacts (display_name, name_key, named_by_user) VALUES (?, ?, 0)",
            (name, make_match_key(name)),
        ).lastrowid
        self.execute_sql(
            "INSERT INTO identities (id, contact_id, uuid) VALUES (?, ?, ?)",
            (id_, id_, (uuid or uuid4()).hex),
        )
        return id_

    def add_names(self, names: Iterable[tuple[int, str]], origin: NameOrigin) -> None:
        """Insert (identity ID, name) pairs, ignoring existing ones."""
        rows = [
            {"identity_id": id_, "name": name, "origin": origin, "key": make_match_key(name)}
            for id_, name in names
        ]
        self.execute_write_many(_ADD_NAMES, rows)

    def delete_name(self, identity_ids: Iterable[int], name: str, origin: NameOrigin) -> None:
        is_selected = IdentityName.identity_id.in_(select_values(identity_ids))
        self.execute_write(delete(IdentityName).where(is_selected).filter_by(name=name, origin=origin))

    def list_names(self, contact_ids: Iterable[int] | None = None) -> list[ContactName]:
        """Return the names of `contact_ids`, or of all contacts."""
        if contact_ids is None:
            return self.fetch_rows(ContactName, _NAMES)
        return self.fetch_rows(ContactName, _NAMES_BY_CONTACT, ids=[*contact_ids])

    def find_names_by_key(self, names: Iterable[str]) -> list[ContactName]:
        """Return the stored names that have the same match key as one of `names`."""
        return self.fetch_rows(
            ContactName, _NAMES.where(IdentityName.key.in_(select_values(map(make_match_key, names))))
        )

    def find_names_containing(self, name: str) -> list[ContactName]:
        """Return the stored names whose match key contains that of `name`."""
        return self.fetch_rows(ContactName, _NAMES_CONTAINING, key=make_match_key(name))

    @cache_until_write
    def list_named_handles(self, word: str) -> list[tuple[str, str]]:
        """Return (display name, handle) for the contacts whose name's match key contains that of `word`."""
        return self.fetch_rows(lambda name, handle: (name, handle), _NAMED_HANDLES, key=make_match_key(word))

    def list_shared_names(
        self, contact_id: int | None, member_contact_ids: Iterable[int]
    ) -> list[SharedName]:
        """Return each name or card that several contacts have, or, if `contact_id` is set, that it has.

        A contact without a direct conversation is included only if it is `contact_id` or in
        `member_contact_ids`.
        """
        is_included: ColumnElement[bool] = Contact.conversations.any() | Contact.id.in_(
            select_values([contact_id or 0, *member_contact_ids])
        )
        keys = select(_NAMES_AND_CARDS.c.key).correlate(None)
        if contact_id:
            keys = keys.where(_NAMES_AND_CARDS.c.contact_id == contact_id)
        else:
            keys = keys.group_by(_NAMES_AND_CARDS.c.key).having(
                func.min(_NAMES_AND_CARDS.c.contact_id) < func.max(_NAMES_AND_CARDS.c.contact_id)
            )
        owners = select(_NAMES_AND_CARDS).join(Contact, Contact.id == _NAMES_AND_CARDS.c.contact_id)
        return self.fetch_rows(
            SharedName,
            owners.where(_NAMES_AND_CARDS.c.key.in_(select_values(self.fetch_rows(str, keys))), is_included),
        )

    def list_merge_evidence(self, contact_ids: Iterable[int]) -> list[MergeEvidence]:
        query = select(Contact.id, Contact.display_name, Contact.named_by_user, Contact.card)
        query = query.add_columns(Contact.identities.any(Identity.was_split))
        return self.fetch_rows(MergeEvidence, query.where(Contact.id.in_(select_values(contact_ids))))

    def list_batch_merges(self) -> list[tuple[int, int, int]]:
        """Return (batch ID, index, identity ID) for each merge of a batch that is still in force, latest first."""
        batch_id, index = (func.json_extract(Identity.before_merge, f"$.batch_position[{n}]") for n in (0, 1))
        query = select(batch_id, index, Identity.id).where(
            Identity.parent_id.is_not(None), batch_id.is_not(None)
        )
        return self.fetch_rows(lambda *row: row, query.order_by(batch_id.desc(), index.desc()))

    def decline_merge(self, a: Contact, b: Contact) -> None:
        """Record that `a` and `b` are different people, without committing."""
        low, high = sorted((a.id, b.id))
        self.session.merge(DeclinedMerge(identity_id=low, other_id=high))

    def list_declined_merges(self) -> set[frozenset[int]]:
        """Return the declined pairs of contact IDs. A decision follows both identities into later merges."""
        return set(self.fetch_rows(lambda *pair: frozenset(pair), _DECLINED_PAIRS))

    def delete_unused_contacts(self) -> None:
        """Delete contacts without a conversation, participant or fact.

        Contacts that the user renamed, merged or excluded are kept.
        """
        in_use = (
            exists().where(Conversation.identity_id == Identity.id)
            | exists().where(Participant.identity_id == Identity.id)
            | exists().where(EntryBinding.identity_id == Identity.id)
            | Identity.parent_id.is_not(None)
        )
        unused = select(Contact.id).where(
            ~Contact.named_by_user,
            ~Contact.identities.any(in_use),
            ~exists().where(Fact.contact_id == Contact.id),
        )
        if ids := self.fetch_rows(int, unused):
            self.session.execute(delete(Identity).where(Identity.contact_id.in_(select_values(ids))))
            self.session.execute(delete(Contact).where(Contact.id.in_(select_values(ids))))
