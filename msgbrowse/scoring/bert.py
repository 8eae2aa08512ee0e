"""Maps BERT's tensors to a CTranslate2 model specification."""

from typing import Any

import numpy as np
from ctranslate2 import specs

LAYER_COUNT = 6  # the first half of the base model's, which is twice as fast and ranks as well
_ATTENTION_HEADS = 12
_LAYER_NORM_EPSILON = 1e-12


def build_specification(word_embeddings: Any, weights: dict[str, Any]) -> Any:
    """Return the encoder with the base model's `word_embeddings` and all other tensors from `weights`."""

    def set_linear(linear: Any, *names: str) -> None:
        linear.weight = np.concatenate([weights[f"{name}.weight"] for name in names])
        linear.bias = np.concatenate([weights[f"{name}.bias"] for name in names])

    def set_layer_norm(layer_norm: Any, name: str) -> None:
        layer_norm.gamma, layer_norm.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]

    encoder = specs.TransformerEncoderSpec(
        LAYER_COUNT,
        _ATTENTION_HEADS,
        pre_norm=False,
        activation=specs.Activation.GELU,
        layernorm_embedding=True,
        num_source_embeddings=2,
        embeddings_merge=specs.EmbeddingsMerge.ADD,
    )
    encoder.scale_embeddings = False
    encoder.embeddings[0].weight = word_embeddings
    encoder.embeddings[1].weight = weights["embeddings.token_type_embeddings.weight"]
    encoder.position_encodings.encodings = weights["embeddings.position_embeddings.weight"]
    set_layer_norm(encoder.layernorm_embedding, "embeddings.LayerNorm")
    for index, layer in enumerate(encoder.layer):
        prefix = f"encoder.layer.{index}"
        projections = (f"{prefix}.attention.self.{name}" for name in ("query", "key", "value"))
        set_linear(layer.self_attention.linear[0], *projections)
        set_linear(layer.self_attention.linear[1], f"{prefix}.attention.output.dense")
        set_layer_norm(layer.self_attention.layer_norm, f"{prefix}.attention.output.LayerNorm")
        set_linear(layer.ffn.linear_0, f"{prefix}.intermediate.dense")
        set_linear(layer.ffn.linear_1, f"{prefix}.output.dense")
        set_layer_norm(layer.ffn.layer_norm, f"{prefix}.output.LayerNorm")
    specification = specs.TransformerEncoderModelSpec(encoder)
    # Inputs are token ids, but the format requires a vocabulary of the embedding matrix's size.
    specification.register_vocabulary([str(token_id) for token_id in range(len(word_embeddings))])
    specification.config.unk_token = specification.config.bos_token = specification.config.eos_token = "0"
    specification.config.layer_norm_epsilon = _LAYER_NORM_EPSILON
    return specification
