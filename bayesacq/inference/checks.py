"""Whether a posterior's draws can be trusted, judged by what its inference left behind."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesacq.inference.posterior import Posterior

# Where a check warns.
MAX_PARETO_K = 0.7
MAX_R_HAT = 1.05
MAX_DIVERGING = 0.005  # share of the draws
# A hierarchy's chains run until they mix. If they still have not, they miss a funnel's neck.
MAX_HIERARCHY_R_HAT = 1.17  # where 30% of the variance lies between chains of 8 draws
MAX_DIVERGING_MOVES = 0.02  # a scale of two groups, though rightly drawn, comes near this
MIN_ACCEPTANCE = 0.4
MAX_DRIFT = 0.6  # in deviations of the log density


class Verdict(NamedTuple):
    check: str
    text: str
    failed: bool | None  # None: there is nothing to judge by
    advice: str = ""


def check_posterior(posterior: Posterior) -> Iterator[Verdict]:
    """A verdict on "convergence" if an optimiser failed, then always one on "approximation"."""
    if not posterior.converged:
        advice = (
            "Check that the priors are proper, or use NUTS(). ADVI may need more `max_steps`. If a "
            "column is rarely measured, a Mixture with fewer `components` is easier to fit."
        )
        yield Verdict("convergence", "The optimiser did not converge.", True, advice)
    if posterior.held:
        text = (
            f"One value stands for {', '.join(posterior.held)}, which ignores the doubt about it."
        )
        yield Verdict("approximation", text, True, "Use NUTS().")
    elif posterior.log_ratios is not None:
        k = pareto_k(posterior.log_ratios)
        advice = (
            "The approximation misses the posterior. Use Laplace() with its correction, or NUTS()."
        )
        yield Verdict("approximation", f"Pareto k is {k:.2f}.", k > MAX_PARETO_K, advice)
    elif posterior.logp is not None:
        yield _check_short_chains(posterior)
    elif posterior.diverging is not None:
        r_hat, divergences = _r_hat(posterior), int(posterior.diverging.sum())
        yield Verdict(
            "approximation",
            f"R-hat is {r_hat:.2f}, with {divergences} divergences.",
            r_hat > MAX_R_HAT or divergences > MAX_DIVERGING * len(posterior),
            "Give NUTS more draws, more tuning or a higher `target_accept`.",
        )
    elif all(np.ptp(values, axis=0).max() == 0 for values in posterior.draws.values()):
        text = "One point stands for the posterior, which ignores all doubt about the weights."
        yield Verdict("approximation", text, True, "Use Laplace().")
    else:
        yield Verdict("approximation", "This inference leaves nothing to judge it by.", None)


def pareto_k(log_ratios: np.ndarray) -> float:
    from arviz_stats.base import array_stats  # slow to import

    if np.ptp(log_ratios) < 1e-4:  # exact; ArviZ cannot fit a tail to equal weights
        return 0.0
    return float(array_stats.psislw(-log_ratios, axis=-1)[1])  # it negates its input


def nested_r_hat(posterior: Posterior) -> float:
    """The largest nested R-hat of any entry (Margossian and others, 2024).

    Each `chains_per_start` short chains began at one point. Chains that remember their start differ
    between these groups, and not within them.
    """
    from arviz_stats.base import array_stats

    assert posterior.logp is not None
    length, group = posterior.logp.shape[1], posterior.chains_per_start
    starts = len(posterior) // (length * group)
    by_chain = _by_chain(posterior, starts * group, length)
    with np.errstate(divide="ignore"):  # chains that never moved
        r_hat = array_stats.rhat_nested(by_chain, np.arange(starts).repeat(group), "z_scale")
    return float(np.nanmax(r_hat))


def _check_short_chains(posterior: Posterior) -> Verdict:
    assert posterior.logp is not None and posterior.acceptance is not None
    early, late = posterior.logp[:, 0], posterior.logp[:, -1]
    drift = abs((late - early).mean()) / posterior.logp.std()
    r_hat = nested_r_hat(posterior)
    # Chains that forgot their start, and then stood still, would reach √(1 + 1 / group).
    most = np.sqrt(1 + 1 / posterior.chains_per_start)
    most_drift = max(MAX_DRIFT, 5 / np.sqrt(len(early)))  # few chains drift by chance
    failed = posterior.acceptance < MIN_ACCEPTANCE or drift > most_drift
    text = (
        f"The correction accepts {posterior.acceptance:.0%} of its moves; nested R-hat is "
        f"{r_hat:.2f}; the log density drifts by {drift:.2f} deviations"
    )
    advice = "The draws have not reached the posterior. Use Laplace(warmup=30), or NUTS()."
    if posterior.diverging is not None:  # only a hierarchy's short chains count these
        text += f"; {posterior.diverging.mean():.1%} of the moves diverge"
        failed = failed or posterior.diverging.mean() > MAX_DIVERGING_MOVES
        most = MAX_HIERARCHY_R_HAT
        advice = (
            "The draws may miss a part of the posterior. Write each effect as its scale times a "
            "standard normal, or use NUTS()."
        )
    failed = failed or r_hat > most + 60 / len(posterior)
    return Verdict("approximation", f"{text}.", bool(failed), advice)


def _r_hat(posterior: Posterior) -> float:
    from arviz_stats.base import array_stats

    chains = max(posterior.chains, 2)
    by_chain = _by_chain(posterior, chains, len(posterior) // chains)
    return float(np.nanmax(array_stats.rhat(by_chain)))


def _by_chain(posterior: Posterior, chains: int, length: int) -> np.ndarray:
    """The entries that vary, as (entry, chain, draw)."""
    flat = np.hstack([values.reshape(len(values), -1) for values in posterior.draws.values()])
    return flat[: chains * length, np.ptp(flat, axis=0) > 0].T.reshape(-1, chains, length)
