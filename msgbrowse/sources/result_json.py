"""Distinguish Telegram's result.json from wtsexporter's by its first keys."""

import re
from functools import partial

from msgbrowse.sources.export import CandidateFile

_SIGNATURES = {
    "whatsapp": re.compile(r'\s*\{\s*"([\w.-]+@(s\.whatsapp\.net|g\.us|lid|broadcast|newsletter)|0{15})"'),
    "telegram": re.compile(
        r'"(personal_information|left_chats|date_unixtime|from_id|actor_id)"\s*:|"chats"\s*:\s*\{\s*"(about|list)"'
        r'|"type"\s*:\s*"(\w+_chat|saved_messages|p\w+_(super)?group|p\w+_channel)"|"about"\s*:.{,300}Telegram'
    ),
}


def _match_files(source: str, file: CandidateFile) -> tuple[str, ...]:
    """Match the JSON of `source`. A result.json with neither signature matches too, to be reported as corrupt."""
    if not file.name.lower().endswith(".json"):
        return ()
    head = file.head or ""
    detected_source = (
        "whatsapp"
        if _SIGNATURES["whatsapp"].match(head)
        else _SIGNATURES["telegram"].search(head) and "telegram"
    )
    return (
        (file.name,)
        if detected_source == source or (not detected_source and file.name == "result.json")
        else ()
    )


match_telegram = partial(_match_files, "telegram")
match_whatsapp = partial(_match_files, "whatsapp")
