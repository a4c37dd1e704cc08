"""The user's choice of joint mixture."""

from collections.abc import Iterator
from dataclasses import dataclass

from bayesacq.arguments import Prior, check_count
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.data.table import Table
from bayesacq.features.latent_classes.strengths import Priors
from bayesacq.inference.distribution import keep_priors
from bayesacq.inference.effort import MAX_DRAWS, MAX_PARALLEL, check_effort
from bayesacq.inference.posterior import MIN_DRAWS, Inference
from bayesacq.models.joint_mixture.fit import JointFitter, Settings
from bayesacq.models.model import Model, changed, refuse_auxiliary
from bayesacq.models.priors import (
    class_strength_prior,
    component_strength_prior,
    residual_prior,
    shape_strength_prior,
)


@dataclass(frozen=True)
class JointMixture(Model):
    """Each class is a mixture of components, and each column has a family that suits it.

    Smooth and skewed columns are normal, after a warp if need be, and share a few factors.
    Categories, counts and columns with a spike or a step are cut into bins, so that a view of them
    has finitely many outcomes, and an exact gain. `fit.families` says which is which.

    Parameters
    ----------
    components : int, optional
        For each class. By default, 1 + √(its labels) / 2.
    factors : int, optional
        That correlate the smooth columns. By default as many as stand out from chance, up to 2.
    class_strength, component_strength, shape_strength : callable
        Priors, for each column, on the number of imaginary rows that pull a class toward the
        whole table, a component toward its class, and its covariance toward the common one.
    residual : callable
        The prior on that common variance, as a share of the variance within classes.
    draws : int
        Of the Gibbs chains, in all. More draws bring more and longer chains. To value what a label
        teaches about other rows, it needs about 2,048 on most tables, and warns if it has too
        few. In an average, the other members then value that.
    inference : NUTS or ADVI, optional
        Fits the PyMC model, slowly. By default, Gibbs chains sample the same model. The
        study's `inference` and `mixture` do not apply to it, alone or in an average.

    Examples
    --------
    >>> ba.Study(table, ba.JointMixture()).fit.families["xray"]
    'smooth'
    """

    components: int | None = None
    factors: int | None = None
    class_strength: Prior = class_strength_prior
    component_strength: Prior = component_strength_prior
    shape_strength: Prior = shape_strength_prior
    residual: Prior = residual_prior
    draws: int = 128
    inference: Inference | None = None

    def __post_init__(self) -> None:
        keep_priors(self, *self.prior_names)
        if None in self._priors:
            raise ValueError("Each strength of JointMixture needs a prior; a narrow one fixes it.")
        if self.components is not None:
            check_effort("components", self.components, 1, MAX_PARALLEL)
        if self.factors is not None:
            check_count("factors", self.factors, 0)
        check_effort("draws", self.draws, MIN_DRAWS, MAX_DRAWS)
        if isinstance(self.inference, type) or not isinstance(self.inference, Inference | None):
            raise ValueError("JointMixture's `inference` is NUTS(), ADVI() or None.")

    @property
    def takes_study_parts(self) -> bool:
        return False

    @property
    def prior_names(self) -> tuple[str, ...]:
        return Priors._fields

    def unused_settings(self, table: Table) -> Iterator[str]:
        if self.inference is not None and changed(self, "draws"):
            yield "JointMixture makes no use of `draws` beside `inference`, which has its own."

    def check(self, table: Table) -> None:
        refuse_auxiliary(self, table)
        if not table.classes:
            raise ValueError(
                "JointMixture takes classes or grades. For numbers, use GaussianProcess() or "
                "MarginalLogistic()."
            )

    def fitter(self, table: Table, rows: EncodedTable, inference: Inference) -> JointFitter:
        settings = Settings(self.components, self.factors, self._priors, self.draws, self.inference)
        return JointFitter(table, rows, settings)

    @property
    def _priors(self) -> Priors[Prior]:
        return Priors(*(getattr(self, name) for name in Priors._fields))
