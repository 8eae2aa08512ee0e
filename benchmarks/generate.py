"""Write a synthetic export of any size: python -m benchmarks.generate DIRECTORY --format signal-md

The k-th conversation holds a 1/k share of the messages, and every tenth is a group.
"""

import random
from datetime import datetime, timedelta
from itertools import accumulate, product
from pathlib import Path

import click

from benchmarks.writers import DELETION, OWNER_NAME, WRITERS
from msgbrowse.domain.records import ConversationKind, ParsedConversation, ParsedMessage

# After the 12th of the month, so that even a one-message WhatsApp file settles its date order.
START = datetime(2016, 1, 15, 12)
SPAN_SECONDS = 3650 * 86400
COMMON = (
    "the I to you a and it is that of in for my we on have at this so be just with are not was can will "
    "do but what about now good time today work home tomorrow think know going love thanks dinner "
    "weekend sister train garden moved doctor coffee birthday café naïve Zürich mañana 東京 спасибо 🙂 🎉"
)
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
GIVEN_NAMES = (
    "Ada Ben Chloé Dev Elif Femi Greta Hana Ivo Jun Kofi Lena Maya Noor Owen Priya Sam Theo Vera Zoë"
)
EMOJI = ("👍", "❤️", "😂", "🎉")
VOCABULARY_SIZE = 30_000


def generate_export(
    output_directory: Path, format: str, messages: int, conversations: int, seed: int
) -> None:
    WRITERS[format](output_directory, generate_conversations(messages, conversations, seed))


def generate_conversations(messages, conversations, seed):
    """Yield chats that hold exactly `messages` messages, the busiest first."""
    rng = random.Random(seed)
    rare = ["".join(parts) for parts in rng.sample(list(product(SYLLABLES, repeat=3)), VOCABULARY_SIZE)]
    words = COMMON.split() + rare
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    given_names = GIVEN_NAMES.split()
    names = [
        f"{given_names[index % len(given_names)]} {_generate_surname(index)}"
        for index in range(conversations + 5)
    ]

    def generate_sentence():
        text = " ".join(rng.choices(words, cum_weights=weights, k=1 + int(rng.expovariate(1 / 8))))
        return text + "?" if rng.random() < 0.12 else text

    for index, size in enumerate(_distribute_messages(messages, conversations)):
        if index % 10 == 9:
            chat = ParsedConversation(f"{_generate_surname(index)} Club", ConversationKind.GROUP, [], Path())
            members = rng.sample(names, 5)
        else:
            chat = ParsedConversation(names[index], ConversationKind.DIRECT, [], Path())
            members = [chat.name]
        _add_messages(chat, members, size, rng, generate_sentence)
        yield chat


def _generate_surname(index):
    syllables = [SYLLABLES[index * 7919 // len(SYLLABLES) ** digit % len(SYLLABLES)] for digit in range(3)]
    return "".join(syllables).title()


def _distribute_messages(messages, conversations):
    conversations = min(conversations, messages)
    total = sum(1 / index for index in range(1, conversations + 1))
    sizes = [1 + int((messages - conversations) / total / index) for index in range(1, conversations + 1)]
    remainder = messages - sum(sizes)
    return [size + (index < remainder) for index, size in enumerate(sizes)]


def _add_messages(chat, members, size, rng, generate_sentence):
    """Append `size` messages from the owner and `members` to `chat`, some with quotes, reactions or a photo."""
    for row, second in enumerate(_generate_offsets(size, rng)):
        ts = (START + timedelta(seconds=second)).isoformat()
        if row == 0 and chat.kind is ConversationKind.GROUP:
            chat.messages.append(ParsedMessage(ts, None, False, True, "", {"event": DELETION}))
            continue
        is_owner = row > 0 and rng.random() < 0.5
        sender = OWNER_NAME if is_owner else rng.choice(members)
        body, extras, draw = generate_sentence(), None, rng.random()
        if draw < 0.04:
            body += rng.choice(("\n", "\n\n")) + generate_sentence()
        elif draw < 0.07 and row and chat.messages[-1].body:
            extras = {"quoted": chat.messages[-1].body}
        elif 0.07 <= draw < 0.12:
            extras = {"reactions": [[rng.choice(members) if is_owner else "Me", rng.choice(EMOJI)]]}
        elif 0.12 <= draw < 0.16:
            body, extras = rng.choice(("", body)), {"attachments": [f"{row:08}-photo.jpg"]}
        chat.messages.append(ParsedMessage(ts, sender, is_owner, False, body, extras))


def _generate_offsets(size, rng):
    """Return `size` ascending offsets from START in seconds, in bursts of about eight. The first is 0."""
    bursts = [0, *(rng.randrange(SPAN_SECONDS) for _ in range(size // 8))]
    return sorted([0, *(rng.choice(bursts) + rng.randrange(1800) for _ in range(size - 1))])


@click.command(help=__doc__)
@click.argument("output_directory", type=click.Path(file_okay=False, path_type=Path))
@click.option("--format", type=click.Choice(list(WRITERS)), default="signal-md", show_default=True)
@click.option("--messages", type=click.IntRange(1), default=400_000, show_default=True)
@click.option("--conversations", type=click.IntRange(1), default=2_000, show_default=True)
@click.option("--seed", default=1, show_default=True)
def main(**arguments):
    generate_export(**arguments)


if __name__ == "__main__":
    main()
