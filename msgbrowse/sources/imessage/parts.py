"""Separate the sender's text from generated lines in one imessage-exporter block."""

import re

from msgbrowse.domain.records import MessageExtras
from msgbrowse.sources.imessage.blocks import REPLY, TIMESTAMP

# A single-line block that does not match this is plain text.
GENERATED = re.compile(r"[/\\:]|\.\w{3,4}$|^(?:Attachment|They del|You del|St\w+ shar|This mess)|sending!$")

_DELETED = "This message was deleted from the conversation!"
_STATUS = re.compile(
    r".{1,200} unsent this message part.{0,100}!|(They|You) deleted a message\."
    r"|(Started|Stopped) sharing location!|Unable to format .{1,20} message: .*"
)
_EFFECT = re.compile(
    r"Sent with (Confetti|Echo|Fireworks|Balloons|Heart|Lasers|Shooting Star|Sparkles|Spotlight"
    r"|Slam|Loud|Gentle|Invisible Ink)"
)
_TAPBACK = re.compile(
    r" *+(?:(Loved|Liked|Disliked|Laughed|Emphasized|Questioned|[^\x00-\x7f][^\sA-Za-z]{0,15}|.\ufe0f?\u20e3)"
    r" by (.+)|(?=.*(?:Sticker|/)).* from (.+))"
)
_FIRST_VERSION = re.compile(rf"{TIMESTAMP} ")
_EDIT = re.compile(r"Edited (?:.{0,80}? later)?:(?: |$)")

_STICKER = re.compile(r"(?:\w+ )?Sticker from .{1,200}?: (.+?)(?: \((?:App|Genmoji prompt): .*\))?")
_PATH_START = re.compile(r"attachments[/\\]\d+[/\\]|~?/[^/]+/|[A-Z]:\\")
_EXPORTED_PATH = re.compile(
    r"[Aa]ttachments[/\\]|/StickerCache/|/var/(folders|tmp)/|/[0-9a-f]{2}/\d\d/|[/\\][0-9a-f]{40}$"
)
_NO_FILE = re.compile(
    r"Attachment missing( name metadata)?!|[^\s/:]+\.(?i:heic|heics|jpe?g|png|gif|mov|mp4|caf|m4a|amr)"
)

_URL = re.compile(r"https?://\S+")
_APPLE_URL = re.compile(r"https://(music|maps|apps)\.apple(\.com)?/\S*")
_APP_BALLOON = re.compile(
    r"SharePlay Message\nEnded$|(Apple|\S*) ?(Pay|Cash) transaction: |Digital Touch Message: |Check.In: "
    r"|(Find.My|Fitness message|Photo album): "
    # An app name, recognised by its form or from this list. "Important message:" is the sender's own text.
    r"|(?:com\.[\w.:-]+|\w*[a-z][A-Z]\w*|(?:Apple|Google) \w+|(?:[A-Z]\w*+ ){1,3}[A-Z]\w*"
    r"|Spotify|Venmo|Zelle|Uber|Lyft|Airbnb|Music|Photos|Maps|Polls|Kayak|Yelp|Tenor|GIPHY) message:\n"
)
_POLL_OPTION = re.compile(r"^- .* \((\d{1,4})\)$", re.MULTILINE)


def parse_block_text(text: str) -> tuple[str, MessageExtras]:
    """Return the latest version of the sender's own text, and the block's extras."""
    extras: MessageExtras = {}
    body_lines: list[str] = []
    lines = text.split("\n")
    edit_start = None
    in_tapbacks = False
    for index, line in enumerate(lines):
        if (
            line in ("Tapbacks:", "Reactions:")
            and index + 1 < len(lines)
            and _TAPBACK.fullmatch(lines[index + 1])
        ):
            in_tapbacks = True
            continue
        if in_tapbacks and (tapback := _TAPBACK.fullmatch(line)):
            extras.setdefault("reactions", []).append([tapback[2] or tapback[3], tapback[1] or "Sticker"])
            continue
        if in_tapbacks and not line:  # 3.x ends the list with a blank line
            in_tapbacks = False
            continue
        in_tapbacks = False
        if edit_start is None and (first := _FIRST_VERSION.match(line)) and "\nEdited " in text:
            edit_start = len(body_lines)
            body_lines.append(line[first.end() :])
        elif edit_start is not None and (edit := _EDIT.match(line)):
            body_lines[edit_start:] = [line[edit.end() :]]
            extras["edited"] = True
        elif not (line and _extract_generated_line(line, index, extras)):
            body_lines.append(line)
    return _extract_balloon("\n".join(body_lines).strip(), extras), extras


def _extract_generated_line(line: str, position: int, extras: MessageExtras) -> bool:
    """If the exporter generated `line`, add its content to `extras` and return True."""
    if line == REPLY:
        extras["reply"] = True
    elif line == _DELETED and position == 0:
        extras["deleted"] = True
    elif position and _EFFECT.fullmatch(line):
        pass
    elif not GENERATED.search(line):
        return False
    elif _STATUS.fullmatch(line):
        extras["event"] = line
    elif line.startswith("Transcription: ") and "attachments" in extras:
        extras["preview"] = line.removeprefix("Transcription: ")
    else:
        sticker = _STICKER.fullmatch(line[:2000])
        path = sticker[1] if sticker else line
        if _PATH_START.match(path) and _EXPORTED_PATH.search(path):
            extras.setdefault("attachments", []).append(path.replace("\\", "/"))
        elif _NO_FILE.fullmatch(path):
            extras.setdefault("attachments", []).append(None)
        else:
            return False
    return True


def _extract_balloon(text: str, extras: MessageExtras) -> str:
    """Move a link preview, app message, poll or translation to `extras`, and return the remaining text.

    The exporter does not mark these, so they are recognised by their layout.
    """
    first, _, rest = text.partition("\n")
    if rest and _URL.fullmatch(first):
        extras["preview"] = rest.strip()
        return first
    if _APP_BALLOON.match(text) or _is_poll(text):
        extras["event"] = text
        return ""
    translation, marker, original = text.partition("\nTranslated from:\n")
    if marker:
        extras["preview"] = translation
        return original.strip()
    before, _, last = text.rpartition("\n")
    if "\n" in before and _APPLE_URL.fullmatch(last):  # a song's lyrics and names, or an app's blurb
        extras["preview"] = before
        return last
    return text


def _is_poll(text: str) -> bool:
    """Return whether `text` is a poll. Unlike a typed list, a poll names one voter per counted vote."""
    votes = _POLL_OPTION.findall(text) if "\n- " in text else []
    return len(votes) > 1 and sum(map(int, votes)) == text.count("\n  - ")
