"""Importing in the browser, through the routes: uploads, picked paths, questions and cancellation."""

import io
import json
import re
import shutil
import stat
import threading
import zipfile
from pathlib import Path

import pytest
from filelock import FileLock

from msgbrowse.sources import Export
from msgbrowse.web import create_app
from tests.exports import build_chat_zip, build_zip, format_whatsapp_chat, write_whatsapp_chats
from tests.web.import_fixtures import JOB_TIMEOUT_SECONDS

SAMPLES = Path(__file__).parents[1] / "samples"


def read_files(directory):
    """Return the contents of the files under `directory` by relative path."""
    paths = sorted(filter(Path.is_file, directory.rglob("*")))
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def read_uploaded_bytes(data_dir):
    """Return the concatenated names and contents of the uploaded files, with zips decompressed."""
    contents = []
    for name, content in read_files(data_dir / ".uploads").items():
        contents += [name.encode(), content]
        if name.endswith(".zip"):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                contents += map(archive.read, archive.namelist())
    return b"\n".join(contents)


@pytest.fixture
def call_upload_api(post_form):
    def post_request(path, status=200, **fields):
        return json.loads(post_form(f"/import/upload/{path}", "/import", status, **fields))

    return post_request


@pytest.fixture
def fetch_attachments(client, sql):
    """Return a function that returns the bytes of every attachment that is served."""

    def fetch_all(client=client):
        rows = sql("SELECT m.id, key FROM messages m, json_each(extras, '$.attachments') ORDER BY m.id")
        responses = [client.get(f"/media/{id_}/{index}", buffered=True) for id_, index in rows]
        return [response.data for response in responses if response.status_code == 200]

    return fetch_all


@pytest.mark.parametrize(
    "sample", ["whatsapp-ios", "messenger", "sms-backup", "signal-desktop", "signal-3.9"]
)
def test_upload_stores_and_serves_the_same_as_the_command(sample, upload_files, cli, sql, fetch_attachments):
    export = SAMPLES / sample / "export"
    text = upload_files(read_files(export))
    [(message_count,)] = sql("SELECT count(*) FROM messages")
    assert f"Added {message_count} messages" in text
    assert "Skipped" not in text
    uploaded_attachments = fetch_attachments()
    assert uploaded_attachments
    assert "Added 0 messages" in cli("import", export).stdout
    assert fetch_attachments() == uploaded_attachments


@pytest.mark.parametrize("is_zipped", [False, True])
def test_sms_backup_keeps_its_pictures_and_loses_its_text(
    is_zipped, upload_files, data_dir, fetch_attachments
):
    files = read_files(SAMPLES / "sms-backup/export")
    upload_files({"sms-1.zip": build_zip(files)} if is_zipped else files)
    assert fetch_attachments()
    assert b"address=" not in read_uploaded_bytes(data_dir)


def test_upload_keeps_only_private_copies_of_attachments(upload_files, cli, data_dir, fetch_attachments):
    text = upload_files(build_chat_zip("Ana", "my secret") | {"tax-return.pdf": b"income"})
    assert "Skipped tax-return.pdf: is not an export that msgbrowse reads." in text
    assert fetch_attachments() == [b"picture"]
    assert not re.search(b"my secret|income", read_uploaded_bytes(data_dir))
    [zip_path] = (data_dir / ".uploads").rglob("*.zip")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (zip_path, data_dir / ".uploads")] == [0o600, 0o700]
    assert json.loads(cli("sync", "--list", "--json").stdout) == []


def test_newer_upload_replaces_the_older_copy(upload_files, data_dir, fetch_attachments):
    upload_files(build_chat_zip("Ana"))
    assert "1 chat had no new messages" in upload_files(build_chat_zip("Ana"))
    assert len(list((data_dir / ".uploads").iterdir())) == 1
    assert fetch_attachments() == [b"picture"]


def test_uploaded_attachments_survive_moving_the_data_directory(
    upload_files, data_dir, tmp_path, fetch_attachments
):
    upload_files(build_chat_zip("Ana"))
    shutil.copytree(data_dir, tmp_path / "moved")
    shutil.rmtree(data_dir / ".uploads")
    assert fetch_attachments(create_app(None, tmp_path / "moved").test_client()) == [b"picture"]


def test_chunks_are_joined(call_upload_api, wait_for_result):
    name, content = "WhatsApp Chat with Ana.txt", format_whatsapp_chat("Ana", ["Ana", "Rob"]).encode()
    id_ = call_upload_api("begin", byte_count=len(content), file_count=1)["id"]
    for offset in range(0, len(content), 30):
        call_upload_api(
            f"{id_}/chunk", offset=offset, files=(io.BytesIO(content[offset : offset + 30]), name)
        )
    call_upload_api(f"{id_}/finish")
    assert "Added 2 messages" in wait_for_result()


