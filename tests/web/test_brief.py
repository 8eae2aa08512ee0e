import re
from datetime import date
from uuid import UUID, uuid5

import pytest
import vobject

from msgbrowse.domain.records import FactRelation, RejectionReason
from tests.factories import ConversationFactory, FactFactory, ParsedMessageFactory, store_fact_link


@pytest.fixture
def ada(import_conversation):
    return import_conversation("Ada", ["I am in Denver now", "We got a puppy", "Settled into Austin"])[1]


@pytest.fixture
def store_fact(sql):
    """Store a fact with a topic, and return its id."""

    def store(message, text, topic, checked_by="scripted", until=None, **fields):
        FactFactory(message=message, text=text, **fields)
        [(id_,)] = sql("SELECT max(id) FROM contact_facts")
        sql("UPDATE contact_facts SET topic = ? WHERE id = ?", topic, id_)
        sql("UPDATE fact_sightings SET checked_by = ?, until = ? WHERE fact_id = ?", checked_by, until, id_)
        return id_

    return store


def find_brief_lines(page):
    return re.findall(r'class="line"><span><a [^>]+>(.*?)</a>', page)


def test_an_unchecked_fact_is_labelled_everywhere_until_confirmed(ada, get_page, post_form, store_fact):
    store_fact(ada[0], "Lives in Denver", "home", checked_by=None)
    pages = ["/c/1", "/contact/1", "/contact/1/facts/location", "/fact/1", "/topics", "/search?q=denver"]
    assert all(">unchecked<" in get_page(url) for url in pages)
    assert "--recheck" in get_page("/contact/1")
    assert 'formaction="/fact/1/unconfirm"' in post_form("/fact/1/confirm", "/c/1", next="/c/1")
    assert not any(">unchecked<" in get_page(url) or "--recheck" in get_page(url) for url in pages)
    assert ">unchecked<" in post_form("/fact/1/unconfirm", "/c/1", next="/c/1")


def test_facts_that_were_never_compared_ask_for_a_recheck(ada, get_page, store_fact, sql):
    store_fact(ada[0], "Lives in Denver", "home")
    store_fact(ada[2], "Lives in Austin", "home")
    assert "--recheck" not in get_page("/c/1")
    sql("UPDATE contacts SET needs_comparing = 1")
    assert "--recheck" in get_page("/c/1")


def test_set_aside_facts_do_not_count_against_the_panel_limit(ada, get_page):
    FactFactory.create_batch(40, message=ada[0], rejection_reason=RejectionReason.PASSING)
    panel = get_page("/c/1").partition("<aside")[2]
    assert "No current facts" in panel
    assert "About" not in panel
    assert '<details id="aside" class="apart">' in panel
    assert get_page("/contact/1/facts/aside").count("Set aside as passing") == 40
    FactFactory.create_batch(30, message=ada[0])
    assert get_page("/c/1").partition('class="apart"')[0].count('class="fact"') == 30


def test_outdated_facts_show_their_reason_and_dates(ada, get_page, post_form, store_fact):
    store_fact_link(
        store_fact(ada[0], "Lives in Denver", "home"),
        store_fact(ada[2], "Lives in Austin", "home"),
        FactRelation.CHANGED,
    )
    store_fact(ada[0], "Flies to Rome", "event", until="2024-02-01")
    store_fact(ada[0], "Sails to Crete", "event", until="2999-02-01")
    store_fact(ada[0], "Is 35", "age")
    assert 'formaction="/fact/5/retire"' in get_page("/c/1")
    assert re.search(r"Is 35</bdi> <small>as of \d+ \w+ 2024", get_page("/c/1"))
    page = post_form("/fact/5/retire", "/c/1", next="/c/1")
    for words in ("Replaced by: <bdi>Lives in Austin", "date has passed", "You retired it", "by 1 Feb 2999"):
        assert words in page
    pinned = post_form("/fact/1/pin", "/c/1", next="/c/1").partition('class="apart"')[0]
    assert "Replaced by: <bdi>Lives in Austin" in pinned
    assert find_brief_lines(get_page("/topics/event")) == ["Sails to Crete"]


