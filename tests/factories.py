"""Factories for test data, which they store through the program's own services."""

from datetime import datetime, timedelta
from pathlib import Path

import factory
from sqlalchemy import select

from msgbrowse.domain.records import ConversationKind, ParsedConversation, ParsedMessage
from msgbrowse.domain.status import FactLinkView
from msgbrowse.models import Message
from msgbrowse.repositories.facts import NewFact
from msgbrowse.services.importing.matching import ConversationMatcher, ExportOrigin, MatchingPass
from msgbrowse.services.importing.participants import ParticipantResolver, link_group_members
from msgbrowse.services.importing.writer import ConversationWriter

active_fixtures = {}  # the current test's uow_factory, which that fixture sets
DIGITS_TO_LETTERS = str.maketrans("0123456789", "abcdefghij")


class ParsedMessageFactory(factory.Factory):
    class Meta:
        model = ParsedMessage

    class Params:
        from_owner = factory.Trait(sender="Me", is_owner=True)
        notice = factory.Trait(sender=None, is_system=True, body="", extras={"event": "Missed voice call"})

    ts = factory.Sequence(lambda n: (datetime(2024, 1, 1, 9) + timedelta(seconds=67 * n)).isoformat())
    sender = "Ada"
    is_owner = False
    is_system = False
    # In letters: once the sequence reached four digits, they would look like an automated sender's login code.
    body = factory.Sequence(lambda n: f"message number {str(n).translate(DIGITS_TO_LETTERS)}")
    extras = None


class ConversationFactory(factory.Factory):
    """Calling it imports a chat and returns the Conversation. `.build()` returns only the ParsedConversation."""

    class Meta:
        model = ParsedConversation

    class Params:
        group = factory.Trait(kind=ConversationKind.GROUP)

    name = factory.Sequence(lambda n: f"Person {n}x")
    kind = ConversationKind.DIRECT
    messages = factory.LazyAttribute(lambda chat: ParsedMessageFactory.build_batch(3, sender=chat.name))
    media_root = Path("no-media")

    @classmethod
    def _create(cls, model_class, source="signal", **fields):
        chat = model_class(**fields)
        with active_fixtures["uow_factory"].begin_write() as uow:
            matcher = ConversationMatcher(uow)
            writer, origin = (
                ConversationWriter(uow, matcher, ParticipantResolver(uow)),
                ExportOrigin(source=source, snapshot_root=chat.media_root),
            )
            stored = writer.store_conversation(
                origin, chat, writer.identify_conversation(chat, origin, MatchingPass.ANY_NAME)
            )
            writer.commit()
            link_group_members(uow)
            uow.commit()
            return uow.conversations.get_conversation(stored.conversation_id)


def list_stored_messages(conversation):
    """Return a conversation's stored messages, in reading order."""
    with active_fixtures["uow_factory"].begin_read() as uow:
        query = select(Message).where(Message.conversation_id == conversation.id).order_by(Message.position)
        return uow.session.scalars(query).all()


def _get_author_identity_id(message):
    with active_fixtures["uow_factory"].begin_read() as uow:
        conversation = uow.conversations.get_conversation(message.conversation_id)
        identity_ids = {
            participant.label: participant.identity_id for participant in conversation.participants
        }
        return conversation.identity_id if conversation.contact_id else identity_ids[message.sender]


class FactFactory(factory.Factory):
    """`FactFactory(message=...)` stores a fact that cites the message, and commits."""

    class Meta:
        model = NewFact

    class Params:
        message = None

    conversation_id = factory.SelfAttribute("message.conversation_id")
    identity_id = factory.LazyAttribute(lambda fact: _get_author_identity_id(fact.message))
    message_id = factory.SelfAttribute("message.id")
    message_hash = factory.SelfAttribute("message.hash")
    ts = factory.SelfAttribute("message.ts")
    text = factory.Sequence(lambda n: f"Owns heirloom number {n}")
    category = "personal"
    model = "scripted"

    @factory.post_generation
    def store_fact(fact, create, _):
        if create:
            with active_fixtures["uow_factory"].begin_write() as uow:
                uow.facts.upsert_facts([fact])
                uow.commit()


def write_signal_export(export_directory, name, lines):
    """Write one signal-export conversation, and return `export_directory`.

    A line is the contact's text, (sender, text), or (time, sender, text) with the time as YYYY-MM-DD HH:MM:SS.
    """
    entries = []
    for number, line in enumerate(lines):
        fields = (line,) if isinstance(line, str) else line
        time = str(datetime(2024, 1, 1, 9) + timedelta(seconds=67 * number))
        time, sender, text = (time, name)[: 3 - len(fields)] + tuple(fields)
        entries.append(f"[{time}] {sender}: {text}  \n\n")
    (export_directory / name).mkdir(parents=True, exist_ok=True)
    (export_directory / name / "chat.md").write_text("".join(entries), encoding="utf-8")
    return export_directory


def store_fact_link(a, b, relation):
    """Store the model's verdict on two facts, by id."""
    with active_fixtures["uow_factory"].begin_write() as uow:
        uow.facts.upsert_links([FactLinkView(a, b, relation)])
        uow.commit()
