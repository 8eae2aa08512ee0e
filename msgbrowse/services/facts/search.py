"""Search current facts by text, topic and contact name."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice

from msgbrowse.database.snapshot_cache import cache_until_write
from msgbrowse.domain.facts import ContactFacts, FactStatus, FactView
from msgbrowse.domain.names import is_handle
from msgbrowse.domain.text import fold_text
from msgbrowse.domain.timestamps import truncate_to_day
from msgbrowse.domain.topics import TOPICS
from msgbrowse.domain.word_forms import list_inflections
from msgbrowse.models import Contact
from msgbrowse.repositories.fact_search import TermFilter
from msgbrowse.services.browsing.conversations import Page, build_page
from msgbrowse.services.browsing.search import SearchQuery
from msgbrowse.services.browsing.search_terms import ParsedTerms, SearchTerm, Snippet, build_snippet
from msgbrowse.services.facts.citations import CitedFact, attach_citations
from msgbrowse.services.facts.contact_facts import iter_contact_facts
from msgbrowse.services.facts.linked_facts import iter_linked_facts
from msgbrowse.services.unit_of_work import UnitOfWork

_TOPIC_SYNONYMS = {
    "home": "lives",
    "child": "kids",
    "allergy": "allergic",
    "origin": "hometown",
    "taste": "likes",
}
_TOPIC_WORDS = {key: {key, fold_text(t.title), _TOPIC_SYNONYMS.get(key, key)} for key, t in TOPICS.items()}
# Dropped from a query that names a topic, so that "lives in Berlin" matches "Moved to Berlin".
_STOP_WORDS = {"a", "an", "as", "at", "for", "has", "in", "is", "the", "to", "who"}
_MAX_BATCH_SIZE = 50  # contacts whose facts are loaded in one query

type FactMatch = tuple[Contact, FactView]
# Takes fact IDs by contact ID, and yields each of those contacts in turn with at least those facts.
type _FactLoader = Callable[[dict[int, set[int]]], Iterator[tuple[Contact, ContactFacts]]]


@dataclass(frozen=True, slots=True, kw_only=True)
class FactHit:
    person: str
    fact: CitedFact
    snippet: Snippet


def search_facts(
    uow: UnitOfWork, query: SearchQuery, limit: int, page_number: int = 1, *, for_assistant: bool = False
) -> Page[FactHit]:
    """Return one page of up to `limit` matching current facts, the most recently cited first."""
    start = (page_number - 1) * limit
    batches: Iterable[list[tuple[int, int]]] = ()
    if query.terms.required:
        required, excluded = _build_filters(uow, query.terms)
        batches = uow.facts.search.iter_matches(required, excluded, query.conversation_ids, query.date_range)
    batch_size = min(limit + 1, _MAX_BATCH_SIZE)
    # Whole contacts are loaded, because further pages reuse them from the cache.
    matching = _iter_current(
        query, batches, lambda ids: iter_contact_facts(uow, [*ids], batch_size, for_assistant=for_assistant)
    )
    matches = [match for _, match in islice(matching, start, start + limit + 1)]
    return build_page(build_fact_hits(uow, matches, query), page_number, limit)


def build_fact_hits(uow: UnitOfWork, matches: Sequence[FactMatch], query: SearchQuery) -> list[FactHit]:
    """Return `matches` with a citation that passes the filters of `query`, and with its terms highlighted."""
    cited = attach_citations(uow, [entry for _, entry in matches], prefer=query.includes_source)
    return [
        FactHit(person=contact.display_name, fact=fact, snippet=build_snippet(entry.text, query.terms))
        for (contact, entry), fact in zip(matches, cited, strict=True)
    ]


def find_matching_ids(uow: UnitOfWork, term: SearchTerm) -> set[int]:
    """Return the IDs of the facts that match `term`, whatever their status, including excluded ones."""
    return uow.facts.search.find_matching_ids(_build_filter(uow, term))


def find_related_ids(uow: UnitOfWork, related: SearchTerm, exact: SearchTerm) -> set[int]:
    """Like `find_matching_ids` for the stem and related words of `exact`, which do not match contact names.

    The topics that `exact` names are omitted, since a search by topic scans all facts.
    """
    topics = {*_match_topics(related)}.difference(_match_topics(exact))
    return uow.facts.search.find_matching_ids(TermFilter(match=related.match_expression, topics=topics))


def iter_current_facts(
    uow: UnitOfWork,
    query: SearchQuery,
    id_groups: Iterable[Collection[int]],
    batch_size: int,
    for_assistant: bool,
) -> Iterator[tuple[int, FactMatch]]:
    """Like `_iter_current` for each of `id_groups` in turn, the most recently cited fact of a group first.

    Expired facts are skipped before their contacts are loaded. This misses a current fact that is in `id_groups`
    only through an expired, unlinked duplicate. `batch_size` contacts are loaded at a time.
    """
    batches = chain.from_iterable(
        uow.facts.search.iter_unexpired(ids, query.conversation_ids, query.date_range) for ids in id_groups
    )
    load_facts = partial(
        iter_linked_facts, uow, batch_size=min(batch_size, _MAX_BATCH_SIZE), for_assistant=for_assistant
    )
    return _iter_current(query, batches, load_facts)


def _iter_current(
    query: SearchQuery, batches: Iterable[list[tuple[int, int]]], load_facts: _FactLoader
) -> Iterator[tuple[int, FactMatch]]:
    """Yield (ID in `batches`, match) once for each current fact that passes the filters of `query`.

    A duplicate counts for its canonical fact, unless that was edited.
    """
    seen_ids: set[int] = set()
    for contact, entry in chain.from_iterable(_resolve_matches(batch, load_facts) for batch in batches):
        canonical = entry
        if entry.status is FactStatus.REPEATED and entry.successor and not entry.successor.edited:
            canonical = entry.successor
        if (
            canonical.status == FactStatus.CURRENT
            and canonical.id not in seen_ids
            and _is_in_scope(query, contact, canonical)
        ):
            seen_ids.add(canonical.id)
            yield entry.id, (contact, canonical)


def _resolve_matches(batch: list[tuple[int, int]], load_facts: _FactLoader) -> Iterator[FactMatch]:
    """Yield the contact and resolved fact for each (fact ID, contact ID) in `batch`, skipping excluded facts."""
    fact_ids_by_contact: dict[int, set[int]] = {}
    for fact_id, contact_id in batch:
        fact_ids_by_contact.setdefault(contact_id, set()).add(fact_id)
    pending = load_facts(fact_ids_by_contact)
    loaded: dict[int, tuple[Contact, ContactFacts]] = {}
    for fact_id, contact_id in batch:
        if contact_id not in loaded:
            loaded[contact_id] = next(pending)
        contact, facts = loaded[contact_id]
        if fact := facts.by_id.get(fact_id):
            yield contact, fact


def _is_in_scope(query: SearchQuery, contact: Contact, fact: FactView) -> bool:
    """Return whether `fact` passes the query's conversation, sender and date filters."""
    if fact.citations:
        return any(query.includes_source(s) and query.includes_speaker(contact.id, s) for s in fact.citations)
    # A user-written fact has no message, so it matches whenever its contact is in the query's scope.
    first, last = (day.isoformat() for day in query.date_range)
    scope = query.scope
    includes_contact = scope is None or (
        any(chat.id in scope.full_conversation_ids for chat in contact.conversations)
        or any(member.contact_id == contact.id for member in scope.participants)
    )
    return includes_contact and first <= truncate_to_day(fact.stored_ts) <= last


