"""Time every command and page on invented archives: make bench

The targets are for 400,000 messages.
"""

import multiprocessing
import shlex
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import mean

import click

from benchmarks import extraction
from benchmarks.process import (
    ResourceUsage,
    cpu_time_option,
    generate_exports,
    run_msgbrowse,
    run_python_module,
)
from benchmarks.writers import WRITERS

TARGET_SIZE = 400_000  # the size that the targets are set for
CONVERSATIONS = 2000
MIN_CONVERSATIONS = 10  # the tenth is the first group
OTHER_FORMATS = [format for format in WRITERS if format != "signal-md"]
FACTS_PER_CONTACT = 27  # 50,000 facts in the archive of the target size
CONVERSATIONS_PER_PAIR = 10  # so that a fifth of the contacts are suggested for merging
DEFAULT_PAGE_TARGET_MS = 30
PAGE_TARGETS_MS = {
    "conversation": 15,
    "jump": 15,
    "search, question": 150,
    "search, question with name": 150,
    "calendar": None,  # a download
}
COMMANDS = (
    "--help",
    "conversations",
    "conversations waiting",
    "search the",
    "search --ranked garden",
    "search 'what did they say about the garden and dinner?'",
    "contacts list",
    "contacts show 1",
    "contacts suggest",
    "brief 1",
    "birthdays",
    "contacts rename 2 Renamed",
    "conversations suggest",
    "fact pin 1",
    "fact retire 2",
    "fact edit 3 --topic allergy",
    "fact add 1 Sails --topic hobby",
    "export --format json",
    "export --format csv",
    "export --format markdown",
    "export --format vcard",
    "facts --dry-run",
    "doctor",
)
# Each runs once, in this order.
CHANGES = (
    "contacts merge --suggested",
    "contacts merge --undo",
    "contacts merge 2 1",
    "contacts split 1",
    "contacts exclude 3",
    "contacts include 3",
    "conversations join 2 3",
    "contacts forget 4 --yes",
)
USAGE_COLUMNS = ("command", "seconds", "CPU seconds", "peak MB", "times the floor")


def print_row(*cells):
    click.echo("| " + " | ".join(map(str, cells)) + " |")


def print_header(*cells):
    click.echo()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def print_usage(name, usage: ResourceUsage, ratio: float | None = None):
    print_row(
        name, usage.seconds, usage.cpu_seconds or "", usage.peak_mb or "", f"{ratio:.2f}" if ratio else ""
    )


def _get_cost(usage: ResourceUsage) -> float:
    """Return the CPU time if it is known, since other processes affect it less than the elapsed time."""
    return usage.cpu_seconds or usage.seconds


def time_imports(directory, messages, conversations, seed, repeats, formats):
    """Print the times of importing generated exports under `directory`, and return the resulting data directory.

    `formats` are timed in addition to signal-md, and each import runs `repeats` times.
    """
    data_dir, export = (
        directory / "data",
        generate_exports(directory / "export", messages, conversations, seed),
    )
    floors = []

    def run_floor():
        (directory / "floor.sqlite").unlink(missing_ok=True)
        floors.append(run_python_module("benchmarks.floor", export, directory / "floor.sqlite"))
        return floors[-1]

    def compare_with_floor(name, run, fresh_floor=True):
        """Print the usage of `run` and its ratio to the floor script, which `fresh_floor` runs just before it.

        A shared machine's speed drifts, so only adjacent runs are comparable.
        """
        pairs = [(run_floor() if fresh_floor else floors[-1], run()) for _ in range(repeats)]
        print_usage(
            name,
            min(usage for _, usage in pairs),
            mean(_get_cost(usage) / _get_cost(base) for base, usage in pairs),
        )

    def import_into_empty_database(path):
        shutil.rmtree(data_dir, ignore_errors=True)
        return run_msgbrowse(data_dir, "import", path)

    def import_one_new_message():
        with longest.open("a", encoding="utf-8") as chat:
            chat.write("[2030-01-01 10:00:00] Me: one more  \n\n")
        return run_msgbrowse(data_dir, "import", export)

    for format in formats:
        other = generate_exports(directory / format, messages, conversations, seed, format)
        compare_with_floor(f"import {format} (target 3)", partial(import_into_empty_database, other))
        shutil.rmtree(other)
    compare_with_floor("import signal-md (target 2)", partial(import_into_empty_database, export))
    compare_with_floor(
        "import, unchanged", partial(run_msgbrowse, data_dir, "import", export), fresh_floor=False
    )
    compare_with_floor("sync, unchanged", partial(run_msgbrowse, data_dir, "sync"), fresh_floor=False)
    longest = max(export.glob("*/chat.md"), key=lambda path: path.stat().st_size)
    compare_with_floor(
        "import, one new message in the longest chat (target 0.33)", import_one_new_message, fresh_floor=False
    )
    print_usage("floor script", min(floors))
    return data_dir


