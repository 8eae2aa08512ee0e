from datetime import date

import pytest

from msgbrowse.domain.dates import RELATIVE_DATE_RESOLVERS, correct_year, parse_end_date, parse_month_day

SENT_ON = date(2025, 3, 12)  # a Wednesday


@pytest.mark.parametrize(
    "text",
    [
        "Birthday is on 14 March",
        "Born on March 14th, 1990",
        "the 14th of march",
        "Mar 14",
        "Cumple el 14 de marzo",
        "Hat am 14. März Geburtstag",
        "День рождения 14 марта",
        "生日是3月14日",
        "1990-03-14",
        "14.03.",
        "3/14",
        "Birthday: 14.03",
        "14.03 is the day",
        "14.3",
        "14-03-1990",
        "1990/3/14",
        "14 mrt",
        "Party at 18.00 on 14 March",
        "Turns 35 on 14 March",
    ],
)
def test_month_and_day_are_parsed_in_any_language(text):
    assert parse_month_day(text) == (3, 14)


@pytest.mark.parametrize(
    "text",
    [
        "Birthday is in March",
        "3/4",
        "Turns 25 in May",
        "31 February",
        "Ran 13.1 miles",
        "03.04",
        "Aged 11-14 then",
    ],
)
def test_ambiguous_or_invalid_dates_are_not_parsed(text):
    assert parse_month_day(text) is None


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        ("Moves to Porto in September", date(2025, 9, 30)),
        ("Heiratet im Februar", date(2026, 2, 28)),
        ("Has an operation on 12 March", SENT_ON),
        ("Graduates in June 2027", date(2027, 6, 30)),
        ("Retires in 2030", date(2030, 12, 31)),
        ("Sails on Sept 5", date(2025, 9, 5)),
        ("Has a call at 18.05", None),
        ("Will be away for 10-14 days", None),
        ("May move to Paris", None),
        ("Will travel with Julio", None),
    ],
)
def test_end_date_is_the_next_occurrence(plan, expected):
    assert parse_end_date(plan, SENT_ON) == expected


def test_relative_dates_are_resolved():
    days = {
        word: str(RELATIVE_DATE_RESOLVERS[word](SENT_ON))
        for word in ("tomorrow", "wednesday", "friday", "week", "month")
    }
    assert list(days.values()) == ["2025-03-13", "2025-03-19", "2025-03-14", "2025-03-23", "2025-04-30"]


@pytest.mark.parametrize(
    ("fact", "message", "is_plan", "expected"),
    [
        ("Moves in September 2024", "we move in September", True, "Moves in September 2025"),
        ("Moved in September 2021", "we moved in September", False, "Moved in September 2024"),
        ("Moved in September 2021", "we moved in Sept '21", False, "Moved in September 2021"),
        ("Drives a 2019 Golf", "my Golf", False, "Drives a 2019 Golf"),
    ],
)
def test_a_year_missing_from_the_message_is_recomputed(fact, message, is_plan, expected):
    assert correct_year(fact, message, SENT_ON, is_plan) == expected
