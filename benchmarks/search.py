"""Rate ranked search on questions with labelled evidence: python -m benchmarks.search DATA

DATA is a REALTALK or LoCoMo chat, or a directory that contains some. Each chat is imported into its own archive,
with the first speaker as the contact and the second as the user. No model is called, and no facts are stored.
"""

import json
import re
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import click
from click.testing import CliRunner

from msgbrowse.cli import main as msgbrowse
from msgbrowse.config import load_settings
from msgbrowse.services.browsing.answers import SearchRequest, run_search
from msgbrowse.services.unit_of_work import UnitOfWork, open_uow_factory

RESULT_COUNT = 10
_ADVERSARIAL_CATEGORY = 5  # LoCoMo's questions with a false premise, which have no answer


@dataclass(frozen=True, kw_only=True)
class Question:
    text: str
    evidence_ids: set[int]  # message IDs


@dataclass(frozen=True, kw_only=True)
class LabelledChat:
    name: str
    corpus: str
    messages: list[dict[str, Any]]  # lines of the JSON Lines format; message IDs follow their order, from 1
    questions: list[Question]  # those whose evidence is a message of the chat


def load_chats(paths: tuple[Path, ...]) -> list[LabelledChat]:
    """Return the chats in the given files, and in the Chat_*.json files under the given directories."""
    files = [
        file for path in paths for file in (sorted(path.rglob("Chat_*.json")) if path.is_dir() else [path])
    ]
    if not files:
        raise click.UsageError("DATA contains no REALTALK or LoCoMo chat.")
    return [_load_chat(file) for file in files]


def _load_chat(file: Path) -> LabelledChat:
    """Parse one REALTALK or LoCoMo file. Questions without evidence in the chat are dropped."""
    data = json.loads(file.read_bytes())
    is_locomo = "conversation" in data
    sessions = data["conversation"] if is_locomo else data
    owner = sessions["speaker_b"] if is_locomo else data["name"]["speaker_2"]
    messages, ids_by_turn = [], defaultdict(set)
    for key in filter(re.compile(r"session_\d+").fullmatch, sessions):
        for turn in sessions[key]:
            if is_locomo:
                text, sent = (
                    turn["text"],
                    datetime.strptime(sessions[f"{key}_date_time"], "%I:%M %p on %d %B, %Y"),
                )
            else:
                text, sent = turn["clean_text"], datetime.strptime(turn["date_time"], "%d.%m.%Y, %H:%M:%S")
            if text.strip():
                sender = turn["speaker"]
                messages.append(
                    {"time": sent.isoformat(), "sender": sender, "me": sender == owner, "text": text}
                )
                ids_by_turn[turn["dia_id"]].add(len(messages))
    questions = []
    for entry in data["qa"]:
        turn_ids = re.findall(r"D\d+:\d+", str(entry.get("evidence")))  # one string may hold several
        evidence_ids = {message_id for turn_id in turn_ids for message_id in ids_by_turn[turn_id]}
        if evidence_ids and entry["category"] != _ADVERSARIAL_CATEGORY:
            questions.append(Question(text=entry["question"], evidence_ids=evidence_ids))
    corpus = "LoCoMo" if is_locomo else "REALTALK"
    return LabelledChat(name=file.stem, corpus=corpus, messages=messages, questions=questions)


@contextmanager
def open_archive(chat: LabelledChat) -> Iterator[UnitOfWork]:
    """Import `chat` into a temporary archive with the real command, and yield a read-only unit of work."""
    with tempfile.TemporaryDirectory() as directory:
        export, data_dir = Path(directory, "chat.jsonl"), Path(directory, "data")
        lines = [{"msgbrowse": 1, "app": "benchmark"}, {"chat": 1, "kind": "direct"}]
        lines += [{"chat": 1, **message} for message in chat.messages]
        export.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
        result = CliRunner().invoke(msgbrowse, ["--data-dir", str(data_dir), "import", str(export)])
        if result.exit_code:
            raise click.ClickException(f"Importing {chat.name} failed: {result.output}")
        settings = load_settings(None, data_dir)
        with open_uow_factory(lambda: settings) as uow_factory, uow_factory.begin_read() as uow:
            stored = sorted(uow.messages.search.list_messages(range(1, len(chat.messages) + 1)))
            if [message.body.split() for message in stored] != [
                line["text"].split() for line in chat.messages
            ]:
                raise click.ClickException(
                    f"The message IDs of {chat.name} do not follow the order of its turns."
                )
            yield uow


@click.command(help=__doc__)
@click.argument("data", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(data: tuple[Path, ...]) -> None:
    click.echo(
        f"{'search':30}{'questions':>10}{f'evidence in the first {RESULT_COUNT}':>26}{'median CPU ms':>15}"
    )
    by_corpus = defaultdict(list)
    for chat in load_chats(data):
        with open_archive(chat) as uow:
            outcomes = [_ask_question(uow, question) for question in chat.questions]
        by_corpus[chat.corpus] += outcomes
        _print_row(chat.name, outcomes)
    for corpus, outcomes in by_corpus.items():
        _print_row(f"all of {corpus}", outcomes)


def _ask_question(uow: UnitOfWork, question: Question) -> tuple[bool, float]:
    """Return whether the first results include an evidence message, and the CPU time in seconds."""
    start = time.process_time()
    results = run_search(uow, SearchRequest(text=question.text), RESULT_COUNT, RESULT_COUNT)
    seconds = time.process_time() - start
    hits = results.messages.hits if results.messages else []
    return any(hit.message.id in question.evidence_ids for hit in hits), seconds


def _print_row(label: str, outcomes: list[tuple[bool, float]]) -> None:
    share = statistics.mean(is_found for is_found, _ in outcomes)
    milliseconds = 1000 * statistics.median(seconds for _, seconds in outcomes)
    click.echo(f"{label:30}{len(outcomes):10}{share:26.1%}{milliseconds:15.0f}")


if __name__ == "__main__":
    main()
