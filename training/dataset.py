"""Loads the corpora and joins them with the labels. The labels hold message ids, never corpus text."""

import csv
import gzip
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from msgbrowse.services.extraction.passages import flatten_text, select_previous_line, select_question

LABELS_DIRECTORY = Path(__file__).with_name("labels")
TRAIN, DEV, TEST = "train", "dev", "test"
# The relation of a pair of facts in the opposite order, where that follows from its own.
_MIRRORED_RELATIONS = {"same": "same", "earlier_covers": "later_covers", "later_covers": "earlier_covers"}
_LABEL_BY_VERDICT = {"right": "right", "passing": "passing", "vague": "passing"}


@dataclass(frozen=True, slots=True, kw_only=True)
class LabelledFact:
    text: str
    topic: str
    is_core: bool = False
    key: str = ""  # equal wherever one writer repeats a statement


@dataclass(slots=True, kw_only=True)
class Example:
    """One message, with whatever is known about it."""

    id: str
    corpus: str  # "sms-en", "sms-zh", "realtalk" or "invented"
    writer: str
    thread: str
    text: str
    preceding: list[str] = field(default_factory=list)  # the other side's messages since the writer's last
    part: str = TRAIN
    is_labelled: bool = False  # if set, `facts` is complete, and empty means that there is no statement
    is_sampled: bool = False  # labelled only because a ranker scored it highly, so unusable for evaluation
    facts: list[LabelledFact] = field(default_factory=list)
    verdicts: dict[str, str] = field(default_factory=dict)  # by fact text: "right", or the kind of fault

    @property
    def language(self) -> str:
        return self.writer if self.corpus == "invented" else "zh" if self.corpus == "sms-zh" else "en"

    @property
    def verdict_labels(self) -> dict[str, str]:
        """The one of VERDICT_LABELS for each labelled fact, by its text."""
        verdicts = {fact.text: "right" for fact in self.facts} | self.verdicts
        return {fact: _LABEL_BY_VERDICT.get(verdict, "unsupported") for fact, verdict in verdicts.items()}

    @property
    def question(self) -> str:
        """The other side's words that the ranker and the extractor are shown."""
        return select_question(self.preceding, flatten_text(self.text))

    @property
    def previous_line(self) -> str:
        """The other side's words that the verifier is shown."""
        return select_previous_line(self.preceding, flatten_text(self.text))


def read_table(name: str) -> list[list[str]]:
    """Return the rows of `labels/<name>.tsv`."""
    with (LABELS_DIRECTORY / f"{name}.tsv").open(newline="") as file:
        return list(csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def iter_pairs() -> Iterator[tuple[str, str, str]]:
    """Yield each labelled (relation, earlier fact, later fact), and its mirror image if that has a known relation."""
    for relation, earlier, later in read_table("pairs"):
        yield relation, earlier, later
        if mirrored := _MIRRORED_RELATIONS.get(relation):
            yield mirrored, later, earlier


def load_examples(data_directory: Path) -> list[Example]:
    """Return every corpus and invented message, in corpus order, with its labels and its writer's part."""
    messages = (*_load_sms(data_directory), *_load_realtalk(data_directory), *_load_invented())
    examples = {example.id: example for example in messages}
    parts = dict(read_table("writers"))
    for example in examples.values():
        example.part = parts.get(example.writer, TRAIN)
    with (LABELS_DIRECTORY / "threads.jsonl").open() as file:
        for thread in map(json.loads, file):
            for message_id in thread["ids"]:
                example = examples[message_id]
                example.is_labelled, example.is_sampled = True, thread["set"] == "sms-sample"
                example.facts = [
                    LabelledFact(
                        text=f["fact"], topic=f["topic"], is_core=f["tier"] == "core", key=f.get("key", "")
                    )
                    for f in thread["labels"].get(message_id, ())
                ]
    for message_id, verdict, fact, *_ in read_table("verdicts"):
        if message_id in examples:
            examples[message_id].verdicts[fact] = verdict
    return list(examples.values())


def _load_sms(data_directory: Path) -> Iterator[Example]:
    with gzip.open(data_directory / "nus-sms" / "messages.jsonl.gz", "rt") as file:
        for message in map(json.loads, file):
            yield Example(
                id=message["id"],
                corpus="sms-zh" if message["id"].startswith("z") else "sms-en",
                writer=message["writer"],
                thread=f"{message['writer']}-{message['recipient']}",
                text=message["text"],
            )


def _load_realtalk(data_directory: Path) -> Iterator[Example]:
    for path in sorted((data_directory / "realtalk").glob("Chat_*.json")):
        chat = json.loads(path.read_bytes())
        sessions = filter(re.compile(r"session_\d+").fullmatch, chat)
        turns = [turn for session in sessions for turn in chat[session] if turn["clean_text"].strip()]
        unanswered: list[str] = []
        for index, turn in enumerate(turns):
            is_reply = index > 0 and turns[index - 1]["speaker"] != turn["speaker"]
            yield Example(
                id=f"r{path.stem.split('_')[1]}.{index + 1}",
                corpus="realtalk",
                writer=turn["speaker"],
                thread=path.stem,
                text=turn["clean_text"],
                preceding=unanswered if is_reply else [],
            )
            unanswered = [turn["clean_text"]] if is_reply else [*unanswered, turn["clean_text"]]


def _load_invented() -> Iterator[Example]:
    for number, (language, previous, text, right, wrong) in enumerate(read_table("invented"), 1):
        yield Example(
            id=f"i{number}",
            corpus="invented",
            writer=language,
            thread=language,
            text=text,
            preceding=[previous] if previous else [],
            is_labelled=True,
            facts=[
                LabelledFact(text=fact, topic=topic, is_core=topic not in _MINOR_TOPICS)
                for topic, fact in _split_entries(right)
            ],
            verdicts={fact: verdict for verdict, fact in _split_entries(wrong)},
        )


_MINOR_TOPICS = {"hobby", "taste", "possession", "past", "friend", "wish", "news"}


def _split_entries(column: str) -> list[list[str]]:
    """Split "label:fact|label:fact" into its [label, fact] entries."""
    return [entry.split(":", 1) for entry in column.split("|") if entry]
