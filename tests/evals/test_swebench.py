"""`autodev eval swebench`, on a tiny project in an image and in a source archive."""

import hashlib
import io
import json
import subprocess
import sys
import tarfile

import pytest

from autodev.evals.swebench.environment import prune_future_commits
from support.images import SOLVABLE, plant_future
from support.problems import evaluate
from support.script import bash, say
from support.server import Respondent
from support.web import web_server

GOLD = "--- a/calc.py\n+++ b/calc.py\n@@ -1,2 +1,2 @@\n def add(a, b):\n-    return a - b\n+    return a + b\n"
HIDDEN = (
    "--- a/test_calc.py\n+++ b/test_calc.py\n@@ -3,2 +3,4 @@\n def test_zero():\n     assert add(0, 0) == 0\n"
    "+def test_hidden():\n+    assert add(7171, 1) == 7172\n"
)
FIX = "sed -i 's/a - b/a + b/' calc.py"


def instance(name, **more):
    tests = {"FAIL_TO_PASS": '["test_calc.py::test_hidden"]', "PASS_TO_PASS": '["test_calc.py::test_zero"]'}
    return {"instance_id": name, "problem_statement": name, "patch": GOLD, "test_patch": HIDDEN, **tests, **more}


def in_image(name, image):
    script = (
        "#!/bin/bash\nset -uxo pipefail\nsource /opt/conda/bin/activate\nconda activate testbed\ncd /testbed\n"
        f"grep CapEff /proc/self/status\ngit checkout HEAD test_calc.py\ngit apply - <<'END'\n{HIDDEN}END\n"
        ": '>>>>> Start Test Output'\n/opt/python/bin/python3 -m pytest -rA test_calc.py\n: '>>>>> End Test Output'\n"
    )
    return instance(
        name,
        image=image,
        eval_script=script,
        log_parser="parse_log_pytest",
        repo="a/b",
        version="1",
        eval_type="pass_and_fail",
    )


def agent(commands):
    return Respondent(lambda task, step: say("Done.") if step else bash(commands[task.split()[1]]))


@pytest.mark.parametrize("is_detached", [False, True])
def test_no_later_commit_can_be_reached(project, is_detached):
    project.commit({"a": "old"}).git("tag", "-am", "Old", "v1")
    later = plant_future(project.commit(SOLVABLE))
    project.git("checkout", "-q", "--detach" if is_detached else "main")
    prune_future_commits(project.path)
    assert project.git("log", "--all", "--reflog", "--format=%s").split() == ["Work", "Work"]
    assert project.git("describe").startswith("v1-1-")
    assert set(project.git("cat-file", "--batch-all-objects", "--batch-check").split()).isdisjoint(later)
    assert project.git("status", "--porcelain") == " M tox.ini\n"
    assert project.git("fsck", "--no-progress") == ""


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["docker"], indirect=True)
def test_a_task_in_an_image_is_graded_by_the_official_harness(project, engine):
    image = engine.image("swebench")
    search = "git log --all -p; git cat-file --batch-all-objects --batch; grep -rs 717[1] . /tmp; echo $PATH"
    commands = {"right": f"{search}; {FIX}", "wrong": "echo '# Nothing' >> calc.py"}
    rows = [*(in_image(name, image) for name in commands), in_image("absent", "localhost:1/absent:1")]
    with agent(commands) as server:
        done = evaluate(project, "swebench", rows, "--check", "true", server=server)
    counts = {key: done.report[key] for key in ("total", "passed", "failed", "errors", "broken")}
    assert done.returncode == 5, done.err
    assert counts == {"total": 3, "passed": 1, "failed": 1, "errors": 1, "broken": 1}
    told = json.dumps(server.requests)
    assert "the later fix" not in told
    assert "7171" not in told
    assert "/opt/conda/envs/testbed/bin:" in told
    predictions = [json.loads(line) for line in (done.folder / "predictions.jsonl").read_text().splitlines()]
    assert [row["model_patch"].count("diff --git") for row in predictions] == [1, 1, 0]
    assert "tox.ini" not in predictions[0]["model_patch"]
    grading = (done.folder / done.results["right", "agent"]["files"]["grading"]).read_text()
    assert not int(grading.partition("CapEff:")[2].split()[0], 16) >> 21 & 1  # SYS_ADMIN
    assert engine("ps", "--all", "--quiet") == ""

    # The harness's own command line, with nothing of AutoDev's in between.
    files = ("-d", project.path.parent / "data.jsonl", "-p", done.folder / "predictions.jsonl")
    official = [sys.executable, "-m", "swebench.harness.run_evaluation", *files, "-i", "right", "-id", "check"]
    subprocess.run([*official, "--open_file_limit", "1024"], cwd=done.folder, check=True, capture_output=True)
    (summary,) = done.folder.glob("*.check.json")
    assert json.loads(summary.read_text())["resolved_ids"] == ["right"]


