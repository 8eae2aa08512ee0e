from datetime import date
from unittest.mock import Mock

from msgbrowse.web import fragments


def test_a_fragment_is_rendered_again_for_other_arguments_and_on_the_next_day(app, monkeypatch):
    render_cached, macro = (
        app.jinja_env.globals["render_cached"],
        Mock(side_effect=["first", "second", "third"]),
    )
    clock = Mock()
    monkeypatch.setattr(fragments, "date", clock)
    clock.today.return_value = date(2025, 3, 1)
    assert [render_cached(macro, name) for name in ("Ada", "Ada", "Bo")] == ["first", "first", "second"]
    clock.today.return_value = date(2025, 3, 2)
    assert render_cached(macro, "Ada") == "third"
