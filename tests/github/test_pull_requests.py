"""`autodev apply --pr`, with the real gh and git against a mock of GitHub."""

import os
import re
import shutil

import pytest

from autodev.github.issues import expand_issue_url
from support.github import HOST, TOKEN, URL, mock_github
from support.machine import files_in, require
from support.project import BUGGY, FIX
from support.script import bash, say

CHECKS = ("grep -q + calc.py",)


@pytest.fixture
def github(project, tmp_path, monkeypatch):
    with mock_github(tmp_path, monkeypatch) as server:
        server.sign_git_in(server.host(project.commit(BUGGY)))
        yield server


def test_a_draft_has_the_evidence_and_none_of_the_users_uncommitted_work(project, github):
    issue = github.add_issue("add() subtracts", "Please fix.")["html_url"]
    project.write({"diary.txt": "Private.\n", "calc.py": "# Private too.\n\n\n" + BUGGY["calc.py"]})
    words = "Fixed. @everyone\n```\nCloses #7"
    story = project.run(bash(FIX), say(words), objective=expand_issue_url(issue, project.path), checks=CHECKS)
    before = files_in(project.path)
    branch = f"autodev/{story.record.id}"

    done = project.cli("apply", "--pr")
    assert done.returncode == 0, done.err
    assert done.out == f"{URL}/pull/101\n"
    (pull,) = github.pulls
    assert pull["draft"]
    assert pull["base"] == "main"
    assert pull["head"] == f"acme:{branch}"
    assert pull["title"] == "add() subtracts"
    for part in (f"Closes {issue}\n", "## AutoDev's verdict: verified", f"````text\n{words}\n````", "uncommitted work"):
        assert part in pull["body"]
    assert github.git("diff", "--numstat", "main", branch) == "1\t1\tcalc.py"
    assert "Private" not in github.git("log", "--all", "--patch") + pull["body"]
    assert files_in(project.path) == before

    refs = github.git("for-each-ref")
    asked = len(github.requests)
    again = project.cli("apply", "--pr")
    assert again.returncode == 0
    assert again.out == done.out
    assert github.git("for-each-ref") == refs
    assert {method for method, _ in github.requests[asked:]} == {"GET"}


@pytest.mark.slow
def test_a_failure_is_plain_and_a_follow_up_updates_the_same_pull_request_without_force(project, github):
    project.git("checkout", "-q", "-b", "release/2")
    project.git("push", "-q", "origin", "release/2")
    project.commit({"mine.txt": "Not pushed yet.\n"})
    story = project.run(bash("echo '# Hmm.' >> calc.py"), objective="Fix add.", checks=CHECKS)
    done = project.cli("apply", "--pr", "--branch", "fix/add")
    (pull,) = github.pulls
    first = github.git("rev-parse", "fix/add")
    assert pull["title"] == "[failed] Fix add."
    assert pull["base"] == "release/2"
    assert "> [!WARNING]\n> **The run's verdict was failed.**" in pull["body"]
    assert "The run's verdict was failed. Still failing" in done.err
    assert "1 commit of yours that you had not pushed" in done.err

    pull["body"] = f"My own words.\r\n\r\n{pull['body']}"
    story = story.resume(bash(FIX), message="Try again.")
    assert "Pushed the new work" in project.cli("apply", "--pr", "--branch", "fix/add").err
    assert len(github.pulls) == 1
    assert pull["title"] == "Fix add."
    assert github.git("rev-parse", "fix/add^") == first
    assert re.match(r"My own words.\n\n<!-- autodev.*-->\n\n## AutoDev's verdict: verified", pull["body"])
    assert "a + b" in github.git("show", "fix/add:calc.py")

    identity = ("-c", "user.name=A", "-c", "user.email=a@example.com")
    theirs = github.git(*identity, "commit-tree", "-m", "Theirs", "-p", "fix/add", "main^{tree}")
    github.git("update-ref", "refs/heads/fix/add", theirs)
    assert project.cli("apply", "--pr", "--branch", "fix/add").returncode == 0
    story.resume(bash("echo '# More.' >> calc.py"), message="More.")
    refused = project.cli("apply", "--pr", "--branch", "fix/add")
    assert refused.returncode == 1
    assert github.git("rev-parse", "fix/add") == theirs
    assert "holds commits that are not this run's" in refused.err
    pull["state"] = "closed"
    assert "is closed, so nothing was pushed" in project.cli("apply", "--pr", "--branch", "fix/add").err


@pytest.mark.slow
def test_after_a_rebase_the_pull_request_does_not_show_the_users_commits_as_the_runs(project, github):
    story = project.run(bash(FIX), checks=("true",))
    project.cli("apply", "--pr", "--branch", "fix/add")
    project.commit({"later.txt": "Mine.\n"}).git("push", "-q", "origin", "main")
    story.resume(rebase=True)
    assert "Pushed the new work" in project.cli("apply", "--pr", "--branch", "fix/add").err
    assert github.git("diff", "--name-only", "main...fix/add").split() == ["calc.py"]


