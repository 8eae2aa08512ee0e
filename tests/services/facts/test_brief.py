import json
from datetime import date, timedelta

import pytest

from msgbrowse.domain.records import FactRelation, RejectionReason
from tests.factories import ConversationFactory, ParsedMessageFactory


def format_day_offset(days):
    return (date.today() + timedelta(days)).isoformat()


@pytest.fixture
def get_brief(cli):
    return lambda name="Ada": json.loads(cli("brief", name, "--json").stdout)


@pytest.fixture
def get_sections(get_brief):
    return lambda: {s["key"]: [fact["fact"] for fact in s["facts"]] for s in get_brief()["sections"]}


@pytest.fixture
def list_birthdays(cli):
    return lambda: [
        (r["name"], r["birthday"], r["origin"]) for r in json.loads(cli("birthdays", "--json").stdout)
    ]


def test_essential_topics_are_not_displaced_by_a_large_topic(ada, get_sections):
    essentials = {"partner": "Is married to Tom", "child": "Has a daughter", "pet": "Has a beagle"}
    for topic, text in essentials.items():
        ada.add_fact(2020, text, topic)
    for n in range(4):
        ada.add_fact(2020, f"Is allergic to drug {n}", "allergy")
    for n in range(15):
        ada.add_fact(2023, f"Handles account {n}", "job")
    ada.add_fact(2023, "Owns a vacuum cleaner", "possession")
    ada.add_fact(2023, "Lives in a tent", "home", rejection_reason=RejectionReason.PASSING)
    actual = get_sections()
    assert list(actual) == ["job", "partner", "child", "pet", "allergy"]
    assert len(actual["allergy"]) == 4
    assert sum(map(len, actual.values())) == 16


def test_facts_without_a_topic_are_grouped_by_category(ada, get_sections):
    ada.add_fact(2020, "Lives in Leeds", category="location")
    assert get_sections() == {"location": ["Lives in Leeds"]}


def test_news_plans_and_pins(ada, get_sections):
    ada.add_fact(2020, "Is friends with Bo", "friend")
    ada.add_fact(2024, "Is friends with Bo", "friend")
    ada.add_fact(2024, "Bought a boat", "possession")
    ada.add_fact(2020, "Was a scout", "past")
    ada.correct_fact("Was a scout", "pin")
    for text, days in (("Sails", 40), ("Runs a marathon", 0), ("Sat an exam", -1), ("Flew to Rome", -100)):
        ada.add_fact(2024, text, "event", until=format_day_offset(days))
    assert get_sections() == {
        "noted": ["Was a scout"],
        "new": ["Bought a boat"],
        "coming": ["Runs a marathon", "Sails"],
        "ask": ["Sat an exam"],
    }


def test_each_line_has_its_citation_and_labels(ada, cli):
    ada.add_fact(2021, "Is 35", "age")
    ada.add_fact(2022, "Lives in York", "home", checked=True)
    result = cli("brief", "Ada")
    assert "AI-generated and possibly wrong" in result.stdout
    assert "Is 35 (unchecked; as of 2021-05-01; said 2021-05-01 /c/1/at/2)" in result.stdout
    assert "Lives in York (said 2022-05-01 /c/1/at/3)" in result.stdout
    assert "--recheck" in result.stderr


def test_last_spoke_includes_their_group_messages(ada, get_brief, set_exclusions):
    lines = [("2025-01-01T10:00:00", "Ada"), ("2025-06-01T10:00:00", "Bo")]
    ConversationFactory(
        name="Choir",
        group=True,
        messages=[ParsedMessageFactory(ts=ts, sender=sender) for ts, sender in lines],
    )
    assert get_brief()["last_spoke"] == {"ts": "2025-01-01T10:00:00", "conversation_id": 2, "in_group": True}
    set_exclusions("Choir")
    assert get_brief()["last_spoke"]["ts"] == "2024-05-01T10:00:00"


def test_a_birthday_requires_a_current_fact_with_a_day(ada, list_birthdays):
    ada.add_fact(2020, "Has a birthday in spring", "birthday")
    ada.add_fact(2020, "Married on 3 June", "past")
    ada.add_fact(2020, "Birthday is 9 May", "birthday", rejection_reason=RejectionReason.UNSUPPORTED)
    assert list_birthdays() == []
    ada.add_fact(2021, "Birthday is 1 March", "birthday")
    ada.add_fact(2022, "Was born on 29 February", "birthday")
    ada.link("Birthday is 1 March", "Was born on 29 February", FactRelation.CHANGED)
    assert list_birthdays() == [("Ada", "02-29", "model")]


def test_birthdays_start_today(create_person, list_birthdays):
    for name, days in (("Ada", -1), ("Bo", 30), ("Cy", 0)):
        day = date.today() + timedelta(days)
        create_person(name).add_fact(2020, f"{name}'s day is {day.day} {day:%B}", "birthday")
    assert [name for name, *_ in list_birthdays()] == ["Cy", "Bo", "Ada"]


def test_birthday_precedence_is_user_then_card_then_model(
    phone_contact, list_birthdays, get_brief, cli, set_exclusions, tmp_path
):
    card = tmp_path / "cards.vcf"
    card.write_text("BEGIN:VCARD\nVERSION:3.0\nFN:Maya\nTEL:+12025550111\nBDAY:1990-07-04\nEND:VCARD\n")
    cli("contacts", "import-vcard", card)
    phone_contact.add_fact(2020, "Birthday is 5 July", "birthday")
    assert list_birthdays() == [("Maya", "07-04", "address book")]
    day = get_brief("Maya")["birthday"]
    assert day["turns"] == int(day["next"][:4]) - 1990
    phone_contact.correct_fact("Birthday is 5 July", "confirm")
    assert list_birthdays() == [("Maya", "07-05", "model")]
    set_exclusions("Maya")
    assert list_birthdays() == []
    assert [get_brief("Maya")[key] for key in ("birthday", "sections", "last_spoke")] == [None, [], None]
