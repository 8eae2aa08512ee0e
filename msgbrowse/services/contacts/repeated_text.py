"""Find messages that repeat an excluded person's text, such as a forward that the export does not flag.

A copy is found by comparing it with the original. Before an original is deleted, the IDs of its copies are stored.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from threading import Lock

from msgbrowse.domain.text import UNSPACED_SCRIPT_RANGES
from msgbrowse.services.unit_of_work import UnitOfWork

# The length of a run of equal text that counts as a copy. Two people often type the same shorter phrase.
_MIN_WORD_COUNT = 8
_MIN_UNSPACED_CHARACTERS = 16  # in scripts without spaces, about the same amount of text
_MIN_BODY_BYTES = 32  # a shorter body cannot hold such a run, except of trivial words; SQLite skips it
_MAX_TIME_ZONE_OFFSET = timedelta(days=1)  # exports of two apps can be from different time zones
_URL = re.compile(r"https?://\S+")
_WORD = re.compile(
    rf"[^\s!-/:-@\[-`{{-~\u2000-\u206f\u3000-\u303f\uff00-\uff0f«»¿¡{UNSPACED_SCRIPT_RANGES}]+"
)
_UNSPACED_RUN = re.compile(rf"[{UNSPACED_SCRIPT_RANGES}]+")


class ExcludedTextIndex:
    """The hashes of all runs of text that excluded people wrote, each with its first timestamp and its writer."""

    def __init__(self, messages: Iterable[tuple[str, int | None, str]]) -> None:
        """`messages` holds (timestamp, contact ID or None, body), the latest first."""
        self._origins: dict[int, tuple[str, int | None]] = {}
        for ts, contact_id, body in messages:
            self._origins.update(dict.fromkeys(_iter_run_hashes(body), (ts, contact_id)))

    def __bool__(self) -> bool:
        return bool(self._origins)

    def is_repeated_in(self, ts: str, contact_id: int | None, body: str) -> bool:
        """Return whether a message repeats a run that somebody else wrote before it."""
        for run_hash in self._origins.keys() & _iter_run_hashes(body):
            origin_ts, origin_contact_id = self._origins[run_hash]
            is_own_text = contact_id is not None and contact_id == origin_contact_id
            lead_time = datetime.fromisoformat(origin_ts) - datetime.fromisoformat(ts)
            if not is_own_text and lead_time <= _MAX_TIME_ZONE_OFFSET:
                return True
        return False


class _IndexCache:
    """Keeps the latest index, because a run or an assistant asks many times about the same archive."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._key: object = None
        self._index = ExcludedTextIndex([])

    def get_index(self, uow: UnitOfWork) -> ExcludedTextIndex:
        """Return the index of the excluded text, rebuilt only if the exclusions or the messages have changed."""
        exclusions = uow.exclusions
        scope = set(exclusions.private_conversations), set(exclusions.private_contacts)
        if not any(scope):
            return ExcludedTextIndex([])
        key = uow.settings.data_dir, scope, uow.messages.excluded_text.compute_checksum()
        with self._lock:
            if key != self._key:
                self._index = ExcludedTextIndex(
                    uow.messages.excluded_text.iter_texts(*scope, _MIN_BODY_BYTES)
                )
                self._key = key
            return self._index


_cache = _IndexCache()


def get_excluded_text_index(uow: UnitOfWork) -> ExcludedTextIndex:
    """Return the index for the exclusions in force. It is empty, and costs no query, if nobody is excluded."""
    return _cache.get_index(uow)


def find_withheld_message_ids(
    uow: UnitOfWork, conversation_ids: Iterable[int] = (), *, message_ids: Iterable[int] = ()
) -> set[int]:
    """Return the IDs of the messages that must not be sent because they repeat an excluded person's text.

    Checks every message in `conversation_ids`, the owner's included, and the messages `message_ids`. Reads no
    message if nobody is excluded. The result also has the stored copies of deleted text, in any conversation.
    """
    conversation_ids, message_ids = list(conversation_ids), list(message_ids)
    withheld_ids = set(uow.exclusions.withheld_message_ids)
    if conversation_ids or message_ids:
        withheld_ids |= _find_copies(uow, get_excluded_text_index(uow), conversation_ids, message_ids)
    return withheld_ids


def find_copy_ids(uow: UnitOfWork, conversation_ids: Iterable[int], contact_ids: Iterable[int]) -> set[int]:
    """Return the IDs of all messages that repeat text from `contact_ids`, or received in `conversation_ids`."""
    texts = uow.messages.excluded_text.iter_texts(conversation_ids, contact_ids, _MIN_BODY_BYTES)
    return _find_copies(uow, ExcludedTextIndex(texts), uow.listings.find_conversation_ids(), ())


@contextmanager
def keep_copies_withheld(uow: UnitOfWork) -> Iterator[None]:
    """Around a block that deletes messages, store the withheld copies whose original it deleted."""
    scope = uow.exclusions.private_conversations, uow.exclusions.private_contacts
    previous_ids = find_copy_ids(uow, *scope) if any(scope) else set()
    yield
    if previous_ids:
        uow.messages.excluded_text.add_withheld(previous_ids - find_copy_ids(uow, *scope), None)


def _find_copies(
    uow: UnitOfWork, index: ExcludedTextIndex, conversation_ids: Iterable[int], message_ids: Iterable[int]
) -> set[int]:
    if not index:
        return set()
    candidates = uow.messages.excluded_text.iter_candidates(conversation_ids, message_ids, _MIN_BODY_BYTES)
    return {id_ for id_, ts, contact_id, body in candidates if index.is_repeated_in(ts, contact_id, body)}


def _iter_run_hashes(body: str) -> Iterator[int]:
    """Yield a hash for each run of consecutive words in `body`, ignoring case, punctuation and links."""
    text = (_URL.sub("", body) if "://" in body else body).casefold()
    words = _WORD.findall(text)
    if len(words) >= _MIN_WORD_COUNT:
        yield from map(hash, zip(*(words[start:] for start in range(_MIN_WORD_COUNT)), strict=False))
    if not text.isascii():
        characters = "".join(_UNSPACED_RUN.findall(text))
        for end in range(_MIN_UNSPACED_CHARACTERS, len(characters) + 1):
            yield hash(characters[end - _MIN_UNSPACED_CHARACTERS : end])
