import html
import re

import pytest

from msgbrowse.web import create_app
from tests.factories import ConversationFactory, ParsedMessageFactory, list_stored_messages
from tests.web.browser_fixtures import browser, open_page  # noqa: F401 (fixtures)
from tests.web.import_fixtures import submit_import, upload_files, wait_for_result  # noqa: F401 (fixtures)


@pytest.fixture
def app(database, data_dir):
    app = create_app(None, data_dir)
    app.testing = True
    return app


@pytest.fixture
def client(app):
    return app.test_client()


@pytest.fixture
def get_page(client):
    """Return a function that fetches a URL, asserts the response's `status`, and returns the HTML."""

    def fetch_page(url, status=200):
        response = client.get(html.unescape(url), follow_redirects=True)
        assert response.status_code == status
        return response.text

    return fetch_page


@pytest.fixture
def post_form(client, get_page):
    """Return a function that posts a form with the CSRF token of the page `via`, and returns the final HTML."""

    def submit_form(url, via, status=200, **fields):
        token = re.search(r'name="csrf_token" value="([^"]+)"', get_page(via))[1]
        response = client.post(url, data={"csrf_token": token, **fields}, follow_redirects=True)
        assert response.status_code == status
        return response.text

    return submit_form


@pytest.fixture
def import_conversation(uow_factory):
    """Return a function that imports texts or parsed messages, and returns the conversation and its messages."""

    def import_conversation(name, lines, **fields):
        records = [
            ParsedMessageFactory(sender=name, body=line) if isinstance(line, str) else line for line in lines
        ]
        conversation = ConversationFactory(name=name, messages=records, **fields)
        return conversation, list_stored_messages(conversation)

    return import_conversation
