"""Every page has text contrast of 4.5:1 in both colour schemes, works by keyboard, and fits a phone.

The pages are discovered: a crawler starts at every GET route and follows the links. Chromium then opens only as
many of them as it takes to see every route and every combination of element and classes.
"""

import threading
from collections import Counter, deque
from datetime import date, datetime, timedelta
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import parse_qs, urldefrag, urljoin, urlsplit

import pytest
from filelock import FileLock

from msgbrowse.domain.records import ConversationKind, FactRelation
from msgbrowse.domain.topics import TOPICS
from msgbrowse.services.extraction_status import READING_STAGE, publish_status
from msgbrowse.sources import Export
from tests.exports import format_whatsapp_chat
from tests.factories import FactFactory, ParsedMessageFactory, store_fact_link
from tests.web.browser_fixtures import DESKTOP, PHONE
from tests.web.import_fixtures import JOB_TIMEOUT_SECONDS
from tests.web.media_files import write_image

CHECKS_SCRIPT = Path(__file__).with_name("accessibility.js")
MAX_CRAWLED_PER_ROUTE = 8  # for each set of query argument names
# Pages that only a submitted search form or a typing error leads to.
UNLINKED_URLS = ("/search?q=bees", "/search?q=who keeps bees", "/search?q=zzz", "/contacts?q=zzz", "/?q=zzz")


class PageParser(HTMLParser):
    """Collects a page's link targets, and each element's tag and classes."""

    def __init__(self, html):
        super().__init__()
        self.links, self.features = [], set()
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        self.features.add((tag, attributes.get("class"), attributes.get("type")))
        if url := attributes.get("href") or attributes.get("src"):
            self.links.append(url)


def crawl_pages(app):
    """Return the features of each HTML page by URL, and the endpoints that answered without an error."""
    client, routes = app.test_client(), app.url_map.bind("localhost")
    rules = [rule for rule in app.url_map.iter_rules() if "GET" in rule.methods]
    # A route without a link to it is tried with 1 for each ID.
    guesses = [
        rule.build(dict.fromkeys(rule.arguments, 1))[1]
        for rule in rules
        if rule.rule.count("<id:") == len(rule.arguments)
    ]
    queue, seen_urls = deque([*guesses, *UNLINKED_URLS]), set()
    visit_counts, features_by_url, endpoints = Counter(), {}, set()
    while queue:
        url = queue.popleft()
        parts = urlsplit(url)
        if url in seen_urls or parts.netloc or parts.scheme or not routes.test(parts.path):
            continue
        seen_urls.add(url)
        endpoint, _ = routes.match(parts.path)
        route_key = (endpoint, *sorted(parse_qs(parts.query)))
        visit_counts[route_key] += 1
        if visit_counts[route_key] > MAX_CRAWLED_PER_ROUTE:
            continue
        response = client.get(url, buffered=True)
        assert response.status_code < 500, url
        if response.status_code < 400:
            endpoints.add(endpoint)
        if response.status_code == 200 and response.mimetype == "text/html":
            parser = PageParser(response.text)
            features_by_url[url] = parser.features | {endpoint}
            queue += (urldefrag(urljoin(url, link)).url for link in parser.links)
    return features_by_url, endpoints


def select_covering_urls(features_by_url):
    """Return a small set of URLs whose pages together have every feature."""
    uncovered, urls = set().union(*features_by_url.values()), []
    while uncovered:
        urls.append(max(features_by_url, key=lambda url: len(features_by_url[url] & uncovered)))
        uncovered -= features_by_url[urls[-1]]
    return urls


def audit_page(page):
    """Return the problems of the open page, each with the layout and colour scheme that first showed it."""
    page.evaluate(CHECKS_SCRIPT.read_text())
    page.keyboard.press("Tab")
    page.evaluate("accessibility.openAllDetails()")
    problems = {}
    for layout, viewport in {"phone": PHONE, "desktop": DESKTOP}.items():
        page.set_viewport_size(viewport)
        for problem in page.evaluate("accessibility.findLayoutProblems()"):
            problems.setdefault(problem, layout)
        for color_scheme in ("dark", "light"):
            page.emulate_media(color_scheme=color_scheme)
            for problem in page.evaluate("accessibility.findLowContrast()"):
                problems.setdefault(problem, f"{layout}, {color_scheme}")
    return problems


