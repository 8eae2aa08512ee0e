import zipfile

import pytest

from msgbrowse.domain.records import ConversationKind
from msgbrowse.domain.timestamps import truncate_to_day, truncate_to_minute
from msgbrowse.errors import ExportError
from msgbrowse.sources import limits
from tests.exports import write_zip

FILE = "WhatsApp Chat with Ana.txt"


def format_android(*texts):
    return "".join(f"14/03/2025, 09:15 - {text}\n" for text in texts)


def format_iphone(*texts):
    return "".join(f"[14/03/2025, 09:15:00] {text}\r\n" for text in ("Ana: \u200eend-to-end", *texts))


@pytest.fixture
def parse_messages(write_file, parse_exports):
    return lambda text, **options: parse_exports(write_file(FILE, text), **options)[0].messages


@pytest.mark.parametrize(
    ("header", "ts"),
    [
        ("3/14/25, 12:05\u202fAM - ", "00:05"),
        ("14/3/25 9:05\xa0p.\xa0m. - ", "21:05"),
        ("14.3.2025 klo 21.05 - ", "21:05"),
        ("14-03-2025 21:05 - ", "21:05"),
        ("14.03.25, 9:05 nachm. - ", "21:05"),
        ("14/03/25, 9:05 da noite - ", "21:05"),
        ("2025-03-14, 9:05 p.m. - ", "21:05"),
        ("14.03.2025 г., 21:05 - ", "21:05"),
        ("14/3/2025, 9:05 de la noche - ", "21:05"),
        ("14.03.25, 12:05 nachts - ", "00:05"),
        ("2025/3/14 下午9:05 - ", "21:05"),
        ("2025. 3. 14. 오후 9:05 - ", "21:05"),
        ("١٤\u200f/٣\u200f/٢٠٢٥، ٩:٠٥ م - ", "21:05"),
        ("14/3/2568 21:05 - ", "21:05"),
        ("\u200f[14.03.25 21:05:09] ", "21:05:09"),
        ("14/03/2025, 21:05:09: ", "21:05:09"),
    ],
)
def test_every_locales_timestamp(header, ts, parse_messages):
    assert [(m.ts, m.sender, m.body, m.extras) for m in parse_messages(f"{header}Ana: a: b\n")] == [
        (f"2025-03-14T{ts}", "Ana", "a: b", None)
    ]


def format_dated_lines(*dates):
    return "".join(f"{date}, 09:00 - Ana: hi\n" for date in dates)


@pytest.mark.parametrize(
    ("dates", "first"),
    [
        (["01/02/25", "13/02/25"], "2025-02-01"),
        (["01/02/25", "01/05/25", "02/03/25"], "2025-01-02"),
        (["25/03/04", "25/03/20"], "2025-03-04"),
        (["03/03/25"], "2025-03-03"),
    ],
)
def test_a_file_with_an_unambiguous_date_order_ignores_the_flag(dates, first, parse_messages):
    for order in (None, "dmy", "mdy"):
        assert truncate_to_day(parse_messages(format_dated_lines(*dates), date_order=order)[0].ts) == first


def test_an_ambiguous_date_order_is_not_guessed(parse_messages):
    with pytest.raises(ExportError, match=r"2025-03-04 \(dmy\) or 2025-04-03 \(mdy\).*--date-order"):
        parse_messages(format_dated_lines("04/03/25"))
    assert parse_messages(format_dated_lines("04/03/25"), date_order="mdy")[0].ts == "2025-04-03T09:00"


def test_an_impossible_date_is_reported_with_its_line(parse_messages):
    with pytest.raises(ExportError, match="line 2: 31/02/25"):
        parse_messages(format_dated_lines("14/02/25", "31/02/25"))


def test_small_steps_back_are_real_messages(parse_messages):
    assert len(parse_messages(format_android("Ana: a") + "14/03/2025, 08:20 - Robin: b\n")) == 2


@pytest.mark.parametrize(
    "pasted",
    [
        "[3/13, 8:00 PM] Dev: I sail\n[3/13, 8:01 PM] Ana: nice",
        "[20:00, 13/03/2025] Dev: I sail",
        "3/13/25, 8:00 PM - Robin: I sail",
        "13/03/2025, 20:00 - Dev: I sail\nat weekends",
        "02/01/2023, 20:00 - Robin: I sail",
        "14/03/2025, 08:30 - Dev: I sail",
    ],
)
def test_pasted_messages_are_quotations(pasted, write_file, parse_exports):
    (chat,) = parse_exports(
        write_file(FILE, format_android("Robin: hi", f"Ana: Look:\n{pasted}", "Robin: wow"))
    )
    assert [(m.body, m.extras) for m in chat.messages] == [
        ("hi", None),
        ("Look:", {"quoted": pasted}),
        ("wow", None),
    ]
    assert chat.kind is ConversationKind.DIRECT


