"""Exported commits hold what `git add` would store in the user's checkout, or are refused."""

import codecs
import shutil
import subprocess

import pytest

from autodev.core.errors import ConflictError
from autodev.store.branch import apply_run_to_branch
from support.machine import files_in, require
from support.project import Project
from support.script import bash

LINES = "".join(f"secret {letter}\n" for letter in "abcdefghij")
EDITED = LINES.replace("j", "agent")
EDIT = "sed -i s/j/agent/"
ROT13 = "tr a-z n-za-m"
ATTRIBUTES = "*.enc filter=crypt\n"
slow = pytest.mark.slow


def encrypted(text):
    return codecs.encode(text, "rot13")


def run(project, command):
    return project.run(bash(command), checks=("true",)).record


def stored(project, name):
    return subprocess.run(["git", "show", name], cwd=project.path, capture_output=True, check=True).stdout


def all_objects(project):
    command = ["git", "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.run(command, cwd=project.path, capture_output=True, check=True).stdout


def assert_refused(project, record, message):
    before = all_objects(project)
    with pytest.raises(ConflictError, match=message):
        apply_run_to_branch(record, "b")
    assert project.git("branch", "--list", "b") == ""
    assert all_objects(project) == before


def add_remote(project):
    remote = Project(project.path.parent / "origin.git", "--bare")
    project.git("remote", "add", "origin", remote.path.as_uri())
    project.git("push", "-q", "origin", "main")
    return remote


@pytest.fixture
def vault(project):
    """A project whose `*.enc` files are encrypted by one of its own scripts."""
    project.git("config", "filter.crypt.clean", "sh tools/crypt.sh")
    project.git("config", "filter.crypt.smudge", "sh tools/crypt.sh")
    return project.commit(
        {".gitattributes": ATTRIBUTES, "tools/crypt.sh": ". tools/lib.sh\n", "tools/lib.sh": ROT13, "old.enc": LINES}
    )


def test_every_commit_holds_filtered_files_and_exporting_twice_gives_the_same(vault):
    record = run(
        vault, f"echo secret > new.enc; git add -A; git commit -qm One; echo secret2 > new.enc; {EDIT} old.enc"
    )
    before = {path: file for path, file in files_in(vault.path).items() if not path.startswith(".git/objects")}
    assert apply_run_to_branch(record, "b") == 2
    assert vault.git("show", "b~:new.enc") == encrypted("secret\n")
    assert vault.git("show", "b:new.enc") == encrypted("secret2\n")
    assert vault.git("show", "b:old.enc") == encrypted(EDITED)
    assert b"secret" not in all_objects(vault)
    assert before.items() <= files_in(vault.path).items()
    apply_run_to_branch(record, "again")
    assert vault.git("rev-parse", "again") == vault.git("rev-parse", "b")


def test_the_agents_push_sends_no_clear_text(vault):
    remote = add_remote(vault)
    story = vault.use(
        ("bash", {"command": f"echo secret > new.enc; {EDIT} old.enc"}),
        ("git", {"operation": "commit", "args": "Add"}),
        ("git", {"operation": "push"}),
        agent={"git": ["commit", "push"]},
        checks=("true",),
    )
    assert remote.git("show", f"autodev/{story.record.id}:new.enc") == encrypted("secret\n")
    assert b"secret" not in all_objects(remote)


def test_uncommitted_work_in_a_filtered_file_is_left_out(vault):
    vault.write({"old.enc": LINES.replace("a", "mine")})
    apply_run_to_branch(run(vault, f"{EDIT} old.enc"), "b")
    assert vault.git("show", "b:old.enc") == encrypted(EDITED)


@slow
@pytest.mark.parametrize("work", [f"{EDIT} old.enc", "mv old.enc moved.enc"])
def test_a_change_that_needs_uncommitted_work_in_a_filtered_file_is_refused(vault, work):
    vault.write({"old.enc": LINES.replace("j", "j mine")})
    assert_refused(vault, run(vault, work), "old.enc build on work that was not committed")


@slow
def test_a_file_is_filtered_under_its_new_name(vault):
    vault.commit({"plain": "text\n"})
    apply_run_to_branch(run(vault, "mv old.enc moved.enc; mv plain plain.enc"), "b")
    assert vault.git("rev-parse", "b:moved.enc") == vault.git("rev-parse", "main:old.enc")
    assert vault.git("show", "b:plain.enc") == encrypted("text\n")
    assert vault.git("ls-tree", "b", "old.enc", "plain") == ""


@pytest.mark.parametrize(
    "work",
    [
        f"mv old.enc open; {EDIT} open",
        pytest.param("cp old.enc open", marks=slow),
        f"cp old.enc open; {EDIT} open",
    ],
)
def test_a_filtered_files_content_under_an_unfiltered_name_is_refused(vault, work):
    assert_refused(vault, run(vault, work), r'open would hold the content of \w+.enc without the git filter "crypt"')


def test_a_filtered_file_that_is_moved_onto_a_tracked_file_is_refused(vault):
    vault.commit({"notes": "old\n"})
    assert_refused(vault, run(vault, "mv old.enc notes; echo y >> notes"), "notes would hold the content of old.enc")


def test_lines_that_many_filtered_files_share_with_an_open_file_are_no_secret(project):
    header = "# Copyright the authors, under the usual licence\n"
    project.git("config", "filter.crypt.clean", "cat")
    modules = {f"{number}.enc": f"{header}key{number}\n" for number in range(30)}
    project.commit({".gitattributes": ATTRIBUTES, "open": header, **modules})
    assert apply_run_to_branch(run(project, "cp open new; echo a | tee -a new open 1.enc"), "b") == 1


@pytest.mark.parametrize(
    ("work", "attributes", "message"),
    [
        ("echo secret > new.enc", "", 'new.enc has the git filter "crypt" by the .gitattributes of the run'),
        ("echo secret > new.enc", "*.enc filter=other\n", 'new.enc has the git filter "crypt"'),
        (f"cp old.enc open; {EDIT} open", "", "open would hold the content of old.enc"),
    ],
)
def test_a_switch_to_a_branch_without_the_filter_exposes_nothing(vault, work, attributes, message):
    record = run(vault, work)
    vault.git("config", "filter.other.clean", "cat")
    vault.git("checkout", "-qb", "other")
    vault.commit({".gitattributes": attributes})
    assert_refused(vault, record, message)


def test_a_file_is_not_stored_in_clear_beside_committed_attributes_that_filter_it(vault):
    vault.write({".gitattributes": ""})
    assert_refused(vault, run(vault, "echo secret > new.enc"), 'new.enc has the git filter "crypt"')


def test_a_filter_that_cannot_clean_is_refused(vault):
    record = run(vault, f"{EDIT} old.enc")
    for setting in (("filter.crypt.clean", ""), ("--unset", "filter.crypt.clean"), ("filter.crypt.process", "")):
        vault.git("config", *setting)
        assert_refused(vault, record, "clean or process command is missing or empty")


@slow
def test_an_earlier_commit_that_holds_a_filtered_file_in_clear_is_refused(vault):
    steps = bash("seq 99 > open; git add -A; git commit -qm One"), bash("mv open new.enc; echo >> new.enc")
    assert_refused(vault, vault.run(*steps, checks=("true",)).record, "open would hold the content of new.enc")


@slow
def test_what_a_merge_brings_in_is_not_filtered_twice(vault):
    vault.git("checkout", "-q", "-b", "other")
    vault.commit({"theirs.enc": "secret\n"}).git("checkout", "-q", "main")
    side = "git checkout -qb side; echo secret > side.enc; git add -A; git commit -qm Side; git checkout -q main"
    apply_run_to_branch(run(vault, f"{side}; git merge -q --no-ff side -m One; git merge -q other -m Two"), "b")
    assert vault.git("show", "b:theirs.enc") == encrypted("secret\n")
    assert vault.git("show", "b:side.enc") == encrypted("secret\n")


@pytest.mark.parametrize(
    "work",
    [
        "mkdir sub; echo '*.enc -filter' > sub/.gitattributes; echo secret > sub/new.enc",
        pytest.param("rm .gitattributes", marks=slow),
        pytest.param("echo '[attr]open !filter' >> .gitattributes", marks=slow),
        pytest.param("echo 'old.enc plain' >> .gitattributes", marks=slow),
        pytest.param("echo > .gitattributes; git commit -qam One; git checkout HEAD~ .gitattributes", marks=slow),
    ],
)
def test_a_change_of_which_files_are_filtered_is_refused(vault, work):
    vault.commit({".gitattributes": f"[attr]plain -filter\n{ATTRIBUTES}"})
    assert_refused(vault, run(vault, work), "change which files go through a git filter")


@slow
def test_other_changes_of_attributes_take_effect(vault):
    apply_run_to_branch(run(vault, r"echo '*.txt text' >> .gitattributes; printf 'a\r\n' > a.txt"), "b")
    assert stored(vault, "b:a.txt") == b"a\n"


@pytest.mark.parametrize(
    ("script", "message"),
    [
        pytest.param("tools/crypt.sh", 'changes tools/crypt.sh, which the git filter "crypt" uses', marks=slow),
        ("tools/lib.sh", "your files may hold the run's changes to new.enc, tools/lib.sh"),
    ],
)
def test_a_script_of_the_agents_does_not_run_even_after_the_patch_is_applied(vault, tmp_path, script, message):
    record = run(vault, f"echo 'touch {tmp_path}/marker; cat' > {script}; echo secret > new.enc")
    vault.write({path: record.trees.git("show", f"{record.tree}:{path}") for path in (script, "new.enc")})
    assert_refused(vault, record, message)
    assert not (tmp_path / "marker").exists()


@slow
@pytest.mark.parametrize("command", ['sh "$(git rev-parse --show-toplevel)/tools/crypt.sh"', "sh link", "sh $PWD/link"])
def test_a_filters_script_is_known_however_the_command_names_it(vault, command):
    (vault / "link").symlink_to("tools/crypt.sh")
    vault.git("config", "filter.crypt.clean", command)
    vault.git("config", "--unset", "filter.crypt.smudge")
    assert_refused(vault, run(vault, "echo cat > tools/crypt.sh"), "changes tools/crypt.sh")


@slow
def test_a_change_of_a_file_that_configures_a_filter_is_refused(vault):
    vault.commit({"team.config": '[filter "other"]\nclean = cat\n'})
    vault.git("config", "include.path", "../team.config")
    assert_refused(vault, run(vault, "sed -i s/cat/tac/ team.config"), "changes team.config")


@slow
def test_a_filter_runs_the_users_version_of_a_script_that_it_loads(vault):
    apply_run_to_branch(run(vault, "echo cat > tools/lib.sh; echo secret > new.enc"), "b")
    assert vault.git("show", "b:new.enc") == encrypted("secret\n")


def test_a_filter_that_fails_or_is_missing_is_an_error_although_it_is_not_required(vault):
    record = run(vault, f"{EDIT} old.enc")
    vault.git("config", "filter.crypt.clean", "echo No key >&2; exit 1")
    assert_refused(vault, record, "cannot convert old.enc with the filter crypt: No key")
    vault.git("config", "filter.crypt.clean", f"{ROT13} < %f")
    assert_refused(vault, record, "did not read its input")
    vault.git("config", "--remove-section", "filter.crypt")
    assert_refused(vault, record, 'old.enc needs the git filter "crypt", which is not set up')


@slow
def test_a_filter_that_stores_something_new_each_time_gives_new_commits(project):
    project.git("config", "filter.crypt.clean", f"date +%N; {ROT13}")
    project.git("config", "filter.crypt.smudge", f"sed 1d | {ROT13}")
    project.commit({".gitattributes": ATTRIBUTES, "old.enc": LINES, "other.enc": "other\n"})
    record = run(project, f"{EDIT} old.enc; mv other.enc moved.enc")
    apply_run_to_branch(record, "b")
    assert project.git("cat-file", "--filters", "b:old.enc") == EDITED
    with pytest.raises(ConflictError, match="holds other commits"):
        apply_run_to_branch(record, "b")


@pytest.mark.parametrize(
    "settings",
    [{"core.autocrlf": "true", "core.fileMode": "false", "core.symlinks": "false"}, pytest.param({}, marks=slow)],
)
def test_the_tree_is_the_one_that_git_add_makes(project, settings):
    (project / "link").symlink_to("a")
    project.commit({"stored-with-crlf.auto": "a\r\n", "script": "a\n"})
    for key, value in settings.items():
        project.git("config", key, value)
    attributes = "*.bat eol=crlf\n*.auto text=auto\n*.c ident\n*.wide working-tree-encoding=UTF-16LE\n"
    project.commit({".gitattributes": attributes, "a.bat": "a\r\n", "a.c": "$Id$\n", "a.wide": b"a\0\n\0"})
    for name in ("a.c", "link"):
        (project / name).unlink()
        project.git("checkout", name)
    work = (
        r"printf 'b\r\n' | tee -a a.bat new.bat stored-with-crlf.auto new.auto plain; echo b >> a.c; "
        r"printf 'b\0\n\0' >> a.wide; chmod +x script plain; rm link; printf b > link; ln -s a new-link"
    )
    apply_run_to_branch(run(project, work), "b")
    subprocess.run(["bash", "-c", work], cwd=project.path, check=True, capture_output=True)
    project.git("add", "-A")
    assert project.git("diff", "--cached", "--raw", "b") == ""


@slow
def test_a_file_that_is_not_in_its_declared_encoding_is_refused(project):
    project.commit({".gitattributes": "*.wide working-tree-encoding=UTF-16\n"})
    assert_refused(project, run(project, "echo narrow > a.wide"), "cannot convert a.wide as your attributes")


@slow
def test_git_lfs_stores_and_uploads_whole_files(project):
    require(shutil.which("git-lfs"), "git-lfs")
    project.git("lfs", "install", "--local")
    project.commit({".gitattributes": "*.bin filter=lfs -text\n", "small.bin": "1\n"})
    remote = add_remote(project)
    story = project.use(
        ("bash", {"command": "seq 9999 > small.bin"}),
        ("git", {"operation": "commit", "args": "Grow"}),
        ("git", {"operation": "push"}),
        agent={"git": ["commit", "push"]},
        checks=("true",),
    )
    content = "".join(f"{number}\n" for number in range(1, 10000))
    apply_run_to_branch(story.record, "b")
    assert project.git("show", "b:small.bin").startswith("version https://git-lfs")
    assert project.git("cat-file", "--filters", "b:small.bin") == content
    assert content in [path.read_text() for path in remote.path.glob("lfs/objects/*/*/*")]


@pytest.fixture
def sparse(project, tmp_path):
    """A clone that has neither the files nor the objects of the folder `far`, where `*.enc` is filtered."""
    project.commit({"near/a": "a\n", "far/b": "b\n", "far/.gitattributes": ATTRIBUTES})
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("clone", "-q", "--sparse", "--filter=blob:none", project.path.as_uri(), tmp_path / "clone")
    clone = Project(tmp_path / "clone")
    clone.git("sparse-checkout", "set", "near")
    clone.git("config", "filter.crypt.clean", ROT13)
    return clone


def test_a_sparse_partial_clone_gets_its_branch_with_the_attributes_that_are_not_checked_out(sparse):
    apply_run_to_branch(run(sparse, "echo b >> near/a; mkdir far; echo secret > far/new.enc"), "b")
    assert sparse.git("diff", "--name-status", "main", "b") == "A\tfar/new.enc\nM\tnear/a\n"
    assert sparse.git("show", "b:far/new.enc") == encrypted("secret\n")


@slow
def test_overwriting_a_file_outside_the_sparse_checkout_is_refused(sparse):
    with pytest.raises(ConflictError, match="outside your sparse checkout"):
        apply_run_to_branch(run(sparse, "mkdir far; echo c > far/b"), "b")


@pytest.fixture
def with_submodule(project, tmp_path):
    library = Project(tmp_path / "library").commit({"a": "a\n"})
    project.git("submodule", "-q", "add", library.path, "sub")
    return project.commit()


@pytest.mark.parametrize(
    "work", ["echo b >> sub/a", pytest.param("rm sub/a", marks=slow), pytest.param("touch sub/new", marks=slow)]
)
def test_a_change_inside_a_submodule_is_refused_as_that(with_submodule, work):
    assert_refused(with_submodule, run(with_submodule, work), "is in the submodule sub")


@slow
def test_a_committed_file_of_a_submodule_can_be_copied_out(with_submodule):
    apply_run_to_branch(run(with_submodule, "cp sub/a copy"), "b")
    assert with_submodule.git("diff", "--name-status", "main", "b") == "A\tcopy\n"
