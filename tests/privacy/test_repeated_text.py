"""A message that repeats an excluded person's text is withheld."""

from datetime import timedelta

import pytest

from msgbrowse.llm.errors import ConversationExcludedError
from msgbrowse.services.assistant.messages import get_transcript, search_messages
from msgbrowse.services.assistant.scope import AssistantScopeFactory
from msgbrowse.services.extraction.guard import ExclusionMonitor
from tests.privacy.exports import START, make_lines, write_signal

SECRET = "I was diagnosed with lupus last week and have not told anybody at work"
CHINESE = "我上个星期被诊断出患有狼疮，到现在还没有告诉公司里的任何人"
LATER = START + timedelta(days=3)


@pytest.mark.parametrize(
    ("original", "copy", "keyword"),
    [
        (SECRET, SECRET, "lupus"),
        (SECRET, f'Noor just wrote: "{SECRET.upper()}!" Wow', "LUPUS"),
        (f"Hello. {SECRET}. See you soon", SECRET, "lupus"),
        (CHINESE, f"她说{CHINESE}", "狼疮"),
    ],
)
@pytest.mark.parametrize("origin", ["Noor", "Crew"])
def test_a_copy_is_not_sent(cli, set_exclusions, run_facts, tmp_path, original, copy, keyword, origin):
    others = make_lines("Bo", "Cy") if origin == "Crew" else []
    cli("import", write_signal(tmp_path, origin, [("Noor", original), ("Me", "Oh"), *others]))
    cli("import", write_signal(tmp_path, "Ada", [("Ada", copy), *make_lines("Me", "Ada")], start=LATER))
    set_exclusions("Noor")
    sent = run_facts()
    assert "by Ada" in sent and keyword not in sent


def test_the_original_of_what_an_excluded_person_forwarded_is_sent(cli, set_exclusions, run_facts, tmp_path):
    cli("import", write_signal(tmp_path, "Ada", [("Ada", SECRET), ("Me", "Oh")]))
    cli("import", write_signal(tmp_path, "Noor", [("Noor", SECRET), ("Me", "Oh")], start=LATER))
    set_exclusions("Noor")
    assert "lupus" in run_facts()


def test_a_short_phrase_is_sent(cli, set_exclusions, run_facts, tmp_path):
    for name in ("Noor", "Ada"):
        cli(
            "import", write_signal(tmp_path, name, [(name, "Happy birthday, have a great day"), ("Me", name)])
        )
    set_exclusions("Noor")
    assert "Happy birthday" in run_facts()


@pytest.fixture
def forwarded_secret(cli, tmp_path, extract_every_line):
    cli("import", write_signal(tmp_path, "Noor", [("Noor", SECRET), ("Me", "Oh")]))
    cli("import", write_signal(tmp_path, "Ada", [("Ada", SECRET), ("Ada", "I keep bees")], start=LATER))


def test_a_later_exclusion_hides_the_forwarder_s_fact(cli, set_exclusions, forwarded_secret):
    cli("facts")
    assert "lupus" in cli("contacts", "show", "Ada", "--all").stdout
    set_exclusions("Noor")
    exported = cli("export", "--all").stdout
    assert "bees" in exported and "lupus" not in exported


def test_a_copy_is_sent_once_the_exclusion_is_lifted(set_exclusions, forwarded_secret, run_facts):
    set_exclusions("Noor")
    assert "lupus" not in run_facts()
    assert run_facts() == "[]"
    set_exclusions()
    assert "lupus" in run_facts("--conversation", "Ada")


def test_an_exclusion_during_a_run_blocks_the_copy(
    set_exclusions, forwarded_secret, uow_factory, monkeypatch
):
    monkeypatch.setattr("msgbrowse.services.extraction.guard.REFRESH_INTERVAL_SECONDS", 0)
    monitor = ExclusionMonitor(uow_factory, [])
    monitor.require_allowed([2])
    set_exclusions("Noor")
    with pytest.raises(ConversationExcludedError):
        monitor.require_allowed([2])


def test_an_assistant_gets_no_copy(set_exclusions, forwarded_secret, uow_factory):
    set_exclusions("Noor")
    with AssistantScopeFactory(uow_factory).open_scope() as scope:
        assert search_messages(scope, "lupus", None, 1, ranked=False, infer_filters=False)["messages"] == []
        assert [m["text"] for m in get_transcript(scope, 4, "around")["messages"]] == ["I keep bees"]
