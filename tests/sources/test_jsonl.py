import json
import re
from pathlib import Path

import pytest

from msgbrowse.domain.records import ConversationKind
from msgbrowse.errors import ExportError
from msgbrowse.sources import json_entries, row_buffer

HEADER = {"msgbrowse": 1, "app": "Forum"}


def build_line(sender, text="hi", **fields):
    return {"chat": 7, "time": "2025-03-01T09:00:00", "sender": sender, "text": text} | fields


@pytest.fixture
def write_export(write_file):
    return lambda *lines: write_file("a.jsonl", "".join(json.dumps(line) + "\n" for line in [HEADER, *lines]))


def test_the_manuals_example_is_read(write_file, parse_exports):
    manual = (Path(__file__).parents[2] / "docs/json-lines.md").read_text(encoding="utf-8")
    (chat,) = parse_exports(write_file("a.jsonl", re.search(r"```json\n(.*?)```", manual, re.S)[1]))
    assert (chat.kind, chat.peer_name, chat.native_id) == (ConversationKind.DIRECT, "Ana Lund", "discord:42")
    assert [(m.is_owner, m.is_system) for m in chat.messages] == [
        (False, False),
        (True, False),
        (False, True),
    ]
    assert chat.sender_ids == {"Ana Lund": {"discord:1187"}}


@pytest.mark.parametrize(
    ("lines", "kind"),
    [
        ([build_line("Ana"), build_line("Robin")], ConversationKind.UNSURE),
        ([build_line("Ana"), build_line("Ben")], ConversationKind.GROUP),
        ([build_line("Ana", sender_id=1), build_line("Ana", sender_id=2)], ConversationKind.GROUP),
        ([build_line("Ana", kind="direct"), build_line("Robin")], ConversationKind.DIRECT),
        (
            [build_line("Ana", kind="direct", sender_id=1), build_line("Annie", sender_id=1)],
            ConversationKind.DIRECT,
        ),
        ([build_line("Ana", kind="direct"), build_line("Ben"), build_line("Robin")], ConversationKind.UNSURE),
    ],
)
def test_one_to_one_needs_evidence(lines, kind, write_export, parse_exports):
    assert [chat.kind for chat in parse_exports(write_export(*lines), "Robin")] == [kind]


def test_an_unmarked_owner_is_asked_for(write_export, parse_exports):
    with pytest.raises(ExportError, match="which sender is you"):
        parse_exports(write_export(build_line("Ana", kind="direct"), build_line("Robin")))


@pytest.mark.parametrize("time", ["2025-03-01 10:00", "2025-03-01T09:00:00.5Z", 1740819600, 1740819600000])
def test_times_become_the_local_wall_clock(time, write_export, parse_exports, set_time_zone):
    set_time_zone("Europe/Berlin")
    assert (
        parse_exports(write_export(build_line("Ana", time=time)))[0].messages[0].ts == "2025-03-01T10:00:00"
    )


def test_a_bad_line_is_skipped(write_export, cli):
    result = cli(
        "import",
        write_export(build_line("Ana", txet="a"), build_line("Ana", time=None), build_line(None, quote=None)),
    )
    assert "Added 1 message" in result.stdout
    assert re.search(r"skipped 2 entries .*line 2, .*`txet`", result.stderr)


def test_another_version_is_rejected(write_file, parse_exports):
    with pytest.raises(ExportError, match="must start with"):
        parse_exports(write_file("a.jsonl", json.dumps(HEADER | {"msgbrowse": 2})))


def test_an_oversized_line_is_rejected(write_export, parse_exports, monkeypatch):
    monkeypatch.setattr(json_entries, "CHUNK_BYTES", 10)
    monkeypatch.setattr(json_entries, "MAX_LINE_BYTES", 200)
    with pytest.raises(ExportError, match="line 2: is over the limit"):
        parse_exports(write_export(build_line("Ana", "a" * 300)))


def test_interleaved_chats_are_complete_after_packing(write_export, parse_exports, monkeypatch):
    monkeypatch.setattr(row_buffer, "MAX_UNPACKED_ROWS", 4)
    monkeypatch.setattr(row_buffer, "COMPRESSION_THRESHOLD_BYTES", 500)
    chats = parse_exports(write_export(*(build_line("Ana", str(n), chat=n % 3) for n in range(30))))
    assert [[int(m.body) for m in chat.messages] for chat in chats] == [
        list(range(k, 30, 3)) for k in range(3)
    ]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("fields", [{"kind": "direct"}, {"aliases": ["ana#12"]}, {"name": "Ana Lund"}])
def test_chat_fields_on_a_message_add_to_the_description(fields, order, write_export, parse_exports):
    description = {"chat": 7, "name": "Ana Lund", "kind": "direct", "aliases": ["+12025550151"]}
    (chat,) = parse_exports(write_export(*[description, build_line("ana", **fields)][::order]))
    assert (chat.name, chat.kind) == ("Ana Lund", ConversationKind.DIRECT)
    assert set(chat.aliases) == {"Ana Lund", "ana", "+12025550151", *fields.get("aliases", ())}


def test_an_earlier_name_stays_an_alias(write_export, parse_exports):
    (chat,) = parse_exports(
        write_export(build_line("ana", name="Ana Lund", kind="direct"), build_line("ana", name="Ana Berg"))
    )
    assert (chat.name, chat.aliases) == ("Ana Berg", ["Ana Berg", "ana", "Ana Lund"])


@pytest.mark.parametrize("order", [1, -1])
def test_conflicting_kinds_never_give_a_direct_chat(order, write_export, parse_exports):
    (chat,) = parse_exports(
        write_export(*[build_line("Ana", kind="group"), build_line("Ana", kind="direct")][::order])
    )
    assert (chat.kind, chat.warnings) == (
        ConversationKind.GROUP,
        ["its lines disagree on its `kind` (direct, group)"],
    )


@pytest.mark.parametrize("kind", ["direct", None])
def test_an_exclusion_by_number_holds_for_a_described_chat(kind, write_export, cli, configure):
    configure("journal: {exclude_conversations: ['+1 202 555 0151']}")
    description = {"chat": 7, "name": "Ana Lund", "aliases": ["+12025550151"]}
    cli("import", write_export(description, build_line("Ana Lund", kind=kind)))
    cli("conversations", "mark", 1, "direct")
    assert [row["excluded"] for row in json.loads(cli("conversations", "--json").stdout)] == [True]


def test_concatenated_files_of_two_apps_stay_apart(write_export, parse_exports):
    chats = parse_exports(
        write_export(
            build_line("Sam", sender_id=1), HEADER | {"app": "Slack"}, build_line("Sam", sender_id=1)
        )
    )
    assert [(chat.app, chat.native_id, chat.sender_ids) for chat in chats] == [
        ("forum", "forum:7", {"Sam": {"forum:1"}}),
        ("slack", "slack:7", {"Sam": {"slack:1"}}),
    ]
