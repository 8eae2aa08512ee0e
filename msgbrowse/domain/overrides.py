"""The user's overrides of a fact, and the table of what each one means."""

from dataclasses import dataclass, fields
from enum import StrEnum
from functools import cached_property
from typing import Any


class FactStatus(StrEnum):
    CURRENT = "current"
    DOUBTFUL = "doubtful"
    REPEATED = "repeated"  # a duplicate of another fact
    OUTDATED = "outdated"
    DISMISSED = "dismissed"


@dataclass(frozen=True, slots=True, kw_only=True)
class OverrideEffect:
    """What an override means for the status of the fact that has it."""

    forced_status: FactStatus | None = None  # holds against citations, links and dates
    is_trusted: bool = False  # never doubtful, and never hidden as the duplicate of a dismissed fact
    is_verified: bool = False  # counts as checked
    is_standalone: bool = False  # never hidden behind another wording
    never_expires: bool = False


# Keyed by the field of FactOverrides. If a fact has several, the flags add up and the first forced status wins.
OVERRIDE_EFFECTS = {
    "dismissed": OverrideEffect(forced_status=FactStatus.DISMISSED),
    "retired": OverrideEffect(forced_status=FactStatus.OUTDATED, is_trusted=True),
    "pinned": OverrideEffect(forced_status=FactStatus.CURRENT, is_trusted=True, is_standalone=True),
    "own": OverrideEffect(is_trusted=True, is_verified=True, is_standalone=True),
    "text": OverrideEffect(is_trusted=True, is_verified=True, is_standalone=True),
    "confirmed": OverrideEffect(is_trusted=True, is_verified=True),
    "current_through": OverrideEffect(is_trusted=True, never_expires=True),
    "topic": OverrideEffect(is_standalone=True),
    "category": OverrideEffect(is_standalone=True),
    "kept_apart": OverrideEffect(is_standalone=True),
}


@dataclass(frozen=True, kw_only=True)
class FactOverrides:
    """The user's overrides of one fact. Each field is a column of `fact_decisions`; times are ISO wall clock."""

    text: str | None = None
    edited_at: str | None = None  # when the date in `text` was last changed; it is resolved from that day
    keywords: str | None = None  # search terms that a run derives from the displayed text; None until then
    topic: str | None = None
    category: str | None = None
    own: bool = False  # the user added the fact
    dismissed: bool = False
    pinned: bool = False
    confirmed: bool = False
    kept_apart: bool = False  # links that call it a duplicate are ignored, in both directions
    # A retirement ends if the fact is stated after `retired_at`, or after a conflicting fact that itself
    # followed `retired_through`, the fact's last citation at that time.
    retired: bool = False
    retired_at: str | None = None
    retired_through: str | None = None
    # A restored fact is not superseded by a fact last cited up to `current_through`, nor ever by a fact whose
    # hash is in `kept_against`.
    current_through: str | None = None
    kept_against: list[str] | None = None

    @cached_property
    def effect(self) -> OverrideEffect:
        """The combined effect of the fields that are set."""
        effects = [effect for name, effect in OVERRIDE_EFFECTS.items() if getattr(self, name)]
        return _merge_fields(OverrideEffect(), *effects)

    def merge_with(self, other: FactOverrides) -> FactOverrides:
        """Combine the overrides of two merged identities. Where both set a field, the value in `self` wins."""
        return _merge_fields(self, other)


def _merge_fields[T: (OverrideEffect, FactOverrides)](first: T, *others: T) -> T:
    """Return an instance in which each field has its first truthy value among the arguments."""
    values: dict[str, Any] = {}
    for name in (field.name for field in fields(first)):
        candidates = [getattr(instance, name) for instance in (first, *others)]
        values[name] = next(filter(None, candidates), candidates[0])
    return type(first)(**values)


NO_OVERRIDES = FactOverrides()
