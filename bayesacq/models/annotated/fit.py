"""Draws of any model of the label, each paired with a draw of the annotators' errors."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm

from bayesacq.beliefs.belief import BLOCK, EVERY_DRAW, Belief, Cases, own_fields
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.beliefs.experiment import Consultation, Experiment
from bayesacq.crowds.answers import Asked, Effects, ErrorModel, Said
from bayesacq.data.candidates import Candidates, Offer
from bayesacq.data.table import Table
from bayesacq.features.feature_model import Points
from bayesacq.inference.checks import MIN_ACCEPTANCE, Verdict
from bayesacq.losses.loss import Loss
from bayesacq.models.annotated import graph
from bayesacq.models.annotated.errors import Errors
from bayesacq.outcomes.outcome import Predictive
from bayesacq.parallel import blocks

SCREENING_DRAWS = 128  # for `own_gains`, which only picks the pairs to score in full
TYPICAL_ROWS = 500  # over which `annotator_errors` averages


@dataclass(frozen=True, eq=False, repr=False)
class AnnotatedFit(Belief):
    """The posterior of a study that learns its annotators.

    `model` and `idata` are those of the label's model, with variables named "annotators::…".
    """

    table: Table
    rows: EncodedTable
    inner: Belief  # fitted to the errors' mean; each draw's tilt makes up the difference
    errors: Errors
    error_of: np.ndarray  # (draw,): its position among the draws of `errors`
    learn: Callable[[EncodedTable, np.random.Generator], Errors]  # draws them for other rows

    precision = property(attrgetter("inner.precision"))
    mixture = property(attrgetter("inner.mixture"))
    families = property(attrgetter("inner.families"))

    @classmethod
    def of(cls, table: Table, rows: EncodedTable, fit: Belief, errors: Errors, learn: Any) -> Self:
        return cls(table, rows, fit, errors, _stretched(len(errors), fit.n_draws), learn)

    @cached_property
    def model(self) -> pm.Model:
        """The PyMC model of the labels and the answers, whose posterior the draws approximate."""
        return self._with_annotators(attrgetter("model"))

    @cached_property
    def joint_model(self) -> pm.Model:
        return self._with_annotators(attrgetter("joint_model"))

    @cached_property
    def idata(self) -> Any:
        from bayesacq.models.idata import with_variables  # ArviZ is slow to import

        first = self.first_member
        variables = graph.variables(self.errors, first.error_of, first.annotator_errors)
        variables = {name: draws for name, draws in variables.items() if name in self.model}
        return with_variables(attrgetter("inner.idata")(self), first, self.model, variables)

    @property
    def n_draws(self) -> int:
        return len(self.error_of)

    @property
    def members(self) -> dict[str, Belief]:
        return {name: self._with_inner(fit) for name, fit in self.inner.members.items()}

    @property
    def weighted_members(self) -> dict[str, Belief]:
        return {name: self._with_inner(fit) for name, fit in self.inner.weighted_members.items()}

    @property
    def first_member(self) -> Self:
        return self._with_inner(self.inner.first_member)

    @property
    def model_weights(self) -> pd.Series:
        return self.inner.model_weights

    @property
    def member_of_draw(self) -> np.ndarray:
        return self.inner.member_of_draw

    @property
    def of_labels(self) -> Belief:
        return self.inner

    @property
    def allows_for_choice(self) -> bool:
        return self.inner.allows_for_choice

    @property
    def groups(self) -> dict[Any, list[Any]]:
        return self.inner.groups

    @cached_property
    def annotator_errors(self) -> dict[str, np.ndarray]:
        rows = np.random.default_rng(0).permutation(len(self.table.ids))[:TYPICAL_ROWS]
        return self._kind.against_truth(self._predicted(rows), self._effects(EVERY_DRAW))

    @property
    def annotator_information(self) -> np.ndarray:
        return self._kind.information(self._effects(EVERY_DRAW))

    def predict(self, cases: Cases, draws: Any = EVERY_DRAW) -> Predictive:
        return self._kind.predicted(self.inner.predict(cases, draws), self._effects(draws))

    def evidence(
        self, positions: np.ndarray, draws: Any = EVERY_DRAW, predicted: Predictive | None = None
    ) -> np.ndarray:
        if not (said := self._said.of(positions)).is_answered.any():
            return said.stated
        predicted = self._predicted(positions, draws) if predicted is None else predicted
        return self._kind.evidence(said, predicted, self._effects(draws))

    def trial(
        self, candidates: Candidates, draws: Any, sizes: tuple[int, int], rng: np.random.Generator
    ) -> Experiment:
        unasked, annotators = super().trial(candidates, draws, sizes, rng), candidates.annotator
        if annotators[0] < 0:
            return unasked
        rows, asked = (each.repeat(unasked.x.shape[1]) for each in (candidates.row, annotators))
        reply = self._kind.reply(
            Asked(self._said.of(rows), asked),
            self._predicted(rows, draws),
            unasked.predictive,
            self._effects(draws),
        )
        return Consultation(**vars(unasked), annotators=annotators, reply=reply)

    def imagined(
        self, rows: EncodedTable, asked: Candidates, labels: np.ndarray, draw: int, rng: Any
    ) -> EncodedTable:
        if (annotators := asked.annotator)[0] < 0:
            return super().imagined(rows, asked, labels, draw, rng)
        assert rows.said is not None
        question = Asked(rows.said.of(asked.row), annotators)
        predicted = self._predicted(asked.row, [draw])
        answers = self._kind.drawn(question, predicted, labels, self._effects([draw]), rng)
        return rows.with_opinions(asked.row, answers, annotators)

    def own_gains(self, loss: Loss, asked: Candidates) -> np.ndarray:
        rows, index = np.unique(asked.row, return_inverse=True)
        draws = slice(None, None, -(-self.n_draws // SCREENING_DRAWS))
        effects, each = self._effects(draws), max(SCREENING_DRAWS, len(self.table.learned))
        gains = [
            self._kind.savings(loss, self._said.of(at), self._predicted(at, draws), effects)
            for at in (rows[b] for b in blocks(len(rows), BLOCK // (each * self.width**2)))
        ]
        return np.vstack(gains)[index, asked.annotator].astype(float)

    def confusion(self, offer: Offer) -> np.ndarray:
        if offer.annotator < 0:
            return super().confusion(offer)
        return self.annotator_errors["confusion"][offer.annotator].mean(-1, dtype=float)

    def complete(
        self,
        cases: Cases,
        wanted: np.ndarray,
        sizes: tuple[int, int],
        draws: Any,
        rng: np.random.Generator | None,
    ) -> Points:
        return self.inner.complete(cases, wanted, sizes, draws, rng)

    def with_rows(self, rows: EncodedTable) -> Self:
        return replace(self, rows=rows, inner=self.inner.with_rows(rows))

    def resampled(self, index: np.ndarray) -> Self:
        return replace(self, inner=self.inner.resampled(index), error_of=self.error_of[index])

    def refitted(self, rows: EncodedTable, rng: np.random.Generator) -> Self:
        return self._learned_again(self.inner.refitted, rows, rng)

    def moved(self, rows: EncodedTable, rng: np.random.Generator) -> Self:
        return self._learned_again(self.inner.moved, rows, rng)

    def carried_to(self, table: Table, rows: EncodedTable) -> Self | None:
        inner = self.inner.carried_to(table, rows := self.errors.with_evidence(rows))
        return replace(self, table=table, rows=rows, inner=inner) if inner else None

    def for_cases(self) -> Belief:
        return self._with_inner(self.inner.for_cases())

    def for_learning(self) -> Belief | None:
        learner = self.inner.for_learning()
        return learner and self._with_inner(learner)

    def prior(self) -> Belief:
        return self.inner.prior()

    def check_inference(self) -> Iterator[Verdict]:
        if (rate := self.errors.chains.acceptance) < MIN_ACCEPTANCE:
            text = f"The annotators' chains accept only {rate:.0%} of their moves."
            yield Verdict("convergence", text, True, "Check their priors, or sample `fit.model`.")
        if self.errors.are_split:
            text = "The annotators' chains have settled on different accounts of their errors."
            advice = "Check that none has the classes reversed. More true labels will decide it."
            yield Verdict("convergence", text, True, advice)
        yield from self.inner.check_inference()

    def informs_weights(self, positions: np.ndarray) -> np.ndarray:
        return self.inner.informs_weights(positions)

    def prepare(self, cases: Cases) -> None:
        self.inner.prepare(cases)

    def __repr__(self) -> str:
        answers, count = (~np.isnan(self._said.answers)).sum(), len(self.table.learned)
        text = repr(self.inner).removesuffix(".")
        return f"{text}. It learns {count} annotator{'s' * (count > 1)} from {answers:,} answers."

    __getstate__ = own_fields

    @property
    def _kind(self) -> ErrorModel:
        return self.errors.hierarchy.kind

    @property
    def _said(self) -> Said:
        assert self.rows.said is not None
        return self.rows.said

    def _predicted(self, positions: np.ndarray, draws: Any = EVERY_DRAW) -> Predictive:
        distinct, index = np.unique(positions, return_inverse=True)
        return self.predict(self.cases(distinct), draws)[index]

    def _effects(self, draws: Any) -> Effects:
        return self._paired.at(draws)

    @cached_property
    def _paired(self) -> Effects:
        return self.errors.effects.at(self.error_of)

    def _with_inner(self, fit: Belief) -> Self:
        """This fit, with another model's draws paired with the same errors."""
        if fit is self.inner:
            return self
        error_of = self.error_of[_stretched(self.n_draws, fit.n_draws)]
        return replace(self, inner=fit, error_of=error_of)

    def _learned_again(
        self, fit_to: Callable[..., Belief], rows: EncodedTable, rng: np.random.Generator
    ) -> Self:
        errors = self.learn(rows, rng)
        fit = fit_to(rows := errors.with_evidence(rows), rng)
        return self.of(self.table, rows, fit, errors, self.learn)

    def _with_annotators(self, model_of: Callable[[Belief], pm.Model]) -> pm.Model:
        first = self.inner.first_member
        return graph.declare(model_of(first), self.errors.hierarchy, self.rows, first.fitted_rows)


def _stretched(size: int, count: int) -> np.ndarray:
    """`count` positions spread over `size` draws in order, so that blocks stay independent."""
    return np.arange(count) * size // count
