"""Extraction loses no message or fact when the endpoint fails, truncates or returns invalid output."""

import json

import pytest

from tests.model_server import (
    CLOSE_CONNECTION,
    build_completion,
    build_error_response,
    echo_first_person_lines,
)

FAULTS = {
    "prose": "I would rather not say.",
    "empty": "",
    "cut off": build_completion('[{"fact": "I keep', "length"),
    "cut off silently": '[{"fact": "Rows", "evidence": 1}, {"fact": "I ke',
    "filtered": build_completion(None, "content_filter"),
    "refused": build_completion(None, refusal="No."),
    "moderated": build_error_response(403, "Your input was flagged by moderation"),
    "firewall": build_error_response(403, "Request blocked"),
    "400": build_error_response(400),
    "500": build_error_response(500),
    "error in a 200": build_error_response(200),
    "hang-up": CLOSE_CONNECTION,
    "overflow": build_error_response(400, code="context_length_exceeded"),
}
every_fault = pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)


@every_fault
def test_a_batch_that_fails_is_split(cli, import_conversation, model, list_fact_texts, fault):
    messages = [f"I own {thing}" for thing in ("bees", "kayaks", "looms", "drums", "tents")]
    import_conversation("Ada", messages)
    model.default = lambda call: fault if len(call.lines) > 2 else echo_first_person_lines(call)
    cli("facts")
    assert list_fact_texts() == messages


@every_fault
def test_a_message_that_keeps_failing_blocks_nothing(
    cli, import_conversation, model, list_fact_texts, list_cursor_bodies, sql, fault
):
    import_conversation("Ada", ["I keep bees", "I am poison", "I row"])
    model.default = lambda call: fault if "poison" in call.text else echo_first_person_lines(call)
    assert "--retry-skipped" in cli("facts", code=1).stderr
    assert (list_fact_texts(), list_cursor_bodies()) == (["I keep bees", "I row"], ["I row"])

    model.calls.clear()
    assert "Skipped earlier: 1 message" in cli("facts").stderr
    assert model.calls == []
    cli("facts", "--retry-skipped", code=1)

    model.calls.clear()
    model.default = echo_first_person_lines
    cli("facts", "--retry-skipped")
    assert model.sent_lines == ["I am poison"]
    assert sql("SELECT * FROM fact_skips") == []


@every_fault
def test_an_endpoint_that_fails_on_everything_stops_the_run_early(
    cli, import_conversation, model, sql, make_filler_lines, fault
):
    import_conversation("Ada", make_filler_lines(300))
    model.default = fault
    assert "one-line test" in cli("facts", "--concurrency", 1, code=1).stderr
    assert len(model.calls) <= 10
    assert sql("SELECT * FROM fact_state") == sql("SELECT * FROM fact_skips") == []


@pytest.mark.parametrize("count", [3, 300])
def test_passing_only_the_probe_is_not_enough(cli, import_conversation, model, sql, make_filler_lines, count):
    import_conversation("Ada", make_filler_lines(count))
    model.default = lambda call: "no" if "note" in call.text else []
    assert "in a row" in cli("facts", "--concurrency", 1, code=1).stderr
    assert len(model.calls) < 50
    assert sql("SELECT * FROM fact_state") == []


def test_retry_skipped_gets_past_a_row_of_failing_messages(
    cli, import_conversation, model, list_fact_texts, make_filler_lines
):
    import_conversation("Ada", [*make_filler_lines(10), "I row"])
    model.default = lambda call: "no" if "note" in call.text else echo_first_person_lines(call)
    assert "Skipped 10 messages" in cli("facts", "--retry-skipped", code=1).stderr
    assert list_fact_texts() == ["I row"]


