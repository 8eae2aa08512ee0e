from pathlib import Path

import pytest

from msgbrowse.domain.records import ConversationKind
from msgbrowse.errors import ExportError

SAMPLES = Path(__file__).parents[1] / "samples"
MAYA = "+12025550111"
TIMESTAMP = "Apr 05, 2025  9:05:07 AM"


def format_block(sender, text="hi", receipt=""):
    return f"{TIMESTAMP}{receipt}\n{sender}\n{text}\n\n"


@pytest.fixture
def parse_messages(write_file, parse_exports):
    return lambda text: parse_exports(write_file(f"{MAYA}.txt", text))[0].messages


@pytest.mark.parametrize(
    ("text", "body", "extras"),
    [
        ("Tapbacks:\nare silly", "Tapbacks:\nare silly", None),
        ("Stand by me\nLoved by all", "Stand by me\nLoved by all", None),
        ("Sent with Confetti", "Sent with Confetti", None),
        ("/usr/bin/env is the path", "/usr/bin/env is the path", None),
        ("Important message:\nI am moving", "Important message:\nI am moving", None),
        ("Your message:\nmade my day", "Your message:\nmade my day", None),
        ("Buy\n- eggs (12)\n- milk (2)", "Buy\n- eggs (12)\n- milk (2)", None),
        (
            "Doors\n\nApr 20, 2024  7:30:00 PM\nrow F\nseat 2",
            "Doors\n\nApr 20, 2024  7:30:00 PM\nrow F\nseat 2",
            None,
        ),
        (
            f"{TIMESTAMP} a\nb\nEdited 2 seconds later: c\nEdited 1 minute later: d\ne",
            "d\ne",
            {"edited": True},
        ),
        ("IMG_0001.HEIC\nlook", "look", {"attachments": [None]}),
        (f"/Volumes/b/ab/{'ab' * 20}", "", {"attachments": [f"/Volumes/b/ab/{'ab' * 20}"]}),
        ("Outline Sticker from Me: attachments/1/2.heic", "", {"attachments": ["attachments/1/2.heic"]}),
        (
            "attachments/1/2.caf\nTranscription: hi",
            "",
            {"attachments": ["attachments/1/2.caf"], "preview": "hi"},
        ),
        ("a\nTapbacks:\n🎉 by Al by the sea\n\nb", "a\nb", {"reactions": [["Al by the sea", "🎉"]]}),
        ("a\nTapbacks:\n    attachments/1/2.heic from Me", "a", {"reactions": [["Me", "Sticker"]]}),
        ("I moved\nTranslated from:\nMe mudé", "Me mudé", {"preview": "I moved"}),
        ("Song\nBand\nhttps://music.apple.com/1", "https://music.apple.com/1", {"preview": "Song\nBand"}),
        ("Laughed at “I moved\nhouse”", "", {"quoted": "I moved\nhouse"}),
        ("Le encantó “Me mudé”", "", {"quoted": "Me mudé"}),
        ("A aimé «\xa0Je pars\xa0»", "", {"quoted": "Je pars"}),
        ("„Ich ziehe um“ gefällt mir", "", {"quoted": "Ich ziehe um"}),
        ("Tykkäsi: “I got the job”", "", {"quoted": "I got the job"}),
        ('Liked "I got the job"', "", {"quoted": "I got the job"}),
        ('Loved "Dune"', 'Loved "Dune"', None),
        ("You said “I got the job”", "You said “I got the job”", None),
    ],
)
def test_only_the_senders_text_is_the_body(text, body, extras, parse_messages):
    _, message, _ = parse_messages(
        format_block("Me", "I got the job") + format_block(MAYA, text) + format_block("Me")
    )
    assert (message.is_system, message.body, message.extras) == (False, body, extras)


@pytest.mark.parametrize(
    "text",
    [
        "Started sharing location!",
        "SharePlay Message\nEnded",
        "Maya unsent this message part 9 seconds after sending!",
        "Unable to format app message: bad plist",
        "GamePigeon message:\nI won!",
        "Apple Cash transaction: $5",
        "- Friday (1)\n  - Me\n- Sunday (0)",
        "Loved an image",
    ],
)
def test_generated_blocks_are_notices(text, parse_messages):
    (message,) = parse_messages(format_block(MAYA, text))
    event = f"{MAYA}: {text}" if "location" in text else text
    assert (message.is_system, message.body, message.extras) == (True, "", {"event": event})


def test_an_announcement_without_a_time_is_not_a_message_body(parse_messages):
    text = (
        format_block(MAYA)
        + "Unable to format announcement!\n\n"
        + f"{TIMESTAMP} You kept an audio message.\n\n"
    )
    assert [(m.body, m.is_system) for m in parse_messages(text)] == [("hi", False), ("", True)]


