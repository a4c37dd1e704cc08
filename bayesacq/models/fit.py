"""The posterior for one table, and the fitter that makes it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.data.encoding import Encoder
from bayesacq.data.table import Table
from bayesacq.features.gaussian_mixture.mixture import Mixture, MixtureFit
from bayesacq.inference.density import Density
from bayesacq.inference.mode import Gaussian, find_gaussian
from bayesacq.inference.posterior import Inference, Posterior
from bayesacq.models.model import Model, Predictor
from bayesacq.parallel import blocks, map_blocks, serial_blas

EVERY_DRAW = slice(None)
BLOCK = 2_000_000  # probabilities in one block of rows


class Fitter:
    """Fits tables that differ little from `reference_table`, swapping data in one model.

    The encoding and every warm start come from that table, never from the previous fit, so a
    fit does not depend on which others were made before it.
    """

    def __init__(
        self, reference_table: Table, classifier: Model, mixture: Mixture, inference: Inference
    ) -> None:
        self.reference_table, self.classifier, self.inference = (
            reference_table,
            classifier,
            inference,
        )
        self.encoder = encoder = Encoder(reference_table)
        x = encoder.encode(reference_table.columns)
        coords = {
            "feature": encoder.names,
            "class": list(reference_table.classes),
            "view": encoder.views,
        }
        self._rows = EncodedTable(
            x,
            reference_table.label_likelihood(),
            reference_table.covariates,
            encoder.view_of,
            classifier.coords(reference_table) | coords,
            MixtureFit(mixture, x, encoder.view_of),
            annotated=bool(reference_table.annotators),
        )
        self._built: dict[Any, Any] = {}

    def fit(self, table: Table, rng: np.random.Generator) -> "Fit":
        x = self.encoder.encode(table.columns)
        mixture = self._rows.mixture.updated(x)
        rows = replace(self._rows, x=x, label_likelihood=table.label_likelihood(), mixture=mixture)
        return Fit(table, rows, self.posterior(rows, rng), self)

    def posterior(self, rows: EncodedTable, rng: np.random.Generator) -> Posterior:
        start = self._start
        with self.loaded(rows) as density:
            return self.inference.posterior(density, rng, start)

    def gaussian(self, rows: EncodedTable) -> Gaussian:
        start = self._start
        with self.loaded(rows) as density:
            return find_gaussian(density, start)

    def shared[T](self, build: Callable[..., T], *settings: Any) -> T:
        """`build(model, *settings)`, made once for all fits."""
        if (build, settings) not in self._built:
            self._built[build, settings] = build(self._model, *settings)
        return self._built[build, settings]

    def __getstate__(self) -> dict[str, Any]:
        # A copy declares its own model; its compiled functions are found again by their graphs.
        return {name: v for name, v in vars(self).items() if name != "_model"} | {"_built": {}}

    @cached_property
    def _model(self) -> pm.Model:
        return self.classifier.declare(self._rows)

    @cached_property
    def _start(self) -> Gaussian:
        with self.loaded(self._rows) as density:
            return find_gaussian(density)

    @contextmanager
    def loaded(self, rows: EncodedTable) -> Iterator[Density]:
        with serial_blas():
            data = self.classifier.data(rows, self._model)
            density = self.shared(Density)
            for name, value in data.items():
                variable = self._model[name]
                variable.set_value(np.asarray(value, variable.dtype, order="C"), borrow=True)
            yield density


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The posterior for one table: `model`, `idata`, `precision` and `mixture`."""

    table: Table
    rows: EncodedTable
    posterior: Posterior
    fitter: Fitter

    @cached_property
    def model(self) -> pm.Model:
        """The classifier's PyMC model, holding this table's data. It is yours to change."""
        return self.fitter.classifier.declare(self.rows)

    @cached_property
    def idata(self) -> Any:
        """A `DataTree` for ArviZ, made on first use."""
        from bayesacq.models.idata import to_datatree  # ArviZ is slow to import

        return to_datatree(self)

    @property
    def precision(self) -> pd.DataFrame:
        """The curvature of the log posterior in the weights, at their mode."""
        names = self.fitter.shared(Density).weight_names
        return pd.DataFrame(self.gaussian.precision, names, names)

    @property
    def mixture(self) -> MixtureFit:
        """The mixture over the encoded features: its `components` and its PyMC `model`."""
        return self.rows.mixture

    def __repr__(self) -> str:
        return (
            f"Fit of {type(self.fitter.classifier).__name__} to {self.rows.labelled.sum()} "
            f"labels, {len(self.posterior)} draws by {type(self.fitter.inference).__name__}"
        )

    # The rest is for criteria.

    @cached_property
    def gaussian(self) -> Gaussian:
        return self.posterior.gaussian or self.fitter.gaussian(self.rows)

    @cached_property
    def predictor(self) -> Predictor:
        return self.fitter.classifier.predictor(self)

    @cached_property
    def targets(self) -> np.ndarray:
        """Positions of the targets whose class is still in doubt."""
        return np.flatnonzero(self.table.is_target & ~self.rows.known)

    @cached_property
    def target_beliefs(self) -> np.ndarray:
        return self.average(self.beliefs, self.targets)

    def probabilities(
        self, positions: np.ndarray, draws: Any = EVERY_DRAW, x: np.ndarray | None = None
    ) -> np.ndarray:
        """p(class | features, draw), shaped (row, class, draw); `x` replaces the features."""
        x = self.rows.x[positions] if x is None else x
        return self.predictor(self.rows, x, positions, draws)

    def beliefs(self, positions: np.ndarray, draws: Any = EVERY_DRAW) -> np.ndarray:
        """The same, given also what was said of each row's class."""
        p = self.probabilities(positions, draws)
        if (said := self.rows.labelled[positions]).any():
            joint = p[said] * self.rows.label_likelihood[positions[said], :, None]
            p[said] = joint / joint.sum(1, keepdims=True)
        return p

    def average(self, per_draw: Any, positions: np.ndarray, draws: Any = EVERY_DRAW) -> np.ndarray:
        """`probabilities` or `beliefs`, averaged over draws: (row, class)."""
        size = BLOCK // (self.rows.n_classes * np.arange(len(self.posterior))[draws].size)
        with serial_blas():
            # Computed on first use, which the threads below must not race for.
            _ = self.predictor
            if np.isnan(self.rows.x[positions]).any():
                _ = self.mixture.components
            parts = map_blocks(
                lambda block: per_draw(positions[block], draws).mean(-1, dtype=float),
                blocks(len(positions), size),
            )
        mean = np.vstack([np.empty((0, self.rows.n_classes)), *parts])
        return mean / mean.sum(1, keepdims=True)

    def serving(self, df: pd.DataFrame) -> "Fit":
        """The same predictor, facing the rows of `df`."""
        x = self.fitter.encoder.encode(self.table.read_features(df))
        evidence = np.ones((len(df), self.rows.n_classes))
        served = replace(
            self, rows=replace(self.rows, x=x, label_likelihood=evidence, covariates=df)
        )
        vars(served)["predictor"] = self.predictor
        return served

    def with_draws(self, draws: dict[str, np.ndarray]) -> "Fit":
        return replace(self, posterior=Posterior(draws))

    def resampled(self, index: np.ndarray) -> "Fit":
        return self.with_draws({name: v[index] for name, v in self.posterior.draws.items()})

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def refitted(self, rows: EncodedTable, rng: np.random.Generator) -> "Fit":
        return replace(self, rows=rows, posterior=self.fitter.posterior(rows, rng))
