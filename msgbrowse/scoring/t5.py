"""Maps the tensors of a T5 1.1 checkpoint to CTranslate2 model specifications.

CTranslate2's own converter needs PyTorch, and holds the whole checkpoint in memory. Here each matrix is quantized as
it is read, which takes a quarter of that.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from ctranslate2 import specs
from numpy.typing import NDArray

START_TOKEN, END_TOKEN, UNKNOWN_TOKEN = "<pad>", "</s>", "<unk>"  # SentencePiece ids 0, 1 and 2
_INT8_MAX = 127
_STACK_OPTIONS = {
    "activation": specs.Activation.GELUTanh,
    "ffn_glu": True,
    "relative_attention_bias": True,
    "rms_norm": True,
}

type TensorReader = Callable[[str], NDArray[np.float32]]  # takes the checkpoint's name without ".weight"


def build_encoder_specification(read_tensor: TensorReader, config: dict[str, Any]) -> Any:
    """Return the encoder stack. `config` is the checkpoint's config.json."""
    encoder = specs.TransformerEncoderSpec(config["num_layers"], config["num_heads"], **_STACK_OPTIONS)
    _set_matrix(encoder.embeddings[0], read_tensor("shared"))
    _set_stack(encoder, "encoder", read_tensor, config)
    return encoder


def build_classifier_specification(
    read_tensor: TensorReader, config: dict[str, Any], pieces: Sequence[str]
) -> Any:
    """Return a model whose first decoding step gives a logit for each row of the tensor `head`.

    `pieces` is the tokenizer's vocabulary.
    """
    decoder = specs.TransformerDecoderSpec(
        config["num_decoder_layers"], config["num_heads"], **_STACK_OPTIONS
    )
    _set_stack(decoder, "decoder", read_tensor, config)
    for index, layer in enumerate(decoder.layer):
        prefix = f"decoder.block.{index}.layer.1"
        layer.attention.layer_norm.gamma = read_tensor(f"{prefix}.layer_norm")
        _set_attention(layer.attention, f"{prefix}.EncDecAttention", ("q", "kv", "o"), read_tensor)
    head, embeddings = read_tensor("head"), read_tensor("shared")
    _set_matrix(decoder.projection, head)
    # The target vocabulary has an entry for each logit, but only the start token is ever an input.
    _set_matrix(decoder.embeddings, embeddings[: len(head)])
    specification = specs.TransformerSpec(build_encoder_specification(read_tensor, config), decoder)
    vocabulary = pad_vocabulary(pieces, config)
    specification.register_source_vocabulary(vocabulary)
    specification.register_target_vocabulary(vocabulary[: len(head)])
    specification.config.bos_token = specification.config.decoder_start_token = START_TOKEN
    specification.config.eos_token, specification.config.unk_token = END_TOKEN, UNKNOWN_TOKEN
    return specification


def pad_vocabulary(pieces: Sequence[str], config: dict[str, Any]) -> list[str]:
    """Return an entry for each row of the embedding matrix, which has more than the tokenizer has `pieces`."""
    return [*pieces, *(f"<unused {index}>" for index in range(len(pieces), config["vocab_size"]))]


def _set_stack(stack: Any, name: str, read_tensor: TensorReader, config: dict[str, Any]) -> None:
    """Set what the encoder and the decoder have in common: self-attention, feed-forward layers and norms."""
    stack.scale_embeddings = False
    stack.layer_norm.gamma = read_tensor(f"{name}.final_layer_norm")
    position_bias = read_tensor(f"{name}.block.0.layer.0.SelfAttention.relative_attention_bias")
    for index, layer in enumerate(stack.layer):
        prefix = f"{name}.block.{index}.layer"
        attention = layer.self_attention
        attention.layer_norm.gamma = read_tensor(f"{prefix}.0.layer_norm")
        attention.relative_attention_bias = position_bias
        attention.relative_attention_max_distance = np.int32(config["relative_attention_max_distance"])
        _set_attention(attention, f"{prefix}.0.SelfAttention", ("qkv", "o"), read_tensor)
        prefix += ".1" if name == "encoder" else ".2"  # the decoder's cross-attention comes between
        layer.ffn.layer_norm.gamma = read_tensor(f"{prefix}.layer_norm")
        _set_matrix(layer.ffn.linear_0, read_tensor(f"{prefix}.DenseReluDense.wi_0"))
        _set_matrix(layer.ffn.linear_0_noact, read_tensor(f"{prefix}.DenseReluDense.wi_1"))
        _set_matrix(layer.ffn.linear_1, read_tensor(f"{prefix}.DenseReluDense.wo"))


def _set_attention(attention: Any, prefix: str, groups: Sequence[str], read_tensor: TensorReader) -> None:
    """Each of `groups` has the one-letter names of the projections that CTranslate2 keeps in one matrix."""
    attention.queries_scale = 1.0
    for linear, group in zip(attention.linear, groups, strict=True):
        _set_matrix(linear, np.concatenate([read_tensor(f"{prefix}.{name}") for name in group]))


def _set_matrix(layer: Any, matrix: NDArray[np.float32]) -> None:
    """Store `matrix` as int8, with a scale for each row."""
    row_maxima = np.abs(matrix).max(axis=1)
    layer.weight_scale = scale = _INT8_MAX / np.where(row_maxima > 0, row_maxima, 1)
    layer.weight = np.rint(matrix * scale[:, None]).astype(np.int8)
