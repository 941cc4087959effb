"""Putting a run's work on a branch of the remote, and opening a draft pull request for it."""

import hashlib
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from autodev.core.errors import ConflictError, UsageError
from autodev.core.masking import secret_values
from autodev.core.text import join_limited
from autodev.github.client import GitHub, GitHubError
from autodev.store.apply import commit_all
from autodev.store.record import RunRecord
from autodev.workspace.git.client import Git, GitError
from autodev.workspace.git.export import commit_remaining, push, remote_tip, validate_branch
from autodev.workspace.git.objects import SnapshotStore

_OWNER_AND_NAME = r"(\w[\w-]*)/(\w[\w.-]*?|[.-][\w.-]*\w)(?:\.git)?/?"
_REMOTE = re.compile(rf"(?:\w+://)?(?:[^/]*@)?(?:ssh\.|www\.)?(\w[\w.-]*)(?::\d+/|:/?|/){_OWNER_AND_NAME}", re.ASCII)
_CHOSEN = re.compile(rf"(?:(?:https?://)?(\w[\w.-]*)/)?{_OWNER_AND_NAME}", re.ASCII)
_START, _END = "<!-- autodev: this part is rewritten by apply --pr -->", "<!-- /autodev -->"
_MARK = re.compile(r"^(\[(failed|unverified|unfinished)\] )?")


@dataclass(frozen=True)
class PullRequest:
    url: str
    branch: str
    base: str
    was_pushed: bool
    is_new: bool


