"""Restoring a backup never releases an excluded person or revives a forgotten one."""

import pytest

from tests.privacy.exports import (
    make_lines,
    relabel,
    write_json_lines,
    write_signal,
    write_vcard,
    write_whatsapp,
)


@pytest.fixture
def restore_backup(cli, tmp_path):
    """Back up three chats and a group, and return a function that restores the backup."""
    for name in ("Noor", "Work", "Ada"):
        cli("import", write_signal(tmp_path / "signal", name, make_lines(name, "Me")))
    cli("import", write_whatsapp(tmp_path, "Crew", make_lines("Gus", "Bo", "Me")))
    cli("backup", tmp_path / "backup")
    return lambda: cli("restore", tmp_path / "backup", "--yes")


def test_a_chat_that_was_excluded_through_a_merge_stays_excluded(
    cli, set_exclusions, restore_backup, run_facts
):
    cli("contacts", "merge", "Noor", "Work")
    set_exclusions("Noor")
    restore_backup()
    sent = run_facts()
    assert "by Ada" in sent and "by Work" not in sent
    set_exclusions()
    assert "by Work" in run_facts()


def test_a_chat_that_is_newer_than_the_backup_is_excluded_when_it_returns(
    cli, set_exclusions, restore_backup, run_facts, tmp_path
):
    path = write_signal(tmp_path / "signal", "Later", make_lines("Later", "Me"))
    cli("import", path)
    cli("contacts", "merge", "Noor", "Later")
    set_exclusions("Noor")
    restore_backup()
    cli("import", path)
    assert "by Later" not in run_facts()


@pytest.mark.parametrize("kind", ["group", "self", "automated"])
def test_a_mark_that_stops_sending_is_kept(cli, restore_backup, run_facts, kind):
    cli("conversations", "mark", "Work", kind)
    restore_backup()
    assert "by Work" not in run_facts()


def test_a_remembered_entry_is_kept(cli, monkeypatch, restore_backup, run_facts):
    with monkeypatch.context() as patch:
        patch.setenv("MSGBROWSE_JOURNAL_EXCLUDE_CONVERSATIONS", "Noor")
        cli("conversations")
    restore_backup()
    assert "by Noor" not in run_facts()


def test_a_chosen_name_does_not_pass_to_another_group(
    cli, set_exclusions, restore_backup, run_facts, tmp_path
):
    cli("import", write_json_lines(tmp_path, "Slack", "Band", make_lines("Cy", "Di")))
    set_exclusions(groups=["Band"])
    restore_backup()
    cli("import", write_whatsapp(tmp_path, "Band", make_lines("Ed", "Flo", "Me")))
    assert "by Ed" not in run_facts()


def test_forgotten_people_stay_forgotten(cli, data_dir, list_bodies, restore_backup, tmp_path):
    cli("contacts", "forget", "Noor", "--yes")
    cli("contacts", "forget", "Gus", "--yes")
    expected = list_bodies()
    restore_backup()
    assert list_bodies() == expected
    assert not any(b"by Noor" in path.read_bytes() for path in data_dir.rglob("*") if path.is_file())
    write_whatsapp(tmp_path, "Crew", relabel(make_lines("Gus", "Bo", "Me"), "Gus", "Gustav"))
    cli("sync")
    assert list_bodies() == expected


def test_a_person_who_was_split_off_before_the_forgetting_is_restored(
    cli, list_bodies, restore_backup, tmp_path
):
    cli("contacts", "merge", "Noor", "Ada")
    cli("backup", tmp_path / "backup", "--force")
    cli("contacts", "split", "Ada")
    cli("contacts", "forget", "Noor", "--yes")
    expected = list_bodies()
    restore_backup()
    assert list_bodies() == expected


def test_the_card_of_a_forgotten_person_who_is_newer_than_the_backup_is_deleted(
    cli, data_dir, restore_backup, sql, tmp_path
):
    for name in ("Uma Reyes", "Tom Weiss"):
        cli("contacts", "import-vcard", write_vcard(tmp_path / "card.vcf", name, "BDAY:1990-05-04"))
    cli("backup", tmp_path / "backup", "--force")
    cli("import", write_whatsapp(tmp_path, "Uma Reyes", make_lines("Uma Reyes", "Me")))
    cli("contacts", "forget", "Uma Reyes", "--yes")
    restore_backup()
    assert sql("SELECT name FROM cards") == [("Tom Weiss",)]
    assert not any(b"Uma Reyes" in path.read_bytes() for path in data_dir.rglob("*") if path.is_file())
