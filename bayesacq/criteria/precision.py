"""The criterion that buys to estimate a quantity, such as a mean or a coefficient."""

from dataclasses import dataclass

import numpy as np

from bayesacq.arguments import read_amount
from bayesacq.beliefs.belief import Belief
from bayesacq.criteria.criterion import Criterion, Gains
from bayesacq.data.candidates import Candidates
from bayesacq.data.table import Table
from bayesacq.estimation.equation import Quantity
from bayesacq.estimation.imputation import Imputer
from bayesacq.estimation.intervals import check_level
from bayesacq.estimation.predictions import Prediction
from bayesacq.estimation.sampling import Leverage
from bayesacq.inference.posterior import Inference
from bayesacq.models.model import Model


@dataclass(frozen=True)
class Precision(Criterion):
    """Buys what a quantity lacks, in waves that are drawn at random, at known chances.

    A row is the likelier the more its gap can move the quantity, and the cheaper it is. In
    `rank()`, `gain` is the deviation of that move. Only what `ask` and `ask_batch` draw gives
    `estimate` an interval that holds whatever the model.

    Parameters
    ----------
    quantity : Mean or Coefficient
    loss : float, optional
        What a squared unit of error is worth. The study stops when a wave no longer pays.
    margin : float, optional
        The study stops when neither end of the interval is further than this from the estimate.
        With neither `loss` nor `margin`, the budget is spent.
    level : float
        Of the interval that `margin` is for.

    Examples
    --------
    >>> criterion = ba.Precision(ba.Mean("diagnosis"), margin=0.05)
    >>> survey = study.variant(criterion=criterion, budget=None)
    >>> len(survey.ask_batch(3))
    3
    """

    quantity: Quantity
    loss: float | None = None
    margin: float | None = None
    level: float = 0.9

    def __post_init__(self) -> None:
        check_quantity(self.quantity)
        check_level(self.level)
        for name in ("loss", "margin"):
            if (value := getattr(self, name)) is not None and not read_amount(value, f"`{name}`"):
                raise ValueError(f"`{name}` must be above zero.")

    def check(
        self, table: Table, classifier: Model, inference: Inference, kinds: tuple[str, ...]
    ) -> None:
        self.quantity.equation(table)

    def score(self, fit: Belief, candidates: Candidates, rng: np.random.Generator) -> Gains:
        table = fit.table
        if not (names := self.quantity.lacking(table)):
            return Gains.exact(np.zeros(len(candidates)))
        predictions = {
            c: Prediction.read(Imputer.of(table, c, lambda: fit, rng).predict(), table.columns[c])
            for c in names
        }
        variances = Leverage.of(self.quantity, table, predictions).variances.sum(1)
        fills = candidates.gaps[:, [name in names for name in table.features]].any(1)
        if table.label in names:
            fills |= candidates.labels_by(table.label)
        return Gains.exact(np.sqrt(variances)[candidates.row] * (fills & (candidates.row >= 0)))


def check_quantity(quantity: object) -> None:
    if not isinstance(quantity, Quantity):
        raise ValueError(
            f'`quantity` must be something like Mean("y") or Coefficient("y ~ x", "x"), not '
            f"{quantity!r}."
        )
