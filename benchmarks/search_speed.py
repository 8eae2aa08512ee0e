"""Time the search page for questions: python -m benchmarks.search_speed DATA_DIR

DATA_DIR holds an export of benchmarks.generate; benchmarks.pages can add facts to it. Times are CPU time for the
whole page. Each question is asked in a new process that has answered only one unrelated question, so none of its
facts or word forms are cached.
"""

import gc
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import click

from msgbrowse.cli import GC_THRESHOLD
from msgbrowse.web import create_app

# They cover frequent words, words with many related words, current and expired facts, a first name and a date.
QUESTIONS = (
    "who has a dog?",
    "what did they say about the garden and dinner?",
    "what food does Ada like?",
    "who moved for work in 2022?",
    "what are my sister's hobbies?",
    "who has plans to travel?",
    "who is going to travel home for a birthday dinner with family this weekend?",
)
_WARM_UP_QUESTION = "when did Vera see the doctor?"  # compiles the templates and the common SQL statements
_REPEAT_COUNT = 3


def measure_question(data_dir: Path, question: str) -> tuple[float, float]:
    """Return the CPU milliseconds of the first request for `question`, and the median of later ones."""
    gc.set_threshold(GC_THRESHOLD)
    client = create_app(data_dir=data_dir).test_client()

    def measure_request(query: str) -> float:
        start = time.process_time()
        if (status := client.get("/search", query_string={"q": query}).status_code) != 200:
            raise click.ClickException(f"The search for {query!r} answered {status}.")
        return 1000 * (time.process_time() - start)

    measure_request(_WARM_UP_QUESTION)
    gc.freeze()  # as `msgbrowse serve` does
    return measure_request(question), statistics.median(
        measure_request(question) for _ in range(_REPEAT_COUNT)
    )


@click.command(help=__doc__)
@click.argument("data_dir", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data_dir: Path) -> None:
    click.echo(f"{'first ms':>10}{'repeated ms':>13}  question")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for question in QUESTIONS:
            first, repeated = pool.submit(measure_question, data_dir, question).result()
            click.echo(f"{first:10.0f}{repeated:13.0f}  {question}")


if __name__ == "__main__":
    main()
