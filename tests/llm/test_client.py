import json
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest
import trustme

from msgbrowse.config import LLMSettings
from msgbrowse.llm import retry
from msgbrowse.llm.client import LLMClient, list_models
from msgbrowse.llm.completions import Prompt
from msgbrowse.llm.errors import (
    BusyError,
    EndpointError,
    MalformedReplyError,
    RejectedError,
    RequestTimeoutError,
    TokenLimitError,
    TransientError,
    classify_error_response,
)
from tests.model_server import CLOSE_CONNECTION, ModelServer, Response, build_completion, build_error_response

PROMPT = Prompt(system="instructions", user="hello \ud83d", schema={"type": "object"})


def create_client(server, **settings):
    return LLMClient(LLMSettings(base_url=server.url, chat_model="scripted", **settings))


def request_text(server, **settings):
    with create_client(server, **settings) as client:
        return client.request_completion(PROMPT, 100).get_complete_text()


def test_request_has_the_expected_path_headers_and_body(model):
    request_text(
        model,
        api_key="sk-key\n",
        extra_body={"store": False, "temperature": None, "model": "x", "stream": True},
    )
    (call,) = model.calls
    assert (call.path, call.headers["Authorization"]) == ("/v1/chat/completions", "Bearer sk-key")
    assert call.body.pop("response_format")["json_schema"]["schema"] == PROMPT.schema
    assert call.body == {
        "model": "scripted",
        "messages": [
            {"role": "system", "content": "instructions"},
            {"role": "user", "content": "hello \ufffd"},
        ],
        "max_tokens": 100,
        "store": False,
        "stream": False,
    }


