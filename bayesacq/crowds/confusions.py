"""Annotators of classes. Each reports the row's apparent class, through a confusion of their own.

In a confusion, the odds of a mistake from class z to a are the annotator's overall odds, spread
over all mistakes in proportion to exp(pattern[a, z] + bias[a] − bias[z]).

`Effects.common` is that pattern, flattened, and then the two scores of `SharedErrors`. The tilt is
the log of a sharpness, and then a shift for each class. `in_x` is the gradient of log p in x.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import helmert
from scipy.special import expit, logit

from bayesacq.crowds.answers import Asked, Effects, ErrorModel, Said
from bayesacq.crowds.shared_errors import Appearance, SharedErrors
from bayesacq.losses.loss import Loss
from bayesacq.outcomes.class_likelihood import FLOOR
from bayesacq.outcomes.histogram import Histogram
from bayesacq.outcomes.outcome import Predictive
from bayesacq.parallel import blocks

# The prior deviation of the log of the tilt's sharpness. The forecast was fitted under other
# errors, and a fit makes up for a wrong error by a scale that is wrong by up to a few times.
SHARPNESS = 0.7
# The prior deviation of the pattern, in log odds. A wider prior lets a crowd's common leaning pass
# for the classes' shares, where no true label tells them apart.
PATTERN = 0.4
LEAST_EVIDENCE = 1e-6  # so that no number of answers passes for a true label
BLOCK = 2_000_000  # numbers in the largest array of one block of draws


class Confusions(ErrorModel):
    is_share: ClassVar[bool] = True

    @property
    def n_classes(self) -> int:
        return len(self.outcome.classes)

    @property
    def sizes(self) -> tuple[int, int, int]:
        return self.n_classes - 1, self.n_classes**2 + 2, self.n_classes + 1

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
        """An orthonormal basis (class, entry) of the biases that sum to zero over the classes."""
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
        """P(answer | apparent class), and each mistake's share of its annotator's overall odds.

        Both are (annotator, answer, class, draw), for the annotators `among`. After the last
        annotator comes the shared confusion.
        """
        size, right = self.n_classes, np.eye(self.n_classes, dtype="f4")[..., None]
        overall = np.exp(effects.error, dtype="f4")
        overall[-1] = (confused := SharedErrors.of(effects).confused) / (1 - confused)
        lean = np.exp((self.contrasts @ effects.bias[among].astype("f4")).clip(-15, 15))
        pattern = np.exp(PATTERN * effects.common[:-2], dtype="f4").reshape(size, size, -1)
        shares = lean[:, :, None] * (pattern * (1 - right) / lean[:, None])
        shares /= shares.sum((1, 2), keepdims=True)
        odds = shares * (size * overall[among])[:, None, None] + right
        odds /= odds.sum(1, keepdims=True)
        return odds, shares

    def forecast(self, predictive: Predictive, weights: np.ndarray) -> np.ndarray:
        return np.log(np.vecdot(predictive.parameters, weights[:, None]))

    def likelihood(self, said: Said, forecast: np.ndarray | None) -> "_Likelihood":
        logs = np.zeros(said.stated.shape) if forecast is None else forecast
        stated = said.stated / said.stated.max(1, keepdims=True)
        parts = (part[..., None].astype("f4") for part in (stated, logs))
        return _Likelihood(self, _votes(said.answers, self.n_classes), *parts)

    def predicted(self, of_model: Predictive, effects: Effects) -> Appearance:
        shared = SharedErrors.of(effects)
        logits = _tilted(np.log(of_model.parameters), effects.tilt)
        p, looks = _softmax(shared.power * logits), _softmax(logits)
        p *= shared.ambiguous
        p += (plain := (1 - shared.ambiguous) * looks)
        return Appearance(np.maximum(p, FLOOR, out=p), looks, plain)

    def evidence(self, said: Said, predicted: Any, effects: Effects) -> np.ndarray:
        evidence = (said.stated / said.stated.max(1, keepdims=True)).astype("f4")[..., None]
        evidence, at = evidence.repeat(effects.tilt.shape[1], -1), said.is_answered
        heard = _sum_over_apparent(*self._apparent(said.of(at), effects))
        own = predicted[at]
        heard = own.plain * heard + own.anew * (own.looks * heard).sum(1, keepdims=True)
        evidence[at] *= heard / own.parameters
        return evidence

    def reply(
        self, asked: Asked, predicted: Any, predictive: Predictive, effects: Effects
    ) -> "_Reply":
        return _Reply(self._next_answer(*asked, predicted, effects), predictive.parameters)

    def drawn(
        self,
        asked: Asked,
        predicted: Any,
        labels: np.ndarray,
        effects: Effects,
        rng: np.random.Generator,
    ) -> np.ndarray:
        each = np.arange(len(labels))
        chances = self._next_answer(*asked, predicted, effects)[each, :, labels.astype(int), 0]
        return (rng.random((len(each), 1)) > chances.cumsum(1)[:, :-1]).sum(1)

    def against_truth(self, predicted: Any, effects: Effects) -> dict[str, np.ndarray]:
        """P(answer | true class) as "confusion", shaped (annotator, class, answer, draw)."""
        matrices, total = self.matrices(effects)[0], predicted.parameters.sum(0)
        looks = np.einsum("nws,nys->wys", predicted.looks, predicted.anew)
        looks += np.eye(self.n_classes, dtype="f4")[..., None] * predicted.plain.sum(0)
        shared = np.einsum("zws,wys->zys", matrices[-1], looks / total)
        return {"confusion": np.einsum("jazs,zys->jyas", matrices[:-1], shared)}

    def information(self, effects: Effects) -> np.ndarray:
        own = self.matrices(effects)[0][:-1]
        return (((own**2).sum(2) / own.sum(2)).sum(1) - 1) / (self.n_classes - 1)

    def as_declared(self, bias: np.ndarray, common: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "bias_scores": helmert(self.n_classes).T @ bias,
            "pattern_scores": common[:-2].reshape(self.n_classes, self.n_classes, -1),
            "revealed_score": common[-2],
            "power_score": common[-1],
        }

    def savings(self, loss: Loss, said: Said, predicted: Any, effects: Effects) -> np.ndarray:
        both = self._with_apparent(said, predicted, effects)
        both *= (predicted.parameters * said.stated[..., None].astype("f4"))[:, None]
        both /= both.sum((1, 2), keepdims=True)
        own = self.matrices(effects)[0][:-1]
        count, size, _, draws = own.shape
        joint = np.tensordot(both, own, ((1, 3), (2, 3))).reshape(-1, size, count * size) / draws
        regret = loss.regret(both.sum(1).mean(-1), joint.mT[..., None])
        return regret.reshape(-1, count, size).sum(-1)

    def _next_answer(
        self, said: Said, annotators: np.ndarray, predicted: Any, effects: Effects
    ) -> np.ndarray:
        """P(answer | class, the earlier answers), shaped (row, answer, class, draw)."""
        asked, index = np.unique(annotators, return_inverse=True)
        own = self.matrices(effects, asked)[0][index]
        joint = np.einsum("nazs,nzys->nays", own, self._with_apparent(said, predicted, effects))
        return joint / joint.sum(1, keepdims=True)

    def _with_apparent(self, said: Said, predicted: Any, effects: Effects) -> np.ndarray:
        """P(apparent class, the answers | class), up to a factor for each row and draw.

        The shape is (row, apparent class, class, draw).
        """
        shared, apparent = self._apparent(said, effects)
        anew = np.einsum("zws,nws->nzs", shared, predicted.looks)[:, :, None]
        joint = shared * predicted.plain[:, None] + anew * predicted.anew[:, None]
        return joint * (apparent[:, :, None] / predicted.parameters[:, None])

    def _apparent(self, said: Said, effects: Effects) -> tuple[np.ndarray, np.ndarray]:
        """The shared confusion, and the relative likelihood of each apparent class."""
        asked = np.flatnonzero(~np.isnan(said.answers).all(0))
        matrices = self.matrices(effects, np.append(asked, -1))[0]
        votes = _votes(said.answers[:, asked], self.n_classes)
        return matrices[-1], _apparent_likelihood(votes, matrices[:-1])[0]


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


class _LabelSum(NamedTuple):
    """Each row's likelihood, and the gradient of the sum of its logs."""

    likelihood: np.ndarray  # (row, draw)
    in_heard: np.ndarray  # (row, class, draw)
    in_ambiguous: np.ndarray  # (draw,)
    in_power: np.ndarray
    in_tilt: np.ndarray  # (entry, draw)


