"""The `loss` that users give, as a `Loss`."""

from typing import Any

import numpy as np

from bayesacq.data.table import Table
from bayesacq.losses.loss import Loss
from bayesacq.losses.matrix import LossMatrix
from bayesacq.losses.squared import SquaredError


def read_loss(loss: Any, table: Table) -> Loss:
    """A number is the loss of one mistake, or of one squared unit of error."""
    if isinstance(loss, Loss):
        return loss.for_table(table)
    if not table.classes:
        if np.ndim(loss):
            raise ValueError(
                f"A matrix is a loss for classes, and {table.label!r} holds numbers. Give a "
                "number, for each squared unit of error."
            )
        return SquaredError(loss).for_table(table)
    if np.ndim(loss) == 0:
        return LossMatrix(loss * (1.0 - np.eye(len(table.classes))))
    return LossMatrix.read(loss, table.classes)
