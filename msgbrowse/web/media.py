"""Routes for the Media tab, and for attachments, whose URLs have a message ID and an index, never a path."""

from io import BytesIO
from typing import IO

from flask import Blueprint, Response, render_template, request, send_file
from werkzeug.exceptions import RequestedRangeNotSatisfiable

from msgbrowse.services.browsing import gallery, media, previews
from msgbrowse.services.browsing.conversations import format_name
from msgbrowse.services.contacts.directory import get_readable_names
from msgbrowse.services.contacts.lookup import find_contact, find_conversation
from msgbrowse.web import context

blueprint = Blueprint("media", __name__)


@blueprint.get("/c/<id:conversation_id>/media")
@blueprint.get("/c/<id:conversation_id>/media/<any(photos, files, links):kind>")
def show_conversation_media(conversation_id: int, kind: gallery.MediaKind = "photos") -> str:
    """Render a page of the conversation's photos, files or links."""
    uow = context.get_read_uow()
    conversation = find_conversation(uow, conversation_id)
    page = gallery.get_conversation_gallery(uow, conversation_id, kind, context.get_int_argument("before"))
    return _render_gallery(
        f"/c/{conversation_id}", format_name(conversation.title, conversation.source), kind, page
    )


@blueprint.get("/contact/<id:contact_id>/media")
@blueprint.get("/contact/<id:contact_id>/media/<any(photos, files, links):kind>")
def show_contact_media(contact_id: int, kind: gallery.MediaKind = "photos") -> str:
    """Render a page of the photos, files or links in the contact's direct conversations and group messages."""
    uow = context.get_read_uow()
    contact = find_contact(uow, contact_id)
    page = gallery.get_contact_gallery(uow, contact.id, kind, context.get_int_argument("before"))
    return _render_gallery(
        f"/contact/{contact.id}", get_readable_names(uow, [contact.id])[contact.id], kind, page
    )


def _render_gallery(
    owner_url: str, owner_name: str, kind: gallery.MediaKind, page: gallery.GalleryPage
) -> str:
    """Render the Media tab of the conversation or contact whose own page is at `owner_url`."""
    return render_template("media.html", owner_url=owner_url, owner_name=owner_name, kind=kind, gallery=page)


@blueprint.get("/media/<id:message_id>/<id:index>")
def send_attachment(message_id: int, index: int) -> Response:
    return _send_original(media.find_attachment(context.get_read_uow(), message_id, index))


@blueprint.get("/media/<id:message_id>/<id:index>/<any(preview, large):size>")
def send_preview(message_id: int, index: int, size: str) -> Response:
    """Send the converted attachment, or the original if it is corrupt. A file over a limit gets a one-line 422."""
    uow = context.get_read_uow()
    attachment = media.find_attachment(uow, message_id, index)
    try:
        preview = previews.get_preview(uow.settings.data_dir, attachment, large=size == "large")
    except previews.PreviewLimitError as error:  # the original would exhaust the browser's memory instead
        return Response(f"{error}\n", status=422, mimetype="text/plain")
    if preview is None:
        return _send_original(attachment)
    return _send_stream(BytesIO(preview.content), len(preview.content), preview.media_type, None)


def _send_original(attachment: media.Attachment) -> Response:
    stream, size = media.open_attachment(attachment)
    name = "".join(filter(str.isprintable, attachment.name))
    return _send_stream(stream, size, None if attachment.needs_converting else attachment.inline_type, name)


def _send_stream(stream: IO[bytes], size: int, inline_type: str | None, name: str | None) -> Response:
    """Send `stream` with range support: inline as `inline_type`, or as a download if that is None."""
    response = send_file(
        stream,
        mimetype=inline_type or "application/octet-stream",
        as_attachment=inline_type is None,
        download_name=name,
        max_age=0,
        conditional=False,  # range requests need the size, which send_file cannot get from a stream
    )
    response.content_length = size
    response.headers["Cache-Control"] = "no-store"
    try:
        response.make_conditional(request, accept_ranges=True, complete_length=size)
    except RequestedRangeNotSatisfiable:
        stream.close()
        raise
    return response
