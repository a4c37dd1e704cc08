"""Annotators of classes: a confusion from the true class to an apparent one, and one for each
annotator from that to the answer.

The odds of a mistake from class z to a are the annotator's overall odds, spread over all mistakes
in proportion to exp(pattern[a, z] + bias[a] − bias[z]).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import helmert
from scipy.special import expit, logit, softmax

from bayesacq.crowds.answers import Answers, Effects, Said
from bayesacq.losses.loss import Loss
from bayesacq.outcomes.class_likelihood import FLOOR
from bayesacq.outcomes.histogram import Histogram
from bayesacq.outcomes.outcome import Predictive
from bayesacq.parallel import blocks

# Of the log of the factor on a forecast's log chances. That forecast was fitted under other errors,
# and a wrong error is made up for by a scale that is wrong by up to a few times.
SHARPNESS = 0.7
LEAST_EVIDENCE = 1e-6  # so that no number of answers passes for a true label
BLOCK = 2_000_000  # numbers


class Confusions(Answers):
    is_share: ClassVar[bool] = True

    @property
    def n_classes(self) -> int:
        return len(self.outcome.classes)

    @property
    def sizes(self) -> tuple[int, int, int]:
        return self.n_classes - 1, self.n_classes**2, self.n_classes + 1

    @property
    def guessing(self) -> float:
        return 1 - 1 / self.n_classes

    @property
    def answers_to_know(self) -> float:
        return 40

    @property
    def overlap(self) -> float:
        return 1 / self.guessing

    @cached_property
    def contrasts(self) -> np.ndarray:
        """(class, entry of a bias): only the differences between classes matter."""
        return helmert(self.n_classes).T.astype("f4")

    def linked(self, error: np.ndarray) -> np.ndarray:
        return logit(error)

    def unlinked(self, linked: np.ndarray) -> np.ndarray:
        return expit(linked)

    def amount(self, linked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return expit(linked), expit(linked) * expit(-linked)

    def from_amount(self, amount: np.ndarray) -> np.ndarray:
        return logit(amount)

    def matrices(self, effects: Effects, among: Any = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """The confusions (annotator, answer, class, draw), and each mistake's share of the odds."""
        size, right = self.n_classes, np.eye(self.n_classes, dtype="f4")[..., None]
        lean = np.exp((self.contrasts @ effects.bias[among].astype("f4")).clip(-15, 15))
        pattern = np.exp(effects.pattern.astype("f4")).reshape(size, size, -1) * (1 - right)
        shares = lean[:, :, None] * (pattern / lean[:, None])
        shares /= shares.sum((1, 2), keepdims=True)
        odds = shares * (size * np.exp(effects.error[among], dtype="f4"))[:, None, None] + right
        odds /= odds.sum(1, keepdims=True)
        return odds, shares

    def forecast(self, predictive: Predictive, weights: np.ndarray) -> np.ndarray:
        return np.log(np.vecdot(predictive.parameters, weights[:, None]))

    def likelihood(self, said: Said, forecast: np.ndarray | None) -> "_Likelihood":
        logs = np.zeros(said.stated.shape) if forecast is None else forecast
        stated = said.stated / said.stated.max(1, keepdims=True)
        parts = (part[..., None].astype("f4") for part in (stated, logs - logs.mean(1)[:, None]))
        return _Likelihood(self, _votes(said.answers, self.n_classes), *parts)

    def tilted(self, predictive: Predictive, tilt: np.ndarray) -> Predictive:
        logs = np.log(predictive.parameters)
        p = _tilted(logs - logs.mean(1, keepdims=True), tilt)
        return self.outcome.predictive(np.maximum(p, FLOOR, out=p))

    def evidence(self, said: Said, effects: Effects) -> np.ndarray:
        heard = _sum_over_apparent(*self._apparent(said, effects))
        return (said.stated / said.stated.max(1, keepdims=True)).astype("f4")[..., None] * heard

    def reply(
        self, said: Said, annotators: np.ndarray, predictive: Predictive, effects: Effects
    ) -> "_Reply":
        return _Reply(self._next(said, annotators, effects), predictive.parameters)

    def drawn(
        self,
        said: Said,
        annotators: np.ndarray,
        labels: np.ndarray,
        effects: Effects,
        rng: np.random.Generator,
    ) -> np.ndarray:
        each = np.arange(len(labels))
        chances = self._next(said, annotators, effects)[each, :, labels.astype(int), 0]
        return (rng.random((len(each), 1)) > chances.cumsum(1)[:, :-1]).sum(1)

    def against_truth(self, effects: Effects) -> dict[str, np.ndarray]:
        """`confusion` is (annotator, class, answer, draw)."""
        matrices = self.matrices(effects)[0]
        return {"confusion": np.einsum("jazs,zys->jyas", matrices[:-1], matrices[-1])}

    def as_declared(self, bias: np.ndarray, pattern: np.ndarray) -> dict[str, np.ndarray]:
        pattern = pattern.reshape(self.n_classes, self.n_classes, -1)
        return {"bias_scores": helmert(self.n_classes).T @ bias, "pattern_scores": pattern}

    def savings(
        self, loss: Loss, said: Said, predictive: Predictive, effects: Effects
    ) -> np.ndarray:
        shared, apparent = self._apparent(said, effects)
        of_class = predictive.parameters / _sum_over_apparent(shared, apparent)
        both = of_class[:, :, None] * shared.transpose(1, 0, 2) * apparent[:, None]
        own = self.matrices(effects)[0][:-1]
        count, size, _, draws = own.shape
        joint = np.tensordot(both, own, ((2, 3), (2, 3))).reshape(-1, size, count * size) / draws
        regret = loss.regret(predictive.summary(), joint.mT[..., None])
        return regret.reshape(-1, count, size).sum(-1)

    def _next(self, said: Said, annotators: np.ndarray, effects: Effects) -> np.ndarray:
        """P(answer | class, the earlier answers), shaped (row, answer, class, draw)."""
        shared, apparent = self._apparent(said, effects)
        asked, index = np.unique(annotators, return_inverse=True)
        own = self.matrices(effects, asked)[0][index] * apparent[:, None]
        joint = np.einsum("nazs,zys->nays", own, shared)
        return joint / joint.sum(1, keepdims=True)

    def _apparent(self, said: Said, effects: Effects) -> tuple[np.ndarray, np.ndarray]:
        """The shared confusion, and the relative likelihood of each apparent class."""
        asked = np.flatnonzero(~np.isnan(said.answers).all(0))
        matrices = self.matrices(effects, np.append(asked, -1))[0]
        votes = _votes(said.answers[:, asked], self.n_classes)
        return matrices[-1], _of_apparent(votes, matrices[:-1])[0]


