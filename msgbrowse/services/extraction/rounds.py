"""Carries out a plan in rounds of ranking, extracting, verifying and comparing."""

import time
from collections.abc import Iterator

from msgbrowse.llm.chat_model import ChatModel
from msgbrowse.llm.pool import map_in_order
from msgbrowse.services.extraction.batching import Job
from msgbrowse.services.extraction.compare import compare_due_facts
from msgbrowse.services.extraction.context import RunContext
from msgbrowse.services.extraction.extract import BatchExtractor
from msgbrowse.services.extraction.plan import Tier
from msgbrowse.services.extraction.rank import Scheduler
from msgbrowse.services.extraction.store import ResultWriter
from msgbrowse.services.extraction.verify import CitationChecker, describe_user_facts
from msgbrowse.services.extraction_status import READING_STAGE

_FIRST_RANKING_SECONDS = 1  # enough to fill the first calls
_RANKING_SECONDS = 15
# With shorter rounds, a one-slot server would swap the cached examples of its questions too often.
EXTRACTION_SECONDS = 90
_BUILTIN_EXTRACTION_SECONDS = 15  # it has no examples to cache
_ESTIMATED_SHORTLIST_SHARE = 0.15  # of the unscored messages, for the progress total


def run_rounds(run: RunContext, model: ChatModel, checker: CitationChecker) -> None:
    """Work until nothing is left, filling in `run.report`."""
    plan, report = run.plan, run.report
    if plan.options.recheck:
        with run.uow_factory.begin_write() as uow:
            uow.facts.verdicts.mark_all_due(run.author_keys)
            uow.commit()
    scheduler = Scheduler(run.uow_factory, plan)
    extractor = BatchExtractor(model, tolerate_failures=plan.options.retry_skipped)
    writer = ResultWriter(run.uow_factory, plan, report)
    extraction_seconds = _BUILTIN_EXTRACTION_SECONDS if plan.llm.is_builtin_model else EXTRACTION_SECONDS
    ranking_seconds = _FIRST_RANKING_SECONDS
    ranking_rate, reading_rate = float("inf"), 0.0  # messages per second, in the latest round
    taken_count = done_count = 0

    def report_reading() -> None:
        unscored_count = scheduler.tier_counts[Tier.UNSCORED] if plan.options.shortlist_only else 0
        total = taken_count + scheduler.readable_count + round(_ESTIMATED_SHORTLIST_SHARE * unscored_count)
        run.report_progress(READING_STAGE, done_count, total)

    def iter_round_jobs(requested_ids: set[int]) -> Iterator[Job]:
        nonlocal taken_count
        deadline = time.monotonic() + extraction_seconds
        for job in scheduler.iter_jobs(requested_ids):
            taken_count += len(job.bodies)
            yield job
            if time.monotonic() >= deadline:
                return

    while scheduler.readable_count or scheduler.tier_counts[Tier.UNSCORED]:
        with run.uow_factory.begin_read() as uow:
            requested_ids = uow.facts.extraction.get_requested_contact_ids()
        report_reading()
        # An endpoint that reads faster than the encoder ranks must not wait for it.
        is_ranking_useful = plan.options.shortlist_only or reading_rate < ranking_rate
        if run.encoder and scheduler.tier_counts[Tier.UNSCORED] and is_ranking_useful:
            start_time = time.monotonic()
            scored_count = scheduler.score_messages(run.encoder, start_time + ranking_seconds, requested_ids)
            ranking_rate, ranking_seconds = _compute_rate(scored_count, start_time), _RANKING_SECONDS
        start_time, previous_count = time.monotonic(), done_count
        for results in map_in_order(
            iter_round_jobs(requested_ids), extractor.extract_job, run.classifier.slot_count
        ):
            writer.add_results(results)
            scheduler.drop_conversations(report.excluded_names)
            done_count += sum(len(job.bodies) for job, _ in results)
            report_reading()
            # A model on a CPU has no idle time to fill, and alternating prompts would evict its cached examples.
            if model.is_fast:
                checker.poll_parts()
        reading_rate = _compute_rate(done_count - previous_count, start_time)
        _judge_facts(run, checker)
    extractor.raise_if_nothing_worked()
    writer.finish()
    report.oversized_count = extractor.oversized_count
    _judge_facts(run, checker)
    describe_user_facts(run)


def _judge_facts(run: RunContext, checker: CitationChecker) -> None:
    checker.verify_remaining()
    compare_due_facts(run)


def _compute_rate(count: int, start_time: float) -> float:
    return count / max(time.monotonic() - start_time, time.get_clock_info("monotonic").resolution)
