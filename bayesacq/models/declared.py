"""Models that are one PyMC model of the label given the features."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm

from bayesacq.beliefs.belief import Cases
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.data.labels import support_of
from bayesacq.data.table import Table
from bayesacq.features.gaussian_mixture.mixture import MixtureFit
from bayesacq.inference.density import Density
from bayesacq.inference.distribution import ByOutcome, replace_priors
from bayesacq.inference.posterior import Inference
from bayesacq.models.fit import DeclaredFitter, Fit, Predictor
from bayesacq.models.joint.declaration import Choices
from bayesacq.models.joint.tilt import tilt_by_points
from bayesacq.models.model import Model
from bayesacq.outcomes.classes import Classes
from bayesacq.outcomes.names import outcome_of
from bayesacq.outcomes.numeric import NumericOutcome
from bayesacq.outcomes.outcome import LabelLikelihood


class DeclaredModel(Model):
    """A PyMC model that any inference can fit, and array code that predicts from its draws.

    The Gaussian mixture says what its gaps may hold. `MarginalLogistic` is the example to follow.

    Examples
    --------
    >>> [rv.name for rv in ba.MarginalLogistic().declare(study.fit.rows).free_RVs]
    ['ridge', 'alignment', 'weights', 'intercept']
    """

    @property
    def tunes_to_labels(self) -> bool:
        """Whether `fitter` chose a part of the model, such as a kernel, by the labels it had."""
        return False

    @abstractmethod
    def declare(self, rows: EncodedTable) -> pm.Model:
        """Build the PyMC model. Its graph must serve any later rows with the same coordinates."""

    @abstractmethod
    def data(self, rows: EncodedTable, model: pm.Model | None = None) -> dict[str, np.ndarray]:
        """The values of the `pm.Data` in `model`, for these rows."""

    @abstractmethod
    def predictor(self, fit: Fit) -> Predictor:
        """The array code that predicts from the draws of `fit`."""

    def observed_rows(self, rows: EncodedTable) -> np.ndarray:
        """The positions of the rows in `data`, in its order."""
        return rows.training

    def closed_form(self, rows: EncodedTable) -> Callable[[EncodedTable], Density] | None:
        """A function from rows to the density of `declare` in NumPy, or None to compile it."""
        return None

    def tilt(self, fit: Fit) -> np.ndarray:
        """How the labels change their gaps' expected moments, by draw (see `joint.tilt`)."""
        rows = fit.rows

        def likelihood(positions: np.ndarray, x: np.ndarray) -> np.ndarray:
            predictive = fit.predict(Cases(x, rows.covariates, positions))
            return predictive.likelihood(rows.label_likelihood[positions])

        return tilt_by_points(rows, likelihood, fit.n_draws)

    def data_at(self, rows: EncodedTable, model: pm.Model, choices: Choices) -> dict[str, Any]:
        """What takes the place of `model`'s data in `Fit.joint_model`, where gaps are variables."""
        raise NotImplementedError(f"{self.name} needs a method `data_at` to have a joint model.")

    def integrated(self, rows: EncodedTable) -> EncodedTable | None:
        """The rows whose mixture integrates out the labelled rows' gaps; None if none does."""
        return rows

    def integrates_closely(self, rows: EncodedTable) -> bool:
        """Whether gaps are integrated closely enough to be unbiased where labels chose them."""
        return rows.sums_wide_categories and rows.outcome.withstands_choice

    def under(self, rows: EncodedTable, mixture: MixtureFit) -> EncodedTable:
        """The rows, with `mixture` in the place of the one that `integrated` has."""
        return rows.under(mixture)

    def groups(self, fit: Fit) -> dict[Any, list[Any]]:
        """For each grouping column, the groups that the fit has seen."""
        return {}

    def derived_draws(self, fit: Fit) -> dict[str, np.ndarray]:
        """Variables that follow from the posterior as a whole, to be kept beside its draws."""
        return {}

    def declare_derived(self, fit: Fit) -> None:
        """Add the variables of `derived_draws` to the current model, which is `fit.model`."""
        return

    def coords(self, table: Table) -> dict[str, list[Any]]:
        """Coordinates beyond feature, class and view."""
        return {}

    def fitter(self, table: Table, rows: EncodedTable, inference: Inference) -> DeclaredFitter:
        if coords := self.coords(table):
            rows = replace(rows, coords=coords | rows.coords)
        priors = {name: getattr(self, name) for name in self.prior_names if rows.outcome.numeric}
        own = {name: prior.numbers for name, prior in priors.items() if type(prior) is ByOutcome}
        return DeclaredFitter(table, rows, replace_priors(self, own), inference)


def lacks_label_scale(table: Table) -> bool:
    outcome = None if table.classes else outcome_of(table)
    return isinstance(outcome, NumericOutcome) and None in (outcome.centre, outcome.scale)


def check_label_scale(table: Table) -> None:
    """Raise unless a numeric label has a centre and a scale, which the priors take as units."""
    if lacks_label_scale(table):
        example = {"positive": "Positive(centre=0, scale=1)"}.get(
            support_of(table.outcome), "Continuous(centre=50, scale=10)"
        )
        if table.censoring and table.censoring.of_events:
            example = f"Survival(event={table.censoring.column!r}, centre=np.log(1000), scale=1)"
        raise ValueError(
            f"The priors take their units from the labels in {table.label!r}, which do not yet "
            "show two different values. Give some, or state the units, as in "
            f"`Table(outcome=ba.{example})`."
        )


def label_data(rows: EncodedTable, observations: np.ndarray) -> dict[str, np.ndarray]:
    """The outcome's `pm.Data` values for these labelled rows, the certain ones first."""
    return rows.outcome.label_data(rows.label_likelihood[observations])


def closed_form_likelihood(
    rows: EncodedTable, responsibilities: np.ndarray, link: str = "logit"
) -> LabelLikelihood:
    """The training labels' likelihood in NumPy. The outcome must have a `closed_form`."""
    likelihood = rows.outcome.closed_form()
    assert likelihood is not None
    return likelihood(rows.label_likelihood[rows.training], responsibilities, link)


def observe(p: Any, rows: EncodedTable, data: dict[str, np.ndarray]) -> None:
    """Add the likelihood of classes, from p (row, class) or the chance of the second of two."""
    annotated = "evidence" in data
    Classes(tuple(rows.coords["class"]), annotated).observe_probabilities(p, data)
