"""What a prior implies for the labels."""

from typing import Any

import numpy as np
import xarray as xr

from bayesacq.models.idata import label_draws, observed_labels, parameter_draws
from bayesacq.study.study import Study

MAX_ROWS = 1000


def prior_predictive(study: Study) -> Any:
    """A `DataTree` for ArviZ, with `prior`, `prior_predictive` and `observed_data`.

    It has the coordinates of `fit.idata`. The rows are those whose label is known, or any, if none
    is. A class is its position among the classes. Of an average, it is the first member's prior.
    See also `effects(study, prior=True)`.

    Examples
    --------
    >>> ba.prior_predictive(study)["prior_predictive"]["label"].sizes["row"]
    30
    """
    prior: Any = study.fit.prior()
    known = prior.rows.recorded
    rows = np.flatnonzero(known if known.any() else ~known)[:MAX_ROWS]
    labels = prior.predict(prior.cases(rows)).sample(np.random.default_rng(0))
    groups = {
        "prior": parameter_draws(prior, chains=1),
        "prior_predictive": label_draws(prior, rows, labels, chains=1),
    }
    if known.any():
        groups["observed_data"] = observed_labels(prior, rows)
    return xr.DataTree.from_dict(groups)
