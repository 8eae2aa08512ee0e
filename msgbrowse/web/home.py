"""Routes for the home page, the list of new facts, and the progress of fact extraction."""

import math
from datetime import date

from flask import Blueprint, flash, render_template, request
from flask.typing import ResponseReturnValue

from msgbrowse.domain.text import format_count
from msgbrowse.services import extraction_progress
from msgbrowse.services.browsing import conversations as browsing
from msgbrowse.services.contacts.choices import count_pending_decisions
from msgbrowse.services.contacts.directory import ContactProfile
from msgbrowse.services.digest import facts as digest
from msgbrowse.services.digest import quiet_contacts, visits
from msgbrowse.services.extraction_status import get_extraction_status
from msgbrowse.web import context

blueprint = Blueprint("home", __name__)

# Each section fits one screen.
_NEW_FACT_COUNT = 6
_DOUBTFUL_FACT_COUNT = 3
_UPCOMING_EVENT_COUNT = 6
_QUIET_CONTACT_COUNT = 4
_NEW_FACT_PAGE_SIZE = 30
# The upper bound of each label's mean interval in days.
_FREQUENCY_LABELS = (
    (1.6, "most days"),
    (4.5, "a few times a week"),
    (10, "about once a week"),
    (21, "about every two weeks"),
    (math.inf, "about once a month"),
)


@blueprint.get("/")
def show_home() -> str:
    """Render the conversation list beside the digest, and record the page load in the visit file.

    With the header "X-Fragment: chats", render only the list and record nothing.
    """
    uow = context.get_read_uow()
    sources = browsing.list_source_totals(uow)
    if not sources:
        return render_template("home.html", sources=sources)
    name_filter = context.get_text_argument("q")
    listing = browsing.get_conversation_page(
        uow, name_filter, context.get_page_argument(), automated="automated" in request.args
    )
    if request.headers.get("X-Fragment") == "chats":  # sent by lists.js
        return render_template("parts/sidebar.html", name_filter=name_filter, listing=listing)
    visit = visits.record_page_load(uow.settings.data_dir, digest.get_last_verified_fact_id(uow))
    progress = extraction_progress.get_archive_progress(uow)
    if progress.status:  # show the facts as they arrive
        page = digest.get_new_facts(uow, visit.seen_fact_id, _NEW_FACT_COUNT)
        new_facts, has_more_facts = page.rows, page.next_cursor is not None
    else:
        new_facts, has_more_facts = digest.get_best_new_facts(uow, visit.seen_fact_id, _NEW_FACT_COUNT)
    return render_template(
        "home.html",
        sources=sources,
        progress=progress,
        name_filter=name_filter,
        listing=listing,
        visit=visit,
        new_facts=new_facts,
        has_more_facts=has_more_facts,
        doubtful_facts=digest.list_doubtful_facts(uow, _DOUBTFUL_FACT_COUNT),
        upcoming_events=digest.list_upcoming_events(uow, _UPCOMING_EVENT_COUNT),
        quiet_contacts=quiet_contacts.list_quiet_contacts(uow, _QUIET_CONTACT_COUNT),
        pending_count=count_pending_decisions(uow),
    )


@blueprint.get("/new")
def list_new_facts() -> str:
    """Render a page of the facts that are new in this visit, and record the page load in the visit file."""
    uow = context.get_read_uow()
    visit = visits.record_page_load(uow.settings.data_dir, digest.get_last_verified_fact_id(uow))
    page = digest.get_new_facts(
        uow, visit.seen_fact_id, _NEW_FACT_PAGE_SIZE, context.get_int_argument("from")
    )
    return render_template("new_facts.html", visit=visit, page=page)


@blueprint.post("/new/seen/<id:fact_id>")
def mark_facts_seen(fact_id: int) -> ResponseReturnValue:
    """Stop listing the facts up to `fact_id` as new. The ID is the rendered page's, so a later fact stays new."""
    previous_id = visits.set_seen_fact_id(context.get_read_uow().settings.data_dir, fact_id)
    if previous_id < fact_id:
        flash("Marked as seen. They stay on each person’s page.", f"/new/seen/{previous_id}")
    return context.redirect_back("/", "#facts")


@blueprint.post("/contact/<id:contact_id>/quiet/<any(hide, show):action>")
def set_silence_hidden(contact_id: int, action: str) -> ResponseReturnValue:
    with context.begin_write() as uow:
        quiet_contacts.set_silence_hidden(uow, contact_id, is_hidden=action == "hide")
    if action == "hide":
        flash("Hidden until you next hear from each other.", f"/contact/{contact_id}/quiet/show")
    return context.redirect_back("/", "#facts")


@blueprint.get("/progress")
def get_progress() -> dict[str, bool]:
    """Tell progress.js whether to reload the progress and the facts. This opens no transaction."""
    return {
        "is_running": get_extraction_status(context.get_app_state().settings.current.data_dir) is not None
    }


@blueprint.post("/contact/<id:contact_id>/read-next")
def request_contact(contact_id: int) -> ResponseReturnValue:
    with context.begin_write() as uow:
        extraction_progress.request_contact(uow, contact_id)
    return context.redirect_back(f"/contact/{contact_id}")


@blueprint.app_template_global("get_archive_progress")
def get_archive_progress() -> extraction_progress.ArchiveProgress:
    return extraction_progress.get_archive_progress(context.get_read_uow())


@blueprint.app_template_global("get_contact_progress")
def get_contact_progress(
    contact_id: int, profile: ContactProfile
) -> extraction_progress.ContactProgress | None:
    return extraction_progress.get_contact_progress(context.get_read_uow(), contact_id, profile)


@blueprint.app_template_filter("format_time_left")
def format_time_left(seconds: float) -> str:
    """Format an estimate, rounded so that it does not change on every refresh."""
    minutes = round(seconds / 60)
    if minutes < 1:
        return "less than a minute left"
    if minutes < 90:
        return f"about {format_count(minutes if minutes < 15 else 5 * round(minutes / 5), 'minute')} left"
    hours = round(minutes / 60)
    return (
        f"about {format_count(hours, 'hour') if hours < 48 else format_count(round(hours / 24), 'day')} left"
    )


@blueprint.app_template_filter("format_frequency")
def format_frequency(interval_days: float) -> str:
    return next(label for max_days, label in _FREQUENCY_LABELS if interval_days <= max_days)


@blueprint.app_template_filter("format_upcoming_day")
def format_upcoming_day(day: date, is_last_day: bool) -> str:
    """Format the time until `day`. With `is_last_day`, the event may also be earlier, like a trip "in March"."""
    day_count = (day - date.today()).days
    if day_count > 1:
        return f"{'within' if is_last_day else 'in'} {day_count} days"
    return ("by " if is_last_day else "") + ("tomorrow" if day_count else "today")
