"""The web interface: server-rendered pages over the services. It never imports the LLM client."""

import mimetypes
import weakref
from contextlib import ExitStack
from pathlib import Path

from flask import Flask
from werkzeug.routing import IntegerConverter

from msgbrowse.services.unit_of_work import open_uow_factory
from msgbrowse.web import (
    choices,
    contacts,
    context,
    conversations,
    errors,
    facts,
    formatting,
    fragments,
    home,
    idempotency,
    importing,
    login,
    media,
    search,
    security,
)
from msgbrowse.web.live_settings import LiveSettings

_SECONDS_PER_YEAR = 365 * 24 * 3600
# On Windows, mimetypes reads the registry, which may map .js to text/plain. Browsers refuse such scripts.
_ASSET_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


class _IdConverter(IntegerConverter):
    """Match an integer that fits SQLite's 64 bits. Larger values give a 404 response."""

    regex = r"[0-9]{1,18}"


def create_app(
    config_file: Path | None = None, data_dir: Path | None = None, *, host: str = "127.0.0.1"
) -> Flask:
    """Return the Flask app for one data directory. `host` is the address that it will listen on."""
    app = Flask(__name__)
    settings = LiveSettings(config_file, data_dir)
    security.require_password(host, settings.current)
    resources = ExitStack()
    uow_factory = resources.enter_context(open_uow_factory(settings.load_current))
    uow_factory.database.enlarge_page_cache()
    weakref.finalize(app, resources.close)

    app.url_map.converters["id"] = _IdConverter
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    # Static files are cached indefinitely. Their URLs contain a version that changes with any of them.
    app.config["SEND_FILE_MAX_AGE_DEFAULT"] = _SECONDS_PER_YEAR
    for suffix, asset_type in _ASSET_TYPES.items():
        mimetypes.add_type(asset_type, suffix)
    asset_files = Path(app.root_path, "static").iterdir()
    app.jinja_env.globals["assets"] = f"{int(max(file.stat().st_mtime for file in asset_files)):x}"

    context.init_app(app, context.AppState(settings, uow_factory, host))
    security.init_app(app, settings.current)
    errors.init_app(app)
    formatting.init_app(app)
    fragments.init_app(app)
    for module in (
        login,
        home,
        conversations,
        facts,
        contacts,
        choices,
        search,
        media,
        importing,
    ):
        app.register_blueprint(module.blueprint)
    idempotency.init_app(app)
    return app
