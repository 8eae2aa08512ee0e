"""`make run`: import, then serve and extract facts side by side. Usage: python scripts/run.py [ARCHIVE]

Without ARCHIVE it imports the invented export in demo/, into a data directory of its own.
"""

import json
import os
import signal
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import SecretStr

from msgbrowse.config import Settings, load_settings
from msgbrowse.errors import UserError
from msgbrowse.launcher.progress import track_step
from msgbrowse.scoring.models import ENCODER

CHECKOUT = Path(__file__).resolve().parents[1]
DEMO_DATA_DIRECTORY = CHECKOUT / ".demo"
MSGBROWSE_COMMAND = [sys.executable, "-m", "msgbrowse"]
PIP_INSTALL_COMMAND = [sys.executable, "-m", "pip", "--disable-pip-version-check", "install", "-q"]
EXTRACTION_ENDED_NOTICE = "The reader is still running. Ctrl-C stops it."
EXIT_INTERRUPTED = 130
EXIT_TERMINATED = 143
# Ctrl-C reaches the child processes too. This is how long they get to save their work before they are terminated.
SHUTDOWN_TIMEOUT_SECONDS = 5


def main(archive: str) -> int:
    """Return the exit code of the first command that failed, or 0. Ctrl-C after the import is the normal exit."""
    settings = load_settings()
    if not archive:
        configure_demo(settings)
    if exit_code := run_command(*MSGBROWSE_COMMAND, "import", archive or CHECKOUT / "demo"):
        return exit_code
    serve_command = [*MSGBROWSE_COMMAND, "serve", *(["--open"] if sys.stdout.isatty() else [])]
    with suppress(KeyboardInterrupt), start_process(*serve_command, stdout=subprocess.PIPE) as web_server:
        # `serve` prints its address once it is listening, and nothing if it cannot start.
        if address_line := web_server.stdout.readline():
            print(address_line, end="", flush=True)
            if not archive or confirm_sending(settings):
                exit_code = extract_facts(settings)
            print_status(EXTRACTION_ENDED_NOTICE)
        web_server.wait()
        return exit_code or web_server.returncode
    return exit_code


def configure_demo(settings: Settings) -> None:
    """Set variables that keep the user's model and address, but not their data directory or exclude list."""
    overrides = {f"LLM_{name}": getattr(settings.llm, name) for name in settings.llm.model_fields_set}
    overrides |= {
        "LISTEN_ADDR": settings.listen_addr,
        "PASSWORD": settings.password,
        "FACTS_GROUPS": "TrailCrew",
        "DATA_DIR": DEMO_DATA_DIRECTORY,
    }
    os.environ.pop("MSGBROWSE_JOURNAL_EXCLUDE_CONVERSATIONS", None)
    for name, value in overrides.items():
        text = value.get_secret_value() if isinstance(value, SecretStr) else value or ""
        os.environ[f"MSGBROWSE_{name.upper()}"] = json.dumps(text) if isinstance(text, dict) else str(text)
    print_status(
        f"Using the invented demo archive, with its data in {DEMO_DATA_DIRECTORY}. For yours: make run ARCHIVE=path"
    )


def confirm_sending(settings: Settings) -> bool:
    """Return whether `facts` may run. For a remote endpoint, print the dry run and ask at the terminal.

    Nobody can be on the exclude list before the first import.
    """
    if settings.llm.is_local:
        return True
    print_status("The configured model does not run on this computer. This is what it would be sent:")
    is_listed = run_command(*build_facts_command(settings), "--dry-run") == 0
    if is_listed and sys.stdin.isatty() and sys.stdout.isatty():
        with suppress(EOFError):
            if input("Send these messages? [y/N] ").strip().lower() in ("y", "yes"):
                return True
    print_status(
        "No message was sent. Exclude anyone who should stay private (see docs/privacy.md), then run: "
        f"{Path(sys.executable).with_name('msgbrowse')} facts"
    )
    return False


def extract_facts(settings: Settings) -> int:
    """Run `facts` with the configured model, or else with the built-in one, and return its exit code."""
    command = build_facts_command(settings)
    if "--local" in command:
        print_status(
            "No model is configured, so the built-in one will run on this computer. For others, see docs/models.md."
        )
        if exit_code := install_local_extra():
            print_status(
                "The model server could not be installed. docs/models.md shows how to use Ollama instead."
            )
            return exit_code
    print_status("Looking for facts. They appear in the reader as they are found, and the next run resumes.")
    return run_command(*command)


def build_facts_command(settings: Settings) -> list[str]:
    """Return the `facts` command line. --shortlist needs the encoder, which only --local downloads."""
    if not {"base_url", "chat_model"} & settings.llm.model_fields_set:
        return [*MSGBROWSE_COMMAND, "facts", "--local", "--shortlist"]
    return [*MSGBROWSE_COMMAND, "facts", *(["--shortlist"] if ENCODER.is_installed() else [])]


def install_local_extra() -> int:
    """Install the `local` extra's requirements if any is missing or outdated, and return pip's exit code.

    msgbrowse itself is not reinstalled, because `serve` is running from it.
    """
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    with track_step("Checking and installing the model server's packages", print_status):
        return run_command(
            *PIP_INSTALL_COMMAND, "--only-binary", ":all:", *project["optional-dependencies"]["local"]
        )


def run_command(*command: str | Path) -> int:
    with start_process(*command) as process:
        return process.wait()


@contextmanager
def start_process(*command: str | Path, stdout: int | None = None) -> Iterator[subprocess.Popen[str]]:
    """Start `command` and stop it on exit. Unlike subprocess.run, this never kills a process that is cleaning up."""
    with subprocess.Popen(command, stdout=stdout, text=True) as process:
        try:
            yield process
        except KeyboardInterrupt:
            with suppress(subprocess.TimeoutExpired):
                process.wait(SHUTDOWN_TIMEOUT_SECONDS)
            raise
        finally:
            process.terminate()
            process.wait()


def print_status(text: str) -> None:
    sys.stderr.write(f"{text}\n")  # one write, so that the output of `serve` cannot split the line


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(EXIT_TERMINATED))  # so that the child processes end too
    try:
        sys.exit(main(" ".join(sys.argv[1:])))
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)
