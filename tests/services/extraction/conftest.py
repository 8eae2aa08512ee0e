import json

import pytest

from msgbrowse.scoring.encoder import MessageScore, TopicScore
from msgbrowse.scoring.inputs import RELATION_LABELS
from tests.factories import write_signal_export


@pytest.fixture
def import_conversation(cli, tmp_path):
    """Return a function that imports one Signal conversation. See `write_signal_export` for `lines`."""

    def run_import(name, lines, *flags):
        cli("signal-import", write_signal_export(tmp_path / "signal", name, lines), *flags)

    return run_import


@pytest.fixture
def list_fact_texts(sql):
    """Return a function that lists the texts of the stored facts, in ID order."""
    return lambda: [text for (text,) in sql("SELECT fact FROM contact_facts ORDER BY id")]


@pytest.fixture
def list_cursor_bodies(sql):
    """Return a function that lists the body of the message at each extraction cursor."""
    query = "SELECT body FROM fact_state JOIN messages ON hash = last_message_hash ORDER BY 1"
    return lambda: [body for (body,) in sql(query)]


@pytest.fixture
def make_filler_lines():
    """Return a function that generates message bodies without a fact."""
    return lambda count: [f"note {number}" for number in range(count)]


@pytest.fixture
def export_facts(cli):
    """Return a function that maps each fact's text to its exported row."""
    return lambda: {row["fact"]: row for row in json.loads(cli("export", "--all").stdout)}


@pytest.fixture
def list_queued_bodies(sql):
    """Return a function that lists the bodies of the messages queued for extraction, in import order."""
    return lambda: [
        body for (body,) in sql("SELECT body FROM fact_skips JOIN messages ON id = message_id ORDER BY id")
    ]


class ScriptedEncoder:
    """Scores by keyword: a message with "I " holds a statement, and a fact is supported if its last word is cited."""

    relation = "changed"  # of every pair

    def __init__(self):
        self.scored_texts = []

    def score_messages(self, messages):
        self.scored_texts += [text for text, _ in messages]
        scores = (0.99 if "I " in text else 0.5 if "maybe" in text else 0.001 for text, _ in messages)
        return [MessageScore(statement=score, core=score) for score in scores]

    def classify_topics(self, facts):
        return [
            TopicScore(
                topic="home" if "live" in fact.lower() else "wish" if "Wants" in fact else "hobby",
                lasting=0.99,
            )
            for fact in facts
        ]

    def verify_facts(self, cases):
        supports = (0.999 if fact.split()[-1] in text else 0.0001 for fact, text, _ in cases)
        return [{"right": support, "passing": 0, "unsupported": 1 - support} for support in supports]

    def relate_facts(self, pairs):
        return [dict.fromkeys(RELATION_LABELS, 0) | {self.relation: 1} for _ in pairs]


class ScriptedVerifier(ScriptedEncoder):
    """Judges as the scripted encoder does, except that it rejects a message with "dreamt"."""

    def __init__(self):
        self.cases = []

    def verify_facts(self, cases):
        self.cases += cases
        return super().verify_facts(
            [(fact, "" if "dreamt" in text else text, line) for fact, text, line in cases]
        )


@pytest.fixture
def verifier(monkeypatch):
    """Install a scripted verifier."""
    scripted = ScriptedVerifier()
    monkeypatch.setattr("msgbrowse.services.extraction.run.load_verifier", lambda: scripted)
    return scripted


@pytest.fixture
def encoder(monkeypatch, verifier):
    """Install a scripted encoder, and the scripted verifier."""
    scripted = ScriptedEncoder()
    monkeypatch.setattr("msgbrowse.services.extraction.run.load_installed_encoder", lambda: scripted)
    return scripted
