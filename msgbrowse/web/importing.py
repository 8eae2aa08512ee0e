"""Routes for importing in the browser: the start page, uploads, the directory picker and the job's status."""

from typing import cast
from urllib.parse import urlsplit

from flask import Blueprint, Flask, abort, current_app, redirect, render_template, request
from flask.blueprints import BlueprintSetupState
from flask.typing import ResponseReturnValue

from msgbrowse.config import is_loopback
from msgbrowse.errors import UserError
from msgbrowse.services.web_import import directories
from msgbrowse.services.web_import.job import ImportJob, ImportManager, JobState
from msgbrowse.services.web_import.result import build_result
from msgbrowse.services.web_import.retention import reduce_abandoned_uploads, relocate_uploads
from msgbrowse.services.web_import.uploads import MAX_UPLOAD_BYTES, Upload
from msgbrowse.sources.registry import APP_NAMES
from msgbrowse.web import context, security

blueprint = Blueprint("importing", __name__, url_prefix="/import")
# The endpoints that importing.js calls. They answer with JSON, errors included.
_chunked_upload = Blueprint("chunked_upload", __name__, url_prefix="/upload")
blueprint.register_blueprint(_chunked_upload)

_STATUS_URL = "/import/status"


@blueprint.record_once
def _create_manager(state: BlueprintSetupState) -> None:
    """Create the app's `ImportManager`, and repair the paths of uploads if the data directory has moved."""
    with cast(Flask, state.app).app_context():
        uow_factory = context.get_app_state().uow_factory
    relocate_uploads(uow_factory)
    reduce_abandoned_uploads(uow_factory)
    state.app.extensions["import_manager"] = ImportManager(uow_factory)
    state.app.jinja_env.globals.update(
        max_upload_bytes=MAX_UPLOAD_BYTES, max_form_upload_bytes=security.MAX_UPLOAD_BYTES
    )


def _get_manager() -> ImportManager:
    manager: ImportManager = current_app.extensions["import_manager"]
    return manager


@blueprint.app_template_global("get_import_job")
def get_import_job() -> ImportJob | None:
    return _get_manager().get_job(context.get_read_uow())


@blueprint.app_template_global("can_pick_server_paths")
def can_pick_server_paths() -> bool:
    """Return whether the server listens on loopback, and the request came from and was addressed to loopback."""
    hosts = (context.get_app_state().host, request.remote_addr, urlsplit(f"//{request.host}").hostname)
    return all(host and is_loopback(host) for host in hosts)


def _require_loopback() -> None:
    if not can_pick_server_paths():
        abort(
            403, "Folders can be picked only while msgbrowse listens on 127.0.0.1. Upload the export instead."
        )


@blueprint.get("")
def show_start() -> str:
    return render_template("importing/index.html")


@blueprint.get("/status")
def show_status() -> ResponseReturnValue:
    if (job := get_import_job()) is None:
        return redirect("/import", 303)
    if job.state is JobState.RUNNING:
        return render_template("importing/progress.html", job=job)
    return render_template("importing/result.html", job=job, result=build_result(context.get_read_uow(), job))


@blueprint.get("/browse")
def show_directory() -> str:
    """Render the directory picker for the `path` argument. Aborts with 403 unless the request is local."""
    _require_loopback()
    shortcuts = directories.list_shortcuts()
    typed_path = request.args.get("path") or str(next(iter(shortcuts.values()), "/"))
    try:
        view, problem = directories.list_directory(directories.parse_path(typed_path)), None
    except UserError as error:
        view, problem = None, str(error)
    return render_template(
        "importing/browse.html", shortcuts=shortcuts, typed_path=typed_path, view=view, problem=problem
    )


@blueprint.post("/path")
def import_path() -> ResponseReturnValue:
    _require_loopback()
    _get_manager().start_job(
        directories.parse_path(request.form.get("path", "")), "ask_owner" in request.form
    )
    return redirect(_STATUS_URL, 303)


@blueprint.post("/upload")
def import_form_files() -> ResponseReturnValue:
    """Import the files of a form that was submitted without JavaScript, in one request."""
    if not (file_count := sum(bool(file.filename) for file in request.files.getlist("files"))):
        raise UserError("Choose an export to import.")
    upload = _get_manager().begin_upload(request.content_length or 0, file_count)
    _store_request_files(upload, 0)
    _get_manager().start_job(upload, "ask_owner" in request.form)
    return redirect(_STATUS_URL, 303)


@blueprint.post("/cancel")
def cancel_import() -> ResponseReturnValue:
    _get_manager().cancel_job()
    return redirect(_STATUS_URL, 303)


@blueprint.post("/resume")
def resume_import() -> ResponseReturnValue:
    _get_manager().resume_job()
    return redirect(_STATUS_URL, 303)


@blueprint.post("/skip")
def skip_remaining_exports() -> ResponseReturnValue:
    _get_manager().resume_job(only_clean_up=True)
    return redirect(_STATUS_URL, 303)


@blueprint.post("/answer")
def answer_questions() -> ResponseReturnValue:
    owner_names = {
        source: [name for name in request.form.getlist(f"owner-{source}") if name.strip()]
        for source in APP_NAMES
    }
    date_order = request.form.get("date_order")
    _get_manager().answer_questions(owner_names, date_order if date_order in ("dmy", "mdy", "ymd") else None)
    return redirect(_STATUS_URL, 303)


@_chunked_upload.post("/begin")
def begin_upload() -> ResponseReturnValue:
    byte_count, file_count = (request.form.get(name, 0, type=int) for name in ("byte_count", "file_count"))
    return {"id": _get_manager().begin_upload(byte_count, file_count).id}


@_chunked_upload.post("/<upload_id>/chunk")
def store_chunk(upload_id: str) -> ResponseReturnValue:
    _store_request_files(_get_manager().get_upload(upload_id), request.form.get("offset", 0, type=int))
    return {}


@_chunked_upload.post("/<upload_id>/finish")
def finish_upload(upload_id: str) -> ResponseReturnValue:
    _get_manager().start_job(_get_manager().get_upload(upload_id), "ask_owner" in request.form)
    return {"url": _STATUS_URL}


@_chunked_upload.post("/<upload_id>/cancel")
def cancel_upload(upload_id: str) -> ResponseReturnValue:
    _get_manager().discard_upload(upload_id)
    return {}


@_chunked_upload.errorhandler(UserError)
def _handle_upload_error(error: UserError) -> ResponseReturnValue:
    return {"error": str(error)}, 400


def _store_request_files(upload: Upload, offset: int) -> None:
    """Write the request's files to `upload` at `offset`. On an error, delete the whole upload."""
    try:
        for file in request.files.getlist("files"):
            if file.filename:
                upload.write_chunk(file.filename, offset, file.stream)
    except UserError:
        _get_manager().discard_upload(upload.id)
        raise
