"""Conversations and their messages."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _owned_by_conversation() -> sa.Column[int]:
    target = sa.ForeignKey("conversations.id", ondelete="CASCADE")
    return sa.Column("conversation_id", sa.Integer, target, primary_key=True)


def upgrade() -> None:
    op.create_table(
        "conversations",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("key", sa.Text, nullable=False, unique=True),
        sa.Column("native_id", sa.Text),
        sa.Column("person", sa.Text),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("kind_by_user", sa.Boolean, nullable=False),
        sa.Column("is_group", sa.Boolean, sa.Computed("kind = 'group'", persisted=True), nullable=False),
        sa.Column("media_roots", sa.JSON, nullable=False),
        sa.Column("message_count", sa.Integer, nullable=False),
        sa.Column("last_ts", sa.Text, index=True),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "conversation_names",
        _owned_by_conversation(),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, nullable=False, index=True),
    )
    op.create_table(
        "conversation_months",
        _owned_by_conversation(),
        sa.Column("month", sa.Text, primary_key=True),
        sa.Column("message_count", sa.Integer, nullable=False),
        sa.Column("first_position", sa.Integer, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "messages",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("conversation_id", sa.Integer, sa.ForeignKey("conversations.id"), nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("hash", sa.Text, nullable=False),
        sa.Column("ts", sa.Text, nullable=False),
        sa.Column("sender", sa.Text),
        sa.Column("is_owner", sa.Boolean, nullable=False),
        sa.Column("is_system", sa.Boolean, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.Column("extras", sa.JSON),
        sa.Index("ix_messages_conversation_id_position", "conversation_id", "position"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "imported_files",
        sa.Column("path", sa.Text, primary_key=True),
        sa.Column("signature", sa.Text, nullable=False),
        sa.Column("conversation_ids", sa.JSON, nullable=False),
    )


def downgrade() -> None:
    for table in ("imported_files", "messages", "conversation_months", "conversation_names", "conversations"):
        op.drop_table(table)
