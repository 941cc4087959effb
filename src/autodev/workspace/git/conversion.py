"""Converting files between their form on disk, which snapshots hold, and the form that the user's git stores.

git itself converts them, with the user's configuration, in a temporary working tree with a temporary index. The objects
go to the run's git directory, so the user's repository gets none until a finished branch is fetched into it.
"""

import os
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from autodev.core.errors import ConflictError, is_full_disk
from autodev.core.text import join_limited, truncate_middle
from autodev.workspace.git.client import Git, GitError, as_records
from autodev.workspace.git.filters import CHECKOUT_VARIABLE, read_filters
from autodev.workspace.git.objects import Blob, SnapshotStore

ATTRIBUTES_FILE = ".gitattributes"
TAKE_CHANGES_OUT = (
    "Commit them yourself, or take them out with `autodev apply --undo` or `git stash --include-untracked` and try "
    "again."
)

_CONVERTING_ATTRIBUTES = ("filter", "text", "crlf", "eol", "ident", "working-tree-encoding")
_REGULAR_FILE = 0o100644
_MAX_STDERR_LENGTH = 1000
# With any of these, git would write to the user's git directory, or pass over a file.
_TEMPORARY_INDEX_SETTINGS = {"core.splitIndex": "false", "core.sparseCheckout": "false", "core.ignoreStat": "false"}


