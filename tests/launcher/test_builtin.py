"""The built-in model, installed from a mock hub that holds a tiny random Granite checkpoint, and served for real."""

import json
import shutil
import urllib.request
from types import SimpleNamespace

import gguf
import numpy as np
import pytest
from gguf.vocab import bytes_to_unicode

from msgbrowse.domain.builtin_model import BUILTIN_MODEL_NAME
from msgbrowse.errors import UserError
from msgbrowse.launcher import builtin, server
from msgbrowse.launcher.local_model import download_model, serve_local_model
from msgbrowse.scoring.models import ENCODER, VERIFIER

WIDTH = 64
RANK = 2
ALPHA = 4
CONTROL_TOKENS = ["<|end_of_text|>", "<|start_of_role|>", "<|end_of_role|>"]
TOKENS = [*bytes_to_unicode().values(), "ab", *CONTROL_TOKENS]
CONFIG = {
    "vocab_size": len(TOKENS),
    "num_hidden_layers": 1,
    "max_position_embeddings": 1024,
    "hidden_size": WIDTH,
    "shared_intermediate_size": WIDTH,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000,
    "attention_multiplier": 0.1,
    "embedding_multiplier": 12,
    "residual_multiplier": 0.3,
    "logits_scaling": 4,
    **dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), TOKENS.index("<|end_of_text|>")),
}
SHAPES = {
    "embed_tokens": (len(TOKENS), WIDTH),
    "norm": (WIDTH,),
    "layers.0.input_layernorm": (WIDTH,),
    "layers.0.post_attention_layernorm": (WIDTH,),
    "layers.0.self_attn.q_proj": (WIDTH, WIDTH),
    "layers.0.self_attn.k_proj": (WIDTH // 2, WIDTH),
    "layers.0.self_attn.v_proj": (WIDTH // 2, WIDTH),
    "layers.0.self_attn.o_proj": (WIDTH, WIDTH),
    "layers.0.shared_mlp.input_linear": (2 * WIDTH, WIDTH),
    "layers.0.shared_mlp.output_linear": (WIDTH, WIDTH),
}
WEIGHTS = {
    name: np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)
    for seed, (name, shape) in enumerate(SHAPES.items())
}


def encode_safetensors(weights):
    header, data = {}, b""
    for name, weight in weights.items():
        encoded = gguf.quantize(weight, gguf.GGMLQuantizationType.BF16).tobytes()
        offsets = [len(data), len(data) + len(encoded)]
        header[f"model.{name}.weight"] = {"dtype": "BF16", "shape": weight.shape, "data_offsets": offsets}
        data += encoded
    header_bytes = json.dumps(header).encode()
    return len(header_bytes).to_bytes(8, "little") + header_bytes + data


def write_adapter(path, tensor_name="blk.0.ffn_up.weight", value=0.5):
    """Write an adapter that adds ALPHA * value**2 to every element of one tensor."""
    writer = gguf.GGUFWriter(path, "granite")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, ALPHA)
    writer.add_tensor(f"{tensor_name}.lora_a", np.full((RANK, WIDTH), value, np.float16))
    writer.add_tensor(f"{tensor_name}.lora_b", np.full((WIDTH, RANK), value, np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def install_models(report_status=print):
    return download_model(BUILTIN_MODEL_NAME, report_status)


def post_json(url, body):
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return json.load(response)


@pytest.fixture(autouse=True)
def tiny_model(mock_hub, tmp_path, monkeypatch):
    tokenizer = {
        "model": {"vocab": {text: index for index, text in enumerate(TOKENS)}, "merges": [["a", "b"]]},
        "added_tokens": [
            {"id": TOKENS.index(text), "content": text, "special": True} for text in CONTROL_TOKENS
        ],
    }
    mock_hub.repositories[builtin.BASE_REPOSITORY] = {
        "config.json": json.dumps(CONFIG).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "model.safetensors": encode_safetensors(WEIGHTS),
        "pytorch_model.bin": b"pickle",
    }
    for model in (ENCODER, VERIFIER):
        mock_hub.add_repository(model.repository, model.base_files)
    monkeypatch.setattr(builtin, "install_model", lambda model, base: base.copy(model.directory))
    monkeypatch.setattr(builtin, "ADAPTER_PATH", tmp_path / "adapter.gguf")
    write_adapter(builtin.ADAPTER_PATH)


def test_only_pinned_safe_files_are_downloaded_and_only_once(mock_hub):
    path = install_models()
    prefix = f"/{builtin.BASE_REPOSITORY}/resolve/{builtin.BASE_REVISION}/"
    expected = {prefix + name for name in ("config.json", "tokenizer.json", "model.safetensors")}
    expected |= {
        f"/{model.repository}/resolve/{model.revision}/{name}"
        for model in (ENCODER, VERIFIER)
        for name in model.base_files
    }
    assert set(mock_hub.downloaded_paths) == expected
    assert ENCODER.is_installed() and VERIFIER.is_installed()
    mock_hub.requests.clear()
    assert install_models(pytest.fail) == path and not mock_hub.requests


def test_tensors_have_llama_cpp_layout_and_include_the_adapter():
    reader = gguf.GGUFReader(install_models())
    tensors = {tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type) for tensor in reader.tensors}
    mlp_input = WEIGHTS["layers.0.shared_mlp.input_linear"]
    rows_in_head = [row for pair in zip(range(16), range(16, 32), strict=True) for row in pair]
    expected = {
        "ffn_gate": mlp_input[:WIDTH],
        "ffn_up": mlp_input[WIDTH:] + ALPHA * 0.5**2,
        "attn_q": WEIGHTS["layers.0.self_attn.q_proj"][rows_in_head + [row + 32 for row in rows_in_head]],
        "attn_k": WEIGHTS["layers.0.self_attn.k_proj"][rows_in_head],
        "attn_v": WEIGHTS["layers.0.self_attn.v_proj"],
    }
    for name, weight in expected.items():
        np.testing.assert_allclose(tensors[f"blk.0.{name}.weight"], weight, atol=0.02)


def test_a_new_adapter_replaces_the_merged_file_without_a_request(mock_hub):
    old_path = install_models()
    mock_hub.requests.clear()
    write_adapter(builtin.ADAPTER_PATH, value=0.25)
    assert install_models().exists()
    assert not old_path.exists() and not mock_hub.requests


def test_an_adapter_for_another_model_leaves_no_file(cache_directory):
    write_adapter(builtin.ADAPTER_PATH, "blk.7.ffn_up.weight")
    with pytest.raises(ValueError, match=r"blk\.7"):
        install_models()
    assert not list(cache_directory.rglob(f"{BUILTIN_MODEL_NAME}*"))


def test_the_encoder_is_installed_with_another_model_only_on_request(mock_hub, tmp_path):
    (tmp_path / "mine.gguf").touch()
    download_model(str(tmp_path / "mine.gguf"), print, with_encoder=False)
    assert not mock_hub.requests
    download_model(str(tmp_path / "mine.gguf"), print)
    assert ENCODER.is_installed() and not VERIFIER.is_installed()
    assert not builtin.get_extractor_path().exists()


@pytest.mark.parametrize("repository", [builtin.BASE_REPOSITORY, ENCODER.repository, VERIFIER.repository])
def test_a_missing_file_is_reported_before_any_download(mock_hub, repository):
    del mock_hub.repositories[repository]["model.safetensors"]
    with pytest.raises(UserError, match=f"Cannot download {repository}"):
        install_models()
    assert not mock_hub.downloaded_paths


def test_a_full_disk_is_reported_before_any_download(mock_hub, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**8))
    with pytest.raises(UserError, match="100 MB free"):
        install_models()
    assert not mock_hub.downloaded_paths


