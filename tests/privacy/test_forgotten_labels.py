"""Forgetting a person follows them to a new label, and releases nobody who was held back because of them."""

from datetime import timedelta

import pytest

from tests.privacy.exports import START, make_lines, relabel, write_json_lines, write_sms, write_whatsapp

NUMBER = "+44 7700 900555"
LATER = START + timedelta(30)
CHOIR = make_lines("Ines Roth") + make_lines("Me", "Tom", "Uma", rounds=6)


@pytest.mark.parametrize("label", [NUMBER, "Do Not Answer"])
@pytest.mark.parametrize("old_chat", ["Choir", "Ines Roth"])
@pytest.mark.parametrize("new_group", ["Allotment", "Rowing"])  # parsed before and after the revealing file
def test_a_revealed_label_applies_to_the_whole_import(cli, list_bodies, tmp_path, label, old_chat, new_group):
    old_lines = CHOIR if old_chat == "Choir" else make_lines("Ines Roth", "Me")
    cli("import", write_whatsapp(tmp_path / "a", old_chat, old_lines))
    cli("contacts", "forget", "Ines Roth", "--yes")
    write_whatsapp(
        tmp_path / "b", old_chat.replace("Ines Roth", label), relabel(old_lines, "Ines Roth", label)
    )
    write_whatsapp(tmp_path / "b", new_group, make_lines(label, "Me", "Bo", "Cy", tag="new"), start=LATER)
    cli("import", tmp_path / "b")
    assert {body.partition(" by ")[2] for body in list_bodies()} <= {"Me", "Tom", "Uma", "Bo", "Cy"}
    assert "new note 1 by Bo" in list_bodies()


@pytest.mark.parametrize("is_forgotten_first", [True, False])
def test_a_new_member_who_may_be_them_waits(cli, set_exclusions, run_facts, tmp_path, is_forgotten_first):
    cli("import", write_whatsapp(tmp_path / "a", "Choir", CHOIR))
    set_exclusions(groups=["Choir"])
    later_export = write_whatsapp(tmp_path / "b", "Choir", CHOIR + make_lines("Ex", "Me", tag="new"), first=4)
    commands = [("import", later_export), ("contacts", "forget", "Ines Roth", "--yes")]
    for command in reversed(commands) if is_forgotten_first else commands:
        cli(*command)
    sent = run_facts()
    assert "by Tom" in sent and "by Ex" not in sent
    assert "Ex" in cli("conversations", "waiting").stdout
    cli("contacts", "include", "Ex")
    assert "by Ex" in run_facts()


def test_a_newcomer_beside_their_old_lines_is_read(cli, set_exclusions, run_facts, tmp_path):
    cli("import", write_whatsapp(tmp_path / "a", "Choir", CHOIR))
    set_exclusions(groups=["Choir"])
    cli("contacts", "forget", "Ines Roth", "--yes")
    cli("import", write_whatsapp(tmp_path / "b", "Choir", CHOIR + make_lines("Bo", tag="new")))
    assert "by Bo" in run_facts()


def write_direct_chat(directory, app, name="Sam"):
    return write_json_lines(directory, app, name, make_lines(name, "Me", tag=app), kind="direct")


def test_unforget_does_not_release_a_switched_off_namesake(cli, model, run_facts, tmp_path):
    export = tmp_path / "export"
    for app in ("Slack", "Discord"):
        cli("import", write_direct_chat(export, app))
    cli("contacts", "exclude", 1)
    cli("contacts", "forget", 1, "--yes")
    assert "Discord note" in run_facts()
    cli("contacts", "unforget", "Sam")
    cli("import", export)
    model.calls.clear()
    assert "Sam (contact 1)" in cli("facts", code=1).output
    assert not model.calls


def test_forget_keeps_holding_the_number_of_a_switched_off_contact(cli, run_facts, tmp_path):
    cli("import", write_whatsapp(tmp_path, NUMBER, make_lines(NUMBER, "Me")))
    threads = {"+447700900555": make_lines("Ines", "Me"), "+447700900111": make_lines("Tom", "Me")}
    cli("import", write_sms(tmp_path, threads))
    cli("contacts", "exclude", 1)
    cli("contacts", "forget", 1, "--yes")
    sent = run_facts()
    assert "by Tom" in sent and "by Ines" not in sent


def test_switching_off_every_namesake_covers_a_later_app(cli, run_facts, tmp_path):
    for app in ("Slack", "Discord"):
        cli("import", write_direct_chat(tmp_path, app))
    cli("contacts", "exclude", 1)
    cli("contacts", "exclude", 2)
    cli("import", write_direct_chat(tmp_path, "Matrix"), write_direct_chat(tmp_path, "Zulip", "Tom"))
    sent = run_facts()
    assert "by Tom" in sent and "by Sam" not in sent
    cli("contacts", "include", 2)
    sent = run_facts()
    assert "Discord note" in sent and "Slack note" not in sent and "Matrix note" not in sent
