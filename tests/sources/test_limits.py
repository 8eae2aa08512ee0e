"""Input past a limit is rejected with one line that names the file and the limit, and other chats are imported."""

import json
import subprocess
import sys

import pytest

from benchmarks.generate import generate_export
from benchmarks.writers import WRITERS
from msgbrowse.errors import ExportError
from msgbrowse.sources import json_entries, limits, row_buffer
from tests.exports import write_zip

THREAD = "messages/inbox/ana_1/message_{}.json"
HEADER = '{"msgbrowse": 1, "app": "Forum"}\n'
LIGATURES = "\ufdfa" * 400_000


def format_line(chat, **fields):
    return json.dumps({"chat": chat, "time": 1740819600, "sender": "Ana", "text": "hi"} | fields) + "\n"


def assert_rejected(result, problem):
    (line,) = [line for line in result.stderr.splitlines() if not line.startswith("Note:")]
    assert line.startswith("Error: ") and problem in line and len(line) < 500


@pytest.mark.parametrize(
    ("name", "template"),
    [
        (THREAD.format(1), '{"participants": [], "messages": [%s{}]}'),
        ("result.json", '{"type": "personal_chat", "messages": [{"text": [%s{}]}]}'),
        ("a.jsonl", HEADER + '{"reactions": [%s{}]}'),
        ("Ana/data.json", '{"sender": "Ana", "body": [%s{}]}'),
    ],
)
def test_too_many_json_objects_are_rejected(name, template, write_file, cli):
    path = write_file(name, template % ("{}," * limits.MAX_JSON_CONTAINERS))
    assert_rejected(cli("import", path, code=1), "3,000,000 objects and arrays")


def test_too_many_invalid_entries_are_rejected(write_file, cli, monkeypatch):
    monkeypatch.setattr(json_entries, "MAX_SKIPPED_ENTRIES", 10)
    assert_rejected(cli("import", write_file("a.jsonl", HEADER + "{}\n" * 11), code=1), "10 invalid entries")


def test_an_sms_zip_bomb_is_rejected(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_EXPANDED_BYTES", 1000)
    xml = "<smses>" + '<sms address="1" date="1" type="1" body="a"/>' * 20_000 + "</smses>"
    path = write_zip(tmp_path / "a.zip", {"sms-20250101120000.xml": xml})
    assert_rejected(cli("import", path, code=1), "200 times its compressed size")


def test_the_members_of_a_zip_share_one_expansion_limit(tmp_path, parse_exports, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_EXPANDED_BYTES", 1_500_000)
    pages = {THREAD.format(page): '{"messages": []' + " " * 1_000_000 + "}" for page in (1, 2)}
    assert parse_exports(write_zip(tmp_path / "one.zip", dict([min(pages.items())]))) == []
    with pytest.raises(ExportError, match="200 times its compressed size"):
        parse_exports(write_zip(tmp_path / "two.zip", pages))


@pytest.mark.parametrize("element", ["<part/>", "<a>"])
def test_too_many_elements_in_one_mms_are_rejected(element, write_file, cli):
    path = write_file("a.xml", f"<smses><mms>{element * 10_001}</mms></smses>")
    assert_rejected(cli("import", path, code=1), "10,000 XML elements")


@pytest.mark.parametrize("format", WRITERS)
def test_every_format_limits_the_messages_of_a_conversation(format, tmp_path, parse_exports, monkeypatch):
    generate_export(tmp_path, format, messages=30, conversations=1, seed=1)
    monkeypatch.setattr(limits, "MAX_CONVERSATION_MESSAGES", 30)
    assert len(parse_exports(tmp_path)[0].messages) == 30
    monkeypatch.setattr(limits, "MAX_CONVERSATION_MESSAGES", 29)
    with pytest.raises(ExportError, match="limit of 29 messages"):
        parse_exports(tmp_path)


def test_too_many_conversations_are_rejected(write_file, parse_exports, monkeypatch):
    monkeypatch.setattr(row_buffer, "MAX_UNPACKED_ROWS", 2)
    monkeypatch.setattr(row_buffer, "MAX_EXPORT_CONVERSATIONS", 5)
    with pytest.raises(ExportError, match="limit of 5 conversations"):
        parse_exports(write_file("a.jsonl", HEADER + "".join(map(format_line, range(6)))))


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"text": LIGATURES}, "ligatures"),
        ({"text": "\u3316" * 1_500_000}, "ligatures"),
        ({"quote": LIGATURES}, "ligatures"),
        ({"notice": LIGATURES}, "ligatures"),
        ({"sender": LIGATURES}, "characters for a name"),
        ({"name": LIGATURES}, "characters for a name"),
    ],
    ids=["text", "squared word", "quote", "notice", "sender", "name"],
)
def test_a_conversation_past_a_limit_does_not_affect_the_others(fields, problem, write_file, cli, sql):
    path = write_file("a.jsonl", HEADER + format_line(1, **fields) + format_line(2, text="\ufdfa" * 65_536))
    assert_rejected(cli("import", path, "--owner", "Robin", code=1), problem)
    assert sql("SELECT name FROM conversations") == [("2",)]


def test_an_oversized_message_in_a_text_export_is_rejected(write_file, cli, monkeypatch):
    monkeypatch.setattr(limits, "MAX_MESSAGE_BYTES", 1024**2)
    path = write_file("Ana/chat.md", f"[2025-03-01 09:00:05] Ana: {'é' * 600_000}  \n\n")
    assert_rejected(cli("import", path, code=1), "1 MB for one message")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_a_failed_allocation_is_reported_in_one_line(tmp_path, database):
    path = tmp_path / "Ana" / "chat.md"
    path.parent.mkdir()
    with path.open("wb") as file:
        file.truncate(limits.MAX_CONVERSATION_BYTES)  # sparse, so it takes no disk space
    program = (
        "import resource; resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30));"
        "from msgbrowse.cli import main; main()"
    )
    result = subprocess.run([sys.executable, "-c", program, "import", path], capture_output=True, text=True)
    assert result.returncode == 1
    assert_rejected(result, "chat.md: needs more memory")