@pytest.mark.parametrize(
    ("render", "text", "body", "extras"),
    [
        (format_android, "I added salt and left", "I added salt and left", None),
        (format_android, "plan.pdf (final version)", "plan.pdf (final version)", None),
        (format_android, "<insert joke here>", "<insert joke here>", None),
        (format_android, "<Multimedia omitido>", "", {"attachments": [None]}),
        (format_android, "<Médias omis>\nma fille", "ma fille", {"attachments": [None]}),
        (format_android, "\u200ea b.pdf (Datei angehängt)\na b.pdf", "", {"attachments": ["a b.pdf"]}),
        (
            format_android,
            "IMG-20250314-WA0001.jpg (csatolva)",
            "",
            {"attachments": ["IMG-20250314-WA0001.jpg"]},
        ),
        (format_android, "ja <Diese Nachricht wurde bearbeitet.>", "ja", {"edited": True}),
        (format_iphone, "image omitted", "image omitted", None),
        (format_iphone, "This message was deleted", "This message was deleted", None),
        (format_iphone, "\u200eI keep bees", "I keep bees", None),
        (format_iphone, "My kiln \u200eBild weggelassen", "My kiln", {"attachments": [None]}),
        (format_iphone, "my shop kiln.com \u200eimage omitted", "my shop kiln.com", {"attachments": [None]}),
        (
            format_iphone,
            "a.pdf • \u200e2 pages \u200edocument omitted",
            "",
            {"attachments": [None], "attachment_names": ["a.pdf"]},
        ),
        (
            format_iphone,
            "<document omitted> Lease 2025.pdf",
            "",
            {"attachments": [None], "attachment_names": ["Lease 2025.pdf"]},
        ),
        (
            format_android,
            "<Media omitted>\nplan.xlsx",
            "",
            {"attachments": [None], "attachment_names": ["plan.xlsx"]},
        ),
        (
            format_android,
            "DOC-20250314-WA0001.pdf (file attached)\nLease.pdf",
            "",
            {"attachments": ["DOC-20250314-WA0001.pdf"], "attachment_names": ["Lease.pdf"]},
        ),
        (
            format_iphone,
            "Mein Ofen \u200e<Anhang: 00000001-a.jpg>",
            "Mein Ofen",
            {"attachments": ["00000001-a.jpg"]},
        ),
        (format_iphone, "\u200e< pièce jointe : 00000001-a.jpg >", "", {"attachments": ["00000001-a.jpg"]}),
        (format_iphone, "<album message>", "", {"attachments": [None]}),
        (format_iphone, "[Forwarded] <image omitted>", "", {"attachments": [None], "forwarded": True}),
    ],
)
def test_only_the_senders_text_is_the_body(render, text, body, extras, parse_messages):
    assert parse_messages(render(f"Ana: {text}"))[-1][3:] == (False, body, extras)


@pytest.mark.parametrize(
    "text",
    [
        format_android("Ana: Diese Nachricht wurde gelöscht."),
        format_android("Ana: POLL:\nDay?\nOPTION: Friday (1 vote)"),
        format_android("Ana: UMFRAGE:\nTag?\nOPTION: Freitag (1 Stimme)"),
        format_android("Your security code with Ana changed. Tap to learn more."),
        format_iphone("Ana: \u200eHívás, 5 perc"),
        format_iphone("\u200eAna changed their phone number"),
    ],
)
def test_generated_text_is_a_notice(text, parse_messages):
    assert parse_messages(text)[-1][1:5] == (None, False, True, "")


