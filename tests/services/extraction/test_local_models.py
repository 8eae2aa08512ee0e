"""Verification by the encoder, and the prompts of the built-in model."""

import json

import pytest

from msgbrowse.domain.builtin_model import BUILTIN_MODEL_NAME, MULTILINGUAL_MODEL_NAME
from tests.model_server import build_completion, build_fact


@pytest.fixture
def builtin_model(model, monkeypatch):
    monkeypatch.setenv("MSGBROWSE_LLM_CHAT_MODEL", BUILTIN_MODEL_NAME)
    return model


def build_reply(fact, fact_logprob):
    """Return a completion in three tokens, of which the second is `fact`."""
    text = json.dumps([build_fact(fact)], ensure_ascii=False)
    parts = zip(text.partition(fact), (0, fact_logprob, -9), strict=True)
    response = build_completion(text)
    tokens = [{"bytes": list(part.encode()), "logprob": logprob} for part, logprob in parts]
    response.body["choices"][0]["logprobs"] = {"content": tokens}
    return response


def test_the_encoder_rejects_facts_before_any_question(
    cli, import_conversation, model, encoder, export_facts, sql
):
    import_conversation("Ada", ["I live in Leeds"])
    model.enqueue_replies([build_fact("Lives in Leeds"), build_fact("Keeps bees")])
    model.answers["topic"] = "home"
    cli("facts")
    rows = export_facts()
    assert (rows["Lives in Leeds"]["status"], rows["Lives in Leeds"]["topic"]) == ("current", "home")
    assert (rows["Keeps bees"]["status"], rows["Keeps bees"]["checked"]) == ("doubtful", True)
    assert [call.question for call in model.calls] == [None, "topic", "support", "keywords"]
    assert sql("SELECT doubt IS NULL FROM fact_sightings ORDER BY confidence") == [(0,), (1,)]


def test_a_general_model_can_reject_what_the_encoder_passed(
    cli, import_conversation, model, encoder, export_facts
):
    import_conversation("Ada", ["I do not live in Leeds"])
    model.enqueue_replies([build_fact("Lives in Leeds")])
    model.answers["support"] = "no"
    cli("facts")
    assert export_facts()["Lives in Leeds"]["status"] == "doubtful"


def test_a_users_own_fact_gets_a_topic_and_is_not_sent(
    cli, import_conversation, model, encoder, export_facts
):
    import_conversation("Ada", ["hello"])
    cli("fact", "add", "Ada", "Lives on a houseboat")
    cli("facts")
    assert export_facts()["Lives on a houseboat"]["topic"] == "home"
    assert "houseboat" not in str(model.calls)


def test_a_miscited_fact_moves_to_the_message_that_says_it(
    cli, import_conversation, model, encoder, export_facts
):
    import_conversation("Ada", ["I keep bees", ("Me", "nice"), "Good night"])
    model.enqueue_replies([build_fact("Keeps bees", 2)])
    cli("facts")
    assert [(row["status"], row["quote"]) for row in export_facts().values()] == [("current", "I keep bees")]


def test_recheck_scores_what_was_stored_without_the_encoder(
    cli, import_conversation, model, export_facts, request
):
    import_conversation("Ada", ["I row"])
    model.enqueue_replies([build_fact("Keeps bees")])
    cli("facts")
    assert export_facts()["Keeps bees"]["status"] == "current"
    request.getfixturevalue("encoder")
    model.calls.clear()
    assert "Checked 1 fact again" in cli("facts", "--recheck").stdout
    assert (export_facts()["Keeps bees"]["status"], model.calls) == ("doubtful", [])


def test_the_builtin_models_do_not_reinstate_what_another_model_rejected(
    cli, import_conversation, model, export_facts, request
):
    import_conversation("Ada", ["I dreamt that I keep bees"])
    model.enqueue_replies([build_fact("Keeps bees")])
    model.answers["support"] = "imagined"
    cli("facts")
    request.getfixturevalue("encoder"), request.getfixturevalue("builtin_model")
    assert "Checked 1 fact again" in cli("facts", "--recheck").stdout
    assert export_facts()["Keeps bees"]["status"] == "doubtful"


def test_the_builtin_model_gets_one_message_a_call_and_no_name(
    cli, import_conversation, builtin_model, encoder, export_facts
):
    builtin_model.default = lambda call: build_reply(call.lines[0], 0)
    import_conversation("Ada", ["I live in Leeds", ("Me", "Where are you now?"), "I live in York"])
    cli("facts", "--batch-size", 40, "--concurrency", 1)
    assert [call.text for call in builtin_model.extraction_calls] == [
        "> Where are you now?\n1. I live in York",
        "1. I live in Leeds",
    ]
    assert {call.question for call in builtin_model.calls} == {None, "builtin_keywords"}
    assert {text: row["status"] for text, row in export_facts().items()} == {
        "I live in Leeds": "outdated",
        "I live in York": "current",
    }


def test_the_builtin_models_own_probability_counts(cli, import_conversation, builtin_model, encoder, sql):
    import_conversation("Ada", ["I live in Köln", "I live in Łódź"])
    builtin_model.enqueue_replies(build_reply("Lives in Łódź", 0), build_reply("Lives in Köln", -2))
    cli("facts", "--concurrency", 1)
    rows = sql("SELECT round(extractor_probability, 2) FROM fact_sightings ORDER BY confidence")
    assert rows == [(0.14,), (1.0,)]


