import json
import re

import pytest
from sqlalchemy import event

from tests.factories import FactFactory, ParsedMessageFactory


def get_message_ids(page):
    return [int(id_) for id_ in re.findall(r'<div id="m(\d+)"', page)]


def get_listed_titles(page):
    return re.findall(r'<b dir="auto">([^<]*)</b><time>', page)


def get_more_link(page, rel):
    match = re.search(rf'rel="{rel}" href="([^"]+)" data-more="transcript"', page)
    return match and match[1]


@pytest.mark.parametrize("url", ["/", "/contacts", "/search", "/search?q=anything"])
def test_empty_archive_leads_to_importing(get_page, url):
    assert ('type="file"' if url == "/" else "Import your chats") in get_page(url)


def test_list_is_newest_first_with_source_preview_and_count(import_conversation, get_page):
    import_conversation("Ada", ["old news"])
    import_conversation(
        "Bo", ["hello", ParsedMessageFactory(from_owner=True, body="see\nyou")], source="imessage"
    )
    page = get_page("/")
    assert get_listed_titles(page) == ["Bo", "Ada"]
    assert "You: see you" in page
    assert "iMessage · 2 messages" in page
    assert "msgbrowse facts" in page


@pytest.mark.parametrize(
    ("extras", "expected_preview"),
    [
        ({"forwarded": True, "quoted": "Oslo is\ncold"}, "Forwarded: Oslo is cold"),
        ({"quoted": "See you at six"}, "“See you at six”"),  # a tapback sent as SMS
        ({"quoted": "Any photos?", "reply": True, "attachments": [None]}, "Attachment"),
        ({"preview": "A page title"}, "A page title"),
        ({"deleted": True}, "Deleted message"),
        (None, "No text in the export"),
    ],
)
def test_last_message_without_body_has_a_preview(import_conversation, get_page, extras, expected_preview):
    import_conversation("Ada", ["hi", ParsedMessageFactory(body="", extras=extras)])
    assert f'<span dir="auto">{expected_preview}</span>' in get_page("/")


def test_filter_searches_beyond_first_page(import_conversation, get_page):
    import_conversation("Zoë O'Dell", ["hi"], aliases=["+12025550111"])
    for number in range(31):
        import_conversation(f"Friend {number}x", ["hi"])
    assert "Dell" not in get_page("/")
    assert "Dell" in get_page("/?page=2")
    for name_filter in ("zoe", "ODELL", "(202) 555-0111", "202 555"):
        assert get_listed_titles(get_page(f"/?q={name_filter}")) == ["Zoë O&#39;Dell"]
    assert get_listed_titles(get_page("/?q=%25")) == []


def test_pruned_conversation_is_not_listed(import_conversation, get_page, sql):
    conversation, _ = import_conversation("Ada", ["hi"])
    sql("DELETE FROM messages")
    sql("UPDATE conversations SET message_count = 0, last_ts = NULL")
    assert get_listed_titles(get_page("/")) == []
    assert "No messages here" in get_page(f"/c/{conversation.id}")
    assert "0 messages" in get_page(f"/contact/{conversation.contact_id}") + get_page("/contacts")


@pytest.mark.parametrize("padding", [0, 5000])
def test_pagination_covers_conversation_in_both_directions_under_100_kb(
    import_conversation, get_page, padding
):
    conversation, messages = import_conversation("Ada", [f"{n} {'x' * padding}" for n in range(150)])
    middle = get_page(f"/c/{conversation.id}/at/{messages[75].id}")
    seen_ids = get_message_ids(middle)
    for rel in ("prev", "next"):
        page = middle
        while url := get_more_link(page, rel):
            page = get_page(url)
            assert len(page.encode()) < 100_000
            seen_ids = get_message_ids(page) + seen_ids if rel == "prev" else seen_ids + get_message_ids(page)
    assert seen_ids == [message.id for message in messages]


def test_message_link_highlights_one_message(import_conversation, get_page):
    conversation, messages = import_conversation("Ada", ["one", "two", "three"])
    page = get_page(f"/c/{conversation.id}/at/{messages[1].id}")
    assert re.findall(r'id="m(\d+)"[^>]* target"[^>]* autofocus', page) == [str(messages[1].id)]


@pytest.mark.parametrize(
    ("day", "index"), [("0001-01-01", 0), ("2020-03-06", 1), ("2020-03-21", 2), ("2031-01-01", None)]
)
def test_date_redirects_to_first_message_on_or_after_it(import_conversation, client, day, index):
    times = ["2020-03-05T10:00", "2020-03-20T10:00", "2021-07-01T09:00:05"]
    conversation, messages = import_conversation("Ada", [ParsedMessageFactory(ts=ts) for ts in times])
    message_path = "" if index is None else f"/at/{messages[index].id}"
    assert client.get(f"/c/{conversation.id}?date={day}").location == f"/c/{conversation.id}{message_path}"


