"""Identities, their names, and a participant for every sender."""

import json
from collections import defaultdict

import sqlalchemy as sa
from alembic import op

from msgbrowse.domain.names import make_match_key, make_sender_key

revision = "0005"
down_revision = "0004"


def _identity(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.Integer, sa.ForeignKey("identities.id", ondelete="CASCADE"), primary_key=True)


def upgrade() -> None:
    op.create_table(
        "identities",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("contact_id", sa.Integer, sa.ForeignKey("contacts.id"), nullable=False, index=True),
        sa.Column("parent_id", sa.Integer, sa.ForeignKey("identities.id"), index=True),
        sa.Column("before_merge", sa.JSON),
    )
    op.create_table(
        "identity_names",
        _identity("identity_id"),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("origin", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, nullable=False, index=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "participants",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column(
            "conversation_id",
            sa.Integer,
            sa.ForeignKey("conversations.id", ondelete="CASCADE"),
            nullable=False,
        ),
        sa.Column("label", sa.Text, nullable=False, index=True),
        sa.Column("app_id", sa.Text),
        sa.Column("shared", sa.Boolean, nullable=False),
        sa.Column("last_ts", sa.Text, nullable=False),
        sa.Column("identity_id", sa.Integer, sa.ForeignKey("identities.id"), index=True),
        sa.UniqueConstraint("conversation_id", "label"),
    )
    op.create_table("declined_merges", _identity("identity_id"), _identity("other_id"))
    # Alembic would copy the table to add a foreign key; SQLite can do it in place.
    op.execute("ALTER TABLE conversations ADD COLUMN identity_id INTEGER REFERENCES identities (id)")
    op.create_index("ix_conversations_identity_id", "conversations", ["identity_id"])

    op.execute("UPDATE conversation_names SET key = match_key(name)")
    op.execute("UPDATE contacts SET name_key = match_key(display_name)")
    op.execute("INSERT INTO identities (id, contact_id) SELECT id, id FROM contacts")
    _identify_conversations(op.get_bind())
    _add_participants(op.get_bind())
    _add_names(op.get_bind())


def _new_contact(db: sa.Connection, name: str) -> int:
    insert = "INSERT INTO contacts (display_name, name_key, named_by_user) VALUES (?, ?, 0)"
    return db.exec_driver_sql(insert, (name, make_match_key(name))).lastrowid


def _identify_conversations(db: sa.Connection) -> None:
    """One conversation of each contact takes the contact's own identity, and the others count as merged into it.

    Which one was kept is not on record, so it is the one that bears the contact's name, or else the longest.
    A chat that was marked as a group lost its contact, but its facts still show whose it was.
    """
    rows = db.exec_driver_sql("""
        SELECT c.id, coalesce(person, name), contacts.id FROM conversations c JOIN contacts
        ON contacts.id = coalesce(c.contact_id, (
            SELECT contact_id FROM fact_sightings JOIN contact_facts f ON f.id = fact_id WHERE conversation_id = c.id
        ))
        ORDER BY c.contact_id IS NULL, match_key(coalesce(person, name)) != name_key,
            name_key IN (SELECT key FROM conversation_names WHERE conversation_id = c.id) DESC,
            message_count DESC, c.id
    """).all()
    rooted = set()
    for conversation_id, name, contact_id in rows:
        identity_id = contact_id
        if contact_id in rooted:
            identity_id = _new_contact(db, name)  # only to reserve the id that a split gives the contact
            db.exec_driver_sql("DELETE FROM contacts WHERE id = ?", (identity_id,))
            before = json.dumps(
                {"display_name": name, "named_by_user": False, "card": None, "facts": {}, "links": []}
            )
            db.exec_driver_sql(
                "INSERT INTO identities VALUES (?, ?, ?, ?)", (identity_id, contact_id, contact_id, before)
            )
        rooted.add(contact_id)
        db.exec_driver_sql(
            "UPDATE conversations SET identity_id = ? WHERE id = ?", (identity_id, conversation_id)
        )


def _add_participants(db: sa.Connection) -> None:
    """A group's sender is the person whose own chat in that app bears the label, or else a new contact."""
    op.execute("""
        INSERT INTO participants (conversation_id, label, shared, last_ts, identity_id)
        SELECT conversation_id, sender, 0, said_ts, CASE WHEN spoke THEN identity_id END FROM conversations JOIN (
            SELECT conversation_id, sender, max(ts) AS said_ts, max(body != '') AS spoke FROM messages NOT INDEXED
            WHERE NOT is_owner AND sender != '' GROUP BY 1, 2
        ) ON conversation_id = id
    """)
    # What signal-export calls every member without a name. One of them may be excluded by number.
    op.execute("""
        UPDATE participants SET shared = 1
        WHERE identity_id IS NULL AND rtrim(label, '0123456789') IN ('None', 'unnamed')
        AND conversation_id IN (SELECT id FROM conversations WHERE source = 'signal')
    """)
    bearers: dict[tuple[str, str], set[int]] = defaultdict(set)
    for source, name, identity_id in db.exec_driver_sql(
        "SELECT source, n.name, identity_id FROM conversation_names n JOIN conversations ON id = conversation_id "
        "WHERE identity_id IS NOT NULL"
    ):
        bearers[source, make_sender_key(name)].add(identity_id)
    members: dict[tuple[str, str], int] = {}
    for participant_id, source, label, own_identity in db.exec_driver_sql(
        "SELECT p.id, source, label, c.identity_id FROM participants p JOIN conversations c ON c.id = conversation_id "
        "WHERE p.identity_id IS NULL"
    ).all():
        sign = source, make_sender_key(label)
        if own_identity in bearers[sign]:
            identity_id = own_identity
        elif len(bearers[sign]) == 1:
            [identity_id] = bearers[sign]
        elif (identity_id := members.get(sign)) is None:
            identity_id = members[sign] = _new_contact(db, label)
            db.exec_driver_sql(
                "INSERT INTO identities (id, contact_id) VALUES (?, ?)", (identity_id, identity_id)
            )
        db.exec_driver_sql(
            "UPDATE participants SET identity_id = ? WHERE id = ?", (identity_id, participant_id)
        )


def _add_names(db: sa.Connection) -> None:
    insert = "INSERT OR IGNORE INTO identity_names (identity_id, name, origin, key)"
    op.execute(f"""
        {insert} SELECT identity_id, n.name, 'export', n.key
        FROM conversation_names n JOIN conversations ON id = conversation_id WHERE identity_id IS NOT NULL
        UNION ALL SELECT identity_id, label, 'export', match_key(label) FROM participants
        UNION ALL SELECT id, display_name, CASE WHEN named_by_user THEN 'user' ELSE 'export' END, name_key FROM contacts
    """)
    for contact_id, card in db.exec_driver_sql("SELECT id, card FROM contacts WHERE card IS NOT NULL").all():
        rows = [(contact_id, name, make_match_key(name)) for name in card.split("\n")]
        db.exec_driver_sql(f"{insert} VALUES (?, ?, 'card', ?)", rows)


def downgrade() -> None:
    # The exclude list must go on matching, and before this revision only conversations had names.
    op.execute("""
        INSERT OR IGNORE INTO conversation_names (conversation_id, name, key)
        SELECT id, n.name, n.key FROM conversations JOIN identity_names n USING (identity_id)
    """)
    op.drop_index("ix_conversations_identity_id")
    op.drop_column("conversations", "identity_id")
    for table in ("declined_merges", "participants", "identity_names", "identities"):
        op.drop_table(table)
    op.execute("""
        DELETE FROM contacts WHERE NOT EXISTS (SELECT 1 FROM conversations WHERE contact_id = contacts.id)
        AND NOT EXISTS (SELECT 1 FROM contact_facts WHERE contact_id = contacts.id)
    """)
