"""The two scoring models: where their base weights come from, and where they are installed."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

import platformdirs

CHECKPOINT_FILE = "model.safetensors"
_LIBRARIES = ("ctranslate2", "numpy", "safetensors", "sentencepiece")
_VERSION_DIGITS = 12


@dataclass(frozen=True, kw_only=True)
class ScoringModel:
    name: str
    repository: str
    revision: str
    tokenizer_file: str
    installed_megabytes: int

    @property
    def base_files(self) -> tuple[str, ...]:
        return CHECKPOINT_FILE, "config.json", self.tokenizer_file

    @property
    def trained_weights(self) -> Path:
        return Path(__file__).with_name(f"{self.name}.safetensors")

    @cached_property
    def version(self) -> str:
        """A name that changes with the trained weights. It is stored with the scores that they gave."""
        with self.trained_weights.open("rb") as file:
            return f"{self.name}-{hashlib.file_digest(file, 'sha256').hexdigest()[:_VERSION_DIGITS]}"

    @property
    def directory(self) -> Path:
        return platformdirs.user_cache_path("msgbrowse", appauthor=False) / "models" / self.version

    def is_installed(self) -> bool:
        """Return whether the model has been built and its libraries can be imported."""
        return all(map(find_spec, _LIBRARIES)) and self.directory.is_dir()


ENCODER = ScoringModel(
    name="encoder",
    repository="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    revision="e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    tokenizer_file="sentencepiece.bpe.model",
    installed_megabytes=120,
)
VERIFIER = ScoringModel(
    name="verifier",
    repository="google/flan-t5-large",
    revision="0613663d0d48ea86ba8cb3d7a44f0f65dc596a2a",
    tokenizer_file="spiece.model",
    installed_megabytes=770,
)
