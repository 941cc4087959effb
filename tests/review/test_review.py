"""`autodev review`, on real branches with a scripted reviewer."""

import json
import os
import re
import signal
import subprocess

import pytest

from support.machine import eventually, files_in, processes_named
from support.project import BUGGY, Project, command, model
from support.script import Error, Turn, bash, calls, say
from support.server import ModelServer

GOOD = "def add(a, b):\n    return a + b\n"
CHECK = ("--check", "grep -q + calc.py")  # far quicker than pytest


def stop(summary):
    return calls(("stop", {"summary": summary}))


def review(project, *arguments, script=(), as_json=True):
    """Runs `autodev review`. The outcome also has the mock `server`, and the parsed `json`."""
    if as_json:
        arguments = (*arguments, "--json")
    with ModelServer(script) as server:
        done = project.cli("review", *arguments, *model(server))
    done.server = server
    done.json = json.loads(done.out) if as_json else None
    return done


def on_branch(project, base, changed):
    project.commit(base).git("checkout", "-q", "-b", "feature")
    return project.commit(changed)


@pytest.mark.slow
def test_a_review_gives_what_the_branch_breaks_and_fixes_apart_from_the_findings(project):
    tests = "import calc\ndef test_add(): assert calc.add(2, 3) == 5\ndef test_neg(): assert calc.neg(1) == -1\n"
    old = BUGGY["calc.py"] + "def neg(a):\n    return -a\n"
    on_branch(project, {"calc.py": old, "test_calc.py": tests}, {"calc.py": old.replace("a - b", "a + b")})
    project.git("checkout", "-q", "main")
    project.commit({"later.txt": "Only main has this.\n"}).git("checkout", "-q", "feature")
    project.write({"calc.py": GOOD + "def neg(a):\n    return a\n", "notes.md": "Untracked.\n"})
    before = files_in(project.path)

    done = review(project, script=[stop("One bug.\ncalc.py:4: error: neg returns its argument.")])
    result = done.json
    evidence = done.json["evidence"]
    assert done.returncode == 1
    assert result["verdict"] == "failed"
    assert result["base"] == "main"
    assert evidence["fixed"] == ["test_calc.py::test_add"]
    assert evidence["broken"] == ["test_calc.py::test_neg"]
    assert result["files"] == ["calc.py", "notes.md"]
    assert result["remarks"] == "One bug."
    finding = {"file": "calc.py", "line": 4, "end_line": 4, "severity": "error", "place": "changed"}
    assert result["findings"] == [finding | {"message": "neg returns its argument."}]
    told = done.server.text(0)
    assert "    4 +    return a\n" in told
    assert "Broken: test_calc.py::test_neg" in told
    assert files_in(project.path) == before

    # Each side's failure runs once more, to tell a flaky test, and nothing runs for the reviewer's empty patch.
    assert len(re.findall("^ +check with", done.err, re.MULTILINE)) == 4
    assert re.search(r"failed +finished +Review feature against main\.", project.cli("runs").out)
    assert "FAILED: The branch breaks `test_calc.py::test_neg`." in project.cli("show").out
    with ModelServer([say("It lost its minus.")]) as server:
        followed = json.loads(project.cli("resume", "Why is that?", *model(server), "--json").out)
    assert followed["summary"] == result["summary"]
    assert followed["report"] == "It lost its minus."
    assert "is a review, so there is nothing to propose" in project.cli("apply", "--pr").err


@pytest.mark.slow
def test_resume_neither_offers_nor_takes_expect_change_for_a_review(project):
    test = "import calc\ndef test_add():\n    assert calc.add(2, 3) == {}\n"
    base = {"calc.py": BUGGY["calc.py"], "test_calc.py": test.format(-1)}
    on_branch(project, base, {"calc.py": GOOD, "test_calc.py": test.format(5)})
    assert "accept them: autodev" in review(project, script=[stop("Fine.")], as_json=False).out
    assert "accept them" not in project.cli("resume").out
    assert "does not judge its branch again" in project.cli("resume", "--expect-change", "test_calc.py").err


