"""Bulk checks after a trial, and verification during extraction."""

import json
import math
import threading

import pytest

from msgbrowse.config import BULK_CHECKS_PER_CALL
from tests.model_server import (
    QUESTIONS,
    build_completion,
    build_error_response,
    build_one_word_completion,
    echo_first_person_lines,
)

FACT_COUNT = 60  # enough for a trial
FACTS = [f"I own heirloom {number}" for number in range(FACT_COUNT)]
RIGHT_SUPPORT_ANSWERS = {case: words[0] for case, words in QUESTIONS["support"].trial_cases}
MIN_FAST_RATE = "msgbrowse.llm.chat_model.MIN_FAST_PROMPT_TOKENS_PER_SECOND"


def answer_support(case):
    return RIGHT_SUPPORT_ANSWERS.get(case, "no" if case.endswith("heirloom 9") else "yes")


@pytest.fixture(autouse=True)
def fast_model(model, monkeypatch):
    """The server counts as fast under any load, and answers the support trial correctly."""
    monkeypatch.setattr(MIN_FAST_RATE, 0)
    model.answers["support"] = answer_support


@pytest.fixture
def override_bulk_support(model, monkeypatch):
    """Return a function that sets the answer to each case of a bulk support call. None omits the case."""
    respond = model.respond

    def set_override(get_answer):
        def respond_with_override(call):
            response = respond(call)
            if call.question != "support" or call.cases == [call.text]:
                return response
            answers = enumerate(map(get_answer, call.cases), 1)
            return build_completion(
                json.dumps([{"case": number, "answer": answer} for number, answer in answers if answer])
            )

        monkeypatch.setattr(model, "respond", respond_with_override)

    return set_override


def list_call_sizes(model, question):
    """Return the number of cases in each call of `question` about real facts, the largest first."""
    calls = (call for call in model.calls if call.question == question and "heirloom" in call.text)
    return sorted((len(call.cases) for call in calls), reverse=True)


@pytest.mark.parametrize("name", [name for name, question in QUESTIONS.items() if question.trial_cases])
def test_a_trial_fills_one_call_with_valid_cases_that_are_no_examples(name):
    question = QUESTIONS[name]
    right_words = dict(question.trial_cases)
    assert len(right_words) == BULK_CHECKS_PER_CALL
    assert right_words.keys().isdisjoint(dict(question.examples))
    assert not question.answers or set().union(*right_words.values()) <= set(question.answers)


def test_a_model_that_passes_the_trial_is_asked_in_bulk(cli, import_conversation, model, export_facts):
    import_conversation("Ada", FACTS)
    cli("facts")
    assert list_call_sizes(model, "support") == [25, 25, 10]
    assert sum(call.question == "support" for call in model.calls) == 4
    assert all(row["checked"] for row in export_facts().values())
    assert [text for text, row in export_facts().items() if not row["supported"]] == ["I own heirloom 9"]
    model.calls.clear()
    cli("facts")
    assert model.calls == []


@pytest.mark.parametrize(
    "get_answer",
    [
        lambda case: "yes",
        lambda case: "yes" if "castle" in case else answer_support(case),
        lambda case: None if "castle" in case else answer_support(case),
    ],
    ids=["constant", "one error", "one omission"],
)
def test_a_question_that_is_answered_worse_in_bulk_is_asked_singly(
    cli, import_conversation, model, export_facts, override_bulk_support, get_answer
):
    import_conversation("Ada", FACTS)
    override_bulk_support(get_answer)
    cli("facts")
    assert list_call_sizes(model, "support") == [1] * FACT_COUNT
    assert list_call_sizes(model, "topic") == [25, 25, 10]
    assert not export_facts()["I own heirloom 9"]["supported"]


