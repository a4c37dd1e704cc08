"""The model in which the features say nothing of the label."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bayesacq.arguments import Prior
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.data.table import Table
from bayesacq.inference.distribution import Distribution
from bayesacq.inference.posterior import Inference
from bayesacq.models.declared import check_label_scale
from bayesacq.models.fit import Fit, Predictor
from bayesacq.models.marginal_logistic import MarginalLogistic
from bayesacq.models.model import Fitter, Model
from bayesacq.models.priors import intercept_prior

PINNED = Distribution("LogNormal", mu=14, sigma=0.1)  # logits with a deviation of a thousandth


@dataclass(frozen=True)
class NoSignal(Model):
    """Every row's label has the same distribution, which the labels teach.

    In an `Average`, its weight is the probability that the features are of no use.

    Parameters
    ----------
    intercept : callable
        As for `MarginalLogistic`.

    Examples
    --------
    >>> both = ba.Study(table, ba.Average(ba.MarginalLogistic(), ba.NoSignal()))
    >>> bool(both.fit.model_weights["NoSignal"] < 0.5)
    True
    """

    intercept: Prior = intercept_prior

    reads_features: ClassVar[bool] = False

    def __post_init__(self) -> None:
        vars(self)["intercept"] = MarginalLogistic(intercept=self.intercept).intercept  # checked

    @property
    def prior_names(self) -> tuple[str, ...]:
        return ("intercept",)

    def check(self, table: Table) -> None:
        check_label_scale(table)

    def fitter(self, table: Table, rows: EncodedTable, inference: Inference) -> Fitter:
        return _Intercept(PINNED, None, intercept=self.intercept).fitter(table, rows, inference)


class _Intercept(MarginalLogistic):
    """The linear model with its weights pinned at zero, so that gaps need no integral."""

    @property
    def name(self) -> str:
        return "NoSignal"

    def integrated(self, rows: EncodedTable) -> None:
        return None

    def predictor(self, fit: Fit) -> Predictor:  # type: ignore[override]
        return _WithoutFeatures(super().predictor(fit))


@dataclass(frozen=True, eq=False)
class _WithoutFeatures:
    linear: Predictor
    coupling: None = None

    def __call__(
        self, rows: EncodedTable, x: np.ndarray, positions: np.ndarray, draws: object
    ) -> np.ndarray:
        return self.linear(rows, np.zeros((1, x.shape[1])), positions, draws).repeat(len(x), 0)
