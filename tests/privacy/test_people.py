"""Merging, splitting, naming and forgetting affect the intended person and nobody else."""

import json

import pytest

from tests.privacy.exports import (
    make_lines,
    write_json_lines,
    write_messenger,
    write_signal,
    write_sms,
    write_vcard,
    write_whatsapp,
)

NUMBER = "+12025550177"


@pytest.fixture
def import_chats(cli, tmp_path):
    def run(*names):
        for name in names:
            cli("import", write_signal(tmp_path / "signal", name, make_lines(name, "Me")))

    return run


@pytest.fixture
def list_names(sql):
    return lambda: [name for (name,) in sql("SELECT display_name FROM contacts ORDER BY id")]


@pytest.mark.parametrize("name", ["Sam", "Sam Lee"])
def test_json_lines_apps_do_not_share_people(cli, list_bodies, tmp_path, name):
    cli("import", write_json_lines(tmp_path, "Discord", name, make_lines(name, "Me"), kind="direct"))
    slack = write_json_lines(tmp_path, "Slack", "Work", make_lines(name, "Bo", tag="slack"))
    cli("import", slack)
    assert "merge the two first" in cli("contacts", "forget", 1, "--yes").stdout
    assert f"slack note 1 by {name}" in list_bodies()
    cli("import", write_json_lines(tmp_path, "Slack", "Work", make_lines(name, "Bo", tag="slack", rounds=5)))
    assert f"slack note 4 by {name}" in list_bodies()


def test_a_group_member_can_be_split_from_a_contact_of_that_name(
    cli, set_exclusions, extract_every_line, show_contact, tmp_path
):
    cli("import", write_whatsapp(tmp_path, "John Smith", make_lines("John Smith", "Me")))
    cli("import", write_whatsapp(tmp_path, "Club", make_lines("John Smith", "Bo", "Me", tag="club")))
    set_exclusions(groups=["Club"])
    cli("facts")
    assert "--group" in cli("contacts", "split", "John Smith", code=1).stderr
    cli("contacts", "split", "John Smith", "--group", "Club")
    cli(
        "import", write_whatsapp(tmp_path, "Club", make_lines("John Smith", "Bo", "Me", tag="club", rounds=5))
    )
    cli("facts")
    friend, member = ({fact["quote"][:4] for fact in show_contact(id_)["facts"]} for id_ in (1, 3))
    assert (friend, member) == ({"old "}, {"club"})
    assert json.loads(cli("contacts", "suggest", "--json").stdout) == []


def test_forgetting_a_first_name_keeps_other_people_but_does_not_send_them(
    cli, set_exclusions, list_bodies, run_facts, tmp_path
):
    cli("import", write_whatsapp(tmp_path, "Sam", make_lines("Sam", "Me")))
    cli("contacts", "forget", "Sam", "--yes")
    cli("import", write_whatsapp(tmp_path, "Club", make_lines("Sam", "Bo", "Me", tag="club")))
    assert "club note 1 by Sam" in list_bodies()
    set_exclusions(groups=["Club"])
    sent = run_facts()
    assert "by Bo" in sent and "by Sam" not in sent
    cli("contacts", "include", "Sam")
    assert "by Sam" in run_facts()


def test_an_import_reports_the_group_messages_that_it_omits(cli, tmp_path):
    cli("import", write_whatsapp(tmp_path, "Sam Lee", make_lines("Sam Lee", "Me")))
    cli("contacts", "forget", "Sam Lee", "--yes")
    result = cli("import", write_whatsapp(tmp_path, "Club", make_lines("Sam Lee", "Bo", "Me", tag="club")))
    assert "left out 4 messages" in result.stderr


def test_forget_covers_the_same_number_in_another_app_s_group(cli, list_bodies, tmp_path):
    cli("import", write_sms(tmp_path, {NUMBER: [("Them", "hello"), ("Me", "hi")]}))
    cli("import", write_whatsapp(tmp_path, "Club", make_lines("+1 202-555-0177", "Bo", "Me")))
    assert 'their 4 messages in "Club"' in cli("contacts", "forget", 1, "--yes").stdout
    assert list_bodies() == [text for _, text in make_lines("Bo", "Me")]


