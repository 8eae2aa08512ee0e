"""The full-text index of messages. msgbrowse.repositories.index explains its row ids."""

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.execute(
        "CREATE VIRTUAL TABLE message_search USING fts5(body, content='', columnsize=0, "
        "tokenize=\"unicode61 categories 'L* N* M* So'\")"
    )
    # Fewer, larger segments make a bulk fill about twice as fast.
    op.execute(
        "INSERT INTO message_search (message_search, rank) VALUES ('hashsize', 16000000), ('automerge', 16)"
    )
    op.execute(
        "INSERT INTO message_search (rowid, body) "
        "SELECT max(0, min(65535, CAST(julianday(substr(ts, 1, 10)) - 2440587.5 AS INTEGER))) << 47 "
        "| (conversation_id << 29) | id AS slot, index_text(body) FROM messages WHERE body != '' ORDER BY slot"
    )


def downgrade() -> None:
    op.execute("DROP TABLE message_search")
