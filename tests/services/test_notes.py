import io
import json
import re
from uuid import UUID, uuid4, uuid5

import pytest
import vobject
from ruamel.yaml import YAML

from tests.factories import ConversationFactory, FactFactory, ParsedMessageFactory, list_stored_messages


@pytest.fixture
def notes_directory(tmp_path):
    return tmp_path / "vault"


@pytest.fixture
def export_notes(cli, notes_directory, ada, phone_contact):
    ada.add_fact(2020, "Keeps bees", checked=True)
    phone_contact.add_fact(2021, "Rows on Sundays")

    def run(*flags):
        cli("export", "--format", "markdown", "--into", notes_directory, *flags)
        return {path.name: path.read_text("utf-8") for path in notes_directory.iterdir()}

    return run


def parse_front_matter(text):
    return YAML(typ="safe").load(text.split("---\n")[1])


def append_text(path, text):
    path.write_text(path.read_text("utf-8") + text, "utf-8")


def test_a_note_has_front_matter_links_and_labels(export_notes, cli, notes_directory):
    cli("fact", "add", "Ada", "Owes me a book")
    files = export_notes()
    assert parse_front_matter(files["+12025550111.md"])["phones"] == ["+12025550111"]
    assert "Rows on Sundays (2021-05-01, AI-generated, unchecked)" in files["+12025550111.md"]
    assert "bees (2020-05-01, AI-generated) [source](http://127.0.0.1:8787/c/1/at/1)" in files["Ada.md"]
    assert ", yours)" in files["Ada.md"]
    assert "Wrote 0 notes" in cli("export", "--format", "markdown", "--into", notes_directory).stdout


def test_other_files_are_never_modified(export_notes, notes_directory, set_exclusions):
    notes_directory.mkdir()
    (notes_directory / "ada.md").write_text("Mine")
    assert export_notes().keys() == {"ada.md", "Ada (2).md", "+12025550111.md"}
    set_exclusions("Ada", "+12025550111")
    assert export_notes() == {"ada.md": "Mine"}


def test_user_content_survives_updates_renames_and_exclusion(
    export_notes, notes_directory, ada, cli, set_exclusions
):
    text = export_notes()["Ada.md"]
    output = io.StringIO()
    YAML().dump(parse_front_matter(text) | {"tags": ["friend"]}, output)
    restyled = output.getvalue()
    body = text.split("---\n")[2].replace("## Personal\n", "## Personal\nIn between\n")
    edited = f"---\n{restyled}---\nOn top\n{body}\nFirst\n\nSecond\n"
    (notes_directory / "Ada.md").write_text(edited, "utf-8-sig", newline="\r\n")
    ada.add_fact(2022, "Has a dog")
    cli("contacts", "rename", ada.contact_id, "Ada Park")
    files = export_notes()
    text = files["Ada Park.md"]
    assert "Ada.md" not in files and export_notes() == files
    assert parse_front_matter(text).items() >= {"name": "Ada Park", "tags": ["friend"]}.items()
    assert [text.count(part) for part in ("On top", "In between", "First\n\nSecond", "bees", "dog")] == [
        1
    ] * 5
    set_exclusions("Ada")
    assert (
        export_notes()["Ada Park.md"]
        == "---\ntags:\n- friend\n---\nOn top\n\nIn between\n\nFirst\n\nSecond\n"
    )


def test_a_forgotten_person_loses_their_note(export_notes, cli):
    export_notes()
    cli("contacts", "forget", "Ada", "--yes")
    assert list(export_notes()) == ["+12025550111.md"]


def test_a_note_never_passes_to_another_contact_with_the_same_id(export_notes, notes_directory, cli, sql):
    export_notes()
    append_text(notes_directory / "Ada.md", "Private remark\n")
    old_card = vobject.readOne(cli("export", "--format", "vcard", "--contact", "Ada").stdout)
    sql("UPDATE identities SET uuid = ? WHERE id = 1", uuid4().hex)
    cli("contacts", "rename", 1, "Cy")
    files = export_notes()
    assert files["Ada.md"] == "Private remark\n" and "Private" not in files["Cy.md"]
    assert old_card.uid.value not in cli("export", "--format", "vcard").stdout


