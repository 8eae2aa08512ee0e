"""Test that conversations are joined only on strong evidence, or by the user."""

import json
import shutil

import pytest

from tests.cli.test_imports import CELLIST, PLUMBER, rewrite_export, write_whatsapp_chat
from tests.factories import FactFactory, write_signal_export

LONG_HISTORY = [f"Chapter {n} of my year abroad" for n in range(30)]
LATER_MESSAGES = [
    (f"2025-01-01 10:00:0{n}", "Sam", text) for n, text in enumerate(["New phone", "I keep bees"])
]


def get_message(uow_factory, message_id):
    with uow_factory.begin_read() as uow:
        return uow.messages.transcripts.get_message(message_id)


@pytest.fixture
def set_exclusions(configure):
    return lambda *names: configure(json.dumps({"journal": {"exclude_conversations": names}}))


@pytest.fixture
def list_message_counts(sql):
    return lambda: sql("SELECT name, message_count FROM conversations ORDER BY id")


@pytest.fixture
def get_sendable_ids(uow_factory, sql):
    def get_sendable_ids():
        with uow_factory.begin_read() as uow:
            direct = {id_ for (id_,) in sql("SELECT id FROM conversations WHERE kind = 'direct'")}
            return direct - uow.exclusions.conversations.keys()

    return get_sendable_ids


@pytest.fixture
def two_sams(cli, tmp_path):
    old, new = (
        write_signal_export(tmp_path / "old", "Sam", CELLIST),
        write_signal_export(tmp_path / "new", "Sam", LATER_MESSAGES),
    )
    cli("import", old)
    assert "conversations join 1 2" in cli("import", new).stderr
    return old, new


@pytest.mark.parametrize("name", ["AdaLovell", "NoorPark"])
@pytest.mark.parametrize("old_first", [True, False])
def test_renamed_directory_inherits_exclusion(
    cli, tmp_path, set_exclusions, list_message_counts, get_sendable_ids, name, old_first
):
    export = write_signal_export(tmp_path / "export", "AdaPark", LONG_HISTORY)
    set_exclusions("Ada Park")
    if old_first:
        cli("import", export)
    write_signal_export(export, name, [*LONG_HISTORY, "I married"])
    for flags in ([], ["--prune"]):
        cli("import", export, *flags)
        assert list_message_counts() == [(name, 31)] and not get_sendable_ids()


@pytest.mark.parametrize("excluded_first", [True, False])
def test_short_copy_of_excluded_chat_is_held_back(
    cli, tmp_path, set_exclusions, get_sendable_ids, excluded_first
):
    set_exclusions(*["Ada"] * excluded_first)
    cli("import", rewrite_export(tmp_path / "export", Ada=CELLIST, Ann=CELLIST))
    set_exclusions("Ada")
    assert not get_sendable_ids()
    output = cli("facts", "--dry-run").output
    assert "held back" in output and "conversations join 1 2" in output and "contacts decline 1 2" in output
    set_exclusions()
    assert get_sendable_ids() == {1, 2}
    set_exclusions("Ada")
    cli("contacts", "decline", 1, 2)
    assert get_sendable_ids() == {2}


def test_short_copy_of_marked_group_is_held_back(cli, tmp_path, get_sendable_ids):
    cli("import", rewrite_export(tmp_path / "export", Ada=CELLIST))
    cli("conversations", "mark", 1, "group")
    export = rewrite_export(tmp_path / "export", Ada=CELLIST, Ann=CELLIST)
    assert "conversations mark 2 direct" in cli("import", export).stderr
    assert not get_sendable_ids()
    cli("conversations", "mark", 2, "direct")
    assert get_sendable_ids() == {2}


def test_greeting_shared_with_excluded_chat_does_not_block_sending(
    cli, tmp_path, set_exclusions, get_sendable_ids
):
    set_exclusions("Ada")
    cli(
        "import",
        rewrite_export(tmp_path / "export", Ada=["Happy New Year!"], Ann=["Happy New Year!", "New job"]),
    )
    assert get_sendable_ids() == {2}


