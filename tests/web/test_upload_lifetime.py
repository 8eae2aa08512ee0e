"""What later commands do with an upload, whose chat files are deleted once they are imported."""

import socket

from msgbrowse.web import create_app
from tests.exports import build_chat_zip, format_whatsapp_chat
from tests.privacy.exports import make_lines, write_whatsapp


def test_prune_keeps_uploaded_messages(cli, upload_files, sql, tmp_path):
    old_lines = make_lines("Tom", "Me")
    cli("import", write_whatsapp(tmp_path / "export", "Tom", old_lines))
    for name, lines in (("Tom", old_lines + make_lines("Tom", tag="new")), ("Uma", make_lines("Uma", "Me"))):
        path = write_whatsapp(tmp_path / "phone", name, lines)
        upload_files({path.name: path.read_bytes()})
        path.unlink()
    expected = [body for (body,) in sql("SELECT body FROM messages ORDER BY id")]
    assert len(expected) == 20
    cli("import", "--prune", tmp_path)  # an ancestor of the data directory
    assert [body for (body,) in sql("SELECT body FROM messages ORDER BY id")] == expected


def test_forget_discards_a_result_that_names_them(cli, upload_files, get_page):
    assert "Uma.txt" in upload_files(build_chat_zip("Uma") | build_chat_zip("Tom") | {"Uma.txt": b"notes"})
    cli("contacts", "forget", "Uma", "--yes")
    assert "Uma" not in get_page("/import/status")
    assert "Added 3 messages" in upload_files(build_chat_zip("Bo"))


def test_a_restart_deletes_the_text_of_an_unfinished_upload(upload_files, data_dir):
    group = {"WhatsApp Chat with Club.txt": format_whatsapp_chat("Club", ["Ana", "Cy", "Di"]).encode()}
    assert "Which one is you?" in upload_files(group | build_chat_zip("Ana"))
    create_app(None, data_dir)
    names = {path.name for path in (data_dir / ".uploads").rglob("*.*")}
    assert names == {"WhatsApp Chat with Ana.zip", "retained.sha256"}


def test_a_second_server_that_cannot_listen_keeps_an_unfinished_upload(cli, upload_files, submit_import):
    group = {"WhatsApp Chat with Club.txt": format_whatsapp_chat("Club", ["Ana", "Cy", "Di"]).encode()}
    assert "Which one is you?" in upload_files(group)
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        cli("serve", "--listen-addr", f"127.0.0.1:{occupied_socket.getsockname()[1]}", code=1)
    assert "Added 3 messages" in submit_import("answer", **{"owner-whatsapp": "Ana"})
