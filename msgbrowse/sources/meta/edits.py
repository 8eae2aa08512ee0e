"""Merge edited messages. Instagram exports each version as an entry of its own, the later ones with a marker."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from msgbrowse.domain.records import MessageExtras, ParsedMessage

# "(edited)" in the language of the account. The marker is the only trace of an edit in the export.
_MARKER = re.compile(
    r"\s?[(（](?:edited|bearbeitet|modifi(?:ée?|cat[oa]?)|edit(?:ad[oa]|at)|bewerkt|rediger(?:at|ad|et|t)|muokattu"
    r"|edytowan[oay]|upraven[oéá]|szerkesztve|düzenlendi|изменено|отредактировано|(?:від)?редаговано|змінено"
    r"|diedit|disunting|đã chỉnh sửa|แก้ไขแล้ว|已编辑|已編輯|編集済み|수정됨|تم التعديل|معدلة|נערכה?"
    r"|επεξεργασμένο|संपादित)[)）]$",
    re.IGNORECASE,
)
_MAX_MARKER_LENGTH = 20
_EDIT_WINDOW_MS = 16 * 60 * 1000  # the apps allow an edit for 15 minutes; one more covers a slow connection
_MAX_CANDIDATES = 50  # bounds the time per edit in a busy group
_MAX_COMPARED_CHARS = 300  # comparing takes quadratic time
# More than half of the text must be unchanged. Otherwise the original may be missing from the export, and an
# unrelated message would be hidden behind the edit.
_MIN_SIMILARITY = 0.51


def merge_edits(timed_messages: Sequence[tuple[int, ParsedMessage]]) -> list[ParsedMessage]:
    """Return the messages with each edit merged into its original, which keeps its time and position.

    `timed_messages` holds (epoch milliseconds, message) pairs in chronological order.
    """
    times: list[int] = []
    messages: list[ParsedMessage] = []
    for time, message in timed_messages:
        if message.body.endswith((")", "）")) and (body := strip_edit_marker(message.body)) != message.body:
            message = message._replace(body=body, extras={**(message.extras or {}), "edited": True})
            similarity, index = max(_score_candidates(times, messages, time, message), default=(0, 0))
            if similarity >= _MIN_SIMILARITY:
                messages[index] = _apply_edit(messages[index], message)
                continue
        times.append(time)
        messages.append(message)
    return messages


def strip_edit_marker(body: str) -> str:
    """Return `body` without a trailing edit marker. A body that is only a marker was typed, and is unchanged."""
    marker = _MARKER.search(body, max(len(body) - _MAX_MARKER_LENGTH, 0))
    return (marker and body[: marker.start()].rstrip()) or body


def _score_candidates(
    times: Sequence[int], messages: Sequence[ParsedMessage], edit_time: int, edit: ParsedMessage
) -> Iterator[tuple[float, int]]:
    """Yield the similarity and index of each recent message by the sender of `edit`."""
    for index in reversed(range(max(len(messages) - _MAX_CANDIDATES, 0), len(messages))):
        if edit_time - times[index] > _EDIT_WINDOW_MS:
            return
        if messages[index].sender == edit.sender and messages[index].body:
            yield _compute_similarity(messages[index].body, edit.body), index


def _compute_similarity(original: str, edited: str) -> float:
    """Return a score from 0 to 1. Appending or cutting off words always scores at least _MIN_SIMILARITY."""
    shorter, longer = sorted((text[:_MAX_COMPARED_CHARS].casefold() for text in (original, edited)), key=len)
    ratio = SequenceMatcher(None, shorter, longer, autojunk=False).ratio()
    is_prefix = longer.startswith(shorter) and not longer[len(shorter) :][:1].isalnum()
    return max(ratio, _MIN_SIMILARITY) if is_prefix else ratio


def _apply_edit(original: ParsedMessage, edit: ParsedMessage) -> ParsedMessage:
    extras: MessageExtras = {**(original.extras or {}), **(edit.extras or {})}
    extras["edited_at"] = [*extras.get("edited_at", ()), edit.ts]
    if original.body != edit.body:
        extras["earlier"] = [*extras.get("earlier", ()), original.body]
    return original._replace(body=edit.body, extras=extras)
