"""Decides how two facts of one person relate: with the built-in models, or with any other chat model."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from msgbrowse.domain.language import may_be_english
from msgbrowse.domain.records import FactRelation
from msgbrowse.llm.classifier import Answer, Case, LLMClassifier, Question
from msgbrowse.services.extraction import questions
lazy from msgbrowse.scoring.encoder import Encoder
lazy from msgbrowse.scoring.verifier import Verifier

# The minimum probabilities of the chat model's answers, chosen on the tuning part of benchmarks/labels/pairs.tsv.
_MIN_MAYBE_SAME = 0.5
_MIN_COVERS = 0.8
_MIN_MAYBE_CHANGED = 0.1
_MIN_CHANGED = 0.9
_MIN_CHANGED_IF_SINGLE_VALUED = 0.7
# The same for the built-in models.
_ENCODER_WEIGHT = 0.4
_MIN_BUILTIN_REWORDING = 0.8
_MIN_BUILTIN_CHANGED = 0.5


@dataclass(frozen=True, slots=True, kw_only=True)
class TextPair:
    earlier: str
    later: str
    is_single_valued: bool  # their topic has one value at a time
    conversation_ids: Collection[int]


@dataclass(frozen=True, slots=True, kw_only=True)
class PairVerdict:
    relation: FactRelation | None  # None: both hold, and each says something of its own
    is_later_fuller: bool = False  # the direction of COVERS


_INDEPENDENT = PairVerdict(relation=None)
_CHANGED = PairVerdict(relation=FactRelation.CHANGED)
_REWORDINGS = {
    "same": PairVerdict(relation=FactRelation.SAME),
    "earlier_covers": PairVerdict(relation=FactRelation.COVERS),
    "later_covers": PairVerdict(relation=FactRelation.COVERS, is_later_fuller=True),
}


def relate_facts(
    classifier: LLMClassifier, encoder: Encoder | None, verifier: Verifier | None, pairs: Sequence[TextPair]
) -> Sequence[PairVerdict | None]:
    """Return a verdict for each pair, or None where the chat model's reply was unreadable."""
    if encoder and verifier:
        return _relate_locally(encoder, verifier, [(pair.earlier, pair.later) for pair in pairs])
    return _relate_with_chat_model(classifier, pairs)


def _relate_locally(
    encoder: Encoder, verifier: Verifier, pairs: Sequence[tuple[str, str]]
) -> list[PairVerdict]:
    """Both models judge an English pair, and the encoder alone any other."""
    english = [pair for pair in pairs if may_be_english(*pair)]
    verifier_answers = dict(zip(english, verifier.relate_facts(english), strict=True))
    return [
        _combine_answers(answer, verifier_answers.get(pair, answer))
        for pair, answer in zip(pairs, encoder.relate_facts(pairs), strict=True)
    ]


def _combine_answers(encoder_answer: Answer, verifier_answer: Answer) -> PairVerdict:
    """Return the verdict under the weighted mean of both models' probabilities."""
    probabilities = {
        label: _ENCODER_WEIGHT * probability + (1 - _ENCODER_WEIGHT) * verifier_answer[label]
        for label, probability in encoder_answer.items()
    }
    if sum(probabilities[label] for label in _REWORDINGS) >= _MIN_BUILTIN_REWORDING:
        return _REWORDINGS[max(_REWORDINGS, key=probabilities.__getitem__)]
    return _CHANGED if probabilities["changed"] >= _MIN_BUILTIN_CHANGED else _INDEPENDENT


def _relate_with_chat_model(classifier: LLMClassifier, pairs: Sequence[TextPair]) -> list[PairVerdict | None]:
    """One question sorts every pair. It is lenient, so a rewording or a change needs a second to confirm it."""

    def ask_question(question: Question, texts: dict[int, str]) -> dict[int, Answer]:
        cases = [
            Case(text=text, conversation_ids=pairs[index].conversation_ids) for index, text in texts.items()
        ]
        return dict(zip(texts, classifier.classify_cases(question, cases), strict=True))

    def find_covered(texts: dict[int, tuple[str, str]]) -> set[int]:
        cases = {
            index: questions.format_coverage_case(*note_and_claim) for index, note_and_claim in texts.items()
        }
        return {
            i
            for i, answer in ask_question(questions.COVERS, cases).items()
            if answer.get("yes", 0) >= _MIN_COVERS
        }

    sequences = {i: questions.format_sequence_case(pair.earlier, pair.later) for i, pair in enumerate(pairs)}
    first_answers = ask_question(questions.RELATION, sequences)
    verdicts = [_INDEPENDENT if answer else None for answer in first_answers.values()]

    maybe_same = {
        i: pairs[i] for i, answer in first_answers.items() if answer.get("same", 0) >= _MIN_MAYBE_SAME
    }
    earlier_covers = find_covered({index: (pair.earlier, pair.later) for index, pair in maybe_same.items()})
    later_covers = find_covered({index: (pair.later, pair.earlier) for index, pair in maybe_same.items()})
    for index in earlier_covers | later_covers:
        label = (
            "later_covers"
            if index not in earlier_covers
            else "same"
            if index in later_covers
            else "earlier_covers"
        )
        verdicts[index] = _REWORDINGS[label]

    maybe_changed = {
        index: sequences[index]
        for index, answer in first_answers.items()
        if answer.get("replaced", 0) >= _MIN_MAYBE_CHANGED and verdicts[index] is _INDEPENDENT
    }
    for index, answer in ask_question(questions.CHANGED, maybe_changed).items():
        if answer.get("yes", 0) >= (
            _MIN_CHANGED_IF_SINGLE_VALUED if pairs[index].is_single_valued else _MIN_CHANGED
        ):
            verdicts[index] = _CHANGED
    return verdicts
