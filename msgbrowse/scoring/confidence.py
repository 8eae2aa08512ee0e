"""The thresholds on the models' scores, and the calibration that turns several scores into one confidence.

`python -m training.calibration` prints these values, from writers that no model was trained on.
"""

import math
from dataclasses import dataclass

SHORTLIST_THRESHOLD = 0.02  # of MessageScore.priority; about the best sixth of everyday SMS
_MIN_SUPPORT = 0.01  # below this it decides alone, however likely the message and the wording are
_EPSILON = 1e-4  # bounds each score's log-odds, so that no single score decides alone


@dataclass(frozen=True, slots=True, kw_only=True)
class Scores:
    """The probabilities that the models give one fact."""

    support: float  # that its message says it
    is_from_verifier: bool  # whether `support` is the verifier's, or else the encoder's
    statement: float  # that the message holds any statement
    lasting: float  # that the fact, read alone, is neither passing nor vague
    extractor: float | None  # the built-in model's own, or None for another model's fact


@dataclass(frozen=True, slots=True, kw_only=True)
class Calibration:
    """A logistic regression on the scores' log-odds, and the confidence from which a fact is shown."""

    support: float
    statement: float
    lasting: float
    extractor: float = 0
    bias: float
    threshold: float


# By whether the verifier gave the support, and whether the built-in model wrote the fact.
_CALIBRATIONS = {
    (True, True): Calibration(
        support=0.37, statement=0.09, lasting=0, extractor=0.6, bias=-0.47, threshold=0.55
    ),
    (True, False): Calibration(support=0.31, statement=0.18, lasting=0.02, bias=0.32, threshold=0.13),
    (False, True): Calibration(
        support=0.13, statement=0.2, lasting=0.01, extractor=0.88, bias=-0.18, threshold=0.5
    ),
    (False, False): Calibration(support=0.21, statement=0.19, lasting=0.05, bias=0.19, threshold=0.17),
}
# For wishes and news, of which fewer than half are right at the usual threshold.
_MIN_EXPIRING_CONFIDENCE = 0.7


def compute_confidence(scores: Scores, *, is_expiring: bool = False) -> tuple[float, bool]:
    """Return the probability that a fact is true, lasting and rightly cited, and whether that is enough to show it."""
    if scores.support < _MIN_SUPPORT:
        return scores.support, False
    weights = _CALIBRATIONS[scores.is_from_verifier, scores.extractor is not None]
    log_odds = (
        weights.support * compute_log_odds(scores.support)
        + weights.statement * compute_log_odds(scores.statement)
        + weights.lasting * compute_log_odds(scores.lasting)
        + weights.bias
    )
    if scores.extractor is not None:
        log_odds += weights.extractor * compute_log_odds(scores.extractor)
        # The weights were fitted on the shortlist. Below it, the odds fall with those of the message.
        log_odds += min(compute_log_odds(scores.statement) - compute_log_odds(SHORTLIST_THRESHOLD), 0)
    confidence = 1 / (1 + math.exp(-log_odds))
    return confidence, confidence >= (_MIN_EXPIRING_CONFIDENCE if is_expiring else weights.threshold)


def compute_log_odds(probability: float) -> float:
    return math.log((probability + _EPSILON) / (1 - probability + _EPSILON))
