import json

import pytest

from msgbrowse.domain.records import ConversationKind
from msgbrowse.errors import ExportError
from msgbrowse.sources import ParseOptions, find_exports

INBOX = "your_facebook_activity/messages/inbox"


def build_entry(sender, text, second=0, **fields):
    return {"sender_name": sender, "timestamp_ms": 1744452000000 + second * 1000, "content": text, **fields}


@pytest.fixture
def write_thread(write_file):
    def write_thread(
        entries, title="Ana Lund", people=("Ana Lund", "Robin"), at=f"{INBOX}/ana_1", page=1, **fields
    ):
        content = {"participants": [{"name": name} for name in people], "messages": entries, "title": title}
        return write_file(f"{at}/message_{page}.json", json.dumps(content | fields))

    return write_thread


def test_pages_join_in_order_and_equal_times_keep_theirs(write_thread, parse_exports, tmp_path):
    for page in (1, 2, 10):
        write_thread([build_entry("Robin", f"{page}b"), build_entry("Ana Lund", f"{page}a")], page=page)
    (chat,) = parse_exports(tmp_path)
    assert [m.body for m in chat.messages] == ["10a", "10b", "2a", "2b", "1a", "1b"]
    assert (chat.kind, chat.native_id, chat.peer_name) == (ConversationKind.DIRECT, "1", "Ana Lund")
    assert [m.is_owner for m in chat.messages[:2]] == [False, True]


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({"title": "Book club"}, ConversationKind.UNSURE),
        ({"title": ""}, ConversationKind.UNSURE),
        ({"title": "Book club", "thread_type": "Regular"}, ConversationKind.DIRECT),
        ({"thread_type": "RegularGroup"}, ConversationKind.GROUP),
        ({"joinable_mode": {}}, ConversationKind.GROUP),
        ({"people": ("Ana Lund", "Ana Lund", "Robin")}, ConversationKind.GROUP),
        ({"people": ("Ben", "Robin"), "title": "Ben"}, ConversationKind.GROUP),  # Ana has left
    ],
)
def test_one_to_one_needs_evidence(fields, kind, write_thread, parse_exports):
    (chat,) = parse_exports(write_thread([build_entry("Ana Lund", "hi")], **fields), "Robin")
    assert chat.kind is kind


def test_namesakes_in_a_group_get_two_ids(write_thread, parse_exports):
    (chat,) = parse_exports(
        write_thread([build_entry("Ana", "hi")], "Club", ("Ana", "Ana", "Robin")), "Robin"
    )
    assert len(chat.sender_ids["Ana"]) == 2


def test_the_owner_of_groups_is_their_one_common_member_or_is_asked_for(
    write_thread, parse_exports, tmp_path
):
    write_thread([build_entry("Robin", "hi")], "Club", ("Ana", "Ben", "Robin"))
    with pytest.raises(ExportError, match="cannot tell which sender is you"):
        parse_exports(tmp_path)
    write_thread([build_entry("Robin", "hi")], "Team", ("Cy", "Di", "Robin"), f"{INBOX}/team_2")
    assert [chat.messages[0].is_owner for chat in parse_exports(tmp_path)] == [True, True]


@pytest.mark.parametrize(
    "text",
    ["Ben left the group.", "You left the group.", "I reacted badly to your message", "Ana is my name.",
     "I sent an attachment.", "café", "Ana Lund left the group. Just kidding"],
)  # fmt: skip
def test_typed_text_stays_in_the_body(text, write_thread, parse_exports):
    (chat,) = parse_exports(write_thread([build_entry("Ana Lund", text)]))
    assert chat.messages[0].body == text


def test_metas_caption_in_another_language_is_not_the_senders_text(write_thread, parse_exports):
    share = {"link": "https://example.org", "share_text": "Ich bin Koch"}
    (chat,) = parse_exports(
        write_thread([build_entry("Ana Lund", "Ana hat einen Anhang gesendet.", share=share)])
    )
    assert (chat.messages[0].body, chat.messages[0].extras["preview"]) == ("", "Ich bin Koch")


def test_a_bad_entry_is_skipped(write_thread, parse_exports):
    entries = [build_entry("Ana Lund", "cut \ud83d", 2, reactions=None), None, build_entry("Robin", ["secret"]),
               build_entry("Robin", "secret", timestamp_ms=None), build_entry(None, "nameless", 1)]  # fmt: skip
    (chat,) = parse_exports(write_thread(entries))
    assert [(m.sender, m.body[:3]) for m in chat.messages] == [(None, "nam"), ("Ana Lund", "cut")]
    assert chat.warnings[0].startswith("skipped 3 entries")
    assert "secret" not in chat.warnings[0]


