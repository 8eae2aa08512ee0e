"""Serialize facts and birthdays in each export format, escaping user text so that it is never interpreted."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from uuid import UUID, uuid5

lazy import vobject

from msgbrowse.domain.text import format_json, sanitize_line, sanitize_text
from msgbrowse.domain.timestamps import truncate_to_day
from msgbrowse.models import Contact
from msgbrowse.services.contacts.lookup import require_matched_entries
from msgbrowse.services.export.rows import FIELD_NAMES, ContactExport, ExportedFact
from msgbrowse.services.facts.birthdays import Birthday, list_birthdays
from msgbrowse.services.facts.labels import format_successor, format_validity
from msgbrowse.services.notes.note_format import Note
from msgbrowse.services.unit_of_work import UnitOfWork

_CAUTION = "AI-generated from messages, and possibly wrong. Facts marked as yours are your own."
_BIRTHDAY_ORIGINS = {"model": "AI-generated", "user": "yours", "address book": "from your address book"}
# vCard 3.0 has no date without a year. Address books mark one with this leap year, following Apple.
_OMITTED_YEAR = 1604
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_MARKUP = re.compile(r"[\\`*_\[\]<>#|~&!$^]|%(?=%)|=(?==)|(?<=\w):(?=//)|(?<=www)\.|^[-+=]")
_LIST_NUMBER = re.compile(r"^\d+(?=[.)])")
_DESCRIPTION_BY_ORIGIN = {
    "model": "AI-generated and possibly wrong.",
    "user": "From a fact of your own.",
    "address book": "From your address book.",
}


def _serialize_json(contact_exports: Iterable[ContactExport]) -> Iterator[str]:
    separator = "\n"
    yield "["
    for contact_export in contact_exports:
        yield separator + format_json([row.to_dict() for row in contact_export.facts])[2:-2]
        separator = ",\n"
    yield "\n]\n"


def _serialize_csv(contact_exports: Iterable[ContactExport]) -> Iterator[str]:
    yield _format_csv_rows([FIELD_NAMES])
    for contact_export in contact_exports:
        yield _format_csv_rows(map(_escape_csv_cell, row.to_dict().values()) for row in contact_export.facts)


def _format_csv_rows(rows: Iterable[Iterable[object]]) -> str:
    buffer = io.StringIO()
    # Quoting every cell keeps it whole in a spreadsheet that splits on semicolons or tabs.
    csv.writer(buffer, quoting=csv.QUOTE_ALL).writerows(rows)
    return buffer.getvalue()


def _escape_csv_cell(value: object) -> object:
    """Prefix a string that a spreadsheet would evaluate with an apostrophe, and replace control characters."""
    if not isinstance(value, str):
        return value
    return ("'" if _FORMULA.match(value) else "") + sanitize_text(value)


def _serialize_markdown(contact_exports: Iterable[ContactExport]) -> Iterator[str]:
    yield f"# Facts\n\n{_CAUTION}\n"
    for contact_export in contact_exports:
        yield f"\n## {_escape_markdown(contact_export.name)}\n" + "".join(
            _format_fact_list(contact_export, "###")
        )


def render_note(contact_export: ContactExport, base_url: str) -> Note:
    """Return the generated content of a contact's note. `base_url` is where `serve` listens."""
    page = f"{base_url}/contact/{contact_export.contact_id}"
    properties = {
        "name": sanitize_line(contact_export.name),
        "phones": [sanitize_line(handle) for handle in contact_export.handles if "@" not in handle],
        "emails": [sanitize_line(handle) for handle in contact_export.handles if "@" in handle],
        "birthday": contact_export.birthday and _format_birthday(contact_export.birthday),
        "birthday_origin": contact_export.birthday and _BIRTHDAY_ORIGINS[contact_export.birthday.origin],
        "reader": page,
    }
    head = f"# {_escape_markdown(contact_export.name)}\n\n{_CAUTION} [Open in msgbrowse]({page})\n"
    body = head + "".join(_format_fact_list(contact_export, "##", base_url))
    return Note(
        title=contact_export.name,
        properties={key: value for key, value in properties.items() if value},
        body=body,
    )


def _format_fact_list(
    contact_export: ContactExport, heading: str, base_url: str | None = None
) -> Iterator[str]:
    """Yield the facts as Markdown, under a `heading` (such as "##") per category. `base_url` adds source links."""
    for category, rows in groupby(contact_export.facts, key=lambda row: row.category):
        yield f"\n{heading} {category.capitalize()}\n\n"
        for row in rows:
            remarks = _format_remarks(contact_export, row)
            link = f" [source]({base_url}{row.link})" if base_url and row.link else ""
            yield f"- {_escape_markdown(row.fact)} ({_escape_markdown(remarks)}){link}\n"
            if row.quote:
                yield f"  > {_escape_markdown(row.quote)}\n"


