"""Permission to send belongs to one conversation, and no other inherits it."""

from datetime import timedelta

import pytest

from tests.privacy.exports import START, make_lines, write_json_lines, write_signal, write_whatsapp

FAMILY = make_lines("Mum", "Dad", "Me")
STRANGERS = make_lines("Cy", "Di", "Me", tag="other")
LATER = START + timedelta(days=400)


@pytest.mark.parametrize("name", ["Family!!", "Family"])
def test_a_later_group_of_a_chosen_name_waits(cli, set_exclusions, run_facts, tmp_path, name):
    cli("import", write_whatsapp(tmp_path, "Family", FAMILY))
    set_exclusions(groups=["Family"])
    cli("import", write_json_lines(tmp_path, "Slack", name, STRANGERS))
    sent = run_facts()
    assert "by Mum" in sent and "by Cy" not in sent
    assert "conversations include 2" in cli("facts", "--dry-run").stdout
    cli("conversations", "include", 2)
    assert "by Cy" in run_facts()


def test_a_waiting_group_can_be_refused(cli, set_exclusions, run_facts, tmp_path):
    set_exclusions(groups=["Family"])
    cli("import", write_whatsapp(tmp_path, "Family", FAMILY))
    cli("import", write_json_lines(tmp_path, "Slack", "Family", STRANGERS))
    assert "Family" in cli("conversations", "waiting").stdout
    cli("conversations", "exclude", 2)
    assert cli("conversations", "waiting").stdout == ""
    sent = run_facts()
    assert "by Mum" in sent and "by Cy" not in sent


def test_an_exact_name_does_not_also_choose_a_similar_one(cli, set_exclusions, run_facts, tmp_path):
    cli("import", write_whatsapp(tmp_path, "Family", FAMILY))
    cli("import", write_json_lines(tmp_path, "Slack", "Family!!", STRANGERS))
    set_exclusions(groups=["Family"])
    sent = run_facts()
    assert "by Mum" in sent and "by Cy" not in sent


def test_an_emptied_settings_file_does_not_reset_the_choice(cli, set_exclusions, run_facts, tmp_path):
    set_exclusions(groups=["Family"])
    cli("import", write_whatsapp(tmp_path, "Family", FAMILY))
    set_exclusions()
    cli("import", write_json_lines(tmp_path, "Slack", "Family", STRANGERS))
    set_exclusions(groups=["Family"])
    assert "by Cy" not in run_facts()


@pytest.fixture
def pruned_sam(cli, tmp_path, extract_every_line):
    """Sam's chat was marked as direct, gave facts, and was then pruned to no messages."""
    write_signal(tmp_path / "a", "Bo", make_lines("Bo", "Me"))
    path = write_signal(tmp_path / "a", "Sam", make_lines("Sam", "Me"))
    cli("import", tmp_path / "a")
    cli("conversations", "mark", "Sam", "direct")
    cli("facts")
    path.unlink()
    cli("import", tmp_path / "a", "--prune")


@pytest.mark.parametrize("directory", ["a", "elsewhere"])
def test_a_group_is_not_taken_for_a_pruned_chat(cli, pruned_sam, run_facts, tmp_path, directory):
    cli("import", write_signal(tmp_path / directory, "Sam", STRANGERS, start=LATER))
    assert "by Cy" not in run_facts()


@pytest.mark.parametrize("directory", ["a", "elsewhere"])
def test_a_namesake_is_not_taken_for_a_pruned_chat(cli, pruned_sam, show_contact, tmp_path, directory):
    cli(
        "import", write_signal(tmp_path / directory, "Sam", make_lines("Sam", "Me", tag="other"), start=LATER)
    )
    cli("facts")
    facts = [fact["fact"] for fact in show_contact(2)["facts"]]
    assert facts and not any("other" in fact for fact in facts)


def test_a_pruned_chat_is_recognized_at_another_path(cli, pruned_sam, sql, tmp_path):
    cli("import", write_signal(tmp_path / "elsewhere", "Sam", make_lines("Sam", "Me", rounds=5)))
    assert sql("SELECT id, message_count FROM conversations WHERE name = 'Sam'") == [(2, 10)]


def test_a_marked_chat_waits_when_new_people_write_in_it(cli, run_facts, tmp_path):
    lines = make_lines("Sam", "Me")
    cli("import", write_signal(tmp_path, "Sam", lines))
    cli("conversations", "mark", "Sam", "direct")
    cli("import", write_signal(tmp_path, "Sam", lines + STRANGERS))
    assert "by Cy" not in run_facts()
    cli("conversations", "mark", 1, "direct", "--yes")
    assert "by Cy" in run_facts()


@pytest.mark.parametrize("order", [(1, 2), (2, 1)])
def test_a_group_joined_with_a_marked_chat_stays_a_group(cli, run_facts, sql, tmp_path, order):
    cli("import", write_signal(tmp_path, "Sam", make_lines("Sam", "Me")))
    cli("import", write_signal(tmp_path, "Crew", STRANGERS, start=LATER))
    cli("conversations", "mark", 1, "direct")
    cli("conversations", "join", *order)
    assert "by Cy" not in run_facts()
    assert sql("SELECT kind FROM conversations") == [("group",)]


def test_conversations_of_two_json_lines_apps_cannot_be_joined(cli, tmp_path):
    cli("import", write_json_lines(tmp_path, "Slack", "Band", FAMILY))
    cli("import", write_json_lines(tmp_path, "Discord", "Choir", STRANGERS))
    assert "two apps" in cli("conversations", "join", "Band", "Choir", code=1).stderr
