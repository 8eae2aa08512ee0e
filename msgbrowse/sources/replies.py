"""Resolve replies in exports that give only the parent message's ID."""

from collections.abc import Mapping, Sequence

from msgbrowse.domain.records import ParsedMessage

MAX_QUOTED_LENGTH = 200  # characters; enough to identify the parent


def link_replies(
    messages: list[ParsedMessage], ids: Sequence[object], parent_ids: Mapping[int, object]
) -> None:
    """Set `reply_to` and `quoted` on each reply in `messages`, in place.

    `ids` holds each message's ID, and `parent_ids` maps a reply's index to its parent's ID. IDs are compared
    as strings. A notice, such as a poll or a location, is linked but neither quotes nor is quoted.
    """
    messages_by_id = dict(zip(map(str, ids), messages, strict=True)) if parent_ids else {}
    for index, parent_id in parent_ids.items():
        parent, reply = messages_by_id.get(str(parent_id)), messages[index]
        if parent is None or parent is reply:
            continue
        extras = (reply.extras or {}).copy()
        extras["reply_to"] = [parent.ts, parent.sender]
        if (text := parent.body) and not reply.is_system:
            # Text that the reply itself quotes or forwards is stored nowhere else, so it takes precedence.
            extras.setdefault(
                "quoted", text if len(text) <= MAX_QUOTED_LENGTH else text[:MAX_QUOTED_LENGTH] + "…"
            )
        messages[index] = reply._replace(extras=extras)
