"""Generates wrong facts of the kind that a small extractor writes: a usual frame, filled with the message's words.

From "Has a son, Max" and the message "at the mall with Kaila" it makes "Has a son, Kaila". Without such examples the
verifier learns that a fact is right whenever it shares words with its message.
"""

import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from training.dataset import Example

_WORD = re.compile(
    r"[\u4e00-\u9fff]{2}|[^\W\u4e00-\u9fff]{3,}"
)  # Chinese has no spaces, so pairs stand for words
_MAX_SLOTS = 2
_CAPITALIZED_WEIGHT = 3  # the extractor prefers names
_UNFILLED_SHARE = 0.2  # of frames that stay as they are, as in "Has a sister" for a message about a friend


def generate_wrong_facts(
    examples: Sequence[Example], targets: Sequence[Example], generator: random.Random
) -> Iterator[tuple[Example, str]]:
    """Yield each of `targets` with a wrong fact, framed like a right one of `examples` in the same language."""
    frames: dict[str, list[tuple[Example, str, str]]] = defaultdict(list)
    for example in examples:
        frames[example.language] += [(example, fact.text, fact.topic) for fact in example.facts]
    for target in targets:
        words = _WORD.findall(target.text)
        if not words or not frames[target.language]:
            continue
        source, fact, topic = generator.choice(frames[target.language])
        if any(stated.topic == topic for stated in target.facts):  # the result might be right
            continue
        source_words = set(_WORD.findall(source.text.lower()))
        slots = [word for word in _WORD.findall(fact)[1:] if word.lower() in source_words]
        if generator.random() >= _UNFILLED_SHARE:
            weights = [len(word) * (_CAPITALIZED_WEIGHT if word[0].isupper() else 1) for word in words]
            for slot in slots[-generator.randint(1, _MAX_SLOTS) :]:
                [word] = generator.choices(words, weights)
                fact = fact.replace(slot, word.capitalize() if slot[0].isupper() else word.lower())
        yield target, fact
