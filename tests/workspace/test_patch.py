"""From a repository with work in progress to a patch of the agent's changes alone."""

import os
import shutil
import subprocess

import pytest

from autodev.store.apply import apply_run, undo_run
from support.machine import files_in
from support.project import BUGGY, FIX, Project
from support.script import bash

ANY_CHECK = ("true",)


@pytest.fixture
def dirty_project(project):
    """A project with a staged, an unstaged, a removed and an untracked file."""
    project.commit({"staged": "1\n", "unstaged": "1\n", "removed": "1\n", **BUGGY})
    project.write({"staged": "2\n"}).git("add", "staged")
    (project / "removed").unlink()
    return project.write({"unstaged": "2\n", "untracked": "2\n"})


def working_files(folder):
    return {path: file for path, file in files_in(folder).items() if not path.startswith(".git/")}


def test_the_copy_holds_uncommitted_untracked_and_ignored_files_and_the_history(dirty_project):
    dirty_project.write({".git/info/exclude": "*.db\n", "local.db": "2\n"}).git("tag", "v1")
    (dirty_project / "empty/folder").mkdir(parents=True)
    show = "cat staged unstaged untracked local.db && ls -d empty/* && [ ! -e removed ] && git log --format=%s v1"
    story = dirty_project.run(bash(f"{show}; git branch --show-current; git status --short"), checks=(show,))
    assert story.results == ["[exit code 0]\n2\n2\n2\n2\nempty/folder\nWork\nmain"]
    assert story.evidence["checks"][0]["after"]["status"] == "passed"
    assert story.json["patch"] == ""


@pytest.mark.parametrize("discard", ["git reset --hard; git clean -fd", "git stash -u", "git checkout ."])
def test_discarding_changes_in_the_copy_keeps_the_users_uncommitted_work(dirty_project, discard):
    before = files_in(dirty_project.path)
    story = dirty_project.run(bash(f"echo x > unstaged; {discard}"), bash(FIX), checks=ANY_CHECK)
    assert files_in(dirty_project.path) == before
    apply_run(story.record)
    after = files_in(dirty_project.path)
    assert [path for path in before | after if before.get(path) != after.get(path)] == ["calc.py"]


def test_a_patch_that_does_revert_uncommitted_work_says_so_and_can_be_undone(dirty_project):
    before = files_in(dirty_project.path)
    story = dirty_project.run(bash("git reset --hard HEAD~"), checks=ANY_CHECK)
    assert "uncommitted work of yours: removed, staged, unstaged, untracked" in dirty_project.cli("apply").out
    undo_run(story.record)
    assert files_in(dirty_project.path) == before


def test_an_edit_in_a_submodule_is_in_the_patch(project, tmp_path):
    library = Project(tmp_path / "library").commit({"lib.py": "x = 1\n", ".gitignore": "*.log\n"})
    project.git("submodule", "add", library.path, "vendor/library")
    project.commit().write({"vendor/library/old.log": ""})
    shutil.rmtree(library.path)
    work = "cd vendor/library; sed -i s/1/2/ lib.py; touch new.py new.log; echo x > old.log"
    story = project.run(bash(work), checks=ANY_CHECK)
    assert story.files == ["vendor/library/lib.py", "vendor/library/new.py"]
    apply_run(story.record)
    assert (project / "vendor/library/lib.py").read_text() == "x = 2\n"


def test_a_missing_filter_program_does_not_matter(project):
    project.commit({".gitattributes": "*.bin filter=lfs\n", "big.bin": "a pointer\n", **BUGGY})
    project.write({"big.bin": os.urandom(2**20)})
    project.git("config", "filter.lfs.process", "no-such-program")
    project.git("config", "filter.lfs.required", "true")
    story = project.run(bash(f"git checkout .; touch big.bin; {FIX}"), checks=("grep -q + calc.py",))
    assert story.files == ["calc.py"]
    assert story.verdict == "verified"
    assert list(apply_run(story.record)) == ["calc.py"]