@pytest.mark.slow
def test_what_stands_in_the_way_is_explained_and_nothing_is_pushed(project, github, monkeypatch):
    def refusal(*arguments):
        done = project.cli("apply", "--pr", *arguments)
        assert done.out == ""
        assert github.pulls == []
        assert github.git("for-each-ref") == refs
        return f"{done.returncode} {done.err}"

    github.git("branch", "stable", "main")
    refs = github.git("for-each-ref")
    project.git("checkout", "-q", "-b", "only-here")
    project.run(bash(FIX), checks=CHECKS)
    assert re.match("2 .*needs a branch of its own", refusal("--branch", "main"))
    assert re.match("1 .*not this run's", refusal("--branch", "stable"))
    assert re.match("2 .*cannot be the name of a branch", refusal("--branch", "a..b"))
    project.git("config", "--remove-section", "http.http://github.localhost/")
    assert re.match("1 .*gh auth setup-git", refusal())
    project.git("remote", "set-url", "origin", f"http://me:{TOKEN}@unknown.localhost/acme/calc.git")
    assert re.match("2 .*not signed in to unknown.localhost,", refusal())
    project.git("remote", "set-url", "origin", github.bare)
    assert re.match("2 .*is not on GitHub.*GH_REPO", refusal())

    monkeypatch.setenv("GH_REPO", "acme/calc")
    message = "Draft pull requests are not supported in this repository."
    github.refusal = 422, {"message": "Validation Failed", "errors": [{"message": message}]}
    assert re.search(f"is pushed, but has no pull request.*{message}", project.cli("apply", "--pr").err)
    github.refusal = None
    assert project.cli("apply", "--pr").returncode == 0
    assert github.pulls[0]["base"] == "main"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("mv diary.txt notes.txt; echo more >> notes.txt", "diary.txt build on work that was not committed"),
        ("cp diary.txt notes.txt", "diary.txt build on work that was not committed"),
        ("rm diary.txt", "only undoes uncommitted work"),
        ("echo $SERVICE_KEY > key.txt", "holds the value of SERVICE_KEY"),
    ],
)
def test_what_is_private_does_not_leave_by_another_way(project, github, monkeypatch, command, message):
    monkeypatch.setenv("SERVICE_KEY", "not-for-publication")
    project.write({"diary.txt": "".join(f"Private day {day}.\n" for day in range(9))})
    project.run(bash(command), checks=("true",), variables=("SERVICE_KEY",))
    assert message in project.cli("apply", "--pr").err
    assert github.requests == []
    assert github.git("branch", "--format=%(refname)") == "refs/heads/main"


def test_a_pull_request_has_filtered_files_and_a_title_without_controls(project, github):
    project.git("config", "filter.crypt.clean", "tr a-z n-za-m")
    project.commit({".gitattributes": "*.enc filter=crypt\n", "old.enc": "secret\n"})
    record = project.run(bash("echo secret >> old.enc"), objective="Add\x1b[2J it", checks=("true",)).record
    done = project.cli("apply", "--pr")
    assert done.returncode == 0, done.err
    assert github.git("show", f"autodev/{record.id}:old.enc") == "frperg\nfrperg"
    assert github.pulls[0]["title"].endswith(r"Add\x1b[2J it")
    assert "uncommitted work" not in github.pulls[0]["body"]


@pytest.mark.slow
def test_a_variables_value_is_found_in_a_file_that_a_filter_stores_elsewhere(project, github, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "a-long-dummy-value-1234")
    project.git("config", "filter.pointer.clean", "sha256sum")
    project.commit({".gitattributes": "*.bin filter=pointer\n"})
    project.run(bash("echo $DEPLOY_TOKEN > new.bin"), rules={"sandbox": {"env": ["DEPLOY_TOKEN"]}}, checks=("true",))
    assert "holds the value of DEPLOY_TOKEN" in project.cli("apply", "--pr").err


@pytest.mark.slow
def test_a_pull_request_opens_in_a_repository_that_was_renamed(project, github, monkeypatch):
    project.run(bash(FIX), checks=CHECKS)
    monkeypatch.setenv("GH_REPO", "oldco/sums")
    done = project.cli("apply", "--pr")
    assert done.returncode == 0, done.err
    assert ("POST", "/repos/acme/calc/pulls") in github.requests


@pytest.mark.slow
def test_a_pull_request_opens_on_the_host_behind_an_ssh_alias(project, github, tmp_path, monkeypatch):
    real_ssh = shutil.which("ssh")
    require(real_ssh, "ssh")
    (tmp_path / "ssh_config").write_text(f"Host github-work\n  HostName {HOST}\n")
    # ssh finds its settings by the user's account, and not by HOME. In place of a connection, git's command runs here.
    ssh = tmp_path / "bin/ssh"
    ssh.parent.mkdir()
    ssh.write_text(
        f'#!/bin/bash\n[ "$1" = -G ] && exec {real_ssh} -F "{tmp_path}/ssh_config" "$@"\n'
        f'cd "{github.folder}" && exec sh -c "${{@: -1}}"\n'
    )
    ssh.chmod(0o755)
    project.git("remote", "set-url", "origin", "git@github-work:acme/calc.git")
    project.run(bash(FIX), checks=CHECKS)
    monkeypatch.setenv("PATH", f"{ssh.parent}:{os.environ['PATH']}")
    done = project.cli("apply", "--pr")
    assert done.returncode == 0, done.err
    assert len(github.pulls) == 1
