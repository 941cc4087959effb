"""`git`."""

import re
import shlex

from autodev.core.concurrency import run_in_thread
from autodev.core.errors import ToolError
from autodev.core.settings import GitOperation
from autodev.sandbox.output import Output
from autodev.tools.base import Args, ToolContext, ToolOutput, split_args, tool
from autodev.tools.output import outcome_of

_SECONDS = 120


@tool(rest="args")
async def git(bench: ToolContext, operation: GitOperation, args: Args = "") -> ToolOutput:
    """Use git. diff alone shows every change since the run began. commit takes in all changed and new files.
    branch NAME switches to that branch, and makes it if need be. push takes no arguments."""
    # A bare message may hold an apostrophe.
    is_message = operation == "commit" and not re.match(r"""\s*([-"']|$)""", args)
    words = ["-m", args] if is_message else split_args(args)
    match operation, words:
        case "push", _:
            if set(words) - {"origin", "HEAD", "-u"}:
                raise ToolError(
                    "push takes no arguments. It always goes to this run's own branch, and is never forced."
                )
            return ToolOutput(f"Pushed to {await bench.outside.push()}.")
        case "diff", []:
            (patch := Output()).add(await run_in_thread(bench.workspace.readable_patch, await bench.snapshot()))
            status = "The changes since the run began:" if patch.size else "Nothing has changed since the run began."
            return await outcome_of(bench, status, patch, failed=False, verbatim=True)
        case "commit", []:
            raise ToolError('commit needs a message, as in: commit -m "Fix the total"')
    script = _script(operation, words, "commit" in bench.permissions.git)
    if operation == "commit":
        # Exactly the patch's files. `git add` would take in what a build left, too.
        script = f"git read-tree --reset {await bench.snapshot()} && {script}"
    result = await bench.sandbox.execute(script, _SECONDS)
    failed = result.exit_code != 0
    status = f"git {operation} {'failed' if failed else 'is done'}{':' if result.output.size else '.'}"
    return await outcome_of(bench, status, result.output, failed, verbatim=True)


def _script(operation: str, words: list[str], may_commit: bool) -> str:
    args = shlex.join(words)
    match operation, words:
        case "branch", [name] if not name.startswith("-"):
            return f"git show-ref -q --verify refs/heads/{args} || new=-b; git checkout $new {args} --"
        case "commit", [first, *_]:
            return f"git commit {'' if first.startswith('-') else '-m '}{args}"
        case "merge", _ if not may_commit:
            return f"git merge --ff-only {args}"
        case "log", []:
            return "git log -20 --oneline --decorate"
    return f"git {operation} {args}"
