"""The plain values that pass between readers, services and the model prompts."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple, TypedDict

CATEGORIES = ("personal", "work", "relationships", "preferences", "health", "location", "plans", "other")
MAX_FACT_LENGTH = 1000


def message_link(conversation_id: int, message_id: int) -> str:
    """Where the reader shows a message."""
    return f"/c/{conversation_id}/at/{message_id}"


class Kind(StrEnum):
    """Who is in a conversation. Only direct ones and the groups that the user chose are sent to the model."""

    DIRECT = "direct"
    GROUP = "group"
    SELF = "self"
    MIXED = "mixed"  # unidentified people share one file
    UNSURE = "unsure"  # one other person wrote, but nothing shows that it is no group; the user must say
    JUNK = "junk"  # the app filed it as junk


class Extras(TypedDict, total=False):
    """Everything a message carries besides its author's own words. Empty keys are left out."""

    quoted: str  # somebody else's words: a quote, a forward, a pasted chat line
    preview: str  # a linked page's title and summary
    event: str  # the wording of a notice, call, poll or deletion
    attachments: list[str | None]  # paths under Chat.media_root; None for media without a file
    reactions: list[list[str]]  # [sender, emoji] pairs, as the export words them
    reaction_counts: dict[str, int]  # by emoji, where more people reacted than `reactions` can list
    edited: bool
    forwarded: bool
    reply: bool
    reply_to: list[str | None]  # [ts, sender] of the message that it answers, whose words are in `quoted`
    deleted: bool
    earlier: list[str]  # wordings that an earlier import held before the message was edited


class Record(NamedTuple):
    """One message as an export gives it."""

    ts: str  # wall clock, YYYY-MM-DDTHH:MM:SS; without :SS where the export prints none
    sender: str | None  # None for notices and for unidentified people
    is_owner: bool
    is_system: bool  # nobody's own words; then body is empty and is_owner is false
    body: str
    extras: Extras | None = None


@dataclass(slots=True)
class Chat:
    """One conversation as an export gives it, its messages in file order."""

    name: str
    kind: Kind
    messages: list[Record]
    media_root: Path  # the folder or zip file that relative attachment paths start from
    native_id: str | None = None  # the app's own lasting id for the chat, where the export has one
    # The ids of the app's other chats that this one takes in, as when a group moved from SMS to RCS.
    joined_ids: list[str] = field(default_factory=list, kw_only=True)
    person: str | None = None  # in a direct chat, the best name for the other person
    aliases: list[str] = field(default_factory=list)  # their other labels, numbers and addresses
    # For a sender's label, the app's own id of each person who wrote under it, where the export has ids.
    # Two ids under one label are namesakes. An id is a number or an address if the app goes by those.
    sender_ids: dict[str, set[str]] = field(default_factory=dict)
    # What the user should know about how it was read, such as "skipped 2 entries without a time".
    # They are printed after the file's name, so they hold no message text. A chat without messages may have some.
    remarks: list[str] = field(default_factory=list)

    def their_names(self) -> set[str]:
        """What a one-to-one chat calls the other person. A third party who strayed in has no words of their own."""
        labels = {message.sender for message in self.messages if message.body and not message.is_owner}
        return {name for name in (self.name, self.person, *self.aliases, *labels) if name}


class NameOrigin(StrEnum):
    """Where one of a person's names comes from."""

    EXPORT = "export"
    CARD = "card"  # the address book
    USER = "user"


class Doubt(StrEnum):
    """Why a message cannot be trusted as the source of a fact."""

    UNSUPPORTED = "unsupported"  # it does not seem to say so
    PASSING = "passing"  # what it says is passing, vague or not about this person
    CLAMPED = "clamped"  # the model named no message of the batch, so the last one stands in
    EDITED = "edited"  # its author changed it after it was read


class Relation(StrEnum):
    """How two facts about one person bear on each other."""

    SAME = "same"  # rewordings, of which the longer leads
    COVERS = "covers"  # the first says all that the second does, and more
    CHANGED = "changed"  # both cannot hold at once, so the later replaces the earlier


class Line(NamedTuple):
    """One of the contact's own messages, or a part of a long one, as the model is shown it."""

    message_id: int
    hash: str
    ts: str
    text: str
    question: str = ""  # the owner's words that it answers, as far as they are needed


class Claim(NamedTuple):
    """A fact from a model's reply, bound to a line of its batch."""

    text: str
    category: str
    line: int  # an index into the batch, from 0
    doubt: Doubt | None = None
