"""Property test: writing a conversation in an export format and parsing it returns the same messages."""

import re
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.generate import START, generate_conversations, generate_export
from benchmarks.writers import OWNER_NAME, WRITERS
from msgbrowse.domain.records import ConversationKind, ParsedConversation, ParsedMessage
from msgbrowse.sources import ParseOptions, find_exports

# Text that resembles an exporter's marks without being one.
EDGE_CASE_TEXTS = ["a: b", "-)", "(x)", "[y](https://example.org)", "3 < 4", "x > y", "added", "left", "9:40 - ok",
           "3/3/25 one", "by Me", "a\u2028b", "a\x0cb", "\\n", '{"k": 1}', "  two", "call me", "👩‍👩‍👧"]  # fmt: skip
words = st.one_of(
    st.sampled_from(EDGE_CASE_TEXTS),
    st.text(
        st.characters(categories=["Ll", "Lo", "Nd", "So"], exclude_characters="\ufffc"),
        min_size=1,
        max_size=8,
    ),
)
lines = st.lists(words, min_size=1, max_size=4).map(lambda parts: "w " + " ".join(parts))
bodies = st.builds(str.join, st.sampled_from(["\n", "\n\n"]), st.lists(lines, min_size=1, max_size=3))
extras = st.fixed_dictionaries(
    {},
    optional={
        "quoted": bodies,
        "attachments": st.just(["00000001-a.jpg"]),
        "reactions": st.just([["Maya", "👍"]]),
    },
)
times = st.datetimes(START, datetime(2025, 12, 31)).map(lambda at: at.replace(microsecond=0))


@st.composite
def draw_conversation(draw):
    messages = [ParsedMessage(START.isoformat(), "Maya", False, False, "hello")]
    for at, is_owner, body, more in sorted(
        draw(st.lists(st.tuples(times, st.booleans(), bodies, extras), max_size=6)), key=lambda row: row[0]
    ):
        messages.append(
            ParsedMessage(at.isoformat(), OWNER_NAME if is_owner else "Maya", is_owner, False, body, more)
        )
    return ParsedConversation("Maya", ConversationKind.DIRECT, messages, Path())


def get_preserved_fields(chat, format):
    """Return the fields of each message that the format can represent."""
    return [
        (
            m.ts[: 16 if format == "whatsapp-android" else 19],
            m.is_owner,
            m.is_system,
            m.body.replace("\f", " ") if format == "sms-backup" else m.body,  # XML has no form feed
            [re.sub(r".*/([0-9a-f]{64}\.)?", "", path) for path in more.get("attachments", [])],
            None
            if format.startswith(("whatsapp", "sms"))
            else [emoji for _, emoji in more.get("reactions", [])],
            None
            if format.startswith(("whatsapp", "imessage", "messenger", "instagram", "sms"))
            else more.get("quoted"),
        )
        for m in chat.messages
        for more in [m.extras or {}]
    ]


@pytest.mark.parametrize("format", WRITERS)
@given(chat=draw_conversation())
def test_a_rendered_chat_is_read_back(format, chat):
    with TemporaryDirectory() as directory:
        WRITERS[format](Path(directory), [chat])
        (export,) = find_exports(Path(directory))
        (parsed,) = export.parse_conversations(ParseOptions())
    assert get_preserved_fields(parsed, format) == get_preserved_fields(chat, format)
    assert parsed.kind is ConversationKind.DIRECT


@pytest.mark.parametrize("format", WRITERS)
def test_a_generated_archive_is_read_back(format, tmp_path, parse_exports):
    generate_export(tmp_path, format, messages=1500, conversations=21, seed=3)
    invented = list(generate_conversations(1500, 21, seed=3))
    assert sum(len(chat.messages) for chat in invented) == 1500
    assert sorted(
        (chat.kind, get_preserved_fields(chat, format)) for chat in parse_exports(tmp_path)
    ) == sorted((chat.kind, get_preserved_fields(chat, format)) for chat in invented)
