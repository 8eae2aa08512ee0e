"""Fixtures that open the web app in Chromium. A console error or a request to another origin fails the test."""

import os
import shutil
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from werkzeug.serving import make_server

BROWSER_EXECUTABLES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    Path(os.environ.get("PROGRAMFILES", ""), "Google/Chrome/Application/chrome.exe"),
    Path(os.environ.get("LOCALAPPDATA", ""), "Google/Chrome/Application/chrome.exe"),
    Path(os.environ.get("PROGRAMFILES(X86)", ""), "Microsoft/Edge/Application/msedge.exe"),
)
OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-pings",
]
DESKTOP, PHONE = {"width": 1300, "height": 800}, {"width": 320, "height": 640}


@pytest.fixture(scope="module")
def browser():
    executable = next(filter(None, (shutil.which(str(name)) for name in BROWSER_EXECUTABLES)), None)
    if executable is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("No Chromium, Chrome or Edge is installed.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=OFFLINE_FLAGS)


@pytest.fixture
def open_page(browser, app):
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    origin = f"http://127.0.0.1:{server.port}"
    errors = []
    with ExitStack() as stack:
        stack.callback(server.shutdown)

        def open_page(url, viewport=DESKTOP, **options):
            context = stack.enter_context(browser.new_context(base_url=origin, viewport=viewport, **options))
            page = context.new_page()
            page.on("console", lambda message: message.type == "error" and errors.append(message.text))
            page.on("pageerror", lambda error: errors.append(error))
            page.on("request", lambda request: request.url.startswith(origin) or errors.append(request.url))
            page.goto(url)
            return page

        yield open_page
    assert errors == []
