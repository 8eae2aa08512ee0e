"""Score messages by their relevance to a question, with a linear model over their words and context.

Messages are identified by postings: integers in which consecutive messages of a conversation differ by 1. The
features of a message's neighbours therefore come from set lookups, without loading those messages.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

from msgbrowse.domain.timestamps import truncate_to_minute

_BLOCK_BITS = 3  # `rank_postings` approximates a message's context by the block of 8 messages that it is in
_BLOCK_WEIGHT = 0.3  # about the weight of the context features, relative to `term`
_ADJACENT_DISTANCE = 2
_QUESTION_DISTANCE = 3  # an answer may be split over a few short messages
_PASSAGE_DISTANCE = 3
_TOPIC_DISTANCE = 8
# People tell their news in the first messages after a pause.
SESSION_OPENING_LENGTH = 8
_SESSION_PAUSE = timedelta(hours=4)
_MAX_INSPECTED_LENGTH = 1000  # characters; keeps the cost of a pasted document bounded

# Set lookups, because a regular expression for each list would scan every candidate again.
_WORD = re.compile(r"\w+")
_FIRST_PERSON_WORDS = {"i", "im", "ive", "my", "we", "our"}
_SECOND_PERSON_WORDS = {"you", "your", "u"}
_DAY_WORDS = {"today", "yesterday", "tomorrow", "last", "ago", "recently"}
_TIME_WORDS = {
    *_DAY_WORDS,
    *("tonight", "next", "just", "now", "week", "weekend", "month", "year", "years", "morning"),
    *("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"),
}

_QUESTION_OPENING = re.compile(r"(what|how|where|when|why|(do|did|are|have) you)\b.{0,75}$", re.IGNORECASE)
_REACTION = re.compile(r"(wow|oh+|thats?|yeah|yes|(ha)+|thanks)\b", re.IGNORECASE)
_DIGIT = re.compile(r"\d")
_PLACE_NAME = re.compile(r"\b(in|at|to|from) (the )?[A-Z]")
_PREFERENCE = re.compile(r"\b(i|we) (\w+ )?(love|like|enjoy|prefer|hate)|favou?rite", re.IGNORECASE)
_ASKS_FOR_TIME = re.compile(r"\s*(when|how long)\b", re.IGNORECASE)
_ASKS_FOR_PLACE = re.compile(r"\b(where|city|cities|countr|place|location)", re.IGNORECASE)
_ASKS_FOR_PREFERENCE = re.compile(r"\b(like|love|enjoy|favou?rite|prefer|hobb|interest)", re.IGNORECASE)


# The leading `Features`, which are cheap enough to compute for every candidate.
type ContextFeatures = tuple[float, float, float, float, float, float, float, float]


class Features(NamedTuple):
    """The features of one message, or their weights. A tuple, so that scoring is one `math.sumprod`.

    The first six are sums of inverse document frequencies over the query's terms. The first eight are the
    `ContextFeatures`.
    """

    term: float  # the term is in the message
    related_word: float  # only a related word is
    term_before: float  # the term is not in the message, but just before it
    answers_question: float  # somebody else has just asked a question with the term or a related word
    topic_density: float  # how often the term and its related words occur nearby
    term_in_passage: float  # the term or a related word is in the message or near it
    named_sender: float  # the question is about the sender
    likeliest_date: float  # the message was sent in the period that the question names
    opens_session: float
    log_length: float
    is_question: float
    first_person: float
    second_person_only: float
    is_reaction: float
    has_number: float
    names_day: float
    gives_place: float
    gives_time: float  # the question asks when, and the message has a time expression
    gives_preference: float


# Fitted by `python -m benchmarks.search_weights`; docs/search.md names the training data.
WEIGHTS = Features(
    term=1.69,
    related_word=1.3,
    term_before=0.53,
    answers_question=0.43,
    topic_density=0.43,
    term_in_passage=0.77,
    named_sender=2.41,
    likeliest_date=1.08,
    opens_session=0.48,
    log_length=-0.49,
    is_question=-0.45,
    first_person=0.56,
    second_person_only=-0.66,
    is_reaction=-0.4,
    has_number=0.44,
    names_day=0.53,
    gives_place=1.31,
    gives_time=1.14,
    gives_preference=0.97,
)


@dataclass(frozen=True, slots=True, kw_only=True)
class TermPostings:
    """Where one term of the query occurs."""

    exact: Set[int]  # the term or one of its forms
    broad: Set[int]  # those, and its related words
    exact_weight: float
    broad_weight: float


class Candidate(NamedTuple):
    """A message to score. A tuple, as a question has hundreds."""

    text: str
    sender: str | None
    is_from_named_sender: bool
    is_in_likeliest_period: bool


def weigh_terms(postings: Sequence[tuple[Set[int], Set[int]]], message_count: int) -> list[TermPostings]:
    """Weigh the (exact, related) postings of each term by their rarity among `message_count` messages.

    The weights are scaled by the square root of their sum, so that a long question does not drown the features
    that are independent of its terms.
    """

    def compute_idf(matches: Set[int]) -> float:
        """Return BM25's inverse document frequency, or 0 for a term that occurs nowhere."""
        return math.log((max(message_count, len(matches)) + 1) / (len(matches) + 0.5)) if matches else 0

    scale = math.sqrt(max(1, sum(compute_idf(exact) for exact, _ in postings)))
    return [
        TermPostings(
            exact=exact,
            broad=broad,
            exact_weight=compute_idf(exact) / scale,
            broad_weight=compute_idf(broad) / scale,
        )
        for exact, related in postings
        if (broad := exact | related)
    ]


