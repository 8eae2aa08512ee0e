"""Judges facts against their messages: with the local models and the chat model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from msgbrowse.domain.language import may_be_english
from msgbrowse.domain.records import RejectionReason
from msgbrowse.domain.similarity import compute_overlap_ratio, extract_stems
from msgbrowse.llm.classifier import Answer, Case, LLMClassifier, get_likeliest
from msgbrowse.scoring.confidence import Scores, compute_confidence
from msgbrowse.services.extraction import questions
from msgbrowse.services.extraction.passages import (
    MAX_CONTEXT_LENGTH,
    Passage,
    flatten_text,
    is_short_reply,
    is_written_by,
    remove_questions,
    select_excerpt,
    select_previous_line,
    truncate_start,
)
lazy from msgbrowse.scoring.encoder import Encoder
lazy from msgbrowse.scoring.verifier import Verifier

# The minimum probabilities of the chat model's answers, chosen on tuning labels for SmolLM3-3B.
MIN_LASTING = 0.7
_MIN_SUPPORTED = 0.4
_MIN_SAID_BY_OTHER = 0.2  # low, as a fact about the wrong person is worse than a missing one
# With so many more words borrowed than added, about one fact in twenty was the speaker's own in the tuning chats.
_CERTAIN_ECHO_MARGIN = 3
# In characters. The verifier's time grows with what it reads, and a statement seldom needs more.
_EXCERPT_LENGTH = 280
_PREVIOUS_LINE_LENGTH = 120


@dataclass(frozen=True, slots=True, kw_only=True)
class Claim:
    """A fact and the message that is supposed to say it."""

    text: str
    passage: Passage
    extractor_probability: float | None = None
    may_quote_previous: bool = True  # false with --shortlist, which sends no other message of the speaker


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict:
    topic: str | None
    rejection_reason: RejectionReason | None = None
    confidence: float | None = None
    is_readable: bool = True  # false if the chat model's reply was unusable

    @property
    def is_accepted(self) -> bool:
        return self.is_readable and not self.rejection_reason


def verify_claims(
    classifier: LLMClassifier, encoder: Encoder | None, verifier: Verifier | None, claims: Sequence[Claim]
) -> list[Verdict]:
    """Return a verdict for each claim.

    The local models go first. A general model is then asked about what passed, because it recognises
    negations and other people's lives better than the encoder.
    """
    verdicts = verify_locally(encoder, verifier, claims) if encoder else [Verdict(topic=None)] * len(claims)
    if classifier.settings.is_builtin_model:
        return verdicts
    return _judge_support(classifier, claims, _judge_topics(classifier, claims, verdicts))


def verify_locally(encoder: Encoder, verifier: Verifier | None, claims: Sequence[Claim]) -> list[Verdict]:
    """Return a verdict for each claim. Nothing is sent anywhere."""
    cases = [
        (
            claim.text,
            _get_evidence_text(claim),
            select_previous_line(claim.passage.unanswered, claim.passage.text),
        )
        for claim in claims
    ]
    topics = encoder.classify_topics([claim.text for claim in claims])
    message_scores = encoder.score_messages(
        [(text, claim.passage.question) for claim, (_, text, _) in zip(claims, cases, strict=True)]
    )
    verdicts = []
    for claim, topic, message_score, (support, is_from_verifier) in zip(
        claims, topics, message_scores, _score_support(encoder, verifier, cases), strict=True
    ):
        scores = Scores(
            support=support["right"],
            is_from_verifier=is_from_verifier,
            statement=message_score.statement,
            lasting=topic.lasting,
            extractor=claim.extractor_probability,
        )
        confidence, is_accepted = compute_confidence(
            scores, is_expiring=topic.topic in questions.TOPICS_NOT_ASKED
        )
        is_passing = max(support["passing"], 1 - topic.lasting) > support["unsupported"]
        reason = RejectionReason.PASSING if is_passing else RejectionReason.UNSUPPORTED
        verdicts.append(
            Verdict(
                topic=topic.topic, rejection_reason=None if is_accepted else reason, confidence=confidence
            )
        )
    return verdicts


def _score_support(
    encoder: Encoder, verifier: Verifier | None, cases: Sequence[tuple[str, str, str]]
) -> list[tuple[dict[str, float], bool]]:
    """Return each case's probabilities, and whether they are the verifier's. The encoder judges other languages."""
    by_verifier = {}
    if verifier:
        english = [case for case in cases if may_be_english(*case[:2])]
        answers = verifier.verify_facts([build_verifier_case(*case) for case in english])
        by_verifier = dict(zip(english, answers, strict=True))
    others = [case for case in cases if case not in by_verifier]
    supports = by_verifier | dict(zip(others, encoder.verify_facts(others), strict=True))
    return [(supports[case], case in by_verifier) for case in cases]


def build_verifier_case(fact: str, text: str, previous_line: str) -> tuple[str, str, str]:
    """Return `fact`, the part of the message `text` that bears on it, and the end of `previous_line`."""
    excerpt = select_excerpt(text, partial(compute_overlap_ratio, fact), _EXCERPT_LENGTH)
    return fact, excerpt, flatten_text(truncate_start(previous_line, _PREVIOUS_LINE_LENGTH))


def _get_evidence_text(claim: Claim) -> str:
    """Return the cited message, preceded by the speaker's previous one if that adds words of the fact.

    A general model reads many messages at once, and may combine "got a dog" with "called her Pip".
    """
    text, previous = claim.passage.text, claim.passage.own_previous_text
    if claim.extractor_probability is not None:  # the built-in model saw only the cited message
        return text
    combined = f"{previous} {text}"
    is_combined = 0 < compute_overlap_ratio(claim.text, text) < compute_overlap_ratio(claim.text, combined)
    return combined if is_combined else text


def _judge_topics(
    classifier: LLMClassifier, claims: Sequence[Claim], verdicts: Sequence[Verdict]
) -> list[Verdict]:
    """Return `verdicts` with the chat model's topic for each accepted one, or rejected if it names none.

    A verdict stays as it is without a readable answer, and where the encoder found a topic that the question lacks.
    """
    accepted = {
        index: _build_case(questions.format_fact(claim.text), claim)
        for index, claim in enumerate(claims)
        if verdicts[index].is_accepted and verdicts[index].topic not in questions.TOPICS_NOT_ASKED
    }
    results = list(verdicts)
    for index, answer in zip(
        accepted, classifier.classify_cases(questions.TOPIC, list(accepted.values())), strict=True
    ):
        if topic := _get_lasting_topic(answer):
            results[index] = replace(verdicts[index], topic=topic)
        elif answer:
            results[index] = replace(verdicts[index], rejection_reason=RejectionReason.PASSING)
    return results


def _judge_support(
    classifier: LLMClassifier, claims: Sequence[Claim], verdicts: Sequence[Verdict]
) -> list[Verdict]:
    """Return `verdicts`, with those accepted ones rejected that the chat model finds unsupported or an echo."""
    accepted = {index: claim for index, claim in enumerate(claims) if verdicts[index].is_accepted}
    cases = [
        _build_case(
            questions.format_support_case(
                c.text,
                c.passage.text,
                c.passage.question,
                c.passage.own_previous_text if c.may_quote_previous else "",
            ),
            c,
        )
        for c in accepted.values()
    ]
    results, supported = list(verdicts), {}
    for index, answer in zip(accepted, classifier.classify_cases(questions.SUPPORT, cases), strict=True):
        if answer.get("yes", 0) >= _MIN_SUPPORTED:
            supported[index] = accepted[index]
        elif answer:
            results[index] = replace(verdicts[index], rejection_reason=RejectionReason.UNSUPPORTED)
        elif verdicts[index].confidence is None:  # otherwise the encoder's verdict stands
            results[index] = replace(verdicts[index], is_readable=False)
    for index in _find_echoes(classifier, supported):
        results[index] = replace(verdicts[index], rejection_reason=RejectionReason.PASSING)
    return results


def _get_lasting_topic(answer: Answer) -> str | None:
    """Return the likeliest topic, or None if the model leans to calling the fact passing."""
    lasting = {word: probability for word, probability in answer.items() if word in questions.TOPIC_BY_ANSWER}
    return (
        questions.TOPIC_BY_ANSWER.get(get_likeliest(lasting) or "")
        if sum(lasting.values()) >= MIN_LASTING
        else None
    )


def _find_echoes(classifier: LLMClassifier, claims: dict[int, Claim]) -> set[int]:
    """Return the keys of the claims that only repeat what somebody else said of themselves.

    "Volunteering at a shelter must be rewarding" gives a small model "Volunteers at a shelter", and passes its check.
    Who used the fact's words first tells this better than the model does, so it decides only the unclear cases.
    """
    echoes, unclear = set(), {}
    for key, claim in claims.items():
        passage, stems = claim.passage, extract_stems(claim.text)
        if is_short_reply(passage.text) and stems.isdisjoint(extract_stems(passage.text)):
            continue  # "Me too" and "Thanks" repeat nothing, and are verified beside what they answer
        others = (
            remove_questions(row.body) for row in passage.history if not is_written_by(passage.speaker, row)
        )
        compute_overlap = partial(compute_overlap_ratio, claim.text)
        original = max(others, key=compute_overlap, default="")
        borrowed = stems & extract_stems(original)
        margin = len(borrowed) - len((stems - borrowed) & extract_stems(remove_questions(passage.text)))
        is_answer = borrowed <= extract_stems(passage.question)  # perhaps to a question without its mark
        if margin >= _CERTAIN_ECHO_MARGIN and not is_answer:
            echoes.add(key)
        elif margin > 0:
            excerpt = flatten_text(select_excerpt(original, compute_overlap, MAX_CONTEXT_LENGTH))
            unclear[key] = _build_case(
                questions.format_support_case(claim.text, excerpt[:MAX_CONTEXT_LENGTH]), claim
            )
    answers = classifier.classify_cases(questions.SUPPORT, list(unclear.values()))
    return echoes | {
        k for k, answer in zip(unclear, answers, strict=True) if answer.get("yes", 0) >= _MIN_SAID_BY_OTHER
    }


def _build_case(text: str, claim: Claim) -> Case:
    return Case(text=text, conversation_ids=[claim.passage.speaker.conversation.id])
