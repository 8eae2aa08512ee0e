"""A group member whose label changes between exports is still the same person."""

from datetime import timedelta

import pytest

from tests.privacy.exports import START, make_lines, relabel, write_messenger, write_whatsapp

OLD = make_lines("Noor Park", "Ada", "Me")
NEW = make_lines("Noor Park", "Ada", "Me", tag="new")
NUMBER = "+1 202-555-0177"

in_each_app = pytest.mark.parametrize("write", [write_whatsapp, write_messenger])


@in_each_app
@pytest.mark.parametrize("label", ["Noor (ex)", NUMBER])
def test_an_excluded_member_stays_excluded(cli, set_exclusions, run_facts, tmp_path, write, label):
    cli("import", write(tmp_path / "a", "Crew", OLD))
    set_exclusions("Noor Park", groups=["Crew"])
    cli("import", write(tmp_path / "b", "Crew", relabel(OLD + NEW, "Noor Park", label)))
    sent = run_facts()
    assert "new note 1 by Ada" in sent and "by Noor" not in sent


def test_the_new_label_excludes_the_old_messages(cli, set_exclusions, run_facts, tmp_path):
    cli("import", write_whatsapp(tmp_path / "a", "Crew", OLD))
    cli("import", write_whatsapp(tmp_path / "b", "Crew", relabel(OLD + NEW, "Noor Park", "Ex")))
    set_exclusions("Ex", groups=["Crew"])
    sent = run_facts()
    assert "by Ada" in sent and "by Noor" not in sent


def test_both_labels_are_one_contact(cli, sql, tmp_path):
    cli("import", write_whatsapp(tmp_path / "a", "Crew", OLD))
    cli("import", write_whatsapp(tmp_path / "b", "Crew", relabel(OLD + NEW, "Noor Park", "Ex")))
    assert sql("SELECT display_name FROM contacts ORDER BY 1") == [("Ada",), ("Noor Park",)]


def test_a_label_that_another_person_took_over_is_not_sent(cli, set_exclusions, run_facts, tmp_path):
    cli("import", write_whatsapp(tmp_path / "a", "Crew", OLD))
    set_exclusions(groups=["Crew"])
    cli("import", write_whatsapp(tmp_path / "b", "Crew", relabel(OLD, "Noor Park", "Ex") + NEW))
    sent = run_facts()
    assert "new note 1 by Ada" in sent and "new note 1 by Noor" not in sent


def test_a_new_label_without_shared_history_waits_for_the_user(cli, set_exclusions, run_facts, tmp_path):
    cli("import", write_messenger(tmp_path / "a", "Crew", OLD))
    set_exclusions("Noor Park", groups=["Crew"])
    later = relabel(OLD + NEW, "Noor Park", "Newcomer")
    cli("import", write_messenger(tmp_path / "b", "Crew", later, first=len(OLD)))
    sent = run_facts()
    assert "new note 1 by Ada" in sent and "by Noor" not in sent
    assert "Newcomer" in cli("conversations", "waiting").stdout
    cli("contacts", "include", "Newcomer")
    sent = run_facts()
    assert "new note 1 by Noor" in sent and "old note 1 by Noor" not in sent


def test_a_newcomer_who_writes_beside_the_excluded_member_is_read(cli, set_exclusions, run_facts, tmp_path):
    cli("import", write_whatsapp(tmp_path / "a", "Crew", OLD))
    set_exclusions("Noor Park", groups=["Crew"])
    cli("import", write_whatsapp(tmp_path / "b", "Crew", OLD + make_lines("Cy", tag="new")))
    assert "by Cy" in run_facts()


@in_each_app
@pytest.mark.parametrize("label", ["Ex", NUMBER])
@pytest.mark.parametrize("shift_hours", [0, 5])
def test_a_forgotten_member_stays_forgotten(cli, list_bodies, tmp_path, write, label, shift_hours):
    cli("import", write(tmp_path / "a", "Crew", OLD))
    cli("contacts", "forget", "Noor Park", "--yes")
    later, start = relabel(OLD + NEW, "Noor Park", label), START + timedelta(hours=shift_hours)
    cli("import", write(tmp_path / "b", "Crew", later, start=start))
    expected = [text for sender, text in OLD + NEW if sender != "Noor Park"]
    assert list_bodies() == expected
    cli("import", write(tmp_path / "c", "Crew", later, start=start, first=len(OLD)))
    assert list_bodies() == expected


def test_one_short_message_identifies_a_forgotten_member(cli, list_bodies, tmp_path):
    lines = [*make_lines("Ada", "Bo", "Me"), ("Noor Park", "ok"), ("Bo", "ok")]
    cli("import", write_whatsapp(tmp_path / "a", "Crew", lines))
    cli("contacts", "forget", "Noor Park", "--yes")
    later = relabel(
        relabel([*lines, ("Noor Park", "secret"), ("Bo", "bye")], "Noor Park", NUMBER), "Bo", "Bob"
    )
    cli("import", write_whatsapp(tmp_path / "b", "Crew", later))
    assert list_bodies()[-2:] == ["ok", "bye"] and list_bodies().count("ok") == 1
