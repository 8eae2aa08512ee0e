import os
import shutil
from pathlib import Path

import pytest

from msgbrowse.errors import ExportError, UserError
from msgbrowse.sources import ParseOptions, find_exports, limits
from msgbrowse.sources.registry import APP_NAMES

SAMPLES = Path(__file__).parents[1] / "samples"
ENTRY = "[2025-03-01 09:00:05] Ana: hello  \n\n"


def test_a_mixed_directory_lists_each_source_in_order():
    exports = find_exports(SAMPLES)
    assert {export.source for export in exports} == set(APP_NAMES) - {"jsonl"}
    assert [str(export.path) for export in exports] == sorted(str(export.path) for export in exports)
    assert [export.path.parent.parent.name for export in find_exports(SAMPLES, "telegram")] == ["telegram"]


@pytest.mark.parametrize("part", ["", "chat.md", "data.json"])
def test_one_signal_conversation_is_found_by_its_directory_or_either_file(part):
    (export,) = find_exports(SAMPLES / "signal-3.9/export/SamIto" / part)
    assert [file.name for file in export.files] == ["chat.md", "data.json"]


def test_unrelated_files_and_attachments_are_not_exports(write_file, tmp_path):
    write_file("Ana/chat.md", ENTRY)
    write_file("Photos/chat.md", ENTRY)
    for name in ("README.txt", ".DS_Store", "._+12025550111.txt", "Ana/media/result.json", "a.zip", "a.json"):
        write_file(name, "something else")
    assert [export.path.parent.name for export in find_exports(tmp_path)] == ["Ana", "Photos"]


def test_a_missing_or_empty_directory_says_what_was_expected(tmp_path):
    with pytest.raises(UserError, match=r"Nothing to import in .* Expected .*chat\.md.*Telegram"):
        find_exports(tmp_path)
    with pytest.raises(UserError, match=r"does not exist\. Expected Telegram"):
        find_exports(tmp_path / "gone", "telegram")


NAMES = ["Ana/chat.md", "+12025550111.txt", "Club - 3.txt", "chat.db", "result.json", "a/_chat.txt",
         "WhatsApp Chat with Ana.txt", "WhatsApp Chat - Ana.zip"]  # fmt: skip


@pytest.mark.parametrize("content", [b"something else\n", b"\xff\xfe\x00garbage"])
@pytest.mark.parametrize("name", NAMES)
def test_a_corrupt_export_is_listed_and_fails_when_read(name, content, write_file, tmp_path):
    path = write_file(name, content)
    (export,) = find_exports(tmp_path)
    with pytest.raises(ExportError) as error:
        list(export.parse_conversations(ParseOptions()))
    assert str(error.value).startswith(str(path))


@pytest.mark.parametrize("name", NAMES)
def test_an_empty_export_yields_nothing(name, write_file, parse_exports):
    assert parse_exports(write_file(name, "")) == []


def test_a_bad_byte_is_reported_with_its_line(write_file, parse_exports):
    with pytest.raises(ExportError, match="line 3: is not UTF-8"):
        parse_exports(write_file("Ana/chat.md", ENTRY.encode() + b"\xe9"))


def test_a_file_over_the_limit_is_rejected(write_file, parse_exports, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CONVERSATION_BYTES", 10)
    with pytest.raises(ExportError, match="over the limit"):
        parse_exports(write_file("Ana/chat.md", ENTRY))


def test_an_iphone_backup_is_found(tmp_path, write_file, parse_exports):
    write_file("Manifest.plist", "")
    shutil.copy(
        SAMPLES / "imessage-chatdb/chat.db", write_file("3d/3d0d7e5fb2ce288813306e4d4636395e047a3d28", "")
    )
    assert len(parse_exports(tmp_path)) == 5


def raise_permission_error(path, *_, **__):
    raise PermissionError(1, "Operation not permitted", str(path))


def test_missing_full_disk_access_is_named(write_file, parse_exports, monkeypatch):
    path = write_file("Library/Messages/chat.db", "x")
    monkeypatch.setattr(Path, "open", raise_permission_error)
    with pytest.raises(ExportError, match="Full Disk Access"):
        parse_exports(path)
    monkeypatch.setattr("os.scandir", raise_permission_error)
    with pytest.raises(UserError, match="Full Disk Access"):
        find_exports(path.parent)
    monkeypatch.undo()


def test_an_unreadable_directory_does_not_affect_others(write_file, tmp_path, monkeypatch):
    write_file("Ana/chat.md", ENTRY)
    write_file("Ben/chat.md", ENTRY)
    scandir = os.scandir
    with monkeypatch.context() as patch:
        patch.setattr(
            os, "scandir", lambda path: raise_permission_error(path) if path.name == "Ben" else scandir(path)
        )
        ana, ben = find_exports(tmp_path)
        assert len(list(ana.parse_conversations(ParseOptions()))) == 1
        with pytest.raises(ExportError, match="Ben: cannot be read"):
            list(ben.parse_conversations(ParseOptions()))
