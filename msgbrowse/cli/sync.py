"""The `sync` command."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from msgbrowse.cli.common import AppContext, format_examples, print_rows, print_sanitized, show_progress_bar
from msgbrowse.cli.facts import extract_and_summarize, local_option
from msgbrowse.cli.imports import print_import_summary
lazy from msgbrowse.config.layers import expand_home
lazy from msgbrowse.services.contacts.directory import get_readable_names
lazy from msgbrowse.services.digest import facts as digest
lazy from msgbrowse.services.extraction.plan import ExtractionOptions
lazy from msgbrowse.services.facts.labels import format_note
lazy from msgbrowse.services.sync import list_sync_targets, remove_sync_paths, run_sync

_MAX_NAMED_FACTS = 40  # a first run finds thousands


@click.command(epilog=format_examples("sync --facts", "sync --list", "sync --forget ~/Downloads/chat.zip"))
@click.option(
    "--facts",
    "with_facts",
    is_flag=True,
    help="Then run `facts`, which sends messages to the model, and list the new facts.",
)
@local_option
@click.option("--list", "list_only", is_flag=True, help="Only show the paths, with their options.")
@click.option("--json", "as_json", is_flag=True, help="With --list, print the list as JSON.")
@click.option(
    "--forget",
    metavar="PATH",
    type=click.Path(readable=False, path_type=Path),
    help="Only stop importing from this path, and from those inside it. The messages stay.",
)
@click.pass_context
def sync(
    ctx: click.Context, with_facts: bool, local: bool, list_only: bool, as_json: bool, forget: Path | None
) -> None:
    """Import again from every path that was ever imported.

    It never deletes, and outside a terminal it prints nothing when nothing is new. If a path is missing or
    unreadable, it reports that, imports the rest and exits with 1.
    """
    if with_facts + list_only + bool(forget) > 1:
        raise click.UsageError("Give only one of --facts, --list and --forget.")
    if as_json and not list_only:
        raise click.UsageError("--json goes with --list.")
    if local and not with_facts:
        raise click.UsageError("--local goes with --facts.")
    if list_only:
        _print_targets(ctx.obj, as_json)
    elif forget:
        _remove_target(ctx.obj, expand_home(forget))
    else:
        succeeded = _import_targets(ctx.obj)
        if with_facts:
            succeeded &= _extract_facts(ctx.obj, ExtractionOptions(local=local))
        ctx.exit(0 if succeeded else 1)


def _extract_facts(app: AppContext, options: ExtractionOptions) -> bool:
    """Run an extraction, and print its summary and the new facts. Return whether no message failed."""
    with app.uow_factory.begin_read() as uow:
        last_fact_id = digest.get_last_verified_fact_id(uow)
    report = extract_and_summarize(app, options, quiet=not sys.stdout.isatty())
    with app.uow_factory.begin_read() as uow:
        page = digest.get_new_facts(uow, last_fact_id, _MAX_NAMED_FACTS)
        names = get_readable_names(uow, (fact.entry.contact_id for fact in page.rows))
    if page.rows:
        print_sanitized("New facts (AI-generated, possibly wrong):")
    for fact in sorted(page.rows, key=lambda fact: (names[fact.entry.contact_id], fact.entry.id)):
        details = "; ".join(filter(None, (format_note(fact.entry), fact.link)))
        line = f"{names[fact.entry.contact_id]}: {fact.entry.text} ({details})"
        print_sanitized(f"  {' '.join(line.split())}")
    if page.next_cursor:
        print_sanitized("The reader's home page lists all new facts.")
    return not report.failed_messages


def _import_targets(app: AppContext) -> bool:
    """Run the sync and print its summary. Return whether every path was imported without an error."""
    uow_factory = app.uow_factory
    with show_progress_bar() as progress:
        result = run_sync(uow_factory, partial(progress, "Importing"))
    changed_reports = [
        report
        for report in result.reports
        if report.added_count or report.updated_count or report.has_parse_warnings
    ]
    for report in changed_reports:
        print_import_summary(replace(report, failures=[]), prune=False)
    if not changed_reports and sys.stdout.isatty():
        print_sanitized("Nothing new.")
    problems = [
        f"{path} is missing. If it is gone for good, `msgbrowse sync --forget` it."
        for path in result.missing_paths
    ]
    problems += dict.fromkeys(failure for report in result.reports for failure in report.failures)
    for problem in problems:
        print_sanitized(f"Error: {problem}", err=True)
    return not problems


def _print_targets(app: AppContext, as_json: bool) -> None:
    """Print the paths that `sync` imports, with their options."""
    with app.uow_factory.begin_read() as uow:
        rows = [
            {
                "path": str(target.path),
                "source": target.source,
                "owner": [*target.options.owner_names],
                "date_order": target.options.date_order,
            }
            for target in list_sync_targets(uow)
        ]
    columns = ("path", "source", "owner", "date_order")
    print_rows(rows, columns, as_json, "No paths yet. Start with `msgbrowse import PATH`.")


def _remove_target(app: AppContext, path: Path) -> None:
    with app.uow_factory.begin_write() as uow:
        for removed_path in remove_sync_paths(uow, path):
            print_sanitized(f"Forgot {removed_path}. Its messages stay.")
