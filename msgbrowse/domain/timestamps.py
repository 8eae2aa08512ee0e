"""Access the fields of a stored timestamp without parsing all of it.

A timestamp is local time as text: `YYYY-MM-DDTHH:MM:SS`, or `YYYY-MM-DDTHH:MM` if the export has no seconds.
Timestamps and their truncations sort chronologically as strings.
"""

from datetime import date, timedelta
from functools import cache

TIME_ZONE_STEP_MINUTES = 15  # all time zones differ by a multiple of this


def truncate_to_year(ts: str) -> str:
    """Return `YYYY`."""
    return ts[:4]


def truncate_to_month(ts: str) -> str:
    """Return `YYYY-MM`."""
    return ts[:7]


def truncate_to_day(ts: str) -> str:
    """Return `YYYY-MM-DD`."""
    return ts[:10]


def truncate_to_minute(ts: str) -> str:
    """Return `YYYY-MM-DDTHH:MM`."""
    return ts[:16]


def truncate_to_second(ts: str) -> str:
    """Return `YYYY-MM-DDTHH:MM:SS`, without a fraction of a second or a UTC offset."""
    return ts[:19]


def extract_date(ts: str) -> date:
    return date.fromisoformat(ts[:10])


def extract_month_number(ts: str) -> int:
    return int(ts[5:7])


def extract_day_of_month(ts: str) -> int:
    return int(ts[8:10])


def extract_hour(ts: str) -> int:
    return int(ts[11:13])


def extract_minute(ts: str) -> int:
    return int(ts[14:16])


def extract_seconds_text(ts: str) -> str:
    """Return `SS`, or an empty string if `ts` has minute precision."""
    return ts[17:]


def extract_time_of_day(ts: str) -> str:
    """Return `HH:MM`."""
    return ts[11:16]


def replace_hour(ts: str, hour: int) -> str:
    return f"{ts[:11]}{hour:02}{ts[13:]}"


def list_adjacent_months(ts: str) -> set[str]:
    """Return the months (YYYY-MM) that `ts` can fall into in another time zone."""
    return _list_months_within_a_day(truncate_to_day(ts))


@cache
def _list_months_within_a_day(day: str) -> set[str]:
    if not "0001" < truncate_to_year(day) < "9999":
        return {truncate_to_month(day)}
    return {truncate_to_month((extract_date(day) + timedelta(step)).isoformat()) for step in (-1, 1)}