def test_a_corrupt_thread_does_not_affect_others(write_thread, write_file, tmp_path):
    write_file(f"{INBOX}/aaron_7/message_1.json", '{"participants": [\n{"na')
    write_thread([build_entry("Ana Lund", "hi")])
    (export,) = find_exports(tmp_path)
    chats = export.parse_conversations(ParseOptions())
    assert next(chats).name == "Ana Lund"
    with pytest.raises(ExportError, match=r"aaron_7.message_1\.json, line 2: is damaged"):
        next(chats)


def test_an_older_instagram_download_is_detected_by_its_profile(
    write_thread, write_file, parse_exports, tmp_path
):
    write_thread(
        [build_entry("Robin", "hi")], "Club", ("Ana", "Ben", "Robin"), "robin_2021/messages/inbox/club_abc"
    )
    profile = {"profile_user": [{"string_map_data": {"Name": {"value": "Robin"}}}]}
    write_file("robin_2021/account_information/personal_information.json", json.dumps(profile))
    assert [export.source for export in find_exports(tmp_path)] == ["instagram"]
    assert parse_exports(tmp_path)[0].messages[0].is_owner


def test_a_thread_moved_out_of_its_download_keeps_its_pictures(write_thread, parse_exports):
    path = write_thread(
        [build_entry("Ana Lund", None, photos=[{"uri": f"{INBOX}/ana_1/photos/1.jpg"}])], at="Ana"
    )
    (chat,) = parse_exports(path)
    assert chat.media_root / chat.messages[0].extras["attachments"][0] == path.parent / "photos/1.jpg"


def test_secure_storage_may_number_its_titles(write_file, parse_exports):
    entry = {"senderName": "Ana", "text": "hi", "timestamp": 1744452000000}
    content = {"participants": ["Robin", "Ana"], "threadName": "Ana_12", "messages": [entry]}
    (chat,) = parse_exports(write_file("Ana_12.json", json.dumps(content)))
    assert (chat.name, chat.kind) == ("Ana", ConversationKind.DIRECT)


def test_a_small_group_named_after_the_owner_does_not_swap_the_roles(write_thread, parse_exports, tmp_path):
    write_thread([build_entry("Robin", "hi")], "Robin", ("Ana", "Robin"), f"{INBOX}/a_1")
    for name in ("Ben", "Cy"):
        write_thread([build_entry("Robin", "hi")], name, (name, "Robin"), f"{INBOX}/{name.lower()}_2")
    assert [(chat.kind, chat.messages[0].is_owner) for chat in parse_exports(tmp_path)] == [
        (ConversationKind.UNSURE, True), (ConversationKind.DIRECT, True), (ConversationKind.DIRECT, True)
    ]  # fmt: skip


SHARE = {"share": {"link": "https://example.org/p/1"}}
PHOTO = {"photos": [{"uri": f"{INBOX}/ana_1/photos/1.jpg"}]}
LIKE = {"reactions": [{"reaction": "👍", "actor": "Robin"}]}


@pytest.fixture
def parse_entries(write_thread, parse_exports):
    """Returns a function that parses entries, given oldest first, as the thread with Ana Lund."""
    return lambda *entries: parse_exports(write_thread(entries[::-1]))[0].messages


@pytest.mark.parametrize(
    ("sender", "text", "fields"),
    [
        ("Robin", "Wysłałeś załącznik.", SHARE),
        ("Robin", "Küldtél egy mellékletet.", SHARE),
        ("Robin", "添付ファイルを送信しました。", SHARE),
        ("Robin", "Bạn đã gửi một file đính kèm.", SHARE),
        ("Robin", "Vous avez envoyé une photo.", PHOTO),
        ("Ana Lund", "Kapitän Keks hat einen Anhang gesendet.", SHARE),
        ("Ana Lund", "ana.l_92 sent an attachment.", SHARE),
        ("Ana Lund", "The Boss sent an attachment.", {}),
        ("Ana Lund", "Biscuit 🍪 sent 3 photos.", PHOTO),
        ("Ana Lund", "Ana envió una foto.", PHOTO),
    ],
)
def test_a_caption_is_the_senders_message_without_a_body(sender, text, fields, parse_entries):
    (message,) = parse_entries(build_entry(sender, text, **fields))
    assert (message.sender, message.is_system, message.body, message.extras["event"]) == (
        sender,
        False,
        "",
        text,
    )


