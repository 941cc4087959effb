"""Whose name goes on the commits that leave a run."""

import os
from dataclasses import replace
from pathlib import Path

from autodev.workspace.git.client import Git

AUTODEV_IDENTITY = "AutoDev <autodev@localhost>"  # that of every git directory that AutoDev makes
_IDENTITY_VARIABLES = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL")


def user_identities(repository: Path) -> dict[str, str]:
    """Return the "Name <email>" that the user's commits have as "author" and as "committer", where they have set one.

    git's guess from the login and the machine's name does not count, as it would publish both.
    """
    git = Git.of_user(repository)
    variables = {name: os.environ[name] for name in _IDENTITY_VARIABLES if name in os.environ}
    git = replace(git, environment={**git.environment, **variables})
    identities = {}
    for role in ("author", "committer"):
        if identity_and_date := git.optional("-c", "user.useConfigOnly=true", "var", f"GIT_{role.upper()}_IDENT"):
            identities[role] = identity_and_date.rsplit(" ", 2)[0]
    return identities
