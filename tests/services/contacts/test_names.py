"""Name and phone number matching, for the notations of many countries."""

import json

import phonenumbers
import pytest
from phonenumbers import PhoneNumberFormat, PhoneNumberType

from msgbrowse.domain.names import (
    is_phone,
    is_same_name,
    is_strict_match,
    split_camel_case,
    strip_name_prefix,
)
from tests.factories import ConversationFactory


def test_every_country_s_numbers_match_in_each_written_form():
    mismatches = []
    for region in phonenumbers.SUPPORTED_REGIONS:
        for kind in (PhoneNumberType.MOBILE, PhoneNumberType.FIXED_LINE):
            if number := phonenumbers.example_number_for_type(region, kind):
                full = phonenumbers.format_number(number, PhoneNumberFormat.E164)
                forms = [full[1:], phonenumbers.format_number(number, PhoneNumberFormat.INTERNATIONAL)]
                for caller in ("US", "GB", "AU", "JP"):
                    forms.append(phonenumbers.format_out_of_country_calling_number(number, caller))
                # Some small countries' numbers are too short to recognize.
                if is_phone(str(number.national_number)):
                    forms.append(phonenumbers.format_number(number, PhoneNumberFormat.NATIONAL))
                mismatches += [(full, form) for form in forms if not is_strict_match(full, form)]
    assert mismatches == []


@pytest.mark.parametrize(
    ("name", "query", "other_name"),
    [
        ("+5215512345678", "55 1234 5678", "+5213312345678"),
        ("+5491123456789", "+54 11 2345-6789", "+5493512456789"),
        ("+551181234567", "(11) 98123-4567", "+552181234567"),
        ("+79123456789", "8 (912) 345-67-89", "+79993456789"),
        ("+201001234567", "٠١٠٠ ١٢٣ ٤٥٦٧", "+201111234567"),
        ("+819012345678", "０９０－１２３４－５６７８", "+818012345678"),
        ("+918123456789", "०८१२३४ ५६७८९", "+919993456789"),
        ("+12025550111", "001 202 555 0111", "+20 2555 0111"),
        ("राम", "राम", "रीमा"),
        ("கமலா", "கமலா", "கமல்"),
        ("มานี", "มานี", "มานะ"),
        ("ใหม่", "ใหม่", "ใหม"),
        ("أَحْمَد", "احمـــد", "حمد"),
        ("علی کریمی", "علي كريمي", "علا"),
        ("ゴトウ", "ｺﾞﾄｳ", "コトウ"),
        ("山田 太郎", "山田\u3000太郎", "山田 次郎"),
        ("❤️", "❤", "💙"),
    ],
)
def test_a_name_finds_and_excludes_only_its_contact(
    cli, uow_factory, set_exclusions, name, query, other_name
):
    ConversationFactory(name=other_name)
    ConversationFactory(name=name)
    assert json.loads(cli("contacts", "show", query, "--json").stdout)["name"] == name
    assert json.loads(cli("contacts", "suggest", "--json").stdout) == []
    set_exclusions(query)
    rows = json.loads(cli("facts", "--dry-run", "--json").stdout)
    assert [row["name"] for row in rows if row["calls"]] == [other_name]


@pytest.mark.parametrize(
    ("a", "b"), [("Sam", "Sam 🎸"), ("Hùng", "Hưng"), ("+12025550111", "555-0111"), ("a.b@x.org", "ab@x.org")]
)
def test_a_lenient_match_is_not_a_strict_match(a, b):
    assert is_same_name(a, b)
    assert not is_strict_match(a, b)


def test_accents_may_be_left_out():
    assert is_strict_match("José", "jose")
    assert is_strict_match("José", "JOSE\u0301")


@pytest.mark.parametrize(
    ("name", "fact", "rest"),
    [
        ("MayaOkafor", "Maya Okafor keeps bees", "Keeps bees"),
        ("Sam 🎸", "Sam's sister is a vet", "Sister is a vet"),
        ("Sam", "Samba is her hobby", "Samba is her hobby"),
        ("राम", "रामायण पढ़ता है", "रामायण पढ़ता है"),
        ("田中", "田中さんは猫を飼っている", "猫を飼っている"),
    ],
)
def test_only_the_name_prefix_is_stripped_from_a_fact(name, fact, rest):
    assert strip_name_prefix(fact, [name]) == rest


@pytest.mark.parametrize(
    ("directory_name", "name"),
    [
        ("MayaOkafor", "Maya Okafor"),
        ("JoRiley", "Jo Riley"),
        ("IanMcDonald", "Ian McDonald"),
        ("DeShawn", "DeShawn"),
    ],
)
def test_a_camel_case_name_is_split(directory_name, name):
    assert split_camel_case(directory_name) == name
