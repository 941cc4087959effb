"""What is known of a model: its price, its context window, and whether it sees images."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple, dataclass
from functools import partial

from autodev.core.messages import Usage
from autodev.core.settings import ModelChoice, TokenPrices
from autodev.models.providers import provider_of

PriceFunction = Callable[[Usage], float]

# Models that genai-prices lacks. Their cache rates come from resellers' lists.
_NEWEST = {"claude-opus-5-6": TokenPrices(4, 20, 0.2, 5), "claude-sonnet-5-6": TokenPrices(2, 10, 0.1, 2.5)}
_NEWEST_WINDOW = 1_000_000
_BEDROCK_REGIONAL_PREMIUM = 1.1
# Nobody can host these, so a server that offers one passes on its maker's price. Each of them sees images.
_CLOSED = re.compile(r"(?:\w+/)?((?:claude-|gemini-|gpt-(?:4o|4\.|[5-9])).*)")


@dataclass(frozen=True)
class ModelInfo:
    price: PriceFunction | None
    context_tokens: int | None
    sees_images: bool

    def cost(self, usage: Usage) -> float | None:
        return self.price(usage) if self.price else None


def describe_model(settings: ModelChoice) -> ModelInfo:
    """The user's own figures come first."""
    provider = provider_of(settings.model)
    kind, _, name = settings.model.partition(":")
    closed = _CLOSED.fullmatch(name) if kind == "chat" else None
    price, window = None, provider.context_tokens
    if provider.seller:
        price, window = _look_up(name, seller=provider.seller)
    elif kind == "chat" and (settings.base_url or "").startswith("https://"):
        price, window = _look_up(name, url=settings.base_url)
    if closed and not price:
        price, window = _look_up(closed[1])
    return ModelInfo(
        partial(_at_rates, settings.price) if settings.price else price,
        settings.context_window or window,
        bool(provider.seller or closed) if settings.vision is None else settings.vision,
    )


def _at_rates(rates: TokenPrices, usage: Usage) -> float:
    uncached = usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens
    tokens = (uncached, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens)
    return float(sum(count * rate for count, rate in zip(tokens, astuple(rates), strict=True))) / 1e6


def _look_up(name: str, seller: str | None = None, url: str | None = None) -> tuple[PriceFunction | None, int | None]:
    for model, rates in _NEWEST.items():
        if re.search(rf"{model}\b", name.replace(".", "-")):
            premium = _BEDROCK_REGIONAL_PREMIUM if seller == "aws" and not name.startswith("global.") else 1
            return partial(_at_rates, TokenPrices(*(rate * premium for rate in astuple(rates)))), _NEWEST_WINDOW

    import genai_prices  # most of a second

    def calculate(usage: Usage) -> genai_prices.types.PriceCalculation:
        counted = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
        )
        if url:
            return genai_prices.calc_price(counted, name, provider_api_url=url)
        return genai_prices.calc_price(counted, name, provider_id=seller)

    with suppress(LookupError):
        sample = calculate(Usage(1000, 1000))
        # It lists some models without a price, and that is not the same as free.
        return (
            lambda usage: float(calculate(usage).total_price)
        ) if sample.total_price else None, sample.model.context_window
    return None, None
