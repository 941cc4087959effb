"""Reading a checkout's commits, and making trees from parts of them. Nothing is written to the checkout."""

import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from benchmarks.real_projects.projects import CorpusProject

_MAX_COMMITS = 500
_TEST = re.compile(
    r"(^|/)(tests|__tests__|__snapshots__|__fixtures__|testdata|spec)/|^(t|test)/|(^|/)(src|packages/[^/]+)/test/"
    r"|(^|/)test_[^/]*\.py$|(^|/)conftest\.py$|_test\.(go|py)$|\.(test|spec|test-d)\.\w+$|(^|/)tests?\.(js|rs)$"
    r"|tests?\.(c|cc|cpp)$"
)
_CODE = re.compile(r"\.(py|[cm]?[jt]sx?|go|rs|java|kt|c|cc|cpp|h|hpp)$")
_DOCUMENT = re.compile(
    r"\.(md|mdx|rst|adoc)$|^(docs?|news|\.changeset|\.changelog|\.github)/|^(AUTHORS|CHANGE|NEWS|\.mailmap)"
)
_MANIFEST = re.compile(
    r"(^|/)(package\.json|pyproject\.toml|setup\.py|Cargo\.toml|go\.mod|pom\.xml|build\.gradle(\.kts)?)$"
)
_LOCK = re.compile(r"\.lockb?$|-lock\.(json|yaml)$|(^|/)go\.sum$|requirements[^/]*\.(txt|in)$")


@dataclass(frozen=True)
class HistoryCommit:
    """A commit, with its files sorted into tests, documents and source. Source is all that is neither of the others."""

    id: str
    subject: str
    source: tuple[str, ...]
    tests: tuple[str, ...]
    documents: tuple[str, ...]

    @property
    def changes_dependencies(self) -> bool:
        return any(_MANIFEST.search(path) or _LOCK.search(path) for path in self.source)


class CheckoutHistory:
    """A checkout's git objects, with a separate index and object folder for the trees that are made from them."""

    def __init__(self, project: CorpusProject) -> None:
        objects = project.data / "objects"
        objects.mkdir(parents=True, exist_ok=True)
        self._path = project.path
        self._variables = {
            "PATH": os.environ["PATH"],
            "GIT_INDEX_FILE": str(project.data / "index"),
            "GIT_OBJECT_DIRECTORY": str(objects),
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": str(project.path / ".git/objects"),
            "GIT_LITERAL_PATHSPECS": "1",
        }
        self.newest = self.tree("HEAD")
        manifests = [path for path in self.files(self.newest) if _MANIFEST.search(path) and not _TEST.search(path)]
        self._packages = {PurePosixPath(path).parent for path in manifests}

    def tree(self, revision: str) -> str:
        return self._git("rev-parse", f"{revision}^{{tree}}").decode().strip()

    def files(self, tree: str) -> set[str]:
        return set(os.fsdecode(self._git("ls-tree", "-rz", "--name-only", tree)).split("\0"))

    def diff(self, old: str, new: str, paths: Sequence[str] = ()) -> bytes:
        return self._git("diff", "--binary", "--no-renames", "--no-ext-diff", old, new, "--", *paths)

    def candidates(self) -> list[HistoryCommit]:
        """Return the commits that change both source code and tests, newest first."""
        options = [f"-{_MAX_COMMITS}", "--no-merges", "--min-parents=1", "--no-renames", "--name-only"]
        log = self._git("-c", "core.quotePath=false", "log", *options, "--format=%x00%H %s")
        commits = []
        for entry in log.decode(errors="replace").split("\0")[1:]:
            heading, *paths = [line for line in entry.split("\n") if line]
            commit_id, _, subject = heading.partition(" ")
            tests = tuple(path for path in paths if _TEST.search(path))
            documents = tuple(path for path in paths if path not in tests and _DOCUMENT.search(path))
            source = tuple(path for path in paths if path not in tests and path not in documents)
            if tests and any(_CODE.search(path) for path in source):
                commits.append(HistoryCommit(commit_id, subject, source, tests, documents))
        return commits

    def revert(self, tree: str, commit: HistoryCommit, paths: Sequence[str]) -> str | None:
        """Return the tree with the commit's changes to these paths reverted, or None if they conflict."""
        if not paths:
            return tree
        patch = self.diff(commit.id, f"{commit.id}^", paths)
        self._git("read-tree", tree)
        try:
            self._git("apply", "--cached", "--3way", "--whitespace=nowarn", stdin=patch)
        except subprocess.CalledProcessError:
            return None
        return self._git("write-tree").decode().strip()

    def source_tested_elsewhere(self, commit: HistoryCommit) -> list[str]:
        """Return the commit's code files that are in packages where it changed no test."""
        tested = {self._package(path) for path in commit.tests}
        return [path for path in commit.source if _CODE.search(path) and self._package(path) not in tested]

    def _package(self, path: str) -> PurePosixPath:
        return next((folder for folder in PurePosixPath(path).parents if folder in self._packages), PurePosixPath())

    def _git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        command = ["git", "-C", str(self._path), *arguments]
        return subprocess.run(command, input=stdin, env=self._variables, capture_output=True, check=True).stdout
