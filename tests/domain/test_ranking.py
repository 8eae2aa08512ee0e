import pytest

from msgbrowse.domain.ranking import is_session_opening, rank_postings, weigh_terms

MESSAGE_COUNT = 100_000
SPACING = 100  # keeps the postings in different blocks


def test_posting_with_several_frequent_terms_outranks_those_with_one_rarer_term():
    shared = 5
    rarer = set(range(1000, 6000, SPACING))
    first, second = ({shared, *range(start, start + 10_000, SPACING)} for start in (10_000, 30_000))
    terms = weigh_terms([(rarer, set()), (first, set()), (second, set())], MESSAGE_COUNT)
    assert rank_postings(terms, 3) == [shared, 5900, 5800]


def test_frequent_term_fills_the_limit_after_the_rare_one():
    terms = weigh_terms([({100}, set()), ({200, 300, 400}, {500, 600})], MESSAGE_COUNT)
    assert rank_postings(terms, 5) == [100, 400, 300, 200, 600]


@pytest.mark.parametrize(
    ("earlier_ts", "expected"),
    [(None, True), ("2024-03-04T22:00:05+01:00", True), ("2024-03-05T09:30", False)],
)
def test_message_opens_a_session_after_a_pause_or_at_the_start(earlier_ts, expected):
    assert is_session_opening("2024-03-05T10:00", earlier_ts) is expected
