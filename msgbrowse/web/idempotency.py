"""Make form submission idempotent: a duplicate from a double click gets the first submission's response."""

import secrets
import threading
from dataclasses import dataclass, field

from flask import Flask, Response, g, redirect, request, session
from flask.typing import ResponseReturnValue

_FLASHES_KEY = "_flashes"  # Flask's session key for flashed messages


@dataclass
class _LastSubmission:
    """The most recent form submission and its response."""

    submission: object = None
    redirect_url: str = ""
    flashes: list[tuple[str, str]] = field(default_factory=list)


def init_app(app: Flask) -> None:
    """Register the request hooks. Call after the login and CSRF checks, so that duplicates must pass them too."""
    submission_lock, last_submission = threading.Lock(), _LastSubmission()
    app.jinja_env.globals["get_page_id"] = _get_page_id

    @app.before_request
    def replay_duplicate() -> ResponseReturnValue | None:
        """Take the submission lock, and answer a repeat of the last submission with its redirect and notices."""
        # A login response sets a cookie, which the duplicate request must also receive.
        if request.method != "POST" or request.blueprint == "login" or "page_id" not in request.form:
            return None
        submission_lock.acquire()  # the duplicate may arrive while the first request is running
        g.submission = (request.full_path, list(request.form.items(multi=True)))
        if g.submission != last_submission.submission:
            return None
        # the browser may have discarded the first cookie
        session[_FLASHES_KEY] = list(last_submission.flashes)
        return redirect(last_submission.redirect_url, 303)

    @app.after_request
    def record_response(response: Response) -> Response:
        """Remember this submission with its redirect and notices, if it succeeded."""
        if "submission" in g:
            succeeded = response.status_code == 303 and "form_rejected" not in g
            last_submission.submission = g.submission if succeeded else None
            last_submission.redirect_url, last_submission.flashes = (
                response.location or "",
                list(session.get(_FLASHES_KEY, ())),
            )
        return response

    @app.teardown_request
    def release_lock(_: BaseException | None) -> None:
        if g.pop("submission", None):
            submission_lock.release()


def _get_page_id() -> str:
    """Return an ID unique to this rendering, so that the same action on a later page is not a duplicate."""
    page_id: str = g.setdefault("page_id", secrets.token_urlsafe(6))
    return page_id
