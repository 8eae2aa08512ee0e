import json
import shutil
from pathlib import Path

import pytest

from msgbrowse.domain import forgotten
from msgbrowse.services.contacts.screening import ErasureFilter
from tests.factories import (
    ConversationFactory,
    FactFactory,
    ParsedMessageFactory,
    list_stored_messages,
    write_signal_export,
)

NUMBER = "+12025550177"
PRIVATE_STRINGS = ["zephyrine", "quillfeather", "5550177", "xylophonist", "marzipan", "snorkel", "1987-03-09"]
CARD = f"BEGIN:VCARD\nFN:Zephyrine Quillfeather\nTEL:{NUMBER}\nBDAY:1987-03-09\nEND:VCARD\n"
SAMPLES = sorted(path.parent for path in Path(__file__).parents[1].glob("samples/*/expected.json"))
FULL_NAME = "Zephyrine Quillfeather"


def find_remnants(data_dir, words=PRIVATE_STRINGS):
    files = [path for path in data_dir.rglob("*") if path.is_file()]
    return [
        (path.name, word) for path in files for word in words if word.encode() in path.read_bytes().lower()
    ]


def write_whatsapp_export(directory, name, lines, day=15):
    directory.mkdir(exist_ok=True)
    text = "".join(f"{day}/03/2024, 10:{minute:02} - {line}\n" for minute, line in enumerate(lines))
    (directory / f"WhatsApp Chat with {name}.txt").write_text(text, encoding="utf-8")
    return directory


def list_bodies(sql):
    return sorted(body for (body,) in sql("SELECT body FROM messages WHERE body != ''"))


@pytest.fixture
def export_root(cli, uow_factory, tmp_path, sql, configure):
    """Import a contact with two conversations, a card, facts, and a message, a quote and a reaction in a group."""
    configure("owner_names: [Me]")
    root = tmp_path / "exports"
    write_signal_export(
        root / "signal", "ZephyrineQuillfeather", ["I am a xylophonist, did you know", ("Me", "no")]
    )
    write_signal_export(root / "signal", NUMBER, ["more marzipan please", ("Me", "sure")])
    crew = [
        ("ZephyrineQuillfeather", "I bought a snorkel"),
        ("Theo", "\n\n> I bought a snorkel\n\nwhich colour"),
        ("Ada", "see you there\n(- ZephyrineQuillfeather: 👍, Theo: 👍 -)"),
    ]
    write_signal_export(root / "signal", "Crew", crew)
    log = root / "signal/Crew/chat.md"
    log.write_text(log.read_text("utf-8").replace(" -)  ", " -)").replace("there\n", "there  \n"), "utf-8")
    write_signal_export(root / "signal", "Theo", ["hello", ("Me", "hi")])
    (tmp_path / "book.vcf").write_text(CARD)
    cli("import", root)
    cli("contacts", "merge", "ZephyrineQuillfeather", NUMBER)
    cli("contacts", "import-vcard", tmp_path / "book.vcf")
    with uow_factory.begin_read() as uow:
        chat = next(c for c in uow.contacts.forgetting.list_conversations() if c.name == NUMBER)
    FactFactory(message=list_stored_messages(chat)[0], text="Loves marzipan")
    cli("fact", "add", FULL_NAME, "Is a xylophonist")
    return root


def test_no_byte_of_them_stays_and_no_import_brings_one_back(cli, export_root, data_dir, sql, tmp_path):
    shutil.copy(data_dir / "msgbrowse.sqlite", data_dir / "msgbrowse.sqlite.0004-20240101-000000.bak")
    (data_dir / "thumbnails").mkdir()
    (data_dir / "thumbnails" / "1.jpg").write_text("snorkel")
    assert {word for _, word in find_remnants(data_dir)} == set(PRIVATE_STRINGS)
    cli("contacts", "forget", FULL_NAME, "--yes")
    remaining = ["hello", "hi", "see you there", "which colour"]
    assert find_remnants(data_dir) == [] and list_bodies(sql) == remaining

    moved = shutil.move(export_root, tmp_path / "elsewhere")
    assert "somebody you forgot" in cli("import", moved).output
    cli("contacts", "import-vcard", tmp_path / "book.vcf")
    assert find_remnants(data_dir) == [] and list_bodies(sql) == remaining
    assert "which colour" in cli("search", "colour").stdout
    assert json.loads(sql("SELECT extras FROM messages WHERE body = 'see you there'")[0][0]) == {
        "reactions": [["Theo", "👍"]]
    }


