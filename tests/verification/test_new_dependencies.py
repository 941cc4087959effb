"""A patch that adds a dependency, where the rules have setup commands."""

import json
import shutil

import pytest

from autodev.core.events import Notice
from support.machine import require
from support.script import bash


@pytest.mark.slow
@pytest.mark.parametrize(
    ("manager", "lock_file"), [("npm", "package-lock.json"), ("pnpm", "pnpm-lock.yaml"), ("yarn", "yarn.lock")]
)
def test_a_dependency_that_the_patch_could_not_lock_is_installed_and_locked_for_the_checks(project, manager, lock_file):
    require(shutil.which(manager), manager)
    manifest = {"name": "shop", "version": "1.0.0"}
    files = {
        ".gitignore": "node_modules\n",
        "package.json": json.dumps(manifest),
        "vendor/sums/package.json": '{"name": "sums", "version": "1.0.0"}',
        "vendor/sums/index.js": "",
        lock_file: {"npm": '{"lockfileVersion": 3}', "pnpm": "lockfileVersion: '9.0'\n", "yarn": ""}[manager],
    }
    changed = json.dumps(manifest | {"dependencies": {"sums": "file:vendor/sums"}})
    story = project.commit(files).run(
        bash(f"echo '{changed}' > package.json"),
        rules={"sandbox": {"setup": [f"{manager} install --offline"]}},
        checks=(f"node -e 'require(\"sums\")' && grep sums {lock_file}",),
    )
    assert story.verdict == "verified"
    assert story.files == ["package.json"]
    assert any(f"Setup updated {lock_file}" in notice.text for notice in story.events(Notice))


def test_a_program_that_setup_ran_with_npx_is_on_the_checks_path(project):
    folder = "~/.npm/_npx/1/node_modules/.bin"
    setup = f"mkdir -p {folder} && echo true > {folder}/manager && chmod +x {folder}/manager"
    story = project.commit({"a": ""}).run(bash("touch b"), rules={"sandbox": {"setup": [setup]}}, checks=("manager",))
    assert story.verdict == "passing"
