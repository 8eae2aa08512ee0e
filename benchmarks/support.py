"""Rate the verification of another model's facts on hard pairs of a message and a fact, in five languages."""

import json

import click

from benchmarks.judges import (
    LABELS_DIRECTORY,
    add_endpoint_options,
    format_share,
    open_judges,
    print_figures,
)
from msgbrowse.repositories.extraction import ConversationHeader, MessageRow
from msgbrowse.services.extraction.passages import Passage
from msgbrowse.services.extraction.speakers import Speaker
from msgbrowse.services.extraction.verifiers import Claim, verify_claims

SPEAKER = Speaker(
    conversation=ConversationHeader(1, "Sam", "signal", "direct", 2, None, 1, 1, "Sam"),
    member="",
    identity_id=1,
    contact_id=1,
    name="Sam",
)


def build_claim(fact, message, previous_line=""):
    """Return the claim that `message`, written after the owner's `previous_line`, says `fact`."""
    history = [MessageRow(1, "", "", 1, None, True, previous_line)] if previous_line else []
    return Claim(
        text=fact, passage=Passage(SPEAKER, MessageRow(2, "", "", 2, "Sam", False, message), history)
    )


@click.command(help=__doc__)
@add_endpoint_options
def main(part, base_url, model):
    rows = map(json.loads, (LABELS_DIRECTORY / "support.jsonl").read_text().splitlines())
    rows = [row for row in rows if row["part"] == part]
    claims = [build_claim(row["fact"], row["message"], row["owner_said"]) for row in rows]
    with open_judges(base_url, model) as (classifier, encoder, verifier):
        verdicts = verify_claims(classifier, encoder, verifier, claims)
    for language in (*sorted({row["language"] for row in rows}), "all"):
        accepted = {True: [], False: []}
        for row, verdict in zip(rows, verdicts, strict=True):
            if language in (row["language"], "all"):
                accepted[row["true"]].append(verdict.is_accepted)
        true_share, false_share = (format_share(sum(flags), len(flags)) for flags in accepted.values())
        print_figures({language: f"true kept {true_share}, false passed {false_share}"})


if __name__ == "__main__":
    main()
