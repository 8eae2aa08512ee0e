"""Fit the weights of ranked search: python -m benchmarks.search_weights DATA...

Prints the value of `WEIGHTS` for msgbrowse/domain/ranking.py. Give it only training chats, and rate the result on
others with benchmarks.search. Needs numpy, from the `local` extra.
"""

from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np

from benchmarks.search import LabelledChat, load_chats, open_archive
from msgbrowse.domain.ranking import Features
from msgbrowse.services.browsing.question_analysis import analyze_question
from msgbrowse.services.browsing.ranked_messages import collect_candidates
from msgbrowse.services.browsing.search import build_query

# LoCoMo has four times as many questions, but its chats are generated.
_CORPUS_WEIGHTS = {"REALTALK": 1.0, "LoCoMo": 0.3}
_L2_PENALTY = 2.0
_ITERATIONS = 20
_MAX_STEP = 0.5  # undamped Newton steps diverge from the initial zeros


@dataclass(frozen=True, kw_only=True)
class Example:
    features: np.ndarray  # one row for each candidate
    is_evidence: np.ndarray
    weight: float


def collect_examples(chat: LabelledChat) -> list[Example]:
    """Return an example for each question of `chat` that has an evidence message among its candidates."""
    examples = []
    with open_archive(chat) as uow:
        for question in chat.questions:
            query = build_query(uow, question.text)
            analyzed = analyze_question(uow, question.text, query, infer_person=True, infer_dates=True)
            candidates = collect_candidates(uow, analyzed, max_count=None)
            is_evidence = np.array([message.id in question.evidence_ids for message, _ in candidates])
            if is_evidence.any():
                features = np.array([row for _, row in candidates], dtype=float)
                examples.append(
                    Example(features=features, is_evidence=is_evidence, weight=_CORPUS_WEIGHTS[chat.corpus])
                )
    return examples


def fit_weights(examples: list[Example]) -> np.ndarray:
    """Return the weights of a softmax over each question's candidates, by Newton's method.

    The target favours the evidence messages that already score well, because finding one of them is enough.
    """
    weights = np.zeros(examples[0].features.shape[1])
    for _ in range(_ITERATIONS):
        gradient, hessian = _L2_PENALTY * weights, _L2_PENALTY * np.eye(len(weights))
        for example in examples:
            scores = example.features @ weights
            probabilities = np.exp(scores - scores.max())
            probabilities /= probabilities.sum()
            target = np.sqrt(probabilities) * example.is_evidence
            gradient += example.weight * (probabilities - target / target.sum()) @ example.features
            centered = example.features - probabilities @ example.features
            hessian += example.weight * (centered.T * probabilities) @ centered
        step = np.linalg.solve(hessian, gradient)
        weights -= step * _MAX_STEP / max(_MAX_STEP, abs(step).max())
    return weights


@click.command(help=__doc__)
@click.argument("data", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(data: tuple[Path, ...]) -> None:
    examples = [example for chat in load_chats(data) for example in collect_examples(chat)]
    click.echo(Features(*fit_weights(examples).round(2).tolist()))


if __name__ == "__main__":
    main()
