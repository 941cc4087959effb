"""Putting a run's work on a branch of the remote, and opening a draft pull request for it."""

import hashlib
import os
import re
import subprocess
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

from autodev.core.errors import ConflictError, DiskFullError, UsageError
from autodev.core.masking import leaked_variables, secret_values
from autodev.core.text import join_limited
from autodev.github.client import GitHub, GitHubError, is_chosen_host
from autodev.store.branch import commit_all, commit_follow_up, started_from_commit
from autodev.store.record import RunRecord
from autodev.workspace.git.branches import push, remote_tip, validate_branch
from autodev.workspace.git.client import Git, GitError
from autodev.workspace.git.objects import SnapshotStore

_OWNER_AND_NAME = r"(?P<owner>\w[\w-]*)/(?P<name>\w[\w.-]*?|[.-][\w.-]*\w)(?:\.git)?/?"
_REMOTE_URL = re.compile(
    rf"(?:\w+://)?(?:[^/]*@)?(?:ssh\.|www\.)?(?P<host>\w[\w.-]*)(?::\d+/|:/?|/){_OWNER_AND_NAME}", re.ASCII
)
_GH_REPO = re.compile(rf"(?:(?:https?://)?(?P<host>\w[\w.-]*)/)?{_OWNER_AND_NAME}", re.ASCII)
_START_MARKER = "<!-- autodev: this part is rewritten by apply --pr -->"
_END_MARKER = "<!-- /autodev -->"
_TITLE_PREFIX = re.compile(r"^(\[(failed|unverified|unfinished)\] )?")
_TITLE_PREFIX_BY_EXIT_CODE = {0: "", 1: "[failed] ", 3: "[unverified] "}


@dataclass(frozen=True)
class PullRequest:
    """A pull request that was opened or brought up to date."""

    url: str
    branch: str
    base: str
    was_pushed: bool  # False: the remote had the work already
    is_new: bool


