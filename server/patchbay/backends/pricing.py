"""What tokens cost, by the user's `prices` setting or the table that genai-prices ships, and how many a model takes."""

from collections.abc import Mapping

from patchbay.records import Usage
from patchbay.settings.model import Price

_MILLION = 1_000_000


def cost_of(model: str, usage: Usage, prices: Mapping[str, Price]) -> float | None:
    """US dollars for one call, or None if the model's price is unknown.

    `model` may start with its provider, as in `openai/gpt-4o`. Some prices rise with a call's size, so add up costs
    rather than usage where you can.
    """
    cost = _cost_by_setting(model, usage, prices)
    return _cost_by_table(model, usage) if cost is None else cost


def has_price(model: str, prices: Mapping[str, Price]) -> bool:
    return cost_of(model, Usage(1, 1), prices) is not None


def context_window_of(model: str) -> int | None:
    import genai_prices

    provider, name = _provider_and_name(model)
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


def _cost_by_table(model: str, usage: Usage) -> float | None:
    import genai_prices

    provider, name = _provider_and_name(model)
    try:
        tokens = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cache_read_tokens or None,
            cache_write_tokens=usage.cache_write_tokens or None,
        )
        return float(genai_prices.calc_price(tokens, name, provider_id=provider).total_price)
    except (LookupError, ValueError):  # An unknown model, or counts that do not add up.
        return None


def _provider_and_name(model: str) -> tuple[str | None, str]:
    if "anthropic." in model:  # A Bedrock id or ARN, which has prices of its own.
        return "aws", model.rpartition("/")[2]
    provider, slash, name = model.replace("models/", "").partition("/")
    return (provider, name) if slash else (None, provider)