class Converter:
    """Converts files as the user's checkout would. `attribute_edits` replace some of its `.gitattributes` files.

    `agent_files_in_checkout` are the user's files that may hold the run's changes. No filter that could run them runs.
    """

    def __init__(self, repository: Path, trees: SnapshotStore, agent_files_in_checkout: Collection[str]) -> None:
        self.filters = read_filters(repository)
        self.attribute_edits: Mapping[str, Blob | None] = {}
        self._repository = repository
        self._trees = trees
        self._agent_files_in_checkout = agent_files_in_checkout
        git = Git.of_user(repository)
        # In a partial clone even reading a file can fetch, which runs hooks, and those may be the agent's.
        self._git = replace(git, environment=_with_settings(git.environment, {"core.hooksPath": os.devnull}))
        self._git_dir = self._git.line("rev-parse", "--absolute-git-dir")
        self._attribute_files: dict[str, Blob | None] = {}

    def filter_names(self, paths: Collection[str], attribute_edits: Mapping[str, Blob | None]) -> dict[str, str]:
        """Return the name of the filter of each path that has one."""
        attributes = self._attributes(paths, attribute_edits)
        return {path: values["filter"] for path, values in attributes.items() if "filter" in values}

    def filter_names_in(self, tree: str, paths: Collection[str]) -> dict[str, str]:
        """Return the filter of each path that has one by the `.gitattributes` files of `tree`, not the checkout's."""
        files = {path: blob for path, blob in regular_files(self._trees, tree).items() if is_attributes_file(path)}
        in_tree = {path: files.get(path) for path in _attribute_paths(paths)}
        needed = [blob.id for blob in in_tree.values() if blob]
        if not needed:
            return {}
        for missing_id in self._trees.missing(needed):  # the user's git fetches what a partial clone lacks
            self._trees.store(self._git("cat-file", "blob", missing_id), _REGULAR_FILE)
        return self.filter_names(paths, in_tree)

    def to_stored(self, files: Mapping[str, Blob], previous: Mapping[str, Blob]) -> dict[str, Blob]:
        """Return what `git add` would store for each file, if the index held `previous`."""
        files_and_links = [path for path, blob in files.items() if stat.S_ISREG(blob.mode) or stat.S_ISLNK(blob.mode)]
        attributes = self._attributes(files_and_links, self.attribute_edits)
        paths = files_and_links if self._converts_every_file else list(attributes)
        if not paths:
            return dict(files)
        self._refuse_unusable_filters(attributes)

        # Line ends, the executable bit and links can each depend on the version that is in the index.
        index = {path: previous[path] for path in paths if path in previous}
        tree = {**self._attribute_files_for(paths, self.attribute_edits), **{path: files[path] for path in paths}}
        with self._temporary_tree(tree, "clean") as git, _explaining_failure(paths, attributes):
            git("update-index", "-z", "--index-info", stdin=as_index_info(index))
            git("update-index", "-z", "--add", "--replace", "--stdin", stdin=as_records(paths))
            return {**files, **_parse_index(git.records("ls-files", "-z", "--stage"))}

    def to_checked_out(self, path: str, blob: Blob) -> Blob:
        """Return what `git checkout` would write for a stored file."""
        attributes = self._attributes([path], self.attribute_edits)
        self._refuse_unusable_filters(attributes)
        tree = self._attribute_files_for([path], self.attribute_edits)
        with self._temporary_tree(tree, "smudge") as git, _explaining_failure([path], attributes):
            content = git("cat-file", "--filters", f"--path={path}", blob.id)
        return self._trees.store(content, blob.mode)

    @cached_property
    def _converts_every_file(self) -> bool:
        """Whether the configuration converts files that have no attributes."""
        return (
            self._git.optional("config", "--type=bool-or-str", "core.autocrlf") in ("true", "input")
            or self._git.optional("config", "--type=bool", "core.fileMode") == "false"
            or self._git.optional("config", "--type=bool", "core.symlinks") == "false"
        )

    def _refuse_unusable_filters(self, attributes: Mapping[str, Mapping[str, str]]) -> None:
        paths_by_filter = {values["filter"]: path for path, values in attributes.items() if "filter" in values}
        for name, path in paths_by_filter.items():
            if name not in self.filters:
                # git would store the clear text, as it does in a clone that git-crypt has not unlocked.
                raise ConflictError(
                    f'{path} needs the git filter "{name}", which is not set up in your checkout, so it would be '
                    "committed unfiltered. Set the filter up, and try again."
                )
            commands = self.filters[name].commands
            if not commands.get("process", commands.get("clean", "")).strip():  # even an empty `process` outranks
                raise ConflictError(
                    f'{path} needs the git filter "{name}", whose clean or process command is missing or empty, so '
                    f"it would be committed unfiltered. Set filter.{name}.clean or .process, and try again."
                )
            if self.filters[name].may_run_any(self._repository, self._agent_files_in_checkout):
                raise ConflictError(
                    f'{path} needs the git filter "{name}", which could run what the agent wrote, because your files '
                    f"may hold the run's changes to {join_limited(self._agent_files_in_checkout)}. {TAKE_CHANGES_OUT}"
                )

    def _attributes(self, paths: Collection[str], edits: Mapping[str, Blob | None]) -> dict[str, dict[str, str]]:
        """Return the attributes that convert a file, for each path that has any."""
        if not paths:
            return {}
        with self._temporary_tree(self._attribute_files_for(paths, edits), "clean") as git:
            output = git("check-attr", "-z", "--stdin", *_CONVERTING_ATTRIBUTES, stdin=as_records(paths))
        records = os.fsdecode(output).split("\0")[:-1]
        attributes: dict[str, dict[str, str]] = {}
        for path, name, value in zip(records[::3], records[1::3], records[2::3], strict=True):
            if value not in ("unspecified", "unset") and (name, value) != ("filter", "set"):
                attributes.setdefault(path, {})[name] = value
        return attributes

    def _attribute_files_for(self, paths: Iterable[str], edits: Mapping[str, Blob | None]) -> dict[str, Blob]:
        """Return the `.gitattributes` files in the folders above `paths`."""
        files = {}
        for path in _attribute_paths(paths):
            if path not in self._attribute_files:
                self._attribute_files[path] = self._read_attribute_file(path)
            if blob := edits.get(path, self._attribute_files[path]):
                files[path] = blob
        return files

    def _read_attribute_file(self, path: str) -> Blob | None:
        """Read the user's file as git does: from the disk, or else from the index, as in a sparse checkout."""
        file = self._repository / path
        if file.is_file() and not file.is_symlink():
            return self._trees.store(file.read_bytes(), _REGULAR_FILE)
        if blob := self._attribute_files_in_index.get(path):
            return self._trees.store(self._git("cat-file", "blob", blob.id), _REGULAR_FILE)
        return None

    @cached_property
    def _attribute_files_in_index(self) -> dict[str, Blob]:
        return _parse_index(self._git.records("ls-files", "-z", "--stage", "--", f":(glob)**/{ATTRIBUTES_FILE}"))

    @cached_property
    def _global_attributes_file(self) -> str:
        return self._git.optional("config", "--path", "core.attributesFile")

    @contextmanager
    def _temporary_tree(self, files: Mapping[str, Blob], direction: str) -> Iterator[Git]:
        """Give the user's git a working tree that holds only `files`, and an empty index."""
        with TemporaryDirectory(dir=self._trees.path) as name:
            scratch = Path(name)
            folder = scratch / "tree"
            folder.mkdir()
            if files:
                tree = self._trees.edited(self._trees.git.line("mktree"), files)
                self._trees.check_out(tree, folder, scratch / "checkout-index")

            settings = {**_TEMPORARY_INDEX_SETTINGS, "core.hooksPath": str(scratch / "no-hooks")}
            if self._global_attributes_file:
                settings["core.attributesFile"] = str(self._repository / self._global_attributes_file)
            for filter_name, section in self.filters.items():
                for key, value in section.settings_for_temporary_tree(direction).items():
                    settings[f"filter.{filter_name}.{key}"] = value
            environment = {
                **_with_settings(self._git.environment, settings),
                "GIT_DIR": self._git_dir,
                "GIT_WORK_TREE": str(folder),
                "GIT_INDEX_FILE": str(scratch / "index"),
                "GIT_OBJECT_DIRECTORY": str(self._trees.path / "objects"),
                CHECKOUT_VARIABLE: str(self._repository),
            }
            yield replace(self._git, folder=folder, environment=environment)


