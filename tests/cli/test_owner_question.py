"""Inferring the owner of exports that mark none, asking at a terminal, and remembering the answer."""

import pytest
from click.testing import CliRunner

from msgbrowse.cli import main
from tests.exports import write_messenger_download, write_secure_messenger_group, write_whatsapp_chats

OWNER = "Robin Vale"


@pytest.fixture
def export_directory(tmp_path):
    return tmp_path / "export"


@pytest.fixture
def list_owners(sql):
    """Return a function that maps each conversation's name to the senders stored as the owner."""

    def query_owners():
        rows = sql(
            "SELECT name, group_concat(DISTINCT sender) FILTER (WHERE is_owner) "
            "FROM conversations c JOIN messages ON conversation_id = c.id GROUP BY c.id"
        )
        return dict(rows)

    return query_owners


@pytest.fixture
def import_interactively(database, monkeypatch):
    """Return a function that runs `import` as at a terminal at which the user types the lines `answers`."""

    def run_import(*args, answers, code=0):
        with monkeypatch.context() as patch:
            patch.setattr("msgbrowse.cli.imports.is_interactive", lambda: True)
            typed = "".join(f"{answer}\n" for answer in answers)
            result = CliRunner().invoke(main, ["import", *map(str, args)], typed, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run_import


@pytest.mark.parametrize("chat_count", [3, 20])
def test_only_name_in_all_files_is_the_owner(chat_count, cli, export_directory, list_owners):
    groups = {f"Club {n}": [f"Ana {n}", OWNER, f"Bo {n}"] for n in range(chat_count)}
    result = cli("import", write_whatsapp_chats(export_directory, **groups))
    assert list_owners() == dict.fromkeys(groups, OWNER)
    assert f'Took "{OWNER}" as you in WhatsApp' in result.stderr
    assert f"skipped {chat_count} unchanged files" in cli("import", export_directory).stdout


@pytest.mark.parametrize(
    "groups",
    [
        pytest.param([[OWNER, "Ana", "Bo"], ["Ana", "Cy", "Di"]], id="two files"),
        pytest.param([[OWNER, "Ana", "Bo"], [OWNER, "Ana", "Cy"], ["Ana", "Di", "Ed"]], id="silent owner"),
        pytest.param([[OWNER, "Ana", f"Bo {n}"] for n in range(6)], id="partner in all"),
        pytest.param([[OWNER, "Ana", "Bo"]] * 3 + [["Ana", "Cy", "Di"]], id="repeated members"),
    ],
)
def test_weak_evidence_imports_nothing(groups, cli, export_directory, list_owners):
    write_whatsapp_chats(export_directory, **{f"Club {n}": senders for n, senders in enumerate(groups)})
    assert cli("import", export_directory, code=1).stderr.count("--owner NAME") == len(groups)
    assert list_owners() == {}


def test_direct_chat_in_same_import_identifies_owner_of_group(cli, export_directory, list_owners):
    cli("import", write_whatsapp_chats(export_directory, Club=["Ana", "Rob", "Bo"], Zoe=["Zoe", "Rob"]))
    assert list_owners() == {"Club": "Rob", "Zoe": "Rob"}


def test_download_identifies_owner_of_secure_group(cli, export_directory, list_owners):
    write_messenger_download(export_directory / "facebook", "Rob", "Ana Lund")
    write_secure_messenger_group(export_directory / "messages", "Climbing", ["Ana Lund", "Rob", "Bo Li"])
    assert "Added 5 messages from 2 conversations" in cli("import", export_directory).stdout
    assert list_owners() == {"Ana Lund": "Rob", "Climbing": "Rob"}


@pytest.mark.parametrize(("name", "code"), [(OWNER, 0), ("Robin", 1)])
def test_only_full_name_carries_over_from_another_app(name, code, cli, export_directory, list_owners):
    cli("import", write_messenger_download(export_directory / "facebook", name, "Ana Lund"))
    cli("import", write_whatsapp_chats(export_directory / "whatsapp", Club=["Ana", name, "Bo"]), code=code)
    assert list_owners().get("Club") == (None if code else name)


def test_name_that_a_contact_also_has_is_not_inferred(cli, export_directory, list_owners):
    write_whatsapp_chats(export_directory, Zoe=["Zoe", "Sam"], Sam=["Sam", "Rob"], Club=["Ana", "Sam", "Bo"])
    cli("import", export_directory, code=1)
    assert "Club" not in list_owners()


def test_common_sender_is_not_the_owner_if_owner_has_another_name(cli, export_directory, list_owners):
    groups = {f"Club {n}": ["Ana", f"Bo {n}", f"Cy {n}"] for n in range(5)}
    cli("import", write_whatsapp_chats(export_directory, Zoe=["Zoe", OWNER], **groups), code=1)
    assert list_owners() == {"Zoe": OWNER}


def test_export_from_a_friends_phone_does_not_make_the_friend_the_owner(cli, export_directory, list_owners):
    groups = {f"Club {n}": [OWNER, f"Bo {n}", "Priya" if n == 0 else f"Cy {n}"] for n in range(5)}
    cli("import", write_whatsapp_chats(export_directory, **{OWNER: [OWNER, "Priya"]}, **groups), code=1)
    assert groups.keys().isdisjoint(list_owners())


def test_terminal_asks_once_and_answer_is_remembered(
    import_interactively, cli, export_directory, list_owners
):
    write_whatsapp_chats(export_directory, Club=["Ana", "Rob", "Bo"], Choir=["Rob", "Cy", "Di"])
    result = import_interactively(export_directory, answers=["9", "1"])
    assert result.stderr.count("Which one is you in 2 WhatsApp chats?") == 1
    assert "1  Rob (in 2)" in result.stderr
    assert "The numbers go from 1 to 5" in result.stderr
    assert "Added 6 messages from 2 conversations." in result.stdout
    write_whatsapp_chats(export_directory, Street=["Ed", "Flo", "Rob"], School=["Ed", "Flo", "Gus"])
    cli("sync")
    assert list_owners() == {"Club": "Rob", "Choir": "Rob", "Street": "Rob", "School": None}


def test_skipped_question_leaves_the_error_and_imports_the_rest(
    import_interactively, export_directory, list_owners
):
    write_whatsapp_chats(export_directory, Club=["Ana", "Cy", "Bo"], Zoe=["Zoe", "Rob"])
    assert "--owner NAME" in import_interactively(export_directory, answers=[""], code=1).stderr
    assert list_owners() == {"Zoe": "Rob"}


def test_name_that_matches_no_sender_needs_confirmation(import_interactively, export_directory, list_owners):
    write_whatsapp_chats(export_directory, Club=["Ana", "Rob", "Bo"])
    import_interactively(export_directory, answers=["Robb", "n", "rob"])
    assert list_owners() == {"Club": "Rob"}


def test_ask_owner_corrects_a_wrong_answer(import_interactively, cli, export_directory, list_owners, sql):
    write_whatsapp_chats(export_directory, Club=["Ana", "Rob", "Bo"])
    import_interactively(export_directory, answers=["Ana"])
    import_interactively(export_directory, "--ask-owner", answers=["Rob"])
    assert sql("SELECT label FROM participants ORDER BY label") == [("Ana",), ("Bo",)]
    cli("import", write_whatsapp_chats(export_directory, Choir=["Ana", "Rob", "Cy"]))
    assert list_owners() == {"Club": "Rob", "Choir": "Rob"}


def test_sync_keeps_an_answer_that_corrected_the_owner_option(
    import_interactively, cli, export_directory, list_owners
):
    cli("import", write_whatsapp_chats(export_directory, Club=["Ana", "Rob", "Bo"]), "--owner", "Ana")
    import_interactively(export_directory, "--ask-owner", answers=["Rob"])
    write_whatsapp_chats(export_directory, Club=["Ana", "Rob", "Bo", "Cy"])
    cli("sync")
    assert list_owners() == {"Club": "Rob"}
