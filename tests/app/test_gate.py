"""Who may talk to the app. Every request here goes to the test's own server."""

import http.client
import re
import stat
import sys
import time
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest
from support.app import serving

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it reads POSIX permissions")
SOCKET = "/_nicegui_ws/socket.io/?EIO=4&transport="
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}
# Each kind of request, and the answer of the app behind the gate.
REQUESTS = {
    "page": ("GET", "/", {}, 200),
    "polling": ("GET", SOCKET + "polling", {}, 200),
    "websocket": ("GET", SOCKET + "websocket", UPGRADE, 101),
    "upload": ("POST", "/_nicegui/client/none/upload/1", {}, 404),
    "download": ("GET", "/_nicegui/auto/static/none/plant.priorid", {}, 404),
}


def ask(port, path, method="GET", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    connection.request(method, path, headers={k: v for k, v in headers.items() if v is not None})
    response = connection.getresponse()
    response.text = "" if response.status == 101 else response.read().decode()
    connection.close()
    return response


class Entered(NamedTuple):
    server: object
    port: int
    link: str
    cookie: str
    prefix: str

    def ask(self, kind, **changes):
        method, path, headers, _ = REQUESTS[kind]
        own = {"Cookie": self.cookie.partition(";")[0], "Origin": f"http://127.0.0.1:{self.port}"}
        return ask(self.port, self.prefix + path, method, **headers | own | changes)


@pytest.fixture(scope="module")
def entered(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("home"), "--no-browser") as server:
        url = urlsplit(server.link())
        cookie = ask(url.port, link := f"/?{url.query}").headers["Set-Cookie"]
        yield Entered(server, url.port, link, cookie, re.search("Path=(.*?)/;", cookie)[1])


@pytest.mark.parametrize("kind", REQUESTS)
def test_only_the_apps_own_page_in_its_own_browser_is_answered(entered, kind):
    assert entered.ask(kind).status == REQUESTS[kind][-1]
    strangers = [
        {"Cookie": None},
        {"Cookie": "priorid=" + "é" * 43},
        {"Cookie": entered.cookie.partition(";")[0][:-1]},
        {"Host": f"rebound.test:{entered.port}"},
        {"Host": f"rebound.test:{entered.port}", "Origin": f"http://rebound.test:{entered.port}"},
        {"Origin": "http://other.test"},
        {"Origin": f"http://127.0.0.1:{entered.port + 1}"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        *[{"Origin": None}] * (kind in ("websocket", "upload")),
    ]
    assert [each for each in strangers if entered.ask(kind, **each).status != 403] == []
    assert entered._replace(prefix="").ask(kind).status == 403


def test_a_link_works_once_and_a_refusal_tells_no_secret(entered):
    fresh = f"/?{urlsplit(entered.server.link()).query}"
    refused = [
        ask(entered.port, entered.link),
        ask(entered.port, "/"),
        ask(entered.port, "/?token="),
        ask(entered.port, fresh, Host="rebound.test"),
        ask(entered.port, fresh, **{"Sec-Purpose": "prefetch"}),
    ]
    for response in refused:
        assert response.status == 403
        assert entered.prefix not in f"{response.headers}{response.text}"
    assert [ask(entered.port, fresh).status for _ in range(2)] == [200, 403]


def test_the_cookie_and_the_page_stay_with_the_app(entered):
    assert "HttpOnly" in entered.cookie and "SameSite=Strict" in entered.cookie
    headers = entered.ask("page").headers
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
    assert (headers["Cache-Control"], headers["Referrer-Policy"]) == ("no-store", "same-origin")


@pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="it reads Linux's table of sockets")
def test_it_listens_on_the_loopback_alone(entered):
    tables = "".join(path.read_text() for path in Path("/proc/net").glob("tcp*"))
    assert re.findall(rf"(\w+):{entered.port:04X} 0+:0000 0A", tables) == ["0100007F"]


def test_other_users_can_read_the_link_nowhere(tmp_path):
    browser, told, printed = (tmp_path / name for name in ("browser", "told", "printed"))
    browser.write_text(f'#!/bin/sh\n(echo "$@"; env) > {told}.part; mv {told}.part {told}\n')
    browser.chmod(0o700)
    with printed.open("w") as out, serving(tmp_path, stdout=out, BROWSER=str(browser)) as server:
        while not told.exists():
            assert server.process.poll() is None
            time.sleep(0.1)
        launcher = server.folder / "open.html"
        url = urlsplit(re.search(r'http://[^"]+', launcher.read_text())[0])
        assert told.read_text().startswith(launcher.as_uri())
        assert url.query.removeprefix("token=") not in told.read_text() + printed.read_text()
        modes = [stat.S_IMODE(path.stat().st_mode) for path in (server.folder, launcher)]
        assert modes == [0o700, 0o600]
        assert ask(url.port, f"/?{url.query}").status == 200
    assert list(tmp_path.glob("priorid-*")) == []
