"""What the benchmarks share: playing a study, and intervals that are paired by seed."""

import numpy as np
import pandas as pd
from scipy import stats

import bayesacq as ba

# A loss so large that the whole budget is spent, which compares criteria at equal money.
SPEND_ALL = 1000
CRITERIA = {"random": ba.Random(), "risk reduction": ba.RiskReduction(SPEND_ALL)}
# Two seeds of whole numbers agree too often, and would then show a ratio as certain.
FEWEST_SEEDS = 3
LEFT_OUT = "–"


def interval(values, digits=1):
    """The mean and, from two values on, the half-width of its 95% interval."""
    values = np.asarray(values, float)
    if len(values) < 2:
        return f"{values.mean():.{digits}f}"
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{values.mean():.{digits}f} ± {half:.{digits}f}"


def fieller(numerators, denominators):
    """The ratio of the sums of paired values, and the ends of its 95% interval (Fieller, 1954).

    The interval holds each r for which a t test accepts that numerator − r × denominator has mean
    zero. None if there are too few pairs, or the denominator's own interval holds zero.
    """
    top, bottom = np.array([numerators, denominators], float)
    if len(top) < FEWEST_SEEDS or not np.isfinite([top, bottom]).all():
        return None
    scale = stats.t.ppf(0.975, len(top) - 1) ** 2 / len(top)
    if (clearance := bottom.mean() ** 2 - scale * bottom.var(ddof=1)) <= 0:
        return None
    estimate = top.sum() / bottom.sum()
    (residual, shared), _ = scale * np.cov(top - estimate * bottom, bottom)
    half = np.sqrt(shared**2 + clearance * residual)
    return estimate, estimate - (shared + half) / clearance, estimate - (shared - half) / clearance


def ratio(numerators, denominators, digits=2):
    """`fieller` as text. Each side has one value for each seed, in the same order."""
    if (found := fieller(numerators, denominators)) is None:
        return LEFT_OUT
    return "{:.{d}f} ({:.{d}f} to {:.{d}f})".format(*found, d=digits)


def ratios(runs, by, columns, digits=2):
    """For each group, a `ratio` under each title of `{title: (numerator, denominator)}`.

    A seed's runs are added up first, since they share its luck.
    """

    def summarise(group):
        seeds = group.groupby("seed")
        sums = {name: seeds[name].sum(skipna=False) for pair in columns.values() for name in pair}
        return pd.Series({t: ratio(sums[a], sums[b], digits) for t, (a, b) in columns.items()})

    return runs.groupby(by, sort=False).apply(summarise)


def with_together(runs, name="together"):
    """The runs, and each seed's mean over the tables as one more table."""
    together = runs.groupby("seed", as_index=False).mean(numeric_only=True).assign(table=name)
    return pd.concat([runs, together], ignore_index=True)


def beside_best(seeds, ours, peers, digits, lower_is_better=False):
    """For a headline: our mean, the best peer's, and our lead. `seeds` has a column for each."""
    sign = -1 if lower_is_better else 1
    means = seeds.mean()
    best = (sign * means[list(peers)]).idxmax()
    lead = interval(sign * (seeds[ours] - seeds[best]), digits)
    return f"{means[ours]:.{digits}f}, against {means[best]:.{digits}f} for {best} (lead {lead})"


def seed_means(runs, column, value):
    """Each seed's mean of the value, with a column for each method."""
    return runs.pivot_table(value, "seed", column, sort=False)


def paired(runs, by, column, value, ours, digits=1):
    """For each group, every mean, and the paired difference of each other from `ours`."""

    def summarise(group):
        wide = group.pivot(index="seed", columns=column, values=value)[group[column].unique()]
        means = {name: f"{wide[name].mean():.{digits}f}" for name in wide}
        leads = {
            f"{name} − {ours}": interval(wide[name] - wide[ours], digits)
            for name in wide
            if name != ours
        }
        return pd.Series(means | leads)

    return runs.groupby(by, sort=False).apply(summarise)


def play(table, truth, criterion, seed, *, batch=1, steps=None, judge=None, **settings):
    study = ba.Study(table, criterion=criterion, random_seed=seed, **settings)
    return ba.simulate(study, truth, batch=batch, steps=steps, judge=judge, progressbar=False)


def play_to_the_end(table, truth, criterion, seed, **settings):
    """As `play`, but `Random`, which reads no fit, is spared one for each purchase."""
    batch = 10_000 if isinstance(criterion, ba.Random) else 1
    return play(table, truth, criterion, seed, batch=batch, **settings)
