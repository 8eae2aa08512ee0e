import io
import json

import pytest

from tests.factories import ConversationFactory, ParsedMessageFactory, write_signal_export

MAYA, THEO = "+12025550111", "+12025550122"


def build_vcard(name, number, *lines):
    return "\n".join(["BEGIN:VCARD", f"FN:{name}", f"TEL:{number}", *lines, "END:VCARD", ""])


@pytest.fixture
def upload_address_book(post_form, uow_factory):
    def upload_address_book(text, status=200):
        book = (io.BytesIO(text.encode()), "book.vcf")
        return post_form("/contacts/address-book", "/contacts", status, book=book)

    return upload_address_book


@pytest.fixture
def crew_group(uow_factory):
    lines = [
        ParsedMessageFactory(sender=THEO, body="who has rope", extras={"reactions": [[MAYA, "👍"]]}),
        ParsedMessageFactory(sender=MAYA, body="I have carabiners"),
    ]
    return ConversationFactory(name="Crew", group=True, source="imessage", messages=lines)


def test_address_book_names_appear_in_transcript_preview_and_search(
    crew_group, upload_address_book, get_page, sql
):
    photo = "PHOTO;ENCODING=b:" + "A" * 300_000
    assert "Read 1 card and named 1 contact" in upload_address_book(
        build_vcard("Maya <Okafor>", "(202) 555-0111", photo)
    )
    [(contact_id,)] = sql("SELECT id FROM contacts WHERE display_name LIKE 'Maya%'")
    page = get_page(f"/c/{crew_group.id}")
    assert f'<a href="/contact/{contact_id}">Maya &lt;Okafor&gt;</a>' in page
    assert "Maya &lt;Okafor&gt;: I have" in page
    for html in (page, get_page("/search?q=carabiners")):
        assert "Maya &lt;Okafor&gt;" in html and MAYA not in html


def test_only_address_book_upload_may_be_large_and_must_be_vcard(crew_group, upload_address_book, post_form):
    assert "holds no vCard" in upload_address_book("hello", 400)
    post_form(f"/c/{crew_group.id}/kind", "/contacts", 413, kind=(io.BytesIO(b"x" * 200_000), "x"))


def test_ambiguous_label_is_not_replaced_by_contact_name(uow_factory, get_page, cli):
    lines = ParsedMessageFactory.build_batch(2, sender="Sam")
    group = ConversationFactory(group=True, messages=lines, sender_ids={"Sam": {"1", "2"}})
    cli("contacts", "rename", "Sam", "Samuel")
    assert "Samuel" not in get_page(f"/c/{group.id}")


def test_newest_card_names_later_imports_and_sets_birthday(
    crew_group, upload_address_book, cli, uow_factory, tmp_path, sql
):
    upload_address_book(build_vcard("Jun Old", "+12025550133", "BDAY:1990-01-01"))
    upload_address_book(build_vcard("Jun Sato", "+12025550133", "BDAY:--0504"))
    cli("import", write_signal_export(tmp_path / "export", "+12025550133", ["hello", ("Me", "hi")]))
    [(contact_id,)] = sql("SELECT id FROM contacts WHERE display_name = 'Jun Sato'")
    with uow_factory.begin_read() as uow:
        assert uow.contacts.cards.get_birthdays() == {contact_id: "--05-04"}
        assert len(uow.contacts.cards.list_cards()) == 1


def test_card_birthday_is_not_assigned_to_namesake(crew_group, upload_address_book, uow_factory):
    ConversationFactory(name="Sam Lee", aliases=["+12025550188"])
    upload_address_book(build_vcard("Sam Lee", "+12025550199", "BDAY:1990-01-01"))
    with uow_factory.begin_read() as uow:
        assert uow.contacts.cards.get_birthdays() == {}


def test_add_fact_from_person_page(uow_factory, post_form, sql):
    page = f"/contact/{ConversationFactory().contact_id}"
    assert "Born on 4 May" in post_form(f"{page}/facts", page, text="Born on 4 May", topic="birthday")
    assert "Unknown topic" in post_form(f"{page}/facts", page, 400, text="x", topic="nonsense")
    assert sql("SELECT topic, source FROM contact_facts") == [("birthday", "user")]


def test_group_page_shows_extraction_status_and_excluded_members(crew_group, get_page, configure):
    assert "This group is not read for facts" in get_page(f"/c/{crew_group.id}")
    configure(
        json.dumps({"facts": {"groups": ["Crew", "Krew"]}, "journal": {"exclude_conversations": [THEO]}})
    )
    page = get_page(f"/c/{crew_group.id}")
    assert "Read for facts: 1 member, 1 left out" in page and f"{THEO}</bdi></b>: excluded by" in page
    assert "will not start: Krew." in get_page("/")


def test_marking_multi_sender_chat_as_direct_requires_confirmation(crew_group, post_form, sql):
    page = f"/c/{crew_group.id}"
    assert "Several people wrote" in post_form(f"{page}/kind", page, kind="direct")
    assert sql("SELECT kind FROM conversations") == [("group",)]
    post_form(f"{page}/kind", page, kind="direct", sure="yes")
    assert sql("SELECT kind FROM conversations") == [("direct",)]


def test_mark_command_prompts_on_tty_and_warns_otherwise(crew_group, cli, sql, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("msgbrowse.cli.conversations.is_interactive", lambda: True)
        assert "Are they all one person?" in cli("conversations", "mark", "Crew", "direct", code=1).stderr
    assert sql("SELECT kind FROM conversations") == [("group",)]
    assert "Several people wrote" in cli("conversations", "mark", "Crew", "direct").stderr
    assert sql("SELECT kind FROM conversations") == [("direct",)]


def test_forget_and_unforget_from_pages(crew_group, get_page, post_form, sql):
    [(contact_id,)] = sql("SELECT id FROM contacts WHERE display_name = ?", MAYA)
    page = f"/contact/{contact_id}/forget"
    assert page in get_page(f"/contact/{contact_id}") and "Their 1 message in" in get_page(page)
    assert "leave out 1 forgotten contact" in post_form(page, page)
    assert sql("SELECT body, extras FROM messages") == [("who has rope", None)]
    assert "forgotten contact" not in post_form("/contacts/unforget", "/contacts", name="202 555 0111")