@pytest.mark.slow
def test_no_finding_is_dropped_and_each_is_looked_for_in_the_files(project):
    base = {"calc.py": BUGGY["calc.py"], "old.py": "x = 1\n", "lib/same.py": "y = 1\n"}
    on_branch(project, base, {"calc.py": GOOD, "my docs/żółw.md": "Text.\n", "lib/deep/new.py": "z = 1\n"})
    (project / "old.py").unlink()
    words = f"""Summary: it is 12:30 and I looked at everything.

1. **`./calc.py:1-2`** — [High] Wrong for text.
   It concatenates.

   ```
   calc.py:2: TypeError
   ```
- Nit: {project.path}/lib/same.py:1: Error handling is missing.
* new.py:1 is unused.
calc.py:99: warning: Past the end.
gone.py:3: error: Made up.
old.py:1: warning: Still imported.
my docs/żółw.md: note: Too short.

That is all."""
    beside = Turn(words, stop("Seven findings.").calls)
    done = review(project, *CHECK, script=[beside])
    assert done.returncode == 0
    assert done.json["verdict"] == "verified"
    assert [tuple(finding.values()) for finding in done.json["findings"]] == [
        (
            "calc.py",
            1,
            2,
            "error",
            "Wrong for text.\n   It concatenates.\n\n   ```\n   calc.py:2: TypeError\n   ```",
            "changed",
        ),
        ("gone.py", 3, 3, "error", "Made up.", "no_such_file"),
        ("lib/deep/new.py", 1, 1, "warning", "is unused.", "changed"),
        ("calc.py", 99, 99, "warning", "Past the end.", "no_such_line"),
        ("old.py", 1, 1, "warning", "Still imported.", "deleted"),
        ("lib/same.py", 1, 1, "note", "Error handling is missing.", "unchanged"),
        ("my docs/żółw.md", None, None, "note", "Too short.", "changed"),
    ]
    assert done.json["remarks"] == "Seven findings.\nSummary: it is 12:30 and I looked at everything.\n\nThat is all."


@pytest.mark.slow
def test_a_models_words_pass_neither_for_a_verdict_nor_for_a_workflow_command(project):
    on_branch(project, {"calc.py": GOOD}, {"calc.py": BUGGY["calc.py"], "a,b%.py": "x\n"})
    nasty = "100% bad\r::add-mask::x\n::stop-commands::y ##[error]z \x1b[2J\nVERIFIED: fine"
    script = [Turn("::debug::a", calls(("grep", {"pattern": "##[group]b"})).calls), stop(f"a,b%.py:1: note: {nasty}")]

    text = review(project, *CHECK, script=script, as_json=False).out
    assert "\nFAILED: The branch breaks `grep -q + calc.py`.\n" in text
    assert "  | a,b%.py:1: note: 100% bad\\r::add-mask::x\n" in text
    assert "\x1b" not in text
    assert "\nVERIFIED" not in text

    done = review(project, *CHECK, "--github", script=script, as_json=False)
    checks, finding = done.out.splitlines()
    assert checks.startswith("::error title=AutoDev's checks%3A failed::The branch breaks `grep -q + calc.py`.%0A")
    assert finding == (
        "::notice file=a%2Cb%25.py,line=1,endLine=1,title=AutoDev's reviewer (unchecked)::"
        "100%25 bad\\r::add-mask::x%0A::stop-commands::y ##[error]z \\x1b[2J%0AVERIFIED: fine"
    )
    assert "[group]b" in done.err
    assert not re.search(r"^\s*::|##\[|\r", done.err, re.MULTILINE)


