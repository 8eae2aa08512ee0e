"""Document names and reply targets reach the pages from the exports that hold them."""

import json
from base64 import b64encode
from hashlib import sha256

import pytest

START_MILLISECONDS = 1777730400000


@pytest.fixture
def import_signal(tmp_path, cli):
    """Returns a function that imports `standardMessage` objects, sent a minute apart, from Signal Desktop."""

    def import_messages(*messages):
        lines = [
            {"version": "1", "backupTimeMs": "1"},
            {"recipient": {"id": "2", "contact": {"profileGivenName": "Ana"}}},
            {"chat": {"id": "1", "recipientId": "2"}},
        ]
        for minute, message in enumerate(messages):
            time = START_MILLISECONDS + 60_000 * minute
            lines.append(
                {"chatItem": {"chatId": 1, "authorId": 2, "dateSent": time, "standardMessage": message}}
            )
        (tmp_path / "main.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
        cli("import", tmp_path / "main.jsonl")

    return import_messages


def test_a_document_is_shown_downloaded_and_found_by_its_name(import_signal, tmp_path, client, cli):
    stem = sha256(b"hashkey").hexdigest()
    (tmp_path / "files" / stem[:2]).mkdir(parents=True)
    (tmp_path / "files" / stem[:2] / f"{stem}.pdf").write_bytes(b"%PDF")
    locator = {"plaintextHash": b64encode(b"hash").decode(), "localKey": b64encode(b"key").decode()}
    pointers = [{"fileName": "Lease.pdf", "locatorInfo": locator}, {"fileName": "Inventory.pdf"}]
    import_signal({"attachments": [{"pointer": pointer} for pointer in pointers]})
    page = client.get("/c/1").text
    assert "Lease.pdf" in page and "Inventory.pdf" in page and stem not in page
    assert "Lease.pdf" in client.get("/media/1/0", buffered=True).headers["Content-Disposition"]
    assert [hit["message_id"] for hit in json.loads(cli("search", "inventory", "--json").stdout)] == [1]


@pytest.mark.parametrize("content", [{"text": {"body": "ok"}}, {"attachments": [{"pointer": {}}]}])
def test_a_reply_leads_to_its_parent_and_not_to_a_later_copy(content, import_signal, client):
    quote = {"targetSentTimestamp": START_MILLISECONDS, "authorId": 2, "text": content.get("text")}
    import_signal(content, content, {"text": {"body": "that one"}, "quote": quote})
    assert "/c/1/answered-by/3" in client.get("/c/1").text
    assert "/c/1/at/1" in client.get("/c/1/answered-by/3").location


def test_a_link_to_a_separately_stored_edit_leads_to_its_original(tmp_path, cli, client, sql):
    def import_thread(second_text):
        entries = [
            {"sender_name": "Ana", "timestamp_ms": START_MILLISECONDS + 1000 * second, "content": text}
            for second, text in ((9, second_text), (0, "I keep beez"))
        ]
        path = tmp_path / "messages/inbox/ana_1/message_1.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            json.dumps(
                {"participants": [{"name": "Ana"}, {"name": "Me"}], "messages": entries, "title": "Ana"}
            )
        )
        cli("import", path)

    import_thread("I keep bees edited")
    sql("UPDATE messages SET body = 'I keep bees (edited)' WHERE id = 2")  # as version 0.2 stored it
    import_thread("I keep bees (edited)")
    assert sql("SELECT id, body FROM messages") == [(1, "I keep bees")]
    assert client.get("/c/1/at/2").location.startswith("/c/1/at/1")
    assert client.get("/c/1/at/3").status_code == 404