def test_the_patch_reproduces_every_kind_of_change_and_no_generated_file(project, tmp_path):
    project.commit({"gone": "x\n", "old name": "kept\n" * 20, "run.sh": "", "to-dir": "", "to-file/x": "", **BUGGY})
    work = rf"""{FIX}; echo new > text; git add -A; git commit -qm 'Some of it'
        printf '\0\1\377' > binary; printf 'caf\351\n' > latin-1; rm gone; mv 'old name' 'new name'; chmod +x run.sh
        ln -s text link; rm -r to-dir to-file; mkdir to-dir; echo 1 > to-dir/y; echo 2 > to-file"""
    generate = """python3 -m pytest -q; python3 -m venv --without-pip scratch-env; mkfifo pipe
        mkdir -p node_modules/x build/lib pkg.egg-info target/debug
        touch node_modules/x/a.js build/lib/a.py pkg.egg-info/PKG-INFO .coverage main.o
        touch target/{CACHEDIR.TAG,debug/app}"""
    story = project.run(bash(work), bash(generate), checks=ANY_CHECK)
    swapped = ["to-dir", "to-dir/y", "to-file", "to-file/x"]
    assert story.files == sorted(
        ["binary", "calc.py", "gone", "latin-1", "link", "new name", "old name", "run.sh", "text", *swapped]
    )
    assert "rename from old name" in story.json["patch"]

    original = working_files(project.path)
    from_diff = shutil.copytree(project.path, tmp_path / "from-diff")
    subprocess.run(["git", "apply"], cwd=from_diff, input=story.record.patch(), check=True)
    from_json = shutil.copytree(project.path, tmp_path / "from-json")
    subprocess.run(["git", "apply"], cwd=from_json, input=story.json["patch"].encode(), check=True)
    apply_run(story.record)
    assert working_files(from_diff) == working_files(project.path)
    assert working_files(from_json) == working_files(project.path)
    assert (project / "binary").read_bytes() == b"\0\1\xff"
    assert os.readlink(project / "link") == "text"
    assert os.access(project / "run.sh", os.X_OK)

    undo_run(story.record)
    assert working_files(project.path) == original


def test_the_users_git_settings_do_not_shape_the_patch(project, tmp_path, monkeypatch):
    plain = project.commit(BUGGY).run(bash(FIX), checks=ANY_CHECK).record.patch()
    settings = "[diff]\nexternal = false\nnoprefix = true\n[color]\nui = always\n[core]\nautocrlf = true\n"
    (tmp_path / "gitconfig").write_text(settings + "[commit]\ngpgSign = true\n[status]\nshowUntrackedFiles = no\n")
    project.git("config", "diff.context", "0")
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "elsewhere"))
    monkeypatch.setenv("GIT_EXTERNAL_DIFF", "false")
    assert project.run(bash(FIX), checks=ANY_CHECK).record.patch() == plain
    assert plain.startswith(b"diff --git a/calc.py b/calc.py\n")


def test_line_ends_that_git_converts_stay_as_they_are_on_disk(project):
    project.commit({".gitattributes": "* text eol=crlf\n", "a": "1\r\n2\r\n", "b": "1\r\n"})
    story = project.run(bash("git checkout .; sed -i s/1/3/ a"), checks=(r"grep -c $'\r' a b",))
    assert story.files == ["a"]
    assert story.verdict == "passing"
    apply_run(story.record)
    assert (project / "a").read_bytes() == b"3\r\n2\r\n"


def test_a_name_that_is_not_utf8_survives(project):
    name = os.fsdecode(b"caf\xe9")
    project.commit({name: "1\n"}).run(bash("echo 2 > caf*"))
    assert project.cli("show").returncode == 0
    assert project.cli("apply").returncode == 0
    assert (project / name).read_text() == "2\n"


def test_the_patch_outlives_the_users_objects(project):
    project.commit({"deep/er/calc.py": BUGGY["calc.py"], "other/file": "x"})
    story = project.run(bash(f"cd deep/er; {FIX}"), checks=ANY_CHECK)
    patch = story.record.patch()
    shutil.rmtree(project / ".git")
    project.git("init")
    assert story.record.patch() == patch
    assert project.cli("apply").returncode == 0
    assert "a + b" in (project / "deep/er/calc.py").read_text()
