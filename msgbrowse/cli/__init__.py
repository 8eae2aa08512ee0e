"""The `msgbrowse` command. Each subcommand parses, calls a service and shows the result.

Command modules use `lazy import` for their services, so that --help and completion load only click.
"""

import atexit
import gc
import io
import sys
import traceback
from pathlib import Path
from typing import Any

import click

from msgbrowse import __version__
from msgbrowse.cli import (
    backups,
    brief,
    contacts,
    conversations,
    corrections,
    doctor,
    export,
    facts,
    imports,
    mcp,
    model,
    search,
    serve,
    sync,
)
from msgbrowse.cli.common import AppContext, format_examples
from msgbrowse.errors import UserError
lazy from msgbrowse.cli.logs import enable_verbose_log, log_exception
lazy from msgbrowse.domain.text import sanitize_text

EXIT_INTERRUPTED = 130
# Importing libraries and parsing exports allocate many objects and few cycles, so collect less often.
GC_THRESHOLD = 200_000


class _MainGroup(click.Group):
    """Reports the errors that the user can act on as one line and an exit code, without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in workflow order, not alphabetical

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if any("\ud800" <= character <= "\udfff" for argument in args for character in argument):
            raise click.UsageError("An argument is not valid text. Set your terminal's encoding to UTF-8.")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        """Run the subcommand, and report user errors, OS errors, lack of memory and Ctrl-C without a traceback."""
        try:
            try:
                return super().invoke(ctx)
            except BaseException as error:
                if ctx.params["verbose"]:
                    log_exception(error)
                raise
        except UserError as error:
            raise click.ClickException(sanitize_text(str(error))) from None
        except BrokenPipeError:
            raise  # click exits silently, as after `| head`
        except OSError as error:
            location = f"{error.filename}: " if error.filename else ""
            problem = (
                f"{location}{error.strerror or error}. Check the path, its permissions and the disk space."
            )
            raise click.ClickException(sanitize_text(problem)) from None
        except MemoryError as error:
            traceback.clear_frames(error.__traceback__)  # frees the memory that printing the error needs
            raise click.ClickException(
                "Out of memory. Finished work is saved; close other programs and run the command again."
            ) from None
        except KeyboardInterrupt:
            click.echo("\nStopped. Finished work is saved; run the command again to continue.", err=True)
            ctx.exit(EXIT_INTERRUPTED)


@click.group(
    cls=_MainGroup,
    commands=[
        *imports.COMMANDS,
        sync.sync,
        facts.run_facts_command,
        serve.serve,
        conversations.conversations,
        search.search,
        brief.brief,
        brief.birthdays,
        contacts.contacts,
        corrections.fact,
        export.export,
        mcp.mcp,
        backups.backup,
        backups.restore,
        model.model,
        doctor.doctor,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=format_examples("import ~/signal-chats", "facts --dry-run", "serve --open"),
)
@click.option(
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Settings file. Default: config.yaml in the data directory.",
)
@click.option(
    "--data-dir", type=click.Path(file_okay=False, path_type=Path), help="Directory of the database."
)
@click.option(
    "--verbose",
    is_flag=True,
    help="Log to stderr and to verbose.log in the data directory, without message text, names or keys.",
)
@click.version_option(__version__, prog_name="msgbrowse")
@click.pass_context
def main(ctx: click.Context, config: Path | None, data_dir: Path | None, verbose: bool) -> None:
    """Browse and search your message exports, with cited facts about each contact."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a pipe on Windows would otherwise refuse emoji
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)  # skips the collection at exit
    ctx.obj = AppContext(config, data_dir)
    if verbose:
        ctx.with_resource(enable_verbose_log(ctx.obj, ctx.invoked_subcommand))
