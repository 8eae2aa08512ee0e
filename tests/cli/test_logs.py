"""The --verbose log helps with a bug report, and contains nothing private."""

import logging

from msgbrowse.cli.common import AppContext
from msgbrowse.cli.logs import LOG_FILE_NAME, enable_verbose_log
from msgbrowse.web import create_app
from tests.factories import write_signal_export
from tests.model_server import build_error_response, echo_first_person_lines


def test_the_log_has_diagnostics_but_no_text_names_paths_or_keys(cli, configure, model, data_dir, tmp_path):
    configure(
        "password: secret-password\nowner_names: [SecretOwner]\n"
        "llm: {api_key: sk-secret, extra_body: {user: secret-account}}\n"
        "journal: {exclude_conversations: [SecretBen]}"
    )
    export = write_signal_export(tmp_path / "secret-export", "SecretAda", ["I keep secret bees"])
    write_signal_export(export, "SecretBen", ["I have a secret"])
    model.enqueue_replies(
        lambda call: build_error_response(500, f"{call.body} {call.headers}"),
        build_error_response(400, "secret", param="temperature"),
        echo_first_person_lines,
    )
    log = ""
    for arguments, code in [
        (["import", export], 0),
        (["facts"], 0),
        (["search", "secret"], 0),
        (["contacts", "show", "SecretNobody"], 1),
        (["import", tmp_path / "secret-typo"], 1),
        (["backup", tmp_path / "secret.backup"], 0),
        (["restore", tmp_path / "secret.backup", "--yes"], 0),
    ]:
        stderr = cli("--verbose", *arguments, code=code).stderr
        command_log = (data_dir / LOG_FILE_NAME).read_text()
        assert f"running {arguments[0]}" in command_log
        assert set(command_log.splitlines()) <= set(stderr.splitlines())
        log += command_log

    assert model.sent_lines[-1] == "I keep secret bees"
    for expected in (
        "SQLite 3.",
        "1 exclusions",
        "{'signal': 2}",
        "HTTP 500",
        "Reply after",
        "NotFoundError raised in msgbrowse.cli",
    ):
        assert expected in log
    assert "secret" not in log.lower() and str(tmp_path) not in log


def test_web_requests_and_crashes_are_logged_without_urls_or_messages(database, data_dir):
    app = create_app(None, data_dir)

    @app.get("/crash/<name>")
    def crash(name):
        raise KeyError(name)

    with enable_verbose_log(AppContext(None, data_dir), "serve"):
        for url in ("/search?q=secret", "/secret", "/crash/secret"):
            app.test_client().get(url)
    log = (data_dir / LOG_FILE_NAME).read_text()
    assert "/search: HTTP 200" in log and "/crash/<name>: HTTP 500" in log and "KeyError raised in" in log
    assert "secret" not in log


def test_nothing_is_logged_without_the_option(cli, data_dir):
    assert "INFO" not in cli("conversations").stderr
    assert not (data_dir / LOG_FILE_NAME).exists()
    cli("--verbose", "conversations")
    assert logging.getLogger("msgbrowse").handlers == []


def test_invalid_settings_are_logged_to_stderr(cli, configure):
    configure("lm: {}")
    assert "UserError raised in" in cli("--verbose", "conversations", code=1).stderr
