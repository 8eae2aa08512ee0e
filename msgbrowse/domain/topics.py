"""The fixed list of topics. A fact's topic determines its category, rank, comparison candidates and expiry."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Topic:
    category: str  # one of records.CATEGORIES
    title: str
    weight: int  # ranking weight, from 1 (minor) to 3 (essential for knowing the person)
    is_single_valued: bool = False  # a new value usually supersedes the previous one
    expiry_days: int | None = None  # days from the last citation to expiry, unless the fact has an end date
    has_end_date: bool = False  # a date in the fact's text is its last day


TOPICS = {
    "home": Topic(category="location", title="Home", weight=3, is_single_valued=True),
    "origin": Topic(category="location", title="Origin", weight=2),
    "job": Topic(category="work", title="Work", weight=3, is_single_valued=True),
    "studies": Topic(category="work", title="Studies", weight=3, is_single_valued=True),
    "partner": Topic(category="relationships", title="Partner", weight=3, is_single_valued=True),
    "child": Topic(category="relationships", title="Children", weight=3),
    "pregnancy": Topic(
        category="relationships", title="Expecting", weight=3, expiry_days=270, has_end_date=True
    ),
    "relative": Topic(category="relationships", title="Family", weight=2),
    "friend": Topic(category="relationships", title="Friends", weight=1),
    "pet": Topic(category="personal", title="Pets", weight=3),
    "birthday": Topic(category="personal", title="Birthday", weight=3, is_single_valued=True),
    "age": Topic(category="personal", title="Age", weight=2, is_single_valued=True),
    "allergy": Topic(category="health", title="Allergies", weight=3),
    "diet": Topic(category="health", title="Diet", weight=3, is_single_valued=True),
    "condition": Topic(category="health", title="Health", weight=2),
    "hobby": Topic(category="preferences", title="Hobbies", weight=2),
    "taste": Topic(category="preferences", title="Tastes", weight=1),
    "wish": Topic(category="preferences", title="Wishes", weight=2, expiry_days=180),
    "possession": Topic(category="personal", title="Owns", weight=1),
    "past": Topic(category="personal", title="Past", weight=1),
    "event": Topic(category="plans", title="Plans", weight=2, expiry_days=365, has_end_date=True),
    # Not a lasting fact, so it is listed separately.
    "news": Topic(category="personal", title="Lately", weight=2, expiry_days=60),
}
