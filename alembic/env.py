"""Run migrations on the connection that msgbrowse passes in, or else on the configured database."""

from alembic import context
from sqlalchemy import Connection

from msgbrowse.config import load_settings
from msgbrowse.database.connection import Database
from msgbrowse.errors import UserError
from msgbrowse.models import Base


def run_migrations(connection: Connection) -> None:
    # A search index is a virtual table, which keeps its data in tables named after it. They have no models.
    virtual_tables_sql = "SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL TABLE%'"
    prefixes = tuple(f"{name}_" for name in connection.exec_driver_sql(virtual_tables_sql).scalars())

    def should_compare(name: str | None, object_type: str, _: object) -> bool:
        return object_type != "table" or name in Base.metadata.tables or not f"{name}_".startswith(prefixes)

    context.configure(
        connection=connection,
        target_metadata=Base.metadata,
        transactional_ddl=True,
        include_name=should_compare,
    )
    with context.begin_transaction():
        context.run_migrations()


def changes_revision(current: str | None) -> bool:
    """Return whether the alembic command upgrades or downgrades from the revision `current`."""
    try:
        return context.get_revision_argument() != current
    except KeyError:  # `check`, `current` and `revision` have no destination
        return False


if "connection" in context.config.attributes:
    run_migrations(context.config.attributes["connection"])
else:
    try:
        with (
            Database(load_settings().data_dir) as database,
            database.acquire_migration_lock() as current,
            database.begin_schema_change(
                copy_label=current if changes_revision(current) else None
            ) as new_connection,
        ):
            run_migrations(new_connection)
    except (UserError, OSError) as error:
        raise SystemExit(f"Error: {error}") from None
