"""A person's page: each fact once, likes and wishes, and what happened lately."""

import json
import re
from datetime import datetime, timedelta

import pytest

from msgbrowse.domain.topics import TOPICS
from tests.factories import ConversationFactory, FactFactory, ParsedMessageFactory, list_stored_messages


def build_message(body, days_ago=1, **fields):
    ts = (datetime.now() - timedelta(days_ago)).isoformat(timespec="seconds")
    return ParsedMessageFactory(ts=ts, body=body, **fields)


@pytest.fixture
def import_chat(uow_factory):
    return lambda *messages: list_stored_messages(ConversationFactory(name="Ada", messages=[*messages]))


@pytest.fixture
def store_facts(import_chat, sql):
    """Import one message per (text, topic, age in days), and store a checked fact that cites it."""

    def store(*facts):
        facts = sorted(facts, key=lambda fact: -fact[2])
        messages = import_chat(*(build_message(f"message {n}", fact[2]) for n, fact in enumerate(facts)))
        for (text, topic, _), message in zip(facts, messages, strict=True):
            FactFactory(message=message, text=text)
            sql("UPDATE contact_facts SET topic = ? WHERE fact = ?", topic, text)
        sql("UPDATE fact_sightings SET checked_by = 'scripted'")

    return store


def find_sections(page):
    sections = re.findall(r'data-section="(\w+)">(.*?)</section>', page, re.DOTALL)
    return {key: re.findall(r"<summary>.*?<bdi>(.*?)</bdi>", html) for key, html in sections}


def test_every_fact_is_shown_once_with_its_link_under_one_warning(store_facts, get_page):
    store_facts(*((f"Fact on {topic}.", topic, 5) for topic in TOPICS))
    for url in ("/contact/1", "/c/1"):
        page = get_page(url)
        assert [page.count(f"Fact on {topic}.") for topic in TOPICS] == [1] * len(TOPICS)
        assert page.count('</details><a class="cite" href="/c/1/at/') == len(TOPICS)
        assert page.count("AI-generated") == 1


def test_likes_wishes_and_news_have_sections_and_expire(store_facts, get_page, cli):
    store_facts(
        ("Loves Ethiopian coffee", "taste", 900),
        ("Rows", "hobby", 900),
        ("Wants a kettle", "wish", 179),
        ("Wants a kite", "wish", 181),
        ("Had a knee operation", "news", 59),
        ("Had an interview", "news", 61),
    )
    expected = {
        "lately": ["Had a knee operation"],
        "wishes": ["Wants a kettle"],
        "likes": ["Rows", "Loves Ethiopian coffee"],
    }
    page = get_page("/contact/1")
    assert find_sections(page) == expected
    assert "Wants a kite" in page.partition('id="outdated"')[2] and "interview" not in page
    sections = json.loads(cli("brief", "Ada", "--json").stdout)["sections"]
    assert {section["key"]: [fact["fact"] for fact in section["facts"]] for section in sections} == expected


def test_news_is_in_no_list_of_lasting_facts_unless_pinned(store_facts, get_page, cli):
    store_facts(("Had a knee operation", "news", 3))
    assert "knee" not in get_page("/contact/1/facts/personal") + cli("export").stdout
    assert "knee" in get_page("/contact/1/facts/news") and "knee" in cli("export", "--all").stdout
    cli("fact", "pin", 1)
    assert "knee" in get_page("/contact/1/facts/personal") and "knee" in cli("export").stdout


def test_allergies_are_complete_and_other_facts_are_reachable_when_the_page_is_full(store_facts, get_page):
    allergies = [(f"Is allergic to drug {n}", "allergy", 9) for n in range(9)]
    store_facts(*allergies, *((f"Likes tea {n}", "taste", 5) for n in range(50)))
    page = get_page("/contact/1")
    assert {key: len(texts) for key, texts in find_sections(page).items()} == {"allergy": 9, "likes": 36}
    assert 'href="/contact/1/facts/preferences">14 more' in page


QUESTION = {"body": "Can you come on Friday?"}
CHATTER = {"body": "anyway"}


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([QUESTION], [QUESTION["body"]]),
        ([QUESTION, *[CHATTER] * 4], [QUESTION["body"]]),
        ([{"body": "来吗？"}], ["来吗？"]),
        ([QUESTION, {"body": "Yes", "from_owner": True}, CHATTER], []),
        ([QUESTION, {"body": "", "from_owner": True, "extras": {"attachments": [None]}}], []),
        ([QUESTION | {"extras": {"reactions": [["Me", "👍"]]}}], []),
        ([QUESTION, {"body": "", "notice": True}], []),
        ([QUESTION | {"from_owner": True}], []),
        ([{"body": "look https://example.org/a?b=1"}, {"body": "youtu.be/x?t=3"}, {"body": "???"}], []),
    ],
)
def test_only_a_question_that_nothing_of_the_owners_follows_is_unanswered(
    import_chat, cli, get_page, messages, expected
):
    import_chat(
        *(
            build_message(days_ago=30 - n, **fields)
            for n, fields in enumerate([{"body": "Hi", "from_owner": True}, *messages])
        )
    )
    exchange = json.loads(cli("brief", "Ada", "--json").stdout)["last_exchange"]
    assert [message["text"] for message in exchange if message["is_unanswered"]] == expected
    assert get_page("/contact/1").count("No reply from you") == len(expected)


def test_a_chat_without_the_owners_side_has_no_unanswered_question(import_chat, get_page):
    import_chat(build_message(**QUESTION))
    page = get_page("/contact/1")
    assert QUESTION["body"] in page and "No reply from you" not in page


def test_the_last_exchange_is_linked_escaped_and_hidden_by_an_exclusion(import_chat, get_page, configure):
    import_chat(*(build_message(f"<i>line {n}", 9 - n, from_owner=n == 3) for n in range(5)))
    exchange = re.findall(r'href="/c/1/at/(\d)".*?(You|They): </span>&lt;i&gt;line', get_page("/contact/1"))
    assert exchange == [("3", "They"), ("4", "You"), ("5", "They")]
    configure("journal: {exclude_conversations: [Ada]}")
    assert "line 4" not in get_page("/contact/1")


def test_the_edit_form_sets_the_topic(store_facts, get_page, post_form):
    store_facts(("Keeps bees", "possession", 5))
    assert '<option value="possession" selected>' in get_page("/fact/1")
    page = post_form("/fact/1", "/fact/1", text="Keeps bees", topic="hobby", category="personal")
    assert '<option value="hobby" selected>' in page and '<option value="preferences" selected>' in page
    assert "Keeps bees" in get_page("/topics/hobby") and "Keeps bees" not in get_page("/topics/possession")
    assert "not in Birthdays" in post_form("/fact/1", "/fact/1", text="Born in spring", topic="birthday")
