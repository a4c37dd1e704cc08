"""Annotators of classes. Each reports the row's apparent class, through a confusion of their own.

Two kinds of error lead from the true class to the apparent one, and so are shared by all:

- An *ambiguous* row shows no more than its features do: its class is drawn from them anew. The
  features cannot reveal such an error, since they make it too. Only true labels can.
- One more confusion, as of a further annotator, holds the errors that the features can reveal.

In a confusion, the odds of a mistake from class z to a are the annotator's overall odds, spread
over all mistakes in proportion to exp(pattern[a, z] + bias[a] − bias[z]).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import helmert
from scipy.special import expit, logit

from bayesacq.crowds.answers import Answers, Asked, Effects, Said
from bayesacq.losses.loss import Loss
from bayesacq.outcomes.class_likelihood import FLOOR
from bayesacq.outcomes.histogram import Histogram
from bayesacq.outcomes.outcome import Predictive
from bayesacq.parallel import blocks

# Of the log of the factor on a forecast's log chances. That forecast was fitted under other errors,
# and a wrong error is made up for by a scale that is wrong by up to a few times.
SHARPNESS = 0.7
# In log odds, how much commoner some mistakes are for everyone. A wider one lets a crowd's common
# leaning pass for the classes' shares, where no true label tells them apart.
PATTERN = 0.4
# The mean and deviation of the log odds that a shared error is of the kind that features reveal.
REVEALED = -1, 2
LEAST_EVIDENCE = 1e-6  # so that no number of answers passes for a true label
BLOCK = 2_000_000  # numbers


class Confusions(Answers):
    is_share: ClassVar[bool] = True

    @property
    def n_classes(self) -> int:
        return len(self.outcome.classes)

    @property
    def sizes(self) -> tuple[int, int, int]:
        return self.n_classes - 1, self.n_classes**2 + 1, self.n_classes + 1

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
        overall = np.exp(effects.error, dtype="f4")
        overall[-1] = (confused := _shared(effects)[0]) / (1 - confused)
        lean = np.exp((self.contrasts @ effects.bias[among].astype("f4")).clip(-15, 15))
        pattern = np.exp(PATTERN * effects.common[:-1], dtype="f4").reshape(size, size, -1)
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

    def tilted(self, predictive: Predictive, tilt: np.ndarray) -> Predictive:
        p = _tilted(np.log(predictive.parameters), tilt)
        return self.outcome.predictive(np.maximum(p, FLOOR, out=p))

    def evidence(self, said: Said, predicted: Predictive, effects: Effects) -> np.ndarray:
        evidence = (said.stated / said.stated.max(1, keepdims=True)).astype("f4")[..., None]
        evidence, at = evidence.repeat(effects.tilt.shape[1], -1), said.is_answered
        heard = _sum_over_apparent(*self._apparent(said.of(at), effects))
        evidence[at] *= _unless_ambiguous(heard, predicted.parameters[at], effects)
        return evidence

    def reply(
        self, asked: Asked, predicted: Predictive, predictive: Predictive, effects: Effects
    ) -> "_Reply":
        return _Reply(self._next(*asked, predicted, effects), predictive.parameters)

    def drawn(
        self,
        asked: Asked,
        predicted: Predictive,
        labels: np.ndarray,
        effects: Effects,
        rng: np.random.Generator,
    ) -> np.ndarray:
        each = np.arange(len(labels))
        chances = self._next(*asked, predicted, effects)[each, :, labels.astype(int), 0]
        return (rng.random((len(each), 1)) > chances.cumsum(1)[:, :-1]).sum(1)

    def against_truth(self, predicted: Predictive, effects: Effects) -> dict[str, np.ndarray]:
        """`confusion` is (annotator, class, answer, draw)."""
        matrices, p, ambiguous = (
            self.matrices(effects)[0],
            predicted.parameters,
            _shared(effects)[1],
        )
        anew = np.einsum("nws,nys->wys", p, p) / p.sum(0)
        shared = (1 - ambiguous) * matrices[-1]
        shared += ambiguous * np.einsum("zws,wys->zys", matrices[-1], anew)
        return {"confusion": np.einsum("jazs,zys->jyas", matrices[:-1], shared)}

    def information(self, effects: Effects) -> np.ndarray:
        own = self.matrices(effects)[0][:-1]
        return (((own**2).sum(2) / own.sum(2)).sum(1) - 1) / (self.n_classes - 1)

    def as_declared(self, bias: np.ndarray, common: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "bias_scores": helmert(self.n_classes).T @ bias,
            "pattern_scores": common[:-1].reshape(self.n_classes, self.n_classes, -1),
            "revealed_score": common[-1],
        }

    def savings(
        self, loss: Loss, said: Said, predicted: Predictive, effects: Effects
    ) -> np.ndarray:
        both = self._with_apparent(said, predicted, effects)
        both *= (predicted.parameters * said.stated[..., None].astype("f4"))[:, None]
        both /= both.sum((1, 2), keepdims=True)
        own = self.matrices(effects)[0][:-1]
        count, size, _, draws = own.shape
        joint = np.tensordot(both, own, ((1, 3), (2, 3))).reshape(-1, size, count * size) / draws
        regret = loss.regret(both.sum(1).mean(-1), joint.mT[..., None])
        return regret.reshape(-1, count, size).sum(-1)

    def _next(
        self, said: Said, annotators: np.ndarray, predicted: Predictive, effects: Effects
    ) -> np.ndarray:
        """P(answer | class, the earlier answers), shaped (row, answer, class, draw)."""
        asked, index = np.unique(annotators, return_inverse=True)
        own = self.matrices(effects, asked)[0][index]
        joint = np.einsum("nazs,nzys->nays", own, self._with_apparent(said, predicted, effects))
        return joint / joint.sum(1, keepdims=True)

    def _with_apparent(self, said: Said, predicted: Predictive, effects: Effects) -> np.ndarray:
        """Relative P(apparent class, the answers | class): (row, apparent class, class, draw)."""
        (shared, apparent), ambiguous = self._apparent(said, effects), _shared(effects)[1]
        anew = np.einsum("zws,nws->nzs", ambiguous * shared, predicted.parameters)
        return ((1 - ambiguous) * shared + anew[:, :, None]) * apparent[:, :, None]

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
    forecast: np.ndarray  # (row, class, 1), in logs

    def __call__(self, effects: Effects) -> tuple[np.ndarray, Effects]:
        matrices, shares = self.kind.matrices(effects)
        apparent, log_scale = _of_apparent(self.votes, matrices[:-1])
        shared, heard = matrices[-1], _sum_over_apparent(matrices[-1], apparent)
        total, weights, in_ambiguous, in_tilt = self._of_labels(heard, effects, effects.tilt)
        # By Fisher's identity, the slopes are those of the expected counts of each mistake.
        counts = np.empty_like(matrices)
        counts[-1] = shared * np.einsum("nzs,nys->zys", apparent, weights)
        apparent *= np.einsum("zys,nys->nzs", shared, weights)
        by_answer = self._by_answer @ apparent.reshape(len(heard), shared[0].size)
        counts[:-1] = by_answer.reshape(counts[:-1].shape)
        counts -= matrices * counts.sum(1, keepdims=True)
        counts *= 1 - np.eye(len(shared), dtype="f4")[..., None]
        in_error = counts.sum((1, 2))
        counts -= shares * in_error[:, None, None]
        in_bias = self.kind.contrasts.T @ (counts.sum(2) - counts.sum(1))
        in_error[-1], in_revealed = _through_shared(effects, in_error[-1], in_ambiguous)
        in_common = np.vstack([PATTERN * np.concatenate(counts.sum(0)), in_revealed])
        logp = (np.log(total) + log_scale).sum(0, dtype=float)
        return logp, Effects(in_error, in_bias, in_common, in_tilt)

    def evidence(self, effects: Effects) -> np.ndarray:
        """An ambiguous row teaches the label's model as much as any, so no room is left for it."""
        total = np.zeros(self.stated.shape[:2])
        for some in self._in_blocks(effects):
            heard = self._heard(some)
            total += (heard / self._of_labels(heard, some, some.tilt)[0][:, None]).sum(-1)
        return self.stated[..., 0] * (total / total.max(1, keepdims=True)).clip(LEAST_EVIDENCE)

    def pull(self, effects: Effects) -> np.ndarray:
        tilt, parts = effects.tilt.mean(1, keepdims=True), self._in_blocks(effects)
        return np.hstack([self._of_labels(self._heard(some), some, tilt)[-1] for some in parts])

    def _of_labels(self, heard: np.ndarray, effects: Effects, tilt: np.ndarray) -> tuple[Any, ...]:
        """Each row's likelihood; and the slopes of its log in `heard`, ambiguity and the tilt."""
        p, ambiguous, at = _tilted(self.forecast, tilt), _shared(effects)[1], self._has_stated
        weights = np.broadcast_to(p, heard.shape).copy()
        # Only in the rows of which another source has spoken does ambiguity change anything.
        stated = p[at] * self.stated[at]
        of_stated = stated.sum(1, keepdims=True)
        change = of_stated * p[at] - stated
        weights[at] = stated + ambiguous * change
        weights /= (total := (weights * heard).sum(1))[:, None]
        relative = heard[at] / total[at, None]
        surprise = weights * heard - p
        surprise[at] -= ambiguous * (p[at] * relative).sum(1, keepdims=True) * change
        along = np.tensordot(self.forecast[..., 0], surprise, 2)
        in_tilt = np.vstack([SHARPNESS * np.exp(SHARPNESS * tilt[0]) * along, surprise.sum(0)])
        return total, weights, (change * relative).sum((0, 1)), in_tilt

    def _heard(self, effects: Effects) -> np.ndarray:
        matrices = self.kind.matrices(effects)[0]
        return _sum_over_apparent(matrices[-1], _of_apparent(self.votes, matrices[:-1])[0])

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


