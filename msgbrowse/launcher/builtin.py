"""Installs the built-in models. Each is pinned base weights combined with packaged trained weights."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgbrowse.domain.builtin_model import BUILTIN_MODEL_NAME
from msgbrowse.launcher import hub
from msgbrowse.launcher.cache import acquire_model_lock, check_disk_space, get_model_directory
from msgbrowse.launcher.granite import CHAT_TEMPLATE, CHECKPOINT_FILE_NAMES, write_gguf
from msgbrowse.launcher.progress import MEGABYTE, StatusCallback, format_size, track_step
from msgbrowse.scoring.install import install_model
from msgbrowse.scoring.models import ENCODER, VERIFIER, ScoringModel

BASE_REPOSITORY = "ibm-granite/granite-4.0-350m"
BASE_REVISION = "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2"
ADAPTER_PATH = Path(__file__).with_name("adapter.gguf")
_EXTRACTOR_BYTES = 380 * MEGABYTE  # size of the Q8_0 file


def get_extractor_path() -> Path:
    """Return the cache path of the merged GGUF file, which changes with every input of the merge."""
    digest = hashlib.sha256(f"{BASE_REVISION}{CHAT_TEMPLATE}".encode() + ADAPTER_PATH.read_bytes())
    return get_model_directory() / f"{BUILTIN_MODEL_NAME}-{digest.hexdigest():.12}.gguf"


@dataclass(frozen=True, slots=True, kw_only=True)
class _Component:
    """A model to install. `install` builds it, of `installed_bytes`, from the directory of the downloaded files."""

    name: str
    plan: hub.DownloadPlan
    installed_bytes: int
    install: Callable[[Path], None]


def install_builtin_models(
    report_status: StatusCallback, *, with_extractor: bool = True, with_encoder: bool = True
) -> None:
    """Install the selected models unless they are installed already, in which case no request is made.

    The extractor comes with the verifier. The availability of every file and the disk space are checked before the
    first download.
    """
    needs_extractor = with_extractor and not get_extractor_path().exists()
    selected = [*([ENCODER] if with_encoder else []), *([VERIFIER] if with_extractor else [])]
    missing = [model for model in selected if not model.is_installed()]
    if not (needs_extractor or missing):
        return
    with acquire_model_lock():
        components = [
            *([_plan_extractor()] if needs_extractor else []),
            *map(_plan_scoring_model, missing),
        ]
        download_bytes = sum(component.plan.pending_bytes for component in components)
        installed_bytes = sum(component.installed_bytes for component in components)
        check_disk_space(
            (hub.get_hub_cache_directory(), download_bytes), (get_model_directory(), installed_bytes)
        )
        names = ", ".join(component.name for component in components)
        download_part = (
            f"downloads {format_size(download_bytes)} from huggingface.co and " if download_bytes else ""
        )
        disk_size = format_size(download_bytes + installed_bytes)
        report_status(
            f"Setting up the built-in models ({names}), once. That {download_part}takes {disk_size} of disk space."
        )
        for component in components:
            base_directory = hub.download_files(component.plan, report_status)
            with track_step(f"Preparing the {component.name}", report_status):
                component.install(base_directory)


def _plan_extractor() -> _Component:
    plan = hub.plan_download(BASE_REPOSITORY, BASE_REVISION, CHECKPOINT_FILE_NAMES)
    return _Component(
        name="extractor", plan=plan, installed_bytes=_EXTRACTOR_BYTES, install=_install_extractor
    )


def _plan_scoring_model(model: ScoringModel) -> _Component:
    return _Component(
        name=model.name,
        plan=hub.plan_download(model.repository, model.revision, model.base_files),
        installed_bytes=model.installed_megabytes * MEGABYTE,
        install=partial(install_model, model),
    )


def _install_extractor(base_directory: Path) -> None:
    """Write the merged GGUF file atomically, and delete the files of earlier adapters."""
    partial_path = get_model_directory() / f"{BUILTIN_MODEL_NAME}.partial"
    try:
        write_gguf(base_directory, ADAPTER_PATH, partial_path)
        for outdated_path in get_model_directory().glob(f"{BUILTIN_MODEL_NAME}-*.gguf"):
            outdated_path.unlink()
        partial_path.replace(get_extractor_path())
    finally:
        partial_path.unlink(missing_ok=True)
