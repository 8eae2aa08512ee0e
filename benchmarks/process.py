"""Run a program as a user would, and measure it."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

import click

cpu_time_option = click.option(
    "--cpu-time", is_flag=True, help="Time pages by the server's CPU time, for a busy machine. Linux only."
)


@dataclass(frozen=True, slots=True, kw_only=True, order=True)
class ResourceUsage:
    """What one process used. Ordered by `seconds` first, so that `min` selects the fastest run."""

    seconds: float
    cpu_seconds: float | None  # these two are None where the system does not report them
    peak_mb: int | None


def run_python_module(*arguments, port=None, exit_codes=(0,), variables=None) -> ResourceUsage:
    """Run `python -m` with `arguments`, and return its usage.

    `port` is that of a mock model on loopback. `variables` are added to the environment.
    """
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MSGBROWSE_")}
    environment |= variables or {}
    if port:
        environment["MSGBROWSE_LLM_BASE_URL"] = f"http://127.0.0.1:{port}/v1"
        environment["MSGBROWSE_LLM_CHAT_MODEL"] = "mock"
    command = [sys.executable, "-m", *map(str, arguments)]
    cpu_seconds = peak_mb = None
    started_at = time.perf_counter()
    with (
        tempfile.TemporaryFile() as stderr_file,
        subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=stderr_file) as process,
    ):
        if hasattr(os, "wait4"):
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            cpu_seconds = round(usage.ru_utime + usage.ru_stime, 2)
            peak_mb = round(usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
        if process.wait() not in exit_codes:
            stderr_file.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{stderr_file.read().decode()}")
    return ResourceUsage(
        seconds=round(time.perf_counter() - started_at, 2), cpu_seconds=cpu_seconds, peak_mb=peak_mb
    )


def run_msgbrowse(data_dir, *arguments, **options) -> ResourceUsage:
    return run_python_module("msgbrowse", "--data-dir", data_dir, *arguments, **options)


def generate_exports(output_directory, messages, conversations, seed, format="signal-md"):
    """Generate exports in a subprocess, because a child's peak memory starts from its parent's."""
    sizes = (f"--messages={messages}", f"--conversations={conversations}", f"--seed={seed}")
    run_python_module("benchmarks.generate", output_directory, f"--format={format}", *sizes)
    return output_directory
