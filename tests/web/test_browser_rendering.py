"""Browser tests of how replies, attachments, reactions and names are rendered."""

import mimetypes

import pytest
from playwright.sync_api import expect

from msgbrowse.domain.records import ConversationKind
from msgbrowse.web import create_app
from tests.factories import FactFactory, ParsedMessageFactory
from tests.web.browser_fixtures import PHONE
from tests.web.media_files import write_image, write_voice_note


@pytest.mark.parametrize("source", ["telegram", "signal"])
def test_reply_quotes_and_links_to_its_target(import_conversation, open_page, source):
    first = ParsedMessageFactory(body="Hello")
    question = ParsedMessageFactory(ts=first.ts, body="Lunch on Friday?")
    reply_extras = {"reply": True, "reply_to": [question.ts, "Ada"]} if source == "telegram" else {}
    between = ParsedMessageFactory.build_batch(100)
    reply = ParsedMessageFactory(
        from_owner=True, body="Yes", extras={"quoted": question.body, **reply_extras}
    )
    orphan_reply = ParsedMessageFactory(extras={"quoted": "Never imported", "reply": True})
    import_conversation("Ada", [first, question, *between, reply, orphan_reply], source=source)
    page = open_page("/c/1")
    expect(page.locator(".mine blockquote")).to_have_text("Lunch on Friday?")
    page.get_by_role("link", name="Reply to").first.click()
    expect(page.locator(".target p")).to_have_text("Lunch on Friday?")
    page.go_back()
    page.get_by_role("link", name="Reply to").last.click()
    expect(page.locator(".notice")).to_contain_text("not in the archive")


def test_heic_photo_is_uncropped_and_caf_audio_plays(import_conversation, open_page, tmp_path):
    write_image(tmp_path / "IMG_1.HEIC", (400, 1280))
    write_voice_note(tmp_path / "Audio Message.caf")
    record = ParsedMessageFactory(extras={"attachments": ["IMG_1.HEIC", "Audio Message.caf"]})
    import_conversation("Ada", [record], source="imessage", media_root=tmp_path)
    page = open_page("/c/1")
    photo = page.locator(".photo img")
    expect(photo).to_have_js_property("naturalHeight", 640)
    expect(photo).to_have_js_property("naturalWidth", 200)
    expect(photo).to_have_css("object-fit", "contain")
    photo.hover()
    page.keyboard.press("x")  # browsers allow audio playback only after user interaction
    seconds = page.locator("audio").evaluate("async audio => { await audio.play(); return audio.duration; }")
    assert seconds == pytest.approx(1, abs=0.2)


def test_reaction_details_open_by_touch_and_keyboard(import_conversation, open_page):
    extras = {"reactions": [["Bo", "👍"], ["", "👍"], ["Cy", "Loved"]], "reaction_counts": {"👍": 1500}}
    import_conversation("Ada", [ParsedMessageFactory(extras=extras)])
    page = open_page("/c/1", PHONE, has_touch=True)
    expect(page.locator(".reactions span")).to_have_text(["👍 1,500", "❤️"])
    page.locator(".reactions summary").tap()
    expect(page.get_by_text("Bo and 1,499 not named")).to_be_visible()
    page = open_page("/c/1")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Cy", exact=True)).to_be_visible()


def test_touch_targets_are_at_least_44_pixels(import_conversation, open_page):
    _, [message] = import_conversation("Ada", ["hi"])
    FactFactory(message=message)
    page = open_page("/", PHONE, has_touch=True)
    for url in ("/c/1", "/c/1#facts", "/contact/1", "/contacts", "/fact/1", "/search"):
        page.goto(url)
        page.locator("details").evaluate_all("folds => folds.forEach(fold => fold.open = true)")
        for button in page.locator(":is(button, .button, .tool, .rail a):not(.skip):visible").all():
            box = button.bounding_box()
            assert min(box["width"], box["height"]) >= 44, (url, button.inner_text())


def test_signal_directory_names_are_formatted_and_distinguishable(import_conversation, open_page):
    import_conversation("NotetoSelf", [ParsedMessageFactory(from_owner=True)], kind=ConversationKind.SELF)
    import_conversation("None", ["hi"], kind=ConversationKind.MIXED)
    for directory_name in ("SamIto", "SamIto2"):
        import_conversation(directory_name, [ParsedMessageFactory(sender="SamIto")], peer_name="SamIto")
    import_conversation("MaryAnn", ["hi"], source="telegram")
    page = open_page("/c/4")
    expect(page.locator("#chats b")).to_have_text(
        ["MaryAnn", "Sam Ito", "Sam Ito", "Unnamed", "Note to Self"]
    )
    expect(page.locator("#chats li", has_text="SamIto2")).to_have_count(1)
    expect(page.locator(".chat header")).to_contain_text("SamIto2")
    expect(page.locator("#chats")).not_to_contain_text("None")
    page.locator("h1 a").click()
    expect(page.locator("h1")).to_have_text("Sam Ito")


def test_script_mime_type_ignores_system_registry(database, data_dir):
    mimetypes.add_type("text/plain", ".js")
    response = create_app(None, data_dir).test_client().get("/static/common.js", buffered=True)
    assert response.mimetype == "text/javascript"
