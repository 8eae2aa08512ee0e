"""Pair facts with the quote and link of a citation."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from msgbrowse.domain.facts import CitationView, FactView
from msgbrowse.services.browsing.search_terms import build_excerpt
from msgbrowse.services.facts.labels import format_note
from msgbrowse.services.unit_of_work import UnitOfWork


@dataclass(frozen=True, slots=True, kw_only=True)
class CitedFact:
    entry: FactView
    source: CitationView | None = None  # None for a fact that the user added
    quote: str | None = None  # None if the message was deleted, so that there is no link

    @property
    def link(self) -> str | None:
        return self.source.link if self.source and self.quote is not None else None


def get_message_bodies(uow: UnitOfWork, citations: Iterable[CitationView]) -> dict[int, str]:
    """Return the cited messages' bodies by message ID. A deleted message has no entry."""
    message_ids = [citation.message_id for citation in citations]
    return uow.facts.get_message_bodies(message_ids) if message_ids else {}


def attach_citations(
    uow: UnitOfWork, facts: Sequence[FactView], prefer: Callable[[CitationView], bool] = lambda _: True
) -> list[CitedFact]:
    """Pair each fact with its best citation whose message still exists, trying those that satisfy `prefer` first."""
    ranked = [sorted(fact.citations, key=lambda citation: not prefer(citation)) for fact in facts]
    bodies = get_message_bodies(uow, (citations[0] for citations in ranked if citations))
    deleted = [citations for citations in ranked if citations and citations[0].message_id not in bodies]
    bodies |= get_message_bodies(uow, (citation for citations in deleted for citation in citations[1:]))
    return [
        build_cited_fact(fact, min(citations, key=lambda c: c.message_id not in bodies, default=None), bodies)
        for fact, citations in zip(facts, ranked, strict=True)
    ]


def build_cited_fact(fact: FactView, citation: CitationView | None, bodies: dict[int, str]) -> CitedFact:
    """Return `fact` with the supporting passage of `citation`. `bodies` is a result of `get_message_bodies`."""
    body = bodies.get(citation.message_id) if citation else None
    return CitedFact(
        entry=fact, source=citation, quote=None if body is None else build_excerpt(body, fact.text)
    )


def serialize_fact(cited: CitedFact) -> dict[str, Any]:
    """Return `cited` as a JSON-serializable dict."""
    fact = cited.entry
    return {
        "id": fact.id,
        "fact": fact.text,
        "category": fact.category,
        "topic": fact.topic,
        "status": fact.status.value,
        "origin": fact.origin,
        "checked": fact.checked,
        "note": format_note(fact),
        "until": fact.end_date,
        "source_ts": cited.source.ts if cited.source else fact.stored_ts,
        "quote": cited.quote,
        "link": cited.link,
    }
