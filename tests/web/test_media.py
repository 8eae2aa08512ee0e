import zipfile
from pathlib import Path

import pytest

from tests.factories import ParsedMessageFactory

CONTENT = b"\x89PNG" + bytes(range(256))


@pytest.fixture
def media_root(tmp_path):
    (tmp_path / "outside.png").write_bytes(b"private")
    (tmp_path / "export" / "media").mkdir(parents=True)
    return tmp_path / "export"


@pytest.fixture
def fetch_attachment(import_conversation, client):
    """Return a function that imports a message with the attachment `path`, and requests that attachment."""

    def fetch_attachment(path, root, source="signal", **headers):
        _, messages = import_conversation(
            "Ada", [ParsedMessageFactory(extras={"attachments": [path]})], media_root=root, source=source
        )
        return client.get(f"/media/{messages[-1].id}/0", headers=headers, buffered=True)

    return fetch_attachment


def write_file(file, content=CONTENT):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "media_type", "tag"),
    [
        ("a b.PNG", "image/png", "<img"),
        ("ü.m4a", "audio/mp4", "<audio"),
        ("c.mov", "video/mp4", "<video"),
    ],
)
def test_images_audio_and_video_are_inline(fetch_attachment, get_page, media_root, name, media_type, tag):
    write_file(media_root / "media" / name)
    response = fetch_attachment(f"media/{name}", media_root)
    assert (response.mimetype, response.data) == (media_type, CONTENT)
    assert f'{tag} src="/media/1/0' in get_page("/c/1")
    get_page("/media/1/1", 404)


@pytest.mark.parametrize("name", ["a.svg", "a.html", "a.pdf", "a"])
def test_other_types_are_downloads(fetch_attachment, get_page, media_root, name):
    write_file(media_root / name, b"<svg onload='alert(1)'/>")
    response = fetch_attachment(name, media_root)
    assert response.mimetype == "application/octet-stream"
    assert response.headers["Content-Disposition"].startswith("attachment")
    assert 'href="/media/1/0" download' in get_page("/c/1")


