"""Labels that are classes, told by an oracle or by annotators who may err.

Given a component of the feature model, a logit is Gaussian with mean m and variance v, and

    E[σ(logit)] ≈ σ(m / √(1 + c v)),   E[Φ(logit)] = Φ(m / √(1 + v)).

The first is the moderated output of MacKay (1992), "The evidence framework applied to
classification networks", with c = `SOFTENING`. The second is exact.

The evidence is the likelihood of what was said given each class, shaped (row, class).
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy.special import ndtr

from bayesacq.data.table import Table
from bayesacq.outcomes.class_likelihood import FLOOR, SOFTENING, ClassLikelihood
from bayesacq.outcomes.outcome import (
    Answers,
    LabelLikelihood,
    LinearOutput,
    Nodes,
    Outcome,
    Predictive,
)

CHANCES = "class_chances"  # their name in a graph, by which a model of the annotators finds them


@dataclass(frozen=True, eq=False)
class ClassProbabilities(Predictive):
    """The predictive distribution of a class, whose parameters are its probabilities."""

    parameters: np.ndarray  # (row, class, draw)

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, parameters=self.parameters[rows])

    def nodes(self) -> Nodes:
        rows, classes, _ = self.parameters.shape
        return Nodes(np.broadcast_to(np.arange(classes), (rows, classes)), self.parameters)

    def likelihood(self, evidence: np.ndarray) -> np.ndarray:
        if evidence.ndim == 3:
            return (evidence * self.parameters).sum(1)
        return (evidence[:, None].astype(self.parameters.dtype) @ self.parameters)[:, 0]

    def given(self, evidence: np.ndarray) -> Self:
        if evidence.ndim == 2:
            if not _informative(evidence).any():
                return self
            evidence = evidence[..., None].astype(self.parameters.dtype)
        joint = self.parameters * evidence
        joint /= joint.sum(1, keepdims=True)
        return replace(self, parameters=joint)

    def answers(self, error: np.ndarray) -> Answers:
        exact = np.array_equal(error, np.eye(len(error)))
        return Answers(self.nodes().values, None if exact else error)

    def summary(self) -> np.ndarray:
        mean = self.parameters.mean(-1, dtype=float)
        return mean / mean.sum(1, keepdims=True)


@dataclass(frozen=True)
class Classes(Outcome):
    """Unordered classes: one logit for two of them, otherwise a softmax over one logit each."""

    classes: tuple[Any, ...] = ()
    annotated: bool = False  # whether imperfect labels can occur

    numeric: ClassVar[bool] = False

    def for_table(self, table: Table) -> Self:
        return replace(self, classes=table.classes, annotated=bool(table.annotators))

    @property
    def n_outputs(self) -> int:
        return len(self.classes) if len(self.classes) > 2 else 1

    def evidence(self, table: Table) -> np.ndarray:
        return table.label_likelihood()

    def with_answers(
        self, evidence: np.ndarray, answers: np.ndarray, error: np.ndarray
    ) -> np.ndarray:
        return evidence * error.T[answers.astype(int)]

    def with_opinions(self, evidence: np.ndarray, answers: np.ndarray) -> np.ndarray:
        votes = np.column_stack([(answers == at).sum(1) for at in range(len(self.classes))])
        votes = votes + 0.5 * (np.fmax.reduce(answers, 1)[:, None] == np.arange(len(self.classes)))
        return evidence * (1 + votes)  # the half breaks a tie, which would pass for nothing said

    def measured(
        self, labels: np.ndarray, error: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return rng.multinomial(1, error[labels.astype(int)]).argmax(-1)

    def labelled(self, evidence: np.ndarray) -> np.ndarray:
        return _informative(evidence)

    def labels(self, evidence: np.ndarray) -> np.ndarray:
        return np.where((evidence > 0).sum(1) == 1, evidence.argmax(1), np.nan)

    def strata(self, evidence: np.ndarray) -> np.ndarray:
        return evidence.argmax(1)

    def label_data(self, evidence: np.ndarray) -> dict[str, np.ndarray]:
        known = ~np.isnan(self.labels(evidence))
        if not self.annotated:  # −1 marks the padding that `EncodedTable.training` may hold
            return {"known_class": np.where(known, evidence.argmax(1), -1)}
        doubtful = np.where(known[:, None], 1, evidence)
        return {"known_class": evidence[known].argmax(1), "evidence": doubtful}

    def observe(self, eta: LinearOutput, data: Mapping[str, np.ndarray]) -> None:
        many, weights = eta.mean.ndim == 3, eta.responsibilities
        classes = pm.modelcontext(None).dim_lengths["class"]
        p = link_graph(eta.mean, eta.variance, eta.link, classes, many)
        self.observe_probabilities(((weights[..., None] if many else weights) * p).sum(1), data)

    def observe_probabilities(self, p: Any, data: Mapping[str, np.ndarray]) -> None:
        """Add the labels' likelihood, from p (row, class), or the second class's p (row,)."""
        known = pm.Data("known_class", data["known_class"])
        p = FLOOR + (1 - len(self.classes) * FLOOR) * p
        if self.annotated:
            p.name = CHANCES
            evidence = pm.Data("evidence", data["evidence"])
            if p.ndim == 1:
                answers = evidence[:, 0] * (1 - p) + evidence[:, 1] * p
            else:
                answers = (evidence * p).sum(-1)
            pm.Potential("answers", pt.log(answers).sum())  # zero in rows whose class is known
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

    def closed_form(self) -> Callable[[np.ndarray, np.ndarray, str], LabelLikelihood] | None:
        return ClassLikelihood if type(self).observe is Classes.observe else None

    def parameters(self, eta: LinearOutput, draws: Mapping[str, np.ndarray]) -> np.ndarray:
        logits, outputs = eta.mean, eta.mean.shape[2]
        if eta.variance is not None:
            # With many classes, the mean variance of the log odds of two of them.
            variance = eta.variance * (2 / (outputs - 1)) if outputs > 1 else eta.variance
            logits *= (1 / np.sqrt(1 + SOFTENING[eta.link] * variance))[eta.pattern, :, None]
        p = _inverse_link(logits, eta.link)
        if p.shape[1] > 1:
            p = np.einsum("nk,nkls->nls", eta.responsibilities.astype(p.dtype), p)[:, None]
        p = np.concatenate([1 - p[:, 0], p[:, 0]], axis=1) if outputs == 1 else p[:, 0]
        return np.maximum(p, FLOOR, out=p)

    def predictive(self, parameters: np.ndarray) -> ClassProbabilities:
        return ClassProbabilities(parameters)

    def summary_columns(self, label: Any) -> pd.Index:
        return pd.Index(self.classes, name=label)

    def describe(self, labels: np.ndarray) -> list[Any]:
        return [self.classes[int(label)] for label in labels]


def link_graph(mean: Any, variance: Any, link: str, classes: int, many: bool) -> Any:
    """E[inverse link(logit)] in PyTensor. With `many`, classes run along the last axis."""
    if many:  # the mean variance of the log odds of two classes
        variance = 2 * variance.sum(-1, keepdims=True) / (classes - 1)
    logit = mean / pt.sqrt(1 + SOFTENING[link] * variance)
    if many:
        return pt.special.softmax(logit, axis=-1)
    return pm.math.invprobit(logit) if link == "probit" else pt.sigmoid(logit)


def _inverse_link(logits: np.ndarray, link: str) -> np.ndarray:
    """Logits (…, output, draw), which are overwritten, to probabilities."""
    if logits.shape[-2] > 1:
        logits -= logits.max(-2, keepdims=True)
        p = np.exp(logits, out=logits)
        p /= p.sum(-2, keepdims=True)
        return p
    return ndtr(logits) if link == "probit" else logistic(logits)


def logistic(logits: np.ndarray) -> np.ndarray:
    """`scipy.special.expit` in place, and several times as fast in single precision."""
    with np.errstate(over="ignore"):  # to odds of ∞ against, which is right
        odds = np.exp(np.negative(logits, out=logits), out=logits)
    return np.reciprocal(np.add(odds, 1, out=odds), out=odds)


def _informative(evidence: np.ndarray) -> np.ndarray:
    return (evidence != evidence[:, :1]).any(1)


def _log_chance(value: Any, p: Any) -> Any:
    return pt.log((p * pt.eq(value[..., None], pt.arange(p.shape[-1]))).sum(-1) + (value < 0))


def _choose(p: np.ndarray, rng: np.random.Generator, size: Any) -> np.ndarray:
    return rng.multinomial(1, p, size).argmax(-1)
