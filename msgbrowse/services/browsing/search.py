"""Search messages, for the search page and for `msgbrowse search`."""

import re
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import islice

from msgbrowse.domain.facts import CitationView
from msgbrowse.domain.names import list_handle_spellings
from msgbrowse.domain.searchable import list_searchable_texts
from msgbrowse.domain.text import normalize_for_index
from msgbrowse.domain.timestamps import extract_date
from msgbrowse.errors import NotFoundError, UserError
from msgbrowse.repositories.search import FoundMessage, SearchScope, get_key_day, get_key_message_id
from msgbrowse.services.browsing.search_terms import (
    NO_TERMS,
    ParsedTerms,
    Snippet,
    build_snippet,
    combine_terms,
    parse_terms,
)
from msgbrowse.services.contacts.lookup import find_contact_ids_by_name, find_conversation_ids_by_name
from msgbrowse.services.contacts.naming import (
    find_handles_by_word,
    find_untitled_group_ids,
    get_display_name,
    get_sender_names,
    replace_handles,
)
from msgbrowse.services.unit_of_work import UnitOfWork

OWNER_FILTER_NAMES = ("you", "me")  # the values of the person filter that select the user's own messages
_MAX_HANDLES_PER_WORD = 50  # a word in more names than this, such as "mobile", identifies nobody
_COUNT_LIMIT = 1000  # without a limit, counting a common word takes time proportional to the archive


@dataclass(frozen=True, kw_only=True)
class SearchQuery:
    """Parsed search terms with their conversation, person and date filters."""

    terms: ParsedTerms
    scope: SearchScope | None  # None searches all conversations
    date_range: tuple[date, date]

    @cached_property
    def conversation_ids(self) -> frozenset[int] | None:
        return self.scope.conversation_ids if self.scope else None

    def includes_source(self, source: CitationView) -> bool:
        """Return whether `source` is in the searched conversations and dates; see also `includes_speaker`."""
        in_conversations = self.conversation_ids is None or source.conversation_id in self.conversation_ids
        return in_conversations and self._includes_time(source.ts)

    def includes_speaker(self, contact_id: int, source: CitationView) -> bool:
        """Return False if only senders other than `contact_id` are searched in the conversation of `source`."""
        if self.scope is None:
            return True
        return not self.scope.owner_only and (
            source.conversation_id in self.scope.full_conversation_ids
            or any(participant.contact_id == contact_id for participant in self.scope.participants)
        )

    def includes_message(self, message: FoundMessage) -> bool:
        """Return whether `message` passes the conversation, sender and date filters."""
        if scope := self.scope:
            is_participant = (
                not message.is_owner and (message.conversation_id, message.sender) in self._sender_keys
            )
            if not (message.conversation_id in scope.full_conversation_ids or is_participant):
                return False
            if scope.owner_only and not message.is_owner:
                return False
        return self._includes_time(message.ts)

    @cached_property
    def _sender_keys(self) -> set[tuple[int, str | None]]:
        return {(p.conversation_id, p.label) for p in self.scope.participants} if self.scope else set()

    def _includes_time(self, ts: str) -> bool:
        return self.date_range[0] <= extract_date(ts) <= self.date_range[1]


@dataclass(frozen=True, slots=True, kw_only=True)
class MessageHit:
    message: FoundMessage
    sender: str | None  # the sender's contact name; `message.sender` is the export's label
    snippet: Snippet


@dataclass(frozen=True, slots=True, kw_only=True)
class MessageResults:
    hits: list[MessageHit]
    total: int  # capped at _COUNT_LIMIT; meaningful only on the first page
    total_is_capped: bool
    before: int | None  # the cursor for the next page, or None on the last page


def build_query(
    uow: UnitOfWork,
    text: str,
    person: str = "",
    source: str = "",
    since: date | None = None,
    until: date | None = None,
    conversation_ids: frozenset[int] = frozenset(),
) -> SearchQuery | None:
    """Return the query for `text` and the given filters, or None if there is nothing to search for.

    `person` is a contact or conversation name, and `source` is an app. A query with filters and no text
    matches every message that passes the filters, and no facts.
    """
    if since and until and since > until:
        raise UserError(f"The first day, {since}, is after the last day, {until}. Swap them.")
    filters_only = not text.strip() and any((person, source, since, until, conversation_ids))
    terms = NO_TERMS if filters_only else parse_terms(text)
    if terms is None:
        return None
    scope = _build_person_scope(uow, person) if person else None
    for ids in (conversation_ids, _find_source_conversations(uow, source) if source else None):
        if ids:
            scope = scope.restrict_to(ids) if scope else SearchScope(full_conversation_ids=ids)
    return SearchQuery(terms=terms, scope=scope, date_range=(since or date.min, until or date.max))


def _build_person_scope(uow: UnitOfWork, name: str) -> SearchScope:
    """Return the conversations named `name`, plus the messages that contacts of that name sent in groups.

    Full names are tried first, then substrings. "You" selects the user's own messages in all conversations.
    Raise NotFoundError if nothing matches.
    """
    if name.strip().casefold() in OWNER_FILTER_NAMES:
        return SearchScope(
            full_conversation_ids=frozenset(uow.listings.find_conversation_ids()), owner_only=True
        )
    conversation_ids, contact_ids = (
        find_conversation_ids_by_name(uow, name),
        find_contact_ids_by_name(uow, name),
    )
    if not (conversation_ids or contact_ids):
        conversation_ids, contact_ids = (
            uow.listings.find_conversation_ids(name_filter=name) | find_untitled_group_ids(uow, name),
            uow.listings.find_contact_ids(name),
        )
    if not (conversation_ids or contact_ids):
        raise NotFoundError(f'No person or conversation is called "{name}".')
    return _build_scope(uow, conversation_ids, contact_ids)


