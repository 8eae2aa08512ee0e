"""Facts, with their citations, links and overrides."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Delete, Update, bindparam, delete, func, select, union_all, update
from sqlalchemy.dialects.sqlite import insert

from msgbrowse.domain.facts import CitationView, FactView
from msgbrowse.domain.overrides import NO_OVERRIDES, FactOverrides
from msgbrowse.domain.records import FactRelation, RejectionReason
from msgbrowse.domain.status import FactLinkView
from msgbrowse.domain.text import compute_fact_hash
from msgbrowse.models import Citation, Conversation, Fact, FactLink, FactOverrideRow, Identity, Message
from msgbrowse.repositories.base import Repository, select_bound_values, select_values
from msgbrowse.repositories.index import JOINED_WORDS_SQL

USER_SOURCE = "user"  # `Fact.source` of a fact that the user added, instead of an app name

_MESSAGE_BODIES = select(Message.id, Message.body).where(Message.id.in_(select_bound_values("ids")))
_INSERT_FACT = insert(Fact).on_conflict_do_nothing()
_INSERT_CITATION = insert(Citation)
# Extracting from a message again keeps its verdict, unless the message was edited after that verdict.
_UPSERT_CITATION = _INSERT_CITATION.on_conflict_do_update(
    set_={
        name: _INSERT_CITATION.excluded[name]
        for name in ("rejection_reason", "checked_by", "check_due", "extractor_probability")
    },
    where=_INSERT_CITATION.excluded.rejection_reason.is_(None)
    & (Citation.checked_by.is_(None) | (Citation.rejection_reason == RejectionReason.EDITED)),
)
_FACTS = (
    select(
        Fact.id,
        Fact.contact_id,
        Fact.fact,
        Fact.category,
        Fact.topic,
        Fact.model,
        Fact.fact_hash,
        Fact.source_ts,
    )
    .where(Fact.contact_id.in_(select_bound_values("contact_ids")))
    .order_by(Fact.id)
)
_OVERRIDES = (
    select(FactOverrideRow)
    .join(Fact)
    .where(Fact.contact_id.in_(select_bound_values("contact_ids")))
    .order_by(FactOverrideRow.identity_id != Fact.contact_id, FactOverrideRow.identity_id)
    .execution_options(populate_existing=True)
)
_CITATIONS = (
    select(
        Citation.fact_id,
        Citation.identity_id,
        Conversation.contact_id.is_not_distinct_from(Fact.contact_id),
        *(Conversation.source if name == "app" else getattr(Citation, name) for name in CitationView._fields),
    )
    .join(Citation.fact)
    .join(Citation.conversation)
    .where(Citation.fact_id.in_(select_bound_values("fact_ids")))
)
_FACT_COUNTS = (
    select(Fact.contact_id, func.count())
    .where(Fact.contact_id.in_(select_bound_values("contact_ids")))
    .group_by(Fact.contact_id)
)
# The keywords of the original wording do not apply to an edited fact.
_UPDATE_INDEX_SQL = f"""
    INSERT OR REPLACE INTO fact_search (rowid, text, aids) SELECT id, text, {JOINED_WORDS_SQL} FROM (
        SELECT id, index_text(
            coalesce((SELECT group_concat(text, ' ') FROM fact_decisions WHERE fact_id = id), fact || ' ' || keywords)
            || coalesce((SELECT ' ' || max(d.keywords) FROM fact_decisions d WHERE fact_id = id), '')
        ) AS text FROM contact_facts WHERE id IN (SELECT value FROM json_each(?)) LIMIT -1 OFFSET 0
    )
