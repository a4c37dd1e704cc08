"""What is lost by not knowing a target's class: a decision's risk, or entropy.

Both measure a purchase by regret: how much worse today's prediction is than the best one, once
the outcome is known. Its mean over outcomes is the expected drop in risk, it is never negative,
and it is far less noisy than the difference of two risks.

`joint` is always P(outcome, class), in parts that come from separate groups of draws.
"""

from dataclasses import dataclass
from typing import Protocol

import numba
import numpy as np
from scipy.special import entr


class Objective(Protocol):
    def risk(self, belief: np.ndarray) -> np.ndarray:
        """(row, class) to (row,)."""
        ...

    def regret(self, now: np.ndarray, joint: np.ndarray) -> np.ndarray:
        """(row, class) and (row, outcome, class, group) to (row, outcome, group)."""
        ...

    def channels(self, beliefs: np.ndarray) -> np.ndarray:
        """(target, class, draw) to the (target, channel, draw) that outcomes must reweight."""
        ...

    def movable(self, channels: np.ndarray) -> np.ndarray:
        """The targets for which some reweighting has regret."""
        ...

    def total_regret(
        self,
        product: np.ndarray,
        now: np.ndarray,
        weights: np.ndarray,
        skip: tuple[np.ndarray, np.ndarray],
    ) -> tuple[np.ndarray, np.ndarray]:
        """Reweighted channels (group, outcome, channel, target) to regret summed over targets.

        It is returned by (outcome, group), and by (outcome, set) for the sets of targets that
        `weights` (set, target) holds. `skip` is each outcome's row and each target's: where they
        are the same, the pair is left out.
        """
        ...


@dataclass(frozen=True, eq=False)
class LossMatrix:
    loss: np.ndarray  # (predicted, true)

    def decide(self, belief: np.ndarray) -> np.ndarray:
        return (belief @ self.loss.T).argmin(1)

    def risk(self, belief: np.ndarray) -> np.ndarray:
        return (belief @ self.loss.T).min(1)

    def regret(self, now: np.ndarray, joint: np.ndarray) -> np.ndarray:
        saving = self._savings(now)[:, None] @ joint  # (row, outcome, other decision, group)
        total = saving.sum(-1, keepdims=True)
        best = np.take_along_axis(saving, total.argmax(2, keepdims=True), 2)[:, :, 0]
        return best * (total.max(2) > 0)

    def channels(self, beliefs: np.ndarray) -> np.ndarray:
        return self._savings(beliefs.mean(-1)).astype("f4") @ beliefs

    def movable(self, channels: np.ndarray) -> np.ndarray:
        return channels.max((1, 2), initial=0) > 0

    def total_regret(
        self,
        product: np.ndarray,
        now: np.ndarray,
        weights: np.ndarray,
        skip: tuple[np.ndarray, np.ndarray],
    ) -> tuple[np.ndarray, np.ndarray]:
        by_group = np.zeros((product.shape[1], len(product)))
        by_set = np.zeros((product.shape[1], len(weights)))
        _sum_best_savings(product, weights, weights.sum(0), *skip, by_group, by_set)
        return by_group, by_set

    def _savings(self, now: np.ndarray) -> np.ndarray:
        """What each other decision would save, by true class: (row, other decision, class)."""
        decision = self.decide(now)[:, None]
        others = (decision + np.arange(1, len(self.loss))) % len(self.loss)
        return self.loss[decision] - self.loss[others]


class Entropy:
    def risk(self, belief: np.ndarray) -> np.ndarray:
        return entr(belief).sum(1)

    def regret(self, now: np.ndarray, joint: np.ndarray) -> np.ndarray:
        return np.einsum("nocg,noc->nog", joint, _log_ratio(joint.sum(-1), now[:, None], axis=2))

    def channels(self, beliefs: np.ndarray) -> np.ndarray:
        return beliefs

    def movable(self, channels: np.ndarray) -> np.ndarray:
        return np.ones(len(channels), bool)

    def total_regret(
        self,
        product: np.ndarray,
        now: np.ndarray,
        weights: np.ndarray,
        skip: tuple[np.ndarray, np.ndarray],
    ) -> tuple[np.ndarray, np.ndarray]:
        log_ratio = _log_ratio(product.sum(0), now.T, axis=1)
        log_ratio *= (skip[0][:, None] != skip[1])[:, None]
        regret = np.einsum("goct,oct->got", product, log_ratio)
        return (regret @ weights.sum(0)).T, regret.sum(0) @ weights.T


def _log_ratio(joint: np.ndarray, now: np.ndarray, axis: int) -> np.ndarray:
    tiny = 1e-20
    return np.log((joint + tiny) / (joint.sum(axis, keepdims=True) * now + tiny))


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz"})
def _sum_best_savings(
    product: np.ndarray,
    set_weights: np.ndarray,
    weights: np.ndarray,
    outcome_rows: np.ndarray,
    target_rows: np.ndarray,
    by_group: np.ndarray,
    by_set: np.ndarray,
) -> None:
    groups, outcomes, channels, targets = product.shape
    zero = np.float32(0)
    total, best = np.empty(targets, np.float32), np.empty(targets, np.float32)
    choice = np.empty(targets, np.int32)
    for o in range(outcomes):
        for t in range(targets):
            best[t], choice[t] = zero, -1
        for c in range(channels):
            for t in range(targets):
                total[t] = product[0, o, c, t]
            for g in range(1, groups):
                for t in range(targets):
                    total[t] += product[g, o, c, t]
            row = outcome_rows[o]
            for t in range(targets):
                better = (total[t] > best[t]) & (target_rows[t] != row)
                best[t] = total[t] if better else best[t]
                choice[t] = c if better else choice[t]
        for c in range(channels):
            for g in range(groups):
                saved = zero
                for t in range(targets):
                    saving = product[g, o, c, t] * weights[t]
                    saved += saving if choice[t] == c else zero
                by_group[o, g] += saved
        for s in range(len(set_weights)):
            saved = zero
            for t in range(targets):
                saved += best[t] * set_weights[s, t]
            by_set[o, s] = saved
