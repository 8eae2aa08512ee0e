"""Runs the installed verifier with CTranslate2. It judges English facts: against their messages, and in pairs."""

import os
from collections.abc import Sequence
from pathlib import Path

import ctranslate2
import numpy as np
from sentencepiece import SentencePieceProcessor

from msgbrowse.scoring.encoder import compute_softmax
from msgbrowse.scoring.inputs import RELATION_LABELS, VERDICT_LABELS
from msgbrowse.scoring.models import VERIFIER
from msgbrowse.scoring.t5 import END_TOKEN

LABELS = (*VERDICT_LABELS, *RELATION_LABELS)  # the rows of the trained head
_BATCH_TOKENS = 768  # of inputs of similar length; more would only add padding
_MAX_TOKENS = 256  # above the longest excerpt; it bounds the time for text that has no spaces


def format_verdict_prompt(fact: str, text: str, previous_line: str) -> str:
    """Return the question whether the message `text` says `fact`. The weights are trained on this wording."""
    context = f"Friend: {previous_line} " if previous_line else ""
    return f'{context}Sender: {text} Is this true of the sender? "{fact.rstrip(".")}" Yes or no?'


def format_relation_prompt(earlier: str, later: str) -> str:
    """Return the question how two facts of one person relate. The weights are trained on this wording."""
    return f'Before: "{earlier.rstrip(".")}". Now: "{later.rstrip(".")}". Do they agree?'


class PromptTokenizer:
    def __init__(self, directory: Path) -> None:
        self._processor = SentencePieceProcessor(
            model_proto=(directory / VERIFIER.tokenizer_file).read_bytes()
        )

    def list_pieces(self) -> list[str]:
        return [self._processor.id_to_piece(index) for index in range(len(self._processor))]

    def tokenize_prompt(self, prompt: str) -> list[str]:
        """Return the pieces of `prompt`. A long one loses its start, as the question comes last."""
        return [*self._processor.encode(prompt, out_type=str)[-_MAX_TOKENS:], END_TOKEN]


class Verifier:
    """Each method scores many items at once, and returns the results in their order. It is thread-safe."""

    def __init__(self) -> None:
        self._tokenizer = PromptTokenizer(VERIFIER.directory)
        self._model = ctranslate2.Translator(
            str(VERIFIER.directory), compute_type="int8", intra_threads=os.process_cpu_count() or 1
        )

    def verify_facts(self, cases: Sequence[tuple[str, str, str]]) -> list[dict[str, float]]:
        """Return the probability of each of VERDICT_LABELS for (fact, message text, previous line) triples."""
        return self._classify_prompts([format_verdict_prompt(*case) for case in cases], VERDICT_LABELS)

    def relate_facts(self, pairs: Sequence[tuple[str, str]]) -> list[dict[str, float]]:
        """Return the probability of each of RELATION_LABELS for (earlier, later) facts of one person."""
        return self._classify_prompts([format_relation_prompt(*pair) for pair in pairs], RELATION_LABELS)

    def _classify_prompts(self, prompts: Sequence[str], labels: Sequence[str]) -> list[dict[str, float]]:
        results = self._model.translate_batch(
            [self._tokenizer.tokenize_prompt(prompt) for prompt in prompts],
            batch_type="tokens",
            max_batch_size=_BATCH_TOKENS,
            beam_size=1,
            min_decoding_length=0,
            max_decoding_length=1,
            return_logits_vocab=True,
        )
        logits = np.array([np.asarray(result.logits[0][0]) for result in results]).reshape(-1, len(LABELS))
        rows = compute_softmax(logits[:, [LABELS.index(label) for label in labels]])
        return [dict(zip(labels, row, strict=True)) for row in rows.tolist()]
