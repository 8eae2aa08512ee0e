"""Builds each scoring model for CTranslate2, from its downloaded base files and our trained weights."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import load_file

from msgbrowse.scoring import bert, t5
from msgbrowse.scoring.models import CHECKPOINT_FILE, ENCODER, VERIFIER, ScoringModel
from msgbrowse.scoring.verifier import PromptTokenizer


def install_model(model: ScoringModel, base_directory: Path) -> None:
    """Build `model` from its base files in `base_directory`, and delete its builds with earlier trained weights.

    Its directory appears whole or not at all.
    """
    staging_directory = model.directory.with_name(f"{model.version}.partial")
    shutil.rmtree(staging_directory, ignore_errors=True)
    staging_directory.mkdir(parents=True)
    specification = (_build_encoder if model is ENCODER else _build_verifier)(base_directory)
    specification.save(str(staging_directory))
    shutil.copyfile(base_directory / model.tokenizer_file, staging_directory / model.tokenizer_file)
    staging_directory.replace(model.directory)
    for directory in set(model.directory.parent.glob(f"{model.name}-*/")) - {model.directory}:
        shutil.rmtree(directory, ignore_errors=True)


def load_trained_weights(model: ScoringModel) -> dict[str, NDArray[np.float32]]:
    """Return the trained tensors as float32. One that is stored as int8 has a `.scale` for each row."""
    stored = load_file(model.trained_weights)
    return {
        name: tensor.astype(np.float32) * stored.get(f"{name}.scale", np.float32(1))
        for name, tensor in stored.items()
        if not name.endswith(".scale")
    }


def read_base_tensor(base_directory: Path, name: str) -> NDArray[np.float32]:
    """Return the checkpoint's tensor `name`.weight. The file is mapped only meanwhile, which bounds the memory."""
    with safe_open(base_directory / CHECKPOINT_FILE, framework="numpy") as checkpoint:
        tensor: NDArray[np.float32] = checkpoint.get_tensor(f"{name}.weight")
    return tensor


def read_base_config(base_directory: Path) -> dict[str, Any]:
    config: dict[str, Any] = json.loads((base_directory / "config.json").read_bytes())
    return config


def _build_encoder(base_directory: Path) -> Any:
    word_embeddings = read_base_tensor(base_directory, "embeddings.word_embeddings")
    specification = bert.build_specification(word_embeddings, load_trained_weights(ENCODER))
    specification.validate()
    specification.optimize(quantization="int8")
    return specification


def _build_verifier(base_directory: Path) -> Any:
    trained = load_trained_weights(VERIFIER)

    def read_merged_tensor(name: str) -> NDArray[np.float32]:
        tensor = trained[name] if name in trained else read_base_tensor(base_directory, name)
        if f"{name}.lora_A.default.weight" in trained:
            tensor += trained[f"{name}.lora_B.default.weight"] @ trained[f"{name}.lora_A.default.weight"]
        return tensor

    pieces = PromptTokenizer(base_directory).list_pieces()
    specification = t5.build_classifier_specification(
        read_merged_tensor, read_base_config(base_directory), pieces
    )
    specification.validate()
    return specification
