"""The members of `Belief` by which release 0.2 stacked an average's models."""

from dataclasses import replace
from typing import Any

import numpy as np

DRAWS = 256  # at most, as in that release


class StackingMembers:
    """A base of `Belief`, for earlier programs. Nothing in the package calls these."""

    @property
    def is_coherent(self: Any) -> bool:
        """Whether this is a single model, and not a co-trained one."""
        only, *others = self.weighted_members.values()
        return not others and getattr(getattr(only, "predictor", None), "coupling", None) is None

    def cross_validated(self, positions: np.ndarray) -> np.ndarray | None:
        """None, which says that the fit has no folds and that `held_out` serves."""
        return None

    def held_out(self: Any, positions: np.ndarray, x: np.ndarray) -> np.ndarray:
        """p(label | x) for each of these labelled rows, had its label not been fitted.

        By truncated importance sampling (Ionides, 2008). `x` may have more gaps than the rows.
        """
        cases, said = self.cases(positions), self.rows.label_likelihood[positions]
        draws = slice(None, None, -(-self.n_draws // DRAWS))
        weights = 1 / self.predict(cases, draws).likelihood(said).astype(float)
        weights = weights.clip(max=weights.mean(1, keepdims=True) * weights.shape[1] ** 0.5)
        return np.average(self.predict(replace(cases, x=x), draws).likelihood(said), 1, weights)
