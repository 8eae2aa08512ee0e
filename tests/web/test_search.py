import html
import json
import re
from urllib.parse import urlencode

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from msgbrowse.domain.records import FactRelation, RejectionReason
from tests.factories import FactFactory, ParsedMessageFactory, store_fact_link

TEXTS = [
    "A new job at the Café Zürich!",
    "My job is not new",
    "来月、東京に引っ越します",
    "京都の東にあります",
    "我用iPhone了",
    "Große Straße 🎉",
    "I don't eat hot dogs, it is -5 AND windy",
    "Walking the dogs",
    "नमस्ते दोस्त",
]


@pytest.fixture
def get_search_page(get_page):
    return lambda q, **filters: get_page("/search?" + urlencode({"q": q, **filters}))


def get_hit_ids(page):
    return [int(id_) for id_ in re.findall(r'<li><a href="/c/\d+/at/(\d+)', page)]


def get_highlights(page):
    return [html.unescape(mark) for mark in re.findall(r"<mark>(.*?)</mark>", page)]


@pytest.mark.parametrize(
    ("query", "expected_highlights"),
    [
        ("job new", ["job", "new", "new", "job"]),
        ('"new job"', ["new job"]),
        ("“new job", ["new job"]),
        ("CAFE zurich", ["Café", "Zürich"]),
        ("東京", ["東京"]),
        ("iphone", ["iPhone"]),
        ("strasse", ["Straße"]),
        ("🎉", ["🎉"]),
        ("don’t", ["don't"]),
        ("dog", ["dogs", "dogs"]),
        ('"dog"', []),
        ("dog* -hot", ["dogs"]),
        ("-5", ["5"]),
        ("AND ?", ["AND"]),
        ("नमस्ते", ["नमस्ते"]),
    ],
)
def test_matches_are_highlighted_in_original_spelling(
    import_conversation, get_search_page, query, expected_highlights
):
    import_conversation("Ada", TEXTS)
    page = get_search_page(query)
    assert get_highlights(page) == expected_highlights
    assert bool(get_hit_ids(page)) == bool(expected_highlights)


def test_arbitrary_query_causes_no_error(import_conversation, get_search_page):
    import_conversation("Ada", TEXTS)
    syntax = st.sampled_from([*"\"'*-+^:(){}\\%_ \x00＂\u0301", "NEAR", "OR", "NOT", "job", "東"])

    @settings(max_examples=120, suppress_health_check=list(HealthCheck))
    @given(st.lists(syntax | st.characters(codec="utf-8")).map("".join))
    def check_query(query):
        assert "<h1>Search</h1>" in get_search_page(query) + get_search_page("job", person=query, since=query)

    check_query()
    assert get_hit_ids(get_search_page("job " * 2000)) == [2, 1]


def test_snippet_is_truncated_around_match(import_conversation, get_search_page):
    import_conversation("Ada", ["é filler " * 500 + "needle" + " filler" * 500])
    snippet = re.search(r'<span dir="auto">(….*…)</span>', get_search_page("needle"))[1]
    assert "filler <mark>needle</mark> filler" in snippet
    assert len(snippet) < 250


def test_filters_apply_to_messages_and_facts(import_conversation, get_search_page):
    for name, source, ts in (("Ada", "signal", "2020-05-01T23:59"), ("Adam", "imessage", "2022-05-01T00:00")):
        _, [message] = import_conversation(
            name, [ParsedMessageFactory(ts=ts, sender=name, body="I like tea")], source=source
        )
        FactFactory(message=message, text="Likes tea")
    for filters, expected_ids in (
        ({}, [2, 1]),
        ({"person": "ada"}, [1]),
        ({"person": "ad"}, [2, 1]),
        ({"source": "imessage"}, [2]),
        ({"source": "imessage", "person": "Ada"}, []),
        ({"in": 1}, [1]),
        ({"until": "2020-05-01"}, [1]),
        ({"since": "2022-05-01"}, [2]),
        ({"since": "2020-05-02", "until": "2022-04-30"}, []),
    ):
        page = get_search_page("tea", **filters)
        assert get_hit_ids(page) == expected_ids
        assert re.findall(r'href="/contact/(\d+)"', page) == [str(id_) for id_ in expected_ids]
    assert "No person or conversation is called" in get_search_page("tea", person="Eve")
    assert "Nothing was imported from" in get_search_page("tea", source="sginal")


def test_pagination_returns_each_result_once(import_conversation, get_page):
    _, messages = import_conversation("Ada", [f"tea {n}" for n in range(90)])
    seen_ids, url = [], "/search?q=tea"
    while url:
        page = get_page(url)
        seen_ids += get_hit_ids(page)
        url = "".join(re.findall(r'rel="next" href="([^"]+)"', page))
    assert seen_ids == [message.id for message in reversed(messages)]


def test_only_current_facts_match_and_rewording_returns_primary_fact(
    import_conversation, uow_factory, get_search_page
):
    _, [message] = import_conversation("Ada", ["no meat for me"])
    FactFactory(message=message, text="Is vegetarian")
    FactFactory(message=message, text="Does not eat any meat")
    FactFactory(message=message, text="Runs a vegetarian shop", rejection_reason=RejectionReason.UNSUPPORTED)
    assert "Is <mark>vegetarian</mark>" in get_search_page("vegetarian")
    store_fact_link(1, 2, FactRelation.SAME)
    page = get_search_page("vegetarian")
    assert "Does not eat any meat" in page
    assert "shop" not in page


def test_search_command_returns_facts_and_messages(import_conversation, cli, configure):
    _, [message, _] = import_conversation("Ada", ["I am vegetarian", "vegetarian \x1b[2J food"])
    FactFactory(message=message, text="Is vegetarian")
    rows = json.loads(cli("search", "vegetarian", "--json", "--person", "ada").stdout)
    assert [(row["type"], row["message_id"]) for row in rows] == [("fact", 1), ("message", 2), ("message", 1)]
    configure("journal: {exclude_conversations: [Ada]}")
    result = cli("search", "vegetarian", "--limit", "1")
    assert [line.split("\t")[0] for line in result.stdout.splitlines()] == ["type", "message"]
    assert "\x1b" not in result.stdout
    assert "--limit" in result.stderr
    assert "Nothing found" in cli("search", '"').stderr
    assert json.loads(cli("search", "vegetarian", "--until", "2001-01-01", "--json").stdout) == []
