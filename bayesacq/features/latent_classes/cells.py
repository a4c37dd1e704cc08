"""Rows as the two families read them: the same rows for all chains, or other rows for each."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesacq.features.latent_classes.smooth import product


class Cells(NamedTuple):
    """The same rows for all chains or draws."""

    indicators: sparse.csr_array  # (row, bin)
    powers: np.ndarray  # (row, 3, smooth column)

    def sum_bins(self, values: np.ndarray) -> np.ndarray:
        """Values (bin, component, chain), summed over each row's bins: (row, component, chain)."""
        return product(self.indicators, values)

    def bin_counts(self, components: np.ndarray, size: int) -> np.ndarray:
        """Counts (bin, component, chain), from each row's component in each chain (row, chain)."""
        indicators, bins, chains = self.indicators, self.indicators.shape[1], components.shape[1]
        cells = (components * chains + np.arange(chains)).repeat(np.diff(indicators.indptr), 0)
        cells += indicators.indices[:, None] * np.intp(size * chains)
        counts = np.bincount(cells.ravel(), minlength=bins * size * chains)
        return counts.reshape(bins, size, chains)

    def by_chain(self, rows: np.ndarray) -> "ChainCells":
        """Select `rows` (chain, row) for each chain."""
        (chains, count), bins = rows.shape, self.indicators.shape[1]
        own = self.indicators[rows.ravel()]
        chain = np.arange(chains).repeat(count).repeat(np.diff(own.indptr))
        blocks = own.data, own.indices + chain * bins, own.indptr
        return ChainCells(sparse.csr_array(blocks, (rows.size, chains * bins)), self.powers[rows])


class ChainCells(NamedTuple):
    """`Cells` in which each chain has its own rows, and all have equally many."""

    indicators: sparse.csr_array  # (chain by row, chain by bin), block diagonal
    powers: np.ndarray  # (chain, row, 3, smooth column)

    def sum_bins(self, values: np.ndarray) -> np.ndarray:
        _, size, chains = values.shape
        sums = self.indicators @ values.transpose(2, 0, 1).reshape(-1, size)
        return sums.reshape(chains, -1, size).transpose(1, 2, 0)

    def bin_counts(self, components: np.ndarray, size: int) -> np.ndarray:
        """Counts (bin, component, chain), without the rows whose component is negative."""
        indicators, chains = self.indicators, components.shape[1]
        own = components.T.ravel().repeat(np.diff(indicators.indptr))
        cells = (indicators.indices * np.intp(size) + own)[own >= 0]
        counts = np.bincount(cells, minlength=indicators.shape[1] * size)
        return counts.reshape(chains, indicators.shape[1] // chains, size).transpose(1, 2, 0)
