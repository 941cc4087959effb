"""The allowlist, tried with servers that the tests put on loopback."""

import socket
from ipaddress import ip_address

import pytest

from autodev.core.errors import UsageError
from autodev.core.events import Notice
from autodev.sandbox.network.allowlist import Allowlist, Host
from autodev.sandbox.network.proxy import PORT
from support.script import bash
from support.web import web_server

PAGES = {"/page": b"hello"}


def fetch(url):
    """A command that prints the last line of a page, or of the error."""
    return f"""python3 -c 'import urllib.request as r; print(r.urlopen("{url}").read().decode())' 2>&1 | sed -n '$p'"""


def to_proxy(request):
    """A command that sends raw text to the proxy, and prints the answer.

    `cat` sends it in one write. `printf` writes line by line, and the proxy may refuse and hang up between two lines.
    """
    send = f"printf '{request}' >/tmp/request; cat /tmp/request >&5"
    return f"exec 5<>/dev/tcp/127.0.0.1/{PORT}; {send}; tr -d '\\r' <&5"


@pytest.fixture
def names(monkeypatch):
    """Made-up names, which all lead to loopback. Returns those that were looked up."""
    asked = []
    real = socket.getaddrinfo

    def look_up(name, *rest, **options):
        if isinstance(name, bytes) and name.endswith(b".test"):
            asked.append(name.decode())
            name = "127.0.0.1"
        return real(name, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return asked


def test_only_the_listed_server_is_reached_and_refusals_are_reported(project, backend, names):
    with web_server(PAGES) as listed, web_server(PAGES) as decoy:
        by_name = f"index.test:{listed.server_port}"
        story = project.run(
            bash(f"{fetch(f'http://{listed.host}/page')}; {fetch(f'http://{by_name}/page')}"),
            bash(to_proxy(rf"CONNECT {by_name} HTTP/1.1\r\n\r\nGET /page HTTP/1.0\r\n\r\n")),
            bash(f"echo > /dev/tcp/{decoy.host.replace(':', '/')}"),
            bash(to_proxy(rf"CONNECT {decoy.host} HTTP/1.1\r\n\r\nGET /page HTTP/1.0\r\n\r\n")),
            bash(to_proxy(rf"GET http://{listed.host}@{decoy.host}/page HTTP/1.1\r\nHost: {listed.host}\r\n\r\n")),
            bash(fetch(f"http://other.test:{decoy.server_port}/page")),
            bash(fetch(f"http://rebound.test:{decoy.server_port}/page")),
            hosts=(listed.host, by_name, "rebound.test"),
        )
    assert story.results[0] == "[exit code 0]\nhello\nhello"
    assert story.results[1].endswith("\nhello")
    assert "Connection refused" in story.results[2]
    for result in story.results[3:]:
        assert result.startswith("[The network refused ")
        assert "403" in result
    assert decoy.requests == []
    assert "other.test" not in names
    assert [event.text.split()[4] for event in story.events(Notice)] == [
        f"{decoy.host}.",
        f"other.test:{decoy.server_port}.",
    ]
    assert "The network reaches only" in str(story.server.requests[0])


def test_servers_inside_work_as_usual_and_the_relay_restarts_after_it_is_killed(project, backend):
    serve = "printf inside > /tmp/own; python3 -m http.server -d /tmp 8123 &>/dev/null &"
    wait = "until (echo > /dev/tcp/127.0.0.1/%d) 2>/dev/null; do sleep 0.05; done"
    with web_server(PAGES) as listed:
        story = project.run(
            bash(f"{serve} {wait % 8123}; {fetch('http://localhost:8123/own')}"),
            bash('[ "$(cat /proc/sys/kernel/hostname)" = sandbox ] && kill -9 -1 $$'),
            bash(f"{wait % PORT}; {fetch(f'http://{listed.host}/page')}", timeout=20),
            hosts=(listed.host,),
        )
    assert story.results[2] == "[exit code 0]\nhello"
    assert story.results[0] == "[exit code 0]\ninside"


def test_large_bodies_cross_both_ways_at_once_beside_a_client_that_does_not_read(project):
    program = """
import os, urllib.request
from concurrent.futures import ThreadPoolExecutor
url, body = "http://%s/", os.urandom(5_000_000)
idle = urllib.request.urlopen(url, body * 4)
print(sum(ThreadPoolExecutor(6).map(lambda _: urllib.request.urlopen(url, body).read() == body, range(6))))"""
    with web_server({}) as server:
        story = project.run(bash(f"python3 -c '{program % server.host}'"), hosts=("127.0.0.1",))
    assert story.results == ["[exit code 0]\n6"]


def test_a_server_that_never_reads_holds_up_no_other(project):
    with web_server(PAGES) as healthy, socket.create_server(("127.0.0.1", 0)) as stalled:
        port = stalled.getsockname()[1]
        send_until_blocked = f"""
import select, socket
connection = socket.create_connection(("127.0.0.1", {port}))
connection.setblocking(False)
sent = 0
while sent < 99_000_000 and select.select([], [connection], [], 0.2)[1]:
    sent += connection.send(bytes(65536))
print("blocked" if sent < 99_000_000 else "buffered without limit")"""
        story = project.run(
            bash(f"python3 -c '{send_until_blocked}'"),
            bash(fetch(f"http://{healthy.host}/page"), timeout=20),
            hosts=(healthy.host, f"localhost:{port}"),
        )
    assert story.results == ["[exit code 0]\nblocked", "[exit code 0]\nhello"]


def test_nonsense_on_the_proxy_or_in_the_relays_place_harms_nothing(project):
    corrupt_relay = "relay=$(pgrep -f 'programs/[r]elay' | head -1); yes | head -c 100 > /proc/$relay/fd/1"
    wait_for_new_relay = (
        "while kill -0 $relay 2>/dev/null; do sleep 0.01; done; "
        f"until (echo > /dev/tcp/127.0.0.1/{PORT}) 2>/dev/null; do sleep 0.01; done"
    )
    with web_server(PAGES) as listed:
        story = project.run(
            bash(to_proxy(r"\xff\xfe\r\n\r\n")),
            bash(to_proxy(r"CONNECT a\x1b[2J:1 HTTP/1.1\r\n\r\n")),
            bash(f"{corrupt_relay}; {wait_for_new_relay}; {fetch(f'http://{listed.host}/page')}"),
            hosts=(listed.host,),
        )
    assert all("HTTP/1.1 400" in result for result in story.results[:2])
    assert story.results[2] == "[exit code 0]\nhello"


@pytest.mark.parametrize(
    ("listed", "wanted", "address", "allowed"),
    [
        ("Example.com.", "example.com:443", "93.184.216.34", True),
        ("example.com", "evil-example.com:443", "93.184.216.34", False),
        ("example.com", "a.example.com:443", "93.184.216.34", False),
        ("example.com:443", "example.com:22", "93.184.216.34", False),
        ("*.example.com", "a.b.example.com:80", "93.184.216.34", True),
        ("*.example.com", "aexample.com:80", "93.184.216.34", False),
        ("*.example.com", "a.example.com:80", "10.0.0.5", False),
        ("index.corp", "index.corp:443", "10.0.0.5", True),
        ("example.com", "example.com:80", "127.0.0.1", False),
        ("example.com", "example.com:80", "::ffff:127.0.0.1", False),
        ("example.com", "example.com:80", "0.0.0.0", False),
        ("example.com", "example.com:80", "169.254.1.1", False),
        ("localhost:5432", "[::1]:5432", "::1", True),
        ("localhost:5432", "localhost:22", "127.0.0.1", False),
    ],
)
def test_an_entry_allows_only_its_names_ports_and_safe_addresses(listed, wanted, address, allowed):
    allowlist = Allowlist([listed])
    host = Host.parse(wanted)
    assert (allowlist.allows_name(host) and allowlist.allows_address(host, ip_address(address))) is allowed


@pytest.mark.parametrize("text", ["", "*", "https://example.com", "a/b", "a:0", "a:99999", "a b", "a..b", "10.0.0.0/8"])
def test_text_that_is_not_a_host_is_refused(text):
    with pytest.raises(UsageError, match="is not a host"):
        Host.parse(text)
