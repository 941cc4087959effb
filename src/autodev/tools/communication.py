"""`stop`."""

from autodev.tools.tool import Outcome, Workbench, tool


@tool(prose="summary")
async def stop(bench: Workbench, summary: str | None = None) -> Outcome:
    """Finish, once the work is done."""
    return Outcome("Checking your work.", stop=True)
