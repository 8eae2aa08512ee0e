"""Routes for the people list, the person page and the suggested merges, and the forms that change a contact."""

from collections.abc import Iterable

from flask import Blueprint, Response, flash, redirect, render_template, request
from flask.blueprints import BlueprintSetupState
from flask.typing import ResponseReturnValue

from msgbrowse.domain.records import MAX_FACT_LENGTH
from msgbrowse.domain.text import format_count
from msgbrowse.domain.topics import TOPICS
from msgbrowse.errors import UserError
from msgbrowse.services.contacts import batch_merging, directory, forgetting, merging, naming, suggestions
from msgbrowse.services.contacts.address_book import import_cards
from msgbrowse.services.contacts.erasure_plan import plan_erasure
from msgbrowse.services.contacts.lookup import find_contact
from msgbrowse.services.facts.brief import build_person_page
from msgbrowse.services.facts.labels import format_birthday_hint
from msgbrowse.services.facts.user_facts import add_user_fact
from msgbrowse.services.secure_delete import list_database_copies
from msgbrowse.web import context
from msgbrowse.web.security import UPLOAD_PATH
lazy from msgbrowse.sources.vcard import parse_vcards

blueprint = Blueprint("contacts", __name__)
_SUGGESTIONS_URL = "/contacts/merge"
_MAX_LISTED_PAIRS = 120  # keeps the page under 100 KB; later pairs appear as these are resolved


@blueprint.app_template_global("get_contact_names")
def get_contact_names(contact_ids: Iterable[int]) -> dict[int, str]:
    """Return display names by contact ID, in one query. A list should request all its names at once."""
    return directory.get_readable_names(context.get_read_uow(), contact_ids)


@blueprint.app_template_global("get_contact_name")
def get_contact_name(contact_id: int) -> str:
    return get_contact_names([contact_id])[contact_id]


@blueprint.get("/contacts")
def list_people() -> str:
    """Render a page of people or automated senders, filtered by the `q` argument and ordered by `sort`."""
    uow = context.get_read_uow()
    name_filter, page_number = context.get_text_argument("q"), context.get_page_argument()
    order, is_automated = context.get_text_argument("sort"), "automated" in request.args and not name_filter
    page = directory.get_people_page(uow, name_filter, order, page_number, automated=is_automated)
    is_first_page = page_number == 1 and not (name_filter or is_automated)
    return render_template(
        "people.html",
        name_filter=name_filter,
        order=order,
        page=page,
        summaries=directory.summarize_people(uow, page.rows),
        is_automated=is_automated,
        automated_count=directory.count_automated_contacts(uow),
        suggestion_count=suggestions.count_suggestions(uow) if is_first_page else 0,
    )


@blueprint.after_app_request
def redirect_merged_contact(response: Response) -> Response:
    """Turn a 404 for a merged contact into a redirect. It is temporary, because a split restores the contact."""
    view_arguments = request.view_args or {}
    if response.status_code != 404 or request.method == "POST" or "contact_id" not in view_arguments:
        return response
    if current_id := directory.resolve_merged_id(context.get_read_uow(), view_arguments["contact_id"]):
        return context.redirect_to_same_view(view_arguments | {"contact_id": current_id}, response)
    return response


@blueprint.get("/contact/<id:contact_id>")
def show_person(contact_id: int) -> str:
    """Render the contact's facts, conversations, activity chart and suggested merges."""
    uow = context.get_read_uow()
    contact = find_contact(uow, contact_id)
    return render_template(
        "person.html",
        contact=contact,
        profile=directory.build_profile(uow, contact),
        brief=build_person_page(uow, contact),
        suggestions=directory.list_merge_candidates(uow, contact.id),
        max_length=naming.MAX_NAME_LENGTH,
    )


@blueprint.post("/contact/<id:contact_id>/rename")
def rename_contact(contact_id: int) -> ResponseReturnValue:
    with context.begin_write() as uow:
        naming.rename_contact(uow, contact_id, request.form.get("name", ""))
    flash("Renamed.")
    return redirect(f"/contact/{contact_id}", 303)


@blueprint.get("/contact/<id:contact_id>/merge")
def list_merge_candidates(contact_id: int) -> str:
    uow = context.get_read_uow()
    name_filter = context.get_text_argument("q")
    page = directory.get_people_page(uow, name_filter, page_number=context.get_page_argument())
    return render_template(
        "merge.html", contact=find_contact(uow, contact_id), name_filter=name_filter, page=page
    )


@blueprint.post("/contact/<id:contact_id>/merge")
def merge_contacts(contact_id: int) -> ResponseReturnValue:
    other_id = context.parse_positive_int(request.form.get("other", ""))
    with context.begin_write() as uow:
        merging.merge_contacts(uow, contact_id, [other_id])
    flash("Merged. Splitting a conversation off undoes it.")
    return context.redirect_back(f"/contact/{contact_id}")


@blueprint.post("/contact/<id:contact_id>/decline")
def decline_merge(contact_id: int) -> ResponseReturnValue:
    with context.begin_write() as uow:
        merging.decline_merge(uow, contact_id, context.parse_positive_int(request.form.get("other", "")))
    flash("They stay apart, and will not be suggested again.")
    return context.redirect_back(f"/contact/{contact_id}")


