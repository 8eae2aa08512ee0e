"""The output at the end of `msgbrowse facts`."""

from msgbrowse.cli.common import print_sanitized
from msgbrowse.domain.records import ConversationKind, RejectionReason, build_message_url
lazy from msgbrowse.domain.text import format_count
lazy from msgbrowse.services.extraction.context import KEPT, UNREADABLE, ExtractionReport
lazy from msgbrowse.services.extraction.plan import ExtractionOptions, Plan

_MAX_LISTED = 10


def print_summary(report: ExtractionReport, options: ExtractionOptions) -> None:
    """Print what the run did to stdout, and its warnings to stderr."""
    cached = f", {report.cached_token_count:,} of them cached" if report.cached_token_count else ""
    cost = f"{format_count(report.call_count, 'call')}, {format_count(report.token_count, 'token')}{cached}"
    if options.recheck:
        print_sanitized(f"Checked {format_count(report.verdict_counts.total(), 'fact')} again ({cost}).")
    else:
        print_sanitized(
            f"Read {format_count(report.message_count, 'message')} in "
            f"{format_count(len(report.conversation_ids), 'conversation')} and "
            f"found {format_count(report.fact_count, 'new fact')} ({cost})."
        )
    verdict_labels = {
        KEPT: "kept",
        RejectionReason.PASSING: "set aside as passing, vague or somebody else's",
        RejectionReason.UNSUPPORTED: "not borne out",
    }
    if parts := [
        f"{count:,} {label}" for key, label in verdict_labels.items() if (count := report.verdict_counts[key])
    ]:
        print_sanitized(f"Checked against their messages: {', '.join(parts)}.")
    link_counts = {"rewording": report.rewording_count, "change": report.change_count}
    if parts := [format_count(count, noun) for noun, count in link_counts.items() if count]:
        print_sanitized(f"Compared facts and noticed {' and '.join(parts)}.")
    if report.message_count and not report.used_encoder:
        print_sanitized(
            "With `msgbrowse model --download`, the messages likeliest to hold a fact would be read first, and facts "
            "would be checked on this computer, with fewer calls."
        )
    for warning in _list_warnings(report):
        print_sanitized(warning, err=True)


def print_pending_decisions(plan: Plan, report: ExtractionReport) -> None:
    """Print what the run left unread although the user did not exclude it, each with the remedy."""
    if report.unlikely_count:
        print_sanitized(
            f"Left unread: {format_count(report.unlikely_count, 'message')} unlikely to hold a fact. A run without "
            "--shortlist and facts.shortlist_only reads them."
        )
    waiting = [
        omitted
        for omitted in plan.omitted
        if omitted.conversation.kind == ConversationKind.UNSURE or omitted.is_precaution
    ]
    for omitted in waiting[:_MAX_LISTED]:
        print_sanitized(f'Left out "{omitted.title}": {omitted.reason}.', err=True)
    if unlisted := waiting[_MAX_LISTED:]:
        print_sanitized(f"Left out {len(unlisted):,} more like these. --dry-run lists them.", err=True)
    if plan.skipped_count:
        print_sanitized(
            f"Skipped earlier: {format_count(plan.skipped_count, 'message')}. --retry-skipped tries again.",
            err=True,
        )


def _list_warnings(report: ExtractionReport) -> list[str]:
    """Return the run's warnings: new exclusions, split prompts, skipped messages and unreadable verdicts."""
    warnings = [
        f'Stopped sending "{name}", which is now left out.' for name in report.excluded_names.values()
    ]
    if report.truncation_limit:
        warnings.append(
            f"The server cuts prompts at {report.truncation_limit:,} tokens, so long ones were split and sent again. "
            "To save calls, lower llm.context_tokens or raise the server's context (OLLAMA_CONTEXT_LENGTH)."
        )
    elif report.oversized_count:
        warnings.append(
            f"Split {format_count(report.oversized_count, 'call')} whose prompt or reply was too long. If that is "
            "frequent, lower --batch-size, match llm.context_tokens to the server, or lower --concurrency, as "
            "llama.cpp's slots share one context."
        )
    for failed in report.failed_messages[:_MAX_LISTED]:
        url = build_message_url(failed.conversation_id, failed.message_id)
        warnings.append(f'Skipped a message in "{failed.title}" ({url}): {failed.reason}.')
    if report.failed_messages:
        warnings.append(
            f"Skipped {format_count(len(report.failed_messages), 'message')}. --retry-skipped tries again."
        )
    if count := report.verdict_counts[UNREADABLE]:
        warnings.append(
            f"The model gave no readable verdict on {format_count(count, 'fact')}. --recheck asks again."
        )
    return warnings
