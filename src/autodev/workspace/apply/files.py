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
    full = repository / path
    if os.path.realpath(full.parent) != str(full.parent):
        return None
    if full.is_symlink():
        return File(stat.S_IFLNK, os.fsencode(os.readlink(full)))
    return File(full.stat().st_mode, full.read_bytes()) if full.is_file() else None


def find_obstacle(repository: Path, path: str, deleted: set[str]) -> str | None:
    """What would keep a new file from its place, or lead it out of the repository."""
    for parent in map(str, reversed(PurePosixPath(path).parents)):
        place = repository / parent
        if place.is_symlink() or not place.is_dir():
            return parent if os.path.lexists(place) and parent not in deleted else None
    inside = (found for found in (repository / path).rglob("*") if found.is_symlink() or not found.is_dir())
    return next((name for found in inside if (name := str(found.relative_to(repository))) not in deleted), None)


def write_all(repository: Path, edits: Mapping[str, Edit]) -> None:
    written: list[str] = []
    try:
        # Deletions go first, as a file may give way to a folder.
        for path in sorted(edits, key=lambda path: edits[path].new is not None):
            _write(repository, path, edits[path].new)
            written.append(path)
    except OSError as error:
        _remove_empty_parents(repository, path)
        for undone in reversed(written):
            _write(repository, undone, edits[undone].old)
        raise ConflictError(f"Cannot write {path}: {error.strerror}. Nothing was changed.") from None


def _write(repository: Path, path: str, file: File | None) -> None:
    target = repository / path
    if file is None:
        target.unlink()
        _remove_empty_parents(repository, path)
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.is_dir() and not target.is_symlink():
        for folder, _, _ in os.walk(target, topdown=False):
            os.rmdir(folder)
    staged = target.with_name(f".autodev-{secrets.token_hex(6)}")
    try:
        if stat.S_ISLNK(file.mode):
            staged.symlink_to(os.fsdecode(file.content))
        else:
            staged.touch(0o600)
            staged.write_bytes(file.content)
            owner = (target if os.path.lexists(target) else target.parent).lstat()
            with suppress(PermissionError):
                os.chown(staged, owner.st_uid, owner.st_gid)
            staged.chmod(stat.S_IMODE(file.mode))
        staged.replace(target)
    finally:
        staged.unlink(missing_ok=True)


def _remove_empty_parents(repository: Path, path: str) -> None:
    with suppress(OSError):
        for parent in PurePosixPath(path).parents[:-1]:
            (repository / parent).rmdir()
