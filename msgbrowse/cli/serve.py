"""The `msgbrowse serve` command."""

import gc
import logging
import socket
import threading
lazy import webbrowser

import click
lazy from waitress.server import create_server

from msgbrowse.cli.common import AppContext, format_examples, print_sanitized
from msgbrowse.errors import UserError
lazy from msgbrowse.config import build_local_url, split_address
lazy from msgbrowse.web import create_app
lazy from msgbrowse.web.security import MAX_UPLOAD_BYTES, require_password

_THREAD_COUNT = 8


@click.command(epilog=format_examples("serve --open", "serve --listen-addr 127.0.0.1:9000"))
@click.option(
    "--listen-addr",
    metavar="HOST:PORT",
    help="Default: the listen_addr setting. Port 0 selects a free one. Any host but loopback needs a password.",
)
@click.option("--open", "open_browser", is_flag=True, help="Open the reader in your browser.")
@click.pass_obj
def serve(app: AppContext, listen_addr: str | None, open_browser: bool) -> None:
    """Read and search the archive in your browser. This never calls the model."""
    try:
        host, port = split_address(listen_addr or app.settings.listen_addr)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--listen-addr") from None
    require_password(host, app.settings)
    app.uow_factory.database.get_revision()  # open the database here, where migration progress is displayed
    # Bind first: `create_app` deletes unfinished uploads, which may belong to the server that has this address.
    with _create_listener(host, port) as listener:
        web_app = create_app(app.config_file, app.data_dir, host=host)
        for name in web_app.jinja_env.list_templates():  # precompile, so that the first request is fast
            web_app.jinja_env.get_template(name)
        gc.freeze()  # otherwise each full collection delays a request by scanning every loaded module
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # brief request queuing is normal
        server = create_server(
            web_app,
            sockets=[listener],
            threads=_THREAD_COUNT,
            ident="msgbrowse",
            max_request_body_size=MAX_UPLOAD_BYTES,  # the app applies a lower limit to all other forms
        )
        url = f"{build_local_url(host, listener.getsockname()[1])}/"
        print_sanitized(f"Serving on {url}")
        if host in ("0.0.0.0", "::"):
            print_sanitized(
                "Other machines can connect too, with the password. The connection is not encrypted.",
                err=True,
            )
        print_sanitized("Press Ctrl-C to stop.", err=True)
        if open_browser:  # with some browsers, webbrowser.open blocks until they exit
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        server.run()


def _create_listener(host: str, port: int) -> socket.socket:
    """Return a listening socket. Raise UserError if the address cannot be bound."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        problem = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise UserError(
            f"Cannot listen on {host}:{port}: {problem}. Choose another address with --listen-addr."
        ) from None
