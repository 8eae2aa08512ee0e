"""Run the real `msgbrowse facts` on held-out writers of the corpora in DATA, and rate the facts that it shows.

DATA holds `nus-sms/` and `realtalk/`. Further arguments go to `msgbrowse facts`.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from datetime import date, datetime, timedelta
from pathlib import Path

import click

from benchmarks.judges import LABELS_DIRECTORY, add_endpoint_options, format_share, print_figures
from msgbrowse.domain.builtin_model import BUILTIN_MODEL_NAME
from msgbrowse.services.extraction.passages import flatten_text
from training.dataset import DEV, TEST, Example, LabelledFact, load_examples, read_table

INVENTED_LANGUAGES = ("de", "es", "zh")
CORPORA = ("sms-en", "sms-zh", "realtalk", "invented")
EXPIRING_TOPICS = ("wish", "news")  # rated apart, as they are not lasting statements


def load_invented(part):
    """Return the messages of the hard pairs in INVENTED_LANGUAGES, which no model was trained on."""
    rows = map(json.loads, (LABELS_DIRECTORY / "support.jsonl").read_text().splitlines())
    return [
        Example(
            id=f"s{number}",
            corpus="invented",
            writer=row["language"],
            thread=row["language"],
            text=row["message"],
            preceding=[row["owner_said"]] if row["owner_said"] else [],
            facts=[LabelledFact(text=row["fact"], topic="", key=f"s{number}")] if row["true"] else [],
        )
        for number, row in enumerate(rows, 1)
        if row["part"] == part and row["language"] in INVENTED_LANGUAGES
    ]


def write_export(directory, examples):
    """Write one Signal conversation for each writer, and return their messages by message id; None is the owner's."""
    by_writer = defaultdict(list)
    for example in examples:
        by_writer[example.writer].append(example)
    messages = []
    for number, own_examples in enumerate(by_writer.values()):
        name = f"Writer{chr(ord('A') + number)}"
        lines = [("Me", "Hello", None)]  # shows that the conversation is one-to-one
        for example in own_examples:
            lines += [*(("Me", text, None) for text in example.preceding), (name, example.text, example)]
        start_time = datetime.combine(date.today(), datetime.min.time()) - timedelta(minutes=len(lines))
        entries = (
            f"[{start_time + timedelta(minutes=index):%Y-%m-%d %H:%M:%S}] {sender}: {flatten_text(text)}  \n\n"
            for index, (sender, text, _) in enumerate(lines)
        )
        (directory / name).mkdir(parents=True, exist_ok=True)
        (directory / name / "chat.md").write_text("".join(entries))
        messages += [example for _, _, example in lines]
    return dict(enumerate(messages, 1))


def run_program(examples, llm_settings, arguments, checkout, data_directory):
    """Return each exported fact with the example that it cites, and the seconds that `facts` took."""
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("MSGBROWSE_", "PYTHON"))
    }

    def run_command(*command):
        program = [sys.executable, "-m", "msgbrowse", "--data-dir", data_directory, *command]
        return subprocess.run(program, env=environment, cwd=checkout, stdout=subprocess.PIPE).stdout

    examples_by_id = write_export(data_directory / "export", examples)
    (data_directory / "config.yaml").write_text(json.dumps({"llm": llm_settings}))
    run_command("import", data_directory / "export")
    start_time = time.monotonic()
    click.echo(run_command("facts", *arguments), nl=False)
    seconds = time.monotonic() - start_time
    facts = json.loads(run_command("export", "--all"))
    return [(examples_by_id[int(fact["link"].rpartition("/")[2])], fact) for fact in facts], seconds


def rate_facts(examples, cited_facts):
    """Return the figures. A fact without a verdict in `training/labels/verdicts.tsv` counts as not right."""
    labels = {
        (message_id, fact): (verdict, keys) for message_id, verdict, fact, *keys in read_table("verdicts")
    }
    statements = {
        (example.writer, fact.key): fact.is_core
        for example in examples
        for fact in example.facts
        if fact.topic not in EXPIRING_TOPICS
    }
    verdict_counts, expiring_counts, matched_keys = Counter(), Counter(), set()
    for example, fact in cited_facts:
        verdict, keys = labels.get((example.id, fact["fact"]), ("unlabelled", ()))
        if fact["status"] == "doubtful":
            continue
        if fact["status"] != "repeated":  # a replaced fact is still shown, as history
            (expiring_counts if fact["topic"] in EXPIRING_TOPICS else verdict_counts)[verdict] += 1
        if verdict == "right":  # a folded fact was found too
            matched_keys |= {(example.writer, key) for key in keys} & statements.keys()
    shown_count = verdict_counts.total()
    return {
        "messages": len(examples),
        "true, lasting and rightly cited": format_share(verdict_counts.pop("right", 0), shown_count),
        "about the wrong person": format_share(verdict_counts.pop("other", 0), shown_count),
        "other faults": ", ".join(f"{count} {verdict}" for verdict, count in verdict_counts.most_common()),
        "statements found": format_share(len(matched_keys), len(statements)),
        "core statements found": format_share(
            sum(statements[key] for key in matched_keys), sum(statements.values())
        ),
        "wishes and news that are right": format_share(expiring_counts["right"], expiring_counts.total()),
    }


@click.command(help=__doc__, context_settings={"ignore_unknown_options": True})
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("arguments", nargs=-1)
@click.option("--corpus", "corpora", type=click.Choice(CORPORA), multiple=True, default=CORPORA)
@click.option("--limit", type=click.IntRange(1), help="Use only the first N messages of each writer.")
@click.option(
    "--facts", "facts_file", type=click.File("w"), help="Write each fact and its source, as JSON lines."
)
@click.option(
    "--keep", type=click.Path(path_type=Path), help="Keep the data directories here, and resume from them."
)
@click.option(
    "--checkout", type=click.Path(exists=True), help="Run another version of msgbrowse, from there."
)
@add_endpoint_options
def main(data, arguments, corpora, limit, facts_file, keep, checkout, part, base_url, model):
    held_out = [
        example
        for example in load_examples(data)
        if example.part == (DEV if part == "tune" else TEST)
        and example.is_labelled
        and not example.is_sampled
    ]
    held_out += load_invented(part)
    llm_settings = (
        {"base_url": base_url, "chat_model": model} if model else {"local_model": BUILTIN_MODEL_NAME}
    )
    for corpus in corpora:
        writers = dict.fromkeys(example.writer for example in held_out if example.corpus == corpus)
        examples = [
            example
            for writer in writers
            for example in [e for e in held_out if (e.corpus, e.writer) == (corpus, writer)][:limit]
        ]
        click.echo(f"\n{corpus}")
        with tempfile.TemporaryDirectory() as temporary:
            directory = (keep or Path(temporary)).absolute() / corpus
            facts_arguments = arguments if model else ("--local", *arguments)
            cited_facts, seconds = run_program(examples, llm_settings, facts_arguments, checkout, directory)
        for example, fact in cited_facts if facts_file else ():
            row = {"id": example.id, "previous_line": example.previous_line, "message": example.text}
            row |= {name: fact[name] for name in ("fact", "topic", "status")}
            row["statements"] = {statement.key: statement.text for statement in example.facts}
            click.echo(json.dumps(row, ensure_ascii=False), facts_file)
        print_figures(rate_facts(examples, cited_facts) | {"time": f"{seconds:.0f} s"})


if __name__ == "__main__":
    main()
