"""The data that --prune must not delete."""

import json

import pytest

from tests.cli.test_imports import CELLIST, PLUMBER, rewrite_export, write_whatsapp_chat
from tests.factories import write_signal_export

BAND = [("Cy", "Rehearsal at six"), ("Di", "I will be late")]


@pytest.fixture
def export_directory(cli, tmp_path):
    cli("import", rewrite_export(tmp_path / "export", Ada=CELLIST, Ben=PLUMBER, Band=BAND))
    return tmp_path / "export"


@pytest.mark.parametrize(
    "decision",
    [
        ("conversations", "mark", "Ada", "group"),
        ("contacts", "rename", "Ada", "Teacher"),
        ("contacts", "merge", "Ben", "Ada"),
        ("contacts", "merge", "Ben", "Cy"),
        ("contacts", "decline", "Ada", "Ben"),
    ],
)
def test_a_decision_survives_a_missing_directory(cli, sql, export_directory, decision):
    def dump_state():
        return (
            sql("SELECT name, kind, message_count, contact_id = 2 FROM conversations ORDER BY name"),
            sql(
                "SELECT label, display_name FROM participants JOIN identities i ON i.id = identity_id "
                "JOIN contacts c ON c.id = contact_id ORDER BY label"
            ),
            sql("SELECT * FROM declined_merges"),
        )

    cli(*decision)
    before = dump_state()
    cli("import", rewrite_export(export_directory, Ben=PLUMBER), "--prune")
    assert sql("SELECT count(*) FROM messages") == [(3,)]
    cli("import", rewrite_export(export_directory, Ada=CELLIST, Ben=PLUMBER, Band=BAND))
    assert dump_state() == before


def test_excluded_names_still_match(cli, export_directory, configure, uow_factory):
    configure(json.dumps({"journal": {"exclude_conversations": ["Ada", "Cy"]}}))
    cli("import", rewrite_export(export_directory, Ben=PLUMBER), "--prune")
    with uow_factory.begin_read() as uow:
        assert uow.exclusions.unmatched_exclusions == []


def test_a_member_is_deleted_with_their_last_message(cli, sql, export_directory):
    cli("import", rewrite_export(export_directory, Band=BAND[:1]), "--prune")
    assert sql("SELECT label FROM participants") == sql("SELECT display_name FROM contacts") == [("Cy",)]


def test_an_export_outside_the_directory_walk_is_kept(cli, sql, export_directory):
    cli("import", write_signal_export(export_directory / "Ben" / "media" / "old", "Eve", ["Hello there"]))
    assert "Removed nothing" in cli("import", export_directory, "--prune").stdout


def test_a_file_with_a_skipped_entry_is_kept(cli, sql, tmp_path):
    (path := tmp_path / "Ada" / "data.json").parent.mkdir()
    entries = [{"date": f"2024-01-01T09:00:0{n}", "sender": "Ada", "body": f"Note {n}"} for n in range(3)]
    path.write_text("\n".join(map(json.dumps, entries)))
    cli("import", path)
    entries[2]["date"] = None
    path.write_text("\n".join(map(json.dumps, entries)))
    assert "Pruned nothing for" in cli("import", path, "--prune").stderr
    assert sql("SELECT count(*) FROM messages") == [(3,)]


def test_messages_from_another_file_are_kept(cli, sql, tmp_path):
    for name, days in (("a", range(13, 16)), ("b", range(20, 23)), ("all", [*range(13, 16), *range(20, 23)]))[
        ::-1
    ]:
        cli("import", write_whatsapp_chat(tmp_path / name, "Sam", days))
    next((tmp_path / "all").iterdir()).unlink()
    assert "Removed nothing" in cli("import", tmp_path / "b", "--prune").stdout
