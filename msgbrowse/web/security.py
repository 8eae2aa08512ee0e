"""Protect against other sites and machines: Host header checks, CSRF tokens and response headers."""

import ipaddress
import secrets
import socket
import zlib
from contextlib import suppress
from urllib.parse import urlsplit

from flask import Flask, Response, abort, request
from flask_wtf.csrf import CSRFProtect

from msgbrowse.config import Settings, is_loopback
from msgbrowse.errors import UserError
from msgbrowse.web.context import get_app_state

_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; media-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",  # otherwise browsers resolve the hosts of unclicked links
    "X-Frame-Options": "DENY",
}
MAX_REQUEST_BYTES = 100_000
UPLOAD_PATH = "/contacts/address-book"
_EXPORT_UPLOAD_PREFIX = "/import/upload"
# Per request: enough for a few thousand vCards with photos. The browser scripts upload exports in chunks.
MAX_UPLOAD_BYTES = 100 * 1024**2

csrf = CSRFProtect()


def init_app(app: Flask, settings: Settings) -> None:
    """Configure the session cookie and the request size limit, and register the Host, CSRF and header hooks."""
    app.config.update(
        SECRET_KEY=secrets.token_bytes(32),  # never stored, so a restart ends all sessions
        # Cookies ignore ports, so two archives on one machine need two names.
        SESSION_COOKIE_NAME=f"msgbrowse-{zlib.crc32(bytes(settings.data_dir)):x}",
        SESSION_COOKIE_SAMESITE="Lax",
        WTF_CSRF_TIME_LIMIT=None,
        MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES,
    )
    app.before_request(_check_host)
    app.before_request(_raise_upload_limit)  # must precede the CSRF check, which reads the request body
    csrf.init_app(app)
    app.after_request(_add_security_headers)


def reject_cross_origin_request() -> None:
    """Require a CSRF token only if the Origin header differs from Host. For forms that accept stale tokens."""
    if request.headers.get("Origin", request.host).rpartition("//")[2] != request.host:
        csrf.protect()  # behind a proxy that rewrites Host, a same-site form still has a valid token


def get_password(settings: Settings) -> str:
    return settings.password.get_secret_value() if settings.password else ""


def require_password(host: str, settings: Settings) -> None:
    """Raise UserError if `host` is not a loopback address and no password is set."""
    if not (is_loopback(host) or get_password(settings)):
        raise UserError(
            f"Other machines could read your messages at {host}. "
            "Set `password` in config.yaml (or MSGBROWSE_PASSWORD), or listen on 127.0.0.1."
        )


def _check_host() -> None:
    """Abort with 400 unless the Host header names this machine. This prevents DNS rebinding."""
    settings = get_app_state().settings.current
    try:
        name = urlsplit(f"//{request.host}").hostname or ""
    except ValueError:
        name = ""
    if not (is_loopback(name) or (get_password(settings) and _is_this_machine(name))):
        abort(400, "This server does not answer to that host name. Open the address that it printed.")
    require_password(get_app_state().host, settings)  # the password may have been removed since startup


def _raise_upload_limit() -> None:
    if request.path == UPLOAD_PATH or request.path.startswith(_EXPORT_UPLOAD_PREFIX):
        request.max_content_length = MAX_UPLOAD_BYTES


def _is_this_machine(name: str) -> bool:
    with suppress(ValueError):
        return bool(ipaddress.ip_address(name))  # DNS rebinding needs a host name, so IP literals are safe
    hostname = socket.gethostname().lower()
    short_hostname = hostname.partition(".")[0]
    return name in (get_app_state().host.lower(), hostname, short_hostname, f"{short_hostname}.local")


def _add_security_headers(response: Response) -> Response:
    response.headers.update(_SECURITY_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response
