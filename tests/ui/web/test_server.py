"""The viewer's HTTP server, and `autodev view`."""

import json
import os
import signal
import socket
import subprocess
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from support.machine import eventually
from support.project import command


def get(url, path=None, **headers):
    parts = urlsplit(url)
    connection = HTTPConnection(parts.netloc, timeout=20)
    connection.request("GET", path or f"{parts.path}?{parts.query}", headers=headers)
    response = connection.getresponse()
    response.text = response.read().decode()
    connection.close()
    return response


def test_every_route_needs_the_token_and_a_loopback_host(viewer, written_run):
    run = written_run("A private objective.").id
    assert viewer.server_address[0] == "127.0.0.1"
    for route in ("/?", "/runs?", f"/run?run={run}&seen=0&", f"/attempts?run={run}&", f"/diff?run={run}&old=a&new=a&"):
        path = f"{route}token={viewer.token}"
        refused = [get(viewer.url, wrong) for wrong in (route, path[:-1], f"{route}token=%C3%A9")]
        refused += [get(viewer.url, path, Host=host) for host in ("example.com", "localhost.example.com:80", "")]
        for answer in refused:
            assert answer.status == 403
            assert "private" not in answer.text
        answer = get(viewer.url, path, Host="localhost:8000")
        assert answer.status == 200
        assert answer.headers["Referrer-Policy"] == "no-referrer"
        assert "default-src 'none'" in answer.headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    ("route", "message"),
    [
        ("/events.jsonl?", "no such page"),
        ("/run?run=RUN&seen=x&", "no such page"),
        ("/run?run=../runs/RUN&seen=0&", "There is no run"),
        ("/diff?run=RUN&old=a&new=HEAD&", "no such snapshot"),
    ],
)
def test_only_what_a_run_holds_can_be_asked_for(viewer, written_run, route, message):
    answer = get(viewer.url, f"{route.replace('RUN', written_run().id)}token={viewer.token}")
    assert answer.status == 404
    assert message in answer.text


def test_view_opens_a_browser_without_giving_it_the_token_and_ends_at_ctrl_c(written_run, tmp_path):
    run = written_run().id
    opened = tmp_path / "opened"
    program = tmp_path / "browser"
    program.write_text(f'#!/bin/sh\necho "$1" > {opened}.part; mv {opened}.part {opened}\n')
    program.chmod(0o755)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = os.environ | {"BROWSER": str(program)}
    with subprocess.Popen(command("view", run[-6:]), cwd=tmp_path, env=environment, **pipes) as process:
        try:
            url = process.stdout.readline().strip()
            assert eventually(opened.exists)
            ticket = opened.read_text().strip()
            query = urlsplit(url).query
            assert url.endswith(run)
            assert ticket.endswith(run)
            assert query.removeprefix("token=") not in ticket
            assert get(ticket).headers["Location"] == f"/?{query}"
            assert get(ticket).status == 403
            assert [row["run_id"] for row in json.loads(get(url, f"/runs?{query}").text)["runs"]] == [run]
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(20) == 0
        assert "token" not in process.stderr.read()


def test_view_explains_a_taken_port_and_an_unknown_run(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = project.cli("view", "--no-open", "--port", taken.getsockname()[1])
    assert done.returncode == 2
    assert "Choose another with --port" in done.err
    done = project.cli("view", "--no-open", "nothing")
    assert done.returncode == 2
    assert 'There is no run "nothing"' in done.err