def write_interleaved_export(export, name, count, second):
    lines = [
        (f"2024-01-01 {n // 60:02}:{n % 60:02}:{second}", name, f"Note {n} of {second}, in full")
        for n in range(count)
    ]
    return write_signal_export(export, name, lines)


@pytest.fixture
def joined_export(cli, tmp_path):
    write_interleaved_export(tmp_path / "export", "Ada", 200, 10)
    cli("import", export := write_interleaved_export(tmp_path / "export", "Ann", 20, 20))
    cli("conversations", "join", "Ada", "Ann")
    shutil.rmtree(export / "Ann")
    return export


def test_renamed_part_of_joined_conversation_is_not_duplicated(cli, sql, joined_export):
    cli("import", write_interleaved_export(joined_export, "Anna", 60, 20))
    assert sql("SELECT message_count FROM conversations") == [(260,)]


def test_pruned_part_is_reimported_into_joined_conversation(cli, list_message_counts, joined_export):
    cli("import", joined_export, "--prune")
    assert list_message_counts() == [("Ada", 200)]
    cli("import", write_interleaved_export(joined_export, "Ann", 20, 20))
    assert list_message_counts() == [("Ada", 220)]


def test_namesake_at_path_of_joined_part_stays_separate(cli, list_message_counts, joined_export):
    cli("import", write_interleaved_export(joined_export, "Ann", 20, 30))
    assert list_message_counts() == [("Ada", 220), ("Ann", 20)]


def test_pruning_deletes_cached_previews(cli, tmp_path, data_dir):
    cli("import", rewrite_export(tmp_path / "export", Ada=CELLIST))
    (thumbnails := data_dir / "thumbnails").mkdir()
    (thumbnails / "picture.webp").touch()
    cli("import", tmp_path / "export", "--prune")
    assert thumbnails.exists()
    cli("import", rewrite_export(tmp_path / "export", Ada=CELLIST[:-1]), "--prune")
    assert not thumbnails.exists()


@pytest.mark.parametrize("second", ["Bob", "Ann"])
def test_shared_greeting_at_boundary_does_not_join(cli, tmp_path, list_message_counts, second):
    greeting = "01/01/2025, 00:01 - {}: Happy New Year!\n01/01/2025, 00:01 - Robin: Happy New Year!\n"
    texts = (
        "30/12/2024, 10:00 - {}: I sold the boat\n" + greeting,
        greeting + "13/01/2025, 10:00 - {}: New job\n",
    )
    for n, (name, text) in enumerate(zip(("Ann", second), texts, strict=True)):
        (path := tmp_path / f"WhatsApp Chat with {name} ({n + 1}).txt").write_text(text.format(name, name))
        cli("import", path)
    assert list_message_counts() == [("Ann", 3), (second, 3)]
    assert json.loads(cli("conversations", "suggest", "--json").stdout)[0]["other_id"] == 2


def test_namesake_at_same_path_is_not_joined_and_prunes_nothing(cli, tmp_path, list_message_counts):
    cli("import", write_whatsapp_chat(tmp_path / "in", "Sam", range(13, 16)))
    cli("import", write_whatsapp_chat(tmp_path / "in", "Sam", range(20, 22)), "--prune")
    assert list_message_counts() == [("Sam", 3), ("Sam", 2)]


def test_single_message_conversation_is_extended(cli, tmp_path, list_message_counts):
    for last in (14, 15):
        cli("import", write_whatsapp_chat(tmp_path / str(last), "Sam", range(13, last)))
    assert list_message_counts() == [("Sam", 2)]


def test_declined_pair_is_not_suggested(cli, two_sams):
    cli("contacts", "decline", 1, 2)
    assert json.loads(cli("conversations", "suggest", "--json").stdout) == []


