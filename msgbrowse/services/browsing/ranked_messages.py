"""Find the messages that best answer a question, without a chat model.

The index supplies the postings of each term. The most promising postings and their neighbours are loaded as
candidates, and `domain.ranking` scores them.
"""

from collections.abc import Callable, Sequence, Set
from itertools import batched, islice

from msgbrowse.domain import ranking
from msgbrowse.domain.searchable import list_searchable_texts
from msgbrowse.domain.timestamps import extract_date
from msgbrowse.repositories.search import FoundMessage, build_posting, get_key_message_id
from msgbrowse.services.browsing.question_analysis import AnalyzedQuestion
from msgbrowse.services.browsing.search_terms import SearchTerm, combine_terms, contains_match
from msgbrowse.services.unit_of_work import UnitOfWork

# For all terms together. Beyond its share, a very common term matches only in the newest messages.
_MAX_EXACT_POSTINGS = 20_000
_MAX_RELATED_POSTINGS = 4_000  # fewer, since frequent related words say little about a message
_MAX_VERIFIED_POSTINGS = 6_000  # replaces each when every match must be loaded to check that it is visible
_SEED_BATCH_SIZE = 100
_MAX_SEED_BATCHES = 9  # further batches are loaded only while the person filter rejects most candidates
_NEIGHBOR_OFFSETS = (-1, 0, 1, 2)  # an answer usually follows the message that has the question's words
_SHORTLIST_SIZE = 120  # candidates that get all features; three times the results of a page
_MAX_PERIOD_MESSAGES = 300  # candidates that match only by their date

# Returns whether a message may be shown. Other messages, and quoted text, then have no effect on the results.
type VisibilityCheck = Callable[[FoundMessage], bool]


def rank_messages(
    uow: UnitOfWork,
    question: AnalyzedQuestion,
    limit: int,
    fact_postings: Sequence[Set[int]] = (),
    is_visible: VisibilityCheck | None = None,
) -> list[FoundMessage]:
    """Return up to `limit` messages, the most relevant first. See `collect_candidates` for the other parameters."""
    candidates = collect_candidates(uow, question, max(limit, _SHORTLIST_SIZE), fact_postings, is_visible)
    candidates.sort(key=lambda pair: (ranking.score_features(pair[1]), pair[0].ts), reverse=True)
    return [message for message, _ in candidates[:limit]]


def collect_candidates(
    uow: UnitOfWork,
    question: AnalyzedQuestion,
    max_count: int | None,
    fact_postings: Sequence[Set[int]] = (),
    is_visible: VisibilityCheck | None = None,
) -> list[tuple[FoundMessage, ranking.Features]]:
    """Return the messages that may answer `question` and pass its filters, with their features.

    Only the best `max_count` by their context features are returned, or all if it is None. `fact_postings` has, for
    each term, the messages cited by the facts that match it. They count as containing a related word.
    """
    query = question.query

    def find_postings(term: SearchTerm | None, budget: int) -> set[int]:
        limit = (_MAX_VERIFIED_POSTINGS if is_visible else budget) // len(question.terms)
        return _find_postings(uow, question, term, limit, is_visible) if term else set()

    postings = [
        (
            find_postings(term.exact, _MAX_EXACT_POSTINGS),
            find_postings(term.related, _MAX_RELATED_POSTINGS) | cited,
        )
        for term, cited in zip(question.terms, fact_postings or [set()] * len(question.terms), strict=True)
    ]
    message_count, _ = uow.messages.search.get_totals(query.conversation_ids)
    terms = ranking.weigh_terms(postings, message_count)
    messages = _load_candidates(uow, question, terms, is_visible)
    candidates = {
        posting: _build_candidate(question, message, is_visible is None)
        for posting, message in messages.items()
    }
    included = (posting for posting, message in messages.items() if query.includes_message(message))
    contexts = ranking.compute_context_features(terms, candidates, included)
    best_first = sorted(
        contexts,
        key=lambda posting: (ranking.score_features(contexts[posting]), messages[posting].ts),
        reverse=True,
    )
    shortlist = [
        *islice((posting for posting in best_first if _is_result(question, messages[posting])), max_count)
    ]
    openings = _find_session_openings(uow, shortlist, messages, is_visible)
    return [
        (
            messages[posting],
            ranking.complete_features(
                question.text, contexts[posting], candidates[posting].text, posting in openings
            ),
        )
        for posting in shortlist
    ]


