"""One compiled model that fits many tables."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm

from bayesacq.data.encoding import Encoder
from bayesacq.data.table import Table
from bayesacq.inference.density import Density
from bayesacq.inference.gaussian import Gaussian, find_gaussian
from bayesacq.inference.posterior import Inference, Posterior
from bayesacq.models.classifier import Classifier
from bayesacq.models.fit import Fit
from bayesacq.models.mixture import Mixture, MixtureFit
from bayesacq.models.rows import Rows
from bayesacq.parallel import serial_blas


class Learner:
    """Fits tables that differ little from `anchor`, by swapping data in one compiled model.

    The encoding and every warm start come from the anchor, never from the previous fit, so a
    fit does not depend on which others were made before it.
    """

    def __init__(
        self, anchor: Table, classifier: Classifier, mixture: Mixture, inference: Inference
    ) -> None:
        self.anchor, self.classifier, self.inference = anchor, classifier, inference
        self.encoder = encoder = Encoder(anchor)
        x = encoder.encode(anchor._columns)
        coords = {"feature": encoder.names, "class": list(anchor.classes), "view": encoder.views}
        self._anchor_rows = Rows(
            x,
            anchor._evidence(),
            anchor._carried,
            encoder.view_of,
            classifier.coords(anchor) | coords,
            MixtureFit(mixture, x, encoder.view_of),
            annotated=bool(anchor.annotators),
        )
        self._built: dict[Any, Any] = {}

    def fit(self, table: Table, rng: np.random.Generator) -> Fit:
        x = self.encoder.encode(table._columns)
        mixture = self._anchor_rows.mixture.updated(x)
        rows = replace(self._anchor_rows, x=x, evidence=table._evidence(), mixture=mixture)
        return Fit(table, rows, self.posterior(rows, rng), self)

    def posterior(self, rows: Rows, rng: np.random.Generator) -> Posterior:
        start = self._start
        with self.loaded(rows) as density:
            return self.inference.posterior(density, rng, start)

    def gaussian(self, rows: Rows) -> Gaussian:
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
        return self.classifier.declare(self._anchor_rows)

    @cached_property
    def _start(self) -> Gaussian:
        with self.loaded(self._anchor_rows) as density:
            return find_gaussian(density)

    @contextmanager
    def loaded(self, rows: Rows) -> Iterator[Density]:
        with serial_blas():
            data = self.classifier.data(rows, self._model)
            density = self.shared(Density)
            for name, value in data.items():
                variable = self._model[name]
                variable.set_value(np.asarray(value, variable.dtype, order="C"), borrow=True)
            yield density
