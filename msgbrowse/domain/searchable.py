"""Define which texts of a message are indexed. A change here needs a migration that rebuilds the index."""

import msgspec

from msgbrowse.domain.records import MessageExtras
from msgbrowse.domain.text import normalize_for_index


def list_searchable_texts(body: str, extras: MessageExtras | None, source: str) -> list[tuple[str, str]]:
    """Return a (label, text) pair for each indexed text. The message body comes first, with an empty label."""
    parts = [("", body)]
    if extras:
        # Signal quotes only in replies.
        is_reply = "reply" in extras or "reply_to" in extras or source == "signal"
        if "forwarded" in extras:
            parts.append(("Forwarded", extras.get("quoted", "")))
        elif not is_reply:  # the message that a reply quotes has its own index entry
            parts.append(("Quoted", extras.get("quoted", "")))
        parts += [("", extras.get("event", "")), ("Link", extras.get("preview", ""))]
        parts += [("File", path.rpartition("/")[2]) for path in extras.get("attachments", ()) if path]
        parts += [("File", name) for name in extras.get("attachment_names", ()) if name]
    return [part for part in parts if part[1]]


def build_index_text(body: str, extras_json: str | None, source: str) -> str:
    """Return the normalized text to index for a stored message."""
    if extras_json:
        body = "\n".join(
            text for _, text in list_searchable_texts(body, msgspec.json.decode(extras_json), source)
        )
    return normalize_for_index(body)
