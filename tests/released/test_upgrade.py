"""A database that the released version wrote opens with everything in it. make.py generates it."""

import gzip
import json
from uuid import UUID, uuid5

import pytest
from alembic import command

from msgbrowse.database.connection import DATABASE_FILE_NAME
from msgbrowse.domain.activity import encode_day_mask
from tests.released.make import FIXTURE_DIRECTORY, SETTINGS, write_exports
from tests.test_db import ALEMBIC

EXPECTED = json.loads((FIXTURE_DIRECTORY / "shown.json").read_text("utf-8"))
MESSAGES = "SELECT id, conversation_id, hash, ts, sender, body FROM messages ORDER BY id"

# Wordings that differed only in the name in front are now one fact: (status, times said, pinned, edited).
MAYA_FACTS = {
    "Keeps bees": ("current", 3, True, False),
    "Hates olives": ("dismissed", 2, False, False),
    "Has two cats": ("current", 2, False, True),
    "Speaks Welsh": ("current", 2, False, False),
    "Owns a vineyard": ("current", 1, False, False),
    "Collects stamps": ("doubtful", 1, False, False),
    "Sister is a vet": ("current", 1, False, False),
    "Plays the cello daily": ("current", 2, False, False),
    "Plays the cello": ("repeated", 1, False, False),
    "Loves sailing boats": ("current", 1, False, False),
    "Loves sailing": ("current", 1, False, False),
    "Works at Zenith": ("current", 1, False, False),
    "Works at Acme": ("current", 1, False, False),
    "Lives in Porto": ("current", 1, False, False),
    "Lives in Leeds": ("outdated", 2, False, False),
}


@pytest.fixture
def database(data_dir, configure):
    """Overrides the empty database with the released one. The first command migrates it."""
    configure(json.dumps(SETTINGS))
    (data_dir / DATABASE_FILE_NAME).write_bytes(
        gzip.decompress((FIXTURE_DIRECTORY / "msgbrowse.sqlite.gz").read_bytes())
    )


@pytest.fixture
def show_contact(cli):
    return lambda contact: json.loads(cli("contacts", "show", contact, "--all", "--json").stdout)


def get_fact_states(page):
    return {f["fact"]: (f["status"], f["times_said"], f["pinned"], f["edited"]) for f in page["facts"]}


def select_fields(rows, *names):
    return sorted([row[name] for name in names] for row in rows)


def test_messages_conversations_and_contacts_are_unchanged(cli, sql):
    assert sql("SELECT * FROM alembic_version") == [("0004",)]
    before = sql(MESSAGES)
    names = ("id", "title", "name", "source", "kind", "contact_id", "messages", "excluded")
    listed = json.loads(cli("conversations", "--json").stdout)
    assert select_fields(listed, *names) == select_fields(EXPECTED["conversations"], *names)
    people = json.loads(cli("contacts", "list", "--json").stdout)
    assert select_fields(people, "id", "name") == select_fields(EXPECTED["contacts"], "id", "name")
    assert sql(MESSAGES) == before
    assert sql("PRAGMA foreign_key_check") == []


@pytest.mark.parametrize("before", EXPECTED["contacts"], ids=lambda contact: contact["id"])
def test_each_contact_page_is_unchanged(show_contact, before):
    page = show_contact(before["id"])
    assert set(page["handles"]) >= set(before["handles"])
    names = ("id", "messages", "read_for_facts", "excluded")
    assert select_fields(page["conversations"], *names) == select_fields(before["conversations"], *names)
    if before["name"] == "Aunt Maya":
        assert get_fact_states(page) == MAYA_FACTS
        assert [f["category"] for f in page["facts"] if f["fact"] == "Speaks Welsh"] == ["other"]
    else:
        names = (
            "id",
            "status",
            "category",
            "pinned",
            "superseded_by",
            "source_message_hash",
            "quote",
            "link",
        )
        assert select_fields(page["facts"], *names) == select_fields(before["facts"], *names)
        assert not any(before["name"] in f["fact"].replace(" ", "") for f in page["facts"])


def test_facts_are_found_by_search_under_their_new_wording(cli):
    assert "Has two cats" in cli("search", "two", "cats").stdout
    assert "Keeps bees" in cli("search", "bees").stdout


def test_the_model_is_not_called_again(cli, model):
    cli("facts")
    assert model.calls == []