@pytest.mark.parametrize(
    ("name", "texts", "given", "kind", "owners"),
    [
        (FILE, ["Ana: a", "Rob: b"], [], ConversationKind.DIRECT, {"Rob"}),
        (FILE, ["Ana: a", "Rob: b"], ["Ana"], ConversationKind.DIRECT, {"Rob"}),
        (FILE, ["Rob: b"], ["rob"], ConversationKind.DIRECT, {"Rob"}),
        (FILE, ["Ana: a", "Rob: b", "Bo: c"], ["Rob"], ConversationKind.GROUP, {"Rob"}),
        (FILE, ["Bo: a", "Rob: b", "Rob: You deleted this message"], [], ConversationKind.GROUP, {"Rob"}),
        (FILE, ['Ana created group "Ana"', "Ana: a"], ["Rob"], ConversationKind.GROUP, set()),
        ("renamed.txt", ['Bo "B" - Li: a', "Rob: b"], ["Rob"], ConversationKind.UNSURE, {"Rob"}),
        ("book club.txt", ["Ana: a", "Rob: b"], ["Rob"], ConversationKind.UNSURE, {"Rob"}),
        ("book club.txt", ["Rob: b"], ["Rob"], ConversationKind.UNSURE, {"Rob"}),
        ("Ana.txt", ["Ana: a", "Rob: b"], ["Rob"], ConversationKind.DIRECT, {"Rob"}),
        (FILE, ["Ana loi ryhmän ”Ana”", "Ana: a", "Rob: b"], ["Rob"], ConversationKind.UNSURE, {"Rob"}),
        (FILE, ["Loit ryhmän Ana", "Rob: b"], ["Rob"], ConversationKind.UNSURE, {"Rob"}),
        (FILE, ["Ana: a", "Rob: b", "Bo: This message was deleted"], [], ConversationKind.UNSURE, {"Rob"}),
        (
            "WhatsApp Chat with +1 202-555-0141.txt",
            ["~ Ana: a", "Rob: b"],
            ["Rob"],
            ConversationKind.DIRECT,
            {"Rob"},
        ),
        ("Chat de WhatsApp con Ana (1).txt", ["Ana: a", "Rob: b"], [], ConversationKind.DIRECT, {"Rob"}),
        (
            "WhatsApp Chat with Acme Group.txt",
            ["You blocked Acme Group", "Acme Group: a"],
            [],
            ConversationKind.DIRECT,
            set(),
        ),
        ("WhatsApp Chat with Rob.txt", ["Rob: b"], ["Rob"], ConversationKind.SELF, {"Rob"}),
        ("WhatsApp Chat with Rob (You).txt", ["Rob: b"], [], ConversationKind.SELF, {"Rob"}),
    ],
)
def test_owner_and_kind(name, texts, given, kind, owners, write_file, parse_exports):
    (chat,) = parse_exports(write_file(name, format_android(*texts)), *given)
    assert (chat.kind, {m.sender for m in chat.messages if m.is_owner}) == (kind, owners)
    assert not owners & set(chat.aliases)


@pytest.mark.parametrize("name", [FILE, "renamed.txt"])
def test_an_ambiguous_owner_is_not_guessed(name, write_file, parse_exports):
    with pytest.raises(ExportError, match=r'"Bo", "Rob".*--owner NAME.*owner_names'):
        parse_exports(write_file(name, format_android("Bo: a", "Rob: b")))


def test_a_zips_chat_may_be_in_a_subdirectory_beside_other_texts(tmp_path, parse_exports):
    members = {"x/notes.txt": "a", "x/chat.txt": format_iphone("Ana: \u200e<attached: notes.txt>")}
    (chat,) = parse_exports(write_zip(tmp_path / "Ana.zip", members))
    assert (chat.media_root.name, chat.messages[1].extras) == ("Ana.zip", {"attachments": ["x/notes.txt"]})


@pytest.mark.parametrize(
    ("members", "method", "problem"),
    [
        ({"_chat.txt": "a" * 200_000}, zipfile.ZIP_DEFLATED, "limit of 100 times"),
        ({"_chat.txt": format_iphone()}, zipfile.ZIP_BZIP2, "compression"),
        (
            {"a/_chat.txt": format_iphone(), "b/_chat.txt": format_iphone()},
            zipfile.ZIP_STORED,
            "several chats",
        ),
        ({"a.jpg": ""}, zipfile.ZIP_STORED, "no chat text"),
    ],
)
def test_a_zip_that_whatsapp_did_not_make_is_rejected(
    members, method, problem, tmp_path, parse_exports, monkeypatch
):
    monkeypatch.setattr(limits, "ALWAYS_EXPANDED_BYTES", 1000)
    with pytest.raises(ExportError, match=problem):
        parse_exports(write_zip(tmp_path / "WhatsApp Chat - Ana.zip", members, method))


