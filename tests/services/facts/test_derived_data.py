"""The dates, topic and search terms of a fact follow its displayed text."""

import json
from datetime import date, timedelta

import pytest
import vobject

from msgbrowse.domain.records import FactRelation, RejectionReason

TODAY = date.today()


def format_day(day):
    return f"{day.day} {day:%B}"


@pytest.fixture
def get_plans(cli):
    """Return the end date of each fact under "Coming up"."""

    def get():
        sections = json.loads(cli("brief", "Ada", "--json").stdout)["sections"]
        return {f["fact"]: f["until"] for s in sections if s["key"] == "coming" for f in s["facts"]}

    return get


@pytest.fixture
def search_facts(cli):
    return lambda query: [row["text"] for row in json.loads(cli("search", "--json", query).stdout)]


@pytest.fixture
def list_birthdays(cli):
    return lambda: [row["birthday"] for row in json.loads(cli("birthdays", "--json").stdout)]


@pytest.fixture
def duplicate_pet_facts(ada, sql, uow_factory):
    for text in ("Has a terrier", "Owns terrier"):
        ada.add_fact(2020, text, "pet")
    ada.link("Has a terrier", "Owns terrier", FactRelation.SAME)
    sql("UPDATE contact_facts SET keywords = 'dog'")
    with uow_factory.begin_write() as uow:
        uow.facts.update_search_index([1, 2])
        uow.commit()


def test_editing_a_plans_date_moves_its_end_date(ada, get_plans):
    old, new = TODAY + timedelta(30), TODAY + timedelta(150)
    original = f"Marries on {format_day(old)}"
    ada.add_fact(2024, original, "event", until=old.isoformat())
    for text, expected in (
        (f"Marries Tom on {format_day(old)}", old),
        (f"Marries on {format_day(new)}", new),
    ):
        ada.correct_fact(original, "edit", "--text", text)
        assert get_plans() == {text: expected.isoformat()}
    ada.correct_fact(original, "edit", "--text", "Marries Tom")
    assert get_plans() == {}
    ada.correct_fact(original, "edit", "--text", original)
    assert get_plans() == {original: old.isoformat()}


def test_a_plan_edited_to_last_week_has_ended(ada):
    ada.add_fact(2024, "Has an operation", "event", until="2999-01-01")
    ada.correct_fact(
        "Has an operation", "edit", "--text", f"Has an operation on {format_day(TODAY - timedelta(7))}"
    )
    assert list(ada.get_statuses().values()) == ["outdated"]


def test_user_written_and_confirmed_plans_are_dated_at_once(ada, cli, get_plans):
    day = TODAY + timedelta(20)
    cli("fact", "add", "Ada", f"Moves on {format_day(day)}", "--topic", "event")
    cli("fact", "add", "Ada", "Has an interview tomorrow", "--category", "plans")
    ada.add_fact(2024, f"Graduates on {day}", category="plans", rejection_reason=RejectionReason.PASSING)
    ada.correct_fact(f"Graduates on {day}", "confirm")
    assert sorted(get_plans().values()) == [str(TODAY + timedelta(1)), str(day), str(day)]


def test_an_edit_drops_the_keywords_of_the_original_text(ada, duplicate_pet_facts, search_facts):
    assert search_facts("dog") == ["Has a terrier"]
    ada.correct_fact("Has a terrier", "edit", "--text", "Has a cat")
    assert (search_facts("dog"), search_facts("terrier"), search_facts("pets")) == ([], [], ["Has a cat"])
    ada.correct_fact("Has a terrier", "edit", "--text", "Has a terrier")
    assert search_facts("dog") == ["Has a terrier"]


