"""Opening the models of a run: one for each agent, so that each keeps its own cache, and one for the summarizer."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace

from autodev.conversation.caller import Caller
from autodev.conversation.limits import Limits, require_price
from autodev.core.log import Log
from autodev.core.settings import ModelChoice, Settings
from autodev.core.threads import in_thread
from autodev.models.catalog import Profile, describe
from autodev.models.protocol import Model, ModelSettings, OnText
from autodev.models.providers import import_opener
from autodev.models.retry import RetryPolicy

SUMMARIZER = "(summarizer)"  # no agent can have this name
_SUMMARIZER_RETRIES = 2


@dataclass(frozen=True)
class OpenModel:
    name: str
    model: Model
    profile: Profile
    policy: RetryPolicy

    def caller(self, agent: str, limits: Limits, log: Log, on_text: OnText) -> Caller:
        return Caller(agent, self.model, self.profile, self.policy, limits, log, on_text)


async def open_models(
    stack: AsyncExitStack, settings: Settings, run_id: str, report: Callable[[str], None], attempt: int
) -> dict[str, OpenModel]:
    """By the name of whoever calls each."""
    policy = RetryPolicy.from_environment()
    wanted: dict[str, ModelChoice] = {agent.name: settings.model_of(agent) for agent in settings.agents}
    if settings.summarizer:
        wanted[SUMMARIZER] = settings.model_of(settings.summarizer)
    opened = {}
    for number, (user, choice) in enumerate(wanted.items()):
        require_price(settings, choice.model, profile := await in_thread(describe, choice))
        opener, name = await in_thread(import_opener, choice.model), choice.model.partition(":")[2]
        cache_key = f"{run_id}-{number}" if number else run_id
        chosen = ModelSettings(
            name,
            choice.base_url,
            choice.effort,
            profile.context_tokens,
            policy.idle_seconds,
            cache_key,
            report,
            attempt,
        )
        retries = min(policy.retries, _SUMMARIZER_RETRIES) if user == SUMMARIZER else policy.retries
        model = await stack.enter_async_context(opener(chosen))
        opened[user] = OpenModel(choice.model, model, profile, replace(policy, retries=retries))
    return opened
