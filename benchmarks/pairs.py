"""Rate how rewordings are folded and changes retired, on labelled pairs of facts."""

from collections import Counter

import click

from benchmarks.judges import add_endpoint_options, format_share, open_judges, print_figures, read_labels
from msgbrowse.domain.records import FactRelation
from msgbrowse.domain.topics import TOPICS
from msgbrowse.services.extraction.relations import TextPair, relate_facts

LABEL_BY_RELATION = {
    FactRelation.SAME: "same",
    FactRelation.COVERS: "same",
    FactRelation.CHANGED: "changed",
    None: "different",
}


@click.command(help=__doc__)
@click.option("--show", "show_errors", is_flag=True, help="List the pairs that were judged wrongly.")
@add_endpoint_options
def main(show_errors, part, base_url, model):
    rows = [row for row in read_labels("pairs") if row["part"] == part]
    pairs = [
        TextPair(
            earlier=row["earlier"],
            later=row["later"],
            is_single_valued=TOPICS[row["topic"]].is_single_valued,
            conversation_ids=(),
        )
        for row in rows
    ]
    with open_judges(base_url, model) as (classifier, encoder, verifier):
        verdicts = relate_facts(classifier, encoder, verifier, pairs)
    predictions = [LABEL_BY_RELATION[verdict and verdict.relation] for verdict in verdicts]
    counts = Counter(zip((row["relation"] for row in rows), predictions, strict=True))
    totals = Counter(row["relation"] for row in rows)
    wrong_count = sum(
        count for (label, prediction), count in counts.items() if prediction not in (label, "different")
    )
    for row, prediction in zip(rows, predictions, strict=True):
        if show_errors and prediction != row["relation"]:
            click.echo(f"{row['relation']}, judged {prediction}: {row['earlier']} | {row['later']}")
    print_figures(
        {
            "rewordings folded": format_share(counts["same", "same"], totals["same"]),
            "changes retired": format_share(counts["changed", "changed"], totals["changed"]),
            "wrongly folded or retired": format_share(wrong_count, len(rows)),
        }
    )


if __name__ == "__main__":
    main()
