"""Detect tapbacks sent over SMS, which arrive as ordinary text such as: Loved “I got the job”."""

import re

from msgbrowse.domain.records import ParsedMessage
from msgbrowse.sources.text import build_notice, convert_to_quotation

_OPENING = re.compile('[“„«「"]')
_CLOSING = '”“»」"'
_MAX_TEMPLATE_LENGTH = 60
_MAX_LOOKBACK_MESSAGES = 100

# The tapback templates, with _ as the placeholder for the quotation.
_TEMPLATE = re.compile(
    r"(Loved|Liked|Disliked|Laughed at|Emphasi[sz]ed|Questioned|Reacted .{1,20} to"
    r"|Removed (an? (heart|like|dislike|laugh|exclamation|question mark|sticker)|\W{1,12}) from"
    r"|\W{1,14} (to|from)"
    r"|(Le|Me|No le|No me) (encant|gust)[aó]|Le hizo gracia|Se rio de|Enfatizó|Exclamó por|Cuestionó"
    r"|Dudó sobre|Reaccionó con .{1,20} a"
    r"|A (adoré|aimé|ri de|souligné|mis en évidence|ajouté un .{1,30} à|réagi avec .{1,20} à)"
    r"|N[’']a pas aimé|Adore|Aime|N[’']aime pas"
    r"|Ha (aggiunto .{1,30} a|reagito con .{1,20} a|messo .{1,30} a)|Trova divertente"
    r"|Adorou|Amou|Curtiu|Não curtiu|(Não g|G)ostou de|Riu de|Enfatizou|Questionou|Reagiu com .{1,20} a"
    r"|Gefällt( nicht)?:?|Liebt|Lachte über|(Не )?[Нн]равится:?|Gillade|Älskade|Skrattade åt"
    r"|喜欢了?|喜爱了?|不喜欢了?|赞了|踩了|笑了|强调了|惊叹了|质疑了) ?_"
    r"|(Hat |Vindt |Vond )?_ ?(gefällt mir( nicht)?|ein Herz hinzugefügt|hervorgehoben|geliebt"
    r"|(niet )?leuk|geweldig|grappig|に.{1,20}(ました|いいね.?)|.{1,20}표시함)"
)
_MEDIA_TAPBACK = re.compile(
    r"(Loved|Liked|Disliked|Laughed at|Emphasi[sz]ed|Questioned) "
    r"(an image|a movie|an attachment|an audio message|a sticker|a contact|a location)"
)
_MEDIA_SUFFIXES = ("image", "movie", "attachment", "message", "sticker", "contact", "location")
_REPORTED_SPEECH = re.compile(r"\b(I|[Yy]ou|[Ss]?[Hh]e|[Ww]e|[Tt]hey|said|says?|wrote|mean)\b")


def separate_sms_tapbacks(messages: list[ParsedMessage]) -> None:
    """Convert each SMS tapback in `messages` to a quotation or a notice, in place."""
    for index, message in enumerate(messages):
        body = message.body
        if opening := _OPENING.search(body, 0, _MAX_TEMPLATE_LENGTH):
            quoted = _extract_tapback_target(
                body, opening.start(), messages[max(0, index - _MAX_LOOKBACK_MESSAGES) : index]
            )
            if quoted:
                messages[index] = convert_to_quotation(message, quoted)
        elif body.endswith(_MEDIA_SUFFIXES) and _MEDIA_TAPBACK.fullmatch(body):
            messages[index] = build_notice(message.ts, body)


def _extract_tapback_target(body: str, start: int, earlier: list[ParsedMessage]) -> str | None:
    """Return the text quoted from index `start` if `body` is a tapback, otherwise None."""
    end = max(map(body.rfind, _CLOSING))
    before, quoted, after = body[:start], body[start + 1 : end].strip(" \xa0\u202f\u200b"), body[end + 1 :]
    template = " ".join(f"{before}_{after}".split())
    if end <= start or not quoted or not 1 < len(template) <= _MAX_TEMPLATE_LENGTH or "\n" in before + after:
        return None
    is_known_template, has_typographic_quotes = bool(_TEMPLATE.fullmatch(template)), body[start] != '"'
    if is_known_template and has_typographic_quotes:
        return quoted
    # In any language, a tapback is a few words around the whole of a recent message.
    if is_known_template or (
        has_typographic_quotes and template.count(" ") <= 5 and not _REPORTED_SPEECH.search(template)
    ):
        prefix = quoted.removesuffix("…")
        matches = (
            m.body == quoted or (prefix != quoted and prefix and m.body.startswith(prefix)) for m in earlier
        )
        if (
            (is_known_template or any(map(str.isalpha, template)))
            and not template.endswith("?")
            and any(matches)
        ):
            return quoted
    return None
