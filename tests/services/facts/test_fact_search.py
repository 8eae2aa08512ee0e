import json
from datetime import date

import pytest

from msgbrowse.domain.records import RejectionReason


@pytest.fixture
def search_facts(cli):
    def search(*words):
        rows = json.loads(cli("search", "--json", *words).stdout)
        return [row["text"] for row in rows if row["type"] == "fact"]

    return search


@pytest.fixture(autouse=True)
def searchable_facts(ada, create_person, uow_factory, sql):
    james = create_person("James Müller")
    ada.add_fact(2023, "Moved to Berlin", "home")
    ada.add_fact(2020, "Cannot have peanuts", "allergy")
    ada.add_fact(2022, "Has a beagle", "pet")
    james.add_fact(2021, "Has a flat in Berlin", "home")
    james.add_fact(2024, "Loves Berlin techno", "taste")
    james.add_fact(2020, "Keeps two cats", "pet")
    james.add_fact(2024, "Feeds a stray", "pet", rejection_reason=RejectionReason.PASSING)
    james.add_fact(2020, "Collects stamps")
    sql("UPDATE contact_facts SET keywords = 'dog' WHERE fact = 'Has a beagle'")
    with uow_factory.begin_write() as uow:
        uow.facts.update_search_index([ada.get_fact_id("Has a beagle")])
        uow.commit()


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("pets", ["Has a beagle", "Keeps two cats"]),
        ("allerg*", ["Cannot have peanuts"]),
        ("dogs", ["Has a beagle"]),
        ("allergies", ["Cannot have peanuts"]),
        ("allergic to peanut", ["Cannot have peanuts"]),
        ("lives in Berlin", ["Moved to Berlin", "Has a flat in Berlin"]),
        ("berlin", ["Loves Berlin techno", "Moved to Berlin", "Has a flat in Berlin"]),
        ("muller pet", ["Keeps two cats"]),
        ("Ada's dog", ["Has a beagle"]),
        ("berlin -james", ["Moved to Berlin"]),
        ("james -pets -berlin", ["Collects stamps"]),
        ('"lives in Berlin"', []),
        ('"pets"', []),
        ("jam", []),
    ],
)
def test_search_matches_words_topics_and_names_newest_first(search_facts, query, expected):
    assert search_facts("--", query) == expected


def test_facts_rank_by_their_latest_citation_within_the_date_range(ada, search_facts):
    ada.add_fact(2020, "Has a beagle")
    ada.add_fact(2024, "Cannot have peanuts")
    assert search_facts("ada")[0] == "Cannot have peanuts"
    assert search_facts("ada", "--until", "2022-12-31") == ["Has a beagle", "Cannot have peanuts"]


def test_search_omits_excluded_contacts(search_facts, set_exclusions):
    set_exclusions("Ada")
    assert (search_facts("pets"), search_facts("ada")) == (["Keeps two cats"], [])


def test_the_table_labels_unchecked_facts(cli):
    assert "Has a beagle (unchecked)" in cli("search", "beagle").stdout


def test_question_omits_expired_facts_unless_they_are_kept_current(ada, search_facts, sql):
    for text in ("Is going to Oslo", "Is sailing to Oslo", "Is cycling to Oslo"):
        ada.add_fact(2020, text, "event")
    ada.add_fact(2020, "Is flying to Oslo", "event", until="2999-06-01")
    ada.add_fact(2020, "Works in Oslo", "job")
    ada.correct_fact("Is sailing to Oslo", "pin")
    ada.add_fact(2024, "Is cycling to Oslo", "event")
    sql(
        "UPDATE fact_sightings SET ts = ? WHERE message_id = ?",
        f"{date.today()}T00:00:00",
        ada.messages[2024].id,
    )
    expected = {"Is flying to Oslo", "Is sailing to Oslo", "Is cycling to Oslo", "Works in Oslo"}
    assert set(search_facts("who is off to Oslo?")) == set(search_facts("oslo")) == expected
    assert "Is cycling to Oslo" in search_facts("--ranked", "oslo", "--until", "2020-12-31")


def test_question_finds_an_old_fact_with_all_its_frequent_terms(create_person, search_facts):
    create_person("Old Friend").add_fact(2020, "Plays chess in Lisbon", "hobby")
    for index in range(15):
        contact = create_person(f"Contact {index}")
        contact.add_fact(2024, "Plays chess", "hobby")
        contact.add_fact(2024, "Grew up in Lisbon", "origin")
    assert search_facts("--limit=5", "--ranked", "chess lisbon")[0] == "Plays chess in Lisbon"