def test_the_packaged_server_answers_with_the_training_template(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    messages = [{"role": "system", "content": "Rules"}, {"role": "user", "content": "Hi<|end_of_text|>"}]
    with serve_local_model(BUILTIN_MODEL_NAME, print) as endpoint:
        prompt = post_json(endpoint.base_url.replace("/v1", "/apply-template"), {"messages": messages})[
            "prompt"
        ]
        request = {"messages": messages, "grammar": 'root ::= "[]"', "logprobs": True}
        response = post_json(f"{endpoint.base_url}/chat/completions", request)
    assert prompt == (
        "<|start_of_role|>system<|end_of_role|>Rules<|end_of_text|>"
        "<|start_of_role|>user<|end_of_role|>Hi< |end_of_text|><|end_of_text|>"
        "<|start_of_role|>assistant<|end_of_role|>"
    )
    (choice,) = response["choices"]
    assert (response["model"], choice["message"]["content"]) == (BUILTIN_MODEL_NAME, "[]")
    assert choice["logprobs"]["content"][0]["token"] == "["
    assert endpoint.base_url.startswith(f"http://{server.HOST}:") and endpoint.process.poll() is not None


def test_the_packaged_server_exits_when_its_parent_is_gone(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with serve_local_model(BUILTIN_MODEL_NAME, print) as endpoint:
        endpoint.process.stdin.close()  # as the operating system does when the parent is killed
        assert endpoint.process.wait(timeout=60) == 0
