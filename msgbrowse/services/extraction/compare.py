"""The compare stage: links the facts that repeat or replace each other. Statuses are derived from the links.

Each fact is paired with only a few others, so the work grows linearly with the facts.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from msgbrowse.domain.facts import FactStatus, FactView
from msgbrowse.domain.records import FactRelation
from msgbrowse.domain.similarity import extract_stems
from msgbrowse.domain.status import FactLinkView, get_recency_key
from msgbrowse.domain.topics import TOPICS
from msgbrowse.llm.pool import map_in_order
from msgbrowse.services.extraction.context import RunContext
from msgbrowse.services.extraction.relations import (
    PairVerdict,
    TextPair,
    relate_facts,
)
from msgbrowse.services.facts.contact_facts import load_facts_by_contact

_STAGE = "Comparing facts"
_MAX_NEIGHBOURS = 5  # in a single-valued topic, a fact is compared with so many current ones before it
_MAX_SIMILAR = 2  # and with so many of any topic that share its rarer words
_SMALL_TOPIC_SIZE = 4  # a topic with no more facts than this has them all compared
_MAX_STEM_FREQUENCY = 50  # a word of more facts than this identifies none of them
_MIN_SIMILARITY = 0.5  # as for one word that just two facts of one topic have
_OTHER_TOPIC_WEIGHT = 0.5

type FactPair = tuple[FactView, FactView]  # in the order in which they were last cited


@dataclass(frozen=True, slots=True, kw_only=True)
class _Part:
    """Pairs that are judged together, and what is no longer due once they are stored."""

    pairs: list[FactPair]
    finished_contact_ids: Collection[int]
    finished_fact_ids: Collection[int]


def compare_due_facts(run: RunContext) -> None:
    """Compare every due fact with its candidates, and store the links a part at a time."""
    with run.uow_factory.begin_read() as uow:
        contact_ids = uow.facts.verdicts.list_contacts_to_compare(run.author_keys)
    if not contact_ids:
        return
    done_count, total = 0, len(contact_ids)
    run.report_progress(_STAGE, done_count, total)
    parts = map_in_order(
        _iter_parts(run, contact_ids), lambda part: _relate_pairs(run, part.pairs), run.concurrent_parts
    )
    for part, verdicts in chain.from_iterable(parts):
        links = []
        with run.uow_factory.begin_write() as uow:
            for (earlier, later), verdict in zip(part.pairs, verdicts, strict=True):
                if verdict and verdict.relation:
                    first, second = (later, earlier) if verdict.is_later_fuller else (earlier, later)
                    links.append(FactLinkView(first.id, second.id, verdict.relation))
                elif verdict:
                    uow.facts.delete_link(earlier.id, later.id)
            uow.facts.upsert_links(links)
            uow.facts.verdicts.mark_compared(part.finished_contact_ids, part.finished_fact_ids)
            uow.commit()
        change_count = sum(link.relation == FactRelation.CHANGED for link in links)
        run.report.change_count += change_count
        run.report.rewording_count += len(links) - change_count
        done_count += len(part.finished_contact_ids)
        run.report_progress(_STAGE, done_count, total)


def _iter_parts(run: RunContext, contact_ids: list[int]) -> Iterator[_Part]:
    """Consume `contact_ids`, taking contacts together until there are enough pairs to keep every slot busy."""
    size = run.part_size
    while contact_ids:
        taken_ids: list[int] = []
        fact_ids: set[int] = set()
        pairs: list[FactPair] = []
        with run.uow_factory.begin_read() as uow:
            while contact_ids and len(pairs) < size:
                taken_ids.append(contact_id := contact_ids.pop())
                due_ids = uow.facts.verdicts.get_uncompared_ids(contact_id)
                facts = load_facts_by_contact(uow, [contact_id], include_held=False)[contact_id]
                pairs += _select_pairs(facts, due_ids, uow.facts.verdicts.get_keywords(contact_id))
                if run.plan.options.recheck:
                    pairs += _list_folded_pairs(facts, due_ids)
                fact_ids |= due_ids
        # A fact stops being due with its last pair, so a stopped run resumes there.
        for start in range(0, len(pairs) or 1, size):
            unfinished_ids = {fact.id for pair in pairs[start + size :] for fact in pair}
            yield _Part(
                pairs=pairs[start : start + size],
                finished_contact_ids=() if unfinished_ids else taken_ids,
                finished_fact_ids=fact_ids - unfinished_ids,
            )


def _relate_pairs(run: RunContext, pairs: Sequence[FactPair]) -> Sequence[PairVerdict | None]:
    """Only a model's wording is judged, never what the user typed."""
    text_pairs = [
        TextPair(
            earlier=earlier.model_text,
            later=later.model_text,
            is_single_valued=_is_single_valued(earlier),
            conversation_ids={
                citation.conversation_id for citation in (*earlier.citations, *later.citations)
            },
        )
        for earlier, later in pairs
    ]
    return relate_facts(run.classifier, run.encoder, run.verifier, text_pairs)


