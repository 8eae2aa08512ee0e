"""Reuse the results of archive-wide queries for as long as the database has not changed.

Each pooled connection has its own results, because SQLite's `data_version` is comparable only within one
connection. A connection serves one thread at a time, so no lock is needed.
"""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, Concatenate, Protocol

from sqlalchemy.orm import Session

_MAX_RESULT_COUNT = 128  # for each connection; a page uses about ten


class _SessionOwner(Protocol):
    @property
    def session(self) -> Session: ...


def enable_snapshot_cache(session: Session, other_inputs: object) -> None:
    """Let a session that never writes use cached results. They are discarded when `other_inputs` changes."""
    session.info["cache_inputs"] = other_inputs


def cache_until_write[Owner: _SessionOwner, **P, R](
    function: Callable[Concatenate[Owner, P], R],
) -> Callable[Concatenate[Owner, P], R]:
    """Cache a function of a repository or a unit of work until any process writes to the database.

    Its other arguments must be hashable. Its result must contain no ORM entity, and no caller may modify it.
    """

    @wraps(function)
    def get_result(owner: Owner, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if "cache_inputs" not in owner.session.info:
            return function(owner, *args, **kwargs)
        results, key = _get_valid_results(owner.session), (function, args, *kwargs.items())
        result: R = results.pop(key) if key in results else function(owner, *args, **kwargs)
        results[key] = result  # the order of the keys is that of their last use
        if len(results) > _MAX_RESULT_COUNT:
            del results[next(iter(results))]
        return result

    return get_result


def _get_valid_results(session: Session) -> dict[Hashable, Any]:
    """Return the results that hold for the session's snapshot, after discarding those of another one."""
    connection = session.connection()
    if session.info.get("validated_connection") is not connection:  # each transaction has a new one
        # `data_version` counts the commits of other connections, and `total_changes` this one's writes.
        version = connection.exec_driver_sql(
            "SELECT data_version, total_changes() FROM pragma_data_version"
        ).one()
        state = *version, session.info["cache_inputs"]
        if connection.info.get("cache_state") != state:
            connection.info.update(cache_state=state, cached_results={})
        session.info["validated_connection"] = connection
    results: dict[Hashable, Any] = connection.info["cached_results"]
    return results
