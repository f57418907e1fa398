"""What is known about a model from its name: its price and its limits."""

from __future__ import annotations

import re
from collections.abc import Mapping

from patchbay.records import Usage
from patchbay.settings.model import Price

# --- Prices and context windows, by the user's `prices` setting or the table that genai-prices ships.

_MILLION = 1_000_000
# Models that a gateway can only be passing on from their makers. Any other could be running on the user's own machine.
_SOLD_BY = {
    "anthropic": r"claude-",
    "deepseek": r"deepseek-(chat|reasoner|flash|v\d+-(pro|flash))$",
    "google": r"gemini-",
    "openai": r"(chat)?gpt-(?!oss)|o\d|codex-",
    "x-ai": r"grok-",
}


def cost_of(
    model: str, usage: Usage, prices: Mapping[str, Price], address: str | None = None, for_an_hour: int = 0
) -> float | None:
    """US dollars for one call, or None if the model's price is unknown.

    `model` may start with its provider, as in `openai/gpt-4o`. Some prices rise with a call's size, so add up costs
    rather than usage where you can. `address` is that of the server, which may be another provider's.
    `for_an_hour` counts the tokens that were written to the cache for so long.
    """
    cost = _cost_by_setting(model, usage, prices)
    return _cost_by_table(model, usage, address, for_an_hour) if cost is None else cost


def billed(
    model: str,
    usage: Usage | None,
    prices: Mapping[str, Price],
    address: str | None,
    reported: float | None,
    for_an_hour: int = 0,
) -> float | None:
    """A call's cost: by the user's `prices`, else as reported by the service, which knows its discounts and fees."""
    if usage is None or (reported and _cost_by_setting(model, usage, prices) is None):
        return reported
    cost = cost_of(model, usage, prices, address, for_an_hour)
    return reported if cost is None else cost


def has_price(model: str, prices: Mapping[str, Price], address: str | None = None) -> bool:
    return cost_of(model, Usage(1, 1), prices, address) is not None


def context_window_of(model: str, address: str | None = None) -> int | None:
    import genai_prices

    provider, name = _provider_and_name(model, address)
    try:
        return genai_prices.calc_price(
            genai_prices.Usage(input_tokens=1), name, provider_id=provider
        ).model.context_window
    except LookupError:
        return None


def _cost_by_setting(model: str, usage: Usage, prices: Mapping[str, Price]) -> float | None:
    price = prices.get(model) or prices.get(model.partition("/")[2])
    if price is None:
        return None
    fresh = max(usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens, 0)
    return (
        fresh * price.input
        + usage.output_tokens * price.output
        + usage.cache_read_tokens * (price.input if price.cache_read is None else price.cache_read)
        + usage.cache_write_tokens * (price.input if price.cache_write is None else price.cache_write)
    ) / _MILLION


def _cost_by_table(model: str, usage: Usage, address: str | None, for_an_hour: int) -> float | None:
    import genai_prices

    provider, name = _provider_and_name(model, address)
    try:
        tokens = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cache_read_tokens or None,
            cache_write_tokens=usage.cache_write_tokens or None,
            cache_write_1h_tokens=for_an_hour or None,
        )
        return float(genai_prices.calc_price(tokens, name, provider_id=provider).total_price)
    except (LookupError, ValueError):  # An unknown model, or counts that do not add up.
        return None


def _provider_and_name(model: str, address: str | None) -> tuple[str | None, str]:
    if "anthropic." in model:  # A Bedrock id or ARN, which has prices of its own.
        return "aws", model.rpartition("/")[2]
    provider, slash, name = model.removeprefix("models/").partition("/")
    if not slash:
        return None, provider
    name = name.removeprefix("models/")
    if address is None:
        return provider, name
    if owner := _owner_of(address):
        return owner, name
    name = name.rpartition("/")[2]
    return next((maker for maker, start in _SOLD_BY.items() if re.match(start, name)), "nobody"), name


def _owner_of(address: str) -> str | None:
    from genai_prices.data_snapshot import get_snapshot

    return next((each.id for each in get_snapshot().providers if re.match(each.api_pattern, address)), None)


# --- What the name of a Claude model tells: how it thinks, how much it may write, and what Bedrock calls it.

_BEFORE_ADAPTIVE_THINKING = re.compile(r"claude-(?:3|[a-z]+-4(?:[-.][015])?(?:-\d{8}|$|-v|@))")
_BEDROCK_ENDINGS = {
    "claude-haiku-4-5": "-20251001-v1:0",
    "claude-sonnet-4-5": "-20250929-v1:0",
    "claude-opus-4-1": "-20250805-v1:0",
    "claude-opus-4-5": "-20251101-v1:0",
    "claude-opus-4-6": "-v1",
}


def is_before_adaptive_thinking(model: str) -> bool:
    return bool(_BEFORE_ADAPTIVE_THINKING.search(model))


def most_reply_tokens(model: str) -> int | None:
    """The limit of a reply, if thinking counts against it. None for an older model, or a name that does not tell."""
    if not re.search(r"claude-[a-z]+-\d", model) or is_before_adaptive_thinking(model):
        return None
    return 64_000 if re.search(r"sonnet-4[-.]6", model) else 128_000


def bedrock_id(model: str, region: str | None) -> str:
    """Bedrock serves current models only through an inference profile. Those of the US and the EU keep data there."""
    area = re.match(r"us-gov|us|eu", region or "")
    ending = "-v1:0" if re.search(r"-\d{8}$", model) else _BEDROCK_ENDINGS.get(model, "")
    return f"{area[0] if area else 'global'}.anthropic.{model}{ending}"
