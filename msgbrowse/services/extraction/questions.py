"""The short questions that a chat model is asked about facts, and how their cases are written."""

from functools import partial

from msgbrowse.config import LLMSettings
from msgbrowse.domain.dates import RELATIVE_DATE_RESOLVERS
from msgbrowse.domain.similarity import compute_overlap_ratio
from msgbrowse.domain.topics import TOPICS
from msgbrowse.llm.classifier import Question
from msgbrowse.services.extraction import examples
from msgbrowse.services.extraction.passages import flatten_text, select_excerpt, truncate_start
from msgbrowse.services.extraction.prompts import BUILTIN_KEYWORD_INSTRUCTION

_EXCERPT_LENGTH = 260  # characters; the sentences around a fact's words say as much as a whole long message
_EARLIER_TEXT_LENGTH = 80
_KEYWORD_TOKENS = 6
# Below this probability the built-in model's keywords are guesses, which would give wrong search hits.
_MIN_BUILTIN_KEYWORD = 0.3

# Answers are distinguished by their first token, so some topics have a more common word as their answer.
TOPIC_BY_ANSWER = {
    "family": "relative",
    "health": "condition",
    "activity": "hobby",
    "food": "taste",
    "likes": "taste",
    "dislikes": "taste",
    "owns": "possession",
    "history": "past",
    "plan": "event",
}
TOPICS_NOT_ASKED = ("wish", "news")  # a general model gives them to most passing remarks
TOPIC_BY_ANSWER |= {t: t for t in TOPICS if t not in TOPIC_BY_ANSWER.values() and t not in TOPICS_NOT_ASKED}

# The built-in model's one-token answer for each of scoring.inputs.RELATION_LABELS.


def format_fact(fact: str) -> str:
    return flatten_text(fact).rstrip(".") or fact


def format_support_case(fact: str, text: str, question: str = "", earlier_text: str = "") -> str:
    """The speaker's `earlier_text` is included only where the message `text` lacks some of the fact's words."""
    excerpt = select_excerpt(text, partial(compute_overlap_ratio, fact), _EXCERPT_LENGTH)
    earlier_text = earlier_text if compute_overlap_ratio(fact, excerpt) < 1 else ""
    return _format_exchange(
        question, excerpt, format_fact(fact), truncate_start(earlier_text, _EARLIER_TEXT_LENGTH)
    )


def format_sequence_case(earlier: str, later: str) -> str:
    return f"Earlier: {format_fact(earlier)}\nLater: {format_fact(later)}"


def format_coverage_case(note: str, claim: str) -> str:
    return f"Note: {format_fact(note)}\nClaim: {format_fact(claim)}"


def _format_exchange(question: str, message: str, claim: str, earlier_text: str = "") -> str:
    """Every speaker is called Sam, as in the examples, so that no real name is sent."""
    rows = (("Friend", question), ("Sam", earlier_text), ("Sam", message), ("Claim about Sam", claim))
    return "\n".join(f"{label}: {text}" for label, text in rows if text)


# Naming the kind of a fact works better than asking whether it is worth keeping.
TOPIC = Question(
    instruction="""\
You sort notes for a one-page profile of a person. Answer with one word.
These belong in a profile. home: where or with whom they live. origin: birthplace, nationality, languages. job. \
studies. partner: love life. child. pregnancy. family. friend. pet. birthday. age. allergy. \
diet: a rule such as vegetarian or halal. health: a lasting condition. activity: a sport or hobby they do regularly. \
food: a favourite or disliked food or drink. likes: any other favourite or firm like or dislike. \
owns: a car, house or other notable thing. history: a notable part of their life story. \
plan: a big coming event such as a wedding, move or long trip.
These do not. today: a recent or coming meal, errand, mood, outing or short illness. \
minor: a small detail or a single experience. maybe: something they only want, consider or might do. \
opinion: a thought or belief. general: vague, or true of almost anybody.""",
    answers=(*TOPIC_BY_ANSWER, "today", "minor", "maybe", "opinion", "general"),
    examples=examples.TOPICS,
    trial_cases=examples.TRIAL_TOPICS,
)
# With a word for each way to be wrong, the model passes half as many false facts as with a bare yes or no.
SUPPORT = Question(
    instruction="""\
You check a claim about Sam against Sam's chat message. Answer with one word.
yes: the message shows that it is true of Sam, in any words or by everyday inference.
other: it is true of somebody else, such as the friend, a relative or a colleague.
imagined: it is only a dream, game, joke or wish.
no: the message does not show it, only asks about it, says it is over, or gives a different detail.""",
    answers=("yes", "other", "imagined", "no"),
    examples=tuple(
        (_format_exchange(question, message, claim), answer)
        for question, message, claim, answer in examples.SUPPORT
    ),
    trial_cases=tuple(
        (_format_exchange(question, message, claim), answers)
        for question, message, claim, answers in examples.TRIAL_SUPPORT
    ),
)
KEYWORDS = Question(
    instruction="You index notes about a person. Answer with one or two general English words that somebody would "
    "search for.",
    examples=examples.KEYWORDS,
    trial_cases=examples.TRIAL_KEYWORDS,
    max_tokens=_KEYWORD_TOKENS,
)
BUILTIN_KEYWORDS = Question(
    instruction=BUILTIN_KEYWORD_INSTRUCTION, min_probability=_MIN_BUILTIN_KEYWORD, max_tokens=_KEYWORD_TOKENS
)
WHEN = Question(
    instruction="Say when a plan is for. Answer with one word: today, tomorrow, a weekday, week (this week or next), "
    "month (this month or next), year (this year or next), or unknown.",
    answers=(*RELATIVE_DATE_RESOLVERS, "unknown"),
    examples=examples.WHEN,
    max_tokens=2,  # "saturday" and "sunday" start with the same token
)
RELATION = Question(
    instruction="Two notes are about one person. Answer with one word. same: they say the same thing, or one says it "
    "in more detail. replaced: the later one means that the earlier is no longer true. both: they say different "
    "things, and both can be true.",
    answers=("same", "replaced", "both"),
    examples=tuple(
        (format_sequence_case(earlier, later), answer) for earlier, later, answer in examples.RELATION
    ),
    trial_cases=tuple(
        (format_sequence_case(earlier, later), (answer,))
        for earlier, later, answer in examples.TRIAL_RELATION
    ),
)
COVERS = Question(
    instruction="Does the note say everything that the claim says, in any words? Answer yes or no.",
    answers=("yes", "no"),
    examples=tuple((format_coverage_case(note, claim), answer) for note, claim, answer in examples.COVERS),
)
CHANGED = Question(
    instruction="Two notes are about one person. Does the later note mean that the earlier one is no longer true? "
    "Answer yes if it has been replaced or has ended, and no if both can be true at once.",
    answers=("yes", "no"),
    examples=tuple(
        (format_sequence_case(earlier, later), answer) for earlier, later, answer in examples.CHANGED
    ),
)


def select_keyword_question(llm: LLMSettings) -> Question:
    return BUILTIN_KEYWORDS if llm.is_builtin_model else KEYWORDS
