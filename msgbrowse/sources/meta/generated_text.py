"""Distinguish text that Meta generated from a user's text. Both are `content` under the sender's name.

The entry's structure decides where it can, in any language:

- `type`, `users` and the call fields mark notices.
- A typed link is part of the text. So a short sentence beside a shared link that it does not contain is a caption,
  and one of type Share that shares nothing is a notice.
- People hardly ever start a sentence with their own name, and Meta nearly always does.
- A notice cannot get a reaction.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence, Set
from enum import Enum, auto

from msgbrowse.domain.text import UNSPACED_SCRIPT_RANGES
from msgbrowse.sources.meta import phrases
from msgbrowse.sources.meta.thread import Entry, fix_mojibake

_NOTICE_TYPES = ("Call", "Subscribe", "Unsubscribe", "Plan", "Payment", "placeholder")
_MAX_GENERATED_LENGTH = 300  # characters; the longest notices quote a poll option or a group name
_MAX_CAPTION_WORDS = 10  # a three-word nickname and "đã gửi một file đính kèm."
_MIN_CAPTION_BYTES = 16  # "Lähetit linkin."; in UTF-8, so that it suits Chinese and Japanese too
_MIN_NOTICE_WORDS = 2  # after the name: "Réka integet neked!"
_MAX_NOTICE_WORDS = 15
_SENTENCE_ENDS = (".", "!", "。", "！", "।")
_LINK = re.compile(r"://|\w\.[a-z]{2,}\b(?<!\.$)")
# Marks of conversation: a question, an ellipsis, repeated exclamation marks or an emoticon. A notice may contain an
# emoji, such as a new quick reaction, but does not exclaim it.
_INFORMAL = re.compile(r"[?？…\n]|\.\.|!!|[:;]-?[()DP]|[\u2600-\u27bf\U0001f000-\U0001faff].*!$")
_CLAUSE_BREAK = re.compile(r"[,，、]|[.!。！].")
_EMOJI = re.compile("[\u203c-\u2bff\U0001f000-\U0001faff]")
# Chinese, Japanese and Thai put no space after a name, and Korean appends an honorific.
_UNSPACED = re.compile(f"[{UNSPACED_SCRIPT_RANGES}님]")
_ENGLISH_CAPTION = re.compile(rf"(.{{1,60}}?) {phrases.SENT.pattern}")
_ENGLISH_NOTICE = re.compile(rf"(.{{1,60}}?) (?:{phrases.ACTION.pattern})")
_USERNAME = re.compile(r"[a-z]*+[\d._][a-z\d._]*+ ")  # as on Instagram: kai.moreno_
_ENGLISH_PRONOUNS = ("who", "i", "we", "you", "he", "she", "they", "it", "someone", "somebody")
# First names that also start ordinary English sentences: "Will do tomorrow."
_ENGLISH_VERB_NAMES = ("Will", "May", "Mark", "Hope", "Bill", "Grant", "Pat", "Rob", "Sue", "Chase", "Drew")


class TextKind(Enum):
    USER_TEXT = auto()
    NOTICE = auto()  # describes an event, such as a call or a new group name
    CAPTION = auto()  # describes the entry's own attachment or link


class TextClassifier:
    """Classifies the entries of one thread, using the names and nicknames that occur in it."""

    def __init__(self, entries: Sequence[Entry], senders: Set[str], owners: Set[str]) -> None:
        """`entries` are the thread's, oldest first. `senders` and `owners` are decoded names."""
        self._owners = owners
        self._first_entry = entries[0] if entries else None
        name_counts = Counter(name for sender in senders for name in set(sender.split()))
        self._shared_names = {name for name, count in name_counts.items() if count > 1}
        nicknames = _find_nicknames(entries, senders, owners)
        # Longest first, so that a full name is not taken for a first name.
        self._names = {
            sender: tuple(
                sorted({sender, *sender.split(" "), *nicknames[sender]} - {""}, key=len, reverse=True)
            )
            for sender in senders
        }

    def classify_text(self, entry: Entry, sender: str, text: str) -> TextKind:
        """Return whether `text`, the decoded content of `entry`, is the sender's own, a notice or a caption."""
        if entry.type in _NOTICE_TYPES or entry.users:
            return TextKind.NOTICE
        if not text or len(text) > _MAX_GENERATED_LENGTH:
            return TextKind.USER_TEXT
        predicate = self._strip_sender_name(text, sender)
        if kind := self._match_english(entry, sender, text, predicate):
            return kind
        if predicate and not text.startswith(sender) and text.partition(" ")[0] in self._shared_names:
            predicate = ""  # it may be about the other member of that name
        if text.endswith(_SENTENCE_ENDS) and (kind := self._match_structure(entry, sender, text, predicate)):
            return kind
        return TextKind.NOTICE if _is_reaction_notice(text) and not entry.reactions else TextKind.USER_TEXT

    def _strip_sender_name(self, text: str, sender: str) -> str:
        """Return the rest of `text` if it starts with a name or nickname of `sender`, otherwise ""."""
        names = self._names[sender]
        for name in names if text.startswith(names) else ():
            rest = text.removeprefix(name)
            if rest != text and (rest.startswith(" ") or _UNSPACED.match(rest)):
                return rest.lstrip(" ")
        return ""

    def _match_english(self, entry: Entry, sender: str, text: str, predicate: str) -> TextKind | None:
        """Return the kind of `text` if it is a known English caption or notice, and otherwise None.

        `predicate` is the part after the sender's name, or "" if `text` does not start with that.
        """
        action = predicate or (
            text[len("You ") :] if sender in self._owners and text.startswith("You ") else ""
        )
        if action and phrases.SENT.fullmatch(action):
            return TextKind.CAPTION
        if (action and phrases.ACTION.fullmatch(action)) or phrases.NOTICE.fullmatch(text):
            return TextKind.NOTICE
        if _parse_caption_subject(entry, text):
            return TextKind.CAPTION
        return TextKind.NOTICE if not entry.reactions and self._is_action_under_alias(text) else None

    def _is_action_under_alias(self, text: str) -> bool:
        """Return whether `text` is an English notice whose subject is a username or an unknown nickname."""
        if username := _USERNAME.match(text):
            return bool(phrases.ACTION.fullmatch(text, username.end()))
        if not (phrases.UNMISTAKABLE_ACTION.search(text) and (match := _ENGLISH_NOTICE.fullmatch(text))):
            return False
        subject = match[1]
        return _may_be_name(subject) and not any(subject in names for names in self._names.values())

    def _match_structure(self, entry: Entry, sender: str, text: str, predicate: str) -> TextKind | None:
        """Classify a sentence that matches no English phrase."""
        is_owner_subject = sender in self._owners and bool(phrases.OWNER_SUBJECT.match(text))
        is_greeting = entry is self._first_entry and bool(phrases.BRAND.search(text))
        if not (predicate or is_owner_subject or is_greeting or entry.share or entry.type == "Share"):
            return None
        rest = predicate or text
        if _INFORMAL.search(rest) or _LINK.search(rest) or phrases.FIRST_PERSON.search(rest):
            return None
        is_english = _is_english(text, rest)
        is_short_clause = not is_english and _has_caption_shape(text, rest)
        if entry.share:
            return TextKind.CAPTION if is_short_clause and not text.endswith(("!", "！")) else None
        if entry.list_files():
            is_caption = predicate or (is_owner_subject and phrases.OWNER_CAPTION.search(text))
            return TextKind.CAPTION if is_caption and is_short_clause else None
        if entry.reactions:
            return None
        if entry.type == "Share":
            is_notice = bool(predicate) or is_short_clause
        elif not predicate:
            is_notice = not is_english and (is_greeting or bool(phrases.OWNER_ACTION.search(text)))
        elif is_english:
            is_notice = bool(phrases.APP_TERM.search(predicate))
        else:
            is_notice = _is_localized_predicate(predicate)
        return TextKind.NOTICE if is_notice else None