@pytest.mark.parametrize(("right_probability", "call_size"), [(0.01, BULK_CHECKS_PER_CALL), (0.3, 1)])
def test_a_bulk_error_is_tolerated_only_if_the_single_answer_is_confidently_wrong(
    cli, import_conversation, model, override_bulk_support, right_probability, call_size
):
    import_conversation("Ada", FACTS)
    wrong_reply = build_one_word_completion({"yes": 1 - right_probability, "no": right_probability})
    model.answers["support"] = lambda case: wrong_reply if "castle" in case else answer_support(case)
    override_bulk_support(lambda case: "yes" if "castle" in case else answer_support(case))
    cli("facts")
    assert list_call_sizes(model, "support")[0] == call_size


def test_a_case_that_a_bulk_reply_omits_is_asked_singly(
    cli, import_conversation, model, export_facts, override_bulk_support
):
    import_conversation("Ada", FACTS)
    override_bulk_support(lambda case: None if case.endswith("heirloom 9") else answer_support(case))
    cli("facts")
    assert list_call_sizes(model, "support") == [25, 25, 10, 1]
    assert not export_facts()["I own heirloom 9"]["supported"]


@pytest.mark.parametrize("reason", ["few facts", "slow server", "setting"])
def test_no_trial_runs(cli, import_conversation, model, monkeypatch, reason):
    facts = FACTS[:30] if reason == "few facts" else FACTS
    if reason == "slow server":
        monkeypatch.setattr(MIN_FAST_RATE, math.inf)
    elif reason == "setting":
        monkeypatch.setenv("MSGBROWSE_LLM_CHECKS_PER_CALL", "1")
    import_conversation("Ada", facts)
    cli("facts")
    assert [len(call.cases) for call in model.calls if call.question == "support"] == [1] * len(facts)


@pytest.fixture
def long_extraction(import_conversation, model):
    """Ada has 100 facts. The last extraction call waits for a check; the returned list records whether one came."""
    import_conversation("Ada", ["last message", *(f"I own heirloom {number}" for number in range(100))])
    has_check, wait_results = threading.Event(), []

    def extract_facts(call):
        if "last message" in call.lines:
            wait_results.append(has_check.wait(30))
        return echo_first_person_lines(call)

    def answer_topic(_):
        has_check.set()
        return "owns"

    model.default, model.answers["topic"] = extract_facts, answer_topic
    return wait_results


OVERLAP_OPTIONS = ("--concurrency", 5, "--batch-size", 5)


def test_facts_are_verified_during_extraction_and_each_only_once(cli, model, export_facts, long_extraction):
    cli("facts", *OVERLAP_OPTIONS)
    assert long_extraction == [True]
    assert (
        sum(list_call_sizes(model, "support"))
        == sum(row["checked"] for row in export_facts().values())
        == 100
    )


def test_a_check_that_fails_during_extraction_stays_due(cli, model, export_facts, long_extraction):
    model.answers["support"] = build_error_response(401)
    cli("facts", *OVERLAP_OPTIONS, code=1)
    model.answers["support"] = answer_support
    cli("facts", *OVERLAP_OPTIONS)
    assert sum(row["checked"] for row in export_facts().values()) == 100


def test_an_exclusion_stops_the_checks_that_run_during_extraction(
    cli, model, configure, monkeypatch, sql, long_extraction
):
    monkeypatch.setattr("msgbrowse.services.extraction.guard.REFRESH_INTERVAL_SECONDS", 0)
    answer_topic, lock, asked_cases = model.answers["topic"], threading.Lock(), []

    def exclude_and_answer(case):
        with lock:
            if not asked_cases:
                configure("journal: {exclude_conversations: [Ada]}")
            asked_cases.append(case)
        return answer_topic(case)

    model.answers["topic"] = exclude_and_answer
    cli("facts", *OVERLAP_OPTIONS)
    assert long_extraction == [True]
    assert list_call_sizes(model, "support") == []
    assert sql("SELECT DISTINCT check_due FROM fact_sightings") == [(1,)]
