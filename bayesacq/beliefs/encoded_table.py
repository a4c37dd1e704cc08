"""A table as the models see it."""

import copy
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesacq.compat.names import former_members
from bayesacq.crowds.answers import Said
from bayesacq.data.encoding import Encoder
from bayesacq.data.plausibility import warn
from bayesacq.data.table import Table
from bayesacq.features.gaussian_mixture.components import Components, Conditional
from bayesacq.features.gaussian_mixture.mixture import Mixture, MixtureFit
from bayesacq.features.gaussian_mixture.summing import SummedColumns
from bayesacq.features.levels import Levels, levels_of
from bayesacq.features.outliers import inlier_probability
from bayesacq.features.selection import (
    MAX_COMBINATIONS,
    balancing_weights,
    chosen_features,
    components_needed,
    inverse_chances,
    levels_to_sum,
)
from bayesacq.outcomes.extremes import warn_of_slips
from bayesacq.outcomes.names import outcome_of
from bayesacq.outcomes.outcome import Outcome


@former_members
@dataclass(frozen=True, eq=False)
class EncodedTable:
    """Encoded features, and what was said of each row's label."""

    x: np.ndarray  # (row, feature); NaN is a gap
    label_likelihood: np.ndarray  # the outcome's evidence; for classes, P(what was said | class)
    covariates: pd.DataFrame  # the columns in no view
    coords: dict[str, list[Any]]
    mixture: MixtureFit
    encoder: Encoder
    outcome: Outcome
    # For a model that is linear in other terms than the features: their mixture, fitted with it.
    term_components: Components | None = None
    said: Said | None = None  # by source, if some annotators' errors are learned

    @classmethod
    def of(
        cls,
        table: Table,
        mixture: Mixture,
        linear: Collection[Any] = (),
        plain_link: bool = False,
        exact: Mapping[str, bool] | None = None,
    ) -> "EncodedTable":
        """Learn an encoding, an outcome and a mixture from the table, and encode it.

        If the labels decided which cells were measured, it is encoded a second time, with those
        cells weighted to stand for all rows. The mixture then gets enough components for their
        shape.
        """
        outcome = outcome_of(table).with_plain_link() if plain_link else outcome_of(table)
        rows = cls._encoded(table, mixture, Encoder(table, linear, None, exact), outcome)
        if not (mixture.joint and rows.chosen.any()):
            return rows
        chosen = (table.features[at] for at in rows.encoder.column_of[rows.chosen])
        weights = {name: rows.cell_weights(name) for name in chosen}
        rows = cls._encoded(table, mixture, Encoder(table, linear, weights, exact), outcome)
        is_number = rows.chosen.copy()
        for levels in rows.mixture.levels:
            is_number[levels.features] &= not levels.is_categorical
        least = components_needed(rows.x, is_number)
        return replace(rows, mixture=replace(rows.mixture, least_components=least))

    @classmethod
    def _encoded(
        cls, table: Table, mixture: Mixture, encoder: Encoder, outcome: Outcome
    ) -> "EncodedTable":
        x = encoder.encode(table.columns)
        predictors = encoder.names[: encoder.n_predictors]
        coords = {"feature": predictors, "class": list(table.classes), "view": encoder.views}
        levels = levels_of(x, encoder) if mixture.joint else ()
        features = MixtureFit(mixture, x, encoder.view_of, levels=levels)
        evidence, said = _what_was_said(table, outcome)
        return cls(x, evidence, table.covariates, coords, features, encoder, outcome, said=said)

    def updated(self, table: Table) -> "EncodedTable":
        """Encode a later state of the same table, keeping the encoding and the outcome."""
        x = self.encoder.encode(table.columns)
        evidence, said = _what_was_said(table, self.outcome)
        if (slips := self.outcome.slips(evidence)).any():
            warn_of_slips(table, table.ids[slips], evidence[slips, 0])
        for name in self.encoder.without_logarithm(table.columns):
            warn(
                f"The model takes the log of {name!r}, which now has a value of zero or less. For "
                "now it counts as the lowest seen. Correct it, or change the formula."
            )
        mixture = self.mixture.updated(x)
        return replace(self, x=x, label_likelihood=evidence, mixture=mixture, said=said)

    def given(self, rows: np.ndarray, x: np.ndarray, evidence: np.ndarray) -> "EncodedTable":
        """A copy with the features and the evidence of `rows` replaced, and the same mixture."""
        new_x, new_evidence = self.x.copy(), self.label_likelihood.copy()
        new_x[rows], new_evidence[rows] = x, evidence
        return replace(self, x=new_x, label_likelihood=new_evidence)

    def with_answers(
        self, rows: np.ndarray, answers: np.ndarray, error: np.ndarray
    ) -> "EncodedTable":
        """A copy with one more answer in each of `rows`, from a source with a stated `error`."""

        def after(evidence: np.ndarray) -> np.ndarray:
            evidence = evidence.copy()
            evidence[rows] = self.outcome.with_answers(evidence[rows], answers, error)
            return evidence

        said = self.said and self.said._replace(stated=after(self.said.stated))
        return replace(self, label_likelihood=after(self.label_likelihood), said=said)

    def with_opinions(
        self, rows: np.ndarray, answers: np.ndarray, annotators: np.ndarray
    ) -> "EncodedTable":
        """A copy with answers from learned annotators. A row may occur several times."""
        assert self.said is not None
        said = self.said._replace(answers=self.said.answers.copy())
        evidence = self.label_likelihood.copy()
        said.answers[rows, annotators] = answers
        new = rows[~self.labelled[rows]]
        evidence[new] = self.outcome.with_opinions(said.stated[new], said.answers[new])
        return replace(self, label_likelihood=evidence, said=said)

    def under(self, mixture: MixtureFit, terms: Components | None = None) -> "EncodedTable":
        """A copy with another mixture, which keeps the caches that do not depend on it."""
        other = copy.copy(self)
        vars(other).update(mixture=mixture, term_components=terms, _derived=self._derived)
        vars(other).pop("summed", None)
        return other

    def holds_same(self, other: "EncodedTable") -> bool:
        """Whether both have the same cells, and the same evidence on the labels."""
        pairs = (self.x, other.x), (self.label_likelihood, other.label_likelihood)
        return all(np.array_equal(ours, theirs, equal_nan=True) for ours, theirs in pairs)

    @property
    def n_predictors(self) -> int:
        """The number of leading features that the label's model reads; the rest are auxiliary."""
        return len(self.coords["feature"])

    @property
    def view_of(self) -> np.ndarray:
        """Each feature's position among the views."""
        return self.mixture.view_of

    @property
    def n_classes(self) -> int:
        return len(self.coords["class"])

    @property
    def per_class(self) -> bool:
        """Whether each class has its own linear predictor. Two classes need only one."""
        return self.outcome.n_outputs > 1

    @cached_property
    def labels(self) -> np.ndarray:
        """Each certain label, as a number or a position among the classes; otherwise NaN."""
        return self.outcome.labels(self.label_likelihood)

    @cached_property
    def known(self) -> np.ndarray:
        """For each row, whether its label is certain."""
        return ~np.isnan(self.labels)

    @cached_property
    def recorded(self) -> np.ndarray:
        """For each row, whether its label is certain or censored."""
        return ~np.isnan(self.outcome.recorded(self.label_likelihood))

    @cached_property
    def labelled(self) -> np.ndarray:
        """For each row, whether any source has said anything of its label."""
        return self.outcome.labelled(self.label_likelihood)

    @cached_property
    def training(self) -> np.ndarray:
        """Positions of the labelled rows that are no slips, the certain ones first."""
        if self.per_class and not self.labelled.any():
            return np.zeros(1, int)  # it says nothing, but PyTensor cannot batch an empty product
        used = self.labelled & ~self.outcome.slips(self.label_likelihood)
        return np.append(np.flatnonzero(used & self.known), np.flatnonzero(used & ~self.known))

    @cached_property
    def training_with_gaps(self) -> np.ndarray:
        """Positions of the `training` rows that have both a label and a gap."""
        rows = self.training
        return rows[self.labelled[rows] & np.isnan(self.x[rows]).any(1)]

    @cached_property
    def chosen(self) -> np.ndarray:
        """For each feature, whether its gaps depend on the label, as in a case-control study."""
        return chosen_features(*self.by_stratum)

    @property
    def balance(self) -> np.ndarray:
        """Row weights under which the `chosen` features' gaps are as common for every label."""
        (x, strata), weights = self.by_stratum, np.ones(len(self.x))
        if self.mixture.settings.joint:  # two steps take all gaps to be at random
            weights[self.training] = balancing_weights(np.isnan(x[:, self.chosen]), strata)
        return weights

    def cell_weights(self, column: Any) -> np.ndarray:
        """Row weights under which a `chosen` column's observed cells represent all rows."""
        (x, strata), weights = self.by_stratum, np.ones(len(self.x))
        if self.chosen[feature := self.encoder.positions(column)[0]]:
            weights[self.training] = inverse_chances(~np.isnan(x[:, feature]), strata)
        return weights

    @cached_property
    def summed_levels(self) -> list[Levels]:
        """The flags and categories over whose levels the labels' likelihood is summed.

        The others count by their means and covariances, which is quicker.
        """
        columns = [levels for levels in self.mixture.levels if self.chosen[levels.features[0]]]
        return columns and levels_to_sum(
            columns, *self.by_stratum, self.mixture.structure.components
        )

    @property
    def sums_wide_categories(self) -> bool:
        """Whether every `chosen` category with many levels is among the `summed_levels`.

        Flags need not be, since their sum is near a normal.
        """
        left_out = (own for own in self.mixture.levels if own not in self.summed_levels)
        return not any(
            self.chosen[own.features[0]] and len(own.features) > MAX_COMBINATIONS
            for own in left_out
        )

    @property
    def training_gaps(self) -> Conditional:
        """p(gaps | observed cells) for the `training` rows, ignoring their labels."""
        return self.gaps(self.x[self.training])

    def gaps(self, x: np.ndarray) -> Conditional:
        """p(gaps | observed cells) for the rows `x`, with each component split by summed level."""
        gaps = self.mixture.condition(x)
        return self.summed.split(gaps, x) if self.summed_levels else gaps

    def sum_over_gaps(
        self,
        moments: Callable[[np.ndarray, Conditional], np.ndarray],
        positions: np.ndarray,
        width: int,
    ) -> np.ndarray:
        """Σ `moments(positions, their gaps)`, over blocks of rows and over the summed levels.

        Each is shaped (…, component, 1 + feature, 1 + feature). `width` is as in `Components.map`.
        """
        x, summed = self.x[positions], self.summed

        def of_block(block: np.ndarray, gaps: Conditional) -> np.ndarray:
            part = moments(positions[block], summed.split(gaps, x[block]))
            return part.reshape(*part.shape[:-3], -1, summed.size, *part.shape[-2:]).sum(-3)

        return np.sum(self.mixture.components.map(of_block, x, width * summed.size), 0)

    @cached_property
    def summed(self) -> SummedColumns:
        """The chances of the `summed_levels`, under this mixture."""
        x = self.x[self.in_joint_fit]
        return SummedColumns.of(self.mixture.components, self.summed_levels, x)

    @cached_property
    def in_joint_fit(self) -> np.ndarray:
        """Positions of the rows that the joint fit uses: the mixture's sample, and `training`.

        Leaving out labelled rows for their gaps would itself select on what was measured.
        """
        return np.union1d(self.mixture.sample, self.training)

    @property
    def by_stratum(self) -> tuple[np.ndarray, np.ndarray]:
        """The features of the `training` rows, and the stratum of each one's label."""
        return self.x[self.training], self.outcome.strata(self.label_likelihood[self.training])

    @cached_property
    def inlier_probability(self) -> np.ndarray:
        """The chance that each row's features are not corrupt."""
        return inlier_probability(self.mixture.of_features, self.x)

    def derived[T](self, build: Callable[..., T], *settings: Any) -> T:
        """`build(self, *settings)`, computed once for these rows under any mixture."""
        if (build, settings) not in self._derived:
            self._derived[build, settings] = build(self, *settings)
        return self._derived[build, settings]

    @cached_property
    def _derived(self) -> dict[Any, Any]:
        return {}


def _what_was_said(table: Table, outcome: Outcome) -> tuple[np.ndarray, Said | None]:
    """The evidence on each label, and the answers by source if annotators are learned.

    Their errors are not known before a fit, so the evidence from their answers is provisional.
    """
    if not table.learned:
        return outcome.evidence(table), None
    said = Said(outcome.opinions(table), outcome.evidence(table))
    return outcome.with_opinions(said.stated, said.answers), said
