"""`msgbrowse model`: serve a model on loopback with llama.cpp, or only download it."""

from urllib.parse import urlsplit

import click

from msgbrowse.cli.common import AppContext, format_examples, print_sanitized
from msgbrowse.domain.builtin_model import BUILTIN_MODEL_NAME
from msgbrowse.errors import UserError
from msgbrowse.launcher import DEFAULT_PORT
lazy from msgbrowse.launcher.local_model import download_model, serve_local_model


@click.command(
    "model",
    epilog=format_examples(
        "model",
        "model --download",
        "model --name Qwen/Qwen3-4B --port 9000",
        "model --name ~/models/mine.gguf",
    ),
)
@click.option(
    "--name",
    "model_name",
    metavar="NAME",
    help="A Hugging Face model, its directory, or a GGUF file. Default: llm.chat_model if llm.base_url is this "
    f"server, else {BUILTIN_MODEL_NAME}.",
)
@click.option("--port", type=click.IntRange(1, 65535), default=DEFAULT_PORT, show_default=True)
@click.option(
    "--download",
    "download_only",
    is_flag=True,
    help="Only download the model, and with the built-in one its encoder and verifier.",
)
@click.option("--quiet", is_flag=True, help="Do not print the progress and the settings.")
@click.pass_obj
def model(app: AppContext, model_name: str | None, port: int, download_only: bool, quiet: bool) -> None:
    """Serve a small model on this computer, until Ctrl-C.

    Needs the `local` extra. `facts --local` starts the same server for the duration of one run.
    """

    def report_status(text: str) -> None:
        if not quiet:
            print_sanitized(text, err=True)

    if model_name is None:
        # llama.cpp answers to any name, so `facts` would otherwise send one model's prompts to another.
        llm = app.settings.llm
        is_configured = not download_only and llm.is_local and urlsplit(llm.base_url).port == port
        model_name = llm.chat_model if is_configured and llm.chat_model else BUILTIN_MODEL_NAME
    with_encoder = model_name == BUILTIN_MODEL_NAME  # serving a local GGUF file must not need the network
    if download_only:
        weights_path = download_model(model_name, report_status, with_encoder=with_encoder)
        report_status(f"The model is in {weights_path}.")
        return
    with serve_local_model(model_name, report_status, port=port, with_encoder=with_encoder) as endpoint:
        report_status("The model is ready. No message leaves this computer. Ctrl-C stops it.")
        if not quiet:
            print_sanitized(
                f"For config.yaml:\n\nllm:\n  base_url: {endpoint.base_url}\n  chat_model: {model_name}\n"
            )
        exit_code = endpoint.process.wait()
    raise UserError(f"The model server stopped (exit code {exit_code}). Free some memory and start it again.")
