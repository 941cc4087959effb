"""An agent changes only the paths and the history that its permissions allow, whatever commands it runs."""

import subprocess

import pytest

from autodev.store.branch import apply_run_to_branch
from autodev.workspace.permissions import Permissions
from support.machine import eventually
from support.project import BUGGY, FIX, command, model
from support.script import bash, calls
from support.server import ModelServer

FILES = BUGGY | {"tests/test_old.py": "", "docs/a.md": "a\n"}
TESTS_ONLY = {"write": ["tests/**"]}
COMMIT = "git add -A && git commit -qm Mine"
ANY_CHECK = ("true",)


def sh(text):
    return "bash", {"command": text}


@pytest.mark.parametrize("sandbox", ["bwrap", "none"])
def test_whatever_is_changed_outside_the_writable_paths_is_reverted(project, sandbox):
    work = f"{FIX}; rm -r docs; chmod +x test_calc.py; ln -s calc.py 'a link'; mkdir -p x/y; touch x/y/z tests/new"
    story = project.commit(FILES).use(
        sh(work), sh("git status --short; ls"), agent=TESTS_ONLY, sandbox=sandbox, checks=ANY_CHECK
    )
    assert story.told()[0].startswith("[Your changes to a link, calc.py, docs/a.md, test_calc.py, x/y/z were reverted.")
    assert story.told()[1] == "[exit code 0]\n?? tests/new\ncalc.py\ndocs\ntest_calc.py\ntests"
    assert story.files == ["tests/new"]


def test_a_file_command_is_refused_before_it_reads_the_file(project):
    (project.commit(FILES) / "tests/link.py").symlink_to("../calc.py")
    story = project.use(
        ("write", {"path": "calc.py", "content": "", "lines": "90-99"}),
        ("write", {"path": "tests/link.py", "content": ""}),
        ("write-new", {"path": "tests/../new.py", "content": ""}),
        ("edit", {"path": "calc.py", "old": "-", "new": "+"}),
        ("insert", {"path": "calc.py", "line": 0, "content": "x"}),
        ("delete", {"path": "calc.py"}),
        ("str_replace_editor", {"command": "create", "path": str(project / "calc.py"), "file_text": ""}),
        ("write", {"path": "/tmp/scratch", "content": ""}),
        agent=TESTS_ONLY,
        checks=ANY_CHECK,
    )
    refusal = "is not yours to change. You may change only: tests/**."
    *in_repository, outside_repository = story.told()
    assert len(in_repository) == 7
    for output in in_repository:
        assert refusal in output
    assert refusal not in outside_repository
    assert story.files == []


def test_a_reviewer_runs_the_tests_and_they_change_nothing(project):
    test_that_writes = "def test_it():\n    open('calc.py', 'a').write('# mine')\n"
    project.commit({"calc.py": "", "test_it.py": test_that_writes, "edit.py": "open('new', 'w')"})
    story = project.use(("test", {}), ("run", {"path": "edit.py"}), agent={"write": []})
    assert story.told()[0].endswith("calc.py were reverted. You may not change any file.]\nThe tests pass. 1 passed.")
    assert "new were reverted" in story.told()[1]
    assert story.files == []


def test_nothing_that_a_restricted_agent_leaves_behind_acts_in_a_teammates_turn(project, tmp_path):
    traps = (
        "(while :; do echo late >> calc.py; sleep 0.02; done) &>/dev/null & "
        "mkdir -p .git/hooks; echo 'touch hooked' > .git/hooks/pre-commit; chmod +x .git/hooks/*; "
        "echo '*' > docs/.gitignore; touch ignored /tmp/left"
    )

    def commit_after_the_job_has_written():
        [reviewers_file] = tmp_path.glob("store/scratch/*/side-*/*/calc.py")
        size = reviewers_file.stat().st_size
        assert eventually(lambda: reviewers_file.stat().st_size > size)
        return bash(f"touch docs/b; {COMMIT}; ls ignored /tmp/left")

    agents = [
        {"name": "reviewer", "commands": ["bash", "handoff"], "write": []},
        {"name": "dev", "commands": ["bash", "stop"]},
    ]
    story = project.commit(FILES | {".gitignore": "ignored"}).run(
        bash(traps),
        calls(("handoff", {})),
        commit_after_the_job_has_written,
        calls(("stop", {})),
        rules={"agents": agents, "checks": ["true"]},
    )
    assert story.files == ["docs/b"]
    assert story.told("dev")[0].count("No such file") == 2


def test_a_folder_cannot_be_removed_by_putting_an_allowed_file_in_its_place(project):
    story = project.commit(FILES).use(
        sh("rm -r docs; touch docs"), sh("cat docs/a.md"), agent={"write": ["/docs", "!*.md"]}, checks=ANY_CHECK
    )
    assert story.files == []
    assert story.told()[1] == "[exit code 0]\na"