@dataclass(frozen=True, eq=False)
class _Likelihood:
    kind: Confusions
    votes: sparse.csr_array
    stated: np.ndarray  # (row, class, 1)
    forecast: np.ndarray  # (row, class, 1): log chances

    def __call__(self, effects: Effects) -> tuple[np.ndarray, Effects]:
        matrices, shares = self.kind.matrices(effects)
        apparent, log_scale = _apparent_likelihood(self.votes, matrices[:-1])
        shared, shared_errors = matrices[-1], SharedErrors.of(effects)
        heard = _sum_over_apparent(shared, apparent)
        labels = self._sum_over_labels(heard, shared_errors, effects.tilt)
        # By Fisher's identity, the gradient follows from the expected counts of each mistake.
        counts = np.empty_like(matrices)
        counts[-1] = shared * np.einsum("nzs,nys->zys", apparent, labels.in_heard)
        apparent *= np.einsum("zys,nys->nzs", shared, labels.in_heard)
        by_answer = self._by_answer @ apparent.reshape(len(heard), shared[0].size)
        counts[:-1] = by_answer.reshape(counts[:-1].shape)
        counts -= matrices * counts.sum(1, keepdims=True)
        counts *= 1 - np.eye(len(shared), dtype="f4")[..., None]
        in_error = counts.sum((1, 2))
        counts -= shares * in_error[:, None, None]
        in_bias = self.kind.contrasts.T @ (counts.sum(2) - counts.sum(1))
        in_error[-1], *in_scores = shared_errors.gradient(
            in_error[-1], labels.in_ambiguous, labels.in_power
        )
        in_common = np.vstack([PATTERN * np.concatenate(counts.sum(0)), *in_scores])
        logp = (np.log(labels.likelihood) + log_scale).sum(0, dtype=float)
        return logp, Effects(in_error, in_bias, in_common, labels.in_tilt)

    def evidence(self, effects: Effects) -> np.ndarray:
        """The evidence is about the class that a row looks like, which the label's model predicts.

        So an ambiguous row teaches that model as much as any other.
        """
        total = np.zeros(self.stated.shape[:2])
        for some in self._in_blocks(effects):
            heard = self._heard(some)
            labels = self._sum_over_labels(heard, SharedErrors.of(some), some.tilt)
            # Dividing by the row's own likelihood takes its answers out of the draws.
            total += (heard / labels.likelihood[:, None]).sum(-1)
        return self.stated[..., 0] * (total / total.max(1, keepdims=True)).clip(LEAST_EVIDENCE)

    def tilt_gradient(self, effects: Effects) -> np.ndarray:
        tilt = effects.tilt.mean(1, keepdims=True)
        sums = (
            self._sum_over_labels(self._heard(some), SharedErrors.of(some), tilt)
            for some in self._in_blocks(effects)
        )
        return np.hstack([labels.in_tilt for labels in sums])

    def _sum_over_labels(
        self, heard: np.ndarray, shared: SharedErrors, tilt: np.ndarray
    ) -> _LabelSum:
        """Sum `heard` times the stated evidence over the classes, under the tilted forecast."""
        logits, at = _tilted(self.forecast, tilt), self._has_stated
        # Only in the rows of which another source has spoken does ambiguity change anything.
        stated, own_logits = self.stated[at], logits[at]
        p, anew = _softmax(logits), _softmax(shared.power * own_logits)
        of_stated = (anew * stated).sum(1, keepdims=True)
        weights, change = np.broadcast_to(p, heard.shape).copy(), p[at] * (of_stated - stated)
        weights[at] = p[at] * stated + shared.ambiguous * change
        weights /= (total := (weights * heard).sum(1))[:, None]
        relative = heard[at] / total[at, None]
        in_anew = shared.ambiguous * (p[at] * relative).sum(1, keepdims=True) * anew
        in_anew *= stated - of_stated
        surprise = weights * heard
        surprise -= p
        surprise[at] += shared.power * in_anew
        along = self.forecast.ravel() @ surprise.reshape(-1, surprise.shape[-1])
        in_tilt = np.vstack([SHARPNESS * np.exp(SHARPNESS * tilt[0]) * along, surprise.sum(0)])
        in_ambiguous, in_power = (change * relative).sum((0, 1)), (in_anew * own_logits).sum((0, 1))
        return _LabelSum(total, weights, in_ambiguous, in_power, in_tilt)

    def _heard(self, effects: Effects) -> np.ndarray:
        """P(answers | the class that the row looks like), up to a factor: (row, class, draw)."""
        matrices = self.kind.matrices(effects)[0]
        return _sum_over_apparent(matrices[-1], _apparent_likelihood(self.votes, matrices[:-1])[0])

    @cached_property
    def _has_stated(self) -> np.ndarray:
        return np.flatnonzero((self.stated < 1).any((1, 2)))

    def _in_blocks(self, effects: Effects) -> list[Effects]:
        size = BLOCK // max(self.stated.size, self.votes.shape[1] * self.kind.n_classes)
        return [effects.at(block) for block in blocks(effects.tilt.shape[1], size)]

    @cached_property
    def _by_answer(self) -> sparse.csr_array:
        return self.votes.T.tocsr()


