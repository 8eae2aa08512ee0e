"""Only the groups in facts.groups are extracted, and each member separately."""

import json
from collections import Counter

import pytest

from tests.factories import ConversationFactory, ParsedMessageFactory, list_stored_messages
from tests.model_server import build_error_response, echo_first_person_lines

FAMILY = [
    ("Me", "Where do you all live now?"),
    ("Ada", "I live in Oslo"),
    ("Noor", "I have a secret, do you know it?"),
    ("Ada", "I do"),
    ("Gran", "I keep bees, do you?"),
    ("Ada", "I keep hens"),
]


@pytest.fixture
def family_group(import_conversation, set_exclusions):
    import_conversation("Family", FAMILY)
    set_exclusions(groups=["Family"])


@pytest.fixture
def get_facts_by_contact(cli):
    """Return a function that maps each contact's name to the texts of their exported facts."""

    def get_facts():
        facts_by_contact = {}
        for row in json.loads(cli("export", "--all").stdout):
            facts_by_contact.setdefault(row["contact"], set()).add(row["fact"])
        return facts_by_contact

    return get_facts


def dump_requests(model):
    return json.dumps([call.body for call in model.calls])


def get_statuses(cli):
    return {row["name"]: row["status"] for row in json.loads(cli("facts", "--dry-run", "--json").stdout)}


def import_group(name, lines, **fields):
    records = [ParsedMessageFactory(sender=sender, body=body) for sender, body in lines]
    return ConversationFactory(name=name, group=True, messages=records, **fields)


def test_each_fact_is_credited_to_its_writer_and_no_other_group_is_sent(
    cli, model, import_conversation, family_group, get_facts_by_contact
):
    import_conversation("Ada", ["I paint"])
    import_conversation("Work", [("Ada", "I dislike my boss"), ("Cy", "I agree")])
    cli("facts")
    assert get_facts_by_contact() == {
        "Ada": {"I live in Oslo", "I do", "I keep hens", "I paint"},
        "Noor": {"I have a secret, do you know it?"},
        "Gran": {"I keep bees, do you?"},
    }
    assert "boss" not in dump_requests(model)
    assert "I agree" not in dump_requests(model)


def test_an_excluded_member_is_not_even_context_and_is_read_once_allowed(
    cli, model, family_group, set_exclusions, get_facts_by_contact
):
    set_exclusions("Noor", groups=["Family"])
    assert get_statuses(cli)["Family: Noor"].startswith('left out: excluded by "Noor"')
    assert "secret" not in cli("facts", "--dry-run", "--conversation", "Family").stdout
    cli("facts")
    assert "secret" not in dump_requests(model)
    assert set(get_facts_by_contact()) == {"Ada", "Gran"}
    model.calls.clear()
    set_exclusions(groups=["Family"])
    cli("facts")
    assert model.sent_lines == ["I have a secret, do you know it?"]
    set_exclusions("Noor", groups=["Family"])
    assert set(get_facts_by_contact()) == {"Ada", "Gran"}


@pytest.mark.parametrize(
    "change", [{"entries": ["Noor"], "groups": ["Family"]}, {"entries": [], "groups": []}]
)
def test_a_settings_change_during_a_run_applies_from_the_next_request(
    cli, model, family_group, set_exclusions, monkeypatch, change
):
    monkeypatch.setattr("msgbrowse.services.extraction.guard.REFRESH_INTERVAL_SECONDS", 0)

    def change_settings_and_reply(call):
        set_exclusions(*change["entries"], groups=change["groups"])
        return echo_first_person_lines(call)

    model.enqueue_replies(change_settings_and_reply)
    assert 'Stopped sending "Family"' in cli("facts", "--batch-size", 1, "--concurrency", 1).stderr
    assert "secret" not in dump_requests(model)
    set_exclusions("Noor", groups=["Family"])
    cli("facts")
    assert {"I live in Oslo", "I do", "I keep hens", "I keep bees, do you?"} == set(model.sent_lines)
    assert "secret" not in dump_requests(model)


def test_ambiguous_members_are_omitted(cli, model, uow_factory, set_exclusions):
    ConversationFactory(name="Jo", native_id="1")
    ConversationFactory(name="Jo", native_id="2")
    lines = [("Sam", "I sing, do you?"), ("Kit", "I drum"), ("Jo", "I hum, do you?"), ("Kit", "I do")]
    import_group("Band", lines, sender_ids={"Sam": {"7", "8"}})
    set_exclusions(groups=["Band"])
    left_out = {name for name, status in get_statuses(cli).items() if "cannot be told from another" in status}
    assert left_out == {"Band: Sam", "Band: Jo"}
    cli("facts", "--conversation", "Band")
    assert model.sent_lines == ["I drum", "I do"]
    assert "do you?" not in dump_requests(model)