def time_commands(data_dir, repeats):
    """Print the time of each of COMMANDS, and of notes, backup, restore and MCP. Changes the archive."""
    for command in COMMANDS:
        print_usage(command, min(run_msgbrowse(data_dir, *shlex.split(command)) for _ in range(repeats)))
    notes, backup = data_dir.with_name("notes"), data_dir.with_name("backup")
    for name in ("export --into", "export --into, unchanged"):
        print_usage(name, run_msgbrowse(data_dir, "export", "--format", "markdown", "--into", notes))
    print_usage("backup", run_msgbrowse(data_dir, "backup", backup))
    print_usage("restore", run_msgbrowse(data_dir.with_name("restored"), "restore", backup))
    print_usage("mcp, start and one call of each tool", run_python_module("benchmarks.assistant", data_dir))


def time_changes(data_dir):
    """Print the time of each of CHANGES. The last two are irreversible, so call this last."""
    for command in CHANGES:
        print_usage(command, run_msgbrowse(data_dir, *command.split()))


def _call_pages(name, *arguments, **options):
    result = getattr(import_module("benchmarks.pages"), name)(*arguments, **options)
    # Unpickling a PageTiming would import benchmarks.pages into the parent process.
    return [asdict(timing) for timing in result] if isinstance(result, list) else result


def call_pages_in_subprocess(name, *arguments, **options):
    """Call benchmarks.pages in a process of its own, so that this one stays small for the memory figures."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_call_pages, name, *arguments, **options).result()


def time_pages(data_dir, cpu_time):
    print_header("page", "first ms", "median ms", "after a write", "target", "KB")
    for timing in call_pages_in_subprocess("measure_pages", data_dir, cpu_time=cpu_time):
        times = (f"{timing[key]:.1f}" for key in ("first_ms", "median_ms", "after_write_ms"))
        target = PAGE_TARGETS_MS.get(timing["page"], DEFAULT_PAGE_TARGET_MS)
        print_row(timing["page"], *times, target or "", f"{timing['kilobytes']:.0f}")


def check_concurrent_readers(directory, data_dir, messages, seed):
    """Print the HTTP statuses that twenty clients get while another export is imported and `facts` runs."""
    export = generate_exports(directory / "more", messages, 200, seed + 1, "telegram")
    with extraction.start_mock_model(0) as port, ThreadPoolExecutor() as pool:
        jobs = [
            pool.submit(run_msgbrowse, data_dir, "import", export),
            pool.submit(extraction.run_facts, data_dir, port, "--conversation", 3, "--batch-size", 4),
        ]
        statuses = call_pages_in_subprocess("count_concurrent_statuses", data_dir)
        for job in jobs:
            job.result()
    click.echo(f"\nStatuses for 20 readers during an import and a facts run: {dict(statuses)}")


@click.command(help=__doc__)
@click.option("--sizes", default="2000,400000", show_default=True, help="Messages in each archive.")
@click.option("--formats/--no-formats", default=True, help="At 400,000, import every other format too.")
@click.option("--seed", default=1, show_default=True, help="Another seed gives other archives.")
@click.option(
    "--repeats", type=click.IntRange(1), default=2, show_default=True, help="The fastest run counts."
)
@cpu_time_option
@click.option(
    "--extraction/--no-extraction", "with_extraction", default=True, help="Time whole `facts` runs too."
)
def main(sizes, formats, seed, repeats, cpu_time, with_extraction):
    for messages in map(int, sizes.split(",")):
        conversations, is_target_size = (
            min(CONVERSATIONS, max(messages // 100, MIN_CONVERSATIONS)),
            messages == TARGET_SIZE,
        )
        click.echo(f"\n## {messages:,} messages in {conversations:,} conversations")
        with tempfile.TemporaryDirectory() as temporary:
            directory = Path(temporary)
            print_header(*USAGE_COLUMNS)
            others = OTHER_FORMATS if is_target_size and formats else []
            data_dir = time_imports(directory, messages, conversations, seed, repeats, others)
            call_pages_in_subprocess("seed_facts", data_dir, min(2000, messages // 20))
            call_pages_in_subprocess("seed_contact_facts", data_dir, FACTS_PER_CONTACT)
            time_commands(data_dir, repeats)
            call_pages_in_subprocess("seed_pending_work", data_dir, conversations // CONVERSATIONS_PER_PAIR)
            time_pages(data_dir, cpu_time)
            if is_target_size:
                check_concurrent_readers(directory, data_dir, messages, seed)
            print_header(*USAGE_COLUMNS)
            time_changes(data_dir)
        if not with_extraction:
            continue
        print_header("facts", "figures")
        for name, metrics in extraction.measure_extraction(
            messages, conversations, seed, slots=is_target_size
        ):
            print_row(name, ", ".join(f"{key} {value}" for key, value in metrics.items()))


if __name__ == "__main__":
    main()