def test_importing_the_same_exports_again_changes_nothing(cli, sql, show_contact, model, tmp_path):
    before = (
        sql(MESSAGES),
        [show_contact(contact["id"]) for contact in EXPECTED["contacts"] if contact["id"] != 7],
    )
    contacts = sql("SELECT id, display_name FROM contacts")
    write_exports(tmp_path / "exports")
    (tmp_path / "exports" / "signal" / "OldFriend" / "chat.md").unlink()
    cli("import", tmp_path / "exports")
    cli("facts")
    assert (sql(MESSAGES), [show_contact(page["id"]) for page in before[1]]) == before
    assert sql("SELECT id, display_name FROM contacts") == contacts
    assert model.calls == []


def test_a_merge_of_three_can_be_split(cli, show_contact):
    cli("contacts", "split", "+12025550111")
    cli("contacts", "split", 14)
    phone, whatsapp, maya = (
        get_fact_states(show_contact(name)) for name in ("+12025550111", "Maya O", "Aunt Maya")
    )
    assert set(phone) == {"Keeps bees", "Hates olives", "Speaks Welsh"}
    assert set(whatsapp) == {"Has two cats", "Lives in Leeds"}
    assert (phone["Hates olives"][0], whatsapp["Lives in Leeds"][0]) == ("dismissed", "current")
    assert {text: state[0] for text, state in maya.items()} == {
        text: state[0] for text, state in MAYA_FACTS.items()
    }


@pytest.mark.parametrize("side", ["noor@example.org", "NoorPark"])
def test_a_name_given_after_a_merge_still_excludes_both_sides_of_a_split(cli, model, side):
    cli("contacts", "split", side)
    cli("facts", "--reset")
    assert "I keep bees" in model.sent_lines
    assert not any("private" in call.text for call in model.calls)


def test_the_excluded_stay_out_of_a_group_that_is_then_chosen(cli, configure, model):
    configure(json.dumps(SETTINGS | {"facts": {"groups": ["Family"]}}))
    assert "cannot be told from another" in cli("facts", "--dry-run").stdout  # the member without a name
    cli("facts")
    assert sorted(model.sent_lines) == ["Hello", "I have a cat"]


def test_hidden_facts_reappear_when_their_exclusion_is_removed(cli, configure, show_contact, model):
    configure("{}")
    cli("conversations", "mark", "QuizNight", "direct")
    assert list(get_fact_states(show_contact("QuizNight"))) == ["Plays the cello"]
    assert get_fact_states(show_contact("Therapist"))["Speaks Welsh"] == ("current", 1, True, False)
    cli("facts")
    assert model.calls == []


def test_a_downgrade_and_upgrade_loses_nothing(show_contact):
    before = [show_contact(contact["id"]) for contact in EXPECTED["contacts"]]
    command.downgrade(ALEMBIC, "0004")
    assert [show_contact(contact["id"]) for contact in EXPECTED["contacts"]] == before


def test_a_chat_that_may_be_a_misread_group_waits_until_it_is_imported_again(cli, tmp_path):
    def list_waiting_titles():
        return [row["title"] for row in json.loads(cli("conversations", "waiting", "--json").stdout)]

    assert list_waiting_titles() == ["Aunt Maya"]
    assert "0.1.0 may have misread" in cli("facts", "--conversation", "Maya O", code=1).stderr
    write_exports(tmp_path / "exports")
    cli("import", tmp_path / "exports" / "whatsapp")
    assert list_waiting_titles() == []


def test_contacts_keep_their_exported_uids(cli, sql):
    cli("conversations")
    [(archive_id,)] = sql("SELECT uuid FROM archive_id")
    uuids = dict(sql("SELECT id, uuid FROM identities"))
    assert uuids and uuids == {id_: uuid5(UUID(archive_id), str(id_)).hex for id_ in uuids}


def test_the_upgrade_computes_day_masks_and_member_counts(cli, sql):
    cli("conversations")
    for conversation_id, day_mask in sql("SELECT id, day_mask FROM conversations"):
        timestamps = [
            ts for (ts,) in sql("SELECT ts FROM messages WHERE conversation_id = ?", conversation_id)
        ]
        assert day_mask == encode_day_mask(timestamps)
    counts = sql(
        "SELECT p.message_count, (SELECT count(*) FROM messages WHERE conversation_id = c.id AND sender = label "
        "AND NOT is_system) FROM participants p JOIN conversations c ON c.id = conversation_id WHERE is_group"
    )
    assert counts and all(stored == expected for stored, expected in counts)
