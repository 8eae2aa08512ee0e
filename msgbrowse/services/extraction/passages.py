"""Loads messages with the lines before them, and selects the context that a model is shown.

Only length and punctuation decide what is selected, so it works alike in every language.
"""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from msgbrowse.llm.tokens import estimate_tokens
from msgbrowse.repositories.extraction import MessageRow
from msgbrowse.services.extraction.speakers import Speaker
from msgbrowse.services.unit_of_work import UnitOfWork

MAX_CONTEXT_LENGTH = 160  # characters of somebody else's that are sent with a message
_LOOKBACK = 12  # messages of both sides; people answer a few messages at a time, and not always the last
_MAX_UNANSWERED = 4  # of the other side's latest messages, only so many are searched for a question
_SHORT_REPLY_TOKENS = 12  # "Thanks mate" or "two, both girls" takes its meaning from what came before
_SHORT_QUESTION_TOKENS = 3  # "And you?" refers to the sentence before it
_MAX_OVERSHOOT = 4  # text without sentence ends is cut at this multiple of the requested length
_SENTENCE_END = re.compile(r"(?<=[.!?؟;՞।])\s+|(?<=[。！？])(?![！？])|[\r\n]+")
_LINK = re.compile(r"https?://\S+")
_QUESTION_MARK = re.compile(r"[?？؟՞¿፧\u037e]|[α-ωά-ώ];$")  # Greek uses a semicolon
# Line breaks of every kind, control characters, and lone surrogates, which some servers answer with a 500.
_BREAKS = re.compile("[\\s\x00-\x1f\x7f-\x9f\ud800-\udfff]+")
# Servers read <|im_end|>, </s> or [INST] inside a message as the end of its turn.
_TURN_MARKER = re.compile(r"<(?=[|｜]|/?(?:s|think|\w+_of_turn)>)|\[(?=/?INST\])")


class Passage(NamedTuple):
    """A speaker's message and the earlier ones that may be quoted. A tuple, as one is built for every message."""

    speaker: Speaker
    message: MessageRow
    history: Sequence[MessageRow]  # oldest first

    @property
    def text(self) -> str:
        return flatten_text(self.message.body)

    @property
    def unanswered(self) -> list[str]:
        """What others wrote since the speaker's previous message, oldest first.

        In a group it is only the adjacent message, so that no message is quoted more than once.
        """
        rows = list(takewhile(lambda row: not is_written_by(self.speaker, row), reversed(self.history)))
        if self.speaker.member:
            rows = [row for row in rows if row.position == self.message.position - 1]
        return [row.body for row in reversed(rows[:_MAX_UNANSWERED])]

    @property
    def question(self) -> str:
        return select_question(self.unanswered, self.text)

    @property
    def own_previous_text(self) -> str:
        """The message just before this one, if the speaker wrote that too."""
        is_own = self.history and is_written_by(self.speaker, self.history[-1])
        return flatten_text(self.history[-1].body) if is_own else ""


def is_written_by(speaker: Speaker, row: MessageRow) -> bool:
    return not row.is_owner and (not speaker.member or row.sender == speaker.member)


def load_passages(
    uow: UnitOfWork, speaker: Speaker, message_ids: Iterable[int], withheld_ids: Collection[int]
) -> dict[int, Passage]:
    """Return the passages of those `message_ids` that are still real messages of `speaker`, by message id.

    No passage holds a message in `withheld_ids`, or one of a group member who is left out.
    """
    required_ids = set(message_ids)
    rows = [
        row
        for row in uow.facts.extraction.list_with_history(speaker.conversation.id, required_ids, _LOOKBACK)
        if row.id not in withheld_ids
        and (row.is_owner or not speaker.member or row.sender in speaker.readable_labels)
    ]
    passages, start = {}, 0
    for index, row in enumerate(rows):
        if row.id in required_ids and is_written_by(speaker, row):
            while rows[start].position < row.position - _LOOKBACK:
                start += 1
            passages[row.id] = Passage(speaker, row, rows[start:index])
    return passages


def flatten_text(text: str) -> str:
    """Return `text` changed so that it can start neither a new transcript line nor a new chat turn."""
    if text.isprintable() and "  " not in text and "<" not in text and "[" not in text:
        return text.strip()
    return _TURN_MARKER.sub(r"\g<0> ", _BREAKS.sub(" ", text).strip())


def select_question(unanswered: Sequence[str], reply: str) -> str:
    """Return the part of `unanswered` that `reply` needs: its questions, or else what a short reply reacts to."""
    if not unanswered or not any(map(str.isalnum, reply)):
        return ""
    endings = (message[-_MAX_OVERSHOOT * MAX_CONTEXT_LENGTH :] for message in unanswered)
    sentences = [sentence for ending in endings for sentence in _split_sentences(_LINK.sub("", ending))]
    latest_first = list(reversed(range(len(sentences))))
    candidates = [index for index in latest_first if _QUESTION_MARK.search(sentences[index])]
    if is_short_reply(reply):
        referred = [
            i - 1 for i in candidates if i and estimate_tokens(sentences[i]) <= _SHORT_QUESTION_TOKENS
        ]
        candidates = list(dict.fromkeys(candidates + referred)) or latest_first
    elif not candidates and len(sentences) == 1 and sentences[0][-1].isalnum():
        candidates = latest_first  # a single line without final punctuation may be a question too
    selected: list[int] = []
    length = -1
    for index in candidates:
        length += len(sentences[index]) + 1
        if length <= MAX_CONTEXT_LENGTH or not selected:
            selected.append(index)
    return flatten_text(truncate_start(" ".join(sentences[index] for index in sorted(selected))))


def select_previous_line(unanswered: Sequence[str], reply: str) -> str:
    """Return the context for the verifier. It runs locally, so it also sees a line that is no question."""
    return select_question(unanswered, reply) or (unanswered[-1] if unanswered else "")


def is_short_reply(reply: str) -> bool:
    return estimate_tokens(reply[:MAX_CONTEXT_LENGTH]) <= _SHORT_REPLY_TOKENS


def remove_questions(text: str) -> str:
    """Return `text` without its questions and links."""
    sentences = _split_sentences(_LINK.sub("", text))
    return "\n".join(sentence for sentence in sentences if not _QUESTION_MARK.search(sentence))


def truncate_start(text: str, max_length: int = MAX_CONTEXT_LENGTH) -> str:
    """Return the end of `text`, starting at a word."""
    return text if len(text) <= max_length else text[-max_length:].split(" ", 1)[-1]


def select_excerpt(text: str, score_sentence: Callable[[str], float], max_length: int) -> str:
    """Return the best sentence of a long `text` and as many neighbours as fit, preferring earlier ones."""
    if len(text) <= max_length:
        return text
    sentences = _split_sentences(text)
    start = max(range(len(sentences)), key=lambda index: score_sentence(sentences[index]))
    end, budget = start + 1, max_length - len(sentences[start])
    while True:
        next_fits = end < len(sentences) and len(sentences[end]) < budget
        previous_fits = start > 0 and len(sentences[start - 1]) < budget
        if next_fits and (score_sentence(sentences[end]) or not previous_fits):
            budget, end = budget - len(sentences[end]) - 1, end + 1
        elif previous_fits:
            budget, start = budget - len(sentences[start - 1]) - 1, start - 1
        else:
            return " ".join(sentences[start:end])[: _MAX_OVERSHOOT * max_length]


def _split_sentences(text: str) -> list[str]:
    return [sentence for part in _SENTENCE_END.split(text) if (sentence := part.strip())]
