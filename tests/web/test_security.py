import re
import socket
import subprocess
import sys
from http.client import HTTPConnection

import pytest

from msgbrowse.web import create_app
from msgbrowse.web.login import ATTEMPTS_PER_MINUTE
from tests.factories import FactFactory


@pytest.mark.parametrize("url", ["/", "/nowhere"])
def test_headers_forbid_external_requests_and_caching(client, url):
    headers = client.get(url).headers
    assert headers["Content-Security-Policy"].startswith("default-src 'none'")
    assert not re.search(r"unsafe|\*|http|data:", headers["Content-Security-Policy"])
    assert headers["Cache-Control"] == "no-store"


def test_foreign_host_headers_are_rejected(client):
    for host in ("localhost:8787", "127.0.0.1", "[::1]:8787"):
        assert client.get("/", headers={"Host": host}).status_code == 200
    for host in ("evil.example", "localhost.evil.example", "127.0.0.1.evil.example", "192.0.2.7", "[oops"):
        assert client.get("/", headers={"Host": host}).status_code == 400


def test_every_post_route_requires_csrf_token(app, client, import_conversation, sql):
    FactFactory(message=import_conversation("Ada", ["hi"])[1][0])
    post_rules = [rule.rule for rule in app.url_map.iter_rules() if "POST" in rule.methods]
    assert len(post_rules) > 5
    for rule in post_rules:
        url = re.sub(r"<id:\w+>", "1", rule).replace("<action>", "dismiss")
        url = re.sub(r"<any\((\w+)[^>]*>", r"\1", url).replace("<upload_id>", "1")
        origin = {"Origin": "http://localhost:9999"} if rule in ("/login", "/logout") else {}
        response = client.post(url, data={"name": "Eve", "text": "x", "kind": "group"}, headers=origin)
        assert (response.status_code, "Nothing was changed" in response.text) == (400, True)
    assert sql("SELECT display_name FROM contacts") == [("Ada",)]


def test_password_protects_all_routes(import_conversation, client, configure, get_page, post_form):
    import_conversation("Ada", ["private words"])
    configure("password: sésame")
    for url in ("/", "/c/1", "/search?q=private", "/media/1/0", "/nowhere"):
        assert client.get(url).location.startswith("/login")
    assert "not the password" in post_form("/login", "/login", 403, password="sesame")
    assert 'name="next" value="/c/1"' in get_page("/c/1")
    assert "private words" in post_form("/login", "/login", password="sésame", next="/c/1")
    assert "private words" not in post_form("/logout", "/")
    post_form("/login", "/login", password="sésame")
    configure("password: another")
    assert "private words" not in get_page("/c/1")


def test_logout_revokes_session_on_server(app, client, configure, post_form):
    configure("password: sesame")
    post_form("/login", "/login", password="sesame")
    name = app.config["SESSION_COOKIE_NAME"]
    copy, other_device = app.test_client(), app.test_client()
    copy.set_cookie(name, client.get_cookie(name).value)
    other_device.post("/login", data={"password": "sesame"})
    assert copy.get("/").status_code == 200
    client.post("/logout", data={"csrf_token": "of an old tab"}, headers={"Origin": "http://localhost"})
    assert [browser.get("/").status_code for browser in (client, copy, other_device)] == [303, 303, 200]


def test_login_form_works_after_restart(configure, get_page, data_dir):
    configure("password: sesame")
    form = {"csrf_token": re.search(r'name="csrf_token" value="([^"]+)"', get_page("/login"))[1]}
    restarted = create_app(None, data_dir).test_client()
    for password, status in (("wrong", 403), ("sesame", 303)):
        response = restarted.post(
            "/login", data=form | {"password": password}, headers={"Origin": "http://localhost"}
        )
        assert response.status_code == status
    assert restarted.get("/").status_code == 200


@pytest.mark.parametrize("password", ["#1Secret!", "*1Secret!"])
def test_unparsable_first_password_locks_running_server(
    import_conversation, configure, get_page, post_form, password
):
    import_conversation("Ada", ["private words"])
    configure(f"password: {password}")
    page = get_page("/c/1", 503)
    assert ("single quotes" in page, "Secret" in page) == (True, False)
    configure(f"password: '{password}'")
    assert "private words" in post_form("/login", "/login", password=password, next="/c/1")


def test_login_attempts_are_rate_limited(configure, post_form):
    configure("password: sesame")
    for attempt in range(ATTEMPTS_PER_MINUTE):
        post_form("/login", "/login", 403, password=str(attempt))
    assert "Wait a minute" in post_form("/login", "/login", 429, password="sesame")


@pytest.mark.parametrize(
    "target", ["//evil.example", "https://evil.example", "/\\evil.example", "/\t/evil.example"]
)
def test_next_url_must_be_local(app, client, target):
    app.config["WTF_CSRF_ENABLED"] = False
    assert client.post("/login", data={"next": target}).location == "/"


def test_non_loopback_host_requires_password_while_serving(cli, configure, data_dir):
    assert "password" in cli("serve", "--listen-addr", "0.0.0.0:0", code=1).stderr
    configure("password: sesame")
    client = create_app(None, data_dir, host="0.0.0.0").test_client()
    assert client.get("/login", headers={"Host": "192.0.2.7:8787"}).status_code == 200
    assert client.get("/login", headers={"Host": "evil.example"}).status_code == 400
    configure("")
    assert client.get("/").status_code == 400


def test_invalid_or_occupied_listen_address_is_reported(cli):
    assert "HOST:PORT" in cli("serve", "--listen-addr", "8787", code=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        listen_address = f"127.0.0.1:{occupied_socket.getsockname()[1]}"
        assert "Choose another address" in cli("serve", "--listen-addr", listen_address, code=1).stderr


def test_serve_prints_url_imports_no_llm_client_and_logs_no_query(import_conversation, tmp_path):
    import_conversation("Ada", ["private words"])
    command = [sys.executable, "-X", "importtime", "-m", "msgbrowse", "serve", "--listen-addr", "127.0.0.1:0"]
    log = tmp_path / "log"
    with log.open("w") as errors, subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as server:
        try:
            port = re.search(rb"http://127\.0\.0\.1:(\d+)/", server.stdout.readline())[1]
            connection = HTTPConnection("127.0.0.1", int(port))
            connection.request("GET", "/search?q=private")
            assert b"<mark>private</mark>" in connection.getresponse().read()
            connection.close()
        finally:
            server.terminate()
    assert not re.search(r"private|msgbrowse\.llm|\| +requests\b", log.read_text())
