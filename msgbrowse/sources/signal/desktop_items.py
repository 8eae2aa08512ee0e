"""Parse one item of Signal Desktop's export, with the same timestamp and text that signal-export gives it."""

import re
from base64 import b64decode
from contextlib import suppress
from hashlib import sha256
from typing import Any

from msgbrowse.domain.records import MessageExtras, ParsedMessage
from msgbrowse.sources.files import ExportPath, get_media_root_and_prefix, list_directory
from msgbrowse.sources.json_entries import read_file_bytes
from msgbrowse.sources.signal.desktop_schema import Content, Item, Pointer, Quote, Text
from msgbrowse.sources.signal.entry import DELETED, OWNER
from msgbrowse.sources.text import (
    add_attachment_names,
    build_notice,
    format_local_time,
    format_poll,
    normalize_text,
)

_MENTION = "\ufffc"


def get_sent_time(item: Item) -> int:
    """Return the original send time in milliseconds, or the server's time if the sender's clock was ahead."""
    first = item.revisions[0] if item.revisions and item.revisions[0].date_sent else item
    if not first.date_sent:
        raise ValueError("it has no time")
    received = first.incoming and first.incoming.date_server_sent
    return received if received and received < first.date_sent else first.date_sent


class ItemParser:
    """Converts items to messages, using the recipients registered from earlier lines."""

    def __init__(self, directory: ExportPath) -> None:
        self.labels: dict[int | None, str] = {}  # by the recipient's id
        self.names_by_aci: dict[str | None, str] = {}  # by the account's id
        self.owner_id: int | None = None
        self._directory, self._prefix = directory, get_media_root_and_prefix(directory)[1]
        self._files: dict[str, dict[str, str]] = {}
        # (author ID, dateSent) -> the message's time, for the versions of a message whose dateSent differs from it.
        self._sent_times: dict[tuple[int | None, int | None], int] = {}

    def parse_item(self, item: Item, milliseconds: int) -> ParsedMessage:
        """Convert `item` to a message or notice dated `milliseconds`, and record that time for its revisions."""
        ts = format_local_time(milliseconds // 1000)
        if item.revisions or item.date_sent != milliseconds:
            for version in (item, *(item.revisions or ())):
                self._sent_times[item.author_id, version.date_sent] = milliseconds
        content = (
            item.standard_message
            or item.sticker_message
            or item.direct_story_reply_message
            or item.view_once_message
        )
        if content is None:
            return build_notice(ts, normalize_text(_describe_event(item)))
        body, extras = self._extract_body(content.text_reply or content), self._build_extras(content)
        if item.view_once_message:
            extras["attachments"] = [None]
        if item.revisions:
            extras["edited"] = True
        if not (body or "attachments" in extras or "quoted" in extras):
            return build_notice(ts, "")
        if item.outgoing or (item.author_id == self.owner_id and self.owner_id is not None):
            return ParsedMessage(ts, OWNER, True, False, body, extras or None)
        return ParsedMessage(ts, self.labels.get(item.author_id), False, False, body, extras or None)

    def _extract_body(self, content: Content) -> str:
        long_text = ""
        if content.long_text and (path := self._find_file(content.long_text)):
            long_text = read_file_bytes(self._directory / path).decode(errors="replace")
        # signal-export drops backticks. With them, a message that both exports hold would be stored twice.
        return normalize_text(
            (self._resolve_mentions(content.text, long_text) or content.emoji or "").replace("`", "")
        )

    def _resolve_mentions(self, text: Text | None, long_text: str = "") -> str:
        """Return the text, or `long_text` if given, with each mention placeholder replaced by @name."""
        body = long_text or (text and text.body) or ""
        if not (text and text.body_ranges and _MENTION in body):
            return body
        names = {
            r.start or 0: self.names_by_aci.get(r.mention_aci) for r in text.body_ranges if r.mention_aci
        }
        first, *rest = body.split(_MENTION)
        pieces, position = [first], _count_utf16_units(first)
        for piece in rest:
            pieces += [f"@{name}" if (name := names.get(position)) else _MENTION, piece]
            position += 1 + _count_utf16_units(piece)
        return "".join(pieces)

    def _build_extras(self, content: Content) -> MessageExtras:
        """Return the quote, link preview, reactions and attachments of `content`."""
        extras: MessageExtras = {}
        if content.quote:
            self._add_quote(content.quote, extras)
        if content.link_preview:
            lines = [line for link in content.link_preview for line in (link.title, link.description) if line]
            if lines:
                extras["preview"] = normalize_text("\n".join(lines))
        if content.reactions:
            extras["reactions"] = [
                [self.labels.get(r.author_id, ""), normalize_text(r.emoji or "")] for r in content.reactions
            ]
        if content.attachments or content.sticker:
            pointers = (
                [content.sticker.data] if content.sticker else [a.pointer for a in content.attachments or ()]
            )
            extras["attachments"] = [path and self._prefix + path for path in map(self._find_file, pointers)]
            add_attachment_names(extras, (pointer.file_name if pointer else None for pointer in pointers))
        return extras

    def _add_quote(self, quote: Quote, extras: MessageExtras) -> None:
        """Add the quoted text and the time and sender of the quoted message, as far as the export has them."""
        if quoted := normalize_text(self._resolve_mentions(quote.text)):
            extras["quoted"] = quoted
        if target := quote.target_sent_timestamp:
            milliseconds = self._sent_times.get((quote.author_id, target), target)
            with suppress(ValueError):  # an invalid time costs only the link
                extras["reply_to"] = [
                    format_local_time(milliseconds // 1000),
                    self.labels.get(quote.author_id),
                ]
        if not (quoted or "reply_to" in extras):
            extras["reply"] = True

    def _find_file(self, pointer: Pointer | None) -> str | None:
        """Return an attachment's path relative to the export, or None. Its name is a hash with any extension."""
        locator = pointer and pointer.locator_info
        if not (locator and locator.plaintext_hash and locator.local_key):
            return None
        try:
            stem = sha256(b64decode(locator.plaintext_hash) + b64decode(locator.local_key)).hexdigest()
        except ValueError:
            return None
        directory = f"files/{stem[:2]}"
        if directory not in self._files:
            try:
                names = list_directory(self._directory / directory).files
            except OSError:
                names = set()
            self._files[directory] = {name.partition(".")[0]: f"{directory}/{name}" for name in names}
        return self._files[directory].get(stem)


def _count_utf16_units(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def _describe_event(item: Item) -> str:
    """Return the notice text for an item without message content, such as a deletion or a poll; "" if unknown."""
    if item.remote_deleted_message is not None or item.admin_deleted_message is not None:
        return DELETED
    if item.poll is not None:
        options = [(option.option or "", len(option.votes or ())) for option in item.poll.options or ()]
        return format_poll(item.poll.question, options)
    if item.update_message:
        return _describe_update(item.update_message)
    others = {
        "Contact card": item.contact_message,
        "Payment": item.payment_notification,
        "Gift": item.gift_badge,
    }
    return next((description for description, part in others.items() if part is not None), "")


def _describe_update(update: dict[str, Any]) -> str:
    """Describe an update, which has no text in the export, from its schema field names: "Group name update"."""
    name, details = next(iter(update.items()))
    details = details if isinstance(details, dict) else {}
    if name == "individualCall":
        missed = str(details.get("state")).startswith("MISSED")
        direction = (
            "Missed" if missed else "Outgoing" if details.get("direction") == "OUTGOING" else "Incoming"
        )
        return f"{direction} {'video' if details.get('type') == 'VIDEO_CALL' else 'voice'} call"
    if name == "simpleUpdate" and isinstance(details.get("type"), str):
        name = details["type"].lower()
    elif name == "groupChange" and isinstance(changes := details.get("updates"), list):
        name = ", ".join(key for change in changes if isinstance(change, dict) for key in change) or name
    return re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", name).capitalize()
