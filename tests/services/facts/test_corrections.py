"""Deduplicating, retiring, expiring and correcting facts."""

from datetime import date, timedelta

import pytest

from msgbrowse.domain.records import FactRelation, RejectionReason


def test_an_identical_fact_is_stored_once_with_each_citation(ada):
    ada.add_fact(2020, "Keeps bees")
    ada.add_fact(2022, " keeps BEES ")
    ada.add_fact(2022, "Keeps bees")
    [fact] = ada.get_facts().values()
    assert (fact["times_said"], fact["source_ts"][:4]) == (2, "2022")


def test_duplicates_merge_into_one_canonical_fact_and_can_be_separated(ada):
    ada.add_fact(2020, "Has a dog")
    ada.add_fact(2021, "Owns a dog called Rex")
    ada.add_fact(2022, "Has a dog.")
    ada.link("Has a dog", "Owns a dog called Rex", FactRelation.SAME)
    assert ada.get_statuses() == {
        "Owns a dog called Rex": "current",
        "Has a dog": "repeated",
        "Has a dog.": "repeated",
    }
    ada.correct_fact("Has a dog", "restore")
    assert ada.get_statuses()["Has a dog"] == "current"


def test_a_covering_fact_is_canonical_keeps_its_citation_and_merges_with_no_other(ada):
    ada.add_fact(2020, "Has a dog, Rex")
    ada.add_fact(2021, "Has a dog, Fido")
    ada.add_fact(2023, "Is the owner of a dog")
    for fuller in ("Has a dog, Rex", "Has a dog, Fido"):
        ada.link(fuller, "Is the owner of a dog", FactRelation.COVERS)
    current = {
        text: fact["source_ts"][:4] for text, fact in ada.get_facts().items() if fact["status"] == "current"
    }
    assert current == {"Has a dog, Rex": "2020", "Has a dog, Fido": "2021"}


def test_the_most_recently_cited_of_two_conflicting_facts_is_current(ada):
    ada.add_fact(2022, "Lives in Austin")
    ada.add_fact(2020, "Lives in Denver")
    ada.link("Lives in Austin", "Lives in Denver", FactRelation.CHANGED)
    assert ada.get_statuses() == {"Lives in Austin": "current", "Lives in Denver": "outdated"}
    ada.add_fact(2024, "Lives in Denver")
    assert ada.get_statuses() == {"Lives in Austin": "outdated", "Lives in Denver": "current"}


@pytest.fixture
def superseded_home(ada):
    ada.add_fact(2020, "Lives in Denver", "home")
    ada.add_fact(2022, "Lives in Austin", "home")
    ada.link("Lives in Austin", "Lives in Denver", FactRelation.CHANGED)


def test_a_restored_fact_is_superseded_by_a_later_change(ada, superseded_home):
    ada.correct_fact("Lives in Denver", "restore")
    assert set(ada.get_statuses().values()) == {"current"}
    ada.add_fact(2024, "Lives in Bath")
    ada.link("Lives in Bath", "Lives in Denver", FactRelation.CHANGED)
    assert ada.get_statuses()["Lives in Denver"] == "outdated"


def test_a_pinned_fact_stays_current_and_names_its_successor(ada, superseded_home):
    ada.correct_fact("Lives in Denver", "pin")
    old = ada.get_facts()["Lives in Denver"]
    assert (old["status"], old["superseded_by"]) == ("current", ada.get_fact_id("Lives in Austin"))


def test_dismissing_the_middle_of_three_homes_leaves_one_current(ada, superseded_home):
    ada.add_fact(2024, "Lives in Bath", "home")
    ada.link("Lives in Bath", "Lives in Austin", FactRelation.CHANGED)
    ada.correct_fact("Lives in Austin", "dismiss")
    assert [text for text, status in ada.get_statuses().items() if status == "current"] == ["Lives in Bath"]


def test_a_doubtful_or_dismissed_fact_supersedes_nothing(ada):
    ada.add_fact(2020, "Lives in Denver")
    ada.add_fact(2022, "Lives in Austin", rejection_reason=RejectionReason.UNSUPPORTED)
    ada.link("Lives in Austin", "Lives in Denver", FactRelation.CHANGED)
    assert ada.get_statuses() == {"Lives in Austin": "doubtful", "Lives in Denver": "current"}
    ada.correct_fact("Lives in Austin", "confirm")
    assert ada.get_statuses() == {"Lives in Austin": "current", "Lives in Denver": "outdated"}
    ada.correct_fact("Lives in Austin", "unconfirm")
    assert ada.get_statuses() == {"Lives in Austin": "doubtful", "Lives in Denver": "current"}
    ada.correct_fact("Lives in Austin", "confirm")
    ada.correct_fact("Lives in Austin", "dismiss")
    assert ada.get_statuses() == {"Lives in Austin": "dismissed", "Lives in Denver": "current"}


