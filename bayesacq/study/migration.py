"""The values of arguments that an earlier journal does not state.

Format 1 left out default priors, and any journal lacks the arguments that were added after it. An
argument that is not listed here takes today's default. So when you add one whose default changes
results, list the value that gives the earlier behaviour. Never change a value that is listed.
"""

from typing import Any

from bayesacq.inference.distribution import Distribution

UNSTATED: dict[str, dict[str, Any]] = {
    "MarginalLogistic": {
        "ridge": Distribution("Gamma", alpha=2, beta=4),
        "alignment": Distribution("Normal", mu=0.8, sigma=1),
        "intercept": Distribution("StudentT", nu=3, mu=0, sigma=0.65),
    },
    "CoTraining": {
        "ridge": Distribution("Gamma", alpha=1, beta=50),
        "agreement": Distribution("Gamma", alpha=3, beta=3000),
        "graph": Distribution("Gamma", alpha=1, beta=1000),
        "basis": "linear",
        "shared": None,
    },
    "Mixture": {"joint": False},
    "RiskReduction": {"plan": False},
    "Study": {"audit": None, "crowd": None},
    "Table": {"outcome": "classes"},
}
