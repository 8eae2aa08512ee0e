"""Trains the built-in extractor's LoRA adapter, and writes it in llama.cpp's format.

Examples are packed into sequences that share the system prompt and cannot attend to each other, so no time is spent
on padding or on repeating that prompt.
"""

import json
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import gguf
import numpy as np
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from msgbrowse.domain.records import PromptLine
from msgbrowse.domain.topics import TOPICS
from msgbrowse.launcher.builtin import BASE_REPOSITORY, BASE_REVISION
from msgbrowse.launcher.granite import interleave_rotary_rows
from msgbrowse.llm.tokens import pack_items
from msgbrowse.services.extraction.prompts import (
    BUILTIN_EXTRACTION_INSTRUCTION,
    BUILTIN_KEYWORD_INSTRUCTION,
    format_transcript,
)
from training.dataset import TRAIN, Example, read_table
from training.optimization import Schedule, fit

_RANK = 16
_ALPHA = 32
_TRAINED_LAYER_COUNT = 18  # the top ones; back-propagation stops below them, which saves a fifth of the time
_LEARNING_RATE = 3e-4
_SEQUENCE_TOKENS = 416
_MAX_MESSAGE_LENGTH = 480  # characters; longer messages cost much and teach no more
_NEGATIVES_PER_POSITIVE = 0.6  # few, so that the extractor seldom abstains and the confidence decides
_OTHER_LANGUAGE_COUNT = 200  # few, because an archive in another language gets a general model
_DECISION_WEIGHT = 3.0  # of a reply's first token, which says whether there is a fact
_SHORTENED_SHARE = 0.5  # of the one-fact replies, which end after the fact to save time
# llama.cpp's tensors for each adapted module. The MLP's input is one matrix here, and two there.
_TENSOR_NAMES = {
    "self_attn.q_proj": ("attn_q",),
    "self_attn.k_proj": ("attn_k",),
    "self_attn.v_proj": ("attn_v",),
    "self_attn.o_proj": ("attn_output",),
    "shared_mlp.input_linear": ("ffn_gate", "ffn_up"),
    "shared_mlp.output_linear": ("ffn_down",),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Turn:
    instruction: str
    prompt: str
    reply: str


@dataclass(frozen=True, slots=True, kw_only=True)
class TokenizedTurn:
    prompt: list[int]
    reply: list[int]


def train_adapter(
    examples: Sequence[Example], path: Path, schedule: Schedule, generator: random.Random
) -> None:
    """Train on extraction and keywords together, and write the adapter to `path`."""
    model = create_model()
    if schedule.resume:
        load_adapter(model, path)
    turns = [turn for _ in range(schedule.epochs) for turn in _build_turns(examples, generator)]
    _train_on_turns(model, turns, generator)
    write_adapter(model, path)


def create_model() -> PeftModel:
    base = AutoModelForCausalLM.from_pretrained(BASE_REPOSITORY, revision=BASE_REVISION, dtype=torch.float32)
    layer_count = base.config.num_hidden_layers
    config = LoraConfig(
        r=_RANK,
        lora_alpha=_ALPHA,
        target_modules=[name.rpartition(".")[2] for name in _TENSOR_NAMES],
        layers_to_transform=list(range(layer_count - _TRAINED_LAYER_COUNT, layer_count)),
    )
    return get_peft_model(base, config)


def _build_turns(examples: Sequence[Example], generator: random.Random) -> list[Turn]:
    """Return one epoch's turns."""
    real = [e for e in examples if e.language == "en" and e.corpus != "invented"]
    invented = [e for e in examples if e.language == "en" and e.corpus == "invented"]
    others = _select_examples([e for e in examples if e.language != "en"], generator)
    selected = [
        *_select_examples(real, generator),
        *_select_examples(invented, generator),
        *generator.sample(others, _OTHER_LANGUAGE_COUNT),
    ]
    turns = [
        _build_turn(example, is_shortened=len(example.facts) == 1 and generator.random() < _SHORTENED_SHARE)
        for example in selected
    ]
    turns += [
        Turn(instruction=BUILTIN_KEYWORD_INSTRUCTION, prompt=fact, reply=f"{keywords}<|end_of_text|>")
        for fact, keywords in read_table("keywords")
    ]
    return turns


def _train_on_turns(model: PeftModel, turns: Sequence[Turn], generator: random.Random) -> None:
    """Train on each of `turns` once, in the format of `launcher.granite.CHAT_TEMPLATE`."""
    tokenizer = AutoTokenizer.from_pretrained(BASE_REPOSITORY, revision=BASE_REVISION)
    encode = partial(tokenizer.encode, add_special_tokens=False)
    sequences = []
    for instruction in dict.fromkeys(turn.instruction for turn in turns):
        prefix = encode(
            f"<|start_of_role|>system<|end_of_role|>{instruction}<|end_of_text|><|start_of_role|>user<|end_of_role|>"
        )
        tokenized = [
            TokenizedTurn(
                prompt=encode(f"{turn.prompt}<|end_of_text|><|start_of_role|>assistant<|end_of_role|>"),
                reply=encode(turn.reply),
            )
            for turn in generator.sample(turns, len(turns))
            if turn.instruction == instruction
        ]
        packed = pack_items(
            tokenized, len(tokenized), _SEQUENCE_TOKENS, lambda t: len(t.prompt) + len(t.reply)
        )
        sequences += [(prefix, sequence) for sequence in packed]
    generator.shuffle(sequences)
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    fit([{"params": parameters, "lr": _LEARNING_RATE}], sequences, lambda item: _compute_loss(model, *item))


def write_adapter(model: PeftModel, output_file: Path) -> None:
    writer = gguf.GGUFWriter(output_file, "granite")
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, _ALPHA)
    for prefix, module, names, head_count in _iter_adapted_modules(model):
        a, b = (factor.default.weight.detach().numpy() for factor in (module.lora_A, module.lora_B))
        b = interleave_rotary_rows(b, head_count) if head_count else b
        for name, rows in zip(names, np.split(b, len(names)), strict=True):
            writer.add_tensor(f"{prefix}.{name}.weight.lora_a", a.astype(np.float16))
            writer.add_tensor(f"{prefix}.{name}.weight.lora_b", rows.astype(np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def load_adapter(model: PeftModel, path: Path) -> None:
    """Set the LoRA factors of `model` to those that `write_adapter` wrote to `path`."""
    tensors = {
        tensor.name: torch.tensor(tensor.data.astype(np.float32)) for tensor in gguf.GGUFReader(path).tensors
    }
    for prefix, module, names, head_count in _iter_adapted_modules(model):
        b = torch.cat([tensors[f"{prefix}.{name}.weight.lora_b"] for name in names])
        if head_count:  # undo interleave_rotary_rows
            b = b.reshape(head_count, -1, 2, _RANK).swapaxes(1, 2).reshape(b.shape)
        module.lora_A.default.weight.data.copy_(tensors[f"{prefix}.{names[0]}.weight.lora_a"])
        module.lora_B.default.weight.data.copy_(b)


def _iter_adapted_modules(
    model: PeftModel,
) -> Iterator[tuple[str, torch.nn.Module, tuple[str, ...], int | None]]:
    """Yield each module's llama.cpp prefix, the module, its tensor names, and its head count if it is rotary."""
    head_counts = {"attn_q": model.config.num_attention_heads, "attn_k": model.config.num_key_value_heads}
    layers = model.get_base_model().model.layers
    for index in range(len(layers) - _TRAINED_LAYER_COUNT, len(layers)):
        for module_name, names in _TENSOR_NAMES.items():
            yield f"blk.{index}", layers[index].get_submodule(module_name), names, head_counts.get(names[0])


def _select_examples(examples: Sequence[Example], generator: random.Random) -> list[Example]:
    """Return every training message with a statement, and a sample of the hard ones without."""
    usable = [e for e in examples if e.part == TRAIN and e.is_labelled and len(e.text) <= _MAX_MESSAGE_LENGTH]
    positives = [example for example in usable if example.facts]
    # Those with a labelled wrong fact tempt a model most, and go first.
    negatives = [
        e for e in usable if not e.facts and (e.is_sampled or e.verdicts or not e.corpus.startswith("sms"))
    ]
    negatives.sort(key=lambda example: (not example.verdicts, generator.random()))
    return positives + negatives[: round(len(positives) * _NEGATIVES_PER_POSITIVE)]


def _build_turn(example: Example, *, is_shortened: bool = False) -> Turn:
    facts = [
        {"fact": fact.text, "category": TOPICS[fact.topic].category, "evidence": 1} for fact in example.facts
    ]
    reply = json.dumps(facts, ensure_ascii=False, separators=(",", ":")) + "<|end_of_text|>"
    return Turn(
        instruction=BUILTIN_EXTRACTION_INSTRUCTION,
        prompt=format_transcript([PromptLine(0, "", "", example.text, example.question)]),
        reply=reply[: reply.index('category":')] if is_shortened else reply,
    )


def _compute_loss(model: PeftModel, prefix: list[int], turns: Sequence[TokenizedTurn]) -> torch.Tensor:
    """Return the loss on the replies of one packed sequence, for each turn."""
    tokens, positions, segments = [*prefix], [*range(len(prefix))], [0] * len(prefix)
    target_indexes, targets, weights = [], [], []
    for segment, turn in enumerate(turns, 1):
        inputs = turn.prompt + turn.reply[:-1]
        first_target = len(tokens) + len(turn.prompt) - 1
        target_indexes += range(first_target, first_target + len(turn.reply))
        targets += turn.reply
        weights += [_DECISION_WEIGHT] + [1.0] * (len(turn.reply) - 1)
        tokens += inputs
        positions += range(len(prefix), len(prefix) + len(inputs))
        segments += [segment] * len(inputs)
    segment_ids = torch.tensor(segments)
    is_visible = ((segment_ids[:, None] == segment_ids[None, :]) | (segment_ids[None, :] == 0)).tril()
    logits = model(
        input_ids=torch.tensor([tokens]),
        position_ids=torch.tensor([positions]),
        attention_mask=is_visible[None, None],
        logits_to_keep=torch.tensor(target_indexes),
        use_cache=False,
    ).logits[0]
    losses = torch.nn.functional.cross_entropy(logits, torch.tensor(targets), reduction="none")
    return losses @ torch.tensor(weights) / len(turns)
