import json
import re

import pytest

from tests.web.home_data import import_exchange, store_fact

URL = "/contacts/merge"
NUMBER = "+12025550111"


@pytest.fixture
def merge_candidates(uow_factory):
    """Contacts 1 to 3 have one number, and 4 and 5 only a name in common."""
    return [
        import_exchange(NUMBER, [3], source="imessage", aliases=[NUMBER]),
        import_exchange("MayaOkafor", [2], aliases=[NUMBER]),
        import_exchange("Maya Okafor", [1], source="sms", aliases=["(202) 555-0111"]),
        import_exchange("Sam Lee", [2]),
        import_exchange("Sam Lee", [1], source="whatsapp"),
    ]


@pytest.fixture
def list_contacts(sql):
    return lambda: sql("SELECT id, display_name FROM contacts ORDER BY id")


def list_ticked_pairs(page):
    return re.findall(r'name="pair" value="([\d-]+)"[^>]* checked>', page)


def list_certain_pairs(cli):
    rows = json.loads(cli("contacts", "suggest", "--json").stdout)
    return [{row["keep_id"], row["other_id"]} for row in rows if row["certain"]]


def test_one_button_merges_the_ticked_pairs_and_one_undoes_it(
    merge_candidates, get_page, post_form, list_contacts, sql
):
    for conversation in merge_candidates[:3]:
        store_fact(conversation, "Has a cat")
    before = list_contacts(), sql("SELECT id, contact_id FROM contact_facts")
    assert "4 pairs may be the same person" in get_page("/contacts")
    pairs = list_ticked_pairs(get_page(URL))
    assert sorted(pairs) == ["2-1", "3-1", "3-2"] and 'value="4-5"' in get_page(URL)
    assert "Merged 2 pairs." in post_form(URL, URL, pair=pairs)
    assert list_contacts() == [(3, "Maya Okafor"), (4, "Sam Lee"), (5, "Sam Lee")]
    undo_url = re.search(rf'action="({URL}/\d+/undo)"', get_page(URL))[1]
    assert list_ticked_pairs(post_form(undo_url, URL)) == pairs
    assert (list_contacts(), sql("SELECT id, contact_id FROM contact_facts")) == before
    assert "no merge of suggested pairs to undo" in post_form(undo_url, URL, 400)


def test_the_command_merges_only_certain_pairs(merge_candidates, cli, list_contacts):
    before = list_contacts()
    result = cli("contacts", "merge", "--suggested")
    assert "Merged 2 pairs." in result.stdout and "1 uncertain pair" in result.stderr
    assert [id_ for id_, _ in list_contacts()] == [3, 4, 5]
    assert "No suggested pair is certain" in cli("contacts", "merge", "--suggested").stdout
    cli("contacts", "merge", "--undo")
    assert list_contacts() == before
    cli("contacts", "merge", "--undo", code=1)


@pytest.mark.parametrize("arguments", [(), ("1",), ("1", "2", "--suggested"), ("--suggested", "--undo")])
def test_the_command_takes_one_kind_of_argument(cli, arguments):
    assert "Give either" in cli("contacts", "merge", *arguments, code=2).stderr


def test_a_declined_pair_is_not_united_through_a_third_contact(merge_candidates, cli, post_form, sql):
    cli("contacts", "decline", 2, 3)
    assert list_certain_pairs(cli) == []
    assert "Merged 1 pair." in post_form(URL, URL, pair=["2-1", "3-1"])
    assert sql("SELECT contact_id FROM conversations WHERE id IN (2, 3) ORDER BY id") == [(2,), (3,)]


def test_a_split_is_not_merged_again_without_a_tick(merge_candidates, cli):
    cli("contacts", "merge", "--suggested")
    cli("contacts", "split", merge_candidates[0].id)
    assert list_certain_pairs(cli) == []


def test_two_names_that_the_user_gave_make_a_shared_number_uncertain(merge_candidates, cli):
    cli("contacts", "rename", 1, "Mum")
    cli("contacts", "rename", 2, "Dad")
    assert list_certain_pairs(cli) == []


@pytest.mark.parametrize("handles", [(NUMBER, "555-0111"), ("a.b@example.org", "ab@example.org")])
def test_a_lenient_match_is_not_certain(uow_factory, cli, handles):
    for name, source, handle in zip(("Ada", "Bo"), ("signal", "whatsapp"), handles, strict=True):
        import_exchange(name, [1], source=source, aliases=[handle])
    assert [row["certain"] for row in json.loads(cli("contacts", "suggest", "--json").stdout)] == [False]


def test_invalid_selections_change_nothing(merge_candidates, post_form, list_contacts):
    before = list_contacts()
    assert "Tick at least one" in post_form(URL, URL, 400)
    post_form(URL, URL, 404, pair=["1-2", "x"])
    assert "Nothing was merged" in post_form(URL, URL, pair=["1-1", "1-99"])
    assert list_contacts() == before


def test_the_address_of_a_merged_contact_redirects(merge_candidates, cli, client):
    cli("contacts", "merge", 2, 1)
    cli("contacts", "merge", 3, 2)
    assert client.get("/contact/1").location == "/contact/3"
    assert client.get("/contact/1/facts/work?page=1").location == "/contact/3/facts/work?page=1"
    assert client.get("/contact/99").status_code == 404
    cli("contacts", "split", merge_candidates[0].id)
    assert client.get("/contact/1").status_code == 200
