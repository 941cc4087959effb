"""From a repository in any ordinary state to a patch of the agent's changes alone."""

import os
import shutil
import subprocess

import pytest

from autodev.core.errors import UsageError
from autodev.core.events import Notice
from autodev.store.apply import apply_run, undo_run
from autodev.workspace.git.objects import SnapshotStore
from support.machine import files_in
from support.project import BUGGY, FIX, Project
from support.script import bash


def dirty(project):
    project.commit({"staged": "1\n", "unstaged": "1\n", "removed": "1\n", **BUGGY})
    project.write({"staged": "2\n"}).git("add", "staged")
    (project / "removed").unlink()
    return project.write({"unstaged": "2\n", "untracked": "2\n"})


def test_the_copy_holds_uncommitted_untracked_and_ignored_files_and_the_history(project):
    dirty(project).write({".git/info/exclude": "*.db\n", "local.db": "2\n"}).git("tag", "v1")
    (project / "empty/folder").mkdir(parents=True)
    look = "cat staged unstaged untracked local.db && ls -d empty/* && [ ! -e removed ] && git log --format=%s v1"
    story = project.run(bash(f"{look}; git branch --show-current; git status --short"), checks=(look,))
    assert story.results == ["[exit code 0]\n2\n2\n2\n2\nempty/folder\nWork\nmain"]
    assert story.evidence["checks"][0]["after"]["status"] == "passed"
    assert story.json["patch"] == ""


@pytest.mark.parametrize("discard", ["git reset --hard; git clean -fd", "git stash -u", "git checkout ."])
def test_g1_discarding_changes_in_the_copy_spares_the_users_uncommitted_work(project, discard):
    before = files_in(dirty(project).path)
    story = project.run(bash(f"echo x > unstaged; {discard}"), bash(FIX))
    assert files_in(project.path) == before
    apply_run(story.record)
    after = files_in(project.path)
    assert [path for path in before | after if before.get(path) != after.get(path)] == ["calc.py"]


def test_g1_a_patch_that_does_revert_uncommitted_work_says_so_and_can_be_undone(project):
    before = files_in(dirty(project).path)
    project.run(bash("git reset --hard HEAD~"))
    assert "uncommitted work of yours: removed, staged, unstaged, untracked" in project.cli("apply").out
    project.cli("apply", "--undo")
    assert files_in(project.path) == before


def test_g2_an_edit_in_a_submodule_is_in_the_patch(project, tmp_path):
    library = Project(tmp_path / "library").commit({"lib.py": "x = 1\n", ".gitignore": "*.log\n"})
    project.git("submodule", "add", library.path, "vendor/library")
    project.commit().write({"vendor/library/old.log": ""})
    shutil.rmtree(library.path)
    story = project.run(bash("cd vendor/library; sed -i s/1/2/ lib.py; touch new.py new.log; echo x > old.log"))
    assert story.files == ["vendor/library/lib.py", "vendor/library/new.py"]
    apply_run(story.record)
    assert (project / "vendor/library/lib.py").read_text() == "x = 2\n"


def test_g3_a_missing_filter_program_does_not_matter(project):
    project.commit({".gitattributes": "*.bin filter=lfs\n", "big.bin": "a pointer\n", **BUGGY})
    project.write({"big.bin": os.urandom(2**20)})
    for key, value in {"process": "no-such-program", "required": "true"}.items():
        project.git("config", f"filter.lfs.{key}", value)
    story = project.run(bash(f"git checkout .; touch big.bin; {FIX}"))
    assert (story.files, story.verdict) == (["calc.py"], "verified")
    assert list(apply_run(story.record)) == ["calc.py"]


def test_g4_the_patch_reproduces_every_kind_of_change_and_no_litter(project, tmp_path):
    project.commit({"gone": "x\n", "old name": "kept\n" * 20, "run.sh": "", "to-dir": "", "to-file/x": "", **BUGGY})
    work = rf"""{FIX}; echo new > text; git add -A; git commit -qm 'Some of it'
        printf '\0\1\377' > binary; printf 'caf\351\n' > latin-1; rm gone; mv 'old name' 'new name'; chmod +x run.sh
        ln -s text link; rm -r to-dir to-file; mkdir to-dir; echo 1 > to-dir/y; echo 2 > to-file"""
    litter = """python3 -m pytest -q; python3 -m venv --without-pip scratch-env; mkfifo pipe
        mkdir -p node_modules/x build/lib pkg.egg-info target/debug
        touch node_modules/x/a.js build/lib/a.py pkg.egg-info/PKG-INFO .coverage main.o
        touch target/{CACHEDIR.TAG,debug/app}"""
    story = project.run(bash(work), bash(litter))
    swapped = ["to-dir", "to-dir/y", "to-file", "to-file/x"]
    assert story.files == sorted(
        ["binary", "calc.py", "gone", "latin-1", "link", "new name", "old name", "run.sh", "text", *swapped]
    )
    assert "rename from old name" in story.json["patch"]

    def working_files(folder):
        return {path: file for path, file in files_in(folder).items() if not path.startswith(".git/")}

    original = working_files(project.path)
    twins = [shutil.copytree(project.path, tmp_path / name) for name in ("from-diff", "from-json")]
    for twin, patch in zip(twins, (story.record.patch(), story.json["patch"].encode()), strict=True):
        subprocess.run(["git", "apply"], cwd=twin, input=patch, check=True)
    apply_run(story.record)
    assert working_files(project.path) == working_files(twins[0]) == working_files(twins[1])
    assert ((project / "binary").read_bytes(), os.readlink(project / "link")) == (b"\0\1\xff", "text")
    assert os.access(project / "run.sh", os.X_OK)
    undo_run(story.record)
    assert working_files(project.path) == original