def as_index_info(entries: Mapping[str, Blob]) -> bytes:
    """Encode input for `git update-index -z --index-info`."""
    return as_records(f"{blob.mode:o} {blob.id}\t{path}" for path, blob in entries.items())


def is_attributes_file(path: str) -> bool:
    return path.rpartition("/")[2] == ATTRIBUTES_FILE


def regular_files(trees: SnapshotStore, tree: str) -> dict[str, Blob]:
    """Return each file of a tree that is no link or submodule, without its executable bit."""
    return {path: Blob(_REGULAR_FILE, blob_id) for path, blob_id in trees.blobs(tree).items()}


def _attribute_paths(paths: Iterable[str]) -> set[str]:
    """Return every path at which a `.gitattributes` file could apply to one of `paths`."""
    one_path_per_folder = {path.rpartition("/")[0]: path for path in paths}.values()
    return {str(folder / ATTRIBUTES_FILE) for path in one_path_per_folder for folder in PurePosixPath(path).parents}


def _parse_index(records: Iterable[str]) -> dict[str, Blob]:
    """Parse the output of `git ls-files --stage`."""
    entries = {}
    for record in records:
        summary, path = record.split("\t", 1)
        mode, object_id, _ = summary.split()
        entries[path] = Blob(int(mode, 8), object_id)
    return entries


def _with_settings(environment: Mapping[str, str], settings: Mapping[str, str]) -> dict[str, str]:
    """Add settings to an environment, in the variable of `git -c`, which outranks all other configuration."""
    parameters = [f"{_quote(key)}={_quote(value)}" for key, value in settings.items()]
    if inherited := environment.get("GIT_CONFIG_PARAMETERS"):
        parameters.insert(0, inherited)
    return {**environment, "GIT_CONFIG_PARAMETERS": " ".join(parameters)}


def _quote(text: str) -> str:
    """Quote text in the one way that git reads. `shlex.quote` has other ways too."""
    return "'" + text.replace("'", "'\\''") + "'"


@contextmanager
def _explaining_failure(paths: Collection[str], attributes: Mapping[str, Mapping[str, str]]) -> Iterator[None]:
    """Turn git's failure to convert some files into an error that names them and their filters."""
    try:
        yield
    except GitError as error:
        if is_full_disk(error):
            raise
        # The lines that are left out only repeat the filter's command, with all that was put around it.
        lines = [line for line in error.stderr.splitlines() if not _repeats_command(line)]
        reason = truncate_middle(" ".join(lines), _MAX_STDERR_LENGTH).rstrip(".")
        failed = [path for path in paths if lines and path in lines[-1]] or paths
        names = {attributes[path]["filter"] for path in failed if "filter" in attributes.get(path, {})}
        if names:
            problem = f"with the filter {join_limited(sorted(names))}: {reason}. Fix the filter"
        else:
            problem = f"as your attributes and settings require: {reason}. Correct them or the file"
        raise ConflictError(f"git cannot convert {join_limited(failed)} {problem}, and try again.") from None


def _repeats_command(line: str) -> bool:
    return CHECKOUT_VARIABLE in line or line.startswith(") || exit;")
