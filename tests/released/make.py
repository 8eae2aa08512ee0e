"""Have release 410e88a write a database, and record its commands' output for it.

python -m tests.released.make CHECKOUT_OF_410e88a
"""

import gzip
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from datetime import datetime
from pathlib import Path

from tests.model_server import ModelServer, build_fact

FIXTURE_DIRECTORY = Path(__file__).parent
SETTINGS = {"owner_names": ["Robin"], "journal": {"exclude_conversations": ["Therapist", "(202) 555-0177"]}}

# Messages, and the fact that the mock model extracts from each. "@" stands for the name in the prompt.
FACT_BY_MESSAGE = {
    "I keep bees": "@ keeps bees",
    "I am keeping bees": "Keeps bees",
    "I play the cello": "@ plays the cello",
    "I play the cello daily": "@ plays the cello daily",
    "I live in Leeds": "@ lives in Leeds",
    "I live in Porto": "@ lives in Porto",
    "I work at Acme": "@ works at Acme",
    "I work at Zenith": "@ works at Zenith",
    "I love sailing": "@ loves sailing",
    "I love sailing boats": "@ loves sailing boats",
    "I hate olives": "@ hates olives",
    "I have a cat": "@ has a cat",
    "I speak Welsh": "@ speaks Welsh",
    "My sister is a vet": "@'s sister is a vet",
    "What a day": "@ owns a vineyard",
    "Such weather": "@ collects stamps",
}
DUPLICATE_SUBJECTS = ("cello", "sailing")
CONFLICTING_SUBJECTS = ("lives in", "works at")

# By app and name, one message a month. A line is the other person's, or (sender, text).
CHATS = {
    ("signal", "MayaOkafor"): [*FACT_BY_MESSAGE, ("Me", "Good to know")],
    ("imessage", "+12025550111"): ["I keep bees", "I hate olives", "I speak Welsh", ("Me", "Noted")],
    ("whatsapp", "Maya O"): ["I have a cat", "I live in Leeds", ("Robin", "Lovely")],
    ("imessage", "+12025550122"): ["I love sailing", ("Me", "Ahoy")],
    ("imessage", "+12025550177"): ["I have a cat", "A private word", ("Me", "Quite")],
    ("signal", "NoorPark"): ["I speak Welsh", "A private matter", ("Me", "Thanks")],
    ("imessage", "noor@example.org"): ["I hate olives", "A private letter", ("Me", "Yes")],
    ("signal", "राम"): ["I work at Acme", "I work at Zenith", ("Me", "Well done")],
    ("signal", "रीमा"): ["I live in Porto", ("Me", "Sunny")],
    ("signal", "OldFriend"): ["I keep bees", "I have a cat", ("Me", "Long ago")],
    ("signal", "QuizNight"): ["I play the cello", ("Me", "Round two")],
    ("signal", "Family"): [
        ("MayaOkafor", "I have a cat"),
        ("NoorPark", "A private aside"),
        ("Gran", "Hello"),
        ("None", "Guess who"),
    ],
    ("signal", "TwoPhones"): [("Jun", "I love sailing"), ("JunWork", "I work at Acme"), ("Me", "Both you?")],
    ("whatsapp", "Walkers"): [("Maya O", "I hate olives"), ("Ivo", "Uphill"), ("Robin", "Downhill")],
    ("telegram", "Ivo Brandt"): ["I live in Leeds", "I live in Porto", ("Me", "Bom dia")],
}
CARD = "BEGIN:VCARD\nVERSION:3.0\nFN:Tomas Reyes\nTEL:202 555 0122\nEMAIL:tomas@example.org\nEND:VCARD\n"


