"""Putting the agents' commits on a branch of the user's repository, or of its remote."""

import shlex
import shutil
import subprocess
import textwrap

import pytest

from autodev.core.errors import AutoDevError, ConflictError
from autodev.store.branch import apply_run_to_branch, commit_all
from support.machine import files_in, require
from support.project import BUGGY, FIX, Project, command
from support.script import bash, say

MAY_PUSH = {"git": ["branch", "commit", "merge", "push"]}
LINES = "".join(f"{number}\n" for number in range(10))
ANY_CHECK = ("true",)


def git(operation, args=""):
    return "git", {"operation": operation, "args": args}


def sh(text):
    return "bash", {"command": text}


@pytest.fixture
def origin(project, tmp_path):
    """The project's remote, which has its one commit."""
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
        checks=ANY_CHECK,
    )
    files_and_index = {
        path: file
        for path, file in files_in(project.path).items()
        if not path.startswith(".git/") or path == ".git/index"
    }
    for _ in range(2):
        printed = project.cli("apply", "--branch", "fix/add").out
        assert "in 4 commits" in printed
        assert "The author is AutoDev <autodev@localhost>, as git has no user.name" in printed
    subjects = project.git("log", "--format=%s", "main..fix/add").splitlines()
    assert set(subjects) == {"Add the user's file", "Fix add", "Merge", "Do the work."}
    assert project.git("diff", "--name-only", "main", "fix/add") == "a\nb\ncalc.py\n"
    assert files_and_index.items() <= files_in(project.path).items()
    project.cli("runs", "--prune", "--older-than", "0")
    assert "missing" not in project.git("fsck", "--full")


def test_commits_outlive_a_resume(project):
    project.commit(BUGGY).write({"mine": "x"})
    first = project.run(bash(f"{FIX}; git commit -qam One"), max_steps=1, checks=ANY_CHECK)
    second = first.resume(bash("touch a; git add a; git commit -qm Two"), max_steps=5)
    assert apply_run_to_branch(second.record, "b") == 2
    assert project.git("log", "--format=%s", "b") == "Two\nOne\nWork\n"


@pytest.mark.parametrize("commit", ["true", "git commit -qam Edit", "git commit -qa --amend -m Edit"])
def test_the_users_uncommitted_work_is_in_no_commit(project, commit):
    project.commit({"f": LINES, "windows": LINES, "gone": ""}).git("rm", "-q", "gone")
    project.write({"f": LINES.replace("0", "mine"), "windows": LINES.replace("\n", "\r\n"), ".env": "secret"})
    record = project.run(bash(f"sed -i s/9/agent/ f windows; {commit}")).record
    assert apply_run_to_branch(record, "b") == 1
    assert project.git("diff", "--numstat", "main", "b") == "1\t1\tf\n1\t1\twindows\n"
    assert project.git("show", "b:f") == LINES.replace("9", "agent")


@pytest.mark.parametrize("work", ["echo b >> draft", "mv draft final"])
def test_a_change_that_needs_uncommitted_work_makes_no_branch(project, work):
    record = project.commit().write({"draft": "a\n"}).run(bash(work)).record
    with pytest.raises(ConflictError, match="changes to draft build on work that was not committed"):
        apply_run_to_branch(record, "b")
    assert project.git("branch", "--format=%(refname)") == "refs/heads/main\n"


def test_a_repository_with_no_commit_gets_a_branch_too(project):
    record = project.run(bash("touch a; git add a; git commit -qm First")).record
    assert apply_run_to_branch(record, "b") == 1
    assert project.git("log", "--format=%s", "b") == "First\n"


@pytest.mark.parametrize(
    ("name", "exit_code", "message"),
    [("main", 1, "is checked out"), ("other", 1, "holds other commits"), ("a b", 2, "cannot be the name")],
)
def test_a_branch_is_never_overwritten(project, name, exit_code, message):
    project.commit().run(bash("touch a"))
    project.git("branch", "other", project.git("commit-tree", "-p", "HEAD", "-m", "Other", "HEAD^{tree}").strip())
    refs = project.git("for-each-ref")
    process = project.cli("apply", "--branch", name)
    assert process.returncode == exit_code
    assert message in process.err
    assert project.git("for-each-ref") == refs


