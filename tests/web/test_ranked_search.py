"""Test searching with a question, on the page and on the command line."""

import json
import re
from urllib.parse import urlencode

import pytest

from msgbrowse.services.browsing.question_analysis import analyze_question
from msgbrowse.services.browsing.ranked_facts import rank_facts
from msgbrowse.services.browsing.search import build_query
from tests.factories import FactFactory, ParsedMessageFactory
from tests.web.test_search import get_highlights, get_hit_ids

FILLER = ["ok", "haha", "sure", "yes", "mm", "right", "cool", "bye", "hi", "yep"]


@pytest.fixture
def ask_question(cli):
    """Return a function that runs `search --json`, and returns the rows and the notice on stderr."""

    def run_search(query, *options):
        result = cli("search", "--json", *options, "--", query)
        return json.loads(result.stdout), result.stderr

    return run_search


@pytest.fixture
def restaurant_conversations(import_conversation):
    ask_for_tip = ParsedMessageFactory(from_owner=True, body="Do you know a good restaurant?")
    import_conversation("Ana Lund", [*FILLER, ask_for_tip, "I really recommend Nopa, on Divisadero", *FILLER])
    import_conversation(
        "Ben Okri", [*FILLER, "That restaurant you recommended was closed", "I met Ana there", *FILLER]
    )


def test_question_is_ranked_within_the_named_person_and_has_context(restaurant_conversations, ask_question):
    rows, notice = ask_question("what was that restaurant Ana recommended?")
    assert rows[0]["text"] == "I really recommend Nopa, on Divisadero"
    assert [line["text"] for line in rows[0]["context"]] == [
        "yep",
        "Do you know a good restaurant?",
        rows[0]["text"],
        "ok",
        "haha",
    ]
    assert {row["name"] for row in rows} == {"Ana Lund"}
    assert "Ranked by relevance. Filters: person Ana" in notice
    rows, _ = ask_question("what was that restaurant Ana recommended?", "--no-inferred-filters")
    assert {row["name"] for row in rows} == {"Ana Lund", "Ben Okri"}


def test_table_shows_each_result_among_its_context(restaurant_conversations, cli):
    lines = cli("search", "what did Ana recommend?", "--limit=2").stdout.splitlines()
    assert [line.split("\t")[0] for line in lines] == [
        "type",
        "context",
        "context",
        "message",
        "context",
        "context",
    ]


def test_page_names_its_mode_and_its_filter_can_be_removed(restaurant_conversations, get_page):
    page = get_page("/search?" + urlencode({"q": "what was that restaurant Ana recommended?"}))
    assert "The best matches come first" in page
    assert get_hit_ids(page) == [12]
    assert get_highlights(page) == ["restaurant", "recommend"]
    assert "/c/1/at/12?q=recommend" in page
    assert "Ben Okri" in get_page(re.search(r'href="([^"]+)" title="Remove this filter"', page)[1])
    exact = get_page(re.search(r'href="([^"]+)">Exact words', page)[1])
    assert "Every word must match" in exact and "Nothing found" in exact


def test_question_highlights_inflections_hyphenated_forms_and_related_words(import_conversation, get_page):
    import_conversation("Ana", ["We moved the wi-fi router, and bought a puppy. No dogma"])
    page = get_page("/search?" + urlencode({"q": "who is moving wifi or buying a dog?"}))
    assert get_highlights(page) == ["moved", "wi-fi", "bought", "puppy"]


def test_keywords_are_ranked_only_on_request_or_without_exact_matches(
    restaurant_conversations, ask_question, get_page
):
    rows, notice = ask_question("restaurant")
    assert ([row["name"] for row in rows], notice) == (["Ben Okri", "Ana Lund"], "")
    assert "context" not in rows[0]
    assert "Ranked" in ask_question("restaurant", "--ranked")[1]
    rows, notice = ask_question("nopa address")
    assert "Nopa" in rows[0]["text"] and "Nothing matches exactly" in notice
    assert "Nothing has all these words" in get_page("/search?q=nopa+address")
    assert ask_question("nopa address", "--exact")[0] == ask_question("zeppelin hangar")[0] == []


def test_negated_words_and_explicit_filters_apply_to_ranked_results(restaurant_conversations, ask_question):
    rows, _ = ask_question("restaurant -closed", "--ranked")
    assert {row["name"] for row in rows} == {"Ana Lund"}
    rows, notice = ask_question("where did he meet Ana?", "--person=Ben")
    assert rows[0]["text"] == "I met Ana there" and "Filters" not in notice