def test_join_preserves_messages_facts_and_later_imports(
    cli, sql, uow_factory, list_message_counts, two_sams
):
    before = sql("SELECT id, hash FROM messages ORDER BY id")
    for message_id in (1, 5):
        FactFactory(message=get_message(uow_factory, message_id), text="Keeps bees")
    cli("fact", "pin", 1)
    cli("fact", "dismiss", 2)
    cli("contacts", "rename", 1, "Sam Ito")
    cli("conversations", "join", 2, 1)
    assert sql("SELECT id, hash FROM messages WHERE conversation_id = 2 ORDER BY position") == before
    assert sql("SELECT id, display_name FROM contacts") == [(2, "Sam Ito")]
    assert sql("SELECT conversation_id, identity_id FROM fact_sightings") == [(2, 2)] * 2
    assert sql("SELECT pinned, dismissed FROM fact_decisions") == [(1, 1)]
    assert [hit["conversation_id"] for hit in json.loads(cli("search", "cello", "--json").stdout)] == [2]
    assert "cannot be split" in cli("contacts", "split", 2, code=1).stderr

    old, new = two_sams
    cli("import", write_signal_export(old, "Sam", [*CELLIST, "One more", "And another"]))
    cli(
        "import",
        write_signal_export(new, "Sam", [*LATER_MESSAGES, ("2025-02-01 10:00:00", "Sam", "Swarm!")]),
        "--prune",
    )
    shutil.rmtree(new)
    cli("import", old, "--prune")
    assert list_message_counts() == [("Sam", 8)]
    assert sql("PRAGMA foreign_key_check") == []


def test_join_removes_duplicates_and_redirects_old_urls(
    cli, sql, uow_factory, tmp_path, set_exclusions, get_sendable_ids, client
):
    cli("import", rewrite_export(tmp_path / "export", Ada=CELLIST, Ann=[*CELLIST, "Only here"]))
    FactFactory(message=get_message(uow_factory, 4))
    cli("conversations", "join", "Ada", "Ann")
    assert sql("SELECT id FROM messages ORDER BY position") == [(1,), (2,), (3,), (7,)]
    assert sql("SELECT message_id, message_hash FROM fact_sightings") == sql(
        "SELECT id, hash FROM messages WHERE id = 1"
    )
    for old, new in (("/c/2", "/c/1"), ("/c/2/at/4", "/c/1/at/1"), ("/c/2/at/7", "/c/1/at/7")):
        assert client.get(old).location == new
    assert client.get("/c/3").status_code == 404
    cli("import", tmp_path / "export", "--prune")
    assert sql("SELECT name, message_count FROM conversations") == [("Ada", 4)]
    for name in ("Ada", "Ann"):
        set_exclusions(name)
        assert not get_sendable_ids()


def test_join_keeps_unprocessed_messages_pending(cli, sql, two_sams):
    sql(
        "INSERT INTO fact_state (conversation_id, last_message_hash, model, last_message_id, messages_read) "
        "SELECT conversation_id, hash, 'm', id, 1 FROM messages WHERE id IN (1, 4)"
    )
    cli("conversations", "join", 1, 2)
    assert sql("SELECT conversation_id, last_message_id, messages_read FROM fact_state") == [(1, 4, 4)]
    assert sql("SELECT message_id, failure FROM fact_skips") == [(3, None)]


@pytest.mark.parametrize("merge", [(1, 2), (2, 1), (3, 1, 2), (3, 2), (2, 3)])
def test_split_after_join_keeps_conversation_intact(cli, sql, tmp_path, two_sams, merge):
    cli("import", rewrite_export(tmp_path / "third", Ben=PLUMBER))
    cli("contacts", "merge", *merge)
    cli("conversations", "join", 1, 2)
    if 3 in merge:
        cli("contacts", "split", 3)
    assert sql("SELECT count(DISTINCT contact_id), count(*) FROM identities") == [(2, 2)]
    assert sql("SELECT count(DISTINCT contact_id) FROM conversations") == [(2,)]


def test_invalid_joins_are_rejected(cli, tmp_path, two_sams):
    cli("import", write_whatsapp_chat(tmp_path / "in", "Sam", range(13, 16)))
    assert "contacts merge" in cli("conversations", "join", 1, 3, code=1).stderr
    assert "Both are" in cli("conversations", "join", 1, 1, code=1).stderr


def test_held_chat_stays_blocked_after_excluded_contact_is_forgotten(
    cli, tmp_path, set_exclusions, get_sendable_ids
):
    cli("import", rewrite_export(tmp_path / "export", Ada=CELLIST, Ann=CELLIST))
    set_exclusions("Ada")
    cli("contacts", "forget", "Ada", "--yes")
    assert get_sendable_ids() == set()
