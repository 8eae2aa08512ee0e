"""Errors that the user can act on. Each message names the cause and the next step."""

from collections.abc import Mapping, Sequence, Set


class UserError(Exception):
    """Shown as a plain message, never as a traceback."""


class NotFoundError(UserError):
    """No conversation, contact, message or fact has the given id or name."""


class ExportError(UserError):
    """One export file cannot be read. The other files of the import are unaffected."""

    def __init__(self, path: object, problem: str, line: int | None = None) -> None:
        self.path = path
        super().__init__(f"{path}, line {line}: {problem}" if line else f"{path}: {problem}")

    @property
    def causes(self) -> Sequence[ExportError]:
        """The individual errors that this error reports."""
        return [self]

    def drop_traceback(self) -> ExportError:
        """Clear this error's traceback and causes, which would keep the parsed file in memory, and return it."""
        self.__traceback__ = self.__context__ = self.__cause__ = None
        return self


class CombinedExportError(ExportError):
    """Several conversations of one export cannot be read."""

    def __init__(self, errors: Sequence[ExportError]) -> None:
        self._causes = [*{str(cause): cause for error in errors for cause in error.causes}.values()]
        self.path = self._causes[0].path
        UserError.__init__(self, "\nError: ".join(map(str, self._causes)))

    @property
    def causes(self) -> Sequence[ExportError]:
        return self._causes


class UnknownOwnerError(ExportError):
    """A conversation does not show which of the sender labels in `candidates` is the user's."""

    def __init__(self, path: object, candidates: Set[str]) -> None:
        self.candidates = frozenset(candidates)
        quoted = ", ".join(f'"{label}"' for label in sorted(candidates))
        super().__init__(
            path,
            f"cannot tell which sender is you (candidates: {quoted}). "
            "Give each of your names with --owner NAME or in the owner_names setting",
        )


class AmbiguousDateOrderError(ExportError):
    """The date `printed_date` has a different ISO 8601 value for each key of `dates_by_order`."""

    def __init__(self, path: object, printed_date: str, dates_by_order: Mapping[str, str | None]) -> None:
        self.printed_date, self.dates_by_order = printed_date, dates_by_order
        candidates = " or ".join(f"{date} ({order})" for order, date in dates_by_order.items())
        super().__init__(
            path,
            f"cannot tell the date order: {printed_date} may be {candidates}. "
            f"Give it with --date-order {'|'.join(dates_by_order)}",
        )


class StorageError(UserError):
    """The database cannot be read or written. Committed data is intact."""


class ForeignDatabaseError(UserError):
    """The file is a SQLite database of another application."""


class NewerSchemaError(UserError):
    """The database was written by a later version of msgbrowse."""

    def __init__(self, path: object, revision: str) -> None:
        super().__init__(f"{path} was written by a newer msgbrowse (schema {revision}). Upgrade msgbrowse.")
        self.revision = revision
