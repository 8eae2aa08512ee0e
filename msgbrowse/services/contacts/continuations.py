"""Conversations that an import kept separate although they may be one, and the holds that follow from that."""

from collections.abc import Iterable, Iterator, Mapping

from msgbrowse.domain.choices import Omission, OmissionReason
from msgbrowse.domain.names import is_same_name
from msgbrowse.domain.records import ConversationKind
from msgbrowse.models import Conversation
from msgbrowse.repositories.joins import Similarity
from msgbrowse.services.contacts.bindings import ChoiceStore

type SuggestedJoin = tuple[Conversation, Conversation, Similarity]


def list_open_joins(uow: ChoiceStore) -> list[SuggestedJoin]:
    """Return the suggested joins, except declined pairs and pairs whose names are no longer equal."""
    suggestions = uow.conversations.joins.list_suggestions()
    declined = uow.contacts.list_declined_merges() if suggestions else set()
    return [
        (older, newer, similarity)
        for older, newer, similarity in suggestions
        if {side.identity.contact_id for side in (older, newer) if side.identity} not in declined
        and (similarity != Similarity.NAME or is_same_name(older.name, newer.name))
    ]


def iter_possible_continuations(
    suggestions: Iterable[SuggestedJoin],
) -> Iterator[tuple[Conversation, Conversation]]:
    """Yield (direct conversation, other) for each side of `suggestions` that may continue the other side.

    A pair that shares only a greeting is skipped.
    """
    for older, newer, similarity in suggestions:
        for conversation, other in ((newer, older), (older, newer)):
            if similarity != Similarity.GREETING and conversation.kind == ConversationKind.DIRECT:
                yield conversation, other


def find_excluded_continuations(
    suggestions: Iterable[SuggestedJoin], excluded: Mapping[int, Omission]
) -> dict[int, Omission]:
    """Return the omission, by contact ID, of each conversation that may continue one in `excluded`."""
    omissions = {}
    for conversation, other in iter_possible_continuations(suggestions):
        if conversation.contact_id is None or conversation.id in excluded or other.id not in excluded:
            continue
        other_contact_ids = frozenset(filter(None, {other.contact_id} - {conversation.contact_id}))
        if other_contact_ids:
            refusal = f"contacts decline {other.contact_id} {conversation.contact_id}"
        elif conversation.kind_by_user:  # with no second contact to decline, the mark is the user's answer
            continue
        else:
            refusal = f"conversations mark {conversation.id} direct"
        omissions[conversation.contact_id] = Omission(
            reason=OmissionReason.POSSIBLE_CONTINUATION,
            text=f"held back, as conversation {conversation.id} may continue one that is left out. If so, run "
            f"`msgbrowse conversations join {other.id} {conversation.id}`, and if not, `msgbrowse {refusal}`",
            entry=excluded[other.id].entry,
            other_contact_ids=other_contact_ids,
            other_conversation_id=other.id,
        )
    return omissions
