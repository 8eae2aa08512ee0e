import hashlib
import shutil
from io import BytesIO

import av
import pytest
from PIL import ExifTags, Image

from msgbrowse.services.browsing import previews
from tests.factories import ParsedMessageFactory
from tests.web.media_files import (
    write_image,
    write_pcm_caf,
    write_progressive_jpeg,
    write_solid_webp,
    write_voice_note,
)


@pytest.fixture
def fetch_preview(import_conversation, client, tmp_path):
    """Return a function that imports a message with the attachment `path`, and requests its preview."""

    def fetch_preview(path, root=tmp_path, **headers):
        _, messages = import_conversation(
            "Ada", [ParsedMessageFactory(extras={"attachments": [path]})], media_root=root, source="imessage"
        )
        return client.get(f"/media/{messages[-1].id}/0/preview", headers=headers, buffered=True)

    return fetch_preview


def get_image_size(response):
    return Image.open(BytesIO(response.data)).size


@pytest.mark.parametrize("name", ["a.jpg", "a.heic", "a.png", "a.tiff"])
def test_thumbnail_is_rotated_and_uncropped(fetch_preview, tmp_path, name):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # the phone was held upright
    write_image(tmp_path / name, (1280, 320), exif=exif.tobytes())
    assert get_image_size(fetch_preview(name)) == (160, 640)


def test_thumbnail_cache_is_used_invalidated_and_rebuilt(fetch_preview, tmp_path, data_dir):
    write_image(tmp_path / "a.png", (20, 10))
    fetch_preview("a.png")
    [cache_file] = (data_dir / "thumbnails").iterdir()
    cache_file.write_bytes(b"kept")
    assert fetch_preview("a.png").data == b"kept"
    shutil.rmtree(cache_file.parent)
    assert get_image_size(fetch_preview("a.png")) == (20, 10)
    write_image(tmp_path / "a.png", (300, 10))
    assert get_image_size(fetch_preview("a.png")) == (300, 10)


@pytest.mark.parametrize(
    ("name", "write_file", "expected_reason"),
    [
        ("a.caf", lambda file: write_pcm_caf(file, 1, 3000), "sample rate of 1 Hz"),
        ("a.jpg", lambda file: write_progressive_jpeg(file, 13_000), "13000x13000 pixels"),
        ("a.webp", lambda file: write_solid_webp(file, 7990), "7990x7990 pixels"),
        ("a.png", lambda file: write_solid_webp(file, 7990), "7990x7990 pixels"),
    ],
)
def test_decompression_bomb_is_refused_in_one_line(
    fetch_preview, tmp_path, name, write_file, expected_reason
):
    write_file(tmp_path / "source.webp" if name == "a.png" else tmp_path / name)
    if name == "a.png":  # the content, not the suffix, selects the decoder
        (tmp_path / "source.webp").rename(tmp_path / name)
    response = fetch_preview(name)
    assert (response.status_code, response.mimetype) == (422, "text/plain")
    [line] = response.text.splitlines()
    assert expected_reason in line


@pytest.mark.parametrize(
    ("limit", "expected_reason"),
    [
        ("MAX_WORKER_BYTES", "too much memory"),
        ("MAX_CPU_SECONDS", "seconds"),
        ("MAX_FILE_BYTES", "larger than"),
    ],
)
def test_exceeding_a_resource_limit_is_refused_and_later_previews_work(
    fetch_preview, tmp_path, monkeypatch, limit, expected_reason
):
    write_solid_webp(tmp_path / "a.webp", 3000)
    with monkeypatch.context() as patch:
        patch.setattr(previews, limit, 0)
        response = fetch_preview("a.webp")
    assert response.status_code == 422
    assert expected_reason in response.text
    assert get_image_size(fetch_preview("a.webp")) == (640, 640)


@pytest.mark.parametrize("name", ["a.heic", "a.jpg", "a.png", "a.caf", "a.amr"])
def test_corrupt_file_is_served_unconverted(fetch_preview, tmp_path, name):
    file = tmp_path / name
    write_voice_note(file) if name in ("a.caf", "a.amr") else write_image(file, (64, 64))
    for content in (file.read_bytes()[:5], b"", b"#EXTM3U\nother.mp3\n"):
        file.write_bytes(content)
        response = fetch_preview(name)
        assert (response.status_code, response.data) == (200, content)


@pytest.mark.parametrize("name", ["a.caf", "a.amr"])
def test_voice_note_is_converted_to_mp3(fetch_preview, tmp_path, name):
    write_voice_note(tmp_path / name)
    with av.open(BytesIO(fetch_preview(name).data), format="mp3") as recording:
        assert recording.duration / av.time_base == pytest.approx(1, abs=0.2)
    assert fetch_preview(name, Range="bytes=0-1").status_code == 206


def test_attachments_resolve_in_copied_messages_directory(fetch_preview, tmp_path):
    write_image(tmp_path / "Attachments/ab/11/a.png", (8, 4))
    assert get_image_size(fetch_preview("~/Library/Messages/Attachments/ab/11/a.png")) == (8, 4)


@pytest.mark.parametrize("home", ["~", "/var/mobile"])
def test_attachments_resolve_in_iphone_backup(fetch_preview, tmp_path, home):
    name = hashlib.sha1(b"MediaDomain-Library/SMS/Attachments/ab/11/a.heic").hexdigest()
    write_image(tmp_path / name[:2] / name, (64, 32), format="HEIF")
    assert get_image_size(fetch_preview(f"{home}/Library/SMS/Attachments/ab/11/a.heic", tmp_path / "3d")) == (
        64,
        32,
    )
