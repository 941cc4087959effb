"""The only code that writes to the user's files. It writes all or nothing, and follows no link."""

import os
import secrets
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from autodev.core.errors import ConflictError
from autodev.workspace.git.merge import Edit, File


def read_file(repository: Path, path: str) -> File | None:
    """Read a file or a link. Return None if there is neither, or if a folder above it is a link."""
    full_path = repository / path
    if os.path.realpath(full_path.parent) != str(full_path.parent):
        return None
    if full_path.is_symlink():
        return File(stat.S_IFLNK, os.fsencode(os.readlink(full_path)))
    if full_path.is_file():
        return File(full_path.stat().st_mode, full_path.read_bytes())
    return None


def find_obstacle(repository: Path, path: str, deleted: set[str]) -> str | None:
    """Return a file or link that would block a new file at `path`, or lead it out of the repository.

    The paths in `deleted` do not count, as they are removed first.
    """
    for parent in map(str, reversed(PurePosixPath(path).parents)):
        if not _is_real_folder(repository / parent):
            is_in_the_way = os.path.lexists(repository / parent) and parent not in deleted
            return parent if is_in_the_way else None
    # A folder at the path itself can be replaced only if it holds no file.
    for inside in (repository / path).rglob("*"):
        relative = str(inside.relative_to(repository))
        if not _is_real_folder(inside) and relative not in deleted:
            return relative
    return None


def write_all(repository: Path, edits: Mapping[str, Edit]) -> None:
    """Make every edit. If one fails, undo the earlier ones and raise ConflictError."""
    deletions = [path for path, edit in edits.items() if edit.new is None]
    others = [path for path, edit in edits.items() if edit.new is not None]
    written: list[str] = []
    for path in deletions + others:  # in this order, as a file may give way to a folder
        try:
            _write(repository, path, edits[path].new)
        except OSError as error:
            _remove_empty_parents(repository, path)
            for earlier in reversed(written):
                _write(repository, earlier, edits[earlier].old)
            raise ConflictError(f"Cannot write {path}: {error.strerror}. Nothing was changed.") from None
        written.append(path)


def _write(repository: Path, path: str, file: File | None) -> None:
    """Replace one path with `file` in a single step, or delete it if `file` is None."""
    target = repository / path
    if file is None:
        target.unlink()
        _remove_empty_parents(repository, path)
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    if _is_real_folder(target):
        for folder, _, _ in os.walk(target, topdown=False):
            os.rmdir(folder)
    # `atomic_replacement` lengthens the target's name, and the user's may already be as long as a name can be.
    temporary = target.with_name(f".autodev-{secrets.token_hex(6)}")
    try:
        if stat.S_ISLNK(file.mode):
            temporary.symlink_to(os.fsdecode(file.content))
        else:
            temporary.touch(mode=0o600)  # private until it has the file's permissions
            temporary.write_bytes(file.content)
            _copy_owner(source=target if os.path.lexists(target) else target.parent, target=temporary)
            temporary.chmod(stat.S_IMODE(file.mode))
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _copy_owner(source: Path, target: Path) -> None:
    """Give `target` the user and group of `source`, if this process may. So root leaves the user's files theirs."""
    status = source.lstat()
    with suppress(PermissionError):
        os.chown(target, status.st_uid, status.st_gid)


def _is_real_folder(path: Path) -> bool:
    return not path.is_symlink() and path.is_dir()


def _remove_empty_parents(repository: Path, path: str) -> None:
    with suppress(OSError):  # raised at the first folder that is not empty
        for parent in PurePosixPath(path).parents[:-1]:
            (repository / parent).rmdir()