class _Reply(NamedTuple):
    confusion: np.ndarray  # (row, answer, class, draw)
    p: np.ndarray  # (row, class, draw)

    @property
    def values(self) -> np.ndarray:
        return np.broadcast_to(np.arange(self.p.shape[1]), self.p.shape[:2])

    @property
    def chances(self) -> np.ndarray:
        return np.einsum("nays,nys->nas", self.confusion, self.p)

    def joint(self, predictive: Predictive, grouped: Any) -> Histogram:
        (rows, size, draws), values = self.p.shape, self.values[:, None]
        joint = grouped((self.confusion * self.p[:, None]).reshape(rows, size * size, draws))
        return Histogram(values, values, values, joint.reshape(rows, size, size, -1))


@dataclass(frozen=True, eq=False)
class _Likelihood:
    kind: Confusions
    votes: sparse.csr_array
    stated: np.ndarray  # (row, class, 1)
    forecast: np.ndarray  # (row, class, 1), centred logs

    def __call__(self, effects: Effects) -> tuple[np.ndarray, Effects]:
        matrices, shares = self.kind.matrices(effects)
        apparent, log_scale = _of_apparent(self.votes, matrices[:-1])
        shared, p = matrices[-1], _tilted(self.forecast, effects.tilt)
        heard, weights = _sum_over_apparent(shared, apparent), p * self.stated
        weights /= (total := np.einsum("nys,nys->ns", weights, heard))[:, None]
        # By Fisher's identity, the slopes are those of the expected counts of each mistake.
        counts = np.empty_like(matrices)
        counts[-1] = shared * np.einsum("nzs,nys->zys", apparent, weights)
        apparent *= np.einsum("zys,nys->nzs", shared, weights)
        by_answer = self._by_answer @ apparent.reshape(len(p), shared[0].size)
        counts[:-1] = by_answer.reshape(counts[:-1].shape)
        counts -= matrices * counts.sum(1, keepdims=True)
        counts *= 1 - np.eye(len(shared), dtype="f4")[..., None]
        in_error = counts.sum((1, 2))
        counts -= shares * in_error[:, None, None]
        in_bias = self.kind.contrasts.T @ (counts.sum(2) - counts.sum(1))
        in_tilt = self._in_tilt(weights * heard - p, effects.tilt)
        slopes = Effects(in_error, in_bias, counts.sum(0).reshape(effects.pattern.shape), in_tilt)
        return (np.log(total) + log_scale).sum(0, dtype=float), slopes

    def evidence(self, effects: Effects) -> np.ndarray:
        total = np.zeros(self.stated.shape[:2])
        for some in self._in_blocks(effects):
            heard, joint = self._heard(some), _tilted(self.forecast, some.tilt) * self.stated
            total += (heard / (heard * joint).sum(1, keepdims=True)).sum(-1)
        return self.stated[..., 0] * (total / total.max(1, keepdims=True)).clip(LEAST_EVIDENCE)

    def pull(self, effects: Effects) -> np.ndarray:
        p, parts = _tilted(self.forecast, tilt := effects.tilt.mean(1, keepdims=True)), []
        for some in self._in_blocks(effects):
            joint = p * self.stated * self._heard(some)
            parts.append(self._in_tilt(joint / joint.sum(1, keepdims=True) - p, tilt))
        return np.hstack(parts)

    def _heard(self, effects: Effects) -> np.ndarray:
        matrices = self.kind.matrices(effects)[0]
        return _sum_over_apparent(matrices[-1], _of_apparent(self.votes, matrices[:-1])[0])

    def _in_tilt(self, surprise: np.ndarray, tilt: np.ndarray) -> np.ndarray:
        along = np.tensordot(self.forecast[..., 0], surprise, 2)
        return np.vstack([SHARPNESS * np.exp(SHARPNESS * tilt[0]) * along, surprise.sum(0)])

    def _in_blocks(self, effects: Effects) -> list[Effects]:
        size = BLOCK // max(self.stated.size, self.votes.shape[1] * self.kind.n_classes)
        return [effects.at(block) for block in blocks(effects.tilt.shape[1], size)]

    @cached_property
    def _by_answer(self) -> sparse.csr_array:
        return self.votes.T.tocsr()


