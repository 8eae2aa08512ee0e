"""Correct a misspelt word of a question, with the archive's messages as the dictionary."""

import re
from collections import Counter
from string import ascii_lowercase

from msgbrowse.domain.text import fold_text
from msgbrowse.domain.thesaurus import list_related_words
from msgbrowse.repositories.search import get_key_message_id
from msgbrowse.services.browsing.search_terms import SearchTerm
from msgbrowse.services.unit_of_work import UnitOfWork

# A word of under six letters is one edit from too many others, and each letter costs about 50 index lookups.
_CORRECTABLE_WORD = re.compile("[a-z]{6,15}")
_SAMPLE_SIZE = 20  # messages; enough to tell the usual spelling from another typo


def is_misspelt(uow: UnitOfWork, term: SearchTerm) -> bool:
    """Return whether `term` is one unquoted word that is in neither the thesaurus nor any message."""
    word = " ".join(term.words)
    if term.exact or term.prefix or not _CORRECTABLE_WORD.fullmatch(word) or list_related_words(word):
        return False
    return not uow.messages.search.list_latest_postings(term.match_expression, 1)


def find_correction(uow: UnitOfWork, word: str) -> str | None:
    """Return the word one edit from `word` that is most frequent in the latest messages that have one."""
    edits = _list_edits(word)
    expression = " OR ".join(f'"{edit}"' for edit in edits)
    postings = uow.messages.search.list_latest_postings(expression, _SAMPLE_SIZE)
    counts = Counter(
        other
        for message in uow.messages.search.list_messages(map(get_key_message_id, postings))
        for other in re.findall(r"\w+", fold_text(message.body))
        if other in edits
    )
    return max(sorted(counts), key=counts.__getitem__, default=None)


def _list_edits(word: str) -> set[str]:
    """Return the results of one deletion, transposition, substitution or insertion after the initial of `word`."""
    edits = set()
    for index in range(1, len(word) + 1):
        head, tail = word[:index], word[index:]
        edits |= {head + tail[1:], head + tail[1:2] + tail[:1] + tail[2:]}
        edits |= {head + letter + rest for letter in ascii_lowercase for rest in (tail, tail[1:])}
    return edits - {word}
