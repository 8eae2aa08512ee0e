"""Browser tests of opening a search result."""

import pytest
from playwright.sync_api import expect

from tests.factories import ParsedMessageFactory


@pytest.mark.parametrize("javascript_enabled", [True, False])
@pytest.mark.parametrize("forwarded", [False, True])
def test_result_in_long_message_scrolls_to_highlight(
    import_conversation, open_page, javascript_enabled, forwarded
):
    long_text = "filler\n" * 200 + "no peanuts please" + "\nfiller" * 200
    long_message = (
        ParsedMessageFactory(body="", extras={"forwarded": True, "quoted": long_text})
        if forwarded
        else long_text
    )
    import_conversation("Ada", [*["before"] * 40, long_message, *["after"] * 40])
    page = open_page("/search", java_script_enabled=javascript_enabled)
    page.fill("main input[name=q]", "peanut")
    page.keyboard.press("Enter")
    page.click("#hits a")
    expect(page.locator(".target mark")).to_have_text("peanuts")
    expect(page.locator(".target mark")).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize(
    ("color_scheme", "ink"), [("light", "rgb(29, 31, 35)"), ("dark", "rgb(232, 233, 236)")]
)
def test_highlight_in_own_message_uses_the_page_text_colour(
    import_conversation, open_page, color_scheme, ink
):
    import_conversation("Ada", [ParsedMessageFactory(from_owner=True, body="no peanuts")])
    page = open_page("/c/1/at/1?q=peanuts", color_scheme=color_scheme)
    expect(page.locator(".mine mark")).to_have_css("color", ink)
