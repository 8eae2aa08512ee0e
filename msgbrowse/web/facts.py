"""Routes for facts: by group, by topic, birthdays, one fact's history, and corrections."""

import calendar
from datetime import date

from flask import Blueprint, Response, abort, flash, render_template, request
from flask.typing import ResponseReturnValue

from msgbrowse.domain.facts import FactStatus, FactView
from msgbrowse.domain.records import CATEGORIES
from msgbrowse.domain.topics import TOPICS
from msgbrowse.models import Contact
from msgbrowse.services.contacts.lookup import find_contact
from msgbrowse.services.facts import birthdays, brief, corrections, labels, panel, topics
from msgbrowse.services.facts.birthdays import Birthday
from msgbrowse.web import context, formatting
lazy from msgbrowse.services.export.formats import serialize_calendar  # vobject is slow to load

blueprint = Blueprint("facts", __name__)

_SUCCESS_MESSAGES = {
    "dismiss": "Dismissed. It will not come back.",
    "restore": "Restored.",
    "pin": "Pinned.",
    "unpin": "Unpinned.",
    "confirm": "Confirmed.",
    "unconfirm": "No longer confirmed.",
    "retire": "Moved to the earlier facts.",
}
# Added to a success message if the action left the fact in a collapsed group, which would look like a failure.
_STATUS_MESSAGES = {
    FactStatus.OUTDATED: "It is under Earlier.",
    FactStatus.DOUBTFUL: "It is not shown until you confirm it.",
    FactStatus.REPEATED: "Another wording is shown for it.",
    FactStatus.DISMISSED: "It is under Dismissed.",
}
_UNDO_ACTIONS = {"dismiss": "restore", "retire": "restore", "confirm": "unconfirm"}

blueprint.add_app_template_filter(labels.get_badge, "get_fact_badge")
blueprint.add_app_template_filter(labels.format_status_reason, "format_status_reason")
blueprint.add_app_template_filter(labels.format_successor_label, "format_successor_label")
blueprint.add_app_template_filter(panel.get_group_key, "get_group_key")


@blueprint.app_template_filter("format_validity")
def format_validity(fact: FactView) -> str:
    return labels.format_validity(fact, formatting.format_day)


@blueprint.app_template_filter("format_days_until")
def format_days_until(birthday: Birthday) -> str:
    days = (birthday.next_date - date.today()).days
    return {0: "today", 1: "tomorrow"}.get(days, f"in {days} days")


@blueprint.app_template_filter("format_day_and_month")
def format_day_and_month(birthday: Birthday) -> str:
    return f"{birthday.day} {calendar.month_name[birthday.month]}"


@blueprint.app_template_global("build_panel_header")
def build_panel_header(contact: Contact) -> brief.Brief:
    return brief.build_panel_header(context.get_read_uow(), contact)


@blueprint.get("/contact/<id:contact_id>/facts/<key>")
def show_group(contact_id: int, key: str) -> str:
    uow = context.get_read_uow()
    contact = find_contact(uow, contact_id)
    page, totals = panel.get_group_page(uow, contact, key, context.get_page_argument())
    return render_template("fact_group.html", contact=contact, key=key, page=page, totals=totals)


@blueprint.get("/fact/<id:fact_id>")
def show_fact(fact_id: int) -> str:
    """Render one fact with its citations, its other wordings and the form that edits it."""
    history = panel.get_fact_history(context.get_read_uow(), fact_id, context.get_page_argument())
    return render_template(
        "fact.html",
        history=history,
        categories=CATEGORIES,
        topic=labels.get_topic(history.entry),
        birthday_hint=labels.format_birthday_hint(history.entry, history.contact.display_name),
    )


@blueprint.post("/fact/<id:fact_id>")
def edit_fact(fact_id: int) -> ResponseReturnValue:
    form = request.form
    with context.begin_write() as uow:
        corrections.edit_fact(uow, fact_id, form.get("text"), form.get("category"), form.get("topic") or None)
    flash("Saved.")
    return context.redirect_back(f"/fact/{fact_id}")


@blueprint.post("/fact/<id:fact_id>/<action>")
def correct_fact(fact_id: int, action: str) -> ResponseReturnValue:
    """Apply `action`, a key of `corrections.ACTIONS`, flash the result with an Undo button, and redirect back."""
    if action not in corrections.ACTIONS:
        abort(404)
    with context.begin_write() as uow:
        fact = corrections.apply_correction(uow, fact_id, action)
    message = _SUCCESS_MESSAGES[action]
    if action not in ("dismiss", "retire") and fact.status in _STATUS_MESSAGES:
        message += f" {_STATUS_MESSAGES[fact.status]}"
    # A flash message's category is the URL that undoes it, if there is one.
    flash(message, f"/fact/{fact_id}/{_UNDO_ACTIONS[action]}" if action in _UNDO_ACTIONS else "message")
    return context.redirect_back(f"/fact/{fact_id}", "#facts")


@blueprint.get("/topics")
@blueprint.get("/topics/<key>")
def show_topic(key: str = "home") -> str:
    """Render every contact's current facts of the topic `key`, from the cursor in the `from` argument."""
    uow = context.get_read_uow()
    return render_template(
        "topic.html",
        key=key,
        page=topics.get_topic_page(uow, key, context.get_int_argument("from") or 0),
        topics=TOPICS,
        recheck=topics.has_facts_without_topic(uow),
    )


@blueprint.get("/birthdays")
def list_birthdays() -> str:
    page = birthdays.get_birthday_page(context.get_read_uow(), context.get_int_argument("from") or 0)
    return render_template("birthdays.html", page=page)


@blueprint.get("/birthdays.ics")
def download_calendar() -> Response:
    text = serialize_calendar(context.get_read_uow())
    headers = {"Content-Disposition": 'attachment; filename="birthdays.ics"'}
    return Response(text, mimetype="text/calendar", headers=headers)
