"""Print the values for `msgbrowse/scoring/confidence.py`, fitted on the development writers of the corpora in DATA.

It needs the installed models, and the built-in model's labelled outputs in `labels/outputs.tsv`.
"""

import random
from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np
from sklearn.linear_model import LogisticRegression

from msgbrowse.scoring.confidence import compute_log_odds
from msgbrowse.scoring.encoder import Encoder
from msgbrowse.scoring.verifier import Verifier
from msgbrowse.services.extraction.passages import flatten_text
from msgbrowse.services.extraction.verifiers import build_verifier_case
from training.dataset import DEV, Example, load_examples, read_table
from training.faults import generate_wrong_facts

_SEED = 1
_FEATURE_NAMES = ("support", "statement", "lasting", "extractor")
_SHORTLIST_SHARES = (0.05, 0.1, 0.15, 0.2)
_THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
_RIGHT_FACT_PASS_RATE = 0.97  # for other models; it is lower on new writers, where the aim is 90%


def compute_features(
    encoder: Encoder, verifier: Verifier | None, cases: Sequence[tuple[Example, str]]
) -> np.ndarray:
    """Return the log-odds of three scores for each (message, fact). The support is the verifier's if there is one."""
    triples = [(fact, flatten_text(example.text), example.previous_line) for example, fact in cases]
    supports = (
        verifier.verify_facts([build_verifier_case(*triple) for triple in triples])
        if verifier
        else encoder.verify_facts(triples)
    )
    messages = encoder.score_messages([(example.text, example.question) for example, _ in cases])
    topics = encoder.classify_topics([fact for _, fact in cases])
    scores = [
        (s["right"], m.statement, t.lasting) for s, m, t in zip(supports, messages, topics, strict=True)
    ]
    return np.vectorize(compute_log_odds)(scores)


def print_ranking(encoder: Encoder, examples: Sequence[Example]) -> None:
    """Print, for some shares of the English SMS, the score threshold and the statements above it."""
    sms = [e for e in examples if e.corpus == "sms-en" and e.is_labelled and not e.is_sampled]
    scores = np.array(
        [score.priority for score in encoder.score_messages([(e.text, e.question) for e in sms])]
    )
    best_scores: dict[tuple[str, str], float] = {}
    for example, score in zip(sms, scores, strict=True):
        for fact in example.facts:
            best_scores[example.writer, fact.key] = max(score, best_scores.get((example.writer, fact.key), 0))
    for share in _SHORTLIST_SHARES:
        threshold = np.quantile(scores, 1 - share)
        found_count = sum(score >= threshold for score in best_scores.values())
        click.echo(
            f"best {share:.0%}: threshold {threshold:.4f}, {found_count} of {len(best_scores)} statements"
        )


def fit_regression(name: str, features: np.ndarray, is_right: np.ndarray) -> LogisticRegression:
    """Fit and print the weights. A negative one is noise, as no score speaks against a fact, so it is set to 0."""
    regression = LogisticRegression().fit(features, is_right)
    regression.fit(features * (regression.coef_[0] > 0), is_right)
    weights = ", ".join(
        f"{n}={weight:.2f}" for n, weight in zip(_FEATURE_NAMES, regression.coef_[0], strict=False)
    )
    click.echo(f"{name}: {weights}, bias={regression.intercept_[0]:.2f}")
    return regression


def print_calibrations(encoder: Encoder, verifier: Verifier | None, examples: dict[str, Example]) -> None:
    """Print the weights and thresholds for the built-in model's facts, and for other models'."""
    outputs = [(examples[id_], fact, float(probability)) for id_, fact, probability in read_table("outputs")]
    features = compute_features(encoder, verifier, [(example, fact) for example, fact, _ in outputs])
    is_right = np.array([example.verdicts[fact] == "right" for example, fact, _ in outputs])
    builtin_features = np.column_stack(
        [features, [compute_log_odds(probability) for *_, probability in outputs]]
    )
    confidences = fit_regression("built-in model", builtin_features, is_right).predict_proba(
        builtin_features
    )[:, 1]
    for threshold in _THRESHOLDS:
        shown = is_right[confidences >= threshold]
        click.echo(
            f"  threshold {threshold}: {shown.sum()} of {len(shown)} shown are right, of {is_right.sum()}"
        )

    # The labelled facts stand in for a strong model's, and generated faults for a weak model's.
    labelled_examples = [example for example in examples.values() if example.is_labelled]
    right_cases = [(example, fact.text) for example in labelled_examples for fact in example.facts]
    generator = random.Random(_SEED)
    wrong_cases = generate_wrong_facts(
        labelled_examples, generator.sample(labelled_examples, len(right_cases)), generator
    )
    labelled = compute_features(encoder, verifier, right_cases)
    wrong = np.vstack([features[~is_right], compute_features(encoder, verifier, list(wrong_cases))])
    regression = fit_regression(
        "other models", np.vstack([labelled, wrong]), np.array([True] * len(labelled) + [False] * len(wrong))
    )
    threshold = np.quantile(regression.predict_proba(labelled)[:, 1], 1 - _RIGHT_FACT_PASS_RATE)
    passed_share = np.mean(regression.predict_proba(wrong)[:, 1] >= threshold)
    click.echo(
        f"  threshold {threshold:.2f} passes {_RIGHT_FACT_PASS_RATE:.0%} of right and {passed_share:.0%} of wrong facts"
    )


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data: Path) -> None:
    encoder = Encoder()
    examples = {example.id: example for example in load_examples(data) if example.part == DEV}
    print_ranking(encoder, list(examples.values()))
    for verifier in (Verifier(), None):
        click.echo(f"With the {'verifier' if verifier else 'encoder'}'s support")
        print_calibrations(encoder, verifier, examples)


if __name__ == "__main__":
    main()