def _select_pairs(
    facts: Sequence[FactView], due_ids: Collection[int], keywords: Mapping[int, str]
) -> list[FactPair]:
    """Return each due fact paired with those that it might repeat or replace. `keywords` is by fact id."""
    comparable = sorted(filter(_is_comparable, facts), key=lambda fact: (get_recency_key(fact), fact.id))
    positions = {fact: index for index, fact in enumerate(comparable)}
    stems = {fact: extract_stems(f"{fact.model_text} {keywords.get(fact.id, '')}") for fact in comparable}
    by_subject: dict[str, list[FactView]] = defaultdict(list)
    by_stem: dict[str, list[FactView]] = defaultdict(list)
    by_message: dict[str, list[FactView]] = defaultdict(list)
    for fact in comparable:
        for subject in _list_subjects(fact):
            by_subject[subject].append(fact)
        for stem in stems[fact]:
            by_stem[stem].append(fact)
        for citation in fact.citations if fact.overrides.dismissed else ():
            by_message[citation.message_hash].append(fact)
    # A rewording that is cited again makes the fact that it is folded into the latest.
    due_ids = {fact.id for fact in comparable if any(f.id in due_ids for f in (fact, *fact.rewordings))}
    pairs: dict[FactPair, None] = {}
    for fact in (fact for fact in comparable if fact.id in due_ids):
        # A new reading of a dismissed fact's message may be that fact in other words.
        dismissed = (other for citation in fact.citations for other in by_message[citation.message_hash])
        for other in (
            *_iter_same_topic(fact, by_subject, due_ids),
            *_find_similar(fact, stems[fact], by_stem),
            *dismissed,
        ):
            if other is not fact:
                pairs[(fact, other) if positions[fact] < positions[other] else (other, fact)] = None
    return list(pairs)


def _list_folded_pairs(facts: Sequence[FactView], due_ids: Collection[int]) -> list[FactPair]:
    """Return each due rewording paired with the fact that it is folded into, so that a wrong fold is undone."""
    pairs = [(fact, rewording) for fact in filter(_is_comparable, facts) for rewording in fact.rewordings]
    return [
        (a, b) if get_recency_key(a) <= get_recency_key(b) else (b, a)
        for a, b in pairs
        if b.id in due_ids and b.status is FactStatus.REPEATED and b.supported
    ]


def _is_single_valued(fact: FactView) -> bool:
    return bool(fact.topic and TOPICS[fact.topic].is_single_valued)


def _list_subjects(fact: FactView) -> list[str]:
    """A fact that has no topic yet may be on any topic of its category."""
    if fact.topic:
        return [fact.topic]
    return [fact.category, *(name for name, topic in TOPICS.items() if topic.category == fact.category)]


def _is_comparable(fact: FactView) -> bool:
    """A doubtful fact is not compared. A dismissed one is, so that its rewordings stay hidden."""
    return (
        bool(fact.citations)
        and not fact.overrides.own
        and (fact.supported or fact.overrides.dismissed)
        and fact.status is not FactStatus.REPEATED
    )


def _iter_same_topic(
    fact: FactView, by_subject: Mapping[str, list[FactView]], due_ids: Collection[int]
) -> Iterator[FactView]:
    same_topic = by_subject[fact.topic or fact.category]
    if len(same_topic) <= _SMALL_TOPIC_SIZE:
        yield from same_topic
    elif _is_single_valued(fact):
        current = [other for other in same_topic if other is fact or other.status is FactStatus.CURRENT]
        index = current.index(fact)
        yield from current[max(index - _MAX_NEIGHBOURS, 0) : index]
        # Older messages are read later, so a fact also meets those after it. One that is due finds it by itself.
        yield from [other for other in current[index + 1 :] if other.id not in due_ids][:_MAX_NEIGHBOURS]


def _find_similar(
    fact: FactView, stems: Collection[str], by_stem: Mapping[str, list[FactView]]
) -> list[FactView]:
    """Return the facts that share its rarer words, which finds a rewording that was given another topic."""
    scores: dict[FactView, float] = defaultdict(float)
    for stem in sorted(stems):
        holders = by_stem[stem]
        for other in holders if len(holders) <= _MAX_STEM_FREQUENCY else ():
            scores[other] += (1 if other.topic == fact.topic else _OTHER_TOPIC_WEIGHT) / len(holders)
    scores.pop(fact, None)
    most_similar = sorted(scores, key=scores.__getitem__, reverse=True)[:_MAX_SIMILAR]
    return [other for other in most_similar if scores[other] >= _MIN_SIMILARITY]
