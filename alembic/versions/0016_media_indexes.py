"""Add partial indexes of the messages that have attachments or links, for the Media tab."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"

_CONDITIONS = {
    "ix_messages_attachments": """extras LIKE '%"attachments"%'""",
    "ix_messages_links": "(body LIKE '%://%' OR body LIKE '%www.%' OR extras LIKE '%://%')",
}


def upgrade() -> None:
    for name, condition in _CONDITIONS.items():
        op.create_index(name, "messages", ["conversation_id", "ts"], sqlite_where=sa.text(condition))


def downgrade() -> None:
    for name in _CONDITIONS:
        op.drop_index(name, "messages")
