"""Thinking models and one-word questions, against mocks of common servers."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count

import pytest

from msgbrowse.llm.completions import Prompt, parse_completion
from msgbrowse.llm.errors import RejectedError, TokenLimitError
from msgbrowse.llm.tokens import TruncationDetector, estimate_prompt_tokens
from tests.factories import write_signal_export
from tests.llm.test_client import PROMPT, create_client
from tests.model_server import (
    Response,
    build_completion,
    build_error_response,
    build_one_word_completion,
    echo_first_person_lines,
)

QUESTION = Prompt(
    system="Answer yes or no.", user="Is it so?", examples=(("Is ice cold?", "yes"),), one_word=True
)
REASONING_TOKENS = 3000


def get_token_limit(call):
    return call.body.get("max_tokens") or call.body["max_completion_tokens"]


def build_answer(call):
    return "[]" if "response_format" in call.body else "yes"


def respond_with_reasoning(call, tokens=REASONING_TOKENS):
    if get_token_limit(call) > tokens:
        return build_completion(build_answer(call), reasoning="Okay, so")
    return build_completion("", "length", reasoning="Okay, so")


def respond_like_ollama(call):
    effort = call.body.get("reasoning", {"effort": call.body.get("reasoning_effort")}).get("effort")
    return build_answer(call) if effort == "none" else respond_with_reasoning(call)


def respond_like_llama_cpp(call):
    off = call.body.get("chat_template_kwargs", {}).get("enable_thinking") is False
    return f"<think>\n\n</think>\n\n{build_answer(call)}" if off else build_completion("<think>", "length")


def respond_like_transformers(call):
    if "reasoning" in call.body:
        return Response(422, {"detail": "Unexpected fields in the request: {'reasoning'}"})
    return respond_like_llama_cpp(call)


def mock_openai(efforts, exhausted_response):
    def respond(call):
        for name in ("max_tokens", "temperature", "reasoning", "chat_template_kwargs"):
            if name in call.body:
                return build_error_response(400, f"Unsupported parameter: '{name}'.", param=name)
        if "logprobs" in call.body:
            return build_error_response(403, "You are not allowed to request logprobs from this model")
        if (effort := call.body.get("reasoning_effort", "medium")) not in ("medium", *efforts):
            return build_error_response(400, "Unsupported value.", param="reasoning_effort")
        return (
            build_answer(call)
            if effort in ("none", "minimal") or get_token_limit(call) > REASONING_TOKENS
            else exhausted_response
        )

    return respond


def respond_like_vllm_with_reasoning(call):
    if get_token_limit(call) > 4096:
        return build_error_response(400, "This model's maximum context length is 4096 tokens.")
    return respond_with_reasoning(call)


def reject_without_explanation(call):
    return (
        build_error_response(400)
        if call.body.keys() & {"reasoning", "reasoning_effort"}
        else respond_like_llama_cpp(call)
    )


EMPTY_REPLY = build_completion("", "length")
OUTPUT_LIMIT_ERROR = build_error_response(
    400, "Could not finish the message because max_tokens or model output limit was reached."
)


@pytest.mark.parametrize("first", [(PROMPT, 1024), (QUESTION, 1)], ids=["facts", "one word"])
@pytest.mark.parametrize(
    ("server", "max_request_count"),
    [
        (respond_like_ollama, 2),
        (respond_like_llama_cpp, 2),
        (respond_like_transformers, 3),
        (reject_without_explanation, 5),
        (respond_with_reasoning, 3),
        (respond_like_vllm_with_reasoning, 4),
        (mock_openai(["none"], EMPTY_REPLY), 9),
        (mock_openai(["minimal"], OUTPUT_LIMIT_ERROR), 11),
        (mock_openai(["low"], EMPTY_REPLY), 13),
        (mock_openai([], OUTPUT_LIMIT_ERROR), 14),
    ],
)
def test_reasoning_parameters_are_negotiated_once(model, server, max_request_count, first):
    model.default = server
    with create_client(model) as client:
        client.request_completion(*first).get_complete_text()
        assert len(model.calls) <= max_request_count
        client.request_completion(QUESTION, 1)
        negotiation_count = len(model.calls)
        assert client.request_completion(PROMPT, 1024).get_complete_text().endswith("[]")
        assert client.request_completion(QUESTION, 1).get_complete_text() == "yes"
    assert len(model.calls) == negotiation_count + 2


def test_a_complete_reply_with_reasoning_is_used_and_reasoning_is_then_disabled(model):
    model.default = respond_like_ollama
    with create_client(model) as client:
        assert [client.request_completion(PROMPT, 4000).has_reasoning for _ in range(3)] == [
            True,
            False,
            False,
        ]
    assert len(model.calls) == 3


def test_concurrent_requests_share_one_negotiation(model):
    barrier = threading.Barrier(8)
    model.default = mock_openai(["minimal"], EMPTY_REPLY)
    model.enqueue_replies(*[lambda call: barrier.wait(30) * 0 or model.default(call)] * 8)
    with create_client(model) as client, ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: client.request_completion(PROMPT, 100).text, range(8))) == {"[]"}
    assert len(model.calls) == 8 * 2 + 6


def test_a_configured_reasoning_parameter_is_kept(model):
    model.default = respond_like_ollama
    with create_client(model, extra_body={"reasoning_effort": "high"}) as client:
        assert client.request_completion(PROMPT, 100).get_complete_text() == "[]"
    assert [call.body["reasoning_effort"] for call in model.calls] == ["high", "high"]
    assert "reasoning" not in model.calls[-1].body


@pytest.mark.parametrize("supported_efforts", [("minimal", "low"), ("low",), ()])
@pytest.mark.parametrize(
    "message",
    ["Budget 0 is invalid. This model only works in thinking mode.", "Request contains an invalid argument."],
)
def test_a_rejected_configured_reasoning_parameter_falls_back_to_the_lowest_effort(
    model, supported_efforts, message
):
    def respond_like_gemini(call):
        if call.body.get("reasoning_effort") not in (None, *supported_efforts):
            return Response(400, [{"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}])
        return "[]"

    model.default = respond_like_gemini
    with create_client(model, extra_body={"reasoning_effort": "none", "store": False}) as client:
        assert client.request_completion(PROMPT, 100).get_complete_text() == "[]"
        negotiation_count = len(model.calls)
        client.request_completion(PROMPT, 100)
    assert len(model.calls) == negotiation_count + 1
    assert model.calls[-1].body.get("reasoning_effort") == next(iter(supported_efforts), None)
    assert all(call.body["store"] is False for call in model.calls)


def test_endless_reasoning_is_reported_and_negotiated_only_once(model):
    model.default = lambda call: respond_with_reasoning(call, 10**6)
    with create_client(model) as client:
        for _ in range(2):
            with pytest.raises(TokenLimitError, match="thinking"):
                client.request_completion(PROMPT, 100).get_complete_text()
    assert len(model.calls) == 4 + 1


@pytest.mark.parametrize(
    "odd", [EMPTY_REPLY, build_error_response(400), build_completion("\n" * 100, "length")]
)
def test_one_odd_prompt_changes_no_later_call(model, odd):
    model.default = lambda call: odd if call.text == "odd" else []
    with create_client(model) as client:
        client.request_completion(PROMPT, 100)
        with pytest.raises((TokenLimitError, RejectedError)):
            client.request_completion(replace(PROMPT, user="odd"), 100).get_complete_text()
        client.request_completion(PROMPT, 100)
    assert model.calls[-1].body == model.calls[0].body


def test_before_attempt_runs_before_every_request(model):
    model.default, checks = respond_like_ollama, []
    with create_client(model) as client:
        client.request_completion(PROMPT, 100, before_attempt=lambda: checks.append(len(model.calls)))
    assert checks == [0, 1]


@pytest.mark.parametrize(
    ("server", "verdict"),
    [(respond_like_ollama, "ok"), (respond_with_reasoning, "note"), (EMPTY_REPLY, "problem")],
)
def test_doctor_judges_a_thinking_model(cli, model, server, verdict):
    model.default = server
    checks = json.loads(cli("doctor", "--check-llm", "--json", code=int(verdict == "problem")).stdout)
    assert (checks[-1]["state"], "think" in checks[-1]["detail"]) == (verdict, verdict != "ok")


def test_a_one_word_question(model):
    usage = {"prompt_tokens": 90, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 80}}
    model.enqueue_replies(build_one_word_completion({"no": 0.25, "yes": 0.5}, usage=usage))
    with create_client(model) as client:
        reply = client.request_completion(QUESTION, 1)
    assert (reply.get_complete_text(), reply.cached_tokens) == ("yes", 80)
    assert reply.alternatives == (("yes", 0.5), ("no", 0.25))
    body = model.calls[0].body
    assert [turn["role"] for turn in body["messages"]] == ["system", "user", "assistant", "user"]
    assert [turn["content"] for turn in body["messages"][1:]] == ["Is ice cold?", "yes", "Is it so?"]
    assert (body["max_tokens"], body["logprobs"], body["top_logprobs"]) == (1, True, 5)
    assert "response_format" not in body


@pytest.mark.parametrize(
    ("refuses", "response", "keeps_logprobs"),
    [
        ("logprobs", build_error_response(400, 'Unknown name "logprobs"'), False),
        ("logprobs", build_error_response(400, "Too many.", param="top_logprobs"), False),
        ("logprobs", build_error_response(500, "logprobs is not supported for models created so"), False),
        (
            "logprobs",
            build_error_response(404, "No endpoints found that can handle the requested parameters."),
            False,
        ),
        ("logprobs", build_error_response(400), False),
        ("limit", build_error_response(400, "Expected a value >= 16.", param="max_output_tokens"), True),
        ("limit", build_error_response(400, "max_tokens must be at least 16"), True),
        ("limit", build_error_response(400), True),
        ("limit", build_completion("**", "length"), True),
        ("limit", EMPTY_REPLY, True),
    ],
)
def test_a_one_word_request_is_adapted_once(model, refuses, response, keeps_logprobs):
    def reject_parameter(call):
        return (
            response
            if refuses in call.body or (refuses == "limit" and get_token_limit(call) < 16)
            else build_answer(call)
        )

    model.default = reject_parameter
    with create_client(model) as client:
        client.request_completion(PROMPT, 100)
        client.request_completion(QUESTION, 1)
        negotiation_count = len(model.calls)
        assert client.request_completion(QUESTION, 1).get_complete_text() == "yes"
    assert len(model.calls) == negotiation_count + 1 <= 5
    assert ["logprobs" in model.calls[-1].body, "top_logprobs" in model.calls[-1].body] == [
        keeps_logprobs
    ] * 2
    assert model.calls[-1].body["max_tokens"] <= 16


@pytest.mark.parametrize(
    ("text", "reasoning", "tokens", "chosen"),
    [
        ("**Yes**", None, ["**", "Yes", "**"], "Yes"),
        ("<think>\n</think>\nNo", None, ["<think>", "\n", "</", "think", ">\n", "No"], "No"),
        ("No", "No wait", ["No ", "wait", "</think>", " No"], " No"),
        ("No", "Hmm", ["Hmm"], None),
        ("No", None, [], None),
        ("No", None, [None], None),
    ],
)
def test_the_alternatives_are_those_of_the_answers_first_token(text, reasoning, tokens, chosen):
    body = build_completion(text, reasoning=reasoning).body
    content = [{"token": token, "top_logprobs": [{"token": token, "logprob": 0}]} for token in tokens]
    body["choices"][0]["logprobs"] = {"content": content}
    reply = parse_completion(json.dumps(body).encode(), one_word=True)
    assert reply.alternatives == (((chosen, 1),) if chosen else ())


def test_examples_count_towards_the_context():
    long_prompt = replace(QUESTION, examples=(("Is the ice on the pond cold? " * 20, "yes"),) * 20)
    assert estimate_prompt_tokens(long_prompt) > estimate_prompt_tokens(QUESTION) + 20 * 20 * 8
    detector = TruncationDetector(4096, lambda: (QUESTION, 12))
    assert [detector.was_truncated(long_prompt, count) for count in (3300, 1026)] == [False, True]


def test_a_power_of_two_count_is_not_truncation_if_a_longer_prompt_fitted():
    detector = TruncationDetector(4096, lambda: (QUESTION, 12))
    assert not detector.was_truncated(Prompt(system="", user="cat " * 900), 900)
    assert not detector.was_truncated(Prompt(system="", user="cat " * 512), 512)


WITH_GRAMMAR = replace(PROMPT, grammar='root ::= "[]"')


def build_llama_cpp_reply(fingerprint="b9222-3c585b3", **message):
    """Return a response with the fields that identify llama.cpp."""
    response = build_completion("[]", **message)
    response.body |= {"timings": {"predicted_n": 2}, "system_fingerprint": fingerprint}
    return response


def list_output_constraints(model, **settings):
    """Request three completions, and return the output constraint of each HTTP request."""
    with create_client(model, **settings) as client:
        for _ in range(3):
            assert client.request_completion(WITH_GRAMMAR, 100).text == "[]"
    return [name for call in model.calls for name in ("response_format", "grammar") if name in call.body]


def test_llama_cpp_gets_a_grammar_once_it_is_identified(model):
    model.default = build_llama_cpp_reply()
    assert list_output_constraints(model) == ["response_format", "grammar", "grammar"]


@pytest.mark.parametrize(
    "reply",
    [
        build_completion("[]"),
        build_llama_cpp_reply(reasoning="Okay, so"),
        build_llama_cpp_reply("fp_ollama"),
        build_llama_cpp_reply(None),
    ],
    ids=["other", "thinking", "Ollama with timings", "only timings"],
)
def test_other_servers_and_thinking_models_keep_the_schema(model, reply):
    model.default = reply
    assert list_output_constraints(model) == ["response_format"] * 3


def test_a_rejected_grammar_falls_back_to_the_schema(model):
    model.default = lambda call: (
        build_error_response(400, "failed to parse grammar")
        if "grammar" in call.body
        else build_llama_cpp_reply()
    )
    assert list_output_constraints(model) == [
        "response_format",
        "grammar",
        "response_format",
        "response_format",
    ]


def test_no_grammar_replaces_a_schema_that_the_user_switched_off(model):
    model.default = build_llama_cpp_reply()
    assert list_output_constraints(model, extra_body={"response_format": None}) == []


def test_a_fast_server_that_reports_caching_gets_concurrent_checks(cli, model, tmp_path):
    lines = [f"I keep {animal}" for animal in ("bees", "goats", "hens", "ducks")]
    cli("import", write_signal_export(tmp_path / "export", "Ada", lines))
    usage = {"prompt_tokens": 250, "prompt_tokens_details": {"cached_tokens": 1}}
    model.default = lambda call: build_completion(json.dumps(echo_first_person_lines(call)), usage=usage)
    barrier, call_numbers, overlapping = threading.Barrier(2), count(1), []

    def answer_support(_):
        if next(call_numbers) > 2:  # the first two calls are always serial
            overlapping.append(barrier.wait(30))
        return "yes"

    model.answers["support"] = answer_support
    cli("facts", "--concurrency", 2)
    assert sorted(overlapping) == [0, 1]
