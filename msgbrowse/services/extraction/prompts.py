"""The prompts that ask for the facts in a batch of messages: one for the built-in model, and one for any other."""

import json
import math
import re
from collections.abc import Sequence
from string import Template

from msgbrowse.config import LLMSettings
from msgbrowse.domain.language import detect_language
from msgbrowse.domain.names import split_camel_case
from msgbrowse.domain.records import CATEGORIES, PromptLine
from msgbrowse.llm.completions import Prompt, Reply
from msgbrowse.llm.schemas import build_array_schema, build_enum_schema
from msgbrowse.services.extraction.passages import flatten_text

_MAX_NAME_LENGTH = 60
# A small model can start repeating itself. Real chats hold at most one lasting statement in seven messages.
_MESSAGES_PER_FACT = 4
_MIN_FACT_LIMIT = 10
_UNKNOWN_FACT_PROBABILITY = 0.4  # about the median, for a server that reports no probabilities
_BUILTIN_MAX_FACTS = 4  # from one message
_BUILTIN_MAX_FACT_LENGTH = 90  # characters

# The adapter is trained on these instructions, so changing one needs a new adapter.
BUILTIN_EXTRACTION_INSTRUCTION = (
    "List lasting facts about the writer as a JSON array of {fact, category, evidence}."
)
BUILTIN_KEYWORD_INSTRUCTION = "Name search words."

# No example facts: small models return them as findings. No dates either: they get the arithmetic wrong.
_EXTRACTION_INSTRUCTION = """\
You write a profile of a person from their numbered chat messages. Lines with ">" are their friend's.
A profile holds only what the person says about themselves and what will still be true next year: home, origin, job, \
studies, partner, family, pets, health, diet, hobbies, sports, favourite things, things owned, life story, big plans.
Most messages hold nothing: skip greetings, questions, moods, meals, today's doings and opinions.
Categories: personal, work, relationships, preferences, health, location, plans, other.
Reply with only a JSON array of {"fact": text, "category": name, "evidence": message number} on one line, \
or [] if there is nothing."""

# This follows the messages: asked only beforehand, a small model copies them out in the first person.
# The name in front keeps it to the right person, and is taken off again before the fact is stored.
_REQUEST = """
Which lasting facts about their own life and tastes does {name} tell? \
Write each{language} as a short sentence that starts with "{name}"."""

# Under a schema, a fifth of what a small model writes is indentation.
_GRAMMAR = Template(r"""
root ::= "[" (item ("," item){0,$further_items})? "]"
item ::= "{\"fact\":\"" letter$length "\",\"category\":\"" ($categories) "\",\"evidence\":" [1-9] [0-9]{0,5} "}"
letter ::= [^"\\\x00-\x1f] | "\\\""
""")
_GRAMMAR_CATEGORIES = " | ".join(f'"{category}"' for category in CATEGORIES)
# What a model appends to repeat its evidence: ", as stated in message 19", " (messages 3 and 4)" or " [19]".
_LINE_REFERENCE = re.compile(
    r"\s*[(\[][^()\[\]]*\b(?:message|line|evidence)s?:? #?\d[^()\[\]]*[)\]]"
    r"|\s*\[\d+\](?=\.?$)"
    r"|,?\s+(?:(?:as|which is) \w+ (?:in|by|from)|according to|based on|in|from|per|see) (?:the |their )?"
    r"messages? (?:number |#)?\d+(?:(?:,| and|, and|-) ?\d+)*",
    re.IGNORECASE,
)


def build_extraction_prompt(llm: LLMSettings, name: str, batch: Sequence[PromptLine]) -> Prompt:
    """Return the prompt for `batch`, written by `name`. The system text never varies, so servers cache it."""
    if llm.is_builtin_model:
        return Prompt(
            system=BUILTIN_EXTRACTION_INSTRUCTION,
            user=format_transcript(batch),
            grammar=_build_grammar(_BUILTIN_MAX_FACTS, f"{{1,{_BUILTIN_MAX_FACT_LENGTH}}}"),
            with_logprobs=True,
        )
    name = format_speaker_name(name)
    language = detect_language(" ".join(line.text for line in batch)) or "the messages' language"
    request = _REQUEST.format(name=name, language="" if language == "English" else f" in {language}")
    fields = {
        "fact": {"type": "string"},
        "category": build_enum_schema(CATEGORIES),
        "evidence": {"type": "integer"},
    }
    return Prompt(
        system=_EXTRACTION_INSTRUCTION,
        user=f"Messages from {name}:\n{format_transcript(batch)}\n{request}",
        schema=build_array_schema("facts", fields, maxItems=get_max_facts(batch)),
        grammar=_build_grammar(get_max_facts(batch), "+"),
    )


def build_probe_prompt(llm: LLMSettings) -> Prompt:
    """Return an extraction prompt that holds no user data."""
    line = PromptLine(0, "", "2000-01-01T12:00:00", "This is a connection test.")
    return build_extraction_prompt(llm, "Test", [line])


def format_transcript(batch: Sequence[PromptLine]) -> str:
    """Return the numbered messages, each after its question. Only a message's row starts with a digit."""
    rows = []
    for number, line in enumerate(batch, 1):
        if line.question:
            rows.append(f"> {flatten_text(line.question)}")
        rows.append(f"{number}. {flatten_text(line.text)}")
    return "\n".join(rows)


def get_max_facts(batch: Sequence[PromptLine]) -> int:
    """Return how many facts one reply about `batch` may hold."""
    return max(_MIN_FACT_LIMIT, len(batch) // _MESSAGES_PER_FACT)


def format_speaker_name(name: str) -> str:
    """Return what the prompt calls the speaker. A phone number is not sent."""
    name = flatten_text(name)[:_MAX_NAME_LENGTH]
    return split_camel_case(name) if name[:1].isalpha() else "this person"


def remove_line_references(fact: str, source_text: str) -> str:
    """Return `fact` without references to the prompt's line numbers, unless `source_text` has the same words."""
    return (
        _LINE_REFERENCE.sub(lambda match: match[0] if match[0].strip() in source_text else "", fact) or fact
    )


def compute_fact_probability(reply: Reply, fact: str) -> float:
    """Return the built-in model's own score of `fact` in `reply`, between 0 and 1.

    It is the probability of starting this array element, times that of the fact's tokens. The latter is scaled by the
    square root of their count: a plain product penalises long facts, and a mean hides one invented word.
    """
    text, spelling = reply.text.encode(), json.dumps(fact, ensure_ascii=False)[1:-1].encode()
    start = text.find(spelling)
    if start < 0:
        return _UNKNOWN_FACT_PROBABILITY
    element_start = max(text.rfind(b"}", 0, start), 0)
    opening_logprob, fact_logprobs, offset = 0.0, [], 0
    for token in reply.tokens:
        if element_start < offset + token.byte_count <= start or offset == 0:
            opening_logprob += token.logprob
        elif start < offset + token.byte_count and offset < start + len(spelling):
            fact_logprobs.append(token.logprob)
        offset += token.byte_count
    if not fact_logprobs:
        return _UNKNOWN_FACT_PROBABILITY
    return math.exp(opening_logprob + sum(fact_logprobs) / math.sqrt(len(fact_logprobs)))


def _build_grammar(max_facts: int, length_quantifier: str) -> str:
    return _GRAMMAR.substitute(
        further_items=max_facts - 1, length=length_quantifier, categories=_GRAMMAR_CATEGORIES
    )
