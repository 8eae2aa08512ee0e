import json

import pytest

from msgbrowse.domain.records import ConversationKind
from msgbrowse.errors import ExportError


def format_entry(label, text, time="2025-03-01 09:00:00"):
    return f"[{time}] {label}: {text}  \n\n"


def format_json_line(body, **fields):
    return json.dumps({"date": "2025-03-01T09:00:00", "sender": "Ana", "body": body} | fields) + "\n"


@pytest.fixture
def parse_markdown(write_file, parse_exports):
    return lambda text: parse_exports(write_file("Ana/chat.md", text))[0].messages


@pytest.mark.parametrize(
    "body",
    [
        "Look:\n\n[2021-06-01 10:00:00] Me: I am moving\nfunny",
        "Look:\n[2021-06-01 10:00:00] Me: I am moving  \n[2021-06-01 10:01:00] Bo: where",
        "Look:\n[2021-13-45 10:00:00] Me: no such day",
        "a list\n(- Me: 👍 -)",
        "a drawing\n(( o ))",
        "(media not exported)",
        "see [this](https://example.org/media/a.png)",
        "Missed voice call (sorry)",
    ],
)
def test_typed_text_stays_in_the_body(body, parse_markdown):
    first, last = parse_markdown(format_entry("Ana", body) + format_entry("Me", "ok"))
    assert (first.body, first.extras, last.body) == (body.replace("  \n", "\n"), None, "ok")


@pytest.mark.parametrize(
    "quote",
    [
        "\n>\n> I moved\n\nto Leeds\n>\n",
        "\n\n> I moved\n\nto Leeds\n\n",
        "\n\n> I moved\n>\n>to Leeds\n\n",
    ],
    ids=["1.7", "1.8", "1.8.2"],
)
def test_old_quotes_stay_out_of_the_body(quote, write_file, parse_exports):
    text = f"[2023-04-10 20:15] Me: I moved\n\nto Leeds  \n[2023-04-10 20:16] Ana: {quote}Nice  \n"
    reply = parse_exports(write_file("Ana/index.md", text))[0].messages[1]
    assert (reply.ts, reply.body, reply.extras) == (
        "2023-04-10T20:16",
        "Nice",
        {"quoted": "I moved\n\nto Leeds"},
    )


def test_file_names_may_hold_brackets_and_may_not_leave_the_export(parse_markdown):
    links = "[a[1](2).pdf](./media/a[1](2).pdf)  (attachment not exported)  [x](./media/../../../x)"
    (message,) = parse_markdown(format_entry("Ana", f"see [this]  {links}"))
    assert (message.body, message.extras) == (
        "see [this]",
        {"attachments": ["Ana/media/a[1](2).pdf", None, None]},
    )


@pytest.mark.parametrize(
    ("directory", "labels", "kind", "aliases"),
    [
        ("SamIto2", ["SamIto"], ConversationKind.DIRECT, ["SamIto2", "SamIto"]),
        ("SamIto2", ["SamIto2"], ConversationKind.DIRECT, ["SamIto2", "SamIto"]),
        ("Zoe\u0308 (1)", ["Zoë"], ConversationKind.DIRECT, ["Zoë"]),
        ("Ana", ["Me"], ConversationKind.UNSURE, ["Ana"]),
        ("Room12", ["Room12"], ConversationKind.DIRECT, ["Room12", "Room"]),
        ("12025550112", ["12025550112"], ConversationKind.DIRECT, ["12025550112"]),
        ("Ana", ["Ana", "No-Sender"], ConversationKind.GROUP, []),
        ("Anatomy", ["Ana"], ConversationKind.GROUP, []),
        ("None", ["None"], ConversationKind.MIXED, []),
        ("unnamed2", ["unnamed"], ConversationKind.MIXED, []),
        ("NotetoSelf", ["Me"], ConversationKind.SELF, []),
        ("RobinVale", ["Me"], ConversationKind.SELF, []),
    ],
)
def test_the_kind_follows_from_directory_and_labels(
    directory, labels, kind, aliases, write_file, parse_exports
):
    (chat,) = parse_exports(
        write_file(f"{directory}/chat.md", "".join(format_entry(label, "hi") for label in labels)),
        "Robin Vale",
    )
    assert (chat.kind, chat.aliases) == (kind, aliases)


def test_json_resolves_ambiguous_markdown(write_file, parse_exports):
    body = "Look:  \n\n[2021-06-01 10:00:00] Me: I am moving"
    write_file(
        "Ana/data.json", format_json_line(body + "  ") + format_json_line("Incoming call  ", call=False)
    )
    (chat,) = parse_exports(
        write_file("Ana/chat.md", format_entry("Ana", body) + format_entry("Ana", "Incoming call"))
    )
    assert [message.body for message in chat.messages] == [body.replace("  ", ""), "Incoming call"]


