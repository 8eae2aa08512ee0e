"""The output and the error messages of the `facts` command."""

import json
import socket

import pytest

from tests.factories import ConversationFactory, ParsedMessageFactory
from tests.model_server import build_error_response


def test_the_summary_is_the_only_output(cli, import_conversation, model):
    import_conversation("Ada", ["I keep bees", "hello"])
    result = cli("facts")
    assert result.stdout.startswith("Read 2 messages in 1 conversation and found 1 new fact (4 calls, ")
    assert result.stderr == ""


def test_a_dry_run_lists_what_would_be_sent_and_each_omission_reason(cli, uow_factory, model, configure, sql):
    ConversationFactory(name="Ada")
    ConversationFactory(name="Bea")
    ConversationFactory(name="Choir", group=True)
    ConversationFactory(name="Dev", messages=[ParsedMessageFactory(notice=True)])
    configure("journal: {exclude_conversations: [bea]}")
    rows = json.loads(cli("facts", "--dry-run", "--json", "--batch-size", 2).stdout)
    assert {row["name"]: (row["messages"], row["calls"], row["status"]) for row in rows} == {
        "Ada": (3, 2, "to send"),
        "Bea": (0, 0, 'left out: excluded by "bea" in journal.exclude_conversations'),
        "Choir": (0, 0, "left out: group chat"),
        "Dev": (0, 0, "left out: no messages with text"),
    }
    assert model.calls == sql("SELECT * FROM fact_state") == []


def test_a_dry_run_of_one_conversation_prints_the_exact_prompts(cli, import_conversation, model):
    import_conversation("Ada", [("Me", "Any pets?"), "A cat", "and bees"])
    shown = cli("facts", "--dry-run", "--conversation", "Ada", "--batch-size", 1).stdout
    cli("facts", "--batch-size", 1)
    assert len(model.calls) == 2
    assert all(message["content"] in shown for call in model.calls for message in call.body["messages"])


def test_a_dry_run_needs_no_model_and_resets_nothing(
    cli, import_conversation, model, monkeypatch, list_fact_texts
):
    import_conversation("Ada", ["I row"])
    cli("facts")
    monkeypatch.delenv("MSGBROWSE_LLM_CHAT_MODEL")
    assert "send 0 messages" in cli("facts", "--dry-run").stdout
    assert "send 1 message " in cli("facts", "--dry-run", "--reset").stdout
    assert list_fact_texts() == ["I row"]


@pytest.mark.parametrize(
    ("entry", "flags", "problem"),
    [
        ("Adda", [], '"Ada"'),
        ("Ada", ["--conversation", "Ada"], "never sent"),
        ("Ada", ["--conversation", "Ada", "--dry-run"], "never sent"),
        ("Ada", ["--conversation", "Nobody"], "No conversation matches"),
    ],
)
def test_nothing_is_sent_for_invalid_arguments_or_settings(
    cli, import_conversation, model, configure, entry, flags, problem
):
    import_conversation("Ada", ["private"])
    import_conversation("Bea", ["hello"])
    configure(f"journal: {{exclude_conversations: [{entry}]}}")
    result = cli("facts", *flags, code=1)
    assert problem in result.stderr
    assert "private" not in result.output
    assert model.calls == []


@pytest.mark.parametrize(
    "flags", [["--batch-size", 0], ["--concurrency", 0], ["--concurrency", 10**6], ["--json"]]
)
def test_usage_errors(cli, flags):
    assert flags[0] in cli("facts", *flags, code=2).stderr


def test_without_a_model_the_servers_models_are_listed(cli, model, monkeypatch):
    monkeypatch.delenv("MSGBROWSE_LLM_CHAT_MODEL")
    model.models = ["alpha", "beta"]
    said = cli("facts", code=1).stderr
    assert "llm.chat_model" in said
    assert "alpha, beta" in said


def test_an_unknown_model_lists_the_known_ones(cli, import_conversation, model):
    import_conversation("Ada", ["hello"])
    model.models = ["alpha"]
    model.default = build_error_response(404, "model 'scripted' not found")
    assert "offers: alpha" in cli("facts", code=1).stderr
    assert len(model.calls) == 1


def test_without_a_server_it_says_how_to_start_one(cli, import_conversation, model, monkeypatch):
    import_conversation("Ada", ["hello"])
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
    monkeypatch.setenv("MSGBROWSE_LLM_BASE_URL", f"http://127.0.0.1:{port}/v1")
    assert "msgbrowse model" in cli("facts", code=1).stderr


@pytest.mark.parametrize(
    ("url", "named"),
    [
        ("http://localhost:1/v1", None),
        ("http://127.0.0.2/v1", None),
        ("http://[::1]:8/v1", None),
        ("https://models.example/v1", "models.example"),
        ("http://localhost.example/v1", "localhost.example, unencrypted"),
    ],
)
def test_the_dry_run_names_where_messages_would_go(cli, monkeypatch, url, named):
    monkeypatch.setenv("MSGBROWSE_LLM_BASE_URL", url)
    assert f"to {named or url} in" in cli("facts", "--dry-run").stdout