def test_proxies_and_netrc_are_ignored(model, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password other")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with ModelServer() as proxy:
        for name in ("http_proxy", "all_proxy"):
            monkeypatch.setenv(name, proxy.url)
        monkeypatch.setenv("no_proxy", "")
        request_text(model)
    assert proxy.calls == []
    assert "Authorization" not in model.calls[0].headers


@pytest.mark.parametrize("status", [301, 307, 308])
def test_redirects_are_not_followed(model, status):
    with ModelServer() as redirect_target:
        model.default = Response(status, headers={"Location": f"{redirect_target.url}/chat/completions"})
        with pytest.raises(EndpointError, match="redirects"):
            request_text(model)
    assert redirect_target.calls == []


def test_private_ca_is_trusted_only_with_its_bundle(tmp_path, monkeypatch):
    authority, tls, bundle = (
        trustme.CA(),
        ssl.create_default_context(ssl.Purpose.CLIENT_AUTH),
        tmp_path / "ca.pem",
    )
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(bundle)
    with ModelServer(tls) as server:
        with pytest.raises(EndpointError, match="ca_bundle"):
            request_text(server)
        with pytest.raises(EndpointError, match="does not exist"):
            request_text(server, ca_bundle=tmp_path / "missing.pem")
        assert request_text(server, ca_bundle=bundle) == "[]"
        for name in ("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"):
            monkeypatch.setenv(name, str(bundle))
            assert request_text(server) == "[]"
            monkeypatch.delenv(name)


def test_rejected_parameters_are_negotiated_once(model):
    def reject_parameters(call):
        if "max_tokens" in call.body:
            return build_error_response(
                400, "Not supported.", param="max_tokens", code="unsupported_parameter"
            )
        if "temperature" in call.body:
            return build_error_response(400, "UnsupportedParamsError: no temperature=0")
        return Response(422, "json_schema is unavailable") if "response_format" in call.body else []

    model.default = reject_parameters
    with create_client(model) as client:
        for _ in range(3):
            client.request_completion(PROMPT, 100)
    assert len(model.calls) == 6
    assert model.calls[-1].body["max_completion_tokens"] == 100


def test_an_error_that_echoes_the_request_changes_no_later_call(model):
    model.enqueue_replies(*[lambda call: build_error_response(400, str(call.body))] * 2)
    with create_client(model) as client:
        with pytest.raises(RejectedError):
            client.request_completion(PROMPT, 100)
        client.request_completion(PROMPT, 100)
    assert model.calls[-1].body == model.calls[0].body


@pytest.mark.parametrize(
    "response",
    [
        build_error_response(401),
        build_error_response(403, "Invalid API key"),
        build_error_response(402),
        build_error_response(429, type="insufficient_quota", code="credit_balance_exhausted"),
        build_error_response(422, type="budget_exceeded"),
        build_error_response(200, code=402),
        build_error_response(404, "model 'scripted' not found"),
        Response(404, "404 page not found"),
        Response(200, {"error": "Unexpected endpoint or method."}),
        build_error_response(429, headers={"Retry-After": 86_400}),
    ],
)
def test_permanent_failures_are_not_retried(model, response):
    model.default = response
    with pytest.raises(EndpointError):
        request_text(model)
    assert len(model.calls) == 1


@pytest.mark.parametrize(
    "response",
    [
        build_error_response(408),
        build_error_response(429),
        build_error_response(500),
        build_error_response(503, "Loading model"),
        Response(502, "<html>"),
        build_error_response(200),
        CLOSE_CONNECTION,
        Response(200, "{", {"Content-Length": 99, "Connection": "close"}),
    ],
)
def test_transient_failures_are_retried_within_bounds(model, response):
    model.enqueue_replies(response, response)
    assert request_text(model) == "[]"
    model.default = response
    with pytest.raises((TransientError, EndpointError)):
        request_text(model)
    assert len(model.calls) <= 3 + 8


def test_retry_after_is_honoured(model, monkeypatch):
    sleep_seconds = []
    monkeypatch.setattr(retry.RetryPolicy, "sleep", lambda _, seconds: sleep_seconds.append(round(seconds)))
    model.enqueue_replies(build_error_response(429, headers={"Retry-After": 20}))
    request_text(model)
    assert 20 in sleep_seconds


@pytest.mark.parametrize(
    ("headers", "expected_seconds"),
    [({"retry-after-ms": "250"}, 0.25), ({"retry-after": formatdate(0)}, 0), ({"retry-after": "soon"}, None)],
)
def test_retry_after_in_other_forms(headers, expected_seconds):
    assert classify_error_response(429, headers, b"", "").retry_after_seconds == expected_seconds


@pytest.mark.parametrize(
    "response",
    [
        build_error_response(400, "too big", type="exceed_context_size_error"),
        Response(400, {"object": "error", "message": "This model's maximum context length is 8 tokens"}),
        Response(200, {"error": "Trying to keep the first 9000 tokens"}),
        build_error_response(400, "litellm.ContextWindowExceededError: max_tokens"),
        build_completion("[]", "length"),
    ],
)
def test_context_overflow_raises_token_limit_error(model, response):
    model.default = response
    with pytest.raises(TokenLimitError):
        request_text(model)
    assert len(model.calls) == 1


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (
            Response(400, [{"error": {"code": 400, "message": "API key not valid. Please pass one."}}]),
            "API key",
        ),
        (
            build_error_response(400, "Your credit balance is too low to access the Anthropic API."),
            "credit is spent",
        ),
        (Response(400, {"detail": "Server is pinned to 'a'; requested 'b'."}), "llm.chat_model"),
        (
            build_error_response(404, "No endpoints found matching your data policy (Free model training)."),
            "data policy",
        ),
        (
            build_error_response(429, "You exceeded your current quota, please check your plan."),
            "credit is spent",
        ),
        (
            build_error_response(429, "Quota exceeded for metric: requests, limit: 0. Please retry in 7s."),
            "no quota",
        ),
        (
            build_error_response(
                429, "Please retry in 7s.", details=[{"quotaId": "RequestsPerDayPerProject"}]
            ),
            "tomorrow",
        ),
        (build_error_response(400, "User location is not supported for the API use."), "region"),
        (build_error_response(500, "model requires more system memory (9 GiB) than is available"), "memory"),
    ],
)
def test_the_cause_is_named_at_the_first_request(model, response, cause):
    model.default = response
    with pytest.raises(EndpointError, match=cause):
        request_text(model)
    assert len(model.calls) == 1


