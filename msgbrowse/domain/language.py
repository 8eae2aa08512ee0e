"""Detects the language of a batch. Small models answer in English unless another language is named."""

import re
from collections import Counter

_SAMPLE_LENGTH = 3000  # characters
_MIN_SCRIPT_SHARE = 0.4  # of the letters
_MIN_KANA_SHARE = 0.15  # lower, because Japanese mixes kana with Han
_MAX_ENGLISH_NON_ASCII_SHARE = 0.02  # of the letters; names and loan words have a few
_MIN_MARKER_COUNT = 2
_MIN_MARKER_SHARE = 0.04  # of all words
_MIN_VOTE_SHARE = 0.8  # of the markers of all languages
# Kana come before Han, which Japanese uses too.
_SCRIPTS = {
    "Japanese": "[\u3041-\u30ff]",
    "Chinese": "[\u4e00-\u9fff]",
    "Korean": "[가-힣]",
    "Thai": "[\u0e01-\u0e4e]",
    "Greek": "[α-ω]",
    "Hebrew": "[א-ת]",
}
# Frequent words that the listed languages do not share.
_MARKERS = {
    "English": "the and you that have with what this just it my",
    "Spanish": "y el los pero muy estoy tengo qué ahora hoy yo hola gracias soy sí cuando",
    "Portuguese": "não você eu muito estou tenho uma com meu minha obrigado obrigada hoje",
    "French": "je pas est et les suis avec pour oui c'est j'ai vous merci une",
    "German": "ich und nicht ist das habe bin mit auch ein eine heute wir",
    "Italian": "che sono ho anche il ciao grazie molto oggi perché è sto",
    "Dutch": "ik het een niet maar ook heb mijn jij naar",
    "Polish": "się jest że jak jestem czy tylko już mnie",
    "Turkish": "bir çok için ama evet değil bugün",
    "Russian": "что это как меня если сейчас очень привет есть",
    "Ukrainian": "що це як мене якщо зараз дуже привіт і",
    "Arabic": "في أنا انا على هذا شو كيف",
    "Hindi": "है हूँ नहीं मैं क्या",
}
_LANGUAGE_OF = {word: language for language, words in _MARKERS.items() for word in words.split()}
_WORD = re.compile(r"[^\s.,!?¿¡:;()\"।]+")


def detect_language(text: str) -> str | None:
    """Return the language's English name, or None if `text` is mixed, too short or in an unlisted language."""
    text = text[:_SAMPLE_LENGTH].lower()
    if not text.isascii():
        letter_count = sum(map(str.isalpha, text))
        for language, script in _SCRIPTS.items():
            min_share = _MIN_KANA_SHARE if language == "Japanese" else _MIN_SCRIPT_SHARE
            if len(re.findall(script, text)) > letter_count * min_share:
                return language
    words = _WORD.findall(text)
    votes = Counter(filter(None, map(_LANGUAGE_OF.get, words)))
    for language, count in votes.most_common(1):
        if count >= max(_MIN_MARKER_COUNT, _MIN_MARKER_SHARE * len(words), _MIN_VOTE_SHARE * votes.total()):
            return language
    return None


def is_other_than_english(text: str) -> bool:
    """Return whether `text` is in another listed language, or has too many non-ASCII letters for English."""
    if language := detect_language(text):
        return language != "English"
    letters = [character for character in text[:_SAMPLE_LENGTH] if character.isalpha()]
    return sum(not letter.isascii() for letter in letters) > _MAX_ENGLISH_NON_ASCII_SHARE * len(letters)


def may_be_english(*texts: str) -> bool:
    """Return whether none of `texts` is recognisably in another language. A foreign name does not count."""
    return all(
        detect_language(text) in (None, "English") and 2 * sum(map(str.isascii, text)) >= len(text)
        for text in texts
    )