def test_a_chosen_topic_sets_the_category_and_outlasts_a_new_verdict(
    ada, duplicate_pet_facts, search_facts, sql
):
    ada.correct_fact("Has a terrier", "edit", "--text", "Cannot be near terriers", "--topic", "allergy")
    sql("UPDATE contact_facts SET topic = 'possession' WHERE id = 1")
    fact = ada.get_facts()["Cannot be near terriers"]
    assert (fact["topic"], fact["category"]) == ("allergy", "health")
    assert (search_facts("allergies"), search_facts("pets")) == (["Cannot be near terriers"], [])


def test_a_run_can_describe_user_verified_facts_once(
    ada, duplicate_pet_facts, cli, uow_factory, search_facts
):
    ada.add_fact(2021, "Plays the oboe", rejection_reason=RejectionReason.PASSING)
    ada.correct_fact("Plays the oboe", "confirm")
    ada.correct_fact("Has a terrier", "edit", "--text", "Has a tabby")
    cli("fact", "add", "Ada", "Keeps bees")
    with uow_factory.begin_read() as uow:
        pending = uow.facts.list_undescribed([ada.contact_id])
    assert [(fact.text, fact.is_user_text) for fact in pending] == [
        ("Has a tabby", True),
        ("Plays the oboe", False),
        ("Keeps bees", True),
    ]
    cli("fact", "edit", pending[2].id, "--text", "Keeps hens")
    with uow_factory.begin_write() as uow:
        for fact, keywords in zip(pending, ("cat", "music", "insects"), strict=True):
            uow.facts.set_description(fact, topic="hobby", keywords=keywords)
        assert [fact.text for fact in uow.facts.list_undescribed([ada.contact_id])] == ["Keeps hens"]
        uow.commit()
    assert [search_facts(query) for query in ("cat", "music", "hobbies", "insects")] == [
        ["Has a tabby"],
        ["Plays the oboe"],
        ["Plays the oboe"],
        [],
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("Birthday is Sept 5", "09-05"), ("Birthday: 14.03", "03-14"), ("Born 5. Okt", "10-05")],
)
@pytest.mark.parametrize("flags", [(), ("--topic", "birthday")])
def test_a_typed_birthday_is_listed(ada, cli, list_birthdays, text, expected, flags):
    cli("fact", "add", "Ada", text, *flags)
    assert list_birthdays() == [expected]


def test_a_birthday_that_cannot_be_listed_says_why(ada, cli, list_birthdays):
    assert "either number could be the month" in cli("fact", "add", "Ada", "Birthday 3/4", code=1).output
    assert "not in Birthdays" in cli("fact", "add", "Ada", "In spring", "--topic", "birthday").output
    assert (list(ada.get_statuses()), list_birthdays()) == (["In spring"], [])


@pytest.mark.parametrize(
    "text",
    [
        "Son's birthday is 3 May",
        "Has a daughter born on 3 May",
        "Tom’s birthday is 3 May",
        "Tom was born on 3 May",
    ],
)
def test_another_persons_birthday_does_not_replace_the_contacts(ada, cli, list_birthdays, text):
    ada.add_fact(2020, "Birthday is 14 March", "birthday")
    ada.add_fact(2022, text, "birthday")
    ada.link("Birthday is 14 March", text, FactRelation.CHANGED)
    cli("fact", "add", "Ada", "Sister's birthday is 9 June", "--topic", "birthday")
    assert list_birthdays() == ["03-14"]
    cli("fact", "add", "Ada", "Ada's birthday is 15 March")
    assert list_birthdays() == ["03-15"]


def test_notes_and_vcards_name_the_successor_of_a_pinned_fact(ada, cli):
    ada.add_fact(2020, "Lives in Leeds", "home")
    ada.add_fact(2022, "Lives in *York*", "home")
    ada.link("Lives in Leeds", "Lives in *York*", FactRelation.CHANGED)
    ada.correct_fact("Lives in Leeds", "pin")
    assert r"Replaced by: Lives in \*York\*" in cli("export", "--format", "markdown").stdout
    assert (
        "Replaced by: Lives in *York*"
        in vobject.readOne(cli("export", "--format", "vcard").stdout).note.value
    )
