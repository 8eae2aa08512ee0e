"""Browser tests of the main user flows."""

import re

import pytest
from playwright.sync_api import expect

from msgbrowse.domain.timestamps import truncate_to_day
from tests.factories import FactFactory
from tests.web.browser_fixtures import PHONE


@pytest.fixture
def ada(import_conversation):
    """A long conversation with a fact from its middle."""
    lines = [f"line {n}" for n in range(300)]
    lines[150] = "I have been vegetarian for years"
    _, messages = import_conversation("Ada", lines)
    FactFactory(message=messages[150], text="Is vegetarian", category="preferences")
    return messages


@pytest.mark.parametrize("javascript_enabled", [True, False])
def test_citation_link_shows_message_and_fact(ada, open_page, javascript_enabled):
    page = open_page("/c/1", java_script_enabled=javascript_enabled)
    expect(page.locator(f"#m{ada[-1].id}")).to_be_in_viewport()
    page.locator("#facts .cite").click()
    expect(page).to_have_url(re.compile(f"/c/1/at/{ada[150].id}$"))
    expect(page.locator(".target")).to_contain_text("vegetarian for years")
    expect(page.locator(".target")).to_be_in_viewport(ratio=0.9)
    expect(page.locator("#facts blockquote")).to_be_in_viewport()


def test_phone_layout_overlays_facts_and_does_not_overflow(ada, import_conversation, open_page):
    import_conversation("W" * 120, ["vegetarian " + "w" * 300])
    page = open_page("/c/1", PHONE)
    expect(page.locator("#facts")).to_be_hidden()
    page.get_by_role("link", name="Facts").click()
    page.locator("#facts .cite").click()
    expect(page.locator(".target")).to_be_in_viewport()
    expect(page.locator("#facts")).to_be_hidden()
    for url in (
        "/",
        "/c/2",
        "/contacts",
        "/contact/2",
        "/contact/2/merge",
        "/fact/1",
        "/search?q=vegetarian&in=2",
    ):
        page.goto(url)
        assert page.evaluate("document.body.scrollWidth") <= PHONE["width"], url


def test_infinite_scroll_loads_both_directions_without_layout_shift(ada, open_page):
    page = open_page(f"/c/1/at/{ada[150].id}")
    for end, rel in (("first", "prev"), ("last", "next")):
        while page.locator(f"#transcript [rel={rel}]").count():
            drift = page.evaluate(
                """async (end) => {
                    const edge = () => [...document.querySelectorAll(".msg")].at(end === "first" ? 0 : -1);
                    const message = edge();
                    message.scrollIntoView({ block: "center" });
                    const top = message.getBoundingClientRect().top;
                    const more = `#transcript [rel=${end === "first" ? "prev" : "next"}]`;
                    while (edge() === message && document.querySelector(more)) await new Promise(requestAnimationFrame);
                    return Math.abs(message.getBoundingClientRect().top - top);
                }""",
                end,
            )
            assert drift < 2
    assert page.locator(".msg").evaluate_all("all => all.map(m => m.id)") == [f"m{m.id}" for m in ada]
    assert page.locator("#transcript h2").count() == len({truncate_to_day(message.ts) for message in ada})


def test_fact_correction_preserves_transcript_scroll_position(ada, open_page):
    page = open_page("/c/1")
    page.locator(f"#m{ada[270].id}").scroll_into_view_if_needed()
    page.get_by_text("Is vegetarian").click()
    page.get_by_role("button", name="Dismiss").click()
    expect(page.locator("#facts")).to_be_hidden()
    page.get_by_role("button", name="Undo").click()
    page.get_by_text("Is vegetarian").click()
    expect(page.locator(f"#m{ada[270].id}")).to_be_in_viewport()
    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Wording").fill("Eats no meat")
    page.get_by_label("Category").select_option("health")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("link", name="Ada").click()
    expect(page.locator("[data-section=health]")).to_contain_text("Eats no meat")


def test_merge_and_split_contacts(ada, import_conversation, open_page):
    _, [message] = import_conversation("+12025550111", ["I row"], source="imessage")
    FactFactory(message=message, text="Rows")
    page = open_page("/contact/1")
    page.get_by_role("link", name="Merge…").click()
    page.get_by_role("button", name="Merge +12025550111").click()
    expect(page.locator(".fact bdi")).to_have_text(["Is vegetarian", "Rows"])
    page.get_by_role("button", name="Split off +12025550111").click()
    expect(page.locator(".fact bdi")).to_have_text(["Rows"])


def test_filter_and_search_by_keyboard(ada, import_conversation, open_page):
    import_conversation("Bo", ["hi"])
    page = open_page("/")
    page.keyboard.type("/ad")
    expect(page.locator("#chats b")).to_have_text(["Ada"])
    for key in ("Escape", "j", "Enter"):
        page.keyboard.press(key)
    page.wait_for_url("**/c/1")
    page.keyboard.press("s")
    expect(page.get_by_label("Search messages and facts")).to_be_focused()
    page.keyboard.type("VEGETARIAN\n")
    expect(page.locator("mark")).to_have_text(["vegetarian", "vegetarian"])
    page.locator("#hits a").click()
    expect(page.locator(".target")).to_be_in_viewport()
