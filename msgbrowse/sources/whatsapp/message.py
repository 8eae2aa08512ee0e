"""Parse one WhatsApp entry, separating its sender's text from generated and quoted text."""

import re
from dataclasses import dataclass

from msgbrowse.domain.records import MessageExtras, ParsedMessage
from msgbrowse.sources.text import add_attachment_names, build_notice, normalize_text, prefix_sender
from msgbrowse.sources.whatsapp import phrases
from msgbrowse.sources.whatsapp.entries import DIRECTION_MARKS, Entry, Transcript
from msgbrowse.sources.whatsapp.labels import strip_direction_marks, strip_non_contact_prefix
from msgbrowse.sources.whatsapp.timestamps import PASTED

_FORWARDED = "[Forwarded]"
# Text without these characters is plain, unless it is one of the fixed phrases.
_GENERATED = re.compile(r"[<(（\[:\n]")
_MAX_TAG_LENGTH = 310  # a file's name of 255 characters, and the word for "attached"
_TRAILING_TAG = re.compile(r"([\u200e\u200f]?)<([^<>\n]{1,300})>$")
_IPHONE_FILE = re.compile(
    r"([^:：]{1,30})(?::\s|：\s?|:(?=\d{8}-))(.+\.\w{1,8}|\d{8}-.+)|(\d{8}-.+\.\w{1,8}) (\w+)"
)
_ATTACHED = r"(?:\s[(<]|\s?（)([^()<>（）\n]{2,30})[)>）]"
_ANDROID_FILE = re.compile(rf"(.{{1,255}}\.\w{{0,8}}|[A-Z]{{3}}-\d{{8}}-WA\d+){_ATTACHED}")
_GENERATED_ANDROID_FILE = re.compile(rf"-WA\d+\.\w*{_ATTACHED}")
_GENERATED_FILE_NAME = re.compile(r"[A-Z]{3}-\d{8}-WA\d+|\d{8}-")
_DOCUMENT_TITLE = re.compile(r".{1,255}?(\.[A-Za-z]\w{1,4}| • .{1,30})")
_DOCUMENT_EXTENSION = re.compile(
    r"\.(pdf|docx?|xlsx?|pptx?|od[tsp]|txt|rtf|csv|pages|numbers|key|zip|rar|epub|vcf|ics|gpx|apk|pkpass|json|html?"
    r"|jpe?g|png|heic|mp[34]|m4a|mov|wav)$",
    re.IGNORECASE,
)
_POLL = re.compile(r"[^\Wa-z]{2,20} ?:\n(?s:.*)\n[^\Wa-z]{2,20} ?: [^\n]*\d[^\n(]{0,20}\)")
_USER_TEXT = re.compile(r"(I|My|We)\b|[^\n]*[!?]$")  # no notice begins or ends like this
_MARKED_TEXT = re.compile(r"\] [^:\n]{1,99}: [\u200e\u200f]")


@dataclass(frozen=True, slots=True, kw_only=True)
class MarkupStyle:
    """How one file marks generated text."""

    marks: tuple[str, ...]  # the direction marks that start a labelled notice; empty on Android
    has_marks: bool  # the file uses the marks, so unmarked text was typed even if it reads like a notice
    attachment_phrases: set[str]  # the file's translations of "file attached"


def detect_markup_style(transcript: Transcript, text: str) -> MarkupStyle:
    """Return how the file with the content `text` marks notices and attachments."""
    attachment_phrases = set(_GENERATED_ANDROID_FILE.findall(text))
    if transcript.is_android:
        return MarkupStyle(marks=(), has_marks=False, attachment_phrases=attachment_phrases)
    # On a left-to-right phone, the other mark comes from a keyboard for Arabic or Hebrew.
    left_to_right = (
        transcript.entries[0].text.startswith(DIRECTION_MARKS[0]) and f"\n{DIRECTION_MARKS[1]}[" not in text
    )
    return MarkupStyle(
        marks=DIRECTION_MARKS[:1] if left_to_right else DIRECTION_MARKS,
        has_marks=bool(_MARKED_TEXT.search(text)),
        attachment_phrases=attachment_phrases,
    )


