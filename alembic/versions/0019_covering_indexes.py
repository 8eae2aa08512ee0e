"""Extend two indexes, so that the home page's queries read no table rows through them."""

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    _replace_indexes(["topic", "contact_id", "fact"], ["confidence", "ts", "fact_id", "conversation_id"])


def downgrade() -> None:
    _replace_indexes(["topic"], ["confidence", "ts"])


def _replace_indexes(topic_columns: list[str], unsupported_columns: list[str]) -> None:
    op.drop_index("ix_contact_facts_topic", "contact_facts")
    op.create_index("ix_contact_facts_topic", "contact_facts", topic_columns)
    op.drop_index("ix_fact_sightings_unsupported", "fact_sightings")
    op.create_index(
        "ix_fact_sightings_unsupported",
        "fact_sightings",
        unsupported_columns,
        sqlite_where=sa.text("doubt = 'unsupported'"),
    )
