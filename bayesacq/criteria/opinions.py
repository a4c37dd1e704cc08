"""The gain of several annotators' answers about one row, where no single one flips its decision."""

import numpy as np

from bayesacq.criteria.target_risk import TargetRisk
from bayesacq.data.candidates import Candidates

DRAWS = 64  # on which a row is decided again after each simulated answer


def simulated_savings(
    risk: TargetRisk, asked: Candidates, turns: np.ndarray, repeats: int, rng: np.random.Generator
) -> np.ndarray:
    """Simulate asking annotators in turn, and return the regret saved: (repeat, row, turn).

    Only each row's own decision counts. `turns` (row, turn) are positions in `asked`, or −1 where a
    row has no annotator left. Each repeat takes one posterior draw for the truth.
    """
    fit, loss, rows = risk.fit, risk.loss, asked.row[turns[:, 0]]
    few = fit.resampled(np.arange(DRAWS) * fit.n_draws // DRAWS)
    now, saved = risk.row_statistics(rows), np.zeros((repeats, *turns.shape))
    for repeat, draw in enumerate(rng.choice(fit.n_draws, repeats).tolist()):
        table, labels = fit.rows, fit.predictive(rows, [draw]).sample(rng)[:, 0]
        for turn, members in enumerate(turns.T):
            group, own = asked[members[members >= 0]], labels[members >= 0]
            for at in group.by_source():
                table = fit.imagined(table, group[at], own[at], draw, rng)
            later = few.with_rows(table).row_statistics(loss, rows)
            saved[repeat, :, turn] = loss.regret(now, later[:, None, :, None])[:, 0, 0]
    return saved * risk.own_weights[rows, None]
