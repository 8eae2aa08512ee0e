"""An export that starts with the stored messages is not aligned, and gives the same database as if it were."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.generate import generate_conversations
from benchmarks.writers import OWNER_NAME, WRITERS
from msgbrowse.cli import main
from msgbrowse.database.connection import DATABASE_FILE_NAME
from msgbrowse.repositories.messages import MessageRepository
from msgbrowse.services.importing.prefix import match_prefix
from tests.factories import ConversationFactory, ParsedMessageFactory, list_stored_messages

CONVERSATION_COUNT = 10  # the tenth is a group
MESSAGE_COUNT = 400
RANGE_LENGTH = 7  # so that a short conversation has several ranges
COMMANDS = {
    "forget": ("contacts", "forget", "2", "--yes"),
    "exclude": ("contacts", "exclude", "3"),
    "mark": ("conversations", "mark", "1", "group"),
}
# Each returns the messages that replace one message of an export.
CHANGES = {
    "none": lambda m: [m],
    "repeat": lambda m: [m, m],
    "delete": lambda m: [],
    "edit": lambda m: [m._replace(body=m.body and m.body + " again")],
    "react": lambda m: [m if m.is_system else m._replace(extras={"reactions": [["Me", "👍"]]})],
}
import_steps = st.fixed_dictionaries(
    {
        "appended_count": st.integers(0, 5),
        "change": st.just("none") | st.sampled_from(sorted(CHANGES)),
        "changed_offset": st.integers(1, 5),  # from the end
        "options": st.sampled_from([(), (), ("--prune",), ("--owner", "Ada Bababa")]),
        "command": st.none() | st.sampled_from(sorted(COMMANDS)),
    }
)


@pytest.fixture(autouse=True, scope="module")
def use_short_ranges():
    with patch("msgbrowse.repositories.imports._COMPARED_RANGE_LENGTH", RANGE_LENGTH):
        yield


def create_data_dir(path, database_file):
    path.mkdir()
    shutil.copy(database_file, path / DATABASE_FILE_NAME)
    return path


def run_command(data_dir, *arguments):
    result = CliRunner().invoke(
        main, ["--data-dir", *map(str, (data_dir, *arguments))], catch_exceptions=False
    )
    return result.exit_code, result.output


def run_import(data_dir, export, *options):
    exit_code, output = run_command(data_dir, "import", export, "--owner", OWNER_NAME, *options)
    assert exit_code == 0, output
    return output


def write_export(directory, format, chats):
    shutil.rmtree(directory, ignore_errors=True)
    WRITERS[format](directory, chats)
    return directory


def dump_database(data_dir):
    """Return the rows of every table and the entries of the search index, without the identities' random UUIDs."""
    with closing(sqlite3.connect(data_dir / DATABASE_FILE_NAME)) as connection:
        connection.execute("UPDATE identities SET uuid = id")  # never committed
        connection.execute("CREATE VIRTUAL TABLE temp.tokens USING fts5vocab(main, message_search, instance)")
        tables = connection.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'message_search%'"
        ).fetchall()
        return {
            name: connection.execute(f"SELECT * FROM {name}").fetchall() for [name] in [*tables, ["tokens"]]
        }


@pytest.mark.parametrize("format", ["signal-md", "whatsapp-android", "telegram"])
@settings(max_examples=4)
@given(seed=st.integers(0, 1000), steps=st.lists(import_steps, min_size=2, max_size=4))
def test_any_import_gives_the_same_database_as_alignment(migrated_file, format, seed, steps):
    chats = list(generate_conversations(MESSAGE_COUNT, CONVERSATION_COUNT, seed))
    exported = [replace(chat, messages=chat.messages[:10]) for chat in chats]
    unexported = [chat.messages[10:] for chat in chats]
    with TemporaryDirectory() as name:
        directory = Path(name)
        data_dir = create_data_dir(directory / "data", migrated_file)
        run_import(data_dir, write_export(directory / "export", format, exported))
        for index, step in enumerate(steps):
            if step["command"]:
                run_command(data_dir, *COMMANDS[step["command"]])
            for chat, pending in zip(exported, unexported, strict=True):
                changed_index = len(chat.messages) - step["changed_offset"]
                chat.messages[changed_index : changed_index + 1] = CHANGES[step["change"]](
                    chat.messages[changed_index]
                )
                chat.messages += pending[: step["appended_count"]]
                del pending[: step["appended_count"]]
            export = write_export(directory / "export", format, exported)
            aligned_data_dir = shutil.copytree(data_dir, directory / f"aligned-{index}")

            output = run_import(data_dir, export, *step["options"])
            with patch("msgbrowse.services.importing.matching.match_prefix", return_value=None):
                expected_output = run_import(aligned_data_dir, export, *step["options"])

            assert output == expected_output
            assert dump_database(data_dir) == dump_database(aligned_data_dir)


@pytest.mark.parametrize("format", WRITERS)
def test_appending_loads_no_stored_message_and_equals_one_import(migrated_file, tmp_path, format):
    [chat] = generate_conversations(MESSAGE_COUNT, 1, seed=1)
    appended, whole = (create_data_dir(tmp_path / name, migrated_file) for name in ("appended", "whole"))
    with patch.object(MessageRepository, "list_messages", side_effect=AssertionError):
        for length in (100, 101, 101, MESSAGE_COUNT):
            export = write_export(
                tmp_path / "export", format, [replace(chat, messages=chat.messages[:length])]
            )
            run_import(appended, export)
    run_import(whole, export)

    actual, expected = dump_database(appended), dump_database(whole)
    assert len(actual["messages"]) == MESSAGE_COUNT
    for table in ("messages", "tokens", "conversations", "conversation_months"):
        assert actual[table] == expected[table]


@pytest.mark.parametrize("index", [0, RANGE_LENGTH - 1, RANGE_LENGTH, 2 * RANGE_LENGTH])
@pytest.mark.parametrize(
    "fields",
    [
        {"ts": "2020-01-01T09:00:00"},
        {"sender": None},
        {"is_owner": True},
        {"is_system": True},
        {"body": "other"},
        {"extras": {"edited": True}},
    ],
)
def test_a_difference_in_any_field_is_no_prefix(uow_factory, index, fields):
    messages = ParsedMessageFactory.build_batch(2 * RANGE_LENGTH + 1)
    conversation = ConversationFactory(messages=messages)
    changed = [*messages[:index], messages[index]._replace(**fields), *messages[index + 1 :]]
    with uow_factory.begin_read() as uow:
        assert match_prefix(uow, conversation.id, messages)
        assert match_prefix(uow, conversation.id, messages[:-1]) is None
        assert match_prefix(uow, conversation.id, changed) is None


def test_escaped_characters_are_compared_equal(uow_factory):
    text = "".join(map(chr, range(1, 0x100))) + "\u2028👍"
    messages = [ParsedMessageFactory(body=text, extras={"quoted": text})]
    conversation = ConversationFactory(messages=messages)
    with uow_factory.begin_read() as uow:
        assert match_prefix(uow, conversation.id, messages)


@pytest.mark.usefixtures("uow_factory")
def test_an_appended_repeat_gets_the_hash_that_one_import_gives_it(sql):
    message = ParsedMessageFactory()
    expected_hashes = [
        m.hash for m in list_stored_messages(ConversationFactory(name="Ada", messages=[message] * 3))
    ]
    sql("UPDATE conversations SET key = 'other', source = 'sms'")
    for count in (1, 2, 3):
        conversation = ConversationFactory(name="Ada", messages=[message] * count)
    assert [m.hash for m in list_stored_messages(conversation)] == expected_hashes