def _unless_ambiguous(heard: np.ndarray, p: np.ndarray, effects: Effects) -> np.ndarray:
    ambiguous = _shared(effects)[1]
    return (1 - ambiguous) * heard + ambiguous * (p * heard).sum(1, keepdims=True)


def split_shared(shared: Any, revealed: Any) -> tuple[Any, Any]:
    """The shared confusion's error and the chance of ambiguity, in NumPy or PyTensor.

    A class that is drawn anew is the wrong one about half the time, so that chance is doubled.
    """
    return shared * revealed, 1 - (1 - shared * (1 - revealed)) ** 2


def _shared_parts(effects: Effects) -> tuple[np.ndarray, np.ndarray]:
    logits = effects.error[-1], REVEALED[0] + REVEALED[1] * effects.common[-1]
    shared, revealed = (expit(own.clip(-12, 12), dtype="f4") for own in logits)
    return shared, revealed


def _shared(effects: Effects) -> tuple[np.ndarray, np.ndarray]:
    return split_shared(*_shared_parts(effects))


def _through_shared(
    effects: Effects, in_log_odds: np.ndarray, in_ambiguous: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From the slopes in the results of `_shared` to those in its two effects."""
    shared, revealed = _shared_parts(effects)
    confused, rest = shared * revealed, shared * (1 - revealed)
    in_confused, in_rest = in_log_odds / (1 - confused), 2 * (1 - rest) * rest * in_ambiguous
    in_revealed = in_confused * (1 - revealed) - in_rest * revealed
    return (1 - shared) * (in_confused + in_rest), REVEALED[1] * in_revealed


def _tilted(logs: np.ndarray, tilt: np.ndarray) -> np.ndarray:
    """From log chances, of which the largest is near zero."""
    tilt = tilt.astype("f4")
    p = np.exp(SHARPNESS * tilt[0]) * logs
    p += tilt[1:]
    np.exp(p.clip(-40, 40, out=p), out=p)
    p /= p.sum(1, keepdims=True)
    return p