def _build_filters(uow: UnitOfWork, terms: ParsedTerms) -> tuple[list[TermFilter], list[TermFilter]]:
    """Return the filters for the required terms and those for the excluded terms."""
    required = terms.required
    if any(map(_match_topics, required)):
        required = tuple(t for t in required if t.exact or t.prefix or " ".join(t.words) not in _STOP_WORDS)
    return [_build_filter(uow, t) for t in required], [_build_filter(uow, t) for t in terms.negated]


def _build_filter(uow: UnitOfWork, term: SearchTerm) -> TermFilter:
    return TermFilter(
        match=term.match_expression, topics=_match_topics(term), contact_ids=_match_contacts(uow, term)
    )


def _match_topics(term: SearchTerm) -> list[str]:
    """Return the keys of the topics that `term` names. A quoted term is literal, and names no topic."""
    phrase = " ".join(term.words)
    forms = () if term.exact else list_inflections(phrase)
    return [
        key
        for key, words in _TOPIC_WORDS.items()
        if any(word.startswith(phrase) if term.prefix else word in forms for word in words)
    ]


def _match_contacts(uow: UnitOfWork, term: SearchTerm) -> set[int]:
    """Return the IDs of the contacts with `term` as a whole, uninflected word of a name: "jam" is not James."""
    words = term.words[:-1] if term.words[1:][-1:] == ["s"] else term.words  # Ada's
    return _find_contact_ids(uow, tuple(words), term.prefix)


@cache_until_write
def _find_contact_ids(uow: UnitOfWork, words: tuple[str, ...], is_prefix: bool) -> set[int]:
    [(_, pattern)] = SearchTerm(words=[*words], prefix=is_prefix, exact=True).patterns
    names = uow.contacts.find_names_containing(max(words, key=len))
    return {n.contact_id for n in names if re.search(pattern, fold_text(n.name)) and not is_handle(n.name)}
