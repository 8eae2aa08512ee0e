"""The verify stage: gives each due citation a verdict, and each accepted fact a topic, keywords and an end date."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from functools import partial

from msgbrowse.config import BULK_CHECKS_PER_CALL
from msgbrowse.domain.dates import RELATIVE_DATE_RESOLVERS, parse_end_date
from msgbrowse.domain.records import RejectionReason
from msgbrowse.domain.similarity import compute_overlap_ratio
from msgbrowse.domain.timestamps import extract_date
from msgbrowse.domain.topics import TOPICS
from msgbrowse.llm.classifier import Case, Question, get_likeliest
from msgbrowse.llm.pool import OrderedPool
from msgbrowse.repositories.verdicts import CitationKey, DueCheck
from msgbrowse.scoring.models import ENCODER, VERIFIER
from msgbrowse.services.extraction import questions
from msgbrowse.services.extraction.batching import DEFAULT_BATCH_SIZE
from msgbrowse.services.extraction.context import KEPT, MAX_CONCURRENT_PARTS, UNREADABLE, RunContext
from msgbrowse.services.extraction.passages import load_passages
from msgbrowse.services.extraction.plan import get_speaker_key
from msgbrowse.services.extraction.speakers import Speaker
from msgbrowse.services.extraction.verifiers import MIN_LASTING, Claim, Verdict, verify_claims
from msgbrowse.services.unit_of_work import UnitOfWork

_STAGE = "Checking facts"
# In new facts. With fewer, most bulk calls would be partly empty.
_MIN_EARLY_PART_SIZE = 3 * BULK_CHECKS_PER_CALL
# In messages of both sides. A wrong citation is usually within its batch.
_SEARCH_RADIUS = 2 * DEFAULT_BATCH_SIZE
_MIN_SOURCE_OVERLAP = 0.5  # another message is worth verifying if it has this share of the fact's words
_MIN_OVERLAP_GAIN = 0.25  # and this much more than the cited one
_QUESTION_MARKS = ("?", "？", "؟")  # a small model sometimes copies a question out as a fact
_NOT_A_STATEMENT = Verdict(topic=None, rejection_reason=RejectionReason.PASSING)


@dataclass(slots=True, kw_only=True)
class _Check:
    """One citation on its way through the stage."""

    due: DueCheck
    claim: Claim
    verdict: Verdict = _NOT_A_STATEMENT
    keywords: str | None = None
    end_date: date | None = None


@contextmanager
def open_checker(run: RunContext) -> Iterator[CitationChecker]:
    with OrderedPool(partial(_verify_part, run), MAX_CONCURRENT_PARTS) as pool:
        yield CitationChecker(run, pool)


class CitationChecker:
    """Verifies the due citations on other threads, a part at a time.

    Only its methods write, so all of a run's transactions stay on the calling thread.
    """

    def __init__(self, run: RunContext, pool: OrderedPool[Sequence[_Check], None]) -> None:
        self._run, self._pool = run, pool
        self._speakers = {speaker.key: speaker for speaker in run.plan.speakers}
        # Due citations that must not be submitted again: they are in the pool, or their message may not be sent.
        self._taken_keys: set[CitationKey] = set()
        self._submitted_fact_count = 0  # how many of `report.fact_count` the parts have covered

    def poll_parts(self) -> None:
        """Store the finished parts, and submit one if enough new facts are waiting. Does not wait for the model."""
        self._store_finished_parts()
        waiting_count = self._run.report.fact_count - self._submitted_fact_count
        # One thread stays free, so that the last facts of a round do not wait for an earlier part.
        if (
            waiting_count >= _MIN_EARLY_PART_SIZE
            and self._pool.pending_count < self._run.concurrent_parts - 1
        ):
            self._submit_part()

    def verify_remaining(self) -> None:
        """Return when every due citation has been verified and stored."""
        run = self._run
        with run.uow_factory.begin_read() as uow:
            done_count, total = 0, uow.facts.verdicts.count_due_checks(run.author_keys, include_checked=False)
        has_more = bool(total)
        while has_more or self._pool.pending_count:
            run.report_progress(_STAGE, done_count, total)
            if has_more and self._pool.pending_count < run.concurrent_parts:
                has_more = self._submit_part()
            else:
                self._pool.wait_for_completion()
                done_count += self._store_finished_parts()
        if total:
            run.report_progress(_STAGE, done_count, total)

    def _submit_part(self) -> bool:
        """Submit the first due citations that no part has taken, and return whether there were any."""
        run, part_size = self._run, self._run.part_size
        with run.uow_factory.begin_read() as uow:
            rows = uow.facts.verdicts.list_due_checks(run.author_keys, part_size + len(self._taken_keys))
            due_checks = [due for due in rows if due.key not in self._taken_keys][:part_size]
            by_speaker: dict[Speaker, list[DueCheck]] = defaultdict(list)
            for due in due_checks:
                if speaker := self._speakers.get(
                    get_speaker_key(self._speakers, due.conversation_id, due.sender)
                ):
                    by_speaker[speaker].append(due)
            checks = [check for item in by_speaker.items() for check in _load_checks(uow, run, *item)]
        self._taken_keys.update(due.key for due in due_checks)
        self._submitted_fact_count = min(self._submitted_fact_count + part_size, run.report.fact_count)
        if checks:
            self._pool.submit_job(checks)
        return bool(due_checks)

    def _store_finished_parts(self) -> int:
        """Store the verdicts of the finished parts, and return the number of their citations."""
        run = self._run
        checks = [check for part, _ in self._pool.take_results() for check in part]
        # A citation stays due if its conversation was excluded or its message was edited during the check.
        valid = [check for check in checks if check.due.conversation_id not in run.blocked_conversation_ids]
        if valid:
            with run.uow_factory.begin_write() as uow:
                valid = _filter_unedited(uow, valid)
                _store_checks(uow, valid, _get_judge_name(run))
                uow.commit()
        self._taken_keys.difference_update(check.due.key for check in checks)
        run.report.verdict_counts.update(
            check.verdict.rejection_reason or (KEPT if check.verdict.is_readable else UNREADABLE)
            for check in valid
        )
        run.report.kept_fact_ids.update(check.due.fact_id for check in valid if check.verdict.is_accepted)
        return len(checks)


def describe_user_facts(run: RunContext) -> None:
    """Describe the marked facts of the run's contacts, as far as that is possible on this computer.

    The encoder names the topic. What the user typed is never sent to `llm.base_url`, so keywords come only from the
    model that `--local` started.
    """
    if not run.encoder:
        return
    with run.uow_factory.begin_read() as uow:
        facts = uow.facts.list_undescribed(run.plan.contact_ids)
    if not facts:
        return
    keywords = [""] * len(facts)
    if run.plan.options.local:
        cases = [Case(text=questions.format_fact(fact.text), conversation_ids=()) for fact in facts]
        answers = run.classifier.classify_cases(questions.select_keyword_question(run.plan.llm), cases)
        keywords = [get_likeliest(answer) or "" for answer in answers]
    topics = run.encoder.classify_topics([fact.text for fact in facts])
    with run.uow_factory.begin_write() as uow:
        for fact, topic, words in zip(facts, topics, keywords, strict=True):
            uow.facts.set_description(
                fact, topic=topic.topic if topic.lasting >= MIN_LASTING else None, keywords=words
            )
        uow.commit()


def _load_checks(
    uow: UnitOfWork, run: RunContext, speaker: Speaker, due_checks: Sequence[DueCheck]
) -> list[_Check]:
    passages = load_passages(uow, speaker, (due.message_id for due in due_checks), run.plan.withheld_ids)
    return [
        _Check(
            due=due,
            claim=Claim(
                text=due.text,
                passage=passage,
                extractor_probability=due.extractor_probability,
                may_quote_previous=not run.plan.options.shortlist_only,
            ),
        )
        for due in due_checks
        if (passage := passages.get(due.message_id))
    ]


def _verify_part(run: RunContext, checks: Sequence[_Check]) -> None:
    """Fill in `checks`. Another message replaces the cited one only if that fails and the other passes."""
    verify = partial(verify_claims, run.classifier, run.encoder, run.verifier)
    statements = [check for check in checks if not check.claim.text.endswith(_QUESTION_MARKS)]
    for check, verdict in zip(statements, verify([check.claim for check in statements]), strict=True):
        check.verdict = verdict
    with run.uow_factory.begin_read() as uow:
        retries = [(check, claim) for check in statements if (claim := _find_better_source(uow, run, check))]
    for (check, claim), verdict in zip(retries, verify([claim for _, claim in retries]), strict=True):
        if verdict.is_accepted:
            check.claim, check.verdict = claim, verdict
    if run.plan.llm.is_builtin_model:
        # Only the encoder judges another model's fact here. It is lenient, so it may reject but not reinstate.
        for check in statements:
            if check.due.rejection_reason and check.due.extractor_probability is None:
                check.verdict = replace(
                    check.verdict, rejection_reason=RejectionReason(check.due.rejection_reason)
                )
    _describe_facts(run, [check for check in checks if check.verdict.is_accepted and check.verdict.topic])


def _find_better_source(uow: UnitOfWork, run: RunContext, check: _Check) -> Claim | None:
    """If the claim was unsupported, return it citing a nearby message with clearly more of its words, or None.

    A small general model often miscounts lines. The built-in model gets one message a call, so it cannot.
    """
    claim, cited = check.claim, check.claim.passage
    if (
        check.verdict.rejection_reason != RejectionReason.UNSUPPORTED
        or claim.extractor_probability is not None
    ):
        return None
    nearby_ids = uow.facts.verdicts.list_nearby_read_ids(
        check.due.conversation_id, cited.message.position, _SEARCH_RADIUS
    )
    nearby = load_passages(uow, cited.speaker, nearby_ids, run.plan.withheld_ids).values()
    latest_first = reversed(nearby)
    best = max(
        latest_first, key=lambda passage: compute_overlap_ratio(claim.text, passage.text), default=cited
    )
    cited_overlap = compute_overlap_ratio(claim.text, f"{cited.question} {cited.text}")
    is_better = compute_overlap_ratio(claim.text, best.text) >= max(
        _MIN_SOURCE_OVERLAP, cited_overlap + _MIN_OVERLAP_GAIN
    )
    return replace(claim, passage=best) if is_better else None


def _describe_facts(run: RunContext, checks: Sequence[_Check]) -> None:
    """Set the general words to find each fact by, and the day on which each plan ends."""

    def ask_question(question: Question, subset: Sequence[_Check]) -> Iterator[tuple[_Check, str | None]]:
        cases = [
            Case(text=questions.format_fact(c.claim.text), conversation_ids=[c.due.conversation_id])
            for c in subset
        ]
        return zip(subset, map(get_likeliest, run.classifier.classify_cases(question, cases)), strict=True)

    undescribed = [check for check in checks if not check.due.keywords]
    for check, keywords in ask_question(questions.select_keyword_question(run.plan.llm), undescribed):
        check.keywords = keywords
    plans = [check for check in checks if TOPICS[check.verdict.topic or ""].has_end_date]
    for check in plans:
        check.end_date = parse_end_date(check.claim.text, _get_day(check))
    undated = [check for check in plans if not check.end_date and not run.plan.llm.is_builtin_model]
    for check, answer in ask_question(questions.WHEN, undated):
        if resolve_date := RELATIVE_DATE_RESOLVERS.get(answer or ""):
            check.end_date = resolve_date(_get_day(check))


def _get_judge_name(run: RunContext) -> str | None:
    """Return the name that is stored with a verdict: that of the strongest local model, or of the chat model."""
    if run.verifier:
        return VERIFIER.version
    return ENCODER.version if run.encoder else run.plan.llm.chat_model


def _filter_unedited(uow: UnitOfWork, checks: Sequence[_Check]) -> list[_Check]:
    """Return the `checks` whose message still has the body that was verified. An import may run concurrently."""
    messages = [check.claim.passage.message for check in checks]
    edited_ids = uow.facts.find_changed_ids([(message.id, message.body) for message in messages])
    return [check for check in checks if check.claim.passage.message.id not in edited_ids]


def _store_checks(uow: UnitOfWork, checks: Sequence[_Check], checked_by: str | None) -> None:
    """Store the verdicts. Without a readable one, a citation keeps the verdict that it had."""
    moved_contact_ids = set()
    citations = uow.facts.verdicts.get_citations({check.due.fact_id for check in checks})
    for check in checks:
        due, verdict, message = check.due, check.verdict, check.claim.passage.message
        citation = citations.get(due.key)
        if citation is None:
            continue
        citation.check_due = False
        fact = citation.fact
        if not (verdict.rejection_reason and fact.topic):  # a rejected citation does not change a known topic
            fact.topic = verdict.topic or fact.topic
        if not verdict.is_readable:
            continue
        citation.rejection_reason, citation.checked_by = verdict.rejection_reason, checked_by
        citation.confidence = verdict.confidence
        citation.until = check.end_date.isoformat() if check.end_date else None
        fact.keywords = check.keywords or fact.keywords
        fact.compare_due |= verdict.is_accepted
        if message.hash != citation.message_hash:
            moved_contact_ids.add(fact.contact_id)
            del citations[due.key]
            new_key = (due.fact_id, due.conversation_id, message.hash)
            if new_key in citations:
                uow.session.delete(citation)
            else:
                citations[new_key] = citation
                citation.message_id, citation.message_hash, citation.ts = message.id, message.hash, message.ts
    uow.session.flush()
    uow.facts.delete_orphaned_facts(moved_contact_ids)
    uow.facts.update_search_index(check.due.fact_id for check in checks if check.verdict.is_accepted)


def _get_day(check: _Check) -> date:
    return extract_date(check.claim.passage.message.ts)
