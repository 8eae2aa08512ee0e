"""Topics, verdicts, facts without the name in front, and whose each sighting and decision is."""

from collections import defaultdict

import sqlalchemy as sa
from alembic import op

from msgbrowse.domain.names import strip_name_prefix
from msgbrowse.domain.text import compute_fact_hash

revision = "0006"
down_revision = "0005"

_KEPT_FLAGS = ("dismissed", "pinned", "confirmed", "kept_apart")
_DECISION = f"text, category, {', '.join(_KEPT_FLAGS)}"
_SIGHTING = "fact_id, conversation_id, message_hash, message_id, ts, model, doubt"
_CURSOR = "conversation_id, last_message_hash, model, last_message_id, messages_read, checked_through"


def _key(name: str, target: str, ondelete: str | None = None, index: bool = False) -> sa.Column[int]:
    return sa.Column(
        name, sa.Integer, sa.ForeignKey(target, ondelete=ondelete), primary_key=True, index=index
    )


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default="0")


def _texts(*names: str, nullable: bool = False) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, nullable=nullable) for name in names]


def _rebuild(table: str, columns: list[sa.Column], fill: str) -> None:
    """SQLite cannot change a table's key in place. `fill` copies the rows, which it finds in `old`."""
    op.execute(f"CREATE TEMP TABLE old AS SELECT * FROM {table}")
    op.drop_table(table)
    op.create_table(table, *columns)
    op.execute(f"INSERT OR IGNORE INTO {table} {fill}")
    op.execute("DROP TABLE old")
    if table == "fact_state":
        return
    for event, rows in (("INSERT", ["NEW"]), ("UPDATE", ["OLD", "NEW"]), ("DELETE", ["OLD"])):
        contacts = ", ".join(
            f"(SELECT contact_id FROM contact_facts WHERE id = {row}.fact_id)" for row in rows
        )
        op.execute(
            f"CREATE TRIGGER {table}_{event.lower()} AFTER {event} ON {table} "
            f"BEGIN UPDATE contacts SET facts_revision = facts_revision + 1 WHERE id IN ({contacts}); END"
        )


def _sighting_columns() -> list[sa.Column]:
    return [
        _key("fact_id", "contact_facts.id", "CASCADE"),
        _key("conversation_id", "conversations.id", index=True),
        sa.Column("message_hash", sa.Text, primary_key=True),
        sa.Column("message_id", sa.Integer, nullable=False),
        *_texts("ts", "model"),
        sa.Column("doubt", sa.Text),
    ]


def _decision_columns(*flags: str) -> list[sa.Column]:
    texts = _texts("text", "category", nullable=True)
    return [_key("fact_id", "contact_facts.id"), *texts, *map(_flag, (*_KEPT_FLAGS, *flags))]


def _cursor_columns() -> list[sa.Column]:
    return [
        _key("conversation_id", "conversations.id", "CASCADE"),
        *_texts("last_message_hash", "model"),
        sa.Column("last_message_id", sa.Integer, nullable=False),
        sa.Column("messages_read", sa.Integer, nullable=False),
        sa.Column("checked_through", sa.Integer, nullable=False, server_default="0"),
    ]


def upgrade() -> None:
    op.add_column("contacts", _flag("needs_comparing"))
    op.drop_column("contacts", "unreviewed_tokens")
    op.drop_column("contact_facts", "reviewed")
    op.add_column("contact_facts", sa.Column("topic", sa.Text, index=True))
    op.add_column("contact_facts", sa.Column("keywords", sa.Text, nullable=False, server_default=""))
    op.add_column("contact_facts", _flag("compare_due"))
    op.create_index(
        "ix_contact_facts_compare_due", "contact_facts", ["contact_id"], sqlite_where=sa.text("compare_due")
    )
    _drop_names(op.get_bind())

    _rebuild(
        "fact_sightings",
        [
            *_sighting_columns(),
            sa.Column("identity_id", sa.Integer, sa.ForeignKey("identities.id"), nullable=False, index=True),
            *_texts("checked_by", "until", nullable=True),
            _flag("check_due"),
        ],
        f"""({_SIGHTING}, identity_id) SELECT {_SIGHTING}, coalesce(
            (SELECT identity_id FROM conversations WHERE id = conversation_id),
            (SELECT contact_id FROM contact_facts WHERE id = fact_id)
        ) FROM old""",
    )
    op.create_index(
        "ix_fact_sightings_check_due", "fact_sightings", ["fact_id"], sqlite_where=sa.text("check_due")
    )
    # A decision holds for every identity that said the fact. A restored fact stays current against all that
    # the contact has said so far, and a dismissal spares the other facts of its messages.
    _rebuild(
        "fact_decisions",
        [
            *_decision_columns("own", "retired"),
            _key("identity_id", "identities.id", index=True),
            sa.Column("current_through", sa.Text),
            sa.Column("spared", sa.JSON),
        ],
        f"""(fact_id, identity_id, {_DECISION}, current_through, spared)
        SELECT old.fact_id, identity_id, {_DECISION},
            CASE WHEN kept_current THEN (
                SELECT max(ts) FROM contact_facts mine JOIN contact_facts other USING (contact_id)
                JOIN fact_sightings ON fact_id = other.id WHERE mine.id = old.fact_id
            ) END,
            CASE WHEN dismissed THEN (
                SELECT json_group_array(fact_hash) FROM fact_sightings mine
                JOIN fact_sightings other USING (conversation_id, message_hash)
                JOIN contact_facts ON id = other.fact_id WHERE mine.fact_id = old.fact_id
            ) END
        FROM old JOIN fact_sightings USING (fact_id)""",
    )
    _rebuild(
        "fact_state",
        [*_cursor_columns(), sa.Column("member", sa.Text, primary_key=True, server_default="")],
        f"({_CURSOR}) SELECT {_CURSOR} FROM old",
    )


