"""Test `msgbrowse mcp` as a subprocess, through the MCP SDK's stdio client."""

import json
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from tests.factories import (
    ConversationFactory,
    FactFactory,
    ParsedMessageFactory,
    list_stored_messages,
    store_fact_link,
)

SETTINGS = "journal: {exclude_conversations: [Ada Hidden]}\nfacts: {groups: ['Ada Hidden, Cy and Ada Park']}"


@pytest.fixture
def message_ids(uow_factory, configure, cli, sql):
    """Import chats in which all excluded text contains "secret" or "Hidden". Return message IDs by text."""

    def import_chat(name, *lines, **fields):
        records = [
            ParsedMessageFactory(sender=sender, body=body, **dict(*more)) for sender, body, *more in lines
        ]
        return list_stored_messages(ConversationFactory(name=name, messages=records, **fields))

    park = import_chat("Ada Park", *[("Ada Park", f"bees {n} " + "buzz " * 500) for n in range(45)])
    hidden = import_chat("Ada Hidden", ("Ada Hidden", "secret bees"))
    echo = {"extras": {"quoted": "secret plan", "reactions": [["Ada Hidden", "👍"]]}}
    club = import_chat(
        "Ada Hidden, Cy and Ada Park",
        ("Cy", "I row"),
        *[("Ada Hidden", "secret row")] * 130,
        (None, "Ada Hidden left the row", {"is_system": True}),
        ("Cy", "good row", echo),
        group=True,
    )
    other = import_chat("secret group", ("Ada Park", "secret bees"), ("Dee Hidden", "secret"), group=True)
    for number, message in enumerate(park):
        FactFactory(message=message, text=f"Keeps bees in hive {number}")
    for message in (hidden[0], club[1], *other):
        FactFactory(message=message, text="Has secret bees, and a birthday on 3 May")
    FactFactory(message=club[0], text="Birthday is 14 March")
    sql("UPDATE contact_facts SET topic = 'birthday' WHERE fact LIKE '%birthday%'")
    cli("fact", "edit", 1, "--text", "Edited secret bees")
    cli("fact", "edit", 2, "--text", "Own secret bees")
    sql("UPDATE fact_decisions SET own = 1 WHERE fact_id = 2")
    store_fact_link(1, 3, "same")
    configure(SETTINGS)
    return {message.body: message.id for message in (*hidden, *club, *other)}


@pytest.fixture
def connect_client(message_ids, data_dir):
    """Return a context manager that starts `msgbrowse mcp` and yields a function that calls its tools."""

    @contextmanager
    def session(*flags):
        arguments = ["-m", "msgbrowse", "--data-dir", str(data_dir), "mcp", *flags]
        server = StdioServerParameters(command=sys.executable, args=arguments, cwd=Path(__file__).parents[1])
        with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:

            def call_tool(tool, **arguments):
                """Return the tool's result, or its error message."""
                result = portal.call(client.call_tool, tool, arguments)
                text = result.content[0].text
                assert "secret" not in text and "Hidden" not in text and len(text) < 40_000
                return text if result.is_error else json.loads(text)

            call_tool.tools = portal.call(client.list_tools).tools
            yield call_tool

    return session


def collect_pages(call_tool, tool, key, **arguments):
    results, page = [], 1
    while page:
        answer = call_tool(tool, page=page, **arguments)
        results, page = results + answer[key], answer["next_page"]
    return results


def test_facts_are_cited_paginated_and_filtered_by_exclusions(connect_client):
    with connect_client() as call_tool:
        assert all(
            tool.annotations.read_only_hint and "messages" not in tool.name for tool in call_tool.tools
        )
        assert [person["name"] for person in call_tool("find_people")["people"]] == ["Ada Park", "Cy"]
        results = collect_pages(call_tool, "search_facts", "facts", query="bees")
        listed = collect_pages(call_tool, "list_facts", "facts", person="Ada")
        assert len(results) == len(listed) == 42
        assert all(fact["date"] and fact["quote"] and "model" in fact["caution"] for fact in results)
        assert results[0]["link"].startswith("http://127.0.0.1:8787/c/1/at/")
        assert call_tool("search_facts", query="secret")["facts"] == []
        assert call_tool("brief", person="ada")["sections"]
        assert [day["name"] for day in call_tool("birthdays")["birthdays"]] == ["Cy"]
        unknown = call_tool("fact_source", fact_id=10**30)
        answers = [call_tool("fact_source", fact_id=id_) for id_ in range(1, 52)]
        assert sum(answer != unknown for answer in answers) == 43
        nobody = call_tool("brief", person="Zed Nobody")
        assert {
            call_tool("brief", person=reference) for reference in ("Ada Hidden", "Ada Hiden", "Dee", 2)
        } == {nobody}


