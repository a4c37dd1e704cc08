"""Fits the annotators and the label's model in turn, so that any model can be that of the label."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesacq.beliefs.belief import Belief
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.crowds.confusions import Confusions
from bayesacq.crowds.crowd import Crowd
from bayesacq.crowds.hierarchy import CrowdHierarchy
from bayesacq.crowds.measurements import Measurements
from bayesacq.data.table import Table
from bayesacq.inference.laplace import BRIEF
from bayesacq.inference.posterior import Inference
from bayesacq.inference.stiff_hmc import StiffChains
from bayesacq.models.annotated.errors import Errors
from bayesacq.models.annotated.fit import AnnotatedFit
from bayesacq.models.model import Fitter, Model


class _Reference(NamedTuple):
    fitter: Fitter  # of the label's model
    forecaster: Belief | None  # its fit to the reference table, if it reads any feature
    chains: StiffChains


class AnnotatedFitter(Fitter):
    """Draws the annotators' errors given a forecast of the labels, then fits the label's model.

    That model is fitted to the evidence that the errors leave on average. The forecast is its own
    fit to the reference table, for which the errors were first drawn from the answers alone.
    """

    def __init__(
        self, table: Table, rows: EncodedTable, inference: Inference, model: Model, crowd: Crowd
    ) -> None:
        super().__init__(table, rows)
        self.inference, self.classifier = inference, model
        kind = (Measurements if rows.outcome.numeric else Confusions)(rows.outcome)
        own = {name: table.annotators[name].error for name in table.learned}
        self.hierarchy = CrowdHierarchy(kind, crowd, own, (~table.gaps(table.learned)).sum(0))

    def fit_rows(self, table: Table, rows: EncodedTable, rng: np.random.Generator) -> AnnotatedFit:
        errors = self.errors(rows, rng)
        fit = self._reference.fitter.fit_rows(table, rows := errors.with_evidence(rows), rng)
        return AnnotatedFit.of(table, rows, fit, errors, self.errors)

    def errors(self, rows: EncodedTable, rng: np.random.Generator) -> Errors:
        _, forecaster, chains = self._reference
        return Errors.of(self.hierarchy, rows, forecaster, chains, rng)

    @cached_property
    def _reference(self) -> _Reference:
        table, rng = self.reference_table, np.random.default_rng([self.random_seed, *b"crowd"])
        errors = Errors.of(self.hierarchy, self.reference_rows, None, None, rng)
        rows = errors.with_evidence(self.reference_rows)
        fitter = self.classifier.fitter(table, rows, self.inference)
        fitter.set_seed(self.random_seed)
        if not (self.classifier.reads_features and (table.views or table.groups)):
            return _Reference(fitter, None, errors.chains)
        forecaster = fitter.using(BRIEF).fit_rows(table, rows, rng)
        chains = Errors.of(self.hierarchy, rows, forecaster, errors.chains, rng).chains
        return _Reference(fitter, forecaster, replace(chains, points=chains.points[:, -1:]))
