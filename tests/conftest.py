import os
import shutil
import sqlite3
import time
from contextlib import closing

import pytest
from click.testing import CliRunner
from hypothesis import settings

from msgbrowse.cli import main
from msgbrowse.config import load_settings
from msgbrowse.database.connection import DATABASE_FILE_NAME, open_database
from msgbrowse.services.unit_of_work import UnitOfWorkFactory
from tests import factories
from tests.model_server import ModelServer

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

os.environ["TZ"] = "UTC"
if hasattr(time, "tzset"):
    time.tzset()


@pytest.fixture(autouse=True)
def data_dir(tmp_path, monkeypatch):
    """Give each test its own data directory, and isolate it from the developer's settings."""
    for name in [name for name in os.environ if name.startswith("MSGBROWSE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))  # so that no downloaded model is used
    directory = tmp_path / "data"
    monkeypatch.setenv("MSGBROWSE_DATA_DIR", str(directory))
    return directory


@pytest.fixture(scope="session")
def migrated_file(tmp_path_factory):
    with open_database(tmp_path_factory.mktemp("migrated")) as database:
        return database.path


@pytest.fixture
def database(data_dir, migrated_file):
    """The test's database: a copy of a file that the real migrations built."""
    data_dir.mkdir(mode=0o700, exist_ok=True)
    shutil.copy(migrated_file, data_dir / DATABASE_FILE_NAME)
    with open_database(data_dir) as database:
        yield database


@pytest.fixture
def uow_factory(database):
    """A UnitOfWorkFactory that rereads config.yaml. The test data factories use it too."""
    factories.active_fixtures["uow_factory"] = UnitOfWorkFactory(database, load_settings)
    return factories.active_fixtures["uow_factory"]


@pytest.fixture
def cli(database):
    """Return a function that runs a command, and fails on a traceback or on an exit code other than `code`."""

    def run(*args, code=0):
        result = CliRunner().invoke(main, [str(arg) for arg in args], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture
def sql(data_dir):
    """Return a function that executes SQL on the test's database over its own connection, and returns the rows."""

    def run(statement, *parameters):
        with closing(sqlite3.connect(data_dir / DATABASE_FILE_NAME)) as connection, connection:
            return connection.execute(statement, parameters).fetchall()

    return run


@pytest.fixture
def configure(data_dir):
    """Return a function that writes config.yaml."""

    def write(text):
        data_dir.mkdir(exist_ok=True)
        (data_dir / "config.yaml").write_text(text, encoding="utf-8")

    return write


@pytest.fixture
def model(data_dir, monkeypatch):
    """A scripted model endpoint on loopback, set as llm.base_url. Retry delays are zero."""
    monkeypatch.setattr("msgbrowse.llm.retry.INITIAL_BACKOFF_SECONDS", 0.001)
    with ModelServer() as server:
        monkeypatch.setenv("MSGBROWSE_LLM_BASE_URL", server.url)
        monkeypatch.setenv("MSGBROWSE_LLM_CHAT_MODEL", "scripted")
        yield server