@blueprint.post("/c/<id:conversation_id>/split")
def split_conversation(conversation_id: int) -> ResponseReturnValue:
    with context.begin_write() as uow:
        return _redirect_after_split(merging.split_contact(uow, conversation_id).id)


@blueprint.post("/member/<id:identity_id>/split")
def split_member(identity_id: int) -> ResponseReturnValue:
    with context.begin_write() as uow:
        return _redirect_after_split(merging.split_identity(uow, uow.contacts.get_identity(identity_id)).id)


@blueprint.post("/contact/<id:contact_id>/group/<id:conversation_id>/split")
def split_group_member(contact_id: int, conversation_id: int) -> ResponseReturnValue:
    with context.begin_write() as uow:
        return _redirect_after_split(merging.split_member(uow, contact_id, conversation_id).id)


def _redirect_after_split(contact_id: int) -> ResponseReturnValue:
    flash("Split off, with the name, facts and corrections that were theirs.")
    return redirect(f"/contact/{contact_id}", 303)


@blueprint.app_template_global("count_forgotten_contacts")
def count_forgotten_contacts() -> int:
    return context.get_read_uow().contacts.forgetting.count_records()


@blueprint.get("/contact/<id:contact_id>/forget")
def confirm_forget(contact_id: int) -> str:
    plan = plan_erasure(context.get_read_uow(), contact_id)
    return render_template(
        "forget.html",
        plan=plan,
        copies=len(list_database_copies(context.get_app_state().uow_factory.database)),
    )


@blueprint.post("/contact/<id:contact_id>/forget")
def forget_contact(contact_id: int) -> ResponseReturnValue:
    forgetting.forget_contact(context.get_app_state().uow_factory, contact_id)
    flash("Forgotten. Later imports leave them out.")
    return redirect("/contacts", 303)


@blueprint.post("/contacts/unforget")
def unforget_contact() -> ResponseReturnValue:
    forgetting.unforget_name(context.get_app_state().uow_factory, request.form.get("name", ""))
    flash("Lifted. Import your exports again to bring their messages back.")
    return redirect("/contacts", 303)


@blueprint.record_once
def _register_template_globals(state: BlueprintSetupState) -> None:
    state.app.jinja_env.globals.update(fact_topics=TOPICS, max_fact_length=MAX_FACT_LENGTH)


@blueprint.post("/contact/<id:contact_id>/facts")
def add_own_fact(contact_id: int) -> ResponseReturnValue:
    with context.begin_write() as uow:
        text, topic = request.form.get("text", ""), request.form.get("topic") or None
        fact = add_user_fact(uow, contact_id, text, topic=topic)
        hint = format_birthday_hint(fact, find_contact(uow, contact_id).display_name)
    flash(f"Added as your own fact. {hint}".strip())
    return context.redirect_back(f"/contact/{contact_id}")


@blueprint.post(UPLOAD_PATH)
def import_address_book() -> str:
    """Import the uploaded vCard files, and render the contacts that they named."""
    books = [
        parse_vcards(file.read(), file.filename) for file in request.files.getlist("book") if file.filename
    ]
    if not books:
        raise UserError("Choose a vCard (.vcf) file to import.")
    cards = [card for book in books for card in book.cards]
    with context.begin_write() as uow:
        result = import_cards(uow, cards)
    remarks = [remark for book in books for remark in book.warnings]
    return render_template("address_book.html", cards=len(cards), naming=result, remarks=remarks)


@blueprint.get(_SUGGESTIONS_URL)
def list_suggestions() -> str:
    """Render the suggested merges, the certain ones first."""
    uow = context.get_read_uow()
    candidates, omitted_count = directory.list_all_merge_candidates(uow, _MAX_LISTED_PAIRS)
    return render_template(
        "merge_list.html",
        candidates=candidates,
        omitted_count=omitted_count,
        last_batch=batch_merging.get_last_batch(uow),
    )


@blueprint.post(_SUGGESTIONS_URL)
def merge_selected() -> ResponseReturnValue:
    """Merge the ticked pairs, each posted as "ID-ID", as one batch that can be undone."""
    pairs = [
        (context.parse_positive_int(first), context.parse_positive_int(second))
        for first, _, second in (value.partition("-") for value in request.form.getlist("pair"))
    ]
    if not pairs:
        raise UserError("Tick at least one pair to merge.")
    with context.begin_write() as uow:
        batch = batch_merging.merge_pairs(uow, pairs)
    if batch.merged_names:
        flash(
            f"Merged {format_count(len(batch.merged_names), 'pair')}.", f"{_SUGGESTIONS_URL}/{batch.id}/undo"
        )
    else:
        flash("Nothing was merged: these are one person already, or you said that they are not.", "problem")
    return redirect(_SUGGESTIONS_URL, 303)


@blueprint.post(f"{_SUGGESTIONS_URL}/<id:batch_id>/undo")
def undo_batch(batch_id: int) -> ResponseReturnValue:
    with context.begin_write() as uow:
        split_count = batch_merging.undo_batch(uow, batch_id)
    flash(f"Separated {format_count(split_count, 'pair')} again.")
    return redirect(_SUGGESTIONS_URL, 303)
