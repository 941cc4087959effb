"""All that comes before the first command: the back end, the copy, the image and setup."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from autodev.core.settings import Settings
from autodev.core.threads import in_thread
from autodev.runs import variables
from autodev.runs.images import choose_image
from autodev.runs.store import Store
from autodev.sandbox.backends import choose_backend
from autodev.sandbox.containers.backend import Containers
from autodev.sandbox.protocol import Backend, Policy
from autodev.verify.dependencies import Dependencies
from autodev.workspace.setup import Setup
from autodev.workspace.setup_cache import SetupCache
from autodev.workspace.site import Site
from autodev.workspace.workspace import Workspace


@dataclass
class Notes:
    """For the user, each once. They wait here until there is somewhere to put them."""

    _given: list[str] = field(default_factory=list)
    _deliver: Callable[[str], None] | None = None

    def add(self, text: str) -> None:
        if text not in self._given:
            self._given.append(text)
            if self._deliver:
                self._deliver(text)

    def deliver_to(self, deliver: Callable[[str], None]) -> None:
        self._deliver = deliver
        for text in self._given:
            deliver(text)


@dataclass(frozen=True)
class Preparation:
    settings: Settings
    scratch: Path
    progress: Callable[[str], None]
    notes: Notes = field(default_factory=Notes)

    async def backend(self) -> Backend:
        kind, image = self.settings.sandbox, self.settings.image
        return await in_thread(choose_backend, kind, self.scratch, bool(image), self.notes.add)

    async def site(self, backend: Backend, workspace: Workspace) -> Site:
        settings, image = self.settings, ""
        if isinstance(backend, Containers):
            image = await choose_image(backend.engine, settings.image, workspace, self.notes.add, self.progress)
        elif settings.image:
            self.notes.add(f"The image {settings.image} is not used, as the sandbox is {backend.name}.")
        for warning in variables.warnings(settings):
            self.notes.add(warning)
        return Site(backend, self.policy, Path(settings.workdir or workspace.repository), image)

    @property
    def policy(self) -> Policy:
        settings = self.settings
        return Policy(
            hosts=settings.hosts or None,
            variables=variables.passed_in(settings),
            memory_mb=settings.max_memory_mb,
            processes=settings.max_processes,
            output_mb=settings.max_output_mb,
            lends_caches=not (settings.setup and (settings.hosts or settings.setup_hosts)),
            on_refusal=lambda host: self.notes.add(f"The sandbox was refused {host}. --allow-host would allow it."),
        )

    async def equip(self, site: Site, workspace: Workspace) -> Dependencies:
        """Run setup, or find its result, and give that to the team's copy."""
        for_setup = replace(
            site.policy,
            hosts=(*self.settings.setup_hosts, *self.settings.hosts),  # even with none, to learn what it asks for
            on_refusal=lambda host: self.notes.add(f"Setup was refused {host}."),
        )
        setup = Setup(self.settings.setup, workspace, replace(site, policy=for_setup))
        dependencies = Dependencies(setup, SetupCache(Store().setups))
        await in_thread(workspace.equip, site, await dependencies.at_start(self.progress))
        return dependencies
