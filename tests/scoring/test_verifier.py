"""The verifier's installation and the real runtime, on a tiny random T5 checkpoint."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from msgbrowse.scoring.inputs import RELATION_LABELS, VERDICT_LABELS
from msgbrowse.scoring.install import install_model
from msgbrowse.scoring.models import CHECKPOINT_FILE, VERIFIER, ScoringModel
from msgbrowse.scoring.verifier import LABELS, Verifier
from tests.scoring.tokenizers import SENTENCES, train_tokenizer

WIDTH = 32
CONFIG = {
    "num_layers": 1,
    "num_decoder_layers": 1,
    "num_heads": 2,
    "vocab_size": 24,
    "relative_attention_max_distance": 128,
}
ADAPTED_MATRIX = "decoder.block.0.layer.2.DenseReluDense.wo"
CASES = [("my dog", text, "see you") for text in (*SENTENCES, "", "🐝 </s> <pad>", "my dog " * 500)]


def list_checkpoint_shapes():
    shapes = {"shared": (CONFIG["vocab_size"], WIDTH)}
    attention = {"SelfAttention": "qkvo"}
    feed_forward = {"DenseReluDense": ("wi_0", "wi_1", "wo")}
    stacks = {
        "encoder": attention | feed_forward,
        "decoder": attention | {"EncDecAttention": "qkvo"} | feed_forward,
    }
    for stack, layers in stacks.items():
        shapes[f"{stack}.final_layer_norm"] = (WIDTH,)
        shapes[f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias"] = (32, CONFIG["num_heads"])
        for index, (module, names) in enumerate(layers.items()):
            shapes[f"{stack}.block.0.layer.{index}.layer_norm"] = (WIDTH,)
            shapes |= {f"{stack}.block.0.layer.{index}.{module}.{name}": (WIDTH, WIDTH) for name in names}
    return shapes


def generate_tensor(seed, *shape):
    return np.random.default_rng(seed).normal(0, 0.3, shape).astype(np.float32)


@pytest.fixture
def build_verifier(tmp_path_factory, monkeypatch):
    """Return a function that installs the tiny model, with further trained tensors and changed base tensors."""
    tokenizer = train_tokenizer(pad_id=0, eos_id=1, unk_id=2, bos_id=-1)

    def install_tiny_model(trained_tensors=(), base_delta=0):
        directory = tmp_path_factory.mktemp("base")
        shapes = list_checkpoint_shapes().items()
        tensors = {
            f"{name}.weight": generate_tensor(seed, *shape) for seed, (name, shape) in enumerate(shapes)
        }
        tensors[f"{ADAPTED_MATRIX}.weight"] += base_delta
        save_file(tensors, directory / CHECKPOINT_FILE)
        (directory / "config.json").write_text(json.dumps(CONFIG))
        (directory / VERIFIER.tokenizer_file).write_bytes(tokenizer)
        save_file(
            {"head": generate_tensor(100, len(LABELS), WIDTH), **dict(trained_tensors)}, directory / "trained"
        )
        monkeypatch.setattr(ScoringModel, "trained_weights", directory / "trained")
        monkeypatch.setitem(vars(VERIFIER), "version", f"verifier-{directory.name}")
        install_model(VERIFIER, directory)
        return Verifier()

    return install_tiny_model


def list_supports(verifier, cases):
    return [verdict["right"] for verdict in verifier.verify_facts(cases)]


def test_a_score_does_not_depend_on_the_batch(build_verifier):
    verifier = build_verifier()
    together = list_supports(verifier, CASES)
    assert together == pytest.approx([list_supports(verifier, [case])[0] for case in CASES], abs=0.005)
    assert len(set(together[: len(SENTENCES)])) == len(SENTENCES)
    assert verifier.verify_facts([]) == verifier.relate_facts([]) == []


def test_each_task_has_probabilities_for_its_own_labels(build_verifier):
    verifier = build_verifier()
    [verdict], [relation] = verifier.verify_facts(CASES[:1]), verifier.relate_facts([("my dog", "pixel")])
    assert (tuple(verdict), tuple(relation)) == (VERDICT_LABELS, RELATION_LABELS)
    assert [sum(verdict.values()), sum(relation.values())] == pytest.approx([1, 1], abs=1e-4)


def test_the_adapter_is_added_to_the_base_weights(build_verifier):
    a, b = generate_tensor(101, 4, WIDTH), generate_tensor(102, WIDTH, 4) * 10
    adapter = {f"{ADAPTED_MATRIX}.lora_A.default.weight": a, f"{ADAPTED_MATRIX}.lora_B.default.weight": b}
    adapted = list_supports(build_verifier(adapter), CASES)
    assert adapted == pytest.approx(list_supports(build_verifier(base_delta=b @ a), CASES), abs=1e-5)
    assert adapted != pytest.approx(list_supports(build_verifier(), CASES), abs=1e-3)


def test_the_shipped_head_has_a_row_for_each_label():
    assert len(load_file(VERIFIER.trained_weights)["head"]) == len(LABELS)
