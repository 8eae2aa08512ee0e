"""Browser tests of a new user's first steps."""

import os
import re

import pytest
from playwright.sync_api import expect

from tests.exports import build_chat_zip, format_whatsapp_chat, write_whatsapp_chats

IMPORT_TIMEOUT_MS = 60_000
PRIYA_CHAT = """\
25/03/2025, 09:00 - Robin Vale: Lunch on Friday?
25/03/2025, 09:01 - Priya Nair: Yes please
25/03/2025, 09:02 - Priya Nair: I am allergic to peanuts
25/03/2025, 09:03 - Robin Vale: I moved to Leeds last year
"""


@pytest.fixture
def database(data_dir):
    """No database: the server creates it in an empty data directory."""
    assert not data_dir.exists()


def wait_for_heading(page, text):
    expect(page.get_by_role("heading", level=1)).to_have_text(text, timeout=IMPORT_TIMEOUT_MS)


def drop_paths(page, *paths):
    """Drag `paths` from the file manager onto the page."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [*map(str, paths)], "dragOperationsMask": 1}
    for event in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": event, "x": 600, "y": 300, "data": data})


def test_new_user_gets_from_empty_data_directory_to_cited_facts(open_page, cli, model, tmp_path, data_dir):
    downloads = tmp_path / "phone"
    downloads.mkdir()
    (downloads / "WhatsApp Chat with Priya Nair.txt").write_text(PRIYA_CHAT)
    (downloads / "WhatsApp Chat with Choir.txt").write_text(
        format_whatsapp_chat("Choir", ["Ana", "Rob", "Bo"])
    )

    page = open_page("/")
    page.locator("summary", has_text="WhatsApp").click()
    expect(page.get_by_text("Export chat", exact=True)).to_be_visible()
    with page.expect_file_chooser() as chooser:
        page.get_by_label("Choose files").press("Enter")
    chooser.value.set_files(sorted(downloads.iterdir()))

    wait_for_heading(page, "Which one is you?")
    page.reload()
    page.get_by_role("checkbox", name="Rob").press("Space")
    page.get_by_role("button", name="Continue").press("Enter")
    wait_for_heading(page, "Added 7 messages")
    expect(page.get_by_text("msgbrowse facts")).to_be_visible()
    assert model.calls == []

    cli("facts")  # the scripted endpoint stands in for the model that --local starts
    assert not [line for line in model.sent_lines if "Leeds" in line or "Choir" in line]

    page.get_by_role("link", name="Open your chats").click()
    page.get_by_role("navigation", name="Main").get_by_role("link", name="People").click()
    page.get_by_role("link", name="Priya Nair").first.click()
    page.get_by_text("allergic to peanuts").first.wait_for()
    page.locator("a.cite:visible").first.click()
    page.wait_for_url(re.compile(r"/c/\d+/at/\d+$"))
    expect(page.locator(".target")).to_contain_text("I am allergic to peanuts")
    assert not (data_dir / "config.yaml").exists()


def test_dropped_directory_arrives_whole(open_page, tmp_path, sql):
    export = write_whatsapp_chats(tmp_path / "chats/2025", Bo=["Bo", "Rob"]).parent
    picture = os.urandom(17_000_000)  # three chunks
    for name, content in build_chat_zip("Ana", picture=picture).items():
        (export / name).write_bytes(content)
    (export / "z-empty.log").touch()
    page = open_page("/")
    drop_paths(page, export)
    wait_for_heading(page, "Added 5 messages")
    [(message_id,)] = sql("SELECT id FROM messages WHERE extras LIKE '%attachments%'")
    assert page.request.get(f"/media/{message_id}/0").body() == picture


def test_cancelled_upload_leaves_no_copy(open_page, tmp_path, data_dir):
    export = write_whatsapp_chats(tmp_path / "chats", Bo=["Bo", "Rob"])
    page = open_page("/")
    stalled_requests = []
    page.route("**/chunk", lambda route: stalled_requests.append(route))
    with page.expect_request("**/chunk"):
        drop_paths(page, export)
    assert len(list((data_dir / ".uploads").iterdir())) == 1
    with page.expect_response("**/cancel"):
        page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("Drop files or a folder here")).to_be_visible()
    assert list((data_dir / ".uploads").iterdir()) == []
    stalled_requests[0].abort("aborted")


def test_picking_and_uploading_work_without_javascript(open_page, tmp_path):
    export = write_whatsapp_chats(tmp_path / "chats", Bo=["Bo", "Rob"], Cy=["Cy", "Rob", "Cy"])
    page = open_page("/", java_script_enabled=False)
    page.get_by_label("Choose files").set_input_files(export / "WhatsApp Chat with Bo.txt")
    page.get_by_role("button", name="Import").click()
    wait_for_heading(page, "Added 2 messages")
    page.goto(f"/import/browse?path={tmp_path}")
    page.get_by_role("link", name="chats", exact=True).click()
    page.get_by_role("button", name="Import this folder").click()
    wait_for_heading(page, "Added 3 messages")
