from sqlalchemy import MetaData, Text
from sqlalchemy.orm import DeclarativeBase

# For tables whose ids appear in links: SQLite would otherwise reuse a deleted row's id.
AUTOINCREMENT_IDS = {"sqlite_autoincrement": True}


class Base(DeclarativeBase):
    metadata = MetaData(naming_convention={"ix": "ix_%(table_name)s_%(column_0_N_name)s"})
    type_annotation_map = {str: Text}  # noqa: RUF012
