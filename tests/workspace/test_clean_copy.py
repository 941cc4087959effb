"""A clean copy that is reset holds nothing of what a check did in it."""

import subprocess

import pytest

from autodev.workspace.build_caches import BuildCaches, CachePaths
from autodev.workspace.clean_copy import CleanCopy
from support.machine import eventually, files_in


@pytest.mark.parametrize(
    "script", ["true", "touch lib/new", "rm lib/a", "rmdir empty", "mv lib/a lib/b", "echo 2 >lib/a", "chmod +x lib/a"]
)
def test_a_reset_to_the_same_tree_undoes_whatever_a_check_did(project, copy_of, tmp_path, script):
    copy = copy_of(project.commit({"lib/a": "1\n"}))
    caches = BuildCaches(tmp_path / "caches", CachePaths.of([]), False)
    clean = CleanCopy(tmp_path / "clean", copy.trees, copy.base, ["empty"], caches)
    clean.reset_to(copy.base)
    original = files_in(clean.path)
    written_at = (clean.path / "lib/a").stat().st_ctime_ns
    clock = tmp_path / "clock"
    assert eventually(lambda: clock.touch() or clock.stat().st_ctime_ns > written_at)

    subprocess.run(["sh", "-ec", script], cwd=clean.path, check=True)
    clean.reset_to(copy.base)

    assert files_in(clean.path) == original
    assert (clean.path / "empty").is_dir()