def test_a_note_that_has_a_contact_id_in_its_marker_is_still_updated(export_notes, notes_directory, ada, sql):
    text = export_notes()["Ada.md"]
    archive_id = re.search(r"<!-- msgbrowse (\w+)", text)[1]
    (notes_directory / "Ada.md").write_text(
        re.sub(rf"({archive_id}) \w+", r"\1 1", text) + "Private remark\n"
    )
    sql("UPDATE identities SET uuid = ? WHERE id = 1", uuid5(UUID(archive_id), "1").hex)
    ada.add_fact(2022, "Has a dog")
    updated = export_notes()["Ada.md"]
    assert [updated.count(part) for part in ("Private remark", "bees", "dog")] == [1, 1, 1]


def test_a_merge_joins_the_notes(export_notes, notes_directory, cli, ada, phone_contact):
    export_notes()
    append_text(notes_directory / "Ada.md", "One\n")
    append_text(notes_directory / "+12025550111.md", "Two\n")
    cli("contacts", "merge", ada.contact_id, phone_contact.contact_id)
    [(name, text)] = export_notes().items()
    assert name == "Ada.md" and all(part in text for part in ("One", "Two", "bees", "Rows"))


def test_a_note_that_the_user_renamed_keeps_its_name(export_notes, notes_directory, ada, set_exclusions):
    export_notes()
    (notes_directory / "Ada.md").rename(notes_directory / "Beekeeper.md")
    ada.add_fact(2022, "Has a dog")
    assert (
        export_notes() == export_notes()
        and "dog" in export_notes()["Beekeeper.md"]
        and "Ada.md" not in export_notes()
    )
    set_exclusions("Ada")
    assert list(export_notes("--contact", "+12025550111")) == ["+12025550111.md"]


@pytest.mark.parametrize("name", ["../../up", "CON", "...", "蜂" * 300, 'a: "b"\n---', "<!-- x -->"])
def test_any_contact_name_gives_a_safe_file_name(export_notes, notes_directory, create_person, name):
    create_person(name).add_fact(2020, "Sings")
    files = export_notes()
    [text] = [text for text in files.values() if "Sings" in text]
    assert parse_front_matter(text)["name"] == " ".join(name.split()) and export_notes() == files


def test_front_matter_stays_valid_yaml_with_a_noncharacter(export_notes, create_person):
    create_person("Bo\uffff\x1b").add_fact(2020, "Sings")
    [text] = [text for text in export_notes().values() if "Sings" in text]
    assert parse_front_matter(text)["name"] == "Bo\ufffd\ufffd"


def test_a_vcard_keeps_its_uid_and_states_the_birthday_origin(cli, phone_contact):
    phone_contact.add_fact(2020, "Birthday is 14 March", topic="birthday")
    card = vobject.readOne(cli("export", "--format", "vcard").stdout)
    assert (card.n.value.given, card.n.value.family, card.bday.value) == ("", "", "1604-03-14")
    assert card.bday.params == {"X-APPLE-OMIT-YEAR": ["1604"]}
    assert "birthday: AI-generated" in card.note.value
    cli("contacts", "rename", phone_contact.contact_id, "Noor +1 202 555 0111")
    renamed = vobject.readOne(cli("export", "--format", "vcard").stdout)
    assert (renamed.uid.value, renamed.n.value.given, renamed.n.value.family) == (card.uid.value, "Noor", "")


def test_a_long_quote_is_cut_to_the_relevant_passage(cli, uow_factory):
    body = "so " * 100_000 + "I keep tortoises " + "so " * 100_000
    [message] = list_stored_messages(ConversationFactory(messages=[ParsedMessageFactory(body=body)]))
    FactFactory(message=message, text="Keeps tortoises")
    [row] = json.loads(cli("export").stdout)
    assert "I keep tortoises" in row["quote"] and len(row["quote"]) < 300
