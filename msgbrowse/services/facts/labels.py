"""The labels displayed with a fact, shared by the web pages, the CLI, the exports and the MCP server."""

from collections.abc import Callable

from msgbrowse.domain.birthdays import is_about_another_person
from msgbrowse.domain.dates import parse_month_day
from msgbrowse.domain.facts import FactStatus, FactView
from msgbrowse.domain.records import RejectionReason
from msgbrowse.domain.timestamps import truncate_to_day
from msgbrowse.domain.topics import TOPICS

_REJECTION_MESSAGES: dict[str | None, str] = {
    RejectionReason.UNSUPPORTED: "The cited message does not seem to say this.",
    RejectionReason.PASSING: "Set aside as passing, vague or about somebody else.",
    RejectionReason.CLAMPED: "The model named no message, so the last one that it read stands in.",
    RejectionReason.EDITED: "The message was edited after it was read.",
    None: "It includes a fact that you dismissed.",  # the only reason for a doubtful fact with a valid citation
}
_TIME_DEPENDENT_TOPICS = ("age", "pregnancy")  # valid only as of the date of their message

type DateFormatter = Callable[[str], str]  # formats a YYYY-MM-DD date for display


def get_topic(fact: FactView) -> str | None:
    """Return the topic key, or None if there is none yet or the user moved the fact out of its category."""
    topic = fact.topic
    return topic if topic and TOPICS[topic].category == fact.category else None


def is_news(fact: FactView) -> bool:
    """Return whether `fact` is recent news that the user neither added nor pinned, and so is not a lasting fact."""
    return get_topic(fact) == "news" and not (fact.overrides.own or fact.overrides.pinned)


def is_lasting(fact: FactView) -> bool:
    """Return whether `fact` belongs in a contact's default list of facts."""
    return fact.status is FactStatus.CURRENT and not is_news(fact)


def get_badge(fact: FactView) -> str:
    """Return "yours" for a user-written fact, "unchecked" for an unverified one, and otherwise ""."""
    return "yours" if fact.origin == "user" else "" if fact.checked or not fact.supported else "unchecked"


def format_validity(fact: FactView, format_date: DateFormatter = str) -> str:
    """Return "by DATE" for a dated plan, "as of DATE" for a time-dependent fact, and otherwise ""."""
    if end_date := fact.end_date:
        return f"by {format_date(end_date)}"
    if get_topic(fact) in _TIME_DEPENDENT_TOPICS:
        return f"as of {format_date(truncate_to_day(fact.last_cited_ts))}"
    return ""


def format_status_reason(fact: FactView) -> str:
    """Return why the fact is not current, or "" if it is current, dismissed or has a successor."""
    if fact.status is FactStatus.DOUBTFUL:
        return _REJECTION_MESSAGES[fact.citations[0].rejection_reason]
    if fact.status is not FactStatus.OUTDATED or fact.successor:
        return ""
    if fact.is_retired:
        return "You retired it."
    if fact.end_date:
        return "Its date has passed."
    return (
        "Said too long ago to be still ahead."
        if fact.category == "plans"
        else "Said too long ago to still hold."
    )


def format_birthday_hint(fact: FactView, contact_name: str) -> str:
    """Return why a birthday fact does not give the birthday of the contact `contact_name`, or "" if it does."""
    if get_topic(fact) != "birthday":
        return ""
    if is_about_another_person(fact.text, [contact_name]):
        return "It seems to be somebody else's birthday, so it is not in Birthdays."
    return (
        "" if parse_month_day(fact.text) else 'It names no day such as "4 March", so it is not in Birthdays.'
    )


def format_successor_label(fact: FactView) -> str:
    """Return the label that precedes the text of `fact.successor`."""
    return "Replaced by" if fact.superseded_by else "Folded into"


def format_successor(fact: FactView) -> str:
    """Return the successor's text with its label, or "" if there is none."""
    return f"{format_successor_label(fact)}: {fact.successor.text}" if fact.successor else ""


def format_note(fact: FactView) -> str:
    """Return the badge, validity, status reason and successor as one line of plain text."""
    reason = format_status_reason(fact).rstrip(".")
    parts = get_badge(fact), format_validity(fact), reason[:1].lower() + reason[1:], format_successor(fact)
    return "; ".join(filter(None, parts))
