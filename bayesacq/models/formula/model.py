"""A model written as Bambi writes one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from bayesacq.arguments import Prior, check_named_prior, check_type, require
from bayesacq.beliefs.encoded_table import EncodedTable
from bayesacq.data.encoding import Encoder
from bayesacq.data.formulas import spelling
from bayesacq.data.labels import support_of
from bayesacq.data.table import Table
from bayesacq.inference.distribution import own_copy
from bayesacq.inference.posterior import Inference
from bayesacq.models.declared import check_label_scale
from bayesacq.models.fit import DeclaredFitter
from bayesacq.models.formula.declared import DeclaredFormula
from bayesacq.models.formula.design import Design
from bayesacq.models.formula.kernel_search import range_quantiles, with_best_kernels
from bayesacq.models.formula.reading import Terms, outline, read_terms
from bayesacq.models.model import Model

OUTCOMES_OWN = {"sigma": "Continuous(noise=)", "alpha": "Count(dispersion=)"}


@dataclass(frozen=True)
class Formula(Model):
    """A regression for any outcome, averaged over what the gaps in its columns may hold.

    Its variables have Bambi's names, and are in your units on the scale of the outcome's link. With
    more than two unordered classes, each has its own against the first.

    Parameters
    ----------
    formula : str
        It may hold transforms, interactions, `bs` splines, an `offset`, group terms such as
        `(1 + dose|site)`, and a spatial term such as `matern(east, north)`. It reads the table's
        columns, also those in no view, and calls only the functions that the guide lists.
    priors : mapping, optional
        By variable, such as "age", "1|site_sigma" or "matern(east, north)_range". That of the
        "Intercept" is for the other columns at their means. The defaults follow the data's units.

    Examples
    --------
    >>> model = ba.Formula("diagnosis ~ age + log(crp)", {"age": lambda n: pm.Normal(n, 0, 0.1)})
    >>> ba.Study(table, model).fit.idata["posterior"]["log(crp)"].dims
    ('chain', 'draw')
    """

    formula: str
    priors: Mapping[str, Prior] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        if not isinstance(self.formula, str):
            raise ValueError(f'A formula is text, such as "y ~ age", not {self.formula!r}.')
        check_type("priors", self.priors, Mapping, "a mapping from a variable to its prior")
        outline(self.formula)  # refuses a text that cannot be read
        priors = {}
        for written, prior in (self.priors or {}).items():
            check_named_prior(name := self._variable_named(written), prior)
            priors[name] = own_copy(prior)
        vars(self)["priors"] = priors or None

    @property
    def columns(self) -> list[str]:
        """The columns that the formula names, the label included."""
        return list(outline(self.formula).columns)

    @property
    def exact_columns(self) -> dict[str, bool]:
        return {name: name in outline(self.formula).logged for name in self.columns}

    @property
    def relies_on_link(self) -> bool:
        return True

    @property
    def prior_names(self) -> tuple[str, ...]:
        return outline(self.formula).prior_names

    def with_priors(self, named: Mapping[str, Prior], by_column: Mapping[object, Prior]) -> Model:
        own = {name: prior for name, prior in named.items() if name in self.prior_names}
        merged = {**(self.priors or {}), **own}
        return replace(
            self, priors={name: prior for name, prior in merged.items() if callable(prior)}
        )

    def check(self, table: Table) -> None:
        terms = self._terms_on(table)
        if terms.offsets and len(table.classes) > 2 and support_of(table.outcome) == "classes":
            raise ValueError(
                "An offset needs one linear predictor, and these classes have several."
            )
        for term in terms.spatial:
            if term.range and f"{term.name}_range" in (self.priors or {}):
                raise ValueError(f"The term {term.name} states its range, so that takes no prior.")
            range_quantiles(term, self.priors or {})
        check_label_scale(table)

    def check_added(self, table: Table) -> None:
        self._terms_on(table)

    def fitter(self, table: Table, rows: EncodedTable, inference: Inference) -> DeclaredFitter:
        """A kernel that is not stated is held at the most probable one on this table."""

        def fitter_for(design: Design) -> DeclaredFitter:
            return DeclaredFormula(design, self.priors or {}, rows).fitter(table, rows, inference)

        design = Design(self.formula, table, rows.encoder)
        return fitter_for(with_best_kernels(design, self.priors or {}, fitter_for))

    def _terms_on(self, table: Table) -> Terms:
        return read_terms(self.formula, table, Encoder(table, exact=self.exact_columns))

    def _variable_named(self, written: str) -> str:
        """The one of `prior_names` that a key of `priors` means, however it is spaced."""
        if written in self.prior_names:
            return written
        name = {spelling(n): n for n in self.prior_names}.get(spelling(str(written)), written)
        if name not in self.prior_names and name in OUTCOMES_OWN:
            raise ValueError(f"{name!r} is the outcome's. Set it by ba.{OUTCOMES_OWN[name]}.")
        require(name, self.prior_names, "In `priors`,", "a variable of the formula")
        return name
