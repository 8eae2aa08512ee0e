"""Runs the installed encoder with CTranslate2."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched, islice

import ctranslate2
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from msgbrowse.scoring.inputs import (
    HEAD_LABELS,
    MESSAGE_LABELS,
    NO_TOPIC,
    TOPIC_LABELS,
    VERDICT_LABELS,
    EncoderInput,
    InputBuilder,
)
from msgbrowse.scoring.models import ENCODER

_BATCH_SIZE = 32  # inputs of similar length; larger batches leave the processor's cache and run no faster
_MAX_THREADS = 4  # the matrices are small, so further threads only wait for each other

type Logits = NDArray[np.float32]  # one row for each input, one column for each label of a head


@dataclass(frozen=True, slots=True, kw_only=True)
class MessageScore:
    statement: float  # the probability that the message holds a statement about its writer
    core: float  # the probability that it holds one on a core topic, such as home, job or family

    @property
    def priority(self) -> float:
        """The value of reading the message. A core statement counts twice as much as a minor one."""
        return (self.statement + self.core) / 2


@dataclass(frozen=True, slots=True, kw_only=True)
class TopicScore:
    topic: str  # the likeliest key of TOPICS
    lasting: float  # the probability that the fact has a topic at all, and is not passing or vague


class Encoder:
    """Each method scores many items at once, and returns the results in their order. It is thread-safe."""

    def __init__(self) -> None:
        threads = min(os.process_cpu_count() or 1, _MAX_THREADS)
        self._model = ctranslate2.Encoder(str(ENCODER.directory), compute_type="int8", intra_threads=threads)
        self._inputs = InputBuilder(ENCODER.directory / ENCODER.tokenizer_file)
        with safe_open(ENCODER.trained_weights, framework="numpy") as weights:
            self._heads = {
                head: (weights.get_tensor(f"heads.{head}.weight"), weights.get_tensor(f"heads.{head}.bias"))
                for head in HEAD_LABELS
            }

    def score_messages(self, messages: Sequence[tuple[str, str]]) -> list[MessageScore]:
        """Score (text, context) pairs. A long message scores as its best window."""
        windows = [self._inputs.build_message_inputs(text, context) for text, context in messages]
        return [
            MessageScore(
                **dict(zip(MESSAGE_LABELS, _compute_sigmoid(logits.max(axis=0)).tolist(), strict=True))
            )
            for logits in self._run_windows("message", windows)
        ]

    def verify_facts(self, cases: Sequence[tuple[str, str, str]]) -> list[dict[str, float]]:
        """Return the probability of each of VERDICT_LABELS for (fact, message text, context) triples."""
        windows = [self._inputs.build_verdict_inputs(*case) for case in cases]
        best_windows = (
            max(compute_softmax(logits).tolist()) for logits in self._run_windows("verdict", windows)
        )
        return [dict(zip(VERDICT_LABELS, row, strict=True)) for row in best_windows]

    def classify_topics(self, facts: Sequence[str]) -> list[TopicScore]:
        no_topic = TOPIC_LABELS.index(NO_TOPIC)
        rows = compute_softmax(self._run("topic", [self._inputs.build_topic_input(fact) for fact in facts]))
        return [
            TopicScore(topic=TOPIC_LABELS[row[:no_topic].argmax()], lasting=1 - float(row[no_topic]))
            for row in rows
        ]

    def relate_facts(self, pairs: Sequence[tuple[str, str]]) -> list[dict[str, float]]:
        """Return the probability of each of RELATION_LABELS for (earlier, later) facts of one person."""
        rows = compute_softmax(
            self._run("relation", [self._inputs.build_relation_input(*pair) for pair in pairs])
        )
        return [dict(zip(HEAD_LABELS["relation"], row, strict=True)) for row in rows.tolist()]

    def _run_windows(self, head: str, windows: Sequence[list[EncoderInput]]) -> list[Logits]:
        """Return the logits of each item's windows."""
        rows = iter(self._run(head, [window for item in windows for window in item]))
        return [np.array(list(islice(rows, len(item)))) for item in windows]

    def _run(self, head: str, inputs: Sequence[EncoderInput]) -> Logits:
        """Apply `head` to the mean of each input's final hidden states."""
        weight, bias = self._heads[head]
        logits = np.empty((len(inputs), len(bias)), np.float32)
        by_length = sorted(range(len(inputs)), key=lambda index: len(inputs[index].token_ids))
        for indexes in batched(by_length, _BATCH_SIZE, strict=False):
            batch = [inputs[index] for index in indexes]
            output = self._model.forward_batch(
                [item.token_ids for item in batch], token_type_ids=[item.token_types for item in batch]
            )
            states = np.asarray(output.last_hidden_state)
            means = [states[row, : len(item.token_ids)].mean(axis=0) for row, item in enumerate(batch)]
            # einsum starts no BLAS threads, which would compete with the model's.
            logits[list(indexes)] = np.einsum("ih,lh->il", np.array(means), weight) + bias
        return logits


def _compute_sigmoid(logits: Logits) -> Logits:
    probabilities: Logits = np.exp(-np.logaddexp(0, -logits))
    return probabilities


def compute_softmax(logits: Logits) -> Logits:
    probabilities: Logits = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
    return probabilities