def _find_session_openings(
    uow: UnitOfWork,
    postings: Sequence[int],
    messages: dict[int, FoundMessage],
    is_visible: VisibilityCheck | None,
) -> set[int]:
    """Return those of `postings` that open a session. All of them must be in `messages`."""
    earlier_postings = {posting: posting - ranking.SESSION_OPENING_LENGTH for posting in postings}
    loaded = messages | _load_messages(uow, {*earlier_postings.values()} - messages.keys(), is_visible)
    timestamps = {posting: message.ts for posting, message in loaded.items()}
    return {
        posting
        for posting, earlier in earlier_postings.items()
        if ranking.is_session_opening(timestamps[posting], timestamps.get(earlier))
    }


def _find_postings(
    uow: UnitOfWork,
    question: AnalyzedQuestion,
    term: SearchTerm,
    limit: int,
    is_visible: VisibilityCheck | None,
) -> set[int]:
    """Return the newest `limit` postings of `term`. With `is_visible`, only those in a visible body."""
    parsed_terms = combine_terms([term], question.negated)
    query = question.query
    postings = uow.messages.search.list_postings(
        parsed_terms.match_expression, query.conversation_ids, query.date_range, limit
    )
    if is_visible is None:
        return set(postings)
    return {
        build_posting(message.conversation_id, message.id)
        for message in uow.messages.search.list_messages(map(get_key_message_id, postings))
        if is_visible(message) and contains_match(message.body, parsed_terms)
    }


def _load_candidates(
    uow: UnitOfWork,
    question: AnalyzedQuestion,
    terms: Sequence[ranking.TermPostings],
    is_visible: VisibilityCheck | None,
) -> dict[int, FoundMessage]:
    """Load the best matches with their neighbours, and the messages of the period that the question names."""
    messages: dict[int, FoundMessage] = {}

    def load_postings(postings: Set[int]) -> None:
        messages.update(_load_messages(uow, postings - messages.keys(), is_visible))

    for seeds in batched(
        ranking.rank_postings(terms, _SEED_BATCH_SIZE * _MAX_SEED_BATCHES), _SEED_BATCH_SIZE, strict=False
    ):
        load_postings({seed + offset for seed in seeds for offset in _NEIGHBOR_OFFSETS})
        if sum(map(question.query.includes_message, messages.values())) >= _SEED_BATCH_SIZE:
            break
    if question.period:
        conversation_ids, days = question.query.conversation_ids, question.period.likeliest_range
        load_postings(
            set(uow.messages.search.list_postings(None, conversation_ids, days, _MAX_PERIOD_MESSAGES))
        )
    return messages


def _load_messages(
    uow: UnitOfWork, postings: Set[int], is_visible: VisibilityCheck | None
) -> dict[int, FoundMessage]:
    """Return the visible messages at `postings`, by posting."""
    return {
        posting: message
        for message in uow.messages.search.list_messages(map(get_key_message_id, postings))
        # The ID next to a conversation's last message belongs to another conversation.
        if (posting := build_posting(message.conversation_id, message.id)) in postings
        and (is_visible is None or is_visible(message))
    }


def _build_candidate(
    question: AnalyzedQuestion, message: FoundMessage, with_extras: bool
) -> ranking.Candidate:
    """Describe `message` for ranking. `with_extras` lets a forward or a file name stand in for an empty body."""
    people, period = question.people, question.period
    text = message.body
    if with_extras and not text:
        text = " ".join(text for _, text in list_searchable_texts("", message.extras, message.source))
    return ranking.Candidate(
        text=text,
        sender=message.sender,
        is_from_named_sender=people.prefers_owner if message.is_owner else people.prefers_contacts,
        is_in_likeliest_period=period is not None
        and period.likeliest_range[0] <= extract_date(message.ts) <= period.likeliest_range[1],
    )


def _is_result(question: AnalyzedQuestion, message: FoundMessage) -> bool:
    """Return whether the candidate `message` has text and no negated word. Others serve only as context."""
    texts = [text for _, text in list_searchable_texts(message.body, message.extras, message.source)]
    if not texts:
        return False
    return not (question.negated and contains_match(" ".join(texts), combine_terms(question.negated)))