def test_another_app_format_or_name_does_not_bring_them_back(cli, export_root, data_dir, tmp_path, sql):
    cli("contacts", "forget", FULL_NAME, "--yes")
    later = write_whatsapp_export(
        tmp_path / "later", "(202) 555-0177", ["(202) 555-0177: marzipan", "Me: yes"]
    )
    write_whatsapp_export(
        later, "Club", [f"Bo added {FULL_NAME}", f"{FULL_NAME}: snorkel", "Bo: welcome", "Cy: hey", "Me: yo"]
    )
    cli("import", later)
    assert find_remnants(data_dir) == [] and "welcome" in list_bodies(sql)


def test_unforget_parses_unchanged_files_again(cli, export_root, sql):
    before = sorted(sql("SELECT hash, body, extras FROM messages"), key=str)
    cli("contacts", "forget", FULL_NAME, "--yes")
    cli("import", export_root)
    assert "Nobody called" in cli("contacts", "unforget", "Theo", code=1).output
    cli("contacts", "unforget", FULL_NAME.lower())
    cli("import", export_root)
    after = sorted(sql("SELECT hash, body, extras FROM messages"), key=str)
    assert [(h, b, e and json.loads(e)) for h, b, e in after] == [
        (h, b, e and json.loads(e)) for h, b, e in before
    ]


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_each_format_stays_as_forgetting_left_it_and_comes_back_whole(cli, sql, sample, configure):
    configure("owner_names: [Robin Vale, '+12025550100', robin@example.com]")

    def dump_messages():
        return sql("SELECT ts, sender, body, extras FROM messages ORDER BY ts, sender, body, extras")

    cli("import", sample)
    before = [(ts, sender, body) for ts, sender, body, _ in dump_messages()]
    people = sql("SELECT id, display_name FROM contacts ORDER BY id LIMIT 2")
    for contact_id, _ in people:
        cli("contacts", "forget", contact_id, "--yes")
    remaining = dump_messages()
    sql("UPDATE imported_files SET signature = ''")
    cli("import", sample)
    assert dump_messages() == remaining
    for name in {name for _, name in people}:
        cli("contacts", "unforget", name)
    cli("import", sample)
    assert [(ts, sender, body) for ts, sender, body, _ in dump_messages()] == before


def test_forget_lists_the_deletions_and_requires_confirmation(cli, export_root, sql):
    before = list_bodies(sql)
    output = cli("contacts", "forget", FULL_NAME, code=1).output
    assert 'their 1 message in "Crew"' in output and "2 facts" in output and "--yes" in output
    assert list_bodies(sql) == before


@pytest.mark.parametrize("job", ["import", "facts"])
def test_it_does_not_run_beside_an_import_or_a_facts_run(cli, ada, database, sql, job):
    with database.acquire_job_lock(job, ""):
        assert "is running" in cli("contacts", "forget", "Ada", "--yes", code=1).output
    assert len(list_bodies(sql)) == 5


def test_a_stored_contact_with_the_same_name_is_still_imported(cli, uow_factory):
    first, second = (ParsedMessageFactory.build_batch(4, sender="Sam Lee") for _ in range(2))
    removed = ConversationFactory(name="Sam Lee", messages=first, native_id="1")
    ConversationFactory(name="Sam Lee", messages=second, native_id="2")
    cli("contacts", "forget", removed.contact_id, "--yes")
    with uow_factory.begin_read() as uow:
        erasure_filter = ErasureFilter(uow)
    assert (
        erasure_filter.filter_conversation(
            "signal", ConversationFactory.build(name="Sam Lee", messages=second)
        ).messages
        == second
    )
    assert (
        erasure_filter.filter_conversation(
            "signal", ConversationFactory.build(name="Sam Lee", messages=first)
        )
        is None
    )
    assert "give their id" in cli("contacts", "forget", "Sam Lee", "--yes", code=1).output


