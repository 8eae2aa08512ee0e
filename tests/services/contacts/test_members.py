"""A group member is linked to the contact whose direct conversation has the same label, in either import order."""

import json
from pathlib import Path

import pytest

from msgbrowse.domain.records import ConversationKind
from msgbrowse.sources import ParseOptions, find_exports
from tests.factories import ConversationFactory, ParsedMessageFactory

SAMPLES = Path(__file__).parents[2] / "samples"
# The members of each sample's groups who have a chat of their own. Two people write as SamIto in signal-3.9.
MEMBERS_WITH_DIRECT_CONVERSATION = {
    "imessage-chatdb": {"+12025550111"},
    "imessage-txt-1.8": {"+12025550111"},
    "imessage-txt-3": {"+12025550111"},
    "imessage-txt-4": {"Maya Okafor"},
    "signal-3.9": {"NoorODellPark"},
    "whatsapp-android": {"Owen Tate"},
    "whatsapp-ios": {"Priya Nair"},
    "wtsexporter-android": {"Hana Sato"},
    "wtsexporter-ios": {"Hana Sato"},
}
MEMBER_LINKS_QUERY = """
    SELECT label, display_name, EXISTS (SELECT 1 FROM conversations WHERE contact_id = contacts.id)
    FROM participants p JOIN conversations c ON c.id = conversation_id
    JOIN identities i ON i.id = p.identity_id JOIN contacts ON contacts.id = i.contact_id WHERE kind = 'group'
"""


@pytest.mark.parametrize("groups_first", [True, False])
@pytest.mark.parametrize("sample", sorted(path.parent.name for path in SAMPLES.glob("*/expected.json")))
def test_each_sample_s_members_are_linked_in_either_order(uow_factory, sql, sample, groups_first):
    owner = json.loads((SAMPLES / sample / "expected.json").read_text("utf-8"))["owner_hint"] or ()
    exports = find_exports(SAMPLES / sample)
    chats = [
        (export.source, chat)
        for export in exports
        for chat in export.parse_conversations(ParseOptions(tuple(owner), None))
    ]
    for source, chat in sorted(
        chats, key=lambda pair: (pair[1].kind is ConversationKind.GROUP) != groups_first
    ):
        if chat.messages:
            ConversationFactory(
                source=source, **{name: getattr(chat, name) for name in chat.__dataclass_fields__}
            )
    links = sql(MEMBER_LINKS_QUERY)
    assert {label for label, _, has_chat in links if has_chat} == MEMBERS_WITH_DIRECT_CONVERSATION.get(
        sample, set()
    )
    assert all(label == name for label, name, _ in links)


@pytest.mark.parametrize("groups_first", [True, False])
def test_an_app_id_overrides_a_label(uow_factory, sql, groups_first):
    def import_conversation(name, ids, **fields):
        records = [ParsedMessageFactory(sender=label) for label in ids]
        ConversationFactory(
            name=name, source="telegram", native_id=name, messages=records, sender_ids=ids, **fields
        )

    steps = [
        lambda: import_conversation("Band", {"Sam": {"user1"}, "Kitty": {"user3"}}, group=True),
        lambda: (
            import_conversation("Sam", {"Sam": {"user2"}}),
            import_conversation("Kit", {"Kit": {"user3"}}),
        ),
    ]
    for step in steps if groups_first else reversed(steps):
        step()
    assert sorted(sql(MEMBER_LINKS_QUERY)) == [("Kitty", "Kit", True), ("Sam", "Sam", False)]
