"""How good the model's predictions are, by the audit's labels."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesacq.analysis.noted import noted, warned
from bayesacq.beliefs.belief import Belief
from bayesacq.data.columns import Column
from bayesacq.estimation.intervals import Interval, Moments, check_level
from bayesacq.losses.loss import Loss
from bayesacq.losses.reading import read_loss
from bayesacq.losses.scoring import Scored
from bayesacq.study.audit import first_targets
from bayesacq.study.study import Study

FEW = 10  # audit labels, below which the intervals are called rough


def evaluate(study: Study, level: float = 0.9) -> pd.DataFrame:
    """Judge the present model's predictions for the rows that were targets at the start.

    They are those of `predict`, from the features alone. Rows whose labels the model has count as
    they are. The others are estimated from the labels of `Study(audit=)`, which it has not seen.

    Returns
    -------
    DataFrame
        The rows are the `loss` for one target, and the `accuracy` or, unless labels are censored,
        the `rmse`. The columns are the `estimate`, its interval from `low` to `high`, and what the
        model itself has `stated`.

    Warns
    -----
    UserWarning
        For whatever may bias the estimates or leaves them missing, as `estimate` does.

    Examples
    --------
    >>> audited = study.variant(criterion=ba.Random(), kinds=["label"], audit=0.5, budget=1200)
    >>> _ = ba.simulate(audited, truth, batch=12, progressbar=False)
    >>> list(ba.evaluate(audited).index)
    ['loss', 'accuracy']
    """
    return warned(evaluation(study, level))


def evaluation(study: Study, level: float) -> pd.DataFrame:
    """`evaluate` without its warnings, for the report, which prints the notes."""
    check_level(level)
    if not len(rows := first_targets(study.state)):
        raise ValueError("The study began without targets, so there are no predictions to judge.")
    table, fit, criterion = study.table, study.fit, study.criterion
    labels = table.columns[table.label].values[rows]
    is_open = study.state.table.gaps([table.label])[rows, 0]
    judged = _Judged(fit, rows, labels, is_open, table.columns[table.label])
    loss = judged.mean(criterion.decision_loss(table), criterion.weights_of(table.ids[rows]), level)
    plain: dict[str, np.ndarray] = {}
    if not table.censoring:  # an error in the label itself is not known beyond the bounds
        found = judged.mean(read_loss(1, table), np.ones(len(rows)), level).clip(0)
        accuracy = 1 - np.minimum(found[[0, 2, 1, 3]], 1)  # the ends change places
        plain = {"accuracy": accuracy} if table.classes else {"rmse": np.sqrt(found)}
    columns = ["estimate", "low", "high", "stated"]
    frame = pd.DataFrame.from_dict({"loss": loss} | plain, "index", columns=columns)
    return noted(frame, list(_caveats(study, judged)), labels=int(judged.is_audited.sum()))


class _Judged(NamedTuple):
    """The first targets, with whichever of their labels have come."""

    fit: Belief
    rows: np.ndarray
    labels: np.ndarray
    is_open: np.ndarray  # whether the model lacks the label
    column: Column  # of all the table's labels

    @property
    def is_audited(self) -> np.ndarray:
        return self.is_open & ~np.isnan(self.labels)

    def mean(self, loss: Loss, weights: np.ndarray, level: float) -> np.ndarray:
        """The mean weighted loss of these rows, as [estimate, low, high, stated].

        Rows whose label the model has count with the loss that they met. The others count with
        their stated risk, plus the audited rows' mean excess of the loss met over that stated.
        """
        fit, is_told, audited = self.fit, ~np.isnan(self.labels), self.is_audited
        statistics = fit.mean_statistics(loss, fit.cases(self.rows))
        stated, met = weights * loss.risk(statistics), np.zeros(len(weights))
        for told in (audited, is_told & ~audited):  # the chosen ones may be censored otherwise
            scored = Scored.of(self.column, self.rows[told], loss, fit.table)
            met[told] = scored.losses(loss, statistics[told], fit.table)
        met *= weights
        known = np.where(self.is_open, stated, met).mean()
        if not self.is_open.any():
            return np.array([known, known, known, stated.mean()])
        if audited.sum() < 2:
            return np.array([np.nan, np.nan, np.nan, stated.mean()])
        chance = audited.sum() / self.is_open.sum()
        possible, odds = self._possible_losses(loss, statistics[audited])
        possible = weights[audited, None] * possible
        errors = (met - stated)[audited, None] / (chance * len(met))
        deviations = (possible - stated[audited, None])[..., None] / (chance * len(met))
        moments = Moments.of(errors, np.full(len(errors), chance), deviations, odds)
        # An audit is small, and may by luck show none of the large losses.
        more = (moments.stated_second - moments.second).clip(0)
        found: Interval = moments.interval(known + errors.sum(0), level, more)
        found = found.within(min(possible.min(), met.min(), 0), np.inf)
        return np.array([*found.estimate, *found.low, *found.high, stated.mean()])

    def _possible_losses(self, loss: Loss, statistics: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The losses that the audited rows might have met, and their chances: (row, node)."""
        fit, some_draws = self.fit, slice(None, None, max(self.fit.n_draws // 64, 1))
        values, chances = fit.predict(fit.cases(self.rows[self.is_audited]), some_draws).nodes()
        values = np.broadcast_to(values, chances.shape[:2])
        met = [loss.incurred(statistics, np.asarray(own, float), fit.table) for own in values.T]
        return np.column_stack(met), chances.mean(-1)


def _caveats(study: Study, judged: _Judged) -> Iterator[str]:
    count, state, table = int(judged.is_audited.sum()), study.state, study.table
    if not judged.is_open.any():
        yield "The model has every target's label, so these figures do not say how it predicts."
        return
    if count < 2:
        remedy = (
            "The audit is a share of the labels that are bought. For more of them, use "
            'variant(criterion=ba.Random(), kinds=["label"], audit=0.9).'
            if study.parts.audit
            else "Labels that were chosen for their worth are no random sample: start with "
            "Study(..., audit=0.2)."
        )
        yield f"Only `stated` can be given, since {count} audit labels have come. {remedy}"
        return
    if count < FEW:
        yield f"Only {count} audit labels have come, so the intervals are rough."
    if absent := len(state.audited) - count:
        yield (
            f"{absent:,} of the audit's {len(state.audited):,} labels were declined or have not "
            "come. If those rows are harder to predict, that biases the estimates."
        )
    is_unsold = np.isnan(table.row_prices(table.label)[judged.rows]) & np.isnan(judged.labels)
    if unsold := int(is_unsold.sum()):
        yield f"{unsold:,} targets have no label for sale, and are taken to be like the others."
