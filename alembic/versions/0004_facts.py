"""Facts, their sightings, the user's decisions, and the extraction cursor."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_COUNTERS = ("facts_revision", "unreviewed_tokens")
_SATELLITES = ("fact_sightings", "fact_links", "fact_decisions")
_FLAGS = ("dismissed", "pinned", "confirmed", "kept_apart", "kept_current")


def _key(name: str, target: str, ondelete: str | None = None, index: bool = False) -> sa.Column[int]:
    return sa.Column(
        name, sa.Integer, sa.ForeignKey(target, ondelete=ondelete), primary_key=True, index=index
    )


def _texts(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, nullable=False) for name in names]


def upgrade() -> None:
    for counter in _COUNTERS:
        op.add_column("contacts", sa.Column(counter, sa.Integer, nullable=False, server_default="0"))
    op.create_table(
        "contact_facts",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("contact_id", sa.Integer, sa.ForeignKey("contacts.id"), nullable=False),
        *_texts("fact", "category", "fact_hash", "source", "source_message_hash", "source_ts", "model"),
        sa.Column("reviewed", sa.Boolean, nullable=False, server_default="0"),
        sa.UniqueConstraint("contact_id", "fact_hash"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "fact_sightings",
        _key("fact_id", "contact_facts.id", "CASCADE"),
        _key("conversation_id", "conversations.id", index=True),
        sa.Column("message_hash", sa.Text, primary_key=True),
        sa.Column("message_id", sa.Integer, nullable=False),
        *_texts("ts", "model"),
        sa.Column("doubt", sa.Text),
    )
    op.create_table(
        "fact_links",
        _key("fact_id", "contact_facts.id", "CASCADE"),
        _key("other_id", "contact_facts.id", "CASCADE", index=True),
        *_texts("relation"),
    )
    op.create_table(
        "fact_decisions",
        _key("fact_id", "contact_facts.id"),
        sa.Column("text", sa.Text),
        sa.Column("category", sa.Text),
        *(sa.Column(flag, sa.Boolean, nullable=False) for flag in _FLAGS),
    )
    op.create_table(
        "fact_state",
        _key("conversation_id", "conversations.id", "CASCADE"),
        *_texts("last_message_hash", "model"),
        sa.Column("last_message_id", sa.Integer, nullable=False),
        sa.Column("messages_read", sa.Integer, nullable=False),
        sa.Column("checked_through", sa.Integer, nullable=False, server_default="0"),
    )
    op.create_table("fact_skips", _key("message_id", "messages.id", "CASCADE"), sa.Column("failure", sa.Text))
    op.execute(
        "CREATE VIRTUAL TABLE fact_search USING fts5(text, tokenize=\"unicode61 categories 'L* N* M* So'\")"
    )
    op.execute(
        "CREATE TRIGGER contact_facts_unindex AFTER DELETE ON contact_facts "
        "BEGIN DELETE FROM fact_search WHERE rowid = OLD.id; END"
    )
    _count_revisions("contact_facts", "{row}.contact_id")
    for table in _SATELLITES:
        _count_revisions(table, "(SELECT contact_id FROM contact_facts WHERE id = {row}.fact_id)")


def _count_revisions(table: str, contact: str) -> None:
    for event, rows in (("INSERT", ["NEW"]), ("UPDATE", ["OLD", "NEW"]), ("DELETE", ["OLD"])):
        contacts = ", ".join(contact.format(row=row) for row in rows)
        op.execute(
            f"CREATE TRIGGER {table}_{event.lower()} AFTER {event} ON {table} "
            f"BEGIN UPDATE contacts SET facts_revision = facts_revision + 1 WHERE id IN ({contacts}); END"
        )


def downgrade() -> None:
    for table in ("fact_skips", "fact_state", *_SATELLITES, "contact_facts", "fact_search"):
        op.drop_table(table)
    for counter in _COUNTERS:
        op.drop_column("contacts", counter)