class Auditor:
    """Audits pages in one tab, and keeps each distinct problem once, with the first page that had it."""

    def __init__(self, page):
        self.page, self.problems = page, {}

    def audit_url(self, url=None):
        """Audit the page at `url`, or the open page."""
        if url:
            self.page.goto(url)
        for problem, conditions in audit_page(self.page).items():
            self.problems.setdefault(problem, f"{url or self.page.url} ({conditions})")

    def assert_no_problems(self):
        assert not self.problems, "\n".join(f"{url}: {problem}" for problem, url in self.problems.items())


@pytest.fixture
def auditor(open_page, monkeypatch, tmp_path):
    """An Auditor with the home page open."""
    monkeypatch.setenv("HOME", str(tmp_path))  # the directory picker starts there
    return Auditor(open_page("/"))


@pytest.fixture
def varied_archive(import_conversation, sql, configure, tmp_path):
    """An archive with every kind of conversation, message and fact that has a style of its own."""
    write_image(tmp_path / "export/hive.png", (40, 30))
    (tmp_path / "export/notes.pdf").write_bytes(b"%PDF")
    start = datetime.now().replace(microsecond=0) - timedelta(days=3)

    def build_messages(*lines):
        fields = [{"body": line} if isinstance(line, str) else line for line in lines]
        return [
            ParsedMessageFactory(ts=(start + timedelta(minutes=index)).isoformat(), **message)
            for index, message in enumerate(fields)
        ]

    rich_extras = {
        "quoted": "Do you still keep bees?",
        "reply": True,
        "preview": "Beekeeping for beginners",
        "edited": True,
        "earlier": ["bees at example.com"],
        "reactions": [["Ada", "👍"], ["Me", "👍"]],
        "attachments": ["hive.png", "notes.pdf", "missing.jpg", None],
    }
    birthday = date.today() + timedelta(days=9)
    topics = {
        "I keep bees": "hobby",
        "I live in Leeds": "home",
        "I moved to York": "home",
        "I am allergic to peanuts": "allergy",
        f"My birthday is on {birthday.day} {birthday:%B}": "birthday",
        "I run a marathon next month": "event",
        "I would love a new smoker": "wish",
        "I like mushrooms": "taste",
        "I have asthma": "condition",
    }
    _, messages = import_conversation(
        "Ada",
        build_messages(
            *topics,
            {"body": "bees at https://example.com", "extras": rich_extras},
            {"body": "bees at https://example.com", "extras": rich_extras, "from_owner": True},
            {"body": "", "extras": {"quoted": "Forwarded words", "forwarded": True}, "from_owner": True},
            {"notice": True},
        ),
        media_root=tmp_path / "export",
    )
    for message, (text, topic) in zip(messages, topics.items(), strict=False):
        FactFactory(message=message, text=text, category=TOPICS[topic].category)
        sql("UPDATE contact_facts SET topic = ? WHERE fact = ?", topic, text)
    FactFactory(
        message=messages[0], text="Has a doubtful allergy", category="health", rejection_reason="unsupported"
    )
    FactFactory(message=messages[0], text="Is busy today", rejection_reason="passing")
    store_fact_link(2, 3, FactRelation.CHANGED)
    import_conversation("Ada", ["Also here, with bees"], source="whatsapp")
    import_conversation("Noor", ["A private line about bees"])
    import_conversation("Maybe a group", ["Who is in here?"], kind=ConversationKind.UNSURE)
    import_conversation("72404", ["Your code is 123456"], source="sms", native_id="72404")
    import_conversation(
        "Old friend", [ParsedMessageFactory(sender="Old friend", from_owner=n % 2) for n in range(60)]
    )
    senders = ["Ada", "Noor", *(f"Member {letter}" for letter in "ABCDEFGHIJKL")]  # for every hue
    for name in ("Family", "Choir"):
        import_conversation(name, [ParsedMessageFactory(sender=sender) for sender in senders], group=True)
    configure("journal: {exclude_conversations: [Noor, Nobody]}\nfacts: {groups: [Family]}")


