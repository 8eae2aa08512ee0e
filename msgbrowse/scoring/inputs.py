"""The encoder's input and output layout, shared by training and inference."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from sentencepiece import SentencePieceProcessor

_START_TOKEN, _SEPARATOR_TOKEN, _UNKNOWN_TOKEN = 0, 2, 3  # <s>, </s> and <unk> in the base model's vocabulary
_PIECE_OFFSET = 1  # that vocabulary is SentencePiece's, shifted by one; SentencePiece's own <unk> is 0
_WINDOW_TOKENS = 112  # the base model was trained on 128 tokens at a time
_WINDOW_STRIDE = 80  # so that a sentence of up to 32 tokens lies whole in some window
_CONTEXT_TOKENS = 32
_FACT_TOKENS = 40

# The output columns of each head. The order is that of the trained weights.
MESSAGE_LABELS = ("statement", "core")
VERDICT_LABELS = ("right", "passing", "unsupported")
NO_TOPIC = "none"
TOPIC_LABELS = (
    *(
        "home",
        "origin",
        "job",
        "studies",
        "partner",
        "child",
        "pregnancy",
        "relative",
        "friend",
        "pet",
        "birthday",
    ),
    *("age", "allergy", "diet", "condition", "hobby", "taste", "possession", "past", "event", "wish", "news"),
    NO_TOPIC,
)
RELATION_LABELS = ("same", "earlier_covers", "later_covers", "changed", "independent")
HEAD_LABELS = {
    "message": MESSAGE_LABELS,
    "verdict": VERDICT_LABELS,
    "topic": TOPIC_LABELS,
    "relation": RELATION_LABELS,
}


class TokenType(IntEnum):
    """A token's segment, and whether the other segment has it too: a small encoder learns exact matching slowly."""

    MESSAGE = 0
    MESSAGE_SHARED = 1
    CONTEXT = 2
    CONTEXT_SHARED = 3
    FACT = 4
    FACT_SHARED = 5
    EARLIER_FACT = 6
    EARLIER_FACT_SHARED = 7


@dataclass(frozen=True, slots=True)
class EncoderInput:
    token_ids: list[int]
    token_types: list[int]


# Token ids, their type, and the other segment's ids.
type _Segment = tuple[list[int], TokenType, Collection[int]]


class InputBuilder:
    """Builds the inputs of each task. A long message gives several overlapping windows."""

    def __init__(self, tokenizer_file: Path) -> None:
        self._tokenizer = SentencePieceProcessor(model_proto=tokenizer_file.read_bytes())

    def build_message_inputs(self, text: str, context: str) -> list[EncoderInput]:
        """Return the inputs that rank `text`. `context` is the other side's words that it answers."""
        context_segment = (self._tokenize(context)[-_CONTEXT_TOKENS:], TokenType.CONTEXT, ())
        return [
            _join_segments(context_segment, (window, TokenType.MESSAGE, ()))
            for window in self._split_windows(text)
        ]

    def build_verdict_inputs(self, fact: str, text: str, context: str) -> list[EncoderInput]:
        """Return the inputs that verify `fact` against the message `text` and the line before it."""
        fact_ids = self._tokenize_fact(fact)
        context_segment = (self._tokenize(context)[-_CONTEXT_TOKENS:], TokenType.CONTEXT, fact_ids)
        return [
            _join_segments(
                context_segment, (window, TokenType.MESSAGE, fact_ids), (fact_ids, TokenType.FACT, window)
            )
            for window in self._split_windows(text)
        ]

    def build_topic_input(self, fact: str) -> EncoderInput:
        return _join_segments((self._tokenize_fact(fact), TokenType.FACT, ()))

    def build_relation_input(self, earlier: str, later: str) -> EncoderInput:
        earlier_ids, later_ids = self._tokenize_fact(earlier), self._tokenize_fact(later)
        return _join_segments(
            (earlier_ids, TokenType.EARLIER_FACT, later_ids), (later_ids, TokenType.FACT, earlier_ids)
        )

    def _tokenize(self, text: str) -> list[int]:
        """Case is dropped, because people type it inconsistently."""
        pieces = self._tokenizer.encode(text.lower())
        return [piece + _PIECE_OFFSET if piece else _UNKNOWN_TOKEN for piece in pieces]

    def _tokenize_fact(self, fact: str) -> list[int]:
        return self._tokenize(fact.rstrip(".。"))[:_FACT_TOKENS]

    def _split_windows(self, text: str) -> Iterator[list[int]]:
        token_ids = self._tokenize(text)
        last_start = max(len(token_ids) - _WINDOW_TOKENS, 0)
        for start in (*range(0, last_start, _WINDOW_STRIDE), last_start):
            yield token_ids[start : start + _WINDOW_TOKENS]


def _join_segments(*segments: _Segment) -> EncoderInput:
    token_ids, token_types = [_START_TOKEN], [segments[-1][1].value]
    for segment_ids, token_type, other_ids in segments:
        if segment_ids:
            token_ids += [*segment_ids, _SEPARATOR_TOKEN]
            token_types += [*(token_type + (token in other_ids) for token in segment_ids), token_type.value]
    return EncoderInput(token_ids, token_types)
