"""The likelihood of a linear model with gaps integrated out, as a function of its weights."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from bayesacq.inference.density import DIFFERENCE
from bayesacq.outcomes.outcome import LabelLikelihood

MANY_WEIGHTS = 500  # from which on the products of square matrices are most of a fit's time


def product_precision(width: int) -> np.dtype:
    """For a curvature of so many weights. It only guides the search and the chains."""
    return np.dtype("f4" if width > MANY_WEIGHTS else "f8")


class LinearLikelihood:
    """Row n's output given component k has mean `means[n, k] · w + b` and variance |roots · w|².

    Coefficients are shaped (feature + 1, output, point), with the intercept as the last feature.
    They may be float32, and the work is then done in that precision.

    Parameters
    ----------
    data : mapping
        `means`, `roots` and `pattern`, as in a `Conditional`.
    labels : callable
        Such as a `ClassLikelihood`.
    """

    def __init__(self, data: Mapping[str, np.ndarray], labels: LabelLikelihood) -> None:
        means, roots = data["means"], data["roots"]
        self._labels, self._shape = labels, means.shape[:2]
        means = means.reshape(-1, means.shape[-1])
        # Roots are padded with zeros up to the most gaps in a row. Only the rest are kept.
        by_group = roots.reshape(-1, *roots.shape[2:])  # a group is a pattern and a component
        group, axis = np.nonzero(by_group.any(-1))
        self._design = np.zeros((len(means) + len(group), means.shape[1] + 1))
        self._means, self._roots = np.split(self._design, [len(means)])
        self._means[:, :-1], self._means[:, -1], self._roots[:, :-1] = (
            means,
            1,
            by_group[group, axis],
        )
        self._single = self._design.astype("f4")

        components = self._shape[1]
        self._group = (data["pattern"][:, None] * components + np.arange(components)).ravel()
        self._sum_roots = _summing(group, len(by_group))
        self._sum_rows, self._root_group = _summing(self._group, len(by_group)), group
        self.size = max(self._design.shape)  # numbers for each output and point

    def __call__(self, coefficients: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, ...]:
        """The log likelihood (point), and its gradients in the coefficients and in `own`."""
        design = self._single if coefficients.dtype == np.float32 else self._design
        products = (design @ _flat(coefficients)).reshape(-1, *coefficients.shape[1:])
        mean, spread = products[: len(self._means)], products[len(self._means) :]
        logp, in_mean, in_variance, in_own = self._labels(*self._moments(mean, spread), own)
        mean[:] = in_mean.reshape(mean.shape)
        if in_variance is not None:
            spread *= 2 * self._by_root(in_variance)[:, None]
        gradient = (design.T @ _flat(products)).reshape(coefficients.shape)
        return logp.sum(0), gradient, np.zeros((0, len(logp.T))) if in_own is None else in_own

    def hessian(self, coefficients: np.ndarray, own: np.ndarray) -> np.ndarray:
        """The log likelihood's Hessian at one point, a square of side output · (feature + 1).

        By the chain rule through each row's few means and variances, in which the slopes of
        `labels` are differenced.
        """
        (rows, components), (width, outputs) = self._shape, coefficients.shape
        spread = self._roots @ coefficients
        mean, variance = self._moments((self._means @ coefficients)[..., None], spread[..., None])
        in_variance = self._labels(mean.copy(), variance, own).variance
        second = self._second_derivatives(mean, variance, own)
        means = self._means.reshape(rows, components, width)
        hessian = np.empty((outputs, width, outputs, width))
        for a in range(outputs):
            pulled = np.einsum("nkjb,njd->nkbd", second[:, :, a, :, : a + 1], means)
            block = (self._means.T @ pulled.reshape(-1, (a + 1) * width)).reshape(width, -1, width)
            hessian[a, :, : a + 1], hessian[: a + 1, :, a] = block, block.transpose(1, 2, 0)
        square = hessian.reshape(outputs * width, -1)
        if in_variance is None:
            return square

        roots = self._roots.astype(product_precision(width), copy=False)
        within = (roots.T * (2 * self._by_root(in_variance)[:, 0]).astype(roots.dtype)) @ roots
        for a in range(outputs):
            hessian[a, :, a] += within
        slopes = [self._sum_roots.multiply(2 * along) @ self._roots for along in spread.T]
        of_variance = np.stack(slopes, axis=1)[self._group].reshape(rows, components, len(square))
        mixed = np.einsum("nkjb,njd->nkbd", second[:, :, -1, :, :-1], means)
        pulled = mixed.reshape(of_variance.shape) + 0.5 * second[:, :, -1, :, -1] @ of_variance
        half = of_variance.reshape(-1, len(square)).T @ pulled.reshape(-1, len(square))
        return square + half + half.T

    def _second_derivatives(
        self, mean: np.ndarray, variance: np.ndarray | None, own: np.ndarray
    ) -> np.ndarray:
        """Shaped (row, component, moment, component, moment): the means, then any variance."""
        moments = mean if variance is None else np.concatenate([mean, variance[:, :, None]], 2)
        shape, outputs = moments.shape[1:3], mean.shape[2]
        steps = DIFFERENCE * np.eye(shape[0] * shape[1]).reshape(*shape, -1)
        moved = moments + np.concatenate([steps, -steps], axis=-1)
        # A step must not take a variance below zero, where a small noise could not make up for it.
        lacking = np.zeros(moments.shape[:-1])
        lacking[:, :, outputs:] = (DIFFERENCE - moments[:, :, outputs:, 0]).clip(0)
        moved[:, :, outputs:] = moved[:, :, outputs:].clip(0)
        _, slopes, in_variance, _ = self._labels(
            moved[:, :, :outputs], None if variance is None else moved[:, :, outputs], own
        )
        if in_variance is not None:
            slopes = np.concatenate([slopes, in_variance[:, :, None]], 2)
        above, below = np.split(slopes, 2, axis=-1)
        change = (above - below).reshape(len(mean), *shape, *shape)
        return change / (2 * DIFFERENCE - lacking[:, None, None])

    def _moments(
        self, mean: np.ndarray, spread: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        mean = mean.reshape(*self._shape, *mean.shape[1:])
        if not len(spread):
            return mean, None
        variance = self._sum_roots @ np.einsum("rlp,rlp->rp", spread, spread)
        return mean, variance[self._group].reshape(*self._shape, -1)

    def _by_root(self, in_variance: np.ndarray) -> np.ndarray:
        """The derivative in each root's squared projection, summed over the rows that share it."""
        return (self._sum_rows @ in_variance.reshape(-1, in_variance.shape[-1]))[self._root_group]


def _summing(group: np.ndarray, groups: int) -> sparse.csr_array:
    ones = np.ones(len(group), "f4")
    return sparse.csr_array((ones, (group, np.arange(len(group)))), (groups, len(group)))


def _flat(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), values.shape[1] * values.shape[2])
