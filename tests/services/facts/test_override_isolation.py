"""An override changes only its own fact, and no later run undoes it."""

import pytest

from msgbrowse.domain.records import FactRelation, RejectionReason


def list_current(contact):
    return {text for text, status in contact.get_statuses().items() if status == "current"}


def add_homes(contact, *moves):
    """Store each (year, city) as a home, linked only to the previous one, as a run would."""
    previous = None
    for year, city in moves:
        is_new = f"Lives in {city}" not in contact.get_statuses()
        contact.add_fact(year, f"Lives in {city}", "home")
        if previous and is_new:
            contact.link(f"Lives in {previous}", f"Lives in {city}", FactRelation.CHANGED)
        previous = city


@pytest.mark.parametrize(
    ("dismissed", "later", "topic"),
    [
        ("Is allergic to shellfish", "Has a peanut allergy", "allergy"),
        ("Lives in Paris", "Lives in Lyon", "home"),
    ],
)
def test_a_dismissal_spares_a_later_fact_from_the_same_message(ada, dismissed, later, topic):
    ada.add_fact(2020, dismissed, topic)
    ada.correct_fact(dismissed, "dismiss")
    ada.add_fact(2020, later, topic)
    assert ada.get_statuses() == {dismissed: "dismissed", later: "current"}


def test_dismissing_a_duplicate_leaves_its_canonical_fact_and_later_duplicates(ada):
    ada.add_fact(2020, "Has a greyhound, Pixel")
    ada.add_fact(2021, "Has a dog")
    ada.add_fact(2022, "Owns a dog")
    ada.link("Has a greyhound, Pixel", "Has a dog", FactRelation.SAME)
    ada.correct_fact("Has a dog", "dismiss")
    ada.link("Owns a dog", "Has a dog", FactRelation.SAME)
    ada.link("Owns a dog", "Has a greyhound, Pixel", FactRelation.SAME)
    assert ada.get_statuses() == {
        "Has a greyhound, Pixel": "current",
        "Has a dog": "dismissed",
        "Owns a dog": "repeated",
    }


def test_dismissing_a_fact_leaves_the_fact_that_it_covers(ada):
    ada.add_fact(2020, "Is allergic to peanuts")
    ada.add_fact(2021, "Is allergic to peanuts and shellfish")
    ada.link("Is allergic to peanuts and shellfish", "Is allergic to peanuts", FactRelation.COVERS)
    ada.correct_fact("Is allergic to peanuts and shellfish", "dismiss")
    assert list_current(ada) == {"Is allergic to peanuts"}


def test_an_edited_fact_no_longer_hides_the_part_that_the_edit_removed(ada):
    both = "Is allergic to peanuts and shellfish"
    ada.add_fact(2020, "Is allergic to peanuts")
    ada.add_fact(2021, both)
    ada.link(both, "Is allergic to peanuts", FactRelation.COVERS)
    ada.correct_fact(both, "edit", "--text", "Is very allergic to peanuts and shellfish")
    assert list_current(ada) == {"Is very allergic to peanuts and shellfish"}
    ada.correct_fact(both, "edit", "--text", "Is allergic to shellfish")
    assert list_current(ada) == {"Is allergic to peanuts", "Is allergic to shellfish"}


def test_a_later_fact_that_covers_a_dismissed_one_is_doubtful_until_confirmed(ada, cli):
    ada.add_fact(2020, "Has a dog")
    ada.correct_fact("Has a dog", "dismiss")
    ada.add_fact(2020, "Has a dog, Rex")
    ada.link("Has a dog, Rex", "Has a dog", FactRelation.COVERS)
    assert ada.get_statuses() == {"Has a dog": "dismissed", "Has a dog, Rex": "doubtful"}
    assert "includes a fact that you dismissed" in cli("contacts", "show", "Ada", "--all").stdout
    ada.correct_fact("Has a dog, Rex", "confirm")
    assert list_current(ada) == {"Has a dog, Rex"}


def test_pinning_a_partial_fact_does_not_hide_the_fuller_one(ada):
    ada.add_fact(2020, "Has a dog")
    ada.add_fact(2021, "Has a dog, Rex")
    ada.link("Has a dog, Rex", "Has a dog", FactRelation.COVERS)
    ada.correct_fact("Has a dog", "pin")
    assert list_current(ada) == {"Has a dog", "Has a dog, Rex"}


