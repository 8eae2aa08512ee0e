"""Identify the owner in exports that do not mark them: from the user's answers, or from other conversations.

A wrong owner attributes messages to the wrong person, so any conflict in the evidence yields a question.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

from msgbrowse.domain.names import is_handle, is_strict_match, make_match_key
from msgbrowse.errors import ExportError, UnknownOwnerError
from msgbrowse.services.unit_of_work import UnitOfWork
from msgbrowse.sources import Export

# Labels that apps print for the owner. Another export may use them as somebody's name.
_PLACEHOLDER_LABELS = frozenset({"Me", "You"})
# Two conversations often share a second person, such as a partner, and the owner may be silent in one.
_MIN_CONVERSATION_COUNT = 3
# A sender who is absent from fewer conversations may be the owner, and silent in those.
_MIN_RIVAL_ABSENCE_COUNT = 3


class OwnerEvidence(Enum):
    """The reason why a name was taken as the owner's. The value is displayed."""

    ANSWER = "you said so"
    OTHER_CONVERSATIONS = "that is your name in other chats"
    COMMON_SENDER = "that is the only name in all of these chats"


@dataclass(frozen=True, slots=True, kw_only=True)
class OwnerAnswers:
    """The user's answers to the `OwnerQuestion`s of the previous attempt at an import."""

    names_by_source: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Parse unchanged files too and infer nothing. The answers then replace the stored ones.
    ask_again: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class ResolvedOwner:
    source: str
    names: tuple[str, ...]
    evidence: OwnerEvidence


@dataclass(frozen=True, slots=True, kw_only=True)
class OwnerQuestion:
    """One question for all conversations of `source` whose owner is unknown."""

    source: str
    errors: Sequence[UnknownOwnerError]  # one for each conversation

    @property
    def candidates(self) -> list[tuple[str, int]]:
        """Each sender with the number of conversations that they are in, the most frequent first."""
        counts = Counter(label for error in self.errors for label in error.candidates)
        return sorted(counts.items(), key=lambda item: (-item[1], item[0].casefold()))


def store_answers(uow: UnitOfWork, answers: OwnerAnswers) -> None:
    """Remember `answers` for later imports, without committing."""
    for source, names in answers.names_by_source.items():
        if answers.ask_again:
            uow.imports.owners.delete_answers(source)
        uow.imports.owners.add_answers(source, names)


def build_questions(errors: Mapping[Export, ExportError]) -> list[OwnerQuestion]:
    """Return one question for each source that has an UnknownOwnerError in `errors`."""
    return [
        OwnerQuestion(source=source, errors=[error for errors in by_path.values() for error in errors])
        for source, by_path in _group_owner_errors(errors).items()
    ]


def resolve_owners(
    uow: UnitOfWork, errors: Mapping[Export, ExportError], answers: OwnerAnswers, has_owner_names: bool
) -> dict[Path, ResolvedOwner]:
    """Return, by export path, the owner of each export in `errors` for which the evidence is clear.

    `has_owner_names` says that the user gave names, which matched no sender of these exports.
    """
    resolved: dict[Path, ResolvedOwner] = {}
    for source, errors_by_path in _group_owner_errors(errors).items():
        names = (
            answers.names_by_source.get(source)
            if answers.ask_again
            else uow.imports.owners.list_answers(source)
        )
        if names:
            answer = ResolvedOwner(source=source, names=tuple(names), evidence=OwnerEvidence.ANSWER)
            resolved |= dict.fromkeys(errors_by_path, answer)
        elif not answers.ask_again:
            resolved |= _infer_owners(uow, source, errors_by_path, has_owner_names)
    return resolved


def _group_owner_errors(
    errors: Mapping[Export, ExportError],
) -> dict[str, dict[Path, list[UnknownOwnerError]]]:
    """Return the UnknownOwnerErrors in `errors` by source and export path."""
    grouped: dict[str, dict[Path, list[UnknownOwnerError]]] = defaultdict(lambda: defaultdict(list))
    for export, error in errors.items():
        for cause in error.causes:
            if isinstance(cause, UnknownOwnerError):
                grouped[export.source][export.path].append(cause)
    return grouped


def _infer_owners(
    uow: UnitOfWork,
    source: str,
    errors_by_path: Mapping[Path, Sequence[UnknownOwnerError]],
    has_owner_names: bool,
) -> dict[Path, ResolvedOwner]:
    """Infer the owner of each export from the stored conversations, or from the senders that all share."""
    labels_by_source = uow.imports.owners.list_owner_labels()
    source_labels = labels_by_source.pop(source, set()) - _PLACEHOLDER_LABELS
    # A first name identifies the owner only within one app: elsewhere it may be a friend's.
    unique_labels = {label for labels in labels_by_source.values() for label in labels if _is_unique(label)}
    sender_sets = {error.candidates for errors in errors_by_path.values() for error in errors}
    candidates = frozenset().union(*sender_sets)
    owner_labels = _select_matches(candidates, source_labels | unique_labels)
    evidence = OwnerEvidence.OTHER_CONVERSATIONS
    if common_sender := _find_common_sender(sender_sets):
        if not (owner_labels or source_labels or has_owner_names):
            owner_labels, evidence = {common_sender}, OwnerEvidence.COMMON_SENDER
        elif common_sender not in owner_labels:
            return {}  # the two kinds of evidence disagree
    namesakes = _select_matches(owner_labels, uow.imports.owners.list_participant_labels())
    resolved = {}
    for path, errors in errors_by_path.items():
        matches = owner_labels.intersection(label for error in errors for label in error.candidates)
        if len(matches) == 1 and matches.isdisjoint(namesakes):
            resolved[path] = ResolvedOwner(source=source, names=tuple(matches), evidence=evidence)
    return resolved


def _find_common_sender(sender_sets: Collection[Set[str]]) -> str | None:
    """Return the one sender who is in all of the distinct `sender_sets`, unless another is in nearly all."""
    set_count = len(sender_sets)
    if set_count < _MIN_CONVERSATION_COUNT:
        return None
    max_rival_count = max(1, set_count - _MIN_RIVAL_ABSENCE_COUNT)
    (sender, count), *rivals = Counter(label for labels in sender_sets for label in labels).most_common(2)
    is_clear = count == set_count and all(rival_count <= max_rival_count for _, rival_count in rivals)
    return sender if is_clear else None


def _select_matches(labels: Iterable[str], names: Iterable[str]) -> set[str]:
    """Return those of `labels` that are a spelling of one of `names`."""
    names_by_key = defaultdict(list)
    for name in names:
        names_by_key[make_match_key(name)].append(name)
    return {
        label
        for label in labels
        if any(is_strict_match(label, name) for name in names_by_key[make_match_key(label)])
    }


def _is_unique(label: str) -> bool:
    """Return whether `label` is a full name, a phone number or an address."""
    return is_handle(label) or sum(any(map(str.isalpha, word)) for word in label.split()) > 1
