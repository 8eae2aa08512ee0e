import pytest
from playwright.sync_api import expect

from msgbrowse.services.extraction_status import READING_STAGE, publish_status
from tests.web.browser_fixtures import PHONE
from tests.web.home_data import import_exchange, import_group, store_fact

POLL_TIMEOUT_MS = 20_000


@pytest.fixture
def ada(uow_factory):
    conversation = import_exchange("Ada", [2, 1])
    for text in ("Has a goat", "Has a newt", "Has a cat"):
        store_fact(conversation, text)
    return conversation


def test_facts_are_judged_with_one_key_each(ada, open_page, sql):
    page = open_page("/")
    statements, focused_row = page.locator("#new .statement"), page.locator(".review > li:focus")
    page.keyboard.press("x")
    expect(focused_row).to_contain_text("Has a cat")
    page.keyboard.press("c")
    expect(focused_row).to_contain_text("Has a newt")
    page.keyboard.press("x")
    expect(focused_row).to_contain_text("Has a goat")
    expect(statements).to_have_text(["Has a goat"])
    assert sql("SELECT fact_id, confirmed, dismissed FROM fact_decisions ORDER BY 1") == [
        (2, 0, 1),
        (3, 1, 0),
    ]
    page.keyboard.press("u")
    expect(page.locator("#notices")).to_contain_text("Restored")
    assert sql("SELECT count(*) FROM fact_decisions WHERE dismissed") == [(0,)]


@pytest.mark.parametrize("javascript_enabled", [True, False])
def test_phone_swaps_the_chats_for_the_digest(ada, open_page, javascript_enabled):
    page = open_page("/", PHONE, java_script_enabled=javascript_enabled)
    expect(page.locator("#new")).to_be_hidden()
    page.get_by_role("link", name="3 new facts").click()
    expect(page.locator("#chats")).to_be_hidden()
    page.get_by_role("button", name="Dismiss").first.click()
    expect(page.locator("#new .statement")).to_have_count(2)
    expect(page.locator("#new")).to_be_visible()
    page.locator(".digest-header").get_by_role("link", name="Chats").click()
    expect(page.locator("#chats")).to_be_visible()


def test_pages_fit_a_phone(ada, open_page):
    long_name = "W" * 120
    for source in ("signal", "whatsapp"):
        store_fact(import_exchange(long_name, [1], source=source), "w" * 150, "home")
    group = import_group(long_name, ["Zed", "Yan"], source="telegram")
    page = open_page("/", PHONE)
    for url in (
        "/#facts",
        "/new",
        "/who-is-read",
        "/who-is-read?show=groups",
        "/contacts/merge",
        f"/c/{group.id}",
    ):
        page.goto(url)
        assert page.locator("main").evaluate("main => main.scrollWidth") <= PHONE["width"], url


def test_a_switch_works_by_keyboard_and_keeps_the_focus(ada, open_page, data_dir):
    page = open_page("/who-is-read")
    switch = page.get_by_role("switch", name="Read Ada for facts")
    switch.press("Space")
    expect(switch).not_to_be_checked()
    expect(switch).to_be_focused()
    expect(page.locator("#views")).to_contain_text("0 of 1")
    assert "Ada" in (data_dir / "config.yaml").read_text()
    page.keyboard.press("Space")
    expect(switch).to_be_checked()


def test_a_question_from_the_server_is_shown(uow_factory, open_page, sql):
    import_group("Choir", ["Zed", "Yan"])
    sql("UPDATE conversations SET kind = 'unsure'")
    page = open_page("/who-is-read")
    page.get_by_role("button", name="One person").click()
    expect(page.locator("h1")).to_have_text("Is this really one person?")


def test_declining_a_pair_keeps_the_other_ticks(uow_factory, open_page, sql):
    for name in ("Ada", "Bo", "Cy"):
        for source in ("signal", "whatsapp"):
            import_exchange(name, [1], source=source)
    page = open_page("/contacts/merge")
    page.get_by_role("button", name="Tick all").click()
    page.get_by_role("button", name="Not the same").first.click()
    expect(page.get_by_role("button", name="Merge 2 pairs")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.locator("#notices")).to_contain_text("Merged 2 pairs")
    assert sql("SELECT display_name FROM contacts ORDER BY 1") == [("Ada",), ("Ada",), ("Bo",), ("Cy",)]


@pytest.mark.parametrize("url", ["/", "/contact/1"])
def test_progress_and_facts_arrive_without_a_reload(ada, open_page, data_dir, url):
    page = open_page(url)
    with publish_status(data_dir, lambda *_: None) as report_progress:
        report_progress(READING_STAGE, 10, 50)
        store_fact(ada, "Has a heron")
        expect(page.locator("#progress")).to_contain_text("10 of 50 messages", timeout=POLL_TIMEOUT_MS)
        expect(page.locator("#facts")).to_contain_text("Has a heron")
    expect(page.locator("#progress")).to_contain_text("msgbrowse facts", timeout=POLL_TIMEOUT_MS)
