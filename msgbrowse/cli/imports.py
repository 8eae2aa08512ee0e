"""The `import` command with its question about the owner, and a hidden `<source>-import` command per source."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import click

from msgbrowse.cli.common import (
    AppContext,
    format_examples,
    is_interactive,
    print_sanitized,
    show_progress_bar,
)
from msgbrowse.errors import UserError
from msgbrowse.sources.registry import APP_NAMES, describe_expected_files, get_root_setting_name
lazy from msgbrowse.config.layers import expand_home
lazy from msgbrowse.domain.names import is_phone, is_strict_match
lazy from msgbrowse.domain.text import format_count
lazy from msgbrowse.services.importing.owners import OwnerAnswers, OwnerEvidence, OwnerQuestion
lazy from msgbrowse.services.importing.run import ImportReport, import_exports
lazy from msgbrowse.services.sync import record_sync_paths
lazy from msgbrowse.sources import ParseOptions

_MAX_WARNINGS = 20  # more would push the summary and any error off the screen
_MAX_LISTED_COUNT = 15  # candidates; they fit on one screen, and any other can be typed
_INDEXES = re.compile(r"[0-9]{1,4}(?:[ ,]+[0-9]{1,4})*")


def _build_import_command(name: str, source: str | None, summary: str, epilog: str) -> click.Command:
    """Build the click command `name`, which imports exports of `source`, or of any source if that is None."""

    @click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(readable=False, path_type=Path))
    @click.option("--prune", is_flag=True, help="Also delete stored messages that the export no longer has.")
    @click.option(
        "--owner", multiple=True, metavar="NAME", help="A name or number of yours, besides owner_names."
    )
    @click.option(
        "--ask-owner",
        is_flag=True,
        help="Ask again which sender you are, to correct an inferred or remembered name.",
    )
    @click.option(
        "--date-order",
        type=click.Choice(["dmy", "mdy", "ymd"]),
        help="For WhatsApp files whose dates can be read either way.",
    )
    @click.pass_obj
    def run_import(
        app: AppContext,
        paths: tuple[Path, ...],
        prune: bool,
        owner: tuple[str, ...],
        ask_owner: bool,
        date_order: str | None,
    ) -> None:
        """Import `paths`, or else the configured roots, record them for `sync`, and print the summary."""
        roots = [
            (root, name)
            for name, root in app.settings.export_roots.items()
            if root and source in (None, name)
        ]
        if not paths and not roots:
            setting_name = get_root_setting_name(source or "signal")
            raise UserError(
                f"Nothing to import. Give the export's path, or set {setting_name} in config.yaml."
            )
        options = ParseOptions((*app.settings.owner_names, *owner), date_order)
        uow_factory = app.uow_factory
        requested_paths = [(expand_home(path), source) for path in paths] or [*roots]

        def attempt_import(answers: OwnerAnswers) -> ImportReport:
            """Import once with the owner `answers` so far, under a progress bar."""
            with show_progress_bar() as progress:
                return import_exports(
                    uow_factory,
                    requested_paths,
                    options,
                    prune,
                    partial(progress, "Importing"),
                    owner_answers=answers,
                )

        report = _import_with_prompts(attempt_import, ask_owner)
        record_sync_paths(
            uow_factory,
            requested_paths,
            ParseOptions(owner, date_order),
            replace_owners=ask_owner and not report.owner_questions,
        )
        print_import_summary(report, prune)

    return click.command(name, help=summary, epilog=epilog, hidden=source is not None)(run_import)


def _import_with_prompts(
    attempt_import: Callable[[OwnerAnswers], ImportReport], ask_again: bool
) -> ImportReport:
    """Call `attempt_import` until no owner is unknown, the user skips the questions, or nobody can be asked."""
    names_by_source: dict[str, list[str]] = {}
    skipped_sources = set()
    report = attempt_import(OwnerAnswers(ask_again=ask_again))
    while is_interactive():
        questions = [
            question for question in report.owner_questions if question.source not in skipped_sources
        ]
        for question in questions:
            if names := prompt_for_owner(question):
                names_by_source.setdefault(question.source, []).extend(names)
            else:
                skipped_sources.add(question.source)
        if all(question.source in skipped_sources for question in questions):
            break
        earlier_report = report
        report = attempt_import(OwnerAnswers(names_by_source=names_by_source, ask_again=ask_again))
        report.include_earlier_attempt(earlier_report)
    return report


def print_import_summary(report: ImportReport, prune: bool) -> None:
    """Print the counts and warnings in `report`. Raise UserError if any export failed."""
    for warning in list(report.warnings)[:_MAX_WARNINGS]:
        print_sanitized(f"Note: {warning.removesuffix('.')}.", err=True)
    if len(report.warnings) > _MAX_WARNINGS:
        print_sanitized(
            f"Left out {format_count(len(report.warnings) - _MAX_WARNINGS, 'more note')}.", err=True
        )
    for owner in report.resolved_owners:
        if owner.evidence is not OwnerEvidence.ANSWER:
            print_sanitized(
                f'Took "{owner.names[0]}" as you in {APP_NAMES[owner.source]}, as {owner.evidence.value}. '
                "If that is wrong, import again with --ask-owner.",
                err=True,
            )
    if report.conversation_ids or report.unchanged_file_count or not report.failures:
        parts = [
            f"Added {format_count(report.added_count, 'message')} "
            f"from {format_count(len(report.conversation_ids), 'conversation')}"
        ]
        if report.updated_count:
            parts.append(f"updated {format_count(report.updated_count, 'message')}")
        if report.unchanged_file_count:
            parts.append(f"skipped {format_count(report.unchanged_file_count, 'unchanged file')}")
        print_sanitized(", ".join(parts) + ".")
    for pair in report.join_candidates[:_MAX_WARNINGS]:
        print_sanitized(
            f'Kept "{pair.other}" apart from "{pair.keep}": {pair.reason}. '
            f"If they are one, run `msgbrowse conversations join {pair.keep_id} {pair.other_id}`.",
            err=True,
        )
    if report.join_candidates:
        print_sanitized("`msgbrowse conversations suggest` lists all such pairs.", err=True)
    for conversation_id, name in report.held_conversations.items():
        print_sanitized(
            f'"{name}" may continue a chat that is never sent to the model, so it is held back. '
            f"If it is somebody else, run `msgbrowse conversations mark {conversation_id} direct`.",
            err=True,
        )
    for path in report.unpruned_paths[:_MAX_WARNINGS]:
        print_sanitized(f"Pruned nothing for {path}, as it was not read cleanly.", err=True)
    for name, count in report.removed_counts:
        print_sanitized(f"Removed {format_count(count, 'message')} from {name}.")
    if prune and not report.removed_counts:
        print_sanitized(
            "Removed nothing: an unread file may hold the messages."
            if report.failures
            else "Removed nothing."
        )
    if report.failures:
        raise UserError("\nError: ".join(report.failures))


COMMANDS = [
    _build_import_command(
        "import",
        None,
        "Import exports of any supported format.\n\nWith no PATH, every configured root. "
        "Exports are only read, and importing one again adds only what is new.\n\n"
        f"To import only one app's exports, use APP-import with the same options. "
        f"APP is one of: {', '.join(APP_NAMES)}.",
        format_examples(
            "import ~/signal-chats ~/Library/Messages/chat.db", 'import chats/ --owner "Robin Vale"'
        ),
    ),
    *(
        _build_import_command(
            f"{source}-import",
            source,
            f"Import only {app} exports.\n\nReads {describe_expected_files(source)}. "
            f"With no PATH, {get_root_setting_name(source)}.",
            format_examples(f"{source}-import ~/Downloads", f"{source}-import --prune"),
        )
        for source, app in APP_NAMES.items()
    ),
]


def prompt_for_owner(question: OwnerQuestion) -> list[str]:
    """Print the candidates of `question` and return the user's names; none if the user skips the question."""
    candidates = question.candidates
    listed = candidates[:_MAX_LISTED_COUNT]
    chat_count = format_count(len(question.errors), f"{APP_NAMES[question.source]} chat")
    print_sanitized(f"Which one is you in {chat_count}?", err=True)
    for number, (label, count) in enumerate(listed, 1):
        frequency = f" (in {count:,})" if len(question.errors) > 1 else ""
        print_sanitized(f"{number:4}  {label}{frequency}", err=True)
    if len(candidates) > len(listed):
        print_sanitized(f"      and {len(candidates) - len(listed):,} more", err=True)
    prompt = "Type each number that is you, or your name. Enter skips these chats"
    while answer := click.prompt(prompt, default="", show_default=False, err=True).strip():
        if names := _parse_answer(answer, [label for label, _ in candidates]):
            return names
    return []


def _parse_answer(answer: str, labels: Sequence[str]) -> list[str]:
    """Return the names that `answer` selects from `labels`, or none if the user must answer again."""
    if _INDEXES.fullmatch(answer) and not is_phone(answer):
        numbers = [int(number) for number in re.findall(r"\d+", answer)]
        listed_count = min(len(labels), _MAX_LISTED_COUNT)
        if all(1 <= number <= listed_count for number in numbers):
            return [labels[number - 1] for number in numbers]
        print_sanitized(f"The numbers go from 1 to {listed_count}.", err=True)
        return []
    # A mistyped name would store the user's own messages as another member's.
    if any(is_strict_match(label, answer) for label in labels) or click.confirm(
        "No sender has that name. Did you write nothing in these chats?", err=True
    ):
        return [answer]
    return []
