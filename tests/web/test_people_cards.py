import pytest

from msgbrowse.domain.records import FactRelation
from tests.factories import ConversationFactory, ParsedMessageFactory, store_fact_link
from tests.web.home_data import extract_text, import_exchange, import_group, list_row_names, store_fact

MAYA, THEO, UNKNOWN = "+12025550111", "theo@example.org", "+12025550133"


def test_a_card_shows_the_current_home_and_work_and_the_last_contact(uow_factory, get_page, cli):
    ada = import_exchange("Ada", [30, 15])
    leeds_id = store_fact(ada, "Lives in Leeds", "home")
    store_fact_link(leeds_id, store_fact(ada, "Lives in York", "home", message_index=2), FactRelation.CHANGED)
    store_fact(ada, "Works as a vet", "job")
    store_fact(ada, "Works as a spy", "job", message_index=2, rejection_reason="unsupported")
    store_fact(ada, "Studies law", "studies", message_index=2, checked_by=None)
    store_fact(ada, "Has a cat")
    text = extract_text(get_page("/contacts"))
    assert "AdaLives in YorkWorks as a vetSignal · 4 messagesLast spoke 2 weeks ago" in text
    assert "AI-generated" in text
    cli("contacts", "exclude", "Ada")
    text = extract_text(get_page("/contacts"))
    assert "York" not in text and "Not read for facts" in text


def test_a_member_has_their_own_message_counts_and_groups(uow_factory, get_page, cli):
    import_group("Choir", ["Zed", "Yan", "Zed"])
    import_group("Climbing", ["Zed", "Uma"], days_ago=2)
    cli("conversations", "include", "Choir")
    assert "Zed3 messages in Choir, Climbing" in extract_text(get_page("/contacts"))
    text = extract_text(get_page("/contact/1"))
    assert "3 messages in 2 groups" in text and "Choir Signal · 2 messages" in text


def test_member_counts_follow_imports_and_changes_of_kind(uow_factory, cli, sql):
    messages = [ParsedMessageFactory(sender=sender) for sender in ("Zed", "Yan", "Zed", "Zed", "Yan")]
    for count in (3, 5):
        ConversationFactory(name="Choir", group=True, native_id="choir", messages=messages[:count])
    cli("conversations", "mark", import_exchange("Ada", [2, 1]).id, "group")
    assert sql("SELECT label, message_count FROM participants ORDER BY label") == [
        ("Ada", 2),
        ("Yan", 2),
        ("Zed", 3),
    ]


@pytest.fixture
def untitled_group(uow_factory, cli, tmp_path):
    """A group in which Theo is only in the address book, and the last message is a notice."""
    notice = ParsedMessageFactory(
        notice=True, extras={"event": f"\u202a+1 (202) 555-0111\u202c added {THEO}."}
    )
    messages = [
        ParsedMessageFactory(sender=MAYA, body=f"rope? ask {THEO}"),
        ParsedMessageFactory(sender=UNKNOWN),
        notice,
    ]
    group = ConversationFactory(
        name=f"{MAYA}, {THEO}, {UNKNOWN}", group=True, source="imessage", messages=messages
    )
    cards = [
        ("Maya Okafor", "TEL:(202) 555-0111"),
        ("Theo Marsh", f"EMAIL:{THEO}"),
        ("Far Away", "TEL:+44 20 7555 0133"),
    ]
    book = tmp_path / "book.vcf"
    book.write_text(
        "".join(f"BEGIN:VCARD\nVERSION:3.0\nFN:{name}\n{line}\nEND:VCARD\n" for name, line in cards)
    )
    cli("contacts", "import-vcard", book)
    return group


def test_an_untitled_group_and_its_notices_use_names(untitled_group, get_page, cli):
    expected_title = f"Maya Okafor, Theo Marsh, {UNKNOWN}"
    for url in ("/", "/who-is-read?show=groups", "/search?q=rope", "/search?q=rope&person=Theo"):
        assert list_row_names(get_page(url)) == [expected_title], url
    page = get_page(f"/c/{untitled_group.id}")
    assert f"<title>{expected_title}" in page and f"ask {THEO}" in page
    assert page.count("Maya Okafor added Theo Marsh.") == 2
    cli("contacts", "rename", "Maya Okafor", "May")
    assert list_row_names(get_page("/")) == [f"May, Theo Marsh, {UNKNOWN}"]


@pytest.mark.parametrize("query", ["okafor added", "Theo Marsh added", "added -rope maya"])
def test_search_finds_a_notice_by_name(untitled_group, get_page, cli, query):
    assert "Maya Okafor added Theo Marsh." in extract_text(get_page(f"/search?q={query}"))
    assert "Maya Okafor added Theo Marsh." in cli("search", "--exact", query).stdout


def test_search_shows_the_number_in_a_notice_that_only_it_matches(untitled_group, cli):
    assert "555-0111" in cli("search", "--exact", "0111").stdout
    assert "Okafor added" not in cli("search", "--exact", "far added").stdout


@pytest.mark.parametrize(
    ("name_filter", "expected_count"), [("okafor", 1), ("Theo M", 1), ("555-0133", 1), ("Far", 0)]
)
def test_an_untitled_group_is_found_by_a_name(untitled_group, get_page, name_filter, expected_count):
    assert len(list_row_names(get_page(f"/?q={name_filter}"))) == expected_count
    assert len(list_row_names(get_page(f"/who-is-read?show=groups&q={name_filter}"))) == expected_count
