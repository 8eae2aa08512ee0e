"""Extract the JSON answer from a reply that may also contain reasoning, prose or Markdown."""

import json
import re
from collections.abc import Iterator
from typing import Any

import json_repair

from msgbrowse.domain.records import CATEGORIES, MAX_FACT_LENGTH, ExtractedFact, RejectionReason
from msgbrowse.llm.errors import MalformedReplyError

# Far beyond any real answer. They bound the work that a runaway reply can cause.
_MAX_CHARACTERS = 300_000
_MAX_REPAIRED_CHARACTERS = 20_000
_MAX_DEPTH = 12
_MAX_BRACKETS = 2_000

_REASONING_START = re.compile(
    r"<(?:think|thinking|thought|reasoning)>|\[THINK\]|<\|channel\|>analysis", re.IGNORECASE
)
_REASONING_END = re.compile(
    r"</(?:think|thinking|thought|reasoning)>|\[/THINK\]|<\|channel\|>final", re.IGNORECASE
)
_OPENER = re.compile(r"\{|\[(?! \] +\w)")  # but not a Markdown checkbox
_LOOKS_LIKE_DATA = re.compile(r"""\[\s*\{|\{\s*(?:["'“]|\w+\s*:)""")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"?|[\[\]{}]', re.DOTALL)
_BRACKET = re.compile(r"[\[\]{}]")
_NUMBER = re.compile(r"(?:(?<!\d)-)?\d+(?:\.\d+)?(?:e[+-]\d+)?")  # the dash of "2-3" is no minus
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]+")
_DECODER = json.JSONDecoder(strict=False)


def parse_claims(text: str, line_count: int) -> list[ExtractedFact]:
    """Return the facts in the reply to a prompt of `line_count` lines. Raises MalformedReplyError."""
    items = parse_json_items(text)
    claims = [claim for item in items if (claim := _parse_claim(item, line_count))]
    if items and not claims:
        raise MalformedReplyError("the reply has no item with a valid fact")
    return claims


def parse_json_items(text: str) -> list[Any]:
    """Return the items of the reply's JSON array, unwrapping any enclosing object. Raises MalformedReplyError."""
    if len(text) > _MAX_CHARACTERS:
        raise MalformedReplyError(f"the reply exceeds {_MAX_CHARACTERS:,} characters")
    try:
        arrays = [_unwrap_items(value) for value in _iter_json_values(text)]
    except RecursionError:
        raise MalformedReplyError("the reply is nested too deeply") from None
    if not arrays:
        raise MalformedReplyError("the reply contains no JSON array")
    # Prose can contain citations such as "[2]", so prefer arrays of objects, and then an empty array.
    objects = [item for array in arrays if any(isinstance(i, dict) for i in array) for item in array]
    return objects or (arrays[-1] if all(arrays) else [])


def ends_inside_reasoning(text: str) -> bool:
    """Return whether `text` ends inside an unclosed reasoning block, such as <think>."""
    return bool(_REASONING_START.search(_REASONING_END.split(text)[-1]))


def split_reasoning(text: str) -> tuple[str, str]:
    """Return the reasoning in `text`, without its tags, and the answer that follows it."""
    *reasoning, answer = _REASONING_END.split(text)
    if _REASONING_START.search(answer):
        reasoning, answer = [*reasoning, answer], ""
    return _REASONING_START.sub("", "".join(reasoning)).strip(), answer


