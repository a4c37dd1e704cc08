"""The posterior of one PyMC model for one table, and the fitter that makes it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
import pymc as pm

from bayesacq.arguments import plain
from bayesacq.beliefs.belief import EVERY_DRAW, Belief, Cases, own_fields
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.compat.names import former_members, former_names
from bayesacq.data.encoding import Encoder
from bayesacq.data.table import Table
from bayesacq.features.feature_model import Points
from bayesacq.features.gaussian_mixture.components import Components
from bayesacq.features.gaussian_mixture.mixture import MixtureFit
from bayesacq.inference.checks import Verdict, check_posterior
from bayesacq.inference.density import Density
from bayesacq.inference.isolation import outside_open_models
from bayesacq.inference.laplace import transported
from bayesacq.inference.mode import Gaussian, find_gaussian
from bayesacq.inference.posterior import Inference, Posterior, wants_start
from bayesacq.inference.prior import sample_prior
from bayesacq.models.joint.declaration import Choices, declare_joint
from bayesacq.models.joint.doubt import mixture_doubt, widened, within_prior
from bayesacq.models.joint.optimum import GivenMixture, JointProblem, Optimum, find_optimum
from bayesacq.models.model import Fitter
from bayesacq.outcomes.outcome import Predictive
from bayesacq.parallel import serial_blas
from bayesacq.progress import progress

__getattr__ = former_names(__name__)


class Predictor(Protocol):
    @property
    def coupling(self) -> Callable[[np.ndarray, Any], np.ndarray] | None:
        """For a model that learns from unlabelled rows: (x, draws) to log weights (row, draw)."""
        ...

    def __call__(
        self, rows: EncodedTable, x: np.ndarray, positions: np.ndarray, draws: Any
    ) -> np.ndarray:
        """The parameters of p(label | observed cells of x, draw): (row, parameter, draw).

        For classes they are the probabilities. `positions` are the rows' places in
        `rows.covariates`; `draws` indexes the posterior.
        """
        ...


class Declaration(Protocol):
    """What a fitter needs of a `DeclaredModel`, whose module imports this one."""

    @property
    def name(self) -> str: ...

    @property
    def tunes_to_labels(self) -> bool: ...

    def declare(self, rows: EncodedTable) -> pm.Model: ...

    def data(self, rows: EncodedTable, model: pm.Model | None = None) -> dict[str, np.ndarray]: ...

    def observed_rows(self, rows: EncodedTable) -> np.ndarray: ...

    def predictor(self, fit: "Fit") -> Predictor: ...

    def closed_form(self, rows: EncodedTable) -> Callable[[EncodedTable], Density] | None: ...

    def tilt(self, fit: "Fit") -> np.ndarray: ...

    def data_at(self, rows: EncodedTable, model: pm.Model, choices: Choices) -> dict[str, Any]: ...

    def integrated(self, rows: EncodedTable) -> EncodedTable | None: ...

    def integrates_closely(self, rows: EncodedTable) -> bool: ...

    def under(self, rows: EncodedTable, mixture: MixtureFit) -> EncodedTable: ...

    def groups(self, fit: "Fit") -> dict[Any, list[Any]]: ...

    def derived_draws(self, fit: "Fit") -> dict[str, np.ndarray]: ...

    def declare_derived(self, fit: "Fit") -> None: ...


@former_members
class DeclaredFitter(Fitter):
    """Declares the PyMC model once, and swaps its data for each fit."""

    def __init__(
        self, table: Table, rows: EncodedTable, classifier: Declaration, inference: Inference
    ) -> None:
        super().__init__(table, rows)
        self.classifier, self.inference = classifier, inference
        self._built: dict[Any, Any] = {}

    @property
    def encoder(self) -> Encoder:
        return self.reference_rows.encoder

    @property
    def model(self) -> pm.Model:
        """The one model of all fits. It holds the right data only inside `loaded`."""
        if "model" not in self._built:
            self._built["model"] = self.declare(self.reference_rows)
        return self._built["model"]

    @cached_property
    def learns_from_reference(self) -> bool:
        """True if hyperparameters are held or tuned. Otherwise that table gives only a start."""
        with self.density(self.reference_rows) as density:
            return density.held or self.classifier.tunes_to_labels

    def declare(self, rows: EncodedTable) -> pm.Model:
        with outside_open_models():
            return self.classifier.declare(rows)

    def fit_rows(self, table: Table, rows: EncodedTable, rng: np.random.Generator) -> "Fit":
        """Fit the label's model, together with the mixture if labelled rows have gaps.

        The draws are then taken at the joint optimum, and widened by the doubt about the mixture.
        """
        rows = self.with_coords(rows.under(rows.mixture.of_features))
        if (problem := self._joint_problem(rows)) is None:
            start = self._start if wants_start(self.inference) else None
            with self.density(rows) as density:
                return self.finished(table, rows, self.inference.posterior(density, rng, start))
        with serial_blas():
            optimum = self._reference_optimum
            if optimum is None or not rows.holds_same(self.reference_rows):
                optimum = find_optimum(problem, optimum)
            start = replace(optimum.gaussian, point=optimum.point)
            prior_precision = partial(self._prior_precision, rows, optimum.point)
            doubt = within_prior(mixture_doubt(problem, optimum), start, prior_precision)
        rows = self.classifier.under(rows, problem.rows.mixture.at_optimum(optimum.components))
        with self.density(rows) as density:
            posterior = self.inference.posterior(density, rng, start)
            posterior = replace(posterior, converged=posterior.converged and optimum.converged)
            return self.finished(table, rows, widened(posterior, doubt, density, rng))

    def finished(self, table: Table, rows: EncodedTable, posterior: Posterior) -> "Fit":
        return Fit(table, rows, self.with_derived(table, rows, posterior), self)

    def with_derived(self, table: Table, rows: EncodedTable, posterior: Posterior) -> Posterior:
        derived = self.classifier.derived_draws(Fit(table, rows, posterior, self))
        return replace(posterior, draws=posterior.draws | derived)

    def using(self, inference: Inference) -> "DeclaredFitter":
        _ = self._start if wants_start(inference) else self._reference_optimum
        other = object.__new__(DeclaredFitter)
        vars(other).update(vars(self), inference=inference)
        return other

    def with_coords(self, rows: EncodedTable) -> EncodedTable:
        """`rows`, which other models may share, with this model's coordinates."""
        coords = self.reference_rows.coords
        return rows if rows.coords is coords else replace(rows, coords=coords)

    def gaussian(self, rows: EncodedTable) -> Gaussian:
        start = self._start
        with self.density(rows) as density:
            return find_gaussian(density, start)

    def shared[T](self, build: Callable[..., T], *settings: Any) -> T:
        """`build(model, *settings)`, made once for all fits."""
        if (build, settings) not in self._built:
            self._built[build, settings] = build(self.model, *settings)
        return self._built[build, settings]

    @contextmanager
    def density(self, rows: EncodedTable) -> Iterator[Density]:
        """The log density given these rows: the model's closed form, if it has one."""
        with serial_blas(), progress("Fitting"):
            if self._closed_form is None:
                with self.loaded(rows) as density:
                    yield density
            else:
                yield self._closed_form(rows)

    @contextmanager
    def loaded(self, rows: EncodedTable) -> Iterator[Density]:
        """The log density of `model`, holding these rows."""
        with serial_blas():
            data = self.classifier.data(rows, self.model)
            density = self.shared(Density)
            for name, value in data.items():
                if (variable := self.model.named_vars.get(name)) is not None:
                    variable.set_value(np.asarray(value, variable.dtype, order="C"), borrow=True)
            yield density

    def __getstate__(self) -> dict[str, Any]:
        # A copy declares its own model; its compiled functions are found again by their graphs.
        return vars(self) | {"_built": {}}

    @cached_property
    def _closed_form(self) -> Callable[[EncodedTable], Density] | None:
        return self.classifier.closed_form(self.reference_rows)

    def integrated(self, rows: EncodedTable) -> EncodedTable | None:
        """The rows whose mixture is fitted with the labels; None if the fit is in two steps."""
        integrated = self.classifier.integrated(rows) if rows.mixture.settings.joint else None
        return None if integrated is None or integrated.mixture.is_wide else integrated

    def _joint_problem(self, rows: EncodedTable) -> JointProblem | None:
        """The joint fit's problem; None in two steps, or if no labelled row has a gap."""
        if (integrated := self.integrated(rows)) is None or not len(integrated.training_with_gaps):
            return None

        def under(components: Components) -> GivenMixture:
            own = self.classifier.under(rows, integrated.mixture.at(components))
            terms = self.classifier.integrated(own)
            assert terms is not None

            def tilt(draws: dict[str, np.ndarray]) -> np.ndarray:
                return self.classifier.tilt(Fit(self.reference_table, own, Posterior(draws), self))

            return GivenMixture(terms, partial(self.density, own), tilt)

        return JointProblem(integrated, under)

    def _prior_precision(self, rows: EncodedTable, point: np.ndarray) -> np.ndarray:
        unsaid = rows.outcome.unsaid(rows.label_likelihood)
        with self.density(replace(rows, label_likelihood=unsaid)) as density:
            return density.curvature(point)[1]

    @cached_property
    def _reference_optimum(self) -> Optimum | None:
        problem = self._joint_problem(self.reference_rows)
        return None if problem is None else find_optimum(problem, None)

    @cached_property
    def _start(self) -> Gaussian:
        if self._reference_optimum is not None:
            return self._reference_optimum.gaussian
        with self.density(self.reference_rows) as density:
            return find_gaussian(density)


