"""The extraction cursor: each message is sent in one run, and not again in the next."""

import pytest
from sqlalchemy import Engine, event

from msgbrowse.repositories.extraction import ExtractionRepository
from tests.factories import ConversationFactory, ParsedMessageFactory
from tests.model_server import build_error_response


def test_only_the_contacts_real_messages_are_numbered(cli, uow_factory, model):
    blank, notice, owner_message = (
        ParsedMessageFactory(body=" \n"),
        ParsedMessageFactory(notice=True),
        ParsedMessageFactory(from_owner=True),
    )
    ConversationFactory(messages=[blank, notice, owner_message, ParsedMessageFactory(body="I keep bees")])
    cli("facts")
    assert model.sent_lines == ["I keep bees"]


def test_a_finished_cursor_is_the_last_real_message_and_counts_every_kind(
    cli, uow_factory, model, sql, list_cursor_bodies
):
    ConversationFactory(
        messages=[
            ParsedMessageFactory(),
            ParsedMessageFactory(from_owner=True, body="bye"),
            ParsedMessageFactory(notice=True),
        ]
    )
    cli("facts")
    assert list_cursor_bodies() == ["bye"]
    assert sql("SELECT messages_read FROM fact_state") == [(3,)]


def test_a_question_before_the_cursor_accompanies_its_later_answer(cli, import_conversation, model):
    history = ["hello", ("Me", "Where do you live now?")]
    import_conversation("Ada", history)
    cli("facts")
    import_conversation("Ada", [*history, "Lisbon"])
    cli("facts")
    assert model.calls[-1].lines == ["Lisbon"]
    assert "Where do you live now?" in model.calls[-1].text


def test_new_messages_of_the_owner_move_the_cursor_without_a_call(
    cli, import_conversation, model, list_cursor_bodies
):
    import_conversation("Ada", ["hello"])
    cli("facts")
    import_conversation("Ada", ["hello", ("Me", "bye")])
    assert "Nothing new" in cli("facts").stdout
    assert (len(model.calls), list_cursor_bodies()) == (1, ["bye"])


def test_older_history_is_read_without_the_rest(cli, import_conversation, model):
    import_conversation("Ada", [("2024-05-01 10:00:00", "Ada", "recent")])
    cli("facts")
    import_conversation(
        "Ada", [("2020-01-01 10:00:00", "Ada", "ancient"), ("2024-05-01 10:00:00", "Ada", "recent")]
    )
    cli("facts")
    assert model.sent_lines == ["recent", "ancient"]


def test_another_model_starts_from_the_first_message(cli, import_conversation, model, monkeypatch, sql):
    import_conversation("Ada", ["one", "two"])
    cli("facts")
    monkeypatch.setenv("MSGBROWSE_LLM_CHAT_MODEL", "other")
    cli("facts")
    assert model.sent_lines == ["one", "two"] * 2
    assert sql("SELECT model FROM fact_state") == [("other",)]


@pytest.mark.parametrize(
    ("change", "read_again"),
    [
        ("last_message_hash = 'gone'", ["one", "two"]),
        ("last_message_id = 999", []),
        ("last_message_hash = (SELECT hash FROM messages WHERE body = 'one')", ["two"]),
    ],
)
def test_the_hash_decides_where_a_run_resumes(
    cli, import_conversation, model, sql, list_cursor_bodies, change, read_again
):
    import_conversation("Ada", ["one", "two"])
    cli("facts")
    sql(f"UPDATE fact_state SET {change}")
    cli("facts")
    assert model.sent_lines[2:] == read_again
    assert list_cursor_bodies() == ["two"]


def test_a_prune_and_an_import_that_cancel_out_are_noticed(cli, import_conversation, model):
    one, two, three = ((f"2024-05-0{day} 10:00:00", "Ada", f"day {day}") for day in (1, 2, 3))
    import_conversation("Ada", [one, two])
    cli("facts")
    import_conversation("Ada", [two, three], "--prune")
    cli("facts")
    assert model.sent_lines[2:] == ["day 3"]


