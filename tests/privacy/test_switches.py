"""`include` and `exclude` edit config.yaml, and affect only the contact or group that was meant."""

import json

import pytest

from msgbrowse.services.contacts import choices
from tests.privacy.exports import make_lines, write_json_lines


@pytest.fixture(autouse=True)
def namesakes(cli, tmp_path):
    """Contacts 1 and 2 are both called Sam, and conversations 3 and 4 are both called Family."""
    for app in ("Slack", "Discord"):
        cli("import", write_json_lines(tmp_path, app, "Sam", make_lines("Sam", "Me", tag=app), kind="direct"))
    for app in ("Slack", "Discord"):
        cli("import", write_json_lines(tmp_path, app, "Family", make_lines("Mum", "Dad", tag=app)))


@pytest.fixture
def list_read_ids(cli):
    def run():
        rows = json.loads(cli("facts", "--dry-run", "--json").stdout)
        return sorted({row["id"] for row in rows if row["calls"]})

    return run


def test_one_of_two_namesakes_is_switched_off_and_on(cli, configure, data_dir, list_read_ids):
    configure("# my settings\nowner_names: [Me]\n")
    cli("contacts", "exclude", 1)
    assert list_read_ids() == [2]
    assert "Sam (contact 1)" in (data_dir / "config.yaml").read_text()
    cli("contacts", "include", 1)
    assert list_read_ids() == [1, 2]
    text = (data_dir / "config.yaml").read_text()
    assert "# my settings" in text and "Sam" not in text


def test_including_one_namesake_leaves_the_other_excluded(cli, set_exclusions, list_read_ids):
    set_exclusions("Sam")
    cli("contacts", "include", 1)
    assert list_read_ids() == [1]


def test_one_of_two_groups_is_switched_on_and_off(cli, data_dir, list_read_ids):
    cli("conversations", "include", 4)
    assert list_read_ids() == [1, 2, 4]
    cli("conversations", "exclude", 4)
    assert list_read_ids() == [1, 2]
    assert "Family" not in (data_dir / "config.yaml").read_text()


def test_including_one_excluded_group_leaves_the_other_excluded(cli, set_exclusions, list_read_ids):
    set_exclusions("Family", groups=["Family"])
    cli("conversations", "include", 3)
    assert list_read_ids() == [1, 2, 3]


def test_an_entry_from_another_layer_is_locked(cli, monkeypatch, uow_factory):
    monkeypatch.setenv("MSGBROWSE_JOURNAL_EXCLUDE_CONVERSATIONS", "Sam")
    monkeypatch.setenv("MSGBROWSE_FACTS_GROUPS", "[]")
    with uow_factory.begin_read() as uow:
        assert choices.get_contact_choice(uow, 1).locking_layer == "MSGBROWSE_JOURNAL_EXCLUDE_CONVERSATIONS"
        assert choices.get_group_choice(uow, 3).locking_layer == "MSGBROWSE_FACTS_GROUPS"
    assert "MSGBROWSE_FACTS_GROUPS" in cli("conversations", "include", 3, code=1).stderr


def test_excluding_a_merged_contact_covers_both_sides_after_a_split(cli, list_read_ids):
    cli("contacts", "exclude", 1)
    cli("contacts", "merge", 1, 2)
    cli("contacts", "exclude", 1)
    cli("contacts", "split", 2)
    assert list_read_ids() == []
    cli("contacts", "include", 2)
    assert list_read_ids() == [2]


@pytest.mark.parametrize("action", ["exclude", "include"])
def test_the_confirmation_names_what_the_argument_resolved_to(cli, action):
    assert "Sam (contact 2)" in cli("contacts", action, 2).stdout
    assert "Family (conversation 4)" in cli("conversations", action, 4).stdout
