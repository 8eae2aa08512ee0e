"""Record the day of each conversation's latest export, after which its silence is unknown."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.add_column("conversations", sa.Column("exported_on", sa.Date))


def downgrade() -> None:
    op.drop_column("conversations", "exported_on")