def test_an_unchecked_fact_never_supersedes_a_checked_one(ada):
    ada.add_fact(2020, "Lives in Denver", checked=True)
    ada.add_fact(2022, "Lives in Austin")
    ada.link("Lives in Austin", "Lives in Denver", FactRelation.CHANGED)
    assert set(ada.get_statuses().values()) == {"current"}


def test_a_doubtful_duplicate_is_neither_canonical_nor_cited(ada):
    ada.add_fact(2020, "Has a dog")
    ada.add_fact(2023, "Has a dog called Rex", rejection_reason=RejectionReason.CLAMPED)
    ada.link("Has a dog", "Has a dog called Rex", FactRelation.SAME)
    [current] = [fact for fact in ada.get_facts().values() if fact["status"] == "current"]
    assert (current["fact"], current["source_ts"][:4]) == ("Has a dog", "2020")


def test_transitive_duplicates_never_merge_conflicting_facts(ada, superseded_home):
    ada.add_fact(2021, "Lives in a city")
    ada.link("Lives in Denver", "Lives in a city", FactRelation.SAME)
    ada.link("Lives in Austin", "Lives in a city", FactRelation.SAME)
    assert (ada.get_statuses()["Lives in Austin"], ada.get_statuses()["Lives in Denver"]) == (
        "current",
        "outdated",
    )


def test_duplicates_of_a_dismissed_fact_are_dismissed(ada):
    ada.add_fact(2020, "Has a dog")
    ada.correct_fact("Has a dog", "dismiss")
    ada.add_fact(2021, "has a dog")
    ada.add_fact(2022, "Has a dog!")
    ada.add_fact(2023, "Is a dog owner")
    ada.link("Has a dog", "Is a dog owner", FactRelation.SAME)
    assert set(ada.get_statuses().values()) == {"dismissed"}
    ada.correct_fact("Has a dog", "restore")
    assert sorted(ada.get_statuses().values()) == ["current", "repeated", "repeated"]


def test_undoing_a_dismissal_keeps_the_pin(ada):
    ada.add_fact(2020, "Rows")
    for action in ("pin", "dismiss", "restore"):
        ada.correct_fact("Rows", action)
    assert (ada.get_statuses()["Rows"], ada.get_facts()["Rows"]["pinned"]) == ("current", True)


def test_a_retired_fact_is_outdated_until_it_is_restored(ada):
    ada.add_fact(2020, "Rows")
    ada.correct_fact("Rows", "retire")
    assert ada.get_statuses() == {"Rows": "outdated"}
    ada.correct_fact("Rows", "restore")
    assert ada.get_statuses() == {"Rows": "current"}


def test_plans_and_pregnancies_expire(ada):
    yesterday, tomorrow = (str(date.today() + timedelta(days)) for days in (-1, 1))
    ada.add_fact(2020, "Is expecting", "pregnancy")
    ada.add_fact(2020, "Will visit Rome", "event")
    ada.add_fact(2024, "Sits an exam", "event", until=yesterday)
    ada.add_fact(2020, "Retires", "event", until=tomorrow)
    ada.add_fact(2020, "Is a nurse", "job")
    assert {text for text, status in ada.get_statuses().items() if status == "current"} == {
        "Retires",
        "Is a nurse",
    }
    ada.correct_fact("Will visit Rome", "restore")
    assert ada.get_statuses()["Will visit Rome"] == "current"


def test_facts_rank_by_pin_topic_weight_citation_count_and_recency(ada):
    ada.add_fact(2020, "Pinned")
    ada.add_fact(2021, "Old")
    ada.add_fact(2024, "Recent")
    ada.add_fact(2020, "Has a dog", "pet")
    ada.add_fact(2024, "Has a kettle", "possession")
    for year in (2020, 2021, 2022, 2023):
        ada.add_fact(year, "Often")
    ada.correct_fact("Pinned", "pin")
    assert list(ada.get_statuses()) == ["Pinned", "Has a dog", "Often", "Recent", "Old", "Has a kettle"]


def test_confidence_chooses_among_equivalent_wordings_but_a_fuller_one_comes_first(ada, sql):
    plain, longer, fuller = (
        "Has a greyhound, Pixel",
        "Pixel sleeps twenty hours a day",
        "Has an old greyhound, Pixel",
    )
    for text, confidence in ((plain, 0.9), (longer, 0.6), (fuller, 0.7)):
        ada.add_fact(2020, text)
        sql("UPDATE fact_sightings SET confidence = ? WHERE fact_id = ?", confidence, ada.get_fact_id(text))
    ada.link(plain, longer, FactRelation.SAME)
    assert ada.get_statuses() == {plain: "current", longer: "repeated", fuller: "current"}
    ada.link(fuller, plain, FactRelation.COVERS)
    assert ada.get_statuses() == {plain: "repeated", longer: "repeated", fuller: "current"}
