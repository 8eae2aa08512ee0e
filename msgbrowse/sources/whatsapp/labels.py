"""Split the sender label from the text that follows it."""

import re
from collections.abc import Sequence

from msgbrowse.sources.whatsapp.timestamps import INVISIBLE

QUOTES = re.compile('["“”„«»「」]')
NON_CONTACT_PREFIX = "~"  # marks a sender who is not in the owner's address book

# The Arabic letter mark is preserved, because it affects how the text is displayed.
_INVISIBLE = re.compile(f"(?!\u061c)[{INVISIBLE}]")
_SPACED_COLON = re.compile(rf":[{INVISIBLE}]*(?:[^\S\n]|$)")
# Not the colon of a time or of a web address.
_UNSPACED_COLON = re.compile(r"[：﹕︓]|(?<!\d):(?!//)|:(?![\d/])")
_MAX_UNSPACED_LABEL_LENGTH = 40  # longer text before an unspaced colon is a notice

LabelAndText = tuple[str | None, str]  # no label for an Android notice


def strip_direction_marks(text: str) -> str:
    return text if text.isascii() else _INVISIBLE.sub("", text)


def strip_non_contact_prefix(label: str) -> str:
    return label.removeprefix(NON_CONTACT_PREFIX).strip()


def split_labels(remainders: Sequence[str]) -> list[LabelAndText]:
    """Split the text after each timestamp of a file into label and body. A leading "~" is preserved."""
    label_cache: dict[str, str] = {}  # raw to normalized, for each label that was followed by ": "
    results: list[LabelAndText] = []
    for remainder in remainders:
        raw_label, colon, text = remainder.partition(": ")
        if colon and raw_label in label_cache:
            results.append((label_cache[raw_label], text))
        else:
            results.append(
                result := _split_at_colon(remainder, _SPACED_COLON) or _split_at_unspaced_colon(remainder)
            )
            if result[0] and len(text) == len(result[1]) and "\n" not in raw_label:
                label_cache[raw_label] = result[0]
    # "Lin:Note: buy milk" seemed to be by "Lin:Note", but Lin writes elsewhere in the file.
    labels = {label for label, _ in results if label}
    too_long = {
        label for label in labels if (short := _split_at_unspaced_colon(label)[0]) and short in labels
    }
    if too_long:
        return [
            _split_at_unspaced_colon(remainder) if old[0] in too_long else old
            for remainder, old in zip(remainders, results, strict=True)
        ]
    return results


def _split_at_unspaced_colon(remainder: str) -> LabelAndText:
    result = _split_at_colon(remainder, _UNSPACED_COLON)
    if result and len(result[0]) <= _MAX_UNSPACED_LABEL_LENGTH:
        return result
    return None, remainder.removeprefix("- ")


def _split_at_colon(remainder: str, colons: re.Pattern[str]) -> tuple[str, str] | None:
    """Split `remainder` into label and body at the first match of `colons` in its first line; None for a notice."""
    line = remainder.partition("\n")[0].rstrip()
    if line.startswith("- ") or not (colon := colons.search(line)):
        return None
    label = line[: colon.start()]
    # A notice's colon is inside a quoted title: Owen created group "Books: March"
    if len(QUOTES.findall(label)) % 2 and QUOTES.search(line, colon.end()):
        return None
    return " ".join(strip_direction_marks(label).replace("\u061c", "").split()), remainder[colon.end() :]
