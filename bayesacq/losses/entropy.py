"""The log loss of a forecast of classes, whose risk is the entropy."""

import numpy as np
from scipy.special import entr

from bayesacq.losses.loss import TINY, Loss, is_other_row, sum_over_targets


class Entropy(Loss):
    """The regret of an outcome is its chance times KL(p(class | outcome) ‖ p(class))."""

    def penalties(self, mean: np.ndarray) -> np.ndarray:
        return -np.log(mean + TINY)

    def risk(self, mean: np.ndarray) -> np.ndarray:
        return entr(mean).sum(-1)

    def regret(self, now: np.ndarray, joint: np.ndarray) -> np.ndarray:
        return np.einsum("nocg,noc->nog", joint, _log_ratio(joint.sum(-1), now[:, None], axis=2))

    def total_regret(
        self,
        product: np.ndarray,
        now: np.ndarray,
        weights: np.ndarray,
        skip: tuple[np.ndarray, np.ndarray],
    ) -> tuple[np.ndarray, np.ndarray]:
        log_ratio = _log_ratio(product.sum(0), now.T, axis=1)
        log_ratio *= is_other_row(*skip)[:, None]
        return sum_over_targets(np.einsum("goct,oct->got", product, log_ratio), weights)


def _log_ratio(joint: np.ndarray, now: np.ndarray, axis: int) -> np.ndarray:
    """The log of a ratio, which keeps more digits than a difference of logs."""
    return np.log((joint + TINY) / (joint.sum(axis, keepdims=True) * now + TINY))
