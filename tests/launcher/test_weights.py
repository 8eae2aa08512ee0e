"""Resolving a model name to a GGUF file, with a mock hub and fakes for llama.cpp's tools."""

import shutil
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import constants as hub_constants

from msgbrowse.errors import UserError
from msgbrowse.launcher import build_tools, native, progress
from msgbrowse.launcher.cache import acquire_model_lock, check_disk_space
from msgbrowse.launcher.weights import resolve_weights

CHECKPOINT_FILES = ["config.json", "model.safetensors"]


@pytest.fixture
def fake_tools(monkeypatch):
    """Records the first word of each external command's description. The command `failing_step` raises `error`."""
    state = SimpleNamespace(
        steps=[], failing_step=None, error=KeyboardInterrupt, has_quantizer=True, has_compiler=False
    )

    def run_command(description, command, work_directory):
        step = description.split()[0]
        state.steps.append(step)
        if step == "Downloading":
            (work_directory / "source.tar.gz").touch()
        if step == "Unpacking":
            (work_directory / "source/vendor/llama.cpp").mkdir(parents=True)
        if step == "Converting":
            command[-1].write_text(f"{command[-3]} of {sorted(file.name for file in command[2].iterdir())}")
        if step == "Quantizing":
            command[2].write_text(f"{command[3]} from {command[1].read_text()}")
        if step == "Compiling":
            Path(command[2], "bin").mkdir(parents=True)
            for target in command[command.index("--target") + 1 :]:
                Path(command[2], "bin", target).touch()
        if step == state.failing_step:
            raise state.error

    monkeypatch.setattr(build_tools, "run_command", run_command)
    monkeypatch.setattr(build_tools, "has_compiler", lambda: state.has_compiler)
    monkeypatch.setattr(shutil, "which", lambda name, **_: name if state.has_quantizer else None)
    set_free_bytes(monkeypatch, 10**12)
    return state


@pytest.fixture
def checkpoint_directory(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "config.json").write_text("{}")
    return tmp_path / "mine"


@pytest.fixture
def cpu_info_path(monkeypatch, tmp_path, fake_tools):
    fake_tools.has_compiler = True
    monkeypatch.setattr(native, "CPU_INFO_PATH", tmp_path / "cpuinfo")
    return tmp_path / "cpuinfo"


def set_free_bytes(monkeypatch, byte_count):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=byte_count))


def resolve_name(name):
    return resolve_weights(str(name), print)


@pytest.mark.parametrize(
    ("name", "repository", "file_names"),
    [
        (
            "HuggingFaceTB/SmolLM3-3B",
            "ggml-org/SmolLM3-3B-GGUF",
            ["SmolLM3-Q4_K_M.gguf", "SmolLM3-Q8_0.gguf"],
        ),
        ("acme/chat", "acme/chat-GGUF", ["chat-q4_0.gguf", "chat-q4_k_m.gguf", "mmproj-chat-q4_0.gguf"]),
        ("acme/chat-GGUF", "acme/chat-GGUF", ["chat.Q4_K_M.gguf", "chat.Q4_0-00001-of-00002.gguf"]),
        ("acme/chat", "acme/chat", ["gguf/chat-q4_0.gguf"]),
    ],
)
def test_a_published_gguf_file_is_downloaded_once(mock_hub, name, repository, file_names):
    mock_hub.add_repository(name, ["model.safetensors"])
    mock_hub.add_repository(repository, sorted(file_names, reverse=True))
    assert resolve_name(name).read_text() == file_names[0]
    assert len(mock_hub.downloaded_paths) == 1
    mock_hub.requests.clear()
    assert resolve_name(name).read_text() == file_names[0] and not mock_hub.requests


def test_a_checkpoint_is_converted_without_downloading_its_code(mock_hub, fake_tools):
    mock_hub.add_repository("acme/chat", [*CHECKPOINT_FILES, "pytorch_model.bin", "modeling.py"])
    assert resolve_name("acme/chat").read_text() == f"Q4_0 from auto of {CHECKPOINT_FILES}"


def test_the_real_download_size_is_reported(mock_hub, fake_tools, capsys):
    mock_hub.repositories["acme/chat"] = {"config.json": b"{}", "model.safetensors": bytes(3_000_000)}
    resolve_name("acme/chat")
    assert "downloads 3 MB of weights" in capsys.readouterr().out


@pytest.mark.parametrize("failing_step", ["Installing", "Downloading", "Compiling"])
def test_weights_are_not_downloaded_unless_the_tools_work(mock_hub, fake_tools, failing_step):
    mock_hub.add_repository("acme/chat", CHECKPOINT_FILES)
    fake_tools.has_quantizer, fake_tools.has_compiler = False, True
    fake_tools.failing_step, fake_tools.error = failing_step, build_tools.ToolError(failing_step, "no match")
    with pytest.raises(UserError, match="no match"):
        resolve_name("acme/chat")
    assert not mock_hub.downloaded_paths


@pytest.mark.parametrize("file_names", [CHECKPOINT_FILES, ["chat-q4_0.gguf"]])
def test_a_full_disk_is_reported_before_any_download(mock_hub, fake_tools, monkeypatch, file_names):
    mock_hub.add_repository("acme/chat", file_names)
    set_free_bytes(monkeypatch, 5)
    with pytest.raises(UserError, match="Free some space"):
        resolve_name("acme/chat")
    assert not mock_hub.downloaded_paths and not fake_tools.steps


