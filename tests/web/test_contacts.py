import re

import pytest

from msgbrowse.models import FactState
from tests.factories import FactFactory, ParsedMessageFactory


def get_listed_names(page):
    return re.findall(r'<b dir="auto">([^<]*)</b>', page)


def test_people_are_listed_by_recency_or_name_and_filtered(import_conversation, get_page):
    for name in ("Bo", "+12025550111", "Ada", "Cy"):
        import_conversation(name, ["hi"])
    import_conversation("Quiz Night", ["hi"], group=True)
    assert get_listed_names(get_page("/contacts")) == ["Cy", "Ada", "+12025550111", "Bo"]
    assert get_listed_names(get_page("/contacts?sort=name")) == ["Ada", "Bo", "Cy", "+12025550111"]
    assert get_listed_names(get_page("/contacts?q=AD")) == ["Ada"]


def test_person_page_shows_handles_chart_and_extraction_progress(
    import_conversation, get_page, uow_factory, sql
):
    times = ["2020-01-05T10:00", "2020-03-05T10:00", "2020-03-06T10:00", "2020-04-05T10:00"]
    _, messages = import_conversation(
        "Ada", [ParsedMessageFactory(ts=ts) for ts in times], aliases=["ada@example.org"]
    )
    assert "msgbrowse facts" in get_page("/contact/1")
    cursor = {"last_message_hash": messages[2].hash, "last_message_id": messages[2].id}
    with uow_factory.begin_write() as uow:
        uow.session.add(FactState(conversation_id=1, model="tiny", messages_read=3, **cursor))
        uow.commit()
    sql("INSERT INTO fact_skips VALUES (?, 'cut off'), (?, NULL)", messages[0].id, messages[1].id)
    page = get_page("/contact/1")
    for expected_text in (
        "ada@example.org",
        "Busiest: Mar 2020, 2 messages",
        "25% read by tiny",
        "1 message failed",
    ):
        assert expected_text in page
    assert re.findall(r'href="/c/1\?date=([^"]+)"', page) == ["2020-01-01", "2020-03-01", "2020-04-01"]


def test_decades_are_charted_by_year(import_conversation, get_page):
    import_conversation(
        "Ada", [ParsedMessageFactory(ts="1970-01-01T00:00"), ParsedMessageFactory(ts="2024-06-01T00:00")]
    )
    assert "<title>2024: 1</title>" in get_page("/contact/1")


def test_rename_changes_conversation_title(import_conversation, get_page, post_form):
    import_conversation("+12025550111", ["hi"])
    post_form("/contact/1/rename", "/contact/1", name="Ada Byron")
    assert "<title>Ada Byron" in get_page("/c/1")
    assert "A name needs" in post_form("/contact/1/rename", "/contact/1", 400, name=" ")


def test_merge_combines_facts_and_split_separates_them(import_conversation, get_page, post_form):
    _, [first] = import_conversation("Ada", ["I row"])
    _, [second] = import_conversation("Ada", ["I paint"], source="imessage")
    FactFactory(message=first, text="Rows")
    FactFactory(message=second, text="Paints")
    assert "same name: Ada" in get_page("/contact/1")
    post_form("/contact/1/merge", "/contact/1", 400, other="1")
    post_form("/contact/1/merge", "/contact/1", 404, other="x")
    post_form("/contact/1/merge", "/contact/1", other="2")
    for url in ("/c/1", "/c/2", "/contact/1"):
        assert set(re.findall(r'href="(/c/\d+/at/\d+)"', get_page(url))) == {"/c/1/at/1", "/c/2/at/2"}
    page = post_form("/c/2/split", "/contact/1")
    assert "Paints" in page
    assert "Rows" not in page
    assert "Paints" not in get_page("/c/1")


@pytest.mark.parametrize(("source", "expected_name"), [("signal", "Sam Ito"), ("whatsapp", "SamIto")])
def test_name_format_is_consistent_across_pages(import_conversation, get_page, sql, source, expected_name):
    _, messages = import_conversation("SamIto", ["my birthday is 4 May"], source=source)
    FactFactory(message=messages[0], text="Born on 4 May", category="personal")
    sql("UPDATE contact_facts SET topic = 'birthday'")
    contact_urls = [f"/contact/1{rest}" for rest in ("", "/merge", "/forget", "/facts/personal")]
    for url in (
        *contact_urls,
        "/c/1",
        "/contacts",
        "/fact/1",
        "/topics/birthday",
        "/birthdays",
        "/search?q=born",
    ):
        displayed_names = re.findall(r">[^<>]*?(Sam ?Ito)", get_page(url))
        assert displayed_names[:1] == [expected_name], url
        if source == "signal":
            # The conversation page and the person's conversation list may also show the directory name.
            max_count = 1 if url in ("/c/1", "/contact/1") else 0
            assert displayed_names.count("SamIto") <= max_count, url
    assert f"About <bdi>{expected_name}</bdi>" in get_page("/c/1")
