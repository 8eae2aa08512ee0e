"""Asks the chat model one short question about many cases.

A small model judges one case at a time well, and a local server keeps the worked examples cached. A hosted service
would charge for them in every call, so it gets many cases in each. So does a fast self-hosted model, for each
question where a trial on invented cases shows that it answers as well in bulk.
"""

import logging
import re
import threading
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from msgbrowse.config import BULK_CHECKS_PER_CALL, LLMSettings
from msgbrowse.llm.chat_model import ChatModel
from msgbrowse.llm.completions import Prompt, Reply
from msgbrowse.llm.errors import CallError, ConversationExcludedError, ForbiddenError, TransientError
from msgbrowse.llm.pool import map_in_order
from msgbrowse.llm.reply_parser import parse_json_items
from msgbrowse.llm.schemas import build_array_schema, build_enum_schema
from msgbrowse.llm.tokens import estimate_tokens, get_reply_token_limit, pack_items

logger = logging.getLogger(__name__)

_FIRST_WORD = re.compile(r"\W*(\w+)")
_SMALL_SERVER_SLOTS = 4
_CALLS_TO_DETECT_CACHING = 2
_MAX_FREE_ANSWER_LENGTH = 60  # characters
_TOKENS_PER_BULK_ANSWER = 20  # one element of the reply to many cases
_BULK_EXAMPLE_COUNT = 4  # a strong model needs them only to see the form
_BULK_INSTRUCTION = (
    'Judge each case by itself. Reply with only a JSON array of {"case": number, "answer": text}.'
)
_EXAMPLE_CONTEXT_SHARE = 0.75  # the rest of the context is for the instruction and the case
_EXAMPLE_OVERHEAD = 2  # the chat template about doubles the tokens of a short example
# A trial may repeat each of its cases singly, so with fewer real cases it may save no calls.
_MIN_CASES_FOR_TRIAL = 2 * BULK_CHECKS_PER_CALL
# A bulk reply has no probabilities. Down to this one, a stage's thresholds make use of a single reply's.
_MIN_USABLE_PROBABILITY = 0.1
_MAX_FREE_ANSWER_REGRESSIONS = 2  # a right free answer may be a synonym that the trial does not list

