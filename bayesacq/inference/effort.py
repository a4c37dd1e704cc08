"""The most work that a setting may ask for. More would take days, or exhaust memory."""

from typing import Any

from bayesacq.arguments import check_count

MAX_DRAWS = 1_000_000
MAX_REPEATS = 100_000  # of warm-up moves, imputations or seeds, each of which costs about a fit
MAX_PARALLEL = 1000  # chains, or components of a class


def check_effort(name: str, value: Any, least: int, most: int) -> None:
    """Raise unless `value` is a whole number from `least` to `most`."""
    check_count(name, value, least)
    if value > most:
        raise ValueError(f"`{name}` is {value:,}; the limit is {most:,}.")
