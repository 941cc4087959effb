"""A GitHub issue as an objective."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from autodev.core.errors import UsageError
from autodev.core.text import pluralize, replace_surrogates, truncate_middle
from autodev.github.client import GitHub

_ISSUE = re.compile(
    r"https?://(?:www\.)?(\w[\w.:-]*)/(\w[\w-]*)/(?!\.\.?/)([\w.-]+)/issues/(\d+)/?(?:[?#]\S*)?", re.ASCII | re.I
)
_SOURCE = "Resolve this issue: "
_MAINTAINERS = ("OWNER", "MEMBER", "COLLABORATOR")
_CODE_OR_HIDDEN = re.compile(r"(^ *(```|~~~).*?^ *\2|`[^`\n]+`)|<!--.*?-->|^<!--.*", re.DOTALL | re.MULTILINE)
_COMMENT_CHARACTERS = 40_000


def expand_issue_url(objective: str, directory: Path) -> str:
    """The issue's text if `objective` is its URL, and otherwise `objective`."""
    if not (url := _ISSUE.fullmatch(objective.strip())):
        return objective
    issue = _repository(url, directory).get(f"/issues/{url[4]}")
    if "pull_request" in issue:
        raise UsageError(f"{url[0]} is a pull request. To review it, check it out and run `autodev review`.")
    return objective_from(issue, directory)


def objective_from(issue: Mapping[str, Any], directory: Path) -> str:
    """`issue` is as the API or a webhook gives it. Its title comes first, to become a commit's subject."""
    if not (url := _ISSUE.fullmatch(issue["html_url"])):
        raise UsageError(f"{issue['html_url']} is not an issue. Give the objective as text.")
    path, count = f"/issues/{url[4]}/comments?per_page=100", issue["comments"]
    comments = _repository(url, directory).list_all(path)[:count] if count else []
    # On a public repository anyone can comment, and so could tell the agent what to do.
    kept = [c for c in comments if c["author_association"] in _MAINTAINERS or _author(c) == _author(issue) != "ghost"]
    discussion = "\n\n".join(f"Comment by {_author(comment)}:\n{_visible(comment)}" for comment in kept)
    parts = [" ".join(issue["title"].split()), _SOURCE + url[0], _visible(issue)]
    parts.append(truncate_middle(discussion, _COMMENT_CHARACTERS))
    if others := len(comments) - len(kept):
        parts.append(f"[Left out: {pluralize(others, 'comment')} by neither the issue's author nor a maintainer.]")
    return replace_surrogates("\n\n".join(filter(None, parts)).replace("\0", ""))


def issue_url_in(objective: str) -> str | None:
    """Of the issue that `objective` was made from."""
    found = re.match(rf".*\n\n{_SOURCE}(\S+)", objective)
    return found[1] if found and _ISSUE.fullmatch(found[1]) else None


def _repository(url: re.Match[str], directory: Path) -> GitHub:
    return GitHub(url[1].lower(), url[2], url[3], directory)


def _author(post: Mapping[str, Any]) -> str:
    return str((post["user"] or {}).get("login", "ghost"))  # GitHub's name for every deleted account


def _visible(post: Mapping[str, Any]) -> str:
    """Whoever chose the issue did not see its HTML comments."""
    return _CODE_OR_HIDDEN.sub(lambda found: found[1] or "", (post["body"] or "").replace("\r\n", "\n")).strip()
