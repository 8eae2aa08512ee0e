"""Scores messages with the local encoder, and orders the calls so that the most valuable come first.

Within a speaker, the shortlist comes first, then what has no score yet, newest first, and then the rest. Across
speakers, closeness decides, with diminishing returns so that every close contact is reached early.
"""

import heapq
import math
import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import batched, takewhile

from msgbrowse.domain.timestamps import extract_date
from msgbrowse.repositories.extraction import UnreadMessage
from msgbrowse.scoring.models import ENCODER
from msgbrowse.services.extraction.batching import Job, iter_jobs
from msgbrowse.services.extraction.passages import load_passages
from msgbrowse.services.extraction.plan import Backlog, Plan, Tier, get_tier
from msgbrowse.services.unit_of_work import UnitOfWorkFactory
lazy from msgbrowse.scoring.encoder import Encoder

_CLOSENESS_HALF_LIFE_DAYS = 180  # half a year of silence halves a conversation's weight
_RECENCY_HALF_LIFE_DAYS = 365
_MIN_RECENCY = 0.5  # an old message still tells where somebody is from, so it keeps half of its value
# The closest speakers start with equal shares, or the busiest few would take the first ten minutes.
_CLOSEST_COUNT = 20
_EQUAL_SHARE_TURNS = 15  # calls or chunks for each; about one in four of the best messages gives a fact
_MAX_CLOSENESS_BOOST = 10  # so that a dormant conversation in a small archive still comes late
_SCORING_CHUNK = 128  # messages of one speaker that are scored before another speaker may come first


