"""The model's verdict on each fact."""

import json
import threading

import pytest

from tests.factories import ConversationFactory, ParsedMessageFactory
from tests.model_server import (
    build_completion,
    build_error_response,
    build_fact,
    build_one_word_completion,
    echo_first_person_lines,
)


def test_a_fact_gets_a_topic_and_search_terms(cli, import_conversation, model, export_facts):
    import_conversation("AdaPark", ["Max needs a walk, silly beagle"])
    model.enqueue_replies([build_fact("Ada has a beagle, Max", category="other")])
    model.answers |= {"topic": "Pet", "keywords": "Dog."}
    assert "1 kept" in cli("facts").stdout
    [row] = export_facts().values()
    assert (row["fact"], row["topic"], row["category"], row["checked"]) == (
        "Has a beagle, Max",
        "pet",
        "personal",
        True,
    )
    assert "beagle" in cli("search", "dog").stdout


def test_a_transient_fact_is_rejected_without_a_second_question(
    cli, import_conversation, model, export_facts
):
    import_conversation("Ada", ["I am eating leftovers"])
    model.answers["topic"] = "today"
    cli("facts")
    assert [row["status"] for row in export_facts().values()] == ["doubtful"]
    assert model.list_asked_cases("support") == []


@pytest.mark.parametrize(
    ("answer", "status", "checked"),
    [
        ("Yes.", "current", True),
        ("**No**, it does not", "doubtful", True),
        (build_one_word_completion({"No": 0.4, "yes": 0.3, " Yes": 0.3}), "current", True),
        (build_one_word_completion({"no": 0.95, "yes": 0.05}), "doubtful", True),
        ("Okay, let me think", "current", False),
        ("[]", "current", False),
        (build_completion("yes", "content_filter"), "current", False),
        (build_error_response(500), "current", False),
    ],
)
def test_the_verdict_is_read_with_or_without_probabilities(
    cli, import_conversation, model, export_facts, answer, status, checked
):
    import_conversation("Ada", ["I keep bees"])
    model.answers["support"] = answer
    cli("facts")
    assert [(row["status"], row["checked"]) for row in export_facts().values()] == [(status, checked)]
    model.calls.clear()
    cli("facts")
    assert model.calls == []


def test_the_check_sees_the_lines_that_a_message_answers(cli, import_conversation, model):
    import_conversation(
        "Ada", [("Me", "Happy birthday, the big 35!"), "Thanks mate", "got a dog btw", "called her Pip"]
    )
    model.enqueue_replies([build_fact("Is 35", 1), build_fact("Has a dog called Pip", 3)])
    cli("facts")
    age, dog = sorted(model.list_asked_cases("support"))
    assert "the big 35" in age
    assert "got a dog" in dog


@pytest.mark.parametrize(("confirms", "quote"), [(True, "I keep bees on the roof"), (False, "Good night")])
def test_a_better_citation_is_taken_only_if_the_model_confirms_it(
    cli, import_conversation, model, export_facts, sql, confirms, quote
):
    import_conversation(
        "Ada",
        ["I keep bees on the roof", ("Me", "I keep bees on the roof too"), ("Me", "x" * 200), "Good night"],
    )
    model.enqueue_replies([build_fact("Keeps bees", 2)])
    model.answers["support"] = lambda case: "yes" if confirms and "Good night" not in case else "no"
    cli("facts")
    assert (export_facts()["Keeps bees"]["quote"], export_facts()["Keeps bees"]["supported"]) == (
        quote,
        confirms,
    )
    assert sql("SELECT body FROM contact_facts JOIN messages ON hash = source_message_hash") == [(quote,)]


def test_plans_get_their_dates_from_the_message(cli, import_conversation, model, sql):
    import_conversation(
        "Ada", [("2025-03-12 09:00:00", "Ada", "we move in September, and my exam is next week")]
    )
    model.enqueue_replies(
        [build_fact("Moves in September 2024", category="plans"), build_fact("Has an exam next week")]
    )
    model.answers |= {"topic": "plan", "when": "week"}
    cli("facts")
    assert sql("SELECT fact, until FROM contact_facts JOIN fact_sightings ON fact_id = id") == [
        ("Moves in September 2025", "2025-09-30"),
        ("Has an exam next week", "2025-03-23"),
    ]


def test_an_interrupted_verification_resumes_without_extracting_again(
    cli, import_conversation, model, export_facts
):
    import_conversation("Ada", ["I keep bees"])
    model.answers["support"] = build_error_response(401)
    cli("facts", code=1)
    assert not export_facts()["I keep bees"]["checked"]
    model.answers["support"] = "yes"
    cli("facts")
    assert (export_facts()["I keep bees"]["checked"], len(model.extraction_calls)) == (True, 1)


