"""A conversation that waits for the user gives an assistant nothing, although the pages still show its facts."""

import json

import pytest

from msgbrowse.services.assistant import facts as fact_tools
from msgbrowse.services.assistant.scope import AssistantScopeFactory
from tests.factories import (
    ConversationFactory,
    FactFactory,
    ParsedMessageFactory,
    list_stored_messages,
    store_fact_link,
)
from tests.privacy.exports import make_lines, write_signal, write_whatsapp


def test_an_assistant_gets_no_fact_or_quote(
    cli, sql, run_facts, extract_every_line, show_contact, uow_factory, tmp_path
):
    cli("import", write_whatsapp(tmp_path, "Ada", make_lines("Ada", "Me", tag="held")))
    cli("import", write_signal(tmp_path, "Ada", make_lines("Ada", "Me", tag="read")))
    run_facts()
    cli("contacts", "merge", 1, 2)
    sql("UPDATE conversations SET hold_reason = 'old_import' WHERE id = 1")  # as the upgrade from 0.1.0 does
    assert "held note" in str(show_contact(1))
    with AssistantScopeFactory(uow_factory).open_scope() as scope:
        results = [
            fact_tools.list_facts(scope, 1, 1),
            *(fact_tools.search_visible_facts(scope, "note", 1, ranked, False) for ranked in (True, False)),
        ]
    for result in map(json.dumps, results):
        assert "read note" in result and "held note" not in result


@pytest.mark.parametrize("ranked", [True, False])
def test_a_search_does_not_reach_a_held_wording_through_its_duplicate(cli, sql, uow_factory, ranked):
    for name, text in (("Ada", "Lives in Leeds above the clinic"), ("Bea", "Lives in Leeds")):
        conversation = ConversationFactory(name=name, messages=[ParsedMessageFactory(sender=name, body=text)])
        FactFactory(message=list_stored_messages(conversation)[0], text=text)
    cli("contacts", "merge", 1, 2)
    store_fact_link(1, 2, "same")

    def search_facts():
        with AssistantScopeFactory(uow_factory).open_scope() as scope:
            return json.dumps(fact_tools.search_visible_facts(scope, "Leeds", 1, ranked, False))

    assert "clinic" in search_facts()
    sql("UPDATE conversations SET hold_reason = 'old_import' WHERE name = 'Ada'")
    assert "clinic" not in search_facts()
