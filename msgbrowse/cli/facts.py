"""`msgbrowse facts`, the only command that sends messages anywhere."""

from dataclasses import asdict
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import click

from msgbrowse.cli.common import (
    AppContext,
    format_examples,
    print_rows,
    print_sanitized,
    show_progress_bar,
)
from msgbrowse.cli.facts_summary import print_pending_decisions, print_summary
lazy from msgbrowse.config import is_loopback
lazy from msgbrowse.config.layers import CONFIG_FILE_NAME
lazy from msgbrowse.domain.text import format_count
lazy from msgbrowse.services.extraction.context import ExtractionReport
lazy from msgbrowse.services.extraction.plan import ExtractionOptions, Plan
lazy from msgbrowse.services.extraction.preview import build_preview, estimate_checks, iter_prompts
lazy from msgbrowse.services.extraction.run import RunObserver, plan_extraction, run_extraction

_NO_CONVERSATIONS = "No conversations yet. Start with `msgbrowse import PATH`."
_PREVIEW_COLUMNS = ("id", "name", "source", "messages", "calls", "tokens", "status")

local_option = click.option(
    "--local", is_flag=True, help="Start the built-in model for this run. The first time, download it."
)


@click.command(
    "facts",
    epilog=format_examples(
        "facts --local --shortlist",
        "facts --dry-run",
        'facts --dry-run --conversation "Ada Park"',
        "facts --concurrency 32",
        "facts --recheck",
        "facts --reset --conversation 12",
    ),
)
@local_option
@click.option(
    "--shortlist",
    "shortlist_only",
    is_flag=True,
    help="Send only the messages that are likely to contain a fact.",
)
@click.option("--conversation", metavar="ID|NAME", help="Only this conversation.")
@click.option(
    "--dry-run", is_flag=True, help="Send nothing; list what would be sent. With --conversation, the prompts."
)
@click.option(
    "--reset", is_flag=True, help="Delete the model's facts and extract again. Your corrections stay."
)
@click.option("--recheck", is_flag=True, help="Check and compare the stored facts again, without extracting.")
@click.option("--retry-skipped", is_flag=True, help="Also try the messages that the model failed on.")
@click.option(
    "--batch-size",
    type=click.IntRange(1, 100_000),
    metavar="N",
    help="Maximum number of the contact's messages in one call. llm.context_tokens limits a call too, and the "
    "built-in model always gets one.",
)
@click.option(
    "--concurrency",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="Concurrent calls. Default: 4, or with --local the server's slot count.",
)
@click.option("--json", "as_json", is_flag=True, help="With --dry-run, print the list as JSON.")
@click.pass_obj
def run_facts_command(app: AppContext, /, dry_run: bool, as_json: bool, **option_values: Any) -> None:
    """Extract cited facts about each contact with the model.

    Sends one-to-one conversations and the groups in facts.groups to llm.base_url, except what
    journal.exclude_conversations names. The messages most likely to contain a fact are sent first. Each fact is then
    checked against its message and compared with the others. A run resumes where the last one stopped. It exits with
    1 if it fails or has to skip a message.
    """
    options = ExtractionOptions(**option_values)
    if options.recheck and (options.reset or options.retry_skipped):
        raise click.UsageError(
            "--recheck reads no messages, so it goes with neither --reset nor --retry-skipped."
        )
    if dry_run:
        _print_preview(app, plan_extraction(app.uow_factory, options), as_json)
    elif as_json:
        raise click.UsageError("--json goes with --dry-run. For the facts as JSON, see `msgbrowse export`.")
    elif extract_and_summarize(app, options).failed_messages:
        raise click.exceptions.Exit(1)


def extract_and_summarize(
    app: AppContext, options: ExtractionOptions, *, quiet: bool = False
) -> ExtractionReport:
    """Run an extraction with a progress bar, and print its summary. With `quiet`, print nothing if it had no work."""
    report = ExtractionReport()
    config_file = app.config_file or app.settings.data_dir / CONFIG_FILE_NAME
    try:
        with show_progress_bar() as show_progress:
            observer = RunObserver(
                on_start=_announce_destination,
                on_status=partial(print_sanitized, err=True),
                on_progress=show_progress,
            )
            plan = run_extraction(app.uow_factory, options, report, observer, config_file)
    except BaseException:
        if report.message_count or report.failed_messages or report.verdict_counts:
            print_summary(report, options)
        raise
    if report.call_count or report.verdict_counts or report.excluded_names:
        print_summary(report, options)
    elif quiet:
        return report
    else:
        print_sanitized(_describe_idle_run(plan))
    print_pending_decisions(plan, report)
    return report


def _describe_idle_run(plan: Plan) -> str:
    if not plan.conversation_ids:
        return _NO_CONVERSATIONS
    if plan.options.reset:
        return "Forgot the model's facts. There is nothing to read again."
    return "No facts to check." if plan.options.recheck else "Nothing new to read."


def _announce_destination(plan: Plan) -> None:
    if not plan.llm.is_local:
        print_sanitized(f"Sending messages to {_describe_destination(plan)}.", err=True)


def _describe_destination(plan: Plan) -> str:
    """Return where the messages of `plan` go, as it completes "Sending messages to"."""
    url = urlsplit(plan.llm.base_url)
    if plan.options.local:
        return f"{plan.llm.chat_model} on this computer"
    if plan.llm.is_local:
        return plan.llm.base_url
    if is_loopback(url.hostname or ""):
        return f"Ollama's cloud, which runs {plan.llm.chat_model}"
    return f"{url.hostname}{', unencrypted' if url.scheme == 'http' else ''}"


def _print_preview(app: AppContext, plan: Plan, as_json: bool) -> None:
    """Print the estimated messages, calls and tokens of `plan`, and the prompts if it selects a conversation.

    With `as_json`, the summary goes to stderr and no prompt is printed.
    """
    rows = build_preview(app.uow_factory, plan)
    message_count = sum(row.messages for row in rows)
    call_count, token_count = sum(row.calls for row in rows), sum(row.tokens for row in rows)
    summary = (
        f"Nothing was sent. A run would send {'at most ' if plan.options.shortlist_only else ''}"
        f"{format_count(message_count, 'message')} to {_describe_destination(plan)} in "
        f"{format_count(call_count, 'call')}, about {format_count(token_count, 'prompt token')}."
    )
    checks = estimate_checks(plan, message_count)
    if checks.fact_count and not plan.llm.is_builtin_model:
        summary += (
            f" Checking and comparing about {format_count(checks.fact_count, 'fact')} would add about "
            f"{format_count(checks.call_count, 'short call')} and {format_count(checks.token_count, 'token')}."
        )
    print_sanitized(summary, err=as_json)
    if plan.options.conversation is not None and not as_json:
        for number, prompt in enumerate(iter_prompts(app.uow_factory, plan), 1):
            print_sanitized(
                "".join(f"--- call {number}: {role}\n{text}\n" for role, text in prompt.build_messages())
            )
    empty_message = "" if plan.conversation_ids else _NO_CONVERSATIONS
    print_rows([asdict(row) for row in rows], _PREVIEW_COLUMNS, as_json, empty_message)
