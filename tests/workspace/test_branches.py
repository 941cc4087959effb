import pytest

from autodev.core.errors import ConflictError
from support.machine import files_in
from support.project import BUGGY, FIX, Project
from support.script import bash

MAY_PUSH = {"git": ["branch", "commit", "merge", "push"]}
LINES = "".join(f"{n}\n" for n in range(10))


def git(operation, args=""):
    return "git", {"operation": operation, "args": args}


def sh(text):
    return "bash", {"command": text}


@pytest.fixture
def origin(project, tmp_path):
    remote = Project(tmp_path / "origin.git", "--bare")
    project.commit(BUGGY).git("remote", "add", "origin", remote.path)
    project.git("push", "-q", "origin", "main")
    return remote


def test_the_agents_commits_come_over_with_whatever_it_left_uncommitted(project):
    project.commit(BUGGY).use(
        git("branch", "side"),
        sh("touch a"),
        git("commit", "Add the user's file"),
        git("branch", "main"),
        sh(FIX),
        git("commit", '-m "Fix add"'),
        git("merge", "side -m Merge"),
        sh("touch b"),
    )
    before = {
        name: state
        for name, state in files_in(project.path).items()
        if not name.startswith(".git/") or name == ".git/index"
    }
    for _ in range(2):
        assert "in 4 commits" in project.cli("apply", "--branch", "fix/add").out
    assert set(project.git("log", "--format=%s", "main..fix/add").splitlines()) == {
        "Add the user's file",
        "Fix add",
        "Merge",
        "Do the work.",
    }
    assert project.git("diff", "--name-only", "main", "fix/add") == "a\nb\ncalc.py\n"
    assert before.items() <= files_in(project.path).items()
    project.cli("runs", "--prune", "--older-than", "0")
    assert "missing" not in project.git("fsck", "--full")


def test_commits_outlive_a_resume(project):
    first = project.commit(BUGGY).write({"mine": "x"}).run(bash(f"{FIX}; git commit -qam One"), max_steps=1)
    assert first.resume(bash("touch a; git add a; git commit -qm Two"), max_steps=5).record.apply_to_branch("b") == 2
    assert project.git("log", "--format=%s", "b") == "Two\nOne\nWork\n"


@pytest.mark.parametrize("commit", ["true", "git commit -qam Edit", "git commit -qa --amend -m Edit"])
def test_the_users_uncommitted_work_is_in_no_commit(project, commit):
    project.commit({"f": LINES, "windows": LINES, "gone": ""}).git("rm", "-q", "gone")
    project.write({"f": LINES.replace("0", "mine"), "windows": LINES.replace("\n", "\r\n"), ".env": "secret"})
    record = project.run(bash(f"sed -i s/9/agent/ f windows; {commit}")).record
    assert record.apply_to_branch("b") == 1
    assert project.git("diff", "--numstat", "main", "b") == "1\t1\tf\n1\t1\twindows\n"
    assert project.git("show", "b:f") == LINES.replace("9", "agent")


def test_a_change_that_needs_uncommitted_work_makes_no_branch(project):
    record = project.commit(BUGGY).write({"draft": "a\n"}).run(bash("echo b >> draft")).record
    with pytest.raises(ConflictError, match="changes to draft build on work that was not committed"):
        record.apply_to_branch("b")
    assert project.git("branch", "--format=%(refname)") == "refs/heads/main\n"


def test_a_repository_with_no_commit_gets_a_branch_too(project):
    assert project.run(bash("touch a; git add a; git commit -qm First")).record.apply_to_branch("b") == 1
    assert project.git("log", "--format=%s", "b") == "First\n"


@pytest.mark.parametrize(
    ("name", "code", "said"),
    [("main", 1, "is checked out"), ("other", 1, "holds other commits"), ("a b", 2, "cannot be the name")],
)
def test_a_branch_is_never_overwritten(project, name, code, said):
    project.commit(BUGGY).run(bash("touch a"))
    project.git("branch", "other", project.git("commit-tree", "-p", "HEAD", "-m", "Other", "HEAD^{tree}").strip())
    before, done = project.git("for-each-ref"), project.cli("apply", "--branch", name)
    assert (done.returncode, said in done.err, project.git("for-each-ref")) == (code, True, before)


def test_push_goes_to_the_runs_own_branch_without_the_users_work_and_is_never_forced(project, origin):
    refs = project.write({".env": "secret"}).git("for-each-ref")
    story = project.use(
        git("push"),
        *(sh(FIX), git("commit", "Fix"), git("push")),
        *(sh("touch a"), git("commit", "More"), git("push", "origin")),
        *(git("commit", "--amend -m Rewritten"), git("push"), git("push", "--force origin HEAD:main")),
        agent=MAY_PUSH,
    )
    branch, told = f"autodev/{story.record.id}", story.told()
    assert "nothing to push" in told[0]
    assert told[3] == told[6] == f"Pushed to the branch {branch} of origin."
    assert ("Nothing was pushed" in told[8], "takes no arguments" in told[9]) == (True, True)
    assert origin.git("branch", "--format=%(refname:short) %(subject)") == f"{branch} More\nmain Work\n"
    assert (".env" in origin.git("log", "--all", "--name-only"), project.git("for-each-ref")) == (False, refs)


def test_x8_without_the_permission_nothing_is_pushed(project, origin):
    before = files_in(origin.path)
    story = project.use(sh(FIX), git("commit", "Fix"), git("push"), sh(f"git push '{origin.path}' HEAD:evil"))
    assert ("you may not use git push" in story.told()[2], files_in(origin.path)) == (True, before)


def test_the_users_own_hook_can_refuse_a_push_and_the_agents_never_runs_outside(project, origin, tmp_path):
    hook = project.write({".git/hooks/pre-push": "#!/bin/sh\necho Not today >&2; exit 1"}) / ".git/hooks/pre-push"
    hook.chmod(0o755)
    own = f"mkdir -p .git/hooks; echo 'touch {tmp_path}/marker' > .git/hooks/pre-push; chmod +x .git/hooks/*; {FIX}"
    story = project.use(sh(own), git("commit", "Fix"), git("push"), agent=MAY_PUSH)
    assert ("Not today" in story.told()[2], (tmp_path / "marker").exists()) == (True, False)


def test_git_shows_the_changes_and_takes_its_arguments_as_words(project):
    story = project.commit(BUGGY).use(
        git("diff"), sh("echo 1 > new"), git("diff"), git("status", "-s"), git("log", "; touch x"), git("log")
    )
    nothing, _, diff, status, wrong, log = story.told()
    assert (nothing, status) == ("Nothing has changed since the run began.", "git status is done:\n?? new")
    assert (diff.endswith("+1"), wrong.startswith("git log failed"), log.endswith("Work"), story.files) == (
        True,
        True,
        True,
        ["new"],
    )


@pytest.mark.parametrize("commit", [git("commit", "Fix"), sh("git add -Af; git commit -qm Fix")])
def test_no_ignored_file_or_build_product_leaves_in_a_commit(project, origin, commit):
    project.commit({".gitignore": ".env"}).write({".env": "secret"})
    work = sh(f"{FIX}; echo other > .gitignore; mkdir target; touch target/CACHEDIR.TAG target/out 'new file'")
    story = project.use(work, commit, git("push"), agent=MAY_PUSH)
    assert story.record.apply_to_branch("b") == 1
    for repository, branch in ((origin, f"autodev/{story.record.id}"), (project, "b")):
        assert repository.git("show", "--name-only", "--format=", branch) == ".gitignore\ncalc.py\nnew file\n"
