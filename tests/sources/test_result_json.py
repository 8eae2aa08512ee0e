"""Telegram's and wtsexporter's result.json."""

import json
from pathlib import Path

import pytest

from msgbrowse.domain.records import ConversationKind
from msgbrowse.errors import ExportError
from msgbrowse.sources import ParseOptions, find_exports, json_stream

SAMPLES = Path(__file__).parents[1] / "samples"
JID = "12025550171@s.whatsapp.net"


@pytest.fixture
def parse_result_json(write_file, parse_exports):
    return lambda value, *owners: parse_exports(
        write_file("result.json", json.dumps(value, indent=1)), *owners
    )


def build_message(user, text="hi", **fields):
    return {
        "type": "message",
        "date": "2025-09-01T14:00:00",
        "from": f"U{user}",
        "from_id": f"user{user}",
        "text": text,
    } | fields


def build_chat(kind, *messages, id=2):
    return {"name": "U2", "type": kind, "id": id, "messages": messages}


def test_in_a_lone_personal_chat_the_owner_is_the_other_user(parse_result_json):
    (chat,) = parse_result_json(build_chat("personal_chat", build_message(2), build_message(1)))
    assert [message.is_owner for message in chat.messages] == [False, True]
    assert (chat.kind, chat.native_id, chat.aliases) == (ConversationKind.DIRECT, "2", ["U2"])


def test_a_lone_group_needs_the_owners_name(parse_result_json):
    group = build_chat("private_supergroup", build_message(2), build_message(1))
    with pytest.raises(ExportError, match=r'"U1", "U2".*owner_names'):
        parse_result_json(group)
    assert [message.is_owner for message in parse_result_json(group, "u1")[0].messages] == [False, True]


def test_an_account_export_gives_left_chats_numbers_and_the_owner(parse_result_json):
    saved = {"type": "saved_messages", "id": 1, "messages": [build_message(1)]}
    chats = parse_result_json(
        {
            "contacts": {"list": [{"first_name": "U2", "last_name": "", "phone_number": "0012025550122"}]},
            "chats": {
                "list": [
                    build_chat("private_group", build_message(1), id=9),
                    build_chat("personal_chat", build_message(2)),
                    saved,
                ]
            },
            "left_chats": {
                "list": [build_chat("public_channel", build_message(3, from_id="channel3"), id=3)]
            },
        }
    )
    assert [(chat.kind, chat.messages[0].is_owner, chat.aliases) for chat in chats] == [
        (ConversationKind.DIRECT, False, ["U2", "+12025550122"]),
        (ConversationKind.SELF, True, []),
        (ConversationKind.GROUP, False, []),
        (ConversationKind.GROUP, True, []),
    ]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (build_message(2, "I run", forwarded_from=None), (False, "", {"forwarded": True, "quoted": "I run"})),
        (build_message(2, "", file="files/a.pdf"), (False, "", {"attachments": ["files/a.pdf"]})),
        (build_message(2, "", poll={"question": "When?"}), (True, "", {"event": "Poll: When?"})),
        (build_message(2, "a\ud83d\0"), (False, "a\ufffd", None)),
        (
            build_message(2, None, rich_message={"blocks": [{"type": "paragraph", "text": "I row"}]}),
            (False, "I row", None),
        ),
        ({"id": 5, "type": "unsupported"}, (True, "", {"event": "Unsupported message"})),
    ],
)
def test_telegram_messages(message, expected, parse_result_json):
    assert (
        parse_result_json(build_chat("personal_chat", build_message(1), message))[0].messages[1][3:]
        == expected
    )


def build_wtsexporter_json(*messages, **head):
    base = {"from_me": False, "timestamp": 1754042400}
    return {"name": None, "type": "android", "messages": {n: base | m for n, m in enumerate(messages)}} | head


def test_wtsexporter_rows_are_sorted_and_typed_tags_are_kept(parse_result_json):
    (chat,) = parse_result_json(
        {JID: build_wtsexporter_json({"data": "<b>late</b>", "timestamp": 1754042500}, {"data": "early"})}
    )
    assert [message.body for message in chat.messages] == ["early", "<b>late</b>"]
    assert (chat.name, chat.aliases) == ("+12025550171", ["+12025550171", JID])


def test_a_transcript_is_not_a_caption(parse_result_json):
    note = {"media": True, "data": "a.opus", "mime": "audio/ogg", "caption": '"I row"'}
    assert parse_result_json({JID: build_wtsexporter_json(note)})[0].messages[0][4:] == (
        "",
        {"attachments": ["a.opus"], "preview": "I row"},
    )


