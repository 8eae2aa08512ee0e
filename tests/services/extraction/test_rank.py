"""The order of the calls, the shortlist, and the scores behind both."""

import json

import pytest

from tests.model_server import build_error_response, build_fact

ONE_BY_ONE = ("--batch-size", 1, "--concurrency", 1)


def test_without_the_encoder_the_newest_messages_go_first(cli, import_conversation, model, make_filler_lines):
    import_conversation("Ada", make_filler_lines(4))
    output = cli("facts", "--batch-size", 2, "--concurrency", 1).stdout
    assert [call.lines for call in model.calls] == [["note 2", "note 3"], ["note 0", "note 1"]]
    assert "msgbrowse model --download" in output


def test_highest_scored_messages_are_sent_first_and_none_is_omitted(
    cli, import_conversation, model, encoder, list_queued_bodies
):
    import_conversation("Ada", ["I row", "maybe later", "ok"])
    import_conversation("Bea", ["maybe not", "bye"])
    cli("facts", *ONE_BY_ONE)
    assert model.sent_lines[0] == "I row"
    assert set(model.sent_lines[1:3]) == {"maybe later", "maybe not"}
    assert sorted(model.sent_lines[3:]) == ["bye", "ok"]
    model.calls.clear()
    cli("facts")
    assert (model.calls, list_queued_bodies()) == ([], [])


def test_a_smaller_conversation_is_reached_before_the_largest_is_finished(cli, import_conversation, model):
    import_conversation("Ada", [f"ada {number}" for number in range(30)])
    import_conversation("Bea", [f"bea {number}" for number in range(10)])
    model.default = []
    cli("facts", *ONE_BY_ONE)
    assert model.sent_lines[0] == "ada 29"
    assert model.sent_lines.index("bea 9") <= 3


def test_the_closest_contacts_start_with_equal_shares_and_a_distant_one_waits(
    cli, import_conversation, model
):
    for name, count in {"Ada": 120, "Bea": 20, "Cy": 1}.items():
        import_conversation(name, [f"{name} {number}" for number in range(count)])
    model.default = []
    cli("facts", *ONE_BY_ONE)
    senders = [line.split()[0] for line in model.sent_lines]
    assert senders[:20] == ["Ada", "Bea"] * 10
    assert senders[32:70] == ["Ada"] * 38


@pytest.mark.parametrize("flags", [["--shortlist"], []], ids=["flag", "setting"])
def test_the_shortlist_sends_nothing_else_and_a_later_run_reads_the_rest(
    cli, import_conversation, model, encoder, list_cursor_bodies, configure, flags
):
    configure("" if flags else "facts: {shortlist_only: true}")
    import_conversation("Ada", ["hello", "I row", "good night"])
    import_conversation("Bea", ["nothing here"])
    assert "Left unread: 3 messages" in cli("facts", *flags).stdout
    assert not any(word in str(model.calls) for word in ("hello", "good night", "nothing here"))
    assert (model.sent_lines, list_cursor_bodies()) == (["I row"], ["good night", "nothing here"])
    model.calls.clear()
    encoder.scored_texts.clear()
    assert "at most 0 messages" in cli("facts", "--dry-run", *flags).stdout
    assert "Left unread: 3 messages" in cli("facts", *flags).stdout
    assert model.calls == encoder.scored_texts == []
    configure("")
    cli("facts")
    assert sorted(model.sent_lines) == ["good night", "hello", "nothing here"]


@pytest.mark.parametrize("answer", ["yes", "no"])
def test_verifying_a_shortlisted_fact_quotes_no_unread_message(
    cli, import_conversation, model, encoder, answer
):
    import_conversation("Ada", ["my lovely greyhound needs walks, Pixel", "I called her Pixel"])
    model.enqueue_replies([build_fact("Has a lovely greyhound, Pixel")])
    model.answers["support"] = answer
    cli("facts", "--shortlist")
    assert model.list_asked_cases("support")
    assert "needs walks" not in str(model.calls)


def test_a_finished_shortlist_does_not_start_the_local_model(
    cli, import_conversation, model, encoder, monkeypatch
):
    """Starting it would fail, as there is no such file."""
    monkeypatch.setenv("MSGBROWSE_LLM_LOCAL_MODEL", "missing.gguf")
    monkeypatch.setenv("MSGBROWSE_LLM_CHAT_MODEL", "missing.gguf")
    import_conversation("Ada", ["hello", "I row"])
    cli("facts", "--shortlist")
    assert "Nothing new" in cli("facts", "--shortlist", "--local").stdout
    assert "missing.gguf" in cli("facts", "--local", code=1).stderr


def test_the_shortlist_sends_nothing_without_the_encoder(cli, import_conversation, model):
    import_conversation("Ada", ["I row"])
    assert "model --download" in cli("facts", "--shortlist", code=1).stderr
    assert model.calls == []


def test_a_stopped_run_resumes_with_exactly_what_is_unread(cli, import_conversation, model, encoder):
    import_conversation("Ada", ["one", "I row", "two", "I knit", "three"])
    model.enqueue_replies([], build_error_response(401))
    cli("facts", *ONE_BY_ONE, code=1)
    model.calls.clear()
    cli("facts", *ONE_BY_ONE)
    assert model.sent_lines == ["I row", "three", "two", "one"]


def test_excluded_messages_are_not_scored_and_forget_deletes_scores(
    cli, import_conversation, model, encoder, set_exclusions, sql
):
    import_conversation("Ada", ["I row", "bye"])
    import_conversation("Noor", ["I have a secret"])
    set_exclusions("Noor")
    cli("facts")
    assert "I have a secret" not in encoder.scored_texts
    assert len(sql("SELECT * FROM message_scores")) == 2
    cli("contacts", "forget", "Ada", "--yes")
    assert sql("SELECT * FROM message_scores") == []


def test_an_edited_message_loses_its_score(cli, import_conversation, model, encoder, sql):
    import_conversation("Ada", ["hello", "bye"])
    cli("facts", "--shortlist")
    sql("UPDATE messages SET body = 'I row' WHERE body = 'bye'")
    cli("facts", "--shortlist")
    assert model.sent_lines == ["I row"]


def test_a_requested_contact_is_read_first(cli, import_conversation, model, make_filler_lines, sql):
    import_conversation("Ada", make_filler_lines(20))
    import_conversation("Bea", ["hello"])
    sql("INSERT INTO fact_requests SELECT id FROM contacts WHERE display_name = 'Bea'")
    cli("facts", *ONE_BY_ONE)
    assert (model.sent_lines[0], sql("SELECT * FROM fact_requests")) == ("hello", [])


def test_a_large_dry_run_opens_with_a_summary_and_estimates_the_calls(
    cli, import_conversation, model, make_filler_lines
):
    import_conversation("Ada", make_filler_lines(10_400))
    assert cli("facts", "--dry-run").stdout.startswith("Nothing was sent. A run would send 10,400 messages")
    [row] = json.loads(cli("facts", "--dry-run", "--json").stdout)
    assert row["calls"] == 260
