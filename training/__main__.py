"""Train the three models from the labels and the corpora in DATA, and replace the shipped weights."""

import random
from pathlib import Path

import click
import torch

from msgbrowse.launcher.builtin import ADAPTER_PATH
from msgbrowse.scoring.models import ENCODER, VERIFIER
from training.adapter import train_adapter
from training.dataset import load_examples
from training.encoder import train_encoder
from training.optimization import Schedule
from training.verifier import train_verifier

_TRAINERS = {
    "encoder": (train_encoder, ENCODER.trained_weights),
    "verifier": (train_verifier, VERIFIER.trained_weights),
    "adapter": (train_adapter, ADAPTER_PATH),
}


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--only", type=click.Choice(list(_TRAINERS)), help="Train only this model.")
@click.option("--epochs", type=click.IntRange(1), default=2, show_default=True)
@click.option("--resume", is_flag=True, help="Start from the shipped weights instead of the base models.")
@click.option("--seed", default=1, show_default=True)
def main(data: Path, only: str | None, epochs: int, resume: bool, seed: int) -> None:
    examples = load_examples(data)
    for name in [only] if only else _TRAINERS:
        train_model, output_file = _TRAINERS[name]
        torch.manual_seed(seed)
        train_model(examples, output_file, Schedule(epochs=epochs, resume=resume), random.Random(seed))


if __name__ == "__main__":
    main()