def test_wtsexporter_kinds(parse_result_json):
    own = build_wtsexporter_json({"data": "hi", "from_me": True})
    chats = parse_result_json(
        {"status@broadcast": own, "77@lid": own | {"name": "Al"}, JID: own}, "+1 202-555-0171"
    )
    assert [(chat.kind, chat.aliases) for chat in chats] == [
        (ConversationKind.DIRECT, ["Al", "77@lid"]),
        (ConversationKind.SELF, []),
    ]


@pytest.mark.parametrize("name", ["telegram", "wtsexporter-android"])
@pytest.mark.parametrize("chunk", [1, 7, 100])
def test_the_chunk_size_changes_nothing(name, chunk, parse_exports, monkeypatch):
    whole = parse_exports(SAMPLES / name)
    monkeypatch.setattr(json_stream, "CHUNK_CHARS", chunk)
    monkeypatch.setattr(json_stream, "LOOKAHEAD_CHARS", 40)
    assert parse_exports(SAMPLES / name) == whole


def test_chats_before_a_truncation_are_parsed_and_the_line_is_named(write_file):
    text = (SAMPLES / "telegram/export/result.json").read_text(encoding="utf-8").partition("firewood")[0]
    chats = find_exports(write_file("result.json", text))[0].parse_conversations(ParseOptions())
    assert next(chats).name == "Vera Holm"
    with pytest.raises(ExportError, match=f"line {len(text.splitlines())}: "):
        next(chats)


def test_one_huge_value_is_rejected(parse_result_json, monkeypatch):
    monkeypatch.setattr(json_stream, "MAX_VALUE_CHARS", 1000)
    with pytest.raises(ExportError, match="one value is over"):
        parse_result_json(build_chat("personal_chat", build_message(2, "a" * 600_000)))


@pytest.mark.parametrize(
    ("written", "body"),
    [
        (r'"a\x01b\x0Bc \\x41 \"d\""', 'a\x01b\x0bc \\x41 "d"'),
        (r'"C:\dir \user"', r"C:\dir \user"),
        ('"a\tb"', "a\tb"),
        ('"5" nails, "ok" \\x01!"', '5" nails, "ok" \x01!'),
        ('[{\n"text": "hi",\n"document_id": video_files/sticker (2).webm\n}]', "hi"),
        ('[{\n"document_id": (File not included. Change settings.),\n"text": "hi"\n}]', "hi"),
    ],
)
@pytest.mark.parametrize("chunk", [50, 10_000])
def test_telegrams_invalid_json_is_repaired(written, body, chunk, write_file, parse_exports, monkeypatch):
    monkeypatch.setattr(json_stream, "CHUNK_CHARS", chunk)
    text = json.dumps(build_chat("personal_chat", *[build_message(2, "?")] * 100), indent=1).replace(
        '"?"', written
    )
    assert [m.body for m in parse_exports(write_file("result.json", text))[0].messages] == [body] * 100


