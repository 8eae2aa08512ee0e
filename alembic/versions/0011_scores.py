"""Message scores, each citation's confidence, and the contacts that the user wants read first."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

_CITATION_COLUMNS = ("extractor_probability", "confidence")


def upgrade() -> None:
    op.create_table(
        "message_scores",
        sa.Column(
            "message_id", sa.Integer, sa.ForeignKey("messages.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("score", sa.Float, nullable=False),
        sa.Column("encoder", sa.Text, nullable=False),
    )
    op.execute(
        "CREATE TRIGGER message_scores_outdated AFTER UPDATE OF body ON messages WHEN new.body IS NOT old.body "
        "BEGIN DELETE FROM message_scores WHERE message_id = old.id; END"
    )
    op.create_table(
        "fact_requests",
        sa.Column(
            "contact_id", sa.Integer, sa.ForeignKey("contacts.id", ondelete="CASCADE"), primary_key=True
        ),
    )
    for name in _CITATION_COLUMNS:
        op.add_column("fact_sightings", sa.Column(name, sa.Float))


def downgrade() -> None:
    for name in _CITATION_COLUMNS:
        op.drop_column("fact_sightings", name)
    op.execute("DROP TRIGGER message_scores_outdated")
    op.drop_table("fact_requests")
    op.drop_table("message_scores")
