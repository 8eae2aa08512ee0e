"""Test which messages and facts a search matches, on the page and on the command line."""

import html
import json
import re
from urllib.parse import urlencode

import pytest
from sqlalchemy import text

from msgbrowse.domain.records import ConversationKind
from msgbrowse.services.importing.pruning import delete_messages
from tests.factories import FactFactory, ParsedMessageFactory
from tests.web.test_search import get_highlights, get_hit_ids

TEXTS = [
    "Allergic to peanuts",
    "I don’t know the wi-fi password",
    "dont use the wifi",
    "Call (415) 555-0199",
    "or 06 12 34 56 78, or 2125550123",
    "Meet me at the city's café, she is caring",
    "We moved, and I am running",
    "hi, it is 35",
]


@pytest.fixture
def find_message_ids(get_page, cli):
    """Return a function that searches by page and by command, asserts that they agree, and returns the IDs."""

    def search_page_and_command(query="", **filters):
        options = [f"--{name}={value}" for name, value in filters.items()]
        rows = json.loads(cli("search", "--json", *options, "--", query).stdout)
        message_ids = get_hit_ids(get_page("/search?" + urlencode({"q": query, **filters})))
        assert message_ids == [row["id"] for row in rows if row["type"] == "message"]
        return message_ids

    return search_page_and_command


@pytest.mark.parametrize(
    ("query", "expected_highlights"),
    [
        ("peanut", ["peanuts"]),
        ("cities", ["city's"]),
        ("moving run", ["moved", "running"]),
        ("dont", ["dont", "don’t"]),
        ("don't", ["dont", "don’t"]),
        ("wifi", ["wifi", "wi-fi"]),
        ("wi-fi", ["wifi", "wi-fi"]),
        ("wif*", ["wifi", "wi-fi"]),
        ("5550199", ["555-0199"]),
        ("4155550199", ["415) 555-0199"]),
        ("0612345678", ["06 12 34 56 78"]),
        ("212-555-0123", ["2125550123"]),
        ('"wifi"', ["wifi"]),
        ('"dont know"', []),
        ('"to peanut"', []),
        ("allergic -peanut", []),
        *((near_miss, []) for near_miss in ("meat", "car", "his", "3.5", "☰all", "☰1", "all")),
    ],
)
def test_word_variants_match_unless_quoted(
    import_conversation, get_page, find_message_ids, query, expected_highlights
):
    import_conversation("Ada", TEXTS)
    assert bool(find_message_ids(query)) == bool(expected_highlights)
    assert get_highlights(get_page("/search?" + urlencode({"q": query}))) == expected_highlights


def test_word_variants_match_facts(import_conversation, get_page):
    _, [message] = import_conversation("Ada", ["hello"])
    FactFactory(message=message, text="Can’t eat peanuts")
    assert get_highlights(get_page("/search?q=cant+peanut")) == ["Can’t", "peanuts"]
    assert get_highlights(get_page("/search?q=%22peanut%22")) == []


@pytest.mark.parametrize(
    ("extras", "expected_snippet"),
    [
        ({"forwarded": True, "quoted": "Oslo is cold"}, "Forwarded: Oslo is cold"),
        ({"attachments": [None, "media/Oslo_lease.pdf"]}, "File: Oslo_lease.pdf"),
        ({"event": "Poll: Oslo or Rome?"}, "Poll: Oslo or Rome?"),
        ({"preview": "Visit Oslo"}, "Link: Visit Oslo"),
        ({"attachments": ["oslo/photo.jpg"]}, None),
        ({"reply": True, "quoted": "Oslo is cold"}, None),
    ],
)
def test_extras_are_indexed_and_labelled(
    import_conversation, cli, find_message_ids, extras, expected_snippet
):
    import_conversation("Ada", [ParsedMessageFactory(body="look", extras=extras)], source="telegram")
    assert find_message_ids("oslo") == ([1] if expected_snippet else [])
    assert [row["snippet"] for row in json.loads(cli("search", "oslo", "--json").stdout)] == [
        expected_snippet
    ] * bool(expected_snippet)


def test_quotations_are_indexed_except_signal_replies(import_conversation, find_message_ids):
    for source in ("signal", "whatsapp"):
        import_conversation("Ada", [ParsedMessageFactory(extras={"quoted": "Oslo is cold"})], source=source)
    assert find_message_ids("oslo") == [2]


def test_index_tracks_updated_extras_and_deleted_messages(import_conversation, uow_factory, find_message_ids):
    records = ParsedMessageFactory.build_batch(5)
    conversation, messages = import_conversation("Ada", records)
    import_conversation(
        "Ada", [*records[:4], records[4]._replace(extras={"attachments": ["co-op lease.pdf"]})]
    )
    assert find_message_ids("coop lease") == [5]
    with uow_factory.begin_write() as uow:
        stored = uow.messages.list_messages(conversation.id)
        delete_messages(uow, conversation.id, stored, {message.id for message in messages})
        uow.session.execute(
            text("CREATE VIRTUAL TABLE temp.words USING fts5vocab(main, message_search, row)")
        )
        assert uow.session.execute(text("SELECT * FROM temp.words")).all() == []


