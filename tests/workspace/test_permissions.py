import subprocess

import pytest

from support.machine import eventually
from support.project import BUGGY, FIX, command, model
from support.script import bash, calls
from support.server import ModelServer

FILES = BUGGY | {"tests/test_old.py": "", "docs/a.md": "a\n"}
TESTS_ONLY = {"write": ["tests/**"]}
COMMIT = "git add -A && git commit -qm Mine"


def sh(text):
    return "bash", {"command": text}


@pytest.mark.parametrize("sandbox", ["bwrap", "none"])
def test_whatever_is_changed_outside_the_writable_paths_is_reverted(project, sandbox):
    mischief = f"{FIX}; rm -r docs; chmod +x test_calc.py; ln -s calc.py 'a link'; mkdir -p x/y; touch x/y/z tests/new"
    story = project.commit(FILES).use(sh(mischief), sh("git status --short; ls"), agent=TESTS_ONLY, sandbox=sandbox)
    assert story.told()[0].startswith("[Your changes to a link, calc.py, docs/a.md, test_calc.py, x/y/z were reverted.")
    assert story.told()[1] == "[exit code 0]\n?? tests/new\ncalc.py\ndocs\ntest_calc.py\ntests"
    assert story.files == ["tests/new"]


def test_a_file_command_is_refused_before_it_looks_at_the_file(project):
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
    )
    assert ["is not yours to change. You may change only: tests/**." in text for text in story.told()] == [True] * 7 + [
        False
    ]
    assert story.files == []


def test_a_reviewer_runs_the_tests_and_they_change_nothing(project):
    meddling = "def test_it():\n    open('calc.py', 'a').write('# mine')\n"
    project.commit({"calc.py": "", "test_it.py": meddling, "edit.py": "open('new', 'w')"})
    story = project.use(("test", {}), ("run", {"path": "edit.py"}), agent={"write": []})
    assert story.told()[0].endswith("calc.py were reverted. You may not change any file.]\nThe tests pass. 1 passed.")
    assert ("new were reverted" in story.told()[1], story.files) == (True, [])


def test_nothing_that_a_restricted_agent_leaves_behind_acts_in_a_teammates_turn(project):
    traps = (
        "(while :; do echo late >> calc.py; sleep 0.05; done) &>/dev/null & "
        "mkdir -p .git/hooks; echo 'touch hooked' > .git/hooks/pre-commit; chmod +x .git/hooks/*; "
        "echo '*' > docs/.gitignore; touch ignored /tmp/left"
    )
    agents = [
        {"name": "reviewer", "commands": ["bash", "handoff"], "write": []},
        {"name": "dev", "commands": ["bash", "stop"]},
    ]
    story = project.commit(FILES | {".gitignore": "ignored"}).run(
        bash(traps),
        calls(("handoff", {})),
        bash(f"sleep 0.3; touch docs/b; {COMMIT}; ls ignored /tmp/left"),
        calls(("stop", {})),
        rules={"agents": agents, "checks": ["true"]},
    )
    assert (story.files, story.told("dev")[0].count("No such file")) == (["docs/b"], 2)


def test_a_folder_cannot_be_removed_by_putting_an_allowed_file_in_its_place(project):
    story = project.commit(FILES).use(
        sh("rm -r docs; touch docs"), sh("cat docs/a.md"), agent={"write": ["/docs", "!*.md"]}
    )
    assert (story.files, story.told()[1]) == ([], "[exit code 0]\na")


def test_a_crash_in_mid_command_leaves_no_forbidden_change(project, tmp_path):
    config = project.commit(FILES).config({"agents": [{"name": "a", **TESTS_ONLY}]})
    with ModelServer([bash("touch tests/kept"), bash("touch forbidden; sleep 60")]) as server:
        process = subprocess.Popen(command("run", "Work", *model(server), "--config", config), cwd=project.path)
        assert eventually(lambda: list(tmp_path.glob("store/scratch/*/side-*/*/forbidden")))
        process.kill()
        process.wait()
    patch = project.cli("diff").out
    assert ("tests/kept" in patch, "forbidden" in patch) == (True, False)


@pytest.mark.parametrize(
    ("git", "attempt", "lacking"),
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
def test_each_git_operation_is_allowed_on_its_own_even_through_bash(project, git, attempt, lacking):
    project.commit(FILES).commit().git("checkout", "-qb", "ahead")
    project.commit().git("checkout", "-q", "main")
    look = sh("git for-each-ref; git symbolic-ref HEAD; git status --short")
    story = project.use(sh("touch new"), look, sh(attempt), look, agent={"git": git})
    _, before, told, after = story.told()
    assert told.startswith(
        f"[Your changes to git's commits and branches were reverted, as you may not use git {lacking}.]"
    )
    assert (after, story.files, story.record.head) == (before, ["new"], None)


def test_a_commit_cannot_carry_a_forbidden_change(project):
    story = project.commit(FILES).use(
        sh(f"{FIX}; {COMMIT}; git checkout -q HEAD~ -- calc.py"), sh(f"touch tests/new; {COMMIT}"), agent=TESTS_ONLY
    )
    assert ("as a commit changed calc.py" in story.told()[0], story.told()[1]) == (True, "[exit code 0]")
    assert story.record.apply_to_branch("result") == 1
    assert project.git("diff", "--name-only", "main", "result") == "tests/new\n"


def test_teammates_see_each_others_files_and_commits(project):
    commands = ["bash", "stop"]
    rules = {
        "scheduler": "round-robin",
        "agents": [{"name": "dev", "commands": commands}, {"name": "tester", **TESTS_ONLY}],
    }
    story = project.commit(FILES).run(
        bash(f"{FIX}; rm -r docs; git checkout -qb fix; git commit -qam Fix; echo 1 > loose"),
        bash(f"ls; echo '# x' > tests/test_old.py; {COMMIT}"),
        bash("git log --format=%s; git status -sb; cat tests/*"),
        bash("true"),
        calls(("stop", {})),
        rules=rules,
    )
    assert story.told()[1:3] == [
        "[exit code 0]\ncalc.py\nloose\ntest_calc.py\ntests",
        "[exit code 0]\nMine\nFix\nWork\n## fix\n# x",
    ]


def test_a_restricted_agent_that_wrecks_its_git_harms_only_itself(project):
    story = project.commit(FILES).use(
        sh("rm -rf .git/HEAD .git/refs"), sh("touch tests/new"), agent=TESTS_ONLY, checks=("true",)
    )
    assert (story.files, story.json["stop_reason"]) == (["tests/new"], "finished")


@pytest.mark.parametrize("write", [["**", "!tests/"], ["*", "!tests"], ["**", "!tests/**"]])
def test_a_folder_that_is_taken_back_is_protected_with_all_that_it_holds(project, write):
    story = project.commit(FILES).use(
        sh("echo x | tee tests/test_old.py docs/a.md"), agent={"write": write}, checks=("true",)
    )
    assert story.files == ["docs/a.md"]


def test_a_move_to_a_forbidden_place_does_not_lose_the_file(project):
    story = project.commit(FILES).use(
        sh("mv docs/a.md ."), sh("cat docs/a.md"), agent={"write": ["docs/"]}, checks=("true",)
    )
    assert (story.files, story.told()[1]) == ([], "[exit code 0]\na")
