"""A split exactly reverses a merge, and changing a conversation's kind loses no data."""

import json

import pytest

from msgbrowse.domain.records import FactRelation, RejectionReason
from msgbrowse.services.digest.quiet_contacts import set_silence_hidden
from tests.factories import ConversationFactory, ParsedMessageFactory


@pytest.fixture
def dump_contacts(cli):
    """Return a function that returns the `contacts show --all --json` output of every contact."""

    def dump():
        people = json.loads(cli("contacts", "list", "--json").stdout)
        return [
            json.loads(cli("contacts", "show", person["id"], "--all", "--json").stdout) for person in people
        ]

    return dump


@pytest.fixture
def corrected_facts(cli, ada, phone_contact):
    """Store facts for the contacts that the tests merge, with the user's corrections on some."""
    for text in ("Dismissed", "Pinned", "Misworded", "Doubted", "Untouched"):
        ada.add_fact(2020, text, rejection_reason=RejectionReason.UNSUPPORTED if text == "Doubted" else None)
        phone_contact.add_fact(2021, text.lower(), category="work")
    ada.add_fact(2022, "Keeps bees")
    phone_contact.add_fact(2022, "Knits")
    phone_contact.add_fact(2023, "Knits no more")
    phone_contact.link("Knits", "Knits no more", FactRelation.CHANGED)
    phone_contact.link("Untouched", "Pinned", FactRelation.SAME)
    phone_contact.correct_fact("Dismissed", "dismiss")
    ada.correct_fact("Pinned", "pin")
    ada.correct_fact("Doubted", "confirm")
    phone_contact.correct_fact("Misworded", "edit", "--text", "Theirs")
    ada.correct_fact("Misworded", "edit", "--text", "Hers")
    cli("contacts", "rename", phone_contact.contact_id, "Aunt Bea")


@pytest.mark.parametrize("side", [1, 2])
def test_a_split_restores_each_side_exactly(cli, ada, corrected_facts, dump_contacts, sql, side):
    before = dump_contacts()
    cli("contacts", "merge", 1, 2)
    assert (ada.get_statuses()["Dismissed"], ada.get_statuses()["Hers"]) == ("dismissed", "current")
    assert sql("SELECT count(*), count(DISTINCT fact_hash) FROM contact_facts") == [(8, 8)]
    cli("contacts", "split", side)
    assert dump_contacts() == before


def test_a_split_restores_a_contact_with_several_conversations(
    cli, create_person, corrected_facts, dump_contacts
):
    create_person("Cy", "telegram").add_fact(2020, "Pinned")
    cli("contacts", "merge", 2, 3)
    before = dump_contacts()
    cli("contacts", "merge", 1, 2)
    cli("contacts", "split", 2)
    assert dump_contacts() == before


def test_splitting_off_the_kept_chat_leaves_the_others_together(
    cli, create_person, corrected_facts, dump_contacts
):
    create_person("Cy", "telegram").add_fact(2020, "Pinned")
    unmerged = dump_contacts()
    cli("contacts", "merge", 1, 2, 3)
    cli("contacts", "split", 1)
    assert [[chat["id"] for chat in contact["conversations"]] for contact in dump_contacts()] == [[1], [2, 3]]
    cli("contacts", "split", 3)
    assert dump_contacts() == unmerged


def test_a_correction_made_while_merged_holds_on_both_sides(cli, ada, phone_contact, corrected_facts):
    cli("contacts", "merge", 1, 2)
    ada.correct_fact("Doubted", "dismiss")
    cli("contacts", "split", 2)
    assert ada.get_statuses()["Doubted"] == phone_contact.get_statuses()["doubted"] == "dismissed"


def test_marking_a_chat_as_a_group_and_back_changes_nothing(cli, corrected_facts, dump_contacts, sql):
    before = dump_contacts()
    cli("conversations", "mark", 2, "group")
    assert dump_contacts() == before[:1]
    assert "Knits" not in cli("export", "--all").stdout
    cli("conversations", "mark", 2, "direct")
    assert dump_contacts() == before
    assert sql("SELECT count(*) FROM contacts") == [(2,)]


def test_a_group_marked_direct_is_never_joined_with_a_namesake(cli, ada, dump_contacts):
    ConversationFactory(name="Book club", group=True, messages=[ParsedMessageFactory(sender="Ada")])
    cli("conversations", "mark", "Book club", "direct")
    assert [(contact["name"], len(contact["conversations"])) for contact in dump_contacts()] == [
        ("Ada", 1)
    ] * 2


def test_a_member_of_groups_can_be_merged_and_split(cli, ada):
    ConversationFactory(
        name="Family", source="whatsapp", group=True, messages=[ParsedMessageFactory(sender="Mum")]
    )
    cli("contacts", "merge", "Ada", "Mum")
    assert "Ada" in cli("contacts", "show", "Mum").stdout
    cli("contacts", "split", "Mum")
    assert "Ada" not in cli("contacts", "show", "Mum").stdout


def test_a_declined_suggestion_stays_declined_through_other_merges(cli, create_person):
    create_person("Sam")
    create_person("Sam", "telegram")
    create_person("Cy")
    assert len(json.loads(cli("contacts", "suggest", "--json").stdout)) == 1
    cli("contacts", "decline", 2, 1)
    cli("contacts", "merge", 3, 1)
    assert json.loads(cli("contacts", "suggest", "--json").stdout) == []


def test_merged_namesakes_who_only_write_in_groups_can_be_split(cli, uow_factory, sql):
    for source in ("whatsapp", "signal", "telegram"):
        ConversationFactory(
            name="Family", source=source, group=True, messages=[ParsedMessageFactory(sender="Gran")]
        )
    cli("contacts", "merge", 2, 1)
    cli("contacts", "split", "Gran")
    assert sql("SELECT id, contact_id FROM identities") == [(1, 1), (2, 2), (3, 3)]


def test_a_merged_chat_can_be_split_off_while_it_is_marked_as_a_group(cli, corrected_facts, dump_contacts):
    before = dump_contacts()
    cli("contacts", "merge", 1, 2)
    cli("conversations", "mark", 2, "group")
    cli("contacts", "split", 2)
    cli("conversations", "mark", 2, "direct")
    assert dump_contacts() == before


@pytest.mark.parametrize("order", [(1, 2), (2, 1)])
def test_a_card_imported_during_a_merge_goes_with_its_number(cli, create_person, sql, tmp_path, order):
    create_person("+12025550111", "imessage")
    create_person("+12025550122", "imessage")
    cli("contacts", "merge", *order)
    (tmp_path / "a.vcf").write_text("BEGIN:VCARD\nVERSION:3.0\nFN:Tomas\nTEL:202 555 0122\nEND:VCARD\n")
    cli("contacts", "import-vcard", tmp_path / "a.vcf")
    cli("contacts", "split", 2)
    assert sql("SELECT display_name, card IS NOT NULL FROM contacts") == [("+12025550111", 0), ("Tomas", 1)]


def test_a_hidden_silence_outlasts_a_merge_and_a_split(cli, uow_factory):
    ConversationFactory(name="Bo")
    hidden = ConversationFactory(name="Bo Park")
    with uow_factory.begin_write() as uow:
        set_silence_hidden(uow, hidden.contact_id, is_hidden=True)
    for command, contact_id in ((("merge", 1, 2), 1), (("split", 2), 2)):
        cli("contacts", *command)
        with uow_factory.begin_read() as uow:
            assert uow.contacts.get_contact(contact_id).silence_hidden_through == hidden.last_ts
