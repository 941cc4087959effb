"""Finding out that checks pass only because they run another copy of the source, which an image or setup holds."""

import os
import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace
from shlex import quote

from autodev.core.concurrency import run_in_thread
from autodev.core.results import Verdict, VerdictResult
from autodev.verification.checks import Check
from autodev.verification.runner import CheckRunner
from autodev.workspace.git.objects import Change

_PROSE = (".md", ".rst", ".txt")
_MOST_FILES = 20
_SECONDS = 120
# An old version by its content, or any version by its path. Each is printed after the number of its original.
_SEARCH = r"""
find / \( -path /proc -o -path /sys -o -path /dev -o -name .git \) -prune -o -type f \( {names} \) -print 2>/dev/null |
while IFS= read -r found; do
    for n in "${{!paths[@]}}"; do
        [ "${{found##*/}}" = "${{paths[n]##*/}}" ] || continue
        if [[ $found = */"${{paths[n]}}" && $found != {root}/* && $found != /usr/* ]] ||
            {{ [ "$found" != {root}/"${{paths[n]}}" ] && [ "$(<"$found")" = "$(<{tmp}/.old-$n)" ]; }}; then
            printf '%s %s\n' "$n" "$found"
        fi
    done
done 2>/dev/null"""


async def doubt_shadowed(
    judgement: VerdictResult, source: Sequence[Change], tree: str, checks: Sequence[Check], trials: CheckRunner
) -> VerdictResult:
    """For a `passing` verdict. It stands if the checks need the changed files that have a copy elsewhere."""
    edited = [change for change in source if change.old and change.new and not change.path.endswith(_PROSE)]
    if not (copies := await _find_copies(edited[:_MOST_FILES], tree, trials) if edited else {}):
        return judgement
    without = await run_in_thread(trials.workspace.trees.edited, tree, dict.fromkeys(copies))
    for check in checks:
        if not (await trials.run(check.command, without, "without the changed files")).run.passed:
            return judgement
    path, copy = next(iter(copies.items()))
    summary = (
        f"The checks pass even without {path}, and may be running the copy at {copy}. "
        "Put the repository in its place with sandbox.workdir, or install the project as editable."
    )
    return replace(judgement, verdict=Verdict.UNVERIFIED, summary=summary)


async def _find_copies(edited: Sequence[Change], tree: str, trials: CheckRunner) -> dict[str, str]:
    contents = await run_in_thread(trials.workspace.trees.read, [change.old for change in edited if change.old])
    olds = {change.path: contents[change.old] for change in edited if change.old and contents[change.old].strip()}
    if not (paths := list(olds)):
        return {}
    async with trials.open(tree) as sandbox:
        for number, path in enumerate(paths):
            await sandbox.write(f"{sandbox.tmp}/.old-{number}", olds[path])
        patterns = (re.sub(r"([][*?\\])", r"\\\1", posixpath.basename(path)) for path in paths)
        names = " -o ".join(f"-name {quote(pattern)}" for pattern in patterns)
        search = _SEARCH.format(names=names, root=quote(sandbox.root), tmp=quote(sandbox.tmp))
        result = await sandbox.execute(f"paths=({' '.join(map(quote, paths))}){search}", _SECONDS)
    found = re.findall(r"^(\d+) (/.*)$", os.fsdecode(bytes(result.output.head)), re.MULTILINE)
    return {paths[int(number)]: copy for number, copy in found if int(number) < len(paths)}
