"""Record the messages that repeat an excluded or forgotten person's text whose original was deleted."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    op.create_table(
        "withheld_messages",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column(
            "message_id",
            sa.Integer,
            sa.ForeignKey("messages.id", ondelete="CASCADE"),
            nullable=False,
            index=True,
        ),
        sa.Column("forgotten_id", sa.Integer, sa.ForeignKey("forgotten_people.id", ondelete="CASCADE")),
    )


def downgrade() -> None:
    op.drop_table("withheld_messages")