@pytest.mark.parametrize(("fact", "status"), [("Plays drums", "current"), ("Wants drums", "doubtful")])
def test_a_wish_needs_more_confidence(
    cli, import_conversation, builtin_model, encoder, export_facts, fact, status
):
    import_conversation("Ada", ["maybe drums"])
    builtin_model.enqueue_replies(build_reply(fact, -3.1))  # a confidence between the two thresholds
    cli("facts")
    assert export_facts()[fact]["status"] == status


def test_the_verifier_judges_english_and_the_encoder_other_languages(
    cli, import_conversation, builtin_model, encoder, verifier, export_facts
):
    facts = {
        "I dreamt that I keep bees": "Keeps bees",
        "I live in Köln": "Lives in Köln",
        "I 现在住在 上海市": "住在 上海市",
    }
    builtin_model.default = lambda call: build_reply(facts[call.lines[0]], 0)
    import_conversation("Ada", list(facts))
    cli("facts")
    assert {fact for fact, _, _ in verifier.cases} == {"Keeps bees", "Lives in Köln"}
    assert [fact for fact, row in export_facts().items() if row["status"] == "doubtful"] == ["Keeps bees"]


@pytest.mark.parametrize(
    ("facts", "earlier_status"),
    [(("Lives in Leeds", "Lives in Łódź"), "current"), (("现在住在 上海", "现在住在 北京"), "outdated")],
)
def test_the_verifier_outweighs_the_encoder_only_on_english_pairs(
    cli, import_conversation, builtin_model, encoder, verifier, export_facts, facts, earlier_status
):
    verifier.relation = "independent"
    builtin_model.default = lambda call: build_reply(call.lines[0].removeprefix("I "), 0)
    import_conversation("Ada", [f"I {fact}" for fact in facts])
    cli("facts")
    assert export_facts()[facts[0]]["status"] == earlier_status


def test_the_verifier_reads_the_part_of_a_long_message_that_has_the_fact(
    cli, import_conversation, builtin_model, encoder, verifier
):
    import_conversation("Ada", ["What a day. " * 40 + "I keep bees. " + "Good night. " * 40])
    builtin_model.enqueue_replies(build_reply("Keeps bees", 0))
    cli("facts")
    [(_, excerpt, _)] = verifier.cases
    assert "I keep bees." in excerpt and len(excerpt) < 300


def test_recheck_with_the_verifier_sets_aside_another_models_wrong_fact(
    cli, import_conversation, model, encoder, verifier, export_facts, request
):
    import_conversation("Ada", ["I dreamt that I keep bees"])
    model.enqueue_replies([build_fact("Keeps bees")])
    cli("facts")
    assert (export_facts()["Keeps bees"]["status"], verifier.cases) == ("current", [])
    request.getfixturevalue("builtin_model")
    cli("facts", "--recheck")
    assert export_facts()["Keeps bees"]["status"] == "doubtful"


def test_the_builtin_model_needs_the_verifier(cli, import_conversation, builtin_model, monkeypatch):
    monkeypatch.setattr("msgbrowse.services.extraction.run.load_installed_encoder", object)
    import_conversation("Ada", ["I row"])
    assert "model --download" in cli("facts", code=1).stderr
    assert builtin_model.calls == []


def test_the_builtin_model_needs_the_encoder(cli, import_conversation, builtin_model):
    import_conversation("Ada", ["I row"])
    assert "model --download" in cli("facts", code=1).stderr
    assert builtin_model.calls == []


GERMAN = "Ich bin heute nicht da und wir sehen uns morgen"


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Just saw the flat and it is lovely", BUILTIN_MODEL_NAME),
        ("ok lor c u tmr", BUILTIN_MODEL_NAME),
        (GERMAN, MULTILINGUAL_MODEL_NAME),
        ("我下个月搬到上海", MULTILINGUAL_MODEL_NAME),
        ("Nähdään huomenna kahdeksalta", MULTILINGUAL_MODEL_NAME),
    ],
)
def test_the_local_model_depends_on_the_main_language(cli, import_conversation, message, expected):
    import_conversation("Ada", [message] * 5)
    import_conversation("Bea", ["Are you at the station?", "Just saw this"])
    assert (
        f"to {expected} on this computer"
        in cli("facts", "--local", "--dry-run", "--conversation", "Bea").stdout
    )


def test_an_excluded_conversation_does_not_choose_the_local_model(cli, import_conversation, set_exclusions):
    import_conversation("Ada", [GERMAN] * 5)
    import_conversation("Bea", ["Just saw the flat and it is lovely"])
    set_exclusions("Ada")
    assert BUILTIN_MODEL_NAME in cli("facts", "--local", "--dry-run").stdout


def test_the_local_model_stays_once_it_has_read_and_a_setting_overrules_it(
    cli, import_conversation, builtin_model, encoder, configure
):
    import_conversation("Ada", [GERMAN] * 5)
    cli("facts")
    assert BUILTIN_MODEL_NAME in cli("facts", "--local", "--dry-run").stdout
    configure("llm: {local_model: mine.gguf}")
    assert "mine.gguf" in cli("facts", "--local", "--dry-run").stdout
