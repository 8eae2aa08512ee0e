"""Browser tests of scroll position and form state across reloads, Back, failed requests and double clicks."""

import re
from datetime import datetime, timedelta

import pytest
from playwright.sync_api import expect

from msgbrowse.domain.timestamps import truncate_to_day
from tests.factories import FactFactory, ParsedMessageFactory
from tests.web.browser_fixtures import DESKTOP, PHONE

GET_TOP_SCRIPT = "element => element.getBoundingClientRect().top"


@pytest.fixture
def ada(import_conversation):
    """A message every six hours, each with a link, and one fact."""
    times = (datetime(2024, 1, 1) + timedelta(hours=6 * n) for n in range(400))
    records = [
        ParsedMessageFactory(ts=ts.isoformat(), body=f"line www.example.org/{ts:%j%H}") for ts in times
    ]
    _, messages = import_conversation("Ada", records)
    FactFactory(message=messages[0], text="Is vegetarian")
    return messages


def scroll_to(page, selector, rel):
    """Follow the `rel` link by scrolling until `selector` is loaded, then centre it and return its locator."""
    while not page.locator(selector).count():
        page.evaluate(f"document.querySelector('[data-more][rel={rel}]')?.scrollIntoView()")
        page.wait_for_timeout(30)
    page.locator(selector).evaluate("element => element.scrollIntoView({ block: 'center' })")
    return page.locator(selector)


def expect_top_offset(locator, top):
    expect(locator).to_be_in_viewport()
    locator.page.wait_for_function(
        "([element, top]) => Math.abs(element.getBoundingClientRect().top - top) < 2",
        arg=[locator.element_handle(), top],
        timeout=5000,
    )


def test_url_and_date_input_track_scroll_position(ada, open_page):
    page = open_page("/c/1")
    message = scroll_to(page, f"#m{ada[115].id}", "prev")
    expect(page).to_have_url(re.compile(rf"/c/1\?near={ada[115].id}$"))
    expect(page.locator("[name=date]")).to_have_value(truncate_to_day(ada[115].ts))
    top = message.evaluate(GET_TOP_SCRIPT)
    page.reload()
    expect_top_offset(message, top)
    expect(page.locator(".target")).to_have_count(0)
    page.locator("h1 a").click()
    page.wait_for_url("**/contact/1")
    page.go_back()
    expect_top_offset(message, top)
    expect(open_page(page.url, java_script_enabled=False).locator(f"#m{ada[115].id}")).to_be_in_viewport()
    scroll_to(page, f"#m{ada[-1].id}", "next")
    expect(page).to_have_url(re.compile("/c/1$"))


def test_back_restores_search_result_position(ada, open_page):
    page = open_page("/search?q=line")
    hit = scroll_to(page, "#hits li:nth-child(123) > a", "next")
    top = hit.evaluate(GET_TOP_SCRIPT)
    hit.click()
    expect(page.locator(".target")).to_be_in_viewport()
    page.go_back()
    expect_top_offset(hit, top)


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE])
def test_conversation_list_keeps_filter_and_scroll_position(import_conversation, open_page, viewport):
    for n in range(70):
        import_conversation(f"Friend {n}x", ["hi"])
    import_conversation("Other", ["hi"])
    page = open_page("/", viewport)
    page.get_by_label("Filter by name").fill("friend")
    page.wait_for_url("**/?q=friend")
    row = scroll_to(page, '#chats a[href="/c/12"]', "next")
    top = row.evaluate(GET_TOP_SCRIPT)
    row.click()
    page.wait_for_url("**/c/12")
    if viewport is PHONE:
        page.get_by_label("All conversations").click()
    else:
        expect_top_offset(row, top)
        expect(row).to_have_attribute("aria-current", "page")
        page.go_back()
    expect_top_offset(row, top)
    expect(page.get_by_label("Filter by name")).to_have_value("friend")
    for javascript_enabled in (True, False):
        expect(
            open_page("/c/3", java_script_enabled=javascript_enabled).locator("#chats [aria-current]")
        ).to_be_visible()


def test_sort_links_keep_filter(import_conversation, open_page):
    for name in ("Ada Lee", "Bo Lee", "Cy"):
        import_conversation(name, ["hi"])
    page = open_page("/contacts")
    page.get_by_label("Filter by name").fill("lee")
    expect(page.locator(".people b")).to_have_text(["Bo Lee", "Ada Lee"])
    page.get_by_role("link", name="A to Z").click()
    expect(page.locator(".people b")).to_have_text(["Ada Lee", "Bo Lee"])


def submit_twice(page, name):
    """Click the button `name` and send its request twice, as a fast double click does."""

    def duplicate_request(route):
        if route.request.method == "POST":
            route.fetch(max_redirects=0)
        route.continue_()

    page.route("**/*", duplicate_request)
    page.get_by_role("button", name=name).first.click()


