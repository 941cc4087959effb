"""What AutoDev does for the agents beyond the sandbox: asking the user, and taking their commits out."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from autodev.core.errors import ConflictError, ToolError
from autodev.core.events import Answered, Committed, Notice
from autodev.core.log import Log
from autodev.core.text import well_formed
from autodev.core.threads import in_thread
from autodev.runs.record import Record
from autodev.workspace.branches import push
from autodev.workspace.git import GitError
from autodev.workspace.side_copy import OpenCopy

Ask = Callable[[str], Awaitable[str | None]]


@dataclass(frozen=True)
class Host:
    record: Record
    log: Log
    team: OpenCopy
    ask_user: Ask

    async def ask(self, question: str) -> str | None:
        if answer := await self.ask_user(question):
            self.log.append(Answered(question, answer := well_formed(answer)))
        return answer

    def mask(self, text: str) -> str:
        return str(self.log.mask(text))

    async def push(self) -> str:
        record, trees = self.record, self.team.trees
        remote, branch, origin = record.settings.remote, f"autodev/{record.stored.id}", record.started.origin
        await self.team.snapshot()
        await self.keep_commits()
        try:
            commit = await in_thread(record.exported, record.head or self.team.start)
            if commit == origin.head:
                raise ToolError("There is nothing to push. Commit your work first.")
            await in_thread(push, record.repository, trees, commit, remote, branch)
        except ConflictError as error:
            raise ToolError(f"Nothing was pushed. {error}") from None
        except GitError as error:
            raise ToolError(
                f"Nothing was pushed to {remote}, and a push is never forced. {error.said[:2000]}"
            ) from None
        self.log.append(Notice(f"Pushed {commit[:12]} to the branch {branch} of {remote}."))
        return f"the branch {branch} of {remote}"

    async def keep_commits(self) -> None:
        head = (await self.team.commits()).head
        if head and head != (self.record.head or self.team.start):
            self.log.append(Committed(head))
