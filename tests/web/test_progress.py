import pytest

from msgbrowse.services.extraction_status import READING_STAGE, publish_status
from tests.web.home_data import extract_text, import_exchange, import_group


@pytest.fixture
def ada(uow_factory):
    return import_exchange("Ada", [4, 3, 2, 1])


def test_the_start_command_depends_on_whether_a_model_is_set(ada, get_page, configure):
    for url in ("/", "/contact/1"):
        assert "<code>msgbrowse facts --local --shortlist</code>" in get_page(url)
    configure("llm: {chat_model: tiny}")
    for url in ("/", "/contact/1"):
        assert "<code>msgbrowse facts</code>" in get_page(url)


def test_pages_show_an_active_run_instead_of_the_command(ada, get_page, client, data_dir):
    with publish_status(data_dir, lambda *_: None) as report_progress:
        report_progress(READING_STAGE, 1200, 5000)
        assert client.get("/progress").json == {"is_running": True}
        for url in ("/", "/contacts", "/contact/1"):
            text = extract_text(get_page(url))
            assert "1,200 of 5,000 messages read, less than a minute left" in text
            assert "msgbrowse facts" not in text
    assert client.get("/progress").json == {"is_running": False}
    assert "5,000" not in get_page("/")


def test_home_mentions_messages_imported_after_the_last_run(ada, get_page, cli, model):
    cli("facts")
    assert "There are new messages" not in get_page("/") and "Read this person next" not in get_page(
        "/contact/1"
    )
    import_exchange("Bo", [1])
    assert "There are new messages" in get_page("/") and "Read this person next" in get_page("/contact/2")


@pytest.mark.parametrize("other_day_count", [1, 20], ids=["short queue", "long queue"])
def test_queued_messages_are_not_counted_as_read(ada, get_page, cli, model, sql, other_day_count):
    import_exchange("Bo", range(other_day_count))
    cli("facts")
    sql("INSERT INTO fact_skips SELECT id, NULL FROM messages WHERE id NOT BETWEEN 3 AND 8")
    assert "75% read by scripted" in get_page("/contact/1")
    assert '"read_for_facts": 6' in cli("contacts", "show", "Ada", "--json").stdout


def test_a_requested_person_is_read_first(ada, post_form, cli, model, get_page):
    bo = import_exchange("Bo", [400])
    url = f"/contact/{bo.contact_id}"
    assert "The next run starts with this person" in post_form(f"{url}/read-next", url)
    assert model.extraction_calls == []
    cli("facts", "--concurrency", "1")
    assert "Bo" in model.extraction_calls[0].text
    assert "starts with this person" not in get_page(url)


def test_a_person_who_is_not_read_cannot_be_requested(ada, post_form, get_page, cli):
    cli("contacts", "exclude", "Ada")
    assert "Read this person next" not in get_page("/contact/1")
    assert "is not read for facts" in post_form("/contact/1/read-next", "/contact/1", 400)


def test_a_member_can_be_requested_once_their_group_is_read(uow_factory, get_page, cli):
    import_group("Choir", ["Zed", "Yan"])
    page = get_page("/contact/1")
    assert "Read this person next" not in page and "only from the groups that you switch on" in page
    cli("conversations", "include", "Choir")
    assert "Read this person next" in get_page("/contact/1")
