"""Error handlers. Each error names the next step, on the submitted form's page or on an error page."""

from flask import Flask, flash, g, redirect, render_template, request
from flask.typing import ResponseReturnValue
from flask_wtf.csrf import CSRFError
from werkzeug.exceptions import HTTPException

from msgbrowse.errors import NotFoundError, StorageError, UserError
from msgbrowse.web.context import get_referrer_path

_NOT_FOUND_ADVICE = "There is nothing at this address. It may have been merged, pruned or mistyped."
_MAX_FLASH_LENGTH = 500  # characters; flashed messages are stored in a cookie


def init_app(app: Flask) -> None:
    app.register_error_handler(HTTPException, _handle_http_error)
    app.register_error_handler(UserError, _handle_user_error)


def _handle_http_error(error: HTTPException) -> tuple[str, int]:
    """Render an error page with the status of `error`, and advice for the common ones."""
    if isinstance(error, CSRFError):
        return _render_error_page(
            400, "Nothing was changed", "That page is out of date. Go back, reload it and try again."
        )
    if error.code == 404:
        return _render_error_page(404, "Not found", _NOT_FOUND_ADVICE)
    if error.code == 500:
        return _render_error_page(
            500, "Something went wrong", "The terminal that runs `msgbrowse serve` has the details."
        )
    return _render_error_page(error.code or 400, error.name, error.description or "")


def _handle_user_error(error: UserError) -> ResponseReturnValue:
    """Redirect a rejected form back to its page with the error flashed. Otherwise render an error page."""
    if isinstance(error, NotFoundError):
        return _render_error_page(404, "Not found", _NOT_FOUND_ADVICE)
    if request.method == "POST" and (form_url := get_referrer_path()):
        g.form_rejected = True
        flash(str(error)[:_MAX_FLASH_LENGTH], "problem")
        return redirect(form_url, 303)
    return _render_error_page(
        503 if isinstance(error, StorageError) else 400, "That did not work", str(error)
    )


def _render_error_page(status: int, title: str, advice: str) -> tuple[str, int]:
    return render_template("error.html", status=status, title=title, advice=advice), status