@pytest.mark.parametrize(
    ("sender", "text", "fields"),
    [
        ("Ana Lund", "Ana hat den Chat-Namen geändert.", {}),
        ("Ana Lund", "Ana Lund a défini votre pseudo sur Bob.", {}),
        ("Ana Lund", "Ana hizo a Ben administrador del grupo.", {}),
        ("Ana Lund", "Anaさんがグループ名を変更しました。", {}),
        ("Ana Lund", "Ana added Ben Ito as a group admin.", {}),
        ("Ana Lund", "Ana is now an admin.", {}),
        ("Ana Lund", "Ana just played. Now it's your turn!", {}),
        ("Ana Lund", "Ana scored 14 points playing basketball.", {}),
        ("Ana Lund", "Ana moved up the leaderboard in Snake.", {}),
        ("Ana Lund", "Keks winkt dir zu!", {"type": "Share"}),
        ("Ana Lund", "whatever it says", {"users": [{"name": "Ben"}]}),
        ("Ana Lund", "A réagi 😂 à votre message ", {}),
        ("Ana Lund", "Hat mit ❤ auf deine Nachricht reagiert", {}),
        ("Ana Lund", "A aimé un message", {}),
        ("Ana Lund", "Ana a défini l’emoji sur 👍.", {}),
        ("Ana Lund", "Ana is lid geworden van de groep.", {}),
        ("Ana Lund", "Captain Biscuit set the emoji to 👍.", {}),
        ("Ana Lund", "ana.l_92 started an audio call", {}),
        ("Ana Lund", "Vous êtes désormais en contact sur Messenger.", {}),
        ("Robin", "You removed Ben as a group admin.", {}),
        ("Robin", "Vous avez nommé le groupe Voile.", {}),
    ],
)
def test_generated_text_is_a_notice(sender, text, fields, parse_entries):
    (message,) = parse_entries(build_entry(sender, text, **fields))
    assert (message.sender, message.is_system, message.extras) == (None, True, {"event": text.strip()})


@pytest.mark.parametrize(
    ("sender", "text", "fields"),
    [
        ("Ana Lund", "Look at this.", SHARE),
        ("Ana Lund", "Génial.", SHARE),
        ("Ana Lund", "Sehr lustig. Unbedingt lesen.", SHARE),
        ("Ana Lund", "Regarde https://example.org/p/1 ce soir.", SHARE),
        ("Ana Lund", "Voir example.org demain.", SHARE),
        ("Ana Lund", "Da war ich gestern.", SHARE),
        ("Ana Lund", "Trop bien, non ?", SHARE),
        ("Ana Lund", "www.example.org", {"type": "Share"}),
        ("Ana Lund", "Notre nouvelle maison.", PHOTO),
        ("Ana Lund", "Ben sent a photo.", {}),
        ("Ana Lund", "I changed the theme to blue.", {}),
        ("Ana Lund", "Found you on Facebook.", {}),
        ("Ana Lund", "Ana here.", {}),
        ("Ana Lund", "Ana vagyok.", {}),
        ("Ana Lund", "Ana hier, neue Nummer.", {}),
        ("Ana Lund", "Ana Berg moved to Leeds.", {}),
        ("Ana Lund", "Ana kommt morgen auch?", {}),
        ("Ana Lund", "Ana kommt morgen auch.", LIKE),
        ("Ana Lund", "Anatomie ist heute dran.", {}),
        ("Ana Lund", "J'ai réagi 😂 à ton message", {}),
        ("Robin", "You made my day.", {}),
        ("Robin", "Du hast recht.", {}),
    ],
)
def test_text_that_resembles_generated_text_stays_in_the_body(sender, text, fields, parse_entries):
    assert [message.body for message in parse_entries(build_entry(sender, text, **fields))] == [text]


def test_a_name_that_is_an_english_verb_starts_typed_sentences(write_thread, parse_exports):
    (chat,) = parse_exports(
        write_thread([build_entry("Will Ito", "Will do tomorrow.")], "Will Ito", ("Will Ito", "Robin"))
    )
    assert chat.messages[0].body == "Will do tomorrow."


@pytest.mark.parametrize(
    "evidence",
    [
        build_entry("Robin", "You set the nickname for Ana Lund to Captain Biscuit."),
        build_entry("Ana Lund", "Ana set her own nickname to Captain Biscuit."),
        build_entry("Ana Lund", "Captain Biscuit sent a link.", **SHARE),
    ],
)
def test_a_nickname_identifies_its_bearers_notices(evidence, parse_entries):
    text = "Captain Biscuit left the group."
    messages = parse_entries(evidence, build_entry("Ana Lund", text, 1), build_entry("Robin", text, 2))
    assert [message.is_system for message in messages[1:]] == [True, False]


