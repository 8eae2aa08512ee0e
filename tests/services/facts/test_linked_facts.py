"""Resolving only the component of a fact gives the same result as resolving all facts of its contact."""

import pytest

from msgbrowse.domain.records import FactRelation
from msgbrowse.services.browsing.answers import SearchRequest, run_search
from msgbrowse.services.facts import linked_facts
from msgbrowse.services.facts.contact_facts import get_contact_facts

HOMES = ["Lives in Leeds", "Lives in Bristol", "Lives in York", "Is based in York", "Is based in York."]


@pytest.fixture(autouse=True)
def connected_facts(ada, monkeypatch):
    monkeypatch.setattr(linked_facts, "_MAX_FULL_LOAD_COUNT", 0)
    for year, text in enumerate(HOMES, 2020):
        ada.add_fact(year, text, "home")
    ada.link("Lives in Leeds", "Lives in Bristol", FactRelation.CHANGED)
    ada.link("Lives in Bristol", "Lives in York", FactRelation.CHANGED)
    ada.link("Lives in York", "Is based in York", FactRelation.SAME)
    ada.correct_fact("Lives in Bristol", "dismiss")
    for text in ("Has a dog", "Has a dog, Rex", "Keeps bees", "Keeps wasps", "Plays chess"):
        ada.add_fact(2022, text, "pet")
    ada.link("Has a dog, Rex", "Has a dog", FactRelation.COVERS)
    ada.correct_fact("Keeps wasps", "edit", "--text", "Keeps  bees!")


def load_component(uow, person, fact_id, for_assistant=False):
    fact_ids = {person.contact_id: {fact_id}}
    [(_, facts)] = linked_facts.iter_linked_facts(uow, fact_ids, 1, for_assistant=for_assistant)
    return facts


def describe_fact(fact):
    return fact and (
        fact.text,
        fact.status,
        fact.successor and fact.successor.id,
        fact.citations,
        [each.id for each in fact.rewordings],
    )


def find_fact_texts(uow_factory, question):
    with uow_factory.begin_read() as uow:
        results = run_search(uow, SearchRequest(text=question), 5, 5)
        return [hit.fact.entry.text for hit in results.facts.rows]


@pytest.mark.parametrize("for_assistant", [False, True])
def test_component_resolves_each_fact_like_a_full_load(ada, uow_factory, sql, for_assistant):
    fact_ids = [id_ for (id_,) in sql("SELECT id FROM contact_facts")]
    with uow_factory.begin_read() as uow:
        actual = [load_component(uow, ada, id_, for_assistant).by_id.get(id_) for id_ in fact_ids]
        contact = uow.contacts.get_contact(ada.contact_id)
        expected = map(get_contact_facts(uow, contact, for_assistant=for_assistant).by_id.get, fact_ids)
        assert [*map(describe_fact, actual)] == [*map(describe_fact, expected)]


def test_component_omits_unconnected_facts(ada, uow_factory):
    with uow_factory.begin_read() as uow:
        facts = load_component(uow, ada, ada.get_fact_id("Lives in Leeds"))
    assert {fact.text for fact in facts} == set(HOMES)


def test_question_shows_duplicates_once_if_they_match_different_terms(uow_factory):
    assert len(find_fact_texts(uow_factory, "who is based in York?")) == 1


def test_repeated_question_reflects_corrections_and_exclusions(ada, uow_factory, set_exclusions):
    assert find_fact_texts(uow_factory, "who plays chess?") == ["Plays chess"]
    ada.correct_fact("Plays chess", "edit", "--text", "Plays blitz chess")
    assert find_fact_texts(uow_factory, "who plays chess?") == ["Plays blitz chess"]
    set_exclusions("Ada")
    assert find_fact_texts(uow_factory, "who plays chess?") == []