def parse_entry(entry: Entry, style: MarkupStyle) -> ParsedMessage:
    """Return the parsed message, with `is_owner` unset and any "~" prefix still in its sender."""
    text = entry.text.strip()
    if entry.label is None or not text:
        return build_notice(entry.ts, normalize_text(strip_direction_marks(text)))
    if not style.has_marks and (text == "null" or phrases.EVENT.fullmatch(text.lower())):
        return _build_sender_notice(entry.ts, entry.label, normalize_text(strip_direction_marks(text)))
    if text.isprintable() and not _GENERATED.search(text) and not text.endswith(" omitted"):
        return ParsedMessage(entry.ts, entry.label, False, False, text)

    extras: MessageExtras = {}
    text = normalize_text(text)
    if text.startswith(_FORWARDED):
        text, extras["forwarded"] = text.removeprefix(_FORWARDED).lstrip(), True
    tag = _find_trailing_tag(text)
    if tag and ": " not in tag[2] and " " in tag[2] and phrases.EDITED.search(tag[2]):
        text, extras["edited"] = text[: -len(tag[0])].rstrip(), True
    body = _extract_media(text, entry.has_direction_mark, style, extras)
    visible_text = normalize_text(strip_direction_marks(body))
    marked = body.startswith(style.marks) and not _USER_TEXT.match(visible_text)
    if "attachments" not in extras and (
        marked or _is_event(visible_text, body, style.has_marks) or not visible_text
    ):
        return _build_sender_notice(entry.ts, entry.label, visible_text)

    pasted = PASTED.search(visible_text)
    body_end = 0 if "forwarded" in extras else pasted.start() if pasted else len(visible_text)
    if visible_text[body_end:]:
        extras["quoted"] = visible_text[body_end:]
    return ParsedMessage(
        entry.ts, entry.label, False, False, visible_text[:body_end].rstrip(), extras or None
    )


def _build_sender_notice(ts: str, label: str, visible_text: str) -> ParsedMessage:
    """Return a notice. A shared location is prefixed with `label`, since it is meaningless without its sender."""
    return build_notice(
        ts,
        prefix_sender(strip_non_contact_prefix(label), visible_text)
        if phrases.LOCATION.match(visible_text)
        else visible_text,
    )


def _find_trailing_tag(text: str) -> re.Match[str] | None:
    return _TRAILING_TAG.search(text[-_MAX_TAG_LENGTH:]) if text.endswith(">") else None


def _is_event(visible_text: str, body: str, has_marks: bool) -> bool:
    if visible_text.endswith(")") and _POLL.match(visible_text[:5000]):
        return True
    return (not has_marks or visible_text != body) and bool(phrases.EVENT.fullmatch(visible_text.lower()))


def _extract_media(text: str, has_direction_mark: bool, style: MarkupStyle, extras: MessageExtras) -> str:
    """Add the entry's attachment, if any, to `extras`, and return the remaining text."""
    if (tag := _find_trailing_tag(text)) and (
        file := _IPHONE_FILE.fullmatch(strip_direction_marks(tag[2]).strip())
    ):
        name = file[2] or file[3]
        if tag[1] or _GENERATED_FILE_NAME.match(name) or phrases.ATTACHED.search(file[1] or ""):
            extras["attachments"] = [name]
            return _extract_caption(text[: -len(tag[0])], name, extras)

    first, _, rest = text.partition("\n")
    first = strip_direction_marks(first)
    file = _ANDROID_FILE.fullmatch(first)
    if file and _is_attached(file[1], file[2], text.startswith(DIRECTION_MARKS) or rest == file[1], style):
        extras["attachments"] = [file[1]]
        return _extract_caption(rest, file[1], extras)
    if missing := phrases.NO_MEDIA.match(first):
        extras["attachments"] = [None]
        return _extract_caption(f"{first[missing.end() :]}\n{rest}", None, extras)

    before, mark, last = text.replace("\u200f", "\u200e").rpartition("\u200e")
    if mark:
        # In a language not listed, a media line still has a mark of its own and only a few words.
        is_short_phrase = last.count(" ") < 4 and last.replace(" ", "").isalpha()
        is_unlisted_language = has_direction_mark and bool(style.marks) and not before and is_short_phrase
        omitted = is_unlisted_language or bool(phrases.IPHONE_NO_MEDIA.fullmatch(last))
    else:
        omitted = not style.has_marks and bool(phrases.UNMARKED_NO_MEDIA.fullmatch(last))
    if omitted:
        extras["attachments"] = [None]
        return _extract_caption(before, None, extras)
    return text


def _is_attached(name: str, phrase: str, looks_generated: bool, style: MarkupStyle) -> bool:
    """Return whether "name (phrase)" denotes an attachment. "plan.pdf (final version)" is typed text."""
    if _GENERATED_FILE_NAME.match(name) or phrase in style.attachment_phrases:
        return True
    return not name.endswith(".") and bool(
        phrases.ATTACHED.search(phrase) or (looks_generated and not style.attachment_phrases)
    )


def _extract_caption(text: str, file_name: str | None, extras: MessageExtras) -> str:
    """Return the caption in `text`. If it is a document's name and page count, move the name to `extras` instead.

    `file_name` is the attachment's name in the export, or None if the file was left out.
    """
    text = strip_direction_marks(text).strip()
    title = _DOCUMENT_TITLE.fullmatch(text)
    if not (title and (" • " in text or (file_name.endswith(title[1]) if file_name else _is_document(text)))):
        return text
    name = text.rpartition(" • ")[0] or text
    add_attachment_names(extras, [None if name == file_name else name])
    return ""


def _is_document(name: str) -> bool:
    """Return whether `name` has a document extension. A caption that ends in a URL does not count."""
    return "/" not in name and bool(_DOCUMENT_EXTENSION.search(name))
