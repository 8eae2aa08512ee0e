"""Properties of every command, and the `doctor` command."""

import json
import re
import subprocess
import sys

import pytest

from scripts import command_reference
from tests.factories import ConversationFactory, write_signal_export
from tests.model_server import build_error_response


def test_the_command_reference_is_current():
    assert command_reference.PAGE_PATH.read_text(encoding="utf-8") == command_reference.render_page(), (
        "run `make docs`"
    )


def test_every_command_has_examples():
    assert [
        c.command_path for c in command_reference.walk_contexts() if "Examples:" not in c.get_help()
    ] == []


def test_help_lists_one_import_command_and_the_others_still_work(cli):
    assert re.findall(r"^  (\S*import) ", cli("--help").stdout, re.MULTILINE) == ["import"]
    for source in ("signal", "whatsapp", "imessage", "telegram", "messenger", "instagram", "sms", "jsonl"):
        assert "Nothing to import" in cli(f"{source}-import", code=1).stderr
        assert command_reference.render_page().count(f"`{source}-import`") == 1


def test_help_loads_nothing_heavy():
    script = "import sys, msgbrowse.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"sqlalchemy", "flask", "pydantic", "requests", "rich", "yaml"} & set(loaded)


def test_a_data_directory_that_cannot_be_created_is_a_plain_error(cli, tmp_path):
    (tmp_path / "file").write_text("")
    assert (
        "Check the path" in cli("--data-dir", tmp_path / "file" / "data", "contacts", "list", code=1).stderr
    )


@pytest.fixture
def run_doctor(cli):
    def run_doctor(*options, code=0):
        rows = json.loads(cli("doctor", "--json", *options, code=code).stdout)
        return {row["check"]: row["detail"] for row in rows if row["state"] == "problem"}

    return run_doctor


def test_doctor_calls_the_endpoint_only_when_asked(run_doctor, model, uow_factory):
    ConversationFactory(name="Ada")
    assert run_doctor() == {} and model.calls == []
    assert run_doctor("--check-llm") == {}
    assert model.sent_lines == ["This is a connection test."]


def test_doctor_reports_every_mistake_at_once(run_doctor, configure, uow_factory, model):
    ConversationFactory(name="Ada")
    configure("listen_addr: 0.0.0.0:8787\narchive_root: nowhere\njournal: {exclude_conversations: [Adah]}")
    model.default = build_error_response(404, "model 'x' not found")
    problems = run_doctor("--check-llm", code=1)
    assert list(problems) == ["exclude list", "signal export", "address", "model"]
    assert '"Ada"' in problems["exclude list"] and "It offers: scripted" in problems["model"]


def test_doctor_notices_an_export_that_has_moved(cli, tmp_path):
    export = write_signal_export(tmp_path / "export", "Ada", ["hi"])
    cli("import", export)
    assert "has moved" not in cli("doctor").output
    moved = export.rename(tmp_path / "elsewhere")
    assert "has moved" in " ".join(cli("doctor").output.split())
    cli("import", moved)
    assert "moved" not in cli("doctor").output


def test_doctor_reports_broken_settings(run_doctor, configure):
    configure("lm: {}")
    assert "unknown setting" in run_doctor(code=1)["settings"]


@pytest.mark.parametrize(
    ("command", "code"),
    [
        (["import"], 1),
        (["backup"], 1),
        (["sync", "--forget"], 1),
        (["export", "--format", "markdown", "--into"], 0),
    ],
)
def test_a_tilde_that_names_no_user_is_part_of_the_path(cli, monkeypatch, tmp_path, command, code):
    monkeypatch.chdir(tmp_path)
    assert "~$draft" in cli(*command, "~$draft/chat", code=code).output


def test_doctor_checks_remembered_exclude_entries(cli, run_doctor, monkeypatch, uow_factory):
    ConversationFactory(name="Ada")
    with monkeypatch.context() as patch:
        patch.setenv("MSGBROWSE_JOURNAL_EXCLUDE_CONVERSATIONS", "Ada,Adah")
        cli("conversations")
    assert '"Adah" is remembered' in run_doctor(code=1)["exclude list"]
    cli("contacts", "include", "Adah")
    assert "Conversations left out: 1" in cli("doctor").stdout
