"""The `loss` that users give, as a `Loss`."""

from typing import Any

import numpy as np

from bayesacq.data.plausibility import warn
from bayesacq.data.table import Table
from bayesacq.losses.loss import Loss, seen_labels
from bayesacq.losses.matrix import LossMatrix
from bayesacq.losses.squared import SquaredError


def read_loss(loss: Any, table: Table) -> Loss:
    """Turn a number, a matrix or a `Loss` into the `Loss` for this table.

    A number is the loss of one mistake, or of one squared unit of error.
    """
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


def check_loss(given: Any, table: Table) -> None:
    """Warn of a loss's doubtful readings, and raise if it gives wrong shapes or values.

    It is tried on a belief that is spread evenly over the classes, or over the labels seen.
    """
    name = type(loss := read_loss(given, table)).__name__
    for doubt in given.doubts(table) if isinstance(given, Loss) else ():
        warn(doubt)
    labels = np.arange(len(table.classes)) if table.classes else seen_labels(table)[:1000]
    if not len(labels):
        return
    certain = loss.certain(labels, table)
    if certain.ndim != 2 or len(certain) != len(labels) or not np.allclose(loss.chance(certain), 1):
        raise ValueError(f"The `basis` of {name} needs a new last axis that starts with 1.")
    mean = loss.expect(labels[None], np.full((1, len(labels), 1), 1 / len(labels)))[..., 0]
    if np.shape(penalties := loss.penalties(mean)) != mean.shape:
        raise ValueError(f"The `penalties` of {name} must be shaped as its argument is.")
    if not np.isfinite(penalties).all() or not np.isfinite(risk := loss.risk(mean)).all():
        raise ValueError(f"{name} gives a loss that is not a finite number.")
    if np.abs(risk).max() > loss.largest:
        raise ValueError(
            f"A decision may lose {risk[0]:.3g}, and the limit is {loss.largest:g}. Use larger "
            "units. A loss of a million times the prices already spends any budget."
        )
