"""On which days a conversation was active, and whether its current silence is unusual.

A day mask is an integer in which bit n is set if there was a message n days before the last one.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

from msgbrowse.domain.timestamps import truncate_to_day

WINDOW_DAYS = 365  # the length of a day mask
MIN_ACTIVE_DAYS = 12  # monthly contact; fewer days show no habit to compare a silence with
MIN_SILENCE_DAYS = 21  # a shorter silence can be a holiday
MAX_SILENCE_DAYS = 730  # after that, the user knows
_MIN_SPAN_DAYS = 60  # daily messages for a few weeks are a sale or a repair, not a relationship
_MIN_INTERVAL_MULTIPLE = 4  # of the mean interval; with random arrivals, 2% of the gaps are this long


@dataclass(frozen=True, slots=True, kw_only=True)
class Silence:
    day_count: int  # from the last message to the end of the exports
    mean_interval_days: float  # between days with messages, in the year before the last one
    active_day_count: int

    @property
    def relevance(self) -> float:
        """A sort key that is higher for a closer contact and for a more recent silence."""
        return self.active_day_count / (1 + self.day_count / WINDOW_DAYS) ** 2


def encode_day_mask(timestamps: Iterable[str]) -> bytes:
    """Return the day mask of `timestamps` (or dates), as stored in `Conversation.day_mask`."""
    days = sorted(set(map(truncate_to_day, timestamps)))[-WINDOW_DAYS:]
    ordinals = [date.fromisoformat(day).toordinal() for day in days]
    mask = sum(1 << age for ordinal in ordinals if (age := ordinals[-1] - ordinal) < WINDOW_DAYS)
    return mask.to_bytes((mask.bit_length() + 7) // 8)


def combine_day_masks(masks: Iterable[tuple[int, bytes]]) -> int:
    """Return the union of (offset, stored mask) pairs. `offset` is the days from that mask's end to the union's."""
    combined = 0
    for offset, mask in masks:
        if offset < WINDOW_DAYS:
            combined |= int.from_bytes(mask) << offset
    return combined & ((1 << WINDOW_DAYS) - 1)


def detect_silence(day_mask: int, silent_day_count: int) -> Silence | None:
    """Return a `Silence` if `silent_day_count` days without a message are unusual for `day_mask`, or else None.

    They are unusual if they exceed every gap in the mask and several times its mean interval.
    """
    active_day_count, span_days = day_mask.bit_count(), day_mask.bit_length() - 1
    if active_day_count < MIN_ACTIVE_DAYS or span_days < _MIN_SPAN_DAYS:
        return None
    mean_interval_days = span_days / (active_day_count - 1)
    min_day_count = max(MIN_SILENCE_DAYS, _MIN_INTERVAL_MULTIPLE * mean_interval_days)
    if not min_day_count <= silent_day_count <= MAX_SILENCE_DAYS:
        return None
    if "0" * silent_day_count in f"{day_mask:b}":
        return None
    return Silence(
        day_count=silent_day_count, mean_interval_days=mean_interval_days, active_day_count=active_day_count
    )
