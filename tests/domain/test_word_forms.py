import pytest

from msgbrowse.domain.word_forms import list_digit_groupings, list_inflections


@pytest.mark.parametrize(
    "pair",
    [
        *("dog dogs", "bus buses", "virus viruses", "fly flies", "day days", "box boxes", "class classes"),
        *(
            "tomato tomatoes",
            "allergy allergies",
            "movie movies",
            "hike hiking",
            "stopped stops",
            "marry married",
        ),
    ],
)
def test_inflections_are_symmetric(pair):
    first, second = pair.split()
    assert second in list_inflections(first)
    assert first in list_inflections(second)


@pytest.mark.parametrize(
    "pair", ["car caring", "hi his", "plan planes", "hop hoping", "the thing", "red ring"]
)
def test_unrelated_words_are_not_inflections(pair):
    first, second = pair.split()
    assert second not in list_inflections(first)
    assert first not in list_inflections(second)


@pytest.mark.parametrize(
    "formatted_number", ["555 0199", "1 415 555 0199", "44 7700 900123", "33 6 12 34 56 78", "030 1234567"]
)
def test_digit_groupings_include_national_formats(formatted_number):
    assert formatted_number in list_digit_groupings(formatted_number.replace(" ", ""))