def test_recheck_verifies_stored_facts_except_excluded_ones(
    cli, import_conversation, model, export_facts, set_exclusions
):
    import_conversation("Ada", ["I keep bees"])
    import_conversation("Noor", ["I have a secret"])
    cli("facts")
    import_conversation("Ada", ["I keep bees", "I row"])
    set_exclusions("Noor")
    model.calls.clear()
    model.answers["support"] = "no"
    assert "about 1 fact" in cli("facts", "--recheck", "--dry-run").stdout
    cli("facts", "--recheck")
    assert model.extraction_calls == []
    assert "secret" not in str(model.calls)
    assert export_facts()["I keep bees"]["status"] == "doubtful"
    model.answers["support"] = "hm"
    cli("facts", "--recheck")
    assert export_facts()["I keep bees"]["status"] == "doubtful"


def test_a_rename_restores_no_dismissed_fact(cli, import_conversation, model, export_facts):
    import_conversation("Ada", ["I keep bees"])
    model.enqueue_replies([build_fact("Ada keeps bees")], [build_fact("Aunt Bea keeps bees")])
    cli("facts")
    cli("fact", "dismiss", 1)
    cli("contacts", "rename", 1, "Aunt Bea")
    cli("facts", "--reset")
    assert {text: row["status"] for text, row in export_facts().items()} == {"Keeps bees": "dismissed"}


def test_a_hosted_model_is_asked_about_many_facts_in_one_call(
    cli, import_conversation, model, export_facts, monkeypatch
):
    monkeypatch.setenv("MSGBROWSE_LLM_CHAT_MODEL", "big:cloud")
    import_conversation("Ada", [f"I own heirloom {n}" for n in range(20)])
    model.answers["support"] = lambda case: (
        build_error_response(400) if "heirloom 7" in case else "no" if "heirloom 9" in case else "yes"
    )
    cli("facts")
    assert sum(call.question == "topic" for call in model.calls) == 1
    assert [text for text, row in export_facts().items() if not row["checked"]] == ["I own heirloom 7"]
    assert not export_facts()["I own heirloom 9"]["supported"]


def test_the_first_person_read_is_checked_before_the_others_are_read(
    cli, import_conversation, model, monkeypatch
):
    monkeypatch.setattr("msgbrowse.services.extraction.rounds.EXTRACTION_SECONDS", 0)
    import_conversation("Ann", [("2015-01-01 09:00:00", "Ann", f"I moved {n}") for n in range(9)])
    import_conversation("Bea", ["I row"])
    import_conversation("Cy", ["I sing", "I knit"])
    cli("facts")
    assert [call.lines[0] for call in model.extraction_calls] == ["I sing", "I row", "I moved 0"]
    assert model.calls[1].question == "topic"


def test_the_dry_run_counts_the_checks(cli, import_conversation, model):
    import_conversation("Ada", ["I keep bees"] * 10)
    assert "Checking and comparing about" in cli("facts", "--dry-run").stdout
    assert json.loads(cli("facts", "--dry-run", "--json").stdout)[0]["calls"] == 1
    assert model.calls == []


def test_a_supported_citation_stays_on_the_message_that_repeats_a_fact(
    cli, import_conversation, model, export_facts
):
    import_conversation("Ada", ["I live in Leeds", "I moved to Bristol", "We are back up north for good"])
    model.enqueue_replies([build_fact("Lives in Leeds", 3)])
    cli("facts")
    assert export_facts()["Lives in Leeds"]["quote"] == "We are back up north for good"


def test_a_rejected_citation_does_not_change_the_topic(cli, import_conversation, model, export_facts):
    import_conversation("Ada", ["I keep bees"])
    model.answers["topic"] = "pet"
    cli("facts")
    import_conversation("Ada", ["I keep bees", ("Me", "nice"), "I keep bees"])
    model.answers |= {"topic": "job", "support": "no"}
    cli("facts")
    assert export_facts()["I keep bees"]["topic"] == "pet"


def test_a_question_is_no_fact_and_a_name_stays_where_the_sentence_needs_it(
    cli, import_conversation, model, export_facts
):
    import_conversation("Ada", ["we have a dog. Walk on Sunday?"])
    model.enqueue_replies([build_fact("Ada and Tom have a dog"), build_fact("Ada walks on Sunday?")])
    cli("facts")
    statuses = {text: row["status"] for text, row in export_facts().items()}
    assert statuses == {"Ada and Tom have a dog": "current", "Walks on Sunday?": "doubtful"}


