"""A tiny SentencePiece model, which stands in for a base model's tokenizer."""

import io

from sentencepiece import SentencePieceTrainer

SENTENCES = ["we moved to bristol last year", "my dog is called pixel", "see you at the station"]


def train_tokenizer(**special_token_ids):
    """Return the serialized model, with one piece for each word of SENTENCES."""
    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(SENTENCES),
        model_writer=model,
        model_type="word",
        vocab_size=19,
        minloglevel=2,
        **special_token_ids,
    )
    return model.getvalue()
