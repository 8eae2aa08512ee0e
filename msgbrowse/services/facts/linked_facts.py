"""Resolve some facts of a contact without loading the others, so that a question's cost does not grow with them.

A fact's status depends only on its component: the facts that links and identical texts connect it to.
"""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, replace
from datetime import date
from itertools import batched

from msgbrowse.database.snapshot_cache import cache_until_write
from msgbrowse.domain.duplicates import build_adjacency, iter_identical_pairs
from msgbrowse.domain.facts import ContactFacts, FactView
from msgbrowse.domain.status import FactLinkView, resolve_statuses
from msgbrowse.models import Contact
from msgbrowse.services.facts.contact_facts import (
    attach_visible_citations,
    get_cached_facts,
    get_facts_by_contact,
    load_unresolved_facts,
    select_assistant_facts,
)
from msgbrowse.services.unit_of_work import UnitOfWork

# Up to this many facts, loading all of them costs about as much as the extra queries, and fills the facts cache.
_MAX_FULL_LOAD_COUNT = 300


@dataclass(frozen=True, slots=True, kw_only=True)
class _FactGraph:
    """A contact's unresolved facts. An edge is a link, or a pair of identical texts."""

    facts: dict[int, FactView]  # by ID
    links: list[FactLinkView]
    adjacency: dict[int, set[int]]


def iter_linked_facts(
    uow: UnitOfWork, fact_ids_by_contact: Mapping[int, Set[int]], batch_size: int, *, for_assistant: bool
) -> Iterator[tuple[Contact, ContactFacts]]:
    """Like `iter_contact_facts`, but a contact's facts may be only the components of its `fact_ids_by_contact`."""
    for batch in batched(fact_ids_by_contact, batch_size, strict=False):
        contacts = {contact.id: contact for contact in uow.contacts.list_contacts(batch)}
        uncached_ids = contacts.keys() - get_cached_facts(uow, contacts.values())
        counts = uow.facts.count_facts(uncached_ids) if uncached_ids else {}
        complete = [contacts[id_] for id_ in batch if counts.get(id_, 0) <= _MAX_FULL_LOAD_COUNT]
        facts_by_contact = get_facts_by_contact(uow, complete, for_assistant=for_assistant)
        for id_ in batch:
            if (facts := facts_by_contact.get(id_)) is None:
                facts = _load_components(uow, id_, fact_ids_by_contact[id_])
                facts = select_assistant_facts(uow, facts) if for_assistant else facts
            yield contacts[id_], facts


def _load_components(uow: UnitOfWork, contact_id: int, fact_ids: Set[int]) -> ContactFacts:
    """Return the visible facts of the contact that are in `fact_ids` or connected to one of them."""
    graph = _load_graph(uow, contact_id)
    connected_ids = graph.facts.keys() & fact_ids
    pending = [*connected_ids]
    while pending:
        new_ids = graph.adjacency.get(pending.pop(), set()) - connected_ids
        connected_ids |= new_ids
        pending += new_ids
    # Resolving modifies the facts, and the graph is cached.
    copies = [replace(fact) for id_, fact in graph.facts.items() if id_ in connected_ids]
    return ContactFacts(resolve_statuses(attach_visible_citations(uow, copies), graph.links, date.today()))


@cache_until_write
def _load_graph(uow: UnitOfWork, contact_id: int) -> _FactGraph:
    facts = load_unresolved_facts(uow, [contact_id])
    links = uow.facts.get_links([contact_id]).get(contact_id, [])
    edges = [(a.id, b.id) for a, b in iter_identical_pairs(facts)]
    edges += [(link.fact_id, link.other_id) for link in links]
    return _FactGraph(facts={fact.id: fact for fact in facts}, links=links, adjacency=build_adjacency(edges))
