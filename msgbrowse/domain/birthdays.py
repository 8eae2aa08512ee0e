"""Decide whose birthday a fact states, without calling a model.

The user's own facts are never sent to one, and a model gives "Son's birthday is 3 May" the birthday topic too.
"""

import re
from collections.abc import Iterable

from msgbrowse.domain.dates import find_ambiguous_date, parse_month_day
from msgbrowse.domain.text import fold_text

# The patterns below match the output of fold_text, so they have no accents.
_BIRTHDAY_WORD = re.compile(
    r"\b(?:birthday|b-?day|born|geburtstag|geboren|cumple(?:anos)?|nacio|compleanno|verjaardag|jarig|рождения)\b|生日"
)
_NAMED_SUBJECT = re.compile(
    r"(\w+)(?:['’]s|(?<=s)['’]) (?:\w+ )?(?:birthday|b-?day)|^(\w+) (?:was born|turns)\b"
)
_PRONOUNS = frozenset({"he", "she", "they"})
_RELATIVE = re.compile(
    r"""\b(?:
        (?:grand|step|god)?(?:son(?!\ anniv)|daughter|child|mother|father)|kid|baby|twin|wife|husband|partner
        |(?:boy|girl)?friend|mum|mom|dad|sister|brother|niece|nephew|aunt|uncle|cousin|grandma|grandpa|dog|cat
        |sohn|tochter|frau|mann|mutter|vater|schwester|bruder
        |hij[oa]|espos[oa]|marido|mujer|madre|padre|herman[oa]
        |fils|fille|femme|mari|mere|pere|soeur|frere
    )(?:e?s)?\b|儿子|女儿|妈妈|爸爸|老婆|老公""",
    re.VERBOSE,
)


def is_about_another_person(text: str, own_names: Iterable[str] = ()) -> bool:
    """Return whether `text` mentions a relative or a pet, or has a subject that is not in `own_names`."""
    folded = fold_text(text)
    own_words = _PRONOUNS.union(word for name in own_names for word in re.findall(r"\w+", fold_text(name)))
    subjects = (match[1] or match[2] for match in _NAMED_SUBJECT.finditer(folded))
    relatives = (match[0] for match in _RELATIVE.finditer(folded))
    return not own_words.issuperset((*subjects, *relatives))


def mentions_birthday(text: str) -> bool:
    """Return whether `text` has a word for "birthday" or "born", and a day of the year, even an ambiguous one."""
    return bool(
        _BIRTHDAY_WORD.search(fold_text(text)) and (parse_month_day(text) or find_ambiguous_date(text))
    )
