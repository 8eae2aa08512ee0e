import hashlib
import json
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import platformdirs
import pytest
from huggingface_hub import constants as hub_constants

LATEST_COMMIT = "a" * 40


class HubHandler(BaseHTTPRequestHandler):
    """Serves `server.repositories`, a mapping of repository name to file name to content."""

    def do_GET(self):
        self.server.requests.append((self.command, self.path))
        owner, name, *route = self.path.split("?")[0].removeprefix("/api/models")[1:].split("/")
        files = self.server.repositories.get(f"{owner}/{name}", {})
        commit, status = LATEST_COMMIT, HTTPStatus.OK if files else HTTPStatus.UNAUTHORIZED
        if route[:1] == ["resolve"]:
            commit, file_name = route[1], "/".join(route[2:])
            body = files.get(file_name, b"")
            status = status if file_name in files else HTTPStatus.NOT_FOUND
        else:
            siblings = [{"rfilename": file_name} for file_name in files]
            body = json.dumps({"id": f"{owner}/{name}", "sha": commit, "siblings": siblings}).encode()
        self.send_response(self.server.error_status or status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        self.send_header("X-Repo-Commit", commit)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        """Suppress the access log."""


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), HubHandler)
        self.repositories, self.requests, self.error_status = {}, [], None

    def add_repository(self, name, file_names):
        """Add a repository in which each file's content is its name."""
        self.repositories[name] = {file_name: file_name.encode() for file_name in file_names}

    @property
    def downloaded_paths(self):
        return [path for method, path in self.requests if method == "GET" and "/resolve/" in path]


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    """Keep every test, and on Linux its subprocesses, out of the developer's cache."""
    directory = tmp_path / "cache" / "msgbrowse"
    monkeypatch.setenv("XDG_CACHE_HOME", str(directory.parent))
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda *_, **__: directory)
    return directory


@pytest.fixture
def mock_hub(tmp_path, monkeypatch):
    """A Hugging Face API on loopback, with an empty client cache."""
    with MockHub() as server:
        endpoint = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(hub_constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(
            hub_constants,
            "HUGGINGFACE_CO_URL_TEMPLATE",
            endpoint + "/{repo_id}/resolve/{revision}/{filename}",
        )
        monkeypatch.setattr(hub_constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(hub_constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(hub_constants, "HF_HUB_DISABLE_TELEMETRY", True)
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()
