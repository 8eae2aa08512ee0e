"""Routes for the transcript and a conversation's kind, and redirects after a join."""

from collections.abc import Iterable

from flask import Blueprint, Response, abort, flash, redirect, render_template, request
from flask.typing import ResponseReturnValue

from msgbrowse.domain.records import ConversationKind, build_message_url
from msgbrowse.models import Conversation
from msgbrowse.services.browsing import conversations as browsing
from msgbrowse.services.browsing import transcript
from msgbrowse.services.contacts import kinds, switches
from msgbrowse.services.contacts.lookup import find_conversation
from msgbrowse.services.contacts.naming import replace_handles
from msgbrowse.services.facts import panel as fact_panel
from msgbrowse.web import context

blueprint = Blueprint("conversations", __name__)


@blueprint.get("/c/<id:conversation_id>")
def show_conversation(conversation_id: int) -> ResponseReturnValue:
    """Render the latest messages, or those that the `near`, `after` or `before` argument selects.

    With a `date` argument, redirect to the first message on or after that day.
    """
    if day := context.get_date_argument("date"):
        uow = context.get_read_uow()
        first_id = transcript.find_first_message_on(uow, find_conversation(uow, conversation_id), day)
        return redirect(build_message_url(conversation_id, first_id) if first_id else f"/c/{conversation_id}")
    if near_id := context.get_int_argument("near"):
        return _render_transcript(conversation_id, near_id, "around")
    if after_id := context.get_int_argument("after"):
        return _render_transcript(conversation_id, after_id, "after")
    return _render_transcript(conversation_id, context.get_int_argument("before"), "before")


@blueprint.get("/c/<id:conversation_id>/at/<id:message_id>")
def show_message(conversation_id: int, message_id: int) -> str:
    return _render_transcript(conversation_id, message_id, "around", target=message_id)


@blueprint.get("/c/<id:conversation_id>/answered-by/<id:reply_id>")
def redirect_to_reply_target(conversation_id: int, reply_id: int) -> ResponseReturnValue:
    """Redirect to the message that a reply quotes. The lookup runs on click, so that it does not slow a page."""
    uow = context.get_read_uow()
    target_id = transcript.find_reply_target(uow, find_conversation(uow, conversation_id), reply_id)
    if target_id is None:
        flash("The message that this answers is not in the archive.")
    return redirect(build_message_url(conversation_id, target_id or reply_id))


def _render_transcript(
    conversation_id: int,
    message_id: int | None,
    direction: transcript.PageDirection,
    target: int | None = None,
) -> str:
    """Render the page of messages in `direction` from `message_id`, highlighting the message `target`."""
    uow = context.get_read_uow()
    conversation = find_conversation(uow, conversation_id)
    page = transcript.get_transcript_page(uow, conversation, message_id, direction)
    contact = conversation.contact
    return render_template(
        "conversation.html",
        conversation=conversation,
        contact=contact,
        transcript=page,
        direction=direction,
        target=target,
        anchor_id=message_id if direction == "around" else None,
        panel=contact and fact_panel.build_fact_panel(uow, contact, target),
        listing=browsing.get_page_containing(uow, conversation),
    )


@blueprint.app_template_global("replace_handles")
def name_handles(texts: Iterable[str]) -> dict[str, str]:
    """Map each title in `texts` to one with names for its numbers. A list should request all its titles at once."""
    return replace_handles(context.get_read_uow(), texts)


@blueprint.app_template_global("get_group_status")
def get_group_status(conversation: Conversation) -> switches.GroupStatus | None:
    return switches.get_group_status(context.get_read_uow(), conversation)


@blueprint.app_template_global("get_unmatched_entries")
def get_unmatched_entries() -> browsing.UnmatchedEntries:
    return browsing.get_unmatched_entries(context.get_read_uow())


@blueprint.post("/c/<id:conversation_id>/kind")
def set_conversation_kind(conversation_id: int) -> ResponseReturnValue:
    """Store the posted `kind`. If that would attribute several senders to one person, ask for confirmation first."""
    kind = request.form.get("kind", "")
    if kind == "automated":
        with context.begin_write() as uow:
            kinds.mark_automated(uow, conversation_id)
        flash("Moved to the automated senders, and not read for facts.")
        return context.redirect_back(f"/c/{conversation_id}")
    if kind not in (ConversationKind.DIRECT, ConversationKind.GROUP, ConversationKind.SELF):
        abort(400, "Choose one person, an automated sender, a group or notes to self.")
    with context.begin_write() as uow:
        conversation = find_conversation(uow, conversation_id)
        warning = kinds.get_marking_warning(uow, conversation, ConversationKind(kind))
        if warning and "sure" not in request.form:
            return render_template("mark_direct.html", conversation=conversation, warning=warning)
        kinds.mark_conversation(uow, conversation_id, ConversationKind(kind))
    flash("Saved. Later imports keep this choice.")
    return context.redirect_back(f"/c/{conversation_id}")


@blueprint.after_app_request
def redirect_joined_conversation(response: Response) -> Response:
    """Turn a 404 for a joined conversation into a redirect. Other responses cost no query."""
    view_arguments = request.view_args or {}
    if response.status_code != 404 or request.method == "POST" or "conversation_id" not in view_arguments:
        return response
    if current_ids := browsing.resolve_joined_ids(context.get_read_uow(), view_arguments):
        return context.redirect_to_same_view(current_ids, response)
    return response
