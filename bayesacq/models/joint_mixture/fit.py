"""The posterior of the joint mixture for one table, and the fitter that makes it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, log2
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
import pymc as pm

from bayesacq.arguments import Prior
from bayesacq.beliefs.belief import EVERY_DRAW, Belief, Cases, own_fields
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.data.table import Table
from bayesacq.features.feature_model import Points
from bayesacq.features.latent_classes.chains import Chains, draws_of
from bayesacq.features.latent_classes.completion import complete
from bayesacq.features.latent_classes.density import JointDensity, Parameters, class_probabilities
from bayesacq.features.latent_classes.families import Layout, choose_layout
from bayesacq.features.latent_classes.gibbs import Sampler
from bayesacq.features.latent_classes.strengths import Priors, TabulatedPrior, tabulate
from bayesacq.inference.checks import Verdict, check_posterior
from bayesacq.inference.density import Density
from bayesacq.inference.posterior import Inference, Posterior
from bayesacq.inference.prior import sample_prior
from bayesacq.models.joint_mixture import graph
from bayesacq.models.joint_mixture.mixing import noise_share, pooled_r_hat
from bayesacq.models.model import Fitter
from bayesacq.outcomes.classes import FLOOR, ClassProbabilities
from bayesacq.outcomes.outcome import Predictive
from bayesacq.parallel import blocks, serial_blas
from bayesacq.progress import progress

# Warm-up sweeps per kept draw. On most tables, predictions forget their start in about 24.
WARMUP = 6
BURN_IN = 1  # the first sweep on a later table assigns its rows by the reference's parameters
# With many labels, assigning the rows is most of a step's time, and moves the predictions little.
MANY_LABELS, ASSIGN_EVERY = 1000, 5
# More unlabelled rows would let clusters of the features overrule the labels.
UNLABELLED_PER_LABEL = 0.5
COMPLETING_DRAWS = 8
BLOCK = 300_000  # numbers in one array of (row, component, draw)
JUDGED = 300  # probabilities (row, class) by which the chains are judged; their pairs set the cost
# At 0.2, noise can double the gains of labelled rows' views. Below 0.1 it adds a third at most.
MAX_NOISE_SHARE = 0.1
# A fit's own chains are too short for R-hat, so a few run on until each half is two warm-ups.
CHECK_CHAINS, CHECK_WARMUPS = 8, 4
# At this R-hat, 40% of the variance lies between chains. Many chains average out a smaller share.
MAX_R_HAT = 1.3


class Settings(NamedTuple):
    components: int | None
    factors: int | None
    priors: Priors[Prior]
    draws: int
    inference: Inference | None

    @property
    def chains(self) -> int:
        """The number of chains: about 2 √draws, so that more draws bring more and longer chains.

        As a power of two, it puts whole chains in each group of draws that a criterion compares.
        """
        return 2 ** ceil(log2(self.draws) / 2 + 1)

    @property
    def length(self) -> int:
        return ceil(self.draws / self.chains)


class JointFitter(Fitter):
    """Fits by Gibbs sampling, with the families, bins and warm-up of the reference table."""

    def __init__(self, table: Table, rows: EncodedTable, settings: Settings) -> None:
        super().__init__(table, rows)
        self.settings = settings

    @cached_property
    def layout(self) -> Layout:
        rows = self.reference_rows
        at = np.union1d(rows.mixture.sample, np.flatnonzero(rows.labelled))
        evidence, sizes = (
            rows.label_likelihood[at],
            (self.settings.components, self.settings.factors),
        )
        return choose_layout(rows.x[at], rows.encoder.column_of, evidence, *sizes)

    def fit_rows(self, table: Table, rows: EncodedTable, rng: np.random.Generator) -> "JointFit":
        with serial_blas(), progress("Fitting"):
            if (inference := self.settings.inference) is not None:
                posterior = inference.posterior(Density(self.declare(rows)), rng, None)
                return JointFit(table, rows, posterior, self)
            sampler, length = self._sampler(rows, self._unlabelled), self.settings.length
            every = ASSIGN_EVERY if self.reference_rows.labelled.sum() > MANY_LABELS else 1
            sweeps = list(self._warm_up[-1].sweeps(sampler, BURN_IN + length, rng, every))[BURN_IN:]
            posterior = Posterior(graph.as_draws(self.layout, *draws_of(sweeps)))
            return JointFit(table, rows, posterior, self, sweeps[-1])

    def fitted_rows(self, rows: EncodedTable) -> np.ndarray:
        """Positions of the labelled rows, and of the first chain's unlabelled ones."""
        return np.union1d(np.flatnonzero(rows.labelled), self._unlabelled[0])

    def declare(self, rows: EncodedTable) -> pm.Model:
        at, layout = self.fitted_rows(rows), self.layout
        names = self.reference_table.features or rows.encoder.names
        column = np.array(list(map(str, names)))[rows.encoder.column_of]
        binned, smooth = (column[c.features].tolist() for c in (layout.binned, layout.smooth))
        data = rows.x[at], rows.label_likelihood[at]
        classes = rows.coords["class"]
        return graph.declare(layout, self.settings.priors, *data, (binned, smooth), classes)

    @cached_property
    def is_too_noisy(self) -> bool:
        """Whether the draws are too noisy to value what one row teaches about the others.

        The reference table decides, so that the answer stays the same from step to step.
        """
        if self.settings.inference is not None:
            return False
        p = self._judged(self.reference_rows, draws_of(self._warm_up)[1])
        return noise_share(p) > MAX_NOISE_SHARE

    def r_hat(self, chains: Chains, rows: EncodedTable) -> tuple[float, int]:
        """R-hat of some of these chains as they run on, and the number of sweeps that they made.

        They all get the same unlabelled rows, so that only poor mixing keeps them apart.
        """
        count = CHECK_WARMUPS * WARMUP * self.settings.length
        sampler = self._sampler(rows, self._unlabelled[:1].repeat(CHECK_CHAINS, 0))
        with serial_blas():
            sweeps = chains.first(CHECK_CHAINS).sweeps(sampler, count, self._rng("check"))
            p = np.stack([self._judged(rows, each.parameters) for each in sweeps], -1)
        return pooled_r_hat(p), count

    @cached_property
    def priors(self) -> Priors[TabulatedPrior]:
        return Priors(*map(tabulate, self.settings.priors, Priors._fields))

    def __setstate__(self, stored: dict[str, Any]) -> None:
        """In a pickle of an earlier release, all chains share their unlabelled rows."""
        vars(self).update(stored)
        if np.ndim(stored.get("_unlabelled", 0)) == 1:
            self._unlabelled = np.tile(self._unlabelled, (self.settings.chains, 1))

    @cached_property
    def _warm_up(self) -> list[Chains]:
        """The warm-up's last sweeps on the reference table, as many as a fit draws from."""
        rng, length = self._rng("warm-up"), self.settings.length
        sampler = self._sampler(self.reference_rows, self._unlabelled)
        chains = Chains.warmed_up(sampler, self.priors, (WARMUP - 1) * length, rng)
        return list(chains.sweeps(sampler, length, rng))

    def _sampler(self, rows: EncodedTable, unlabelled: np.ndarray) -> Sampler:
        labelled, unlabelled = np.flatnonzero(rows.labelled), _still_unlabelled(rows, unlabelled)
        return Sampler(self.layout, rows.x, rows.label_likelihood, labelled, unlabelled)

    def _judged(self, rows: EncodedTable, parameters: Parameters) -> np.ndarray:
        """Class probabilities (row, class, draw) of rows from all over the table."""
        count = min(len(rows.x), max(JUDGED // rows.n_classes, 2))
        cells = self.layout.read(rows.x[np.arange(count) * len(rows.x) // count])
        return class_probabilities(JointDensity(parameters)(cells)[0], self.layout.class_of)

    def _rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self.random_seed, *purpose.encode()])

    @cached_property
    def _unlabelled(self) -> np.ndarray:
        """For each chain, the unlabelled rows with the fewest gaps: (chain, row).

        Each chain breaks ties on its own. One choice for all would move the predictions by an
        error that no spread between chains shows, and that no number of draws lowers.
        """
        rows, rng = self.reference_rows, self._rng("unlabelled")
        at = np.flatnonzero(~rows.labelled)
        count = 1 + int(UNLABELLED_PER_LABEL * rows.labelled.sum())
        gaps = np.isnan(rows.x[at]).sum(1)
        if count < len(at):  # the others can never be chosen
            may_lead = gaps <= np.partition(gaps, count)[count]
            at, gaps = at[may_lead], gaps[may_lead]
        order = (np.argsort(gaps + rng.random(len(at))) for _ in range(self.settings.chains))
        return np.array([at[own[:count]] for own in order])


@dataclass(frozen=True, eq=False, repr=False)
class JointFit(Belief):
    """The posterior of a `JointMixture`: its `model`, `idata` and the columns' `families`."""

    table: Table
    rows: EncodedTable
    posterior: Posterior
    fitter: JointFitter
    chains: Chains | None = None  # under Gibbs sampling

    idata_dims: ClassVar = {"component": "latent_class"}  # `az.psense_summary` takes that name

    @cached_property
    def model(self) -> pm.Model:
        """The PyMC model with the first chain's rows, to inspect or to sample from."""
        return self.fitter.declare(self.rows)

    @property
    def joint_model(self) -> pm.Model:
        """`model`, which is already one of the features and the label."""
        return self.model

    @cached_property
    def idata(self) -> Any:
        """A `DataTree` for ArviZ, in which the short Gibbs chains are laid end to end as four.

        Each numbers its components, along `latent_class`, in its own way.
        """
        from bayesacq.models.idata import to_datatree  # ArviZ is slow to import

        draws, tabulated = self.posterior.draws, self.fitter.priors
        log_prior = {
            name: (prior(draws[name]) - np.log(draws[name])).sum(1)
            for own, prior in tabulated._asdict().items()
            for name in (own, f"binned_{own}")
            if name in draws
        }
        return to_datatree(self, log_prior)

    @property
    def families(self) -> pd.Series:
        """By column: "smooth", "skewed", "spiked", "stepped", "count", "category" or "constant"."""
        found = self.fitter.layout.families
        columns = pd.Index(self.table.features, tupleize_cols=False)
        return pd.Series([found[at] for at in sorted(found)], columns, name="family")

    @property
    def members(self) -> dict[str, Belief]:
        return {"JointMixture": self}

    @property
    def fitted_rows(self) -> np.ndarray:
        return self.fitter.fitted_rows(self.rows)

    @property
    def n_draws(self) -> int:
        return len(self.posterior)

    def predict(self, cases: Cases, draws: Any = EVERY_DRAW) -> Predictive:
        layout, density = self.fitter.layout, JointDensity(self._parameters.take(draws=draws))
        components, count = density.parameters.weights.shape
        p = np.empty((len(cases), self.rows.n_classes, count), "f4")
        for block in blocks(len(cases), BLOCK // (components * count)):
            p[block] = class_probabilities(density(layout.read(cases.x[block]))[0], layout.class_of)
        return ClassProbabilities(np.maximum(p, FLOOR, out=p))

    def complete(
        self,
        cases: Cases,
        wanted: np.ndarray,
        sizes: tuple[int, int],
        draws: Any,
        rng: np.random.Generator | None,
    ) -> Points:
        index = np.arange(self.n_draws)[draws]
        some = self._parameters.take(draws=index[:: -(-len(index) // COMPLETING_DRAWS)])
        return complete(self.fitter.layout, some, cases.x, wanted, sizes, rng)

    def for_cases(self) -> Self:
        """The fit with each chain's mean in place of its draws, which a case cannot tell apart."""
        if self.chains is None:
            return self
        draws = graph.as_draws(self.fitter.layout, *self.chains.means())
        return replace(self, posterior=Posterior(draws))

    def for_learning(self) -> Self | None:
        return None if self.fitter.is_too_noisy else self

    def prior(self) -> Self:
        return replace(self, posterior=sample_prior(self.model))

    def check_inference(self) -> Iterator[Verdict]:
        if self.chains is None:
            yield from check_posterior(self.posterior)
            return
        r_hat, sweeps = self.fitter.r_hat(self.chains, self.rows)
        yield Verdict(
            "approximation",
            f"Over {sweeps} more Gibbs sweeps, the R-hat of its predictions is {r_hat:.2f}.",
            r_hat > MAX_R_HAT,
            "The chains have not mixed: each keeps components of its own. Give JointMixture more "
            "`draws`, which lengthens them, or fewer `components`.",
        )

    def prepare(self, cases: Cases) -> None:
        _ = self._parameters

    def with_rows(self, rows: EncodedTable) -> Self:
        return replace(self, rows=rows)

    def resampled(self, index: np.ndarray) -> Self:
        return replace(self, posterior=self.posterior.take(index))

    def carried_to(self, table: Table, rows: EncodedTable) -> Self:
        return replace(self, table=table, rows=rows)

    def refitted(self, rows: EncodedTable, rng: np.random.Generator) -> "JointFit":
        return self.fitter.fit_rows(self.table, rows, rng)

    def __repr__(self) -> str:
        return (
            f"Fit of JointMixture to {self.rows.labelled.sum()} labels, with "
            f"{len(self.fitter.layout.class_of)} components and {self.n_draws} draws"
        )

    __getstate__ = own_fields

    @cached_property
    def _parameters(self) -> Parameters:
        return graph.as_parameters(self.fitter.layout, self.posterior.draws)


def _still_unlabelled(rows: EncodedTable, positions: np.ndarray) -> np.ndarray:
    """`positions`, with −1 for each row that is now labelled and would be fitted twice."""
    return np.where(rows.labelled[positions], -1, positions)
