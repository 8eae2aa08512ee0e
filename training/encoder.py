"""Trains the encoder's layers and its four heads together, and writes the weights that `scoring.install` reads."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import save_file
from torch.nn import functional
from transformers import BertModel

from msgbrowse.scoring.bert import LAYER_COUNT
from msgbrowse.scoring.inputs import (
    HEAD_LABELS,
    NO_TOPIC,
    RELATION_LABELS,
    TOPIC_LABELS,
    VERDICT_LABELS,
    EncoderInput,
    InputBuilder,
    TokenType,
)
from msgbrowse.scoring.install import load_trained_weights
from msgbrowse.scoring.models import ENCODER
from training.dataset import TRAIN, Example, iter_pairs
from training.faults import generate_wrong_facts
from training.optimization import Schedule, fit

_BATCH_SIZE = 32
_LEARNING_RATE = 1e-4
_NEW_WEIGHTS_LEARNING_RATE = 1e-3  # for the heads and the token types, which start untrained
# The share of messages without a statement that each epoch sees. Those of whole threads are mostly easy.
_THREAD_NEGATIVE_SHARE = 0.25
_SAMPLED_NEGATIVE_SHARE = 0.6
_GENERATED_FAULT_COUNT = 3000  # in each epoch; with the labelled ones, about as many as there are right facts
_INT8_MAX = 127


@dataclass(frozen=True, slots=True)
class Sample:
    head: str
    input: EncoderInput
    target: int | tuple[float, float]  # a label's index; for the message head, the value of each label


class MultiTaskEncoder(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bert = BertModel.from_pretrained(
            ENCODER.repository,
            revision=ENCODER.revision,
            num_hidden_layers=LAYER_COUNT,
            add_pooling_layer=False,
            attention_probs_dropout_prob=0.0,
            hidden_dropout_prob=0.05,
        )
        embeddings = self.bert.embeddings
        # Frozen, so they come from the hub and stay aligned across languages.
        embeddings.word_embeddings.requires_grad_(False)
        first_type = embeddings.token_type_embeddings.weight[:1].detach()
        embeddings.token_type_embeddings = torch.nn.Embedding.from_pretrained(
            first_type.repeat(len(TokenType), 1), freeze=False
        )
        width = self.bert.config.hidden_size
        self.heads = torch.nn.ModuleDict(
            {head: torch.nn.Linear(width, len(labels)) for head, labels in HEAD_LABELS.items()}
        )

    def compute_loss(self, batch: Sequence[Sample]) -> torch.Tensor:
        def pad(rows: Iterator[list[int]]) -> torch.Tensor:
            return torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], batch_first=True)

        mask = pad([1] * len(sample.input.token_ids) for sample in batch)
        states = self.bert(
            input_ids=pad(sample.input.token_ids for sample in batch),
            token_type_ids=pad(sample.input.token_types for sample in batch),
            attention_mask=mask,
        ).last_hidden_state
        means = (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        losses = []
        for head, layer in self.heads.items():
            if rows := [row for row, sample in enumerate(batch) if sample.head == head]:
                criterion = (
                    functional.binary_cross_entropy_with_logits
                    if head == "message"
                    else functional.cross_entropy
                )
                targets = torch.tensor([batch[row].target for row in rows])
                losses.append(criterion(layer(means[rows]), targets, reduction="sum"))
        return torch.stack(losses).sum() / len(batch)


def train_encoder(
    examples: Sequence[Example], path: Path, schedule: Schedule, generator: random.Random
) -> None:
    """Train on the four tasks together, and write the weights to `path`."""
    builder = InputBuilder(
        Path(hf_hub_download(ENCODER.repository, ENCODER.tokenizer_file, revision=ENCODER.revision))
    )
    examples = [example for example in examples if example.part == TRAIN]
    batches = []
    for _ in range(schedule.epochs):
        samples = [
            *_sample_messages(builder, examples, generator),
            *_sample_verdicts(builder, examples, generator),
            *_sample_topics(builder, examples),
            *_sample_relations(builder),
        ]
        samples.sort(key=lambda sample: (len(sample.input.token_ids), generator.random()))
        epoch = list(batched(samples, _BATCH_SIZE, strict=False))
        batches += generator.sample(epoch, len(epoch))
    model = MultiTaskEncoder().train()
    if schedule.resume:
        weights = {name: torch.from_numpy(tensor) for name, tensor in load_trained_weights(ENCODER).items()}
        model.load_state_dict(
            {n if n.startswith("heads.") else f"bert.{n}": t for n, t in weights.items()}, strict=False
        )
    new = {*model.heads.parameters(), model.bert.embeddings.token_type_embeddings.weight}
    pretrained = [
        parameter for parameter in model.parameters() if parameter.requires_grad and parameter not in new
    ]
    groups = [
        {"params": pretrained, "lr": _LEARNING_RATE},
        {"params": list(new), "lr": _NEW_WEIGHTS_LEARNING_RATE},
    ]
    fit(groups, batches, model.compute_loss)
    _save_weights(model, path)


def _sample_messages(
    builder: InputBuilder, examples: Sequence[Example], generator: random.Random
) -> Iterator[Sample]:
    for example in examples:
        if not example.is_labelled:
            continue
        if not example.facts and example.corpus != "invented":
            share = (
                _SAMPLED_NEGATIVE_SHARE if example.is_sampled or example.preceding else _THREAD_NEGATIVE_SHARE
            )
            if generator.random() > share:
                continue
        window, *others = builder.build_message_inputs(example.text, example.question)
        if not others:  # the labels do not say which window holds the statement
            is_core = any(fact.is_core for fact in example.facts)
            yield Sample("message", window, (float(bool(example.facts)), float(is_core)))


def _sample_verdicts(
    builder: InputBuilder, examples: Sequence[Example], generator: random.Random
) -> Iterator[Sample]:
    def build_sample(fact: str, example: Example, label: str) -> Iterator[Sample]:
        window, *others = builder.build_verdict_inputs(fact, example.text, example.previous_line)
        if not others:
            yield Sample("verdict", window, VERDICT_LABELS.index(label))

    for example in examples:
        for fact, label in example.verdict_labels.items():
            yield from build_sample(fact, example, label)
    hard = [
        e for e in examples if e.is_labelled and (e.facts or e.is_sampled or not e.corpus.startswith("sms"))
    ]
    for example, fact in generate_wrong_facts(
        examples, generator.sample(hard, _GENERATED_FAULT_COUNT), generator
    ):
        yield from build_sample(fact, example, "unsupported")


def _sample_topics(builder: InputBuilder, examples: Sequence[Example]) -> Iterator[Sample]:
    topics = {
        fact: NO_TOPIC for e in examples for fact, label in e.verdict_labels.items() if label == "passing"
    }
    topics |= {fact.text: fact.topic for example in examples for fact in example.facts}
    for fact, topic in topics.items():
        yield Sample("topic", builder.build_topic_input(fact), TOPIC_LABELS.index(topic))


def _sample_relations(builder: InputBuilder) -> Iterator[Sample]:
    for relation, earlier, later in iter_pairs():
        yield Sample(
            "relation", builder.build_relation_input(earlier, later), RELATION_LABELS.index(relation)
        )


def _save_weights(model: MultiTaskEncoder, output_file: Path) -> None:
    """Write the trained tensors, with the layers' matrices as int8 and one scale for each row."""
    tensors = {}
    for full_name, parameter in model.named_parameters():
        name, tensor = full_name.removeprefix("bert."), parameter.detach()
        if name.startswith("encoder.") and tensor.dim() > 1:
            scale = tensor.abs().amax(dim=1, keepdim=True) / _INT8_MAX
            tensors |= {name: (tensor / scale).round().to(torch.int8), f"{name}.scale": scale}
        elif parameter.requires_grad:
            tensors[name] = tensor
    save_file(tensors, output_file)
