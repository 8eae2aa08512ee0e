import pytest

from msgbrowse.domain.thesaurus import inflect_thesaurus_words, list_equivalent_words, list_related_words


def test_thesaurus_applies_to_inflected_words():
    assert "bought" in list_equivalent_words("buying")
    assert "puppy" in list_related_words("dogs")
    assert list_related_words("carabiner") == []


def test_thesaurus_nouns_get_no_verb_endings():
    assert set(inflect_thesaurus_words(["puppy", "eggs"])) >= {"puppy", "puppies", "egg", "eggs"}
    assert inflect_thesaurus_words(["fan"]) == ("fan", "fans")
    assert set(inflect_thesaurus_words(["cook", "hiking"])) >= {"cooked", "cooking", "hike", "hiked"}


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("cook", "cook cooks cooked cooking"),
        ("baking", "bake bakes baked baking"),
        ("married", "marry marries married marrying"),
        ("agree", "agree agrees agreed agreeing"),
        ("prefer", "prefer prefers prefered preferred prefering preferring"),
    ],
)
def test_thesaurus_verbs_are_inflected_by_spelling_rules(word, expected):
    assert inflect_thesaurus_words([word]) == tuple(expected.split())


def test_entry_includes_its_continuation_lines_and_referenced_entries():
    related = list_related_words("food")
    assert {"pizza", "ramen", "salmon", "spaghetti"} <= set(related)
    assert all(word.isalnum() for word in related)