def _votes(answers: np.ndarray, classes: int) -> sparse.csr_array:
    """Who answered what, as indicators (row, annotator · classes + answer)."""
    rows, annotators = np.nonzero(~np.isnan(answers))
    columns = annotators * classes + answers[rows, annotators].astype(int)
    shape = len(answers), answers.shape[1] * classes
    return sparse.csr_array((np.ones(len(rows), "f4"), (rows, columns)), shape)


def _apparent_likelihood(votes: sparse.csr_array, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """P(answers | apparent class) (row, class, draw) over its maximum, and that maximum's log."""
    size, draws = own.shape[2:]
    logs = votes @ np.log(own + np.float32(1e-30)).reshape(-1, size * draws)
    logs = logs.reshape(-1, size, draws)
    logs -= (highest := logs.max(1))[:, None]
    # Further down, single precision turns subnormal and slow.
    return np.exp(np.maximum(logs, -40, out=logs), out=logs), highest


def _sum_over_apparent(shared: np.ndarray, apparent: np.ndarray) -> np.ndarray:
    return np.einsum("zys,nzs->nys", shared, apparent)


def _tilted(logs: np.ndarray, tilt: np.ndarray) -> np.ndarray:
    """The logits sharpness · log chances + shift, clipped so that `_softmax` cannot overflow."""
    tilt = tilt.astype("f4")
    logits = np.exp(SHARPNESS * tilt[0]) * logs
    logits += tilt[1:]
    return logits.clip(-40, 40, out=logits)


def _softmax(logits: np.ndarray) -> np.ndarray:
    """The softmax over axis 1, computed in place."""
    np.exp(logits, out=logits)
    logits /= logits.sum(1, keepdims=True)
    return logits
