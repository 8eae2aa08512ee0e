"""Which context accompanies a message, and how messages are packed into calls."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from msgbrowse.llm.tokens import estimate_tokens, get_reply_token_limit, pack_items
from msgbrowse.services.extraction.passages import select_question

LONG = "Yes, and I have been meaning to tell you about it for a while now"


def test_every_message_of_the_contact_is_a_line(cli, import_conversation, model):
    import_conversation("Ada", ["hi", ("Me", "I got a raise"), "ok", "👍"])
    cli("facts")
    [call] = model.calls
    assert call.text.splitlines()[1:5] == ["1. hi", "> I got a raise", "2. ok", "3. 👍"]


@pytest.mark.parametrize(
    ("owner", "reply", "question"),
    [
        (["I saw my doctor today. Do you have kids? Mine are loud."], "two", "Do you have kids?"),
        (["Still in Leeds?", "I am moving house"], "yes", "Still in Leeds?"),
        (["do you eat meat"], "no", "do you eat meat"),
        (["你有孩子吗"], "有", "你有孩子吗"),
        (["Estoy mal. ¿Dónde vives?"], "en Lugo", "¿Dónde vives?"),
        (["أين تسكن؟"], "عمان", "أين تسكن؟"),
        (["Happy birthday, the big 35!"], "Thanks mate", "Happy birthday, the big 35!"),
        (["Long day. I have a cat. And you?"], "two", "I have a cat. And you?"),
        (["Still at the bakery? Long day here.", "Is Tom well?"], LONG, "Still at the bakery? Is Tom well?"),
        (["missä asut nykyään"], LONG, "missä asut nykyään"),
        (["I was diagnosed with asthma. It is bad."], LONG, ""),
        (["I was diagnosed with asthma"], "😢", ""),
        (["https://example.org/?secret=1"], "nice", ""),
    ],
)
def test_the_owner_is_quoted_only_as_far_as_the_answer_needs(owner, reply, question):
    assert select_question(owner, reply) == question


def test_a_long_question_is_truncated_to_its_end():
    question = select_question(["and then " * 500 + "are you coming?"], "yes")
    assert question.endswith("are you coming?")
    assert len(question) <= 160


def test_history_imported_late_answers_no_newer_question(cli, import_conversation, model):
    recent = [("2024-05-01 10:00:00", "Ada", "hello"), ("2024-05-01 10:01:00", "Me", "Any pets?")]
    import_conversation("Ada", recent)
    import_conversation("Ada", [("2019-01-01 09:00:00", "Ada", "yes"), *recent])
    cli("facts")
    assert model.sent_lines == ["yes", "hello"]
    assert "Any pets?" not in model.calls[0].text


@pytest.mark.parametrize(
    "body", ["I keep bees. " * 900, "我养蜜蜂。" * 900, "x" * 30_000, "🐝" * 2000], ids=range(4)
)
def test_an_overlong_message_is_sent_whole_in_parts_that_fit(
    cli, import_conversation, model, configure, body
):
    configure("llm: {context_tokens: 2048}")
    import_conversation("Ada", [("Me", "What do you keep?"), body])
    model.default = []
    cli("facts")
    assert len(model.calls) > 1
    assert "".join(model.sent_lines).replace(" ", "") == body.replace(" ", "")
    for call in model.calls:
        prompt = "".join(message["content"] for message in call.body["messages"])
        assert estimate_tokens(prompt) + get_reply_token_limit(2048) <= 2048


def test_parts_end_with_a_sentence(cli, import_conversation, model):
    import_conversation("Ada", ["I keep bees. " * 2000])
    model.default = []
    cli("facts")
    assert len(model.sent_lines) > 1
    assert all(part.endswith("bees.") for part in model.sent_lines)


@given(st.lists(st.integers(0, 30), min_size=1), st.integers(1, 8), st.integers(1, 40))
def test_packing_keeps_every_item_in_order_and_within_the_limits(costs, max_count, budget):
    runs = list(pack_items(costs, max_count, budget, lambda cost: cost))
    assert [cost for run in runs for cost in run] == costs
    assert all(len(run) == 1 or (1 < len(run) <= max_count and sum(run) <= budget) for run in runs)


def test_packing_does_not_read_ahead():
    items = iter(range(100))
    assert len(next(pack_items(items, 10, 1000, lambda _: 1))) == 10
    assert len(list(items)) == 90


@pytest.mark.parametrize(
    ("model_name", "flags", "call_count"),
    [("small", [], 3), ("small", ["--batch-size", 30], 1), ("big:cloud", [], 1)],
)
def test_a_local_server_gets_fewer_long_messages_at_a_time(
    cli, import_conversation, model, monkeypatch, model_name, flags, call_count
):
    monkeypatch.setenv("MSGBROWSE_LLM_CHAT_MODEL", model_name)
    import_conversation("Ada", ["We went to the sea. " * 9] * 30)
    cli("facts", *flags)
    assert len(model.calls) == call_count


@pytest.mark.parametrize(("text", "least"), [("我住在上海", 5), ("🐝🐝", 6), ("see you at the park", 5)])
def test_the_estimate_counts_more_tokens_for_dense_scripts_and_emoji(text, least):
    assert estimate_tokens(text) >= least
