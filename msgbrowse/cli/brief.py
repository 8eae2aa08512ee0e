"""The `brief` and `birthdays` commands."""

import click

from msgbrowse.cli.common import (
    AppContext,
    format_examples,
    json_option,
    print_json,
    print_rows,
    print_sanitized,
)
from msgbrowse.domain.timestamps import truncate_to_day
lazy from msgbrowse.domain.text import format_count, sanitize_line
lazy from msgbrowse.services.browsing.conversations import format_name
lazy from msgbrowse.services.contacts.directory import get_readable_names
lazy from msgbrowse.services.contacts.lookup import find_contact
lazy from msgbrowse.services.facts import birthdays as calendar
lazy from msgbrowse.services.facts import brief as briefing
lazy from msgbrowse.services.facts.citations import CitedFact
lazy from msgbrowse.services.facts.labels import format_note

RECHECK_HINT = "Some facts are unchecked or not compared yet. `msgbrowse facts --recheck` does that."


@click.command(epilog=format_examples('brief "Maya Okafor"', "brief 3 --json"))
@click.argument("contact")
@json_option
@click.pass_obj
def brief(app: AppContext, contact: str, as_json: bool) -> None:
    """Show a person's main facts on one screen.

    Home, work, family, birthday and allergies; likes and wishes; recent news, plans and your last exchange.
    No model is called.
    """
    with app.uow_factory.begin_read() as uow:
        contact_brief = briefing.build_brief(uow, find_contact(uow, contact))
        [name] = get_readable_names(uow, [contact_brief.contact.id]).values()
    if as_json:
        print_json(contact_brief.to_dict())
        return
    print_sanitized(f"{name} (contact {contact_brief.contact.id})")
    if last_activity := contact_brief.last_spoke:
        print_sanitized(
            f"Last spoke on {truncate_to_day(last_activity.ts)}"
            + (
                f", in {format_name(last_activity.name, last_activity.source)}"
                if last_activity.in_group
                else ""
            )
        )
    if birthday := contact_brief.birthday:
        origin = _format_citation(birthday.fact) if birthday.fact else birthday.origin
        age = f", turning {birthday.next_age}" if birthday.next_age else ""
        print_sanitized(f"Next birthday on {birthday.next_date}{age} ({origin})")
    if contact_brief.is_excluded:
        print_sanitized("This person is excluded from facts. `msgbrowse facts --dry-run` says why.", err=True)
    elif not contact_brief.sections:
        print_sanitized(
            f"No facts for a brief. `msgbrowse contacts show {contact_brief.contact.id}` lists any others.",
            err=True,
        )
    elif any(fact.entry.origin == "model" for section in contact_brief.sections for fact in section.facts):
        print_sanitized(briefing.CAVEAT)
    _print_sections(contact_brief)
    if contact_brief.needs_recheck:
        print_sanitized(f"\n{RECHECK_HINT}", err=True)


def _print_sections(contact_brief: briefing.Brief) -> None:
    """Print the sections and the last exchange as two columns, with the titles in the first."""
    lines_by_title = {}
    for section in contact_brief.sections:
        lines = [f"{sanitize_line(fact.entry.text)} ({_format_citation(fact)})" for fact in section.facts]
        lines[-1] += f" and {section.omitted_count:,} more" if section.omitted_count else ""
        lines_by_title[section.title] = lines
    lines_by_title["Last exchange"] = [
        f"{'You' if message.is_owner else 'They'}: {message.text or '(attachment)'} "
        f"({'no reply from you; ' if message.is_unanswered else ''}{truncate_to_day(message.ts)} {message.link})"
        for message in contact_brief.last_exchange
    ]
    width = max(map(len, lines_by_title))
    print_sanitized("")
    for title, lines in lines_by_title.items():
        for index, line in enumerate(lines):
            print_sanitized(f"{'' if index else title:<{width}}  {line}")


@click.command(epilog=format_examples("birthdays", "birthdays --json"))
@json_option
@click.pass_obj
def birthdays(app: AppContext, as_json: bool) -> None:
    """List birthdays from facts and from the address book, the next first."""
    with app.uow_factory.begin_read() as uow:
        upcoming = calendar.attach_quotes(uow, calendar.list_birthdays(uow))
    rows = [birthday.to_dict() for birthday in upcoming]
    for row, day in zip(rows, upcoming, strict=True) if not as_json else ():
        label = "AI-generated, " if day.origin == "model" else ""
        row["from"] = label + _format_citation(day.fact) if day.fact else day.origin
    empty = "No birthdays known. They come from `msgbrowse facts` and `msgbrowse contacts import-vcard`."
    print_rows(rows, ("next", "in_days", "name", "turns", "from"), as_json, empty)
    if not as_json and (extracted_count := sum(day.origin == "model" for day in upcoming)):
        print_sanitized(
            f"A model found {format_count(extracted_count, 'birthday')} and may be wrong.", err=True
        )


def _format_citation(fact: CitedFact) -> str:
    citation = f"said {truncate_to_day(fact.source.ts)} {fact.link or ''}".rstrip() if fact.source else ""
    return "; ".join(filter(None, (format_note(fact.entry), citation)))
