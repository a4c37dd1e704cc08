"""The default priors. docs/methods.md says how they were chosen."""

from dataclasses import dataclass, field
from typing import Any

import pymc as pm

from bayesacq.arguments import require

PYMC_FAMILIES = {
    name: family
    for name, family in vars(pm.distributions).items()
    if isinstance(family, type) and issubclass(family, pm.Distribution)
}

# With the ridge turned off, separable classes would still need weights to be finite.
VAGUE_PRECISION = 1e-3
VIEW_INTERCEPT_SCALE = 0.75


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


# MarginalLogistic
ridge_prior = Distribution("Gamma", alpha=2, beta=4)  # logits with a deviation of about 1 to 3
# Signal tends to follow the features' main axes, but need not.
alignment_prior = Distribution("Normal", mu=0.8, sigma=1)
# A few labels hardly move it, yet a rare class can be believed.
intercept_prior = Distribution("StudentT", nu=3, mu=0, sigma=0.65)

# CoTraining
view_ridge_prior = Distribution("Gamma", alpha=1, beta=50)  # weak: agreement shrinks logits too
# With 70 features a view, logits that differ by about a half.
agreement_prior = Distribution("Gamma", alpha=3, beta=3000)
graph_prior = Distribution("Gamma", alpha=1, beta=1000)  # slight, unless the labels ask for more
