"""What the quality benchmarks share: the choice of a judge, the label tables, and the output format."""

import csv
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from msgbrowse.config import LLMSettings
from msgbrowse.domain.builtin_model import BUILTIN_MODEL_NAME
from msgbrowse.errors import UserError
from msgbrowse.launcher.local_model import serve_local_model
from msgbrowse.llm.chat_model import ChatModel
from msgbrowse.llm.classifier import LLMClassifier
from msgbrowse.llm.client import LLMClient
from msgbrowse.services.extraction.prompts import build_probe_prompt
from msgbrowse.services.extraction.run import DEFAULT_CONCURRENCY, load_installed_encoder, load_verifier

LABELS_DIRECTORY = Path(__file__).with_name("labels")


def add_endpoint_options(command):
    """Add the --part, --model and --base-url options to the click `command`."""
    for option in (
        click.option("--part", type=click.Choice(["tune", "test"]), default="test", show_default=True),
        click.option("--model", help="The chat model to rate. Default: the built-in models."),
        click.option(
            "--base-url", default=LLMSettings().base_url, show_default=True, help="Where --model is served."
        ),
    ):
        command = option(command)
    return command


@contextmanager
def open_judges(base_url, model):
    """Yield the classifier for `model`, or for the built-in one if that is None, the encoder and the verifier."""
    try:
        with ExitStack() as stack:
            if model is None:
                endpoint = stack.enter_context(serve_local_model(BUILTIN_MODEL_NAME, click.echo))
                base_url, model = endpoint.base_url, endpoint.model_name
            client = stack.enter_context(LLMClient(LLMSettings(base_url=base_url, chat_model=model)))
            classifier = LLMClassifier(
                ChatModel(
                    client,
                    build_probe_prompt(client.settings),
                    DEFAULT_CONCURRENCY,
                    lambda conversation_ids: None,
                )
            )
            yield (
                classifier,
                load_installed_encoder(),
                load_verifier() if classifier.settings.is_builtin_model else None,
            )
    except UserError as error:
        raise click.ClickException(str(error)) from None


def read_labels(name):
    """Return the rows of `labels/<name>.tsv` as dictionaries."""
    with (LABELS_DIRECTORY / f"{name}.tsv").open(newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def format_share(count, total):
    return f"{count} of {total} ({count / max(total, 1):.0%})"


def print_figures(figures):
    for label, value in figures.items():
        click.echo(f"{label:38}{value}")
