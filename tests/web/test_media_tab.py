"""Test the Media tab of a conversation and of a person."""

import re

import pytest
from sqlalchemy import Engine, event

from msgbrowse.domain.records import ConversationKind
from msgbrowse.services.browsing.gallery import PAGE_SIZE
from tests.factories import ParsedMessageFactory
from tests.web.media_files import write_image


def get_linked_message_ids(page):
    return [int(message_id) for message_id in re.findall(r'href="/c/\d+/at/(\d+)"', page)]


def build_message(*paths, **fields):
    return ParsedMessageFactory(extras={"attachments": list(paths)}, **fields)


def test_attachments_and_links_are_listed_by_kind(import_conversation, get_page, tmp_path):
    write_image(tmp_path / "a.JPG", (8, 8))
    (tmp_path / "lease.pdf").write_bytes(b"pdf")
    messages = [
        build_message("lease.pdf", "a.JPG"),
        build_message("gone.mov"),
        build_message(None),
        ParsedMessageFactory(extras={"attachments": [None], "attachment_names": ["<b>plan</b>.docx"]}),
        ParsedMessageFactory(body="see (https://example.org/a), www.example.org and https://example.org/a"),
        ParsedMessageFactory(body="", extras={"forwarded": True, "quoted": "http://example.org/forwarded"}),
        ParsedMessageFactory(
            body="ftp://example.org", extras={"reply": True, "quoted": "https://example.org/a"}
        ),
    ]
    import_conversation("Ada", messages, media_root=tmp_path)
    assert 'href="/c/1/media"' in get_page("/c/1") and 'href="/contact/1/media"' in get_page("/contact/1")
    photos, files, links = (get_page(f"/c/1/media{path}") for path in ("", "/files", "/links"))
    assert get_linked_message_ids(photos) == [2, 1]
    assert re.findall('<img src="([^"]+)"', photos) == ["/media/1/1/preview"]
    assert get_linked_message_ids(files) == [4, 1]
    assert 'href="/media/1/0" download' in files and "&lt;b&gt;plan" in files
    assert get_linked_message_ids(links) == [6, 5, 5]
    assert re.findall('href="(http[^"]+)"', links) == [
        "http://example.org/forwarded",
        "https://example.org/a",
        "https://www.example.org",
    ]


def test_person_has_both_sides_of_their_chats_and_their_own_group_messages(import_conversation, get_page):
    import_conversation(
        "Ada Byron", [build_message("1.png", sender="Ada Byron"), build_message("2.png", from_owner=True)]
    )
    senders = ({"sender": "Ada Byron"}, {"sender": "Ben Okri"}, {"from_owner": True})
    import_conversation("Club", [build_message("3.png", **sender) for sender in senders], group=True)
    assert get_linked_message_ids(get_page("/contact/1/media")) == [3, 2, 1]
    assert get_linked_message_ids(get_page("/c/2/media")) == [5, 4, 3]
    assert "No links here" in get_page("/contact/1/media/links")


def test_pagination_returns_each_photo_once(import_conversation, get_page):
    _, messages = import_conversation(
        "Ada", [build_message(f"{n}.png", ts="2024-01-01T10:00") for n in range(2 * PAGE_SIZE + 1)]
    )
    seen_ids, url = [], "/c/1/media"
    while url:
        page = get_page(url)
        seen_ids += get_linked_message_ids(page)
        url = "".join(re.findall(r'rel="next" href="([^"]+)"', page))
    assert seen_ids == [message.id for message in reversed(messages)]


@pytest.mark.parametrize("url", ["/c/9/media", "/contact/9/media", "/c/1/media/other", "/c/1/media?before=x"])
def test_unknown_owner_or_kind_returns_404(import_conversation, get_page, url):
    import_conversation("Ada", ["hi"])
    assert "Not found" in get_page(url, 404)


@pytest.mark.parametrize(
    ("path", "index_name"), [("", "ix_messages_attachments"), ("/links", "ix_messages_links")]
)
def test_a_person_in_several_chats_is_listed_through_the_partial_index(
    import_conversation, get_page, sql, path, index_name
):
    for name, kind in (("Ada", "direct"), ("Club", "group")):
        import_conversation(name, [ParsedMessageFactory(sender="Ada")], kind=ConversationKind(kind))
    queries = []

    def record_query(connection, cursor, statement, parameters, *_):
        if "messages.ts DESC" in statement:
            queries.append((statement, parameters))

    event.listen(Engine, "before_cursor_execute", record_query)
    try:
        get_page(f"/contact/1/media{path}")
    finally:
        event.remove(Engine, "before_cursor_execute", record_query)
    [(statement, parameters)] = queries
    assert index_name in str(sql(f"EXPLAIN QUERY PLAN {statement}", *parameters))
