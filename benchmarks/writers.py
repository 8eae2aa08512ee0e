"""Render chats as each exporter writes them, for the benchmarks and the round-trip tests.

A writer takes an output directory and the chats, and holds one chat at a time. What a format cannot carry is left out.
"""

import json
from datetime import datetime
from functools import partial

from benchmarks.writers_downloads import (
    OWNER_NAME,
    create_text_file,
    get_sender_label,
    write_meta,
    write_own_format,
    write_secure_storage,
    write_signal_desktop,
    write_sms_backup,
)
from benchmarks.writers_imessage import write_chat_db, write_imessage_text
from msgbrowse.domain.records import ConversationKind
from msgbrowse.domain.timestamps import extract_time_of_day, truncate_to_minute

OWNER_ID = 1000
# The only notice that the writers produce. It also identifies the owner to the WhatsApp parser.
DELETION = "You deleted this message"


def write_signal(output_directory, chats, with_json=False):
    """Write signal-export's chat.md for each chat, and its data.json if `with_json` is set."""
    for chat in chats:
        chat_directory = output_directory / _strip_non_alphanumeric(chat.name)
        (chat_directory / "media").mkdir(parents=True, exist_ok=True)
        entries = [_build_signal_entry(message) for message in chat.messages]
        _write_chunks(chat_directory / "chat.md", map(_format_signal_markdown, entries))
        if with_json:
            _write_chunks(
                chat_directory / "data.json",
                (json.dumps(entry, ensure_ascii=False) + "\n" for entry in entries),
            )


def _strip_non_alphanumeric(name):
    return "".join(filter(str.isalnum, name))


def _build_signal_entry(message):
    """Return `message` as a line of signal-export's data.json."""
    extras = message.extras or {}
    quote = "".join(f"> {line}\n" for line in extras["quoted"].split("\n")) if "quoted" in extras else ""
    return {
        "date": message.ts + ".250000",
        "sender": "Me" if message.is_owner or message.is_system else _strip_non_alphanumeric(message.sender),
        "body": message.body + "  ",
        "quote": quote and f"\n\n{quote}\n",
        "sticker": None,
        "reactions": [
            [_strip_non_alphanumeric(reactor), emoji] for reactor, emoji in extras.get("reactions", ())
        ],
        "attachments": [
            {"name": name, "path": f"media/{name}", "missing_kind": None}
            for name in extras.get("attachments", ())
        ],
        "deleted": message.is_system,
        "call": False,
        "missed": False,
    }


def _format_signal_markdown(entry):
    text = "(This message was deleted)" if entry["deleted"] else entry["quote"] + entry["body"]
    if entry["reactions"]:
        text += "\n(- " + ", ".join(f"{reactor}: {emoji}" for reactor, emoji in entry["reactions"]) + " -)"
    for file in entry["attachments"]:
        text += f"![{file['name']}](./{file['path']})  "
    return f"[{entry['date'][:10]} {entry['date'][11:19]}] {entry['sender']}: {text}\n\n"


def write_whatsapp_ios(output_directory, chats):
    for chat in chats:
        _write_chunks(
            output_directory / f"WhatsApp Chat - {chat.name}" / "_chat.txt",
            map(_format_iphone_line, chat.messages),
        )


def _format_iphone_line(message):
    sent_at = datetime.fromisoformat(message.ts)
    clock = f"{sent_at.hour % 12 or 12}:{sent_at:%M:%S}\u202f{'AM' if sent_at.hour < 12 else 'PM'}"
    text, mark = f"\u200e{DELETION}." if message.is_system else message.body, ""
    for name in (message.extras or {}).get("attachments", ()):
        text, mark = f"{text} \u200e<attached: {name}>".lstrip(" "), "\u200e"
    day = f"{sent_at.month}/{sent_at.day}/{sent_at:%y}"
    return f"{mark}[{day}, {clock}] {get_sender_label(message)}: {text}\r\n"


def write_whatsapp_android(output_directory, chats):
    for chat in chats:
        _write_chunks(
            output_directory / f"WhatsApp Chat with {chat.name}.txt", map(_format_android_line, chat.messages)
        )


def _format_android_line(message):
    text = DELETION if message.is_system else message.body
    for name in (message.extras or {}).get("attachments", ()):
        text = f"{name} (file attached)\n{text}".rstrip()
    return f"{datetime.fromisoformat(message.ts):%d/%m/%Y, %H:%M} - {get_sender_label(message)}: {text}\n"


