"""Fixtures that drive the import routes and wait for the background job."""

import io
import time

import pytest

from tests.web.home_data import extract_text

JOB_TIMEOUT_SECONDS = 120


@pytest.fixture
def wait_for_result(get_page):
    def poll_status():
        deadline = time.monotonic() + JOB_TIMEOUT_SECONDS
        while 'id="job-progress"' in (html := get_page("/import/status")):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return extract_text(html)

    return poll_status


@pytest.fixture
def submit_import(post_form, wait_for_result):
    """Return a function that posts to /import/`action` and returns the text of the job's result."""

    def submit_and_wait(action, **fields):
        post_form(f"/import/{action}", "/import", **fields)
        return wait_for_result()

    return submit_and_wait


@pytest.fixture
def upload_files(submit_import):
    def upload_files(files, **fields):
        return submit_import(
            "upload", files=[(io.BytesIO(content), name) for name, content in files.items()], **fields
        )

    return upload_files