def test_every_page_is_accessible(varied_archive, app, auditor, post_form, data_dir):
    post_form("/fact/8/dismiss", "/contact/1")
    post_form("/fact/1/pin", "/contact/1")
    post_form("/contact/1/facts", "/contact/1", text="Has a red bicycle")
    features_by_url, endpoints = crawl_pages(app)
    expected_endpoints = {rule.endpoint for rule in app.url_map.iter_rules() if "GET" in rule.methods}
    # This download is no page, and is refused because the exclude entry "Nobody" matches no contact.
    expected_endpoints.remove("facts.download_calendar")
    assert expected_endpoints - endpoints == set(), "varied_archive lacks the data for a link to these routes"
    for url in select_covering_urls(features_by_url):
        auditor.audit_url(url)
    with publish_status(data_dir, lambda *_: None) as report_progress:
        report_progress(READING_STAGE, 1200, 5000)
        for url in ("/", "/contact/1"):
            auditor.audit_url(url)
    auditor.assert_no_problems()


def test_import_states_are_accessible(auditor, upload_files, submit_import, post_form, data_dir, monkeypatch):
    auditor.audit_url()  # the empty home page
    senders = [f"Member {letter}" for letter in "ABCDEFGHIJ"]
    chats = {sender: format_whatsapp_chat(sender, [sender, "Rob"]) for sender in senders}
    chats["Club"] = format_whatsapp_chat("Club", senders)
    chats["Zoe"] = format_whatsapp_chat("Zoe", ["Zoe", "Rob"], "04/03/2025")
    files = {f"WhatsApp Chat with {title}.txt": text.encode() for title, text in chats.items()}
    with FileLock(data_dir / "import.lock"):
        upload_files(files | {"facebook-rob.zip": b"cut off", "orphaned.html": b""})
    auditor.audit_url("/import/status")  # failed

    may_continue, parse_conversations = threading.Event(), Export.parse_conversations

    def parse_after_audit(*args):
        assert may_continue.wait(JOB_TIMEOUT_SECONDS)
        return parse_conversations(*args)

    monkeypatch.setattr(Export, "parse_conversations", parse_after_audit)
    post_form("/import/resume", "/import")
    auditor.audit_url("/import/status")  # running
    may_continue.set()
    auditor.page.get_by_role("heading", name="Which one is you?").wait_for()
    auditor.audit_url()
    submit_import("answer", date_order="dmy", **{"owner-whatsapp": "Rob"})
    auditor.audit_url("/import/status")  # finished
    auditor.assert_no_problems()


def test_notices_errors_and_login_are_accessible(auditor, import_conversation, configure):
    page = auditor.page
    _, messages = import_conversation("Ada", ["I keep bees"])
    FactFactory(message=messages[0], text="Keeps bees")
    page.goto("/fact/1")
    page.get_by_role("button", name="Dismiss").first.click()
    page.get_by_role("button", name="Undo").wait_for()
    auditor.audit_url()

    configure("listen_addr: [")
    page.route("**/c/9", lambda route: route.fulfill(response=route.fetch(), status=200))  # no console error
    auditor.audit_url("/c/9")
    auditor.audit_url("/contacts")
    assert page.locator(".banner:visible").count() == 1

    configure("password: a long phrase")
    auditor.audit_url("/login")
    page.get_by_label("Password").fill("a long phrase")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Lock").wait_for()
    auditor.audit_url()
    auditor.assert_no_problems()


def test_audit_detects_each_kind_of_problem(browser):
    with browser.new_page() as page:
        page.set_content(
            """<style>button { outline: none } i { color: #767676 }
            @media (prefers-color-scheme: dark) { body { background: #000; color: #fff } b { color: #444 } }</style>
            <b>dark only</b> <i>4.54 on white, 4.62 on black</i> <u style="opacity: 0.3">faded</u> <button></button>
            <a href="/" tabindex="-1" style="color: inherit">link</a> <s style="cursor: pointer">click</s>
            <p style="width: 400px">wide</p> <p style="width: 9px; overflow-wrap: anywhere">narrow</p>"""
        )
        problems = audit_page(page)
    assert {problem.replace("html > body > ", "") for problem in problems} == {
        "contrast of 2.16 in b",
        "contrast of 2.46 in u",
        "contrast of 2.11 in u",
        "broken word in p",
        "no name: button",
        "no visible focus: button",
        "not reachable by Tab: a",
        "only for a mouse: s",
        "the page is 408 pixels wide",
    }
