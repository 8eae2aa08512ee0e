"""An exclusion from the variable or from --config also holds for commands that lack that layer."""

import pytest

from tests.privacy.exports import make_lines, write_file, write_signal

VARIABLE = "MSGBROWSE_JOURNAL_EXCLUDE_CONVERSATIONS"


@pytest.fixture(autouse=True)
def imported_contacts(cli, tmp_path):
    for name in ("Ada", "Noor"):
        cli("import", write_signal(tmp_path / "export", name, make_lines(name, "Me")))


@pytest.fixture
def run_with_variable(cli, monkeypatch):
    def run(value, *command, code=0):
        with monkeypatch.context() as patch:
            patch.setenv(VARIABLE, value)
            return cli(*command or ["conversations"], code=code)

    return run


def test_the_variable_holds_for_a_scheduled_sync(cli, model, run_with_variable):
    run_with_variable("Noor")
    cli("sync", "--facts")
    sent = str([call.body for call in model.calls])
    assert "by Ada" in sent and "by Noor" not in sent


@pytest.mark.parametrize(("value", "is_dropped"), [("Ada", True), ("[]", True), ("", False)])
def test_the_variable_can_drop_its_entry(run_facts, run_with_variable, value, is_dropped):
    run_with_variable("Noor")
    run_with_variable(value)
    assert ("by Noor" in run_facts()) == is_dropped


def test_only_the_same_file_drops_its_entry(cli, run_facts, tmp_path):
    path = write_file(tmp_path / "private.yaml", "journal.exclude_conversations: [Noor]")
    cli("--config", path, "conversations")
    cli("--config", write_file(tmp_path / "other.yaml", "owner_names: [Me]"), "conversations")
    assert "by Noor" not in run_facts()
    cli("--config", write_file(path, "owner_names: [Me]"), "conversations")
    assert "by Noor" in run_facts()


def test_the_user_can_lift_a_remembered_entry(cli, run_facts, run_with_variable):
    assert VARIABLE in run_with_variable("Noor", "contacts", "include", "Noor", code=1).stderr
    assert "by Noor" not in run_facts()
    cli("contacts", "include", "Noor")
    assert "by Noor" in run_facts()


def test_a_misspelled_remembered_entry_says_how_to_lift_it(cli, run_facts, run_with_variable):
    run_with_variable("Nour")
    error = cli("facts", code=1).stderr
    assert VARIABLE in error and 'contacts include "Nour"' in error
    cli("contacts", "include", "Nour")
    assert "by Noor" in run_facts()


def test_exclude_outlasts_the_variable_that_already_covered_the_contact(run_facts, run_with_variable):
    run_with_variable("Noor", "contacts", "exclude", "Noor")
    run_with_variable("[]")
    assert "by Noor" not in run_facts()