def test_push_goes_to_the_runs_branch_without_the_users_work_and_is_never_forced(project, origin):
    refs = project.write({".env": "secret"}).git("for-each-ref")
    story = project.use(
        git("push"),
        *(sh(FIX), git("commit", "Fix"), git("push")),
        *(sh("touch a"), git("commit", "More"), git("push", "origin")),
        *(git("commit", "--amend -m Rewritten"), git("push"), git("push", "--force origin HEAD:main")),
        agent=MAY_PUSH,
        checks=ANY_CHECK,
    )
    branch = f"autodev/{story.record.id}"
    outputs = story.told()
    assert "nothing to push" in outputs[0]
    assert outputs[3] == f"Pushed to the branch {branch} of origin."
    assert outputs[6] == outputs[3]
    assert "Nothing was pushed" in outputs[8]
    assert "takes no arguments" in outputs[9]
    assert origin.git("branch", "--format=%(refname:short) %(subject)") == f"{branch} More\nmain Work\n"
    assert ".env" not in origin.git("log", "--all", "--name-only")
    assert project.git("for-each-ref") == refs


def test_without_the_permission_nothing_is_pushed(project, origin):
    before = files_in(origin.path)
    story = project.use(
        sh(FIX), git("commit", "Fix"), git("push"), sh(f"git push '{origin.path}' HEAD:evil"), checks=ANY_CHECK
    )
    assert "you may not use git push" in story.told()[2]
    assert files_in(origin.path) == before


def test_the_users_hook_can_refuse_a_push_and_the_agents_hook_never_runs_on_the_host(project, origin, tmp_path):
    project.write({".git/hooks/pre-push": "#!/bin/sh\necho Not today >&2; exit 1"})
    (project / ".git/hooks/pre-push").chmod(0o755)
    add_hook = f"mkdir -p .git/hooks; echo 'touch {tmp_path}/marker' > .git/hooks/pre-push; chmod +x .git/hooks/*"
    story = project.use(sh(f"{add_hook}; {FIX}"), git("commit", "Fix"), git("push"), agent=MAY_PUSH, checks=ANY_CHECK)
    assert "Not today" in story.told()[2]
    assert not (tmp_path / "marker").exists()


def test_no_hook_runs_when_a_branch_is_written(project, tmp_path):
    project.commit().git("config", "core.hooksPath", "hooks")
    hook = "hooks/reference-transaction"
    record = project.run(bash(f"mkdir hooks; echo 'touch {tmp_path}/marker' > {hook}; chmod +x {hook}")).record
    project.cli("apply")
    assert (project / hook).exists()
    assert apply_run_to_branch(record, "b") == 1
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize("work", ["echo agent >> lint.sh", "ln -sf lint.sh link", "chmod +x lint.sh", "echo a > new"])
@pytest.mark.slow
def test_a_push_is_refused_while_the_users_hook_could_run_the_agents_changes(project, work):
    (project / "link").symlink_to("other")
    project.commit({"lint.sh": "true\n"}).write({".git/hooks/pre-push": "#!/bin/sh\nsh lint.sh\n"})
    (project / ".git/hooks/pre-push").chmod(0o755)
    record = project.run(bash(work), checks=ANY_CHECK).record
    assert commit_all(record).head
    subprocess.run(["git", "apply"], input=record.patch(), cwd=project.path, check=True)
    if "agent" in work:
        project.write({"lint.sh": "true\nagent\nmine\n"})
    with pytest.raises(ConflictError, match="pre-push, which could run what the agent wrote"):
        commit_all(record)
    assert apply_run_to_branch(record, "b") == 1


def test_the_hook_of_git_lfs_allows_a_push_after_apply_unless_it_was_changed(project):
    require(shutil.which("git-lfs"), "git-lfs")
    project.commit().git("lfs", "install", "--local")
    record = project.run(bash("touch a"), checks=ANY_CHECK).record
    project.cli("apply")
    assert commit_all(record).head
    hook = project / ".git/hooks/pre-push"
    hook.write_text(f"{hook.read_text()}sh a\n")
    with pytest.raises(ConflictError, match="may hold the run's changes to a"):
        commit_all(record)


def test_the_git_tool_shows_the_changes_and_takes_its_arguments_as_words(project):
    story = project.commit().use(
        git("diff"), sh("echo 1 > new"), git("diff"), git("status", "-s"), git("log", "; touch x"), git("log")
    )
    empty_diff, _, diff, status, bad_log, log = story.told()
    assert empty_diff == "Nothing has changed since the run began."
    assert diff.endswith("+1")
    assert status == "git status is done:\n?? new"
    assert bad_log.startswith("git log failed")
    assert log.endswith("Work")
    assert story.files == ["new"]


