"""The upgrade separates namesakes that version 0.2.0 linked across two JSON Lines apps."""

import pytest
from alembic import command

from tests.privacy.exports import make_lines, write_json_lines
from tests.test_db import ALEMBIC


@pytest.fixture(autouse=True)
def linked_namesakes(cli, sql, tmp_path):
    """Discord's Sam is contact 1, and so is the member Sam of a group in Slack."""
    cli("import", write_json_lines(tmp_path, "Discord", "Sam", make_lines("Sam", "Me"), kind="direct"))
    cli("import", write_json_lines(tmp_path, "Slack", "Team", make_lines("Sam", "Bo", tag="slack")))
    command.downgrade(ALEMBIC, "0010")
    sql("UPDATE participants SET identity_id = 1 WHERE label = 'Sam'")


def test_forgetting_one_keeps_the_lines_of_the_other(cli, list_bodies):
    cli("contacts", "forget", 1, "--yes")
    cli("sync")
    assert "slack note 1 by Sam" in list_bodies() and "old note 1 by Sam" not in list_bodies()


def test_the_separated_member_of_an_excluded_contact_is_not_sent(cli, set_exclusions, run_facts):
    cli("contacts", "rename", 1, "Neighbour")
    set_exclusions("Neighbour", groups=["Team"])
    assert "by Sam" not in run_facts()
    cli("sync")
    sent = run_facts("--reset")
    assert "by Bo" in sent and "by Sam" not in sent