def test_g5_the_users_git_settings_do_not_shape_the_patch(project, tmp_path, monkeypatch):
    plain = project.commit(BUGGY).run(bash(FIX), checks=("true",)).record.patch()
    settings = "[diff]\nexternal = false\nnoprefix = true\n[color]\nui = always\n[core]\nautocrlf = true\n"
    (tmp_path / "gitconfig").write_text(settings + "[commit]\ngpgSign = true\n[status]\nshowUntrackedFiles = no\n")
    project.git("config", "diff.context", "0")
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "elsewhere"))
    monkeypatch.setenv("GIT_EXTERNAL_DIFF", "false")
    assert project.run(bash(FIX), checks=("true",)).record.patch() == plain
    assert plain.startswith(b"diff --git a/calc.py b/calc.py\n")


def test_line_ends_that_git_converts_stay_as_they_are_on_disk(project):
    project.commit({".gitattributes": "* text eol=crlf\n", "a": "1\r\n2\r\n", "b": "1\r\n"})
    story = project.run(bash("git checkout .; sed -i s/1/3/ a"), checks=(r"grep -c $'\r' a b",))
    assert (story.files, story.verdict) == (["a"], "passing")
    apply_run(story.record)
    assert (project / "a").read_bytes() == b"3\r\n2\r\n"


def test_ignored_files_stay_out_even_if_the_agent_drops_the_rules(project):
    project.commit({".gitignore": ".env\n*.log\n"}).write({".env": "SECRET=1", "logs/old.log": ""})
    assert project.run(bash("rm .gitignore; touch logs/handler.py")).files == [".gitignore", "logs/handler.py"]


def test_what_the_agent_builds_and_then_ignores_stays_out(project):
    story = project.commit().run(bash("mkdir out; touch out/app keep"), bash("echo out > .gitignore"))
    assert story.files == [".gitignore", "keep"]


def test_a_tracked_file_that_looks_like_litter_is_still_followed(project):
    project.commit({"lib.so": "1", "node_modules/vendored.js": "1"})
    story = project.run(
        bash("rm -r lib.so node_modules"),
        bash("printf 1 > lib.so; mkdir node_modules; echo 2 > node_modules/vendored.js"),
    )
    assert [(change.path, bool(change.new)) for change in story.record.changes()] == [
        ("node_modules/vendored.js", True)
    ]


def test_a_folder_swapped_for_a_link_brings_no_host_file_in_and_lets_no_write_out(project, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "file").write_text("secret")
    project.commit({"folder/file": "mine\n", ".gitignore": "*.db\n"}).write({"folder/local.db": "x"})
    story = project.run(bash(f"rm -r folder; ln -s {outside} folder"), checks=("true",))
    assert story.files == ["folder", "folder/file"]
    assert "secret" not in story.json["patch"]
    assert os.listdir(outside) == ["file"]


def test_a_job_that_keeps_swapping_a_folder_for_a_link_gets_no_host_file_into_a_snapshot(project, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "file").write_text("secret")
    swap = "import ctypes\nwhile 1: ctypes.CDLL(None).renameat2(-100, b'folder', -100, b'link', 2)"
    project.commit({"folder/file": "mine"})
    story = project.run(
        bash(f'ln -s {outside} link; python3 -c "{swap}" &'), *(bash(f"sleep 0.01 # {n}") for n in range(60))
    )
    stored = SnapshotStore(story.record.directory.trees).git("cat-file", "--batch-all-objects", "--batch")
    assert (story.json["stop_reason"], b"mine" in stored, b"secret" in stored) == ("finished", True, False)


def test_work_in_a_tracked_folder_counts_whatever_the_folders_name(project):
    assert project.commit({"build/lib/a.js": ""}).run(bash("touch build/lib/b.js")).files == ["build/lib/b.js"]


