import pytest

from msgbrowse.errors import ExportError
from msgbrowse.sources.vcard import VCard, parse_vcards

NUMBER = "+12025550141"


def format_card(*lines):
    lines = [line if isinstance(line, bytes) else line.encode() for line in lines]
    return b"\r\n".join([b"BEGIN:VCARD", b"VERSION:2.1", *lines, b"END:VCARD", b""])


def parse_single_card(*lines):
    address_book = parse_vcards(format_card(*lines), "a.vcf")
    assert address_book.warnings == []
    (card,) = address_book.cards
    return card


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("FN;CHARSET=UTF-8;ENCODING=QUOTED-PRINTABLE:=D0=92=D0=\r\n=B5=D1=80=D0=B0=\r\n", "Вера"),
        ("FN;QUOTED-PRINTABLE:Vera=\r\n Lis=", "Vera Lis"),
        ("FN;QUOTED-PRINTABLE:Ve= \r\nra= \r\n", "Vera"),
        ("FN;CHARSET=ISO-8859-1;ENCODING=QUOTED-PRINTABLE:J=FCrgen", "Jürgen"),
        ("FN;charset=windows-1251:Вера".encode("cp1251"), "Вера"),
        ("N;CHARSET=SHIFT_JIS:山田;十郎".encode("shift_jis"), "十郎 山田"),
        (b"FN:J\xc3\r\n \xbcrgen", "Jürgen"),
        ("N:Lis;Vera;;Dr;", "Dr Vera Lis"),
        (r"FN:Lis\, Vera", "Lis, Vera"),
        ("FN:Lis, Vera", "Lis, Vera"),
        ("FN:Vera =", "Vera ="),
        ("ORG:Acme;Sales", "Acme Sales"),
    ],
)
def test_names_in_every_encoding(line, name):
    assert parse_single_card(line, f"TEL;CELL:{NUMBER}") == VCard(name=name, handles=[NUMBER])


@pytest.mark.parametrize("tail", [";ext=12", " x12", "x 12", " ext. 12", ",,12#", ";12", "p12", " (Ext 12)"])
def test_an_extension_is_not_part_of_the_number(tail):
    assert parse_single_card("FN:Vera", f"item1.TEL;VALUE=uri:tel:{NUMBER}{tail}").handles == [NUMBER]


@pytest.mark.parametrize(
    ("line", "birthday"),
    [
        ("BDAY:1985-04-12", "1985-04-12"),
        ("BDAY;VALUE=date:19850412T000000Z", "1985-04-12"),
        ("BDAY:--0229", "--02-29"),
        ("BDAY:--04-12", "--04-12"),
        ("BDAY:1604-04-12", "--04-12"),
        ("BDAY;X-APPLE-OMIT-YEAR=1900:1900-04-12", "--04-12"),
        ("BDAY:1985-02-30", None),
        ("BDAY;VALUE=text:about 1980", None),
    ],
)
def test_birthdays(line, birthday):
    assert parse_single_card("FN:Vera", line).birthday == birthday


@pytest.mark.parametrize(
    "bad",
    [
        format_card("FN:Cut")[:-11],
        format_card(b"FN:J\xfcrgen"),
        format_card("FN;CHARSET=nonsense:A"),
        format_card('FN;X="a'),
    ],
)
def test_a_bad_card_is_skipped(bad):
    address_book = parse_vcards(format_card("FN:Ann").strip() + bad + format_card("FN:Bob"), "a.vcf")
    cards, (warning,) = address_book.cards, address_book.warnings
    assert [actual.name for actual in cards] == ["Ann", "Bob"]
    assert warning.startswith("a.vcf: vCard 2 ")


def test_a_file_of_bad_cards_is_rejected():
    with pytest.raises(ExportError, match="not UTF-8"):
        parse_vcards(format_card(b"FN:J\xfcrgen"), "a.vcf")


def test_an_oversized_name_is_skipped_with_a_warning():
    address_book = parse_vcards(format_card("FN:" + "\ufdfa" * 10_001) + format_card("FN:Bob"), "a.vcf")
    assert ([card.name for card in address_book.cards], len(address_book.warnings)) == (["Bob"], 1)
