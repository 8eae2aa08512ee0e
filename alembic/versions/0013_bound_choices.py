"""Bind the user's choices to IDs, and add identity UUIDs, apps, automated senders and holds."""

import json
from uuid import UUID, uuid5

import sqlalchemy as sa
from alembic import op

from msgbrowse.domain.automation import is_automated_sender
from msgbrowse.domain.names import is_handle

revision = "0013"
down_revision = "0012"

_FLAGS = (
    ("conversations", "is_automated"),
    ("conversations", "automated_by_user"),
    ("participants", "pinned"),
)
# 0.2.0 took equal names in two JSON Lines apps for one person. The next import links such a member within its own
# app. A member with facts stays linked, because the user may have corrected them.
_UNLINK_ACROSS_APPS = """
    UPDATE participants AS p SET identity_id = NULL FROM conversations c
    WHERE c.id = p.conversation_id AND c.source = 'jsonl' AND p.app_id IS NULL AND p.label NOT GLOB '*[@0-9]*'
    AND c.app != coalesce(
        (SELECT app FROM conversations WHERE identity_id = p.identity_id ORDER BY id),
        (SELECT app FROM participants first JOIN conversations ON conversations.id = first.conversation_id
            WHERE first.identity_id = p.identity_id ORDER BY first.id)
    )
    AND NOT EXISTS (SELECT 1 FROM fact_sightings WHERE conversation_id = c.id AND identity_id = p.identity_id)
"""


def upgrade() -> None:
    for table, column in _FLAGS:
        op.add_column(table, sa.Column(column, sa.Boolean, nullable=False, server_default="0"))
    op.add_column("conversations", sa.Column("app", sa.Text, nullable=False, server_default=""))
    op.add_column("conversations", sa.Column("hold_reason", sa.Text))
    op.add_column("conversations", sa.Column("pruned_hashes", sa.JSON))
    op.add_column("identities", sa.Column("uuid", sa.Uuid, nullable=False, server_default=""))
    op.create_table(
        "entry_bindings",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("entry_hash", sa.Text, nullable=False, index=True),
        sa.Column("effect", sa.Text, nullable=False),
        *(
            sa.Column(name, sa.Integer, sa.ForeignKey(target, ondelete="SET NULL"), index=True)
            for name, target in (("conversation_id", "conversations.id"), ("identity_id", "identities.id"))
        ),
    )
    op.create_table(
        "remembered_exclusions",
        sa.Column("layer", sa.Text, primary_key=True),
        sa.Column("entry", sa.Text, primary_key=True),
    )
    op.create_table(
        "label_changes",
        *(
            sa.Column(
                name,
                sa.Integer,
                sa.ForeignKey("participants.id", ondelete="CASCADE"),
                primary_key=True,
                index=name == "new_id",
            )
            for name in ("old_id", "new_id")
        ),
        sa.Column("is_proven", sa.Boolean, nullable=False),
    )
    # The native ID of a JSON Lines conversation starts with the app's name and a colon.
    op.execute(
        "UPDATE conversations SET app = CASE WHEN source = 'jsonl' AND instr(native_id, ':') "
        "THEN 'jsonl:' || substr(native_id, 1, instr(native_id, ':') - 1) ELSE source END"
    )
    op.execute(_UNLINK_ACROSS_APPS)
    connection = op.get_bind()
    _assign_uuids(connection)
    _flag_automated_senders(connection)
    _hold_possible_groups(connection)


def _assign_uuids(connection: sa.Connection) -> None:
    """Give each identity the UID that vCard exports have so far derived from its ID."""
    archive_id = UUID(connection.exec_driver_sql("SELECT uuid FROM archive_id").scalar_one())
    for id_ in connection.exec_driver_sql("SELECT id FROM identities").scalars().all():
        uuid = uuid5(archive_id, str(id_))
        connection.exec_driver_sql("UPDATE identities SET uuid = ? WHERE id = ?", (uuid.hex, id_))


def _flag_automated_senders(connection: sa.Connection) -> None:
    """Apply the import's current rule. The flag is derived data, which every import recomputes."""
    query = "SELECT id, source, name, native_id FROM conversations WHERE kind = 'direct' AND NOT kind_by_user"
    for id_, source, name, native_id in connection.exec_driver_sql(query).all():
        with connection.exec_driver_sql(
            "SELECT is_owner, body FROM messages WHERE conversation_id = ?", (id_,)
        ) as rows:
            is_automated = is_automated_sender(source, name, native_id, ((row[0], row[1]) for row in rows))
        if is_automated:
            connection.exec_driver_sql("UPDATE conversations SET is_automated = 1 WHERE id = ?", (id_,))


def _hold_possible_groups(connection: sa.Connection) -> None:
    """Hold the direct conversations that only 0.1.0 has parsed, which took some groups for direct ones.

    A native ID, a Signal sender that matches the directory, and an iMessage file named by a handle prove the kind.
    """
    files = "SELECT conversation_ids FROM imported_files WHERE signature LIKE '[''0.2.%'"
    reparsed_ids = {id_ for ids in connection.exec_driver_sql(files).scalars() for id_ in json.loads(ids)}
    query = """
        SELECT id, source, name, EXISTS (SELECT 1 FROM participants WHERE conversation_id = conversations.id)
        FROM conversations WHERE kind = 'direct' AND NOT kind_by_user AND native_id IS NULL AND message_count
    """
    for id_, source, name, has_sender in connection.exec_driver_sql(query).all():
        is_proven = (source == "signal" and has_sender) or (source == "imessage" and is_handle(name))
        if not is_proven and id_ not in reparsed_ids:
            connection.exec_driver_sql(
                "UPDATE conversations SET hold_reason = 'old_import' WHERE id = ?", (id_,)
            )


def downgrade() -> None:
    for table in ("label_changes", "remembered_exclusions", "entry_bindings"):
        op.drop_table(table)
    op.drop_column("identities", "uuid")
    for column in ("app", "hold_reason", "pruned_hashes"):
        op.drop_column("conversations", column)
    for table, column in _FLAGS:
        op.drop_column(table, column)
