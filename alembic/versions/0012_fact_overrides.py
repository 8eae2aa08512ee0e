"""Overrides get a topic, keywords, the times of an edit and a retirement, and the facts that a restore overruled."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

_TEXT_COLUMNS = ("edited_at", "keywords", "topic", "retired_at", "retired_through")
_LAST_CITED = "(SELECT max(ts) FROM fact_sightings WHERE fact_id = {})"
_JOINED_WORDS = (
    "CASE WHEN text GLOB '*''*' OR text GLOB '*-*' THEN replace(replace(text, '''', ''), '-', '') ELSE '' END"
)


def upgrade() -> None:
    for name in _TEXT_COLUMNS:
        op.add_column("fact_decisions", sa.Column(name, sa.Text))
    op.add_column("fact_decisions", sa.Column("kept_against", sa.JSON))
    op.drop_column("fact_decisions", "spared")
    last_cited = _LAST_CITED.format("fact_decisions.fact_id")
    # The time of a retirement was not stored. With the latest possible one, no stored message ends it.
    op.execute(
        f"""UPDATE fact_decisions SET retired_at = strftime('%Y-%m-%dT%H:%M:%S', 'now', 'localtime'),
            retired_through = {last_cited} WHERE retired"""
    )
    op.execute(
        f"""UPDATE fact_decisions SET kept_against = (
            SELECT json_group_array(rival.fact_hash) FROM fact_links link JOIN contact_facts rival
                ON rival.id = link.fact_id + link.other_id - fact_decisions.fact_id
            WHERE relation = 'changed' AND fact_decisions.fact_id IN (link.fact_id, link.other_id)
                AND EXISTS (
                    SELECT 1 FROM fact_sightings WHERE fact_id = rival.id
                    AND ts BETWEEN {last_cited} AND current_through
                )
        ) WHERE current_through IS NOT NULL"""
    )
    # Equivalent wordings were linked as "covers" too, and dismissals and edits no longer follow such a link.
    op.execute(
        """UPDATE fact_links SET relation = 'same'
        WHERE relation = 'covers'
        AND fact_id IN (SELECT fact_id FROM fact_decisions WHERE dismissed OR text IS NOT NULL)"""
    )
    # Edited facts were indexed with the keywords of their original wording.
    op.execute(
        f"""INSERT OR REPLACE INTO fact_search (rowid, text, aids) SELECT fact_id, text, {_JOINED_WORDS} FROM (
            SELECT fact_id, index_text(group_concat(text, ' ')) AS text FROM fact_decisions
            WHERE text IS NOT NULL GROUP BY fact_id
        )"""
    )


def downgrade() -> None:
    op.execute(
        """UPDATE contact_facts SET topic = fact_decisions.topic FROM fact_decisions
        WHERE fact_id = id AND fact_decisions.topic IS NOT NULL"""
    )
    op.execute("UPDATE contact_facts SET topic = NULL WHERE topic IN ('wish', 'news')")
    for name in (*_TEXT_COLUMNS, "kept_against"):
        op.drop_column("fact_decisions", name)
    op.add_column("fact_decisions", sa.Column("spared", sa.JSON))
    op.execute(
        """UPDATE fact_decisions SET spared = (
            SELECT json_group_array(fact_hash) FROM fact_sightings mine
            JOIN fact_sightings other USING (conversation_id, message_hash)
            JOIN contact_facts ON id = other.fact_id WHERE mine.fact_id = fact_decisions.fact_id
        ) WHERE dismissed"""
    )
