"""The swappable parts of a study, and whether they can work together."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from bayesacq.arguments import check_count, require
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.criteria.criterion import Criterion
from bayesacq.criteria.precision import Precision
from bayesacq.crowds.crowd import Crowd
from bayesacq.crowds.hierarchy import tabulated
from bayesacq.data.purchases import KINDS
from bayesacq.data.table import Table
from bayesacq.features.gaussian_mixture.mixture import Mixture
from bayesacq.inference.posterior import Inference
from bayesacq.models.annotated.fitter import AnnotatedFitter
from bayesacq.models.custom import as_model
from bayesacq.models.declared import lacks_label_scale
from bayesacq.models.default import default_model
from bayesacq.models.model import Fitter, Model

CHECKED = frozenset({"classifier", "criterion"})  # the parts that may not suit a table


@dataclass(frozen=True, eq=False)
class Parts:
    """The arguments of `Study` other than its table, its budget and its path."""

    classifier: Any
    criterion: Criterion
    mixture: Mixture
    inference: Inference
    kinds: tuple[str, ...]
    random_seed: int
    audit: float | None = None
    crowd: Crowd = Crowd()

    @property
    def as_classifier(self) -> Model:
        return as_model(self.classifier)

    @classmethod
    def read(
        cls,
        table: Table,
        classifier: Any,
        criterion: Criterion,
        mixture: Mixture,
        inference: Inference,
        kinds: Sequence[str],
        random_seed: int | np.random.Generator | None,
        audit: float | None = None,
        crowd: Crowd | None = None,
    ) -> "Parts":
        """Check each argument on its own, and fill in the default model and the seed."""
        crowd = Crowd() if crowd is None else crowd
        _check_instance("table", table, Table, "Table(df, label=...)")
        _check_instance("criterion", criterion, Criterion, "RiskReduction()")
        _check_instance("mixture", mixture, Mixture, "Mixture()")
        _check_instance("crowd", crowd, Crowd, "Crowd()")
        _check_instance("inference", inference, Inference, "Laplace()")
        classifier = default_model(table) if classifier is None else classifier
        kinds = (kinds,) if isinstance(kinds, str) else tuple(kinds)
        for kind in kinds:
            require(kind, KINDS, "Kind", "a kind of purchase")
        if random_seed is None or isinstance(random_seed, np.random.Generator):
            random_seed = int(np.random.default_rng(random_seed).integers(2**32))
        check_count("random_seed", random_seed, 0)
        as_model(classifier)  # refuses what is no model
        if audit is not None and not (isinstance(audit, Real) and 0 <= audit < 1):
            raise ValueError(f"`audit` must be a share below 1, such as 0.2, not {audit!r}.")
        share = float(audit) if audit else None
        return cls(classifier, criterion, mixture, inference, kinds, int(random_seed), share, crowd)

    def encoded(self, table: Table) -> EncodedTable:
        own = self.as_classifier
        return EncodedTable.of(
            table, self.mixture, own.linear_columns, own.relies_on_link, own.exact_columns
        )

    def fitter(self, table: Table) -> Fitter:
        arguments = table, self.encoded(table), self.inference
        fitter = (
            AnnotatedFitter(*arguments, self.as_classifier, self.crowd)
            if table.learned
            else self.as_classifier.fitter(*arguments)
        )
        fitter.set_seed(self.random_seed)
        return fitter

    def awaits_labels(self, table: Table) -> bool:
        """Whether a first wave is to bring the numbers that the model takes its units from."""
        return isinstance(self.criterion, Precision) and lacks_label_scale(table)

    def due(self, table: Table) -> frozenset[str]:
        """The parts that must work with the table before anything is bought."""
        return CHECKED - {"classifier"} if self.awaits_labels(table) else CHECKED

    def check(self, table: Table, names: Collection[str]) -> None:
        """Raise a `ValueError` if one of these parts cannot work with the table and the others."""
        if "classifier" in names:
            self.as_classifier.check(table)
            if own := {name: table.annotators[name].error for name in table.learned}:
                tabulated(self.crowd, own, bool(table.classes))
        if "criterion" in names:
            self.criterion.check(table, self.as_classifier, self.inference, self.kinds)


def _check_instance(name: str, part: Any, kind: type, example: str) -> None:
    if isinstance(part, type):
        raise ValueError(
            f"`{name}` must be something like {example}, not the class {part.__name__}."
        )
    if not isinstance(part, kind):
        raise ValueError(f"`{name}` must be something like {example}, not a {type(part).__name__}.")
