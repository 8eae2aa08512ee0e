import random
import tracemalloc
from base64 import b64encode, encodebytes

import pytest

from msgbrowse.domain.records import ConversationKind
from msgbrowse.errors import ExportError
from msgbrowse.sources.sms import xml_stream
from msgbrowse.sources.sms.inline import split_inline_path

ANA, BEN, ME = "+12025550151", "+12025550152", "+12025550100"
PICTURE = random.Random(1).randbytes(500)


def format_sms(address, body="hi", type=1, date=1746518400000, name="null"):
    return f'<sms address="{address}" date="{date}" type="{type}" body=\'{body}\' contact_name="{name}"/>\n'


def format_mms(address, sender, *recipients, box=1, part='ct="text/plain" text="hi"'):
    addresses = [(sender, 137), *((recipient, 151) for recipient in recipients)]
    lines = "".join(f'<addr address="{number}" type="{role}"/>' for number, role in addresses)
    return (
        f'<mms address="{address}" date="1746518400000" msg_box="{box}">'
        f"<parts><part {part}/></parts><addrs>{lines}</addrs></mms>\n"
    )


@pytest.fixture
def write_backup(write_file):
    return lambda *elements: write_file("backup.xml", f"<smses>\n{''.join(elements)}</smses>")


@pytest.mark.parametrize("chunk", [1, 2, 7, 64, 1 << 20])
@pytest.mark.parametrize("data", [b64encode(PICTURE), encodebytes(PICTURE).replace(b"\n", b"&#10;")])
def test_text_and_media_are_the_same_wherever_a_chunk_ends(
    chunk, data, write_backup, parse_exports, monkeypatch
):
    monkeypatch.setattr(xml_stream, "CHUNK_BYTES", chunk)
    typed = '&lt;part data="AAAA" é &#55357;&#56838;&#xD83D;&#xDE06;&#128518;&#0;&#8;'
    part = f"""text=' data="x"' data="{data.decode()}" ct="image/png" cl="../a" """
    path = write_backup(format_mms(ANA, ANA, ME, part=part), format_sms(ANA, typed, date=1746518500000))
    picture, text = parse_exports(path)[0].messages
    assert text.body == '<part data="AAAA" é 😆😆😆'
    (attachment,) = picture.extras["attachments"]
    name, span = split_inline_path(attachment)
    assert (name, span.size, attachment[-7:]) == ("backup.xml", len(PICTURE), "/_a.png")
    assert span.decode(path.read_bytes()[span.start :][: span.length]) == PICTURE


