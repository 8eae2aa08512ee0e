"""Stores extraction results. A job's facts, its failures, the queue and the cursor change in one transaction."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgbrowse.domain.dates import correct_year
from msgbrowse.domain.names import strip_name_prefix
from msgbrowse.domain.timestamps import extract_date
from msgbrowse.repositories.facts import NewFact
from msgbrowse.services.extraction.batching import Job
from msgbrowse.services.extraction.context import ExtractionReport, FailedMessage
from msgbrowse.services.extraction.extract import JobResult
from msgbrowse.services.extraction.plan import Backlog, Plan
from msgbrowse.services.extraction.prompts import format_speaker_name, remove_line_references
from msgbrowse.services.extraction.speakers import Speaker
from msgbrowse.services.unit_of_work import UnitOfWork, UnitOfWorkFactory


class ResultWriter:
    """Writes nothing before the first usable reply, so a broken endpoint neither resets nor skips anything."""

    def __init__(self, uow_factory: UnitOfWorkFactory, plan: Plan, report: ExtractionReport) -> None:
        self._uow_factory, self._plan, self._report = uow_factory, plan, report
        self._model_name = plan.llm.chat_model or ""
        self._buffer: list[tuple[Job, JobResult]] = []
        self._has_answer = False
        # A group member who wrote under several labels starts once, or with --reset each label would delete the
        # previous one's facts.
        self._unstarted: dict[tuple[int, int], list[Backlog]] = defaultdict(list)
        for backlog in plan.backlogs:
            self._unstarted[backlog.speaker.conversation.id, backlog.speaker.identity_id].append(backlog)

    def add_results(self, results: Sequence[tuple[Job, JobResult]]) -> None:
        for job, result in results:
            if result.is_excluded:
                self._report.excluded_names[job.speaker.conversation.id] = job.speaker.conversation.name
            else:
                self._buffer.append((job, result))
            self._has_answer |= result.has_answer
        if self._has_answer:
            self._flush_buffer([job.speaker for job, _ in self._buffer])

    def finish(self) -> None:
        """Store what is buffered, and move the cursors of the speakers who needed no call."""
        if self._plan.options.reset and not self._has_answer and any(job.batches for job, _ in self._buffer):
            self._report.failed_messages += _list_failures(self._buffer)
            return
        speakers = (backlogs[0].speaker for backlogs in self._unstarted.values())
        self._flush_buffer(
            [speaker for speaker in speakers if speaker.conversation.id not in self._report.excluded_names]
        )

    def _flush_buffer(self, speakers: Sequence[Speaker]) -> None:
        """Start those of `speakers` who have not been started, and store the buffered results."""
        results, self._buffer = self._buffer, []
        if not (results or speakers):
            return
        with self._uow_factory.begin_write() as uow:
            for speaker in speakers:
                self._start_backlogs(
                    uow, self._unstarted.pop((speaker.conversation.id, speaker.identity_id), [])
                )
            # A message that an import edited during its call stays queued, and the next run reads it.
            bodies = {id_: body for job, _ in results for id_, body in job.bodies.items()}
            edited_ids = uow.facts.find_changed_ids([(id_, body) for id_, body in bodies.items() if body])
            new_facts = [fact for job, result in results for fact in self._build_facts(job.speaker, result)]
            added_count = uow.facts.upsert_facts([f for f in new_facts if f.message_id not in edited_ids])
            uow.facts.extraction.dequeue_messages(bodies.keys() - edited_ids)
            uow.facts.extraction.enqueue_messages(
                {id_: why for _, result in results for id_, why in result.failures.items()}
            )
            uow.commit()
        self._report.fact_count += added_count
        self._report.failed_messages += _list_failures(results)
        for job, result in results:
            if job.batches:
                self._report.conversation_ids.add(job.speaker.conversation.id)
                self._report.message_count += len(job.bodies) - len(result.failures)

    def _start_backlogs(self, uow: UnitOfWork, backlogs: Sequence[Backlog]) -> None:
        """Apply --reset, queue the new messages and move the cursor past them, for one person's backlogs."""
        for backlog in backlogs:
            speaker = backlog.speaker
            if self._plan.options.reset:
                uow.facts.delete_citations(
                    [speaker.conversation.id], speaker.identity_id if speaker.member else None
                )
                uow.facts.extraction.delete_cursors([speaker.conversation.id], speaker.member)
            if backlog.new_cursor:
                uow.facts.extraction.enqueue_messages(dict.fromkeys(backlog.new_ids))
                uow.facts.extraction.set_cursor(speaker.key, backlog.new_cursor, self._model_name)

    def _build_facts(self, speaker: Speaker, result: JobResult) -> Iterator[NewFact]:
        for cited in result.facts:
            fact, line = cited.fact, cited.line
            source_text = f"{line.question} {line.text}"
            text = strip_name_prefix(fact.text, [speaker.name, format_speaker_name(speaker.name)])
            text = remove_line_references(text, source_text)
            yield NewFact(
                conversation_id=speaker.conversation.id,
                identity_id=speaker.identity_id,
                text=correct_year(text, source_text, extract_date(line.ts), fact.category == "plans"),
                category=fact.category,
                message_id=line.message_id,
                message_hash=line.hash,
                ts=line.ts,
                model=self._model_name,
                rejection_reason=fact.rejection_reason,
                check_due=not fact.rejection_reason,
                extractor_probability=cited.probability,
            )


def delete_facts_not_read_again(uow_factory: UnitOfWorkFactory, plan: Plan) -> None:
    """Apply the part of --reset that needs no model: delete the facts of what is selected but not read again."""
    read_ids = {backlog.speaker.conversation.id for backlog in plan.backlogs}
    unread_ids = set(plan.conversation_ids) - read_ids
    read_authors = {(speaker.conversation.id, speaker.identity_id) for speaker in plan.speakers}
    with uow_factory.begin_write() as uow:
        uow.facts.delete_citations(unread_ids)
        uow.facts.extraction.delete_cursors(unread_ids)
        for member in uow.contacts.participants.list_members(read_ids):
            if member.identity_id and (member.conversation_id, member.identity_id) not in read_authors:
                uow.facts.delete_citations([member.conversation_id], member.identity_id)
                uow.facts.extraction.delete_cursors([member.conversation_id], member.label)
        uow.commit()


def _list_failures(results: Iterable[tuple[Job, JobResult]]) -> list[FailedMessage]:
    return [
        FailedMessage(
            conversation_id=job.speaker.conversation.id,
            title=job.speaker.title,
            message_id=id_,
            reason=reason,
        )
        for job, result in results
        for id_, reason in result.failures.items()
    ]
