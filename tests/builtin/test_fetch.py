"""WebFetch against loopback servers. Names resolve by a table, and only loopback can be connected to."""

import socket
import ssl
import subprocess

import pytest

from tests.builtin.project import rule, site
from toolsluice.builtin import fetch


@pytest.fixture(autouse=True)
def names(monkeypatch):
    table = {"127.0.0.1": ["127.0.0.1"], "localhost": ["127.0.0.1"], "docs.example": ["127.0.0.1"]}
    connect, strays = socket.create_connection, []

    def only_to_loopback(address, timeout):
        if address[0] != "127.0.0.1":
            strays.append(address)
            raise OSError("not in a test")
        return connect(address, timeout)

    monkeypatch.setattr(fetch, "addresses", lambda name, port: table[name])
    monkeypatch.setattr(socket, "create_connection", only_to_loopback)
    yield table
    assert not strays


def to(url):
    return 302, {"Location": url}


def test_an_approved_page_comes_through_redirects_on_its_own_host(project):
    with site({"/": to("/%E4%B8%AD?a=b"), "/%E4%B8%AD?a=b": "你好".encode()}) as (port, asked):
        project.open("")
        waiting = project.call("WebFetch", url=f"http://localhost:{port}")
        assert asked == []
        assert project.approve(waiting).value == "你好"


@pytest.mark.parametrize(
    ("decision", "says"), [("allow", "far"), ("ask", "approval"), ("deny", "denies"), (None, "approval")]
)
def test_a_redirect_to_another_host_is_decided_afresh(project, decision, says):
    with site({"/": b"far"}) as (other, reached), site({"/": to(f"http://127.0.0.1:{other}/")}) as (port, _):
        project.open(
            rule("allow", host=f"127.0.0.1:{port}"),
            rule(decision, host=f"127.0.0.1:{other}") if decision else "",
        )
        assert says in project.call("WebFetch", url=f"http://127.0.0.1:{port}/").content
        assert bool(reached) == (decision == "allow")


def test_a_condition_on_the_address_sees_each_redirect(project):
    with site({"/": to("/admin"), "/admin": b"inside"}) as (port, asked):
        project.open(
            rule("allow", host="localhost:*"), rule("ask", tool="WebFetch", when='args.url.endsWith("admin")')
        )
        assert "needs approval" in project.call("WebFetch", url=f"http://localhost:{port}/").content
        assert asked == ["/"]


def test_a_public_name_does_not_lead_to_a_private_address_unless_a_rule_names_that(project):
    with site({"/": b"inside"}) as (port, asked):
        url, name = f"http://docs.example:{port}/", rule("allow", host="*:*")
        project.open(name)
        assert "it is a private address" in project.call("WebFetch", url=url).content
        assert asked == []
        project.open(
            name, rule("allow", host="127.0.0.1:*"), rule("deny", host="*", **{"except": "docs.example:*"})
        )
        assert project.call("WebFetch", url=url).value == "inside"


def test_one_denied_address_among_those_of_a_name_stops_the_fetch(project, names):
    names["localhost"].append("127.0.0.2")
    with site({"/": b"inside"}) as (port, asked):
        project.open(rule("allow", host="localhost:*"), rule("deny", host="127.0.0.2/32"))
        assert "leads to 127.0.0.2" in project.call("WebFetch", url=f"http://localhost:{port}/").content
        assert asked == []


@pytest.mark.parametrize(
    ("page", "says"),
    [
        (to("/"), "more than 10 times"),
        (to("file:///nothing"), "not a plain HTTP"),
        ((500, {}), "answered 500"),
        ((200, {"Content-Length": 9}), "broke off"),
        (b"\0\1", "not text"),
        pytest.param(b"a" * (fetch.MOST_BYTES + 1), "larger than", id="large"),
    ],
)
def test_a_bad_page_is_explained(project, page, says):
    with site({"/": page}) as (port, _):
        project.open(rule("allow", host="localhost:*"))
        result = project.call("WebFetch", url=f"http://localhost:{port}/")
        assert result.code == "tool_error"
        assert says in result.content


def test_the_certificate_must_be_for_the_name(project, monkeypatch):
    pem = project.outside / "both.pem"
    options = "-x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    options += " -subj /CN=t -addext subjectAltName=DNS:localhost"
    subprocess.run(
        ["openssl", "req", *options.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    with site({"/": b"safe"}, tls) as (port, _):
        project.open(rule("allow", host=["localhost:*", "127.0.0.1:*"]))
        assert project.call("WebFetch", url=f"https://localhost:{port}/").value == "safe"
        assert "certificate" in project.call("WebFetch", url=f"https://127.0.0.1:{port}/").content
