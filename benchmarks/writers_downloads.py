"""Writers for the exports that apps make themselves, and for our own JSON Lines. See writers.py."""

import json
from base64 import b64encode
from datetime import datetime
from hashlib import sha256
from itertools import count
from xml.sax.saxutils import quoteattr

from msgbrowse.domain.records import ConversationKind

OWNER_NAME = "Robin Vale"
_OWNER_NUMBER = "+12025550100"
_PAGE_MESSAGES = 10_000  # in each of Meta's files


def write_meta(output_directory, chats, app):
    """Write a Meta download for `app`, "facebook" or "instagram", with each thread in pages, newest first."""
    for number, chat in enumerate(chats):
        directory = f"your_{app}_activity/messages/inbox/thread_{1000 + number}"
        people = [{"name": _encode_mojibake(name)} for name in (*_list_peers(chat), OWNER_NAME)]
        entries = [_build_meta_entry(message, directory) for message in reversed(chat.messages)]
        for page, start in enumerate(range(0, len(entries), _PAGE_MESSAGES), 1):
            thread = {"participants": people, "messages": entries[start : start + _PAGE_MESSAGES]}
            thread |= {
                "title": _encode_mojibake(chat.name),
                "thread_path": directory.partition("messages/")[2],
            }
            if chat.kind is ConversationKind.GROUP:
                thread["joinable_mode"] = {"mode": 1, "link": ""}
            with create_text_file(output_directory / directory / f"message_{page}.json") as file:
                file.write(json.dumps(thread, indent=2))


def _encode_mojibake(text):
    return text.encode().decode("latin-1")


def _build_meta_entry(message, directory):
    """Return `message` as an entry of the thread in `directory`, with Meta's text encoding."""
    extras = message.extras or {}
    entry = {
        "sender_name": _encode_mojibake(get_sender_label(message)),
        "timestamp_ms": _get_epoch_milliseconds(message),
    }
    if message.is_system:
        entry["is_unsent"] = True
    if message.body:
        entry["content"] = _encode_mojibake(message.body)
    if "attachments" in extras:
        entry["photos"] = [{"uri": f"{directory}/photos/{name}"} for name in extras["attachments"]]
    if "reactions" in extras:
        entry["reactions"] = [
            {"reaction": _encode_mojibake(emoji), "actor": _encode_mojibake(reactor)}
            for reactor, emoji in extras["reactions"]
        ]
    return entry | {"is_geoblocked_for_viewer": False}


def write_secure_storage(output_directory, chats):
    """Write one JSON file of Messenger's secure storage for each chat."""
    for number, chat in enumerate(chats):
        entries = [
            {
                "isUnsent": message.is_system,
                "media": [{"uri": f"./media/{name}"} for name in extras.get("attachments", ())],
                "reactions": [
                    {"actor": reactor, "reaction": emoji} for reactor, emoji in extras.get("reactions", ())
                ],
                "senderName": get_sender_label(message),
                "text": message.body,
                "timestamp": _get_epoch_milliseconds(message),
                "type": "text",
            }
            for message in chat.messages
            for extras in [message.extras or {}]
        ]
        with create_text_file(output_directory / f"{chat.name}_{number}.json") as file:
            thread = {
                "participants": [OWNER_NAME, *_list_peers(chat)],
                "threadName": chat.name,
                "messages": entries,
            }
            file.write(json.dumps(thread))


def write_sms_backup(output_directory, chats, get_content=lambda name: name.encode()):
    """Write one XML backup. `get_content` maps an attachment's name to its bytes."""
    numbers = {}
    with create_text_file(output_directory / "sms-20260101120000.xml") as file:
        file.write("<?xml version='1.0' encoding='UTF-8' standalone='yes' ?>\n<smses type=\"full\">\n")
        for chat in chats:
            members = {
                name: numbers.setdefault(name, f"+1303{len(numbers):07}") for name in _list_peers(chat)
            }
            # a silent extra member distinguishes it from other groups of the same people
            if chat.kind is ConversationKind.GROUP:
                members[chat.name] = numbers.setdefault(chat.name, f"+1303{len(numbers):07}")
            file.writelines(_format_sms_element(message, members, get_content) for message in chat.messages)
        file.write("</smses>\n")


def _format_sms_element(message, members, get_content):
    """Return `message` as an <sms>, or as an <mms> in a group or with files. `members` maps names to numbers."""
    files = (message.extras or {}).get("attachments", ())
    sent = message.is_owner or message.is_system
    opening = f'address="{"~".join(members.values())}" date="{_get_epoch_milliseconds(message)}"'
    closing = (
        f'date_sent="0" sub_id="1" readable_date="{message.ts}" contact_name={quoteattr(", ".join(members))}'
    )
    if len(members) == 1 and not files:
        return (
            f'  <sms protocol="0" {opening} type="{1 + sent}" subject="null" body={quoteattr(message.body)} '
            f'toa="null" sc_toa="null" service_center="null" read="1" status="-1" locked="0" {closing} />\n'
        )
    parts = [f'ct="text/plain" cl="text0.txt" text={quoteattr(message.body)}']
    parts += [
        f'ct="image/jpeg" cl="{name}" text="null" data="{b64encode(get_content(name)).decode()}"'
        for name in files
    ]
    sender = _OWNER_NUMBER if sent else members[message.sender]
    return (
        f'  <mms msg_box="{1 + sent}" sub="null" m_type="{128 if sent else 132}" {opening} read="1" {closing}>\n'
        "    <parts>\n"
        + "".join(f'      <part seq="0" name="null" {part} />\n' for part in parts)
        + "    </parts>\n    <addrs>\n"
        + "".join(
            f'      <addr address="{number}" type="{137 if number == sender else 151}" charset="106" />\n'
            for number in (_OWNER_NUMBER, *members.values())
        )
        + "    </addrs>\n  </mms>\n"
    )