@pytest.mark.parametrize("javascript_enabled", [True, False])
@pytest.mark.parametrize(
    "double_click",
    [submit_twice, lambda page, name: page.get_by_role("button", name=name).first.dblclick(delay=10)],
)
def test_double_click_is_idempotent_and_suggestions_stay_open(
    import_conversation, open_page, javascript_enabled, double_click
):
    for name in ("Ada Lee", "Bo Ito"):
        for source in ("signal", "telegram"):
            _, [message] = import_conversation(name, ["hi"], source=source)
    FactFactory(message=message, text="Rows")
    page = open_page("/contacts", java_script_enabled=javascript_enabled)
    page.get_by_text("2 pairs may be the same person").click()
    page.get_by_role("checkbox").first.check()
    double_click(page, "Merge")
    expect(page.locator(".notice")).to_have_text(re.compile(r"^\s*Merged"))
    expect(page.get_by_role("checkbox")).to_have_count(1)
    page.goto("/contacts")
    page.locator(".people a", has_text="Signal, Telegram").or_(
        page.locator(".people a", has_text="2 messages")
    ).click()
    double_click(page, "Split off")
    expect(page.locator(".notice")).to_have_text(re.compile(r"^\s*Split off"))
    page.goto("/fact/1")
    page.get_by_role("button", name="Dismiss").click()
    double_click(page, "Undo")
    expect(page.locator(".notice")).to_have_text("Restored.")


@pytest.mark.parametrize("javascript_enabled", [True, False])
def test_invalid_value_redisplays_form(import_conversation, open_page, javascript_enabled):
    import_conversation("Ada", ["hi"])
    page = open_page("/contact/1", java_script_enabled=javascript_enabled)
    page.get_by_text("Rename", exact=True).click()
    name_input = page.locator("form[action$=rename] [name=name]")
    name_input.fill("  ")
    name_input.press("Enter")
    expect(page.locator(".problem")).to_contain_text("A name needs")
    expect(page.locator("h1")).to_have_text("Ada")
    if javascript_enabled:
        expect(name_input).to_be_focused()
        expect(name_input).to_have_value("  ")


def test_tab_loads_no_messages_and_shortcuts_keep_working(ada, open_page):
    page = open_page("/c/1")
    last = page.locator(f"#m{ada[-1].id}")
    top = last.evaluate(GET_TOP_SCRIPT)
    for _ in range(25):  # more than the visible links
        page.keyboard.press("Tab")
        if page.locator("#facts :focus").count():
            break
    expect(page.locator("#facts :focus")).to_have_count(1)
    assert abs(last.evaluate(GET_TOP_SCRIPT) - top) < 2
    page.keyboard.press("f")
    expect(page.locator(".fact summary").first).to_be_focused()
    page.keyboard.press("d")
    expect(page.locator("[name=date]")).to_be_focused()
    page.keyboard.press("Escape")
    page.keyboard.press("PageUp")
    expect(last).not_to_be_in_viewport()


def test_failed_request_is_reported_and_retried(ada, import_conversation, open_page):
    import_conversation("Bo", ["hi"])
    page = open_page("/c/1")
    for pattern, trigger, loaded_selector in (
        (r"\?before=", lambda: page.keyboard.press("Home"), f"#m{ada[-61].id}"),
        (r"\?q=", lambda: page.get_by_label("Filter by name").fill("bo"), "#chats li:only-child"),
    ):
        page.route(re.compile(pattern), lambda route: route.fulfill(body="a proxy's page"), times=1)
        trigger()
        expect(page.locator("#offline")).to_be_visible()
        expect(page.locator(loaded_selector)).to_be_attached()
        expect(page.locator("#offline")).to_be_hidden()


@pytest.mark.parametrize("url", ["/search?q=line", "/search?person=Ada", "/search?in=1"])
def test_back_restores_search_position_and_j_continues_from_the_opened_result(ada, open_page, url):
    page = open_page(url)
    hit = scroll_to(page, "#hits li:nth-child(63) > a", "next")
    top = hit.evaluate(GET_TOP_SCRIPT)
    hit.click()
    expect(page.locator(".target")).to_be_in_viewport()
    page.go_back()
    expect_top_offset(hit, top)
    page.keyboard.press("j")
    expect(page.locator("#hits li:nth-child(64) > a")).to_be_focused()


def test_rotating_a_phone_keeps_the_message_in_view(import_conversation, open_page):
    _, messages = import_conversation("Ada", [f"line {n} " + "wraps differently " * 6 for n in range(300)])
    portrait, landscape = {"width": 390, "height": 844}, {"width": 844, "height": 390}
    page = open_page("/c/1", portrait)
    message = scroll_to(page, f"#m{messages[150].id}", "prev")
    expect(page).to_have_url(re.compile(rf"near={messages[150].id}$"))
    for viewport in (landscape, portrait):
        page.set_viewport_size(viewport)
        page.wait_for_timeout(300)  # longer than the delay after which the position is saved
        expect(message).to_be_in_viewport()