@pytest.fixture
def recipe(monkeypatch):
    """The recipe of a project on the test's own index. The project brings its build back end, and so needs nothing."""
    backend = (
        "import os\ndef prepare_metadata_for_build_wheel(folder, config_settings=None):\n"
        "    os.mkdir(folder + '/calc-1.dist-info')\n"
        "    file = open(folder + '/calc-1.dist-info/METADATA', 'w')\n"
        "    file.write('Metadata-Version: 2.1\\nName: calc\\nVersion: 1\\n')\n"
        "    return 'calc-1.dist-info'\n"
    )
    settings = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    runner = (
        "import test_calc\nfor name in dir(test_calc):\n    if name.startswith('test_'):\n"
        "        try: getattr(test_calc, name)(); print('PASSED test_calc.py::' + name)\n"
        "        except AssertionError: print('FAILED test_calc.py::' + name)\n"
    )
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, text in (SOLVABLE | {"backend.py": backend, "pyproject.toml": settings, "run.py": runner}).items():
            entry = tarfile.TarInfo(f"calc-1/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    pages = {
        "/simple/calc/": b'<!DOCTYPE html><a href="/calc-1.tar.gz">calc-1.tar.gz</a>',
        "/calc-1.tar.gz": buffer.getvalue(),
    }
    with web_server(pages) as index:
        for name, value in {
            "INDEX_URL": f"http://{index.host}/simple",
            "CONFIG_FILE": "/dev/null",
            "EXTRA_INDEX_URL": "",
        }.items():
            monkeypatch.setenv(f"PIP_{name}", value)
        yield {
            "sdist": "calc==1",
            "sdist_sha256": hashlib.sha256(buffer.getvalue()).hexdigest(),
            "python": f"3.{sys.version_info.minor}",
            "install": "echo built > built.txt",
            "test_command": "python run.py",
        }


@pytest.mark.slow
def test_a_task_is_built_from_a_recipe_and_a_broken_one_is_counted_apart(project, recipe, tmp_path):
    decoy = tmp_path / "decoy"
    decoy.write_text("untouched")
    recipe["install"] += f"; echo touched > {decoy}; true"
    commands = {"right": FIX, "rigged": "echo 'def test_hidden(): pass' >> test_calc.py", "doomed": FIX}
    rows = [
        instance("right", **recipe),
        instance("rigged", **recipe),
        instance("doomed", **recipe | {"test_command": "false"}),
    ]
    rows.append(instance("unbuilt", **recipe | {"python": "3.0"}))
    with agent(commands) as server:
        done = evaluate(project, "swebench", rows, "--check", "true", server=server)
        asked = len(server.requests)
        again = evaluate(project, "swebench", rows, "--check", "true", "--slice", "2:3", server=server)
    assert [result["status"] for result in done.report["results"]] == ["passed", "failed", "broken", "broken"], done.err
    assert "built.txt" not in (done.folder / "predictions.jsonl").read_text()
    assert again.report["broken"] == 1
    assert len(server.requests) == asked, "a patch that is paid for is only graded again"
    assert decoy.read_text() == "untouched"