@pytest.mark.parametrize(
    ("fields", "expected_seconds"),
    [
        ({"message": "You exceeded your current quota.\nPlease retry in 17.5s."}, 17.5),
        ({"message": "You exceeded your current quota.", "details": [{"retryDelay": "17s"}]}, 17),
        ({"message": "You exceeded your current quota.", "status": "RESOURCE_EXHAUSTED"}, None),
        ({"message": "Rate limit reached. Please try again in 250ms."}, 0.25),
    ],
)
def test_a_rate_limit_is_not_classified_as_exhausted_credit(fields, expected_seconds):
    failure = classify_error_response(429, {}, json.dumps([{"error": fields}]).encode(), "")
    assert (type(failure), failure.retry_after_seconds) == (BusyError, expected_seconds)


def test_shared_context_overflow_suggests_lower_concurrency(model):
    model.default = build_error_response(500, "Context size has been exceeded.")
    with pytest.raises(TokenLimitError, match="--concurrency"):
        request_text(model)


def test_a_call_that_times_out_frees_the_servers_slot():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        llm = LLMSettings(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=0.05)
        with LLMClient(llm) as client:
            with pytest.raises(RequestTimeoutError):
                client.request_completion(PROMPT, 100, max_attempts=1)
            with listener.accept()[0] as connection:
                connection.settimeout(30)
                while received := connection.recv(65_536):
                    pass
    assert received == b""


def test_text_is_read_from_reasoning_or_content_parts(model):
    model.enqueue_replies(
        build_completion(None, reasoning="[1]"),
        build_completion("", reasoning_content="Perhaps [1]"),
        build_completion([{"type": "thinking"}, {"type": "text", "text": "[2]"}]),
    )
    assert [request_text(model) for _ in range(3)] == ["[1]", "", "[2]"]


@pytest.mark.parametrize("body", ["<html>", "", "[]", {"choices": []}, {"choices": [7]}])
def test_a_body_that_is_not_a_completion_is_malformed(model, body):
    model.default = Response(200, body)
    with pytest.raises(MalformedReplyError):
        request_text(model)


def test_an_unresponsive_server_times_out(model):
    model.default = lambda _: model.released.wait() and []
    with pytest.raises(RequestTimeoutError):
        request_text(model, timeout=0.05)


def test_time_in_the_servers_queue_does_not_count():
    policy = retry.RetryPolicy(timeout=60)

    class QueuedRequest(threading.Event):
        """Each wait times out, while the server responds to one request that is ahead in the queue."""

        def __init__(self, ahead):
            super().__init__()
            self.ahead = ahead

        def wait(self, timeout=None):
            self.ahead -= 1
            policy.record_response()
            return self.ahead < 0

    assert policy.wait_for_response(QueuedRequest(ahead=2))
    assert not policy.wait_for_response(QueuedRequest(ahead=1000))


def test_closing_the_client_aborts_pending_requests(model):
    request_arrived = threading.Event()
    model.default = lambda _: request_arrived.set() or (model.released.wait() and [])
    with ThreadPoolExecutor() as pool:
        with create_client(model) as client:
            call = pool.submit(client.request_completion, PROMPT, 100)
            request_arrived.wait(30)
        assert isinstance(call.exception(30), EndpointError)


def test_list_models(model):
    model.models = ["a:latest", "b"]
    assert list_models(LLMSettings(base_url=model.url)) == ["a:latest", "b"]


@pytest.mark.parametrize(("cached_tokens", "expected"), [(0, True), (100_000, False)])
def test_only_uncached_prompt_tokens_show_that_a_server_is_fast(model, cached_tokens, expected):
    usage = {"prompt_tokens": 100_000, "prompt_tokens_details": {"cached_tokens": cached_tokens}}
    model.default = build_completion("[]", usage=usage)
    with create_client(model) as client:
        client.request_completion(PROMPT, 100)
    assert client.is_fast_server is expected