def test_person_filter_matches_direct_chats_and_own_group_messages(
    import_conversation, get_page, find_message_ids
):
    import_conversation(
        "Ada Byron",
        [
            ParsedMessageFactory(sender="Ada Byron", body="tea"),
            ParsedMessageFactory(from_owner=True, body="tea"),
        ],
    )
    lines = [ParsedMessageFactory(sender=name, body="tea") for name in ("Ada Byron", "Ben Okri", "Cy Young")]
    import_conversation(
        "Club", [*lines, ParsedMessageFactory(from_owner=True, body="tea")], kind=ConversationKind.GROUP
    )
    for query in ("tea", ""):
        assert (
            find_message_ids(query, person="Ada Byron") == find_message_ids(query, person="byr") == [3, 2, 1]
        )
        assert (
            find_message_ids(query, person="Ben Okri")
            == find_message_ids(query, person="okri", source="signal")
            == [4]
        )
        assert find_message_ids(query, person="Club") == [6, 5, 4, 3]
    assert get_hit_ids(get_page("/search?q=tea&person=Ben+Okri&in=1")) == []


def test_person_filter_omits_other_members_facts(import_conversation, get_page, configure):
    lines = [ParsedMessageFactory(sender=name, body="tea") for name in ("Ben Okri", "Cy Young")]
    _, messages = import_conversation("Club", lines, kind=ConversationKind.GROUP)
    configure("facts: {groups: [Club]}")
    for message, fact in zip(messages, ("Grows tea", "Sells tea"), strict=True):
        FactFactory(message=message, text=fact)
    assert re.findall("Grows|Sells", get_page("/search?q=tea&person=Ben+Okri")) == ["Grows"]
    assert len(re.findall("Grows|Sells", get_page("/search?q=tea&person=Club"))) == 2


def test_scope_filter_without_tags_gives_same_results(import_conversation, find_message_ids, monkeypatch):
    monkeypatch.setattr("msgbrowse.repositories.search.MAX_SCOPE_TAGS", 1)
    for name, source in (("Ada", "signal"), ("Ben", "imessage"), ("Cy", "signal")):
        import_conversation(name, ["tea"], source=source)
    assert find_message_ids("tea", source="signal") == find_message_ids(source="signal") == [3, 1]


def test_results_are_newest_first_within_day_and_across_pages(import_conversation, cli, get_page):
    stored = []
    for name, hour in (("Ada", 23), ("Ben", 8), ("Cy", 15)):
        times = [f"2024-05-0{day}T{hour:02}:{minute // 2:02}" for day in (1, 2) for minute in range(25)]
        stored += import_conversation(
            name, [ParsedMessageFactory(ts=ts, sender=name, body="tea") for ts in times]
        )[1]
    expected = [m.id for m in sorted(stored, key=lambda m: (m.ts, m.position), reverse=True)]
    assert json.loads(cli("search", "tea", "--limit=1", "--json").stdout)[0]["id"] == expected[0]
    assert "150 messages" in get_page("/search?q=tea")
    for url in ("/search?q=tea", "/search?since=2024-01-01"):
        seen_ids = []
        while url:
            page = get_page(url)
            seen_ids += get_hit_ids(page)
            url = "".join(re.findall(r'rel="next" href="([^"]+)"', page))
        assert seen_ids == expected


def test_filters_without_text_list_messages_and_reversed_dates_are_rejected(
    import_conversation, cli, get_page, find_message_ids
):
    import_conversation(
        "Ada",
        [ParsedMessageFactory(ts="2024-05-01T10:00"), ParsedMessageFactory(ts="2024-05-02T10:00", body="")],
    )
    assert (
        find_message_ids(since="2024-05-02"),
        find_message_ids(until="2024-05-01"),
        find_message_ids(),
    ) == ([2], [1], [])
    assert "Nothing found" in get_page("/search?since=2030-01-01")
    assert "is after the last day" in get_page("/search?since=2024-05-02&until=2024-05-01")
    for arguments, expected_error in (
        ([], "Give words"),
        (["--since=2024-05-02", "--until=2024-05-01"], "is after"),
    ):
        result = cli("search", *arguments, code=2 if not arguments else 1)
        assert expected_error in result.stderr


@pytest.mark.parametrize("query", ["415 555 01", "(415) 555", "+1 415-555", "41555501", "555 0199"])
def test_list_filter_matches_partial_number_in_any_grouping(import_conversation, get_page, query):
    names = ("+14155550199", "+1 (415) 555-0199", "+12125557788")
    for name, source in zip(names, ("signal", "whatsapp", "signal"), strict=True):
        import_conversation(name, ["hello"], source=source)
    page = html.unescape(get_page("/?" + urlencode({"q": query})))
    assert set(re.findall(r'href="/c/(\d+)"', page)) == {"1", "2"}


def test_result_page_highlights_terms_and_escapes_markup(import_conversation, get_page):
    import_conversation("Ada", ["amp & <b>href</b> at https://example.org/href?a&amp=1", "amp elsewhere"])
    page = get_page(re.search(r'<li><a href="(/c/1/at/1[^"]*)"', get_page("/search?q=amp+href+%26"))[1])
    assert re.findall("<mark[^>]*>(.*?)</mark>", page) == ["amp", "href", "href", "amp"]
    assert "</mark> &amp; &lt;b&gt;<mark>href</mark>&lt;/b&gt;" in page
    assert 'href="https://example.org/href?a&amp;amp=1"' in page
    assert page.count(" autofocus") == 1
    assert "<mark" not in get_page("/c/1/at/1?q=%22")
