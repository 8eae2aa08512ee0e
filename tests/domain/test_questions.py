from datetime import date

import pytest

from msgbrowse.domain.question_dates import find_date_mention
from msgbrowse.domain.questions import get_stop_words, is_question

TODAY, LAST_MESSAGE_DAY = date(2025, 1, 15), date(2024, 6, 30)


@pytest.mark.parametrize(
    "query", ["who has a dog", "Ana's birthday?", "did Ana get the job", "wo wohnt Ana", "她住在哪里？"]
)
def test_questions_are_recognised(query):
    assert is_question(query)


@pytest.mark.parametrize(
    "query", ["dog", "will smith", "who knew", '"how are you"', "dog?", "lake cabin keys", "?"]
)
def test_keywords_are_not_questions(query):
    assert not is_question(query)


def test_stop_words_follow_the_language_of_the_query():
    assert "hat" in get_stop_words("wer hat einen Hund")
    assert "hat" not in get_stop_words("who has a hat")


@pytest.mark.parametrize(
    ("phrase", "first", "day_after_last"),
    [
        ("on 7 Jan 2024", "2024-01-07", "2024-01-08"),
        ("on the 31st of December, 2023", "2023-12-31", "2024-01-01"),
        ("on January 6 2024", "2024-01-06", "2024-01-07"),
        ("on 01.02.2024", "2024-02-01", "2024-02-02"),
        ("on 2024-02-01", "2024-02-01", "2024-02-02"),
        ("in February 2024", "2024-02-01", "2024-03-01"),
        ("in May", "2024-05-01", "2024-06-01"),
        ("in August", "2023-08-01", "2023-09-01"),
        ("in 2022", "2022-01-01", "2023-01-01"),
        ("yesterday", "2025-01-14", "2025-01-15"),
        ("last week", "2025-01-06", "2025-01-13"),
        ("last month", "2024-12-01", "2025-01-01"),
    ],
)
def test_date_phrase_gives_its_period(phrase, first, day_after_last):
    question = f"what did Ana cook {phrase}?"
    mention = find_date_mention(question, TODAY, LAST_MESSAGE_DAY)
    assert question[slice(*mention.span)] == phrase
    assert [day.isoformat() for day in mention.likeliest_range] == [first, day_after_last]


@pytest.mark.parametrize(
    "question", ["what may Ana like", "who plays 2048", "who read 11/22/63", "on 31.02.2024?"]
)
def test_other_words_and_numbers_are_not_dates(question):
    assert find_date_mention(question, TODAY, LAST_MESSAGE_DAY) is None


def test_before_and_since_leave_one_end_open():
    before, since = (
        find_date_mention(f"what happened {word} 1 March 2024", TODAY, LAST_MESSAGE_DAY)
        for word in ("before", "since")
    )
    assert (before.search_range[0], since.search_range) == (date.min, (date(2024, 3, 1), date.max))
