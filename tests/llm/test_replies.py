import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from msgbrowse.domain.records import ExtractedFact, RejectionReason
from msgbrowse.llm.errors import MalformedReplyError
from msgbrowse.llm.reply_parser import parse_claims, parse_json_items

BEES = '{"fact": "Keeps bees", "category": "personal", "evidence": 2}'
DRAFT = '[{"fact": "A draft", "category": "work", "evidence": 1}]'


@pytest.mark.parametrize(
    "reply",
    [
        f"[{BEES}]",
        f"```json\n[{BEES}]\n```",
        f"From lines [1] and [2] {{roughly}} :-[ I found:\n[{BEES}]\nSee [2]. Otherwise [].",
        f"<think>Perhaps {DRAFT}</think>[{BEES}]",
        f"Perhaps {DRAFT} or [</think>\n```\n[{BEES}]\n```",
        f"<|channel|>analysis<|message|>{DRAFT}<|end|><|channel|>final<|message|>[{BEES}]",
        f'As {{"fact": text, "category": name}}: [{BEES}]',
        f"[THINK]{DRAFT}[/THINK][{BEES}]",
        f'{{"facts": [{BEES}]}}',
        f'{{"note": "one", "result": {{"items": [{BEES}]}}}}',
        f'{{"personal": [{BEES}], "work": []}}',
        f'[{{"facts": [{BEES}]}}]',
        f"[[{BEES}]]",
        BEES,
        f"[{BEES[:-1]},}},]",
        f'[7, null, "junk", {{"fact": 3}}, {{"fact": " "}}, {{"category": "work"}}, {BEES}]',
        f'The format is [{{"fact": "...", "category": "...", "evidence": 1}}], so: [{BEES}]',
        "[{'fact': 'Keeps bees', 'category': 'personal', 'evidence': 2}]",
        '[{fact: "Keeps bees", category: "personal", evidence: 2} // it\'s there\n]',
        '[{"Fact": " Keeps bees ", "Category": " Personal", "Evidence": 2}]',
        f"\ufeff[{BEES}]",
    ],
)
def test_common_reply_formats_are_parsed(reply):
    assert parse_claims(reply, 3) == [ExtractedFact(text="Keeps bees", category="personal", line=1)]


def test_objects_on_separate_lines_all_count():
    assert len(parse_claims(f"{BEES}\n{BEES}", 3)) == 2


@pytest.mark.parametrize("text", ['Likes [brackets} and "quotes"', "Wrote </think> once", "Wrote <think>"])
def test_a_facts_own_text_is_not_syntax(text):
    assert parse_claims(json.dumps([{"fact": text}]), 1)[0].text == text


@pytest.mark.parametrize(
    "reply",
    [
        "[]",
        "[ ]",
        '{"contact": "Ada", "results": []}',
        "```json\n[]\n```",
        '{"facts": []}',
        "Line [1] has none: []",
        f"<think>{DRAFT}</think>[]",
    ],
)
def test_an_empty_array_yields_no_facts(reply):
    assert parse_claims(reply, 3) == []


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "Nothing, see line [2].",
        "- [ ] find facts",
        "{}",
        "null",
        '{"error": []}',
        '{"error": "busy", "details": []}',
        '["Keeps bees"]',
        '[{"claim": "Keeps bees"}]',
        f"[{BEES}, ",
        f'[{BEES}, {{"fact": "Ro',
        f'{{"facts": [{BEES}]',
        f"Not []: [{BEES}",
        f"<think>{DRAFT}",
        f"<think>{DRAFT}</think>",
    ],
)
def test_a_malformed_reply_is_not_treated_as_empty(reply):
    with pytest.raises(MalformedReplyError):
        parse_claims(reply, 3)


@pytest.mark.parametrize("piece", ["[", "{", '[{"a":', '"', "<think>", "[1]", "{a:1,}", "9"])
def test_runaway_replies_are_malformed(piece):
    with pytest.raises(MalformedReplyError):
        parse_claims(piece * 40_000, 3)


@pytest.mark.parametrize("evidence", ["2", 2.0, [2], "[2]", "#2", "line 2.", "2-3", [9, 2], ["2", "3"]])
def test_evidence_in_other_forms(evidence):
    assert parse_claims(json.dumps({"fact": "Rows", "evidence": evidence}), 3) == [
        ExtractedFact(text="Rows", category="other", line=1)
    ]


@pytest.mark.parametrize("evidence", [0, -1, "-2", 4, 1.5, None, True, "", [], float("nan"), 10**400, 1e300])
def test_other_evidence_is_clamped_to_the_last_line(evidence):
    reply = json.dumps([{"fact": "Rows", "category": ["sport"], "evidence": evidence}])
    assert parse_claims(reply, 3) == [
        ExtractedFact(text="Rows", category="other", line=2, rejection_reason=RejectionReason.CLAMPED)
    ]


def test_items_are_unwrapped_from_an_object():
    assert parse_json_items('{"pairs": [{"pair": 1, "relation": "same"}]}') == [
        {"pair": 1, "relation": "same"}
    ]
    assert parse_json_items('{"pairs": []}') == []


PIECES = [
    *"[]{}:,\"'\\\n 1",
    '"fact"',
    '"facts"',
    '"evidence"',
    '"\\ud83d x"',
    "<think>",
    "</think>",
    "/*",
    BEES,
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map("".join))
def test_any_reply_is_malformed_or_can_be_stored(reply):
    with suppress(MalformedReplyError):
        for claim in parse_claims(reply, 3):
            assert claim.text.encode()
            assert 0 <= claim.line < 3