def test_a_new_contact_with_the_same_name_and_another_id_is_imported(cli, uow_factory):
    ConversationFactory(name="Sam Lee", sender_ids={"Sam Lee": {"1"}})
    cli("contacts", "forget", "Sam Lee", "--yes")
    with uow_factory.begin_read() as uow:
        erasure_filter = ErasureFilter(uow)
    assert erasure_filter.filter_conversation(
        "signal", ConversationFactory.build(name="Sam Lee", sender_ids={"Sam Lee": {"2"}})
    )
    assert (
        erasure_filter.filter_conversation(
            "signal", ConversationFactory.build(name="Sammy", sender_ids={"Sammy": {"1"}})
        )
        is None
    )


def test_lines_that_may_be_a_namesakes_stay_and_are_still_not_sent(cli, uow_factory, set_exclusions, sql):
    first = ConversationFactory(name="Sam", native_id="1")
    ConversationFactory(name="Sam", native_id="2")
    ConversationFactory(
        name="Crew", group=True, messages=[ParsedMessageFactory(sender=s, body=s) for s in ("Sam", "Bo")]
    )
    assert "may be a namesake" in cli("contacts", "forget", first.contact_id, "--yes").stdout
    set_exclusions(groups=["Crew"])
    with uow_factory.begin_read() as uow:
        assert [member.label for member in uow.exclusions.readable_members] == ["Bo"]
    assert "Sam" in list_bodies(sql)


def test_a_notice_about_a_member_with_a_longer_name_stays(cli, uow_factory, sql):
    messages = [ParsedMessageFactory(sender=name) for name in ("Sam", "Sam Lee")]
    messages += [ParsedMessageFactory(notice=True, extras={"event": f"{m.sender} left"}) for m in messages]
    ConversationFactory(name="Crew", group=True, messages=messages)
    [(contact_id,)] = sql("SELECT id FROM contacts WHERE display_name = 'Sam'")
    cli("contacts", "forget", contact_id, "--yes")
    assert sql("SELECT position, sender, extras ->> 'event' FROM messages ORDER BY id") == [
        (0, "Sam Lee", None),
        (1, None, "Sam Lee left"),
    ]


def test_the_rest_of_a_group_is_not_sent_again(cli, uow_factory, set_exclusions, model):
    ConversationFactory(
        name="Crew", group=True, messages=[ParsedMessageFactory(sender=name) for name in ("Bo", "Cy", "Ada")]
    )
    set_exclusions(groups=["Crew"])
    cli("facts")
    calls = len(model.calls)
    cli("contacts", "forget", "Ada", "--yes")
    cli("facts")
    assert len(model.calls) == calls > 0


def test_their_exclude_entry_neither_stops_runs_nor_releases_their_other_chat(
    cli, uow_factory, set_exclusions, model
):
    ConversationFactory(name="Ada", aliases=[NUMBER])
    ConversationFactory(name=NUMBER, source="imessage")
    set_exclusions("Ada")
    cli("contacts", "forget", "Ada", "--yes")
    cli("facts")
    assert model.calls == []


@pytest.mark.parametrize(
    ("stored", "seen", "same"),
    [
        ("+442079460123", "020 7946 0123", True),
        ("020 7946 0123", "+44 20 7946 0123", True),
        ("0044 20 7946 0123", "+442079460123", True),
        ("(202) 555-0177", "2025550177", True),
        ("+442079460123", "+12079460123", False),
        ("Jun@example.org", "jun@example.org", True),
    ],
)
def test_a_forgotten_handle_matches_in_every_notation(stored, seen, same):
    digests = [forgotten.hash_marker("key", marker) for marker in forgotten.make_handle_markers(stored)]
    assert (
        bool(
            forgotten.ForgottenIndex(
                [forgotten.ForgottenRow(id=1, day="", key="key", digests=digests)]
            ).find_by_handle(seen)
        )
        == same
    )


def test_forget_rejects_a_word_that_is_also_in_a_group_members_name(cli, uow_factory, sql):
    ConversationFactory(name="Sam Lee")
    messages = [ParsedMessageFactory(sender=sender) for sender in ("Sam Jones", "Bo Park")]
    ConversationFactory(name="Crew", group=True, messages=messages)
    error = cli("contacts", "forget", "Sam", "--yes", code=1).stderr
    assert "Sam Lee" in error and "Sam Jones" in error
    cli("contacts", "forget", "Bo", "--yes")
    assert sql("SELECT display_name FROM contacts ORDER BY id") == [("Sam Lee",), ("Sam Jones",)]
