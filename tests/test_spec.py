"""The six scenarios of the specification, through the real commands and pages."""

import hashlib
import json

import pytest

from msgbrowse.web import create_app
from tests.factories import write_signal_export
from tests.model_server import build_fact


@pytest.fixture
def import_signal(cli, tmp_path):
    return lambda name, *lines: cli("signal-import", write_signal_export(tmp_path / "signal", name, lines))


@pytest.fixture
def get_page(database, data_dir):
    def get(path):
        response = create_app(None, data_dir).test_client().get(path, follow_redirects=True)
        assert response.status_code == 200
        return response.text

    return get


def test_extraction_is_explicit(cli, import_signal, get_page, model, sql):
    import_signal("Ada", "I keep bees")
    get_page("/")
    get_page("/c/1")
    assert model.calls == []

    cli("facts")
    assert {call.body["model"] for call in model.calls} == {"scripted"}
    assert sql("SELECT fact, model FROM contact_facts") == [("I keep bees", "scripted")]


def test_lenient_parse_with_provenance(cli, import_signal, model, sql):
    import_signal("Ada", "I keep bees", "I work as a pilot", "Good night")
    extracted_facts = [build_fact("Keeps bees", 1, "hobbies"), build_fact("Works as a pilot", 99, "work")]
    model.enqueue_replies(f"Here you are:\n```json\n{json.dumps(extracted_facts)}\n```")
    cli("facts")
    assert sql(
        "SELECT fact, category, source, body FROM contact_facts f "
        "JOIN messages ON hash = source_message_hash AND ts = source_ts ORDER BY f.id"
    ) == [
        ("Keeps bees", "other", "signal", "I keep bees"),
        ("Works as a pilot", "work", "signal", "Good night"),
    ]


def test_merged_contact_has_a_single_fact_set(cli, import_signal, get_page, model, sql, tmp_path):
    import_signal("Ada", "I keep bees")
    (tmp_path / "imessage").mkdir()
    (tmp_path / "imessage" / "+12025550111.txt").write_text(
        "Mar 02, 2024  9:15:00 AM\n+12025550111\nThe bees I keep have swarmed\n\n"
    )
    cli("imessage-import", tmp_path / "imessage")
    cli("contacts", "merge", "Ada", "+12025550111")
    model.enqueue_replies([build_fact("Keeps bees")], [build_fact("  keeps BEES ")])
    cli("facts", "--concurrency", 1)

    assert len(model.extraction_calls) == 2
    assert sql("SELECT fact_hash FROM contact_facts") == [(hashlib.sha256(b"keeps bees").hexdigest(),)]
    assert "Keeps bees" in get_page("/c/1")
    assert "Keeps bees" in get_page("/c/2")


def test_a_rerun_is_a_no_op(cli, import_signal, model, sql):
    import_signal("Ada", "I have a dog named Biscuit", "I have a dog called Biscuit", ("Me", "Lovely"))
    cli("facts")
    before = sql("SELECT * FROM contact_facts")
    model.calls.clear()
    cli("facts")
    assert model.calls == []
    assert sql("SELECT * FROM contact_facts") == before != []


def test_an_excluded_thread_is_never_sent(cli, import_signal, model, sql, configure):
    import_signal("NoorODellPark", "I have a secret")
    import_signal("Ada", "I keep bees")
    configure("journal:\n  exclude_conversations:\n    - Noor O'Dell-Park")
    cli("facts")
    assert "secret" not in str(model.calls)
    assert "Noor" not in str(model.calls)
    assert sql("SELECT fact FROM contact_facts") == [("I keep bees",)]


def test_facts_panel_with_provenance(cli, import_signal, get_page, model, sql):
    import_signal("Ada", "Hello", "I work as a pilot")
    assert "AI-generated" not in get_page("/c/1")

    model.enqueue_replies([build_fact("Works as a pilot", 2, "work")])
    cli("facts")
    ((message_id,),) = sql("SELECT id FROM messages WHERE body = 'I work as a pilot'")
    html = get_page("/c/1")
    assert "Works as a pilot" in html
    assert ">work" in html.lower()
    assert "AI-generated" in html
    assert f'href="/c/1/at/{message_id}' in html
    assert "I work as a pilot" in get_page(f"/c/1/at/{message_id}")
