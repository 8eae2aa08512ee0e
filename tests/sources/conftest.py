import time

import pytest

from msgbrowse.sources import ParseOptions, find_exports


@pytest.fixture
def set_time_zone(monkeypatch):
    """Sets the local time zone until the test ends."""
    if not hasattr(time, "tzset"):
        pytest.skip("the time zone cannot be set on this system")

    def set_zone(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    yield set_zone
    monkeypatch.undo()
    time.tzset()


@pytest.fixture
def parse_exports():
    """Returns a function that parses every conversation under a path."""

    def read_all(path, *owner_names, date_order=None):
        options = ParseOptions(owner_names, date_order)
        return [chat for export in find_exports(path) for chat in export.parse_conversations(options)]

    return read_all


@pytest.fixture
def write_file(tmp_path):
    """Writes a file under tmp_path byte for byte."""

    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file
