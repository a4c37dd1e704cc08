"""A table as the classifiers see it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.features.gaussian_mixture.mixture import MixtureFit
from bayesacq.features.outliers import inlier_probability


@dataclass(frozen=True, eq=False)
class EncodedTable:
    """Encoded features, and the evidence about each row's class."""

    x: np.ndarray  # (row, feature); NaN is a gap
    label_likelihood: (
        np.ndarray
    )  # (row, class): the likelihood of what was said; ones if nothing was
    covariates: pd.DataFrame  # the columns in no view
    view_of: np.ndarray  # (feature,)
    coords: dict[str, list[Any]]
    mixture: MixtureFit
    annotated: bool  # whether imperfect labels can occur

    @property
    def n_classes(self) -> int:
        return self.label_likelihood.shape[1]

    @property
    def per_class(self) -> bool:
        """Whether each class has its own logit. Two classes need only one."""
        return self.n_classes > 2

    @cached_property
    def known(self) -> np.ndarray:
        """Rows whose class is certain."""
        return (self.label_likelihood > 0).sum(1) == 1

    @cached_property
    def labelled(self) -> np.ndarray:
        """Rows with any evidence about their class."""
        return (self.label_likelihood != self.label_likelihood[:, :1]).any(1)

    @cached_property
    def training(self) -> np.ndarray:
        """Positions of the labelled rows, the certain ones first."""
        if self.per_class and not self.labelled.any():
            return np.zeros(1, int)  # it says nothing, but PyTensor cannot batch an empty product
        return np.append(np.flatnonzero(self.known), np.flatnonzero(self.labelled & ~self.known))

    @cached_property
    def inlier_probability(self) -> np.ndarray:
        """The chance that each row's features are not junk."""
        return inlier_probability(self.mixture, self.x)

    def derived[T](self, build: Callable[..., T], *settings: Any) -> T:
        """`build(self, *settings)`, computed once."""
        if (build, settings) not in self._derived:
            self._derived[build, settings] = build(self, *settings)
        return self._derived[build, settings]

    @cached_property
    def _derived(self) -> dict[Any, Any]:
        return {}

    def given(self, rows: np.ndarray, x: np.ndarray, evidence: np.ndarray) -> "EncodedTable":
        """These rows replaced. The mixture stays as it is."""
        new_x, new_evidence = self.x.copy(), self.label_likelihood.copy()
        new_x[rows], new_evidence[rows] = x, evidence
        return replace(self, x=new_x, label_likelihood=new_evidence)
