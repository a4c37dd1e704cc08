"""A prior as a value."""

from collections.abc import Mapping
from copy import copy, deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from bayesacq.arguments import check_priors, require

PYMC_FAMILIES = {
    name: family
    for name, family in vars(pm.distributions).items()
    if isinstance(family, type) and issubclass(family, pm.Distribution)
}


@dataclass(frozen=True, init=False, repr=False)
class Distribution:
    """A prior as a value, which can be compared, printed and stored in a journal.

    `Distribution("Gamma", alpha=2, beta=4)` acts as `partial(pm.Gamma, alpha=2, beta=4)`.
    """

    family: str
    parameters: dict[str, Any] = field(hash=False)

    def __init__(self, family: str, **parameters: Any) -> None:
        require(family, PYMC_FAMILIES, "The prior", "a distribution of PyMC")
        vars(self).update(family=family, parameters=parameters)

    def __call__(self, name: str, **kwargs: Any) -> Any:
        return PYMC_FAMILIES[self.family](name, **self.parameters | kwargs)

    def __repr__(self) -> str:
        return f"{self.family}({', '.join(f'{k}={v!r}' for k, v in self.parameters.items())})"


@dataclass(frozen=True)
class ByOutcome:
    """A default prior with one version for classes and one for numbers. A call uses the first."""

    classes: Distribution
    numbers: Distribution

    def __call__(self, name: str, **kwargs: Any) -> Any:
        return self.classes(name, **kwargs)


def keep_priors(part: Any, *names: str) -> None:
    """Check these fields of a frozen dataclass, and give it its `own_copy` of each."""
    check_priors(part, *names)
    vars(part).update({name: own_copy(getattr(part, name)) for name in names})


def replace_priors[T](part: T, priors: Mapping[str, Any]) -> T:
    """A copy with these fields replaced. A subclass's constructor may take other arguments."""
    vars(other := copy(part)).update(priors)
    keep_priors(other, *priors)
    return other


def own_copy(prior: Any) -> Any:
    """The prior, with copies of any arrays in a `partial`, since the user may edit those later."""
    if type(prior) is not partial:
        return prior
    editable = list | np.ndarray | pd.Series | pd.DataFrame
    copies = {name: deepcopy(v) for name, v in prior.keywords.items() if isinstance(v, editable)}
    return partial(prior, **copies) if copies else prior
