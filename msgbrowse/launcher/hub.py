"""Plans and runs downloads from Hugging Face. A plan has the exact sizes and transfers no file content."""

import io
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

lazy import huggingface_hub
lazy from huggingface_hub import constants as hub_constants
lazy from huggingface_hub.errors import HfHubHTTPError
lazy from tqdm import tqdm

from msgbrowse.domain.builtin_model import MULTILINGUAL_MODEL_NAME
from msgbrowse.errors import UserError
from msgbrowse.launcher.progress import StatusCallback, format_size, track_step

# Most publishers keep the GGUF files of NAME in NAME-GGUF. These are the exceptions that the manual names.
_GGUF_REPOSITORIES = {MULTILINGUAL_MODEL_NAME: "ggml-org/SmolLM3-3B-GGUF"}
_FOUR_BIT_SUFFIXES = ("q4_0.gguf", "q4_k_m.gguf")  # in order of preference
_UNAVAILABLE_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)
# Configuration, tokenizer and chat template. A repository's Python code is never downloaded.
_METADATA_SUFFIXES = (".json", ".txt", ".model", ".jinja")
# The hub client passes HF_HUB_ETAG_TIMEOUT to poll(), which raises OverflowError above 2**31 milliseconds.
_MAX_TIMEOUT_SECONDS = 86_400


@dataclass(frozen=True, slots=True, kw_only=True)
class DownloadPlan:
    """Files of one commit of a repository. `pending_sizes` has the bytes of each file that is not cached yet."""

    repository: str
    revision: str
    file_names: Sequence[str]
    pending_sizes: dict[str, int]

    @property
    def pending_bytes(self) -> int:
        return sum(self.pending_sizes.values())


def plan_download(repository: str, revision: str, file_names: Sequence[str]) -> DownloadPlan:
    """Check that the files can be downloaded, and get their sizes. Makes no request for a cached file."""
    with _translate_hub_errors(repository):
        pending_sizes = {
            name: huggingface_hub.get_hf_file_metadata(
                huggingface_hub.hf_hub_url(repository, name, revision=revision),
                timeout=hub_constants.HF_HUB_ETAG_TIMEOUT,
            ).size
            or 0
            for name in file_names
            if not isinstance(
                huggingface_hub.try_to_load_from_cache(repository, name, revision=revision), str
            )
        }
    return DownloadPlan(
        repository=repository, revision=revision, file_names=file_names, pending_sizes=pending_sizes
    )


def plan_gguf_download(model_name: str) -> DownloadPlan | None:
    """Return the plan for a published 4-bit GGUF file of `model_name`, or None if there is no such file."""
    for repository in (model_name, _GGUF_REPOSITORIES.get(model_name, f"{model_name}-GGUF")):
        revision, file_names = _list_files(repository)
        for suffix in _FOUR_BIT_SUFFIXES:
            if matches := [name for name in file_names if name.lower().endswith(suffix)]:
                # Longer names are add-ons, such as the image encoder mmproj-NAME.
                return plan_download(repository, revision, [min(matches, key=len)])
    return None


def plan_checkpoint_download(model_name: str) -> tuple[DownloadPlan, int]:
    """Ask the hub for the unquantized checkpoint of `model_name`. Return its plan, and its size with cached files.

    Raise UserError if the hub offers no weights under that name.
    """
    revision, all_names = _list_files(model_name)
    file_names = [name for name in all_names if "/" not in name]
    weight_names = [name for name in file_names if name.endswith(".safetensors")] or [
        name for name in file_names if name.startswith("pytorch_model")
    ]
    if not weight_names:
        raise UserError(
            f"Hugging Face offers no usable weights under the name {model_name}. Check the name, set HF_TOKEN "
            "if the model is gated or private, or give --name a GGUF file."
        )
    metadata_names = [name for name in file_names if name.endswith(_METADATA_SUFFIXES)]
    plan = plan_download(model_name, revision, sorted({*metadata_names, *weight_names}))
    cached_bytes = sum(
        Path(str(huggingface_hub.try_to_load_from_cache(model_name, name, revision=revision))).stat().st_size
        for name in plan.file_names
        if name not in plan.pending_sizes
    )
    return plan, plan.pending_bytes + cached_bytes


def download_files(
    plan: DownloadPlan, report_status: StatusCallback, output_directory: Path | None = None
) -> Path:
    """Download the files of `plan` and return the directory that holds them.

    Without `output_directory`, they go to the cache that Hugging Face's other tools share.
    """
    completed_bytes = 0
    file_counters: list[tqdm] = []  # the client may open several for one file: received and written bytes

    class ByteCounter(tqdm):  # type: ignore[misc]
        """A progress bar that counts without drawing."""

        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"file": io.StringIO(), "disable": False, "delay": math.inf})
            file_counters.append(self)

    def format_progress() -> str:
        received_bytes = completed_bytes + max((counter.n for counter in file_counters), default=0)
        return f"{received_bytes / max(plan.pending_bytes, 1):.0%}"

    def download_file(name: str) -> Path:
        path = huggingface_hub.hf_hub_download(
            plan.repository,
            name,
            revision=plan.revision,
            local_dir=output_directory,
            tqdm_class=ByteCounter,
        )
        return Path(path)

    with _translate_hub_errors(plan.repository):
        if plan.pending_sizes:
            description = f"Downloading {plan.repository} ({format_size(plan.pending_bytes)})"
            with track_step(description, report_status, format_progress):
                for name, byte_count in plan.pending_sizes.items():
                    download_file(name)
                    file_counters.clear()
                    completed_bytes += byte_count
        first_name = plan.file_names[0]
        return download_file(first_name).parents[first_name.count("/")]


def get_hub_cache_directory() -> Path:
    return Path(hub_constants.HF_HUB_CACHE)


def _list_files(repository: str) -> tuple[str, list[str]]:
    """Return the latest commit of `repository` and its file names; no names if it is missing or inaccessible."""
    with _translate_hub_errors(repository):
        try:
            model_info = huggingface_hub.HfApi().model_info(repository)
        except HfHubHTTPError as error:
            if error.response.status_code in _UNAVAILABLE_STATUSES:
                return "", []
            raise
    return model_info.sha or "main", [sibling.rfilename for sibling in model_info.siblings or ()]


@contextmanager
def _translate_hub_errors(repository: str) -> Iterator[None]:
    """Configure the hub client without telemetry, and convert its exceptions to UserError."""
    # The client reads these variables when it is imported, which the first use of `hub_constants` triggers.
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_UPDATE_CHECK="1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    hub_constants.HF_HUB_ETAG_TIMEOUT = min(hub_constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    try:
        yield
    except Exception as error:  # its HTTP and download libraries share no narrower exception class
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"Cannot download {repository} ({cause}). Check the network and the disk space, and try again."
        ) from None