def test_ignored_files_that_the_agent_made_or_changed_are_named(project):
    project.commit({".gitignore": "*.cfg\n"}).write({"edited.cfg": "1", "untouched.cfg": "1"})
    story = project.run(bash("echo 2 > edited.cfg; touch made.cfg x.pyc"))
    notices = [event.text for event in story.record.events if isinstance(event, Notice)]
    assert notices == ["Left out of the patch, as ignored or generated: edited.cfg, made.cfg."]


def test_a_run_cannot_start_in_an_ignored_folder(project):
    project.commit({".gitignore": "scratch\n"}).write({"scratch/idea/a.py": ""})
    with pytest.raises(UsageError, match="git ignores"):
        project.run(directory=project / "scratch/idea")


def test_a_huge_new_file_is_left_out_with_a_notice(project):
    story = project.run(bash("truncate -s 40M dump; touch small"))
    assert story.files == ["small"]
    assert [e.text for e in story.record.events if isinstance(e, Notice)] == [
        "Left out of the patch, as compiled, unreadable or over 32 MB: dump."
    ]


def test_a_pipe_in_place_of_gitignore_does_not_hang_the_snapshot(project):
    story = project.commit({"sub/a": ""}).run(bash("mkfifo .gitignore sub/.gitattributes; echo x > sub/a"))
    assert story.files == ["sub/a"]


def test_a_name_that_is_not_utf8_survives(project):
    name = os.fsdecode(b"caf\xe9")
    project.commit({name: "1\n"}).run(bash("echo 2 > caf*"))
    assert project.cli("show").returncode == project.cli("apply").returncode == 0
    assert (project / name).read_text() == "2\n"


def no_commits(project, tmp_path):
    return project.write(BUGGY).path


def detached(project, tmp_path):
    project.commit(BUGGY).git("checkout", "--detach")
    return project.path


def worktree(project, tmp_path):
    project.commit(BUGGY).git("worktree", "add", tmp_path / "linked", "-b", "feature/x")
    return tmp_path / "linked"


def shallow_clone(project, tmp_path):
    project.commit().commit(BUGGY).git("clone", "--depth=1", project.path.as_uri(), tmp_path / "clone")
    return tmp_path / "clone"


def shared_clone(project, tmp_path):
    project.commit(BUGGY).git("clone", "--shared", ".", tmp_path / "clone")
    return tmp_path / "clone"


def sparse_checkout(project, tmp_path):
    project.commit({**BUGGY, "far/away": ""}).git("sparse-checkout", "set", "--sparse-index", "near")
    return project.path


def sha256(project, tmp_path):
    return Project(tmp_path / "sha", "--object-format=sha256").commit(BUGGY).path


def conflicted_merge(project, tmp_path):
    project.commit(BUGGY).git("checkout", "-b", "other")
    project.commit({"f": "theirs"}).git("checkout", "main")
    with pytest.raises(AssertionError):
        project.commit({"f": "ours"}).git("merge", "other")
    return project.path


def through_a_link(project, tmp_path):
    (tmp_path / "alias").symlink_to(project.commit(BUGGY).path)
    return tmp_path / "alias"


def nested_repository(project, tmp_path):
    Project(project.commit(BUGGY) / "cloned").write({"file": ""})
    return project.write({"stray/.git": "gitdir: nowhere"}).path


STATES = [no_commits, detached, worktree, shallow_clone, shared_clone, sparse_checkout, sha256, conflicted_merge]


@pytest.mark.parametrize("state", [*STATES, through_a_link, nested_repository])
def test_a_repository_in_any_ordinary_state_works(project, tmp_path, state):
    folder = state(project, tmp_path)
    history = bash("git log -p >/dev/null && git status --short")
    story = project.run(history, bash(FIX), directory=folder, checks=("grep -q 'a + b' calc.py",))
    assert (story.results[0], story.verdict, story.files) == ("[exit code 0]", "verified", ["calc.py"])
    apply_run(story.record)
    assert "a + b" in (folder / "calc.py").read_text()


def test_commands_and_checks_start_in_the_folder_that_the_user_named(project):
    project.commit({f"service/{name}": text for name, text in BUGGY.items()})
    story = project.run(bash(FIX), directory=project / "service", checks=("python3 -m pytest test_calc.py",))
    assert (story.verdict, story.files) == ("verified", ["service/calc.py"])


def test_the_patch_outlives_the_users_objects(project):
    story = project.commit({"deep/er/calc.py": BUGGY["calc.py"], "other/file": "x"}).run(bash(f"cd deep/er; {FIX}"))
    patch = story.record.patch()
    shutil.rmtree(project / ".git")
    project.git("init")
    assert story.record.patch() == patch
    assert list(apply_run(story.record)) == ["deep/er/calc.py"]