def test_disk_requirements_on_one_file_system_add_up(tmp_path, monkeypatch):
    set_free_bytes(monkeypatch, 3 * 10**9)
    check_disk_space((tmp_path / "a/b", 2 * 10**9))
    with pytest.raises(UserError, match=r"needs 4\.0 GB .* 3\.0 GB free"):
        check_disk_space((tmp_path / "a/b", 2 * 10**9), (tmp_path / "c", 2 * 10**9))


def test_an_unknown_name_and_a_hub_error_have_different_messages(mock_hub):
    with pytest.raises(UserError, match="no usable weights under the name acme/typo"):
        resolve_name("acme/typo")
    mock_hub.error_status = 400
    with pytest.raises(UserError, match="Cannot download acme/chat"):
        resolve_name("acme/chat")


def test_a_huge_hub_timeout_does_not_overflow(mock_hub, monkeypatch):
    monkeypatch.setattr(hub_constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    mock_hub.add_repository("acme/chat", ["chat-q4_0.gguf"])
    assert resolve_name("acme/chat").read_text() == "chat-q4_0.gguf"


@pytest.mark.parametrize(
    "name", ["", ".", "gone.gguf", "models/gone.GGUF", "/gone/directory", "~nobody-here/x", "a b"]
)
def test_a_mistyped_path_is_not_sent_to_the_hub(mock_hub, name):
    with pytest.raises(UserError, match="Check --name"):
        resolve_name(name)
    assert not mock_hub.requests


def test_a_directory_is_converted_again_only_when_it_changes(checkpoint_directory, fake_tools):
    first_path = resolve_name(checkpoint_directory)
    assert resolve_name(f"{checkpoint_directory}/") == first_path
    assert fake_tools.steps.count("Converting") == 1
    (checkpoint_directory / "model.safetensors").write_text("new")
    assert "model.safetensors" in resolve_name(checkpoint_directory).read_text()


def test_an_interrupted_conversion_leaves_no_file_and_is_repeated(
    checkpoint_directory, fake_tools, cache_directory
):
    fake_tools.failing_step = "Quantizing"
    with pytest.raises(KeyboardInterrupt):
        resolve_name(checkpoint_directory)
    assert not list(cache_directory.rglob("*.gguf"))
    fake_tools.failing_step = None
    assert [resolve_name(checkpoint_directory)] == list(cache_directory.rglob("*.gguf"))


@pytest.mark.parametrize(("has_compiler", "expected_type"), [(True, "Q4_0"), (False, "q8_0")])
def test_the_quantizer_is_built_if_there_is_a_compiler(
    checkpoint_directory, fake_tools, has_compiler, expected_type
):
    fake_tools.has_quantizer, fake_tools.has_compiler = False, has_compiler
    assert resolve_name(checkpoint_directory).read_text().startswith(expected_type)
    assert ("Compiling" in fake_tools.steps) == has_compiler
    assert (build_tools.get_program_directory() / "llama-quantize").exists() == has_compiler


@pytest.mark.skipif(sys.platform == "win32", reason="the fake compiler is a shell script")
@pytest.mark.parametrize(("exit_code", "expected"), [(0, True), (1, False)])
def test_a_compiler_counts_only_if_it_compiles(tmp_path, monkeypatch, exit_code, expected):
    (tmp_path / "c++").write_text(f"#!/bin/sh\nexit {exit_code}\n")
    (tmp_path / "c++").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert build_tools.has_compiler() is expected


def test_concurrent_conversions_are_refused(checkpoint_directory, fake_tools):
    with acquire_model_lock(), pytest.raises(UserError, match="Another msgbrowse"):
        resolve_name(checkpoint_directory)


def test_a_failing_tool_is_reported_with_its_last_line(tmp_path):
    with pytest.raises(UserError, match=r"^Converting failed \(OSError: disk full\)\."):
        build_tools.run_command("Converting", [sys.executable, "-c", "raise OSError('disk full')"], tmp_path)


def test_a_slow_step_reports_progress_until_it_ends(monkeypatch):
    monkeypatch.setattr(progress, "PROGRESS_INTERVAL_SECONDS", 0.001)
    lines = []
    with progress.track_step("Downloading", lines.append, lambda: "40%"):
        while len(lines) < 3:
            time.sleep(0.001)
    line_count = len(lines)
    time.sleep(0.01)
    assert lines[0] == "Downloading." and lines[2].startswith("  Downloading: 40%, ")
    assert len(lines) == line_count


def test_the_server_is_built_once_and_only_with_vnni(cpu_info_path, fake_tools):
    cpu_info_path.write_text("flags: avx2")
    native.build_native_server(print)
    assert native.find_native_server() is None
    cpu_info_path.write_text("flags: avx2 avx512_vnni")
    for _ in range(2):
        native.build_native_server(print)
    assert Path(native.find_native_server()).exists()
    assert fake_tools.steps.count("Compiling") == 1


def test_a_failed_server_build_is_not_retried(cpu_info_path, fake_tools):
    cpu_info_path.write_text("flags: avx512_vnni")
    fake_tools.failing_step, fake_tools.error = "Compiling", build_tools.ToolError("Compiling", "no headers")
    for _ in range(2):
        native.build_native_server(print)
    assert native.find_native_server() is None
    assert fake_tools.steps.count("Compiling") == 1