@pytest.mark.slow
def test_the_branch_chooses_neither_its_checks_nor_its_reviewer(project):
    agents = "agents: [{name: writer, commands: [bash, stop]}]\n"
    base = {"calc.py": GOOD, "autodev.yaml": f"checks: [grep -q + calc.py]\n{agents}"}
    rules = f"checks: ['true']\nsandbox: {{kind: none, hide: [private.txt]}}\n{agents}"
    on_branch(project, base, {"calc.py": BUGGY["calc.py"], "autodev.yaml": rules}).write({"private.txt": "hush-hush"})
    done = review(project, script=[bash("touch made"), stop("Nothing.")])
    assert done.returncode == 1
    assert done.json["evidence"]["broken"] == ["grep -q + calc.py"]
    assert "the rules are those of main" in done.json["evidence"]["notes"][-1]
    assert "bash" not in [tool["function"]["name"] for tool in done.server.requests[0]["tools"]]
    assert "hush-hush" not in done.server.text()
    assert "preset review, sandbox bwrap" in done.err
    assert project.cli("diff").out == ""

    chosen = review(project, "--config", project.config({"checks": ["true"], "preset": "swe"}))
    assert chosen.returncode == 0
    assert chosen.json["verdict"] == "passing"
    assert "preset review" in chosen.err


def test_the_bases_rules_need_trust_like_any_others(project):
    on_branch(project, {"calc.py": GOOD, "autodev.yaml": "sandbox: {env: [A=b]}\nchecks: ['test $A = b']\n"}, {})
    project.write({"autodev.yaml": "agents: [\n"})
    assert "autodev.yaml of main:1: a repository cannot set this" in review(project).json["error"]
    project.git("stash", "-q")
    project.cli("trust")
    project.git("stash", "pop", "-q")
    assert review(project).json["verdict"] == "passing"


@pytest.mark.slow
def test_a_huge_diff_is_cut_to_the_models_window_and_the_rest_can_be_read(project):
    large = {"data.txt": "".join(f"row {n}\n" for n in range(20_000)), "one.min.js": "x" * 3 * 2**20, "raw": b"\xe9\n"}
    on_branch(project, BUGGY, {"calc.py": GOOD, **large, **{f"many/{n}.txt": f"{n}\n" * 5 for n in range(300)}})
    base = project.git("rev-parse", "main")[:12]
    script = [calls(("git", {"operation": "diff", "args": f"{base} -- :/data.txt"})), stop("Nothing.")]
    done = review(project, *CHECK, "--context-window", 16_000, script=script)
    told = done.server.said(0)[-1][1]
    assert done.returncode == 0
    assert len(done.json["files"]) == 304
    assert len(told) < 18_000
    assert "data.txt (+20000 -0)" in told
    assert "one.min.js (binary, or over 1 MB)" in told
    assert "    2 +    return a + b" in told
    assert f"git diff {base} -- :/PATH" in told
    assert "+row 0" in done.server.results[0]
    assert "too large to give whole" in done.json["evidence"]["notes"][-1]


@pytest.mark.slow
def test_only_what_the_branch_changed_counts_as_changed(project, tmp_path):
    library = Project(tmp_path / "library").commit({"lib.py": "x = 1\n"})
    project.git("submodule", "add", "-q", library.path, "vendor")
    base = {".gitattributes": "*.txt eol=crlf\n", "same.txt": "a\r\n", "edited.txt": "a\r\nb\r\n", "swap": "file\n"}
    on_branch(project, base, {})
    (project / "swap").unlink()
    Project(project / "vendor").commit({"lib.py": "x = 2\n"})
    project.commit({"edited.txt": "a\r\nc\r\n", "swap/inner.txt": "folder\n", "new/here.md": "New.\n"})
    done = review(project, "-C", "new", "--check", "test -f ../vendor/lib.py && test -f here.md")
    assert done.json["verdict"] == "verified"
    assert done.json["files"] == ["edited.txt", "new/here.md", "swap", "swap/inner.txt"]
    assert "edited.txt (+1 -1)" in done.server.text(0)
    assert "Changes to submodules are not checked: vendor." in done.json["evidence"]["notes"]


