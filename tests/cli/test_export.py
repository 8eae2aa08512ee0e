import csv
import io
import json

import pytest
import vobject

from msgbrowse.domain.records import RejectionReason
from msgbrowse.errors import UserError
from msgbrowse.services.export.formats import serialize_calendar
from tests.factories import ConversationFactory, FactFactory, ParsedMessageFactory, list_stored_messages

HOSTILE = '=HYPERLINK("http://example.org")\n# <b>[x](y)</b>;\nEND:VCARD'


@pytest.fixture(autouse=True)
def stored_facts(uow_factory):
    ada = list_stored_messages(
        ConversationFactory(
            name="Ada", aliases=["+12025550111"], messages=[ParsedMessageFactory(body=HOSTILE)]
        )
    )
    FactFactory(message=ada[0], text="@risk, of *bees*", category="health")
    FactFactory(message=ada[0], text="A guess", rejection_reason=RejectionReason.UNSUPPORTED)
    FactFactory(message=list_stored_messages(ConversationFactory(name="Ben"))[0], text="Rows")


def test_json_has_the_documented_fields(cli, sql):
    first, second = json.loads(cli("export", "--format", "json").stdout)
    [(hash_, ts)] = sql("SELECT hash, ts FROM messages WHERE id = 1")
    expected = {
        "contact": "Ada",
        "category": "health",
        "source": "signal",
        "quote": HOSTILE,
        "status": "current",
    }
    assert (
        first.items()
        >= (expected | {"source_message_hash": hash_, "source_ts": ts, "supported": True}).items()
    )
    assert second["fact"] == "Rows"


def test_all_adds_the_doubtful_but_never_the_excluded(cli, configure):
    configure("journal: {exclude_conversations: [ben]}")
    rows = json.loads(cli("export", "--all").stdout)
    assert [(row["fact"], row["supported"]) for row in rows] == [
        ("A guess", False),
        ("@risk, of *bees*", True),
    ]
    assert json.loads(cli("export", "--contact", "Ben").stdout) == []
    configure("journal: {exclude_conversations: [benn]}")
    assert cli("export", code=1).stdout == ""


def test_a_fact_whose_message_was_deleted_has_no_quote_or_link(cli, sql):
    sql("DELETE FROM messages")
    assert {(row["quote"], row["link"]) for row in json.loads(cli("export").stdout)} == {(None, None)}


def test_csv_formulas_are_escaped(cli):
    row = next(csv.DictReader(io.StringIO(cli("export", "--format", "csv").stdout)))
    assert (row["fact"], row["quote"]) == ("'@risk, of *bees*", f"'{HOSTILE}")


def test_markdown_syntax_is_escaped(cli):
    lines = cli("export", "--format", "markdown", "--contact", "Ada").stdout.splitlines()
    assert [line for line in lines if line.startswith("#")] == ["# Facts", "## Ada", "### Health"]
    assert r"\# \<b\>\[x\](y)" in lines[-1] and r"\*bees\*" in lines[-2]


@pytest.mark.parametrize(("text", "expected"), [("2019. A year", r"2019\. A year"), ("123) Go", r"123\) Go")])
def test_a_leading_number_does_not_start_a_markdown_list(cli, text, expected):
    [message] = list_stored_messages(ConversationFactory(messages=[ParsedMessageFactory(body=text)]))
    FactFactory(message=message, text=text)
    markdown = cli("export", "--format", "markdown").stdout
    assert f"- {expected} (" in markdown and f"  > {expected}\n" in markdown


def test_the_vcard_carries_the_facts_as_a_note(cli):
    ada, ben = vobject.readComponents(cli("export", "--format", "vcard").stdout)
    assert (ada.fn.value, ada.tel.value, ben.fn.value) == ("Ada", "+12025550111", "Ben")
    assert "AI-generated" in ada.note.value and "Health: @risk, of *bees*" in ada.note.value


def test_an_unmatched_exclude_entry_stops_the_calendar_export(configure, uow_factory):
    configure("journal: {exclude_conversations: [benn]}")
    with uow_factory.begin_read() as uow, pytest.raises(UserError, match="benn"):
        serialize_calendar(uow)
