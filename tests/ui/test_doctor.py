"""`autodev doctor`."""

import json

from support.project import BUGGY, model
from support.script import Error
from support.server import ModelServer


def states(done):
    return [(finding["part"], finding["state"]) for finding in json.loads(done.out)["findings"]]


def test_a_machine_that_works_is_told_so_and_old_failures_are_only_a_note(project, backend, tmp_path):
    with ModelServer() as server:
        done = project.commit(BUGGY).cli("doctor", *model(server), "--json")
    assert done.returncode == 0
    assert len(server.requests) == 1
    assert states(done) == [
        *((part, "ok") for part in ("git", "store", "project", "model", "sandbox")),
        ("checks", "note"),
    ]
    assert "1 failed" in done.err
    assert list(tmp_path.glob("store/*/*")) == []


def test_each_failure_gets_its_fix_and_hides_no_other(project, bwrap_that_refuses):
    bwrap_that_refuses("--unshare-user", "setting up uid map: Permission denied")
    with ModelServer([Error("bad_key")]) as server:
        done = project.cli("doctor", *model(server), "--json")
    assert done.returncode == 5
    assert states(done)[-3:] == [("model", "failed"), ("sandbox", "failed"), ("checks", "skipped")]
    for fix in ("AUTODEV_API_KEY", "user namespaces", "Docker", "Podman"):
        assert fix in done.err


def test_a_check_that_cannot_start_and_a_missing_model_are_failures(project):
    done = project.commit(BUGGY).cli("doctor", "--check", "no-such-runner")
    assert done.returncode == 2
    assert "failed   model" in done.out
    assert "failed   checks   `no-such-runner` cannot start" in done.out
