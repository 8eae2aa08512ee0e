"""The real runtime and the shipped layers, on a small stand-in for the base model's embeddings and tokenizer."""

import numpy as np
import pytest
from safetensors.numpy import save_file

from msgbrowse.domain.topics import TOPICS
from msgbrowse.scoring.confidence import Scores, compute_confidence
from msgbrowse.scoring.encoder import Encoder
from msgbrowse.scoring.inputs import NO_TOPIC, TOPIC_LABELS, InputBuilder, TokenType
from msgbrowse.scoring.install import install_model
from msgbrowse.scoring.models import ENCODER
from tests.scoring.tokenizers import SENTENCES, train_tokenizer

VOCABULARY_SIZE = 40
HIDDEN_SIZE = 384


@pytest.fixture(scope="module")
def base_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("base")
    (directory / ENCODER.tokenizer_file).write_bytes(train_tokenizer())
    embeddings = np.random.default_rng(1).normal(0, 0.1, (VOCABULARY_SIZE, HIDDEN_SIZE)).astype(np.float32)
    save_file({"embeddings.word_embeddings.weight": embeddings}, directory / "model.safetensors")
    return directory


def test_a_score_does_not_depend_on_the_batch(base_directory):
    outdated_directory = ENCODER.directory.with_name("encoder-0123")
    outdated_directory.mkdir(parents=True)
    assert not ENCODER.is_installed()
    install_model(ENCODER, base_directory)
    assert ENCODER.is_installed() and not outdated_directory.exists()
    encoder = Encoder()
    messages = [(text, "") for text in (*SENTENCES, "", "🐝 <s>", "my dog " * 500)]
    together = [score.statement for score in encoder.score_messages(messages)]
    alone = [encoder.score_messages([message])[0].statement for message in messages]
    assert together == pytest.approx(alone, rel=0.2)
    assert len(set(together)) == len(messages)
    [verdict] = encoder.verify_facts([("my dog", "my dog " * 500, "see you")])
    assert sum(verdict.values()) == pytest.approx(1, abs=1e-4)
    assert encoder.score_messages([]) == encoder.classify_topics([]) == encoder.relate_facts([]) == []


def test_windows_cover_the_end_of_a_long_message_and_mark_shared_tokens(base_directory):
    builder = InputBuilder(base_directory / ENCODER.tokenizer_file)
    *earlier, last = builder.build_verdict_inputs("Bristol.", "my dog " * 200 + "bristol", "")
    assert earlier
    assert [TokenType.FACT_SHARED in window.token_types for window in (*earlier, last)] == [False] * len(
        earlier
    ) + [True]


def test_the_trained_topics_are_the_products():
    assert set(TOPIC_LABELS) - {NO_TOPIC} == set(TOPICS)


@pytest.mark.parametrize("extractor", [None, 0.9])
@pytest.mark.parametrize("is_from_verifier", [False, True])
def test_confidence_needs_support(extractor, is_from_verifier):
    results = [
        compute_confidence(
            Scores(
                support=support,
                is_from_verifier=is_from_verifier,
                statement=0.9,
                lasting=0.99,
                extractor=extractor,
            )
        )
        for support in (0, 1)
    ]
    assert [is_accepted for _, is_accepted in results] == [False, True]
