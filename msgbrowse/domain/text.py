"""Pure functions of text: Unicode normalization, escaping for a terminal or a file, and finding links."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

# Scripts written without spaces: Thai, Lao, Myanmar, Khmer, kana and Han.
UNSPACED_SCRIPT_RANGES = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U000323af"
)
_EMOJI = "\u2300-\u23ff\u2600-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff"
_SINGLE_CHARACTER_TOKEN = re.compile(f"([{UNSPACED_SCRIPT_RANGES}{_EMOJI}])")
# Accents, Hebrew and Arabic vowel points, and emoji presentation marks. Other marks are parts of letters.
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u064b-\u065f\ufe0e\ufe0f]")
_BASE_LETTERS = {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"}
_NON_DECOMPOSABLE_LETTER = re.compile(f"[{''.join(_BASE_LETTERS)}]")
_SURROGATE = re.compile("[\ud800-\udfff]")
# Escape sequences and direction overrides could rewrite what a terminal shows. UTF-8 cannot encode a lone
# surrogate, and YAML and XML parsers reject U+FFFE and U+FFFF.
_UNSAFE_CHARACTER = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_URL = re.compile(
    r"(?<![A-Za-z0-9@.])(?:https?://|www\.)[^\s<>\"“”\u202a-\u202e\u3000-\u303f\uff01-\uff1f]+", re.I
)


def replace_surrogates(text: str) -> str:
    """Replace each lone surrogate, which UTF-8 cannot encode, with U+FFFD."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def fold_text(text: str) -> str:
    """Return `text` case-folded, without accents or compatibility forms."""
    if text.isascii():
        return text.lower()
    unaccented = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize(
        "NFC", _NON_DECOMPOSABLE_LETTER.sub(lambda letter: _BASE_LETTERS[letter[0]], unaccented)
    )


def normalize_for_index(text: str) -> str:
    """Normalize a message or a query for the full-text index.

    Each emoji and each character of an unspaced script becomes a token, so that words in those scripts match
    as phrases. Typographic apostrophes and hyphens become ASCII.
    """
    if text.isascii():
        return text.lower()
    return " ".join(_SINGLE_CHARACTER_TOKEN.split(fold_text(text))).replace("’", "'").replace("\u2010", "-")


def normalize_input_line(text: str) -> str:
    """Collapse user input to a single line. Return "" if it has no visible character."""
    line = " ".join(text.replace("\0", "").split())
    return line if any(map(str.isprintable, line.replace(" ", ""))) else ""


def format_count(count: int, noun: str = "") -> str:
    """Return `count` with thousands separators, followed by `noun` in the singular or plural: "1,200 messages"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}" if noun else f"{count:,}"


def compute_fact_hash(fact: str) -> str:
    """Return the SHA-256 deduplication key of a fact's text, ignoring case and outer whitespace."""
    return hashlib.sha256(fact.strip().lower().encode()).hexdigest()


def sanitize_text(text: str) -> str:
    """Return `text` with U+FFFD for each control character, other than tab and newline, and each direction override."""
    return _UNSAFE_CHARACTER.sub("\ufffd", text)


def sanitize_line(text: str) -> str:
    """Return `text` as one line, with whitespace collapsed and control characters replaced."""
    return sanitize_text(" ".join(text.split()))


def format_json(value: Any) -> str:
    """Return `value` as indented JSON in which control characters are escaped and other text is literal."""
    text = json.dumps(value, ensure_ascii=False, indent=2)
    return _UNSAFE_CHARACTER.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


@dataclass(frozen=True, slots=True, kw_only=True)
class WebLink:
    start: int  # the offset in the text
    text: str  # as written

    @property
    def url(self) -> str:
        return self.text if self.text.lower().startswith("http") else f"https://{self.text}"


def iter_links(text: str) -> Iterator[WebLink]:
    """Yield the HTTP links in `text`, without the punctuation or closing parentheses of the sentence around them."""
    for match in _URL.finditer(text):
        link = match[0].rstrip(".,;:!?'*_]")
        if (unopened := link.count(")") - link.count("(")) > 0:
            link = link[: max(len(link.rstrip(")")), len(link) - unopened)].rstrip(".,;:!?")
        yield WebLink(start=match.start(), text=link)
