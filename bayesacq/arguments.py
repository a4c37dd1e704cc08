"""Checks of the user's arguments, with messages that name them."""

import sys
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from numbers import Real
from typing import Any

import numpy as np

type Prior = Callable[..., Any]  # (name, **kwargs) -> variable

MOST_LISTED = 12


def require(name: Any, known: Iterable[Any], subject: str, kind: str) -> None:
    """Refuse a name that is not `known`: "{subject} {name} is not {kind}", and the nearest one."""
    known = list(dict.fromkeys(known))
    if name not in known:
        near = get_close_matches(str(name).lower(), [str(k) for k in known], n=1)
        more = f" and {len(known) - MOST_LISTED} more" if len(known) > MOST_LISTED else ""
        hint = f"Did you mean {near[0]!r}?" if near else f"Known: {known[:MOST_LISTED]}{more}."
        raise ValueError(f"{subject} {name!r} is not {kind}. {hint}")


def read_amount(amount: Any, what: str) -> float:
    """A finite number, zero or more, as a float. Anything else is refused."""
    is_number = isinstance(amount, Real) and not isinstance(amount, bool)
    if not is_number or not 0 <= plain(amount) <= sys.float_info.max:
        raise ValueError(f"{what} must be a finite number, zero or more, not {plain(amount)!r}.")
    return float(amount)


def check_count(name: str, value: Any, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"`{name}` must be a whole number, at least {least}, not {value!r}.")


def plain(value: Any) -> Any:
    """A NumPy scalar as the Python value that users recognise in a message."""
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value


def check_type(name: str, value: Any, kind: Any, example: str) -> None:
    """Refuse an optional argument that is neither None nor a `kind`."""
    if value is not None and not isinstance(value, kind):
        raise ValueError(f"`{name}` must be {example}, not {value!r}.")


def check_named_prior(name: Any, prior: Any) -> None:
    if not callable(prior):
        raise ValueError(
            f"The prior on {name!r} must be a callable (name, **kwargs) -> variable, such as "
            f"partial(pm.Normal, mu=0, sigma=1), not {prior!r}."
        )


def check_priors(part: Any, *names: str) -> None:
    """Refuse each of these attributes of `part` that is neither None nor callable."""
    for name in names:
        prior = getattr(part, name)
        if prior is not None and not callable(prior):
            raise ValueError(
                f"`{name}` must be a callable (name, **kwargs) -> variable, such as "
                f"partial(pm.Gamma, alpha=2, beta=1) or pz.Gamma(2, 1).to_pymc, not {prior!r}."
            )