def write_signal_desktop(output_directory, chats):
    """Write Signal Desktop's main.jsonl, and an empty file for each attachment."""
    directory, ids, new_ids = (
        output_directory / "signal-export-2026-01-01-12-00-00",
        {"Me": "1"},
        map(str, count(2)),
    )

    def iter_lines():
        yield {"version": "1", "backupTimeMs": "1780000000000"}
        yield {"recipient": {"id": "1", "self": {}}}
        for chat in chats:
            for name in _list_peers(chat):
                if name not in ids:
                    ids[name] = next(new_ids)
                    contact = {
                        "aci": _encode_base64(name),
                        "e164": f"1303{ids[name]:0>7}",
                        "profileGivenName": name,
                    }
                    yield {"recipient": {"id": ids[name], "contact": contact}}
            chat_id = next(new_ids)
            if chat.kind is ConversationKind.GROUP:
                group = {"masterKey": _encode_base64(chat.name), "snapshot": {"title": {"title": chat.name}}}
                yield {"recipient": {"id": chat_id, "group": group}}
            yield {
                "chat": {
                    "id": chat_id,
                    "recipientId": chat_id if chat.kind is ConversationKind.GROUP else ids[chat.name],
                }
            }
            for message in chat.messages:
                yield {"chatItem": {"chatId": chat_id, **_build_signal_item(message, ids, directory)}}

    _write_lines(directory / "main.jsonl", iter_lines())


def _build_signal_item(message, ids, directory):
    """Return `message` as a chat item, and create its attachments in `directory`. `ids` maps names to recipients."""
    extras, time = message.extras or {}, str(_get_epoch_milliseconds(message))
    if message.is_system:
        return {"authorId": "1", "dateSent": time, "outgoing": {}, "remoteDeletedMessage": {}}
    content = {"text": {"body": message.body}}
    if "quoted" in extras:
        content["quote"] = {"authorId": "1", "text": {"body": extras["quoted"]}, "type": "NORMAL"}
    for reactor, emoji in extras.get("reactions", ()):
        content.setdefault("reactions", []).append({"emoji": emoji, "authorId": ids.get(reactor, "1")})
    for name in extras.get("attachments", ()):
        stem = sha256(name.encode() + b"key").hexdigest()
        # any extension is valid, so use the name
        create_text_file(directory / "files" / stem[:2] / f"{stem}.{name}").close()
        locator = {"plaintextHash": _encode_base64(name), "localKey": _encode_base64("key")}
        content.setdefault("attachments", []).append({"pointer": {"locatorInfo": locator}})
    return {
        "authorId": "1" if message.is_owner else ids[message.sender],
        "dateSent": time,
        "outgoing" if message.is_owner else "incoming": {"dateReceived": time},
        "standardMessage": content,
    }


def write_own_format(output_directory, chats):
    """Write all chats as one file of msgbrowse's JSON Lines."""

    def iter_lines():
        yield {"msgbrowse": 1, "app": "Invented"}
        for number, chat in enumerate(chats):
            yield {"chat": number, "name": chat.name, "kind": chat.kind}
            for message in chat.messages:
                extras = message.extras or {}
                fields = {
                    "sender": message.sender,
                    "me": message.is_owner,
                    "text": message.body,
                    "notice": extras.get("event"),
                    "quote": extras.get("quoted"),
                    "attachments": extras.get("attachments"),
                    "reactions": [
                        {"sender": reactor, "emoji": emoji} for reactor, emoji in extras.get("reactions", ())
                    ],
                }
                yield {"chat": number, "time": message.ts} | {k: v for k, v in fields.items() if v}

    _write_lines(output_directory / "invented.jsonl", iter_lines())


def _list_peers(chat):
    if chat.kind is not ConversationKind.GROUP:
        return [chat.name]
    return sorted({message.sender for message in chat.messages if message.sender and not message.is_owner})


def get_sender_label(message):
    return OWNER_NAME if message.is_owner or message.is_system else message.sender


def _get_epoch_milliseconds(message):
    return int(datetime.fromisoformat(message.ts).timestamp()) * 1000 + 250


def _encode_base64(text):
    return b64encode(text.encode()).decode()


def create_text_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("w", encoding="utf-8", newline="")


def _write_lines(path, values):
    with create_text_file(path) as file:
        file.writelines(json.dumps(value, ensure_ascii=False) + "\n" for value in values)
