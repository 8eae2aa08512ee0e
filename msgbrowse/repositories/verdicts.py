"""Which citations are still to be verified, and which facts to be compared."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from sqlalchemy import ColumnElement, func, select, update
from sqlalchemy.orm import joinedload

from msgbrowse.domain.records import RejectionReason
from msgbrowse.models import Citation, Contact, Fact, Message, SkippedMessage
from msgbrowse.repositories.base import Repository, select_values
from msgbrowse.repositories.extraction import IS_REAL

# An author whose messages may be sent: (conversation ID, the group member's identity ID or None outside groups).
type AuthorKey = tuple[int, int | None]
type CitationKey = tuple[int, int, str]  # fact ID, conversation ID, message hash


@dataclass(frozen=True, slots=True, kw_only=True)
class DueCheck:
    """A citation that needs a verdict."""

    fact_id: int
    conversation_id: int
    message_hash: str
    message_id: int
    sender: str
    extractor_probability: float | None
    rejection_reason: str | None  # from an earlier verdict
    text: str
    keywords: str

    @property
    def key(self) -> CitationKey:
        return self.fact_id, self.conversation_id, self.message_hash


class VerdictRepository(Repository):
    def list_due_checks(self, authors: Collection[AuthorKey], limit: int) -> list[DueCheck]:
        """Return up to `limit` citations of `authors` that wait for verification, in key order."""
        key = Citation.fact_id, Citation.conversation_id, Citation.message_hash
        sender = select(Message.sender).where(Message.id == Citation.message_id).scalar_subquery()
        query = (
            select(
                *key,
                Citation.message_id,
                sender,
                Citation.extractor_probability,
                Citation.rejection_reason,
                Fact.fact,
                Fact.keywords,
            )
            .join(Citation.fact)
            .where(Citation.check_due, _is_verifiable(authors))
        )
        return self.fetch_dataclasses(DueCheck, query.order_by(*key).limit(limit))

    def count_due_checks(self, authors: Collection[AuthorKey], *, include_checked: bool) -> int:
        query = select(func.count()).select_from(Citation).where(_is_verifiable(authors))
        return self.session.scalar(query if include_checked else query.where(Citation.check_due)) or 0

    def list_contacts_to_compare(self, authors: Collection[AuthorKey]) -> list[int]:
        """Return the IDs of the contacts with a fact that has `compare_due` and cites one of `authors`."""
        query = select(Fact.contact_id).where(
            Fact.compare_due, Fact.citations.any(_build_author_filter(authors))
        )
        return self.fetch_rows(int, query.distinct())

    def get_uncompared_ids(self, contact_id: int) -> set[int]:
        """Return the IDs of the contact's facts with `compare_due`; of all, if the contact has `needs_comparing`."""
        query = select(Fact.id).join(Fact.contact).where(Contact.id == contact_id)
        return set(self.fetch_rows(int, query.where(Fact.compare_due | Contact.needs_comparing)))

    def get_keywords(self, contact_id: int) -> dict[int, str]:
        """Return the keywords of the contact's facts, by fact id."""
        return dict(
            self.session.execute(select(Fact.id, Fact.keywords).filter_by(contact_id=contact_id)).all()
        )

    def mark_all_due(self, authors: Collection[AuthorKey]) -> None:
        """Flag every citation of `authors` for verification, and every fact that they are cited for, for comparison."""
        self.execute_write(update(Citation).where(_is_verifiable(authors)).values(check_due=True))
        self.execute_write(
            update(Fact).where(Fact.citations.any(_build_author_filter(authors))).values(compare_due=True)
        )

    def mark_compared(self, contact_ids: Iterable[int], fact_ids: Iterable[int]) -> None:
        """Clear `compare_due` on `fact_ids`, and `needs_comparing` on `contact_ids`."""
        facts = update(Fact).where(Fact.compare_due, Fact.id.in_(select_values(fact_ids)))
        self.execute_write(facts.values(compare_due=False))
        contacts = update(Contact).where(Contact.id.in_(select_values(contact_ids)))
        self.execute_write(contacts.values(needs_comparing=False))

    def list_nearby_read_ids(self, conversation_id: int, position: int, radius: int) -> list[int]:
        """Return the ids of the messages that are at most `radius` positions from `position`, and not queued."""
        query = select(Message.id).where(
            Message.conversation_id == conversation_id,
            Message.position.between(position - radius, position + radius),
            Message.id.not_in(select(SkippedMessage.message_id)),
        )
        return self.fetch_rows(int, query)

    def get_citations(self, fact_ids: Iterable[int]) -> dict[CitationKey, Citation]:
        """Return the citations of these facts, each with its fact, by fact id, conversation id and message hash."""
        query = select(Citation).where(Citation.fact_id.in_(select_values(fact_ids)))
        citations = self.session.scalars(query.options(joinedload(Citation.fact)))
        return {(c.fact_id, c.conversation_id, c.message_hash): c for c in citations}


def _build_author_filter(authors: Collection[AuthorKey]) -> ColumnElement[bool]:
    """Return the condition that a citation's message is by one of `authors`."""
    conversations = select_values(
        conversation_id for conversation_id, identity_id in authors if identity_id is None
    )
    members = select_values(
        f"{conversation_id} {identity_id}" for conversation_id, identity_id in authors if identity_id
    )
    member: ColumnElement[str] = func.printf("%d %d", Citation.conversation_id, Citation.identity_id)
    # Adding 0 keeps SQLite from visiting every citation of these conversations to find the few that are due.
    return (Citation.conversation_id + 0).in_(conversations) | member.in_(members)


def _is_verifiable(authors: Collection[AuthorKey]) -> ColumnElement[bool]:
    """Return the condition that a citation is by one of `authors`, its message exists, and it is not clamped.

    The specification binds a fact without evidence to its batch's last message, so no verdict may change that
    citation.
    """
    has_message = (
        select(Message.id).where(Message.id == Citation.message_id, IS_REAL, ~Message.is_owner).exists()
    )
    return (
        _build_author_filter(authors)
        & has_message
        & Citation.rejection_reason.is_distinct_from(RejectionReason.CLAMPED)
    )
