"""The base classes: a `Model` is the user's choice, and its `Fitter` turns tables into beliefs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from bayesacq.arguments import Prior
from bayesacq.beliefs.belief import Belief
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.data.table import Table
from bayesacq.inference.posterior import Inference


class Fitter(ABC):
    """Fits one model to tables that differ little from `reference_table`.

    The encoding and every warm start come from that table, never from the previous fit, so a
    fit does not depend on which others were made before it.
    """

    random_seed = 0  # for what it draws once, on the reference table

    def __init__(self, reference_table: Table, reference_rows: EncodedTable) -> None:
        self.reference_table, self.reference_rows = reference_table, reference_rows

    def set_seed(self, random_seed: int) -> None:
        """Take the study's seed, before the first fit."""
        self.random_seed = random_seed

    def fit(self, table: Table, rng: np.random.Generator) -> Belief:
        return self.fit_rows(table, self.reference_rows.updated(table), rng)

    @property
    def learns_from_reference(self) -> bool:
        """Whether the reference table's labels fix something that every fit then shares."""
        return True

    def using(self, inference: Inference) -> "Fitter":
        """The fitter with another inference, and with the warm starts of this one."""
        return self

    @abstractmethod
    def fit_rows(self, table: Table, rows: EncodedTable, rng: np.random.Generator) -> Belief:
        """The posterior given `rows`, which are `table` encoded."""


def changed(part: Any, *names: str) -> list[str]:
    """The `names` of a dataclass's fields that are neither None nor their default, in backticks."""
    return [f"`{n}`" for n in names if getattr(part, n) not in (None, getattr(type(part), n))]


def refuse_auxiliary(model: "Model", table: Table) -> None:
    """Raise if the table has auxiliary columns, which `model` cannot keep from the label."""
    if table.auxiliary:
        raise ValueError(
            f"{model.name} cannot keep the auxiliary column {table.auxiliary[0]!r} out of the "
            "label's model. Use MarginalLogistic() or GaussianProcess()."
        )


class Model(ABC):
    """What turns a table into a `Belief`. For one PyMC model, subclass `DeclaredModel`.

    Examples
    --------
    >>> ba.JointMixture().name
    'JointMixture'
    """

    reads_features: ClassVar[bool] = True

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def members(self) -> dict[str, "Model"]:
        """An average's members by name. Any other model is its own only member."""
        return {self.name: self}

    @property
    def first_member(self) -> "Model":
        """An average's first member, or else the model itself."""
        return self

    @property
    def linear_columns(self) -> frozenset[Any]:
        """Columns that must enter linearly, unless the table gives them a transform."""
        return frozenset()

    @property
    def exact_columns(self) -> dict[str, bool]:
        """The columns that it reads in the user's units, each with whether it takes the log."""
        return {}

    @property
    def relies_on_link(self) -> bool:
        """Whether the user stated something on the scale of the outcome's link."""
        return bool(self.linear_columns)

    @property
    def takes_study_parts(self) -> bool:
        """Whether the study's `inference` fits it, and the study's `mixture` fills its gaps."""
        return True

    @property
    def own_samplers(self) -> list[str]:
        """The names of its members that the study's `inference` does not fit."""
        return [] if self.takes_study_parts else [self.name]

    @property
    def prior_names(self) -> tuple[str, ...]:
        """The names of the dataclass's fields that are priors."""
        return ()

    @property
    def takes_column_priors(self) -> bool:
        return False

    def with_priors(self, named: Mapping[str, Prior], by_column: Mapping[Any, Prior]) -> "Model":
        """The same model, under those of these priors that it has a place for."""
        own = {name: prior for name, prior in named.items() if name in self.prior_names}
        return replace(self, **own) if own else self  # type: ignore[type-var]

    def prior_odds(self, rows: EncodedTable) -> float:
        """The factor by which the features alone favour it, among an average's members."""
        return 1.0

    def unused_settings(self, table: Table) -> Iterator[str]:
        """A sentence for each argument that was given, but has no effect on this table."""
        return iter(())

    def check(self, table: Table) -> None:
        """Raise a `ValueError`, which names a model that would do, if this one is unfit."""
        return

    def check_added(self, table: Table) -> None:
        """`check`, before rows are added: their cells in no view could not be mended later."""
        return

    @abstractmethod
    def fitter(self, table: Table, rows: EncodedTable, inference: Inference) -> Fitter:
        """A fitter whose reference is `table`, encoded as `rows`."""
