"""The base classes: `Outcome` is a kind of label, and `Predictive` is its distribution."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd

from bayesacq.arguments import Prior
from bayesacq.data.table import Table
from bayesacq.outcomes.histogram import Histogram


class Nodes(NamedTuple):
    """A distribution on finitely many values: every class, or quadrature nodes."""

    values: np.ndarray  # (row, node)
    chances: np.ndarray  # (row, node, draw); sums to one over nodes


class Answers(NamedTuple):
    """What a source of labels may say of each row."""

    values: np.ndarray  # (row, answer[, what the outcome needs to tell one])
    confusion: np.ndarray | None  # P(answer | node): ([row,] node, answer); None if it never errs


@dataclass(frozen=True, eq=False)
class LinearOutput:
    """A model's output η with gaps integrated out: Σ_k responsibilities[k] N(mean[k], variance[k]).

    In a PyMC graph the axes are (row, component[, output]). In NumPy `mean` has the axes
    (row, component, output, draw), and may be overwritten; `variance` is the sum over outputs,
    shaped (pattern of gaps, component, draw), or None when there is no gap.
    """

    mean: Any
    variance: Any
    responsibilities: Any  # (row, component)
    link: str = "logit"  # for outcomes that have a choice
    pattern: np.ndarray | None = None  # (row,): in NumPy, each row's place in `variance`


class Slopes(NamedTuple):
    """The labels' log likelihood (row, point), and its derivative in each argument."""

    logp: np.ndarray
    mean: np.ndarray
    variance: np.ndarray | None
    own: np.ndarray | None = None  # summed over rows


class LabelLikelihood(Protocol):
    def __call__(self, mean: np.ndarray, variance: np.ndarray | None, own: np.ndarray) -> Slopes:
        """The log likelihood and its derivatives, given the moments of the model's output.

        `mean` is (row, component, output, point), and may be overwritten. `variance` is the sum
        over outputs, (row, component, point), or None when there is no gap. `own`
        (entry, point or 1) holds the logarithms of the outcome's own parameters.
        """
        ...


class OwnParameter(NamedTuple):
    """A positive parameter of the likelihood, such as the scale of the noise.

    Examples
    --------
    >>> width = ba.OwnParameter(lambda name: pm.LogNormal(name, 0, 1))
    """

    prior: Prior
    size: int | None = None  # of a vector


