"""Exports inside zips, exports in directories with unusual names, and exports that cannot be read."""

import shutil
import zipfile
from pathlib import Path

import pytest

from benchmarks.generate import generate_export
from msgbrowse.errors import ExportError
from msgbrowse.sources import find_exports, limits
from msgbrowse.sources.registry import APP_NAMES, get_root_setting_name

SAMPLES = Path(__file__).parents[1] / "samples"
ENTRY = "[2025-03-01 09:00:05] Ana: hello  \n\n"
TELEGRAM = SAMPLES / "telegram/export/result.json"
NEW_FORMATS = ["messenger", "messenger-secure", "instagram", "sms-backup", "signal-desktop", "jsonl"]


def zip_directory(directory, target):
    return Path(shutil.make_archive(target, "zip", directory))


@pytest.mark.parametrize("format", NEW_FORMATS)
def test_a_zip_gives_what_its_directory_gives(format, tmp_path, parse_exports):
    generate_export(tmp_path / "in", format, messages=300, conversations=11, seed=1)
    plain, packed = (
        parse_exports(tmp_path / "in"),
        parse_exports(zip_directory(tmp_path / "in", tmp_path / "a")),
    )
    assert len(plain) == 11
    assert [(c.name, c.kind, [m._replace(extras=None) for m in c.messages]) for c in packed] == [
        (c.name, c.kind, [m._replace(extras=None) for m in c.messages]) for c in plain
    ]


def test_one_zip_may_hold_several_apps_and_adds_no_duplicates(tmp_path, cli, sql):
    cli("import", zip_directory(SAMPLES / "messenger/export", tmp_path / "all"))
    assert "Added 0 messages" in cli("import", SAMPLES / "messenger/export").stdout
    assert sql("SELECT source, count(*) FROM conversations GROUP BY 1") == [
        ("instagram", 1),
        ("messenger", 3),
    ]


def test_an_export_attached_in_a_zip_is_ignored(write_file, tmp_path):
    write_file("w/_chat.txt", "[3/15/25, 9:00:05 AM] Ana: hi\n")
    write_file("w/sms-20250101120000.xml", "<smses/>")
    generate_export(tmp_path / "f", "messenger", messages=5, conversations=1, seed=1)
    write_file("f/your_facebook_activity/messages/inbox/thread_1000/files/_chat.txt", "")
    write_file("f/your_facebook_activity/messages/inbox/thread_1000/files/sms-20250101120000.xml", "<smses/>")
    assert [e.source for e in find_exports(zip_directory(tmp_path / "w", tmp_path / "a"))] == ["whatsapp"]
    assert [e.source for e in find_exports(zip_directory(tmp_path / "f", tmp_path / "b"))] == ["messenger"]


def test_a_broken_download_is_an_error(write_file, parse_exports):
    with pytest.raises(ExportError, match="not a readable zip"):
        parse_exports(write_file("facebook-robin-2025-01-01-abc.zip", "PK"))


def test_a_zip_bomb_is_rejected(tmp_path, parse_exports, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_EXPANDED_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("messages/inbox/a_1/message_1.json", " " * 1_000_000)
    with pytest.raises(ExportError, match="limit of 200 times"):
        parse_exports(tmp_path)


@pytest.mark.parametrize("name", ["signal_messages", "old_files", "media", "ab", "Attachments"])
def test_only_an_exports_own_media_directories_are_skipped(name, write_file, tmp_path):
    write_file("result.json", TELEGRAM.read_bytes())
    write_file("files/result.json", TELEGRAM.read_bytes())
    write_file("chats/chat_01/files/result.json", TELEGRAM.read_bytes())
    write_file(f"{name}/Ana/chat.md", ENTRY)
    assert sorted(export.source for export in find_exports(tmp_path)) == ["signal", "telegram"]


UNREADABLE = {
    "fb/messages/inbox/a_1/message_1.html": ("", "Facebook or Instagram download in HTML"),
    "tg/messages.html": ("<title>Exported Data</title>", "Telegram export in HTML"),
    "im/orphaned.html": ("", "-f txt"),
    "package/messages/c1/messages.json": ('[{"ID": 1, "Contents": "hi"}]', "Discord data package"),
    "general.json": ('{\n "guild": {}}', "Discord export"),
    "Takeout/Google Chat/Groups/DM 1/messages.json": (
        '{"messages": [{"creator": {}}]}',
        "from Google Takeout",
    ),
    "mine.jsonl": ('{"chat": 1, "time": 1}', "without the first line"),
    "calls-20250101.xml": ("<calls count='1'>", "call log"),
    "signal-2025-01-01-10-00-00.backup": ("", "encrypted Signal backup"),
    "msgstore.db.crypt15": ("", "wtsexporter"),
}


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("name", UNREADABLE)
def test_an_unreadable_export_is_named_alone_and_beside_another(name, packed, write_file, tmp_path, cli):
    content, what = UNREADABLE[name]
    write_file(f"{'loose' if packed else 'in'}/{name}", content)
    if packed:
        zip_directory(tmp_path / "loose", tmp_path / "in/a")
    assert what in cli("import", tmp_path / "in", code=1).stderr
    write_file("in/Ana/chat.md", ENTRY)
    assert cli("import", tmp_path / "in").stderr.count(what) == 1


def test_warnings_are_bounded_and_one_download_gets_one(write_file, tmp_path, cli):
    write_file("in/Ana/chat.md", ENTRY)
    for n in range(30):
        write_file(f"in/fb/messages/inbox/a_{n}/message_1.html", "")
    assert len(cli("import", tmp_path / "in").stderr.splitlines()) == 1
    for n in range(30):
        write_file(f"in/{n}.mbox", "")
    assert cli("import", tmp_path / "in").stderr.endswith("Left out 11 more notes.\n")


def test_the_samples_get_no_warnings():
    warnings = []
    find_exports(SAMPLES, warn=warnings.append)
    assert warnings == []


@pytest.mark.parametrize("source", APP_NAMES)
def test_each_source_has_its_command_and_its_root(source, cli, configure, tmp_path, sql):
    shutil.copytree(SAMPLES, tmp_path / "in")
    generate_export(tmp_path / "in", "jsonl", messages=5, conversations=1, seed=1)
    for name in ("whatsapp-*", "imessage-txt-*"):  # some of these ask for the owner's name
        for directory in (tmp_path / "in").glob(name):
            shutil.rmtree(directory)
    configure(f"{get_root_setting_name(source)}: {tmp_path / 'in'}")
    cli(f"{source}-import")
    assert sql("SELECT DISTINCT source FROM conversations") == [(source,)]
    assert source in cli("search", "--help").stdout


def test_a_whatsapp_chat_zipped_with_a_download_is_not_skipped_silently(write_file, tmp_path, cli):
    generate_export(tmp_path / "in", "messenger", messages=5, conversations=1, seed=1)
    write_file("in/Ana/_chat.txt", "[3/15/25, 9:00:05 AM] Ana: hi\n")
    assert "Unzip it" in cli("import", zip_directory(tmp_path / "in", tmp_path / "a")).stderr
