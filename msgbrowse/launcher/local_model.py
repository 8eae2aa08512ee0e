"""The launcher's entry points: download a model, or serve it on loopback for the duration of a block."""

import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from msgbrowse.domain.builtin_model import BUILTIN_CONTEXT_TOKENS, BUILTIN_MODEL_NAME, BUILTIN_SLOT_COUNT
from msgbrowse.errors import UserError
from msgbrowse.launcher import INSTALL_HINT
from msgbrowse.launcher.chat_template import build_dateless_template
from msgbrowse.launcher.native import build_native_server
from msgbrowse.launcher.progress import StatusCallback, track_step
from msgbrowse.launcher.server import (
    SYSTEM_CONFIG_PATH,
    ServerConfig,
    find_free_port,
    find_server_executable,
    get_thread_count,
    run_server,
)
from msgbrowse.launcher.weights import resolve_weights
lazy from msgbrowse.launcher.builtin import get_extractor_path, install_builtin_models

_BUILTIN_MODEL_MODULES = ("ctranslate2", "gguf", "huggingface_hub", "numpy", "safetensors", "sentencepiece")
# Limits for every model but the built-in one.
_GENERAL_SLOT_COUNT = 4  # the default of `facts --concurrency`
_GENERAL_CONTEXT_TOKENS = 4096  # the default of llm.context_tokens
_GENERAL_PROMPT_CACHE_MIB = 2048  # about 28,000 tokens with SmolLM3-3B
_SIGNAL_EXIT_CODE_BASE = 128  # shells report a process that ended on signal N with this code plus N


@dataclass(frozen=True, slots=True, kw_only=True)
class LocalEndpoint:
    """A running model server on loopback. It needs no API key."""

    base_url: str
    model_name: str
    slot_count: int  # concurrent requests
    context_tokens: int  # per request
    process: subprocess.Popen[str]


def download_model(model_name: str, report_status: StatusCallback, *, with_encoder: bool = True) -> Path:
    """Return the GGUF file for `model_name`, downloading and converting it on first use.

    `with_encoder` also installs the encoder that ranks messages and verifies facts.
    """
    is_builtin = model_name == BUILTIN_MODEL_NAME
    if (is_builtin or with_encoder) and not all(map(find_spec, _BUILTIN_MODEL_MODULES)):
        raise UserError(f"The built-in models need the `local` extra. {INSTALL_HINT}")
    with _exit_on_sigterm():
        weights_path = get_extractor_path() if is_builtin else resolve_weights(model_name, report_status)
        if is_builtin or with_encoder:
            install_builtin_models(report_status, with_extractor=is_builtin, with_encoder=with_encoder)
    return weights_path


@contextmanager
def serve_local_model(
    model_name: str, report_status: StatusCallback, *, port: int = 0, with_encoder: bool = True
) -> Iterator[LocalEndpoint]:
    """Check the prerequisites, download `model_name` if needed, and serve it until the block exits.

    `model_name` is BUILTIN_MODEL_NAME or anything that `resolve_weights` accepts. Port 0 selects a free port.
    `with_encoder` is passed to `download_model`.
    """
    with _exit_on_sigterm(), ExitStack() as stack:
        executable = find_server_executable()
        find_free_port(port)  # fail before a long download
        weights_path = download_model(model_name, report_status, with_encoder=with_encoder)
        # The built-in model is fast enough that compiling a server would only delay the first fact.
        if executable is None and model_name != BUILTIN_MODEL_NAME and not SYSTEM_CONFIG_PATH.exists():
            build_native_server(report_status)
            executable = find_server_executable()
        config = build_server_config(model_name, weights_path, find_free_port(port))
        with track_step("Loading the model", report_status):
            process = stack.enter_context(run_server(executable, config))
        yield LocalEndpoint(
            base_url=f"{config.origin}/v1",
            model_name=model_name,
            slot_count=config.slot_count,
            context_tokens=config.context_tokens,
            process=process,
        )


def build_server_config(model_name: str, weights_path: Path, port: int) -> ServerConfig:
    """Return many small slots for the built-in model, whose prompts hold one message, and few large ones otherwise."""
    is_builtin = model_name == BUILTIN_MODEL_NAME
    return ServerConfig(
        weights_path=str(weights_path),
        model_name=model_name,
        port=port,
        slot_count=BUILTIN_SLOT_COUNT if is_builtin else _GENERAL_SLOT_COUNT,
        context_tokens=BUILTIN_CONTEXT_TOKENS if is_builtin else _GENERAL_CONTEXT_TOKENS,
        prompt_cache_mib=0 if is_builtin else _GENERAL_PROMPT_CACHE_MIB,
        thread_count=get_thread_count(),
        chat_template=build_dateless_template(weights_path),
    )


@contextmanager
def _exit_on_sigterm() -> Iterator[None]:
    """Turn SIGTERM into SystemExit, so that `finally` blocks stop the server and delete work directories."""
    if threading.current_thread() is not threading.main_thread():  # only that thread may set handlers
        yield
        return
    previous_handler = signal.signal(
        signal.SIGTERM, lambda number, _: sys.exit(_SIGNAL_EXIT_CODE_BASE + number)
    )
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
