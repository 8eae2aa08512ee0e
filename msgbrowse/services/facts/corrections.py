"""The user's corrections to facts. `domain.overrides` defines what the stored overrides mean."""

from collections.abc import Callable, Iterable
from datetime import datetime

from msgbrowse.domain.birthdays import mentions_birthday
from msgbrowse.domain.dates import find_ambiguous_date, find_date_terms
from msgbrowse.domain.duplicates import iter_identical_pairs
from msgbrowse.domain.facts import FactStatus, FactView
from msgbrowse.domain.records import CATEGORIES, MAX_FACT_LENGTH, FactRelation
from msgbrowse.domain.status import resolve_links
from msgbrowse.domain.text import normalize_input_line
from msgbrowse.domain.topics import TOPICS
from msgbrowse.errors import UserError
from msgbrowse.services.facts.contact_facts import find_fact
from msgbrowse.services.facts.labels import get_topic
from msgbrowse.services.unit_of_work import UnitOfWork

_ACCEPTED_STATUSES = (FactStatus.CURRENT, FactStatus.OUTDATED)

type _Action = Callable[[UnitOfWork, FactView, list[FactView]], None]


def apply_correction(uow: UnitOfWork, fact_id: int, action: str) -> FactView:
    """Apply `action`, a key of ACTIONS, commit, and return the fact with its new status."""
    if action not in ACTIONS:
        raise UserError(f"Unknown action. Use one of: {', '.join(ACTIONS)}.")
    ACTIONS[action](uow, *find_fact(uow, fact_id))
    return commit_correction(uow, fact_id)


def edit_fact(
    uow: UnitOfWork,
    fact_id: int,
    text: str | None = None,
    category: str | None = None,
    topic: str | None = None,
) -> FactView:
    """Change a fact's text, category or topic, commit, and return it. None leaves a value unchanged.

    A new topic also sets the category, unless that is changed too. The original wording is kept, so that
    extracting it again adds nothing.
    """
    fact, _ = find_fact(uow, fact_id)
    changes: dict[str, str | None] = {}
    if text is not None and (text := validate_fact_text(text)) != fact.text:
        changes |= {"text": None if text == fact.model_text else text, "keywords": None}
        if find_date_terms(text) != find_date_terms(fact.text):
            changes["edited_at"] = get_current_ts()
    if topic is not None and validate_topic(topic) != get_topic(fact):
        changes |= {"topic": topic, "category": None}
    if category is not None and validate_category(category) != fact.category:
        changes["category"] = category
    if changes.keys() & {"edited_at", "topic"}:
        validate_date(text or fact.text, topic or get_topic(fact))
    if changes:
        uow.facts.set_overrides(fact_id, **changes)
    return commit_correction(uow, fact_id)


def commit_correction(uow: UnitOfWork, fact_id: int) -> FactView:
    """Commit a correction and return the fact with its new status.

    First gives a verified fact about a birthday that topic, and queues a fact that the user rescued from rejection
    for comparison.
    """
    fact, _ = find_fact(uow, fact_id)
    stored = uow.facts.get_fact(fact_id)
    assert stored is not None
    if fact.is_user_verified and fact.topic is None and mentions_birthday(fact.text):
        stored.topic = fact.model_topic = "birthday"
    if fact.overrides.effect.is_trusted and fact.citations and fact.citations[0].rejection_reason:
        stored.compare_due = stored.contact.needs_comparing = True  # doubtful facts are not compared
    uow.commit()
    return fact


def get_current_ts() -> str:
    return datetime.now().isoformat(timespec="seconds")


def validate_fact_text(raw_text: str) -> str:
    """Return `raw_text` as one line. Raise UserError if it is blank or longer than MAX_FACT_LENGTH."""
    text = normalize_input_line(raw_text)
    if not 0 < len(text) <= MAX_FACT_LENGTH:
        raise UserError(f"A fact needs 1 to {MAX_FACT_LENGTH} characters. To remove one, dismiss it.")
    return text


def validate_category(category: str) -> str:
    if category not in CATEGORIES:
        raise UserError(f"Unknown category. Use one of: {', '.join(CATEGORIES)}.")
    return category


def validate_topic(topic: str) -> str:
    if topic not in TOPICS:
        raise UserError(f"Unknown topic. Use one of: {', '.join(TOPICS)}.")
    return topic


def validate_date(text: str, topic: str | None) -> None:
    """Raise UserError if a birthday or plan has a date in `text` that could be day first or month first."""
    needs_date = topic in ("birthday", "event") or (topic is None and mentions_birthday(text))
    if needs_date and (ambiguous := find_ambiguous_date(text)):
        raise UserError(
            f'In "{ambiguous}", either number could be the month. Write the month as a word, such as "4 March".'
        )