@pytest.mark.parametrize("zipped", [False, True])
def test_range_requests(fetch_attachment, media_root, zipped):
    write_file(media_root / "a.mp3")
    if zipped:
        media_root = media_root / "chat.zip"
        with zipfile.ZipFile(media_root, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("a.mp3", CONTENT)
    response = fetch_attachment("a.mp3", media_root, Range="bytes=10-19")
    assert (response.status_code, response.data) == (206, CONTENT[10:20])
    assert response.headers["Content-Range"] == "bytes 10-19/260"
    assert fetch_attachment("a.mp3", media_root, Range="bytes=900-").status_code == 416
    assert fetch_attachment("a.mp3", media_root).data == CONTENT


def test_paths_outside_export_return_404(fetch_attachment, get_page, media_root):
    write_file(media_root / ".ssh" / "key")
    outside = media_root.parent / "outside.png"
    paths = ["../outside.png", "media/../../outside.png", "..\\outside.png", str(outside), ".ssh/key"]
    for path in [*paths, "media", "a\x00b", "x" * 5000, "gone.png", None]:
        assert fetch_attachment(path, media_root).status_code == 404
    assert "/media/" not in get_page("/c/1")


def test_whatsapp_attachment_cannot_be_in_arbitrary_subdirectory(fetch_attachment, media_root):
    for path, status in (("taxes/2024.pdf", 404), ("lease.pdf", 200), ("WhatsApp/Media/Images/a.jpg", 200)):
        write_file(media_root / path)
        assert fetch_attachment(path, media_root, "whatsapp").status_code == status


def test_symlinks_outside_export_return_404(fetch_attachment, media_root):
    try:
        (media_root / "file.png").symlink_to(media_root.parent / "outside.png")
        (media_root / "folder").symlink_to(media_root.parent, target_is_directory=True)
        (media_root / "loop").symlink_to(media_root / "loop")
    except OSError:
        pytest.skip("this account may not create symlinks")
    for path in ("file.png", "folder/outside.png", "loop"):
        assert fetch_attachment(path, media_root).status_code == 404


def test_only_imessage_can_read_messages_attachments_directory(fetch_attachment, media_root, monkeypatch):
    home = media_root.parent / "home"
    monkeypatch.setattr(Path, "home", lambda: home)
    write_file(home / "Library/Messages/Attachments/ab/a.png")
    write_file(home / "Library/Messages/chat.db")
    for home_prefix in ("~", "/Users/ada"):
        directory = f"{home_prefix}/Library/Messages"
        assert fetch_attachment(f"{directory}/Attachments/ab/a.png", media_root, "imessage").data == CONTENT
        assert (
            fetch_attachment(f"{directory}/Attachments/ab/a.png", media_root, "whatsapp").status_code == 404
        )
        assert (
            fetch_attachment(f"{directory}/Attachments/../chat.db", media_root, "imessage").status_code == 404
        )
        assert fetch_attachment(f"{directory}/chat.db", media_root, "imessage").status_code == 404


def test_attachment_falls_back_to_earlier_export(fetch_attachment, client, media_root):
    write_file(media_root / "old.png")
    fetch_attachment("old.png", media_root)
    write_file(media_root.parent / "broken.zip", b"no zip")
    assert fetch_attachment("new.png", media_root.parent / "broken.zip").status_code == 404
    assert client.get("/media/1/0", buffered=True).data == CONTENT


@pytest.mark.parametrize("directory_name", ["", "Downloads", "Desktop", "OneDrive/Documents"])
def test_general_directory_serves_only_generated_paths(
    fetch_attachment, tmp_path, monkeypatch, directory_name
):
    monkeypatch.setattr(Path, "home", lambda: tmp_path / "home")
    directory = tmp_path / "home" / directory_name
    for source, path, expected_status in (
        ("whatsapp", "tax-return.pdf", 404),
        ("whatsapp", "20240101-tax-return.pdf", 404),
        ("whatsapp", "taxes/Media/2024.pdf", 404),
        ("whatsapp", "IMG-20250121-WA0001.jpg", 200),
        ("whatsapp", "00000004-lease.pdf", 200),
        ("whatsapp", "WhatsApp/Media/WhatsApp Images/a.jpg", 200),
        ("imessage", "taxes/2024.pdf", 404),
        ("imessage", "attachments/3/17.jpeg", 200),
        ("signal", "media/passport.jpg", 404),
        ("signal", "media/2025-03-01T09-06-00.959_00_a.jpg", 200),
        ("telegram", "tax-return.pdf", 404),
        ("telegram", "photos/photo_1.jpg", 200),
        ("signal", "files/2024.pdf", 404),
        ("signal", "files/3f/3f9a.png", 200),
        ("messenger", "photos/passport.jpg", 404),
        ("messenger", "your_facebook_activity/messages/inbox/ada_1/photos/1.jpg", 200),
        ("instagram", "messages/inbox/ada_1/photos/1.jpg", 200),
        ("jsonl", "tax-return.pdf", 404),
        ("jsonl", "media/map.png", 200),
    ):
        write_file(directory / path)
        assert fetch_attachment(path, directory, source).status_code == expected_status, path


def test_withheld_file_is_explained_and_served_from_a_dedicated_directory(
    fetch_attachment, get_page, tmp_path
):
    downloads = tmp_path / "Downloads"
    write_file(downloads / "lease.pdf")
    fetch_attachment("lease.pdf", downloads, "whatsapp")
    assert "a folder of their own" in get_page("/c/1")
    write_file(downloads / "Chat with Ada/lease.pdf")
    assert fetch_attachment("lease.pdf", downloads / "Chat with Ada", "whatsapp").data == CONTENT
