import html
import re

import pytest

from msgbrowse.config import load_settings
from msgbrowse.domain.records import ConversationKind
from tests.web.home_data import extract_text, import_exchange, import_group, list_row_names

URL = "/who-is-read"


@pytest.fixture
def choir_group(uow_factory):
    import_exchange("Ada", [1])
    import_exchange("Noor", [3, 2, 1], aliases=["noor@example.org"])
    return import_group("Choir", ["Zed", "Yan", "Zed"])


def get_switch_states(page):
    """Return "on", "off" or "locked" by name, for each switch on `page`."""
    switches = re.findall(
        r'role="switch" aria-checked="(\w+)" aria-label="Read (.*?) for facts"([^>]*)>', page
    )
    return {
        html.unescape(name): "locked" if "disabled" in rest else "on" if is_on == "true" else "off"
        for is_on, name, rest in switches
    }


def test_people_and_groups_are_listed_by_size(choir_group, get_page):
    assert list_row_names(get_page(URL)) == ["Noor", "Ada"]
    assert get_switch_states(get_page(URL)) == {"Noor": "on", "Ada": "on"}
    assert get_switch_states(get_page(f"{URL}?q=ad")) == {"Ada": "on"}
    groups = get_page(f"{URL}?show=groups")
    assert get_switch_states(groups) == {"Choir": "off"}
    assert "3 messages · 2 members" in groups


def test_switches_edit_the_config_file_and_decide_what_is_sent(
    choir_group, get_page, post_form, configure, data_dir, cli, model
):
    configure("# my settings\nllm:\n  timeout: 30  # slow laptop\n")
    post_form("/contact/2/read/off", URL)
    post_form(f"/c/{choir_group.id}/read/on", URL)
    settings = load_settings()
    assert (settings.journal.exclude_conversations, settings.facts.groups) == (("Noor",), ("Choir",))
    assert re.findall("#.*", (data_dir / "config.yaml").read_text()) == ["# my settings", "# slow laptop"]
    assert get_switch_states(get_page(URL)) == {"Noor": "off", "Ada": "on", "Zed": "on", "Yan": "on"}
    assert (
        get_switch_states(get_page(f"{URL}?show=off"))
        == get_switch_states(get_page("/contact/2"))
        == {"Noor": "off"}
    )
    assert get_switch_states(get_page(f"/c/{choir_group.id}")) == {"Choir": "on"}
    cli("facts")
    prompts = " ".join(call.text for call in model.extraction_calls)
    assert "Zed" in prompts and "Ada" in prompts and "Noor" not in prompts

    post_form("/contact/2/read/on", "/contact/2")
    post_form(f"/c/{choir_group.id}/read/off", f"/c/{choir_group.id}")
    settings = load_settings()
    assert (settings.journal.exclude_conversations, settings.facts.groups) == ((), ())


def test_an_entry_from_another_layer_is_locked(choir_group, monkeypatch, request):
    monkeypatch.setenv("MSGBROWSE_JOURNAL_EXCLUDE_CONVERSATIONS", '["Noor"]')
    monkeypatch.setenv("MSGBROWSE_FACTS_GROUPS", '["Choir"]')
    get_page, post_form = request.getfixturevalue("get_page"), request.getfixturevalue("post_form")
    assert get_switch_states(get_page(URL))["Noor"] == "locked"
    assert "it is set in MSGBROWSE_JOURNAL_EXCLUDE_CONVERSATIONS" in extract_text(get_page("/contact/2"))
    assert get_switch_states(get_page(f"{URL}?show=groups")) == {"Choir": "locked"}
    assert "Remove it there" in post_form("/contact/2/read/on", URL, 400)


def test_a_chat_of_unknown_kind_waits_until_it_is_answered(choir_group, get_page, post_form):
    unsure = import_exchange("Sam", [1], kind=ConversationKind.UNSURE)
    assert "1 chat waits for your decision" in extract_text(get_page("/"))
    assert f'formaction="/c/{unsure.id}/kind"' in get_page(URL)
    page = post_form(f"/c/{unsure.id}/kind", URL, kind="direct", next=URL)
    assert "Waiting for your decision" not in page and get_switch_states(page)["Sam"] == "on"


@pytest.mark.parametrize(("state", "expected_count"), [("on", "2 of 2"), ("off", "1 of 2")])
def test_a_new_group_with_a_chosen_name_waits(choir_group, get_page, post_form, state, expected_count):
    post_form(f"/c/{choir_group.id}/read/on", URL)
    namesake = import_group("Choir", ["Uma", "Vic"], source="whatsapp")
    assert "It has the name of another group that you chose" in get_page(URL)
    text = extract_text(post_form(f"/c/{namesake.id}/read/{state}", URL))
    assert "Waiting for your decision" not in text and f"Groups {expected_count}" in text


def test_a_member_with_an_excluded_name_waits(choir_group, get_page, post_form, configure):
    configure("journal: {exclude_conversations: [noor@example.org]}")
    group = import_group("Climbing", ["Noor", "Vic"], source="whatsapp")
    page = post_form(f"/c/{group.id}/read/on", URL)
    assert "This may be Noor, whom you switched off" in extract_text(page)
    answer_url = re.search(r'formaction="([^"]+)">Somebody else', page)[1]
    assert "Waiting for your decision" not in post_form(answer_url, URL)
    assert get_switch_states(get_page("/contact/2")) == {"Noor": "off"}


def test_automated_senders_are_listed_apart_until_overruled(choir_group, get_page, post_form):
    bank = import_exchange("72975", [0], source="sms", native_id="72975", is_answered=False)
    for url, automated_url in (
        ("/", "/?automated=1"),
        ("/contacts", "/contacts?automated=1"),
        (URL, f"{URL}?show=automated"),
    ):
        assert "72975" not in list_row_names(get_page(url))
        assert (
            list_row_names(get_page(automated_url)) == list_row_names(get_page(f"{url}?q=729")) == ["72975"]
        )
    conversation_url = f"/c/{bank.id}"
    assert list_row_names(get_page(conversation_url)) == ["72975"]
    assert "It is a person" not in post_form(f"{conversation_url}/kind", conversation_url, kind="direct")
    assert "72975" in list_row_names(get_page("/")) and "Automated senders" not in get_page("/")
    post_form("/c/1/kind", "/c/1", kind="automated")
    assert list_row_names(get_page("/contacts?automated=1")) == ["Ada"]
    post_form("/contact/1/read/on", URL)
    assert list_row_names(get_page("/contacts?automated=1")) == []
