"""What an entry of the settings is bound to, and why a contact, conversation or member is not read."""

from dataclasses import dataclass
from enum import StrEnum, auto


class BindingEffect(StrEnum):
    EXCLUDED = auto()  # by an entry of journal.exclude_conversations
    CHOSEN = auto()  # by an entry of facts.groups
    REFUSED = auto()  # the group matches an entry of facts.groups, but the user does not want it read


@dataclass(frozen=True, slots=True, kw_only=True)
class Binding:
    """An entry's effect on one conversation or identity. Both IDs are None if that was deleted."""

    entry: str
    effect: BindingEffect
    conversation_id: int | None = None
    identity_id: int | None = None


class OmissionReason(StrEnum):
    EXCLUDED = auto()
    AUTOMATED = auto()
    AMBIGUOUS_LABEL = auto()  # several people may share a group member's label
    # It may be an excluded or forgotten person:
    SHARED_HANDLE = auto()
    SHARED_NAME = auto()
    POSSIBLE_CONTINUATION = auto()
    POSSIBLE_RELABEL = auto()
    POSSIBLY_FORGOTTEN = auto()
    # It may be a group that the user did not choose:
    NEW_GROUP = auto()  # it matches an entry of facts.groups that is bound to another group
    UNSURE_KIND = auto()
    OLD_IMPORT = auto()  # stored in `Conversation.hold_reason`
    NEW_SENDERS = auto()  # stored in `Conversation.hold_reason`


@dataclass(frozen=True, slots=True, kw_only=True)
class Omission:
    """Why something is not sent to the model. `str()` returns `text`."""

    reason: OmissionReason
    text: str  # completes "left out: ..."; for display only
    entry: str | None = None  # the entry of the settings that causes it, directly or indirectly
    other_contact_ids: frozenset[int] = frozenset()  # the excluded contacts that this one may be
    other_conversation_id: int | None = None  # the excluded conversation that this one may continue

    @property
    def is_precaution(self) -> bool:
        """Whether it is omitted on suspicion. The user did not ask for that, so a run reports it."""
        return self.reason not in (
            OmissionReason.EXCLUDED,
            OmissionReason.AUTOMATED,
            OmissionReason.AMBIGUOUS_LABEL,
        )

    def __str__(self) -> str:
        return self.text
