"""Select the speakers that a run reads, and list the omitted ones with a reason. Reads no message bodies."""

from collections.abc import Iterable
from dataclasses import dataclass

from msgbrowse.domain.choices import OmissionReason
from msgbrowse.domain.records import ConversationKind
from msgbrowse.repositories.extraction import ConversationHeader, SpeakerKey
from msgbrowse.repositories.participants import GroupMember
from msgbrowse.repositories.verdicts import AuthorKey
from msgbrowse.services.contacts.exclusion import Exclusions, describe_hold

_REASONS_BY_KIND: dict[str, str] = {
    ConversationKind.GROUP: "group chat",
    ConversationKind.SELF: "notes to self",
    ConversationKind.JUNK: "filed as junk",
    ConversationKind.MIXED: "several unidentified people",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Speaker:
    """One person's messages in one conversation. Each speaker has a separate cursor."""

    conversation: ConversationHeader
    member: str  # the label in a group; empty in a direct conversation
    identity_id: int
    contact_id: int | None
    name: str
    readable_labels: frozenset[str] = frozenset()  # in a group, the labels whose messages may be sent

    @property
    def key(self) -> SpeakerKey:
        return self.conversation.id, self.member

    @property
    def author_key(self) -> AuthorKey:
        return self.conversation.id, self.identity_id if self.member else None

    @property
    def title(self) -> str:
        return _format_title(self.conversation, self.member and self.name)


@dataclass(frozen=True, slots=True, kw_only=True)
class OmittedSpeaker:
    conversation: ConversationHeader
    reason: str
    member: str = ""  # the name of a group's member; empty for a whole conversation
    is_precaution: bool = False  # see `Omission.is_precaution`

    @property
    def title(self) -> str:
        return _format_title(self.conversation, self.member)


def select_speakers(
    conversations: Iterable[ConversationHeader], exclusions: Exclusions
) -> tuple[list[Speaker], list[OmittedSpeaker]]:
    """Return the speakers to read, and the omitted ones."""
    members: dict[int, list[GroupMember]] = {}
    for member in exclusions.members:
        members.setdefault(member.conversation_id, []).append(member)
    speakers: list[Speaker] = []
    omitted: list[OmittedSpeaker] = []
    for conversation in conversations:
        if omission := exclusions.unsent_conversations.get(conversation.id):
            omitted.append(
                OmittedSpeaker(
                    conversation=conversation, reason=omission.text, is_precaution=omission.is_precaution
                )
            )
        elif conversation.identity_id and conversation.contact_name is not None:
            speakers.append(
                Speaker(
                    conversation=conversation,
                    member="",
                    identity_id=conversation.identity_id,
                    contact_id=conversation.contact_id,
                    name=conversation.contact_name,
                )
            )
        elif conversation.id not in exclusions.groups:
            omitted.append(
                OmittedSpeaker(conversation=conversation, reason=_describe_unread_kind(conversation))
            )
        else:
            group_members = members.get(conversation.id, [])
            readable_labels = frozenset(
                member.label for member in group_members if not exclusions.members[member]
            )
            for member in group_members:
                if omission := exclusions.members[member]:
                    omitted.append(
                        OmittedSpeaker(
                            conversation=conversation,
                            member=member.name,
                            reason=omission.text,
                            is_precaution=omission.is_precaution,
                        )
                    )
                elif member.identity_id:
                    speakers.append(
                        Speaker(
                            conversation=conversation,
                            member=member.label,
                            identity_id=member.identity_id,
                            contact_id=member.contact_id,
                            name=member.name,
                            readable_labels=readable_labels,
                        )
                    )
    return speakers, omitted


def _describe_unread_kind(conversation: ConversationHeader) -> str:
    if conversation.kind == ConversationKind.UNSURE:
        return describe_hold(conversation.id, OmissionReason.UNSURE_KIND).text
    return _REASONS_BY_KIND.get(conversation.kind, conversation.kind)


def _format_title(conversation: ConversationHeader, member: str) -> str:
    return f"{conversation.name}: {member}" if member else conversation.name