def test_a_user_fact_is_never_labelled_ai_generated(ada, cli, get_page):
    cli("fact", "add", "Ada", "Was born on 3 March", "--topic", "birthday")
    pages = ["/c/1", "/c/1/at/1", "/contact/1", "/contact/1/facts/personal", "/fact/1", "/topics/birthday"]
    for url in (*pages, "/birthdays", "/search?q=march", "/search?q=march&person=Ada"):
        page = get_page(url)
        assert ">yours<" in page or "Added by you" in page, url
        assert "AI-generated" not in page, url
    for command in (("brief", "Ada"), ("contacts", "show", "Ada"), ("birthdays",), ("search", "march")):
        assert "yours" in (printed := cli(*command).stdout)
        assert "AI-generated" not in printed
    assert "born" not in get_page("/search?q=march&until=2020-01-01")


def test_topic_and_birthday_pages_list_each_allowed_contact_once(
    import_conversation, client, configure, get_page, store_fact
):
    for n in range(25):
        message = import_conversation(f"Person {n:02}x", ["hello"])[1][0]
        store_fact(
            message,
            f"Birthday is {n + 1} May",
            "birthday",
            rejection_reason=RejectionReason.UNSUPPORTED if n == 3 else None,
        )
    configure("journal: {exclude_conversations: [Person 07x]}")
    expected = sorted(f"Birthday is {n + 1} May" for n in range(25) if n not in (3, 7))
    for url in ("/topics/birthday", "/birthdays"):
        first = get_page(url)
        second = get_page(re.search(r'rel="next" href="([^"]+)"', first)[1])
        assert sorted(find_brief_lines(first) + find_brief_lines(second)) == expected
        assert 'rel="next"' not in second
    assert client.get("/birthdays.ics").text.count("BEGIN:VEVENT") == len(expected)
    get_page("/topics/nonsense", 404)


def test_calendar_events_recur_yearly_and_escape_names(import_conversation, client, store_fact):
    store_fact(
        import_conversation("Ada; Byron,\x1b\r Jr", ["secret words"])[1][0],
        "Was born on 29 February",
        "birthday",
    )
    text = client.get("/birthdays.ics").text
    event = vobject.readOne(text).vevent
    assert event.summary.value == "Birthday: Ada; Byron,\ufffd Jr"
    assert "AI-generated" in event.description.value
    assert "secret" not in text
    days = [occurrence.date() for occurrence in event.getrruleset()[:4]]
    assert days[0] >= date.today()
    assert sorted((day.month, day.day) for day in days) == [(2, 28)] * 3 + [(2, 29)]


def test_a_calendar_uid_is_the_contacts_uuid_unless_an_older_one_was_exported(ada, client, store_fact, sql):
    store_fact(ada[0], "Was born on 3 May", "birthday")
    [(contact_uuid, archive_id)] = sql("SELECT identities.uuid, archive_id.uuid FROM identities, archive_id")
    assert f"UID:birthday-{UUID(contact_uuid)}@msgbrowse" in client.get("/birthdays.ics").text
    sql("UPDATE identities SET uuid = ?", uuid5(UUID(archive_id), "1").hex)
    assert "UID:birthday-1@msgbrowse" in client.get("/birthdays.ics").text


def test_sorting_by_silence_includes_group_messages(import_conversation, get_page):
    for name, year in (("Ada", 2020), ("Bo", 2021), ("Cy", 2022)):
        import_conversation(name, [ParsedMessageFactory(sender=name, ts=f"{year}-01-01T10:00:00")])
    written = [("Ada", "2023-01-01T10:00:00"), ("Di", "2024-01-01T10:00:00")]
    ConversationFactory(
        name="Choir",
        group=True,
        messages=[ParsedMessageFactory(sender=sender, ts=ts) for sender, ts in written],
    )
    assert re.findall(r'<b dir="auto">(\w+)</b>', get_page("/contacts?sort=silence")) == ["Bo", "Cy", "Ada"]