def test_messages_omit_text_quotes_and_reactions_of_excluded_senders(connect_client, message_ids):
    with connect_client("--messages") as call_tool:
        assert [m["text"] for m in call_tool("search_messages", query="row")["messages"]] == [
            "good row",
            "I row",
        ]
        for query in ("secret", "good plan", "good -plan", "good -absent", ""):
            assert call_tool("search_messages", query=query, ranked=False) == {
                "messages": [],
                "next_page": None,
            }
        assert len(collect_pages(call_tool, "search_messages", "messages", query="bees", person="Ada")) == 45
        around = call_tool("read_messages", message_id=message_ids["I row"])
        assert [(m["from"], m["text"]) for m in around["messages"]] == [("Cy", "I row"), ("Cy", "good row")]
        assert call_tool("read_messages", message_id=1, side="after")["more_after"]
        refused = {
            call_tool("read_messages", message_id=id_)
            for text, id_ in message_ids.items()
            if "secret" in text
        }
        assert refused == {call_tool("read_messages", message_id=99_999)}


def test_ranked_search_is_not_influenced_by_excluded_text(connect_client):
    with connect_client("--messages") as call_tool:
        answer = call_tool("search_messages", query="does Cy row?")
        assert (answer["ranked"], answer["inferred_filters"]["people"]) == (True, ["Cy"])
        assert {m["text"]: [line["text"] for line in m["context"]] for m in answer["messages"]} == {
            "I row": ["I row"],
            "good row": ["good row"],
        }
        # These words are only in a quote, in an excluded member's messages and in facts that the user wrote.
        for query in ("what is the secret?", "what is the plan?", "who has edited?"):
            assert call_tool("search_messages", query=query) == {"messages": [], "next_page": None}
            assert call_tool("search_facts", query=query) == {"facts": [], "next_page": None}
        answers = [call_tool("search_messages", query=f"good {word}") for word in ("plan", "-plan", "absent")]
        assert answers[0]["messages"] and answers[0] == answers[1] == answers[2]
        assert call_tool("search_messages", query="does Dee row?")["inferred_filters"]["people"] == []
        # Nicknames and misspelt names would be resolved against the text of excluded messages too.
        assert call_tool("search_messages", query="does Adda row?")["inferred_filters"]["people"] == []
        facts = call_tool("search_facts", query="who keeps secret bees")["facts"]
        assert {fact["person"] for fact in facts} == {"Ada Park"}


def test_settings_are_reloaded_and_tools_fail_while_they_are_invalid(connect_client, configure):
    with connect_client() as call_tool:
        assert call_tool("brief", person="Cy")["birthday"]["origin"] == "model"
        configure("journal: {exclude_conversations: [Ada Hidden, Ada Park]}")
        assert call_tool("find_people")["people"] == call_tool("search_facts", query="bees")["facts"] == []
        for invalid_settings in ("journal: {exclude_conversations: [Ada Hiddenn]}", "journal: [Hidden"):
            configure(invalid_settings)
            assert "doctor" in call_tool("find_people")
        configure(SETTINGS)
        assert len(call_tool("find_people")["people"]) == 2


def test_a_renamed_members_messages_are_returned_under_the_new_name(connect_client, cli, message_ids):
    cli("contacts", "rename", "Cy", "Cyril Moss")
    with connect_client("--messages") as call_tool:
        around = call_tool("read_messages", message_id=message_ids["good row"])["messages"]
        results = call_tool("search_messages", query="row", person="Cyril")["messages"]
        assert [m["from"] for m in around] == [m["from"] for m in results] == ["Cyril Moss"] * 2