class Scheduler:
    """Holds the messages that no job has taken yet. Each backlog's `messages` stay sorted, the best last."""

    def __init__(self, uow_factory: UnitOfWorkFactory, plan: Plan) -> None:
        self._uow_factory, self._plan = uow_factory, plan
        self._min_tier = Tier.SHORTLIST if plan.options.shortlist_only else Tier.UNLIKELY
        self._latest_day = max((_get_last_day(backlog) for backlog in plan.backlogs), default=0)
        self.backlogs = sorted(plan.backlogs, key=self._compute_closeness, reverse=True)
        self._closest = set(self.backlogs[:_CLOSEST_COUNT])
        self._job_counts: Counter[Backlog] = Counter()
        self._chunk_counts: Counter[Backlog] = Counter()
        self.tier_counts = Counter(get_tier(message) for b in self.backlogs for message in b.messages)
        for backlog in self.backlogs:
            self._sort_messages(backlog)

    @property
    def readable_count(self) -> int:
        """The number of messages that jobs can take now."""
        return sum(count for tier, count in self.tier_counts.items() if tier >= self._min_tier)

    def drop_conversations(self, conversation_ids: Collection[int]) -> None:
        for backlog in self.backlogs:
            if backlog.speaker.conversation.id in conversation_ids:
                self._take_messages(backlog, len(backlog.messages))

    def score_messages(self, encoder: Encoder, deadline: float, requested_ids: Collection[int]) -> int:
        """Score and store unscored messages until `deadline`, on the monotonic clock. Return how many."""
        scores: dict[int, float] = {}
        changed = set()
        for backlog, message_ids in self._iter_unscored_chunks(requested_ids):
            with self._uow_factory.begin_read() as uow:
                passages = load_passages(uow, backlog.speaker, message_ids, self._plan.withheld_ids)
            results = encoder.score_messages(
                [(passage.text, passage.question) for passage in passages.values()]
            )
            scores |= dict.fromkeys(message_ids, 0.0)  # for those that were deleted since the plan was made
            scores |= {
                message_id: result.priority for message_id, result in zip(passages, results, strict=True)
            }
            changed.add(backlog)
            if time.monotonic() >= deadline:
                break
        with self._uow_factory.begin_write() as uow:
            uow.facts.extraction.upsert_scores(scores, ENCODER.version)
            uow.commit()
        for backlog in changed:
            for index, message in enumerate(backlog.messages):
                if message.id in scores:
                    backlog.messages[index] = scored = message._replace(score=scores[message.id])
                    self.tier_counts[Tier.UNSCORED] -= 1
                    self.tier_counts[get_tier(scored)] += 1
            self._sort_messages(backlog)
        return len(scores)

    def iter_jobs(self, requested_ids: Collection[int]) -> Iterator[Job]:
        """Yield jobs, the most valuable first, and remove their messages from the backlogs.

        Contacts in `requested_ids` precede the others, except with their unlikely messages.
        """

        def build_entry(index: int) -> tuple[bool, int, float, int]:
            backlog = self.backlogs[index]
            tier, value = get_tier(backlog.messages[-1]), self._compute_value(backlog.messages[-1])
            is_requested = tier > Tier.UNLIKELY and backlog.speaker.contact_id in requested_ids
            return not is_requested, -tier, -value * self._compute_weight(backlog, self._job_counts), index

        jobs = [self._iter_backlog_jobs(backlog) for backlog in self.backlogs]
        heap = [
            build_entry(index) for index, backlog in enumerate(self.backlogs) if self._is_readable(backlog)
        ]
        heapq.heapify(heap)
        while heap:
            *_, index = heapq.heappop(heap)
            backlog = self.backlogs[index]
            if not self._is_readable(backlog):  # dropped meanwhile
                continue
            job = next(jobs[index])
            self._take_messages(backlog, len(job.bodies))
            self._job_counts[backlog] += 1
            if self._is_readable(backlog):
                heapq.heappush(heap, build_entry(index))
            yield job

    def _iter_backlog_jobs(self, backlog: Backlog) -> Iterator[Job]:
        """Yield the jobs of one backlog, the best first, without removing their messages."""
        readable = takewhile(lambda message: get_tier(message) >= self._min_tier, reversed(backlog.messages))
        return iter_jobs(self._uow_factory, self._plan, backlog.speaker, (message.id for message in readable))

    def _iter_unscored_chunks(
        self, requested_ids: Collection[int]
    ) -> Iterator[tuple[Backlog, Sequence[int]]]:
        def build_entry(index: int) -> tuple[bool, float, int]:
            backlog = self.backlogs[index]
            is_requested = backlog.speaker.contact_id in requested_ids
            return not is_requested, -self._compute_weight(backlog, self._chunk_counts), index

        chunks = [
            batched(
                (m.id for m in reversed(backlog.messages) if m.score is None), _SCORING_CHUNK, strict=False
            )
            for backlog in self.backlogs
        ]
        heap = sorted(map(build_entry, range(len(self.backlogs))))
        while heap:
            *_, index = heapq.heappop(heap)
            if chunk := next(chunks[index], None):
                self._chunk_counts[self.backlogs[index]] += 1
                heapq.heappush(heap, build_entry(index))
                yield self.backlogs[index], chunk

    def _is_readable(self, backlog: Backlog) -> bool:
        return bool(backlog.messages) and get_tier(backlog.messages[-1]) >= self._min_tier

    def _take_messages(self, backlog: Backlog, count: int) -> None:
        self.tier_counts.subtract(get_tier(backlog.messages.pop()) for _ in range(count))

    def _sort_messages(self, backlog: Backlog) -> None:
        backlog.messages.sort(key=lambda m: (get_tier(m), self._compute_value(m), m.day, m.id))

    def _compute_value(self, message: UnreadMessage) -> float:
        """Return the message's score, discounted by its age."""
        decay = math.exp2(-max(self._latest_day - message.day, 0) / _RECENCY_HALF_LIFE_DAYS)
        return (1.0 if message.score is None else message.score) * (_MIN_RECENCY + (1 - _MIN_RECENCY) * decay)

    def _compute_weight(self, backlog: Backlog, served_counts: Counter[Backlog]) -> float:
        """Return a weight under which each speaker's share of the work is proportional to their closeness.

        For their first turns, the closest speakers count as the closest one.
        """
        closeness, turn_count = self._compute_closeness(backlog), served_counts[backlog]
        if backlog in self._closest and turn_count < _EQUAL_SHARE_TURNS:
            closeness = min(_MAX_CLOSENESS_BOOST * closeness, self._compute_closeness(self.backlogs[0]))
        return math.sqrt(closeness / (1 + turn_count))

    def _compute_closeness(self, backlog: Backlog) -> float:
        """Return the speaker's share of their conversation's messages, discounted by the time since the last."""
        speaker = backlog.speaker
        share = speaker.conversation.message_count / (len(speaker.readable_labels) or 1)
        return share * math.exp2(-(self._latest_day - _get_last_day(backlog)) / _CLOSENESS_HALF_LIFE_DAYS)


def _get_last_day(backlog: Backlog) -> int:
    last_ts = backlog.speaker.conversation.last_ts
    return extract_date(last_ts).toordinal() if last_ts else 0
