"""What a classifier provides, and the likelihood that all of them share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.data.table import Table

if TYPE_CHECKING:
    from bayesacq.models.fit import Fit

FLOOR = 1e-7  # of any probability, so that no label is impossible


class Predictor(Protocol):
    @property
    def coupling(self) -> Callable[[np.ndarray, Any], np.ndarray] | None:
        """For a classifier that learns from unlabelled rows: (x, draws) to log weights."""
        ...

    def __call__(
        self, rows: EncodedTable, x: np.ndarray, positions: np.ndarray, draws: Any
    ) -> np.ndarray:
        """p(class | observed cells of x, draw), shaped (row, class, draw).

        `positions` are the rows' places in `rows.covariates`; `draws` indexes the posterior.
        """
        ...


class Model(ABC):
    @abstractmethod
    def declare(self, rows: EncodedTable) -> pm.Model:
        """The model. Its graph must serve any later rows with the same coordinates."""

    @abstractmethod
    def data(self, rows: EncodedTable, model: pm.Model | None = None) -> dict[str, np.ndarray]:
        """The values of the `pm.Data` in `model`, for these rows."""

    @abstractmethod
    def predictor(self, fit: "Fit") -> Predictor: ...

    def check(self, table: Table) -> None:
        """Raise a `ValueError` if the classifier cannot model this table."""
        return

    def coords(self, table: Table) -> dict[str, list[Any]]:
        """Coordinates beyond feature, class and view."""
        return {}


def label_data(rows: EncodedTable, observations: np.ndarray) -> dict[str, np.ndarray]:
    """For `observe`: `observations` are positions of labelled rows, the certain ones first."""
    evidence, known = rows.label_likelihood[observations], rows.known[observations]
    if not rows.annotated:  # −1 marks the stand-in that `EncodedTable.training` may hold
        return {"known_class": np.where(known, evidence.argmax(1), -1)}
    doubtful = np.where(known[:, None], 1, evidence)
    return {"known_class": evidence[known].argmax(1), "evidence": doubtful}


def observe(p: Any, rows: EncodedTable, data: dict[str, np.ndarray]) -> None:
    """Add the labels' likelihood. With two classes, `p` is the chance of the second."""
    known = pm.Data("known_class", data["known_class"])
    p = FLOOR + (1 - rows.n_classes * FLOOR) * p
    if rows.annotated:
        evidence = pm.Data("evidence", data["evidence"])
        if p.ndim == 1:
            answers = evidence[:, 0] * (1 - p) + evidence[:, 1] * p
        else:
            answers = (evidence * p).sum(-1)
        pm.Potential("answers", pt.log(answers).sum())  # zero in the rows whose class is known
        p = p[: known.shape[0]]
    if p.ndim == 1:
        pm.Bernoulli("label", p, observed=known)
    else:  # pm.Categorical's indexing is slow to compile for a batch of draws
        pm.CustomDist(
            "label",
            p,
            logp=_log_chance,
            random=_choose,
            signature="(k)->()",
            dtype="int64",
            observed=known,
        )


def _log_chance(value: Any, p: Any) -> Any:
    return pt.log((p * pt.eq(value[..., None], pt.arange(p.shape[-1]))).sum(-1) + (value < 0))


def _choose(p: np.ndarray, rng: np.random.Generator, size: Any) -> np.ndarray:
    return rng.multinomial(1, p, size).argmax(-1)
