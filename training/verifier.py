"""Trains the verifier: a LoRA adapter on the decoder of a T5 model, and a head that replaces its output layer.

The T5 encoder is frozen, so each prompt is encoded once, by the product's runtime. The decoder takes a single step, so
an epoch then costs about a tenth of that.
"""

import random
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched
from pathlib import Path

import ctranslate2
import numpy as np
import torch
from huggingface_hub import snapshot_download
from peft import LoraConfig, inject_adapter_in_model
from safetensors.torch import load_file, save_file
from torch.nn import functional
from transformers import T5ForConditionalGeneration

from msgbrowse.scoring import t5
from msgbrowse.scoring.inputs import VERDICT_LABELS
from msgbrowse.scoring.install import read_base_config, read_base_tensor
from msgbrowse.scoring.models import VERIFIER
from msgbrowse.scoring.verifier import LABELS, PromptTokenizer, format_relation_prompt, format_verdict_prompt
from msgbrowse.services.extraction.passages import flatten_text
from msgbrowse.services.extraction.verifiers import build_verifier_case
from training.dataset import TRAIN, Example, iter_pairs
from training.optimization import Schedule, fit

_RANK = 4  # the most that keeps all trained weights under 25 MB
_ADAPTED_MODULES = r".*(EncDecAttention\.[qo]|DenseReluDense\.(wi_0|wi_1|wo))"
_BATCH_SIZE = 48
_ENCODING_BATCH_SIZE = 16
_LEARNING_RATE = 1.5e-3
_INVENTED_COUNT = 4500  # fewer than there are real cases, which are harder
_PAIR_COUNT = 6000
# The head starts as the base model's answers to the prompts' questions.
_YES_LABELS = ("right", "same", "earlier_covers", "later_covers")
_YES_TOKEN, _NO_TOKEN = 4273, 150  # "▁yes" and "▁no"


@dataclass(frozen=True, slots=True)
class Sample:
    states: torch.Tensor  # the T5 encoder's output, a row for each token
    label: str


class SingleStepDecoder(torch.nn.Module):
    def __init__(self, base_directory: Path) -> None:
        super().__init__()
        base = T5ForConditionalGeneration.from_pretrained(base_directory, dropout_rate=0.0)
        config = LoraConfig(r=_RANK, lora_alpha=_RANK, target_modules=_ADAPTED_MODULES)
        self.decoder = inject_adapter_in_model(config, base.decoder)
        tokens = [_YES_TOKEN if label in _YES_LABELS else _NO_TOKEN for label in LABELS]
        self.head = torch.nn.Parameter(base.lm_head.weight[tokens].detach())

    def compute_logits(self, batch: Sequence[Sample]) -> torch.Tensor:
        """Return the logits of LABELS.

        With one query, the key and value projections are applied to it instead of to every encoder state.
        """
        states = torch.nn.utils.rnn.pad_sequence([s.states for s in batch], batch_first=True).float()
        is_padding = ~states.any(dim=-1)[:, None]
        hidden = self.decoder.embed_tokens.weight[0].expand(len(batch), -1)
        for self_layer, cross_layer, feed_forward in (block.layer for block in self.decoder.block):
            own, cross = self_layer.SelfAttention, cross_layer.EncDecAttention
            hidden = hidden + own.o(own.v(self_layer.layer_norm(hidden)))
            by_head = (cross.n_heads, -1)
            queries = cross.q(cross_layer.layer_norm(hidden)).unflatten(1, by_head)
            queries = torch.einsum("bhk,hkd->bhd", queries, cross.k.weight.unflatten(0, by_head))
            weights = (queries @ states.mT).masked_fill(is_padding, -torch.inf).softmax(dim=-1)
            values = torch.einsum("bhd,hkd->bhk", weights @ states, cross.v.weight.unflatten(0, by_head))
            hidden = feed_forward(hidden + cross.o(values.flatten(1)))
        return functional.linear(self.decoder.final_layer_norm(hidden), self.head)

    def compute_loss(self, batch: Sequence[Sample]) -> torch.Tensor:
        """Each sample's softmax is over the labels of its own task."""
        is_other_task = torch.tensor(
            [[(label in VERDICT_LABELS) != (s.label in VERDICT_LABELS) for label in LABELS] for s in batch]
        )
        targets = torch.tensor([LABELS.index(sample.label) for sample in batch])
        return functional.cross_entropy(
            self.compute_logits(batch).masked_fill(is_other_task, -torch.inf), targets
        )

    def get_trained_parameters(self) -> dict[str, torch.nn.Parameter]:
        return {name: tensor for name, tensor in self.named_parameters() if tensor.requires_grad}


