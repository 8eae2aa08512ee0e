"""Find the people that a question is about, such as Ana in "what did Ana recommend?"."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field
from itertools import pairwise

lazy from rapidfuzz.distance import OSA

from msgbrowse.domain.names import is_handle, split_camel_case
from msgbrowse.domain.questions import AUXILIARY_VERBS, get_stop_words
from msgbrowse.domain.text import fold_text
from msgbrowse.repositories.search import get_key_message_id
from msgbrowse.services.unit_of_work import UnitOfWork

_WORD = re.compile(r"[^\W_]+(?:['’](?!s\b)[^\W_]+)*(?P<possessive>['’`]s?(?!\w))?")
_MAX_WORDS = 30  # each costs a query; a name later than this is not the question's subject
_MIN_MISSPELT_LENGTH = 4
_REPEATED_LETTER = re.compile(r"(.)\1+")
# The word after one of these addresses the recipient.
_GREETINGS = (
    *("hi", "hey", "hello", "dear", "thanks", "thank you", "good morning", "good night", "happy birthday"),
    *("hallo", "hola", "salut", "ciao", "ola", "hoi"),
)
_MIN_GREETING_COUNT = 2  # a single "hello Monday!" must not make a nickname
_MAX_GREETING_COUNT = 100  # the latest ones; each loads a message
# A word after one of these is likely to be a name, even in lower case.
_WORDS_BEFORE_NAME = AUXILIARY_VERBS | {"and", "or", "with", "from", "when", "my"}
# A word after one of these is a common noun, or a subject of discussion that others may have mentioned.
_WORDS_BEFORE_NON_NAME = {"a", "an", "the", "this", "about"}
_CONJUNCTIONS = {"and", "or", "both"}
_OWNER_ID = 0  # stands for the user among contact IDs, which start at 1


@dataclass(slots=True, kw_only=True)
class NamedPeople:
    contact_ids: set[int] = field(default_factory=set)  # the person filter
    names: list[str] = field(default_factory=list)  # as typed
    spans: list[tuple[int, int]] = field(default_factory=list)  # of the names, which are not search terms
    # Who probably wrote the answer. Neither is set if the question is about the user and a contact alike.
    prefers_owner: bool = False
    prefers_contacts: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class _Word:
    text: str
    folded: str
    span: tuple[int, int]
    is_possessive: bool


def find_named_people(uow: UnitOfWork, question: str, visible_contact_ids: Set[int] | None) -> NamedPeople:
    """Return the first contact that `question` names, with any that "and" or "or" joins to it.

    Later names stay search terms, as Ben in "what did Ana give Ben". A first name matches every contact who has
    it. If `visible_contact_ids` is set, no other contact is recognised, and neither are nicknames and misspelt names,
    since those depend on the text of all messages.
    """
    words = [_build_word(match) for match in _WORD.finditer(question)][:_MAX_WORDS]
    people = NamedPeople()
    subject_ids: set[int] = set()
    previous_end = 0
    for start, end, contact_ids in _iter_mentions(uow, question, words, visible_contact_ids):
        is_joined = bool(subject_ids) and all(w.folded in _CONJUNCTIONS for w in words[previous_end:start])
        if people.contact_ids and contact_ids != {_OWNER_ID} and not is_joined:
            continue
        if is_joined or not subject_ids:
            subject_ids |= contact_ids
        if contact_ids != {_OWNER_ID}:
            people.contact_ids |= contact_ids - {_OWNER_ID}
            people.names.append(" ".join(word.text for word in words[start:end]))
        people.spans.append((words[start].span[0], words[end - 1].span[1]))
        previous_end = end
    people.prefers_owner = subject_ids == {_OWNER_ID}
    people.prefers_contacts = bool(subject_ids) and _OWNER_ID not in subject_ids
    return people


def _build_word(match: re.Match[str]) -> _Word:
    text = match[0].removesuffix(match["possessive"] or "")
    return _Word(
        text=text, folded=_fold_word(text), span=match.span(), is_possessive=bool(match["possessive"])
    )


def _fold_word(text: str) -> str:
    return re.sub("['’]", "", fold_text(text))


def _list_spellings(name: str) -> list[list[str]]:
    """Return the folded words of `name`, and those of its split form: "AnaLund" is two words, "DeShawn" is one."""
    return [
        [_fold_word(match[0]) for match in _WORD.finditer(spelling)]
        for spelling in {name, split_camel_case(name)}
    ]


def _iter_mentions(
    uow: UnitOfWork, question: str, words: Sequence[_Word], visible_contact_ids: Set[int] | None
) -> Iterator[tuple[int, int, set[int]]]:
    """Yield (start, end, contact IDs) for each `words[start:end]` that names a contact or the user."""
    stop_words = get_stop_words(question)
    owner_labels = {*uow.settings.owner_names, *uow.messages.search.list_owner_labels()}
    owner_names = [(_OWNER_ID, spelling) for label in owner_labels for spelling in _list_spellings(label)]

    def list_names(substring: str) -> list[tuple[int, list[str]]]:
        return owner_names + [
            (name.contact_id, spelling)
            for name in uow.contacts.find_names_containing(substring)
            if not is_handle(name.name)
            and (visible_contact_ids is None or name.contact_id in visible_contact_ids)
            for spelling in _list_spellings(name.name)
        ]

    def find_unlisted_name(word: str) -> set[int]:
        """Return the IDs of the people whose nickname is `word`, or whose first name it misspells."""
        if visible_contact_ids is not None or word in stop_words:
            return set()
        if uow.messages.search.list_latest_postings(f'"{word}"', 1):
            return _find_greeted_people(uow, word)
        return {id_ for id_, name in list_names(word[0]) if name and _is_misspelling(word, name[0])}

    end = 0
    for start, word in enumerate(words):
        previous = words[start - 1].folded if start else ""
        is_capitalized = not word.text.islower()
        if start < end or previous in _WORDS_BEFORE_NON_NAME or word.text.isdecimal():
            continue
        if word.folded == "i":
            yield start, start + 1, {_OWNER_ID}
        if word.folded in stop_words and not (start and word.text.istitle()):  # "Will" and "May" can be names
            continue
        is_name_position = (
            previous in _WORDS_BEFORE_NAME or word.is_possessive or _precedes_verb(words, start)
        )
        length, contact_ids = _match_longest_name(list_names(word.folded), words[start:])
        if not contact_ids and is_capitalized and is_name_position:
            length, contact_ids = 1, find_unlisted_name(word.folded)
        if contact_ids and (length > 1 or is_capitalized or is_name_position):
            if length == 1 and _is_part_of_other_name(words, start, question):
                continue
            end = start + length
            yield start, end, contact_ids


def _find_greeted_people(uow: UnitOfWork, name: str) -> set[int]:
    """Return the IDs of the people who are repeatedly greeted as `name` in their one-to-one conversations."""
    phrases = " OR ".join(f'"{greeting} {name}"' for greeting in _GREETINGS)
    postings = uow.messages.search.list_latest_postings(f"text : ({phrases})", _MAX_GREETING_COUNT)
    messages = uow.messages.search.list_direct_messages(map(get_key_message_id, postings))
    # The index ignores punctuation. A name must end its clause, unlike "Lisbon" in "thanks, Lisbon was great".
    pattern = re.compile(rf"\b(?:{'|'.join(_GREETINGS)}),? +{re.escape(name)}(?![\w'’-]| +\w)")
    recipients = Counter(
        contact_id if is_owner else _OWNER_ID
        for contact_id, is_owner, body in messages
        if pattern.search(fold_text(body))
    )
    return {id_ for id_, count in recipients.items() if count >= _MIN_GREETING_COUNT}


def _is_misspelling(word: str, name: str) -> bool:
    """Return whether `word` is at most one edit from `name`, apart from doubled letters: "Mohamad" for "Mohammed".

    A short `word` may differ only in doubled letters, so that "Anna" is not "Ada".
    """
    word, name = (_REPEATED_LETTER.sub(r"\1", text) for text in (word, name))
    return word == name or (len(word) >= _MIN_MISSPELT_LENGTH and OSA.distance(word, name) == 1)


def _precedes_verb(words: Sequence[_Word], index: int) -> bool:
    """Return whether the next word looks like a past tense, as in "that restaurant ana recommended"."""
    return index + 1 < len(words) and words[index + 1].folded.endswith(("ed", "said", "told", "sent"))


def _match_longest_name(
    names: Sequence[tuple[int, list[str]]], words: Sequence[_Word]
) -> tuple[int, set[int]]:
    """Return the largest number of leading `words` that start one of `names`, and the IDs of those names."""
    best_length = 0
    contact_ids: set[int] = set()
    for contact_id, name in names:
        length = 0
        while length < min(len(name), len(words)) and name[length] == words[length].folded:
            length += 1
        if length > best_length:
            best_length, contact_ids = length, set()
        if length and length == best_length:
            contact_ids.add(contact_id)
    return best_length, contact_ids


def _is_part_of_other_name(words: Sequence[_Word], index: int, question: str) -> bool:
    """Return whether `words[index]` adjoins a capitalised word, as John does in "John Steinbeck" or "Elton John".

    The question's first word does not count, since it is capitalised anyway.
    """
    return any(
        left.text.istitle()
        and right.text.istitle()
        and len(right.text) > 1
        and len(left.text) > 1
        and not left.is_possessive
        and question[left.span[1] : right.span[0]].isspace()
        for left, right in pairwise(words[max(1, index - 1) : index + 2])
    )
