"""Require a login if the `password` setting is set."""

import hmac
import secrets
import time
from collections import deque
from dataclasses import dataclass, field

from flask import Blueprint, abort, current_app, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue

from msgbrowse.web.context import build_page_url, get_app_state, redirect_back
from msgbrowse.web.security import csrf, get_password, reject_cross_origin_request

blueprint = Blueprint("login", __name__)
# Login and logout must work from a page loaded before a restart, whose CSRF token is no longer valid.
csrf.exempt(blueprint)
blueprint.before_request(reject_cross_origin_request)

ATTEMPTS_PER_MINUTE = 10


@dataclass
class _LoginState:
    """The sessions that have logged in with `password`. Stored on the server, so logout revokes cookie copies."""

    password: str
    session_tokens: set[str] = field(default_factory=set)
    failure_times: deque[float] = field(default_factory=lambda: deque(maxlen=ATTEMPTS_PER_MINUTE))


def _get_login_state() -> _LoginState:
    password = get_password(get_app_state().settings.current)
    state: _LoginState | None = current_app.extensions.get("login_state")
    if state is None or state.password != password:  # changing the password ends all sessions
        state = current_app.extensions["login_state"] = _LoginState(password)
    return state


def _is_signed_in() -> bool:
    state = _get_login_state()
    return not state.password or session.get("token") in state.session_tokens


@blueprint.before_app_request
def require_login() -> ResponseReturnValue | None:
    """Redirect to the login page unless the request is for a static file or its session is logged in."""
    if request.endpoint == "static":
        return None
    if get_app_state().settings.password_pending:
        abort(503, f"{get_app_state().settings.problem} The reader stays locked until then.")
    if request.blueprint == blueprint.name or _is_signed_in():
        return None
    return redirect(url_for("login.sign_in", next=build_page_url() if request.method == "GET" else None), 303)


@blueprint.route("/login", methods=["GET", "POST"])
def sign_in() -> ResponseReturnValue:
    """Render the login form, or check the posted password and start a session. Failures are rate-limited."""
    if _is_signed_in():
        return redirect_back("/")
    if request.method != "POST":
        return render_template("login.html")
    state = _get_login_state()
    if len(state.failure_times) == ATTEMPTS_PER_MINUTE and time.monotonic() - state.failure_times[0] < 60:
        return render_template("login.html", problem="Too many attempts. Wait a minute."), 429
    submitted = request.form.get("password", "").strip()
    if not hmac.compare_digest(submitted.encode(errors="replace"), state.password.encode(errors="replace")):
        state.failure_times.append(time.monotonic())
        return render_template("login.html", problem="That is not the password."), 403
    session["token"] = secrets.token_urlsafe()
    state.session_tokens.add(session["token"])
    return redirect_back("/")


@blueprint.post("/logout")
def sign_out() -> ResponseReturnValue:
    # Keep the CSRF token in the session, so that forms in other tabs work after the next login.
    _get_login_state().session_tokens.discard(session.pop("token", ""))
    return redirect("/", 303)
