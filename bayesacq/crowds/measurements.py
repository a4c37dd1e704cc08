"""Annotators of a number. On the link's scale, and in units of the labels' deviation:

    apparent = label + the shared error,   answer = offset + slope · apparent + noise,

with normal errors. Offsets and slopes are each the sum of the annotator's own and a shared one.

The tilt has a shift of the forecast, and the logs of a factor on its deviation and on its mean.
`in_x` is the gradient of log p in x.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtr

from bayesacq.crowds.answers import Asked, Effects, ErrorModel, Said
from bayesacq.losses.loss import Loss
from bayesacq.outcomes.histogram import Histogram
from bayesacq.outcomes.measurement import ANSWER_SCORES
from bayesacq.outcomes.outcome import Predictive

# The prior deviations of the logs of the tilt's two factors. The forecast was fitted under other
# errors: its deviation took up any misjudged noise, and its mean any misjudged slope.
WIDENING, STRETCH = 0.5, 0.5
SLOPE = 0.5  # the slopes' prior deviation over the offsets': most annotators keep to the scale
# The least noise. Without one, answers that are all alike would have an unbounded likelihood.
LEAST_NOISE = 0.01
MAX_VARIANCE = 1e3  # of an answer as evidence, so that its mean stays a finite label
UNEXPLAINED = 0.25  # the share of the labels' variance that is open in a row that is asked about
VAGUE = 1e12  # the variance of what nobody has said


class Heard(NamedTuple):
    """A row's answers, rescaled and pooled, as a measurement of the apparent label."""

    mean: np.ndarray  # (row, draw)
    variance: np.ndarray