def test_no_break_spaces_may_occur_anywhere_in_a_header(parse_messages):
    assert [
        (m.sender, m.is_owner, m.is_system, m.body)
        for m in parse_messages(format_android("Ana: hi").replace(" ", "\xa0"))
    ] == [("Ana", False, False, "hi")]


@pytest.mark.parametrize(
    "line",
    [
        "Ana:note: hi",
        "Ana：note: hi",
        "Ana： note: hi",
        "Ana:\u200e note: hi",
        "Ana:\u2009note: hi",
        "\u202aAna\u202c: \u200fnote: hi",
        "\u200eAna\u200e: \u200enote: hi",
    ],
)
def test_any_colon_ends_a_label(line, parse_messages):
    assert parse_messages(format_android(line, "Rob: b", "Ana: c"))[0][1:] == (
        "Ana",
        False,
        False,
        "note: hi",
        None,
    )


@pytest.mark.parametrize("mark", "\u200e\u200f\u202a\u202c\u2068\u061c")
@pytest.mark.parametrize("line", ["14/03/2025, 9:15 PM - Ana: ", "[14/03/2025, 9:15:00 PM] Ana: "])
def test_an_invisible_mark_may_occur_anywhere_in_a_header(line, mark, parse_messages):
    for at in range(len(line)):
        if not line[max(at - 1, 0) : at + 1].isdigit():
            actual = parse_messages(f"{line[:at]}{mark}{line[at:]}hi\n{line}ho\n")
            assert [(truncate_to_minute(m.ts), m.sender, m.body) for m in actual] == [
                ("2025-03-14T21:15", "Ana", body) for body in ("hi", "ho")
            ]


@pytest.mark.parametrize(
    "typed",
    [
        "15/03/2025 at 19:00 - dinner",
        "15/03/2025 from about 9:00 – brunch",
        "15/03/2025 - 9:00 - run",
        "15/03/2025 19:00 dinner with the whole team - note: wine",
    ],
)
def test_a_typed_timestamp_is_not_a_header(typed, parse_messages):
    assert [m.body for m in parse_messages(format_android(f"Ana: Plan\n{typed}"))] == [f"Plan\n{typed}"]


@pytest.mark.parametrize("text", ["\u200eGot the flat!", "\u200fשלום"])
def test_an_iphones_typed_text_may_begin_with_a_mark(text, parse_messages):
    assert parse_messages(format_iphone(f"Ana: {text}"))[-1].body == text[1:]


def test_the_attachment_phrase_is_inferred_from_the_file(parse_messages):
    actual = parse_messages(
        format_android("Ana: a.pdf (fail lisatud)", "Ana: IMG-20250314-WA0001.jpg (fail lisatud)")
    )
    assert actual[0][4:] == ("", {"attachments": ["a.pdf"]})


def test_an_undated_first_line_is_kept(write_file, parse_exports):
    (chat,) = parse_exports(write_file(FILE, "and so on\n" + format_android("Ana: a")))
    assert (chat.messages[0].extras, len(chat.warnings)) == ({"event": "and so on"}, 1)


def test_a_location_names_who_shared_it(parse_messages):
    location_text = "location: https://maps.google.com/?q=1.0,2.0"
    assert parse_messages(format_android("Ana: a", f"Ana: {location_text}"))[1].extras == {
        "event": f"Ana: {location_text}"
    }


def test_a_non_contact_is_neither_the_owner_nor_a_contact_of_that_name(write_file, parse_exports):
    text = format_android("Rob: a", "~\u202fRob: b", "~\u202fSam: c", "Sam: d", "Ana: e")
    (chat,) = parse_exports(write_file("WhatsApp Chat with Band.txt", text), "Rob")
    assert [(m.sender, m.is_owner) for m in chat.messages[:3]] == [
        ("Rob", True),
        ("Rob", False),
        ("Sam", False),
    ]
    assert chat.sender_ids == {"Rob": {"~ Rob in Band"}, "Sam": {"~ Sam in Band", "Sam in Band"}}


def test_mixed_line_ends_do_not_hide_an_android_files_date_order(parse_messages):
    text = format_dated_lines("01/02/25", "02/02/25", "13/02/25").replace("\n", "\r\n", 1)
    assert [truncate_to_day(message.ts) for message in parse_messages(text)] == [
        "2025-02-01",
        "2025-02-02",
        "2025-02-13",
    ]
