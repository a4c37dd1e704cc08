"""The user's choice of models to average, and the default one."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from bayesacq.arguments import Prior, read_amount
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.data.table import Table
from bayesacq.inference.posterior import Inference
from bayesacq.models.average.fit import AverageFitter
from bayesacq.models.custom import as_model
from bayesacq.models.model import Model

TRUST, MIN_LABELS = 1.0, 10


@dataclass(frozen=True, init=False)
class Average(Model):
    """Models weighted by their posterior probability: each label updates it by Bayes' rule.

    If the targets have far more gaps than the labelled rows, those are first hidden alike. A member
    with next to no weight is not fitted, until the labels speak for it again.

    Parameters
    ----------
    *models : Model, or a function that builds a `pm.Model`
        `fit.model`, `fit.idata` and `fit.precision` are those of the first. `fit.members` has all.
    trust : float
        The weights lean on the first model, as if it alone had predicted so many more labels:
        its prior odds against each other model are 2 to this power.
    min_labels : int
        With fewer labels, the first model has all the weight.

    Examples
    --------
    >>> both = ba.Study(table, ba.Average(ba.MarginalLogistic(), ba.JointMixture()))
    >>> both.fit.model_weights.index.tolist()
    ['MarginalLogistic', 'JointMixture']
    """

    models: tuple[Any, ...]
    trust: float
    min_labels: int

    def __init__(
        self,
        *models: Model | Callable[..., Any],
        trust: float = TRUST,
        min_labels: int = MIN_LABELS,
    ) -> None:
        if not models:
            raise ValueError("Average needs models, as in Average(MarginalLogistic(), my_model).")
        for model in models:
            as_model(model, "Each model of an Average")
        read_amount(trust, "`trust`")
        read_amount(min_labels, "`min_labels`")
        vars(self).update(models=models, trust=trust, min_labels=min_labels)

    @property
    def members(self) -> dict[str, Model]:
        """By name. Models of one name are numbered."""
        named: dict[str, Model] = {}
        for at, model in enumerate(map(as_model, self.models), 1):
            named[f"{model.name} {at}" if model.name in named else model.name] = model
        return named

    @property
    def first_member(self) -> Model:
        return as_model(self.models[0]).first_member

    @property
    def linear_columns(self) -> frozenset[Any]:
        return frozenset().union(*(model.linear_columns for model in self.members.values()))

    @property
    def exact_columns(self) -> dict[str, bool]:
        each = (own for model in self.members.values() for own in model.exact_columns.items())
        return dict(sorted(each))  # one member's log counts for all

    @property
    def relies_on_link(self) -> bool:
        return any(model.relies_on_link for model in self.members.values())

    @property
    def takes_study_parts(self) -> bool:
        return any(model.takes_study_parts for model in self.members.values())

    @property
    def own_samplers(self) -> list[str]:
        return [name for model in self.members.values() for name in model.own_samplers]

    @property
    def prior_names(self) -> tuple[str, ...]:
        return tuple(name for model in self.members.values() for name in model.prior_names)

    @property
    def takes_column_priors(self) -> bool:
        return any(model.takes_column_priors for model in self.members.values())

    def with_priors(self, named: Mapping[str, Prior], by_column: Mapping[Any, Prior]) -> Model:
        models = (model.with_priors(named, by_column) for model in self.members.values())
        return Average(*models, trust=self.trust, min_labels=self.min_labels)

    def unused_settings(self, table: Table) -> Iterator[str]:
        if len(self.models) == 1 and (self.trust, self.min_labels) != (TRUST, MIN_LABELS):
            yield "An Average of one model makes no use of `trust` or `min_labels`."
        for model in self.members.values():
            yield from model.unused_settings(table)

    def check(self, table: Table) -> None:
        for model in self.members.values():
            model.check(table)

    def check_added(self, table: Table) -> None:
        for model in self.members.values():
            model.check_added(table)

    def fitter(self, table: Table, rows: EncodedTable, inference: Inference) -> AverageFitter:
        return AverageFitter(table, rows, self.members, inference, self.trust, self.min_labels)
