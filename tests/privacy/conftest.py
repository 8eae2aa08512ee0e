"""Fixtures for the privacy tests, which run real commands on export files."""

import json

import pytest

from tests.model_server import build_fact


@pytest.fixture(autouse=True)
def set_exclusions(configure):
    """Return a function that sets the exclude list and facts.groups. The owner is "Me"."""

    def write_settings(*excluded, groups=()):
        settings = {"journal": {"exclude_conversations": excluded}, "facts": {"groups": groups}}
        configure(json.dumps(settings | {"owner_names": ["Me"]}))

    write_settings()
    return write_settings


@pytest.fixture
def run_facts(cli, model):
    """Return a function that runs `facts` and returns the text of all its requests."""

    def run(*options):
        model.calls.clear()
        cli("facts", *options)
        return json.dumps([call.body for call in model.calls], ensure_ascii=False)

    return run


@pytest.fixture
def extract_every_line(model):
    """Have the model report one fact per message."""
    model.default = lambda call: [build_fact(f"Wrote {line}", n) for n, line in enumerate(call.lines, 1)]


@pytest.fixture
def list_bodies(sql):
    return lambda: [body for (body,) in sql("SELECT body FROM messages WHERE body != '' ORDER BY id")]


@pytest.fixture
def show_contact(cli):
    return lambda contact: json.loads(cli("contacts", "show", contact, "--all", "--json").stdout)