def test_a_move_to_a_forbidden_path_does_not_lose_the_file(project):
    story = project.commit(FILES).use(
        sh("mv docs/a.md ."), sh("cat docs/a.md"), agent={"write": ["docs/"]}, checks=ANY_CHECK
    )
    assert story.files == []
    assert story.told()[1] == "[exit code 0]\na"


@pytest.mark.parametrize("write", [("**", "!tests/"), ("*", "!tests"), ("**", "!tests/**")])
def test_a_folder_that_is_excluded_is_protected_with_all_that_it_holds(write):
    permissions = Permissions(write, git=())
    assert permissions.may_write("docs/a.md")
    assert not permissions.may_write("tests/test_old.py")


def test_a_crash_in_mid_command_leaves_no_forbidden_change(project, tmp_path):
    config = project.commit(FILES).config({"agents": [{"name": "a", **TESTS_ONLY}], "checks": ["true"]})
    with (
        ModelServer([bash("touch tests/kept"), bash("touch forbidden; sleep 60")]) as server,
        subprocess.Popen(command("run", "Work", *model(server), "--config", config), cwd=project.path) as process,
    ):
        try:
            assert eventually(lambda: list(tmp_path.glob("store/scratch/*/side-*/*/forbidden")))
        finally:
            process.kill()
    patch = project.cli("diff").out
    assert "tests/kept" in patch
    assert "forbidden" not in patch


@pytest.mark.parametrize(
    ("allowed", "attempt", "denied"),
    [
        (["log"], COMMIT, "commit"),
        (["merge", "branch"], "git update-ref HEAD $(git commit-tree -p HEAD -m Mine HEAD^{tree})", "commit"),
        (["branch"], f"git checkout -q --detach && {COMMIT}", "commit"),
        (["branch"], "git reset -q HEAD~", "commit"),
        (["commit"], "git checkout -qb mine", "branch"),
        (["commit"], "git tag mine", "branch"),
        (["commit"], "git merge -q --no-ff ahead", "merge"),
        (["commit"], "git merge -q ahead", "merge"),
    ],
)
def test_each_git_operation_needs_its_permission_even_through_bash(project, allowed, attempt, denied):
    project.commit().commit().git("checkout", "-qb", "ahead")
    project.commit().git("checkout", "-q", "main")
    show_state = "git for-each-ref; git symbolic-ref HEAD; git status --short"
    story = project.use(sh(f"touch new; {show_state}"), sh(attempt), sh(show_state), agent={"git": allowed})
    state_before, output, state_after = story.told()
    assert output.startswith(
        f"[Your changes to git's commits and branches were reverted, as you may not use git {denied}.]"
    )
    assert state_after == state_before
    assert story.files == ["new"]
    assert story.record.head is None


def test_a_commit_cannot_carry_a_forbidden_change(project):
    story = project.commit(FILES).use(
        sh(f"{FIX}; {COMMIT}; git checkout -q HEAD~ -- calc.py"),
        sh(f"touch tests/new; {COMMIT}"),
        agent=TESTS_ONLY,
        checks=ANY_CHECK,
    )
    assert "as a commit changed calc.py" in story.told()[0]
    assert story.told()[1] == "[exit code 0]"
    assert apply_run_to_branch(story.record, "result") == 1
    assert project.git("diff", "--name-only", "main", "result") == "tests/new\n"


def test_teammates_see_each_others_files_and_commits(project):
    rules = {
        "scheduler": "round-robin",
        "agents": [{"name": "dev", "commands": ["bash", "stop"]}, {"name": "tester", **TESTS_ONLY}],
    }
    story = project.commit(FILES).run(
        bash(f"{FIX}; rm -r docs; git checkout -qb fix; git commit -qam Fix; echo 1 > loose"),
        bash(f"ls; echo '# x' > tests/test_old.py; {COMMIT}"),
        bash("git log --format=%s; git status -sb; cat tests/*"),
        bash("true"),
        calls(("stop", {})),
        rules=rules,
        checks=ANY_CHECK,
    )
    assert story.told()[1] == "[exit code 0]\ncalc.py\nloose\ntest_calc.py\ntests"
    assert story.told()[2] == "[exit code 0]\nMine\nFix\nWork\n## fix\n# x"


def test_a_restricted_agent_that_destroys_its_git_harms_only_itself(project):
    story = project.commit(FILES).use(
        sh("rm -rf .git/HEAD .git/refs"), sh("touch tests/new"), agent=TESTS_ONLY, checks=ANY_CHECK
    )
    assert story.files == ["tests/new"]
    assert story.json["stop_reason"] == "finished"
