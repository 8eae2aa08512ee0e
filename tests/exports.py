"""Write WhatsApp and Messenger exports, which do not mark their owner."""

import io
import json
import zipfile
import zlib


def format_whatsapp_chat(title, senders, date="25/03/2025"):
    """Return an Android chat export in which each of `senders` writes one message."""
    minute = zlib.crc32(title.encode()) % 60
    return "".join(
        f"{date}, {9 + index:02}:{minute:02} - {sender}: {sender} writes in {title}\n"
        for index, sender in enumerate(senders)
    )


def write_whatsapp_chats(directory, **senders_by_title):
    """Write one export for each keyword argument, whose value lists the senders. Return `directory`."""
    directory.mkdir(parents=True, exist_ok=True)
    for title, senders in senders_by_title.items():
        (directory / f"WhatsApp Chat with {title}.txt").write_text(format_whatsapp_chat(title, senders))
    return directory


def write_messenger_download(directory, owner, peer):
    """Write a Facebook download with a profile and one direct conversation. Return `directory`."""
    entries = [
        {"sender_name": name, "timestamp_ms": 1744452000000 - index, "content": f"{name} writes"}
        for index, name in enumerate((owner, peer))
    ]
    files = {
        "personal_information/profile_information/profile_information.json": {
            "profile_v2": {"name": {"full_name": owner}}
        },
        "your_facebook_activity/messages/inbox/peer_1/message_1.json": {
            "participants": [{"name": peer}, {"name": owner}],
            "messages": entries,
            "title": peer,
        },
    }
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(json.dumps(content))
    return directory


def write_secure_messenger_group(directory, title, senders):
    """Write one group of Messenger's secure storage download, which has no profile. Return `directory`."""
    entries = [
        {
            "senderName": name,
            "timestamp": 1744552000000 + index,
            "text": f"{name} writes in {title}",
            "isUnsent": False,
        }
        for index, name in enumerate(senders)
    ]
    directory.mkdir(parents=True, exist_ok=True)
    content = {"participants": senders, "threadName": title, "messages": entries}
    (directory / f"{title}_1.json").write_text(json.dumps(content))
    return directory


def build_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def write_zip(path, members, method=zipfile.ZIP_DEFLATED):
    """Write `members`, a mapping of name to content, as the zip file `path`, and return `path`."""
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def build_chat_zip(name, text="hello", picture=b"picture"):
    """Return {file name: content} of a WhatsApp export in which `name` sends `text` and a picture."""
    transcript = (
        f"25/03/2025, 09:00 - {name}: {text}\n25/03/2025, 09:01 - Rob: hi {name}\n"
        f"25/03/2025, 09:02 - {name}: IMG-20250325-WA0001.jpg (file attached)\n"
    )
    members = {f"WhatsApp Chat with {name}.txt": transcript, "IMG-20250325-WA0001.jpg": picture}
    return {f"WhatsApp Chat with {name}.zip": build_zip(members)}
