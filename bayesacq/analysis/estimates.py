"""The estimate of a quantity, by the design and by the model."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayesacq.analysis.noted import noted, warned
from bayesacq.criteria.precision import Precision, check_quantity
from bayesacq.estimation.design import Sample
from bayesacq.estimation.equation import Quantity, Records
from bayesacq.estimation.imputation import DRAWS, Imputer, filled_tables
from bayesacq.estimation.intervals import Interval, check_level
from bayesacq.parallel import blocks, serial_blas
from bayesacq.planning.waves import PILOT
from bayesacq.study.next_wave import RENEWAL
from bayesacq.study.study import Study

METHODS = ("design", "unaided", "posterior")


def estimate(
    study: Study, quantity: Quantity | None = None, level: float = 0.9, population: bool = False
) -> pd.DataFrame:
    """The value that the table would give with every gap filled, and an interval for it.

    Parameters
    ----------
    study : Study
    quantity : Mean or Coefficient, optional
        By default, that of the study's `Precision`. Its waves serve any other that lacks only
        what they bought.
    level : float
    population : bool
        Whether the interval is for the population of which the table is a random sample.

    Returns
    -------
    DataFrame
        `estimate`, `se`, `low` and `high`, in three rows, or in three for each group. `design` is
        valid however wrong the model is. `unaided` is the same without the model's help.
        `posterior` is as true as the model.

    Warns
    -----
    UserWarning
        For whatever may bias a row or leaves it missing. The frame prints the same sentences, and
        has them in `attrs["notes"]`.

    Examples
    --------
    >>> survey = study.variant(criterion=ba.Precision(ba.Mean("diagnosis")), budget=1000)
    >>> _ = ba.simulate(survey, truth, batch=10, progressbar=False)
    >>> list(ba.estimate(survey).index)
    ['design', 'unaided', 'posterior']
    """
    return warned(estimates(study, quantity, level, population))


def estimates(
    study: Study, quantity: Quantity | None, level: float, population: bool = False
) -> pd.DataFrame:
    """`estimate` without its warnings, for the report, which prints the notes."""
    check_level(level)
    if quantity is None and isinstance(study.criterion, Precision):
        quantity = study.criterion.quantity
    check_quantity(quantity)
    assert quantity is not None
    sample = study.state.sample(quantity)
    with serial_blas():
        design, unaided = (sample.interval(level, population, aided) for aided in (True, False))
        posterior = _posterior(study, sample, level, population)
    parts = sample.equation.parts
    frames = (pd.DataFrame(own._asdict(), parts) for own in (design, unaided, posterior))
    frame = pd.concat(dict(zip(METHODS, frames)), names=["method"])
    notes = list(_caveats(study, sample, design))
    if np.isnan(posterior.estimate).any():
        notes.append("`posterior` is missing where too few values are known to fit a model.")
    frame = frame.rename_axis(columns=sample.equation.subject)
    return noted(frame.droplevel(1) if parts[0] is None else frame, notes)


def _posterior(study: Study, sample: Sample, level: float, population: bool) -> Interval:
    """Solve the equation on tables whose gaps the model draws; for a population, bootstrapped."""
    equation, table = sample.equation, sample.table
    rng, rows = np.random.default_rng([study.parts.random_seed, *b"estimate"]), len(table.ids)
    imputers = [Imputer.of(table, c.name, lambda: study.fit, rng) for c in sample.lacking]
    if sample.without_spread or not all(imputer.fit for imputer in imputers):
        return Interval.missing(len(equation.parts))
    # A table without gaps is its own draw. Two copies give it a deviation of zero, not NaN.
    complete = [Records(np.arange(rows), {})] * (DRAWS if population else 2)
    draws = []
    for records in filled_tables(imputers, rng) if imputers else complete:
        terms = equation.terms(records)
        for one in blocks(len(records.rows), rows):
            weights = rng.exponential(size=rows) if population else np.ones(rows)
            draws.append(equation.solve(terms.part(one), weights))
    values = pd.DataFrame(draws)
    # A part is missing if the draws without a solution could fill a tail of its interval.
    values = values.loc[:, values.isna().mean() < (1 - level) / 2].reindex(columns=values.columns)
    low, high = values.quantile([(1 - level) / 2, (1 + level) / 2]).to_numpy()
    return Interval(values.mean().to_numpy(), values.std().to_numpy(), low, high)


def _caveats(study: Study, sample: Sample, design: Interval) -> Iterator[str]:
    names, absent = [c.name for c in sample.lacking], "`design` and `unaided` are missing"
    if names and not sample.waves:
        yield (
            f"{absent}, since no values of {names} were drawn at known chances. Values that were "
            "there already, or were chosen for their worth, are no random sample. Draw a wave "
            "under Precision(quantity), and tell it."
        )
        return
    if not sample.is_covered:
        yield f"{absent}, since rows with gaps were added after the last wave. Draw another."
        return
    if sample.without_spread:
        yield (
            f"{absent}, since the values of {sample.without_spread} are all alike so far, and "
            "nothing says what another could be. Draw more. If it is a yes or no, a "
            "`pd.Categorical` of both gives a bound."
        )
    elif np.isnan(design.estimate).any():
        yield "`design` is missing where too few rows have been drawn to give a value."
    elif names and sample.count < PILOT:
        yield f"Only {sample.count} drawn rows have come, so the intervals are rough."
    yield from _absences(study, sample)


def _absences(study: Study, sample: Sample) -> Iterator[str]:
    """Notes on drawn rows that never came, rows without a chance, and values that came undrawn."""
    names, table = {column.name for column in sample.lacking}, sample.table
    waves = [wave.rows for wave in sample.all_waves if names <= wave.columns]
    drawn = np.unique(np.concatenate([np.empty(0, int), *waves]))
    absent = drawn[~sample.is_known[drawn]]
    refused = table.locate(row for row, name in study.state.declined if name in names)
    if declined := int(np.isin(absent, refused).sum()):
        yield (
            f"{declined:,} of the {len(drawn):,} drawn rows were declined, and are taken to be "
            "like the others. If the reason has to do with their values, that may bias every "
            "estimate, and the intervals do not allow for it."
        )
    if awaited := len(absent) - declined:
        yield (
            f"{awaited:,} of the {len(drawn):,} drawn rows are pending or were withdrawn. If they "
            "differ from those that came, that may bias the estimate."
        )
    if passed := int(sample.passed_over.sum()):
        yield (
            f"{passed:,} of the rows with gaps had little or no chance of being drawn: they were "
            "not for sale, too dear, or no gaps then. They rest on the model, which may bias every "
            "estimate."
        )
    if sample.told_since > RENEWAL * sample.count:
        yield (
            f"{sample.told_since:,} values came undrawn after the last wave. They narrow the "
            "intervals of `design` and `unaided` only through further waves."
        )