def write_wtsexporter(output_directory, chats):
    """Write all chats as wtsexporter's result.json."""

    def iter_chunks():
        yield "{"
        for number, chat in enumerate(chats):
            group = chat.kind is ConversationKind.GROUP
            jid = f"120363{number:012}@g.us" if group else f"1202{number:07}@s.whatsapp.net"
            header = {"name": chat.name, "type": "android", "status": None, "media_base": ""}
            yield f'{", " * bool(number)}"{jid}": {json.dumps(header)[:-1]}, "messages": {{'
            for row, message in enumerate(chat.messages):
                yield f'{", " * bool(row)}"{row}": {json.dumps(_build_wtsexporter_row(row, message, group))}'
            yield "}}"
        yield "}"

    _write_chunks(output_directory / "result.json", iter_chunks())


def _build_wtsexporter_row(row, message, group):
    """Return `message` as wtsexporter stores it. `row` is its index, and `group` is whether its chat is one."""
    extras = message.extras or {}
    text = message.body.replace("\n", " <br>") or None
    file = next(iter(extras.get("attachments", ())), None)
    return {
        "from_me": message.is_owner,
        "timestamp": datetime.fromisoformat(message.ts).timestamp() + 0.25,
        "time": extract_time_of_day(message.ts),
        "media": bool(file),
        "key_id": f"K{row:08X}",
        "meta": message.is_system,
        "data": "Message deleted" if message.is_system else file or text,
        "sender": message.sender if group and not message.is_owner else None,
        "safe": False,
        "mime": file and "image/jpeg",
        "message_type": int(bool(file)),
        "received_timestamp": truncate_to_minute(message.ts),
        "read_timestamp": None,
        "reply": "K00000000" if "quoted" in extras else None,
        "quoted_data": extras.get("quoted"),
        "caption": file and text,
        "thumb": None,
        "sticker": False,
        "reactions": dict(extras.get("reactions", ())),
    }


def write_telegram(output_directory, chats):
    """Write all chats as the result.json of a whole Telegram account."""

    def iter_chunks():
        yield f'{{\n "personal_information": {{"user_id": {OWNER_ID}}},\n "chats": {{"list": [\n'
        for number, chat in enumerate(chats):
            kind = "private_group" if chat.kind is ConversationKind.GROUP else "personal_chat"
            header = {"name": chat.name, "type": kind, "id": OWNER_ID + 1 + number}
            yield f'{"," * bool(number)}{json.dumps(header)[:-1]}, "messages": [\n'
            for row, message in enumerate(chat.messages):
                yield "," * bool(row) + json.dumps(
                    _build_telegram_row(row, message, header["id"]), ensure_ascii=False
                )
                yield "\n"
            yield "]}\n"
        yield "]}}\n"

    _write_chunks(output_directory / "result.json", iter_chunks())


def _build_telegram_row(row, message, other_id):
    """Return `message` as Telegram stores it, with the ID `row`. Every sender but the owner gets `other_id`."""
    extras = message.extras or {}
    epoch = int(datetime.fromisoformat(message.ts).timestamp())
    result = {"id": row, "type": "message", "date": message.ts, "date_unixtime": str(epoch)}
    if message.is_system:
        return result | {"type": "service", "actor": OWNER_NAME, "action": "clear_history", "text": ""}
    result["from"] = OWNER_NAME if message.is_owner else message.sender
    result["from_id"] = f"user{OWNER_ID if message.is_owner else other_id}"
    result["text"], result["text_entities"] = message.body, [{"type": "plain", "text": message.body}]
    if "quoted" in extras:
        result["text_entities"].insert(0, {"type": "blockquote", "text": extras["quoted"]})
        result["text"] = [result["text_entities"][0], message.body]
    for name in extras.get("attachments", ()):
        result["photo"] = f"photos/{name}"
    for reactor, emoji in extras.get("reactions", ()):
        reaction = {"type": "emoji", "count": 1, "emoji": emoji, "recent": [{"from": reactor}]}
        result.setdefault("reactions", []).append(reaction)
    return result


def _write_chunks(path, chunks):
    with create_text_file(path) as file:
        file.writelines(chunks)


WRITERS = {
    "signal-md": write_signal,
    "signal-json": partial(write_signal, with_json=True),
    "imessage-txt": write_imessage_text,
    "imessage-db": write_chat_db,
    "whatsapp-ios": write_whatsapp_ios,
    "whatsapp-android": write_whatsapp_android,
    "wtsexporter": write_wtsexporter,
    "telegram": write_telegram,
    "signal-desktop": write_signal_desktop,
    "messenger": partial(write_meta, app="facebook"),
    "messenger-secure": write_secure_storage,
    "instagram": partial(write_meta, app="instagram"),
    "sms-backup": write_sms_backup,
    "jsonl": write_own_format,
}
