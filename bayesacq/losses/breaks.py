"""Where functions that can only be evaluated, such as a user's losses, jump or bend."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

type Functions = Callable[[np.ndarray], np.ndarray]  # labels (…) to values (…, function)

# In the labels' typical distance from their median: a fiftieth apart near it, and out to 10,000.
STEPS = np.sinh(np.linspace(-10, 10, 1001))
COUNT_REACH = 16  # times the largest count
MAX_LOG = 40  # of the ratio of a positive label to the median
HALVINGS = 40  # of a window, which finds a jump to 12 digits
JUDGED_AFTER = 10  # halvings, after which a window that looks smooth is dropped
# With each halving a second difference falls by 4 where a function is smooth, by about 2 at a
# bend, and not at all at a jump.
SMOOTH_DECAY = 3.2
ROUNDING = 1e-11  # of a function's value
MOST_BREAKS = 64  # each adds a panel to the integrals that reach it
WHOLE_NUMBERS = 2000  # around the median count, at which a function may have a value of its own


class Scan(NamedTuple):
    """The range of labels to search. For positive labels and counts, it is on the log scale."""

    centre: float
    spread: float
    support: str
    most: float = np.inf  # of a count, since a user's function may loop over it

    @classmethod
    def around(cls, labels: np.ndarray, support: str) -> Self:
        """A scan about the labels' median, in units of their median absolute deviation.

        Both are rounded, so that a few more labels leave the scan, and the breaks cached for it,
        alone.
        """
        linked = labels if support == "continuous" else np.log(labels + (support == "count"))
        median = np.median(linked) if len(linked) else 0.0
        distances = np.abs(linked - median)[linked != median]
        spread = np.median(distances) if len(distances) else max(abs(median) / 10, 1)
        spread = float(2.0 ** np.round(np.log2(spread)))
        most = 2.0 ** np.ceil(np.log2(COUNT_REACH * (labels.max(initial=0) + 5)))
        return cls(float(np.round(median / spread) * spread), spread, support, float(most))

    @np.errstate(invalid="ignore", over="ignore")  # the scan goes far beyond any label
    def breaks(self, functions: Functions) -> tuple[float, ...]:
        """The labels, in rising order, at which any of the functions jumps or bends."""
        offsets = self.spread * STEPS
        if self.support == "continuous":
            return tuple(_find(functions, self.centre + offsets).tolist())
        labels = np.exp(self.centre + offsets[np.abs(offsets) < MAX_LOG])
        if self.support == "positive":
            return tuple(_find(functions, labels).tolist())
        spikes = _spikes(functions, np.expm1(self.centre), self.most)
        found = np.append(_find(functions, labels[labels < self.most] - 1), spikes)
        # A count that is just at a jump may be on either side of it.
        return tuple(np.unique(np.floor([found - 1e-6, found + 1e-6])).tolist())


def _spikes(functions: Functions, median: float, most: float) -> np.ndarray:
    """Counts at which a function differs from just beside them, as `label == 30` does."""
    counts = max(round(median) - WHOLE_NUMBERS // 2, 0) + np.arange(WHOLE_NUMBERS, dtype=float)
    counts = counts[counts < most]
    at, beside, further = (functions(counts + step) for step in (0, 1e-4, 2e-4))
    usual = 100 * np.abs(further - beside) + 1e-6 * np.abs(beside)
    found = counts[(np.abs(at - beside) > usual).any(-1)]
    return found[np.argsort(np.abs(found - median))[:MOST_BREAKS]]


def _find(functions: Functions, scan: np.ndarray) -> np.ndarray:
    """Points within the rising `scan` at which any of the functions is not smooth.

    Each window of three points is halved again and again, toward its largest second difference.
    Of many, those nearest the middle of the scan are kept.
    """
    count = functions(scan[:1]).shape[-1]
    window, which = np.divmod(np.arange((len(scan) - 2) * count), count)
    low, width = scan[window], scan[window + 2] - scan[window]
    for halving in range(HALVINGS):
        points = low[:, None] + width[:, None] * np.linspace(0, 1, 5)
        values = np.take_along_axis(functions(points), which[:, None, None], -1)[..., 0]
        bends = np.nan_to_num(np.abs(np.diff(values, 2)), posinf=0)
        low, width, bend = low + width * bends.argmax(1) / 4, width / 2, bends.max(1)
        if not halving:
            first = bend
        if halving <= JUDGED_AFTER:
            rough = bend > ROUNDING * np.abs(values).max(1)
            rough &= (bend > first / SMOOTH_DECAY**halving) | (halving < JUDGED_AFTER)
            low, width, which, window, first = (
                a[rough] for a in (low, width, which, window, first)
            )
        if not len(low):
            return low
    order = np.argsort(low)
    is_new = np.diff(low[order], prepend=-np.inf) > width[order] * 2.0 ** (HALVINGS - JUDGED_AFTER)
    central = np.argsort(np.abs(window[order][is_new] - len(scan) / 2), kind="stable")
    return np.sort((low + width / 2)[order][is_new][central[:MOST_BREAKS]])
