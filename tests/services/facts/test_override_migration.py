"""Overrides that were stored before revision 0012 keep their meaning."""

from alembic import command

from msgbrowse.domain.records import FactRelation
from tests.test_db import ALEMBIC


def test_stored_overrides_keep_their_meaning(ada, cli, sql):
    for year, city in enumerate(("Leeds", "Denver", "Austin"), 2020):
        ada.add_fact(year, f"Lives in {city}", "home")
    ada.link("Lives in Leeds", "Lives in Denver", FactRelation.CHANGED)
    ada.link("Lives in Denver", "Lives in Austin", FactRelation.CHANGED)
    for text in ("Rows", "Has a terrier", "Is a keen beekeeper"):
        ada.add_fact(2020, text)
    ada.correct_fact("Lives in Denver", "restore")
    ada.correct_fact("Rows", "retire")
    ada.correct_fact("Has a terrier", "edit", "--text", "Has a cat")
    ada.correct_fact("Is a keen beekeeper", "dismiss")
    ada.add_fact(2021, "Keeps bees")
    ada.link("Is a keen beekeeper", "Keeps bees", FactRelation.COVERS)
    command.downgrade(ALEMBIC, "0011")
    sql("UPDATE fact_search SET text = 'has a cat dog' WHERE rowid = ?", ada.get_fact_id("Has a terrier"))
    command.upgrade(ALEMBIC, "head")

    ada.add_fact(2023, "Lives in Austin")
    ada.add_fact(2023, "Rows")
    statuses = ada.get_statuses()
    assert [statuses[text] for text in ("Lives in Denver", "Rows", "Keeps bees")] == [
        "current",
        "outdated",
        "dismissed",
    ]
    assert "Has a cat" in cli("search", "cat").stdout and "Has a cat" not in cli("search", "dog").stdout
    ada.add_fact(2024, "Lives in Leeds")
    assert ada.get_statuses()["Lives in Denver"] == "outdated"
