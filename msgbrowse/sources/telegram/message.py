"""One message of a Telegram export."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from msgspec import UNSET, Struct, UnsetType, field

from msgbrowse.domain.records import MessageExtras, ParsedMessage
from msgbrowse.domain.timestamps import truncate_to_second
from msgbrowse.sources.text import (
    add_attachment_names,
    build_notice,
    deduplicate_labels,
    format_local_time,
    format_poll,
    normalize_text,
    prefix_sender,
)

# Telegram names the last few who reacted. The others are listed without a name, but a channel has thousands.
MAX_LISTED_REACTIONS = 100  # per message


class _Reactor(Struct, gc=False):
    name: str | None = field(default=None, name="from")


class _Reaction(Struct, gc=False):
    emoji: str | None = None  # a custom or paid reaction has none
    count: int = 1
    recent: tuple[_Reactor, ...] = ()


class _PollAnswer(Struct, gc=False):
    text: Any = ""
    voters: int = 0


class _Poll(Struct, gc=False):
    question: Any = ""
    answers: tuple[_PollAnswer, ...] = ()


class Message(Struct, gc=False):
    id: int | str | None = None
    type: str = "message"
    date: str | None = None
    date_unixtime: str | int | None = None
    sender: str | None = field(default=None, name="from")
    from_id: str | int | None = None
    text: Any = ""
    rich_message: Any = None
    actor: str | None = None
    action: str | None = None
    forwarded_from: str | UnsetType | None = UNSET  # null is a forward from a hidden account
    reply_to_message_id: int | None = None
    reply_to_peer_id: str | int | None = None  # the answered message is in that other chat
    edited: str | None = None
    photo: str | None = None
    file: str | None = None
    file_name: str | None = None
    reactions: tuple[_Reaction, ...] = ()
    poll: _Poll | None = None
    location_information: Any = None
    place_name: str | None = None
    address: str | None = None
    contact_information: Any = None


def parse_message(message: Message, previous_ts: str | None) -> ParsedMessage | None:
    """Return the parsed message with `is_owner` unset, or None if it has no timestamp.

    A message of type "unsupported" never has one, and takes `previous_ts`.
    """
    if message.date_unixtime:
        ts = format_local_time(int(message.date_unixtime))
    elif message.date:
        ts = truncate_to_second(datetime.fromisoformat(message.date).isoformat())
    elif previous_ts and message.type == "unsupported":
        ts = previous_ts
    else:
        return None
    if message.type != "message":
        action = (message.action or "Unsupported message").replace("_", " ")
        return build_notice(ts, normalize_text(prefix_sender(message.actor, action)))

    extras = _build_extras(message)
    content = message.rich_message or message.text
    if isinstance(content, str) and message.forwarded_from is UNSET:
        body = normalize_text(content)
    else:
        body = _extract_quotes(content, extras)
        if links := deduplicate_labels(map(normalize_text, _iter_link_urls(content))):
            extras["preview"] = "\n".join(links)
    if not (body or "attachments" in extras or "quoted" in extras):
        return build_notice(ts, _describe_non_text(message))
    return ParsedMessage(ts, normalize_text(message.sender or "") or None, False, False, body, extras or None)


def _build_extras(message: Message) -> MessageExtras:
    """Return the message's attachment, reactions and flags. Quotes and links are added from its text later."""
    extras: MessageExtras = {}
    if path := message.photo or message.file:
        is_omitted = path.startswith("(File ")
        extras["attachments"] = [None if is_omitted else normalize_text(path)]
        add_attachment_names(extras, [message.file_name if is_omitted else None])
    if message.reactions:
        _add_reactions(message.reactions, extras)
    if message.reply_to_message_id:
        extras["reply"] = True
    if message.edited:
        extras["edited"] = True
    if message.forwarded_from is not UNSET:
        extras["forwarded"] = True
    return extras


def _add_reactions(reactions: tuple[_Reaction, ...], extras: MessageExtras) -> None:
    """Set `reactions` in `extras`, and `reaction_counts` if there are more than can be listed."""
    pairs: list[list[str]] = []
    counts: Counter[str] = Counter()
    for reaction in reactions:
        emoji = normalize_text(reaction.emoji or "Sticker")
        names = [normalize_text(reactor.name or "") for reactor in reaction.recent] or [""]
        names += [""] * (min(reaction.count, MAX_LISTED_REACTIONS - len(pairs)) - len(names))
        pairs += [[name, emoji] for name in names]
        counts[emoji] += max(reaction.count, len(names))
    extras["reactions"] = pairs
    if counts.total() > len(pairs):
        extras["reaction_counts"] = dict(counts)


def _iter_link_urls(content: Any) -> Iterator[str]:
    """Yield the target URL of each text link in `content`."""
    if isinstance(content, dict):
        if isinstance(address := content.get("href"), str):
            yield address
        content = list(content.values())
    for item in content if isinstance(content, list) else ():
        yield from _iter_link_urls(item)


def _extract_quotes(content: Any, extras: MessageExtras) -> str:
    """Move quoted and forwarded text to `extras`, and return the sender's own text."""
    runs = list(_iter_text_runs(content, "forwarded" in extras))
    if quoted := normalize_text("".join(text for text, is_quote in runs if is_quote)):
        extras["quoted"] = quoted
    return normalize_text("".join(text for text, is_quote in runs if not is_quote))


def _iter_text_runs(content: Any, is_quote: bool) -> Iterator[tuple[str, bool]]:
    """Yield each text run and whether it is quoted. A rich message nests runs in blocks."""
    if isinstance(content, str):
        yield content, is_quote
    elif isinstance(content, list):
        for item in content:
            yield from _iter_text_runs(item, is_quote)
    elif isinstance(content, dict):
        kind = str(content.get("type"))
        is_quote = is_quote or "quote" in kind
        for key, value in content.items():
            if key == "text" or isinstance(value, list | dict):
                yield from _iter_text_runs(value, is_quote)
        if "quote" in kind or kind in ("paragraph", "heading"):
            yield "\n", is_quote


def _join_text_runs(content: Any) -> str:
    return "".join(text for text, _ in _iter_text_runs(content, is_quote=False))


def _describe_non_text(message: Message) -> str:
    """Describe a poll, location or contact card. Return "" for any other message."""
    if message.poll:
        options = [(_join_text_runs(answer.text), answer.voters) for answer in message.poll.answers]
        return format_poll(_join_text_runs(message.poll.question), options)
    if message.location_information:
        point = _get_field_values(message.location_information, "latitude", "longitude")
        link = f"https://maps.google.com/?q={','.join(point)}" if len(point) == 2 else None
        label, details = "Location", [message.place_name, message.address, link]
    elif card := message.contact_information:
        name = " ".join(_get_field_values(card, "first_name", "last_name"))
        label, details = "Contact", [name, *_get_field_values(card, "phone_number")]
    else:
        return ""
    if message.forwarded_from is not UNSET:
        label = f"Forwarded {label.lower()}"
    return normalize_text(prefix_sender(message.sender, f"{label} {', '.join(deduplicate_labels(details))}"))


def _get_field_values(fields: Any, *keys: str) -> list[str]:
    values = map(fields.get, keys) if isinstance(fields, dict) else ()
    return [str(value) for value in values if value not in (None, "")]
