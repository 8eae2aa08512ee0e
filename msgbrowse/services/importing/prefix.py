"""Match an export that starts with exactly the stored messages, without loading or aligning them.

This is the usual case: a new export repeats a conversation, and may append to it.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import overload

from msgbrowse.domain.records import ParsedMessage
from msgbrowse.repositories.messages import StoredMessage
from msgbrowse.services.importing.history import ConversationMatch
from msgbrowse.services.unit_of_work import UnitOfWork


def match_prefix(
    uow: UnitOfWork, conversation_id: int, incoming: Sequence[ParsedMessage]
) -> ConversationMatch | None:
    """Return the match if the stored messages equal the first ones of `incoming` in every field, or else None."""
    stored_count = uow.imports.get_next_position(conversation_id)
    if stored_count > len(incoming) or not uow.imports.has_exact_messages(
        conversation_id, incoming[:stored_count]
    ):
        return None
    return ConversationMatch(
        conversation_id=conversation_id,
        stored_messages=_LazyMessages(uow, conversation_id, stored_count),
        mapping={index: index for index in range(stored_count)},
        is_prefix=True,
    )


class _LazyMessages(Sequence[StoredMessage]):
    """A conversation's first `length` messages, loaded on the first access to an item.

    Appending to the conversation before that access does not change the items.
    """

    def __init__(self, uow: UnitOfWork, conversation_id: int, length: int) -> None:
        self._uow, self._conversation_id, self._length = uow, conversation_id, length

    @cached_property
    def _messages(self) -> list[StoredMessage]:
        return self._uow.messages.list_messages(self._conversation_id)[: self._length]

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, index: int) -> StoredMessage: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[StoredMessage]: ...
    def __getitem__(self, index: int | slice) -> StoredMessage | Sequence[StoredMessage]:
        return self._messages[index]
