"""Analyse a natural-language search query: whether it is a question, and which of its words carry meaning."""

import re
from dataclasses import dataclass

from msgbrowse.domain.text import UNSPACED_SCRIPT_RANGES, fold_text


@dataclass(frozen=True, slots=True, kw_only=True)
class _Language:
    """Folded word lists. `question_words` are stop words too."""

    question_words: frozenset[str]
    stop_words: frozenset[str]


def _build_language(question_words: str, stop_words: str) -> _Language:
    return _Language(
        question_words=frozenset(question_words.split()),
        stop_words=frozenset(f"{question_words} {stop_words}".split()),
    )


AUXILIARY_VERBS = frozenset(
    [
        "is",
        "are",
        "was",
        "were",
        "do",
        "does",
        "did",
        "has",
        "have",
        "had",
        "will",
        "would",
        "can",
        "could",
        "should",
    ]
)
_LANGUAGES = (
    _build_language(
        "what which who whom whose when where why how whats whos",
        """a an the and or but if of to in on at by for with from as about into be been being am done having
        that this these those it its he she they them his her their him i me my we us our you your may might
        must not no any some both each other there than then so such very also kind kinds type types many much
        often long likely first during before after ago again ever anyone anybody someone somebody something
        doesn didn don isn wasn mention mentioned say says said tell told talk talked discuss discussed
        discussing conversation conversations """
        + " ".join(AUXILIARY_VERBS),
    ),
    _build_language(
        "was wer wen wem wann wo woher wohin warum wie welche welcher welches welchen",
        """der die das den dem des ein eine einen einem einer und oder ist sind war waren hat haben hatte wird
        ich du er sie es wir mir mich mein meine sein seine ihr ihre in im an am auf aus bei mit nach von vom zu
        zum zur fur uber nicht noch mal gesagt""",
    ),
    _build_language(
        "que quien quienes cuando donde como cual cuales cuanto cuantos",
        "el la los las un una y o de del en a al con por para es son era fue esta tiene ha se me mi su sus lo le dijo",
    ),
    _build_language(
        "qui quoi quand comment pourquoi quel quelle quels quelles combien",
        "ou que qu le la les un une des et de du en a au aux avec pour dans sur est sont etait ce il elle je me mon "
        "ma son sa ses dit",
    ),
    _build_language(
        "chi cosa quando perche quale quali quanto",
        "che dove come il lo la i gli le un una e o di del della in a al con per su ha hanno era mi si suo sua detto",
    ),
    _build_language(
        "quem quando onde como qual quais quanto",
        "que o a os as um uma e ou de do da em no na com por para foi era tem esta se me meu seu sua disse",
    ),
    _build_language(
        "wat wie wanneer waar waarom hoe welke welk",
        "de het een en of van in op aan met voor over is zijn was heeft had ik hij zij ze mij mijn haar dat die niet",
    ),
)
_QUESTION_MARKS = ("?", "？", "؟")
# Shorter queries such as "who knew" or "will smith" are more likely to be keywords.
_MIN_WORDS_AFTER_QUESTION_WORD = 2
_MIN_WORDS_AFTER_AUXILIARY = 3
_UNSPACED_RUN = re.compile(f"[{UNSPACED_SCRIPT_RANGES}]+")
_WORD = re.compile(r"[^\W_]+")


def is_question(query: str) -> bool:
    """Return whether `query` has several words and ends in a question mark, or starts like a question."""
    words = _WORD.findall(fold_text(query))
    if not words:
        return False
    if query.rstrip().endswith(_QUESTION_MARKS):
        return len(words) > 1 or bool(_UNSPACED_RUN.match(words[0]))
    if query.lstrip().startswith(('"', "“", "„", "«", "-")):
        return False
    if words[0] in AUXILIARY_VERBS:
        return len(words) > _MIN_WORDS_AFTER_AUXILIARY
    return len(words) > _MIN_WORDS_AFTER_QUESTION_WORD and any(
        words[0] in language.question_words for language in _LANGUAGES
    )


def get_stop_words(query: str) -> frozenset[str]:
    """Return the stop words of the language that has the most of them in `query`; English in a tie.

    The lists cannot be merged: the German stop words "die", "war" and "hat" are English content words.
    """
    words = _WORD.findall(fold_text(query))
    language = max(_LANGUAGES, key=lambda language: sum(word in language.stop_words for word in words))
    return language.stop_words


def split_unspaced_runs(text: str) -> str:
    """Replace each run of a script without spaces by its overlapping character pairs, which approximate words."""

    def split_run(match: re.Match[str]) -> str:
        run = match[0]
        return f" {' '.join(run[index : index + 2] for index in range(max(1, len(run) - 1)))} "

    return _UNSPACED_RUN.sub(split_run, text)
