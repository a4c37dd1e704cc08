"""The squared error of an estimate, whose risk is the variance."""

from dataclasses import dataclass, replace

import numpy as np

from bayesacq.data.table import Table
from bayesacq.losses.loss import Loss, NumericLoss


@dataclass(frozen=True)
class SquaredError(NumericLoss):
    """per_unit · (estimate − y)². The statistics are the means of 1, z and z².

    z = (y − centre) / scale, so that single precision serves labels in any unit.
    """

    per_unit: float = 1.0
    centre: float = 0.0
    scale: float = 1.0

    def for_table(self, table: Table) -> Loss:
        super().for_table(table)
        labels = table.columns[table.label].values
        if not len(seen := labels[~np.isnan(labels)]):
            return self
        return replace(self, centre=float(seen.mean()), scale=float(seen.std()) or 1.0)

    def basis(self, labels: np.ndarray) -> np.ndarray:
        return ((labels - self.centre) / self.scale)[..., None] ** np.arange(3)

    def penalties(self, mean: np.ndarray) -> np.ndarray:
        z = mean[..., 1]
        return self.per_unit * self.scale**2 * np.stack([z**2, -2 * z, np.ones_like(z)], axis=-1)

    def decide(self, mean: np.ndarray) -> np.ndarray:
        return self.centre + self.scale * mean[..., 1]