@pytest.mark.parametrize(
    ("question", "expected_names"),
    [
        ("what did ana recommend", ["ana"]),
        ("what is Ana’s restaurant?", ["Ana"]),
        ("which restaurant did Ana Lund and Ben like?", ["Ana Lund", "Ben"]),
        ("which restaurant did Ben show Ana?", ["Ben"]),
        ("what did I tell Ben about the restaurant?", ["Ben"]),
        ("what did Will recommend?", ["Will"]),
        ("what did Wilm recommend?", ["Wilm"]),
        ("what did Desshaun recommend?", ["Desshaun"]),
        ("what did Anna recommend?", ["Anna"]),
        ("what did Adda recommend?", []),
        ("what did DeShawn and Maya recommend?", ["DeShawn", "Maya"]),
        ("Will the restaurant close?", []),
        ("who said something about Ana?", []),
        ("who recommended Ben Affleck?", []),
        ("who paid the bill?", []),
        ("who is Ana?", []),
    ],
)
def test_names_become_filters_only_where_they_name_a_contact(
    restaurant_conversations, import_conversation, ask_question, question, expected_names
):
    for name in ("Will Ito", "Bill", "DeShawn", "MayaOkafor"):
        import_conversation(name, ["I recommend paying"])
    assert re.findall(r"person ([\w ]+?)(?:,| \()", ask_question(question)[1]) == expected_names


@pytest.mark.parametrize(
    ("greeting_count", "expected_names"), [(1, {"Katharina", "Ben"}), (2, {"Katharina"})]
)
def test_repeated_greeting_makes_a_nickname(
    import_conversation, ask_question, greeting_count, expected_names
):
    bodies = ["Hey Kiki! How are you?", "thank you, Kíki 🙂"][:greeting_count]
    greetings = [ParsedMessageFactory(from_owner=True, body=body) for body in bodies]
    import_conversation("Katharina", [*greetings, "I cooked curry"])
    import_conversation("Ben", ["I cooked pasta"])
    assert {row["name"] for row in ask_question("what did Kiki cook?")[0]} == expected_names


@pytest.mark.parametrize("from_owner", [True, False])
@pytest.mark.parametrize("body", ["Thanks, Lisbon was great", "hey Lisbon's sunny", "Hey! Lisbon, maybe?"])
def test_word_that_starts_a_sentence_after_a_greeting_is_no_nickname(
    import_conversation, get_page, body, from_owner
):
    sender = "Me" if from_owner else "Ana"
    import_conversation(
        "Ana", ParsedMessageFactory.build_batch(2, sender=sender, is_owner=from_owner, body=body)
    )
    import_conversation("Ben", ["The hotel is in Lisbon"])
    page = get_page("/search?" + urlencode({"q": "where is Lisbon's best hotel?"}))
    assert set(get_highlights(page)) >= {"hotel", "Lisbon"}


def test_nickname_of_the_user_prefers_their_own_messages(import_conversation, ask_question):
    own_message = ParsedMessageFactory(from_owner=True, body="I cooked pasta")
    import_conversation("Ana", ["hi Kiki", "I cooked curry", "thanks Kiki", *FILLER, own_message])
    rows, notice = ask_question("what did Kiki cook?")
    assert rows[0]["text"] == "I cooked pasta" and "Filters" not in notice


@pytest.mark.parametrize("typo", ["resturant", "retsaurant", "rrestaurant", "restourant"])
def test_misspelt_word_finds_its_correct_spelling(restaurant_conversations, get_page, typo):
    assert set(get_highlights(get_page(f"/search?q=where+is+the+{typo}"))) == {"restaurant"}


@pytest.mark.parametrize(("word", "expected"), [("gravel", ["gravel"]), ("moat", []), ('"grovvel"', [])])
def test_known_short_and_quoted_words_are_not_corrected(import_conversation, get_page, word, expected):
    import_conversation("Ana", ["gravel", "grovel", "meat"])
    assert get_highlights(get_page("/search?" + urlencode({"q": f"where is the {word}?"}))) == expected


@pytest.mark.parametrize(("visible_contact_ids", "expected"), [(None, True), ({1}, False)])
def test_spelling_is_corrected_only_if_all_messages_are_visible(
    restaurant_conversations, uow_factory, visible_contact_ids, expected
):
    text = "which resturant?"
    with uow_factory.begin_read() as uow:
        question = analyze_question(
            uow,
            text,
            build_query(uow, text),
            infer_person=True,
            infer_dates=True,
            visible_contact_ids=visible_contact_ids,
        )
    assert ("restaurant" in question.terms[0].related.synonyms) is expected


def test_limit_may_exceed_the_shortlist(import_conversation, ask_question):
    import_conversation("Ana", [body for index in range(100) for body in (f"kayak {index}", "ok", "yes")])
    assert len(ask_question("where is the kayak?", "--limit", "200")[0]) == 200


def test_person_filter_keeps_only_their_lines_in_a_group(import_conversation, ask_question):
    lines = [("Cy", "any good restaurant?"), ("Ana", "Nopa is great"), ("Cy", "my restaurant is better")]
    import_conversation(
        "Club", [ParsedMessageFactory(sender=sender, body=body) for sender, body in lines], group=True
    )
    assert [row["text"] for row in ask_question("which restaurant did Ana like?")[0]] == ["Nopa is great"]


