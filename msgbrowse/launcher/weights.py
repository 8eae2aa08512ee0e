"""Resolves a model name to a GGUF file: the user's own, a download from the hub, or a local conversion."""

import hashlib
import os
import re
from importlib.util import find_spec
from pathlib import Path

from msgbrowse.errors import UserError
from msgbrowse.launcher import INSTALL_HINT, hub
from msgbrowse.launcher.cache import acquire_model_lock, check_disk_space, get_model_directory
from msgbrowse.launcher.convert import convert_checkpoint
from msgbrowse.launcher.progress import StatusCallback

_HUB_NAME_PATTERN = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)


def resolve_weights(model_name: str, report_status: StatusCallback) -> Path:
    """Return the GGUF file for `model_name`, downloading or converting it on first use.

    `model_name` is a GGUF file, a checkpoint directory or a Hugging Face repository. Later calls need no network.
    """
    path = Path(os.path.expanduser(model_name)).resolve()  # noqa: PTH111 (Path.expanduser fails on an unknown ~user)
    if path.is_file():
        return path
    checkpoint_directory = path if (path / "config.json").is_file() else None
    is_hub_name = _HUB_NAME_PATTERN.fullmatch(model_name) and not model_name.lower().endswith(".gguf")
    if not checkpoint_directory and (path.exists() or not is_hub_name):
        raise UserError(
            f'"{model_name}" is not a GGUF file, a model directory with config.json, or a Hugging Face name. '
            "Check --name or llm.local_model."
        )
    output_path = _get_cache_path(model_name, checkpoint_directory)
    if output_path.exists():
        return output_path
    if not checkpoint_directory and not find_spec("huggingface_hub"):
        raise UserError(f"Downloading a model needs the `local` extra. {INSTALL_HINT}")
    with acquire_model_lock():
        if checkpoint_directory:
            checkpoint_bytes = sum(file.stat().st_size for file in path.iterdir() if file.is_file())
            convert_checkpoint(checkpoint_directory, checkpoint_bytes, output_path, report_status)
        elif plan := hub.plan_gguf_download(model_name):
            check_disk_space((output_path, plan.pending_bytes))
            report_status(f"Using {plan.file_names[0]} from huggingface.co/{plan.repository}.")
            download_directory = hub.download_files(plan, report_status, output_path.parent / "downloads")
            (download_directory / plan.file_names[0]).replace(output_path)
        else:
            plan, checkpoint_bytes = hub.plan_checkpoint_download(model_name)
            report_status(
                f"Hugging Face offers no 4-bit GGUF file of {model_name}, so it has to be converted."
            )
            convert_checkpoint(plan, checkpoint_bytes, output_path, report_status)
    return output_path


def _get_cache_path(model_name: str, checkpoint_directory: Path | None) -> Path:
    """Return the path of the cached GGUF file. It changes when a file in `checkpoint_directory` changes."""
    cache_key = model_name
    if checkpoint_directory:
        files = [(file, file.stat()) for file in sorted(checkpoint_directory.iterdir()) if file.is_file()]
        cache_key = repr([(str(file), stat.st_size, stat.st_mtime_ns) for file, stat in files])
    digest = hashlib.sha256(cache_key.encode()).hexdigest()
    return get_model_directory() / f"{(checkpoint_directory or Path(model_name)).name}-{digest:.12}.gguf"