@pytest.mark.parametrize("indent", ["", "    "], ids=["3.x", "4.x"])
@pytest.mark.parametrize("is_printed_twice", [True, False], ids=["printed twice", "cut by a date filter"])
def test_a_reply_of_several_paragraphs_is_its_authors_once(indent, is_printed_twice, parse_messages):
    later = "Apr 06, 2025 10:00:00 AM"
    text = format_block(MAYA, f"News?\n    {later}\n    Me\n    I moved\n\n{indent}I knit\n")
    text += (
        f"{later}\nMe\nI moved\n\nI knit\nThis message responded to an earlier message.\n\n"
        * is_printed_twice
    )
    assert [(m.is_owner, m.body) for m in parse_messages(text)] == [
        (False, "News?"),
        (True, "I moved\n\nI knit"),
    ]


def test_a_misfiled_third_party_is_not_the_contact(write_file, parse_exports):
    (chat,) = parse_exports(
        write_file(
            f"{MAYA}.txt", format_block("Me") + format_block("Maya") + format_block("+12025550199", "I fly")
        )
    )
    assert (chat.kind, chat.peer_name, chat.aliases) == (ConversationKind.DIRECT, "Maya", [MAYA, "Maya"])
    assert chat.messages[2][4:] == ("", {"quoted": "I fly"})


@pytest.mark.parametrize(
    ("name", "senders", "kind", "aliases"),
    [
        (
            f"{MAYA} a@b.org",
            [f"a@b.org {MAYA}"],
            ConversationKind.DIRECT,
            {f"{MAYA} a@b.org", f"a@b.org {MAYA}", MAYA, "a@b.org"},
        ),
        (f"{MAYA} (1)", ["Me"], ConversationKind.DIRECT, {MAYA}),
        ("a@b", ["Me", "a@b.org", MAYA], ConversationKind.GROUP, set()),
        (f"{MAYA}, a@b.org, and 3 others", [MAYA], ConversationKind.GROUP, set()),
        ("robin@example.com", ["Me", "robin@example.com"], ConversationKind.SELF, set()),
    ],
)
def test_the_kind_follows_from_name_and_senders(name, senders, kind, aliases, write_file, parse_exports):
    (chat,) = parse_exports(
        write_file(f"{name}.txt", "".join(map(format_block, senders))), "Robin@Example.com"
    )
    assert (chat.kind, set(chat.aliases)) == (kind, aliases)


@pytest.mark.parametrize(("other", "owner"), [(MAYA, "Robin"), ("Maya", "Robin"), (MAYA, "+12025550100")])
def test_an_owner_who_is_not_me_must_be_named(other, owner, write_file, parse_exports):
    path = write_file(f"{MAYA}.txt", format_block(other) + format_block(owner))
    with pytest.raises(ExportError, match=r"--owner NAME .* owner_names") as error:
        parse_exports(path)
    assert f'"{owner}"' in str(error.value)
    (chat,) = parse_exports(path, owner)
    assert [message.is_owner for message in chat.messages] == [False, True]
    assert owner not in chat.aliases


def test_receipts_prove_the_owner_for_the_whole_directory(parse_exports):
    directory = SAMPLES / "imessage-txt-1.8"
    assert parse_exports(directory) == parse_exports(directory, "Robin")


def test_a_second_caller_id_is_not_guessed(parse_exports):
    with pytest.raises(ExportError, match=r"robin@example\.com"):
        parse_exports(SAMPLES / "imessage-txt-3")


def test_a_contact_may_share_the_owners_name(write_file, parse_exports):
    (chat,) = parse_exports(write_file(f"{MAYA}.txt", format_block("Me") + format_block("Robin")), "Robin")
    assert [message.is_owner for message in chat.messages] == [True, False]


def test_an_impossible_date_is_reported_with_its_line(parse_messages):
    with pytest.raises(ExportError, match="line 5: Feb 30"):
        parse_messages(format_block("Me") + format_block("Me").replace("Apr 05", "Feb 30"))


def test_an_unproven_owner_who_writes_in_several_chats_is_not_made_a_contact(write_file, parse_exports):
    write_file(f"{MAYA}.txt", format_block(MAYA) + format_block("Robin"))
    with pytest.raises(ExportError, match='candidates: "Robin"'):
        parse_exports(write_file("+12025550114.txt", format_block("Robin", "I have diabetes")))


def test_a_title_truncated_at_its_dot_is_still_a_group(write_file, parse_exports):
    write_file(f"{MAYA}.txt", format_block(MAYA))
    assert (
        parse_exports(write_file("St.txt", format_block(MAYA) + format_block("Me")))[0].kind
        is ConversationKind.GROUP
    )


@pytest.mark.parametrize(
    ("name", "sender", "kind"),
    [
        ("Book Worms", "Maya Okafor", ConversationKind.UNSURE),
        ("Book Worms", MAYA, ConversationKind.UNSURE),
        ("Book Worms", "Me", ConversationKind.UNSURE),
        ("Maya Okafor", "Maya Okafor", ConversationKind.DIRECT),
    ],
)
def test_one_to_one_needs_the_other_persons_name_on_the_file(name, sender, kind, write_file, parse_exports):
    assert parse_exports(write_file(f"{name}.txt", format_block(sender) + format_block("Me")))[0].kind is kind
