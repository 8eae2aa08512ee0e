import os
import re
import time
from datetime import date, timedelta

import pytest

from msgbrowse.domain.records import FactRelation
from msgbrowse.services.digest.visits import VISIT_FILE_NAME, VISIT_TIMEOUT_SECONDS
from msgbrowse.services.extraction_status import publish_status
from tests.factories import store_fact_link
from tests.web.home_data import (
    extract_section,
    extract_text,
    import_exchange,
    import_group,
    list_link_texts,
    store_fact,
)


@pytest.fixture
def ada(uow_factory):
    return import_exchange("Ada", [2, 1])


@pytest.fixture
def list_facts(get_page):
    return lambda section_id: list_link_texts(extract_section(get_page("/"), section_id), "statement")


@pytest.fixture
def list_quiet_names(get_page):
    return lambda: list_link_texts(extract_section(get_page("/"), "quiet"), "person")


@pytest.fixture
def end_visit(monkeypatch):
    def advance_clock():
        current_time = time.time
        monkeypatch.setattr(time, "time", lambda: current_time() + VISIT_TIMEOUT_SECONDS + 1)

    return advance_clock


def format_day_ahead(day_count):
    day = date.today() + timedelta(day_count)
    return f"{day.day} {day:%B}"


def test_facts_are_new_until_the_next_visit(ada, list_facts, end_visit):
    store_fact(ada, "Has a cat")
    assert list_facts("new") == ["Has a cat"]
    store_fact(ada, "Has a newt")
    assert list_facts("new") == ["Has a newt", "Has a cat"]
    store_fact(ada, "Has a goat")
    end_visit()
    assert list_facts("new") == list_facts("new") == ["Has a goat"]


def test_a_fact_is_not_listed_or_passed_over_before_it_is_verified(ada, list_facts, end_visit, sql):
    store_fact(ada, "Has a cat", check_due=True, checked_by=None)
    assert list_facts("new") == []
    sql("UPDATE fact_sightings SET check_due = 0, checked_by = 'scripted'")
    end_visit()
    assert list_facts("new") == ["Has a cat"]


def test_rewordings_and_outdated_facts_are_not_new(ada, list_facts, end_visit):
    old_id = store_fact(ada, "Has a cat")
    list_facts("new")
    end_visit()
    store_fact_link(store_fact(ada, "Has a cat called Pip", message_index=2), old_id, FactRelation.SAME)
    leeds_id = store_fact(ada, "Lives in Leeds", "home")
    store_fact_link(leeds_id, store_fact(ada, "Lives in York", "home", message_index=2), FactRelation.CHANGED)
    assert list_facts("new") == ["Lives in York"]


def test_confirming_or_dismissing_removes_a_fact_from_the_list(ada, list_facts, post_form):
    cat_id, newt_id = store_fact(ada, "Has a cat"), store_fact(ada, "Has a newt")
    post_form(f"/fact/{cat_id}/confirm", "/", next="/")
    post_form(f"/fact/{newt_id}/dismiss", "/", next="/")
    assert list_facts("new") == []
    post_form(f"/fact/{cat_id}/unconfirm", "/", next="/")
    post_form(f"/fact/{newt_id}/restore", "/", next="/")
    assert "Has a cat" in list_facts("new")


def test_marking_as_seen_keeps_later_facts_new_and_can_be_undone(ada, list_facts, get_page, post_form):
    store_fact(ada, "Has a cat")
    url = re.search(r'formaction="(/new/seen/\d+)"', get_page("/"))[1]
    store_fact(ada, "Has a newt")
    undo_url = re.search(r' action="(/new/seen/\d+)"', post_form(url, "/"))[1]
    assert list_facts("new") == ["Has a newt"]
    post_form(undo_url, "/")
    assert list_facts("new") == ["Has a newt", "Has a cat"]


def test_the_most_confident_new_facts_lead_unless_a_run_is_active(ada, list_facts, data_dir):
    store_fact(ada, "Has a cat", confidence=0.9)
    store_fact(ada, "Has a newt", confidence=0.6)
    assert list_facts("new") == ["Has a cat", "Has a newt"]
    with publish_status(data_dir, lambda *_: None):
        assert list_facts("new") == ["Has a newt", "Has a cat"]


def test_an_invalid_visit_file_makes_every_fact_new(ada, list_facts, data_dir):
    store_fact(ada, "Has a cat")
    (data_dir / VISIT_FILE_NAME).write_text('{"seen_fact_id": "x"')
    assert list_facts("new") == ["Has a cat"]


def test_all_new_facts_are_paged(ada, get_page):
    expected = [f"Has pet number {n}" for n in range(33)]
    for text in expected:
        store_fact(ada, text)
    assert 'href="/new"' in get_page("/")
    first_page = get_page("/new")
    second_page = get_page(re.search(r'rel="next" href="([^"]+)"', first_page)[1])
    assert list_link_texts(first_page + second_page, "statement") == expected[::-1]
    assert 'rel="next"' not in second_page


def test_only_likely_doubtful_facts_on_important_topics_are_offered(ada, list_facts, post_form):
    for text, topic, rejection_reason, confidence in (
        ("Has a cat", "pet", "unsupported", 0.3),
        ("Is allergic to nuts", "allergy", "unsupported", 0.45),
        ("Has a son", "child", "unsupported", None),
        ("Has a whale", "pet", "unsupported", 0.01),
        ("Likes tea", "taste", "unsupported", 0.49),
        ("Is at the office", "job", "passing", 0.49),
        ("Lives in Paris", "home", "unsupported", 0.49),
    ):
        store_fact(ada, text, topic, rejection_reason=rejection_reason, confidence=confidence)
    store_fact(ada, "Lives in Lyon", "home", message_index=2)
    assert list_facts("doubtful") == ["Is allergic to nuts", "Has a cat", "Has a son"]
    assert list_facts("new") == ["Lives in Lyon"]
    assert "Has a cat" in post_form("/fact/1/confirm", "/", next="/contact/1")
    assert list_facts("doubtful") == ["Is allergic to nuts", "Has a son"]


