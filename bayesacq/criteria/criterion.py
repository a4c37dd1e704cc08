"""What a criterion provides."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from bayesacq.data.candidates import Candidates
from bayesacq.data.table import Table
from bayesacq.inference.posterior import Inference
from bayesacq.models.fit import Fit
from bayesacq.models.model import Model


class Gains(NamedTuple):
    """For each candidate, the benefit before its price, and the Monte Carlo error of that."""

    gain: np.ndarray
    mcse: np.ndarray

    @classmethod
    def exact(cls, gain: np.ndarray) -> "Gains":
        return cls(gain, np.zeros(len(gain)))


class Criterion(ABC):
    """Scores candidates. It knows nothing of prices."""

    # "money" is weighed against the price and "nats" against `threshold`. A baseline has None:
    # its gain is only an order.
    unit: ClassVar[str | None] = None
    threshold: float = 0.0

    @abstractmethod
    def score(self, fit: Fit, candidates: Candidates, rng: np.random.Generator) -> Gains: ...

    def rescore(self, fit: Fit, candidates: Candidates, rng: np.random.Generator) -> Gains | None:
        """Finer gains for a few leaders, independent of the first ones; None if there are none."""
        return None

    def check(
        self, table: Table, classifier: Model, inference: Inference, kinds: tuple[str, ...]
    ) -> None:
        """Raise a `ValueError` if these parts cannot work together."""
        return
