"""`Belief`: the interface through which criteria and planning see a fitted model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.beliefs.experiment import Experiment
from bayesacq.compat.stacking import StackingMembers
from bayesacq.data.candidates import Candidates, Offer
from bayesacq.data.new_rows import NewRows
from bayesacq.data.table import Table
from bayesacq.features.feature_model import Points
from bayesacq.inference.checks import Verdict
from bayesacq.losses.loss import Loss
from bayesacq.outcomes.outcome import Predictive
from bayesacq.parallel import blocks, map_blocks, serial_blas

EVERY_DRAW = slice(None)
BLOCK = 2_000_000  # numbers in the predictive of one block of rows
KEPT = 8_000_000  # the most numbers in the targets' predictive for which it is cached
NODES = 36  # typical quadrature nodes of a numeric outcome, to size blocks and effort by


@dataclass(frozen=True, eq=False)
class Cases:
    """Encoded rows to predict. They may be rows of the table, or new ones."""

    x: np.ndarray  # (row, feature), encoded; NaN is a gap
    covariates: pd.DataFrame  # the columns in no view, which a user's model may read
    positions: np.ndarray  # (row,): each one's place in `covariates`

    def __len__(self) -> int:
        return len(self.x)

    @property
    def ids(self) -> pd.Index:
        return self.covariates.index[self.positions]

    def __getitem__(self, rows: Any) -> "Cases":
        return Cases(self.x[rows], self.covariates, self.positions[rows])

    def completed(self, x: np.ndarray) -> "Cases":
        """Repeat each case once for each of its completions `x` (row, value, feature)."""
        return Cases(x.reshape(-1, x.shape[-1]), self.covariates, self.positions.repeat(x.shape[1]))


def own_fields(belief: Any) -> dict[str, Any]:
    """The `__getstate__` of a belief that is a dataclass: its fields, without what it cached."""
    return {field.name: getattr(belief, field.name) for field in fields(belief)}


class _TargetStatistics(NamedTuple):
    loss: Loss  # kept, so that no other object takes the address in its `repr`
    mean: np.ndarray
    by_draw: np.ndarray | None


class Belief(StackingMembers, ABC):
    """Equally weighted posterior draws: a fit, a fit after imagined answers, or an average of fits.

    Criteria and planning see nothing else of a model. `draws` is any index into the draws. Blocks
    of consecutive draws must be nearly independent and each a fair sample, since their spread
    gives the Monte Carlo error.

    Examples
    --------
    >>> study.fit.beliefs(np.arange(5)).shape  # row, class, draw
    (5, 2, 1024)
    """

    table: Table  # as it really stands
    rows: EncodedTable  # with any imagined answers

    @property
    @abstractmethod
    def n_draws(self) -> int: ...

    @abstractmethod
    def predict(self, cases: Cases, draws: Any = EVERY_DRAW) -> Predictive:
        """The predictive p(label | observed cells, draw), with gaps integrated out."""

    @abstractmethod
    def complete(
        self,
        cases: Cases,
        wanted: np.ndarray,
        sizes: tuple[int, int],
        draws: Any,
        rng: np.random.Generator | None,
    ) -> Points:
        """Sample the `wanted` gaps from p(gaps | observed cells), ignoring any label.

        `Points` describes the arguments and the result.
        """

    @abstractmethod
    def with_rows(self, rows: EncodedTable) -> Self:
        """This belief with its rows replaced by `rows`. The draws are not updated."""

    @abstractmethod
    def resampled(self, index: np.ndarray) -> Self:
        """This belief with only the draws at `index`, which may repeat."""

    @abstractmethod
    def refitted(self, rows: EncodedTable, rng: np.random.Generator) -> "Belief":
        """Sample the posterior again, given `rows`."""

    def carried_to(self, table: Table, rows: EncodedTable) -> "Belief | None":
        """Reuse these draws for a table that differs only in cells of unlabelled rows.

        Returns None if the model learns from such cells, and so must be fitted again.
        """
        return None

    def moved(self, rows: EncodedTable, rng: np.random.Generator) -> "Belief":
        """A cheaper `refitted`, for rows that change the posterior little.

        A model may shift the present draws to the new mode, and not sample again.
        """
        return self.refitted(rows, rng)

    @property
    @abstractmethod
    def members(self) -> dict[str, "Belief"]:
        """The fit of each model that this one averages, by name; of a single model, itself."""

    @property
    def model_weights(self) -> pd.Series:
        """The weight of each member. They sum to one."""
        return pd.Series(1.0, list(self.members), name="weight")

    @property
    def weighted_members(self) -> dict[str, "Belief"]:
        """The `members` that carry weight."""
        return self.members

    @property
    def member_of_draw(self) -> np.ndarray:
        """For each draw, its model's position among the `members`."""
        return np.zeros(self.n_draws, int)

    @property
    def first_member(self) -> "Belief":
        """The fit of an average's first model; of a single model, itself."""
        return self

    @property
    def of_labels(self) -> "Belief":
        """The label's model alone, as it was fitted: with the annotators' errors at their mean."""
        return self

    @property
    def annotator_errors(self) -> dict[str, np.ndarray]:
        """Draws of the errors of the annotators in `Table.learned`, with the draws last.

        They are measured against the true label. For classes the key is "confusion" (annotator,
        class, answer). For a number the keys are "offset", "slope" and "noise", and "mean_error"
        and "rms_error" over the table's rows.
        """
        return {}

    @property
    def annotator_information(self) -> np.ndarray:
        """How much one answer of each learned annotator tells: (annotator, draw).

        It is the squared correlation of the answer with a typical row's apparent label.
        """
        return np.empty((0, self.n_draws))

    @property
    def fitted_rows(self) -> np.ndarray:
        """Positions of the rows in the PyMC model's data, in that order."""
        return self.rows.training

    @property
    def allows_for_choice(self) -> bool:
        """Whether the fit stays unbiased if labels decided which cells were measured."""
        return True

    def for_cases(self) -> "Belief":
        """The belief that a policy searches with, for cases of which any part may be known."""
        return self

    def for_learning(self) -> "Belief | None":
        """The belief with which to value what one row teaches about the others.

        It has as many draws as this one. It is None if the draws are so noisy that chance
        covariances between rows would pass for gains.
        """
        return self

    def check_inference(self) -> Iterator[Verdict]:
        """Whether the draws can be trusted."""
        yield Verdict("approximation", "This inference leaves nothing to judge it by.", None)

    def prior(self) -> "Belief":
        """The same model with draws from its prior; of an average, the first member's."""
        raise ValueError(f"{type(self).__name__} has no prior to draw from.")

    def informs_weights(self, positions: np.ndarray) -> np.ndarray:
        """Whether new features of each of these rows would move the posterior."""
        return self.rows.labelled[positions]

    def prepare(self, cases: Cases) -> None:
        """Compute what `predict` caches on first use, so that threads do not race for it."""
        return

    def cases(self, positions: np.ndarray) -> Cases:
        """The rows of the table at `positions`, as cases to predict."""
        return Cases(self.rows.x[positions], self.rows.covariates, positions)

    @property
    def groups(self) -> dict[Any, list[Any]]:
        """The levels seen in each column that is in no view, and that the model groups by."""
        return {}

    def read(self, df: Any) -> Cases:
        """Check and encode a user's new rows, as the table's own were."""
        return self.encode(NewRows.read(self.table, df, self.groups))

    def encode(self, new: NewRows) -> Cases:
        """Encode rows that are already checked, and warn of categories new to the fit."""
        encoder = self.rows.encoder
        new.warn_of_unseen({name: encoder.levels(name) for name in new.features}, self.groups)
        count = len(new.frame)
        return Cases(encoder.encode(new.features, count), new.covariates, np.arange(count))

    @cached_property
    def targets(self) -> np.ndarray:
        """Positions of the targets whose label is still in doubt."""
        return np.flatnonzero(self.table.is_target & ~self.rows.known)

    def predictive(self, positions: np.ndarray, draws: Any = EVERY_DRAW) -> Predictive:
        """p(label | observed cells, what was said of the label, draw), for rows of the table."""
        predicted = self.predict(self.cases(positions), draws)
        return predicted.given(self.evidence(positions, draws, predicted))

    def evidence(
        self, positions: np.ndarray, draws: Any = EVERY_DRAW, predicted: Predictive | None = None
    ) -> np.ndarray:
        """The likelihood of what was said of these rows' labels, for `Predictive.given`.

        With learned annotators it depends on the draw and on the rows' predictive. A caller who
        already has that passes it as `predicted`.
        """
        return self.rows.label_likelihood[positions]

    def summary(self, cases: Cases) -> np.ndarray:
        """`Predictive.summary` over all draws, in bounded memory."""
        return self._by_block(lambda at: self.predict(cases[at]).summary(), cases, EVERY_DRAW)

    def prediction(self, cases: Cases, above: float | None = None) -> pd.DataFrame:
        """The `summary` as a frame, with the chance that a number is `above` this one."""
        columns = self.rows.outcome.summary_columns(self.table.label)
        frame = pd.DataFrame(self.summary(cases), cases.ids, columns)
        if above is None:
            return frame
        if not self.rows.outcome.numeric:
            raise ValueError(f"`above` is for numbers, and {self.table.label!r} holds classes.")
        if isinstance(above, bool) or not (isinstance(above, Real) and np.isfinite(above)):
            raise ValueError(f"`above` must be a finite number, not {above!r}.")
        chances = self._by_block(
            lambda at: self.predict(cases[at]).chance_above(above)[:, None], cases, EVERY_DRAW
        )
        return frame.assign(above=chances[:, 0])

    def mean_statistics(
        self, loss: Loss, cases: Cases, evidence: np.ndarray | None = None, draws: Any = EVERY_DRAW
    ) -> np.ndarray:
        """The loss's statistics (row, statistic), averaged over draws in bounded memory."""

        def predictive(at: slice) -> Predictive:
            predicted = self.predict(cases[at], draws)
            return predicted if evidence is None else predicted.given(evidence[at])

        return self._mean_statistics(loss, predictive, cases, draws)

    def row_statistics(self, loss: Loss, positions: np.ndarray) -> np.ndarray:
        """`mean_statistics` for rows of the table, given what was said of their labels."""
        cases = self.cases(positions)
        return self._mean_statistics(loss, lambda at: self.predictive(positions[at]), cases)

    def target_statistics(self, loss: Loss) -> np.ndarray:
        """`row_statistics` of the `targets`."""
        return self._of_targets(loss).mean

    def statistics_by_draw(self, loss: Loss, positions: np.ndarray, draws: Any) -> np.ndarray:
        """The loss's statistics of these rows' `predictive`: (row, statistic, draw)."""
        if np.isin(positions, self.targets).all() and self._has_few_targets:
            kept = self._of_targets(loss).by_draw
            assert kept is not None
            return kept[:, :, draws].take(self.targets.searchsorted(positions), 0)
        return loss.statistics(self.predictive(positions, draws))

    def experiment(
        self,
        positions: np.ndarray,
        gaps: np.ndarray,
        error: np.ndarray | None,
        draws: Any,
        sizes: tuple[int, int],
        rng: np.random.Generator,
    ) -> Experiment:
        """The experiment of buying `gaps` (row, column) in the rows at `positions`.

        If `error` is given, a source of labels with that error is then asked too. `sizes` is the
        number of independent replicates of the gaps' values, and of quasi-random values in each. In
        a labelled row, the values are weighted by the likelihood of its label.
        """
        cases = self.cases(positions)
        wanted = self.rows.encoder.by_feature(gaps) & np.isnan(cases.x)
        points = Points(cases.x[:, None], exact=True)
        if wanted.any():
            points = self.complete(cases, wanted, sizes, draws, rng)
        count, values, _ = points.x.shape
        predictive = self.predict(cases.completed(points.x), draws)
        weights = np.ones((count, values, 1), "f4") if points.weights is None else points.weights
        if self.rows.labelled[positions].any():
            evidence = self.evidence(positions, draws, None if wanted.any() else predictive)
            evidence = evidence.repeat(values, 0)
            weights = weights * predictive.likelihood(evidence).reshape(count, values, -1)
            predictive = predictive.given(evidence)
        weights = (weights / weights.sum(1, keepdims=True)).astype("f4", copy=False)
        exact = np.broadcast_to(points.exact, count)
        return Experiment(positions, points.x, weights, predictive, error, exact)

    def trial(
        self, candidates: Candidates, draws: Any, sizes: tuple[int, int], rng: np.random.Generator
    ) -> Experiment:
        """The `experiment` of candidates for one row each.

        They must all be features, or all be labels from one group of `Candidates.by_source`.
        """
        error = candidates.offers[candidates.offer[0]].confusion
        return self.experiment(candidates.row, candidates.gaps, error, draws, sizes, rng)

    def imagined(
        self, rows: EncodedTable, asked: Candidates, labels: np.ndarray, draw: int, rng: Any
    ) -> EncodedTable:
        """Add simulated answers to `rows`, taking `labels` and this `draw` for the truth.

        `asked` is one group of `Candidates.by_source`.
        """
        error = asked.offers[asked.offer[0]].confusion
        assert error is not None
        return rows.with_answers(asked.row, rows.outcome.measured(labels, error, rng), error)

    def own_gains(self, loss: Loss, asked: Candidates) -> np.ndarray:
        """A quick estimate of what each learned annotator's answer saves in its own row.

        It leaves out what the answer teaches about the model and the annotator, and row weights.
        Only a belief with learned annotators implements it.
        """
        raise NotImplementedError(f"{type(self).__name__} has learned of no annotator.")

    def confusion(self, offer: Offer) -> np.ndarray:
        """P(answer | class) of a source of classes: as stated, or else its mean over the draws."""
        assert offer.confusion is not None
        return offer.confusion

    # Predictions as plain arrays, for labels that are classes.

    def probabilities(
        self, positions: np.ndarray, draws: Any = EVERY_DRAW, x: np.ndarray | None = None
    ) -> np.ndarray:
        """p(class | features, draw), shaped (row, class, draw); `x` replaces the features."""
        cases = self.cases(positions)
        return self.predict(cases if x is None else replace(cases, x=x), draws).nodes().chances

    def beliefs(self, positions: np.ndarray, draws: Any = EVERY_DRAW) -> np.ndarray:
        """p(class | features, what was said of the class, draw): (row, class, draw)."""
        return self.predictive(positions, draws).nodes().chances

    def average(self, per_draw: Any, positions: np.ndarray, draws: Any = EVERY_DRAW) -> np.ndarray:
        """The mean over draws of `per_draw`, which is `probabilities` or `beliefs`.

        The result is shaped (row, class).
        """
        mean = self._by_block(
            lambda at: per_draw(positions[at], draws).mean(-1, dtype=float),
            self.cases(positions),
            draws,
        )
        return mean / mean.sum(1, keepdims=True)

    @cached_property
    def target_beliefs(self) -> np.ndarray:
        """The mean of the `targets`' `beliefs`: (target, class)."""
        return self.average(self.beliefs, self.targets)

    @property
    def width(self) -> int:
        """About how many numbers describe one row's label under one draw."""
        return self.rows.n_classes or NODES

    @cached_property
    def _target_statistics(self) -> dict[str | None, _TargetStatistics]:
        return {}

    @property
    def _has_few_targets(self) -> bool:
        return 0 < len(self.targets) * self.width * self.n_draws <= KEPT

    def _of_targets(self, loss: Loss) -> _TargetStatistics:
        """The targets' statistics, cached by loss. Those by draw are kept if they fit `KEPT`."""
        key = repr(loss) if loss.numeric else None  # for classes, always their probabilities
        if key not in self._target_statistics:
            if self._has_few_targets:
                by_draw = self._by_block(
                    lambda at: loss.statistics(self.predictive(self.targets[at])),
                    self.cases(self.targets),
                    EVERY_DRAW,
                )
                mean = by_draw.mean(-1, dtype=float)
                found = _TargetStatistics(loss, mean / loss.chance(mean), by_draw)
            else:
                found = _TargetStatistics(loss, self.row_statistics(loss, self.targets), None)
            self._target_statistics[key] = found
        return self._target_statistics[key]

    def _mean_statistics(
        self,
        loss: Loss,
        predictive: Callable[[slice], Predictive],
        cases: Cases,
        draws: Any = EVERY_DRAW,
    ) -> np.ndarray:
        if not len(cases):
            return loss.certain(np.empty(0), self.table)
        statistics = self._by_block(
            lambda at: loss.statistics(predictive(at)).mean(-1, dtype=float), cases, draws
        )
        return statistics / loss.chance(statistics)

    def _by_block(
        self, function: Callable[[slice], np.ndarray], cases: Cases, draws: Any
    ) -> np.ndarray:
        """Stack `function` over blocks of the cases, each of about `BLOCK` numbers."""
        if not len(cases):
            return np.empty((0, len(self.rows.outcome.summary_columns(None))))
        size = BLOCK // (self.width * np.arange(self.n_draws)[draws].size)
        with serial_blas():
            self.prepare(cases)
            return np.vstack(map_blocks(function, blocks(len(cases), size), "Predicting"))
