"""The tool `git`."""

import re
import shlex

from autodev.core.concurrency import run_in_thread
from autodev.core.errors import ToolError
from autodev.core.settings import GitOperation
from autodev.sandbox.output import Output
from autodev.tools.arguments import Args, split_args
from autodev.tools.base import TextForm, ToolContext, ToolOutput, tool
from autodev.tools.output import format_output

_SECONDS = 120


@tool(
    "execute",
    text_form=TextForm(rest="args"),
    git_operation="operation",
    publishes_if=lambda arguments: arguments.get("operation") == "push",
)
async def git(ctx: ToolContext, operation: GitOperation, args: Args = "") -> ToolOutput:
    """Use git. diff alone shows every change since the run began. commit takes in all changed and new files.
    branch NAME switches to that branch, and makes it if need be. push takes no arguments."""
    # A message without -m or quotes is taken whole, as it may hold an apostrophe.
    is_bare_message = operation == "commit" and not re.match(r"""\s*([-"']|$)""", args)
    words = ["-m", args] if is_bare_message else split_args(args)
    if operation == "push":
        return await _push(ctx, words)
    if operation == "diff" and not words:
        return await _diff_since_start(ctx)
    if operation == "commit" and not words:
        raise ToolError('commit needs a message, as in: commit -m "Fix the total"')

    script = _script(operation, words, may_commit="commit" in ctx.permissions.git)
    if operation == "commit":
        # This stages exactly the patch's files. `git add` would take in what a build left, too.
        script = f"git read-tree --reset {await ctx.snapshot()} && {script}"
    result = await ctx.sandbox.execute(script, _SECONDS)
    failed = result.exit_code != 0
    status = f"git {operation} failed" if failed else f"git {operation} is done"
    status += ":" if result.output.size else "."
    return await format_output(ctx, status, result.output, failed=failed, verbatim=True)


async def _push(ctx: ToolContext, words: list[str]) -> ToolOutput:
    if set(words) - {"origin", "HEAD", "-u"}:
        raise ToolError("push takes no arguments. It always goes to this run's own branch, and is never forced.")
    return ToolOutput(f"Pushed to {await ctx.host.push()}.")


async def _diff_since_start(ctx: ToolContext) -> ToolOutput:
    patch = Output()
    patch.add(await run_in_thread(ctx.diff, await ctx.snapshot()))
    status = "The changes since the run began:" if patch.size else "Nothing has changed since the run began."
    return await format_output(ctx, status, patch, failed=False, verbatim=True)


def _script(operation: str, words: list[str], may_commit: bool) -> str:
    """Return the shell command for an operation."""
    args = shlex.join(words)
    match operation, words:
        case "branch", [name] if not name.startswith("-"):
            return f"git show-ref -q --verify refs/heads/{args} || new=-b; git checkout $new {args} --"
        case "commit", [first, *_] if not first.startswith("-"):
            return f"git commit -m {args}"
        case "merge", _ if not may_commit:
            return f"git merge --ff-only {args}"
        case "log", []:
            return "git log -20 --oneline --decorate"
    return f"git {operation} {args}"
