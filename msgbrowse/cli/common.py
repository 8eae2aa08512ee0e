"""Shared by all commands: the settings, the database, and output that is safe for a terminal."""

import gc
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import click
lazy from rich.console import Console
lazy from rich.progress import (
    BarColumn,
    Progress,
    TaskID,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)
lazy from rich.table import Table

lazy from msgbrowse.config import Settings, load_settings
lazy from msgbrowse.domain.text import format_json, sanitize_line, sanitize_text
lazy from msgbrowse.services.unit_of_work import UnitOfWorkFactory, open_uow_factory

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
yes_option = click.option("--yes", is_flag=True, help="Do not ask first.")


@dataclass
class AppContext:
    """The global options, with the settings and the database, which are loaded on first use."""

    config_file: Path | None
    data_dir: Path | None

    @cached_property
    def settings(self) -> Settings:
        return self.load_settings()

    @cached_property
    def uow_factory(self) -> UnitOfWorkFactory:
        context = click.get_current_context()
        uow_factory = context.with_resource(open_uow_factory(self.load_settings, show_migration_progress))
        gc.freeze()  # the libraries are loaded now, and a collection would take 0.1 s to traverse their objects
        context.call_on_close(gc.unfreeze)
        return uow_factory

    def load_settings(self) -> Settings:
        """Read the settings again, so that a long-running command sees changes. `settings` is cached."""
        return load_settings(self.config_file, self.data_dir)


def format_examples(*commands: str) -> str:
    """Return a help epilog that lists `commands`, and that click does not rewrap."""
    return "\b\nExamples:\n" + "\n".join(f"  msgbrowse {command}" for command in commands)


def print_sanitized(text: str, *, err: bool = False) -> None:
    """Print `text` without its control characters. Results go to stdout, and notices to stderr (`err`)."""
    click.echo(sanitize_text(text), err=err)


def is_interactive() -> bool:
    """Return whether stdin and stderr are terminals, so that a prompt can be shown and answered."""
    return sys.stdin.isatty() and sys.stderr.isatty()


def print_json(value: Any) -> None:
    click.echo(format_json(value))


def print_rows(
    rows: Sequence[dict[str, Any]], columns: Iterable[str], as_json: bool, empty_message: str
) -> None:
    """Print `rows` as JSON with every key, or their `columns` as a table (tab-separated in a pipe)."""
    if as_json:
        print_json(rows)
        return
    if not rows:
        print_sanitized(empty_message, err=True)
        return
    names = list(columns)
    cells = [[_format_cell(row[name]) for name in names] for row in rows]
    if not sys.stdout.isatty():
        click.echo("\n".join("\t".join(line) for line in [names, *cells]))
        return
    table = Table(box=None, header_style="bold", pad_edge=False)
    for name in names:
        justify: Any = "right" if isinstance(rows[0][name], int) else "left"
        table.add_column(name.replace("_", " "), justify=justify, overflow="fold")
    for line in cells:
        table.add_row(*line)
    Console(markup=False, emoji=False, highlight=False).print(table)


def _format_cell(value: Any) -> str:
    text = ", ".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value)
    return sanitize_line(text)


@contextmanager
def show_progress_bar() -> Iterator[Callable[[str, float, float], None]]:
    """Yield a callback of (stage, completed, total), which draws on stderr if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda stage, completed, total: None
        return
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        "left:",
        TimeRemainingColumn(),
    )
    tasks: dict[str, TaskID] = {}
    # The estimate uses a long window, because one request to a model on a CPU takes minutes.
    with Progress(
        *columns,
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
        speed_estimate_period=1800,
    ) as bar:

        def update_progress(stage: str, completed: float, total: float) -> None:
            if stage not in tasks:
                tasks[stage] = bar.add_task(stage, total=total)
            bar.update(tasks[stage], completed=completed, total=total)

        yield update_progress


@contextmanager
def show_migration_progress(status: str) -> Iterator[Callable[[int, int], None]]:
    """A MigrationObserver that prints `status`, and draws a progress bar on a terminal."""
    print_sanitized(status, err=True)
    with show_progress_bar() as update_progress:
        yield lambda completed, total: update_progress("Upgrading", completed, total)
