"""A copy of an excluded or forgotten person's text stays withheld after the original is deleted."""

from datetime import timedelta

import pytest

from msgbrowse.services.assistant.messages import search_messages
from msgbrowse.services.assistant.scope import AssistantScopeFactory
from tests.privacy.exports import START, make_lines, write_whatsapp

SECRET = "my solicitor says the custody hearing will be moved to the spring again"


@pytest.fixture(autouse=True)
def original_file(cli, tmp_path):
    """Ines writes SECRET, and Tom pastes it a month later."""
    export = tmp_path / "export"
    path = write_whatsapp(export, "Ines", [("Ines", SECRET), *make_lines("Me", "Ines")])
    write_whatsapp(export, "Tom", [("Tom", SECRET), *make_lines("Me", "Tom")], start=START + timedelta(30))
    cli("import", export)
    return path


@pytest.mark.parametrize("excluded", [(), ("Ines",)])
def test_forget_withholds_the_copy_until_unforget(cli, set_exclusions, run_facts, uow_factory, excluded):
    set_exclusions(*excluded)
    cli("contacts", "forget", "Ines", "--yes")
    sent = run_facts()
    assert "by Tom" in sent and "solicitor" not in sent
    with AssistantScopeFactory(uow_factory).open_scope() as scope:
        assert not search_messages(scope, "solicitor", None, 1, ranked=None, infer_filters=False)["messages"]
    set_exclusions()
    cli("contacts", "unforget", "Ines")
    assert "solicitor" in run_facts()


def test_forget_hides_the_fact_from_the_copy(cli, run_facts, extract_every_line, show_contact):
    run_facts()
    assert "solicitor" in str(show_contact("Tom"))
    cli("contacts", "forget", "Ines", "--yes")
    assert "solicitor" not in str(show_contact("Tom"))


def test_pruning_the_original_does_not_release_the_copy(cli, set_exclusions, run_facts, original_file):
    set_exclusions("Ines")
    original_file.unlink()
    cli("import", "--prune", original_file.parent)
    sent = run_facts()
    assert "by Tom" in sent and "solicitor" not in sent


def test_a_prune_that_keeps_the_original_stores_nothing(cli, set_exclusions, run_facts, original_file):
    set_exclusions("Ines")
    cli("import", "--prune", original_file.parent)
    set_exclusions()
    assert "solicitor" in run_facts("--conversation", "Tom")