def test_each_edit_is_merged_into_its_own_original(parse_entries):
    messages = parse_entries(
        build_entry("Ana Lund", "I moved to Lisbin", 0),
        build_entry("Ana Lund", "Come and visit", 5),
        build_entry("Robin", "I moved to Lisbon too", 10),
        build_entry("Ana Lund", "I moved to Lisbon (edited)", 70, **LIKE),
        build_entry("Ana Lund", "I moved to Lisbon in May (modifié)", 130),
    )
    assert [(m.ts.partition("T")[2], m.body) for m in messages] == [
        ("10:00:00", "I moved to Lisbon in May"),
        ("10:00:05", "Come and visit"),
        ("10:00:10", "I moved to Lisbon too"),
    ]
    assert messages[0].extras == {
        "edited": True,
        "earlier": ["I moved to Lisbin", "I moved to Lisbon"],
        "edited_at": ["2025-04-12T10:01:10", "2025-04-12T10:02:10"],
        "reactions": [["Robin", "👍"]],
    }


@pytest.mark.parametrize(("earlier_text", "seconds"), [("Good morning", 5), ("I moved to Lisbin", 3600)])
def test_an_edit_without_its_original_hides_no_other_message(earlier_text, seconds, parse_entries):
    first, edit = parse_entries(
        build_entry("Ana Lund", earlier_text), build_entry("Ana Lund", "I moved to Lisbon (edited)", seconds)
    )
    assert (first.body, first.extras) == (earlier_text, None)
    assert (edit.body, edit.extras) == ("I moved to Lisbon", {"edited": True})


@pytest.mark.parametrize("text", ["See you at five (ish)", "(edited)"])
def test_other_parentheses_are_not_an_edit(text, parse_entries):
    assert [
        m.body
        for m in parse_entries(build_entry("Ana Lund", "See you at five"), build_entry("Ana Lund", text, 5))
    ] == ["See you at five", text]


@pytest.mark.parametrize("name", ["message_.json", "m.json", "message_1.js", "mess", "message_1 (1).json"])
def test_a_thread_with_a_truncated_file_name_is_parsed(name, write_thread, parse_exports, tmp_path):
    path = write_thread([build_entry("Ana Lund", "hi")])
    path.rename(path.with_name(name))
    assert [(chat.name, chat.native_id) for chat in parse_exports(tmp_path)] == [("Ana Lund", "1")]


def test_renamed_files_in_one_directory_are_separate_threads(write_thread, parse_exports, tmp_path):
    for name in ("Ana", "Ben"):
        path = write_thread([build_entry(name, "hi")], name, (name, "Robin"), "saved_2")
        path.rename(path.with_name(f"{name}.json"))
    assert [(chat.name, chat.native_id) for chat in parse_exports(tmp_path)] == [("Ana", None), ("Ben", None)]


def test_an_early_download_shows_its_owner_and_finds_its_photos(write_file, parse_exports, tmp_path):
    def write_thread(title, participants, senders):
        photos = [{"uri": f"messages/{title}_a1/photos/1.jpg"}]
        entries = [{"sender_name": name, "timestamp": 1520000000, "photos": photos} for name in senders]
        write_file(
            f"messages/{title}_a1/message.json",
            json.dumps({"messages": entries, "title": title, "participants": participants}),
        )

    write_thread("Ana", ["Ana"], ["Robin", "Ana"])
    write_thread("Ben", ["Ben"], ["Ben"])
    write_thread("Club", ["Ana", "Ben"], ["Robin", "Cy", "Ana"])
    chats = parse_exports(tmp_path)
    assert [(chat.kind, [m.is_owner for m in chat.messages]) for chat in chats] == [
        (ConversationKind.DIRECT, [False, True]),
        (ConversationKind.DIRECT, [False]),
        (ConversationKind.GROUP, [False, False, True]),
    ]
    message = chats[0].messages[0]
    assert message.ts == "2018-03-02T14:13:20"
    assert chats[0].media_root / message.extras["attachments"][0] == tmp_path / "messages/Ana_a1/photos/1.jpg"


def test_a_sentence_about_a_member_with_the_same_first_name_is_typed(write_thread, parse_exports):
    entries = [
        build_entry("Ana Lund", "Ana kommt morgen auch."),
        build_entry("Ana Berg", "Ana left the group."),
    ]
    (chat,) = parse_exports(write_thread(entries[::-1], "Club", ("Ana Lund", "Ana Berg", "Robin")), "Robin")
    assert [message.is_system for message in chat.messages] == [False, True]


@pytest.mark.parametrize("time", [1744452000123, 1744452000, 1744452000.123, "1744452000123"])
def test_a_time_may_be_in_seconds_or_milliseconds(time, parse_entries):
    assert parse_entries(build_entry("Ana Lund", "hi", timestamp_ms=time))[0].ts == "2025-04-12T10:00:00"