def test_birthdays_and_plans_of_the_next_four_weeks_are_in_date_order(ada, get_page, post_form):
    bo, cy = import_exchange("Bo", [1]), import_exchange("Cy", [1])
    store_fact(bo, f"Birthday is {format_day_ahead(9)}", "birthday")
    store_fact(cy, f"Birthday is {format_day_ahead(40)}", "birthday")
    for text, day_count in (("Runs a marathon", 3), ("Visits Rome", 60), ("Sat an exam", -1)):
        store_fact(ada, text, "event", until=(date.today() + timedelta(day_count)).isoformat())
    post_form(
        f"/contact/{cy.contact_id}/facts",
        "/contact/1",
        text=f"Moves on {format_day_ahead(20)}",
        topic="event",
    )
    section = extract_section(get_page("/"), "upcoming")
    assert list_link_texts(section, "person") == ["Ada", "Bo", "Cy"]
    assert list_link_texts(section, "statement") == ["Runs a marathon", f"Moves on {format_day_ahead(20)}"]
    assert "in 9 days" in section and f"/c/{bo.id}/at/" in section


def test_quiet_contacts_are_close_ones_with_an_unusual_silence(ada, get_page, list_quiet_names):
    import_exchange("Weekly", range(70, 400, 7))
    import_exchange("Daily", range(40, 200))
    import_exchange("Monthly", range(70, 430, 30))
    import_exchange("Unanswered", range(40, 200, 3), is_answered=False)
    import_exchange("Member", range(40, 200, 3))
    import_group("Choir", ["Member", "Zed"])
    assert list_quiet_names() == ["Daily", "Weekly"]
    assert "You used to talk about once a week" in get_page("/")


def test_an_old_export_is_not_a_silence(ada, list_quiet_names):
    import_exchange("Bo", range(100, 300, 3), source="whatsapp")
    assert list_quiet_names() == []
    import_exchange("Cy", [1], source="whatsapp")
    assert list_quiet_names() == ["Bo"]


def test_a_chat_that_was_not_exported_again_is_not_a_silence(cli, list_quiet_names, tmp_path):
    def export_chat(name, days_ago, exported_days_ago):
        lines = [
            f"{date.today() - timedelta(day_count):%d/%m/%Y}, 09:00 - {sender}: {name} {day_count}\n"
            for day_count in days_ago
            for sender in (name, "Rob")
        ]
        path = tmp_path / f"WhatsApp Chat with {name}.txt"
        path.write_text("".join(lines))
        os.utime(path, (0, time.time() - timedelta(exported_days_ago).total_seconds()))
        cli("import", path, "--date-order", "dmy")

    export_chat("Bo", range(300, 99, -4), exported_days_ago=99)
    export_chat("Cy", [1], exported_days_ago=0)
    assert list_quiet_names() == []
    export_chat("Bo", range(300, 99, -4), exported_days_ago=0)
    assert list_quiet_names() == ["Bo"]


def test_a_contact_who_moved_to_another_app_is_not_quiet_once_merged(ada, list_quiet_names, cli):
    old, new = import_exchange("Bo", range(100, 300, 3)), import_exchange("Bo", [3], source="whatsapp")
    cli("contacts", "merge", old.contact_id, new.contact_id)
    assert list_quiet_names() == []


def test_a_quiet_contact_can_be_hidden(ada, list_quiet_names, post_form):
    contact_id = import_exchange("Bo", range(100, 300, 3)).contact_id
    assert f"/contact/{contact_id}/quiet/show" in post_form(f"/contact/{contact_id}/quiet/hide", "/")
    assert list_quiet_names() == []
    post_form(f"/contact/{contact_id}/quiet/show", "/")
    assert list_quiet_names() == ["Bo"]


@pytest.mark.parametrize(
    "command", [("contacts", "exclude", "Noor"), ("conversations", "mark", "Noor", "automated")]
)
def test_nobody_excluded_or_automated_is_in_the_digest(ada, get_page, cli, command):
    noor = import_exchange("Noor", range(40, 200, 3))
    store_fact(noor, f"Birthday is {format_day_ahead(2)}", "birthday")
    store_fact(noor, "Has a cat", rejection_reason="unsupported", confidence=0.4)
    section_ids = ("new", "doubtful", "upcoming", "quiet")
    assert all("Noor" in extract_section(get_page("/"), section_id) for section_id in section_ids)
    cli(*command)
    assert "Noor" not in get_page("/").partition("<main")[2] + get_page("/new")


def test_facts_from_a_group_are_listed_only_while_it_is_read(uow_factory, list_facts, cli):
    store_fact(import_group("Choir", ["Zed", "Yan"]), "Has a cat")
    assert list_facts("new") == []
    cli("conversations", "include", "Choir")
    assert list_facts("new") == ["Has a cat"]


def test_names_and_facts_stay_text(uow_factory, get_page):
    store_fact(import_exchange('<i>"x"', [1]), '<b onclick="x">Has a cat')
    page = get_page("/")
    assert "<i>" not in page and "<b onclick" not in page and "Has a cat" in extract_text(page)


def test_filtering_the_chat_list_is_not_a_visit(ada, client, list_facts, end_visit):
    store_fact(ada, "Has a cat")
    fragment = client.get("/?q=ad", headers={"X-Fragment": "chats"}).text
    assert "Ada" in fragment
    assert "Has a cat" not in fragment
    end_visit()
    assert list_facts("new") == ["Has a cat"]
