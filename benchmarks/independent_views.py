"""Tables whose views are independent given the class, as co-training supposes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.tables import Known

ROWS = 500


class MadeUp(NamedTuple):
    """In each view the classes lie `strength` from the centre, in unit noise.

    Nuisance factors of the view's own, one for every six columns and at most five, vary more.
    """

    widths: tuple[int, ...]
    strength: float
    shares: tuple[float, ...] = (0.5, 0.5)  # of the classes

    def draw(self, seed, rows=ROWS):
        rng, classes = np.random.default_rng([seed, *b"made up"]), len(self.shares)
        y, columns = rng.choice(classes, rows, p=self.shares), {}
        corners = (np.eye(classes) - 1 / classes) / np.sqrt(1 - 1 / classes)
        for view, width in zip("abcdef", self.widths):
            axes = np.linalg.qr(rng.normal(size=(width, classes)))[0]
            factors = min(max(width // 6, 1), 5)
            nuisance = rng.normal(size=(rows, factors)) @ rng.normal(0, 0.6, (factors, width))
            x = self.strength * corners[y] @ axes.T + nuisance + rng.normal(size=(rows, width))
            columns[view] = pd.DataFrame(x).add_prefix(view)
        return _joined(columns, y)


MADE_UP = {
    "30 + 30, 1.3": MadeUp((30, 30), 1.3),
    "30 + 30, 1.0": MadeUp((30, 30), 1.0),
    "30 + 30, 1.8": MadeUp((30, 30), 1.8),
    "12 + 12, 1.5": MadeUp((12, 12), 1.5),
    "60 + 60, 1.5": MadeUp((60, 60), 1.5),
    "50 + 6, 1.5": MadeUp((50, 6), 1.5),
}
OTHER_SHAPES = {
    "4 + 4, 1.5": MadeUp((4, 4), 1.5),
    "150 + 150, 2.0": MadeUp((150, 150), 2.0),
    "three views of 20, 1.2": MadeUp((20, 20, 20), 1.2),
    "60 + 9, 1.5, one in five": MadeUp((60, 9), 1.5, (0.8, 0.2)),
    "four classes": MadeUp((30, 30), 2.5, (0.25,) * 4),
}
TUNING_PAIRS = (
    "spam + breast cancer", "spam + heart", "sonar + spam", "heart + australian",
    "yeast1 + australian", "bupa + breast cancer",
)  # fmt: skip
# None of these tables had a part in any choice of the agreement prior.
HELD_OUT_PAIRS = (
    "wisconsin + ionosphere", "ionosphere + pima", "mammographic + german", "pima + saheart",
    "wisconsin + german", "mammographic + ionosphere",
)  # fmt: skip


def paired(first, second, seed):
    """Rows of two unrelated tables, joined at random within each class (Nigam and Ghani, 2000).

    The commoner classes go together, and no row is used twice.
    """
    rng, parts, y = np.random.default_rng([seed, *b"paired"]), ([], []), []
    for at, groups in enumerate(zip(_by_class(first), _by_class(second), strict=True)):
        count = min(map(len, groups))
        y += [at] * count
        for part, rows in zip(parts, groups):
            part.append(rows.sample(count, random_state=rng))
    columns = {
        view: pd.concat(part, ignore_index=True).add_prefix(f"{view} ")
        for view, part in zip("ab", parts)
    }
    return _joined(columns, y)


def load(bench, task, seed, rows=ROWS):
    if made_up := (MADE_UP | OTHER_SHAPES).get(task):
        return made_up.draw(seed, rows)
    return paired(*map(bench.load, task.split(" + ")), seed)


def _by_class(known):
    labels = known.truth[known.label]
    return [known.truth.loc[labels == name, known.features] for name in labels.value_counts().index]


def _joined(columns, y):
    truth = pd.concat([*columns.values(), pd.Series(y, name="y")], axis=1)
    return Known(truth, "y", {view: list(frame) for view, frame in columns.items()})