# A case's text, and the words of which a right answer contains one.
type TrialCase = tuple[str, Collection[str]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Question:
    instruction: str
    # Single words with distinct prefixes. If empty, the answer is a few words of free text.
    answers: tuple[str, ...] = ()
    examples: tuple[tuple[str, str], ...] = ()
    min_probability: float = 0  # of a free answer's first token; a less likely answer counts as none
    max_tokens: int = 1  # of the answer; each further one takes as long as four of the question
    trial_cases: tuple[TrialCase, ...] = ()  # none of `examples`; without any, no trial enables bulk calls


@dataclass(frozen=True, slots=True, kw_only=True)
class Case:
    text: str
    conversation_ids: Collection[int]  # where its words come from


# Each answer's probability, which is 1 where the server gives none. It is empty if the reply was unreadable.
type Answer = dict[str, float]


def get_likeliest(answer: Answer) -> str | None:
    return max(answer, key=answer.__getitem__, default=None)


@dataclass(slots=True)
class _BulkTrial:
    """The state of one question's trial."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    case_count: int = 0  # real cases, since the run started
    is_passed: bool | None = None  # None until it has run


class LLMClassifier:
    """Several threads may call it at once."""

    def __init__(self, model: ChatModel) -> None:
        self.settings = model.settings
        self.slot_count = model.slot_count
        self._model = model
        self._has_fixed_call_size = bool(
            self.settings.checks_per_call
            or self.settings.cases_per_call > 1
            or self.settings.is_builtin_model
        )
        self._trials: dict[str, _BulkTrial] = {}  # by the question's instruction

    @property
    def cases_per_call(self) -> int:
        """The usual number of cases in one call. It changes with the results of the trials."""
        results = {trial.is_passed for trial in self._trials.copy().values()} - {None}
        return BULK_CHECKS_PER_CALL if results == {True} else self.settings.cases_per_call

    @property
    def is_small_server(self) -> bool:
        """Whether the calls rely on cached examples, and the server may have too few slots to keep several sets."""
        return self.cases_per_call == 1 and self.slot_count <= _SMALL_SERVER_SLOTS

    def classify_cases(self, question: Question, cases: Sequence[Case]) -> list[Answer]:
        """Return an answer for each case, in order. Identical cases are asked once."""
        sources: dict[str, set[int]] = {}
        for case in cases:
            sources.setdefault(case.text, set()).update(case.conversation_ids)
        distinct = [Case(text=text, conversation_ids=ids) for text, ids in sources.items()]
        answers: dict[str, Answer] = {}
        if self._qualify_for_bulk(question, len(distinct)):
            answers = self._collect_answers(question, distinct, BULK_CHECKS_PER_CALL)
        unanswered = [case for case in distinct if not answers.get(case.text)]
        answers |= self._collect_answers(question, unanswered, self.settings.cases_per_call)
        return [answers[case.text] for case in cases]

    def _qualify_for_bulk(self, question: Question, case_count: int) -> bool:
        """Count `case_count` more cases, run the trial once it is worthwhile, and return whether it has passed."""
        if self._has_fixed_call_size or not question.trial_cases:
            return False
        trial = self._trials.setdefault(question.instruction, _BulkTrial())
        with trial.lock:
            trial.case_count += case_count
            if trial.is_passed is None and trial.case_count >= _MIN_CASES_FOR_TRIAL and self._model.is_fast:
                trial.is_passed = self._run_trial(question)
                logger.info(
                    "Bulk trial of a question with %d answers: %s",
                    len(question.answers),
                    "passed" if trial.is_passed else "failed",
                )
            return bool(trial.is_passed)

    def _run_trial(self, question: Question) -> bool:
        """Return whether the model answers `question.trial_cases` as well in bulk as singly.

        Only the cases that it gets wrong in bulk are asked singly. One that it gets wrong that way too is no
        regression, so neither an ambiguous case nor a fault that single calls share prevents bulk calls.
        """
        right_words = dict(question.trial_cases)
        cases = [Case(text=text, conversation_ids=()) for text in right_words]
        bulk_answers = self._collect_answers(question, cases, BULK_CHECKS_PER_CALL)
        if not all(bulk_answers.values()):
            return False
        missed = [
            case for case in cases if not _has_right_answer(bulk_answers[case.text], right_words[case.text])
        ]
        regression_count = sum(
            not answer or _has_right_answer(answer, right_words[text])
            for text, answer in self._collect_answers(question, missed, 1).items()
        )
        return regression_count <= (0 if question.answers else _MAX_FREE_ANSWER_REGRESSIONS)

    def _collect_answers(
        self, question: Question, cases: Sequence[Case], cases_per_call: int
    ) -> dict[str, Answer]:
        """Return the answers by case text.

        Each of llama.cpp's slots reads the examples for itself, which on a CPU costs as much as twenty answers. So a
        small server gets one call at a time if it is slow and reports caching, which the first two calls show.
        """
        is_bulk = cases_per_call > 1
        ask_model = partial(self._ask_model, question, is_bulk)
        calls = list(_pack_cases(cases, cases_per_call, self.settings))
        may_be_serial = self.is_small_server and not is_bulk
        serial_count = _CALLS_TO_DETECT_CACHING if may_be_serial else 0
        results = [(call, ask_model(call)) for call in calls[:serial_count]]
        thread_count = 1 if may_be_serial and self._model.prefers_serial_calls else self.slot_count
        results += chain.from_iterable(map_in_order(calls[serial_count:], ask_model, thread_count))
        return {
            case.text: answer for call, answers in results for case, answer in zip(call, answers, strict=True)
        }

    def _ask_model(self, question: Question, is_bulk: bool, cases: Sequence[Case]) -> list[Answer]:
        """A call that fails is halved, so that a case that the server refuses loses only its own answer."""
        conversation_ids = {conversation_id for case in cases for conversation_id in case.conversation_ids}
        try:
            if not is_bulk:
                [case] = cases
                prompt = _build_single_prompt(question, case, self.settings)
                return [
                    parse_answer(
                        question, self._model.request_reply(prompt, conversation_ids, question.max_tokens)
                    )
                ]
            parse = partial(_parse_bulk_answers, question, len(cases))
            return self._model.request_parsed(_build_bulk_prompt(question, cases), conversation_ids, parse)[0]
        except ConversationExcludedError:
            pass
        except TransientError, ForbiddenError:
            self._model.probe_endpoint()  # stops the run if the server is at fault, which leaves the cases due
        except CallError:
            pass
        if middle := len(cases) // 2:
            return [
                answer
                for half in (cases[:middle], cases[middle:])
                for answer in self._ask_model(question, is_bulk, half)
            ]
        return [{}]


def _has_right_answer(answer: Answer, right_words: Collection[str]) -> bool:
    """Return whether `answer` gives a usable probability to the texts that contain one of `right_words`."""
    probabilities = (
        probability for text, probability in answer.items() if any(word in text for word in right_words)
    )
    return sum(probabilities) >= _MIN_USABLE_PROBABILITY


def _build_single_prompt(question: Question, case: Case, llm: LLMSettings) -> Prompt:
    return Prompt(
        system=question.instruction, user=case.text, examples=_fit_examples(question, llm), one_word=True
    )


def _build_bulk_prompt(question: Question, cases: Sequence[Case]) -> Prompt:
    examples = "".join(
        f"\n\n{case}\nAnswer: {answer}" for case, answer in question.examples[:_BULK_EXAMPLE_COUNT]
    )
    answer_schema = build_enum_schema(question.answers) if question.answers else {"type": "string"}
    return Prompt(
        system=f"{question.instruction}\n\nExamples:{examples}\n\n{_BULK_INSTRUCTION}",
        user="\n\n".join(f"Case {number}\n{case.text}" for number, case in enumerate(cases, 1)),
        schema=build_array_schema("answers", {"case": {"type": "integer"}, "answer": answer_schema}),
    )


def parse_answer(question: Question, reply: Reply) -> Answer:
    """The first token may be only the start of a word, and one word may be spelt by several tokens."""
    written = None if reply.truncation_reason else _match_answer(question, reply.text)
    if written is None:
        return {}
    if not question.answers:
        first_token_probability = max((probability for _, probability in reply.alternatives), default=1.0)
        return (
            {written: first_token_probability} if first_token_probability >= question.min_probability else {}
        )
    probabilities: Answer = {}
    for token, probability in reply.alternatives:
        if word := _match_answer(question, token):
            probabilities[word] = probabilities.get(word, 0) + probability
    if not probabilities.get(written):
        return {written: 1.0}
    total = sum(probabilities.values())
    return {word: probability / total for word, probability in probabilities.items()}


def _pack_cases(cases: Sequence[Case], cases_per_call: int, llm: LLMSettings) -> Iterator[Sequence[Case]]:
    answer_limit = get_reply_token_limit(llm.context_tokens) // _TOKENS_PER_BULK_ANSWER
    max_count = max(1, min(cases_per_call, answer_limit))
    token_budget = llm.context_tokens // 2  # the rest is for the instruction and the reply
    return pack_items(
        cases, max_count, token_budget, lambda case: estimate_tokens(case.text) if max_count > 1 else 0
    )


def _match_answer(question: Question, text: str) -> str | None:
    """Return the one of `question.answers` that `text` means, or for a free question its first line."""
    if not question.answers:
        words = " ".join(text.strip().partition("\n")[0].lower().split()).strip(".")
        is_valid = len(words) <= _MAX_FREE_ANSWER_LENGTH and words[:1].isalnum() and words.isprintable()
        return words if is_valid else None
    first_word = _FIRST_WORD.match(text.lower())
    if first_word is None or text.lstrip().startswith(("[", "{")):
        return None
    matches = [word for word in question.answers if word.startswith(first_word[1])]
    if first_word[1] in matches:
        return first_word[1]
    # Only a reply that the token limit truncated can be the start of an answer: "I think..." is none.
    return matches[0] if len(matches) == 1 and first_word.end() == len(text) else None


def _parse_bulk_answers(question: Question, case_count: int, text: str) -> list[Answer]:
    """A case that the reply omits, or answers in two ways, has no answer."""
    by_number: dict[str, set[str | None]] = {}
    for item in parse_json_items(text):
        if isinstance(item, dict):
            by_number.setdefault(str(item.get("case")), set()).add(
                _match_answer(question, str(item.get("answer")))
            )
    word_sets = (by_number.get(str(number), set()) for number in range(1, case_count + 1))
    return [{word: 1.0 for word in words if word} if len(words) == 1 else {} for words in word_sets]


def _fit_examples(question: Question, llm: LLMSettings) -> tuple[tuple[str, str], ...]:
    """Return the examples, or in a very small context only the first ones."""
    token_count = (
        estimate_tokens(" ".join(text for pair in question.examples for text in pair)) * _EXAMPLE_OVERHEAD
    )
    budget = int(llm.context_tokens * _EXAMPLE_CONTEXT_SHARE)
    if token_count <= budget:
        return question.examples
    return question.examples[: len(question.examples) * budget // token_count // 2]