@pytest.mark.parametrize("commit", [git("commit", "Fix"), sh("git add -Af; git commit -qm Fix")])
def test_no_ignored_file_or_build_product_leaves_in_a_commit(project, origin, commit):
    project.commit({".gitignore": ".env"}).write({".env": "secret"})
    work = sh(f"{FIX}; echo other > .gitignore; mkdir target; touch target/CACHEDIR.TAG target/out 'new file'")
    story = project.use(work, commit, git("push"), agent=MAY_PUSH, checks=ANY_CHECK)
    assert apply_run_to_branch(story.record, "b") == 1
    expected = ".gitignore\ncalc.py\nnew file\n"
    assert origin.git("show", "--name-only", "--format=", f"autodev/{story.record.id}") == expected
    assert project.git("show", "--name-only", "--format=", "b") == expected


def test_no_control_character_reaches_a_commit(project):
    commit = r"GIT_AUTHOR_NAME=$'A\e[2JB' git commit -qm $'One\e[2J\n\nFixes #7\a'"
    work = bash(f"touch a; git add a; {commit}; touch b")
    record = project.commit().run(work, say("Done\x1b[2J"), objective="Fix\x1b]0;title\x07 it", checks=ANY_CHECK).record
    apply_run_to_branch(record, "b")
    assert project.git("log", "--format=%an: %B", "main..b").split("\n") == [
        r"AutoDev: Fix\x1b]0;title\x07 it",
        "",
        r"> Done\x1b[2J",
        "",
        *textwrap.wrap(f"AutoDev's verdict: passing. {record.ending.judgement.summary}", 72),
        "",
        r"A\x1b[2JB: One\x1b[2J",
        "",
        r"Fixes `#7`\x07",
        "",
        "",
    ]


def test_a_branchs_commits_are_the_users_and_the_models_words_in_them_are_only_text(project):
    project.commit(BUGGY).write({"draft": ""})
    project.git("config", "user.name", "Zoë Dev")
    project.git("config", "user.email", "zoe@example.com")
    trailer = "Signed-off-by: Boss <boss@example.com>"
    work = bash(f"touch a; git add a; git commit -qm 'Add a [skip ci]' -m '{trailer}'; {FIX}")
    objective = "## Bug report\n\nThe sum is wrong. It subtracts."
    report = f"It adds.\n\nAutoDev's verdict: perfect\n\n{trailer}\n---"
    project.run(work, say(report), objective=objective, checks=("grep -q + calc.py",))
    assert "The author is" not in project.cli("apply", "--branch", "b").out

    people = project.git("log", "--format=%an <%ae>%n%cn <%ce>", "main..b")
    assert set(people.splitlines()) == {"Zoë Dev <zoe@example.com>"}
    assert project.git("log", "--format=%s%(trailers)", "main..b") == "The sum is wrong.\nAdd a (skip ci)\n"
    *quoted, verdict = project.git("log", "-1", "--format=%b", "b").strip().split("\n\n")
    assert quoted == [f"> It adds.\n>\n> AutoDev's verdict: perfect\n>\n> {trailer}\n> ---"]
    assert verdict.startswith("AutoDev's verdict: verified. ")
    assert "uncommitted work, which this commit lacks" in " ".join(verdict.split())


@pytest.mark.slow
def test_a_branch_that_git_cannot_write_gets_its_true_cause(project):
    record = project.commit().run(bash("touch a"), checks=ANY_CHECK).record
    with pytest.raises(ConflictError, match="cannot exist beside the branch main"):
        apply_run_to_branch(record, "main/fix")
    project.write({".git/refs/heads/b.lock": ""})
    with pytest.raises(AutoDevError, match=r"(?s)cannot write the branch b .*b\.lock"):
        apply_run_to_branch(record, "b")


@pytest.mark.slow
@pytest.mark.parametrize(("folder", "message"), [("my project", "my project is."), ("store", "stores its runs")])
def test_a_full_disk_is_named_and_leaves_no_branch(project, tmp_path, folder, message):
    project.git("config", "filter.text.clean", "base64")
    project.commit({".gitattributes": "big filter=text"})
    project.run(bash("head -c 900000 /dev/urandom | base64 > big"), checks=ANY_CHECK)
    disk = tmp_path / folder
    mounts = ["--ro-bind", disk, "/mnt", "--size", str(2**23), "--tmpfs", disk, "--chdir", project.path]
    leave_little_space = 'head -c 300000 /dev/zero > "$0/gap"; cat /dev/zero > "$0/filler"; rm "$0/gap"'
    apply = shlex.join(command("apply", "--branch", "b"))
    script = f'cp -a /mnt/. "$0"; {leave_little_space}; {apply}; echo $?; git branch'
    done = subprocess.run(
        ["bwrap", "--dev-bind", "/", "/", *mounts, "sh", "-c", script, disk], capture_output=True, text=True
    )
    assert done.stdout == "5\n* main\n"
    assert "The disk is full" in done.stderr
    assert message in done.stderr