def _iter_json_values(text: str) -> Iterator[Any]:
    """Yield each top-level array or object in `text`, skipping those inside reasoning blocks."""
    value, end = _decode_json_at(text.strip(), 0)
    if isinstance(value, list | dict) and end == len(text.strip()):
        yield value
        return
    if ends_inside_reasoning(text):
        raise MalformedReplyError("the reply ends while the model is still thinking")
    text = _REASONING_END.split(text)[-1]
    position, repaired_length = 0, 0
    for _ in range(_MAX_BRACKETS):
        if not (opener := _OPENER.search(text, position)):
            return
        start = opener.start()
        value, position = _decode_json_at(text, start)
        if value is None and _LOOKS_LIKE_DATA.match(text, start):
            # Repair only closed values: a truncated array, once closed, would look like a complete answer.
            position = _find_closing_bracket(text, start, _STRING_OR_BRACKET) or _find_closing_bracket(
                text, start, _BRACKET
            )
            repaired_length += position - start
            if not position or repaired_length > _MAX_REPAIRED_CHARACTERS:
                raise MalformedReplyError("the reply's JSON is truncated or invalid")
            value = _repair_json(text[start:position])
        if value is not None:
            yield value
    raise MalformedReplyError(f"the reply has more than {_MAX_BRACKETS:,} top-level brackets")


def _decode_json_at(text: str, start: int) -> tuple[Any, int]:
    """Return the JSON value at index `start` and its end index, or (None, start + 1) if it is invalid."""
    try:
        return _DECODER.raw_decode(text, start)
    except ValueError:
        return None, start + 1


def _find_closing_bracket(text: str, start: int, tokens: re.Pattern[str]) -> int:
    """Return the index after the bracket that closes the one at `start`, or 0 if there is none."""
    depth = 0
    for token in tokens.finditer(text, start):
        depth += (token[0] in "[{") - (token[0] in "]}")
        if depth > _MAX_DEPTH:
            break
        if depth == 0:
            return token.end()
    return 0


def _repair_json(span: str) -> Any:
    try:
        value = json_repair.loads(span, skip_json_loads=True)
    except Exception:  # json_repair documents no exception types, and their messages may quote the reply
        value = None
    if not isinstance(value, list | dict) or not _unwrap_items(value):
        raise MalformedReplyError("the reply's JSON is truncated or invalid")
    return value


def _unwrap_items(value: Any) -> list[Any]:
    """Return the items of an array or of the arrays in a wrapper object. A bare object is a single item."""
    if isinstance(value, list):
        return [e for item in value for e in (_unwrap_items(item) if _contains_objects(item) else [item])]
    fields = _normalize_keys(value)
    if isinstance(fields.get("fact"), str):
        return [value]
    if isinstance(fields.get("facts"), list):
        return _unwrap_items(fields["facts"])
    nested = [
        v for v in fields.values() if isinstance(v, dict) or (isinstance(v, list) and _contains_objects(v))
    ]
    if not nested and not fields.keys() & {"error", "errors", "fact"}:
        nested = [v for v in fields.values() if isinstance(v, list) and (not v or len(fields) == 1)]
    return [element for v in nested for element in _unwrap_items(v)] if nested else [value]


def _contains_objects(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(map(_contains_objects, value)))


def _normalize_keys(item: Any) -> dict[str, Any]:
    return {str(key).strip().lower(): value for key, value in item.items()} if isinstance(item, dict) else {}


def _parse_claim(item: Any, line_count: int) -> ExtractedFact | None:
    """Return the fact in `item`, if it is valid. Invalid evidence is clamped to the last line, and flagged."""
    fields = _normalize_keys(item)
    if not isinstance(fact := fields.get("fact"), str):
        return None
    fact = _UNPRINTABLE.sub(" ", fact).strip()
    is_template = fact == "text"  # the prompt's own placeholder
    if is_template or len(fact) > MAX_FACT_LENGTH or not any(map(str.isalnum, fact)):
        return None
    category = str(fields.get("category")).strip().lower()
    category = category if category in CATEGORIES else "other"
    for cited in _NUMBER.findall(str(fields.get("evidence"))[:200]):
        if (number := float(cited)).is_integer() and 1 <= number <= line_count:
            return ExtractedFact(text=fact, category=category, line=int(number) - 1)
    return ExtractedFact(
        text=fact, category=category, line=line_count - 1, rejection_reason=RejectionReason.CLAMPED
    )
