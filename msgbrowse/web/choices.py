"""Routes for the page "Who is read", and for the switch on a person's or a group's page."""

from flask import Blueprint, flash, render_template
from flask.typing import ResponseReturnValue

from msgbrowse.services.contacts import choices, switches
from msgbrowse.web import context

blueprint = Blueprint("choices", __name__)

_MAX_PENDING_DECISIONS = 20  # later ones appear as these are answered
_PAGE_URL = "/who-is-read"


@blueprint.get(_PAGE_URL)
def list_switches() -> str:
    """Render the pending decisions, and a page of the contacts or groups that the `show` argument selects."""
    uow = context.get_read_uow()
    view, name_filter = context.get_text_argument("show"), context.get_text_argument("q")
    page_number = context.get_page_argument()
    return render_template(
        "who_is_read.html",
        view=view,
        name_filter=name_filter,
        counts=switches.count_switches(uow),
        pending_decisions=switches.list_pending_decisions(uow, _MAX_PENDING_DECISIONS),
        pending_count=choices.count_pending_decisions(uow),
        page=switches.get_group_switch_page(uow, name_filter, page_number)
        if view == "groups"
        else switches.get_contact_switch_page(uow, view, name_filter, page_number),
    )


@blueprint.post("/contact/<id:contact_id>/read/<any(on, off):state>")
def set_contact_switch(contact_id: int, state: str) -> ResponseReturnValue:
    """Include or exclude the contact, which edits config.yaml, and redirect back."""
    uow_factory = context.get_app_state().uow_factory
    if state == "on":
        choices.include_contact(uow_factory, contact_id)
        flash("Their messages are read for facts from the next run.")
    else:
        choices.exclude_contact(uow_factory, contact_id)
        flash("Their messages are not sent to the model, and their facts are hidden.")
    return context.redirect_back(_PAGE_URL)


@blueprint.post("/c/<id:conversation_id>/read/<any(on, off):state>")
def set_group_switch(conversation_id: int, state: str) -> ResponseReturnValue:
    """Include or exclude the group, which edits config.yaml, and redirect back."""
    uow_factory = context.get_app_state().uow_factory
    if state == "on":
        choices.include_group(uow_factory, conversation_id)
        flash("The group is read for facts from the next run, member by member.")
    else:
        choices.exclude_group(uow_factory, conversation_id)
        flash("The group is not sent to the model, and the facts from it are hidden.")
    return context.redirect_back(_PAGE_URL)


@blueprint.app_template_global("get_contact_switch")
def get_contact_switch(contact_id: int) -> switches.Switch:
    return switches.get_contact_switch(context.get_read_uow(), contact_id)


@blueprint.app_template_global("get_group_switch")
def get_group_switch(conversation_id: int) -> switches.Switch:
    return switches.get_group_switch(context.get_read_uow(), conversation_id)
