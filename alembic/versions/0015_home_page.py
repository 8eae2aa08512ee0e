"""Add the statistics and indexes that the home page and the people list read."""

from datetime import date
from itertools import groupby
from operator import itemgetter

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

_DAY_MASK_LENGTH = 365
_INDEXES = (
    ("ix_fact_sightings_unsupported", ["confidence", "ts"], "doubt = 'unsupported'"),
    ("ix_fact_sightings_until", ["until"], "until IS NOT NULL"),
)


def upgrade() -> None:
    op.add_column(
        "conversations", sa.Column("day_mask", sa.LargeBinary, nullable=False, server_default=sa.text("x''"))
    )
    op.add_column("contacts", sa.Column("silence_hidden_through", sa.Text))
    op.add_column("identities", sa.Column("was_split", sa.Boolean, nullable=False, server_default="0"))
    op.add_column("participants", sa.Column("message_count", sa.Integer))
    for name, columns, condition in _INDEXES:
        op.create_index(name, "fact_sightings", columns, sqlite_where=sa.text(condition))
    groups = "conversation_id IN (SELECT id FROM conversations WHERE contact_id IS NULL)"
    op.execute(f"UPDATE participants SET message_count = 0 WHERE {groups}")
    op.execute(
        f"""UPDATE participants SET message_count = sent.total FROM (
            SELECT conversation_id, sender, count(*) AS total FROM messages
            WHERE {groups} AND NOT is_owner AND NOT is_system GROUP BY conversation_id, sender
        ) sent WHERE participants.conversation_id = sent.conversation_id AND label = sent.sender"""
    )
    _fill_day_masks(op.get_bind())


def _fill_day_masks(connection: sa.Connection) -> None:
    """Set bit n of each conversation's mask if it has a message n days before its last one."""
    rows = connection.exec_driver_sql(
        "SELECT DISTINCT conversation_id, substr(ts, 1, 10) FROM messages"
    ).all()
    for conversation_id, days in groupby(sorted(map(tuple, rows)), itemgetter(0)):
        ordinals = [date.fromisoformat(day).toordinal() for _, day in days]
        mask = sum(1 << age for ordinal in ordinals if (age := ordinals[-1] - ordinal) < _DAY_MASK_LENGTH)
        connection.exec_driver_sql(
            "UPDATE conversations SET day_mask = ? WHERE id = ?",
            (mask.to_bytes((mask.bit_length() + 7) // 8), conversation_id),
        )


def downgrade() -> None:
    for name, _, _ in _INDEXES:
        op.drop_index(name, "fact_sightings")
    op.drop_column("participants", "message_count")
    op.drop_column("identities", "was_split")
    op.drop_column("contacts", "silence_hidden_through")
    op.drop_column("conversations", "day_mask")
