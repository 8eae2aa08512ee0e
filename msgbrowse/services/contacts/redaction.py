"""Remove a forgotten person's data from conversations with other people, when forgetting and at each import."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgbrowse.domain.names import is_handle
from msgbrowse.domain.records import ParsedMessage

LabelPredicate = Callable[[str], bool]  # whether a sender label is a forgotten person's

_MAX_WORDS_PER_NAME = 5  # a phone number can have this many digit groups
_PUNCTUATION = '.,:;!"“”„«»\u200e\u202a\u202c\u2068\u2069'
_PASTED_SENDER = re.compile(r"^.*?\d(?:\s?[APap]\.?[Mm]\.?)?(?:\] | - )([^:\n]+): ", re.MULTILINE)


class QuoteIndex:
    """A person's message bodies, indexed to test whether a quote equals one or is a prefix of one."""

    def __init__(self, bodies: Iterable[str], min_length: int = 1) -> None:
        self._bodies = sorted({" ".join(body.split()) for body in bodies})
        self._min_length = min_length

    def is_quoted_in(self, message: ParsedMessage) -> bool:
        """Return whether the quote in `message` has at least `min_length` characters and starts an indexed body."""
        quote = " ".join((message.extras or {}).get("quoted", "").split()).rstrip("….")
        index = bisect_left(self._bodies, quote)
        return len(quote) >= self._min_length and any(
            b.startswith(quote) for b in self._bodies[index : index + 1]
        )


def redact_messages(
    messages: Sequence[ParsedMessage],
    is_forgotten: LabelPredicate,
    has_forgotten_quote: Callable[[ParsedMessage], bool],
    labels: set[str] | None = None,
) -> Iterator[ParsedMessage | None]:
    """Yield each message redacted, or None for a forgotten sender's message or a notice that names them.

    `has_forgotten_quote` detects a quote of text that they wrote in another conversation. If `messages` has only those
    with extras or a forgotten sender, `labels` must be the whole conversation's senders, without the owner.
    """
    if labels is None:
        labels = {message.sender for message in messages if message.sender and not message.is_owner}
    forgotten_labels = set(filter(is_forgotten, labels))
    quote_index = QuoteIndex(m.body for m in messages if m.sender in forgotten_labels and not m.is_owner)
    other_labels = sorted(labels - forgotten_labels, key=len, reverse=True)
    for message in messages:
        if message.sender in forgotten_labels and not message.is_owner:
            yield None
        elif not message.extras:
            yield message
        elif message.is_system and _mentions_forgotten(
            message.extras.get("event", ""), is_forgotten, forgotten_labels, other_labels
        ):
            yield None
        else:
            yield _redact_extras(
                message, is_forgotten, lambda m: quote_index.is_quoted_in(m) or has_forgotten_quote(m)
            )


def _mentions_forgotten(
    notice: str, is_forgotten: LabelPredicate, forgotten_labels: set[str], other_labels: Sequence[str]
) -> bool:
    """Return whether `notice` names a forgotten person. A single word counts only if it is in `forgotten_labels`."""
    for label in other_labels:  # "Sam Lee joined" is not about Sam
        if not any(label in forgotten_label for forgotten_label in forgotten_labels):
            notice = notice.replace(label, "\n")
    words = [word.strip(_PUNCTUATION) for word in re.sub(r"['’]s\b", "", notice).split()]
    phrases = (
        " ".join(words[start : start + length])
        for length in range(1, _MAX_WORDS_PER_NAME + 1)
        for start in range(len(words) - length + 1)
    )
    return any(
        phrase in forgotten_labels
        or (phrase and (" " in phrase or is_handle(phrase)) and is_forgotten(phrase))
        for phrase in phrases
    )


def _redact_extras(
    message: ParsedMessage, is_forgotten: LabelPredicate, has_forgotten_quote: Callable[[ParsedMessage], bool]
) -> ParsedMessage:
    """Return `message` without a forgotten person's quote and reactions, or the same object if it has none."""
    extras = (message.extras or {}).copy()
    _, reply_sender = extras.get("reply_to", (None, None))
    if reply_sender and is_forgotten(reply_sender):
        del extras["reply_to"]
        extras.pop("quoted", None)
    pasted_from = _PASTED_SENDER.findall(extras.get("quoted", ""))
    if (
        "quoted" in extras
        and not reply_sender
        and (has_forgotten_quote(message) or any(map(is_forgotten, pasted_from)))
    ):
        del extras["quoted"]
    if reactions := [pair for pair in extras.pop("reactions", []) if not (pair[0] and is_forgotten(pair[0]))]:
        extras["reactions"] = reactions
    return message if extras == message.extras else message._replace(extras=extras or None)