def build_contact_scope(uow: UnitOfWork, contact_ids: Set[int]) -> SearchScope:
    """Return the direct conversations of the given contacts, plus the messages that they sent in groups."""
    return _build_scope(uow, set(uow.conversations.find_direct_conversations(contact_ids)), contact_ids)


def _build_scope(uow: UnitOfWork, conversation_ids: Set[int], contact_ids: Set[int]) -> SearchScope:
    """Return a scope with all of `conversation_ids`, plus what `contact_ids` sent in other conversations."""
    participants = (
        participant
        for participant in uow.messages.search.list_participants(contact_ids)
        if participant.conversation_id not in conversation_ids
    )
    return SearchScope(
        full_conversation_ids=frozenset(conversation_ids), participants=frozenset(participants)
    )


def _find_source_conversations(uow: UnitOfWork, source: str) -> frozenset[int]:
    conversation_ids = uow.listings.find_conversation_ids(source=source)
    if not conversation_ids:
        raise NotFoundError(f'Nothing was imported from a source called "{source}".')
    return frozenset(conversation_ids)


def find_messages(
    uow: UnitOfWork, query: SearchQuery, limit: int, before: int | None = None
) -> MessageResults:
    """Return up to `limit` matches, newest first, continuing from the cursor `before`.

    Excluded conversations are searched too: exclusion hides them from the model, not from the user.
    """
    match_expression = None if query.terms is NO_TERMS else _add_handles(uow, query.terms).match_expression
    max_count = limit if before else max(limit, _COUNT_LIMIT)
    with uow.messages.search.iterate_matching_keys(
        match_expression, query.scope, query.date_range, before
    ) as matching_keys:
        keys, count = _take_whole_days(matching_keys, limit + 1, before)
        count += len([*islice(matching_keys, max(0, max_count + 1 - count))])
    rows = uow.messages.search.list_latest_messages(keys, before, limit + 1)
    hits = build_hits(uow, rows[:limit], query.terms)
    cursor = (
        next(key for key in keys if get_key_message_id(key) == rows[limit - 1].id) if rows[limit:] else None
    )
    return MessageResults(
        hits=hits, total=min(count, max_count), total_is_capped=count > max_count, before=cursor
    )


def _add_handles(uow: UnitOfWork, terms: ParsedTerms) -> ParsedTerms:
    """Return `terms` in which a word of a name also matches that person's handles, which notices are stored with."""
    words = {term.words[0] for term in terms.required if len(term.words) == 1 and not term.exact}
    if not (handles_by_word := find_handles_by_word(uow, words) if words else {}):
        return terms
    required = []
    for term in terms.required:
        handles = () if term.exact else sorted(handles_by_word.get(" ".join(term.words), ()))
        spellings = {s for handle in handles[:_MAX_HANDLES_PER_WORD] for s in list_handle_spellings(handle)}
        phrases = {" ".join(re.findall(r"\w+", normalize_for_index(spelling))) for spelling in spellings}
        required.append(replace(term, synonyms=(*term.synonyms, *sorted(phrases))))
    return combine_terms(required, terms.negated)


def build_hits(uow: UnitOfWork, messages: Sequence[FoundMessage], terms: ParsedTerms) -> list[MessageHit]:
    """Return `messages` with their senders' names, and snippets in which `terms` are highlighted."""
    names = get_sender_names(uow, ((row.conversation_id, row.sender) for row in messages if not row.is_owner))
    notices = replace_handles(uow, (row.extras.get("event", "") for row in messages if row.extras))
    return [
        MessageHit(
            message=row,
            sender=get_display_name(names, row.conversation_id, row.sender),
            snippet=_build_message_snippet(row, terms, notices),
        )
        for row in messages
    ]


def _take_whole_days(
    matching_keys: Iterator[int], remaining: int, before: int | None
) -> tuple[list[int], int]:
    """Return enough index keys to include the `remaining` newest messages, and the number of keys consumed.

    Keys are ordered by day but not by time, so each day is taken whole. The day of the cursor `before` does
    not count, because its messages may already have been returned.
    """
    keys: list[int] = []
    for key in matching_keys:
        if remaining <= 0 and get_key_day(key) != get_key_day(keys[-1]):
            return keys, len(keys) + 1
        keys.append(key)
        if before is None or get_key_day(key) != get_key_day(before):
            remaining -= 1
    return keys, len(keys)


def _build_message_snippet(message: FoundMessage, terms: ParsedTerms, notices: Mapping[str, str]) -> Snippet:
    """Return a snippet of the message's first matching text, with a label unless it is the message body.

    `notices` maps a notice to its text with names. That is shown, unless only the stored text matches.
    """
    texts = list_searchable_texts(message.body, message.extras, message.source)
    if notice := (message.extras or {}).get("event"):
        texts.insert(bool(message.body), ("", notices[notice]))
    snippets = [
        [(f"{label}: ", False), *build_snippet(text, terms)] if label else build_snippet(text, terms)
        for label, text in texts
    ]
    matching = [pieces for pieces in snippets if any(is_match for _, is_match in pieces)]
    return next(iter(matching or snippets), [("(no text)", False)])
