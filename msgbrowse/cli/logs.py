"""The `--verbose` log, which users attach to bug reports.

A record may contain counts, ids, durations, and identifiers from the source code. It must never contain message
text, a name, a path, a query, a secret, or an exception's message, which can quote any of those.
"""

import logging
import platform
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from msgbrowse import __version__
from msgbrowse.cli.common import AppContext
from msgbrowse.errors import UserError
lazy from msgbrowse.config import Settings

logger = logging.getLogger(__name__)

LOG_FILE_NAME = "verbose.log"
_FORMAT = "%(asctime)s %(levelname)s %(name)s: %(message)s"
# Flask logs unhandled exceptions, with their message and the URL, to the logger named after the app's package.
_FLASK_LOGGER_NAME = "msgbrowse.web"


@contextmanager
def enable_verbose_log(app: AppContext, command_name: str | None) -> Iterator[None]:
    """Send the package's log records to stderr and, if the settings are valid, overwrite verbose.log with them.

    Other libraries' loggers stay off, because they log URLs and SQL parameters.
    """
    package_logger = logging.getLogger("msgbrowse")
    started_at = time.monotonic()
    with ExitStack() as stack:
        handlers: list[logging.Handler] = [logging.StreamHandler()]
        try:
            settings = app.settings
            handlers.append(_open_log_file(settings.data_dir))
        except UserError, OSError:  # the command itself reports the cause
            settings = None
        for handler in handlers:
            handler.setFormatter(logging.Formatter(_FORMAT))
            package_logger.addHandler(handler)
            stack.callback(handler.close)
            stack.callback(package_logger.removeHandler, handler)
        stack.callback(package_logger.setLevel, package_logger.level)
        package_logger.setLevel(logging.DEBUG)

        versions = (__version__, platform.python_version(), platform.platform())
        logger.info("msgbrowse %s, Python %s, %s: running %s", *versions, command_name)
        if settings:
            _log_settings(settings)
        try:
            yield
        finally:
            logger.info("Finished after %.2f s", time.monotonic() - started_at)


def log_exception(error: BaseException) -> None:
    """Log the type and the stack of `error` and of the exceptions that led to it, without their messages."""
    if isinstance(error, click.exceptions.Exit):
        logger.info("Exit code %d", error.exit_code)
        return
    frames = [
        f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}:{line_number}"
        for frame, line_number in traceback.walk_tb(error.__traceback__)
    ]
    logger.info("%s raised in %s", type(error).__name__, " > ".join(frames))
    if error.__context__:
        log_exception(error.__context__)


def _open_log_file(data_dir: Path) -> logging.Handler:
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    (data_dir / LOG_FILE_NAME).touch(mode=0o600)
    handler = logging.FileHandler(data_dir / LOG_FILE_NAME, mode="w")
    handler.addFilter(_filter_flask_record)
    return handler


def _filter_flask_record(record: logging.LogRecord) -> bool:
    """Reject Flask's record of an unhandled exception, and log that exception without its message instead."""
    if record.name == _FLASK_LOGGER_NAME and record.exc_info and record.exc_info[1]:
        log_exception(record.exc_info[1])
    return record.name != _FLASK_LOGGER_NAME


def _log_settings(settings: Settings) -> None:
    """Log the sizes and limits in `settings`, but no name, address or secret."""
    llm = settings.llm
    logger.info(
        "Settings: %d exclusions, %d groups, %d owner names; %s model, context of %d tokens, timeout of %g s",
        len(settings.journal.exclude_conversations),
        len(settings.facts.groups),
        len(settings.owner_names),
        "no" if not llm.chat_model else "local" if llm.is_local else "remote",
        llm.context_tokens,
        llm.timeout,
    )