def test_message_renders_all_extras(import_conversation, get_page):
    extras = {
        "quoted": "Coming?",
        "preview": "A page title",
        "reactions": [["Me", "Loved"], ["Bo", "❤️"]],
        "attachments": [None],
        "forwarded": True,
        "earlier": ["Yse"],
    }
    body = "Yes (https://example.org/a_(b)?x=1&y=2). javascript:alert(1)"
    record = ParsedMessageFactory(ts="2024-03-01T09:05", body=body, extras=extras)
    conversation, _ = import_conversation(
        "Ada", [record, ParsedMessageFactory(notice=True, ts="2024-03-02T09:05")]
    )
    page = get_page(f"/c/{conversation.id}")
    for expected_text in (
        "Coming?",
        "A page title",
        "❤️ 2",
        "Not in the export",
        "Forwarded",
        "Yse",
        "Missed voice call",
    ):
        assert expected_text in page
    assert "Friday, 1 March 2024" in page
    assert re.findall(r'href="([^/#][^"]*)"', page) == ["https://example.org/a_(b)?x=1&amp;y=2"]


def test_user_markup_is_escaped_on_every_page(import_conversation, get_page):
    markup = "<img src=x onerror=alert(1)>\"'"
    extras = dict.fromkeys(("quoted", "preview", "event"), markup)
    extras |= {"reactions": [[markup, markup]], "attachments": [markup], "earlier": [markup]}
    record = ParsedMessageFactory(sender=markup, body=f"http://a.example/{markup}", extras=extras)
    conversation, [message] = import_conversation(markup, [record])
    FactFactory(message=message, text=markup, model=markup)
    contact = f"/contact/{conversation.contact_id}"
    pages = [
        "/",
        f"/c/{conversation.id}",
        "/contacts",
        contact,
        f"{contact}/merge",
        f"{contact}/facts/personal",
    ]
    for url in [*pages, "/fact/1", f"/search?q={markup}&person={markup}"]:
        page = get_page(url)
        assert "&lt;img" in page
        assert "<img" not in page


def test_unknown_and_malformed_ids_return_404(import_conversation, get_page):
    ada, _ = import_conversation("Ada", ["hi"])
    _, [other_message] = import_conversation("Bo", ["hi"])
    for id_ in ("0", "999", "-1", "abc", "1.5", "²", "9" * 19, "9" * 5000):
        for url in ("/c/{}", "/c/1/at/{}", "/c/1?before={}", "/contact/{}", "/fact/{}", "/media/{}/0"):
            assert "Not found" in get_page(url.format(id_), 404)
    assert "Not found" in get_page(f"/c/{ada.id}/at/{other_message.id}", 404)
    assert "YYYY-MM-DD" in get_page(f"/c/{ada.id}?date=soon", 400)


def test_form_overrides_conversation_kind(import_conversation, post_form, sql):
    conversation, _ = import_conversation("Quiz Night", ["hi"])
    url = f"/c/{conversation.id}"
    post_form(f"{url}/kind", url, 400, kind="mixed")
    post_form(f"{url}/kind", url, kind="group")
    assert sql("SELECT kind, kind_by_user, contact_id FROM conversations") == [("group", 1, None)]


def test_query_count_is_independent_of_archive_size(app, import_conversation, get_page, configure):
    conversation, messages = import_conversation("Ada", ["the first", "the second"], native_id="ada")
    FactFactory(message=messages[0], text="Likes the sea")
    configure("journal: {exclude_conversations: [Nobody]}")
    pages = ["/", "/c/1", f"/c/1/at/{messages[0].id}", "/contacts", "/contact/1", "/fact/1", "/search?q=the"]
    statements = []
    engine = app.extensions["msgbrowse"].uow_factory.database.engine
    event.listen(engine, "before_cursor_execute", lambda *call: statements.append(call[2]))

    def count_queries(url):
        get_page(url)
        statements.clear()
        get_page(url)
        return len(statements)

    baseline_counts = [count_queries(url) for url in pages]
    for number in range(20):
        _, friend_messages = import_conversation(f"Friend {number}x", ["the third", "the fourth"])
        FactFactory(message=friend_messages[0], text="Likes the hills")
        FactFactory(message=messages[1])
    import_conversation(conversation.name, [f"the message {n}" for n in range(100)], native_id="ada")
    assert [count_queries(url) for url in pages] == baseline_counts
    assert max(baseline_counts) <= 25


def test_conversations_command_lists_and_sets_kind(import_conversation, cli, configure):
    assert "msgbrowse import" in cli("conversations").stderr
    import_conversation("Ada", ["hi"])
    import_conversation("Quiz Night", ["one", "two"])
    configure("journal: {exclude_conversations: [Ada]}")
    assert "is now a group" in cli("conversations", "mark", "quiz night", "group").stdout
    rows = json.loads(cli("conversations", "--json").stdout)
    assert [(row["title"], row["kind"], row["messages"], row["excluded"]) for row in rows] == [
        ("Quiz Night", "group", 2, False),
        ("Ada", "direct", 1, True),
    ]
    assert "Quiz" not in cli("conversations", "--name", "ada").stdout
    assert "No conversation matches" in cli("conversations", "mark", "99", "self", code=1).stderr