@every_fault
def test_an_outage_midway_skips_nothing(
    cli, import_conversation, model, sql, list_queued_bodies, make_filler_lines, fault
):
    import_conversation("Ada", make_filler_lines(12))
    model.enqueue_replies([])
    model.default = fault
    cli("facts", "--batch-size", 4, "--concurrency", 1, code=1)
    assert list_queued_bodies() == make_filler_lines(8)
    assert sql("SELECT * FROM fact_skips WHERE failure IS NOT NULL") == []


def test_one_failing_part_marks_the_whole_message(cli, import_conversation, model, sql):
    import_conversation("Ada", ["hello", "poison " + "and so on " * 2000])
    model.default = lambda call: "no" if "poison" in call.text else []
    cli("facts", code=1)
    assert sql("SELECT message_id FROM fact_skips") == sql("SELECT max(id) FROM messages")


def test_neither_output_nor_database_repeats_what_a_server_echoes(
    cli, import_conversation, model, monkeypatch, sql
):
    monkeypatch.setenv("MSGBROWSE_LLM_API_KEY", "sk-hush")
    import_conversation("Ada", ["hello", "my secret: insufficient_quota"])
    model.default = lambda call: (
        build_error_response(400, f"{call.text} {call.headers}") if "secret" in call.text else []
    )
    shown = cli("facts", code=1).output + str(sql("SELECT failure FROM fact_skips"))
    assert "Skipped 1 message" in shown
    assert "secret" not in shown
    assert "hush" not in shown


def mock_token_counting(count):
    """Return a reply function that reports `count(characters)` prompt tokens, and no facts if that is a truncation."""

    def reply(call):
        size = sum(len(message["content"]) for message in call.body["messages"])
        fits = count(size) == size // 4
        return build_completion(
            json.dumps(echo_first_person_lines(call) if fits else []), usage={"prompt_tokens": count(size)}
        )

    return reply


@pytest.mark.parametrize(("context", "cut_to"), [(512, 512), (512, 258), (1024, 514), (700, 700)])
def test_a_silently_truncated_prompt_is_split(
    cli, import_conversation, model, list_fact_texts, context, cut_to
):
    messages = [
        f"I own plot {number} of the garden behind the old railway station at the river"
        for number in range(60)
    ]
    import_conversation("Ada", messages)
    model.default = mock_token_counting(lambda size: cut_to if size // 4 > context else size // 4)
    assert f"cuts prompts at {cut_to}" in cli("facts", "--batch-size", 60).stderr
    assert list_fact_texts() == messages


def test_one_message_too_long_for_the_server_is_halved(cli, import_conversation, model):
    import_conversation("Ada", ["the quick brown fox jumps " * 200])
    model.default = lambda call: build_error_response(413) if len(call.text) > 2000 else []
    cli("facts")
    assert sum(call.text.count("fox") for call in model.calls if len(call.text) <= 2000) == 200


@pytest.mark.parametrize(
    "count", [lambda _: 10, lambda _: 300, lambda _: 512, lambda size: size // 7, lambda _: "x"]
)
def test_an_implausible_token_count_splits_nothing(cli, import_conversation, model, count):
    import_conversation("Ada", ["the quick brown fox jumps over the lazy dog again and again"] * 60)
    model.default = lambda call: build_completion(
        "[]", usage={"prompt_tokens": count(len(str(call.body["messages"])))}
    )
    cli("facts", "--batch-size", 60)
    assert sum("fox" in call.text for call in model.extraction_calls) == 1


def test_a_reply_with_max_items_loses_no_later_message(cli, import_conversation, model, list_fact_texts):
    def reply_with_max_items(call):
        schema = call.body["response_format"]["json_schema"]["schema"]
        return echo_first_person_lines(call)[: schema["properties"]["facts"]["maxItems"]]

    messages = [f"I own boat {number}" for number in range(25)]
    import_conversation("Ada", messages)
    model.default = reply_with_max_items
    cli("facts")
    assert list_fact_texts() == messages
    assert [len(call.lines) for call in model.extraction_calls] == [25, 15, 5]
