"""Convert a date in any of a phone's default calendars to the Gregorian calendar.

Babel has only CLDR's Gregorian data. The year identifies the calendar: their ranges since 2009 do not
overlap.
"""

from datetime import date

lazy import jdatetime
lazy from hijridate import Hijri

# Japanese years begin again with each emperor. These are the Gregorian years before each era's first.
_JAPANESE_ERAS = {"R": 2018, "Reiwa": 2018, "令和": 2018, "H": 1988, "Heisei": 1988, "平成": 1988}
_OTHER_ERAS = r"BE|B\.E\.|พ\.ศ\.|AH|هـ|AP|ه\u200d?\.\s?ش\.?|Minguo|民國|民国"
ERA = rf"(?:{'|'.join(_JAPANESE_ERAS)}|{_OTHER_ERAS})"

_BUDDHIST_OFFSET = 543
_TAIWANESE_OFFSET = 1911
# Each range runs from 2009, WhatsApp's first year, to about 2050.
_BUDDHIST = range(2552, 2594)
_TAIWANESE = range(98, 140)
_PERSIAN = range(1387, 1430)
_ISLAMIC = range(1430, 1473)
_LAST_GREGORIAN = 2500


def convert_to_gregorian(year: str, month: int, day: int, era: str) -> date:
    """Return the Gregorian date, inferring the calendar from `year` and `era`. Raise ValueError if invalid."""
    number = int(year)
    if era in _JAPANESE_ERAS:
        return date(number + _JAPANESE_ERAS[era], month, day)
    if len(year) == 2 and number not in _TAIWANESE:  # Thailand shortens 2567 to 67
        number += 2500 if number + 2500 in _BUDDHIST else 2000
    elif len(year) < 4 and number not in _TAIWANESE:
        raise ValueError("no year")

    if number in _PERSIAN:
        persian: date = jdatetime.date(number, month, day).togregorian()
        return persian
    if number in _ISLAMIC:
        # The Umm al-Qura reckoning, which phones use unless told otherwise
        return date(*Hijri(number, month, day).to_gregorian().datetuple())
    if number in _BUDDHIST:
        return date(number - _BUDDHIST_OFFSET, month, day)
    if number in _TAIWANESE:
        return date(number + _TAIWANESE_OFFSET, month, day)
    if number > _LAST_GREGORIAN:
        raise ValueError("an unknown calendar")
    return date(number, month, day)