def rank_postings(terms: Sequence[TermPostings], limit: int) -> list[int]:
    """Return the `limit` most promising postings by a cheap score that needs no message text. Ties go to later IDs."""
    weighted = [(term.exact_weight, term.exact) for term in terms]
    weighted += [(term.broad_weight, term.broad - term.exact) for term in terms]
    weighted.sort(key=itemgetter(0), reverse=True)
    scores = dict.fromkeys(_select_contenders([postings for _, postings in weighted], limit), 0.0)
    block_scores = dict.fromkeys([posting >> _BLOCK_BITS for posting in scores], 0.0)
    for weight, postings in weighted:
        for posting in scores.keys() & postings:
            scores[posting] += weight
    for term in terms:
        for block in block_scores.keys() & [posting >> _BLOCK_BITS for posting in term.broad]:
            block_scores[block] += _BLOCK_WEIGHT * term.broad_weight
    scored = [(score + block_scores[posting >> _BLOCK_BITS], posting) for posting, score in scores.items()]
    # Selecting by score alone first is several times faster than comparing all pairs.
    min_score = min(sorted(map(itemgetter(0), scored))[-limit:], default=0)
    best = sorted((pair for pair in scored if pair[0] >= min_score), reverse=True)
    return [posting for _, posting in best[:limit]]


def _select_contenders(posting_sets: Sequence[Set[int]], min_count: int) -> set[int]:
    """Return the postings that are in several of `posting_sets`, and all of the first sets until there are `min_count`.

    The sets are in descending order of weight, so each omitted posting has a lower sum of weights than these.
    """
    contenders: set[int] = set()
    seen: set[int] = set()
    for postings in posting_sets:
        contenders |= postings if len(seen) < min_count else seen & postings
        seen |= postings
    return contenders


def compute_context_features(
    terms: Sequence[TermPostings], candidates: Mapping[int, Candidate], postings: Iterable[int]
) -> dict[int, ContextFeatures]:
    """Return the context features of the `candidates` at `postings`. The others serve as their context."""
    askers = {
        posting: candidate.sender
        for posting, candidate in candidates.items()
        if "?" in candidate.text or _QUESTION_OPENING.match(candidate.text)
    }
    features: dict[int, ContextFeatures] = {}
    for posting in postings:
        candidate = candidates[posting]
        questions = [
            earlier
            for earlier in range(posting - _QUESTION_DISTANCE, posting)
            if askers.get(earlier, candidate.sender) != candidate.sender
        ]
        features[posting] = (
            *_sum_term_features(posting, terms, questions),
            candidate.is_from_named_sender,
            candidate.is_in_likeliest_period,
        )
    return features


def complete_features(question: str, context: ContextFeatures, text: str, opens_session: bool) -> Features:
    """Return all features of the message with `text`."""
    asks_for_time, asks_for_place, asks_for_preference = _classify_question(question)
    text = text[:_MAX_INSPECTED_LENGTH]
    words = set(_WORD.findall(text.lower()))
    is_first_person = bool(words & _FIRST_PERSON_WORDS)
    return Features(
        *context,
        opens_session=opens_session,
        log_length=math.log1p(len(text.split())),
        is_question=text.endswith("?") or bool(_QUESTION_OPENING.match(text)),
        first_person=is_first_person,
        second_person_only=not is_first_person and bool(words & _SECOND_PERSON_WORDS),
        is_reaction=bool(_REACTION.match(text)),
        has_number=bool(_DIGIT.search(text)),
        names_day=bool(words & _DAY_WORDS),
        gives_place=bool(asks_for_place and _PLACE_NAME.search(text)),
        gives_time=bool(asks_for_time and words & _TIME_WORDS),
        gives_preference=bool(asks_for_preference and _PREFERENCE.search(text)),
    )


def score_features(features: Features | ContextFeatures) -> float:
    return math.sumprod(features, WEIGHTS[: len(features)])


def is_session_opening(ts: str, earlier_ts: str | None) -> bool:
    """Return whether a message sent at `ts` is one of the first after a pause.

    `earlier_ts` is that of the message `SESSION_OPENING_LENGTH` before it, or None if there is none.
    """
    if earlier_ts is None:
        return True
    earlier, sent = (datetime.fromisoformat(truncate_to_minute(each)) for each in (earlier_ts, ts))
    return sent - earlier > _SESSION_PAUSE


@lru_cache(maxsize=1)
def _classify_question(question: str) -> tuple[bool, bool, bool]:
    """Return whether `question` asks for a time, for a place and for a preference."""
    return (
        bool(_ASKS_FOR_TIME.match(question)),
        bool(_ASKS_FOR_PLACE.search(question)),
        bool(_ASKS_FOR_PREFERENCE.search(question)),
    )


def _sum_term_features(
    posting: int, terms: Sequence[TermPostings], questions: Sequence[int]
) -> tuple[float, float, float, float, float, float]:
    """Return the first six features. `questions` are the postings of questions that `posting` may answer."""
    exact = related = before = answers = density = in_passage = 0.0
    nearby = set(range(posting - _TOPIC_DISTANCE, posting + _TOPIC_DISTANCE + 1))
    passage = range(posting - _PASSAGE_DISTANCE, posting + _PASSAGE_DISTANCE + 1)
    for term in terms:
        if not (occurrences := nearby & term.broad):
            continue
        if not occurrences.isdisjoint(passage):
            in_passage += term.broad_weight
        if not occurrences.isdisjoint(questions):
            answers += term.broad_weight
        density += term.broad_weight * math.log1p(len(occurrences) - (posting in occurrences))
        if posting in term.exact:
            exact += term.exact_weight
            continue
        if posting in occurrences:
            related += term.broad_weight
        if not term.exact.isdisjoint(range(posting - _ADJACENT_DISTANCE, posting)):
            before += term.exact_weight
    return exact, related, before, answers, density, in_passage
