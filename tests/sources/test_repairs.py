"""Importing an export again repairs what release e8b7231 misparsed, in place. misparsed/make.py wrote the database."""

import gzip
import json

import pytest

from msgbrowse.config import load_settings
from msgbrowse.database.connection import open_database
from msgbrowse.services.unit_of_work import UnitOfWorkFactory
from tests.factories import FactFactory, active_fixtures
from tests.sources.misparsed.make import DATABASE, EXPORTS, OWNER

MESSAGES = """
    SELECT c.source, c.name, c.kind, c.message_count, c.last_ts, position, ts, sender, is_owner, is_system, body,
        extras -> 'event', extras -> 'earlier', extras -> 'edited', extras -> 'attachments',
        extras -> 'attachment_names', extras -> 'reply_to'
    FROM messages JOIN conversations c ON c.id = conversation_id ORDER BY 1, 2, 3, 4, 5, 6, 7, 11
"""
HASHES = "SELECT id, hash FROM messages"


def list_contact_names(cli):
    return sorted(contact["name"] for contact in json.loads(cli("contacts", "list", "--json").stdout))


@pytest.fixture
def database(data_dir):
    """Replaces the empty database. The first command migrates it."""
    data_dir.mkdir()
    (data_dir / "msgbrowse.sqlite").write_bytes(gzip.decompress(DATABASE.read_bytes()))


@pytest.fixture
def import_again(cli):
    return lambda *arguments: cli("import", "--owner", OWNER, *EXPORTS, *arguments).stdout


@pytest.mark.parametrize("arguments", [[], ["--prune"]])
def test_the_repaired_archive_equals_a_fresh_import(arguments, import_again, cli, sql, data_dir):
    misparsed = sql(MESSAGES)
    assert "Added 2 messages" in import_again(*arguments)  # the thread whose file name was truncated
    repaired = sql(MESSAGES), list_contact_names(cli)
    sql("INSERT INTO message_search (message_search) VALUES ('integrity-check')")
    for path in data_dir.glob("msgbrowse.sqlite*"):
        path.unlink()
    import_again()
    assert repaired == (sql(MESSAGES), list_contact_names(cli))
    assert repaired[0] != misparsed


def test_each_id_keeps_its_hash_or_leads_to_the_edited_message(import_again, sql):
    before = set(sql(HASHES))
    edit_ids = sql("SELECT id FROM messages WHERE body LIKE 'I % (edited)' ORDER BY id")
    import_again()
    assert sorted((message_id,) for message_id, _ in before - set(sql(HASHES))) == edit_ids
    redirects = "SELECT body FROM joined_messages j JOIN messages m ON m.id = j.message_id ORDER BY 1"
    assert sql(redirects) == [("I keep bees and hens",)] * 2 + [("I moved to Lisbon in May",)]


def test_a_second_import_changes_nothing(import_again, sql):
    import_again()
    repaired = sql("SELECT * FROM messages")
    assert "updated" not in import_again("--prune")  # which parses unchanged files too
    assert sql("SELECT * FROM messages") == repaired


def test_search_finds_the_repaired_text_only(import_again, cli):
    import_again()
    assert "2018-03-02" in cli("search", "bakery", "--json").stdout
    assert [hit["text"] for hit in json.loads(cli("search", "hens", "--json").stdout)] == [
        "I keep bees and hens"
    ]
    assert "Dana Reyes" in cli("search", "driving", "--json").stdout


def test_a_misdated_thread_is_repaired_from_another_time_zone(import_again, sql, set_time_zone):
    set_time_zone("Asia/Kolkata")
    import_again()
    query = "SELECT min(ts), count(*) FROM messages JOIN conversations c ON c.id = conversation_id WHERE c.name = ?"
    assert sql(query, "Uma Roy") == [("2018-03-02T19:43:20", 7)]


def test_facts_follow_an_edit_to_its_original(import_again, sql, data_dir, monkeypatch):
    [(original_id,), (outdated_id,), (final_id,)] = sql(
        "SELECT id FROM messages WHERE body LIKE 'I keep bee%' ORDER BY id"
    )
    citations = [("Keeps bees", original_id), ("Keeps bees", final_id), ("Keeps only bees", outdated_id)]
    with open_database(data_dir) as database:
        uow_factory = UnitOfWorkFactory(database, load_settings)
        monkeypatch.setitem(active_fixtures, "uow_factory", uow_factory)
        for text, message_id in citations:
            with uow_factory.begin_read() as uow:
                FactFactory(text=text, message=uow.messages.transcripts.get_message(message_id))
    import_again()
    assert sql(
        "SELECT fact, message_id, doubt FROM fact_sightings JOIN contact_facts f ON f.id = fact_id ORDER BY 1"
    ) == [
        ("Keeps bees", original_id, None),
        ("Keeps only bees", original_id, "edited"),
    ]
