"""The members' draws, pooled in proportion to their weights."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesacq.beliefs.belief import EVERY_DRAW, Belief, Cases, own_fields
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.beliefs.fantasy import resampling_index
from bayesacq.compat.names import former_members
from bayesacq.data.table import Table
from bayesacq.features.feature_model import Points
from bayesacq.inference.laplace import Laplace
from bayesacq.inference.posterior import MIN_DRAWS, Inference
from bayesacq.models.average.weights import Weighing, gaps_of_cases, posterior_weights
from bayesacq.models.evidence import log_evidence_since
from bayesacq.models.model import Fitter, Model
from bayesacq.outcomes.outcome import Predictive

GOLDEN = (5**0.5 - 1) / 2  # its multiples spread most evenly
SPARSE = 0.75  # a new row that knows no more than this share of what any target knows
NEGLIGIBLE_FOR_CASES = 0.1  # of the heaviest weight: each member adds its time to a policy's search
LEAST_SHARE = 0.25  # of the draws, for any member's fit, since cases may give it more weight
MAX_NOISY_SHARE = 0.5  # of the pooled draws; above it, their noise would inflate a label's gain


class AverageFitter(Fitter):
    """Weighs the members on the reference table, and updates that by all that was told since."""

    def __init__(
        self,
        table: Table,
        rows: EncodedTable,
        models: Mapping[str, Model],
        inference: Inference,
        trust: float,
        min_labels: int,
    ) -> None:
        super().__init__(table, rows)
        self.fitters = {name: m.fitter(table, rows, inference) for name, m in models.items()}
        self.inference = inference
        is_weighed = len(models) > 1 and rows.labelled.sum() >= max(min_labels, 1)
        self._weighing = Weighing(models, self.fitters, trust) if is_weighed else None

    def set_seed(self, random_seed: int) -> None:
        super().set_seed(random_seed)
        for fitter in self.fitters.values():
            fitter.set_seed(random_seed)

    def fit_rows(self, table: Table, rows: EncodedTable, rng: np.random.Generator) -> Belief:
        since = self._weighing.since(rows) if self._weighing else 0
        return self.fit_under(posterior_weights(self._log_weights + since), table, rows, rng)

    def fit_under(
        self, weights: np.ndarray, table: Table, rows: EncodedTable, rng: np.random.Generator
    ) -> "AverageFit":
        return AverageFit.of(Members(self, table, rows, int(rng.integers(2**63)), weights), weights)

    @cached_property
    def target_gaps(self) -> np.ndarray:
        """The targets' gaps (row, feature). Without targets, those of the labelled rows."""
        rows = self.reference_rows
        is_target = self.reference_table.is_target & ~rows.known
        return np.isnan(rows.x[is_target if is_target.any() else rows.labelled])

    @cached_property
    def weights_for_cases(self) -> np.ndarray:
        """The weights for a policy's cases: the best member for whole rows may be poor on those."""
        if not self._weighing:
            return posterior_weights(self._log_weights)
        rng = np.random.default_rng([self.random_seed, *b"cases"])
        gaps = gaps_of_cases(self.reference_rows, self.for_sale, rng)
        return posterior_weights(self._weighing.for_cases(gaps), NEGLIGIBLE_FOR_CASES)

    @cached_property
    def for_sale(self) -> np.ndarray:
        """The features that a case may lack: those with a price, or all if none has one."""
        table, rows = self.reference_table, self.reference_rows
        groups = {**{c: (c,) for c in table.features}, **table.views, **table.panels}
        sold = {c for item, columns in groups.items() if item in table.prices for c in columns}
        for_sale = rows.encoder.by_feature(np.array([c in sold for c in table.features]))
        return for_sale | ~for_sale.any()

    @cached_property
    def _log_weights(self) -> np.ndarray:
        only_first = np.where(np.arange(len(self.fitters)), -np.inf, 0)
        return self._weighing.for_targets(self.target_gaps) if self._weighing else only_first


@dataclass(frozen=True, eq=False)
class Members:
    """Each member's fit to some rows, made when it is first needed."""

    fitter: AverageFitter
    table: Table
    rows: EncodedTable
    seed: int
    shares: Any = LEAST_SHARE  # of the draws, for each
    _fits: dict[int, Belief] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.fitter.fitters)

    def __getitem__(self, at: int) -> Belief:
        if at not in self._fits:
            fitter, inference = list(self.fitter.fitters.values())[at], self.fitter.inference
            if at and isinstance(inference, Laplace):  # the first's draws are also for reading
                share = max(np.broadcast_to(self.shares, len(self))[at], LEAST_SHARE)
                draws = max(int(share * inference.draws), MIN_DRAWS)
                fitter = fitter.using(replace(inference, draws=draws))
            rng = np.random.default_rng([self.seed, at])
            self._fits[at] = fitter.fit_rows(self.table, self.rows, rng)
        return self._fits[at]


