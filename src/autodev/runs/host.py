"""What AutoDev does for the agents outside the sandbox: asking the user, and saving and pushing their commits."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from autodev.core.concurrency import run_in_thread
from autodev.core.errors import AutoDevError, DiskFullError, ToolError
from autodev.core.events import Committed, Notice, QuestionAnswered
from autodev.core.log import Log
from autodev.core.text import replace_surrogates
from autodev.store.branch import export_commits
from autodev.store.record import RunRecord
from autodev.workspace.git.branches import push
from autodev.workspace.git.client import GitError
from autodev.workspace.restricted import MountedCopy

AskUser = Callable[[str], Awaitable[str | None]]


@dataclass(frozen=True)
class RunHostServices:
    """The `HostServices` of a live run."""

    record: RunRecord
    log: Log
    team_copy: MountedCopy
    ask_user: AskUser

    async def ask(self, question: str) -> str | None:
        answer = await self.ask_user(question)
        if answer:
            answer = replace_surrogates(answer)
            self.log.append(QuestionAnswered(question, answer))
        return answer

    def mask(self, text: str) -> str:
        return str(self.log.mask(text))

    async def push(self) -> str:
        record = self.record
        remote = record.settings.remote
        branch = f"autodev/{record.id}"
        await self.team_copy.snapshot()
        await self._save_commits()
        try:
            export = await run_in_thread(export_commits, record, record.head or self.team_copy.start)
            commit = export.head
            if commit == record.origin.head:
                raise ToolError("There is nothing to push. Commit your work first.")
            await run_in_thread(push, record.repository, self.team_copy.trees, commit, remote, branch)
        except DiskFullError:
            raise  # the agent cannot free the space, so the run stops
        except GitError as error:
            problem = f"Nothing was pushed to {remote}, and a push is never forced."
            raise ToolError(f"{problem} {error.stderr[:2000]}") from None
        except AutoDevError as error:
            raise ToolError(f"Nothing was pushed. {error}") from None
        self.log.append(Notice(f"Pushed {commit[:12]} to the branch {branch} of {remote}."))
        return f"the branch {branch} of {remote}"

    async def save_commits_at_end(self) -> None:
        """Save the agents' commits before the sandbox closes, as far as that is still possible."""
        # Whatever is ending the run may have taken the sandbox or the disk with it, and that is the error to report.
        with suppress(AutoDevError, OSError):
            try:
                await self._save_commits()
            except ToolError as error:
                self.log.append(Notice(f"The agents' commits are not kept, but their changes are. {error}"))

    async def _save_commits(self) -> None:
        """Copy the agents' commits into the run's git directory, and log their head if it has moved."""
        head = (await self.team_copy.commits()).head
        if head and head != (self.record.head or self.team_copy.start):
            self.log.append(Committed(head))
