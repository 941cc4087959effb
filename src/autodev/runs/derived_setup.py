"""Setup for a project that has none, in a default image, where the host's environment cannot run, as on macOS.

The commands come from the project's lock file and manifests. They need a network, so the user is asked once. AutoDev
knows no package index, so the first install, of the user's own files, may reach any public host. Every later one, which
may run an agent's code, reaches only the hosts that the first did, and those that the project's files name.
"""

import json
import re
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from shlex import quote

from autodev.config.trust import Trust
from autodev.core.concurrency import run_in_thread
from autodev.core.errors import UsageError
from autodev.core.system import IS_LINUX, write_atomically
from autodev.languages.base import Files, Project
from autodev.languages.javascript import Npm
from autodev.languages.registry import default_image, files_of, is_lock_file, is_manifest, projects_at
from autodev.sandbox.network.allowlist import LOOPBACK, WEB_PORTS, Host
from autodev.store.store import Store
from autodev.workspace.repository_copy import RepositoryCopy
from autodev.workspace.setup import acquire_lock

# Asks the user a question of yes or no. None means that nobody answered.
Confirm = Callable[[str], Awaitable[bool | None]]

_MAX_HOSTS = 20
# Where a project's file says that a package comes from. Only names are taken, and no addresses.
_SOURCE_OF_PACKAGE = re.compile(
    r"""(?:"resolved": |\bresolved |\btarball: |\b(?:registry|url) = |(?:-index-url|^-i)[ =])"?"""
    r"(?:\w+\+)?(https?)://(?:[^/@\s]*@)?([a-z][\w.-]*(?::\d+)?)(?![^/\s]*@)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class DerivedSetup:
    """The commands that AutoDev proposes, and what the user has answered. The store keeps these fields."""

    commands: list[str]
    named_hosts: list[str]  # those that the project's files name, which may be private
    is_accepted: bool | None = None
    accepted_tree: str = ""  # the files that the user had when asked, and the only ones that may reach any host
    used_hosts: list[str] | None = None  # those that the first install reached; None until it has succeeded

    @property
    def question(self) -> str:
        lines = [
            "Your installed dependencies cannot be used in the container. These commands would install them there:",
            *(f"  {command}" for command in self.commands),
            "They run the project's code in the sandbox, with any variables that sandbox.env passes on.",
            "The first time, they may reach any public host, and after that only the public hosts that they used.",
        ]
        if self.named_hosts:
            hosts = ", ".join(self.named_hosts)
            lines.append(f"They may always reach these, even on your own network, as the project names them: {hosts}.")
        lines.append("Run them for this repository?")
        return "\n".join(lines)


async def nobody_to_ask(question: str) -> bool | None:
    return None


class SetupOffer:
    """Proposes a setup for one repository, and remembers the answer until the proposal changes."""

    def __init__(self, copy: RepositoryCopy, store: Store) -> None:
        self._copy = copy
        self._file = Trust(store.home, copy.repository).setup_answer_file

    async def settle(self, confirm: Confirm, notice: Callable[[str], None]) -> DerivedSetup | None:
        """Return the setup if the project needs one and the user accepts it. Otherwise say how to get it."""
        copy = self._copy
        files = await run_in_thread(files_of, copy.trees, copy.base)
        proposal = await run_in_thread(derive_setup, files, copy.folder, copy.ignored)
        if not proposal:
            return None
        async with acquire_lock(self._file, lambda _: None):  # attempts start together, and one question is enough
            setup = self.with_earlier_answer(proposal)
            if setup.is_accepted is None:
                setup = replace(setup, is_accepted=await confirm(setup.question), accepted_tree=copy.base)
                if setup.is_accepted is not None:
                    self.remember(setup)
        commands = "; ".join(setup.commands)
        if setup.is_accepted:
            notice(f"Setup is `{commands}`, as you accepted. sandbox.setup in the rules would take its place.")
            return setup
        if setup.is_accepted is None:
            next_step = "To accept them, run `autodev doctor` in a terminal, and answer y."
        else:
            next_step = "You declined them. To be asked again, run `autodev trust --revoke`."
        notice(
            f"The container lacks the project's dependencies. These commands would install them: {commands}. "
            f"{next_step} Or list them under sandbox.setup in autodev.yaml, and pass --allow-setup-host for your index."
        )
        return None

    def remember(self, setup: DerivedSetup) -> None:
        write_atomically(self._file, json.dumps(asdict(setup)).encode())

    def with_earlier_answer(self, proposal: DerivedSetup) -> DerivedSetup:
        """Return what is stored, if that is for the same commands and no fewer hosts. Otherwise return `proposal`.

        A yes whose first install has not succeeded holds only for the files that it was given for.
        """
        with suppress(OSError, ValueError, TypeError):
            stored = DerivedSetup(**json.loads(self._file.read_bytes()))
            if stored.is_accepted and stored.used_hosts is None and stored.accepted_tree != self._copy.base:
                return proposal
            if stored.commands == proposal.commands and set(proposal.named_hosts) <= set(stored.named_hosts):
                return stored
        return proposal


def derive_setup(files: Files, folder: str, ignored: Collection[str]) -> DerivedSetup | None:
    """Return the setup for the project that the default image is for, or None if it needs none."""
    image = default_image(files, folder)
    projects = [project for project in projects_at(files, folder) if image.endswith(f"/{project.image}")]
    # In a workspace, the lock file is at the root.
    projects.sort(key=lambda project: not any(map(is_lock_file, _manifests_of(project, files))))
    project = next((project for project in projects if project.setup()), None)
    if not project:
        return None
    if IS_LINUX and isinstance(project, Npm) and project.from_root("node_modules") in ignored:
        return None  # packages that were installed on Linux run in the container too
    prefix = "" if project.folder == "." else f"cd {quote(project.folder)} && "
    texts = [files.read(path) for path in _manifests_of(project, files)]
    return DerivedSetup([prefix + command for command in project.setup()], _hosts_named_in(texts))


def _manifests_of(project: Project, files: Files) -> list[str]:
    """Return the manifests and lock files that are directly in the project's folder."""
    return [path for path in files.paths if is_manifest(path) and str(Path(path).parent) == project.folder]


def _hosts_named_in(texts: list[str]) -> list[str]:
    hosts = []
    for scheme, entry in sorted({source for text in texts for source in _SOURCE_OF_PACKAGE.findall(text)}):
        with suppress(UsageError):
            host = Host.parse(entry)
            if host.name not in LOOPBACK:
                hosts.append(str(Host(host.name, host.port or WEB_PORTS[scheme])))
    return hosts[:_MAX_HOSTS]
