"""Parse the WhatsApp timestamps of every locale and calendar."""

import re
import subprocess
import sys
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import pytest
from babel import Locale, localedata
from babel.dates import format_datetime

from msgbrowse.errors import ExportError
from msgbrowse.sources.whatsapp.entries import split_entries

TIMES = [datetime(2024, 3, 20 + hour // 2, hour, 5, 7) for hour in range(24)]
UNSUPPORTED_LOCALES = {
    "tok",
    "blo",
}  # one puts # before each number, and one has digits in its words for the time of day


def parse_timestamps(stamps, header="{} - ", order=None):
    text = "".join(f"{header.format(stamp)}Ana: hi\n" for stamp in stamps)
    return [entry.ts for entry in split_entries(Path("chat.txt"), text, order).entries]


def list_locale_timestamps():
    """Return each distinct list of formatted timestamps, with one locale that produces it."""
    actual = {}
    for name in sorted(set(localedata.locale_identifiers())):
        locale = Locale.parse(name)
        clocks = [locale.time_formats["short"], locale.time_formats["medium"]]
        clocks += [locale.datetime_skeletons[skeleton] for skeleton in ("hm", "Hm", "Bhm")]
        # A few write twelve hours with no word at all, which nobody could read.
        clocks = [clock for clock in clocks if re.search(r"%\([HaB]", clock.format)]
        for clock in clocks:
            pattern = locale.datetime_formats["short"].format(
                clock.pattern, locale.date_formats["short"].pattern
            )
            key = (pattern, locale.language, str(dict(locale.day_periods["format"]["abbreviated"])))
            actual.setdefault(key, (locale, pattern, "%(s" in clock.format))
    for locale, pattern, has_seconds in actual.values():
        with suppress(ValueError):  # a few locales have no word for some time of day
            yield locale, [format_datetime(at, pattern, locale=locale) for at in TIMES], has_seconds


def test_every_locales_timestamps_are_read():
    wrong = {}
    for locale, stamps, has_seconds in list_locale_timestamps():
        expected = [at.isoformat()[: 19 if has_seconds else 16] for at in TIMES]
        try:
            order = "ymd" if locale.date_formats["short"].pattern.startswith("yy") else None
            actual = parse_timestamps(stamps, "[{}] " if has_seconds else "{} - ", order)
        except ExportError as error:
            if locale.language not in UNSUPPORTED_LOCALES:
                wrong[str(locale)] = (stamps[0], str(error))
        else:
            if actual != expected:
                wrong[str(locale)] = (stamps[0], stamps[13], actual)
    assert wrong == {}


@pytest.mark.parametrize(
    "stamp",
    [
        "15/3/2567 BE, 21:05",
        "15/3/67 21:05",
        "15/3/2567 พ.ศ. 21:05 น.",
        "۱۴۰۲/۱۲/۲۵،\u200f ۲۱:۰۵",
        "12/25/1402 AP, 9:05 PM",
        "٥\u200f/٩\u200f/١٤٤٥ هـ، ٩:٠٥ م",
        "R6/03/15 21:05",
        "令和6年3月15日 午後9:05",
        "民國113/3/15 晚上9:05",
        "2024/3/15 半夜9:05",
        "9:05 CH, 15/03/2024",
        "15.03.24, 21:05 Uhr",
    ],
)
def test_other_calendars_and_orders(stamp):
    text = f"{stamp} - Ana: hi\n"
    order = "dmy" if "هـ" in stamp else None
    assert split_entries(Path("chat.txt"), text, order).entries[0].ts == "2024-03-15T21:05"


@pytest.mark.parametrize(
    ("clock", "time"),
    [("4:05 at night", "04:05"), ("12:05 de la noche", "00:05"), ("傍晚6:05", "18:05"), ("9:05 م", "21:05")],
)
def test_one_word_is_enough_even_with_older_bounds(clock, time):
    assert parse_timestamps([f"15/03/2024, {clock}"]) == [f"2024-03-15T{time}"]


@pytest.mark.parametrize("first", ["9:05 blorp", "9:05 in the morning"])
def test_an_unknown_word_is_an_error(first):
    with pytest.raises(ExportError, match=r"cannot tell the time of day in .*blorp.*24-hour clock"):
        parse_timestamps([f"15/03/2024, {first}", "15/03/2024, 9:40 blorp"])


def test_an_unknown_calendar_is_an_error():
    with pytest.raises(ExportError, match="is not a date"):
        parse_timestamps(["15/7/5784, 21:05"])


def test_a_common_file_loads_no_locale_data():
    program = (
        "import sys; from msgbrowse.sources.whatsapp.entries import split_entries;"
        "split_entries('a', '3/15/24, 9:05 p. m. - Ana: hi', None); assert 'babel' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[2]).returncode == 0
