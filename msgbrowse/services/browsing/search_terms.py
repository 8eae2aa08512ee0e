"""Parse user input into a safe FTS5 expression, and highlight the same terms in a text."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby
from operator import itemgetter

from msgbrowse.domain.text import UNSPACED_SCRIPT_RANGES, fold_text, normalize_for_index
from msgbrowse.domain.word_forms import list_digit_groupings, list_inflections

MAX_QUERY_LENGTH = 500
_MIN_PREFIX_LENGTH = 2  # a one-letter prefix matches too much of the index
_MAX_EXPANDED_TERMS = 12  # each term expands to many forms, so further terms match literally
_SNIPPET_LENGTH = 220
_QUOTES = str.maketrans(dict.fromkeys("“”„«»「」", '"'))
_CONTROL = re.compile("[\x00-\x1f\ud800-\udfff]")
_TERM = re.compile(r'(-?)(?:"([^"]*)"?|([^\s"]+))')
_LETTER = re.compile(rf"[^\W_{UNSPACED_SCRIPT_RANGES}]")
_BETWEEN_WORDS = r"[\W_]{0,20}?"
_WITHIN_WORD = "[-']*"  # ASCII only, because a character class with other characters is slow to compile
_WORD_START = f"(?<!{_LETTER.pattern})"
_WORD_END = f"(?!{_LETTER.pattern})"
_REST_OF_WORD = f"{_LETTER.pattern}*"
_PLAIN_PUNCTUATION = str.maketrans("’\u2010", "'-")

Snippet = list[tuple[str, bool]]  # (text segment, whether it is a match)


@dataclass(frozen=True, slots=True, kw_only=True)
class SearchTerm:
    """One word or phrase of a query. An `exact` term matches only as written, without inflections."""

    words: list[str]  # normalized as in the index
    prefix: bool
    exact: bool
    synonyms: tuple[str, ...] = ()  # single normalized words that match too

    @property
    def match_expression(self) -> str:
        """The FTS5 expression that matches any form of this term."""
        literal = f'"{" ".join(self.words)}"{" *" if self.prefix else ""}'
        if self.exact:
            return f"text : {literal}"
        variants = [*self._forms, *list_digit_groupings("".join(self.words))]
        phrases = [literal, *(f'"{form}"{" *" if self.prefix else ""}' for form in variants)]
        phrases += [f'"{synonym}"' for synonym in self.synonyms]
        return f"({' OR '.join(dict.fromkeys(phrases))})"

    @property
    def patterns(self) -> list[tuple[int, str]]:
        """A (character count, regular expression) pair for each form of this term. Synonyms have the count 0."""
        patterns = [(len("".join(self.words)), self._build_pattern(self.words, _BETWEEN_WORDS))]
        for form in () if self.exact else self._forms:
            separator = _BETWEEN_WORDS if list_digit_groupings(form) else _WITHIN_WORD
            patterns.append((len(form), self._build_pattern([*form], separator)))
        if self.synonyms:
            patterns.append((0, f"{_WORD_START}(?:{_build_alternation(self.synonyms)}){_WORD_END}"))
        return patterns

    @property
    def _forms(self) -> tuple[str, ...]:
        """Single-word variants of this term: "wifi" for "wi-fi", "peanuts" for "peanut"."""
        joined = "".join(self.words)
        if not all(map(_LETTER.match, self.words)):  # emoji, or a script without spaces
            return ()
        if len(self.words) == 1:
            return (joined,) if self.prefix else list_inflections(joined)
        # "3.5" must not match "35".
        return () if joined.isdecimal() and not list_digit_groupings(joined) else (joined,)

    def _build_pattern(self, pieces: list[str], separator: str) -> str:
        """Return a regular expression for `pieces` joined by `separator`, anchored at word boundaries."""
        first, *others = pieces
        start = _WORD_START if _LETTER.match(first) else ""
        middle = "".join(f"(?>{separator}{re.escape(piece)})" for piece in others)
        end = _WORD_END if _LETTER.match(pieces[-1][-1]) else ""
        return start + re.escape(first) + middle + (_REST_OF_WORD if self.prefix else end)


@dataclass(frozen=True, kw_only=True)
class ParsedTerms:
    match_expression: str  # for FTS5
    required: tuple[SearchTerm, ...] = ()
    negated: tuple[SearchTerm, ...] = ()

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """The regular expression that matches the required terms in folded text. Compiled on first use."""
        longest_first = sorted({pattern for term in self.required for pattern in term.patterns}, reverse=True)
        # The word boundaries are slow to compile, so patterns with the same boundaries share them.
        groups: dict[tuple[str, str], list[str]] = {}
        for _, pattern in longest_first:
            start = _WORD_START if pattern.startswith(_WORD_START) else ""
            end = next(end for end in (_WORD_END, _REST_OF_WORD, "") if pattern.endswith(end))
            groups.setdefault((start, end), []).append(pattern.removeprefix(start).removesuffix(end))
        alternatives = [f"{start}(?:{'|'.join(bodies)}){end}" for (start, end), bodies in groups.items()]
        return re.compile("|".join(alternatives) or "(?!)")


NO_TERMS = ParsedTerms(match_expression='""')  # matches nothing


@lru_cache(maxsize=64)
def parse_terms(query: str, max_expanded_terms: int = _MAX_EXPANDED_TERMS) -> ParsedTerms | None:
    """Parse `query` into words, "phrases", prefix* terms and -negated terms; there are no other operators.

    Return None if `query` contains no word.
    """
    required_terms: list[SearchTerm] = []
    negated_terms: list[SearchTerm] = []
    for minus, phrase, word in _TERM.findall(
        fold_text(_CONTROL.sub(" ", query[:MAX_QUERY_LENGTH])).translate(_QUOTES)
    ):
        if words := _split_words(normalize_for_index(phrase or word)):
            prefix = word.endswith("*") and len(words[-1]) >= _MIN_PREFIX_LENGTH
            exact = bool(phrase) or len(required_terms) + len(negated_terms) >= max_expanded_terms
            (negated_terms if minus else required_terms).append(
                SearchTerm(words=words, prefix=prefix, exact=exact)
            )
    if not required_terms:  # for example "-5", where the minus sign is part of the text
        required_terms, negated_terms = negated_terms, []
    return combine_terms(required_terms, negated_terms) if required_terms else None


def combine_terms(required: Sequence[SearchTerm], negated: Sequence[SearchTerm] = ()) -> ParsedTerms:
    """Return terms whose expression needs all of `required` and none of `negated`."""
    expression = f"({' AND '.join(term.match_expression for term in required)})"
    if negated:
        expression += f" NOT ({' OR '.join(term.match_expression for term in negated)})"
    return ParsedTerms(match_expression=expression, required=(*required,), negated=(*negated,))


def contains_match(text: str, terms: ParsedTerms) -> bool:
    """Return whether `text` contains any of the required terms."""
    return bool(terms.pattern.search(fold_text(text).translate(_PLAIN_PUNCTUATION)))


def highlight_matches(text: str, terms: ParsedTerms) -> Snippet:
    """Return all of `text` as segments, with each match of `terms` flagged."""
    segments, position = [], 0
    for left, right in _find_match_spans(text, terms.pattern):
        segments += [(text[position:left], False), (text[max(left, position) : right], True)]
        position = right
    return [segment for segment in [*segments, (text[position:], False)] if segment[0]]


def build_snippet(text: str, terms: ParsedTerms) -> Snippet:
    """Return the part of `text` around the first match of `terms`, in its original spelling."""
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    spans = _find_match_spans(text, terms.pattern)
    start, end = _get_snippet_bounds(text, spans[0][0] if spans else 0)
    segments, position = [("…" if start else "", False)], start
    for left, right in spans:
        if left < end and right > position:
            segments += [(text[position:left], False), (text[max(left, position) : right], True)]
            position = right
    segments += [(text[position:end], False), ("…" if max(position, end) < len(text) else "", False)]
    return [segment for segment in segments if segment[0]]


def build_excerpt(text: str, topic_text: str) -> str:
    """Return `text`, truncated if necessary to the part around the longest word it shares with `topic_text`."""
    text = " ".join(text.split())
    lowercase_text = text.lower()
    offsets = (
        lowercase_text.find(word) for word in sorted(topic_text.lower().split(), key=len, reverse=True)
    )
    start, end = _get_snippet_bounds(text, next((offset for offset in offsets if offset >= 0), 0))
    return ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")


def _build_alternation(words: Sequence[str]) -> str:
    """Return a regular expression for any of `words`. Grouping them by initial saves trying each at every position."""
    return "|".join(
        f"{initial}(?:{'|'.join(word[1:] for word in group)})"
        for initial, group in groupby(sorted(set(words)), itemgetter(0))
    )


def _get_snippet_bounds(text: str, offset: int) -> tuple[int, int]:
    """Return the (start, end) of a snippet that contains `offset`, at word boundaries where possible."""
    start = max(0, min(offset - _SNIPPET_LENGTH // 3, len(text) - _SNIPPET_LENGTH))
    end = start + _SNIPPET_LENGTH
    if start:
        start = text.find(" ", start, min(offset, start + 20)) + 1 or start
    space = text.rfind(" ", end - 20, end) if end < len(text) else -1
    return start, space if space > 0 else end


def _find_match_spans(text: str, pattern: re.Pattern[str]) -> list[tuple[int, int]]:
    """Return the spans in `text` at which `pattern` matches the folded form of `text`."""
    if text.isascii():
        return [match.span() for match in pattern.finditer(text.lower())]
    folded_characters = [_fold_character(character) for character in text]
    source_indexes = [index for index, folded in enumerate(folded_characters) for _ in folded] + [len(text)]
    return [
        (source_indexes[match.start()], max(source_indexes[match.end()], source_indexes[match.end() - 1] + 1))
        for match in pattern.finditer("".join(folded_characters))
    ]


@lru_cache(maxsize=8192)
def _fold_character(character: str) -> str:
    return fold_text(character).translate(_PLAIN_PUNCTUATION)


def _split_words(text: str) -> list[str]:
    return ["".join(letters) for is_word, letters in groupby(text, _is_token_character) if is_word]


def _is_token_character(character: str) -> bool:
    """Return whether the FTS5 tokenizer keeps `character`. It treats emoji newer than its tables as letters."""
    category = unicodedata.category(character)
    return category[0] in "LNM" or category in ("So", "Cn")