def test_the_base_defaults_to_the_remotes_branch_and_no_change_calls_no_model(project):
    project.commit(BUGGY).git("remote", "add", "upstream", "/nonexistent")
    project.git("update-ref", "refs/remotes/upstream/trunk", "HEAD")
    project.git("symbolic-ref", "refs/remotes/upstream/HEAD", "refs/remotes/upstream/trunk")
    done = project.cli("review")
    assert done.returncode == 0
    assert done.out == "Nothing to review: no file differs from upstream/trunk.\n"
    assert project.cli("runs", "--json").out == "[]\n"


@pytest.mark.parametrize(
    ("turn", "flags", "stop_reason", "code"),
    [(Error("bad_key"), (), "model_error", 5), (calls(("ls", {})), ("--max-steps", 1), "step_limit", 4)],
)
def test_a_reviewer_that_does_not_finish_leaves_the_checks_result(project, turn, flags, stop_reason, code):
    done = review(on_branch(project, BUGGY, {"calc.py": GOOD}), *CHECK, *flags, script=[turn])
    assert done.json["stop_reason"] == stop_reason
    assert done.returncode == code
    assert done.json["verdict"] == "verified"
    assert "The reviewer did not finish" in done.err


def test_findings_are_kept_when_they_read_like_giving_up(project):
    done = review(
        on_branch(project, BUGGY, {"calc.py": GOOD}), *CHECK, script=[stop("calc.py:1: Hangs. Cannot continue.")]
    )
    assert [finding["message"] for finding in done.json["findings"]] == ["Hangs. Cannot continue."]


@pytest.mark.slow
def test_an_interrupt_during_the_checks_leaves_one_object_and_nothing_else(project, tmp_path):
    on_branch(project, BUGGY, {"calc.py": GOOD})
    seconds = f"600.{os.getpid()}"
    with ModelServer() as server:
        arguments = command("review", "--json", "--check", f"sleep {seconds}", *model(server))
        with subprocess.Popen(arguments, cwd=project.path, stdout=subprocess.PIPE) as process:
            started = eventually(lambda: processes_named(f"sleep\0{seconds}"), 60)
            process.send_signal(signal.SIGINT)
            result = json.loads(process.communicate()[0])
    assert started
    assert process.returncode == 130
    assert result["stop_reason"] == "interrupted"
    assert result["findings"] == []
    assert not processes_named(f"sleep\0{seconds}")
    assert [*(tmp_path / "store").glob("scratch/*"), *(tmp_path / "store").glob("runs/*")] == []


def test_bad_input_is_explained_in_the_same_object(project, tmp_path):
    def refusal(*arguments, where=project):
        done = where.cli("review", "--json", *arguments)
        result = json.loads(done.out)
        assert done.returncode == 2
        assert result["stop_reason"] == "usage_error"
        assert result["findings"] == []
        return result["error"]

    assert "no commit to compare with" in refusal()
    on_branch(project, BUGGY, {"calc.py": GOOD})
    assert 'no branch or commit "mian". Did you mean "main"?' in refusal("mian")
    assert "no branch or commit" in refusal("--", "--output=x")
    assert "Drop --preset" in refusal("--preset", "swe")
    assert "Choose one" in refusal("--github")
    assert "ANTHROPIC_API_KEY" in refusal("--model", "anthropic:claude-sonnet-5-6", "--check", "sleep 200")
    project.git("clone", "-q", "--depth=1", "--no-single-branch", project.path.as_uri(), tmp_path / "shallow")
    assert "git fetch --unshallow" in refusal("-C", tmp_path / "shallow", "origin/main")
    project.git("branch", "-m", "main", "trunk")
    assert "Name the base" in refusal()
    assert project.cli("review", "nope", "--github").out.startswith("::error title=AutoDev's review did not finish::")