@pytest.mark.parametrize(
    ("name", "offset", "expected"),
    [
        ("../../config.yaml", 0, "not a relative path"),
        ("chat.txt", 0, "Two of the files are named chat.txt"),
        ("chat.txt", 9, "A part of chat.txt was lost"),
        ("chat.txt/more.txt", 0, "chat.txt/more.txt"),
    ],
)
def test_bad_chunk_discards_the_upload(name, offset, expected, call_upload_api, data_dir):
    id_ = call_upload_api("begin")["id"]
    call_upload_api(f"{id_}/chunk", files=(io.BytesIO(b"text"), "chat.txt"))
    assert (
        expected
        in call_upload_api(f"{id_}/chunk", 400, offset=offset, files=(io.BytesIO(b"x"), name))["error"]
    )
    assert "Choose the files again" in call_upload_api(f"{id_}/finish", 400)["error"]
    assert list((data_dir / ".uploads").iterdir()) == []


def test_stated_limit_applies_to_the_declared_and_the_actual_size(call_upload_api, get_page, monkeypatch):
    assert "Up to 20 GB" in get_page("/")
    assert "limit of 20 GB" in call_upload_api("begin", 400, byte_count=20 * 10**9 + 1)["error"]
    monkeypatch.setattr("msgbrowse.services.web_import.uploads.MAX_UPLOAD_BYTES", 3)
    id_ = call_upload_api("begin", byte_count=1)["id"]
    assert (
        "upload limit" in call_upload_api(f"{id_}/chunk", 400, files=(io.BytesIO(b"text"), "a.txt"))["error"]
    )


def test_result_names_each_skipped_file_with_its_reason(upload_files):
    text = upload_files(build_chat_zip("Ana") | {"facebook-rob.zip": b"cut off", "orphaned.html": b"<html>"})
    assert "Added 3 messages" in text
    assert "Skipped facebook-rob.zip: is not a readable zip file" in text
    assert "imessage-exporter's HTML" in text
    assert ".uploads" not in text
    assert "Nothing to import in these files" in upload_files({"notes.pdf": b"notes"})


def test_picked_directory_is_imported_in_place_and_synced(submit_import, get_page, cli, tmp_path, data_dir):
    export = write_whatsapp_chats(tmp_path / "My chats", Ana=["Ana", "Rob"])
    (export / "tax-return.pdf").touch()
    listing = get_page(f'/import/browse?path="{export}" ')
    assert "WhatsApp Chat with Ana.txt" in listing
    assert "tax-return.pdf" not in listing
    assert "There is no file or folder" in get_page(f"/import/browse?path={export}/typo")
    assert "Added 2 messages" in submit_import("path", path=str(export))
    assert "1 file had not changed" in submit_import("path", path=export.as_uri())
    write_whatsapp_chats(export, Bo=["Bo", "Rob"])
    assert "Added 2 messages" in cli("sync").stdout
    assert not (data_dir / ".uploads").exists()


@pytest.mark.parametrize(
    ("listen_host", "client_address", "request_host"),
    [
        ("0.0.0.0", "127.0.0.1", "localhost"),
        ("127.0.0.1", "192.0.2.7", "localhost"),
        ("127.0.0.1", "127.0.0.1", "192.0.2.1"),
    ],
)
def test_server_paths_need_loopback(listen_host, client_address, request_host, database, configure, tmp_path):
    configure("password: a long phrase")
    app = create_app(host=listen_host)
    app.config["SERVER_NAME"] = request_host  # the test client's Host header; no socket is opened
    client = app.test_client()
    client.environ_base["REMOTE_ADDR"] = client_address
    client.post("/login", data={"password": "a long phrase"})
    html = client.get("/import").text
    assert "webkitdirectory" in html
    assert "/import/browse" not in html
    form = {"csrf_token": re.search(r'name="csrf_token" value="([^"]+)"', html)[1], "path": str(tmp_path)}
    assert (
        client.get("/import/browse").status_code == client.post("/import/path", data=form).status_code == 403
    )


def test_routes_need_the_csrf_token_and_the_password(app, client, get_page, configure, data_dir):
    rules = [rule for rule in app.url_map.iter_rules() if rule.rule.startswith("/import")]
    urls = {
        rule.rule.replace("<upload_id>", "1"): "POST" if "POST" in rule.methods else "GET" for rule in rules
    }
    assert {client.post(url).status_code for url, method in urls.items() if method == "POST"} == {400}
    form = {"csrf_token": re.search(r'name="csrf_token" value="([^"]+)"', get_page("/import"))[1]}
    configure("password: a long phrase")
    for url, method in urls.items():
        assert client.open(url, method=method, data=form).location.startswith("/login")
    assert not (data_dir / ".uploads").exists()