@former_members
@dataclass(frozen=True, eq=False, repr=False)
class AverageFit(Belief):
    """The posterior of an `Average`: its `members`, and their `model_weights`.

    `model`, `idata`, `precision` and `mixture` are those of the first member alone, and
    `to_arviz` has the draws of all.
    """

    table: Table
    rows: EncodedTable
    fits: Members
    weights: np.ndarray  # (member,)
    member_of: np.ndarray  # (draw,)
    draw_of: np.ndarray  # (draw,): its place among that member's draws
    is_for_cases: bool = False

    model = property(attrgetter("_first.model"))
    joint_model = property(attrgetter("_first.joint_model"))
    idata = property(attrgetter("_first.idata"))
    precision = property(attrgetter("_first.precision"))
    mixture = property(attrgetter("_first.mixture"))

    @classmethod
    def of(cls, fits: Members, weights: np.ndarray) -> Self:
        """Pool the draws by `weights`, interleaved so that every slice has those proportions."""
        sizes = {at: fits[at].n_draws for at in np.flatnonzero(weights).tolist()}
        count = max(sizes.values())
        if isinstance(inference := fits.fitter.inference, Laplace):
            count = inference.draws
        spread = (0.5 + GOLDEN * np.arange(count)) % 1
        member_of = weights.cumsum()[: max(sizes)].searchsorted(spread)
        draw_of = np.zeros(count, int)
        for at, size in sizes.items():
            own = np.flatnonzero(member_of == at)
            draw_of[own] = np.arange(len(own)) * size // max(len(own), 1)
        return cls(fits.table, fits.rows, fits, weights, member_of, draw_of)

    @property
    def members(self) -> dict[str, Belief]:
        return {name: self.fits[at] for at, name in enumerate(self.fits.fitter.fitters)}

    @property
    def weighted_members(self) -> dict[str, Belief]:
        names = list(self.fits.fitter.fitters)
        return {names[at]: self.fits[at] for at in np.flatnonzero(self.weights).tolist()}

    @property
    def model_weights(self) -> pd.Series:
        return pd.Series(self.weights, list(self.fits.fitter.fitters), name="weight")

    @property
    def member_of_draw(self) -> np.ndarray:
        return self.member_of

    @property
    def groups(self) -> dict[Any, list[Any]]:
        members = self.weighted_members.values()
        return {name: seen for member in members for name, seen in member.groups.items()}

    @property
    def n_draws(self) -> int:
        return len(self.member_of)

    @property
    def first_member(self) -> Belief:
        """The first member's fit. After imagined answers it is refitted: it may have no draws."""
        if self.rows is self.fits.rows:
            return self.fits[0].first_member
        return self.refitted(self.rows, np.random.default_rng(0)).first_member

    def prior(self) -> Belief:
        return self.first_member.prior()

    def for_cases(self) -> "AverageFit":
        return self._for_cases

    def for_learning(self) -> Belief | None:
        """Itself, unless most draws are too noisy; then the heaviest member that can value it."""
        noisy = [at for at in self._present if self.fits[at].for_learning() is None]
        return self._learner if np.isin(self.member_of, noisy).mean() > MAX_NOISY_SHARE else self

    def predict(self, cases: Cases, draws: Any = EVERY_DRAW) -> Predictive:
        parameters = self._parameters(cases, draws)
        if (sparse := self._is_sparse(cases)).any():
            theirs = np.arange(self.n_draws)[draws] * self._for_cases.n_draws // self.n_draws
            parameters[sparse] = self._for_cases.predict(cases[sparse], theirs).parameters
        return self.rows.outcome.predictive(parameters)

    def complete(
        self,
        cases: Cases,
        wanted: np.ndarray,
        sizes: tuple[int, int],
        draws: Any,
        rng: np.random.Generator | None,
    ) -> Points:
        """Fill the gaps by the member with the most of these draws, on behalf of all members."""
        member_of = self.member_of[draws]
        leader = int(np.bincount(member_of).argmax())
        theirs = self.draw_of[draws][member_of == leader]
        points = self._facing(leader).complete(cases, wanted, sizes, theirs, rng)
        if points.weights is None or points.weights.shape[-1] == 1:
            return points
        relative = points.weights / points.weights.sum(1, keepdims=True)
        weights = relative.mean(-1, keepdims=True).repeat(len(member_of), -1)
        weights[..., member_of == leader] = relative
        return points._replace(weights=weights)

    def informs_weights(self, positions: np.ndarray) -> np.ndarray:
        return np.any([self._facing(at).informs_weights(positions) for at in self._present], 0)

    def prepare(self, cases: Cases) -> None:
        for at in self._present:
            self._facing(at).prepare(cases)
        if self._is_sparse(cases).any():
            self._for_cases.prepare(cases)

    def with_rows(self, rows: EncodedTable) -> Self:
        return replace(self, rows=rows)

    def resampled(self, index: np.ndarray) -> Self:
        return replace(self, member_of=self.member_of[index], draw_of=self.draw_of[index])

    def carried_to(self, table: Table, rows: EncodedTable) -> Self | None:
        fits = {at: fit for at in self._present if (fit := self.fits[at].carried_to(table, rows))}
        if len(fits) < len(self._present):
            return None
        members = replace(self.fits, table=table, rows=rows, _fits=fits)
        return replace(self, table=table, rows=rows, fits=members)

    def refitted(self, rows: EncodedTable, rng: np.random.Generator) -> "AverageFit":
        return self.fits.fitter.fit_under(self._weights_given(rows), self.table, rows, rng)

    def moved(self, rows: EncodedTable, rng: np.random.Generator) -> Self:
        fits = {at: self.fits[at].moved(rows, rng) for at in self._present}
        members = replace(self.fits, rows=rows, seed=int(rng.integers(2**63)), _fits=fits)
        weights = self._weights_given(rows)
        moved = replace(self, rows=rows, fits=members, weights=weights)
        shares = np.bincount(self.member_of)[self.member_of]
        return moved.resampled(resampling_index(weights[self.member_of] / shares))

    __getstate__ = own_fields

    def __repr__(self) -> str:
        weights, labels = self.model_weights, self.rows.labelled.sum()
        shares = ", ".join(f"{name} {weight:.0%}" for name, weight in weights.items())
        text = f"Average fitted to {labels} labels: {shares}."
        if weights.iloc[0] == 1:
            return text
        return f"{text} `model` and `idata` are {weights.index[0]}'s alone; see `to_arviz`."

    def _weights_given(self, rows: EncodedTable) -> np.ndarray:
        """The weights after Bayes' rule for what `rows` add to the members' own rows."""
        if len(self._present) == 1:
            return np.eye(len(self.fits))[self._present[0]]
        log_weights = np.full(len(self.fits), -np.inf)
        for at in self._present:
            log_weights[at] = np.log(self.weights[at]) + log_evidence_since(self.fits[at], rows)
        return posterior_weights(log_weights)

    def _parameters(self, cases: Cases, draws: Any) -> np.ndarray:
        member_of, draw_of = self.member_of[draws], self.draw_of[draws]
        parts, place, before = [], np.empty(len(member_of), int), 0
        for at in np.unique(member_of):
            own = member_of == at
            distinct, index = np.unique(draw_of[own], return_inverse=True)
            parts.append(self._facing(at).predict(cases, distinct).parameters)
            place[own], before = before + index, before + len(distinct)
        if len(parts) == 1 and np.array_equal(place, np.arange(len(place))):
            return parts[0]
        return np.concatenate(parts, -1).take(place, axis=-1)

    def _is_sparse(self, cases: Cases) -> np.ndarray:
        """Whether each case is a new row that knows far fewer features than any target does.

        Features count in all, and among those for sale. Such a row gets `weights_for_cases`.
        """
        fitter, sparse = self.fits.fitter, np.zeros(len(cases), bool)
        if cases.covariates is not self.rows.covariates and not self.is_for_cases:
            for among in (fitter.for_sale, np.ones_like(fitter.for_sale)):
                least = (among & ~fitter.target_gaps).sum(1).min(initial=among.sum())
                sparse |= ((among & ~np.isnan(cases.x)).sum(1) <= SPARSE * least) & (least > 0)
        return sparse

    def _facing(self, at: int) -> Belief:
        """The member's fit, with its rows replaced by this belief's."""
        if at not in self._faced:
            fit = self.fits[at]
            self._faced[at] = fit if self.rows is self.fits.rows else fit.with_rows(self.rows)
        return self._faced[at]

    @property
    def _first(self) -> Belief:
        return self.fits[0]

    @cached_property
    def _faced(self) -> dict[int, Belief]:
        return {}

    @cached_property
    def _present(self) -> list[int]:
        return np.unique(self.member_of).tolist()

    @cached_property
    def _learner(self) -> Belief | None:
        fits = self.fits
        if self.rows is not fits.rows:  # only the pooled draws have heard the imagined answers
            fits = replace(fits, rows=self.rows, _fits={})
        heaviest_first = np.argsort(-self.weights, kind="stable")
        able = (at for at in heaviest_first if self.fits[at].for_learning())
        if (at := next(able, None)) is None or (fit := fits[at].for_learning()) is None:
            return None
        # With as many draws, in the same order, so that blocks of them stay independent.
        return fit.resampled(np.arange(self.n_draws) * fit.n_draws // self.n_draws)

    @cached_property
    def _for_cases(self) -> "AverageFit":
        weights = self.fits.fitter.weights_for_cases
        fits = {at: self.fits[at].for_cases() for at in np.flatnonzero(weights).tolist()}
        pooled = self.of(replace(self.fits, _fits=fits), weights)
        return replace(pooled, rows=self.rows, is_for_cases=True)