"""
_COPIED_COLUMN_NAMES = [c.name for c in Fact.__table__.columns if c.name not in ("id", "contact_id")]
_FACT_IDENTITY_IDS = union_all(
    *(
        select(model.identity_id).where(model.fact_id == Fact.id).correlate(Fact)
        for model in (Citation, FactOverrideRow)
    )
).subquery()
_STORED_FACTS = (
    select(
        Fact.id,
        select(func.json_group_array(_FACT_IDENTITY_IDS.c.identity_id)).scalar_subquery(),
        *(getattr(Fact, name) for name in _COPIED_COLUMN_NAMES),
    )
    .where(Fact.contact_id == bindparam("contact"))
    .order_by(Fact.id)
)
_LINKS = (
    select(Fact.contact_id, FactLink.fact_id, FactLink.other_id, FactLink.relation)
    .join(Fact, Fact.id == FactLink.fact_id)
    .where(Fact.contact_id.in_(select_bound_values("contact_ids")))
    .order_by(FactLink.fact_id, FactLink.other_id)
)
_ANY_FACT_ID = select(Fact.id).where(Fact.contact_id == bindparam("contact")).limit(1)
_MOVE_FACT = update(Fact).where(Fact.id == bindparam("moved")).values(contact_id=bindparam("contact"))
_INSERT_COPY = insert(Fact)
_REASSIGN_TO_FACT = [
    update(model)
    .where(model.fact_id == bindparam("old"), model.identity_id.in_(select_bound_values("identity_ids")))
    .values(fact_id=bindparam("new"))
    for model in (Citation, FactOverrideRow)
]


@cache
def _build_orphan_statements() -> tuple[Delete, Update]:
    """Return the two statements of `delete_orphaned_facts`. A batch of merges runs them for every pair."""

    def select_from_first_citation(column: Any, default: Any) -> Any:
        query = select(column).select_from(Citation).join(Conversation).where(Citation.fact_id == Fact.id)
        return func.coalesce(query.order_by(Citation.message_id).limit(1).scalar_subquery(), default)

    belongs_to_contacts = Fact.contact_id.in_(select_bound_values("contact_ids"))
    has_stale_source = ~Fact.citations.any(Citation.message_hash == Fact.source_message_hash)
    return (
        delete(Fact).where(belongs_to_contacts, ~Fact.citations.any(), ~Fact.override_rows.any()),
        update(Fact)
        .where(belongs_to_contacts, has_stale_source, Fact.source != USER_SOURCE)
        .values(
            source=select_from_first_citation(Conversation.source, USER_SOURCE),
            source_message_hash=select_from_first_citation(Citation.message_hash, ""),
            source_ts=select_from_first_citation(Citation.ts, Fact.source_ts),
        ),
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredFact:
    """A fact as a merge or a split moves it."""

    id: int
    identity_ids: set[int]  # of its citations and overrides
    columns: dict[str, Any]  # all but `id` and `contact_id`


@dataclass(frozen=True, slots=True, kw_only=True)
class NewFact:
    """A fact with the message that it was extracted from."""

    conversation_id: int
    identity_id: int
    text: str
    category: str
    message_id: int
    message_hash: str
    ts: str
    model: str
    rejection_reason: str | None = None
    check_due: bool = False
    extractor_probability: float | None = None


class CitationRow(NamedTuple):
    """A citation with its fact and author. A tuple, because a page may load thousands."""

    fact_id: int
    identity_id: int
    is_direct: bool  # its conversation is currently a direct one with this fact's contact
    citation: CitationView


@dataclass(frozen=True, slots=True, kw_only=True)
class UndescribedFact:
    """A fact that the user added, edited or confirmed, and that lacks a topic or keywords."""

    id: int
    contact_id: int
    text: str  # as displayed
    topic: str | None
    is_user_text: bool  # the user typed `text`, so it must not be sent to `llm.base_url`


class FactRepository(Repository):
    def get_fact(self, fact_id: int) -> Fact | None:
        return self.get_by_id(Fact, fact_id)

    def list_stored_facts(self, contact_id: int) -> list[StoredFact]:
        """Return the contact's facts in ID order."""
        return self.fetch_rows(
            lambda id_, identity_ids, *values: StoredFact(
                id=id_,
                identity_ids=set(json.loads(identity_ids)),
                columns=dict(zip(_COPIED_COLUMN_NAMES, values, strict=True)),
            ),
            _STORED_FACTS,
            contact=contact_id,
        )

    def has_facts(self, contact_id: int) -> bool:
        return bool(self.fetch_rows(int, _ANY_FACT_ID, contact=contact_id))

    def find_by_text(self, contact_id: int, text: str) -> Fact | None:
        """Return the contact's fact whose original wording has the same `fact_hash` as `text`."""
        return self.session.scalar(
            select(Fact).filter_by(contact_id=contact_id, fact_hash=compute_fact_hash(text))
        )

    def add_fact(self, fact: Fact) -> None:
        """Insert `fact`, which assigns its ID, and add it to the search index."""
        self.session.add(fact)
        self.session.flush()
        self.update_search_index([fact.id])

    def upsert_facts(self, extracted_facts: Sequence[NewFact]) -> int:
        """Store each fact once per contact and each citation once, index them, and return the number of new facts.

        Contacts are looked up here, because the user may merge, split or prune during an extraction run. A fact whose
        identity or conversation no longer exists is skipped.
        """
        if not extracted_facts:
            return 0
        identities = select(Identity.id, Identity.contact_id).where(
            Identity.id.in_({f.identity_id for f in extracted_facts})
        )
        conversations = select(Conversation.id, Conversation.source).where(
            Conversation.id.in_({f.conversation_id for f in extracted_facts})
        )
        contact_id_by_identity = dict(self.session.execute(identities).all())
        app_by_conversation = dict(self.session.execute(conversations).all())
        extracted_facts = [
            f
            for f in extracted_facts
            if f.identity_id in contact_id_by_identity and f.conversation_id in app_by_conversation
        ]
        facts = [
            {
                "contact_id": contact_id_by_identity[f.identity_id],
                "fact": f.text,
                "fact_hash": compute_fact_hash(f.text),
            }
            | {"category": f.category, "model": f.model, "source": app_by_conversation[f.conversation_id]}
            | {"source_message_hash": f.message_hash, "source_ts": f.ts}
            for f in extracted_facts
        ]
        added_count = self.execute_write_many(_INSERT_FACT, facts)
        stored = select(Fact.contact_id, Fact.fact_hash, Fact.id).where(
            Fact.contact_id.in_(contact_id_by_identity.values()),
            Fact.fact_hash.in_(select_values(str(f["fact_hash"]) for f in facts)),
        )
        ids = {(contact_id, digest): id_ for contact_id, digest, id_ in self.session.execute(stored)}
        citations = [
            {name: value for name, value in asdict(extracted).items() if name not in ("text", "category")}
            | {
                "fact_id": ids[
                    contact_id_by_identity[extracted.identity_id], compute_fact_hash(extracted.text)
                ]
            }
            for extracted in extracted_facts
        ]
        self.execute_write_many(_UPSERT_CITATION, citations)
        self.update_search_index(ids.values())
        return added_count

    def upsert_links(self, links: Sequence[FactLinkView]) -> None:
        """Store each link, replacing any earlier one for its pair. Links to deleted facts are skipped."""
        if not links:
            return
        linked_ids = select_values(id_ for link in links for id_ in (link.fact_id, link.other_id))
        existing_ids = set(self.fetch_rows(int, select(Fact.id).where(Fact.id.in_(linked_ids))))
        for a, b, relation in links:
            if a != b and {a, b} <= existing_ids:
                self.delete_link(a, b)
                first, second = (a, b) if relation == FactRelation.COVERS else sorted((a, b))
                self.session.add(FactLink(fact_id=first, other_id=second, relation=relation))

    def delete_link(self, a: int, b: int) -> None:
        self.session.execute(
            delete(FactLink).where(FactLink.fact_id.in_((a, b)), FactLink.other_id.in_((a, b)))
        )

    def set_overrides(self, fact_id: int, **overrides: Any) -> None:
        """Set fields of `FactOverrides` on the fact, and reindex it for search.

        Each identity that has the fact gets its own row, so that the values survive a split.
        """
        identity_ids = (
            select(Citation.identity_id)
            .filter_by(fact_id=fact_id)
            .union(select(FactOverrideRow.identity_id).filter_by(fact_id=fact_id))
        )
        for identity_id in self.fetch_rows(int, identity_ids) or [
            self.session.get_one(Fact, fact_id).contact_id
        ]:
            self.session.merge(FactOverrideRow(fact_id=fact_id, identity_id=identity_id, **overrides))
        self.session.flush()
        self.update_search_index([fact_id])

    def update_search_index(self, fact_ids: Iterable[int]) -> None:
        """Index these facts under their displayed text and their keywords."""
        self.execute_sql(_UPDATE_INDEX_SQL, [json.dumps([*fact_ids])])

    def list_undescribed(self, contact_ids: Iterable[int]) -> list[UndescribedFact]:
        """Return these contacts' user-added, edited or confirmed facts that lack a topic or keywords, in ID order."""
        overrides_by_fact = self.get_overrides(contact_ids)
        query = select(Fact).where(Fact.id.in_(select_values(overrides_by_fact))).order_by(Fact.id)
        undescribed = []
        for fact in self.session.scalars(query):
            overrides = overrides_by_fact[fact.id]
            topic = overrides.topic or fact.topic
            is_pending = overrides.keywords is None and (overrides.text or not (topic and fact.keywords))
            if is_pending and overrides.effect.is_verified and not overrides.dismissed:
                undescribed.append(
                    UndescribedFact(
                        id=fact.id,
                        contact_id=fact.contact_id,
                        text=overrides.text or fact.fact,
                        topic=topic,
                        is_user_text=bool(overrides.own or overrides.text),
                    )
                )
        return undescribed

    def set_description(self, fact: UndescribedFact, *, topic: str | None, keywords: str) -> None:
        """Store the `keywords` of `fact`, and `topic` if it has none. Do nothing if it was edited or deleted since."""
        stored = self.get_fact(fact.id)
        if stored is None:
            return
        overrides = self.get_overrides([stored.contact_id]).get(fact.id)
        if overrides and (overrides.text or stored.fact) == fact.text:
            stored.topic = stored.topic or topic
            self.execute_write(update(FactOverrideRow).filter_by(fact_id=fact.id).values(keywords=keywords))
            self.update_search_index([fact.id])

    def count_facts(self, contact_ids: Iterable[int]) -> dict[int, int]:
        """Return the number of stored facts by contact ID. A contact without facts has no entry."""
        return dict(self.fetch_rows(lambda *pair: pair, _FACT_COUNTS, contact_ids=[*contact_ids]))

    def list_facts(self, contact_ids: Iterable[int]) -> list[FactView]:
        """Return these contacts' facts in ID order, without citations or overrides and ignoring the exclusions."""
        return self.fetch_rows(
            lambda id_, contact_id, text, category, topic, model, fact_hash, source_ts: FactView(
                id=id_,
                contact_id=contact_id,
                model_text=text,
                model_category=category,
                model_topic=topic,
                model=model,
                hash=fact_hash,
                stored_ts=source_ts,
            ),
            _FACTS,
            contact_ids=[*contact_ids],
        )

    def get_overrides(self, contact_ids: Iterable[int]) -> dict[int, FactOverrides]:
        """Return the overrides by fact ID. If merged identities disagree, the surviving contact's values win."""
        overrides: dict[int, FactOverrides] = {}
        for row in self.session.scalars(_OVERRIDES, {"contact_ids": [*contact_ids]}):
            overrides[row.fact_id] = overrides.get(row.fact_id, NO_OVERRIDES).merge_with(row.overrides)
        return overrides

    def list_citations(self, fact_ids: Iterable[int]) -> list[CitationRow]:
        """Return the citations of these facts, ignoring the exclusions."""

        def build_row(fact_id: int, identity_id: int, is_direct: bool, *values: Any) -> CitationRow:
            return CitationRow(fact_id, identity_id, is_direct, CitationView._make(values))

        return self.fetch_rows(build_row, _CITATIONS, fact_ids=[*fact_ids])

    def get_links(self, contact_ids: Iterable[int]) -> dict[int, list[FactLinkView]]:
        """Return the links between these contacts' facts, by contact ID."""
        links_by_contact: dict[int, list[FactLinkView]] = {}
        for contact_id, a, b, relation in self.fetch_rows(
            lambda *row: row, _LINKS, contact_ids=[*contact_ids]
        ):
            links_by_contact.setdefault(contact_id, []).append(FactLinkView(a, b, relation))
        return links_by_contact

    def get_message_bodies(self, message_ids: Iterable[int]) -> dict[int, str]:
        """Return the bodies by message ID. Deleted messages have no entry."""
        return dict(self.fetch_rows(lambda *pair: pair, _MESSAGE_BODIES, ids=[*message_ids]))

    def find_changed_ids(self, bodies: Collection[tuple[int, str]]) -> set[int]:
        """Return the IDs of those (message ID, body) pairs whose message has another body now, or was deleted."""
        stored = self.get_message_bodies(message_id for message_id, _ in bodies)
        return {message_id for message_id, body in bodies if stored.get(message_id) != body}

    def move_facts(self, fact_ids: Iterable[int], contact_id: int) -> None:
        self.execute_write_many(_MOVE_FACT, [{"moved": id_, "contact": contact_id} for id_ in fact_ids])

    def insert_copy(self, contact_id: int, columns: Mapping[str, Any]) -> int:
        """Insert a fact with `StoredFact.columns` and an optional "id", and return its ID.

        `reassign_citations` adds it to the search index.
        """
        row = {**columns, "contact_id": contact_id}
        return self.session.connection().execute(_INSERT_COPY, row).lastrowid

    def reassign_citations(self, target_ids: Mapping[int, int], identity_ids: Collection[int]) -> None:
        """Move the citations and overrides of `identity_ids` to other facts, and reindex both sides for search.

        `target_ids` maps a fact's ID to that of its copy on another contact.
        """
        rows = [
            {"old": old_id, "new": new_id, "identity_ids": [*identity_ids]}
            for old_id, new_id in target_ids.items()
        ]
        for statement in _REASSIGN_TO_FACT:
            self.execute_write_many(statement, rows)
        self.update_search_index([*target_ids, *target_ids.values()])

    def delete_citations(self, conversation_ids: Iterable[int], identity_id: int | None = None) -> None:
        """Delete the citations in `conversation_ids`, and then the facts that have none left.

        With `identity_id`, delete only that member's. Extracted facts that have overrides keep their citations.
        """
        is_selected: ColumnElement[bool] = Citation.conversation_id.in_(select_values(conversation_ids))
        if identity_id:
            is_selected &= Citation.identity_id == identity_id
        contact_ids = self.fetch_rows(
            int, select(Fact.contact_id).join(Citation).where(is_selected).distinct()
        )
        # A user-written fact is kept even without citations.
        overridden_ids = select(FactOverrideRow.fact_id).where(~FactOverrideRow.own)
        self.session.execute(delete(Citation).where(is_selected, Citation.fact_id.not_in(overridden_ids)))
        self.delete_orphaned_facts(contact_ids)

    def delete_orphaned_facts(self, contact_ids: Iterable[int]) -> None:
        """Delete facts with no citation or override, and point the others' `source*` at a remaining citation."""
        parameters = {"contact_ids": [*contact_ids]}
        for statement in _build_orphan_statements():
            self.session.execute(statement, parameters)

    def reject_edited_citations(self, conversation_id: int, message_ids: Iterable[int]) -> None:
        """Reject the citations of `message_ids`, whose bodies were edited after extraction."""
        edited = (Citation.conversation_id == conversation_id) & Citation.message_id.in_(
            select_values(message_ids)
        )
        self.session.execute(update(Citation).where(edited).values(rejection_reason=RejectionReason.EDITED))