def test_markdown_is_used_when_the_json_lacks_entries(write_file, parse_exports):
    write_file("Ana/data.json", format_json_line("new  "))
    (chat,) = parse_exports(
        write_file("Ana/chat.md", format_entry("Ana", "old") + format_entry("Ana", "new"))
    )
    assert [message.body for message in chat.messages] == ["old", "new"]


def test_markdown_that_a_merge_copied_into_json_is_parsed(write_file, parse_exports):
    (chat,) = parse_exports(
        write_file("Ana/data.json", format_json_line("\n\n> I moved\n\nNice  \n(- Me: 👍 -)\n\n"))
    )
    assert chat.messages[0][4:] == ("Nice", {"quoted": "I moved", "reactions": [["Me", "👍"]]})


def test_lone_surrogates_and_nul_are_sanitized(write_file, parse_exports):
    (chat,) = parse_exports(write_file("Ana/data.json", format_json_line("a\ud83d b\0  ")))
    assert chat.messages[0].body == "a\ufffd b"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("chat.md", format_entry("Ana", "hi") + format_entry("Ana", "hi", "2025-02-30 09:00:00")),
        ("data.json", format_json_line("hi") * 2 + format_json_line("hi")[:30]),
    ],
)
def test_an_error_is_reported_with_its_line(name, text, write_file, parse_exports):
    with pytest.raises(ExportError, match=f"{name}, line 3"):
        parse_exports(write_file(f"Ana/{name}", text))


def test_spaces_after_the_reactions_do_not_make_them_body_text(parse_markdown):
    (message,) = parse_markdown(format_entry("Ana", "hi  \n(- Me: 👍 -)"))
    assert (message.body, message.extras) == ("hi", {"reactions": [["Me", "👍"]]})


@pytest.mark.parametrize(
    ("directory", "kind"), [("Band", ConversationKind.GROUP), ("None", ConversationKind.MIXED)]
)
def test_a_nameless_member_is_unidentified(directory, kind, write_file, parse_exports):
    (chat,) = parse_exports(write_file(f"{directory}/data.json", format_json_line("hi  ", sender=None)))
    assert (chat.kind, chat.messages[0][1:5]) == (kind, (None, False, False, "hi"))


def test_a_null_field_skips_at_most_its_entry(write_file, parse_exports):
    nulls = {"deleted": None, "attachments": [None], "reactions": [None, [None, "👍"]]}
    (chat,) = parse_exports(
        write_file(
            "Ana/data.json",
            format_json_line("a", **nulls)
            + format_json_line("b", date=None)
            + "null\n"
            + format_json_line("c"),
        )
    )
    assert [(m.body, m.extras) for m in chat.messages] == [("a", {"reactions": [["", "👍"]]}), ("c", None)]
    assert chat.warnings[0].startswith("skipped 2 entries with a missing or wrong field (the first: line 2")


@pytest.mark.parametrize(("second_label", "ids"), [("SamIto", 2), ("SamIto2", 0)])
def test_a_label_shared_by_two_people_is_ambiguous_in_a_group(second_label, ids, write_file, parse_exports):
    write_file("SamIto2/chat.md", format_entry(second_label, "hi"))
    (chat,) = parse_exports(
        write_file("Band/chat.md", format_entry("SamIto", "hi") + format_entry("Ana", "hi"))
    )
    assert (len(chat.sender_ids.get("SamIto", ())), "Ana" in chat.sender_ids) == (ids, False)


@pytest.mark.parametrize(
    ("quote", "minute"), [("Photo", 1), ("Voice message", 2), ("my rota.pdf", 3), ("Video", None)]
)
def test_a_reply_to_media_links_to_the_latest_file_of_that_type(quote, minute, parse_markdown):
    names = ["a.jpg", "b.png", "c.m4a", "my_rota.pdf"]
    text = "".join(
        format_entry(
            "Ana", f"  [{name}](./media/2025-03-01T09-00-00.959_00_{name})", f"2025-03-01 09:0{index}:00"
        )
        for index, name in enumerate(names)
    )
    reply = parse_markdown(text + format_entry("Me", f"\n\n> {quote}\n\nnice", "2025-03-01 10:00:00"))[-1]
    assert reply.extras.get("reply_to") == (minute and [f"2025-03-01T09:0{minute}:00", "Ana"])
