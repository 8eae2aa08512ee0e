"""Test images embedded in an SMS backup, or stored in the zip archives of a download."""

import random
import shutil
from pathlib import Path

import pytest

from benchmarks.generate import generate_conversations
from benchmarks.writers_downloads import write_sms_backup
from msgbrowse.services.browsing import zip_slices

SAMPLES = Path(__file__).parents[1] / "samples"


def generate_image_bytes(name):
    return random.Random(name).randbytes(100_001)


@pytest.fixture
def list_attachment_rows(sql):
    return lambda: sql(
        "SELECT id, extras ->> '$.attachments[0]' AS path FROM messages WHERE path IS NOT NULL"
    )


@pytest.mark.parametrize("zipped", [False, True])
def test_sms_backup_images_are_served_in_any_order(
    zipped, tmp_path, cli, client, list_attachment_rows, monkeypatch
):
    monkeypatch.setattr(zip_slices, "CHECKPOINT_INTERVAL_BYTES", 200_000)
    path = tmp_path / "in"
    write_sms_backup(path / "phone", generate_conversations(300, 2, seed=1), generate_image_bytes)
    cli("import", shutil.make_archive(tmp_path / "sms", "zip", path) if zipped else path)
    rows = list_attachment_rows()
    assert len(rows) > 5
    for message_id, name in random.Random(1).sample(rows, len(rows)):
        response = client.get(f"/media/{message_id}/0", buffered=True)
        assert (response.mimetype, response.content_length) == ("image/jpeg", 100_001)
        assert response.data == generate_image_bytes(name.rpartition("/")[2])


def test_replaced_backup_does_not_serve_wrong_image(tmp_path, cli, client, list_attachment_rows):
    write_sms_backup(tmp_path / "in", generate_conversations(100, 1, seed=1), generate_image_bytes)
    cli("import", tmp_path / "in")
    write_sms_backup(
        tmp_path / "in", generate_conversations(100, 1, seed=1), lambda name: generate_image_bytes(name)[::-1]
    )
    assert client.get(f"/media/{list_attachment_rows()[0][0]}/0").status_code == 404
    cli("import", tmp_path / "in")
    assert client.get(f"/media/{list_attachment_rows()[0][0]}/0", buffered=True).status_code == 200


@pytest.mark.parametrize("sample", ["messenger", "signal-desktop"])
def test_images_in_zipped_download_are_served(sample, tmp_path, cli, client, list_attachment_rows):
    cli("import", shutil.make_archive(tmp_path / "download", "zip", SAMPLES / sample))
    assert {
        client.get(f"/media/{message_id}/0", buffered=True).data[:4]
        for message_id, _ in list_attachment_rows()
    } == {b"\x89PNG"}


def test_image_is_found_in_another_download_part(tmp_path, cli, client, list_attachment_rows):
    for part, ignored_pattern in (("aaa", "*.png"), ("bbb", "*.json")):
        ignore = shutil.ignore_patterns(ignored_pattern)
        directory = shutil.copytree(SAMPLES / "messenger/export/facebook", tmp_path / part, ignore=ignore)
        shutil.make_archive(tmp_path / f"in/facebook-robin-2025-05-01-{part}", "zip", directory)
    cli("import", tmp_path / "in")
    assert client.get(f"/media/{list_attachment_rows()[0][0]}/0", buffered=True).data[:4] == b"\x89PNG"
