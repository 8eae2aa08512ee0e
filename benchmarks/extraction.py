"""Slot use, memory and idle cost of `msgbrowse facts`: python -m benchmarks.extraction

The real command runs against benchmarks.mock_model, each in a process of its own.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from dataclasses import asdict
from http.client import HTTPConnection
from pathlib import Path

import click

from benchmarks.process import generate_exports, run_msgbrowse

SLOW_DELAY_SECONDS, MANY_SLOTS = 1, 128
ROUNDS = 8  # of extraction calls per slot, so that the start and the end weigh little
MESSAGES_PER_CALL = 85  # 40 of the contact, and about as many of the owner
FAST_DELAY_SECONDS, FAST_SLOTS, FAST_MESSAGES, FAST_CONVERSATIONS = 0.25, 16, 20_000, 20
# The value of llm.checks_per_call and the options of `facts`, by scenario.
FAST_SCENARIOS = {
    "default settings": (None, ()),
    "--batch-size 100": (None, ("--batch-size", 100)),
    "llm.checks_per_call 1": (1, ()),
}


def measure_extraction(messages=400_000, conversations=2_000, seed=1, slots=True):
    """Yield (scenario, metrics). Memory and CPU time are None where the system does not report them."""
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        if slots:
            for index, (name, (checks_per_call, options)) in enumerate(FAST_SCENARIOS.items()):
                data_dir = _build_archive(
                    directory / f"fast-{index}", FAST_MESSAGES, FAST_CONVERSATIONS, seed
                )
                metrics = _measure_slot_utilization(
                    data_dir, FAST_DELAY_SECONDS, FAST_SLOTS, checks_per_call, *options
                )
                yield f"fast endpoint, {name}", metrics
            size = min(messages, MANY_SLOTS * ROUNDS * MESSAGES_PER_CALL)
            data_dir = _build_archive(directory / "many-slots", size, 1, seed)
            metrics = _measure_slot_utilization(data_dir, SLOW_DELAY_SECONDS, MANY_SLOTS, 1)
            yield f"one conversation, {MANY_SLOTS} slots", metrics
        with start_mock_model(0) as port:
            data_dir = _build_archive(directory / "whole", messages, conversations, seed)
            yield "whole archive, instant endpoint", asdict(run_facts(data_dir, port))
            yield "nothing new", asdict(min(run_facts(data_dir, port) for _ in range(3)))


def _build_archive(directory, messages, conversations, seed):
    export = generate_exports(directory / "export", messages, conversations, seed)
    run_msgbrowse(directory / "data", "signal-import", export)
    shutil.rmtree(export)
    return directory / "data"


@contextmanager
def start_mock_model(delay):
    with subprocess.Popen(
        [sys.executable, "-m", "benchmarks.mock_model", str(delay)], stdout=subprocess.PIPE
    ) as server:
        try:
            yield int(server.stdout.readline())
        finally:
            server.terminate()


def _measure_slot_utilization(data_dir, delay_seconds, slot_count, checks_per_call, *options):
    """Run `facts`, and return its usage with the busy fraction of the slots between the first and the last call."""
    with start_mock_model(delay_seconds) as port:
        usage = run_facts(
            data_dir, port, "--concurrency", slot_count, *options, checks_per_call=checks_per_call
        )
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", "/")
            spans = json.load(connection.getresponse())
    elapsed = max(end for _, end in spans) - min(start for start, _ in spans)
    busy = len(spans) * delay_seconds / (slot_count * elapsed)
    return {"calls": len(spans), "busy": round(busy, 3)} | asdict(usage)


def run_facts(data_dir, port, *arguments, checks_per_call=None):
    """Run `facts` against the mock on `port`. An empty cache directory hides an installed encoder."""
    variables = {"XDG_CACHE_HOME": str(data_dir.with_name("cache"))}
    if checks_per_call:
        variables["MSGBROWSE_LLM_CHECKS_PER_CALL"] = str(checks_per_call)
    return run_msgbrowse(data_dir, "facts", *arguments, port=port, variables=variables)


@click.command(help=__doc__)
@click.option("--messages", type=click.IntRange(1000), default=400_000, show_default=True)
@click.option("--conversations", type=click.IntRange(1), default=2_000, show_default=True)
@click.option("--seed", default=1, show_default=True)
def main(**arguments):
    for name, metrics in measure_extraction(**arguments):
        click.echo(f"{name}: " + ", ".join(f"{key} {value}" for key, value in metrics.items()))


if __name__ == "__main__":
    main()
