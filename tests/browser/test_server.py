"""The local server's guards, against a server that each test starts."""

import json
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from flask import Blueprint

from datakit.browser.server import serve, serving
from datakit.browser.settings import ServerSettings
from datakit.errors import InputError

PAGE = "shared.css"


@pytest.fixture(scope="module")
def address():
    routes = Blueprint("example", __name__)

    @routes.post("/api/fail")
    def fail():
        raise InputError("No such sample.", remedy="Choose another.")

    with serving(routes, PAGE) as address:
        yield urlsplit(address)


def fetch(address, path, method="GET", **headers):
    with closing(HTTPConnection(address.hostname, address.port)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read(), response.headers


def test_it_serves_the_page_on_loopback_under_its_token(address):
    status, body, headers = fetch(address, address.path)
    assert (address.hostname, status) == ("127.0.0.1", 200)
    assert b"button" in body
    assert b"color-scheme" in fetch(address, f"{address.path}theme.css")[1]
    assert headers["Content-Security-Policy"].startswith("default-src 'self'")
    assert fetch(address, address.path, Host=f"localhost:{address.port}")[0] == 200


@pytest.mark.parametrize("path", ["/", "/static/shared.js", "/wrong/", "/%C3%A9/"])
def test_it_needs_the_token(address, path):
    status, body, _ = fetch(address, path)
    assert status == 403
    assert address.path.strip("/").encode() not in body


@pytest.mark.parametrize(
    "headers", [{"Host": "other.invalid"}, {"Origin": "http://other.invalid"}, {"Origin": "null"}]
)
def test_it_refuses_other_hosts_and_origins(address, headers):
    assert fetch(address, address.path, **headers)[0] == 403


def test_it_serves_no_other_file(address):
    assert fetch(address, f"{address.path}static/shared.js")[0] == 200
    assert fetch(address, f"{address.path}static/..%2Fserver.py")[0] == 404


def test_a_failure_is_explained(address):
    status, body, _ = fetch(address, f"{address.path}api/fail", "POST")
    assert (status, json.loads(body)) == (400, {"error": "No such sample.\nChoose another."})


def test_a_busy_port_is_explained(address):
    settings = ServerSettings(port=address.port, browser=False)
    with pytest.raises(InputError, match="--port"):
        serve(Blueprint("second", __name__), PAGE, settings, announce=print)
