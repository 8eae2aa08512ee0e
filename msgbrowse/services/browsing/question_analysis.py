"""Turn a question into search terms, and into the person and date filters that it implies."""

from collections.abc import Set
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import islice

from msgbrowse.domain.question_dates import DateMention, find_date_mention
from msgbrowse.domain.questions import get_stop_words, split_unspaced_runs
from msgbrowse.domain.thesaurus import inflect_thesaurus_words, list_equivalent_words, list_related_words
from msgbrowse.domain.timestamps import extract_date
from msgbrowse.domain.word_forms import list_inflections
from msgbrowse.services.browsing.question_names import NamedPeople, find_named_people
from msgbrowse.services.browsing.question_spelling import find_correction, is_misspelt
from msgbrowse.services.browsing.search import SearchQuery, build_contact_scope
from msgbrowse.services.browsing.search_terms import (
    MAX_QUERY_LENGTH,
    NO_TERMS,
    ParsedTerms,
    SearchTerm,
    combine_terms,
    parse_terms,
)
from msgbrowse.services.unit_of_work import UnitOfWork

_MAX_TERMS = 12
_MAX_CORRECTIONS = 2  # each costs hundreds of index lookups
# A word's first six letters stand in for its stem in any language: "allerg" finds "allergic" and "allergies".
_STEM_LENGTH = 6
_MIN_STEM_LENGTH = 4  # a shorter prefix matches mostly unrelated words


@dataclass(frozen=True, slots=True, kw_only=True)
class QuestionTerm:
    exact: SearchTerm  # the word as typed, with its inflections and equivalents
    related: SearchTerm | None  # its stem as a prefix, its related words and its corrected spelling

    def list_highlight_variants(self) -> list[SearchTerm]:
        """Return terms whose patterns match the forms and related words of this term."""
        if not (self.related and self.related.prefix):
            return [variant for variant in (self.exact, self.related) if variant]
        # The stem already matches across hyphens and apostrophes. As synonyms, the inflections are plain literals,
        # which compile several times faster.
        forms = (*list_inflections(self.exact.words[0]), *self.exact.synonyms)
        return [replace(self.related, synonyms=(*forms, *self.related.synonyms))]


@dataclass(frozen=True, kw_only=True)
class AnalyzedQuestion:
    text: str
    terms: list[QuestionTerm]
    negated: tuple[SearchTerm, ...]
    query: SearchQuery  # the explicit filters together with the inferred ones
    people: NamedPeople
    period: DateMention | None

    @cached_property
    def highlight_terms(self) -> ParsedTerms:
        """Terms whose pattern matches every word that can make a message relevant to the question."""
        terms = [variant for term in self.terms for variant in term.list_highlight_variants()]
        return combine_terms(terms) if terms else NO_TERMS


def analyze_question(
    uow: UnitOfWork,
    text: str,
    query: SearchQuery,
    *,
    infer_person: bool,
    infer_dates: bool,
    visible_contact_ids: Set[int] | None = None,
) -> AnalyzedQuestion:
    """Return the terms of `text`, and `query` narrowed to the people and period that `text` names.

    A name or date that would leave no message to search is not used as a filter, and stays a search term. So does
    a name that is all there is to search for, as in "who is Ana". If `visible_contact_ids` is set, spelling is not
    corrected, since that depends on the text of all messages.
    """
    text = text[:MAX_QUERY_LENGTH]
    people = find_named_people(uow, text, visible_contact_ids) if infer_person else NamedPeople()
    scope = query.scope
    if people.contact_ids:
        scope = build_contact_scope(uow, people.contact_ids)
        if query.scope:
            scope = replace(
                scope.restrict_to(query.scope.conversation_ids), owner_only=query.scope.owner_only
            )
    if people.spans and not (
        (scope is None or scope.conversation_ids) and _build_terms(_mask_spans(text, people.spans))
    ):
        people, scope = NamedPeople(), query.scope
    query = replace(query, scope=scope)
    remaining_text = _mask_spans(text, people.spans)
    period = _find_period(uow, remaining_text, query) if infer_dates else None
    if period:
        query = replace(query, date_range=period.search_range)
        remaining_text = _mask_spans(remaining_text, [period.span])
    parsed = parse_terms(remaining_text)
    terms = _build_terms(remaining_text)
    corrections = _find_corrections(uow, terms) if visible_contact_ids is None else {}
    return AnalyzedQuestion(
        text=text,
        terms=[_expand_term(term, corrections) for term in terms],
        negated=parsed.negated if parsed else (),
        query=query,
        people=people,
        period=period,
    )


def _mask_spans(text: str, spans: list[tuple[int, int]]) -> str:
    """Return `text` with each span replaced by spaces, so that the other offsets stay valid."""
    for start, end in spans:
        text = text[:start] + " " * (end - start) + text[end:]
    return text


def _find_period(uow: UnitOfWork, text: str, query: SearchQuery) -> DateMention | None:
    """Return the period that `text` names, if the searched conversations have a message in it."""
    _, last_ts = uow.messages.search.get_totals(query.conversation_ids)
    period = find_date_mention(text, date.today(), extract_date(last_ts)) if last_ts else None
    if period and uow.messages.search.list_postings(None, query.conversation_ids, period.search_range, 1):
        return period
    return None


def _build_terms(text: str) -> list[SearchTerm]:
    """Return the first `_MAX_TERMS` distinct terms of `text` that are not stop words."""
    stop_words = get_stop_words(text)
    parsed = parse_terms(
        text if '"' in text else split_unspaced_runs(text), max_expanded_terms=MAX_QUERY_LENGTH
    )
    terms: dict[str, SearchTerm] = {}
    for term in parsed.required if parsed else ():
        if term.exact or term.prefix:
            terms[term.match_expression] = term
        # One-letter pieces are the "s" of "Ana's" and the "t" of "didn't".
        elif any(word not in stop_words and not (len(word) == 1 and word.isascii()) for word in term.words):
            words = term.words[:-1] if term.words[1:] == ["s"] else term.words
            terms[" ".join(words)] = replace(term, words=words)
    return list(terms.values())[:_MAX_TERMS]


def _find_corrections(uow: UnitOfWork, terms: list[SearchTerm]) -> dict[str, str]:
    """Return the corrected spelling, by word, of the first `_MAX_CORRECTIONS` misspelt `terms`."""
    words = islice((term.words[0] for term in terms if is_misspelt(uow, term)), _MAX_CORRECTIONS)
    return {word: correction for word in words if (correction := find_correction(uow, word))}


def _expand_term(term: SearchTerm, corrections: dict[str, str]) -> QuestionTerm:
    """Add equivalents, a stem and related words to `term`, unless it is quoted, a prefix or several words."""
    word = term.words[0]
    if term.exact or term.prefix or len(term.words) > 1 or not word.isalpha():
        return QuestionTerm(exact=term, related=None)
    has_stem = len(word) >= _MIN_STEM_LENGTH
    related_words = inflect_thesaurus_words(list_related_words(word))
    if word in corrections:
        related_words += list_inflections(corrections[word])
    related = SearchTerm(words=[word[:_STEM_LENGTH]], prefix=has_stem, exact=False, synonyms=related_words)
    return QuestionTerm(
        exact=replace(term, synonyms=inflect_thesaurus_words(list_equivalent_words(word))),
        related=related if has_stem or related_words else None,
    )