class PullRequestPublisher:
    """Pushes one run's work, and opens or updates its pull request."""

    def __init__(self, record: RunRecord, branch: str | None) -> None:
        self._record = record
        self._repository = record.repository
        self._git = Git.of_user(self._repository)
        self._trees = SnapshotStore(record.directory.trees)
        self._remote = record.settings.remote
        self._branch = f"autodev/{record.id}" if branch is None else branch
        validate_branch(self._repository, self._branch)

    def publish(self, description: str) -> PullRequest:
        """Push the work and open the pull request. Doing it again changes only what the run has changed since."""
        branch = self._branch
        with self._record.directory.locked():
            commit = self._commit_work()
            github, branch_owner = self._find_destination()
            repository = github.get()
            # GitHub redirects from a repository's old name, and gh does not follow that when it sends data.
            if branch_owner.lower() == github.owner.lower():
                branch_owner = repository["owner"]["login"]
            github = replace(github, owner=repository["owner"]["login"], name=repository["name"])
            default_branch = repository["default_branch"]
            base = self._find_base(github, default_branch)
            if branch in (base, default_branch):
                raise UsageError(f"A pull request needs a branch of its own, and not {branch}. Drop --branch.")
            head = f"{branch_owner}:{branch}"
            existing = _find_open_pull_request(github, head)

            was_pushed = self._push(commit)
            body = f"{_START_MARKER}\n\n{description}\n\n{_END_MARKER}"
            if existing:
                self._update(github, existing, body)
                return PullRequest(existing["html_url"], branch, base, was_pushed, is_new=False)
            url = self._open(github, head, base, body)
            return PullRequest(url, branch, base, was_pushed, is_new=True)

    def count_unpushed_commits(self) -> int:
        """Count the user's commits that the branch brings to the remote, as far as their last fetch shows."""
        head = self._record.origin.head
        return int(self._git.optional("rev-list", "--count", head, "--not", f"--remotes={self._remote}") or 0)

    def leaves_work_out(self) -> bool:
        """Whether the checks ran with uncommitted work of the user's, which the pull request does not have."""
        return not started_from_commit(self._record)

    def _commit_work(self) -> str:
        """Return a commit of all the run's work. Refuse work that is empty, or that holds a secret."""
        record = self._record
        start = record.origin.head
        if not record.tree_range:
            problem = "is a review" if record.settings.goal == "review" else "has an empty patch"
            raise UsageError(f"Run {record.id} {problem}, so there is nothing to propose. See `autodev runs`.")
        if not start:
            raise UsageError("The run began before the first commit, so it has no base. Use plain `autodev apply`.")
        export = commit_all(record)
        commit = export.head
        if self._trees.tree_of(commit) == self._trees.tree_of(start):
            raise UsageError("The patch only undoes uncommitted work of yours. Take it with plain `autodev apply`.")
        if secrets := secret_values(record.settings):
            history = self._trees.git("log", "--patch", "--text", f"{start}..{commit}")
            # A filter such as git-lfs uploads content that the commits only point to.
            content = b"\n".join([history, *self._trees.read(export.filtered).values()])
            if leaked := leaked_variables(content.decode(errors="replace"), secrets):
                raise ConflictError(
                    f"The work holds the value of {join_limited(leaked)}, so nothing was pushed. Read it: autodev diff"
                )
        return commit

    def _find_destination(self) -> tuple[GitHub, str]:
        """Return the repository that gets the pull request, and the owner of the one that gets the branch.

        Those differ if the remote is a fork, and GH_REPO names the original.
        """
        remote = self._remote
        push_url = self._git.optional("remote", "get-url", "--push", remote)
        if not push_url:
            raise UsageError(f'There is no remote "{remote}" to push to. Add it with `git remote add`.')
        pushed_to = _REMOTE_URL.fullmatch(push_url)
        if not pushed_to:
            # `insteadOf` may lead to a mirror, so the URL is tried as it is written too.
            pushed_to = _REMOTE_URL.fullmatch(self._git.optional("config", f"remote.{remote}.url"))

        gh_repo = os.environ.get("GH_REPO")
        target = _GH_REPO.fullmatch(gh_repo) if gh_repo else pushed_to
        if not target:
            problem = f'GH_REPO is "{gh_repo}"' if gh_repo else f"The remote {remote} is not on GitHub"
            raise UsageError(f"{problem}. Name the repository as GH_REPO=OWNER/NAME, or use `apply --branch NAME`.")
        host = target["host"] or os.environ.get("GH_HOST") or "github.com"
        is_ssh_remote = not gh_repo and not re.match(r"https?://", target.string)
        if is_ssh_remote and not is_chosen_host(host.lower(), self._repository):
            host = _host_behind_ssh_alias(host)
        github = GitHub(host.lower(), target["owner"], target["name"], self._repository)
        branch_owner = pushed_to["owner"] if pushed_to else target["owner"]
        return github, branch_owner

    def _find_base(self, github: GitHub, default_branch: str) -> str:
        """Return the branch that the run started on if GitHub has it, and otherwise the default branch."""
        name = self._record.origin.branch.removeprefix("refs/heads/")
        if name in ("", default_branch):
            return default_branch
        try:
            github.get(f"/git/ref/heads/{quote(os.fsencode(name))}")
        except GitHubError as error:
            if error.status != 404:
                raise
            return default_branch
        return name

    def _push(self, commit: str) -> bool:
        """Push a commit to the branch, never with force. Return False if the work was there already."""
        trees = self._trees
        # A ref among the run's snapshots remembers what was last pushed to this branch.
        last_pushed_ref = f"refs/proposed/{hashlib.sha256(os.fsencode(self._branch)).hexdigest()}"
        last_pushed = trees.git.optional("rev-parse", "--verify", "--quiet", last_pushed_ref)
        try:
            tip = remote_tip(self._repository, trees, self._remote, self._branch)
            if tip == commit:
                return False
            if tip and last_pushed and trees.tree_of(last_pushed) == trees.tree_of(commit):
                return False
            if tip and tip not in trees.commits([commit], without=[self._record.origin.head]):
                if tip != last_pushed:
                    raise ConflictError(
                        f"The branch {self._branch} of {self._remote} holds commits that are not this run's, so "
                        "nothing was pushed. Choose another with --branch."
                    )
                # A follow-up makes the run's last commit anew, and only force could put that in the old one's place.
                commit = commit_follow_up(self._record, tip, trees.tree_of(commit))
            push(self._repository, trees, commit, self._remote, self._branch)
        except DiskFullError:
            raise
        except GitError as error:
            message = f"Nothing was pushed to {self._remote}: {error.stderr[:2000].rstrip('.')}."
            if "could not read Username" in error.stderr:
                message += " `gh auth setup-git` lets git use gh's token."
            raise ConflictError(message) from None
        trees.git("update-ref", last_pushed_ref, commit)
        return True

    def _open(self, github: GitHub, head: str, base: str, body: str) -> str:
        """Open a draft pull request, and return its URL."""
        title = self._with_verdict_prefix(self._record.subject)
        request = {"head": head, "base": base, "title": title, "body": body, "draft": True}
        try:
            return str(github.send("POST", "/pulls", request)["html_url"])
        except GitHubError as error:
            advice = "You can also open one from the branch yourself."
            if "Actions is not permitted" in str(error):
                advice = "Allow it in the repository's Settings, under Actions, General, Workflow permissions."
            raise GitHubError(f"{self._branch} is pushed, but has no pull request. {error} {advice}") from None

    def _update(self, github: GitHub, pull: dict[str, Any], body: str) -> None:
        """Replace AutoDev's part of the description, and the title's prefix. What a person wrote around them stays."""
        old_body = (pull["body"] or "").replace("\r\n", "\n")
        if _START_MARKER in old_body and _END_MARKER in old_body:
            before = old_body.partition(_START_MARKER)[0]
            after = old_body.rpartition(_END_MARKER)[2]
            new_body = before + body + after
        else:
            new_body = f"{old_body}\n\n{body}".strip()
        new_title = self._with_verdict_prefix(pull["title"])
        if new_title != pull["title"] or new_body != old_body:
            github.send("PATCH", f"/pulls/{pull['number']}", {"title": new_title, "body": new_body})

    def _with_verdict_prefix(self, title: str) -> str:
        """Start a title with "[failed]" or the like, in place of any such prefix. A run that exits 0 gets none."""
        prefix = _TITLE_PREFIX_BY_EXIT_CODE.get(self._record.exit_code, "[unfinished] ")
        return _TITLE_PREFIX.sub(prefix, title, count=1)


def _host_behind_ssh_alias(name: str) -> str:
    """Return the host that the user's SSH settings give for a name, such as github.com for `github-work`."""
    try:
        # With -G, ssh prints its settings and connects to nothing.
        printed = subprocess.run(["ssh", "-G", name], capture_output=True, stdin=subprocess.DEVNULL, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return name
    found = re.search(rb"^hostname (?:ssh\.)?([\w.-]+)$", printed, re.MULTILINE)
    return found[1].decode() if found else name


def _find_open_pull_request(github: GitHub, head: str) -> dict[str, Any] | None:
    """Return the open pull request of OWNER:BRANCH, if there is one. Refuse a branch that has only closed ones."""
    pulls: list[dict[str, Any]] = github.get(f"/pulls?state=all&head={quote(head, safe='')}")
    for pull in pulls:
        if pull["state"] == "open":
            return pull
    if pulls:
        raise ConflictError(
            f"{pulls[0]['html_url']} is closed, so nothing was pushed. Reopen it, or choose another --branch."
        )
    return None
