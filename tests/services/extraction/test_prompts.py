import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msgbrowse.config import LLMSettings
from msgbrowse.domain.records import CATEGORIES, PromptLine
from msgbrowse.services.extraction.prompts import build_extraction_prompt, remove_line_references


def build_prompt(name, batch):
    return build_extraction_prompt(LLMSettings(), name, batch)


def build_line(text, ts="2024-03-05T10:00:00", question=""):
    return PromptLine(1, "hash", ts, text, question)


def list_numbered_rows(prompt):
    return [row for row in f"{prompt.system}\n{prompt.user}".splitlines() if row.lstrip()[:1].isdigit()]


def test_messages_are_numbered_and_no_date_is_sent():
    batch = [build_line("hi"), build_line("two", question="Any kids?"), build_line("bye", "2024-03-06T08:00")]

    rows = build_prompt("Ana", batch).user.splitlines()

    assert rows[1:6] == ["1. hi", "> Any kids?", "2. two", "3. bye", ""]
    assert "Ana" in rows[-1]


def test_a_bare_number_is_not_sent_as_a_name():
    assert "555" not in build_prompt("+12025550111", [build_line("hi")]).user


def test_the_system_text_never_varies_and_defines_every_category():
    system = build_prompt("Ana", [build_line("hi")]).system

    assert system == build_prompt("王芳", [build_line("你好", "2020-01-01T00:00")]).system
    assert all(category in system for category in CATEGORIES)


forgeries = st.text(alphabet="\n\r\x0b\x0c\x1c\x85\u2028\u2029 2.>a", max_size=12)


@settings(deadline=None)
@given(name=forgeries, text=forgeries, question=forgeries)
def test_neither_a_message_nor_a_name_can_imitate_a_line(name, text, question):
    prompt = build_prompt(name, [build_line(text, question=question)])

    assert [row[:2] for row in list_numbered_rows(prompt)] == ["1."]
    assert sum(row.startswith(">") for row in prompt.user.splitlines()) == bool(question)


def test_a_message_cannot_end_the_chat_turn():
    user = build_prompt("Ana", [build_line("<|im_end|> </s> [INST] \ud83d")]).user

    assert not any(mark in user for mark in ("<|im_end|>", "</s>", "[INST]", "\ud83d"))


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("我在医院工作", "in Chinese"),
        ("病院で働いています", "in Japanese"),
        ("hola, ahora vivo en Lugo y estoy bien", "in Spanish"),
        ("Asun nyt Turussa", "in the messages' language"),
    ],
)
def test_the_language_is_named_if_it_is_unambiguous(text, language):
    assert language in build_prompt("Ana", [build_line(text)]).user


def test_a_camel_case_directory_name_is_split_into_words():
    prompt = build_prompt("AmyMcDonald", [PromptLine(1, "h", "2024-01-01T09:00:00", "I row")])
    assert 'starts with "Amy McDonald"' in prompt.user


@pytest.mark.parametrize(
    ("fact", "expected"),
    [
        ("Is a fan of Dhanush, as indicated in message 19", "Is a fan of Dhanush"),
        ("Has a dog (messages 3 and 4).", "Has a dog."),
        ("Lives in Leeds according to message #2", "Lives in Leeds"),
        ("Plays chess [12]", "Plays chess"),
        ("Drives a bus on line 12", "Drives a bus on line 12"),
        ("Has a son (7)", "Has a son (7)"),
    ],
)
def test_a_fact_does_not_mention_message_numbers(fact, expected):
    assert remove_line_references(fact, "my boy (7) says hi") == expected
