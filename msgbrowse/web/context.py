"""Request context for views: the app state, units of work, and validated query arguments."""

import logging
import re
from dataclasses import dataclass
from datetime import date
from typing import Any
from urllib.parse import urlencode

from flask import Flask, abort, current_app, g, redirect, request, url_for
from werkzeug import Response

from msgbrowse.errors import UserError
from msgbrowse.services.unit_of_work import UnitOfWork, UnitOfWorkFactory
from msgbrowse.web.live_settings import LiveSettings

logger = logging.getLogger(__name__)

_MAX_PAGE = 1_000_000
_MAX_INTEGER = 2**63 - 1
_LOCAL_URL = re.compile(r"/(?!/)[^\\\x00-\x20\x7f]*")


@dataclass(frozen=True)
class AppState:
    """The state that all requests share."""

    settings: LiveSettings
    uow_factory: UnitOfWorkFactory
    host: str


def init_app(app: Flask, state: AppState) -> None:
    """Store `state` on `app`, reload the settings before each request, and close its unit of work afterwards."""
    app.extensions["msgbrowse"] = state
    app.before_request(state.settings.refresh)
    app.after_request(_log_response)
    app.jinja_env.globals.update(live_settings=state.settings, build_page_url=build_page_url)

    @app.teardown_appcontext
    def close_read_uow(_: BaseException | None) -> None:
        if uow := g.pop("uow", None):
            uow.close()


def _log_response(response: Response) -> Response:
    """Log the route's pattern, not the URL, which can contain a query or a name."""
    logger.debug("%s: HTTP %d", request.url_rule, response.status_code)
    return response


def get_app_state() -> AppState:
    state: AppState = current_app.extensions["msgbrowse"]
    return state


def get_read_uow() -> UnitOfWork:
    """Return the request's read-only unit of work, so that the whole request sees one snapshot."""
    if "uow" not in g:
        g.uow = get_app_state().uow_factory.begin_read()
    uow: UnitOfWork = g.uow
    return uow


def begin_write() -> UnitOfWork:
    """Return a new writable unit of work, for use in a `with` block."""
    return get_app_state().uow_factory.begin_write()


def get_text_argument(name: str) -> str:
    """Return the query argument `name` with its whitespace collapsed; empty if it is absent."""
    return " ".join(request.args.get(name, "").replace("\x00", " ").split())


def parse_positive_int(text: str, max_value: int = _MAX_INTEGER) -> int:
    """Return `text` as an integer from 1 to `max_value`, or abort with 404."""
    if not re.fullmatch(r"[0-9]{1,19}", text) or not 0 < int(text) <= max_value:
        abort(404)
    return int(text)


def get_int_argument(name: str) -> int | None:
    return parse_positive_int(request.args[name]) if name in request.args else None


def get_page_argument(name: str = "page") -> int:
    return parse_positive_int(request.args.get(name, "1"), _MAX_PAGE)


def get_date_argument(name: str) -> date | None:
    """Return the query argument `name` as a date, or None if it is empty. Raise UserError if it is invalid."""
    text = get_text_argument(name)
    try:
        return date.fromisoformat(text) if text else None
    except ValueError:
        raise UserError("Write a date as YYYY-MM-DD, such as 2024-03-01.") from None


def build_page_url(**changes: object) -> str:
    """Return the current URL with the query arguments in `changes` replaced. A value of None removes one."""
    arguments = request.args.to_dict(flat=False) | {name: [value] for name, value in changes.items()}
    pairs = [
        (name, value) for name, values in arguments.items() for value in values if value not in (None, "")
    ]
    return f"{request.path}?{urlencode(pairs)}" if pairs else request.path


def get_referrer_path() -> str | None:
    """Return the path and query of the Referer header, or None if it is missing or from another host."""
    host, _, path = (request.referrer or "").partition("//")[2].partition("/")
    return f"/{path}" if host == request.host and _LOCAL_URL.fullmatch(f"/{path}") else None


def redirect_back(default: str, fragment: str = "") -> Response:
    """Redirect to the form's `next` field if it is a local URL, otherwise to `default`. Append `fragment`."""
    next_url = request.form.get("next", "")
    return redirect((next_url if _LOCAL_URL.fullmatch(next_url) else default) + fragment, 303)


def redirect_to_same_view[R: Response](view_arguments: dict[str, Any], response: R) -> R:
    """Turn `response` into a redirect to the current view with `view_arguments` and the same query, and return it."""
    query = f"?{request.query_string.decode('latin-1')}" if request.query_string else ""
    response.status_code, response.location = 302, url_for(request.endpoint or "", **view_arguments) + query
    response.set_data(b"")
    return response