def test_a_large_attachment_is_not_loaded_into_memory(write_backup, parse_exports):
    path = write_backup(format_mms(ANA, ANA, ME, part=f'ct="video/mp4" data="{"A" * 40_000_000}"'))
    parse_exports(path)  # imports the parsers
    tracemalloc.start()
    (chat,) = parse_exports(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert split_inline_path(chat.messages[0].extras["attachments"][0])[1].size == 30_000_000
    assert peak < 10_000_000


@pytest.mark.parametrize(
    "declaration", ['[<!ENTITY a "aa">]', '[<!ENTITY a SYSTEM "a.txt">]', 'SYSTEM "a.dtd"']
)
def test_entity_declarations_are_rejected(declaration, write_file, parse_exports):
    with pytest.raises(ExportError, match="declare entities"):
        parse_exports(
            write_file("backup.xml", f"<!DOCTYPE smses {declaration}><smses>{format_sms(ANA, '&a;')}</smses>")
        )


@pytest.mark.parametrize("end", ["", '<sms address="1', '<mms><parts><part data="AAAA'])
def test_a_backup_that_is_truncated_is_an_error(end, write_file, parse_exports):
    with pytest.raises(ExportError, match="line 3: is damaged or cut short"):
        parse_exports(write_file("backup.xml", f"<smses>\n{format_sms(ANA)}{end}"))


def test_formats_of_a_number_are_one_chat_unless_they_match_two_people(write_backup, parse_exports):
    numbers = ["07700 900123", "+447700900123", "00447700900123", "5550151", ANA, "+13035550151"]
    chats = parse_exports(write_backup(*map(format_sms, numbers)))
    assert {chat.name: len(chat.messages) for chat in chats} == {
        "+447700900123": 3,
        "5550151": 1,
        ANA: 1,
        "+13035550151": 1,
    }


def test_namesakes_stay_apart_and_keep_their_numbers(write_backup, parse_exports):
    ana, ben, group = parse_exports(
        write_backup(
            format_sms(ANA, name="Sam"),
            format_sms(BEN, name="Sam"),
            format_mms(f"{ANA}~{BEN}", BEN, ANA, ME),
            format_mms(f"{BEN}~{ANA}", ANA, BEN, ME),
        )
    )
    assert (ana.sender_ids, ben.aliases) == ({"Sam": {ANA}}, ["Sam", BEN])
    assert (group.kind, group.sender_ids) == (ConversationKind.GROUP, {"Sam": {ANA, BEN}})


@pytest.mark.parametrize(
    ("elements", "chats"),
    [
        (
            [format_mms(f"{ANA}~{BEN}", ANA, BEN)],
            {f"{ANA}, {BEN}": ConversationKind.GROUP},
        ),  # the owner is left out
        (
            [format_mms(ANA, ANA, BEN), format_sms(BEN)],
            {f"{ANA}, {BEN}": ConversationKind.GROUP, BEN: ConversationKind.DIRECT},
        ),
        (
            [format_mms(f"{ANA}~{ME}", ANA, ME), format_mms(ANA, ME, ANA, box=2)],
            {ANA: ConversationKind.DIRECT},
        ),
        (
            [format_mms(ANA, ANA, ANA, box=2), format_mms(ANA, ANA, ANA)],
            {ANA: ConversationKind.DIRECT},
        ),  # all one number
        (
            [format_mms(ANA, ME, ANA, box=2), format_sms(ME)],
            {ANA: ConversationKind.DIRECT, ME: ConversationKind.SELF},
        ),
        ([format_sms("null")], {"Unknown": ConversationKind.MIXED}),
    ],
)
def test_the_owners_number_makes_no_group_and_hides_none(elements, chats, write_backup, parse_exports):
    assert {chat.name: chat.kind for chat in parse_exports(write_backup(*elements))} == chats


def test_an_entry_without_a_date_is_skipped(write_backup, cli):
    result = cli(
        "import", write_backup(format_sms(ANA), format_sms(ANA, date="null"), format_sms(ANA, type=9))
    )
    assert "Added 1 message" in result.stdout
    assert "skipped 2 entries" in result.stderr


def test_a_pasted_line_of_a_backup_stays_whole(write_backup, parse_exports):
    typed = 'x toa="null" sc_toa="null" read="1" contact_name="A" /> y'
    assert parse_exports(write_backup(format_sms(ANA, typed)))[0].messages[0].body == typed


@pytest.mark.parametrize(
    ("address", "is_automated"),
    [("HSBC", True), ("AX-HDFCBK", True), ("acme_x1_agent@rbm.goog", True), ("a1@bot.rcs.google.com", True),
     (ANA, False), ("ana@example.org", False)],
)  # fmt: skip
def test_business_addresses_are_automated(address, is_automated, write_backup, parse_exports):
    (chat,) = parse_exports(write_backup(format_sms(address, name="Saved name")))
    assert (chat.kind, chat.native_id, chat.is_automated) == (ConversationKind.DIRECT, address, is_automated)


RCS_GROUP = "k7q2m9x4b1c8d5e3@rcs.google.com"


@pytest.mark.parametrize(
    ("elements", "name", "senders"),
    [
        ([format_mms(RCS_GROUP, ANA, ME), format_mms(RCS_GROUP, BEN, ME, ANA)], f"{ANA}, {BEN}", [ANA, BEN]),
        (
            [format_mms(RCS_GROUP, ANA, ME), format_mms(f"{ANA}~{RCS_GROUP}", ME, ANA, box=2)],
            ANA,
            [ANA, "Me"],
        ),
        ([format_mms(RCS_GROUP, "insert-address-token", RCS_GROUP, box=2)], "RCS group", ["Me"]),
        (
            [format_mms(RCS_GROUP, RCS_GROUP, ME), format_sms(RCS_GROUP, name="Camping")],
            "RCS group",
            [None, None],
        ),
    ],
)
def test_an_rcs_group_id_is_one_group_and_no_person(elements, name, senders, write_backup, parse_exports):
    (chat,) = parse_exports(write_backup(*elements))
    assert (chat.kind, chat.native_id, chat.name) == (ConversationKind.GROUP, RCS_GROUP, name)
    assert [message.sender for message in chat.messages] == senders


def test_two_rcs_groups_of_the_same_people_stay_apart(write_backup, parse_exports):
    chats = parse_exports(
        write_backup(format_mms(RCS_GROUP, ANA, ME), format_mms(f"x{RCS_GROUP}", ANA, ME), format_sms(ANA))
    )
    assert sorted(chat.native_id for chat in chats) == [ANA, RCS_GROUP, f"x{RCS_GROUP}"]


@pytest.mark.parametrize("chunk", [3, 1 << 20])
@pytest.mark.parametrize(
    ("attributes", "encoding"),
    [('cl="text_0.txt" chset="106"', "utf-8"), ('cl="Text000001.txt" text="null"', "utf-8-sig"),
     ('chset="1015"', "utf-16"), ('name="null" chset="4"', "latin-1")],
)  # fmt: skip
def test_text_in_base64_is_the_body(attributes, encoding, chunk, write_backup, parse_exports, monkeypatch):
    monkeypatch.setattr(xml_stream, "CHUNK_BYTES", chunk)
    text = "Très bien, à demain. " * 5 + "Léa"
    data = encodebytes(text.encode(encoding)).decode().replace("\n", "&#10;")
    (chat,) = parse_exports(
        write_backup(format_mms(ANA, ANA, ME, part=f'data="{data}" ct="text/plain" {attributes}'))
    )
    assert (chat.messages[0].body, chat.messages[0].extras) == (text, None)


def test_a_named_text_file_stays_an_attachment(write_backup, parse_exports):
    (chat,) = parse_exports(
        write_backup(format_mms(ANA, ANA, ME, part='ct="text/plain" name="recipe.txt" data="RmxvdXI="'))
    )
    assert chat.messages[0].body == ""
    assert chat.messages[0].extras["attachments"][0].endswith("/recipe.txt")


def test_an_mms_and_an_sms_with_equal_times_keep_their_order(write_backup, parse_exports):
    (chat,) = parse_exports(write_backup(format_mms(ANA, ANA, ME), format_sms(ANA, "second")))
    assert [message.body for message in chat.messages] == ["hi", "second"]