def _is_english(text: str, rest: str) -> bool:
    """Guess whether the sentence `text` is English. `rest` is its part after the sender's name, or all of it."""
    if text.partition(" ")[0] in _ENGLISH_VERB_NAMES and rest.isascii():
        return True
    counterevidence = len(phrases.NON_ENGLISH_WORD.findall(rest)) + (
        any(c.isalpha() and not c.isascii() for c in rest)
    )
    return len(phrases.ENGLISH_WORD.findall(rest)) > counterevidence


def _has_caption_shape(text: str, rest: str) -> bool:
    """Return whether `text` is one short clause with a verb and an object. `rest` excludes the sender's name."""
    if text.count(" ") >= _MAX_CAPTION_WORDS or _CLAUSE_BREAK.search(rest):
        return False
    return len(text.encode()) >= _MIN_CAPTION_BYTES and (" " in text or bool(_UNSPACED.search(text)))


def _is_localized_predicate(predicate: str) -> bool:
    """Return whether the text after the sender's own name has the length and case of a notice."""
    if _UNSPACED.match(predicate):
        return True
    return _MIN_NOTICE_WORDS <= predicate.count(" ") + 1 <= _MAX_NOTICE_WORDS and not predicate[0].isupper()


def _is_reaction_notice(text: str) -> bool:
    """Return whether `text` is "Reacted 👍 to your message" or "Liked a message" in another language."""
    if phrases.LIKED.fullmatch(text):
        return True
    return not text.isascii() and bool(
        _EMOJI.search(text)
        and text.count(" ") < _MAX_CAPTION_WORDS
        and phrases.YOUR_MESSAGE.search(text)
        and phrases.REACTION_VERB.search(text)
        and not phrases.FIRST_PERSON.search(text)
    )


def _may_be_name(subject: str) -> bool:
    return not any(word in _ENGLISH_PRONOUNS for word in subject.lower().split())


def _parse_caption_subject(entry: Entry, text: str) -> str | None:
    """Return the nickname or username in an English caption such as "Captain Biscuit sent an attachment."."""
    if not (" sent " in text or " shared " in text) or not (match := _ENGLISH_CAPTION.fullmatch(text)):
        return None
    subject = match[1]
    if not _may_be_name(subject):
        return None
    # Without content of its own, "Ben sent a photo." may be typed. Nobody types "sent an attachment.".
    has_content = entry.share or entry.type == "Share" or entry.list_files()
    return subject if has_content or text.endswith(" sent an attachment.") else None


def _find_nicknames(
    entries: Iterable[Entry], senders: Set[str], owners: Set[str]
) -> defaultdict[str, set[str]]:
    """Map each sender to the nicknames that English captions and nickname notices reveal."""
    nicknames: defaultdict[str, set[str]] = defaultdict(set)
    for entry in entries:
        content = entry.content
        if not (content and content.endswith(".") and (" sent " in content or "nickname" in content)):
            continue
        text, sender = fix_mojibake(content[:_MAX_GENERATED_LENGTH]), fix_mojibake(entry.sender_name or "")
        if subject := _parse_caption_subject(entry, text):
            nicknames[sender].add(subject)
        elif match := phrases.NICKNAME.search(text):
            bearer, pronoun, nickname = match.groups()
            for name in owners if pronoun == "your" else senders & {bearer or sender}:
                nicknames[name].add(nickname)
    return nicknames
