"""A prior as a value."""

from dataclasses import dataclass, field
from typing import Any

import pymc as pm

from bayesacq.arguments import require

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