def _override_all(uow: UnitOfWork, facts: Iterable[FactView], **overrides: object) -> None:
    for fact in facts:
        uow.facts.set_overrides(fact.id, **overrides)


def _list_equivalents(fact: FactView) -> list[FactView]:
    """Return `fact` and the duplicates that entail it. Each needs its own override, to survive a split."""
    return [fact, *(other for other in fact.rewordings if not other.is_partial)]


def _clear_override(uow: UnitOfWork, fact: FactView, name: str) -> None:
    """Set the flag `name` to False on `fact` and its duplicates, without creating override rows."""
    flagged = [member for member in (fact, *fact.rewordings) if getattr(member.overrides, name)]
    _override_all(uow, flagged, **{name: False})


def _dismiss_fact(uow: UnitOfWork, fact: FactView, facts: list[FactView]) -> None:
    """Dismiss `fact` and the duplicates that entail it.

    If the dismissal would extend to any other accepted fact, also set `kept_apart`, so that it does not.
    """
    targets = set(_list_equivalents(fact))
    pairs = resolve_links(facts, uow.facts.get_links([fact.contact_id]).get(fact.contact_id, []))
    same = [*iter_identical_pairs(facts), *pairs[FactRelation.SAME]]
    entailments = [*same, *((b, a) for a, b in same), *pairs[FactRelation.COVERS]]
    affects_others = any(
        entailed in targets
        and other not in targets
        and (other.successor or other).status in _ACCEPTED_STATUSES
        for other, entailed in entailments
    )
    is_duplicate = fact.status is FactStatus.REPEATED
    _override_all(
        uow, targets, dismissed=True, **({"kept_apart": True} if affects_others or is_duplicate else {})
    )


def _retire_fact(uow: UnitOfWork, fact: FactView, _: list[FactView]) -> None:
    if fact.status not in (FactStatus.CURRENT, FactStatus.OUTDATED):
        raise UserError(
            f"Fact {fact.id} is {fact.status}, so it cannot be retired. Restore or confirm it first."
        )
    retirement = {"retired": True, "retired_at": get_current_ts(), "retired_through": fact.last_cited_ts}
    _override_all(uow, _list_equivalents(fact), **retirement)


def _pin_fact(uow: UnitOfWork, fact: FactView, _: list[FactView]) -> None:
    _clear_override(uow, fact, "dismissed")
    _clear_override(uow, fact, "retired")
    uow.facts.set_overrides(fact.id, pinned=True)


def _restore_fact(uow: UnitOfWork, fact: FactView, _: list[FactView]) -> None:
    """Undo a dismissal, separate a duplicate, or make an outdated or superseded fact current."""
    if fact.status is FactStatus.DISMISSED and not fact.successor:
        _clear_override(uow, fact, "dismissed")
        if find_fact(uow, fact.id)[0].status is FactStatus.DISMISSED:  # through a link added since
            uow.facts.set_overrides(fact.id, kept_apart=True)
    elif fact.status in (FactStatus.REPEATED, FactStatus.DISMISSED):
        uow.facts.set_overrides(fact.id, kept_apart=True, dismissed=False)
    elif fact.status is FactStatus.OUTDATED or fact.successor:
        force_current_status(uow, fact)
    else:
        raise UserError(f"Fact {fact.id} is {fact.status}, so there is nothing to restore.")


def force_current_status(uow: UnitOfWork, fact: FactView) -> None:
    """Clear the retirement of `fact`, without committing.

    If it is still expired or superseded, add overrides that keep it current against the present dates and rivals.
    """
    _clear_override(uow, fact, "retired")
    fact, _ = find_fact(uow, fact.id)
    if fact.status is not FactStatus.OUTDATED and not fact.successor:
        return
    rivals = [member for rival in fact.superseded_by for member in (rival, *rival.rewordings)]
    timestamps = [fact.overrides.current_through or "", *(other.last_cited_ts for other in (fact, *rivals))]
    hashes = {*(fact.overrides.kept_against or ()), *(rival.hash for rival in rivals)}
    uow.facts.set_overrides(fact.id, current_through=max(timestamps), kept_against=sorted(hashes))


ACTIONS: dict[str, _Action] = {
    "dismiss": _dismiss_fact,
    "restore": _restore_fact,
    "pin": _pin_fact,
    "unpin": lambda uow, fact, _: _clear_override(uow, fact, "pinned"),
    "confirm": lambda uow, fact, _: uow.facts.set_overrides(fact.id, confirmed=True),
    "unconfirm": lambda uow, fact, _: _clear_override(uow, fact, "confirmed"),
    "retire": _retire_fact,
}