def test_a_line_is_read_once_and_quoted_once_at_most(cli, model, import_conversation, set_exclusions):
    lines = [(f"Member{n // 2 % 5}", f"Is this line {n}?") for n in range(40)]
    import_conversation("Club", lines[:25])
    set_exclusions(groups=["Club"])
    cli("facts", "--batch-size", 3)
    import_conversation("Club", lines)
    cli("facts", "--batch-size", 3)
    assert Counter(model.sent_lines) == Counter(body for _, body in lines)
    assert max(dump_requests(model).count(body) for _, body in lines) == 2
    model.calls.clear()
    cli("facts")
    assert model.calls == []


def test_a_groups_facts_are_hidden_while_it_is_not_in_facts_groups(
    cli, model, family_group, set_exclusions, get_facts_by_contact
):
    cli("facts")
    before = get_facts_by_contact()
    model.calls.clear()
    set_exclusions()
    assert get_facts_by_contact() == {}
    assert json.loads(cli("contacts", "show", "Gran", "--all", "--json").stdout)["facts"] == []
    set_exclusions(groups=["Family"])
    cli("facts")
    assert (get_facts_by_contact(), model.calls) == (before, [])


def test_a_reset_keeps_what_a_member_said_under_each_of_two_labels(
    cli, model, uow_factory, set_exclusions, get_facts_by_contact
):
    lines = [("Kit", "I drum"), ("Cy", "Good"), ("Kit Lee", "I sing")]
    import_group("Band", lines, sender_ids={"Kit": {"7"}, "Kit Lee": {"7"}})
    set_exclusions(groups=["Band"])
    cli("facts", "--concurrency", 1)
    assert get_facts_by_contact() == {"Kit": {"I drum", "I sing"}}
    model.enqueue_replies(
        echo_first_person_lines, lambda call: model.released.wait(0.05) or echo_first_person_lines(call)
    )  # so that each is stored by itself
    cli("facts", "--reset", "--concurrency", 1)
    assert get_facts_by_contact() == {"Kit": {"I drum", "I sing"}}


def test_a_member_who_turns_out_to_be_a_namesake_is_read_again(
    cli, model, uow_factory, set_exclusions, get_facts_by_contact
):
    ConversationFactory(name="Sam")
    cli("contacts", "rename", "Sam", "Sam Ito")
    band = import_group("Band", [("Sam", "I sing"), ("Kit", "Good")], native_id="9")
    set_exclusions(groups=["Band"])
    cli("facts")
    assert get_facts_by_contact() == {"Sam Ito": {"I sing"}}
    records = [
        ParsedMessageFactory(ts=m.ts, sender=m.sender, body=m.body) for m in list_stored_messages(band)
    ]
    ConversationFactory(name="Band", group=True, native_id="9", messages=records, sender_ids={"Sam": {"8"}})
    cli("facts")
    assert get_facts_by_contact() == {"Sam": {"I sing"}}


def test_marking_an_excluded_member_s_group_as_direct_does_not_send_it(
    cli, model, uow_factory, set_exclusions
):
    ConversationFactory(name="Noor")
    import_group("Notices", [("Noor", "I have a secret")])
    cli("contacts", "rename", "Noor", "Doctor")
    set_exclusions("Doctor")
    cli("conversations", "mark", "Notices", "direct")
    cli("facts")
    cli("conversations", "mark", "Notices", "group")
    set_exclusions("Doctor", groups=["Notices"])
    cli("facts")
    assert model.calls == []


@pytest.mark.parametrize("how", ["exclusion", "mark", "prune", "list"])
def test_a_reset_forgets_what_is_no_longer_read(
    cli, model, import_conversation, set_exclusions, list_fact_texts, how
):
    import_conversation(
        "Ada", ["Hello", "I paint"] if how != "list" else [("Ada", "I paint"), ("Cy", "Good")]
    )
    set_exclusions(groups=["Ada"] * (how == "list"))
    cli("facts")
    assert list_fact_texts() == ["I paint"]
    set_exclusions(*["Ada"] * (how == "exclusion"))
    if how == "mark":
        cli("conversations", "mark", "Ada", "group")
    elif how == "prune":
        import_conversation("Ada", ["Hello"], "--prune")
    cli("facts", "--reset")
    assert list_fact_texts() == []


def test_a_reset_that_fails_midway_spares_the_members_it_never_reached(
    cli, model, family_group, get_facts_by_contact
):
    cli("facts")
    before = get_facts_by_contact()
    model.enqueue_replies(echo_first_person_lines)
    model.default = build_error_response(401)
    cli("facts", "--reset", "--concurrency", 1, code=1)
    assert get_facts_by_contact() == before


@pytest.mark.parametrize(
    ("entry", "sent"), [("family", ["I sing"]), ("Family 💼", ["I type"]), ("band", ["I drum"])]
)
def test_an_emoji_distinguishes_two_groups_but_is_optional(
    cli, model, uow_factory, set_exclusions, entry, sent
):
    for name, line in (("Family", "I sing"), ("Family 💼", "I type"), ("Band 🎸", "I drum")):
        import_group(name, [("Kit", line)])
    set_exclusions(groups=[entry])
    cli("facts")
    assert model.sent_lines == sent
