"""The `mcp` command."""

from importlib.util import find_spec

import click

from msgbrowse.cli.common import AppContext, format_examples
from msgbrowse.errors import UserError
lazy from msgbrowse.mcp import create_server


@click.command(epilog=format_examples("mcp", "mcp --messages"))
@click.option(
    "--messages", is_flag=True, help="Also let the assistant search and read the messages themselves."
)
@click.pass_obj
def mcp(app: AppContext, messages: bool) -> None:
    """Answer an assistant's questions, as a read-only MCP server on standard input and output.

    The assistant, and whoever hosts it, gets names, birthdays and facts with their quotes. It gets nothing
    that is excluded, no group outside facts.groups, and no fact that you wrote or edited.
    """
    if not find_spec("mcp"):
        raise UserError(
            "This needs the mcp extra. In msgbrowse's source directory, run: pip install '.[mcp]'"
        )
    create_server(app.uow_factory, messages).run("stdio")
