"""Turn a job's report into the lists that the result page displays."""

from dataclasses import dataclass

from msgbrowse.domain.text import replace_surrogates
from msgbrowse.models import Conversation
from msgbrowse.services.unit_of_work import UnitOfWork
from msgbrowse.services.web_import.job import ImportJob, JobState

_MAX_CONVERSATION_COUNT = 200  # the largest additions; the list of chats has the rest


@dataclass(frozen=True, slots=True, kw_only=True)
class ImportResult:
    additions: list[tuple[Conversation, int]]  # with the number of added messages, the largest first
    extended_count: int  # conversations that gained messages
    known_count: int  # conversations that were parsed and had no new message
    failures: list[str]  # the files and conversations that were skipped, each with the reason
    warnings: list[str]
    held_conversations: list[Conversation]


def build_result(uow: UnitOfWork, job: ImportJob) -> ImportResult:
    """Return the result of `job`, which must not be running. Conversations deleted since are left out."""
    report = job.report
    added_counts = +report.added_counts  # without the zeros
    largest = dict(added_counts.most_common(_MAX_CONVERSATION_COUNT))
    additions = [(row, largest[row.id]) for row in uow.conversations.list_conversations(largest)]
    return ImportResult(
        additions=sorted(additions, key=lambda addition: -addition[1]),
        extended_count=len(added_counts),
        known_count=len(report.conversation_ids - added_counts.keys()),
        failures=[_format_message(job, text) for text in _list_failures(job)],
        warnings=[_format_message(job, text) for text in report.warnings],
        held_conversations=[*uow.conversations.list_conversations(report.held_conversations)],
    )


def _list_failures(job: ImportJob) -> list[str]:
    """Return the report's failures. Those that a question stands for lose their command-line advice."""
    report = job.report
    unanswered = {
        str(error): f"{error.path}: does not show which sender is you. Import it again to answer that"
        for question in report.owner_questions
        for error in question.errors
    } | {
        str(
            error
        ): f"{error.path}: does not show how to read {error.printed_date}. Import it again to answer that"
        for error in report.date_order_errors
    }
    is_waiting = job.state is JobState.WAITING
    return [
        *(unanswered.get(text, text) for text in report.failures if not (is_waiting and text in unanswered)),
        *(f"{name}: is not an export that msgbrowse reads" for name in job.ignored_names),
    ]


def _format_message(job: ImportJob, text: str) -> str:
    return f"{replace_surrogates(job.shorten_paths(text)).removesuffix('.')}."
