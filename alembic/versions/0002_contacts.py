"""Contacts, one for each direct conversation."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "contacts",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("display_name", sa.Text, nullable=False),
        sa.Column("name_key", sa.Text, nullable=False, index=True),
        sa.Column("named_by_user", sa.Boolean, nullable=False),
        sa.Column("card", sa.Text),
        sqlite_autoincrement=True,
    )
    # Alembic would copy the table to add a foreign key; SQLite can do it in place.
    op.execute("ALTER TABLE conversations ADD COLUMN contact_id INTEGER REFERENCES contacts (id)")
    op.create_index("ix_conversations_contact_id", "conversations", ["contact_id"])
    op.execute(
        "INSERT INTO contacts (id, display_name, name_key, named_by_user) "
        "SELECT id, name, match_key(name), 0 FROM conversations WHERE kind = 'direct'"
    )
    op.execute("UPDATE conversations SET contact_id = id WHERE kind = 'direct'")


def downgrade() -> None:
    op.drop_index("ix_conversations_contact_id")
    op.drop_column("conversations", "contact_id")
    op.drop_table("contacts")
