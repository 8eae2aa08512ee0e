"""`make run` with the real import and facts commands, against a scripted endpoint."""

import io
import os
import re
import signal
import subprocess
import sys
import urllib.request
from contextlib import contextmanager, suppress
from threading import Event
from types import SimpleNamespace

import pytest

from msgbrowse.scoring.models import ENCODER
from scripts import run

ARCHIVE = str(run.CHECKOUT / "demo")
TIMEOUT_SECONDS = 120


@pytest.fixture
def mock_processes(monkeypatch):
    """Replaces child processes, and lists the arguments of each. `commands.handler` runs one and returns its code."""
    state = SimpleNamespace(started=[], handler=lambda arguments: 0, serve_output="Serving on URL\n")

    @contextmanager
    def start_process(*command, stdout=None):
        arguments = " ".join(map(str, command[3:])) if command[2] == "msgbrowse" else "pip"
        state.started.append(arguments.removesuffix(" --open").removesuffix(f" {ARCHIVE}"))
        is_server = arguments.startswith("serve")
        exit_code = int(not state.serve_output) if is_server else state.handler(command[3:])
        yield SimpleNamespace(
            stdout=io.StringIO(state.serve_output), wait=lambda: exit_code, returncode=exit_code
        )

    monkeypatch.setattr(run, "start_process", start_process)
    return state


@pytest.fixture
def make_run(cli, mock_processes, monkeypatch):
    """Runs with `answer` typed at a terminal, or with no terminal. Returns each command's output."""

    def run_with_answer(answer=None):
        outputs = {}

        def run_in_process(arguments):
            outputs[" ".join(arguments)] = cli(*arguments).output
            return 0

        def type_answer(_):
            assert answer is not None and "facts --dry-run" in outputs
            if isinstance(answer, str):
                return answer
            raise answer

        mock_processes.handler = run_in_process
        monkeypatch.setattr("builtins.input", type_answer)
        for stream in (sys.stdin, sys.stdout):
            monkeypatch.setattr(stream, "isatty", lambda: answer is not None)
        assert run.main(ARCHIVE) == 0
        assert mock_processes.started[:2] == ["import", "serve"]
        return outputs

    return run_with_answer


@pytest.mark.parametrize("answer", [None, "", "n", "yes, but not Ada", EOFError, KeyboardInterrupt])
def test_without_a_yes_a_cloud_model_gets_nothing(make_run, model, monkeypatch, capsys, sql, answer):
    monkeypatch.setenv("MSGBROWSE_LLM_CHAT_MODEL", "gpt-oss:120b-cloud")
    outputs = make_run(answer)
    assert not model.calls
    assert sql("SELECT name FROM conversations")[0][0] in outputs["facts --dry-run"]
    assert answer is KeyboardInterrupt or "msgbrowse facts" in capsys.readouterr().err


def test_another_host_needs_a_yes_too(mock_processes, monkeypatch):
    monkeypatch.setenv("MSGBROWSE_LLM_BASE_URL", "https://models.invalid/v1")
    monkeypatch.setattr(sys.stdin, "isatty", lambda: False)
    run.main(ARCHIVE)
    assert mock_processes.started == ["import", "serve", "facts --dry-run"]


def test_a_yes_sends(make_run, model, monkeypatch):
    monkeypatch.setenv("MSGBROWSE_LLM_CHAT_MODEL", "gpt-oss:120b-cloud")
    make_run(" Yes ")
    assert model.calls


def test_a_local_model_needs_no_question(make_run, model):
    assert "facts --dry-run" not in make_run()
    assert model.calls


def test_without_a_configured_model_the_built_in_one_starts_after_the_reader(mock_processes):
    assert run.main(ARCHIVE) == 0
    assert mock_processes.started == ["import", "serve", "pip", "facts --local --shortlist"]


def test_a_configured_model_gets_the_shortlist_once_the_encoder_is_installed(
    mock_processes, model, monkeypatch
):
    ENCODER.directory.mkdir(parents=True)
    run.main(ARCHIVE)
    assert mock_processes.started == ["import", "serve", "facts --shortlist"]


def test_nothing_is_downloaded_if_the_reader_cannot_start(mock_processes):
    mock_processes.serve_output = ""
    assert run.main(ARCHIVE) == 1
    assert mock_processes.started == ["import", "serve"]


@pytest.mark.skipif(os.name == "nt", reason="uses process groups")
@pytest.mark.parametrize(
    ("stop", "expected_exit_code"),
    [(lambda pid: os.killpg(pid, signal.SIGINT), 0), (lambda pid: os.kill(pid, signal.SIGTERM), 143)],
    ids=["Ctrl-C", "SIGTERM"],
)
def test_the_reader_answers_during_extraction_and_one_signal_ends_both(
    database, model, monkeypatch, stop, expected_exit_code
):
    request_arrived, test_finished = Event(), Event()

    def block_request(_):
        request_arrived.set()
        test_finished.wait(TIMEOUT_SECONDS)
        return "[]"

    model.enqueue_replies(block_request)
    monkeypatch.setenv("MSGBROWSE_LISTEN_ADDR", "127.0.0.1:0")
    with subprocess.Popen(
        [sys.executable, run.__file__, ARCHIVE],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits SIG_IGN
    ) as process:
        try:
            address = next(
                match[1] for line in process.stdout if (match := re.match(r"Serving on (\S+)", line))
            )
            assert request_arrived.wait(TIMEOUT_SECONDS)
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as response:
                assert "Maya" in response.read().decode()
            stop(process.pid)
            output, _ = process.communicate(
                timeout=TIMEOUT_SECONDS
            )  # returns once no child holds the pipe open
        finally:
            test_finished.set()
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == expected_exit_code and "Traceback" not in output
