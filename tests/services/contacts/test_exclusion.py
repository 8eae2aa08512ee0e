import pytest

from tests.factories import ConversationFactory, ParsedMessageFactory


@pytest.fixture
def get_excluded_ids(uow_factory, set_exclusions):
    """Return a function that sets the exclude list and returns the IDs of the excluded conversations."""

    def exclude_entries(*entries):
        set_exclusions(*entries)
        with uow_factory.begin_read() as uow:
            return set(uow.exclusions.conversations)

    return exclude_entries


@pytest.mark.parametrize(
    ("name", "entry"),
    [
        ("NoorODellPark", "Noor O'Dell-Park"),
        ("NoorODellPark", " noor o’dell park "),
        ("Zoësunflower", "Zoe\u0308 🌻"),
        ("Mumredheart", "Mum ❤️"),
        ("Mum ❤️", "mum"),
        ("🌻", "🌻"),
        ("Straße", "STRASSE"),
        ("田中 花子", "田中花子"),
        ("अनिता", "अनिता"),
        ("+12025550111", "(202) 555-0111"),
        ("+12025550111", "001 202 555 0111"),
        ("+12025550111", "\u202a+1\u00a0202\u2011555\u20110111\u202c"),
        ("+447700900123", "07700 900123"),
        ("+447700900123", "+44 (0)7700 900123"),
        ("12025550111", "+1 202.555.0111"),
        ("jun@example.org", "Jun@Example.org"),
    ],
)
def test_entries_match_as_people_type_them(get_excluded_ids, name, entry):
    expected, _ = ConversationFactory(name=name), ConversationFactory(name="Somebody Else")
    assert get_excluded_ids(entry) == {expected.id}


@pytest.mark.parametrize(
    ("name", "entry"),
    [
        ("Samantha", "Sam"),
        ("+12025550111", "+13035550111"),
        ("+12025550111", "+20 2555 0111"),
        ("🌻", "🌹"),
        ("राम", "रीमा"),
    ],
)
def test_near_misses_do_not_match(get_excluded_ids, name, entry):
    ConversationFactory(name=name)
    assert get_excluded_ids(entry) == set()


def test_a_sender_label_and_an_alias_match(get_excluded_ids):
    chat = ConversationFactory(
        name="+12025550111", aliases=["m@example.org"], messages=[ParsedMessageFactory(sender="Maya")]
    )
    assert get_excluded_ids("maya") == get_excluded_ids("m@example.org") == {chat.id}


def test_an_unmatched_entry_is_an_error_with_the_nearest_names(cli, uow_factory, set_exclusions):
    ConversationFactory(name="NoorODellPark")
    set_exclusions("Nour ODell")
    assert 'Nearest names: "NoorODellPark"' in cli("facts", "--dry-run", code=1).stderr


@pytest.mark.parametrize("entry", ["Noor Park", "(202) 555-0111", "Doctor", "Neighbour"])
@pytest.mark.parametrize("order", [(1, 2), (2, 1)])
def test_any_name_that_a_person_has_or_had_covers_the_whole_person(cli, get_excluded_ids, entry, order):
    ConversationFactory(name="NoorPark")
    ConversationFactory(name="+12025550111", source="imessage")
    ConversationFactory(name="Cy")
    cli("contacts", "rename", 1, "Doctor")
    cli("contacts", "merge", *order)
    cli("contacts", "rename", order[0], "Neighbour")
    assert get_excluded_ids(entry) == {1, 2}


def test_a_split_releases_the_side_that_no_entry_names(cli, get_excluded_ids):
    ConversationFactory(name="Noor")
    ConversationFactory(name="Ada")
    get_excluded_ids("Noor")
    cli("contacts", "merge", "Ada", "Noor")
    cli("contacts", "rename", "Ada", "Doctor")
    cli("contacts", "split", 1)
    assert (get_excluded_ids("Noor"), get_excluded_ids("Doctor")) == ({1}, {2})


def test_a_chat_that_shares_a_number_or_a_card_is_held_back(cli, get_excluded_ids, tmp_path):
    ConversationFactory(name="Noor", source="whatsapp", aliases=["+1 202-555-0111"])
    for handle in ("+12025550111", "np@example.org", "+12025550122"):
        ConversationFactory(name=handle, source="imessage")
    ConversationFactory(name="NoorPark")
    assert get_excluded_ids("Noor") == {1, 2}
    assert "held back" in cli("facts", "--dry-run").stdout
    cards = [("Noor Park", "TEL:202 555 0111\nEMAIL:np@example.org"), ("Her husband", "TEL:202 555 0122")]
    (tmp_path / "a.vcf").write_text(
        "".join(
            f"BEGIN:VCARD\nVERSION:3.0\nFN:{n}\n{rest}\nTEL:202 555 0199\nEND:VCARD\n" for n, rest in cards
        )
    )
    cli("contacts", "import-vcard", tmp_path / "a.vcf")
    assert get_excluded_ids("Noor") == get_excluded_ids("np@example.org") == {1, 2, 3, 5}


def test_an_ambiguous_or_unknown_name_is_never_guessed(cli, uow_factory):
    ConversationFactory(name="Maya")
    ConversationFactory(name="Maya", source="telegram")
    assert (
        "1 (Maya, signal), 2 (Maya, telegram)" in cli("conversations", "mark", "maya", "group", code=1).stderr
    )
    for reference in ("0", "99", "9" * 30, ""):
        assert "No conversation" in cli("conversations", "mark", reference, "group", code=1).stderr


def test_one_word_of_a_name_finds_its_only_contact(cli, uow_factory):
    ConversationFactory(name="SamIto")
    ConversationFactory(name="Samantha Reyes")
    assert "SamIto" in cli("contacts", "show", "Sam").stdout
    ConversationFactory(name="Sam Park")
    assert "several" in cli("contacts", "show", "Sam", code=1).stderr


def test_a_number_that_is_only_a_sender_s_id_covers_their_chat(get_excluded_ids):
    ConversationFactory(name="Noor", source="jsonl", sender_ids={"Noor": {"+12025550111"}})
    ConversationFactory(name="+12025550111", source="imessage")
    assert get_excluded_ids("202 555 0111") == get_excluded_ids("Noor") == {1, 2}
