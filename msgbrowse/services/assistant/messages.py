"""Tool results with messages: only `body`, and only from senders who are not excluded.

Quotes, reactions, notices and the names of groups are never returned, as any of them may name an excluded person.
"""

from collections.abc import Iterator
from itertools import count, islice
from typing import Literal

from msgbrowse.domain.records import build_message_url
from msgbrowse.errors import NotFoundError
from msgbrowse.models import Message
from msgbrowse.repositories.search import FoundMessage
from msgbrowse.repositories.transcripts import TranscriptRow
from msgbrowse.services.assistant import questions
from msgbrowse.services.assistant.facts import PAGE_SIZE, ToolResult, paginate_items
from msgbrowse.services.assistant.scope import AssistantScope, truncate_text
from msgbrowse.services.browsing.answers import CONTEXT_DISTANCE
from msgbrowse.services.browsing.ranked_facts import rank_facts
from msgbrowse.services.browsing.ranked_messages import rank_messages
from msgbrowse.services.browsing.search import build_query, find_messages
from msgbrowse.services.browsing.search_terms import build_snippet, highlight_matches, parse_terms
from msgbrowse.services.browsing.transcript import PageDirection

_MAX_TEXT_LENGTH = 1000  # characters of one message
_BATCH_SIZE = 100  # messages

# each has `sender`, the label by which the scope looks up members
_AnyMessage = Message | TranscriptRow | FoundMessage


def search_messages(
    scope: AssistantScope,
    query_text: str,
    person: str | int | None,
    page: int,
    ranked: bool | None,
    infer_filters: bool,
) -> ToolResult:
    """Return the messages that match `query_text`. See `questions.choose_results` for `ranked`."""
    contact_id = None if person is None else scope.resolve_contact_id(person)

    def search_exact() -> ToolResult:
        matches = [*islice(_iter_matches(scope, query_text, contact_id), page * PAGE_SIZE + 1)]
        return paginate_items("messages", matches, page, list)

    return questions.choose_results(
        "messages",
        query_text,
        page,
        ranked,
        search_exact,
        lambda: _search_ranked(scope, query_text, contact_id, infer_filters),
    )


def _search_ranked(
    scope: AssistantScope, query_text: str, contact_id: int | None, infer_filters: bool
) -> ToolResult | None:
    """Return the most relevant messages, each with the allowed messages around it, or None if none matches."""
    question = questions.analyze_visible_question(scope, query_text, contact_id, infer_filters)
    if question is None:
        return None
    terms = question.highlight_terms

    def is_visible(message: FoundMessage) -> bool:
        return _is_allowed(scope, message.conversation_id, message)

    def serialize_match(message: FoundMessage) -> ToolResult:
        text = "".join(segment for segment, _ in build_snippet(message.body, terms))
        return _serialize_message(scope, message.conversation_id, message.title, message, text)

    facts = rank_facts(scope.uow, question, PAGE_SIZE, for_assistant=True)
    hits = rank_messages(scope.uow, question, questions.MAX_RANKED_RESULTS, facts.postings, is_visible)
    windows = scope.uow.messages.search.list_windows((hit.id for hit in hits), CONTEXT_DISTANCE)
    messages = [
        serialize_match(hit)
        | {"context": [serialize_match(line) for line in windows[hit.id] if is_visible(line)]}
        for hit in hits
    ]
    return {"messages": messages} | questions.describe_ranking(question) if messages else None


