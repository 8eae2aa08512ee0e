"""Reuse the HTML of list rows that many pages repeat, such as the chat list and a contact's facts."""

from collections.abc import Hashable
from datetime import date
from functools import lru_cache

from flask import Flask
from jinja2.runtime import Macro

_MAX_FRAGMENT_COUNT = 2000  # about 1 KB each; a page has up to a hundred


def init_app(app: Flask) -> None:
    """Add the template global `render_cached(macro, *arguments)`, which returns `macro(*arguments)`.

    The macro's output may depend only on its arguments and today's date, and no argument may change afterwards.
    """

    @lru_cache(_MAX_FRAGMENT_COUNT)
    def render_on_day(_day: date, macro: Macro, *arguments: Hashable) -> str:
        return macro(*arguments)

    @app.template_global()
    def render_cached(macro: Macro, *arguments: Hashable) -> str:
        return render_on_day(date.today(), macro, *arguments)
