"""Starts and stops llama.cpp's server: a llama-server executable, or the one in the xllamacpp package."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from importlib.util import find_spec
from pathlib import Path
from threading import Thread

from msgbrowse.errors import UserError
from msgbrowse.launcher import INSTALL_HINT
from msgbrowse.launcher.build_tools import get_program_directory
from msgbrowse.launcher.cache import get_cache_directory
from msgbrowse.launcher.native import find_native_server

HOST = "127.0.0.1"
ERRORS_ONLY_VERBOSITY = 1
# llama-server applies this file, which can enable a prompt log, and has no option to skip it.
SYSTEM_CONFIG_PATH = Path(
    os.environ.get("PROGRAMDATA", "") if os.name == "nt" else "/etc", "llama.cpp/config.ini"
)
# By default an OpenMP thread spins for milliseconds at each barrier. When another process has taken a core, it spins
# on the core that its peer is waiting for, and a reply of one second takes minutes.
_OPENMP_DEFAULTS = {"OMP_WAIT_POLICY": "passive"}
_RETAINED_LOG_LINES = 20  # enough to include the cause of a failed start
_LOG_PREFIX_PATTERN = re.compile(r"^[\d.]+ [A-Z] ")  # time and level, as in "0.00.161.053 E "
_POLL_INTERVAL_SECONDS = 0.1


@dataclass(frozen=True, slots=True, kw_only=True)
class ServerConfig:
    """What one server process serves, and its limits."""

    weights_path: str
    model_name: str
    port: int
    slot_count: int  # concurrent requests
    context_tokens: int  # per slot, so that one request cannot use up the context of another
    prompt_cache_mib: int  # memory for prompts that were evicted from their slot
    thread_count: int  # -1 lets llama.cpp choose
    chat_template: str | None = None  # replaces the template in the GGUF file

    @property
    def origin(self) -> str:
        return f"http://{HOST}:{self.port}"


def get_thread_count() -> int:
    """Return the CPU count of a restricted affinity mask, which llama.cpp ignores, or -1 for its own default."""
    allowed_count = os.process_cpu_count()
    return allowed_count if allowed_count and allowed_count != os.cpu_count() else -1


def find_free_port(port: int = 0) -> int:
    """Return `port` if it is free, or any free port for 0. Raises UserError if `port` is in use."""
    try:
        with socket.create_server((HOST, port)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise UserError(f"Cannot listen on port {port}: {reason}. Choose another with --port.") from None


def find_server_executable() -> str | None:
    """Return the llama-server on PATH or the one compiled here, or None to use the xllamacpp package.

    Raises UserError if none of the three is usable.
    """
    executable = shutil.which("llama-server")
    if SYSTEM_CONFIG_PATH.exists():
        problem = f"llama-server would apply {SYSTEM_CONFIG_PATH}, so the packaged server is needed"
    elif executable and _supports_cors_option(executable):
        return executable
    elif native_executable := find_native_server():
        return native_executable
    else:
        problem = (
            f"{executable} is too old or does not run" if executable else "The model server is not installed"
        )
    if not find_spec("xllamacpp"):
        raise UserError(f"{problem}. {INSTALL_HINT}")
    return None


@contextmanager
def run_server(executable: str | None, config: ServerConfig) -> Iterator[subprocess.Popen[str]]:
    """Start the server, yield its process once the model is loaded, and kill it on exit.

    `executable` is the result of `find_server_executable`.
    """
    find_free_port(config.port)  # otherwise another server on that port could pass the health check
    with (
        subprocess.Popen(
            _build_command(executable, config),
            env=_build_environment(),
            stdin=subprocess.PIPE,  # the packaged server exits when this pipe closes, even if this process is killed
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        ) as process
    ):
        # An error about a request may quote a message, so the log is shown only if the server fails to start.
        log_lines: deque[str] = deque(maxlen=_RETAINED_LOG_LINES)
        log_reader = Thread(target=log_lines.extend, args=(process.stderr,), daemon=True)
        log_reader.start()
        try:
            while not _is_ready(config.port):
                if process.poll() is not None:
                    log_reader.join()
                    raise _build_startup_error(config.weights_path, list(log_lines), process.returncode)
                time.sleep(_POLL_INTERVAL_SECONDS)
            yield process
        finally:
            process.kill()  # it has no state to save, and on SIGTERM it would first finish abandoned requests
            log_reader.join()


def _supports_cors_option(executable: str) -> bool:
    """Before it had --cors-origins, llama-server let every web page read its responses."""
    result = subprocess.run([executable, "--help"], env=_build_environment(), capture_output=True)
    return b"--cors-origins" in result.stdout


def _build_environment() -> dict[str, str]:
    """Return the environment without the user's llama.cpp settings, which can enable prompt logs and tools.

    Those are the LLAMA_* variables and llama.cpp/config.ini in the user's configuration directory.
    """
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}
    config_variable = "APPDATA" if os.name == "nt" else "XDG_CONFIG_HOME"
    return _OPENMP_DEFAULTS | environment | {config_variable: str(get_cache_directory() / "no-config")}


def _build_command(executable: str | None, config: ServerConfig) -> list[str]:
    """Return the command line of the model server: `executable`, or the embedded server if that is None."""
    if executable is None:
        # -P keeps modules in the working directory from shadowing the installed ones.
        return [sys.executable, "-P", "-m", "msgbrowse.launcher.embedded", json.dumps(asdict(config))]
    options = {
        "--model": config.weights_path,
        "--alias": config.model_name,
        "--host": HOST,
        "--port": config.port,
        "--parallel": config.slot_count,
        "--ctx-size": config.slot_count * config.context_tokens,
        "--cache-ram": config.prompt_cache_mib,
        "--threads": config.thread_count,
        "--reasoning": "off",
        "--cors-origins": config.origin,  # only the server's own origin, which serves no page
        "--verbosity": ERRORS_ONLY_VERBOSITY,
    }
    if config.chat_template:
        options["--chat-template"] = config.chat_template
    # The server compiled here uses no GPU, and on a CPU short prompts are a quarter faster without flash attention.
    if Path(executable).parent == get_program_directory():
        options["--flash-attn"] = "off"
    flags = ["--jinja", "--no-kv-unified", "--no-slots", "--no-webui", "--offline"]
    return [executable, *flags, *(str(part) for option in options.items() for part in option)]


def _is_ready(port: int) -> bool:
    """Query /health, because the port opens before the weights are loaded."""
    try:
        with closing(HTTPConnection(HOST, port, timeout=1)) as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status == HTTPStatus.OK
    except OSError, HTTPException:
        return False


def _build_startup_error(weights_path: str, log_lines: list[str], exit_code: int) -> UserError:
    causes = (_LOG_PREFIX_PATTERN.sub("", line).strip() for line in log_lines if line.strip())
    return UserError(
        f"llama.cpp could not load {weights_path} ({next(causes, f'exit code {exit_code}')}). If the file is "
        "damaged, delete it and run this again. Otherwise free some memory, or choose another model."
    )