def test_a_run_with_nothing_new_reads_no_conversation(cli, import_conversation, model, sql):
    import_conversation("Ada", ["one"])
    cli("facts")
    import_conversation("Bea", ["two"])
    cli("facts")
    statements = []

    def record_statement(_connection, _cursor, statement, *_):
        statements.append(statement)

    event.listen(Engine, "before_cursor_execute", record_statement)
    cli("facts")
    event.remove(Engine, "before_cursor_execute", record_statement)
    assert not [s for s in statements if "FROM messages WHERE" in s or s.startswith(("UPDATE", "INSERT"))]
    assert sql("SELECT DISTINCT checked_through FROM fact_state") == sql("SELECT max(id) FROM messages")


def test_an_edited_message_is_read_again_once(cli, import_conversation, model, sql):
    import_conversation("Ada", ["one", ("Me", "mine"), "two", "three"])
    cli("facts")
    sql("INSERT INTO fact_skips (message_id) SELECT id FROM messages WHERE body IN ('two', 'mine')")
    cli("facts")
    cli("facts")
    assert model.sent_lines[3:] == ["two"]
    assert sql("SELECT * FROM fact_skips") == []


def test_a_long_message_goes_in_parts_and_stays_queued_until_the_last(
    cli, import_conversation, model, list_queued_bodies
):
    long = " ".join(f"word{number}" for number in range(3000))
    import_conversation("Ada", [long, "last"])
    model.enqueue_replies([], [], build_error_response(401))
    cli("facts", "--concurrency", 1, code=1)
    assert list_queued_bodies() == [long]
    model.calls.clear()
    cli("facts", "--concurrency", 1)
    assert " ".join(model.sent_lines) == long


def test_facts_and_cursor_share_a_transaction(
    cli, import_conversation, model, monkeypatch, list_fact_texts, list_cursor_bodies
):
    def raise_disk_error(*_):
        raise OSError("disk gone")

    import_conversation("Ada", ["I keep bees"])
    with monkeypatch.context() as patch:
        patch.setattr(ExtractionRepository, "set_cursor", raise_disk_error)
        cli("facts", code=1)
    assert (list_fact_texts(), list_cursor_bodies()) == ([], [])
    cli("facts")
    assert (list_fact_texts(), list_cursor_bodies()) == (["I keep bees"], ["I keep bees"])


def test_reset_affects_only_the_given_conversation(cli, import_conversation, model, list_fact_texts):
    import_conversation("Ada", ["I keep bees"])
    import_conversation("Bea", ["I row"])
    cli("facts")
    model.default = []
    cli("facts", "--reset", "--conversation", "ada")
    assert list_fact_texts() == ["I row"]
    assert model.sent_lines[2:] == ["I keep bees"]


@pytest.mark.parametrize(
    "replies", [[build_error_response(401)], ["no idea"] * 3, ["no idea", [], "no idea"]]
)
def test_reset_deletes_nothing_without_a_usable_answer(
    cli, import_conversation, model, list_fact_texts, list_cursor_bodies, replies
):
    import_conversation("Aaron", [("Me", "only me")] * 2)
    cli("conversations", "mark", "Aaron", "direct")
    import_conversation("Ada", ["I keep bees"])
    cli("facts")
    model.enqueue_replies(*replies)
    cli("facts", "--reset", code=1)
    assert (list_fact_texts(), list_cursor_bodies()) == (["I keep bees"], ["I keep bees", "only me"])


def test_a_stopped_reset_leaves_the_conversations_it_did_not_reach(
    cli, import_conversation, model, list_fact_texts
):
    import_conversation("Ada", ["I keep bees"])
    import_conversation("Bea", ["I row"])
    cli("facts")
    model.enqueue_replies([], build_error_response(401))
    cli("facts", "--reset", "--concurrency", 1, code=1)
    assert list_fact_texts() == ["I row"]


@pytest.mark.parametrize("scope", [[], ["--conversation", "1"]])
@pytest.mark.parametrize("how", ["excluded", "group", "pruned"])
def test_reset_forgets_what_will_not_be_read_again(
    cli, import_conversation, model, list_fact_texts, set_exclusions, tmp_path, how, scope
):
    import_conversation("Ada", ["I keep bees"])
    cli("facts")
    if how == "excluded":
        set_exclusions("Ada")
    elif how == "group":
        cli("conversations", "mark", 1, "group")
    else:
        (tmp_path / "signal" / "Ada" / "chat.md").unlink()
        import_conversation("NotetoSelf", [("Me", "milk")], "--prune")
    model.calls.clear()
    cli("facts", "--reset", *scope)
    assert (list_fact_texts(), model.calls) == ([], [])