def test_owner_is_asked_once_and_can_be_corrected(upload_files, submit_import, post_form, sql):
    def build_group(title):
        return {f"WhatsApp Chat with {title}.txt": format_whatsapp_chat(title, ["Ana", "Rob", "Bo"]).encode()}

    text = upload_files(build_group("Club") | build_group("Choir"))
    assert "Which one is you? 2 WhatsApp chats do not say which sender you are" in text
    assert "--owner" not in text
    assert "Choose an answer" in post_form("/import/answer", "/import", 400, **{"owner-whatsapp": " "})
    assert "Added 6 messages" in submit_import("answer", **{"owner-whatsapp": ["Ana", ""]})
    assert "In WhatsApp you are Ana. Not you?" in upload_files(build_group("Club"))
    assert "Which one is you?" in upload_files(build_group("Club") | build_group("Choir"), ask_owner="on")
    submit_import("answer", **{"owner-whatsapp": "Rob"})
    assert "Added 3 messages" in upload_files(build_group("Street"))
    assert sql("SELECT sender, count(*) FROM messages WHERE is_owner GROUP BY 1") == [("Rob", 3)]


def test_skipping_a_question_lists_the_chat_and_deletes_its_copy(upload_files, submit_import, data_dir):
    upload_files({"WhatsApp Chat with Club.txt": format_whatsapp_chat("Club", ["Ana", "Rob", "Bo"]).encode()})
    assert "WhatsApp Chat with Club.txt: does not show which sender is you" in submit_import("skip")
    assert read_uploaded_bytes(data_dir) == b""


def test_ambiguous_date_order_is_asked(upload_files, submit_import, sql):
    text = upload_files(
        {"WhatsApp Chat with Ana.txt": format_whatsapp_chat("Ana", ["Ana", "Rob"], "04/03/2025").encode()}
    )
    assert "Tuesday, 4 March 2025 Thursday, 3 April 2025" in text
    assert "Added 2 messages" in submit_import("answer", date_order="mdy")
    assert sql("SELECT DISTINCT substr(ts, 1, 10) FROM messages") == [("2025-04-03",)]


def test_cancel_keeps_what_was_read_and_resume_adds_the_rest(
    post_form, get_page, submit_import, wait_for_result, tmp_path, monkeypatch
):
    export = write_whatsapp_chats(tmp_path / "export", Ana=["Ana", "Rob"], Bo=["Bo", "Rob"], Cy=["Cy", "Rob"])
    reached_second_file, may_continue = threading.Event(), threading.Event()
    parse_conversations = Export.parse_conversations

    def parse_slowly(export, *args):
        if export.path.stem.endswith("Bo"):
            reached_second_file.set()
            assert may_continue.wait(JOB_TIMEOUT_SECONDS)
        return parse_conversations(export, *args)

    monkeypatch.setattr(Export, "parse_conversations", parse_slowly)
    post_form("/import/path", "/import", path=str(export))
    assert reached_second_file.wait(JOB_TIMEOUT_SECONDS)
    assert "An import is running" in get_page("/")
    assert "An import is running" in post_form("/import/path", "/import", 400, path=str(export))
    assert "Stopping" in post_form("/import/cancel", "/import")
    may_continue.set()
    assert re.search("Import stopped .* Added 2 messages to 1 chat", wait_for_result())
    text = submit_import("resume")
    assert re.search("Added 6 messages .* Added to 3 chats", text)
    assert "Already here" not in text


def test_upload_can_be_retried_after_another_import(upload_files, submit_import, data_dir):
    with FileLock(data_dir / "import.lock"):
        assert "Another import is running" in upload_files(build_chat_zip("Ana"))
    assert "Added 3 messages" in submit_import("resume")


def test_forget_deletes_their_uploaded_attachments_and_unimported_files(
    upload_files, cli, data_dir, fetch_attachments
):
    upload_files(build_chat_zip("Ana", picture=b"face of Ana") | build_chat_zip("Bo", picture=b"face of Bo"))
    group = {"WhatsApp Chat with Club.txt": format_whatsapp_chat("Club", ["Ana", "Cy", "Di"]).encode()}
    assert "Which one is you?" in upload_files(group)
    cli("contacts", "forget", "Ana", "--yes")
    assert b"Ana" not in read_uploaded_bytes(data_dir)
    assert fetch_attachments() == [b"face of Bo"]
    upload_files(build_chat_zip("Ana", picture=b"face of Ana"))
    assert b"Ana" not in read_uploaded_bytes(data_dir)


def test_doctor_does_not_report_a_reduced_upload_as_moved(upload_files, cli):
    upload_files({"WhatsApp Chat with Ana.txt": format_whatsapp_chat("Ana", ["Ana", "Rob"]).encode()})
    assert "has moved" not in cli("doctor").stdout
