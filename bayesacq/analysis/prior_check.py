"""What a prior implies for the labels."""

from typing import Any

import arviz as az
import numpy as np

from bayesacq.study.study import Study

MAX_ROWS = 1000


def prior_predictive(study: Study) -> Any:
    """A `DataTree` for ArviZ, with `prior`, `prior_predictive` and `observed_data`.

    The rows are those whose label is known, or any, if none is. A class is its position among the
    classes. Of an average, it is the first member's prior. See also `effects(study, prior=True)`.

    Examples
    --------
    >>> ba.prior_predictive(study)["prior_predictive"]["label"].sizes["row"]
    30
    """
    prior: Any = study.fit.prior()
    known = prior.rows.known
    rows = np.flatnonzero(known if known.any() else ~known)[:MAX_ROWS]
    labels = prior.predict(prior.cases(rows)).sample(np.random.default_rng(0)).T
    groups = {
        "prior": {name: values[None] for name, values in prior.posterior.draws.items()},
        "prior_predictive": {"label": labels[None]},
    }
    if known.any():
        groups["observed_data"] = {"label": prior.rows.labels[rows].astype(labels.dtype)}
    return az.from_dict(groups, dims={"label": ["row"]})