def iter_null_variants(value):
    """Yield each copy of a JSON value in which one element is null or missing."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        for part in (None, *iter_null_variants(value[key])):
            changed = value.copy()
            changed[key] = part
            yield changed
        changed = value.copy()
        del changed[key]
        yield changed


@pytest.mark.parametrize("name", ["telegram", "wtsexporter-android"])
def test_a_null_or_missing_field_in_a_message_skips_at_most_that_message(name, parse_result_json):
    export = json.loads((SAMPLES / name / "export/result.json").read_bytes())
    chat = export["chats"]["list"][0] if name == "telegram" else export[JID]
    messages, whole = chat["messages"], len(parse_result_json(export)[0].messages)
    for key in list(messages)[:3] if isinstance(messages, dict) else range(3):
        original = messages[key]
        for messages[key] in (None, *iter_null_variants(original)):
            actual = parse_result_json(export)[0]
            assert len(actual.messages) + len(actual.warnings) == whole
        messages[key] = original


def test_null_fields_of_a_telegram_chat(parse_result_json):
    chat = build_chat("personal_chat", build_message(2), build_message(1), build_message(1, from_id=None))
    assert [m.is_owner for m in parse_result_json(chat | {"id": None})[0].messages] == [False, True, True]
    assert parse_result_json(chat | {"type": None}, "U1")[0].kind is ConversationKind.UNSURE
    account = {"personal_information": None, "contacts": None, "left_chats": None}
    assert len(parse_result_json(account | {"chats": {"list": [None, chat | {"messages": None}, chat]}})) == 1


def test_a_telegram_reply_links_to_its_parent(parse_result_json):
    replies = [
        build_message(2, reply_to_message_id=7, **fields) for fields in ({}, {"reply_to_peer_id": "channel3"})
    ]
    first, reply, elsewhere = parse_result_json(
        build_chat("personal_chat", build_message(1, "a" * 500, id=7), *replies)
    )[0].messages
    assert reply.extras == {"reply": True, "reply_to": [first.ts, "U1"], "quoted": "a" * 200 + "…"}
    assert elsewhere.extras == {"reply": True}


@pytest.mark.parametrize(
    ("fields", "extras"),
    [
        (
            {"text": [{"type": "text_link", "text": "here", "href": "https://a.org"}]},
            {"preview": "https://a.org"},
        ),
        (
            {"location_information": {"latitude": 0, "longitude": 2.5}, "place_name": "Pier"},
            {"event": "U2: Location Pier, https://maps.google.com/?q=0,2.5"},
        ),
        (
            {"contact_information": {"first_name": "Bo", "last_name": "", "phone_number": "+1 202"}},
            {"event": "U2: Contact Bo, +1 202"},
        ),
        (
            {"text": "a", "reactions": [{"emoji": "👍", "count": 25, "recent": [{"from": "U1"}]}]},
            {"reactions": [["U1", "👍"]] + [["", "👍"]] * 24},
        ),
        (
            {"text": "a", "reactions": [{"emoji": "👍", "count": 9000}]},
            {"reactions": [["", "👍"]] * 100, "reaction_counts": {"👍": 9000}},
        ),
    ],
)
def test_telegram_extras_are_preserved(fields, extras, parse_result_json):
    assert (
        parse_result_json(build_chat("personal_chat", build_message(2, "") | fields))[0].messages[0].extras
        == extras
    )


def test_senders_are_distinguished_by_their_ids(parse_result_json):
    (group,) = parse_result_json(
        build_chat("private_group", build_message(1), build_message(2), build_message(2, from_id="user3")),
        "U1",
    )
    assert group.sender_ids == {"U2": {"user2", "user3"}}
    members = build_wtsexporter_json(*({"data": "hi", "sender": sender} for sender in ("12025550172", "Al")))
    chats = parse_result_json({"1@g.us": members, JID: build_wtsexporter_json({"data": "hi"}, name="Bo")})
    assert [chat.sender_ids for chat in chats] == [
        {"12025550172": {"+12025550172"}},
        {"Bo": {"+12025550171"}},
    ]


@pytest.mark.parametrize(
    ("kind", "user_id", "is_automated"),
    [("bot_chat", 2, True), ("personal_chat", 777000, True), ("personal_chat", 2, False)],
)
def test_bots_and_the_service_account_are_automated(kind, user_id, is_automated, parse_result_json):
    assert (
        parse_result_json(build_chat(kind, build_message(user_id), id=user_id))[0].is_automated
        is is_automated
    )


POLL = {
    "question": "When?",
    "answers": [{"text": "Friday", "voters": 1}, {"text": ["Sun", "day"], "voters": 0}],
}


def test_a_telegram_poll_keeps_its_options(parse_result_json):
    (message,) = parse_result_json(build_chat("personal_chat", build_message(2, "", poll=POLL)))[0].messages
    assert message.extras == {"event": "Poll: When?\nFriday (1 vote)\nSunday (0 votes)"}


@pytest.mark.parametrize(
    "fields", [{"poll": POLL}, {"location_information": {"latitude": 1, "longitude": 2}}]
)
def test_a_reply_to_a_poll_or_location_links_to_it(fields, parse_result_json):
    reply = build_message(1, reply_to_message_id=7, date="2025-09-01T15:00:00")
    messages = parse_result_json(build_chat("personal_chat", build_message(2, "", id=7, **fields), reply))[
        0
    ].messages
    assert messages[1].extras == {"reply": True, "reply_to": ["2025-09-01T14:00:00", None]}


def test_an_omitted_telegram_document_keeps_its_name(parse_result_json):
    document = build_message(
        2, "", file="(File exceeds maximum size. Change data exporting settings.)", file_name="Lease.pdf"
    )
    (message,) = parse_result_json(build_chat("personal_chat", document))[0].messages
    assert message.extras == {"attachments": [None], "attachment_names": ["Lease.pdf"]}
