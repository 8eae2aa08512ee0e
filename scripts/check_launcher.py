"""Run the launcher with real models, from the download to stored facts. Needs Hugging Face and a Unix system.

Downloaded weights and compiled programs are reused from the user's caches. The conversion runs every time.
"""

import os
import re
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import closing, suppress
from pathlib import Path

from msgbrowse.domain.builtin_model import BUILTIN_MODEL_NAME
from msgbrowse.launcher.cache import get_model_directory
from scripts.run import CHECKOUT, EXTRACTION_ENDED_NOTICE, MSGBROWSE_COMMAND

TINY_MODEL_NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
EXIT_TIMEOUT_SECONDS = 60


def check_make_run(data_directory: Path) -> None:
    """Check that `make run` shows cited facts from the built-in model, and that one Ctrl-C ends all its processes."""
    with subprocess.Popen(
        [sys.executable, CHECKOUT / "scripts" / "run.py", CHECKOUT / "demo"],
        env=build_environment(data_directory, LISTEN_ADDR="127.0.0.1:0"),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits SIG_IGN
    ) as process:
        try:
            output = ""
            while EXTRACTION_ENDED_NOTICE not in output and (line := process.stdout.readline()):
                print(line, end="", flush=True)
                output += line
            require_condition(process.poll() is None, "make run ended before Ctrl-C")
            check_cursors(data_directory, BUILTIN_MODEL_NAME)
            address = re.search(r"Serving on (\S+)", output)[1]
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"{address}c/1"
            ) as response:
                page = response.read().decode()
            cited_ids = query_database(
                data_directory,
                "SELECT messages.id FROM contact_facts JOIN messages ON hash = source_message_hash",
            )
            require_condition(
                any(f"/c/1/at/{message_id}" in page for (message_id,) in cited_ids), "/c/1 cites no fact"
            )
            os.killpg(process.pid, signal.SIGINT)
            process.communicate(timeout=EXIT_TIMEOUT_SECONDS)  # returns once no child holds the pipe open
            require_condition(process.returncode == 0, f"make run exited with {process.returncode}")
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def check_converted_model(data_directory: Path) -> None:
    """Check that `facts --local` downloads, converts and serves another model, and reads a conversation with it."""
    for cached_path in get_model_directory().glob(f"{Path(TINY_MODEL_NAME).name}-*.gguf"):
        cached_path.unlink()
    environment = build_environment(data_directory, LLM_LOCAL_MODEL=TINY_MODEL_NAME)
    for arguments in (["import", CHECKOUT / "demo" / "TheoBrandt"], ["facts", "--local"]):
        exit_code = subprocess.call([*MSGBROWSE_COMMAND, *arguments], env=environment)
        require_condition(exit_code == 0, f"msgbrowse {arguments[0]} exited with {exit_code}")
    check_cursors(data_directory, TINY_MODEL_NAME)


def check_cursors(data_directory: Path, model_name: str) -> None:
    """Check that extraction stored at least one cursor, and that each names a stored message and `model_name`."""
    rows = query_database(
        data_directory, "SELECT model, last_message_hash IN (SELECT hash FROM messages) FROM fact_state"
    )
    require_condition(set(rows) == {(model_name, True)}, f"expected cursors of {model_name}, found {rows}")


def build_environment(data_directory: Path, **settings: str) -> dict[str, str]:
    """Return the environment with `settings` as MSGBROWSE_* variables, in place of the user's own."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MSGBROWSE_")}
    settings |= {"DATA_DIR": str(data_directory)}
    return environment | {f"MSGBROWSE_{name}": value for name, value in settings.items()}


def query_database(data_directory: Path, statement: str) -> list[tuple[object, ...]]:
    with closing(sqlite3.connect(data_directory / "msgbrowse.sqlite")) as connection:
        return connection.execute(statement).fetchall()


def require_condition(condition: bool, failure_message: str) -> None:
    if not condition:
        sys.exit(f"Launcher check failed: {failure_message}")


if __name__ == "__main__":
    for check in (check_make_run, check_converted_model):
        start_time = time.monotonic()
        with tempfile.TemporaryDirectory() as directory:
            check(Path(directory))
        print(f"{check.__name__} passed in {time.monotonic() - start_time:.0f} s.", flush=True)
