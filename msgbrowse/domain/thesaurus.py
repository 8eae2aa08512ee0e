"""Look up the English words that may stand in for a query word. thesaurus.txt describes its own format."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import chain

from msgbrowse.domain.word_forms import list_inflections, list_noun_forms, list_verb_forms

_LINE_CONTINUATION = re.compile(r"\n +")


@dataclass(frozen=True, slots=True, kw_only=True)
class _Thesaurus:
    """The contents of thesaurus.txt."""

    equivalents: dict[str, list[str]]
    related: dict[str, list[str]]
    verb_forms: dict[str, tuple[str, ...]]  # by infinitive and by -ed or -ing form


def list_equivalent_words(word: str) -> list[str]:
    """Return the irregular forms and variants of `word`: "bought" for "buy", "mum" for "mother"."""
    return sorted(_look_up_words(_load_thesaurus().equivalents, list_inflections(word)) - {word})


def list_related_words(word: str) -> list[str]:
    """Return words that an answer may use instead of `word`: "puppy" for "dog", "flu" for "sick"."""
    thesaurus = _load_thesaurus()
    forms = {*list_inflections(word), *list_equivalent_words(word)}
    related = _look_up_words(thesaurus.related, forms)
    return sorted((related | _look_up_words(thesaurus.equivalents, inflect_thesaurus_words(related))) - forms)


def inflect_thesaurus_words(words: Iterable[str]) -> tuple[str, ...]:
    """Return the distinct forms of `words`."""
    return tuple(dict.fromkeys(chain.from_iterable(map(_inflect_word, words))))


def _inflect_word(word: str) -> Iterable[str]:
    """Return the forms of `word`. Each costs an index lookup, so only verbs get verb endings."""
    return _load_thesaurus().verb_forms.get(word) or list_noun_forms(word)


def _look_up_words(entries: Mapping[str, list[str]], words: Iterable[str]) -> set[str]:
    return {other for word in words for other in entries.get(word, ())}


@cache
def _load_thesaurus() -> _Thesaurus:
    thesaurus = _Thesaurus(equivalents={}, related={}, verb_forms={})
    text = files(__package__).joinpath("thesaurus.txt").read_text()
    for line in _LINE_CONTINUATION.sub(" ", text).splitlines():
        words, _, related_words = line.partition("#")[0].partition(":")
        if words.startswith("+"):
            for verb, plural, *participles in map(list_verb_forms, words[1:].split()):
                thesaurus.verb_forms.update(dict.fromkeys([verb, *participles], (verb, plural, *participles)))
            continue
        entries = thesaurus.related if related_words else thesaurus.equivalents
        others = [
            other
            for item in (related_words or words).split()
            for other in (entries[item[1:]] if item.startswith("@") else [item])
        ]
        for word in words.split():
            entries.setdefault(word, []).extend(others)
    return thesaurus
