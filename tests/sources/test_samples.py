"""Every sample export parses to its expected.json, also after a text editor has changed its whitespace."""

import json
import re
import shutil
from pathlib import Path

import pytest

from msgbrowse.domain.records import ConversationKind
from msgbrowse.sources.sms.inline import split_inline_path
from msgbrowse.sources.vcard import read_vcards

SAMPLES = Path(__file__).parents[1] / "samples"
SAMPLE_NAMES = sorted(path.parent.name for path in SAMPLES.glob("*/expected.json"))
REPORTED = sorted(path.parent for path in SAMPLES.with_name("reported").glob("*/expected.json"))
FLAGS = ("reply", "edited", "forwarded", "deleted")


def serialize_message(message, chat, directory):
    """Return `message` in the form that a sample's expected.json uses."""
    extras = message.extras or {}
    root = "" if chat.media_root.suffix == ".zip" else chat.media_root.relative_to(directory)
    return {
        "timestamp": message.ts.ljust(17, ":").ljust(19, "0"),
        "sender": message.sender,
        "is_owner": message.is_owner,
        "is_system": message.is_system,
        "body": message.body,
        # The samples list only the quotations that the export prints.
        "quoted": None if "reply" in extras and "reply_to" in extras else extras.get("quoted"),
        # They also omit the address of a shared link that has no text.
        "preview": None if extras.get("preview", "").startswith("https://") else extras.get("preview"),
        "attachments": [
            None
            if path is None or split_inline_path(path)
            else path
            if path[0] in "/~"
            else Path(root, path).as_posix()
            for path in extras.get("attachments", [])
        ],
        "reactions": [{"sender": sender, "emoji": emoji} for sender, emoji in extras.get("reactions", [])],
        **{flag: extras.get(flag, False) for flag in FLAGS},
    }


def normalize_expected(message):
    kept = {key: value for key, value in message.items() if key not in ("note", "event")}
    return {"preview": None, **kept, **{flag: bool(message.get(flag)) for flag in FLAGS}}


def assert_matches_expected(directory, parse_exports, normalize=lambda message: message):
    expected = json.loads((directory / "expected.json").read_text(encoding="utf-8"))
    chats = {chat.name: chat for chat in parse_exports(directory, *expected["owner_hint"] or ())}
    conversations = {c["name"] or "orphaned": c for c in expected["conversations"]}
    assert chats.keys() == conversations.keys()
    for name, conversation in conversations.items():
        chat = chats[name]
        assert [normalize(serialize_message(message, chat, directory)) for message in chat.messages] == [
            normalize(normalize_expected(message)) for message in conversation["messages"]
        ]
        if conversation["is_group"] is None:
            assert chat.kind is ConversationKind.MIXED
        elif conversation.get("ambiguous"):
            assert chat.kind is ConversationKind.UNSURE
        else:
            assert chat.kind is not ConversationKind.UNSURE
            assert (chat.kind is ConversationKind.GROUP) == conversation["is_group"]
        if "jid" in conversation:
            assert chat.native_id == conversation["jid"]


@pytest.fixture(autouse=True)
def use_utc(set_time_zone):
    set_time_zone("UTC")


@pytest.mark.parametrize("name", SAMPLE_NAMES)
def test_sample_matches_its_expected_json(name, parse_exports):
    assert_matches_expected(SAMPLES / name, parse_exports)


@pytest.mark.parametrize("directory", REPORTED, ids=lambda directory: directory.name)
def test_a_reported_input_matches_its_expected_json(directory, parse_exports):
    assert_matches_expected(directory, parse_exports)
    if contacts := json.loads((directory / "expected.json").read_text(encoding="utf-8")).get("contacts"):
        cards = read_vcards(directory / "export/contacts.vcf").cards
        assert {re.sub("-", "", card.handles[0]): card.name for card in cards} == contacts


def strip_line_ends(data):
    return b"\n".join(line.rstrip(b" ") for line in data.split(b"\n"))


def drop_blank_lines(data):
    return b"".join(line for line in data.splitlines(keepends=True) if line.strip())


def remove_blank_lines_from_message(message):
    return message | {key: (message[key] or "").replace("\n\n", "\n") for key in ("body", "quoted")}


EDITS = {
    "nothing": lambda data: data,
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "crlf": lambda data: data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"),
    "lf": lambda data: data.replace(b"\r\n", b"\n"),
    "trimmed": strip_line_ends,
    "padded": lambda data: re.sub(rb"(?<=[^\r\n])(?=\r?\n)", b" ", data),
    "no final newline": bytes.rstrip,
    "more final newlines": lambda data: data + b"\n\n",
    "no blank lines": drop_blank_lines,
    "trimmed, no blank lines": lambda data: drop_blank_lines(strip_line_ends(data)),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("name", [*SAMPLE_NAMES, "signal-3.9 without JSON"])
def test_an_edited_sample_gives_the_same_messages(name, edit, parse_exports, tmp_path):
    ignore = shutil.ignore_patterns("data.json") if " " in name else None
    directory = shutil.copytree(SAMPLES / name.split()[0], tmp_path / "sample", ignore=ignore)
    for archive in directory.glob("export/*.zip"):
        shutil.unpack_archive(archive, tmp_path / archive.stem)
    for path in [*directory.glob("export/**/*"), *tmp_path.glob("*/*.txt")]:
        if path.suffix in (".md", ".txt", ".json", ".jsonl", ".xml"):
            path.write_bytes(EDITS[edit](path.read_bytes()))
    for archive in directory.glob("export/*.zip"):
        shutil.make_archive(archive.with_suffix(""), "zip", tmp_path / archive.stem)
    assert_matches_expected(
        directory, parse_exports, remove_blank_lines_from_message if "blank" in edit else dict
    )