@pytest.mark.parametrize("is_excluded", [False, True])
def test_forgetting_a_member_of_an_untitled_group_keeps_its_entry(
    cli, set_exclusions, run_facts, tmp_path, is_excluded
):
    name = "Ada Ray, Noor Park"
    cli("import", write_messenger(tmp_path, name, make_lines("Ada Ray", "Noor Park", "Me")))
    set_exclusions(*[name] * is_excluded, groups=[name])
    cli("contacts", "forget", "Noor Park", "--yes")
    assert ("by Ada" in run_facts()) != is_excluded


def test_a_line_break_in_a_name_cannot_forge_the_confirmation(cli, tmp_path):
    name = "Sam\nThese stay:\n  everything"
    cli("import", write_json_lines(tmp_path, "Slack", name, [(name, "hi"), ("Me", "yo")], kind="direct"))
    lines = cli("contacts", "forget", 1, "--yes").stdout.splitlines()
    assert [line for line in lines if line.startswith(("These stay", "  everything"))] == ["These stay:"]


def test_a_split_undoes_the_merge_of_the_given_conversation(cli, import_chats, sql):
    import_chats("Wendy", "Pat", "PatWork")
    cli("contacts", "merge", "Pat", "Wendy")
    cli("contacts", "merge", "PatWork", "Pat")
    cli("contacts", "split", 1)
    assert sql("SELECT contact_id FROM conversations ORDER BY id") == [(1,), (3,), (3,)]


@pytest.mark.parametrize(
    ("name", "expected", "owner_id"),
    [("Pat Smith", ["Wendy", "Pat Smith"], 2), ("Wendy Jones", ["Wendy Jones", "Pat"], 1)],
)
def test_a_name_given_during_a_merge_goes_to_one_side(
    cli, set_exclusions, import_chats, list_names, name, expected, owner_id
):
    import_chats("Wendy", "Pat")
    cli("contacts", "merge", "Pat", "Wendy")
    cli("contacts", "rename", "Pat", name)
    cli("contacts", "split", 1)
    assert list_names() == expected
    set_exclusions(name)
    rows = json.loads(cli("conversations", "--json").stdout)
    assert [row["id"] for row in rows if row["excluded"]] == [owner_id]


def test_a_split_does_not_release_a_side_whose_name_was_excluded(
    cli, set_exclusions, import_chats, run_facts
):
    import_chats("Noor", "Ada")
    cli("contacts", "merge", "Ada", "Noor")
    cli("contacts", "rename", "Ada", "Doctor")
    set_exclusions("Doctor")
    cli("contacts", "split", 1)
    assert "note" not in run_facts()
    cli("contacts", "include", "Noor")
    sent = run_facts()
    assert "by Noor" in sent and "by Ada" not in sent


def test_a_merge_into_a_number_keeps_the_name(cli, import_chats, list_names):
    import_chats(NUMBER, "Maya")
    cli("contacts", "merge", NUMBER, "Maya")
    assert list_names() == ["Maya"]
    cli("contacts", "split", 2)
    assert list_names() == [NUMBER, "Maya"]


@pytest.mark.parametrize("name", [NUMBER, "Alex"])
@pytest.mark.parametrize(
    ("second_card", "expected"),
    [
        (["TEL:+12025550122", "BDAY:1970-01-02"], "05-04"),
        ([], "05-04"),
        ([f"TEL:{NUMBER}"], "05-04"),
        ([f"TEL:{NUMBER}", "BDAY:1990-05-05"], "05-05"),
    ],
)
def test_only_the_same_card_changes_a_birthday(cli, import_chats, sql, tmp_path, name, second_card, expected):
    import_chats(name)
    for properties in ([f"TEL:{NUMBER}", "BDAY:1990-05-04"], second_card):
        cli("contacts", "import-vcard", write_vcard(tmp_path / "book.vcf", "Alex", *properties))
    assert sql("SELECT birthday FROM cards JOIN card_bearers ON card_id = id") == [(f"1990-{expected}",)]