def write_exports(root):
    for day, ((app, name), lines) in enumerate(CHATS.items(), 13):
        entries = [
            (
                datetime(2022 + n // 12, n % 12 + 1, day, 10, day),
                *((name, line) if isinstance(line, str) else line),
            )
            for n, line in enumerate(lines)
        ]
        if app == "signal":
            file, text = (
                f"{name}/chat.md",
                "".join(f"[{t}] {sender}: {body}  \n\n" for t, sender, body in entries),
            )
        elif app == "imessage":
            file = f"{name}.txt"
            text = "".join(f"{t:%b %d, %Y %I:%M:%S %p}\n{sender}\n{body}\n\n" for t, sender, body in entries)
        elif app == "whatsapp":
            file = f"WhatsApp Chat with {name}.txt"
            text = "".join(f"{t:%d/%m/%Y, %H:%M} - {sender}: {body}\n" for t, sender, body in entries)
        else:
            messages = [
                {"id": n, "type": "message", "date": t.isoformat(), "from": sender, "text": body}
                | {"from_id": "user1" if sender == "Me" else "user7"}
                for n, (t, sender, body) in enumerate(entries, 1)
            ]
            file = "result.json"
            text = json.dumps({"name": name, "type": "personal_chat", "id": 7, "messages": messages})
        (root / app / file).parent.mkdir(parents=True, exist_ok=True)
        (root / app / file).write_text(text, encoding="utf-8")


def build_reply(call):
    if pairs := re.findall(r"^Pair \d+: (.*) \| (.*)", call.text, re.MULTILINE):
        return [
            {"pair": number, "relation": relation}
            for number, (a, b) in enumerate(pairs, 1)
            for relation, subjects in (("same", DUPLICATE_SUBJECTS), ("conflict", CONFLICTING_SUBJECTS))
            if any(subject in a and subject in b for subject in subjects)
        ]
    name = re.search(r'starts with "(.*?)"', call.text)[1]
    return [
        build_fact(FACT_BY_MESSAGE[s].replace("@", name), n)
        for n, s in enumerate(call.lines, 1)
        if s in FACT_BY_MESSAGE
    ]


def simulate_usage(run, root, config):
    """Import, extract, merge, correct, prune and exclude, through the command runner `run`."""

    def correct_fact(person, words, action, *flags):
        facts = json.loads(run("contacts", "show", person, "--all", "--json"))["facts"]
        run("fact", action, min(f["id"] for f in facts if f["fact"].endswith(words)), *flags)

    config.write_text(json.dumps({"owner_names": SETTINGS["owner_names"]}))
    write_exports(root)
    (root.parent / "cards.vcf").write_text(CARD)
    run("import", root)
    run("conversations", "mark", "TwoPhones", "direct")
    run("contacts", "import-vcard", root.parent / "cards.vcf")
    run("facts")
    run("conversations", "mark", "QuizNight", "group")
    run("contacts", "merge", "MayaOkafor", "+12025550111", "Maya O")
    run("contacts", "rename", "MayaOkafor", "Aunt Maya")
    run("contacts", "merge", "noor@example.org", "NoorPark")
    run("contacts", "rename", "NoorPark", "Therapist")
    run("facts")
    correct_fact("Aunt Maya", "hates olives", "dismiss")
    correct_fact("Aunt Maya", "keeps bees", "pin")
    correct_fact("Aunt Maya", "has a cat", "edit", "--text", "Has two cats")
    correct_fact("Aunt Maya", "speaks Welsh", "edit", "--category", "other")
    correct_fact("Aunt Maya", "owns a vineyard", "confirm")
    correct_fact("Aunt Maya", "works at Acme", "restore")
    correct_fact("Aunt Maya", "loves sailing", "restore")
    correct_fact("Therapist", "speaks Welsh", "pin")
    correct_fact("OldFriend", "has a cat", "pin")
    shutil.rmtree(root / "signal" / "OldFriend")
    run("import", "--prune", root)
    config.write_text(json.dumps(SETTINGS))
    run("facts")


def main(checkout):
    with tempfile.TemporaryDirectory() as temporary, ModelServer() as server:
        data = Path(temporary) / "data"
        data.mkdir()
        server.default = build_reply
        settings = {"DATA_DIR": str(data), "LLM_BASE_URL": server.url, "LLM_CHAT_MODEL": "scripted"}
        environment = os.environ | {f"MSGBROWSE_{k}": v for k, v in settings.items()} | {"TZ": "UTC"}

        def run(*args):
            command = [sys.executable, "-m", "msgbrowse", *map(str, args)]
            return subprocess.check_output(command, cwd=checkout, env=environment, text=True)

        simulate_usage(run, Path(temporary) / "exports", data / "config.yaml")
        people = json.loads(run("contacts", "list", "--json"))
        expected = {
            "conversations": json.loads(run("conversations", "--json")),
            "contacts": [json.loads(run("contacts", "show", p["id"], "--all", "--json")) for p in people],
        }
        with closing(sqlite3.connect(data / "msgbrowse.sqlite")) as connection:
            connection.execute("VACUUM")
        (FIXTURE_DIRECTORY / "shown.json").write_text(
            json.dumps(expected, ensure_ascii=False, indent=1) + "\n", "utf-8"
        )
        compressed = gzip.compress((data / "msgbrowse.sqlite").read_bytes(), mtime=0)
        (FIXTURE_DIRECTORY / "msgbrowse.sqlite.gz").write_bytes(compressed)


if __name__ == "__main__":
    main(sys.argv[1])
