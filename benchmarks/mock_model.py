"""A mock model that answers after a fixed delay: python -m benchmarks.mock_model SECONDS

It answers the classifier's trial cases correctly, as a strong model would, and every other case alike.
It prints its port. A GET returns when each call began and ended, and starts that log afresh.
"""

import asyncio
import json
import re
import sys
import time

from msgbrowse.services.extraction import questions

LINES_PER_FACT = 20
DEFAULT_ANSWERS = {
    questions.TOPIC: "activity",
    questions.SUPPORT: "yes",
    questions.KEYWORDS: "sport",
    questions.RELATION: "both",
}
TRIAL_ANSWERS = {case: words[0] for question in DEFAULT_ANSWERS for case, words in question.trial_cases}


def build_facts(prompt):
    """Return the first of every LINES_PER_FACT numbered lines in `prompt` as a fact that cites that line."""
    lines = re.findall(r"^(\d+)\. (.*)", prompt, re.MULTILINE)[::LINES_PER_FACT]
    return [
        {"fact": text[:80], "category": "other", "evidence": int(number)}
        for number, text in lines
        if re.search(r"\w", text)
    ]


def build_reply(system, user):
    """Return the verdict on one case, a JSON array of verdicts on numbered cases, or a JSON array of facts."""
    default = next(
        (word for question, word in DEFAULT_ANSWERS.items() if system.startswith(question.instruction)), None
    )
    if default is None:
        return json.dumps(build_facts(user))
    cases = re.split(r"(?:^|\n\n)Case \d+\n", user)[1:]
    answers = [
        {"case": number, "answer": TRIAL_ANSWERS.get(case, default)} for number, case in enumerate(cases, 1)
    ]
    return json.dumps(answers) if cases else TRIAL_ANSWERS.get(user, default)


async def serve_requests(delay):
    """Print a free loopback port, and answer each completion request on it after `delay` seconds."""
    spans = []

    async def build_response(head, reader):
        """Return a completion for a POST. For a GET, return the logged (start, end) times and clear them."""
        if head.startswith(b"GET"):
            log, spans[:] = spans[:], []
            return log
        started_at = time.monotonic()
        body = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
        system, *_, user = (turn["content"] for turn in json.loads(body)["messages"])
        text = build_reply(system, user)
        await asyncio.sleep(started_at + delay - time.monotonic())
        spans.append((started_at, time.monotonic()))
        return {"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}

    async def handle_connection(reader, writer):
        try:
            while True:
                body = json.dumps(await build_response(await reader.readuntil(b"\r\n\r\n"), reader)).encode()
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        except asyncio.IncompleteReadError, ConnectionError:
            writer.close()

    server = await asyncio.start_server(handle_connection, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve_requests(float(sys.argv[1])))