class Measurements(ErrorModel):
    is_share: ClassVar[bool] = False

    @property
    def sizes(self) -> tuple[int, int, int]:
        return 2, 0, 3

    @property
    def guessing(self) -> float:
        return self.outcome.scale or 1.0

    @property
    def answers_to_know(self) -> float:
        return 5

    @property
    def overlap(self) -> float:
        return 0.0

    @property
    def least_variance(self) -> float:
        """The floor on an annotator's noise variance. For counts it adds that of rounding."""
        rounding = np.exp(-2 * self.outcome.units[0]) / 12 if self.outcome.is_whole else 0
        return LEAST_NOISE**2 + min(rounding, 1 / 12) / self.guessing**2

    def own_variance(self, effects: Effects) -> np.ndarray:
        return np.exp(2 * effects.error[:-1]) + self.least_variance

    def linked(self, error: np.ndarray) -> np.ndarray:
        return np.log(error / self.guessing)

    def unlinked(self, linked: np.ndarray) -> np.ndarray:
        return self.guessing * np.exp(linked)

    def amount(self, linked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.exp(2 * linked), 2 * np.exp(2 * linked)

    def from_amount(self, amount: np.ndarray) -> np.ndarray:
        return np.log(amount) / 2

    def standardised(self, labels: np.ndarray) -> np.ndarray:
        return (self.outcome.link(labels) - self.outcome.units[0]) / self.guessing

    def as_labels(self, standardised: np.ndarray) -> np.ndarray:
        return self.outcome.inverse_link(self.outcome.units[0] + self.guessing * standardised)

    def stated(self, said: Said) -> tuple[np.ndarray, np.ndarray]:
        """The other sources' measurement of the standardised label, and its variance: (row, 1)."""
        measured, noise = said.stated.T[..., None]
        return np.nan_to_num(self.standardised(measured)), (noise / self.guessing**2).clip(0, VAGUE)

    def as_evidence(self, said: Said, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """The evidence (row, 2, draw): the stated one, pooled with this measurement (row, draw)."""
        measured, noise = self.stated(said)
        mean, variance = (
            mean / np.maximum(variance / MAX_VARIANCE, 1),
            variance.clip(0, MAX_VARIANCE),
        )
        gain = noise / (noise + variance)
        pooled = self.as_labels(measured + gain * (mean - measured)), gain * variance
        evidence = np.stack([pooled[0], pooled[1] * self.guessing**2], 1)
        stays = ~said.is_answered | (noise[:, 0] == 0)
        return np.where(stays[:, None, None], said.stated[..., None], evidence)

    def forecast(self, predictive: Predictive, weights: np.ndarray) -> np.ndarray:
        mean, variance = self._moments(predictive)
        pooled = np.vecdot(mean, weights)
        spread = np.vecdot(variance + (mean - pooled[:, None]) ** 2, weights)
        return np.column_stack([pooled, spread + 1e-6])

    def likelihood(self, said: Said, forecast: np.ndarray | None) -> "_Likelihood":
        forecast = np.tile([0.0, 1.0], (len(said.answers), 1)) if forecast is None else forecast
        return _Likelihood(self, said, *forecast.T[..., None])

    def predicted(self, of_model: Predictive, effects: Effects) -> Predictive:
        parameters = of_model.parameters.copy()
        parameters[:, 0] *= (stretch := np.exp(STRETCH * effects.tilt[2]))
        parameters[:, 1] *= stretch**2
        parameters[:, 0] += effects.tilt[0] * self.guessing / self.outcome.units[1]
        return self.outcome.predictive(parameters)

    def evidence(self, said: Said, predicted: Predictive, effects: Effects) -> np.ndarray:
        heard = self.listed(said).heard(effects)
        return self.as_evidence(said, heard.mean, heard.variance + _shared_variance(effects))

    def listed(self, said: Said) -> "_AnswerList":
        at = np.nonzero(~np.isnan(said.answers))
        each = np.arange(len(at[0]))
        sums = (
            sparse.csr_array((np.ones(len(each)), (index, each)), (size, len(each)))
            for index, size in zip(at, said.answers.shape)
        )
        return _AnswerList(self, self.standardised(said.answers[at]), at[0], at[1], *sums)

    def reply(
        self, asked: Asked, predicted: Predictive, predictive: Predictive, effects: Effects
    ) -> "_Reply":
        """The answer is taken to be normal under each draw."""
        label, doubt = self._moments(predictive)
        slope, offset, noise = self._next_answer(*asked, effects)
        mean, variance = offset + slope * label, noise + slope**2 * doubt
        spread = variance.mean(1) + mean.var(1)
        scores = mean.mean(1)[:, None] + np.sqrt(spread)[:, None] * ANSWER_SCORES
        distance = (scores[:, 1::2, None] - mean[:, None]) / np.sqrt(variance)[:, None]
        chances = np.diff(ndtr(distance.astype("f4")), axis=1, prepend=0, append=1).astype("f4")
        # For the row's own decision: the lone measurement that is as correlated with the label.
        centred = label - label.mean(1, keepdims=True)
        own = doubt.mean(1) + label.var(1) + 1e-12
        covariance = (slope * doubt + centred * mean).mean(1)
        error = np.sqrt((own * (own * spread / (covariance**2 + 1e-30) - 1)).clip(1e-12, VAGUE))
        return _Reply(self._as_answers(scores[:, ::2]), chances, self.guessing * error)

    def savings(
        self, loss: Loss, said: Said, predicted: Predictive, effects: Effects
    ) -> np.ndarray:
        """The row's avoidable risk, times the share of its variance that an answer explains."""
        predictive = predicted.given(self.evidence(said, predicted, effects))
        label, doubt = self._moments(predictive)
        heard, shared = self.listed(said).heard(effects), _shared_variance(effects)
        left = (heard.variance / (heard.variance + shared)).mean(1, keepdims=True)
        offsets, slopes = _lines(effects)
        variance, gain = (doubt.mean(1) + label.var(1))[:, None], slopes.mean(1) ** 2
        signal = gain * left**2 * variance
        noise = self.own_variance(effects).mean(1) + offsets.var(1)
        noise = noise + slopes.var(1) * (label.mean(1)[:, None] ** 2 + variance)
        risk = loss.avoidable_risk(loss.statistics(predictive).mean(-1, dtype=float))
        return risk[:, None] * signal / (signal + noise + gain * left * shared.mean())

    def information(self, effects: Effects) -> np.ndarray:
        signal = UNEXPLAINED * _lines(effects).slopes ** 2
        return signal / (signal + self.own_variance(effects))

    def as_declared(self, bias: np.ndarray, common: np.ndarray) -> dict[str, np.ndarray]:
        return {"bias_scores": bias[:, 0], "slope_scores": bias[:, 1]}

    def drawn(
        self,
        asked: Asked,
        predicted: Predictive,
        labels: np.ndarray,
        effects: Effects,
        rng: np.random.Generator,
    ) -> np.ndarray:
        slope, offset, noise = (part[:, 0] for part in self._next_answer(*asked, effects))
        return self._as_answers(rng.normal(offset + slope * self.standardised(labels), noise**0.5))

    def against_truth(self, predicted: Predictive, effects: Effects) -> dict[str, np.ndarray]:
        (offsets, slopes), (label, doubt) = _lines(effects), self._moments(predicted)
        noise = np.sqrt(self.own_variance(effects) + slopes**2 * _shared_variance(effects))
        bias = offsets + (slopes - 1) * label.mean(0)
        error = np.sqrt(bias**2 + (slopes - 1) ** 2 * (label.var(0) + doubt.mean(0)) + noise**2)
        in_units = {"offset": offsets, "noise": noise, "mean_error": bias, "rms_error": error}
        return {"slope": slopes} | {name: self.guessing * part for name, part in in_units.items()}

    def _next_answer(
        self, said: Said, annotators: np.ndarray, effects: Effects
    ) -> tuple[np.ndarray, ...]:
        """A next answer's slope in the label, its offset and its variance, each (row, draw)."""
        heard, shared = self.listed(said).heard(effects), _shared_variance(effects)
        left = heard.variance / (heard.variance + shared)  # the label's share in the apparent one
        offset, slope = (part[annotators] for part in _lines(effects))
        noise = self.own_variance(effects)[annotators] + slope**2 * left * shared
        return slope * left, offset + slope * (1 - left) * heard.mean, noise

    def _as_answers(self, standardised: np.ndarray) -> np.ndarray:
        answers = self.as_labels(standardised)
        return answers.clip(0).round() if self.outcome.is_whole else answers

    def _moments(self, predictive: Predictive) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of the standardised label, each (row, draw)."""
        values, chances = predictive.nodes()
        values = self.standardised(values)[:, None]
        mean, square = ((values**power @ chances)[:, 0] for power in (1, 2))
        return mean, (square - mean**2).clip(0)


class _Reply(NamedTuple):
    values: np.ndarray
    chances: np.ndarray
    error: np.ndarray  # (row,)

    def joint(self, predictive: Predictive, grouped: Any) -> Histogram:
        return predictive.by_answer(self.error[:, None], grouped(predictive.nodes().chances))


@dataclass(frozen=True, eq=False)
class _Likelihood:
    kind: Measurements
    said: Said
    mean: np.ndarray  # (row, 1), of the forecast
    variance: np.ndarray

    def __call__(self, effects: Effects) -> tuple[np.ndarray, Effects]:
        answers, precision = self._answers, 1 / self.kind.own_variance(effects)
        heard, shared = answers.heard(effects), _shared_variance(effects)
        logp, surprise, total, in_tilt = self._integrate_labels(heard, shared, effects.tilt)
        centred, slopes = answers.lines(effects)
        scatter = centred - slopes * heard.mean[answers.rows]
        counts, squares = answers.by_annotator.sum(1)[:, None], answers.by_annotator @ scatter**2
        logp += (counts * np.log(precision) - precision * squares).sum(0) / 2
        logp += np.log(heard.variance).sum(0) / 2
        # The apparent label's posterior gives the gradient, by Fisher's identity.
        apparent = (heard.mean - heard.variance * surprise)[answers.rows]
        doubt = (heard.variance * (1 - heard.variance / total))[answers.rows]
        errors = centred - slopes * apparent
        in_noise = precision * (answers.by_annotator @ (errors**2 + slopes**2 * doubt)) - counts
        in_noise *= 1 - precision * self.kind.least_variance
        in_error = np.vstack([in_noise, shared * (surprise**2 - 1 / total).sum(0)])
        in_line = errors, SLOPE * (errors * apparent - slopes * doubt)
        in_bias = np.stack([precision * (answers.by_annotator @ part) for part in in_line], 1)
        in_bias = np.vstack([in_bias, in_bias.sum(0, keepdims=True)])
        return logp, Effects(in_error, in_bias, effects.common, in_tilt)

    def evidence(self, effects: Effects) -> np.ndarray:
        """One row says little of the effects, so its answers are not taken out of the draws.

        The doubt about a bias is common to all rows, so it is not added to any row's variance.
        """
        heard = self._answers.heard(effects)
        precision = 1 / (heard.variance + _shared_variance(effects))
        mean = np.average(heard.mean, 1, precision, keepdims=True)
        return self.kind.as_evidence(self.said, mean, 1 / precision.mean(1, keepdims=True))[..., 0]

    def tilt_gradient(self, effects: Effects) -> np.ndarray:
        heard, tilt = self._answers.heard(effects), effects.tilt.mean(1, keepdims=True)
        return self._integrate_labels(heard, _shared_variance(effects), tilt)[-1]

    def _integrate_labels(
        self, heard: Heard, shared: np.ndarray, tilt: np.ndarray
    ) -> tuple[Any, ...]:
        """log p(stated measurement, heard one | tilted forecast), with the label integrated out.

        Also returns r / v and v (row, draw), where r is the heard measurement less its prediction
        and v is the variance of that, and the gradient in the tilt.
        """
        measured, noise = self.kind.stated(self.said)
        stretched = self.mean * np.exp(STRETCH * tilt[2])
        mean, variance = stretched + tilt[0], self.variance * np.exp(2 * WIDENING * tilt[1])
        gain = variance / (variance + noise)
        label, doubt = mean + gain * (measured - mean), gain * noise
        total = doubt + shared + heard.variance
        surprise = (heard.mean - label) / total
        logs = (measured - mean) ** 2 / (variance + noise) + np.log(variance + noise)
        logs = logs + surprise**2 * total + np.log(total)
        off, left = label + doubt * surprise - mean, doubt * (1 - doubt / total)
        in_width = WIDENING * ((off**2 + left) / variance - 1)
        in_tilt = off / variance, in_width, STRETCH * stretched * off / variance
        return -logs.sum(0) / 2, surprise, total, np.sum(in_tilt, 1)

    @cached_property
    def _answers(self) -> "_AnswerList":
        return self.kind.listed(self.said)


class _AnswerList(NamedTuple):
    """The standardised answers in one array, and matrices that sum them by row or annotator."""

    kind: Measurements
    values: np.ndarray
    rows: np.ndarray
    annotators: np.ndarray
    by_row: sparse.csr_array
    by_annotator: sparse.csr_array

    def lines(self, effects: Effects) -> tuple[np.ndarray, np.ndarray]:
        """Each answer less its annotator's offset, and that annotator's slope: (answer, draw)."""
        offsets, slopes = (part[self.annotators] for part in _lines(effects))
        return self.values[:, None] - offsets, slopes

    def heard(self, effects: Effects) -> Heard:
        centred, slopes = self.lines(effects)
        weights = slopes / self.kind.own_variance(effects)[self.annotators]
        variance = 1 / (self.by_row @ (weights * slopes) + 1 / VAGUE)
        return Heard(variance * (self.by_row @ (weights * centred)), variance)


class _Lines(NamedTuple):
    offsets: np.ndarray  # (annotator, draw)
    slopes: np.ndarray


def _lines(effects: Effects) -> _Lines:
    whole = effects.bias[:-1] + effects.bias[-1]
    return _Lines(whole[:, 0], 1 + SLOPE * whole[:, 1])


def _shared_variance(effects: Effects) -> np.ndarray:
    return np.exp(2 * effects.error[-1])
