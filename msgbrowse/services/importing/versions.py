"""Detect that two exports contain different versions of one message, and merge the versions."""

import re
from datetime import datetime

from msgbrowse.domain.records import MessageExtras, ParsedMessage
from msgbrowse.domain.timestamps import extract_hour, replace_hour, truncate_to_minute
lazy from msgbrowse.sources.meta.edits import strip_edit_marker
lazy from msgbrowse.sources.sms.inline import split_inline_path

_MENTION_PLACEHOLDER = "\ufffc"  # signal-export writes this where Signal's own export has @Name
# The start of the next entry's timestamp, in a file that is truncated within it.
_PARTIAL_TIMESTAMP = re.compile(
    r"\s*\n(?:\[[\d/.,:\- APM]*(?:\][^\n:]*:?)?|\d{1,4}(?:[/.\-][\d/.,:\- APM]*)?)"
)


def is_revision(old: ParsedMessage, new: ParsedMessage) -> bool:
    """Given equal timestamps and senders, return whether one message is a flagged edit or a part of the other."""
    a, b = old.extras or {}, new.extras or {}
    if old.is_system or new.is_system:
        return False
    captioned = "attachments" in a and "attachments" in b and not (old.body and new.body)
    # imessage-exporter's text format cannot distinguish the lines after a link from its preview; chat.db can.
    shorter, longer = sorted((old.body, new.body), key=len)
    after_link = ("preview" in a or "preview" in b) and longer.startswith(shorter)
    edited = "edited" in a or "edited" in b
    return captioned or after_link or edited or _is_mention_expansion(shorter, longer)


def is_truncated(last: ParsedMessage, complete: ParsedMessage) -> bool:
    """Return whether `last`, the final message of a file, is a truncated copy of `complete`."""
    if last.is_system or complete.is_system or (last.extras and not last.body):
        return False
    return complete.body.startswith(last.body) or _has_partial_timestamp(last.body, complete.body)


def is_header_only(last: ParsedMessage, complete: ParsedMessage) -> bool:
    """Return whether a file was truncated before the body of `complete`, leaving a notice with at most the sender."""
    remnant = (last.extras or {}).get("event", "")
    return (
        last.is_system
        and not complete.is_system
        and last.ts == complete.ts
        and f"{complete.sender}:".startswith(remnant)
    )


def is_misparsed(old: ParsedMessage, new: ParsedMessage) -> bool:
    """Return whether `old` is the same entry as `new`, parsed as the wrong type of message."""
    if old.ts != new.ts:
        return False
    old_extras, new_extras = old.extras or {}, new.extras or {}
    stored_text = old.body or old_extras.get("event", "")
    file = next(iter(new_extras.get("attachments", ())), None)
    if file and "attachments" not in old_extras and stored_text.startswith(file.rpartition("/")[2]):
        return True  # an attachment line was parsed as a body
    if old.is_system:  # a body was parsed as a notice
        return bool(new.body) and stored_text.endswith(new.body)
    if new.is_system:  # or vice versa
        return bool(old.body) and new_extras.get("event", "").endswith(old.body)
    if old.is_owner != new.is_owner or old.body == new.body:
        return False
    if not (old.body and new.body) and stored_text == (new.body or new_extras.get("event")):
        return True  # a generated caption was parsed as a body, or vice versa
    if "edited" in new_extras and "edited" not in old_extras and strip_edit_marker(old.body) == new.body:
        return True  # an edit marker was left in the body
    # The base64 text of an MMS was parsed as an attached file.
    return new.body.startswith(old.body) and _count_inline_text_files(old_extras) > _count_inline_text_files(
        new_extras
    )


def is_twelve_hour_error(stored_ts: str, ts: str) -> bool:
    """Return whether `stored_ts` is `ts` on a 12-hour clock, as when a PM marker was not parsed."""
    hour = extract_hour(ts)
    return stored_ts != ts and stored_ts == replace_hour(ts, hour % 12 or 12)