class PullRequestPublisher:
    def __init__(self, record: RunRecord, branch: str | None) -> None:
        self._record = record
        self._repository = record.repository
        self._git = Git.of_user(self._repository)
        self._trees = SnapshotStore(record.directory.trees)
        self._remote = record.settings.remote
        self._branch = f"autodev/{record.id}" if branch is None else branch
        validate_branch(self._repository, self._branch)

    def make(self, description: str) -> PullRequest:
        """Doing it again changes only what the run has changed since."""
        record, branch = self._record, self._branch
        with record.directory.locked():
            head = self._work()
            github, owner = self._destination()
            default = github.get()["default_branch"]
            if branch == (base := self._base(github, default)) or branch == default:
                raise UsageError(f"A pull request needs a branch of its own, and not {branch}. Drop --branch.")
            found = github.get(f"/pulls?state=all&head={quote(f'{owner}:{branch}', safe='')}")
            pull = next((pull for pull in found if pull["state"] == "open"), None)
            if found and not pull:
                raise ConflictError(
                    f"{found[0]['html_url']} is closed, so nothing was pushed. Reopen it, or choose another --branch."
                )
            was_pushed, body = self._push(head), f"{_START}\n\n{description}\n\n{_END}"
            if pull:
                self._update(github, pull, body)
                return PullRequest(pull["html_url"], branch, base, was_pushed, is_new=False)
            request = {"head": f"{owner}:{branch}", "base": base, "title": self._marked(record.subject), "body": body}
            return PullRequest(self._open(github, request), branch, base, was_pushed, is_new=True)

    def own_commits(self) -> int:
        """How many of the user's commits the branch brings to the remote, as far as their last fetch shows."""
        head = self._record.started.origin.head
        return int(self._git.optional("rev-list", "--count", head, "--not", f"--remotes={self._remote}") or 0)

    def leaves_work_out(self) -> bool:
        """Whether the checks ran with uncommitted work."""
        origin = self._record.started.origin
        return self._trees.git.optional("rev-parse", f"{origin.head}^{{tree}}") != origin.tree

    def _work(self) -> str:
        record, start = self._record, self._record.started.origin.head
        if not record.tree_range:
            what = "is a review" if record.settings.goal == "review" else "has an empty patch"
            raise UsageError(f"Run {record.id} {what}, so there is nothing to propose. See `autodev runs`.")
        if not start:
            raise UsageError("The run began before the first commit, so it has no base. Use plain `autodev apply`.")
        if self._trees.tree_of(head := commit_all(record)) == self._trees.tree_of(start):
            raise UsageError("The patch only undoes uncommitted work of yours. Take it with plain `autodev apply`.")
        if secrets := secret_values(record.settings):
            history = self._trees.git("log", "--patch", "--text", f"{start}..{head}").decode(errors="replace")
            if leaked := sorted({name for value, name in secrets.items() if value in history}):
                raise ConflictError(
                    f"The work holds the value of {join_limited(leaked)}, so nothing was pushed. Read it: autodev diff"
                )
        return head

    def _destination(self) -> tuple[GitHub, str]:
        """Where the pull request goes, and who owns the repository that gets the branch."""
        remote, chosen = self._remote, os.environ.get("GH_REPO")
        if not (address := self._git.optional("remote", "get-url", "--push", remote)):
            raise UsageError(f'There is no remote "{remote}" to push to. Add it with `git remote add`.')
        # As it is written too, since `insteadOf` may lead to a mirror.
        own = _REMOTE.fullmatch(address) or _REMOTE.fullmatch(self._git.optional("config", f"remote.{remote}.url"))
        if not (target := _CHOSEN.fullmatch(chosen) if chosen else own):
            problem = f'GH_REPO is "{chosen}"' if chosen else f"The remote {remote} is not on GitHub"
            raise UsageError(f"{problem}. Name the repository as GH_REPO=OWNER/NAME, or use `apply --branch NAME`.")
        host = target[1] or os.environ.get("GH_HOST") or "github.com"
        return GitHub(host.lower(), target[2], target[3], self._repository), (own or target)[2]

    def _base(self, github: GitHub, default: str) -> str:
        """The branch that the run started on, if GitHub has it."""
        name = self._record.started.origin.branch.removeprefix("refs/heads/")
        if name in ("", default):
            return default
        try:
            github.get(f"/git/ref/heads/{quote(os.fsencode(name))}")
        except GitHubError as error:
            if error.status != 404:
                raise
            return default
        return name

    def _push(self, head: str) -> bool:
        trees, remote, branch = self._trees, self._remote, self._branch
        memory = f"refs/proposed/{hashlib.sha256(os.fsencode(branch)).hexdigest()}"
        last = trees.git.optional("rev-parse", "--verify", "--quiet", memory)
        try:
            tip = remote_tip(self._repository, trees, remote, branch)
            if tip == head or (tip and last and trees.tree_of(last) == trees.tree_of(head)):
                return False
            if tip and tip not in trees.commits([head], without=[self._record.started.origin.head]):
                if tip != last:
                    raise ConflictError(
                        f"The branch {branch} of {remote} holds commits that are not this run's, so nothing was "
                        "pushed. Choose another with --branch."
                    )
                # A follow-up makes the run's last commit anew, and only force could put that in the old one's place.
                head = commit_remaining(trees, tip, trees.tree_of(head), "Follow up\n", self._record.last_snapshot.time)
            push(self._repository, trees, head, remote, branch)
        except GitError as error:
            advice = " `gh auth setup-git` lets git use gh's token." * ("could not read Username" in error.stderr)
            raise ConflictError(f"Nothing was pushed to {remote}: {error.stderr[:2000].rstrip('.')}.{advice}") from None
        trees.git("update-ref", memory, head)
        return True

    def _open(self, github: GitHub, request: dict[str, str]) -> str:
        try:
            return str(github.send("POST", "/pulls", {**request, "draft": True})["html_url"])
        except GitHubError as error:
            advice = "You can also open one from the branch yourself."
            if "Actions is not permitted" in str(error):
                advice = "Allow it in the repository's Settings, under Actions, General, Workflow permissions."
            raise GitHubError(f"{self._branch} is pushed, but has no pull request. {error} {advice}") from None

    def _update(self, github: GitHub, pull: dict[str, Any], body: str) -> None:
        """What a person has written around AutoDev's part stays."""
        old = (pull["body"] or "").replace("\r\n", "\n")
        new = f"{old}\n\n{body}".strip()
        with suppress(ValueError):
            new = old[: old.index(_START)] + body + old[old.rindex(_END) + len(_END) :]
        if (changed := {"title": self._marked(pull["title"]), "body": new}) != {"title": pull["title"], "body": old}:
            github.send("PATCH", f"/pulls/{pull['number']}", changed)

    def _marked(self, title: str) -> str:
        mark = {0: "", 1: "[failed] ", 3: "[unverified] "}.get(self._record.exit_code, "[unfinished] ")
        return _MARK.sub(mark, title, count=1)
