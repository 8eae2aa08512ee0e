import json

import pytest

from tests.factories import ConversationFactory, FactFactory, list_stored_messages

APPLE = (
    "BEGIN:VCARD\r\nVERSION:3.0\r\nPRODID:-//Apple Inc.//macOS 15//EN\r\nN:Okafor;Maya;;;\r\nFN:Maya Okafor\r\n"
    "item1.TEL;type=CELL;type=pref:(202) 555-0111\r\nitem1.X-ABLabel:mobile\r\nTEL;type=HOME:202-555-0199\r\n"
    "EMAIL;type=INTERNET:Maya@exam\r\n ple.org\r\nPHOTO;ENCODING=b;TYPE=JPEG:/9j/4AAQ\r\n SkZJRg=\r\nEND:VCARD\r\n"
)
GOOGLE = (
    "BEGIN:VCARD \nVERSION:3.0\nFN:\nN:Brandt;Theo;;;\n"
    "TEL;TYPE=HOME:+1 202-555-0199\nTEL:+44 7700 900123\nTEL:555-0111\nEND:VCARD\n  \n"
)
ANDROID = (
    "BEGIN:VCARD\nVERSION:2.1\nFN;CHARSET=UTF-8;ENCODING=QUOTED-PRINTABLE:=5A=6F=\n=C3=AB\n"
    "TEL;CELL:2025550177\nEND:VCARD\n"
)


@pytest.fixture
def list_names(cli):
    return lambda: [row["name"] for row in json.loads(cli("contacts", "list", "--json").stdout)]


@pytest.fixture
def show_contact(cli):
    return lambda name, *flags: json.loads(cli("contacts", "show", name, "--json", *flags).stdout)


def test_merge_rename_and_split(cli, uow_factory, list_names, show_contact):
    for name, source in (("MayaOkafor", "signal"), ("+12025550111", "imessage")):
        FactFactory(
            message=list_stored_messages(ConversationFactory(name=name, source=source))[0], text="Keeps bees"
        )
    assert "itself" in cli("contacts", "merge", 1, "maya okafor", code=1).stderr
    assert "cannot be split" in cli("contacts", "split", 1, code=1).stderr
    cli("contacts", "merge", "maya okafor", "(202) 555-0111")
    cli("contacts", "rename", 1, "Maya")
    maya = show_contact("Maya")
    assert (maya["handles"], len(maya["conversations"])) == (["+12025550111"], 2)
    assert [(fact["fact"], fact["times_said"]) for fact in maya["facts"]] == [("Keeps bees", 2)]
    cli("contacts", "split", "+12025550111")
    assert list_names() == ["Maya", "+12025550111"]


def test_corrections(cli, uow_factory, show_contact):
    FactFactory(message=list_stored_messages(ConversationFactory(name="Ada"))[0], text="Keeps bees")
    cli("fact", "edit", 1, "--text", "Keeps wasps", "--category", "work")
    cli("fact", "dismiss", 1)
    assert show_contact("Ada")["facts"] == []
    assert "dismissed" in cli("contacts", "show", "Ada", "--all").stdout
    cli("fact", "restore", 1)
    assert [(fact["fact"], fact["category"]) for fact in show_contact("Ada")["facts"]] == [
        ("Keeps wasps", "work")
    ]
    assert "nothing to restore" in cli("fact", "restore", 1, code=1).stderr
    assert "1 to 1000" in cli("fact", "edit", 1, "--text", "\u200b", code=1).stderr
    assert "UTF-8" in cli("fact", "edit", 1, "--text", "a\udcff", code=2).stderr
    assert "No fact" in cli("fact", "pin", 10**30, code=1).stderr


def test_terminal_escapes_stay_text(cli, uow_factory):
    FactFactory(
        message=list_stored_messages(ConversationFactory(name="Ada\x1b]0;x\x07"))[0], text="Red\x1b[31m\x9b"
    )
    for command in (["list"], ["show", 1], ["show", 1, "--json"]):
        output = cli("contacts", *command).stdout
        assert "Ada" in output and (command == ["list"] or "Red" in output)
        assert not {"\x1b", "\x07", "\x9b"} & set(output)


def test_vcards_name_numbers_and_suggest_merges(cli, uow_factory, tmp_path, list_names):
    for handle in ("+12025550111", "maya@example.org", "+12025550199", "+447700900123", "+12025550177"):
        ConversationFactory(name=handle, source="imessage")
    ConversationFactory(name="TheoBrandt")
    cli("contacts", "rename", "+12025550177", "My choice")
    (tmp_path / "all.vcf").write_bytes(("\ufeff" + APPLE + GOOGLE + ANDROID).encode())
    result = cli("contacts", "import-vcard", tmp_path / "all.vcf")
    assert "+12025550199 is on several cards (Maya Okafor, Theo Brandt)" in result.stderr
    assert list_names() == [
        "Maya Okafor",
        "Maya Okafor",
        "My choice",
        "Theo Brandt",
        "Theo Brandt",
        "+12025550199",
    ]
    assert "My choice" in cli("contacts", "show", "Zoë").stdout
    suggested = json.loads(cli("contacts", "suggest", "--json").stdout)
    assert [(row["keep_id"], row["other_id"], row["reason"][:9]) for row in suggested] == [
        (1, 2, "same addr"),
        (4, 6, "same name"),
    ]


@pytest.mark.parametrize("text", ["Name,Phone\nAda,555", "", APPLE[:90], "END:VCARD"])
def test_a_file_that_is_no_address_book_is_refused(cli, tmp_path, text):
    (tmp_path / "bad.vcf").write_text(text)
    assert "vCard" in cli("contacts", "import-vcard", tmp_path / "bad.vcf", code=1).stderr
