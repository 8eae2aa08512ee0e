"""Automated senders are recognized by their address or by never being answered, and are not sent."""

import pytest

from msgbrowse.services.assistant.messages import search_messages
from msgbrowse.services.assistant.scope import AssistantScopeFactory
from tests.privacy.exports import write_sms

CODE = [("Them", "Your login code is 481516")]
PARCELS = [
    ("Them", "Track it at https://example.org/t/a1"),
    ("Them", "You paid 12.50"),
    ("Them", "Delivered"),
]
FRIEND = "+12025550111"


@pytest.mark.parametrize(
    ("address", "lines"),
    [
        ("72975", [("Them", "Your balance is low"), ("Me", "STOP")]),
        ("MyBank", [("Them", "Your balance is low")]),
        ("DHL Paket", [("Them", "Your parcel is here")]),
        ("acme_x1y2_agent@rbm.goog", [("Them", "Your balance is low"), ("Me", "Thanks")]),
        ("+18005550199", CODE),
        ("+18005550199", PARCELS),
        ("+18005550199", [*CODE, ("Me", "STOP")]),
        ("+18005550199", [("Them", "Your PIN is 4821")]),
        ("+18005550199", [("Them", "Your balance is $1,200")]),
        ("1069012345678", [("Them", "验证码4821")]),
    ],
)
def test_an_automated_sender_is_not_sent(cli, run_facts, tmp_path, address, lines):
    cli("import", write_sms(tmp_path, {address: lines, FRIEND: [("Them", "I keep bees"), ("Me", "Nice")]}))
    sent = run_facts()
    assert "I keep bees" in sent and lines[0][1] not in sent


@pytest.mark.parametrize(
    ("address", "lines"),
    [
        (FRIEND, [("Them", "The door code is 481516"), ("Me", "Thanks")]),
        (FRIEND, [("Them", "The door code is 4815"), ("Me", "OK")]),
        (FRIEND, [("Them", "I moved here in 2019")]),
        (FRIEND, [("Them", "Hi, this is Jo from the choir"), ("Them", "I moved here in 2019")]),
        ("jo@example.org", [("Them", "I keep bees")]),
    ],
)
def test_a_person_is_sent(cli, run_facts, tmp_path, address, lines):
    cli("import", write_sms(tmp_path, {address: lines}))
    assert lines[0][1] in run_facts()


def test_a_later_answer_shows_that_a_number_is_a_person(cli, run_facts, tmp_path):
    cli("import", write_sms(tmp_path, {FRIEND: CODE}))
    cli("import", write_sms(tmp_path, {FRIEND: [*CODE, ("Me", "Thanks, Jo")]}))
    assert "481516" in run_facts()


def test_the_user_overrules_it_in_both_directions_for_good(cli, run_facts, tmp_path):
    threads = {"4321": [("Them", "I keep bees")], FRIEND: [("Them", "Your table is ready"), ("Me", "ok")]}
    cli("import", write_sms(tmp_path / "a", threads))
    cli("conversations", "mark", "4321", "direct")
    cli("conversations", "mark", FRIEND, "automated")
    cli("import", write_sms(tmp_path / "b", threads))
    sent = run_facts()
    assert "I keep bees" in sent and "Your table" not in sent


def test_an_assistant_does_not_see_it(cli, uow_factory, tmp_path):
    cli("import", write_sms(tmp_path, {"72975": CODE, FRIEND: [*CODE, ("Me", "Thanks")]}))
    with AssistantScopeFactory(uow_factory).open_scope() as scope:
        assert [person.name for person in scope.find_people()] == [FRIEND]
        assert [
            hit["chat"]
            for hit in search_messages(scope, "login", None, 1, ranked=False, infer_filters=False)["messages"]
        ] == [FRIEND]
