"""Which pairs of facts are compared, and how the model's verdicts change their statuses."""

import pytest

from tests.model_server import build_error_response


@pytest.fixture
def list_current_facts(export_facts):
    return lambda: sorted(text for text, row in export_facts().items() if row["status"] == "current")


@pytest.fixture
def conflicting_home_verdicts(model):
    """Every fact is about a home, and conflicts with every other."""
    model.answers |= {"topic": "home", "relation": "replaced", "changed": "yes"}


def test_a_change_needs_no_shared_word(
    cli, import_conversation, conflicting_home_verdicts, list_current_facts
):
    import_conversation("Ada", ["I live in Leeds", "I emigrated to Canada"])
    assert "1 change" in cli("facts").stdout
    assert list_current_facts() == ["I emigrated to Canada"]


@pytest.mark.parametrize("one_run", [True, False])
def test_moving_back_leaves_one_home(
    cli, import_conversation, conflicting_home_verdicts, list_current_facts, one_run
):
    towns = ["Leeds", "York", "Bath", "Derby", "Exeter", "Hull", "Ely", "Ripon", "Leeds"]
    for count in [len(towns)] if one_run else range(1, len(towns) + 1):
        import_conversation("Ada", [f"I live in {town}" for town in towns[:count]])
        cli("facts")
    assert list_current_facts() == ["I live in Leeds"]


def test_an_unsupported_fact_is_compared_with_nothing(
    cli, import_conversation, model, conflicting_home_verdicts, list_current_facts
):
    import_conversation("Ada", ["I live in Leeds", "I dream of Rome"])
    model.answers["support"] = lambda case: "no" if case.endswith("Rome") else "yes"
    cli("facts")
    assert (list_current_facts(), model.list_asked_cases("relation")) == (["I live in Leeds"], [])


@pytest.mark.parametrize("order", [1, -1])
def test_the_more_specific_wording_is_canonical(cli, import_conversation, model, list_current_facts, order):
    import_conversation("Ada", ["I have a pug", "I am the owner of a dog"][::order])
    model.answers |= {
        "relation": "same",
        "covers": lambda case: "yes" if "pug" in case.split("\n")[0] else "no",
    }
    cli("facts")
    assert list_current_facts() == ["I have a pug"]


def test_a_rewording_under_another_topic_stays_dismissed_and_no_typed_word_is_sent(
    cli, import_conversation, model, list_current_facts
):
    import_conversation("Ada", ["I go bouldering"])
    cli("facts")
    cli("fact", "edit", 1, "--text", "Climbs with her secret lover")
    cli("fact", "dismiss", 1)
    import_conversation("Ada", ["I go bouldering", "I love bouldering"])
    model.answers |= {"topic": "likes", "relation": "same", "covers": "yes"}
    cli("facts")
    assert list_current_facts() == []
    assert "secret" not in str(model.calls)


def test_merged_facts_are_compared_by_recheck_and_not_by_a_plain_run(
    cli, import_conversation, model, conflicting_home_verdicts, list_current_facts, sql
):
    import_conversation("Ada", ["I live in Leeds"])
    import_conversation("Bea", [("2025-01-01 09:00:00", "Bea", "I live in York")])
    cli("facts")
    cli("contacts", "merge", 1, 2)
    model.calls.clear()
    cli("facts")
    assert model.calls == []
    cli("facts", "--recheck")
    assert (list_current_facts(), sql("SELECT needs_comparing FROM contacts")) == (["I live in York"], [(0,)])
    model.answers["relation"] = "both"
    cli("facts", "--recheck")
    assert len(list_current_facts()) == 2


def test_an_interrupted_comparison_resumes_without_verifying_again(
    cli, import_conversation, model, conflicting_home_verdicts, list_current_facts
):
    import_conversation("Ada", ["I live in Leeds", "I live in York"])
    model.answers["relation"] = build_error_response(401)
    cli("facts", code=1)
    model.answers["relation"] = "replaced"
    cli("facts")
    assert (list_current_facts(), len(model.list_asked_cases("support"))) == (["I live in York"], 2)


