"""The `export` command."""

from pathlib import Path

import click

from msgbrowse.cli.common import AppContext, format_examples, print_sanitized
lazy from msgbrowse.config.layers import expand_home
lazy from msgbrowse.domain.text import format_count
lazy from msgbrowse.services.export.formats import SERIALIZERS
lazy from msgbrowse.services.export.rows import export_facts
lazy from msgbrowse.services.notes.directory import update_notes

all_option = click.option(
    "--all",
    "include_all",
    is_flag=True,
    help="Add doubtful, repeated, outdated and dismissed facts, and news.",
)


@click.command(
    epilog=format_examples(
        "export --format csv > facts.csv",
        'export --format vcard --contact "Maya Okafor"',
        "export --format markdown --into ~/Notes/People",
    )
)
@click.option(
    "--format",
    "format_",
    type=click.Choice(["json", "csv", "markdown", "vcard"]),
    default="json",
    show_default=True,
)
@click.option("--contact", metavar="ID|NAME", help="Only this contact.")
@click.option(
    "--into",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="With --format markdown, keep one note for each person in this directory.",
)
@all_option
@click.pass_obj
def export(app: AppContext, format_: str, contact: str | None, into: Path | None, include_all: bool) -> None:
    """Write the facts to standard output, or as notes into a directory.

    Facts seen only in excluded conversations are never exported.
    """
    if into:
        if format_ != "markdown":
            raise click.UsageError("--into goes with --format markdown.")
        _write_notes(app, expand_home(into), contact, include_all)
        return
    with app.uow_factory.begin_read() as uow:
        for text in SERIALIZERS[format_](export_facts(uow, contact, include_all)):
            click.echo(text.encode(), nl=False)  # as bytes, since CSV and vCard fix their own line ends


def _write_notes(app: AppContext, directory: Path, contact: str | None, include_all: bool) -> None:
    """Run `export --into directory`, and print how many notes were written, unchanged and removed."""
    with app.uow_factory.begin_read() as uow:
        result = update_notes(uow, directory, contact, include_all)
    print_sanitized(
        f"Wrote {format_count(result.written, 'note')} in {directory}; "
        f"{result.unchanged:,} unchanged, {result.removed:,} removed."
    )
    for path in result.user_only_paths:
        print_sanitized(
            f"{path} now holds only what you wrote in it, as its person is no longer exported.", err=True
        )
