"""Write docs/commands.md from the commands' own help. A test fails when the two differ."""

from collections.abc import Iterator
from pathlib import Path

import click

from msgbrowse.cli import main
from msgbrowse.sources.registry import APP_NAMES, describe_expected_files, get_root_setting_name

PAGE_PATH = Path(__file__).resolve().parents[1] / "docs" / "commands.md"
INTRODUCTION = """\
# Commands

`make docs` writes this page from `--help`.

Results go to standard output, progress and warnings to standard error. In a pipe there is no progress bar and
tables are tab-separated. Every listing takes `--json`.

| exit code | meaning |
| --- | --- |
| 0 | done |
| 1 | failed, entirely or in part (an unreadable file, a skipped message); the message says what to do |
| 2 | wrong usage: an unknown option, a missing argument, a number out of range |
| 130 | stopped with Ctrl-C; finished work is saved |

For shell completion, add the line for your shell to its start-up file:

```sh
eval "$(_MSGBROWSE_COMPLETE=zsh_source msgbrowse)"     # ~/.zshrc
eval "$(_MSGBROWSE_COMPLETE=bash_source msgbrowse)"    # ~/.bashrc
_MSGBROWSE_COMPLETE=fish_source msgbrowse | source     # ~/.config/fish/config.fish
```
"""
SOURCE_IMPORTS_INTRODUCTION = """
## msgbrowse APP-import

These take the arguments and options of `import`, and read only one app's exports.

| command | reads | default PATH |
| --- | --- | --- |
"""


def walk_contexts(
    command: click.Command = main, parent: click.Context | None = None
) -> Iterator[click.Context]:
    """Yield a context for `command` and for each of its subcommands, depth first."""
    name = command.name if parent else "msgbrowse"
    context = click.Context(command, parent, name, terminal_width=100, **command.context_settings)
    yield context
    if isinstance(command, click.Group):
        for child in command.commands.values():
            yield from walk_contexts(child, context)


def render_source_imports() -> str:
    """Return one section for all `<source>-import` commands, which --help does not list."""
    rows = [
        f"| `{source}-import` | {describe_expected_files(source)} | `{get_root_setting_name(source)}` |\n"
        for source in APP_NAMES
    ]
    return SOURCE_IMPORTS_INTRODUCTION + "".join(rows)


def render_page() -> str:
    """Return the Markdown of the page."""
    sections = [
        f"\n## {context.command_path}\n\n```text\n{context.get_help()}\n```\n"
        for context in walk_contexts()
        if not context.command.hidden
    ]
    return INTRODUCTION + "".join(sections) + render_source_imports()


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page(), encoding="utf-8", newline="\n")