def merge_versions(
    old: ParsedMessage, new: ParsedMessage, new_is_older: bool, edited: bool = False
) -> ParsedMessage:
    """Return the most complete version of a message, independent of import order.

    `new_is_older` says that `new` comes from the earlier export. `edited` forces different bodies to count as
    an edit.
    """
    if is_misparsed(old, new) or is_header_only(old, new):
        return new
    if is_header_only(new, old):
        return old
    old_extras, new_extras = old.extras or {}, _shift_reply_target(new, old.ts).extras or {}
    extras: MessageExtras = {**old_extras, **new_extras}
    if len(old_extras.get("edited_at", [])) > len(new_extras.get("edited_at", [])):
        extras["edited_at"] = old_extras["edited_at"]
    if len(old_extras.get("reactions", [])) > len(new_extras.get("reactions", [])):
        extras["reactions"] = old_extras["reactions"]
    if _count_attachment_paths(old_extras) > _count_attachment_paths(new_extras):
        extras["attachments"] = old_extras["attachments"]
    body, earlier = old.body, old_extras.get("earlier", [])
    if new.body.split() != body.split() and new.body not in earlier:
        shorter, longer = sorted((body, new.body), key=len)
        if _is_mention_expansion(shorter, longer):
            body = longer
        elif edited or "edited" in extras:
            replaces = (
                not new_is_older
                if edited
                else "edited" in new_extras and not (new_is_older and "edited" in old_extras)
            )
            outdated, body = (body, new.body) if replaces else (new.body, body)
            extras["edited"], earlier = True, [*earlier, outdated]
        else:  # one export omitted a part or was truncated
            body = shorter if _has_partial_timestamp(longer, shorter) else longer
    if earlier:
        extras["earlier"] = list(dict.fromkeys([*earlier, *new_extras.get("earlier", [])]))
    author = new if new.is_owner != old.is_owner else old  # owner_names has changed
    return ParsedMessage(old.ts, author.sender, author.is_owner, old.is_system, body, extras or None)


def _is_mention_expansion(unnamed: str, named: str) -> bool:
    """Return whether `named` equals `unnamed` with its mention placeholders replaced by @Name."""
    first, *rest = unnamed.split(_MENTION_PLACEHOLDER)
    if not rest or not named.startswith(first):
        return False
    offset = len(first)
    for segment in rest:
        if (
            named[offset : offset + 1] not in ("@", _MENTION_PLACEHOLDER)
            or (offset := named.find(segment, offset + 1)) < 0
        ):
            return False
        offset += len(segment)
    return named.endswith(rest[-1])


def _has_partial_timestamp(text: str, body: str) -> bool:
    return text.startswith(body) and bool(_PARTIAL_TIMESTAMP.fullmatch(text, len(body)))


def _count_attachment_paths(extras: MessageExtras) -> int:
    return sum(path is not None for path in extras.get("attachments", []))


def _count_inline_text_files(extras: MessageExtras) -> int:
    paths = filter(None, extras.get("attachments", ()))
    return sum(path.endswith(".txt") and split_inline_path(path) is not None for path in paths)


def _shift_reply_target(new: ParsedMessage, stored_ts: str) -> ParsedMessage:
    """Return `new` with the time in its `reply_to` moved to the time zone of its stored copy at `stored_ts`."""
    if not (new.extras and "reply_to" in new.extras) or truncate_to_minute(stored_ts) == truncate_to_minute(
        new.ts
    ):
        return new
    parent_ts, sender = new.extras["reply_to"]
    stored_minute, minute = (datetime.fromisoformat(truncate_to_minute(ts)) for ts in (stored_ts, new.ts))
    shifted = datetime.fromisoformat(parent_ts or new.ts) + (stored_minute - minute)
    return new._replace(extras={**new.extras, "reply_to": [shifted.isoformat(), sender]})