def train_verifier(
    examples: Sequence[Example], path: Path, schedule: Schedule, generator: random.Random
) -> None:
    """Train on verdicts and pairs together, and write the weights to `path`."""
    base_directory = Path(
        snapshot_download(
            VERIFIER.repository, revision=VERIFIER.revision, allow_patterns=[*VERIFIER.base_files]
        )
    )
    labels = select_labelled_prompts(examples, generator)
    samples = [Sample(states, labels[prompt]) for prompt, states in encode_prompts(base_directory, [*labels])]
    model = SingleStepDecoder(base_directory)
    if schedule.resume:
        model.load_state_dict(load_file(path), strict=False)
    fit_decoder(model, samples, schedule.epochs, generator)
    save_weights(model, path)


def select_labelled_prompts(examples: Sequence[Example], generator: random.Random) -> dict[str, str]:
    """Return the label of each prompt to train on. The base model reads English only."""
    real: dict[str, str] = {}
    invented: dict[str, str] = {}
    for example in examples:
        if example.part == TRAIN and example.language == "en":
            for fact, label in example.verdict_labels.items():
                (invented if example.corpus == "invented" else real)[build_prompt(example, fact)] = label
    pairs = [
        (format_relation_prompt(earlier, later), relation)
        for relation, earlier, later in iter_pairs()
        if f"{earlier}{later}".isascii()
    ]
    return (
        dict(generator.sample([*invented.items()], _INVENTED_COUNT) + generator.sample(pairs, _PAIR_COUNT))
        | real
    )


def build_prompt(example: Example, fact: str) -> str:
    return format_verdict_prompt(
        *build_verifier_case(fact, flatten_text(example.text), example.previous_line)
    )


def encode_prompts(base_directory: Path, prompts: Sequence[str]) -> Iterator[tuple[str, torch.Tensor]]:
    """Yield each of `prompts` with the frozen encoder's output, shortest first."""
    tokenizer = PromptTokenizer(base_directory)
    config = read_base_config(base_directory)
    specification = ctranslate2.specs.TransformerEncoderModelSpec(
        t5.build_encoder_specification(partial(read_base_tensor, base_directory), config)
    )
    specification.register_vocabulary(t5.pad_vocabulary(tokenizer.list_pieces(), config))
    specification.validate()
    with tempfile.TemporaryDirectory() as directory:
        specification.save(directory)
        encoder = ctranslate2.Encoder(directory, compute_type="int8", intra_threads=torch.get_num_threads())
    tokens = {prompt: tokenizer.tokenize_prompt(prompt) for prompt in prompts}
    for batch in batched(sorted(tokens, key=lambda p: len(tokens[p])), _ENCODING_BATCH_SIZE, strict=False):
        output = np.asarray(encoder.forward_batch([tokens[prompt] for prompt in batch]).last_hidden_state)
        for prompt, states in zip(batch, output, strict=True):
            yield prompt, torch.tensor(states[: len(tokens[prompt])], dtype=torch.float16)


def fit_decoder(
    model: SingleStepDecoder, samples: Sequence[Sample], epochs: int, generator: random.Random
) -> None:
    shuffled = [sample for _ in range(epochs) for sample in generator.sample(samples, len(samples))]
    groups = [{"params": list(model.get_trained_parameters().values()), "lr": _LEARNING_RATE}]
    fit(groups, list(batched(shuffled, _BATCH_SIZE, strict=False)), model.compute_loss)


def save_weights(model: SingleStepDecoder, output_file: Path) -> None:
    save_file({name: t.detach().half() for name, t in model.get_trained_parameters().items()}, output_file)