def test_date_becomes_a_filter_unless_no_message_is_that_old(import_conversation, ask_question, get_page):
    lines = {
        "2023-03-05": "I cooked pasta",
        "2024-03-05": "I cooked curry",
        "2024-09-01": "In 2010 I cooked for a living",
    }
    import_conversation(
        "Ana",
        [ParsedMessageFactory(ts=f"{day}T10:00", sender="Ana", body=body) for day, body in lines.items()],
    )
    rows, notice = ask_question("what did Ana cook in March 2023?")
    assert [row["text"] for row in rows] == ["I cooked pasta"]
    assert "since 2023-02-28, until 2023-04-07" in notice
    assert "28 Feb 2023 to 7 Apr 2023" in get_page("/search?q=what+did+Ana+cook+in+March+2023")
    assert ask_question("where was Ana on 5 March 2024?")[0][0]["text"] == "I cooked curry"
    assert ask_question("what did Ana cook in 2010?")[0][0]["text"] == "In 2010 I cooked for a living"


def test_who_has_a_dog_finds_the_owners_with_their_messages(
    import_conversation, ask_question, get_page, configure
):
    for name, message, fact in (
        ("Ana", "Biscuit chewed my shoe", "Has a dog, Biscuit"),
        ("Ben", "we got Rex from the shelter", "Has a terrier"),
        ("Cy", "fur makes me sneeze", "Is allergic to dogs"),
        ("Dee", "meet Tom", "Has a cat"),
        ("Eve", "walkies", "Has a dog"),
    ):
        FactFactory(message=import_conversation(name, ["hi", message, "bye"])[1][1], text=fact)
    configure("journal: {exclude_conversations: [Eve]}")
    rows, _ = ask_question("who has a dog")
    facts = [row for row in rows if row["type"] == "fact"]
    assert [row["name"] for row in facts] == ["Ana", "Ben", "Cy"]
    assert [line["text"] for line in facts[0]["context"]] == ["hi", "Biscuit chewed my shoe", "bye"]
    assert "we got Rex from the shelter" in [row["text"] for row in rows]
    assert "Biscuit chewed my shoe" in get_page("/search?q=who+has+a+dog")


def test_fact_worded_like_the_question_precedes_many_later_matches(import_conversation, ask_question):
    for index, fact in enumerate(["Has a dog", *["Is allergic to dogs"] * 6]):
        FactFactory(message=import_conversation(f"Person {index}", [f"hi {index}"])[1][0], text=fact)
    rows, _ = ask_question("who has a dog?", "--limit", "2")
    assert rows[0]["name"] == "Person 0"


def test_assistant_weighs_terms_by_visible_facts_only(import_conversation, configure, uow_factory):
    facts = {
        "Ana": ["Plays cello"],
        "Ben": ["Plays chess", "Teaches chess"],
        "Hidden": [f"Owns cello {n}" for n in range(5)],
    }
    for name, texts in facts.items():
        message = import_conversation(name, [f"hi from {name}"])[1][0]
        for text in texts:
            FactFactory(message=message, text=text)
    configure("journal: {exclude_conversations: [Hidden]}")
    text = "chess or cello?"
    with uow_factory.begin_read() as uow:
        question = analyze_question(uow, text, build_query(uow, text), infer_person=False, infer_dates=False)
        assert rank_facts(uow, question, 5, for_assistant=True).hits[0].person == "Ana"


def test_facts_rank_by_their_number_of_terms_and_omit_negated_words(import_conversation, ask_question):
    facts = {
        "Ana": "Plays the cello",
        "Ben": "Teaches the cello",
        "Cy": "Plays the cello badly",
        "Dee": "Plays chess",
    }
    for name, fact in facts.items():
        FactFactory(message=import_conversation(name, [f"hi from {name}"])[1][0], text=fact)
    rows, _ = ask_question("plays cello -badly", "--ranked")
    assert [row["name"] for row in rows if row["type"] == "fact"] == ["Ana"]
    rows, _ = ask_question("who teaches chess or cello?")
    assert rows[0]["name"] == "Ben"


@pytest.mark.parametrize(
    ("question", "answer"),
    [("wer hat einen Hund?", "Wir haben jetzt zwei Hunde"), ("谁去了东京？", "我下个月搬到东京")],
)
def test_questions_in_other_languages(import_conversation, ask_question, question, answer):
    import_conversation("Ana", ["wer hat Zeit", *FILLER, answer, *FILLER])
    assert ask_question(question)[0][0]["text"] == answer


def test_you_in_the_person_filter_selects_own_messages(import_conversation, ask_question, get_page):
    import_conversation("Ana", ["tea", ParsedMessageFactory(from_owner=True, body="tea for me"), "more tea"])
    _, [message, _] = import_conversation(
        "Youssef", ["tea", ParsedMessageFactory(from_owner=True, body="coffee")]
    )
    FactFactory(message=message, text="Likes tea")
    assert [row["text"] for row in ask_question("tea", "--person=You")[0]] == ["tea for me"]
    assert ask_question("who wants tea?", "--person=me")[0][0]["text"] == "tea for me"
    page = get_page("/search?person=You")
    assert sorted(get_hit_ids(page)) == [2, 5]
    assert '<option value="You">' in page