def _votes(answers: np.ndarray, classes: int) -> sparse.csr_array:
    """Indicators (row, annotator by answer)."""
    rows, annotators = np.nonzero(~np.isnan(answers))
    columns = annotators * classes + answers[rows, annotators].astype(int)
    shape = len(answers), answers.shape[1] * classes
    return sparse.csr_array((np.ones(len(rows), "f4"), (rows, columns)), shape)


def _of_apparent(votes: sparse.csr_array, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The answers' likelihood (row, apparent class, draw), and the log of what it is divided by."""
    size, draws = own.shape[2:]
    logs = votes @ np.log(own + np.float32(1e-30)).reshape(-1, size * draws)
    logs = logs.reshape(-1, size, draws)
    logs -= (highest := logs.max(1))[:, None]
    # Further down, single precision turns subnormal and slow.
    return np.exp(np.maximum(logs, -40, out=logs), out=logs), highest


def _sum_over_apparent(shared: np.ndarray, apparent: np.ndarray) -> np.ndarray:
    return np.einsum("zys,nzs->nys", shared, apparent)


def _tilted(logs: np.ndarray, tilt: np.ndarray) -> np.ndarray:
    tilt = tilt.astype("f4")
    return softmax((np.exp(SHARPNESS * tilt[0]) * logs + tilt[1:]).clip(-30, 30), 1)