SHELTER = "I volunteer at a homeless shelter on Fridays."
PRAISE = "Volunteering at a homeless shelter must be so rewarding, and it makes a real difference."


def test_a_fact_in_the_owners_words_is_rejected_without_sending_them(
    cli, import_conversation, model, export_facts
):
    import_conversation("Ada", [("Me", SHELTER), ("Me", "Anyway. How are you?"), PRAISE])
    model.enqueue_replies([build_fact("Volunteers at a homeless shelter", 1)])
    cli("facts")
    assert [row["status"] for row in export_facts().values()] == ["doubtful"]
    assert "Fridays" not in str(model.calls)


@pytest.mark.parametrize(("is_the_owners", "status"), [(True, "doubtful"), (False, "current")])
@pytest.mark.parametrize(
    ("said", "claim"),
    [
        (f"My PIN is 1234. {SHELTER}" + " And so on." * 20, "Volunteers"),
        ("do you still volunteer at the homeless shelter", "Volunteers at a homeless shelter"),
    ],
    ids=["few words", "unmarked question"],
)
def test_the_model_attributes_an_ambiguous_echo(
    cli, import_conversation, model, export_facts, said, claim, is_the_owners, status
):
    import_conversation("Ada", [("Me", said), PRAISE])
    model.enqueue_replies([build_fact(claim, 1)])
    model.answers["support"] = lambda case: "yes" if is_the_owners or PRAISE in case else "other"
    cli("facts")
    assert [row["status"] for row in export_facts().values()] == [status]
    assert len(model.list_asked_cases("support")[-1]) < 220


@pytest.mark.parametrize(
    "lines",
    [
        [("Me", SHELTER), "me too!"],
        [("Me", "Do you volunteer at the homeless shelter?"), PRAISE],
        [PRAISE, ("Me", SHELTER)],
        [("Me", "The shelter is closed"), "I know, I volunteer there with the homeless"],
    ],
    ids=["agreeing", "asked", "said later", "adding more"],
)
def test_a_fact_that_is_no_echo_is_asked_about_once(cli, import_conversation, model, export_facts, lines):
    import_conversation("Ada", lines)
    model.enqueue_replies([build_fact("Volunteers at a homeless shelter", 1)])
    cli("facts")
    assert [row["status"] for row in export_facts().values()] == ["current"]
    assert len(model.list_asked_cases("support")) == 1


def test_concurrent_verification_stays_within_the_concurrency_limit(
    cli, import_conversation, model, export_facts, configure
):
    configure("llm: {checks_per_call: 1}")
    lock, active_cases, most = threading.Lock(), [], [0]

    def answer_slowly(case):
        with lock:
            active_cases.append(case)
            most.append(len(active_cases))
        model.released.wait(0.01)
        with lock:
            active_cases.remove(case)
        return "yes"

    import_conversation("Ada", [f"I own heirloom {n}" for n in range(100)])
    model.answers["support"] = answer_slowly
    cli("facts", "--concurrency", 5, "--batch-size", 9)
    assert 1 < max(most) <= 5
    assert (
        len(model.list_asked_cases("support"))
        == sum(row["checked"] for row in export_facts().values())
        == 100
    )


def prepare_edit(edited_body):
    """Import a conversation with "I own a kayak", and return a function that imports its edit to `edited_body`."""
    messages = [ParsedMessageFactory(body=body) for body in ("hello", "how are you", "I own a kayak", "bye")]
    ConversationFactory(name="Ada", messages=messages)
    messages[2] = messages[2]._replace(body=edited_body, extras={"edited": True})
    return lambda: ConversationFactory(name="Ada", messages=messages)


def test_a_message_that_an_import_edits_during_its_extraction_is_read_again(
    cli, uow_factory, model, export_facts
):
    import_edit = prepare_edit("I own a canoe")

    def import_edit_and_answer(call):
        import_edit()
        return echo_first_person_lines(call)

    model.enqueue_replies(import_edit_and_answer)
    cli("facts")
    cli("facts")
    assert {text: row["status"] for text, row in export_facts().items()} == {"I own a canoe": "current"}


def test_a_verdict_is_discarded_if_an_import_edits_the_message_meanwhile(
    cli, uow_factory, model, export_facts
):
    import_edit = prepare_edit("My neighbour owns a kayak")

    def import_edit_and_answer(case):
        if "neighbour" in case:
            return "no"
        import_edit()
        return "yes"

    model.answers["support"] = import_edit_and_answer
    summary = cli("facts").stdout
    row = export_facts()["I own a kayak"]
    assert row["status"] == "doubtful"
    assert "1 kept" not in summary
