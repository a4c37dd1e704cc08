"""The draws that rank, and the ranking, as ArviZ wants them."""

from typing import Any

import numpy as np
import xarray as xr

from bayesacq.arguments import check_count
from bayesacq.beliefs.belief import BLOCK, Belief
from bayesacq.criteria.reweighting import Reweighting, SampleSizes
from bayesacq.data.candidates import Candidates, as_candidates
from bayesacq.models.idata import as_dataset, label_groups, row_coords, storable
from bayesacq.parallel import blocks
from bayesacq.study.study import Study

CHAINS = 4  # each a run of consecutive draws, so that R-hat compares different short chains


def to_arviz(study: Study, top: int = 20) -> Any:
    """A `DataTree` of the very draws that rank, for any model or average.

    `fit.idata` has one model's parameters instead.

    Parameters
    ----------
    study : Study
    top : int
        How many of the leading candidates to describe.

    Returns
    -------
    DataTree
        `posterior` has each draw's `member`, a position among `fit.members`, with its
        `member_name`. By `row`, for the targets and the leading candidates' rows, it has `p`: the
        chance of the second of two classes, or else of each `class`. For a number it has the mean,
        `mu`. Their mean is that of `Study.predict`.

        `log_likelihood`, `posterior_predictive` and `observed_data` have the known labels.

        `acquisition` has, by `candidate` from the best, its `gain`, `price` and `mcse`. Where the
        gain is a fall in risk, it is the sum of `own`, in the decision about the purchase's own
        row, and `others`, from what it teaches about the rest.

    Examples
    --------
    >>> tree = ba.to_arviz(study, top=3)
    >>> tree["posterior"]["p"].dims, tree["acquisition"]["own"].size
    (('chain', 'draw', 'row'), 3)
    """
    if not isinstance(study, Study):
        raise ValueError(f"`to_arviz` takes a Study, not a {type(study).__name__}.")
    check_count("top", top, 0)
    fit, leaders = study.fit, study.rank().head(top)
    candidates = as_candidates(study.table, list(leaders["purchase"]))
    rows = np.union1d(np.flatnonzero(study.table.is_target), candidates.row[candidates.row >= 0])
    chains = 1 if fit.n_draws % CHAINS else CHAINS
    gain = leaders["gain"].to_numpy(float)
    own = _own_gains(study, candidates, gain)
    columns = {name: leaders[name].to_numpy(float) for name in ("gain", "price", "mcse")}
    acquisition = xr.Dataset(
        {
            name: ("candidate", v)
            for name, v in (columns | {"own": own, "others": gain - own}).items()
        },
        {name: ("candidate", storable(leaders[name])) for name in ("kind", "item", "row")},
        {"unit": study.criterion.unit or "none"},
    ).assign_coords(candidate=np.arange(len(leaders)))
    groups = {"posterior": _predictions(fit, rows, chains), "acquisition": acquisition}
    return xr.DataTree.from_dict(groups | label_groups(fit, chains))


def _predictions(fit: Belief, rows: np.ndarray, chains: int) -> xr.Dataset:
    classes, coords = storable(fit.table.classes), row_coords(fit, rows)
    values = np.empty((len(rows), len(classes) or 1, fit.n_draws))
    for block in blocks(len(rows), BLOCK // (fit.width * fit.n_draws)):
        predictive = fit.predict(fit.cases(rows[block]))
        values[block] = predictive.parameters if len(classes) else predictive.moments()[0][:, None]
    name, by_draw = "p" if len(classes) else "mu", np.moveaxis(values, -1, 0)
    has_classes = len(classes) > 2
    dataset = as_dataset(
        {"member": fit.member_of_draw, name: by_draw if has_classes else by_draw[..., -1]},
        chains,
        {name: ["row", "class"] if has_classes else ["row"]},
        coords | {"class": classes} if has_classes else coords,
    )
    names = storable(fit.model_weights.index)[dataset["member"].to_numpy()]
    return dataset.assign_coords(member_name=(("chain", "draw"), names))


def _own_gains(study: Study, candidates: Candidates, gain: np.ndarray) -> np.ndarray:
    """The part of each gain that is in its own rows' decisions; NaN if it has no such parts."""
    if (criterion := study.criterion.by_reweighting()) is None or not len(candidates):
        return np.full(len(gain), np.nan)
    fit, rng = study.fit, np.random.default_rng(study.parts.random_seed)
    scorer = Reweighting(criterion.target_risk(fit), SampleSizes.refining(fit.n_draws), rng)
    return gain * scorer.own_shares(candidates)