def _drop_names(db: sa.Connection) -> None:
    """ "Maya keeps bees" becomes "Keeps bees". If the contact has that fact too, the two become one."""
    names = defaultdict(set)
    for contact_id, name in db.exec_driver_sql(
        "SELECT contact_id, name FROM identity_names JOIN identities ON id = identity_id"
    ):
        names[contact_id].add(name)
    facts = db.exec_driver_sql("SELECT id, contact_id, fact, fact_hash FROM contact_facts ORDER BY id").all()
    holders = {(contact_id, digest): fact_id for fact_id, contact_id, _, digest in facts}
    for fact_id, contact_id, fact, _ in facts:
        # "this person" is what the model was told to call a contact that is only a number.
        text = strip_name_prefix(fact, [*names[contact_id], "this person"])
        if text == fact:
            continue
        twin_id = holders.setdefault((contact_id, compute_fact_hash(text)), fact_id)
        if twin_id == fact_id:
            db.exec_driver_sql(
                "UPDATE contact_facts SET fact = ?, fact_hash = ? WHERE id = ?",
                (text, compute_fact_hash(text), fact_id),
            )
        else:
            _absorb(db, {"old": fact_id, "twin": twin_id})


def _absorb(db: sa.Connection, ids: dict[str, int]) -> None:
    flags = (*_KEPT_FLAGS, "kept_current")
    for statement in (
        "UPDATE OR IGNORE fact_sightings SET fact_id = :twin WHERE fact_id = :old",
        "UPDATE OR IGNORE fact_links SET fact_id = :twin WHERE fact_id = :old AND other_id != :twin",
        "UPDATE OR IGNORE fact_links SET other_id = :twin WHERE other_id = :old AND fact_id != :twin",
        f"""INSERT INTO fact_decisions (fact_id, {_DECISION}, kept_current)
            SELECT :twin, {_DECISION}, kept_current FROM fact_decisions WHERE fact_id = :old
            ON CONFLICT DO UPDATE SET text = coalesce(text, excluded.text),
                category = coalesce(category, excluded.category),
                {", ".join(f"{flag} = {flag} OR excluded.{flag}" for flag in flags)}""",
        "DELETE FROM fact_decisions WHERE fact_id = :old",
        "DELETE FROM contact_facts WHERE id = :old",
    ):
        db.exec_driver_sql(statement, ids)


def downgrade() -> None:
    """What the earlier schema cannot hold goes: the user's own facts, and what was read in groups."""
    _rebuild("fact_state", _cursor_columns(), f"({_CURSOR}) SELECT {_CURSOR} FROM old WHERE member = ''")
    _rebuild(
        "fact_sightings",
        _sighting_columns(),
        f"""({_SIGHTING}) SELECT {_SIGHTING} FROM old
        WHERE identity_id = (SELECT identity_id FROM conversations WHERE id = conversation_id)""",
    )
    _rebuild(
        "fact_decisions",
        _decision_columns("kept_current"),
        f"""(fact_id, {_DECISION}, kept_current) SELECT fact_id, {_DECISION}, current_through IS NOT NULL FROM old
        WHERE fact_id IN (SELECT fact_id FROM fact_sightings)""",
    )
    op.execute("DELETE FROM contact_facts WHERE id NOT IN (SELECT fact_id FROM fact_sightings)")
    op.execute("UPDATE fact_sightings SET doubt = 'unsupported' WHERE doubt = 'passing'")
    op.execute("UPDATE fact_links SET relation = 'same' WHERE relation = 'covers'")
    op.drop_index("ix_contact_facts_compare_due")
    op.drop_index("ix_contact_facts_topic")
    for column in ("topic", "keywords", "compare_due"):
        op.drop_column("contact_facts", column)
    op.drop_column("contacts", "needs_comparing")
    op.add_column("contact_facts", _flag("reviewed"))
    op.add_column("contacts", sa.Column("unreviewed_tokens", sa.Integer, nullable=False, server_default="0"))
