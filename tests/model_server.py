"""A real chat-completions endpoint on loopback, with scripted replies and a call log."""

import json
import math
import re
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from msgbrowse.llm.classifier import Question
from msgbrowse.services.extraction import questions

QUESTIONS = {name.lower(): value for name, value in vars(questions).items() if isinstance(value, Question)}
# By default, every fact is supported, and no two facts are related.
DEFAULT_ANSWERS = {
    "topic": "history",
    "support": "yes",
    "keywords": "thing",
    "builtin_keywords": "thing",
    "when": "unknown",
}
DEFAULT_ANSWERS |= {"relation": "both", "covers": "no", "changed": "no"}


@dataclass
class Call:
    """One request that the server received."""

    path: str
    headers: dict
    body: dict

    @property
    def text(self):
        return self.body["messages"][-1]["content"]

    @property
    def lines(self):
        """The numbered messages, in order."""
        return re.findall(r"^\d+\. (.*)", self.text, re.MULTILINE)

    @property
    def question(self):
        """The name of the question that checks or compares facts, or None for any other call."""
        return next(
            (
                name
                for name, question in QUESTIONS.items()
                if self.body["messages"][0]["content"].startswith(question.instruction)
            ),
            None,
        )

    @property
    def cases(self):
        """The cases in a verification or comparison request: one, or several numbered ones."""
        return re.split(r"(?:^|\n\n)Case \d+\n", self.text)[1:] or [self.text]


@dataclass
class Response:
    status: int
    body: object = ""  # text, or anything to send as JSON
    headers: dict = field(default_factory=dict)


CLOSE_CONNECTION = Response(0)


def build_completion(content, finish="stop", usage=None, **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish}
    return Response(200, {"choices": [choice], "usage": usage})


def build_one_word_completion(probabilities, finish="length", usage=None):
    """Return a completion of the likeliest token in {token: probability}, with all as its alternatives."""
    alternatives = [
        {"token": token, "logprob": math.log(probability)} for token, probability in probabilities.items()
    ]
    likeliest = max(alternatives, key=lambda alternative: alternative["logprob"])
    response = build_completion(likeliest["token"], finish, usage)
    response.body["choices"][0]["logprobs"] = {"content": [likeliest | {"top_logprobs": alternatives}]}
    return response


def build_error_response(status, message="failed", headers=None, **fields):
    return Response(status, {"error": {"message": message, **fields}}, headers or {})


def build_fact(text, evidence=1, category="personal"):
    return {"fact": text, "category": category, "evidence": evidence}


def echo_first_person_lines(call):
    """Return one fact for each message that starts with "I ", with the message as its text."""
    return [build_fact(line, number) for number, line in enumerate(call.lines, 1) if line.startswith("I ")]


class ModelServer(ThreadingHTTPServer):
    """Responds with the queued replies, and then with `default`.

    A reply is a Response, the model's text, a list to send as its JSON, or a function from a Call to any of them.
    The questions that check and compare facts take theirs from `answers`: a reply, or a function of the case.
    """

    request_queue_size = 512

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/v1"
        self.calls = []
        self.default = echo_first_person_lines
        self.answers = dict(DEFAULT_ANSWERS)
        self.models = ["scripted"]
        self.released = threading.Event()  # for replies that hang; set when the server closes
        self._queued = deque()

    def enqueue_replies(self, *replies):
        self._queued.extend(replies)

    @property
    def sent_lines(self):
        """Every numbered message of every call."""
        return [line for call in self.calls for line in call.lines]

    @property
    def extraction_calls(self):
        """The calls that extract facts, as opposed to checking or comparing them."""
        return [call for call in self.calls if not call.question]

    def list_asked_cases(self, question):
        return [case for call in self.calls if call.question == question for case in call.cases]

    def _answer_question(self, call):
        answer = self.answers[call.question]
        replies = [answer(case) if callable(answer) else answer for case in call.cases]
        if failure := next((reply for reply in replies if isinstance(reply, Response)), None):
            return failure
        numbered = [{"case": number, "answer": reply} for number, reply in enumerate(replies, 1)]
        return build_completion(replies[0] if call.cases == [call.text] else json.dumps(numbered))

    def respond(self, call):
        self.calls.append(call)
        if call.question:
            return self._answer_question(call)
        try:
            reply = self._queued.popleft()
        except IndexError:
            reply = self.default
        reply = reply(call) if callable(reply) else reply
        if isinstance(reply, Response):
            return reply
        return build_completion(reply if isinstance(reply, str) else json.dumps(reply))

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):  # the client closed the connection
            super().handle()

    def do_GET(self):
        self._send(Response(200, {"data": [{"id": name} for name in self.server.models]}))

    def do_POST(self):
        size = int(self.headers["Content-Length"])
        if len(body := self.rfile.read(size)) == size:
            self._send(self.server.respond(Call(self.path, dict(self.headers), json.loads(body))))

    def _send(self, response):
        if response is CLOSE_CONNECTION:
            self.close_connection = True
            return
        body = (response.body if isinstance(response.body, str) else json.dumps(response.body)).encode()
        self.send_response(response.status)
        for name, value in {"Content-Length": len(body), **response.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        """Keep the tests' output clean."""
