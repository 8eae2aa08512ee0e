"""Measures which words two texts share, in any language. It knows nothing of what they mean."""

import re
from functools import lru_cache

from msgbrowse.domain.text import UNSPACED_SCRIPT_RANGES, fold_text

_WORD = re.compile(rf"[{UNSPACED_SCRIPT_RANGES}]+|[^\W{UNSPACED_SCRIPT_RANGES}]+")
_UNSPACED = re.compile(f"[{UNSPACED_SCRIPT_RANGES}]")
_STEM_LENGTH = 4  # letters, so that "allergy" matches "allergic"
_MIN_WORD_LENGTH = 3  # shorter words are mostly grammar
_CACHE_SIZE = 4096  # the facts and messages of one part of a run


@lru_cache(maxsize=_CACHE_SIZE)
def extract_stems(text: str) -> frozenset[str]:
    """Return the beginnings of the words, or the character pairs in a script without spaces."""
    stems: set[str] = set()
    for word in _WORD.findall(fold_text(text)):
        if _UNSPACED.match(word):
            stems.update(word[index : index + 2] for index in range(max(len(word) - 1, 1)))
        elif len(word) >= _MIN_WORD_LENGTH or word.isdigit():
            stems.add(word[:_STEM_LENGTH])
    return frozenset(stems)


def compute_overlap_ratio(part: str, whole: str) -> float:
    """Return the share of the stems of `part` that `whole` has too."""
    return len(extract_stems(part) & extract_stems(whole)) / (len(extract_stems(part)) or 1)