def _escape_markdown(text: str) -> str:
    return _LIST_NUMBER.sub(r"\g<0>\\", _MARKUP.sub(r"\\\g<0>", sanitize_line(text)))


def _serialize_vcards(contact_exports: Iterable[ContactExport]) -> Iterator[str]:
    """Yield one vCard 3.0 per contact, with the facts in its NOTE field."""
    for contact_export in contact_exports:
        card = vobject.vCard()
        card.add("uid").value = contact_export.uid.urn
        card.add("fn").value = name = sanitize_line(contact_export.name)
        given, family = _split_name(name)
        card.add("n").value = vobject.vcard.Name(family=family, given=given)
        for handle in contact_export.handles:
            card.add("email" if "@" in handle else "tel").value = sanitize_line(handle)
        lines = [_CAUTION]
        if birthday := contact_export.birthday:
            bday = card.add("bday")
            bday.value = f"{birthday.year or _OMITTED_YEAR:04}-{birthday.month:02}-{birthday.day:02}"
            if not birthday.year:
                bday.params["X-APPLE-OMIT-YEAR"] = [str(_OMITTED_YEAR)]
            lines.append(f"This card's birthday: {_BIRTHDAY_ORIGINS[birthday.origin]}.")
        for row in contact_export.facts:
            lines.append(
                f"{row.category.capitalize()}: {sanitize_line(row.fact)} ({_format_remarks(contact_export, row)})"
            )
        card.add("note").value = "\n".join(lines)
        yield card.serialize()


def _split_name(name: str) -> tuple[str, str]:
    """Return the given name and the surname, ignoring phone numbers and email addresses."""
    words = [word for word in name.split() if any(map(str.isalpha, word)) and "@" not in word]
    given, _, family = " ".join(words).partition(" ")
    return given, family


def _format_birthday(birthday: Birthday) -> str:
    """Return YYYY-MM-DD, or --MM-DD if the year is unknown."""
    year = f"{birthday.year:04}" if birthday.year else "-"
    return f"{year}-{birthday.month:02}-{birthday.day:02}"


def _format_remarks(contact_export: ContactExport, row: ExportedFact) -> str:
    """Return the date and labels of `row` as one line of unescaped text."""
    fact = contact_export.views[row.id]
    remarks = (
        truncate_to_day(row.source_ts),
        format_validity(fact),
        row.status != "current" and row.status,
        "yours" if row.origin == "user" else "AI-generated",
        row.edited and row.origin != "user" and "edited by you",
        not row.checked and "unchecked",
        sanitize_line(format_successor(fact)),
    )
    return ", ".join(remark for remark in remarks if remark)


SERIALIZERS: dict[str, Callable[[Iterable[ContactExport]], Iterator[str]]] = {
    "json": _serialize_json,
    "csv": _serialize_csv,
    "markdown": _serialize_markdown,
    "vcard": _serialize_vcards,
}


def serialize_calendar(uow: UnitOfWork) -> str:
    """Return an iCalendar document with a yearly event per birthday. It contains no message text.

    Raises UserError if an exclude entry matches nobody.
    """
    require_matched_entries(uow)
    calendar = vobject.iCalendar()
    calendar.add("prodid").value = "-//msgbrowse//Birthdays//EN"
    archive_id = uow.imports.sync.get_archive_id()
    for birthday in list_birthdays(uow):
        event = calendar.add("vevent")
        event.add("uid").value = _get_event_uid(birthday.contact, archive_id)
        event.add("summary").value = f"Birthday: {sanitize_line(birthday.name)}"
        event.add("description").value = _DESCRIPTION_BY_ORIGIN[birthday.origin]
        event.add("dtstart").value = birthday.next_date
        event.add("transp").value = "TRANSPARENT"  # it does not mark the day as busy
        is_leap_day = (birthday.month, birthday.day) == (2, 29)
        event.add("rrule").value = "FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=-1" if is_leap_day else "FREQ=YEARLY"
    return str(calendar.serialize())


def _get_event_uid(contact: Contact, archive_id: UUID) -> str:
    """Return a UID that is the same in every download, so that importing again updates the event.

    A contact whose UUID was derived from its ID predates UUIDs, and keeps the UID that calendars already have.
    """
    is_derived = contact.uuid == uuid5(archive_id, str(contact.id))
    return f"birthday-{contact.id if is_derived else contact.uuid}@msgbrowse"
