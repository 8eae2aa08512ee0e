"""Extraction with concurrent requests, alongside other commands, and when interrupted."""

import os
import signal
import subprocess
import sys
import threading

import pytest
from filelock import FileLock

from msgbrowse.services.extraction_status import get_extraction_status
from tests.model_server import build_error_response, echo_first_person_lines


def test_one_conversation_fills_every_slot_and_no_more(cli, import_conversation, model, make_filler_lines):
    import_conversation("Ada", make_filler_lines(48))
    everyone, slots = threading.Barrier(16, timeout=30), threading.Semaphore(16)
    got_slot = []

    def reply(_):
        got_slot.append(slots.acquire(blocking=False))
        everyone.wait()
        slots.release()
        return []

    model.default = reply
    cli("facts", "--batch-size", 1, "--concurrency", 16)
    assert got_slot == [True] * 48


def test_answers_in_any_order_are_stored_in_plan_order(cli, import_conversation, model, list_fact_texts):
    messages = ["I keep bees", "I row", "I knit", "I paint"]
    import_conversation("Ada", messages[::-1])
    last_answered = threading.Event()

    def reply(call):
        if call.lines == messages[:1]:
            last_answered.wait(30)
        elif call.lines == messages[-1:]:
            last_answered.set()
        return echo_first_person_lines(call)

    model.default = reply
    cli("facts", "--batch-size", 1, "--concurrency", 2)
    assert list_fact_texts() == messages


def test_a_batch_that_failed_stays_queued(
    cli, import_conversation, model, list_queued_bodies, make_filler_lines
):
    import_conversation("Ada", make_filler_lines(8))
    model.enqueue_replies([])
    model.default = lambda call: build_error_response(401) if call.lines == ["note 5"] else []
    cli("facts", "--batch-size", 1, "--concurrency", 1, code=1)
    assert list_queued_bodies() == make_filler_lines(6)
    assert len(model.calls) == 3


def test_a_concurrent_run_is_rejected_but_a_dry_run_is_not(cli, import_conversation, model, data_dir):
    import_conversation("Ada", ["hello"])
    with FileLock(data_dir / "facts.lock"):
        assert "already running" in cli("facts", code=1).stderr
        cli("facts", "--dry-run")
    assert model.calls == []


@pytest.fixture
def blocked_run(import_conversation, model, make_filler_lines):
    """A real process that has committed two of four batches and waits for the third."""
    import_conversation("Ada", make_filler_lines(4))
    waiting = threading.Event()

    def block_until_released(_):
        waiting.set()
        model.released.wait()
        return []

    model.enqueue_replies([], [], block_until_released)
    command = [sys.executable, "-m", "msgbrowse", "facts", "--batch-size", "1", "--concurrency", "1"]
    # A shell starts its background jobs with Ctrl-C ignored, and children inherit that.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        signal.signal(signal.SIGINT, previous)
        assert waiting.wait(60)
        yield process
        process.kill()


@pytest.mark.parametrize("interrupt", [True, False], ids=["Ctrl-C", "kill"])
def test_only_uncommitted_calls_repeat(
    cli, import_conversation, model, list_queued_bodies, blocked_run, interrupt, data_dir
):
    while list_queued_bodies() != ["note 0", "note 1"]:
        assert blocked_run.poll() is None
    assert get_extraction_status(data_dir).total_count == 4
    import_conversation("Bea", ["imported meanwhile"])
    if interrupt and os.name != "nt":
        blocked_run.send_signal(signal.SIGINT)
        assert blocked_run.wait(30) == 130
    else:
        blocked_run.kill()
        blocked_run.wait(30)
    assert get_extraction_status(data_dir) is None
    model.calls.clear()
    cli("facts", "--concurrency", 1)
    assert model.sent_lines == ["note 0", "note 1", "imported meanwhile"]


@pytest.mark.parametrize("change", ["exclude", "group"])
def test_a_conversation_excluded_during_a_run_is_sent_no_further(
    cli,
    import_conversation,
    model,
    configure,
    sql,
    list_cursor_bodies,
    make_filler_lines,
    monkeypatch,
    change,
):
    monkeypatch.setattr("msgbrowse.services.extraction.guard.REFRESH_INTERVAL_SECONDS", 0)
    import_conversation("Ada", make_filler_lines(40))
    import_conversation("Bea", ["hello"])

    def reply(_):
        if change == "exclude":
            configure("journal: {exclude_conversations: [Ada]}")
        else:
            sql("UPDATE conversations SET kind = 'group', contact_id = NULL WHERE name = 'Ada'")
        return []

    model.enqueue_replies(reply)
    assert 'Stopped sending "Ada"' in cli("facts", "--batch-size", 1, "--concurrency", 1).stderr
    assert model.sent_lines == list_cursor_bodies()[::-1] == ["note 39", "hello"]


def test_messages_pruned_during_a_run_do_not_break_it(cli, import_conversation, model, sql, list_fact_texts):
    import_conversation("Ada", ["I row", "poison"])

    def reply(call):
        for table in ("messages", "conversations"):
            sql(f"DELETE FROM {table}")
        return "no" if "poison" in call.text else echo_first_person_lines(call)

    model.default = reply
    cli("facts", code=1)
    assert list_fact_texts() == sql("SELECT * FROM fact_state") == []
