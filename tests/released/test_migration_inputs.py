"""Revisions 0005 and 0006 call these functions, and released databases store their results.

If one has to change, first copy its released form into those revisions, and add a revision that recomputes the values.
"""

import pytest

from msgbrowse.domain.names import make_match_key, make_sender_key, strip_name_prefix
from msgbrowse.domain.text import compute_fact_hash


@pytest.mark.parametrize(
    ("name", "match_key", "sender_key"),
    [
        ("Noor O'Dell-Park", "noorodellpark", "Noor O'Dell-Park"),
        ("+1 (202) 555-0111", "#5550111", "12025550111"),
        ("Zoë  MÜLLER", "zoemuller", "Zoë  MÜLLER"),
        ("Noor@Example.org", "noorexampleorg", "noor@example.org"),
        ("रीमा", "रीमा", "रीमा"),
        ("🐝", "🐝", "🐝"),
    ],
)
def test_name_keys_are_as_released(name, match_key, sender_key):
    assert (make_match_key(name), make_sender_key(name)) == (match_key, sender_key)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Maya Okafor keeps bees", "Keeps bees"),
        ("Maya's sister is a vet", "Sister is a vet"),
        ("Mayan art is a hobby", "Mayan art is a hobby"),
        ("this person rows", "Rows"),
    ],
)
def test_name_prefixes_are_stripped_as_released(text, expected):
    assert strip_name_prefix(text, ["Maya Okafor", "Maya", "this person"]) == expected


def test_the_fact_hash_is_as_released():
    assert (
        compute_fact_hash("  Keeps  BEES. ")
        == "e3a1680d5869d9f4e20ef09420222a739674999abcc4b6b82d79140c538da966"
    )
