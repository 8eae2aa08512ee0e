"""The stored address book."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import Text, delete, func, insert, select, type_coerce

from msgbrowse.database.snapshot_cache import cache_until_write
from msgbrowse.models import CardOwner, Identity, StoredCard
from msgbrowse.repositories.base import Repository, select_bound_values, select_values

_BIRTHDAYS = (
    select(Identity.contact_id, StoredCard.birthday)
    .join_from(Identity, CardOwner)
    .join(StoredCard)
    .where(StoredCard.birthday.is_not(None))
    .order_by(StoredCard.id)
)
_BIRTHDAYS_BY_CONTACT = _BIRTHDAYS.where(Identity.contact_id.in_(select_bound_values("ids")))
_SERIALIZED_CARDS = select(
    func.group_concat(
        "[" + func.json_quote(StoredCard.name, type_=Text) + "," + type_coerce(StoredCard.handles, Text) + "]"
    )
)


class ContactCard(NamedTuple):
    """A card with its owner. It is a tuple because the birthday list loads the whole address book."""

    contact_id: int
    card_id: int
    name: str
    handles: list[str]
    birthday: str | None  # YYYY-MM-DD, or --MM-DD without a year


class CardRepository(Repository):
    def list_cards(self) -> Sequence[StoredCard]:
        return self.session.scalars(select(StoredCard).order_by(StoredCard.id)).all()

    def list_contact_cards(self, contact_ids: Iterable[int] | None = None) -> list[ContactCard]:
        """Return the cards of `contact_ids`, or of all contacts, newest last. A merged contact can have several."""
        card = StoredCard
        query = select(Identity.contact_id, card.id, card.name, card.handles, card.birthday).distinct()
        query = query.join_from(Identity, CardOwner).join(card).order_by(card.id)
        if contact_ids is not None:
            query = query.where(Identity.contact_id.in_(select_values(contact_ids)))
        return self.fetch_rows(ContactCard, query)

    @cache_until_write
    def serialize_cards(self) -> str:
        """Return every card's name and handles as a JSON array of pairs. One string is a cheap cache key."""
        return f"[{self.session.scalar(_SERIALIZED_CARDS) or ''}]"

    def get_birthdays(self, contact_ids: Iterable[int] | None = None) -> dict[int, str]:
        """Return the birthday by contact ID: YYYY-MM-DD, or --MM-DD without a year."""
        if contact_ids is None:
            return dict(self.fetch_rows(lambda *pair: pair, _BIRTHDAYS))
        return dict(self.fetch_rows(lambda *pair: pair, _BIRTHDAYS_BY_CONTACT, ids=[*contact_ids]))

    def add_cards(self, cards: Iterable[StoredCard]) -> None:
        self.session.add_all(cards)
        self.session.flush()

    def delete_cards(self, card_ids: Iterable[int]) -> None:
        self.session.execute(delete(StoredCard).where(StoredCard.id.in_(select_values(card_ids))))

    def get_card_owners(self) -> dict[int, int]:
        """Return the card ID for each identity ID."""
        return dict(self.session.execute(select(CardOwner.identity_id, CardOwner.card_id)).all())

    def set_card_owners(self, card_ids: dict[int, int]) -> None:
        """Replace all card assignments with `card_ids`, which maps an identity ID to a card ID."""
        self.execute_write(delete(CardOwner))
        self.execute_write_many(
            insert(CardOwner), [{"identity_id": i, "card_id": c} for i, c in card_ids.items()]
        )