class Predictive(ABC):
    """The distribution of each row's label under each posterior draw."""

    parameters: np.ndarray  # (row, parameter, draw)
    is_numeric: ClassVar[bool] = False

    @abstractmethod
    def __getitem__(self, rows: Any) -> Self: ...

    @abstractmethod
    def nodes(self) -> Nodes: ...

    @abstractmethod
    def likelihood(self, evidence: np.ndarray) -> np.ndarray:
        """p(what was said of the label | draw), shaped (row, draw)."""

    @abstractmethod
    def given(self, evidence: np.ndarray) -> Self:
        """The distribution conditioned on what was said of each row's label.

        Here and in `likelihood`, the evidence may have a last axis for the draws.
        """

    @abstractmethod
    def answers(self, error: np.ndarray) -> Answers:
        """The possible answers of a source with this error, as `Table.confusion` states it."""

    @abstractmethod
    def summary(self) -> np.ndarray:
        """What `Study.predict` shows, pooled over draws: (row, `Outcome.summary_columns`)."""

    def split_at(self, breaks: Sequence[float]) -> Self:
        """The same distribution, with nodes that suit a function which jumps or bends there."""
        return self

    def cells(self) -> Histogram:
        """A cell around each of the `nodes`, with its chance under each draw."""
        values, chances = self.nodes()
        return Histogram(values, values, values, chances)

    def histogram(self, chances: np.ndarray | None = None) -> Histogram:
        """The distribution pooled over draws, on the finest cells that the nodes support.

        `chances` (row, node, k), such as the nodes' under k groups of draws, replace their mean.
        """
        cells = self.cells()
        pooled = cells.chances.mean(-1, keepdims=True, dtype=float)
        return cells._replace(chances=pooled if chances is None else chances)

    def by_answer(self, error: np.ndarray, chances: np.ndarray) -> Histogram:
        """P(label, a source's answer) as (row, answer, cell, k), from the nodes' `chances`.

        A number's answers may be finer than those of `answers`.
        """
        values, confusion = self.nodes().values[:, None], self.answers(error).confusion
        confusion = np.eye(values.shape[-1]) if confusion is None else confusion
        return Histogram(values, values, values, confusion.mT[..., None] * chances[:, None])

    def chance_above(self, limit: float) -> np.ndarray:
        """P(label > limit), pooled over draws: (row,)."""
        values, chances = self.split_at([limit]).nodes()
        return ((values > limit) * chances.mean(-1, dtype=float)).sum(1).clip(0, 1)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of a number, each shaped (row, draw)."""
        values, chances = self.nodes()
        middle = np.take_along_axis(values, chances[..., 0].argmax(1, keepdims=True), 1)
        centred = values - middle
        first, second = ((centred[:, None] ** power @ chances)[:, 0] for power in (1, 2))
        return middle + first, (second - first**2).clip(0)

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        """A label for each row and draw, as the table stores it: (row, draw)."""
        values, chances = self.nodes()
        uniform = rng.random((len(values), 1, chances.shape[-1]))
        return np.take_along_axis(values, (uniform > chances.cumsum(1)[:, :-1]).sum(1), 1)


class Outcome(ABC):
    """What a label is. To add a kind of number, subclass `NumericOutcome`.

    `evidence` is an array with a row for each row of the table, which describes the likelihood of
    all that was said of its label. Only the outcome reads it.

    Examples
    --------
    >>> study.fit.rows.outcome.describe(np.array([1, 0]))
    ['well', 'ill']
    """

    numeric: ClassVar[bool]
    # How the table reads a label: one of the names that `Table(outcome=)` takes.
    support: ClassVar[str] = "classes"
    # Whether the likelihood is true enough for a fit to stay unbiased where labels chose the cells.
    withstands_choice: ClassVar[bool] = True
    is_censored: ClassVar[bool] = False  # whether a true label may be only a bound

    @property
    def own_parameters(self) -> Mapping[str, OwnParameter]:
        return {}

    @property
    def units(self) -> tuple[float, float]:
        """(centre, scale), with η = centre + scale · a model's output."""
        return 0.0, 1.0

    def usual_parameters(self, own: Mapping[str, Any]) -> dict[str, Any]:
        """The `own_parameters`' draws or variables, converted to Bambi's names and units."""
        return {}

    def declare_own(self) -> list[Any]:
        """Declare the `own_parameters` in the current model, marked as hyperparameters."""
        variables = []
        for name, (prior, size) in self.own_parameters.items():
            variables.append(prior(name) if size is None else prior(name, shape=size))
            variables[-1].tag.is_hyperparameter = True
        return variables

    @abstractmethod
    def for_table(self, table: Table) -> Self:
        """The outcome with what it needs to know of this table: its classes, or its scale."""

    @property
    def n_outputs(self) -> int:
        """How many linear predictors a row has."""
        return 1

    @property
    def integrates_roughly(self) -> bool:
        """Whether the closed form under a normal η is too rough where the labels chose the gaps."""
        return self.n_outputs > 1  # one variance tempers a softmax

    @abstractmethod
    def evidence(self, table: Table) -> np.ndarray:
        """The likelihood of the labels, and of the answers whose error is stated, by row."""

    @abstractmethod
    def with_answers(
        self, evidence: np.ndarray, answers: np.ndarray, error: np.ndarray
    ) -> np.ndarray:
        """The evidence after one more answer for each row, from a source with this error."""

    def opinions(self, table: Table) -> np.ndarray:
        """`Table.opinions`, less any that are left out as slips."""
        return table.opinions

    def with_opinions(self, evidence: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """A rough evidence, with answers (row, annotator) whose errors are still to be learned."""
        raise ValueError(f"{type(self).__name__} needs each annotator's `error` to be stated.")

    @abstractmethod
    def measured(
        self, labels: np.ndarray, error: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """What a source with this error might answer, if these are the true labels."""

    @abstractmethod
    def labelled(self, evidence: np.ndarray) -> np.ndarray:
        """Whether anything was said of each row's label."""

    def unsaid(self, evidence: np.ndarray) -> np.ndarray:
        """Evidence of the same shape, in which nothing was said of any label."""
        return np.ones_like(evidence)

    def with_plain_link(self) -> "Outcome":
        """The outcome without any ceiling that `for_table` put on its rate."""
        return self

    def slips(self, evidence: np.ndarray) -> np.ndarray:
        """Whether each row's label is so far from all others that a fit leaves it out."""
        return np.zeros(len(evidence), bool)

    @abstractmethod
    def labels(self, evidence: np.ndarray) -> np.ndarray:
        """Each row's label as the table stores it, where it is certain; otherwise NaN."""

    def recorded(self, evidence: np.ndarray) -> np.ndarray:
        """`labels`, with its bound in the place of each censored label."""
        return self.labels(evidence)

    def strata(self, evidence: np.ndarray) -> np.ndarray:
        """A few groups of labelled rows whose labels are alike, as a number for each row."""
        return np.nan_to_num(self.labels(evidence), nan=-1)

    @abstractmethod
    def label_data(self, evidence: np.ndarray) -> dict[str, np.ndarray]:
        """The values of the `pm.Data` that `observe` declares. Certain rows come first."""

    @abstractmethod
    def observe(self, eta: LinearOutput, data: Mapping[str, np.ndarray]) -> None:
        """Add the likelihood of the labels to the current PyMC model, as the variable "label"."""

    def closed_form(self) -> Callable[[np.ndarray, np.ndarray, str], LabelLikelihood] | None:
        """What builds `observe` in NumPy from (evidence, responsibilities, link), if anything."""
        return None

    @abstractmethod
    def parameters(self, eta: LinearOutput, draws: Mapping[str, np.ndarray]) -> np.ndarray:
        """The predictive's parameters (row, parameter, draw), given draws of `own_parameters`."""

    @abstractmethod
    def predictive(self, parameters: np.ndarray) -> Predictive: ...

    @abstractmethod
    def summary_columns(self, label: Any) -> pd.Index: ...

    @abstractmethod
    def describe(self, labels: np.ndarray) -> list[Any]:
        """Stored labels in the user's terms."""
