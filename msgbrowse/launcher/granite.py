"""Writes the built-in model's GGUF file from a dense Granite 4.0 checkpoint, with a LoRA adapter merged in.

llama.cpp's general converter needs PyTorch, a download of several GB on Linux. This module handles one
architecture with NumPy, and without an adapter it writes the same tensors and vocabulary as that converter.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal
from numpy.typing import NDArray

type Tensor = NDArray[np.float32]

CHECKPOINT_FILE_NAMES = ("config.json", "tokenizer.json", "model.safetensors")
# The format that the adapter was trained on: no default system text, date or BOS token, and no separators.
# llama.cpp parses control tokens anywhere in a prompt, so "<|" in a message is split to keep it text.
CHAT_TEMPLATE = (
    "{%- for message in messages -%}"
    "<|start_of_role|>{{ message.role }}<|end_of_role|>{{ message.content | replace('<|', '< |') }}<|end_of_text|>"
    "{%- endfor -%}"
    "{%- if add_generation_prompt -%}<|start_of_role|>assistant<|end_of_role|>{%- endif -%}"
)
_QUANTIZATION = gguf.GGMLQuantizationType.Q8_0
_PRE_TOKENIZER = "dbrx"  # llama.cpp's name for the splitting pattern in Granite's tokenizer.json


def write_gguf(checkpoint_directory: Path, adapter_path: Path | None, output_path: Path) -> None:
    """Write the checkpoint to `output_path` as Q8_0. `adapter_path` is a LoRA adapter in llama.cpp's format."""
    config = json.loads((checkpoint_directory / "config.json").read_text())
    lora_factors = _load_lora_factors(adapter_path) if adapter_path else {}
    writer = gguf.GGUFWriter(output_path, "granite")
    _add_hyperparameters(writer, config)
    _add_vocabulary(writer, json.loads((checkpoint_directory / "tokenizer.json").read_text()), config)
    for name, tensor in _read_tensors(checkpoint_directory / "model.safetensors", config):
        if name in lora_factors:
            scaled_b, a = lora_factors.pop(name)
            tensor = tensor + scaled_b @ a
        if tensor.ndim == 1:  # llama.cpp requires normalization weights in float32
            writer.add_tensor(name, tensor)
        else:
            writer.add_tensor(name, gguf.quantize(tensor, _QUANTIZATION), raw_dtype=_QUANTIZATION)
    if lora_factors:
        raise ValueError(f"{adapter_path} adapts tensors that the checkpoint lacks: {sorted(lora_factors)}")
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()


def _load_lora_factors(adapter_path: Path) -> dict[str, tuple[Tensor, Tensor]]:
    """Return (B * alpha / rank, A) for each adapted tensor name. Their product is the weight update."""
    reader = gguf.GGUFReader(adapter_path)
    alpha = reader.fields[gguf.Keys.Adapter.LORA_ALPHA].contents()
    tensors = {tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type) for tensor in reader.tensors}
    factors = {}
    for name in {name.rpartition(".")[0] for name in tensors}:
        a, b = tensors[f"{name}.lora_a"], tensors[f"{name}.lora_b"]
        factors[name] = (b * np.float32(alpha / len(a)), a)
    return factors


def _read_tensors(safetensors_path: Path, config: dict[str, Any]) -> Iterator[tuple[str, Tensor]]:
    """Yield each bfloat16 tensor of the checkpoint as float32, with llama.cpp's name and layout."""
    stored_tensors = SafetensorsLocal(safetensors_path).tensors

    def read_tensor(module_name: str) -> Tensor:
        stored = stored_tensors[f"model.{module_name}.weight"]
        rows = stored.mmap_bytes().reshape(*stored.shape[:-1], -1)
        return gguf.dequantize(rows, gguf.GGMLQuantizationType.BF16)

    yield "token_embd.weight", read_tensor("embed_tokens")  # also the output projection
    for index in range(config["num_hidden_layers"]):
        layer = f"layers.{index}"
        query, key = read_tensor(f"{layer}.self_attn.q_proj"), read_tensor(f"{layer}.self_attn.k_proj")
        gate, up = np.split(read_tensor(f"{layer}.shared_mlp.input_linear"), 2)
        block = {
            "attn_norm": read_tensor(f"{layer}.input_layernorm"),
            "attn_q": interleave_rotary_rows(query, config["num_attention_heads"]),
            "attn_k": interleave_rotary_rows(key, config["num_key_value_heads"]),
            "attn_v": read_tensor(f"{layer}.self_attn.v_proj"),
            "attn_output": read_tensor(f"{layer}.self_attn.o_proj"),
            "ffn_norm": read_tensor(f"{layer}.post_attention_layernorm"),
            "ffn_gate": gate,
            "ffn_up": up,
            "ffn_down": read_tensor(f"{layer}.shared_mlp.output_linear"),
        }
        for name, tensor in block.items():
            yield f"blk.{index}.{name}.weight", tensor
    yield "output_norm.weight", read_tensor("norm")


def interleave_rotary_rows(weight: Tensor, head_count: int) -> Tensor:
    """Interleave the two halves of each head's rows.

    Rotary embeddings pair row i with row i + head_size / 2 in Transformers, and adjacent rows in llama.cpp.
    """
    halves = weight.reshape(head_count, 2, -1, weight.shape[1])
    return np.stack((halves[:, 0], halves[:, 1]), axis=2).reshape(weight.shape)


def _add_hyperparameters(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["shared_intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    # For Granite, llama.cpp reads this key as "use rotary embeddings".
    writer.add_rope_scaling_finetuned(True)
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])


def _add_vocabulary(writer: gguf.GGUFWriter, tokenizer: dict[str, Any], config: dict[str, Any]) -> None:
    tokens = {token_id: text for text, token_id in tokenizer["model"]["vocab"].items()}
    token_types = dict.fromkeys(tokens, gguf.TokenType.NORMAL)
    for added in tokenizer["added_tokens"]:
        is_control = added["special"] or added["content"].startswith("<|")
        tokens[added["id"]] = added["content"]
        token_types[added["id"]] = gguf.TokenType.CONTROL if is_control else gguf.TokenType.USER_DEFINED
    token_ids = range(config["vocab_size"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_PRE_TOKENIZER)
    writer.add_token_list([tokens[token_id] for token_id in token_ids])
    writer.add_token_types([token_types[token_id] for token_id in token_ids])
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_pad_token_id(config["pad_token_id"])
    writer.add_add_bos_token(False)
    writer.add_bool("tokenizer.ggml.clean_spaces", False)  # keep spaces before punctuation when decoding
    writer.add_chat_template(CHAT_TEMPLATE)