@pytest.mark.parametrize("topic", ["home", "activity"])
def test_the_comparison_count_is_linear_in_the_fact_count(cli, import_conversation, model, topic):
    import_conversation("Ada", [f"I like number {n}" for n in range(40)])
    model.answers["topic"] = topic
    cli("facts")
    assert len(model.list_asked_cases("relation")) <= 7 * 40


def test_a_move_retires_a_home_that_was_stored_without_a_topic(
    cli, import_conversation, model, conflicting_home_verdicts, list_current_facts, sql
):
    import_conversation("Ada", ["I live in Leeds"])
    cli("facts")
    sql("UPDATE contact_facts SET topic = NULL, keywords = '', category = 'location'")
    import_conversation("Ada", ["I live in Leeds", "I emigrated to Canada"])
    cli("facts")
    assert list_current_facts() == ["I emigrated to Canada"]


def test_repeating_a_duplicate_wording_makes_its_fact_current_again(
    cli, import_conversation, model, conflicting_home_verdicts, list_current_facts
):
    model.answers |= {
        "relation": lambda case: "same" if case.count("Leeds") == 2 else "replaced",
        "covers": "yes",
    }
    said = [
        "I live in Leeds",
        "I live in Leeds by the canal",
        "I live in York",
        "I live in Ely",
        "I live in Bath",
    ]
    said += ["I live in Hull", "I live in Leeds"]
    for count in range(2, len(said) + 1):
        import_conversation("Ada", said[:count])
        cli("facts")
    assert list_current_facts() == ["I live in Leeds by the canal"]


def test_a_fact_of_a_held_conversation_is_not_sent_for_comparison(cli, import_conversation, model, sql):
    model.answers["topic"] = "home"
    import_conversation("Ada", ["I live in Leeds"]), import_conversation("Bea", ["hello"])
    cli("facts"), cli("contacts", "merge", 1, 2)
    sql("UPDATE conversations SET hold_reason = 'old_import' WHERE name = 'Ada'")
    import_conversation("Bea", ["hello", "I live in York"])
    model.calls.clear()
    cli("facts")
    assert model.sent_lines == ["I live in York"]
    assert "Leeds" not in [word for case in model.list_asked_cases("relation") for word in case.split()]


def test_a_held_wording_is_not_sent_for_its_duplicate_in_another_conversation(
    cli, import_conversation, model, sql, list_current_facts
):
    model.answers |= {"topic": "home", "relation": "same", "covers": "yes"}
    import_conversation("Ada", ["I live in Leeds above the clinic"])
    import_conversation("Bea", ["I live in Leeds"])
    cli("facts"), cli("contacts", "merge", 1, 2), cli("facts", "--recheck")
    assert list_current_facts() == ["I live in Leeds above the clinic"]
    sql("UPDATE conversations SET hold_reason = 'old_import' WHERE name = 'Ada'")
    import_conversation("Bea", ["I live in Leeds", "I live in York"])
    model.answers |= {"relation": "replaced", "changed": "yes"}
    model.calls.clear()
    cli("facts")
    assert model.list_asked_cases("relation") == ["Earlier: I live in Leeds\nLater: I live in York"]
    assert list_current_facts() == ["I live in York"]


@pytest.mark.parametrize(
    ("later", "quoted"),
    [("I got a dog", "I have a greyhound, and it is Pixel"), ("I have Pixel and a greyhound",) * 2],
)
def test_a_rewording_is_quoted_only_if_it_has_the_displayed_words(
    cli, import_conversation, model, export_facts, later, quoted
):
    import_conversation("Ada", ["I have a greyhound, and it is Pixel", later])
    model.answers |= {"relation": "same", "covers": "yes"}
    cli("facts")
    [row] = [row for row in export_facts().values() if row["status"] == "current"]
    assert (row["fact"], row["quote"]) == ("I have a greyhound, and it is Pixel", quoted)


def test_recheck_undoes_a_fold_that_the_model_no_longer_confirms(
    cli, import_conversation, model, list_current_facts
):
    import_conversation("Ada", ["I have a sister", "I have a brother"])
    model.answers |= {"relation": "same", "covers": "yes"}
    cli("facts")
    cli("facts", "--recheck")
    assert list_current_facts() == ["I have a brother"]
    model.answers["covers"] = "no"
    cli("facts", "--recheck")
    assert list_current_facts() == ["I have a brother", "I have a sister"]
