"""Write small exports. A line is (sender, text), and its index in `lines` determines its timestamp."""

import json
from datetime import datetime, timedelta
from xml.sax.saxutils import quoteattr

START = datetime(2024, 3, 15, 9)


def add_timestamps(lines, first=0, start=START):
    """Return (time, sender, text) for `lines[first:]`."""
    return [(start + timedelta(minutes=37 * n), *line) for n, line in enumerate(lines)][first:]


def make_lines(*senders, rounds=4, tag="old"):
    """Return `rounds` lines from each sender, with bodies such as "old note 2 by Ada"."""
    return [(sender, f"{tag} note {n} by {sender}") for n in range(rounds) for sender in senders]


def relabel(lines, old_label, new_label):
    return [(new_label if sender == old_label else sender, text) for sender, text in lines]


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def write_whatsapp(directory, name, lines, **timing):
    rows = [
        f"{t:%d/%m/%Y, %H:%M} - {sender}: {text}\n" for t, sender, text in add_timestamps(lines, **timing)
    ]
    return write_file(directory / f"WhatsApp Chat with {name}.txt", "".join(rows))


def write_signal(directory, name, lines, **timing):
    rows = [f"[{t}] {sender}: {text}  \n\n" for t, sender, text in add_timestamps(lines, **timing)]
    return write_file(directory / name / "chat.md", "".join(rows))


def write_messenger(directory, name, lines, **timing):
    messages = [
        {"sender_name": sender, "timestamp_ms": int(t.timestamp() * 1000), "content": text}
        for t, sender, text in reversed(add_timestamps(lines, **timing))
    ]
    thread = {
        "participants": [{"name": sender} for sender in dict(lines)],
        "messages": messages,
        "title": name,
        "thread_path": "inbox/thread_1",
    }
    return write_file(directory / "messages/inbox/thread_1/message_1.json", json.dumps(thread))


def write_json_lines(directory, app, name, lines, kind="group", **timing):
    rows = [{"msgbrowse": 1, "app": app}, {"chat": name, "name": name, "kind": kind}]
    for t, sender, text in add_timestamps(lines, **timing):
        rows.append({"chat": name, "time": str(t), "sender": sender, "me": sender == "Me", "text": text})
    return write_file(directory / f"{app}-{len(name)}.jsonl", "\n".join(map(json.dumps, rows)))


def write_sms(directory, lines_by_address):
    rows = [
        f'<sms address={quoteattr(address)} date="{int(t.timestamp() * 1000)}" '
        f'type="{2 if sender == "Me" else 1}" body={quoteattr(text)} />'
        for address, lines in lines_by_address.items()
        for t, sender, text in add_timestamps(lines)
    ]
    return write_file(directory / "sms-20240401000000.xml", f"<smses>{''.join(rows)}</smses>")


def write_vcard(path, name, *properties):
    return write_file(
        path, "\n".join(["BEGIN:VCARD", "VERSION:3.0", f"FN:{name}", *properties, "END:VCARD\n"])
    )