@former_members
@dataclass(frozen=True, eq=False, repr=False)
class Fit(Belief):
    """The posterior for one table: `model`, `idata`, `precision` and `mixture`."""

    table: Table
    rows: EncodedTable
    posterior: Posterior
    fitter: DeclaredFitter
    is_reweighted: bool = False  # the rows have imagined answers, which the mode has not seen

    @cached_property
    def model(self) -> pm.Model:
        """A copy of the PyMC model with this table's data, to inspect or to sample from.

        The study never reads this copy. To rank under another prior or model, use
        `Study.variant`.
        """
        with self.fitter.declare(self.rows) as model:
            self.fitter.classifier.declare_derived(self)
        return model

    @cached_property
    def joint_model(self) -> pm.Model:
        """One PyMC model of the features and the label, whose posterior the draws approximate.

        It is `model`, with the mixture's parameters and the labelled rows' gaps as variables
        named "mixture::…". Where no labelled row has a gap, or the fit is in two steps, the
        mixture has no part in that posterior, and this is `model` itself.
        """
        integrated = self.fitter.integrated(self.rows)
        if integrated is None or not len(integrated.training_with_gaps):
            return self.model
        model = self.fitter.declare(self.rows)
        with outside_open_models():
            return declare_joint(
                model, integrated, partial(self.fitter.classifier.data_at, self.rows, model)
            )

    @property
    def allows_for_choice(self) -> bool:
        integrated = self.fitter.integrated(self.rows)
        is_joint = integrated is not None and integrated.mixture.structure.linked.all()
        return bool(is_joint) and self.fitter.classifier.integrates_closely(self.rows)

    @cached_property
    def idata(self) -> Any:
        """A `DataTree` for ArviZ, made on first use.

        Its `log_prior` is for `az.psense_summary`. Where the hyperparameters are held at one value,
        as `Laplace` holds a Gaussian process's, it is the prior of the weights given that value.
        """
        from bayesacq.models.idata import LogPrior, to_datatree  # ArviZ is slow to import

        with self.fitter.loaded(self.rows):
            log_prior = self.fitter.shared(LogPrior, LogPrior.held_in(self.posterior))
            densities = log_prior(self.posterior)
        return to_datatree(self, densities)

    @property
    def precision(self) -> pd.DataFrame:
        """The curvature of the log posterior in the weights, at their mode.

        With two classes, the index is named for the one that a positive weight favours.
        """
        names = self.fitter.shared(Density).weight_names
        sign = f"favours {plain(self.table.classes[1])!r}" if self.rows.n_classes == 2 else None
        with self.fitter.density(self.rows) as density:
            units = np.outer(density.weight_units, density.weight_units)
        return pd.DataFrame(self.gaussian.precision / units, pd.Index(names, name=sign), names)

    @property
    def mixture(self) -> MixtureFit:
        """The mixture over the encoded features: its `components` and its PyMC `model`."""
        return self.rows.mixture

    @property
    def members(self) -> dict[str, Belief]:
        return {self.fitter.classifier.name: self}

    @property
    def groups(self) -> dict[Any, list[Any]]:
        return self.fitter.classifier.groups(self)

    @cached_property
    def gaussian(self) -> Gaussian:
        """The Laplace approximation at the mode."""
        found = None if self.is_reweighted else self.posterior.gaussian
        return found or self.fitter.gaussian(self.rows)

    @cached_property
    def predictor(self) -> Predictor:
        return self.fitter.classifier.predictor(self)

    @property
    def fitted_rows(self) -> np.ndarray:
        return self.fitter.classifier.observed_rows(self.rows)

    @property
    def n_draws(self) -> int:
        return len(self.posterior)

    def predict(self, cases: Cases, draws: Any = EVERY_DRAW) -> Predictive:
        rows = self.rows
        if cases.covariates is not rows.covariates:
            rows = replace(rows, covariates=cases.covariates)
        return rows.outcome.predictive(self.predictor(rows, cases.x, cases.positions, draws))

    def complete(
        self,
        cases: Cases,
        wanted: np.ndarray,
        sizes: tuple[int, int],
        draws: Any,
        rng: np.random.Generator | None,
    ) -> Points:
        points = self.mixture.complete(cases.x, wanted, sizes, draws, rng)
        if (coupling := self.predictor.coupling) is None:
            return points
        log_weights = coupling(cases.completed(points.x).x, draws).reshape(*points.x.shape[:2], -1)
        weights = np.exp((log_weights - log_weights.max(1, keepdims=True)).clip(-30))
        if points.weights is not None:  # the chances of levels that are listed, and not sampled
            weights = weights * points.weights
        return points._replace(weights=weights)

    def check_inference(self) -> Iterator[Verdict]:
        return check_posterior(self.posterior)

    def prior(self) -> Self:
        drawn = sample_prior(self.fitter.declare(self.rows))
        return replace(self, posterior=self.fitter.with_derived(self.table, self.rows, drawn))

    def informs_weights(self, positions: np.ndarray) -> np.ndarray:
        return self.rows.labelled[positions] | (self.predictor.coupling is not None)

    def prepare(self, cases: Cases) -> None:
        _ = self.predictor
        if np.isnan(cases.x).any():
            _ = self.mixture.components

    def with_rows(self, rows: EncodedTable) -> Self:
        return replace(self, rows=self._with_own_mixture(rows), is_reweighted=True)

    def with_draws(self, draws: dict[str, np.ndarray]) -> Self:
        return replace(self, posterior=Posterior(draws))

    def resampled(self, index: np.ndarray) -> Self:
        return replace(self, posterior=self.posterior.take(index))

    def carried_to(self, table: Table, rows: EncodedTable) -> Self | None:
        if self.predictor.coupling is not None:
            return None
        rows = self._with_own_mixture(rows)
        then, now = map(self.fitter.classifier.data, (self.rows, rows))
        is_same = all(np.array_equal(then[name], now[name]) for name in then)
        return replace(self, table=table, rows=rows) if is_same else None

    def refitted(self, rows: EncodedTable, rng: np.random.Generator) -> "Fit":
        return self.fitter.fit_rows(self.table, rows, rng)

    def moved(self, rows: EncodedTable, rng: np.random.Generator) -> "Fit":
        with self.fitter.density(rows := self._with_own_mixture(rows)) as density:
            if (posterior := transported(self.posterior, density)) is not None:
                return self.fitter.finished(self.table, rows, posterior)
        return self.refitted(rows, rng)

    def _with_own_mixture(self, rows: EncodedTable) -> EncodedTable:
        """The cells and evidence of `rows`, under the mixture that was fitted with these draws."""
        return replace(self.rows, x=rows.x, label_likelihood=rows.label_likelihood)

    def __repr__(self) -> str:
        return (
            f"Fit of {self.fitter.classifier.name} to {self.rows.labelled.sum()} labels, "
            f"{self.n_draws} draws by {type(self.fitter.inference).__name__}"
        )

    __getstate__ = own_fields
