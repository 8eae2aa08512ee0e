"""The tables. The migrations in alembic/ build the same schema, plus the search indexes and triggers."""

from msgbrowse.models.base import Base
from msgbrowse.models.choices import EntryBinding, RememberedExclusion, WithheldMessage
from msgbrowse.models.contacts import (
    CardOwner,
    Contact,
    DeclinedMerge,
    ForgottenPerson,
    Identity,
    IdentityName,
    LabelChange,
    MergeSnapshot,
    Participant,
    StoredCard,
)
from msgbrowse.models.conversations import (
    Conversation,
    ConversationMonth,
    ConversationName,
    ImportedFile,
    JoinedConversation,
    JoinedMessage,
    JoinSuggestion,
    Message,
)
from msgbrowse.models.facts import (
    Citation,
    Fact,
    FactLink,
    FactOverrideRow,
    FactRequest,
    FactState,
    MessageScore,
    SkippedMessage,
)
from msgbrowse.models.sync import ArchiveId, OwnerName, SyncPath

__all__ = [
    "ArchiveId",
    "Base",
    "CardOwner",
    "Citation",
    "Contact",
    "Conversation",
    "ConversationMonth",
    "ConversationName",
    "DeclinedMerge",
    "EntryBinding",
    "Fact",
    "FactLink",
    "FactOverrideRow",
    "FactRequest",
    "FactState",
    "ForgottenPerson",
    "Identity",
    "IdentityName",
    "ImportedFile",
    "JoinSuggestion",
    "JoinedConversation",
    "JoinedMessage",
    "LabelChange",
    "MergeSnapshot",
    "Message",
    "MessageScore",
    "OwnerName",
    "Participant",
    "RememberedExclusion",
    "SkippedMessage",
    "StoredCard",
    "SyncPath",
    "WithheldMessage",
]
