import json

import pytest

from tests.factories import (
    ConversationFactory,
    FactFactory,
    ParsedMessageFactory,
    list_stored_messages,
    store_fact_link,
)


@pytest.fixture
def set_exclusions(configure):
    """Return a function that sets the exclude list and facts.groups."""

    def write(*entries, groups=()):
        settings = {"journal": {"exclude_conversations": entries}, "facts": {"groups": groups}}
        configure(json.dumps(settings, ensure_ascii=False))

    return write


@pytest.fixture
def create_person(cli, sql, uow_factory):
    """Return a class whose instances import one contact, and add, link and correct that contact's facts."""

    class Person:
        """A conversation with one message a year, from 2020 to 2024."""

        def __init__(self, name, source="signal"):
            records = [
                ParsedMessageFactory(ts=f"{year}-05-01T10:00:00", sender=name) for year in range(2020, 2025)
            ]
            self.conversation = ConversationFactory(name=name, source=source, messages=records)
            self.messages = dict(enumerate(list_stored_messages(self.conversation), 2020))

        @property
        def contact_id(self):
            return sql("SELECT contact_id FROM conversations WHERE id = ?", self.conversation.id)[0][0]

        def add_fact(self, year, text, topic=None, checked=False, until=None, **fields):
            FactFactory(message=self.messages[year], text=text, **fields)
            sql("UPDATE contact_facts SET topic = coalesce(?, topic) WHERE fact = ?", topic, text)
            verdict = "scripted" if checked else None, until, self.messages[year].id, self.get_fact_id(text)
            sql(
                "UPDATE fact_sightings SET checked_by = ?, until = ? WHERE message_id = ? AND fact_id = ?",
                *verdict,
            )

        def get_fact_id(self, text):
            query = "SELECT id FROM contact_facts WHERE contact_id = ? AND lower(fact) = lower(trim(?))"
            return sql(query, self.contact_id, text)[0][0]

        def link(self, a, b, relation):
            store_fact_link(self.get_fact_id(a), self.get_fact_id(b), relation)

        def correct_fact(self, text, action, *flags):
            cli("fact", action, self.get_fact_id(text), *flags)

        def get_page(self):
            return json.loads(cli("contacts", "show", self.contact_id, "--all", "--json").stdout)

        def get_facts(self):
            return {fact["fact"]: fact for fact in self.get_page()["facts"]}

        def get_statuses(self):
            return {text: fact["status"] for text, fact in self.get_facts().items()}

    return Person


@pytest.fixture
def ada(create_person):
    return create_person("Ada")


@pytest.fixture
def phone_contact(create_person):
    return create_person("+12025550111", "imessage")