def _iter_matches(scope: AssistantScope, query_text: str, contact_id: int | None) -> Iterator[ToolResult]:
    """Yield the messages whose `body` contains every word of `query_text`, newest first.

    The index also holds quoted text, so each hit is matched again against `body`. Operators are not
    supported, because the hits that a -word removed would reveal the content of a quote.
    """
    words = {
        word: terms
        for part in query_text.replace('"', " ").split()
        if (terms := parse_terms(word := part.lstrip("-")))
    }
    chats = (
        scope.get_conversation_ids(contact_id)
        if contact_id
        else scope.direct_conversation_ids | scope.group_conversation_ids
    )
    query = (
        build_query(scope.uow, " ".join(words), conversation_ids=frozenset(chats))
        if words and chats
        else None
    )
    before = None
    while query:
        result = find_messages(scope.uow, query, _BATCH_SIZE, before)
        for hit in (message_hit.message for message_hit in result.hits):
            member = scope.memberships.get((hit.conversation_id, hit.sender or ""))
            matches_contact = (
                not contact_id
                or hit.conversation_id in scope.direct_conversation_ids
                or (member and member.contact_id == contact_id)
            )
            if (
                matches_contact
                and _is_allowed(scope, hit.conversation_id, hit)
                and all(
                    any(is_match for _, is_match in highlight_matches(hit.body, terms))
                    for terms in words.values()
                )
            ):
                text = "".join(piece for piece, _ in build_snippet(hit.body, query.terms))
                yield _serialize_message(scope, hit.conversation_id, hit.title, hit, text)
        if (before := result.before) is None:
            return


def get_transcript(scope: AssistantScope, message_id: int, side: PageDirection) -> ToolResult:
    """Return the message `message_id` with a page of the allowed messages before, after or around it."""
    message = scope.uow.messages.transcripts.get_message(message_id)
    if message is None or not _is_allowed(scope, message.conversation_id, message):
        raise NotFoundError("No message has that id.")
    chat = message.conversation
    before_count = {"before": PAGE_SIZE, "around": PAGE_SIZE // 2, "after": 0}[side]
    after_count = PAGE_SIZE - before_count
    earlier = [*islice(_iter_neighbors(scope, message, -1), before_count + 1)]
    later = [*islice(_iter_neighbors(scope, message, 1), after_count + 1)]
    lines: list[_AnyMessage] = [*reversed(earlier[:before_count]), message, *later[:after_count]]
    return {
        "messages": [_serialize_message(scope, chat.id, chat.title, line, line.body) for line in lines],
        "more_before": len(earlier) > before_count,
        "more_after": len(later) > after_count,
    }


def _iter_neighbors(scope: AssistantScope, start: Message, step: Literal[-1, 1]) -> Iterator[TranscriptRow]:
    """Yield the allowed messages before (`step` -1) or after (`step` 1) `start`, nearest first."""
    transcripts = scope.uow.messages.transcripts
    list_messages = transcripts.list_before if step < 0 else transcripts.list_from
    for position in count(start.position + (step > 0), step * _BATCH_SIZE):
        if not (rows := list_messages(start.conversation_id, position, _BATCH_SIZE)):
            return
        yield from (row for row in rows if _is_allowed(scope, start.conversation_id, row))


def _is_allowed(scope: AssistantScope, conversation_id: int, line: _AnyMessage) -> bool:
    """Return whether `line` has a body that may be sent to the assistant."""
    if line.is_system or not line.body or line.id in scope.uow.exclusions.withheld_message_ids:
        return False
    if scope.excluded_text.is_repeated_in(line.ts, None, line.body):
        return False
    if conversation_id in scope.group_conversation_ids:
        return line.is_owner or (conversation_id, line.sender) in scope.memberships
    return conversation_id in scope.direct_conversation_ids


def _serialize_message(
    scope: AssistantScope, conversation_id: int, title: str, line: _AnyMessage, text: str
) -> ToolResult:
    """Return `line` with `text` as its content. A group appears by its ID, as its `title` may name anybody."""
    member = scope.memberships.get((conversation_id, line.sender or ""))
    return {
        "message_id": line.id,
        "time": line.ts,
        "chat": truncate_text(title)
        if conversation_id in scope.direct_conversation_ids
        else f"group {conversation_id}",
        "from": "the user" if line.is_owner else truncate_text(member.name if member else title),
        "text": truncate_text(text, _MAX_TEXT_LENGTH),
        "link": scope.url + build_message_url(conversation_id, line.id),
    }