@pytest.mark.parametrize("between", [["Bristol"], ["Bristol", "York"]])
def test_moving_back_supersedes_every_home_in_between(ada, between):
    add_homes(ada, *enumerate(["Leeds", *between, "Leeds"], 2020))
    assert list_current(ada) == {"Lives in Leeds"}


def test_a_retired_home_is_current_again_after_moving_away_and_back(ada):
    add_homes(ada, (2020, "Porto"))
    ada.correct_fact("Lives in Porto", "retire")
    add_homes(ada, (2020, "Porto"), (2022, "Madrid"))
    assert list_current(ada) == {"Lives in Madrid"}
    add_homes(ada, (2024, "Porto"))
    assert list_current(ada) == {"Lives in Porto"}
    ada.correct_fact("Lives in Porto", "retire")
    assert list_current(ada) == set()


def test_only_a_message_sent_after_the_retirement_ends_it(ada, sql):
    ada.add_fact(2020, "Rows")
    ada.correct_fact("Rows", "retire")
    ada.add_fact(2022, "Rows")
    ada.add_fact(2022, "Is a rower at a club")
    ada.link("Rows", "Is a rower at a club", FactRelation.SAME)
    assert list_current(ada) == set()
    sql("UPDATE fact_decisions SET retired_at = '2023-01-01T00:00:00'")
    assert list_current(ada) == set()
    ada.add_fact(2024, "Rows")
    assert len(list_current(ada)) == 1


def test_an_edited_home_is_superseded_by_a_move(ada):
    add_homes(ada, (2020, "Denver"))
    ada.correct_fact("Lives in Denver", "edit", "--text", "Has a flat near the park in Denver, Colorado")
    ada.add_fact(2022, "Lives in Austin", "home")
    ada.link("Lives in Denver", "Lives in Austin", FactRelation.CHANGED)
    assert list_current(ada) == {"Lives in Austin"}


def test_an_edit_revives_an_earlier_home_only_by_changing_its_topic(ada):
    add_homes(ada, (2020, "Denver"), (2022, "Austin"))
    ada.correct_fact("Lives in Denver", "edit", "--text", "Grew up in Denver")
    assert list_current(ada) == {"Lives in Austin"}
    ada.correct_fact("Lives in Denver", "edit", "--topic", "origin")
    assert list_current(ada) == {"Lives in Austin", "Grew up in Denver"}


def test_a_restore_holds_when_the_wrong_successor_is_stated_again(ada):
    add_homes(ada, (2020, "Denver"), (2021, "Austin"))
    ada.correct_fact("Lives in Denver", "restore")
    ada.add_fact(2023, "Lives in Austin")
    ada.add_fact(2024, "Is living in Austin, Texas", "home")
    ada.link("Lives in Austin", "Is living in Austin, Texas", FactRelation.SAME)
    assert ada.get_statuses()["Lives in Denver"] == "current"


def test_one_restore_revives_a_fact_that_is_both_retired_and_superseded(ada):
    add_homes(ada, (2020, "Denver"))
    ada.correct_fact("Lives in Denver", "retire")
    add_homes(ada, (2020, "Denver"), (2022, "Austin"))
    ada.correct_fact("Lives in Denver", "restore")
    assert ada.get_statuses()["Lives in Denver"] == "current"


@pytest.mark.parametrize(("action", "expected"), [("pin", "current"), ("retire", "outdated")])
def test_a_later_rejection_does_not_make_an_overridden_fact_doubtful(ada, sql, action, expected):
    ada.add_fact(2020, "Rows")
    ada.correct_fact("Rows", action)
    sql("UPDATE fact_sightings SET doubt = ?", RejectionReason.UNSUPPORTED)
    assert ada.get_statuses() == {"Rows": expected}


def test_a_doubtful_fact_cannot_be_retired(ada, cli):
    ada.add_fact(2020, "Rows", rejection_reason=RejectionReason.UNSUPPORTED)
    assert "cannot be retired" in cli("fact", "retire", ada.get_fact_id("Rows"), code=1).output
