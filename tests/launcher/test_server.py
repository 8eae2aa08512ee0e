"""`msgbrowse model` as a real process, with a fake llama-server."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import gguf
import pytest

from msgbrowse.errors import UserError
from msgbrowse.launcher import embedded, server
from msgbrowse.launcher.chat_template import build_dateless_template
from msgbrowse.launcher.local_model import build_server_config

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the fake server is a script")

FAKE_SERVER_SOURCE = """
import json, os, sys
from http.server import BaseHTTPRequestHandler, HTTPServer
if "--help" in sys.argv:
    sys.exit(print("--cors-origins"))
get_option = lambda name: sys.argv[sys.argv.index(name) + 1]
if open(get_option("--model"), "rb").read(4) != b"GGUF":
    sys.exit("0.00.161.053 E invalid magic\\nexiting")
with open(get_option("--model") + ".start", "w") as record:
    config_home = os.environ["XDG_CONFIG_HOME"]
    json.dump({"command": " ".join(sys.argv), "variables": list(os.environ), "config_home": config_home}, record)
statuses = iter([503])
class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        print("a private message\\n" * 10000, file=sys.stderr)  # more than a pipe's buffer
        self.send_response(next(statuses, 200))
        self.end_headers()
HTTPServer((get_option("--host"), int(get_option("--port"))), Handler).serve_forever()
"""
DATED_TEMPLATE = r"""{%- set today = strftime_now("%d %B %Y") -%}{{- "Today Date: " ~ today ~ "\n" -}}turns"""


@pytest.fixture
def executable(tmp_path, monkeypatch):
    path = tmp_path / "llama-server"
    path.write_text(f"#!{sys.executable}{FAKE_SERVER_SOURCE}")
    path.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    return path


@pytest.fixture
def weights_path(tmp_path):
    return write_header(tmp_path / "my model.gguf", DATED_TEMPLATE)


def write_header(path, chat_template):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_chat_template(chat_template)
    writer.add_eos_token_id(1)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def build_model_command(weights_path, port, *options):
    return [sys.executable, "-m", "msgbrowse", "model", "--name", weights_path, "--port", str(port), *options]


def test_model_serves_privately_and_stops_its_server(executable, weights_path, tmp_path, monkeypatch):
    monkeypatch.setenv("LLAMA_ARG_LOG_FILE", "prompts.log")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "llama.cpp").mkdir()
    (tmp_path / "llama.cpp/config.ini").write_text("log-file = prompts.log")
    port = server.find_free_port()
    with subprocess.Popen(
        build_model_command(weights_path, port), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        output = ""
        while "chat_model" not in output and (line := process.stdout.readline()):
            output += line
        process.terminate()
        output += process.stdout.read()
    assert f"base_url: http://127.0.0.1:{port}/v1\n  chat_model: {weights_path}" in output
    assert "private message" not in output
    assert server.find_free_port(port) == port
    startup = json.loads(weights_path.with_suffix(".gguf.start").read_text())
    assert "LLAMA_ARG_LOG_FILE" not in startup["variables"]
    assert "OMP_WAIT_POLICY" in startup["variables"]
    assert not Path(startup["config_home"], "llama.cpp/config.ini").exists()
    for option in (
        "--host 127.0.0.1",
        "--parallel 4 --ctx-size 16384",
        "--no-kv-unified",
        "--reasoning off",
        "--no-slots",
        "--no-webui",
        f"--cors-origins http://127.0.0.1:{port}",
        "--chat-template {%- set today = '' -%}turns",
    ):
        assert option in startup["command"]


def test_download_starts_no_server(executable, weights_path):
    command = build_model_command(weights_path, server.find_free_port(), "--download")
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert str(weights_path) in result.stderr
    assert not weights_path.with_suffix(".gguf.start").exists()


def test_the_default_is_the_model_that_the_settings_expect_on_that_port(executable, cli, configure):
    port = server.find_free_port(0)
    configure(f"llm: {{base_url: 'http://127.0.0.1:{port}/v1', chat_model: missing.gguf}}")
    assert "missing.gguf" in cli("model", "--port", port, code=1).stderr


def test_damaged_weights_produce_a_one_line_error(executable, weights_path):
    weights_path.write_text("<html>")
    command = build_model_command(weights_path, server.find_free_port(), "--quiet")
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert f"could not load {weights_path} (invalid magic)" in result.stderr


def test_a_busy_port_is_refused_before_the_weights_are_resolved(executable):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = build_model_command("missing.gguf", listener.getsockname()[1])
        result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1 and "Choose another with --port" in result.stderr


def test_an_old_llama_server_falls_back_to_the_package(executable, monkeypatch):
    assert server.find_server_executable() == str(executable)
    executable.write_text(f"#!{sys.executable}\nprint('--port')")
    assert server.find_server_executable() is None
    monkeypatch.setattr(server, "find_spec", lambda _: None)
    with pytest.raises(UserError, match=r"too old.*\[local\]"):
        server.find_server_executable()
    executable.unlink()
    with pytest.raises(UserError, match=r"not installed.*\[local\]"):
        server.find_server_executable()


def test_a_system_wide_llama_config_forces_the_packaged_server(executable, tmp_path, monkeypatch):
    monkeypatch.setattr(server, "SYSTEM_CONFIG_PATH", tmp_path / "config.ini")
    (tmp_path / "config.ini").write_text("log-file = prompts.log")
    assert server.find_server_executable() is None
    monkeypatch.setattr(server, "find_spec", lambda _: None)
    with pytest.raises(UserError, match=r"would apply .*config\.ini"):
        server.find_server_executable()


def test_the_packaged_server_has_the_same_restrictions(weights_path):
    params = embedded.build_params(build_server_config("name", weights_path, 9001))
    assert (params.hostnames, params.cors_origins) == (["127.0.0.1"], "http://127.0.0.1:9001")
    assert not (params.ui or params.endpoint_slots or params.kv_unified or params.enable_reasoning)
    assert not params.path_prompts_log_dir
    assert params.n_ctx / params.n_parallel == 4096
    assert "Today" not in params.chat_template and params.chat_template.endswith("turns")


@pytest.mark.parametrize(("allowed_cpu_count", "expected"), [(3, 3), (8, -1)])
def test_threads_follow_a_restricted_cpu_affinity(weights_path, monkeypatch, allowed_cpu_count, expected):
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    monkeypatch.setattr(os, "process_cpu_count", lambda: allowed_cpu_count)
    params = embedded.build_params(build_server_config("name", weights_path, 9001))
    assert params.cpuparams.n_threads == params.cpuparams_batch.n_threads == expected


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("Date: {{ strftime_now('%B %d, %Y') }} é", "Date: {{ '' }} é"),
        ("{{ messages }}", None),
    ],
)
def test_only_a_template_with_a_date_is_replaced(tmp_path, template, expected):
    assert build_dateless_template(write_header(tmp_path / "model.gguf", template)) == expected
