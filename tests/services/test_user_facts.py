import pytest


def test_a_user_fact_is_exported_with_its_origin_and_its_topics_category(cli, ada):
    cli("fact", "add", "Ada", "  Allergic to\nwalnuts ", "--topic", "allergy")
    (fact,) = ada.get_facts().values()
    assert (fact["fact"], fact["category"], fact["status"]) == ("Allergic to walnuts", "health", "current")
    exported = cli("export", "--format", "json").stdout
    assert '"origin": "user"' in exported and '"topic": "allergy"' in exported


def test_a_user_fact_survives_reset_merge_and_split_and_is_never_sent(cli, ada, phone_contact, model):
    cli("fact", "add", phone_contact.contact_id, "Keeps quokkas", "--category", "personal")
    cli("contacts", "merge", ada.contact_id, phone_contact.contact_id)
    cli("facts", "--reset")
    assert ada.get_statuses()["Keeps quokkas"] == "current"
    cli("contacts", "split", phone_contact.conversation.id)
    assert "Keeps quokkas" in phone_contact.get_statuses() and "Keeps quokkas" not in ada.get_statuses()
    assert model.calls and "quokka" not in repr(model.calls)


def test_adding_the_text_of_a_dismissed_fact_makes_it_user_written(cli, ada, sql):
    ada.add_fact(2020, "Keeps bees")
    ada.correct_fact("Keeps bees", "dismiss")
    cli("fact", "add", "Ada", "keeps bees")
    assert ada.get_statuses() == {"Keeps bees": "current"}
    assert sql("SELECT own FROM fact_decisions") == [(1,)]


def test_adding_does_not_undo_or_duplicate_an_edit(cli, ada):
    ada.add_fact(2020, "Keeps bees")
    ada.correct_fact("Keeps bees", "edit", "--text", "Keeps wasps")
    assert "Keeps wasps" in cli("fact", "add", "Ada", "Keeps bees", code=1).output
    cli("fact", "add", "Ada", "Keeps wasps")
    assert ada.get_statuses() == {"Keeps wasps": "current"}


@pytest.mark.parametrize("text", [" ", "x" * 1001])
def test_blank_or_overlong_text_is_rejected(cli, ada, text):
    assert "1 to 1000 characters" in cli("fact", "add", "Ada", text, code=1).output


def test_a_fact_about_an_excluded_contact_is_rejected(cli, ada, set_exclusions, sql):
    set_exclusions("Ada")
    assert "journal.exclude_conversations" in cli("fact", "add", "Ada", "Keeps bees", code=1).output
    assert sql("SELECT * FROM contact_facts") == []
